"""Finding the runs of like results that random order is unlikely to give.

Of n units in a scope, k gave some signature. The chance that the last r all gave it is C(k, r) / C(n, r), and a run in
the middle has about n places to be in. A unit is a name on an address, an address in a block or a network,
and a block in an IP version, so that one crowded address never speaks for its neighbours.
"""

from typing import Any, NamedTuple

import duckdb

from webcensus.observe.controls.checks import Level, Probe, Suspicion, Verdict
from webcensus.observe.controls.signatures import FORBIDDEN, LARGE_PAGE, SILENCE, NoteKind
from webcensus.outcomes import DOUBTED, Outcome
from webcensus.store.database import as_table, literal, literals, scalar
from webcensus.store.tables import Table
from webcensus.www import without_www_sql

STRONG_ODDS, WEAK_ODDS = 100, 2  # against chance

_PAGE_WEIGHT = 0.02  # a short run of one page or redirect is far more often a placeholder than a ban
_LONG_RUN = 4
_STRONG = f"log_odds >= ln({STRONG_ODDS})"

MANY_UNRELATED = 10  # names, or addresses, that must all give 403 before we doubt them
MANY_REFUSING = 50  # IPv4 addresses, with none answering, before we doubt our own firewall
MOST_ASKED = 4  # controls in one check, and as many suspects
_FEWEST_NAMES = 9  # with fewer, no run of responses is unlikely enough to be checked

_Row = dict[str, Any]

_IPV6 = "IPv6"
_PROBE = "{'ip': ip, 'url': url, 'signature': look, 'delay': delay}"
_ANSWER = f"kind = '{NoteKind.ANSWER}'"
_CONNECT_FAILURES = literals(outcome for outcome in Outcome if outcome.stage == "connect")

# How much like a ban a signature is. A control must look better than the run that it is to test.
_BADNESS = f"""
    CREATE TEMP MACRO badness(look, kind) AS CASE
        WHEN look = '{SILENCE}' THEN 4
        WHEN look = '{LARGE_PAGE}' OR (look IN ('404', '410') AND kind = '{NoteKind.ROBOTS}') THEN 0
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
    """The relations that a review works from."""

    notes: str
    """The notes of all replies. One is `current` unless its name was since put in doubt or begun anew."""
    scoped: str
    """A row for each note and level, with its `scope` and its `unit` there."""
    places: str
    settled: str
    """The runs that a check has let stand."""


def is_worth_reviewing(db: duckdb.DuckDBPyConnection, table: Table) -> bool:
    silence = f"list_contains([note.look FOR note IN looks], '{SILENCE}')"
    return bool(
        scalar(db, f"SELECT count(looks) >= {_FEWEST_NAMES} OR bool_or({silence}) FROM {table.name}_log")
    )


def gather(db: duckdb.DuckDBPyConnection, table: Table, unfinished: str) -> Replies:
    """Answers that are not current still serve as controls, unless they look like some ban."""
    db.execute(_BADNESS)
    select = rf"""
        WITH noted AS (
            SELECT host, unnest(looks, recursive := true), latest.host NOTNULL AS current
            FROM {table.name}_log
            LEFT JOIN (SELECT host, step FROM {table.name} WHERE outcome NOT IN {literals(DOUBTED)}) AS latest
            USING (host, step)
        ), kept AS (
            SELECT *, hash(ip, url[:5], regexp_extract(url, '^[^/]*//[^/]*(:\d+)/', 1)) AS endpoint FROM noted
            WHERE current OR kind = '{NoteKind.OUTAGE}' OR (
                kind <> '{NoteKind.SILENCE}'
                AND look NOT IN (SELECT look FROM controls WHERE verdict <> '{Verdict.HELD}')
            )
        ), answering AS (
            SELECT DISTINCT ip, endpoint FROM kept WHERE kind IN ('{NoteKind.ANSWER}', '{NoteKind.ROBOTS}')
        ), never_answering AS (
            -- Such an address was dead from its first name on, however long its other names queued.
            SELECT ip, min(time) AS since FROM kept ANTI JOIN answering USING (ip)
            WHERE kind = '{NoteKind.SILENCE}' GROUP BY ip
        )
        SELECT kept.* EXCLUDE (endpoint)
               REPLACE (if(kind = '{NoteKind.SILENCE}', coalesce(since, time), time) AS time),
               -- A connection knows no names, so a port that takes one and not another has changed.
               (failure IN {_CONNECT_FAILURES} AND endpoint IN (SELECT endpoint FROM answering)) IS TRUE AS certain
        FROM kept LEFT JOIN never_answering USING (ip)
    """
    notes = as_table(db, "notes", select)
    places = places_of(db, f"SELECT ip FROM {notes} UNION ALL SELECT ip FROM {unfinished}")
    scoped = f"""(
        SELECT *, scopes[level] AS scope,
               hash(CASE level WHEN {Level.ADDRESS} THEN {without_www_sql("host")}
                    WHEN {Level.VERSION} THEN scopes[{Level.BLOCK}] ELSE ip END) AS unit
        FROM {notes} JOIN {places} USING (ip), range(1, {len(Level) + 1}) AS levels(level)
        WHERE kind <> '{NoteKind.OUTAGE}'
    )"""
    settled = f"""(
        SELECT hash(scope) AS place, hash(look) AS mark, began, ended FROM controls
        WHERE task = {literal(table.name)} AND verdict = '{Verdict.HELD}'
    )"""
    return Replies(notes, scoped, places, settled)


def places_of(db: duckdb.DuckDBPyConnection, addresses: str) -> str:
    """Each `ip` of a query with its `scopes`, in the order of the levels."""
    db.execute(_PREFIX)
    select = f"""
        WITH blocks AS (SELECT ip, prefix_of(ip, 3) AS block FROM (SELECT DISTINCT ip FROM ({addresses}))),
             systems AS (SELECT prefix_of(ip, 3) AS block, min(asn) AS asn FROM networks WHERE asn NOTNULL GROUP BY ALL)
        SELECT ip, [ip, block, coalesce('AS' || asn, prefix_of(ip, 2)), if(contains(ip, ':'), '{_IPV6}', 'IPv4')]
               AS scopes
        FROM blocks LEFT JOIN systems USING (block)
    """
    return as_table(db, "places", select)


def places_within(db: duckdb.DuckDBPyConnection, addresses: str, scopes: list[str]) -> list[str]:
    """The addresses of a query that lie in these scopes, as whole blocks where they can be, but no IP version."""
    places = places_of(db, addresses)
    wider = f"list_has_any(scopes[{Level.BLOCK}:{Level.NETWORK}], $1)"
    found = f"SELECT DISTINCT if({wider}, scopes[{Level.BLOCK}], ip) FROM {places} WHERE {wider} OR ip IN $1"
    return [place for (place,) in db.execute(found, [scopes]).fetchall()]


def unlikely_runs(db: duckdb.DuckDBPyConnection, replies: Replies, weak: int) -> list[Suspicion]:
    """All strong suspicions that no check has settled, and the `weak` strongest of the others."""
    # Where an IP version holds one network, one of the two is enough. We blame an operator only if a database names it.
    needless_scopes = f"""
        SELECT hash(if(starts_with(min(network), 'AS'), version, min(network)))
        FROM (SELECT scopes[{Level.NETWORK}] AS network, scopes[{Level.VERSION}] AS version FROM {replies.places})
        GROUP BY version HAVING min(network) = max(network)
    """
    unsettled = f"""
        FROM ({_runs_sql(replies.scoped)}) AS runs ANTI JOIN {replies.settled} AS settled
        ON settled.place = runs.place AND settled.mark = runs.mark
           AND runs.ended BETWEEN settled.began AND settled.ended
        WHERE log_odds > ln({WEAK_ODDS}) - 1e-9 AND ({_STRONG} OR kind <> '{NoteKind.ROBOTS}')
          AND runs.place NOT IN ({needless_scopes})
        QUALIFY row_number() OVER (PARTITION BY runs.place, runs.mark ORDER BY log_odds DESC, runs.began) = 1
    """
    runs = as_table(db, "runs", unsettled)
    weakest = f"SELECT rowid FROM {runs} WHERE NOT {_STRONG} ORDER BY log_odds DESC, place OFFSET {weak}"
    db.execute(f"DELETE FROM {runs} WHERE rowid IN ({weakest})")
    if not scalar(db, f"SELECT EXISTS (FROM {runs})"):
        return []
    suspicions = []
    for run in _rows(db, _with_probes_sql(runs, replies.scoped)):
        controls = run["controls"][:2] if run["level"] == Level.ADDRESS else run["controls"]
        outcome = Outcome.OUTAGE if run["level"] == Level.VERSION else Outcome.BANNED
        suspicions.append(_suspicion(run, controls, run["suspects"], outcome))
    return suspicions


def _runs_sql(scoped: str) -> str:
    """Each kind is a sequence of its own: a dead server must not break a run of 403s. Any answer breaks a silence."""
    return f"""
        WITH sequenced AS NOT MATERIALIZED (
            SELECT level, hash(scope) AS place, kind, hash(look) AS mark, badness(look, kind) AS badness, unit,
                   time, current, certain
            FROM {scoped}
            UNION ALL
            SELECT level, hash(scope), '{NoteKind.SILENCE}', 0, 0, unit, time, current, false
            FROM {scoped} WHERE kind <> '{NoteKind.SILENCE}'
        ), turns AS (
            SELECT *, mark IS DISTINCT FROM lag(mark) OVER (PARTITION BY place, kind ORDER BY time, mark) AS turns
            FROM sequenced
        ), numbered AS (
            SELECT *, sum(turns::INTEGER) OVER (PARTITION BY place, kind ORDER BY time, mark) AS run FROM turns
        ), runs AS (
            SELECT level, place, kind, mark, badness, run, max(run) OVER (PARTITION BY place, kind) AS runs,
                   min(time) FILTER (current) AS began, max(time) FILTER (current) AS ended,
                   count(DISTINCT unit) FILTER (current) AS r, count(*) FILTER (current) AS results,
                   bool_or(certain) AS certain
            FROM numbered GROUP BY level, place, kind, mark, badness, run
        ), units AS (
            SELECT place, kind, if(min(mark) = max(mark), min(mark), NULL) AS mark
            FROM sequenced GROUP BY place, kind, unit
        ), alike AS (
            SELECT place, kind, mark, count(DISTINCT unit) AS k
            FROM sequenced WHERE badness > 0 AND current GROUP BY ALL
        ), counted AS (
            -- A unit that gave this signature and another counts on both sides.
            SELECT runs.*, k, k + every - coalesce(alone, 0) AS n
            FROM runs JOIN alike USING (place, kind, mark)
            JOIN (SELECT place, kind, count(*) AS every FROM units GROUP BY ALL) USING (place, kind)
            LEFT JOIN (SELECT place, kind, mark, count(*) AS alone FROM units GROUP BY ALL) USING (place, kind, mark)
            WHERE runs > 1 AND r >= least(level, 2)
        )
        SELECT level, place, kind, mark, began, ended, (k - r + 0.5) / (n - r + 1) AS usual,
               if(certain AND level = {Level.ADDRESS}, ln({STRONG_ODDS}), 0)
               + greatest(0, lgamma(n + 1) - lgamma(n - r + 1) - lgamma(k + 1) + lgamma(k - r + 1)
                             - if(run IN (1, runs), 0, ln(n))
                             -- Few servers give many names in a row one answer, so length itself speaks for a ban.
                             + CASE WHEN results >= {_LONG_RUN} THEN ln(results)
                                    WHEN badness = 1 THEN ln({_PAGE_WEIGHT}) ELSE 0 END) AS log_odds
        FROM counted
    """


def _with_probes_sql(runs: str, scoped: str) -> str:
    """The runs, each with requests to repeat. The more usual a signature is, the more suspects it takes."""
    return f"""
        WITH near AS (
            SELECT runs.rowid AS id, scoped.*, {_STRONG} AS strong, usual, began, ended,
                   hash(look) = mark AS alike,
                   alike AND current AND scoped.kind = runs.kind AND time BETWEEN began AND ended AS inside
            FROM {runs} AS runs JOIN {scoped} AS scoped ON hash(scope) = place
            WHERE runs.kind IN (scoped.kind, '{NoteKind.SILENCE}')
        ), described AS (
            SELECT DISTINCT ON (id) id, level, scope, scopes[level + 1:] AS wider, look, began, ended, strong,
                   badness(look, kind) AS badness
            FROM near WHERE inside
        ), suspects AS (
            SELECT id, list({_PROBE}) AS suspects FROM (
                FROM near WHERE inside AND repeatable
                QUALIFY dense_rank() OVER (PARTITION BY id ORDER BY NOT certain, hash(host), ip)
                        <= if(strong, least({MOST_ASKED}, ceil(ln(0.01) / ln(usual))), 1)
            ) GROUP BY id
        ), candidates AS (
            -- Of two pages, the one that was seen first is the better.
            SELECT near.*, hit NOTNULL AS is_hit
            FROM near JOIN described USING (id)
            JOIN (SELECT id, min(time) AS first FROM near WHERE alike GROUP BY id) USING (id)
            LEFT JOIN (SELECT DISTINCT id, unit, true AS hit FROM near WHERE inside) USING (id, unit)
            WHERE repeatable AND NOT alike AND (
                badness(near.look, kind) < badness
                OR (badness(near.look, kind) = badness AND time < first AND kind = '{NoteKind.ANSWER}')
            )
            QUALIFY row_number() OVER (PARTITION BY id, unit ORDER BY badness(near.look, kind), time, host) = 1
        ), controls AS (
            -- They come from as many narrower scopes as possible, and first from those that the run did not touch.
            SELECT id, min_by({_PROBE}, (turn, is_hit, badness(look, kind), hash(unit)), {MOST_ASKED}) AS controls
            FROM (
                SELECT *, row_number() OVER (
                    PARTITION BY id, scopes[greatest(level - 1, 1)] ORDER BY is_hit, badness(look, kind), hash(unit)
                ) AS turn
                FROM candidates
            ) GROUP BY id
        )
        SELECT level, scope, wider, look, began, ended, strong, controls, coalesce(suspects, []) AS suspects
        FROM described JOIN controls USING (id) LEFT JOIN suspects USING (id)
    """


def without_good_answer(db: duckdb.DuckDBPyConnection, replies: Replies) -> list[Suspicion]:
    """The scopes that have no answer to be a control: a server that forbids all, and a silent IP version."""
    forbidding = f"""
        WITH answers AS NOT MATERIALIZED (FROM {replies.scoped} WHERE {_ANSWER} AND level <= {Level.BLOCK})
        SELECT scope, '{FORBIDDEN}' AS look
        FROM (FROM answers WHERE look = '{FORBIDDEN}' AND current)
        LEFT JOIN (SELECT host, domain, family FROM names) USING (host)
        ANTI JOIN (FROM answers WHERE look <> '{FORBIDDEN}') USING (scope)
        GROUP BY scope
        HAVING least(count(DISTINCT unit), count(DISTINCT family), count(DISTINCT domain)) >= {MANY_UNRELATED}
    """
    unreachable = literals([Outcome.CONNECT_TIMEOUT, Outcome.UNREACHABLE])
    # Many machines have an IPv6 route that leads nowhere, so one silent address is enough to doubt it.
    silent = f"""
        SELECT scope, '{SILENCE}' AS look FROM {replies.scoped} WHERE level = {Level.VERSION} GROUP BY scope
        HAVING bool_and(kind = '{NoteKind.SILENCE}') AND (
            count(DISTINCT ip) FILTER (current AND failure = '{Outcome.REFUSED}')
                >= if(scope = '{_IPV6}', 3, {MANY_REFUSING})
            OR count(DISTINCT ip) FILTER (current AND failure IN {unreachable})
                >= CASE WHEN scope = '{_IPV6}' THEN 1
                        WHEN EXISTS (FROM {replies.notes} WHERE {_ANSWER}) THEN {MANY_UNRELATED} END
        )
    """
    unsettled = f"""
        WITH found AS (
            SELECT level, scope, any_value(scopes[level + 1:]) AS wider, look, min(time) AS began, max(time) AS ended,
                   true AS strong, min_by({_PROBE}, (hash(host), url), {MOST_ASKED}) AS suspects
            FROM {replies.scoped} SEMI JOIN (({forbidding}) UNION ALL ({silent})) USING (scope, look)
            WHERE current AND kind <> '{NoteKind.ROBOTS}' GROUP BY level, scope, look
        )
        FROM found ANTI JOIN {replies.settled} AS settled
        ON place = hash(scope) AND mark = hash(look) AND found.ended <= settled.ended
    """
    suspicions = []
    for run in _rows(db, unsettled):
        if run["look"] == SILENCE:
            controls = _on_other_version(db, replies.notes, run["scope"])
            suspicion = _suspicion(run, controls, run["suspects"], Outcome.OUTAGE)
        else:
            suspicion = _suspicion(run, [], run["suspects"][:1], Outcome.ALL_FORBIDDEN)
        suspicions.append(suspicion._replace(may_pass=run["look"] == SILENCE and run["scope"] != _IPV6))
    return suspicions


def _on_other_version(db: duckdb.DuckDBPyConnection, notes: str, version: str) -> list[_Row]:
    """Sites that answered on one IP version and have an address of the other are controls for that one."""
    select = f"""
        SELECT DISTINCT ON (prefix_of(other, 2)) other AS ip, url, look AS signature, delay FROM (
            SELECT unnest(addresses) AS other, url, look, delay FROM {notes} AS notes JOIN all_answers USING (host)
            WHERE {_ANSWER} AND list_contains(addresses, notes.ip)
        ) WHERE contains(other, ':') = {version == _IPV6} ORDER BY hash(other), url LIMIT {MOST_ASKED}
    """
    return _rows(db, select)


def _rows(db: duckdb.DuckDBPyConnection, select: str) -> list[_Row]:
    return list(db.sql(select).to_arrow_table().to_pylist())


def _suspicion(run: _Row, controls: list[_Row], suspects: list[_Row], outcome: Outcome) -> Suspicion:
    return Suspicion(
        level=Level(run["level"]),
        scope=run["scope"],
        wider=run["wider"],
        signature=run["look"],
        began=run["began"],
        ended=run["ended"],
        is_strong=run["strong"],
        controls=[Probe(**control) for control in controls],
        suspects=[Probe(**suspect) for suspect in suspects],
        outcome=outcome,
    )
