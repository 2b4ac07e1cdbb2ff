"""What only the whole survey shows of a name: the facts that rest on other names' visits.

Each finds some names, and changes what their own visits showed. `SURVEY_FACTS`, at the end, has them in the order
in which they apply. A domain's `use` follows them all. It is in `store/hosts.py`, since readers work it out for a
survey that did not record it.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from operator import itemgetter

from duckdb import DuckDBPyConnection

from webcensus.facts.category.categories import Category
from webcensus.facts.category.rulebook import DELEGATED, LABELLED, parking_dns
from webcensus.facts.template import template
from webcensus.observe.controls.everywhere import behind_failing_ports
from webcensus.outcomes import GUARDED, Outcome
from webcensus.page.duplicates import representatives
from webcensus.store.database import as_table, batches, literal, literals, second_connection
from webcensus.store.strata import letters_sql
from webcensus.store.tables import TEXT, Table, schema
from webcensus.survey.derive.facts import stored_sql

# A real site may have a dozen aliases, and one with much to say may have any number. It seldom prints each alias.
PLACEHOLDER_FAMILIES = 20
PLACEHOLDER_LETTERS = 1000
CROWD_DOMAINS = 10

_MERGED = Table("merged", schema(ip=TEXT, content=TEXT, representative=TEXT))
_MERGED_AT_ONCE = 50_000

# The columns of the visits that come from their readings.
OF_PAGE = {
    "template": stored_sql(template.declaration, "template"),
    "is_shell": f"{stored_sql(template.declaration, 'shell')} IS TRUE",
    "shows_name": f"{stored_sql(template.declaration, 'shows_own_name')} IS TRUE",
}
_NOT_LABELLED = f"evidence IS DISTINCT FROM {literal(LABELLED)}"
_MAY_BE_PLACEHOLDER = f"results.content NOTNULL AND NOT is_shell AND {_NOT_LABELLED}"

_Find = Callable[[DuckDBPyConnection, str], str]


@dataclass(frozen=True, eq=False)
class SurveyFact:
    find: _Find
    changes: Mapping[str, str]
    key: Sequence[str]
    where: str
    across_addresses: bool


def survey_fact(
    changes: Mapping[str, str],
    *,
    key: Sequence[str] = ("host",),
    where: str = "true",
    across_addresses: bool = False,
) -> Callable[[_Find], SurveyFact]:
    """Declare a function that takes the results of a slice of the addresses, and gives a relation of what it found.

    The results that match it by `key`, and meet `where`, get the `changes`: SQL for each column's new value.
    With `across_addresses` the function is called once, before any slice, and takes all the finished visits.
    """
    return lambda find: SurveyFact(find, changes, key, where, across_addresses)


def find_across_addresses(db: DuckDBPyConnection, visits: str) -> dict[SurveyFact, str]:
    """The rules must be in force."""
    return {fact: fact.find(db, visits) for fact in SURVEY_FACTS if fact.across_addresses}


def judge(
    db: DuckDBPyConnection,
    visits: str,
    facts: Sequence[SurveyFact],
    found: Mapping[SurveyFact, str],
    *kept: str,
) -> str:
    """A table of the results of some addresses' visits, with the facts applied in turn.

    `visits` also has `ip`, `family`, `priority`, `redirects_inward`, and whether the name is `balanced` over
    several addresses. `found` is from `find_across_addresses`. The columns `kept` are passed on.
    """
    results = as_table(db, "judged", _own_results_sql(visits, kept))
    for fact in facts:
        matches = found[fact] if fact.across_addresses else fact.find(db, results)
        changes = ", ".join(f"{column} = {value}" for column, value in fact.changes.items())
        same_key = " AND ".join(f"results.{column} = found.{column}" for column in fact.key)
        db.execute(f"""
            UPDATE {results} AS results SET {changes} FROM {matches} AS found WHERE {same_key} AND {fact.where}
        """)
    return results


def _own_results_sql(visits: str, kept: Sequence[str]) -> str:
    """What each visit shows by itself."""
    return f"""
        SELECT host, ip, family, priority, outcome, status, certificate, complete,
               category, title, structure, {", ".join(["evidence", *kept])},
               headers NOTNULL AS site,
               headers NOTNULL OR outcome NOT IN {literals(GUARDED)} AS visited,
               if(category = '{Category.CONTENT}', content, NULL) AS content,
               if(category = '{Category.REDIRECT}', destination, NULL) AS redirect,
               {_server_sql("headers")} AS server,
               -- The rest is only for the facts below.
               redirects_inward,
               coalesce(first_status, status) AS first_status,
               if(first_headers ISNULL, server, {_server_sql("first_headers")}) AS first_server,
               headers NOTNULL AND found_at ISNULL AND balanced IS NOT TRUE AS answered_at_home,
               false AS connection_in_doubt,
               NULL::INTEGER AS letters
        FROM {visits}
    """


def _server_sql(headers: str) -> str:
    return f"string_split(string_split(chr(10) || {headers}, chr(10) || 'server: ')[2], chr(10))[1]"


def _parked(evidence: str) -> dict[str, str]:
    return {"category": literal(Category.PARKED), "content": "NULL", "redirect": "NULL", "evidence": evidence}


def redirects_inward_sql(visits: str, names: str) -> str:
    """For a row of `visits`, whether its page counts for another name. That one is always of the same domain.

    A name whose redirects end at another listed name is a redirect, and of the names that end at one unlisted
    host, the shortest takes the page.
    """
    return f"""host IN (
        WITH leaving AS (SELECT host, final_host FROM {visits} WHERE final_host <> host)
        SELECT host FROM leaving
        WHERE final_host IN (SELECT host FROM {names} UNION ALL SELECT host FROM also_listed)
           OR host NOT IN (SELECT arg_min(host, (length(host), host)) FROM leaving GROUP BY final_host)
    )"""


@survey_fact(
    {
        "outcome": literal(Outcome.OK),
        "status": "first_status",
        "server": "first_server",
        "category": literal(Category.REDIRECT),
        "redirect": "'same_domain'",
        "evidence": "'its redirects end at a host that another name stands for'",
        "title": "NULL",
        "structure": "NULL",
        "content": "NULL",
    }
)
def inward_redirect(_db: DuckDBPyConnection, results: str) -> str:
    """A name whose page counts for another is a redirect, and is known by its own first response."""
    return f"(SELECT host FROM {results} WHERE redirects_inward)"


@survey_fact({"outcome": literal(Outcome.ADDRESS_STALLED)})
def stalled_address(_db: DuckDBPyConnection, results: str) -> str:
    """A connection knows no names: an address that answered for one and then not for another shut us out."""
    unconnected = literals([Outcome.REFUSED, Outcome.CONNECT_TIMEOUT, Outcome.UNREACHABLE])
    return f"""(
        SELECT host FROM {results}
        WHERE outcome IN {unconnected} AND NOT site AND ip IN (SELECT ip FROM {results} WHERE answered_at_home)
    )"""


@survey_fact({"certificate": "NULL", "connection_in_doubt": "true"}, across_addresses=True)
def behind_our_firewall(db: DuckDBPyConnection, _visits: str) -> str:
    """A name that met a port closed on our side, or a proxy's certificate, keeps its page. Its HTTPS is not known."""
    return behind_failing_ports(db)


@survey_fact({"content": "md5(fingerprint)", "letters": letters_sql("fingerprint")})
def near_duplicate(db: DuckDBPyConnection, results: str) -> str:
    """The pages of an address that are nearly the same all get the content of one of them."""
    pages = f"(SELECT host, ip, content FROM {results} WHERE content NOTNULL)"
    merged = as_table(db, _MERGED.name, f"SELECT ip, content, content AS representative FROM {pages} LIMIT 0")
    merges = _merges(db, pages)
    while rows := list(islice(merges, _MERGED_AT_ONCE)):
        db.from_arrow(_MERGED.batch(rows)).insert_into(merged)
    return f"""(
        SELECT host, coalesce(representative, content) AS fingerprint
        FROM {pages} LEFT JOIN {merged} USING (ip, content)
    )"""


def _merges(db: DuckDBPyConnection, pages: str) -> Iterator[tuple[str, str, str]]:
    """The fingerprints that another on their address stands for. One address is in memory at a time."""
    # Near-duplicates agree on the name in one of their readings, so all other pages stay in the database.
    db.execute(f"""
        CREATE TABLE rivals AS
        WITH named AS (
            SELECT DISTINCT ip, content, split_part(unnest(string_split(content, ' ')), ':', 1) AS name
            FROM {pages} WHERE ip IN (SELECT ip FROM {pages} GROUP BY ip HAVING count(*) > 1)
        )
        SELECT DISTINCT ip, content
        FROM named SEMI JOIN (SELECT ip, name FROM named GROUP BY ALL HAVING count(*) > 1) USING (ip, name)
    """)
    with second_connection(db) as reader:
        rows = (row for batch in batches(reader.sql("FROM rivals ORDER BY ip")) for row in batch.to_pylist())
        for ip, rivals in groupby(rows, itemgetter("ip")):
            chosen = representatives(rival["content"] for rival in rivals)
            yield from ((ip, content, other) for content, other in chosen.items() if content != other)
    db.execute("DROP TABLE rivals")


@survey_fact(
    _parked("families || ' families on its address show this one page'"),
    key=("ip", "content"),
    where=_MAY_BE_PLACEHOLDER,
)
def crowd_on_address(_db: DuckDBPyConnection, results: str) -> str:
    return f"""(
        SELECT ip, content, count(DISTINCT family) AS families FROM {results} AS results
        WHERE {_MAY_BE_PLACEHOLDER} AND (letters <= {PLACEHOLDER_LETTERS} OR shows_name)
        GROUP BY ALL HAVING families >= {PLACEHOLDER_FAMILIES}
    )"""


@survey_fact(
    _parked("reason") | {"category": "kind"},
    key=("template",),
    where=_MAY_BE_PLACEHOLDER,
    across_addresses=True,
)
def crowd_of_domains(db: DuckDBPyConnection, visits: str) -> str:
    """A site's aliases share its few addresses. A short page on many came with a server or a panel."""
    crowded = f"""
        WITH pages AS NOT MATERIALIZED (
            SELECT host, ip, template, shows_name AS is_named FROM {visits}
            WHERE category = '{Category.CONTENT}' AND NOT is_shell
                AND (is_named OR {letters_sql("content")} <= {PLACEHOLDER_LETTERS})
        ), counted AS (
            SELECT template,
                   least(count(DISTINCT family) FILTER (is_named), count(DISTINCT domain) FILTER (is_named)) AS named,
                   least(count(DISTINCT family), count(DISTINCT domain), count(DISTINCT pages.ip)) AS apart
            FROM pages JOIN names USING (host)
            WHERE template IN (SELECT template FROM pages GROUP BY template HAVING count(*) >= {CROWD_DOMAINS})
            GROUP BY template
        )
        SELECT template, if(named >= {CROWD_DOMAINS}, '{Category.PARKED}', '{Category.DEFAULT}') AS kind,
               if(named >= {CROWD_DOMAINS},
                  named || ' unrelated domains show this one page, each with its own name put in',
                  apart || ' unrelated domains show this one short page, each on an address of its own') AS reason
        FROM counted WHERE named >= {CROWD_DOMAINS} OR apart >= {PLACEHOLDER_FAMILIES}
    """
    return as_table(db, "crowded_templates", crowded)


@survey_fact(
    _parked(f"format({literal(DELEGATED)}, service)") | {"outcome": literal(Outcome.OK)},
    where=f"site AND category IS DISTINCT FROM '{Category.PARKED}' AND NOT redirects_inward AND {_NOT_LABELLED}",
    across_addresses=True,
)
def parking_delegation(db: DuckDBPyConnection, _visits: str) -> str:
    """A delegation holds for the registered domain, and so for each listed name in it but the service's own.

    It needs no page, so it is a verdict also for a site that kept us from its page.
    """
    known = f"[{', '.join(map(literal, parking_dns()))}]"
    service = f"list_filter({known}, lambda suffix: ends_with('.' || server, '.' || suffix))[1]"
    delegated = f"""
        WITH pointers AS NOT MATERIALIZED (
            SELECT host AS owner, value AS server, true AS is_zone FROM zone_records WHERE type = 'NS'
            UNION ALL
            SELECT host, unnest(ns), true FROM domain_answers_log
            UNION ALL
            SELECT host, rtrim(unnest(cnames), '.'), false FROM answers
        ), services AS (
            SELECT server, {service} AS service FROM (SELECT DISTINCT server FROM pointers) WHERE service NOTNULL
        ), parked AS (
            FROM pointers JOIN services USING (server)
        )
        SELECT host, min(service) AS service FROM (
            SELECT host, domain, service FROM names JOIN parked ON owner = host
            UNION ALL
            SELECT host, domain, service FROM names JOIN parked ON owner = domain AND is_zone
        ) WHERE NOT ends_with('.' || service, '.' || domain) GROUP BY host
    """
    return as_table(db, "delegated", delegated)


SURVEY_FACTS = (
    inward_redirect,
    stalled_address,
    behind_our_firewall,
    near_duplicate,
    crowd_on_address,
    crowd_of_domains,
    parking_delegation,
)
