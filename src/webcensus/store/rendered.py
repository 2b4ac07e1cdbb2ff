"""What `render` found, laid over the rows of `hosts`. The file keeps what the visits showed.

A relation of **pages** has a name's `host`, `domain` and `page`, which is its template, and the struct `_shown`. That
has the columns that were read from the rendered page, and the category that the page `_was` of.
"""

from collections.abc import Mapping, Sequence

from webcensus.facts.category.rulebook import LABELLED
from webcensus.facts.core.declaration import Column, Declaration, Need
from webcensus.outcomes import INCONCLUSIVE_OUTCOMES
from webcensus.store.database import identifier, literal, literals
from webcensus.store.derived import PARKING, parking_of
from webcensus.store.tables import STRATUM, VisitState, stored_value_sql

IS_TOLD = (
    f"state = '{VisitState.DONE}' AND category NOTNULL AND outcome NOT IN {literals(INCONCLUSIVE_OUTCOMES)}"
)
"""Whether a row of `renders` says what a browser showed. The other drawn sites are skipped."""
_OF_THE_VISIT = ("category", "evidence", "title")


def _read_again(facts: Sequence[Declaration]) -> list[tuple[Declaration, Column]]:
    """A site keeps its template, by which it was drawn and may be labelled."""
    return [
        (fact, column)
        for fact in facts
        if fact.needs is Need.PAGE and fact.version and fact.name not in ("category", "template")
        for column in fact.columns
    ]


def rendered_pages(
    source: str, renders: str, template: str, facts: Sequence[Declaration], settled: str
) -> str:
    """Those of the sites that were rendered. A page keeps its category if it is labelled or `settled`."""
    found = {name: name for name in _OF_THE_VISIT}
    now = {"title": "_found.title"}
    is_settled = f"evidence = {literal(LABELLED)} OR split_part({STRATUM}, ' ', 2) = 'survey' OR {settled}"
    now |= {name: f"if({is_settled}, {name}, _found.{name})" for name in ("category", "evidence")}
    for fact, column in _read_again(facts):
        name, value = identifier(column.name), stored_value_sql(fact, column.field)
        found[name] = f"""if(json_type(facts, '$."{fact.key}"') = 'ARRAY', [{value}], NULL)"""
        now[name] = f"if(_found.{name} NOTNULL, _found.{name}[1], {name})"
    return f"""(
        SELECT host, domain, {template} AS page, {struct_of(now | {"_was": "category"})} AS _shown
        FROM {source} JOIN (SELECT host, {struct_of(found)} AS _found FROM {_told(renders)}) USING (host)
        WHERE {template} NOTNULL AND NOT could_not_tell
    )"""


def _told(renders: str) -> str:
    return f"(FROM (FROM ({renders}) QUALIFY step = max(step) OVER (PARTITION BY host)) WHERE {IS_TOLD})"


def told_apart(source: str, renders: str, shell: str) -> str:
    """A platform may give all its customers one shell. Where it draws different pages, each family has its own."""
    rendered = f"SELECT host, coalesce(content, category) AS _drawn FROM {_told(renders)}"
    shared = f"""SELECT ip, content FROM {source} JOIN ({rendered}) USING (host)
                 WHERE {shell} AND content NOTNULL GROUP BY ALL HAVING count(DISTINCT _drawn) > 1"""
    apart = f"""
        SELECT host, row_number() OVER (PARTITION BY ip, content, family ORDER BY length(host), host) AS _place
        FROM {source} SEMI JOIN ({shared}) USING (ip, content)
    """
    return f"""(
        SELECT * EXCLUDE (_place)
                 REPLACE (if(_place ISNULL, content, content || ' ' || md5(priority::TEXT)[:12]) AS content,
                          CASE WHEN _place ISNULL THEN content_families WHEN _place = 1 THEN 1 END AS content_families)
        FROM {source} LEFT JOIN ({apart}) USING (host)
    )"""


def struct_of(values: Mapping[str, str]) -> str:
    return f"struct_pack({', '.join(f'{name} := {value}' for name, value in values.items())})"


def beside_pages(source: str, pages: str, use_template: str | None) -> str:
    """With the `_shown` of each name's page, and as `_deciding` that of the page which decided its domain's use."""
    return f"""(
        SELECT named.*, own._shown, deciding._shown AS _deciding
        FROM (FROM {source}) AS named LEFT JOIN (FROM {pages}) AS own ON own.host = named.host
        LEFT JOIN (
            SELECT domain, page, arg_min(_shown, (length(host), host)) AS _shown FROM {pages} GROUP BY ALL
        ) AS deciding ON deciding.domain = named.domain AND deciding.page = {use_template or "NULL"}
    )"""


def new_category(shown: str) -> str:
    return f"nullif({shown}.category, {shown}._was)"


def as_rendered(facts: Sequence[Declaration]) -> dict[str, str]:
    """SQL for the columns that are read from a page, but for its category."""
    changes = {name: f"if(_shown NOTNULL, _shown.{name}, {name})" for name in _OF_THE_VISIT[1:]}
    for fact, column in _read_again(facts):
        name = identifier(column.name)
        is_read, value = "_shown", f"_shown.{name}"
        if fact.name == PARKING:
            is_read, value = new_category("_shown"), parking_of("_shown.category", value)
        changes[name] = f"if({is_read} NOTNULL, {value}, {name})"
    return changes
