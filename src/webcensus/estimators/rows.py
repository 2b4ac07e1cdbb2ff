"""The tables of a summary: a population's sites by one column at a time, and by address."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, NotRequired, TypedDict, cast

from duckdb import DuckDBPyConnection

from webcensus.estimators.cells.estimator import Cell, Cells, answer
from webcensus.estimators.cells.questions import Key, Population, Question
from webcensus.estimators.dimensions import OTHERS, Dimension
from webcensus.estimators.intervals import Estimate, Figure, Share, fraction, with_share, without_share
from webcensus.estimators.measures import OF_SITES, Measure
from webcensus.facts.core.declaration import Base
from webcensus.store.database import holding, literals, scalar
from webcensus.store.tables import LIST_WEIGHT


class SiteCounts(TypedDict):
    sites: Estimate
    domains: Estimate
    active_sites: Estimate
    content_sites: Estimate


WIDE_ADDRESSES = 5
TOP_ADDRESSES = 10
TOP_NETWORKS = 20
COULD_NOT_TELL = "could not tell"

_BAND_STARTS = (0, 1, 2, 10, 100, 1000, 10_000)


class RowFigures(TypedDict):
    """Each figure's share is of that measure in the whole table."""

    sites: Figure
    domains: Figure
    active_sites: Figure
    content_sites: Figure


class Row(RowFigures):
    key: str
    names: NotRequired[Figure]
    """For a kept column: how many names of the list have this value."""
    without_site: NotRequired[Figure]
    """Of those. A name of which we could not tell counts here, but not in the lower bound."""
    registrations: NotRequired[Figure]
    """For a fact of registered domains: how many of the list's have this value, with a site or not."""
    active_share: NotRequired[Share]
    """Active sites as a share of sites, for a network or a country."""


class Breakdowns(NamedTuple):
    whole: Cell
    by: dict[str, list[Row]]
    inconclusive_sites: int
    """Those that answered, but showed us no front page."""
    answers: dict[Question, Cells]

    @property
    def figures(self) -> RowFigures:
        return cast(RowFigures, {measure.value: self.whole[measure] for measure in OF_SITES})

    @property
    def counts(self) -> SiteCounts:
        return cast(SiteCounts, {measure.value: without_share(self.whole[measure]) for measure in OF_SITES})

    def listed(self, unit: Measure) -> int:
        return round(self.whole[unit]["estimate"])


def read_breakdowns(
    db: DuckDBPyConnection, population: Population, by: Mapping[str, Dimension], also: Iterable[Question] = ()
) -> Breakdowns:
    """The whole, and a table for each of `by`. The questions `also` share their queries."""
    of_whole = Question(population)
    of_doubts = Question(population, (Key("could_not_tell", on_visit=True),), (Measure.SITES,))
    tables = {name: Question(population, (dimension.key,)) for name, dimension in by.items()}
    answers = answer(db, [of_whole, of_doubts, *tables.values(), *also])
    whole, doubtful = answers[of_whole][()], answers[of_doubts].get(("true",))
    return Breakdowns(
        whole,
        {name: rows_of(answers[question], whole, by[name]) for name, question in tables.items()},
        doubtful[Measure.SITES]["seen"] if doubtful else 0,
        answers,
    )


def rows_of(cells: Cells, whole: Cell, by: Dimension) -> list[Row]:
    """By the last of the cells' keys, the largest first, and the merged ones last.

    A row with no site is left out, unless the table is of what the list has.
    """
    measures = list(OF_SITES)
    if by.is_kept:
        measures.append(Measure.NAMES)
    elif by.among is Base.REGISTRATIONS:
        measures.append(Measure.REGISTRATIONS)
    rows = []
    for (*_, key), cell in cells.items():
        if any(cell[measure]["estimate"] for measure in measures):
            row: dict[str, Any] = {"key": key} | {measure.value: cell[measure] for measure in measures}
            if by.is_kept:
                row["without_site"] = with_share(_without_site(cell), _without_site(whole))
            rows.append(row)
    rows.sort(key=lambda row: (-row[by.among]["estimate"], -row["sites"]["estimate"], row["key"]))
    if by.safe:
        rows.sort(key=lambda row: row["key"] == OTHERS)
    return cast(list[Row], rows)


def _without_site(cell: Cell) -> Estimate:
    names, sites = cell[Measure.NAMES], cell[Measure.SITES]
    low = max(0.0, names["low"] - sites["high"])
    return Estimate(
        seen=math.floor(low),
        estimate=names["estimate"] - sites["estimate"],
        low=low,
        high=names["high"] - sites["low"],
        ci_low=max(0.0, names["ci_low"] - sites["ci_high"]),
        ci_high=names["ci_high"] - sites["ci_low"],
    )


def hides_most(inconclusive_sites: int, counts: SiteCounts) -> bool:
    """Whether most sites showed no front page, so that an estimate of active sites would mislead."""
    return inconclusive_sites * 2 > counts["sites"]["seen"]


# Single addresses: how active sites are spread over them, and those that stand out.


class WideAddress(TypedDict):
    """An address that was only sampled, and its active sites."""

    ip: str
    names: int
    families: int
    sampled_families: int
    could_not_tell: int
    estimate: float
    floor: float
    ceiling: float
    ci_low: float
    ci_high: float


class TopAddress(TypedDict):
    ip: str
    network: str | None
    country: str | None
    names: int
    active_sites: Estimate


class AddressBand(TypedDict):
    """The addresses whose number of active sites, or of names, lies in a range."""

    key: str
    addresses: int
    sampled_addresses: int
    """Those of `addresses` that an estimate put here, and that may belong in another band."""
    names: int
    addresses_share: float
    names_share: float


class AddressTables(TypedDict):
    wide_addresses: list[WideAddress]
    addresses_by_active_sites: list[AddressBand]
    addresses_by_names: list[AddressBand]
    addresses_with_most_names: list[TopAddress]
    addresses_with_most_active_sites: list[TopAddress]


class _Address(NamedTuple):
    ip: str
    network: str | None
    country: str | None
    names: int
    families: int
    sampled_families: int
    inconclusive: int

    def active_sites(self, cells: Cells) -> Estimate:
        return without_share(cells[self.ip,][Measure.ACTIVE_SITES])

    def top(self, cells: Cells) -> TopAddress:
        return TopAddress(
            ip=self.ip,
            network=self.network,
            country=self.country,
            names=self.names,
            active_sites=self.active_sites(cells),
        )


@dataclass(frozen=True, slots=True)
class Addresses:
    """What the names' addresses come to, and those that need bounds of their own."""

    count: int
    resolved: int
    """The names that have one."""
    visited: int
    networks: list[str]
    """Those with the most sites."""
    sampled: list[_Address]
    most_names: list[_Address]
    most_active: list[_Address]
    bands: list[AddressBand]
    name_bands: list[AddressBand]

    @classmethod
    def read(cls, db: DuckDBPyConnection, hosts: str) -> "Addresses":
        count = scalar(db, "SELECT approx_count_distinct(ip) FROM hosts")
        with holding(db, count, _by_address_sql(hosts)) as by_address:
            return cls._of(db, by_address)

    @classmethod
    def _of(cls, db: DuckDBPyConnection, by_address: str) -> "Addresses":
        def select(clauses: str) -> list[_Address]:
            query = f"SELECT {', '.join(_Address._fields)} FROM {by_address} WHERE ip IS NOT NULL {clauses}"
            return [_Address(*row) for row in db.execute(query).fetchall()]

        [(count, resolved, visited)] = db.execute(
            f"SELECT count(ip), sum(names) FILTER (ip IS NOT NULL), sum(visited) FROM {by_address}"
        ).fetchall()
        networks = db.execute(f"""
            SELECT network FROM {by_address} WHERE network <> '' AND sites > 0
            GROUP BY network ORDER BY round(sum(sites), 6) DESC, network LIMIT {TOP_NETWORKS}
        """).fetchall()
        return cls(
            count=count,
            resolved=resolved or 0,
            visited=visited or 0,
            networks=[network for (network,) in networks],
            sampled=select("AND sampled_families < families"),
            most_names=select(f"ORDER BY names DESC, ip LIMIT {TOP_ADDRESSES}"),
            most_active=select(f"AND active > 0 ORDER BY round(active, 6) DESC, ip LIMIT {TOP_ADDRESSES}"),
            bands=_bands(
                db, by_address, "if(active = 0 AND (inconclusive > 0 OR visited = 0), NULL, round(active))"
            ),
            name_bands=_bands(db, by_address, "names"),
        )

    @property
    def key(self) -> Key:
        chosen = literals(["", *(address.ip for address in self.most_names + self.most_active)])
        return Key(f"CASE WHEN sampled_families < families OR ip IN {chosen} THEN ip END")

    def tables(self, cells: Cells) -> AddressTables:
        """`cells` are by `key`."""
        return AddressTables(
            wide_addresses=self._wide(cells),
            addresses_by_active_sites=self.bands,
            addresses_by_names=self.name_bands,
            addresses_with_most_names=[address.top(cells) for address in self.most_names],
            addresses_with_most_active_sites=[address.top(cells) for address in self.most_active],
        )

    def _wide(self, cells: Cells) -> list[WideAddress]:
        wide = [
            WideAddress(
                ip=address.ip,
                names=address.names,
                families=address.families,
                sampled_families=address.sampled_families,
                could_not_tell=address.inconclusive,
                estimate=active["estimate"],
                floor=active["low"],
                ceiling=active["high"],
                ci_low=active["ci_low"],
                ci_high=active["ci_high"],
            )
            for address in self.sampled
            if (active := address.active_sites(cells))["high"] - active["low"] >= 1
        ]
        wide.sort(key=lambda address: (address["floor"] - address["ceiling"], address["ip"]))
        return wide[:WIDE_ADDRESSES]


def share_with_several(db: DuckDBPyConnection, hosts: str) -> float | None:
    """Of the names that resolved, the share that has more than one address of one IP version."""
    sixes = "len(list_filter(addresses, lambda address: ':' IN address))"
    several = f"greatest({sixes}, len(addresses) - {sixes}) > 1"
    share = f"sum({LIST_WEIGHT} * ({several})::INTEGER) / sum({LIST_WEIGHT})"
    named = f"(SELECT host, {LIST_WEIGHT} FROM {hosts})"
    found: float | None = scalar(
        db, f"SELECT round({share}, 6) FROM {named} JOIN answers USING (host) WHERE len(addresses) > 0"
    )
    return found


def _by_address_sql(hosts: str) -> str:
    """Its row without an `ip` holds the names that did not resolve. `sites` and `active` only rank the others."""
    return f"""
        SELECT ip, any_value(network) AS network, any_value(country) AS country,
               round(sum({LIST_WEIGHT}))::BIGINT AS names,
               max(families) AS families, max(sampled_families) AS sampled_families,
               count(*) FILTER (could_not_tell) AS inconclusive, count(*) FILTER (visited) AS visited,
               sum(weight) FILTER (site) AS sites,
               least(sum({LIST_WEIGHT}), sum(
                   CASE WHEN structure_families = 1 THEN weight WHEN structure_families > 1 THEN 1 ELSE 0 END
               )) AS active
        FROM {hosts} GROUP BY ip
    """


def _bands(db: DuckDBPyConnection, by_address: str, amount: str) -> list[AddressBand]:
    steps = " ".join(f"WHEN {amount} >= {start} THEN {start}" for start in reversed(_BAND_STARTS))
    query = f"""
        SELECT CASE {steps} END AS band,
               count(*), count(*) FILTER (sampled_families < families), sum(names),
               sum(count(*)) OVER (), sum(sum(names)) OVER ()
        FROM {by_address} WHERE ip IS NOT NULL GROUP BY band ORDER BY band NULLS LAST
    """
    return [
        AddressBand(
            key=_band_key(start),
            addresses=addresses,
            sampled_addresses=sampled,
            names=names,
            addresses_share=fraction(addresses, all_addresses),
            names_share=fraction(names, all_names),
        )
        for start, addresses, sampled, names, all_addresses, all_names in db.execute(query).fetchall()
    ]


def _band_key(start: int | None) -> str:
    if start is None:
        return COULD_NOT_TELL
    if start == _BAND_STARTS[-1]:
        return f"{start}+"
    end = _BAND_STARTS[_BAND_STARTS.index(start) + 1] - 1
    return f"{start}-{end}" if end > start else str(start)
