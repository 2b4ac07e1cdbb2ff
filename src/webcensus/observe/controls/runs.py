"""Finding the runs of like results that random order is unlikely to give.

Of n units in a scope, k gave some look. The chance that the last r all gave it is C(k, r) / C(n, r), and a run in
the middle has about n places to be in. A unit is a name on an address, an address in a block or a network,
and a block in an IP version, so that one crowded address never speaks for its neighbours.
"""

import duckdb

from webcensus.observe.controls.looks import FORBIDDEN, LARGE_PAGE, SILENCE, Kind
from webcensus.observe.controls.suspicions import (
    ASK,
    IPV6,
    MOST_ASKED,
    Ask,
    Level,
    Suspicion,
    Verdict,
    make_places,
)
from webcensus.outcomes import DOUBTED, Outcome
from webcensus.store.database import literal, literals, scalar
from webcensus.store.tables import Table
from webcensus.www import without_www_sql

STRONG_ODDS, WEAK_ODDS = 100, 2  # against chance

_PAGE_WEIGHT = 0.02  # a short run of one page or redirect is far more often a placeholder than a ban
_LONG_RUN = 4
_STRONG = f"log_odds >= ln({STRONG_ODDS})"

# Each kind is a sequence of its own. Dead servers must not break a run of 403s, and any answer breaks one of silence.
_RUNS = f"""
    WITH sequenced AS NOT MATERIALIZED (
        SELECT level, hash(scope) AS place, kind, hash(look) AS mark, badness(look, kind) AS badness, unit,
               time, current, certain
        FROM scoped
        UNION ALL
        SELECT level, hash(scope), '{Kind.SILENCE}', 0, 0, unit, time, current, false
        FROM scoped WHERE kind <> '{Kind.SILENCE}'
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
        SELECT place, kind, mark, count(DISTINCT unit) AS k FROM sequenced WHERE badness > 0 AND current GROUP BY ALL
    ), counted AS (
        -- A unit that gave this look and another counts on both sides.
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

# Where an IP version holds one network, one of the two is enough. We blame an operator only if a database names it.
_NEEDLESS_SCOPES = f"""
    SELECT hash(if(starts_with(min(network), 'AS'), version, min(network)))
    FROM (SELECT scopes[{Level.NETWORK}] AS network, scopes[{Level.VERSION}] AS version FROM places)
    GROUP BY version HAVING min(network) = max(network)
"""

# The rows of `runs`, each with requests to repeat. The more usual a look is, the more suspects it takes.
_WITH_REQUESTS = f"""
    WITH near AS (
        SELECT runs.rowid AS id, scoped.*, {_STRONG} AS strong, usual, began, ended, hash(look) = mark AS alike,
               alike AND current AND scoped.kind = runs.kind AND time BETWEEN began AND ended AS inside
        FROM runs JOIN scoped ON hash(scope) = place
        WHERE runs.kind IN (scoped.kind, '{Kind.SILENCE}')
    ), described AS (
        SELECT DISTINCT ON (id) id, level, scope, scopes[level + 1:] AS wider, look, began, ended, strong,
               badness(look, kind) AS badness
        FROM near WHERE inside
    ), suspects AS (
        SELECT id, list({ASK}) AS suspects FROM (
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
            OR (badness(near.look, kind) = badness AND time < first AND kind = '{Kind.ANSWER}')
        )
        QUALIFY row_number() OVER (PARTITION BY id, unit ORDER BY badness(near.look, kind), time, host) = 1
    ), controls AS (
        -- They come from as many narrower scopes as possible, and first from those that the run did not touch.
        SELECT id, min_by({ASK}, (turn, is_hit, badness(look, kind), hash(unit)), {MOST_ASKED}) AS controls FROM (
            SELECT *, row_number() OVER (
                PARTITION BY id, scopes[greatest(level - 1, 1)] ORDER BY is_hit, badness(look, kind), hash(unit)
            ) AS turn
            FROM candidates
        ) GROUP BY id
    )
    SELECT level, scope, wider, look, began, ended, strong, controls, coalesce(suspects, [])
    FROM described JOIN controls USING (id) LEFT JOIN suspects USING (id)
"""


def unlikely_runs(db: duckdb.DuckDBPyConnection, weak: int) -> list[Suspicion]:
    """All strong suspicions that no check has settled, and the `weak` strongest of the others."""
    db.execute(f"""
        CREATE TABLE runs AS
        FROM ({_RUNS}) AS runs ANTI JOIN settled
        ON settled.place = runs.place AND settled.mark = runs.mark
           AND runs.ended BETWEEN settled.began AND settled.ended
        WHERE log_odds > ln({WEAK_ODDS}) - 1e-9 AND ({_STRONG} OR kind <> '{Kind.ROBOTS}')
          AND runs.place NOT IN ({_NEEDLESS_SCOPES})
        QUALIFY row_number() OVER (PARTITION BY runs.place, runs.mark ORDER BY log_odds DESC, runs.began) = 1;

        DELETE FROM runs
        WHERE rowid IN (SELECT rowid FROM runs WHERE NOT {_STRONG} ORDER BY log_odds DESC, place OFFSET {weak})
    """)
    rows = db.execute(_WITH_REQUESTS).fetchall() if db.execute("FROM runs LIMIT 1").fetchall() else []
    return [
        Suspicion(
            Level(level),
            scope,
            wider,
            look,
            began,
            ended,
            is_strong,
            [Ask(*it) for it in controls[: 2 if level == Level.ADDRESS else None]],
            [Ask(*it) for it in suspects],
            Outcome.OUTAGE if level == Level.VERSION else Outcome.BANNED,
        )
        for level, scope, wider, look, began, ended, is_strong, controls, suspects in rows
    ]


# The scopes that have no good answer to be a control: a server that forbids all, and a silent IP version.

MANY_UNRELATED = 10  # names, or addresses, that must all give 403 before we doubt them
MANY_REFUSING = 50  # IPv4 addresses, with none answering, before we doubt our own firewall

_ANSWER = f"kind = '{Kind.ANSWER}'"
_FORBIDDING = f"""
    WITH answers AS NOT MATERIALIZED (FROM scoped WHERE {_ANSWER} AND level <= {Level.BLOCK})
    SELECT scope, '{FORBIDDEN}' AS look
    FROM (FROM answers WHERE look = '{FORBIDDEN}' AND current)
    LEFT JOIN (SELECT host, domain, family FROM names) USING (host)
    ANTI JOIN (FROM answers WHERE look <> '{FORBIDDEN}') USING (scope)
    GROUP BY scope
    HAVING least(count(DISTINCT unit), count(DISTINCT family), count(DISTINCT domain)) >= {MANY_UNRELATED}
"""

# Many machines have an IPv6 route that leads nowhere, so one silent address is enough to doubt it.
_SILENT = f"""
    SELECT scope, '{SILENCE}' AS look FROM scoped WHERE level = {Level.VERSION} GROUP BY scope
    HAVING bool_and(kind = '{Kind.SILENCE}') AND (
        count(DISTINCT ip) FILTER (current AND failure = '{Outcome.REFUSED}')
            >= if(scope = '{IPV6}', 3, {MANY_REFUSING})
        OR count(DISTINCT ip) FILTER (current AND failure IN {literals([Outcome.CONNECT_TIMEOUT, Outcome.UNREACHABLE])})
            >= CASE WHEN scope = '{IPV6}' THEN 1 WHEN EXISTS (FROM results WHERE {_ANSWER}) THEN {MANY_UNRELATED} END
    )
"""


def never_better(db: duckdb.DuckDBPyConnection) -> list[Suspicion]:
    rows = db.execute(f"""
        WITH found AS (
            SELECT level, scope, any_value(scopes[level + 1:]) AS wider, look, min(time) AS began, max(time) AS ended,
                   min_by({ASK}, (hash(host), url), {MOST_ASKED}) AS suspects
            FROM scoped SEMI JOIN (({_FORBIDDING}) UNION ALL ({_SILENT})) USING (scope, look)
            WHERE current AND kind <> '{Kind.ROBOTS}' GROUP BY level, scope, look
        )
        FROM found ANTI JOIN settled ON place = hash(scope) AND mark = hash(look) AND found.ended <= settled.ended
    """).fetchall()
    return [
        Suspicion(
            Level(level),
            scope,
            wider,
            look,
            began,
            ended,
            is_strong=True,
            controls=_on_other_version(db, scope) if look == SILENCE else [],
            suspects=[Ask(*it) for it in suspects[: None if look == SILENCE else 1]],
            outcome=Outcome.OUTAGE if look == SILENCE else Outcome.ALL_FORBIDDEN,
            may_pass=look == SILENCE and scope != IPV6,
        )
        for level, scope, wider, look, began, ended, suspects in rows
    ]


def _on_other_version(db: duckdb.DuckDBPyConnection, version: str) -> list[Ask]:
    """Sites that answered on one IP version and have an address of the other are controls for that one."""
    rows = db.execute(f"""
        SELECT DISTINCT ON (prefix_of(other, 2)) other, url, look, delay FROM (
            SELECT unnest(addresses) AS other, url, look, delay FROM results JOIN all_answers USING (host)
            WHERE {_ANSWER} AND list_contains(addresses, results.ip)
        ) WHERE contains(other, ':') = {version == IPV6} ORDER BY hash(other), url LIMIT {MOST_ASKED}
    """).fetchall()
    return [Ask(*it) for it in rows]


# The looks of all tasks as one table, from which the review works.

_FEWEST_NAMES = 9  # with fewer, no run of responses is unlikely enough to be checked
_CONNECT_FAILURES = literals(it for it in Outcome if it.stage == "connect")

# How much like a ban a look is. A control must look better than the run that it is to test.
_BADNESS = f"""
    CREATE TEMP MACRO badness(look, kind) AS CASE
        WHEN look = '{SILENCE}' THEN 4
        WHEN look = '{LARGE_PAGE}' OR (look IN ('404', '410') AND kind = '{Kind.ROBOTS}') THEN 0
        WHEN look IN ('404', '410') THEN 2
        WHEN look >= '4' THEN 3
        ELSE 1
    END
"""


def is_worth_reviewing(db: duckdb.DuckDBPyConnection, table: Table) -> bool:
    silence = f"list_contains([it.look FOR it IN looks], '{SILENCE}')"
    return bool(
        scalar(db, f"SELECT count(looks) >= {_FEWEST_NAMES} OR bool_or({silence}) FROM {table.name}_log")
    )


def gather(db: duckdb.DuckDBPyConnection, table: Table) -> None:
    """Make `results` with a row for each look, and `scoped` with one for each look and level.

    A result is `current` unless its name was since put in doubt or begun anew. Earlier answers still serve as
    controls, unless they look like some ban. `settled` has the runs that a check has let stand.
    """
    db.execute(rf"""
        {_BADNESS};
        CREATE TABLE results AS
        WITH noted AS (
            SELECT host, unnest(looks, recursive := true), latest.host NOTNULL AS current
            FROM {table.name}_log
            LEFT JOIN (SELECT host, step FROM {table.name} WHERE outcome NOT IN {literals(DOUBTED)}) AS latest
            USING (host, step)
        ), kept AS (
            SELECT *, hash(ip, url[:5], regexp_extract(url, '^[^/]*//[^/]*(:\d+)/', 1)) AS endpoint FROM noted
            WHERE current OR kind = '{Kind.OUTAGE}' OR (
                kind <> '{Kind.SILENCE}' AND look NOT IN (SELECT look FROM controls WHERE verdict <> '{Verdict.HELD}')
            )
        ), answering AS (
            SELECT DISTINCT ip, endpoint FROM kept WHERE kind IN ('{Kind.ANSWER}', '{Kind.ROBOTS}')
        ), never_answering AS (
            -- Such an address was dead from its first name on, however long its other names queued.
            SELECT ip, min(time) AS since FROM kept ANTI JOIN answering USING (ip)
            WHERE kind = '{Kind.SILENCE}' GROUP BY ip
        )
        SELECT kept.* EXCLUDE (endpoint) REPLACE (if(kind = '{Kind.SILENCE}', coalesce(since, time), time) AS time),
               -- A connection knows no names, so a port that takes one and not another has changed.
               (failure IN {_CONNECT_FAILURES} AND endpoint IN (SELECT endpoint FROM answering)) IS TRUE AS certain
        FROM kept LEFT JOIN never_answering USING (ip)
    """)
    make_places(db, "SELECT ip FROM results UNION ALL SELECT ip FROM unfinished")
    db.execute(rf"""
        CREATE VIEW scoped AS
        SELECT *, scopes[level] AS scope,
               hash(CASE level WHEN {Level.ADDRESS} THEN {without_www_sql("host")}
                    WHEN {Level.VERSION} THEN scopes[{Level.BLOCK}] ELSE ip END) AS unit
        FROM results JOIN places USING (ip), range(1, {len(Level) + 1}) AS levels(level)
        WHERE kind <> '{Kind.OUTAGE}';

        CREATE VIEW settled AS
        SELECT hash(scope) AS place, hash(look) AS mark, began, ended FROM controls
        WHERE task = {literal(table.name)} AND verdict = '{Verdict.HELD}'
    """)
