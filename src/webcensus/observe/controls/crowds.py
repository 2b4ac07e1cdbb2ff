"""Many unrelated names that give one answer at one hoster. It may be theirs, or be meant for our pace or our name.

Trouble that is there from the first request makes no run, and leaves no earlier answer to be a control.
"""

import duckdb

from webcensus.facts.category.categories import Category
from webcensus.facts.category.rulebook import BROKEN_ORIGIN
from webcensus.observe.controls.checks import Level, Suspicion
from webcensus.observe.controls.replies import ANSWER, PROBE, Replies, repeated_pages_sql, rows_of
from webcensus.observe.controls.signatures import LARGE_PAGE, NoteKind
from webcensus.outcomes import Outcome
from webcensus.store.database import literals
from webcensus.store.tables import Table

MANY_UNRELATED = 10  # names on an address, or addresses in a wider scope
NEARLY_ALL = 5 / 6  # of one hoster's names
SEVERAL_UNRELATED = 5  # networks that give one page, or names that make it a usual one of their network
_MOST_RESTS = 5  # of one address in one review, for its commonest pages
_MOST_USUAL = 50  # pages of a network that a name may show in turn

_CUT_OFF = literals([Outcome.NO_RESPONSE, Outcome.TIMEOUT])
# Of a visit: the server took our request and turned it down, and nothing in its answer says why.
UNEXPLAINED = f"""(
    category = '{Category.ERROR}' AND outcome = '{Outcome.OK}' AND NOT ends_with(evidence, '{BROKEN_ORIGIN}')
    OR outcome IN {_CUT_OFF}
)"""

_UNRELATED = "least(count(DISTINCT family), count(DISTINCT domain))"


def refused_throughout(db: duckdb.DuckDBPyConnection, replies: Replies, visits: Table) -> list[Suspicion]:
    """The scopes that turn down nearly all their names in one way.

    Redirects are left out of the count, since a server often forwards a name before it looks at who is asking.
    """
    select = f"""
        WITH results AS NOT MATERIALIZED (
            FROM {replies.scoped}
            WHERE ({ANSWER} AND look NOT LIKE '3%' OR kind = '{NoteKind.SILENCE}' AND failure IN {_CUT_OFF})
              AND (level <= {Level.BLOCK} OR starts_with(scope, 'AS'))
        ), crowds AS (
            SELECT level, scope, any_value(scopes[level + 1:]) AS wider, look, min(time) AS began,
                   max(time) AS ended, count(DISTINCT unit) AS units, false AS may_pass,
                   min_by({PROBE}, (hash(host), url), 1) FILTER (repeatable) AS suspects
            FROM results SEMI JOIN (FROM {visits.name} WHERE {UNEXPLAINED}) USING (host)
            LEFT JOIN (SELECT host, domain, family FROM names) USING (host)
            WHERE current AND badness(look, kind) >= 2
            GROUP BY level, scope, look HAVING least(units, {_UNRELATED}) >= {MANY_UNRELATED}
        ), others AS (
            SELECT scope, crowds.look, count(DISTINCT unit) AS others
            FROM crowds JOIN results USING (scope) WHERE results.look <> crowds.look GROUP BY ALL
        )
        FROM crowds LEFT JOIN others USING (scope, look)
        WHERE units >= {NEARLY_ALL} * (units + coalesce(others, 0))
    """
    return [Suspicion.from_row(row, Outcome.ALL_FORBIDDEN) for row in rows_of(db, select)]


def shared_pages(db: duckdb.DuckDBPyConnection, replies: Replies) -> list[Suspicion]:
    """The pages and redirects that came for two names of an address, many of a network, or in several networks.

    One is asked for after a rest, once. A limiter's or a proxy's notice then gives way to the name's own page, while
    a parking page stays, or turns into another.
    """
    select = f"""
        WITH repeated AS (
            SELECT ip, look, true AS is_repeated FROM ({repeated_pages_sql(f"(FROM {replies.notes} WHERE current)")})
        ), pages AS NOT MATERIALIZED (
            FROM {replies.scoped} LEFT JOIN repeated USING (ip, look)
            WHERE level >= {Level.NETWORK} AND {ANSWER} AND current AND repeatable
              AND look < '4' AND look <> '{LARGE_PAGE}'
              AND ip IN (SELECT ip FROM {replies.notes} GROUP BY ip HAVING count(*) > 1)  -- one request has no pace
        ), crowds AS (
            SELECT level, scope, any_value(scopes[level + 1:]) AS wider, look, min(time) AS began,
                   max(time) AS ended, false AS strong, {_UNRELATED} AS unrelated,
                   min_by({PROBE}, (is_repeated ISNULL, hash(host), url), 1) AS suspects
            FROM pages SEMI JOIN (
                SELECT scope, look FROM pages GROUP BY level, scope, look
                HAVING count(*) >= {SEVERAL_UNRELATED} OR level = {Level.NETWORK} AND bool_or(is_repeated)
            ) USING (scope, look)
            JOIN (SELECT host, domain, family FROM names) USING (host)
            GROUP BY level, scope, look
            HAVING if(
                level = {Level.NETWORK},
                bool_or(is_repeated) OR unrelated >= {MANY_UNRELATED},
                count(DISTINCT scopes[{Level.NETWORK}]) >= {SEVERAL_UNRELATED}
            )
        )
        FROM crowds LEFT JOIN (
            SELECT scope, max_by(look, unrelated, {_MOST_USUAL}) AS usual FROM crowds
            WHERE level = {Level.NETWORK} AND unrelated >= {SEVERAL_UNRELATED} GROUP BY scope
        ) USING (scope)
        ANTI JOIN {replies.settled} ON place = hash(scope) AND mark = hash(look)
        QUALIFY row_number() OVER (PARTITION BY suspects[1].ip ORDER BY unrelated DESC, look) <= {_MOST_RESTS}
    """
    return [Suspicion.from_row(row, None) for row in rows_of(db, select)]
