"""How much of a list we could not tell, why, and which networks shut us out."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypedDict

from duckdb import DuckDBPyConnection

from webcensus.estimate.cells.keys import Scope
from webcensus.estimate.dimensions import UNKNOWN
from webcensus.outcomes import Outcome
from webcensus.store.database import literals

# Shares of the list. Any real list has some bot walls and refusals, but few faults that pass.
DOUBTFUL_IN_ALL = 0.10
DOUBTFUL_IF_PASSING = 0.02
MEANINGS = {str(outcome): outcome.meaning.replace("`", "") for outcome in Outcome}
_LASTING = {
    Outcome.EXCLUDED,
    Outcome.OUT_OF_RANGE,
    Outcome.ROBOTS_DISALLOWED,
    Outcome.BOT_WALL,
    Outcome.ALL_FORBIDDEN,
    Outcome.NOT_ARCHIVED,
}


class Inconclusive(NamedTuple):
    names: dict[str, int]
    """By reason, the commonest first."""
    shares: dict[str, float]
    """Of the list: a drawn name counts for all that it stands for."""

    @property
    def share(self) -> float:
        return min(1.0, sum(self.shares.values()))

    def warnings(self) -> list[str]:
        passing = sum(share for reason, share in self.shares.items() if reason not in _LASTING)
        if Outcome.NOT_ARCHIVED in self.shares:  # an archive cannot be asked again
            passing = 0
        if self.share < DOUBTFUL_IN_ALL and passing < DOUBTFUL_IF_PASSING:
            return []
        reason = max(self.shares, key=self.shares.__getitem__)
        warning = (
            f"We could not tell for {self.share:.1%} of the list, most often because {MEANINGS.get(reason, reason)}. "
            "That is enough to doubt the estimates: go by the bounds."
        )
        if passing >= DOUBTFUL_IF_PASSING:
            warning += (
                f" For {min(1.0, passing):.1%} the fault may pass: run --retry tries those names again."
            )
        return [warning]


def read_inconclusive(db: DuckDBPyConnection, scope: Scope, names: int) -> Inconclusive:
    query = f"""SELECT coalesce(outcome::VARCHAR, '{UNKNOWN}'), count(*), sum(coalesce(weight, 1))
                FROM {scope.source} WHERE could_not_tell GROUP BY 1 ORDER BY 2 DESC, 1"""
    rows = db.execute(query).fetchall()
    return Inconclusive(
        {reason: count for reason, count, _ in rows},
        {reason: weight / max(1, names) for reason, _, weight in rows},
    )


# The networks that shut us out, and how many names that hid, so that the operator can write to them.

_NAMED = 3  # networks in the warning
_SHOWN_ADDRESSES = 5


class ShutOut(TypedDict):
    network: str
    """Its name in the address database, else its address block."""
    asn: int | None
    reason: str
    """`banned`, or `all_forbidden` where no control could show a ban."""
    names: int
    """With a drawn name counting for all that it stands for."""
    addresses: int
    some_addresses: list[str]


def read_shut_out(db: DuckDBPyConnection, scope: Scope) -> list[ShutOut]:
    """A ban is laid to the address that gave it, which need not be the name's home."""
    reasons = literals([Outcome.BANNED, Outcome.ALL_FORBIDDEN])
    rows = db.execute(
        rf"""
        WITH hidden AS (
            SELECT coalesce(next_ip, ip) AS ip, hidden.outcome, weight
            FROM (SELECT host, ip, outcome, weight FROM {scope.source} WHERE outcome IN {reasons}) AS hidden
            LEFT JOIN (SELECT host, next_ip FROM visits WHERE outcome IN {reasons}) USING (host)
        ), placed AS (
            SELECT *, regexp_replace(ip, '\.\d+$', '.0/24') AS block FROM hidden
        ), neighbours AS (
            -- Only home addresses are located, so any other takes the network of its block.
            SELECT DISTINCT ON (block) regexp_replace(ip, '\.\d+$', '.0/24') AS block, network, asn
            FROM networks WHERE block IN (SELECT block FROM placed) ORDER BY ip
        )
        SELECT coalesce(own.network, neighbours.network, block), coalesce(own.asn, neighbours.asn), outcome,
               round(sum(coalesce(weight, 1)))::BIGINT, count(DISTINCT ip), min(DISTINCT ip, {_SHOWN_ADDRESSES})
        FROM placed LEFT JOIN networks AS own USING (ip) LEFT JOIN neighbours USING (block)
        GROUP BY ALL ORDER BY 4 DESC, 1, 3
        """
    ).fetchall()
    return [
        ShutOut(
            network=network, asn=asn, reason=reason, names=names, addresses=addresses, some_addresses=some
        )
        for network, asn, reason, names, addresses, some in rows
    ]


def shut_out_warnings(rows: Sequence[ShutOut]) -> Iterator[str]:
    for reason, what in (
        (Outcome.BANNED, "We were shut out by"),
        (Outcome.ALL_FORBIDDEN, "Every name gave 403, which may be a ban, on addresses of"),
    ):
        if found := [row for row in rows if row["reason"] == reason]:
            named = [f"{row['network']} ({_names(row['names'])})" for row in found[:_NAMED]]
            if rest := found[_NAMED:]:
                named.append(f"{len(rest):,} more ({_names(sum(row['names'] for row in rest))})")
            yield f"{what} {', '.join(named)}. Ask the operators to let the survey in, then use run --retry."


def _names(count: int) -> str:
    return "1 name" if count == 1 else f"{count:,} names"
