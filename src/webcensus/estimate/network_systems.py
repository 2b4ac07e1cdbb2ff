"""The largest networks, each by operating system."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

from duckdb import DuckDBPyConnection

from webcensus.estimate.dimensions import UNKNOWN
from webcensus.estimate.rows import Fit, Row
from webcensus.estimate.tally import Breakdown, Tally

TOP_NETWORKS = 20


class NetworkSystems(TypedDict):
    key: str
    os: list[Row]


def largest(db: DuckDBPyConnection) -> list[str]:
    """The networks with the most sites, from the table `by_address`."""
    query = f"""SELECT network FROM by_address WHERE network <> '' AND sites > 0
                GROUP BY network ORDER BY round(sum(sites), 6) DESC, network LIMIT {TOP_NETWORKS}"""
    return [network for (network,) in db.execute(query).fetchall()]


def breakdown(networks: Sequence[str]) -> Breakdown:
    """Its keys are a network's place in `networks`, counted from 1, and a system."""
    key = f"list_position($networks::TEXT[], network) || ' ' || coalesce(nullif(os, ''), '{UNKNOWN}')"
    return Breakdown(key, key, {"networks": networks})


def by_system(
    networks: Sequence[str], table: Mapping[str, Tally], fit: Fit, unplaced: Tally | None
) -> list[NetworkSystems]:
    """`table` is the tally of `breakdown`, and `unplaced` that of the names whose network we do not know."""
    systems: list[dict[str, Tally]] = [{} for _ in networks]
    for key, row in table.items():
        if key != UNKNOWN:
            place, _, system = key.partition(" ")
            systems[int(place) - 1][system] = row
    return [
        NetworkSystems(key=network, os=fit.rows(rows, unplaced))
        for network, rows in zip(networks, systems, strict=True)
    ]
