"""Figures about single addresses: how active sites are spread over them, and those that stand out."""

from dataclasses import dataclass
from typing import NamedTuple, TypedDict

from duckdb import DuckDBPyConnection

from webcensus.estimate.cells.estimator import Cells
from webcensus.estimate.cells.questions import Key
from webcensus.estimate.intervals import Estimate, fraction, without_share
from webcensus.estimate.measures import Measure
from webcensus.store.database import holding, literals, scalar
from webcensus.store.tables import LIST_WEIGHT

WIDE_ADDRESSES = 5
TOP_ADDRESSES = 10
TOP_NETWORKS = 20
COULD_NOT_TELL = "could not tell"

_BAND_STARTS = (0, 1, 2, 10, 100, 1000, 10_000)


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
