"""What is the same in many unrelated networks is about us: our firewall, our route, a proxy or our own roots."""

import duckdb

from webcensus.facts.category.categories import Category
from webcensus.net.client import SILENCE
from webcensus.net.options import NetworkOptions
from webcensus.observe.controls.checks import Level, Suspicion, Verdict
from webcensus.observe.controls.replies import (
    ANSWER,
    CONNECT_FAILURES,
    IPV6,
    PORT_SCOPE,
    PROBE,
    RESPONSE,
    Replies,
    rows_of,
)
from webcensus.observe.controls.runs import MOST_ASKED, STRONG_ODDS
from webcensus.observe.controls.signatures import LARGE_PAGE, UNTRUSTED, NoteKind
from webcensus.outcomes import Outcome
from webcensus.store.database import as_table, literals, scalar
from webcensus.store.tables import VISITS, Table

MANY_NETWORKS = 20
NEARLY_ALL = 0.9  # more than at one hoster, since this can stop the whole run
FAILURES = literals([SILENCE, UNTRUSTED])

_FEWEST_NETWORKS = 3  # with controls in fewer, one hoster's ban would pass for trouble of ours
_MANY_ADDRESSES = 50  # with none answering, these do in place of MANY_NETWORKS
# A long survey has many spells by chance. Once so many of a port's longest have held, its shorter ones stand too.
_MOST_HELD = 3
_MOST_NOTES = 200_000
_LATE_ANSWERS = 20  # seconds after a port has closed in which open connections may still be answered
_HOST_OF_URL = r"regexp_extract(url, '^[^/]*//(\[[^\]]*\]|[^/:]*)', 1)"


def networks_in(db: duckdb.DuckDBPyConnection, places: str) -> int:
    return int(scalar(db, f"SELECT count(DISTINCT scopes[{Level.NETWORK}]) FROM {places}"))


def own_troubles(
    db: duckdb.DuckDBPyConnection, replies: Replies, table: Table, options: NetworkOptions
) -> list[Suspicion]:
    networks = networks_in(db, replies.places)
    found = [_dead_versions_sql(replies)]
    # What is everywhere shows on a share of the addresses too, which bounds the memory.
    one_in = scalar(db, f"SELECT count(*) FROM {replies.notes}") // _MOST_NOTES + 1
    ports = as_table(db, "some_ports", f"FROM {replies.ports} WHERE hash(ip) % {one_in} = 0")
    endings = None
    if networks >= MANY_NETWORKS and table.has_findings:
        endings = as_table(db, "endings", _endings_sql(ports, table))
        found.append(_one_answer_sql(endings))
    if networks >= _FEWEST_NETWORKS:
        dials = as_table(db, "dials", _dials_sql(ports, table, endings))
        found.append(_port_spells_sql(dials, ports, options, is_wide=networks >= MANY_NETWORKS))
    unsettled = f"""
        FROM ({" UNION ALL BY NAME ".join(f"({select})" for select in found)}) AS found
        WHERE (
            SELECT count(*) FILTER (checked_at > found.ended) < {_MOST_HELD}
                   AND count(*) FILTER (settled.began <= found.began AND found.ended <= settled.ended) = 0
            FROM {replies.settled} AS settled WHERE place = hash(scope) AND mark = hash(look)
        )
        QUALIFY row_number() OVER (PARTITION BY scope, look ORDER BY strong DESC, networks DESC NULLS FIRST) = 1
    """
    # Many machines have no IPv6, and waiting gives them none.
    return [
        Suspicion.from_row(row | {"may_pass": not row["scope"].startswith(IPV6)}, Outcome.OUTAGE)
        for row in rows_of(db, unsettled)
    ]


def _dead_versions_sql(replies: Replies) -> str:
    """The IP versions on which nothing ever answered. Sites that did on the other, and have both, are the controls."""
    unreachable = literals([Outcome.CONNECT_TIMEOUT, Outcome.UNREACHABLE])
    return f"""
        WITH dead AS (
            SELECT version AS scope, min(time) AS began, max(time) AS ended,
                   min_by({PROBE}, (hash(host), url), {MOST_ASKED}) AS suspects
            FROM {replies.ports} GROUP BY version
            HAVING bool_and(look = '{SILENCE}') AND (
                count(DISTINCT network) >= {MANY_NETWORKS} OR count(DISTINCT ip) >= {_MANY_ADDRESSES}
                -- Many an IPv6 route leads nowhere, so a silent address or three refusals are enough to doubt it.
                OR version = '{IPV6}' AND (bool_or(failure IN {unreachable}) OR count(DISTINCT ip) >= 3)
            ) AND NOT bool_and(failure = '{Outcome.NO_ROUTE}')
        ), others AS (
            SELECT DISTINCT ON (prefix_of(other, 2)) other AS ip, url, look, delay FROM (
                SELECT unnest(addresses) AS other, url, look, delay
                FROM {replies.notes} AS notes JOIN all_answers USING (host)
                WHERE {ANSWER} AND list_contains(addresses, notes.ip) AND EXISTS (FROM dead)
            )
        )
        SELECT {Level.VERSION} AS level, *, []::TEXT[] AS wider, '{SILENCE}' AS look, true AS strong,
               NULL::BIGINT AS networks, (
            SELECT min_by({PROBE}, (hash(ip), url), {MOST_ASKED}) FROM others
            WHERE contains(ip, ':') = (scope = '{IPV6}')
        ) AS controls
        FROM dead
    """


def _endings_sql(ports: str, visits: Table) -> str:
    """The response at which each visit ended.

    A signature leaves out numbers and large pages. So pages are the same only if their `likeness` is too.
    """
    return f"""
        SELECT scope, version, network, host, ip, url, look, delay, time, current, repeatable,
               outcome = '{Outcome.OK}' AS is_verdict,
               hash(if(look < '4' OR look = '{LARGE_PAGE}', replace(title, host, ''), NULL),
                    if(look = '{LARGE_PAGE}', structure, NULL)) AS likeness
        FROM (
            FROM {ports} WHERE kind IN {literals([NoteKind.ANSWER, NoteKind.SILENCE])}
            QUALIFY row_number() OVER (PARTITION BY host, current ORDER BY {ANSWER}, time DESC) = 1
        ) LEFT JOIN (SELECT host, outcome, category, title, structure FROM {visits.name}) USING (host)
        -- A redirect to a port that had failed already is a visit's last note, but not its end.
        WHERE {ANSWER} AND (look NOT LIKE '3%' OR category = '{Category.REDIRECT}')
    """


def _one_answer_sql(endings: str) -> str:
    """The ports on which nearly all visits ended at one page, redirect or status, as behind a captive portal."""
    return f"""
        SELECT {Level.PORT} AS level, scope, [any_value(version)] AS wider, look, min(time) AS began,
               max(time) AS ended, true AS strong,
               min_by({PROBE}, hash(host), {MOST_ASKED}) FILTER (repeatable) AS suspects
        FROM {endings} JOIN (SELECT scope, count(DISTINCT host) AS every FROM {endings} GROUP BY scope) USING (scope)
        WHERE current GROUP BY scope, look, likeness, every
        HAVING count(DISTINCT network) >= {MANY_NETWORKS} AND count(*) >= {NEARLY_ALL} * every
    """


def _dials_sql(ports: str, table: Table, endings: str | None) -> str:
    """For each `trouble` that a port may have, the requests that met it (`is_bad`) and those that did not.

    A response says nothing of the certificate if it came unverified, which it does after a bad one.
    """
    columns = "scope, trouble, version, network, host, ip, url, look, delay, time, look = trouble AS is_bad"
    is_site = "headers NOTNULL" if table.has_findings else "false"
    led_nowhere = f"SELECT host FROM {table.name} WHERE {is_site} AND outcome IN {CONNECT_FAILURES}"
    failures = f"""
        SELECT {columns}, ip IN (SELECT ip FROM {ports} WHERE {RESPONSE}) AS is_alive,
               host IN ({led_nowhere}) AS was_led_there
        FROM {ports}
        JOIN (SELECT DISTINCT scope, look AS trouble FROM {ports} WHERE look IN {FAILURES}) USING (scope)
        WHERE is_bad AND failure <> '{Outcome.NO_ROUTE}' OR NOT is_bad AND repeatable AND look <> '{SILENCE}' AND (
            trouble = '{SILENCE}'
            OR ip || host NOT IN (SELECT ip || host FROM {ports} WHERE look = '{UNTRUSTED}')
        )
    """
    if endings is None:
        return failures
    # A proxy's answer is the last on its port, and is an error or came for several names.
    return f"""
        {failures} UNION ALL
        SELECT {columns}, true, false FROM {endings} JOIN (
            SELECT scope, look AS trouble FROM {endings} WHERE current AND is_verdict AND look <> '{LARGE_PAGE}'
            GROUP BY scope, look, likeness
            QUALIFY max(time) = max(max(time)) OVER (PARTITION BY scope)
                AND (look >= '4' OR count(*) > 1)
        ) USING (scope)
        WHERE repeatable AND (current OR NOT is_bad)
    """


def _port_spells_sql(dials: str, ports: str, options: NetworkOptions, *, is_wide: bool) -> str:
    """The spells in which all requests to a port met one trouble, if they are unlikely or have not ended.

    The controls are requests that did not meet it. A port that works in hardly any network has none: those few may be
    let through by name. Servers that answered on the other web port then take their place.
    """
    web_ports = ", ".join(f"version || ' port {port}'" for port in (options.http_port, options.https_port))
    return f"""
        WITH totals AS (
            SELECT scope, trouble, count(DISTINCT ip) FILTER (is_bad) AS bad,
                   count(DISTINCT ip) FILTER (NOT is_bad) AS good,
                   count(DISTINCT network) FILTER (NOT is_bad) AS working,
                   working < {MANY_NETWORKS} AND working <= {1 - NEARLY_ALL} * count(DISTINCT network) AS hardly_works
            FROM {dials} GROUP BY ALL
        ), numbered AS (
            SELECT *, count(*) FILTER (NOT is_bad) OVER (PARTITION BY scope, trouble ORDER BY time DESC) AS spell
            FROM {dials} JOIN totals USING (scope, trouble) WHERE is_bad OR NOT hardly_works
        ), chosen AS (
            SELECT scope, trouble, spell, count(DISTINCT network) AS networks, count(DISTINCT ip) AS addresses,
                   -- The chance that so many fail in a row, at the others' rate, in any place of the sequence.
                   pow((bad - addresses + 0.5) / (bad - addresses + good + 1), networks) * good AS chance,
                   networks >= {_FEWEST_NETWORKS} AND (chance < 1 / {STRONG_ODDS} OR hardly_works) AS strong
            FROM numbered WHERE is_bad GROUP BY scope, trouble, spell, bad, good, hardly_works
            HAVING strong OR spell = 0 AND {is_wide}
        ), spells AS (
            SELECT scope, trouble, version, strong, min(time) AS began, max(time) AS ended,
                   any_value(url) AS example, list(DISTINCT network) AS failing,
                   -- Sites do not send their visitors to a port that is closed for all.
                   good = 0 AND count(DISTINCT network) FILTER (was_led_there) >= {_FEWEST_NETWORKS}
                       AS is_in_use,
                   -- Many a live server has no HTTPS, so it takes many to show that a port has not opened since.
                   min_by({PROBE}, (NOT is_alive, hash(ip, host)), {MANY_NETWORKS})[:if(
                       hardly_works AND bool_or(is_alive), {MANY_NETWORKS}, if(strong, {MOST_ASKED}, 1)
                   )] AS suspects
            FROM numbered JOIN chosen USING (scope, trouble, spell) WHERE is_bad
            GROUP BY scope, trouble, version, spell, strong, good, hardly_works
        ), tried AS (
            SELECT scope, trouble, network, min_by({PROBE}, (time, url)) FILTER (NOT is_bad) AS probe,
                   bool_or(is_bad) AS has_failed
            FROM numbered GROUP BY ALL HAVING NOT bool_and(is_bad)
        ), untried AS (
            SELECT DISTINCT ON (scope, trouble, network) scope, trouble, network, ip, look, delay,
                   regexp_extract(example, '^[^/]*//') || {_HOST_OF_URL}
                   || regexp_extract(example, '^[^/]*//[^/]*(:\\d+)/', 1) || '/' AS url
            FROM (FROM spells JOIN totals USING (scope, trouble) WHERE working < {_FEWEST_NETWORKS} OR hardly_works)
            JOIN (
                SELECT ip, url, look, delay, network, version FROM {ports}
                WHERE {ANSWER} AND regexp_full_match(url, '[^/]*//[^/]*/')  -- which robots.txt has allowed
            ) USING (version)
            ANTI JOIN {dials} USING (scope, ip)
            ANTI JOIN (FROM {dials} WHERE NOT is_bad) USING (scope, trouble, network)
            WHERE trouble <> '{UNTRUSTED}' AND scope IN ({web_ports})
        ), controls AS (
            -- Networks that never failed come first, or one hoster with many networks could give all the controls.
            SELECT scope, trouble,
                   min_by(probe, (NOT was_good, has_failed, hash(network)), {MANY_NETWORKS}) AS controls,
                   count(*) FILTER (was_good) >= {_FEWEST_NETWORKS} AS are_known, list(network) AS spread
            FROM (
                SELECT *, true AS was_good FROM tried
                UNION ALL SELECT scope, trouble, network, {PROBE}, false, false FROM untried
            ) GROUP BY ALL
        )
        SELECT {Level.PORT} AS level, scope, [version] AS wider, trouble AS look, began, ended, strong, suspects,
               len(failing) AS networks, if(are_known, controls[:{MOST_ASKED}], controls) AS controls
        FROM spells LEFT JOIN controls USING (scope, trouble)
        WHERE are_known OR is_in_use OR list_unique(list_concat(failing, spread)) >= {MANY_NETWORKS}
    """


def behind_failing_ports(db: duckdb.DuckDBPyConnection) -> str:
    """SQL for each `host` that met a closed port or a bad certificate of which the last check said that it is ours."""
    failing = as_table(
        db,
        "failing_ports",
        f"""
        SELECT scope, look, arg_max(began, requests[-1].time) AS began FROM controls
        WHERE task = '{VISITS.name}' AND scope LIKE '% port %' AND look IN {FAILURES}
        GROUP BY ALL HAVING arg_max(verdict, requests[-1].time) = '{Verdict.FAILED}'
        """,
    )
    if not scalar(db, f"SELECT EXISTS (FROM {failing})"):
        return "(SELECT NULL::TEXT AS host WHERE false)"
    met = f"""
        SELECT DISTINCT host FROM (SELECT host, unnest(looks, recursive := true) FROM {VISITS.name}) AS notes
        JOIN {failing} AS failing ON scope = {PORT_SCOPE} AND failing.look = notes.look
         AND time >= began - {_LATE_ANSWERS}
    """
    return as_table(db, "behind_failing_ports", met)
