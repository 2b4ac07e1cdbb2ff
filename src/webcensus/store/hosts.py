"""The one reader of the table `hosts`, and the SQL for a domain's use and for a person's labels.

A fact that the file lacks is supplied as not recorded. Labels of templates and rendered pages show in the view, and
never change the file.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple, Self

import pyarrow as pa
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection

from webcensus.errors import InputError, require_damage
from webcensus.facts.category.categories import Category
from webcensus.facts.category.rulebook import LABELLED, TEMPLATES
from webcensus.facts.core.declaration import Declaration
from webcensus.facts.core.registry import built_in
from webcensus.facts.use import ROWS
from webcensus.outcomes import Outcome
from webcensus.store import old_formats
from webcensus.store.database import Cut, by_slices, dealt, host_in, identifier, literal, literals, parquet
from webcensus.store.derived import PARKING, derived, parking_of
from webcensus.store.manifest import Manifest
from webcensus.store.rendered import as_rendered, beside_pages, new_category, rendered_pages, told_apart
from webcensus.store.tables import FIRST_COLUMNS, FIRST_FACTS, NOT_TOLD, STRATUM, Stamp, read_stamp
from webcensus.www import with_www_sql

_TARGET = host_in("final_url")
# A domain whose name redirects to its own www is what that page is, even if both are listed.
_IS_INWARD = "coalesce(redirect = 'same_domain' AND site AND NOT could_not_tell, false)"
# The key of a name's row in `ROWS`, with mail left aside. It is null for a name that was not drawn.
_VERDICT = f"""
    CASE WHEN outcome = '{Outcome.NOT_SAMPLED}' THEN NULL
         WHEN could_not_tell THEN if(category = 'blocked', 'blocked', 'inconclusive')
         WHEN site THEN coalesce(category, 'inconclusive')
         WHEN ip IS NULL THEN 'no_address' ELSE 'no_server' END
"""
_WITHOUT_SITE = "('no_address', 'no_server')"
_NO_MAIL = "(SELECT '' AS domain, true AS has_mail LIMIT 0)"


def column_of(facts: Sequence[Declaration], name: str, place: int = 0) -> str | None:
    """The SQL name of a fact's column, if the survey has recorded it. A kept column may have taken the usual one."""
    for fact in facts:
        if fact.name == name and fact.version:
            return identifier(fact.columns[place].name)
    return None


def own_page_sql(facts: Sequence[Declaration]) -> str:
    """The template of a name's page, where it has one that can be judged. Fingerprints serve an older survey."""
    return (
        column_of(facts, "template") or "if(status BETWEEN 200 AND 299, coalesce(content, structure), NULL)"
    )


def _class_sql(verdict: str) -> str:
    cases = (f"WHEN {literal(row)} THEN {literal(use_class)}" for row, (use_class, _) in ROWS.items())
    return f"CASE {verdict} {' '.join(cases)} END"


def with_uses(
    db: DuckDBPyConnection,
    source: str,
    names: int,
    facts: Sequence[Declaration],
    mail: str = _NO_MAIL,
    *,
    by_www: bool = False,
) -> str:
    """`source` with the columns of the fact `use` filled in. The name that heads a domain speaks for it.

    `source` has STRATUM too, which a name with no page of its own takes from the page that decided. `mail` has a
    `domain` and `has_mail` for those that have mail, or of which we could not tell. Without `by_www`, a listed `www.`
    never speaks for its domain: so it was in the older folders whose readers work this out.
    """
    deciding = dealt(db, names, Cut(_deciding_sql(source, facts, by_www), "domain"))
    uses = by_slices(db, names, lambda: _BORROWED_USES, deciding=deciding, some_mail=Cut(mail, "domain"))
    use, detail, template = (
        identifier(column.name) for fact in facts if fact.name == "use" for column in fact.columns
    )
    own = f"struct_pack(detail := {_VERDICT}, template := {_template_sql(facts)}, stratum := {STRATUM})"
    return f"""(
        SELECT * EXCLUDE (_has_page, _use)
                 REPLACE ({_class_sql("_use.detail")} AS {use}, _use.detail AS {detail}, _use.template AS {template},
                          if(_has_page, {STRATUM}, _use.stratum) AS {STRATUM})
        FROM (
            SELECT rest.* REPLACE (coalesce(uses.use, _use) AS _use)
            FROM (SELECT *, {own_page_sql(facts)} NOTNULL AS _has_page, {own} AS _use FROM {source}) AS rest
            LEFT JOIN (FROM {uses}) AS uses ON uses.domain IS NOT DISTINCT FROM rest.domain
        )
    )"""


def _template_sql(facts: Sequence[Declaration]) -> str:
    return column_of(facts, "template") or "NULL::TEXT"


def _deciding_sql(source: str, facts: Sequence[Declaration], by_www: bool) -> str:
    """The few columns of the names in `source` that `_USES` takes."""
    is_www = f"host = {with_www_sql('domain')} AND NOT heads_domain" if by_www else "false"
    return f"""(
        SELECT domain, heads_domain, {is_www} AS is_www, {_VERDICT} AS verdict, {_IS_INWARD} AS inward,
               {_TARGET} AS target, category, {_template_sql(facts)} AS template,
               {STRATUM} AS stratum
        FROM {source}
    )"""


# Each `domain` with the key of its row, and the `template` of the page that decided it.
_USES = f"""
    WITH of_www AS (
        -- Where the head has no site, its listed www speaks. If that was not drawn, we cannot tell.
        SELECT * REPLACE (coalesce(verdict, 'inconclusive') AS verdict) FROM deciding
        WHERE is_www AND coalesce(verdict, '') NOT IN {_WITHOUT_SITE} AND NOT (inward AND target = domain)
          AND domain IN (SELECT domain FROM deciding WHERE heads_domain AND verdict IN {_WITHOUT_SITE})
    ), speakers AS (
        FROM of_www UNION ALL FROM deciding ANTI JOIN of_www USING (domain) WHERE heads_domain
    )
    SELECT speakers.domain,
           CASE WHEN verdict IN {_WITHOUT_SITE} AND mail.domain NOTNULL THEN if(has_mail, 'mail_only', 'inconclusive')
                ELSE coalesce(pages.category, verdict) END AS detail,
           coalesce(pages.template, speakers.template) AS template,
           if(pages.category NOTNULL, pages.stratum, speakers.stratum) AS stratum
    FROM speakers
    LEFT JOIN (SELECT domain, bool_or(has_mail) AS has_mail FROM some_mail GROUP BY domain) AS mail
           ON mail.domain = speakers.domain
    LEFT JOIN (
        SELECT domain, target, min(category) AS category, arg_min(template, category) AS template,
               arg_min(stratum, category) AS stratum
        FROM deciding WHERE NOT heads_domain AND category <> 'redirect' GROUP BY ALL
    ) AS pages ON pages.domain = speakers.domain AND pages.target = if(inward, speakers.target, NULL)
"""
# Most names show their domain's use themselves. Without those domains, the join with all names fits in memory.
_BORROWED_USES = f"""
    SELECT DISTINCT domain, struct_pack(uses.detail, uses.template, uses.stratum) AS use
    FROM deciding AS own LEFT JOIN ({_USES}) AS uses USING (domain)
    WHERE own.verdict IS DISTINCT FROM uses.detail OR own.template IS DISTINCT FROM uses.template
       OR own.stratum IS DISTINCT FROM uses.stratum
"""


class Labelled(StrEnum):
    TEMPLATE = "template"
    HOST = "host"


class CategoryLabel(NamedTuple):
    """A row of the table `category_labels`."""

    kind: Labelled
    key: str
    category: Category | None
    note: str | None = None


def read_labels(path: Path) -> list[CategoryLabel]:
    try:
        rows = pq.read_table(path).to_pylist() if path.exists() else []
        return [
            CategoryLabel(
                Labelled(row["kind"]), row["key"], row["category"] and Category(row["category"]), row["note"]
            )
            for row in rows
        ]
    except (OSError, ValueError, KeyError, pa.ArrowException) as error:
        require_damage(path, error)
        raise InputError(f"{path} is damaged: delete it, and import the labels again") from None


def template_labels(labels: Iterable[CategoryLabel]) -> dict[str, Category]:
    return {
        label.key: label.category for label in labels if label.kind is Labelled.TEMPLATE and label.category
    }


def judged_as(facts: Sequence[Declaration], own: str, deciding: str) -> dict[str, str]:
    """SQL for the columns that follow from a page's category.

    `own` is the new category of a name's page, and `deciding` that of the page which decided its domain's use.
    Either is null where it stays.
    """
    stays = f"{own} IS NULL OR {own} = category"
    is_content = f"{own} = '{Category.CONTENT}'"
    # A template has one structure, so the name that bears that on an address bears its content too.
    changes = {
        "category": f"coalesce({own}, category)",
        "content": f"CASE WHEN {stays} THEN content WHEN {is_content} THEN {own_page_sql(facts)} END",
        "content_families": f"CASE WHEN {stays} THEN content_families WHEN {is_content} THEN structure_families END",
        NOT_TOLD: f"if({own} = '{Category.BLOCKED}', {NOT_TOLD} || ['category'], {NOT_TOLD})",
    }
    if parking := column_of(facts, PARKING):
        changes[parking] = f"if({stays}, {parking}, {parking_of(own, 'NULL')})"
    if use := column_of(facts, "use"):
        detail = str(column_of(facts, "use", 1))
        changes |= {
            use: f"coalesce({_class_sql(deciding)}, {use})",
            detail: f"coalesce({deciding}, {detail})",
        }
    return changes


def without_structure(is_wall: str) -> dict[str, str]:
    """SQL for the columns that make a page an active site, which a bot wall is not."""
    return {name: f"if({is_wall}, NULL, {name})" for name in ("structure", "structure_families")}


def replaced(source: str, changes: Mapping[str, str]) -> str:
    return f"(SELECT * REPLACE ({', '.join(f'{value} AS {name}' for name, value in changes.items())}) FROM {source})"


def relabelled(source: str, labels: Mapping[str, Category], facts: Sequence[Declaration]) -> str:
    """`source` as a run would have made it with these labels of templates among its rules."""
    templates = defaultdict(list)
    for template, category in labels.items():
        templates[category].append(template)

    def label_of(template: str | None) -> str:
        cases = (f"WHEN {template} IN {literals(keys)} THEN '{label}'" for label, keys in templates.items())
        return f"(CASE {' '.join(cases)} END)"

    label = label_of(column_of(facts, "template"))
    wall = f"{label} = '{Category.BLOCKED}'"
    changes = {
        "evidence": f"if({label} IS NULL, evidence, {literal(LABELLED)})",
        "outcome": f"if({wall}, '{Outcome.BOT_WALL}', outcome)",
        "could_not_tell": f"if({wall}, true, could_not_tell)",
        **without_structure(wall),
    }
    return replaced(source, changes | judged_as(facts, label, label_of(column_of(facts, "use", 2))))


def _without_walls(source: str, labels: Mapping[str, Category], template: str) -> str:
    """`source` less the walls that its rules made of templates, where those have another label by now.

    A wall has no structure, so the template stands in for that.
    """
    reopened = literals(["", *(key for key, category in labels.items() if category is not Category.BLOCKED)])
    was_wall = (
        f"(outcome = '{Outcome.BOT_WALL}' AND evidence = {literal(LABELLED)} AND {template} IN {reopened})"
    )
    bearers = f"""
        SELECT arg_min(host, (priority, length(host), host)) AS _bearer, count(DISTINCT family) AS _families
        FROM {source} WHERE {was_wall} GROUP BY coalesce(ip, host), {template}
    """
    mended = {
        "outcome": literal(Outcome.OK),
        "could_not_tell": "false",
        "structure": template,
        "structure_families": "_families",
        NOT_TOLD: f"list_filter({NOT_TOLD}, lambda name: name <> 'category')",
    }
    changes = {name: f"if({was_wall}, {value}, {name})" for name, value in mended.items()}
    joined = f"{source} LEFT JOIN ({bearers}) ON _bearer = host"
    return f"(SELECT * EXCLUDE (_bearer, _families) FROM {replaced(joined, changes)})"


RENDERED = "rendered"
ROW_NUMBER = "file_row_number"
RESERVED = (ROW_NUMBER, "survey", "date", "not_recorded")  # readers put these beside the columns of a row


@dataclass(frozen=True, slots=True)
class Hosts:
    path: Path
    rows: int
    columns: tuple[str, ...]
    """Those that the file has."""
    stamp: Stamp
    facts: tuple[Declaration, ...]
    """Those of the stamp, and then the built-in ones that the survey has not recorded."""
    derived: Mapping[str, str]
    """SQL for the columns that the file is too old to have, but that follow from its others."""
    labels: tuple[CategoryLabel, ...] = ()
    has_labelled_rules: bool = False
    """Whether labels of templates were among the rules that it was made with."""
    renders: str | None = None
    """A query for the table `renders` with all its steps, once `render` has finished."""
    is_bare: bool = False

    @classmethod
    def read(cls, path: Path, manifest: Manifest, labels: Sequence[CategoryLabel]) -> Self:
        footer = pq.read_metadata(path)
        stamp = read_stamp(footer.metadata) or old_formats.stamp_of(manifest)
        columns = tuple(footer.schema.to_arrow_schema().names)
        stamped = {fact.name for fact in stamp.facts}
        lacking = (
            replace(fact.declaration, version=None)
            for fact in built_in()
            if fact.declaration.name not in stamped
        )
        taken = [*columns, *(column.name for fact in stamp.facts for column in fact.columns)]
        facts, added = derived([*stamp.facts, *_renamed_around(taken, lacking)], stored=stamp.facts)
        return cls(
            path,
            footer.num_rows,
            columns,
            stamp,
            tuple(facts),
            added,
            tuple(labels),
            TEMPLATES.path.stem in manifest.rules,
        )

    @property
    def template_column(self) -> str | None:
        """None where the survey has not recorded templates. A kept column may have taken the usual name."""
        return next(
            (fact.columns[0].name for fact in self.facts if fact.name == "template" and fact.version), None
        )

    @property
    def template_labels(self) -> dict[str, Category]:
        return template_labels(self.labels)

    def unlabelled(self) -> Self:
        """As the file has it."""
        return replace(self, labels=(), renders=None, is_bare=True)

    def unrendered(self) -> Self:
        return replace(self, renders=None)

    @property
    def rendered(self) -> str:
        """The name of the column that says so. A user's column may have taken the usual one."""
        name = RENDERED
        while name in self.columns:
            name = f"site_{name}"
        return name

    def rendered_pages(self, settled: str = "false") -> str:
        assert self.renders and self.template_column
        template = identifier(self.template_column)
        return rendered_pages(self.unrendered().source(), self.renders, template, self.facts, settled)

    def with_pages(self, source: str, pages: str) -> tuple[str, dict[str, str]]:
        """The source beside the rendered pages, and SQL for the columns that those change."""
        assert self.renders
        source = told_apart(source, self.renders, column_of(self.facts, "template", 1) or "false")
        deciding = new_category("_deciding")
        if detail := column_of(self.facts, "use", 1):
            deciding = f"if({detail} = _deciding._was, {deciding}, NULL)"
        changes = judged_as(self.facts, new_category("_shown"), deciding) | as_rendered(self.facts)
        changes[self.rendered] = "_shown NOTNULL"
        return beside_pages(source, pages, column_of(self.facts, "use", 2)), changes

    def source(self, *, numbered: bool = False) -> str:
        """SQL that may follow FROM. With `numbered`, it also has each row's place in the file, as ROW_NUMBER."""
        supplied = {column.name: f"NULL::{column.type}" for fact in self.facts for column in fact.columns}
        supplied |= {**self.derived, **old_formats.HOSTS_COLUMNS}
        added = [
            f"{value} AS {identifier(name)}" for name, value in supplied.items() if name not in self.columns
        ]
        if not self.is_bare:
            added.append(f"false AS {self.rendered}")
        if numbered:
            added.append(ROW_NUMBER)
        source = f"(SELECT {', '.join(['*', *added])} FROM {parquet([self.path])})"
        labels = self.template_labels
        if self.template_column and labels:
            if self.has_labelled_rules:
                source = _without_walls(source, labels, identifier(self.template_column))
            source = relabelled(source, labels, self.facts)
        if self.template_column and self.renders:
            shown = replaced(*self.with_pages(source, self.rendered_pages()))
            source = f"(SELECT * EXCLUDE (_shown, _deciding) FROM {shown})"
        return source


def with_free_column_names(facts: Sequence[Declaration], kept_columns: Sequence[str]) -> list[Declaration]:
    """The facts with the names that their columns have in `hosts`, where the list's own columns come first."""
    first = [fact for fact in facts if fact.name in FIRST_FACTS]
    later = (fact for fact in facts if fact.name not in FIRST_FACTS)
    return [*first, *_renamed_around([*FIRST_COLUMNS, *kept_columns, NOT_TOLD, *RESERVED], later)]


def _renamed_around(taken: Iterable[str], facts: Iterable[Declaration]) -> Iterator[Declaration]:
    """The facts with `site_` before each column whose name is taken."""
    used = set(taken)
    for fact in facts:
        columns = []
        for column in fact.columns:
            name = column.field
            while name in used:
                name = f"site_{name}"
            used.add(name)
            columns.append(replace(column, name=name))
        yield replace(fact, columns=tuple(columns))
