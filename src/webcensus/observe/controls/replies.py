"""The notes of a survey's replies, as the relations that a review works from."""

from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from webcensus.net.client import SILENCE
from webcensus.observe.controls.checks import Level, Verdict
from webcensus.observe.controls.signatures import LARGE_PAGE, RULES, NoteKind
from webcensus.outcomes import DOUBTED, Outcome
from webcensus.store.database import as_table, literal, literals, scalar, stream
from webcensus.store.folder import Folder
from webcensus.store.tables import CRAWLS, DEEP_VISITS, RENDERS, SIZES, VISITS, Table
from webcensus.store.views import rows_in
from webcensus.www import without_www_sql

IPV6 = "IPv6"
PROBE = "{'ip': ip, 'url': url, 'signature': look, 'delay': delay}"
ANSWER = f"kind = '{NoteKind.ANSWER}'"
RESPONSE = f"kind IN {literals([NoteKind.ANSWER, NoteKind.ROBOTS])}"

# Each table's answers are controls for those after it.
_IN_ORDER = (VISITS, RENDERS, DEEP_VISITS, CRAWLS, SIZES)
_EARLIER_NAMES = 30  # of an address. More would make no run of refusals less likely.
_FEWEST_NAMES = 9  # with fewer, no run of responses is unlikely enough to be checked
CONNECT_FAILURES = literals(outcome for outcome in Outcome if outcome.stage == "connect")
_VERSION = f"if(contains(ip, ':'), '{IPV6}', 'IPv4')"
_PORT = r"coalesce(nullif(regexp_extract(url, '^[^/]*//[^/]*:(\d+)/', 1), ''), if(url[5] = 's', '443', '80'))"
PORT_SCOPE = f"{_VERSION} || ' port ' || {_PORT}"  # as `port_scope` spells it

# How much like a ban a signature is. A control must look better than the run that it is to test.
_BADNESS = f"""
    CREATE TEMP MACRO badness(look, kind) AS CASE
        WHEN look = '{SILENCE}' THEN 4
        WHEN look IN ('{LARGE_PAGE}', '{RULES}') OR (look IN ('404', '410') AND kind = '{NoteKind.ROBOTS}') THEN 0
        WHEN look IN ('404', '410') THEN 2
        WHEN look >= '4' THEN 3
        ELSE 1
    END
"""

# The groups of an IPv6 address that stand before its `::` are enough, as that replaces two zeros or more.
_PREFIX = """
    CREATE OR REPLACE TEMP MACRO prefix_of(ip, groups) AS CASE
        WHEN contains(ip, ':')
        THEN array_to_string(list_resize(string_split(split_part(ip, '::', 1), ':'), groups, '0'), ':')
             || '::/' || 16 * groups
        ELSE array_to_string(list_resize(string_split(ip, '.')[:groups], 4, '0'), '.') || '/' || 8 * groups
    END
"""


class Replies(NamedTuple):
    notes: str
    """The notes of all replies. One is `current` unless its name was since put in doubt or begun anew."""
    scoped: str
    """A row for each note and level up to an IP version, with its `scope` and its `unit` there."""
    ports: str
    """A row for each note, with its port for a `scope`, and its `network`."""
    places: str
    settled: str
    """The results that a check has let stand."""


def is_worth_reviewing(db: duckdb.DuckDBPyConnection, table: Table) -> bool:
    troubled = f"note.kind IN {literals([NoteKind.SILENCE, NoteKind.SLOWING])}"
    enough = f"count(looks) >= {_FEWEST_NAMES} OR bool_or(list_bool_or([{troubled} FOR note IN looks]))"
    if scalar(db, f"SELECT {enough} FROM {table.name}_log"):
        return True
    repeated = repeated_pages_sql(f"({_all_notes((table,))})")
    return table.has_findings and bool(scalar(db, f"SELECT EXISTS ({repeated})"))


def repeated_pages_sql(notes: str) -> str:
    """Each `ip` with the `look` of a page or redirect that it gave for a name, and again for an unrelated one.

    A limiter answers any request alike, so the second may have been for a robots.txt.
    """
    return f"""
        WITH pages AS NOT MATERIALIZED (SELECT host, ip, look, kind FROM {notes} WHERE look < '4')
        SELECT ip, look FROM pages
        SEMI JOIN (SELECT ip, look FROM pages GROUP BY ALL HAVING count(*) > 1 AND bool_or({ANSWER})) USING (ip, look)
        JOIN (SELECT host, hash(domain) AS domain, hash(family) AS family FROM names) USING (host)
        GROUP BY ALL HAVING min(domain) <> max(domain) AND min(family) <> max(family)
    """


def gather(db: duckdb.DuckDBPyConnection, table: Table, unfinished: str) -> Replies:
    """Answers that are not current still serve as controls, unless they look like some ban."""
    db.execute(_BADNESS)
    select = f"""
        WITH own AS NOT MATERIALIZED (
            SELECT host, unnest(looks, recursive := true), latest.host NOTNULL AS current
            FROM {table.name}_log
            LEFT JOIN (SELECT host, step FROM {table.name} WHERE outcome NOT IN {literals(DOUBTED)}) AS latest
            USING (host, step)
        ), kept AS (
            SELECT *, {PORT_SCOPE} AS port FROM (FROM own {_earlier_sql(table)})
            WHERE current OR kind IN {literals([NoteKind.OUTAGE, NoteKind.SLOWING])} OR (
                {RESPONSE} AND look NOT IN (SELECT look FROM controls WHERE verdict <> '{Verdict.HELD}')
            )
        ), answering AS (
            SELECT DISTINCT ip, port FROM kept WHERE {RESPONSE}
        ), never_answering AS (
            -- Such an address was dead from its first name on, however long its other names queued.
            SELECT ip, min(time) AS since FROM kept ANTI JOIN answering USING (ip)
            WHERE kind = '{NoteKind.SILENCE}' GROUP BY ip
        )
        SELECT kept.* REPLACE (if(kind = '{NoteKind.SILENCE}', coalesce(since, time), time) AS time),
               -- A connection knows no names, so a port that takes one and not another has changed.
               (failure IN {CONNECT_FAILURES} AND answering.ip NOTNULL) IS TRUE AS certain
        FROM kept LEFT JOIN never_answering USING (ip) LEFT JOIN answering USING (ip, port)
    """
    notes = as_table(db, "notes", select)
    places = places_of(db, f"SELECT ip FROM {notes} UNION ALL SELECT ip FROM {unfinished}")
    scoped = f"""(
        SELECT *, scopes[level] AS scope,
               hash(CASE level WHEN {Level.ADDRESS} THEN {without_www_sql("host")}
                    WHEN {Level.VERSION} THEN scopes[{Level.BLOCK}] ELSE ip END) AS unit
        FROM {notes} JOIN {places} USING (ip), range(1, {Level.VERSION + 1}) AS levels(level)
        WHERE {RESPONSE} OR kind = '{NoteKind.SILENCE}'
    )"""
    ports = f"""(
        SELECT *, port AS scope, scopes[{Level.NETWORK}] AS network, scopes[{Level.VERSION}] AS version
        FROM {notes} JOIN {places} USING (ip) WHERE kind NOT IN {literals([NoteKind.OUTAGE, NoteKind.SLOWING])}
    )"""
    settled = f"""(
        SELECT hash(scope) AS place, hash(look) AS mark, began, ended, epoch(requests[1].time) AS checked_at
        FROM controls WHERE task = {literal(table.name)} AND verdict = '{Verdict.HELD}'
    )"""
    return Replies(notes, scoped, ports, places, settled)


def _earlier_sql(table: Table) -> str:
    """What the same addresses answered to the survey's earlier tasks, as more rows for `own`."""
    if table is VISITS:
        return ""
    return f"""
        UNION ALL
        SELECT *, false FROM ({_all_notes(_IN_ORDER[: _IN_ORDER.index(table)])})
        WHERE {RESPONSE} AND ip IN (SELECT ip FROM own)
        QUALIFY dense_rank() OVER (PARTITION BY ip ORDER BY hash(host)) <= {_EARLIER_NAMES}
    """


def _all_notes(tables: tuple[Table, ...]) -> str:
    return " UNION ALL ".join(
        f"SELECT host, unnest(looks, recursive := true) FROM {table.name}_log" for table in tables
    )


class Slowings:
    """The addresses that have refused our pace in a survey. Its tables only grow, so each part is read once."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._read: set[Path] = set()
        self._latest: dict[str, tuple[float, float]] = {}

    def intervals(self, db: duckdb.DuckDBPyConnection) -> dict[str, float]:
        """For each, the seconds that it last got between requests."""
        for table in _IN_ORDER:
            if new := {*self._folder.files(table)} - self._read:
                notes = f"SELECT unnest(looks, recursive := true) FROM ({rows_in(table, sorted(new))})"
                slowings = f"SELECT ip, max((time, delay)) FROM ({notes}) WHERE kind = '{NoteKind.SLOWING}'"
                for ip, latest in db.execute(f"{slowings} GROUP BY ip").fetchall():
                    self._latest[ip] = max(latest, self._latest.get(ip, latest))
                self._read |= new
        return {ip: delay for ip, (_, delay) in self._latest.items()}


def known_notices(db: duckdb.DuckDBPyConnection) -> frozenset[str]:
    """The signatures of the pages and redirects that have given way to others at a check."""
    passed = f"SELECT DISTINCT look FROM controls WHERE verdict = '{Verdict.PASSED}' AND look < '4'"
    return frozenset(stream(db, passed))


def rows_of(db: duckdb.DuckDBPyConnection, select: str) -> list[dict[str, Any]]:
    return list(db.sql(select).to_arrow_table().to_pylist())


def places_of(db: duckdb.DuckDBPyConnection, addresses: str) -> str:
    """Each `ip` of a query with its `scopes`, in the order of the levels."""
    db.execute(_PREFIX)
    select = f"""
        WITH blocks AS (SELECT ip, prefix_of(ip, 3) AS block FROM (SELECT DISTINCT ip FROM ({addresses}))),
             systems AS (SELECT prefix_of(ip, 3) AS block, min(asn) AS asn FROM networks WHERE asn NOTNULL GROUP BY ALL)
        SELECT ip, [ip, block, coalesce('AS' || asn, prefix_of(ip, 2)), {_VERSION}] AS scopes
        FROM blocks LEFT JOIN systems USING (block)
    """
    return as_table(db, "places", select)


def places_within(db: duckdb.DuckDBPyConnection, addresses: str, scopes: list[str]) -> list[str]:
    """The addresses of a query that lie in these scopes, as whole blocks where they can be, but no IP version."""
    places = places_of(db, addresses)
    wider = f"list_has_any(scopes[{Level.BLOCK}:{Level.NETWORK}], $1)"
    found = f"SELECT DISTINCT if({wider}, scopes[{Level.BLOCK}], ip) FROM {places} WHERE {wider} OR ip IN $1"
    return [place for (place,) in db.execute(found, [scopes]).fetchall()]
