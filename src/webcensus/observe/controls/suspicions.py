"""What the review asks a worker to check, and what can come of it."""

from enum import IntEnum, StrEnum
from typing import NamedTuple

import duckdb

from webcensus.outcomes import Outcome

# The scopes that can shut us out, from one address to an IP version.


class Level(IntEnum):
    ADDRESS = 1
    BLOCK = 2  # a /24, or an IPv6 /48
    NETWORK = 3  # an autonomous system; without an address database a /16, or an IPv6 /32
    VERSION = 4  # all of IPv4 or of IPv6, which only our own link can take from us


IPV6 = "IPv6"

# The groups of an IPv6 address that stand before its `::` are enough, as that replaces two zeros or more.
_PREFIX = """
    CREATE OR REPLACE TEMP MACRO prefix_of(ip, groups) AS CASE
        WHEN contains(ip, ':')
        THEN array_to_string(list_resize(string_split(split_part(ip, '::', 1), ':'), groups, '0'), ':')
             || '::/' || 16 * groups
        ELSE array_to_string(list_resize(string_split(ip, '.')[:groups], 4, '0'), '.') || '/' || 8 * groups
    END
"""


def places_within(db: duckdb.DuckDBPyConnection, addresses: str, scopes: list[str]) -> list[str]:
    """The addresses of a query that lie in these scopes, as whole blocks where they can be, but no IP version."""
    make_places(db, addresses)
    wider = f"list_has_any(scopes[{Level.BLOCK}:{Level.NETWORK}], $1)"
    found = f"SELECT DISTINCT if({wider}, scopes[{Level.BLOCK}], ip) FROM places WHERE {wider} OR ip IN $1"
    return [place for (place,) in db.execute(found, [scopes]).fetchall()]


def make_places(db: duckdb.DuckDBPyConnection, addresses: str) -> None:
    """Make the table `places`: each `ip` of a query with its `scopes`, in the order of the levels."""
    db.execute(f"""
        {_PREFIX};
        CREATE OR REPLACE TABLE places AS
        WITH blocks AS (SELECT ip, prefix_of(ip, 3) AS block FROM (SELECT DISTINCT ip FROM ({addresses}))),
             systems AS (SELECT prefix_of(ip, 3) AS block, min(asn) AS asn FROM networks WHERE asn NOTNULL GROUP BY ALL)
        SELECT ip, [ip, block, coalesce('AS' || asn, prefix_of(ip, 2)), if(contains(ip, ':'), '{IPV6}', 'IPv4')]
               AS scopes
        FROM blocks LEFT JOIN systems USING (block)
    """)


MOST_ASKED = 4  # controls in one check, and as many suspects
ASK = "(ip, url, look, delay)"  # in SQL


class Ask(NamedTuple):
    """A request that was made before, and how its reply looked."""

    ip: str
    url: str
    look: str
    delay: float


class Suspicion(NamedTuple):
    """A run of results with one look, from `began` to `ended` in Unix time."""

    level: Level
    scope: str
    wider: list[str]  # the scopes that hold this one
    look: str
    began: float
    ended: float
    is_strong: bool
    controls: list[Ask]  # they looked better. Where nothing ever did, there are none.
    suspects: list[Ask]  # from the run
    outcome: Outcome  # of its names, if the trouble does not pass
    may_pass: bool = True  # whether waiting can help

    @property
    def key(self) -> tuple[str, str]:
        return self.scope, self.look


class Verdict(StrEnum):
    """The values are stored in the table `controls`."""

    HELD = "held"  # the control and the suspects look as they did, so the results stand
    PASSED = "passed"  # there was trouble and it is over, so the names are visited again
    FAILED = "failed"  # the trouble lasts
