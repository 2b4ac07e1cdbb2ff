"""Simulated zones: names, their addresses, and the structure that each would show if it were visited.

The mixes are assumptions about a large zone, not measurements of one. benchmarks/README.md lists them.
"""

import itertools
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import pyarrow as pa

# How an owner's label is listed, and how often: bare, with www, or both under two suffixes.
SPELLINGS = (("{}.com",), ("{}.com", "www.{}.com"), ("{}.com", "www.{}.com", "{}.net", "www.{}.net"))
SPELLING_SHARES = (55, 35, 10)


@dataclass
class Zone:
    """A zone under construction. Structures are numbers; a name that is dead or redirects has none."""

    rng: random.Random
    hosts: list[str] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)
    ips: list[str] = field(default_factory=list)
    structures: list[int | None] = field(default_factory=list)
    refusals: list[bool] = field(default_factory=list)
    _serial: Iterator[int] = field(default_factory=itertools.count)

    def table(self) -> pa.Table:
        columns = (self.hosts, self.keys, self.ips, self.structures, self.refusals)
        return pa.table(dict(zip(("host", "key", "ip", "page", "refuses"), columns, strict=True)))

    def active_sites(self) -> int:
        """The truth, pages behind a robots.txt refusal included."""
        return len({pair for pair in zip(self.ips, self.structures, strict=True) if pair[1] is not None})

    def fresh(self) -> int:
        return next(self._serial)

    def templates(self, count: int) -> Callable[[], int]:
        """Draws from `count` new templates, the k-th being used 1/k as often as the first."""
        pages = [self.fresh() for _ in range(count)]
        weights = list(itertools.accumulate(1 / rank for rank in range(1, count + 1)))
        return lambda: self.rng.choices(pages, cum_weights=weights)[0]

    def address(self, names: int, pages: Iterator[int | None], *, refusing: float = 0.0) -> None:
        """Add an address with `names` names, each label on it showing the next of `pages`."""
        ip, end = f"address-{self.fresh()}", len(self.hosts) + names
        while len(self.hosts) < end:
            label, page = f"owner{self.fresh()}", next(pages)
            refuses = self.rng.random() < refusing
            [spellings] = self.rng.choices(SPELLINGS, SPELLING_SHARES)
            for spelling in spellings[: end - len(self.hosts)]:
                self.name(spelling.format(label), label, ip, page, refuses=refuses)

    def name(self, host: str, key: str, ip: str, page: int | None, *, refuses: bool = False) -> None:
        self.hosts.append(host)
        self.keys.append(key)
        self.ips.append(ip)
        self.structures.append(page)
        self.refusals.append(refuses)


def _customers(zone: Zone, redirecting: float) -> Iterator[int | None]:
    """The pages of a hoster's customers: a tenth dead, a fifth on default pages, the rest their own."""
    default_page = zone.templates(4)
    while True:
        fate = zone.rng.random()
        if zone.rng.random() < redirecting or fate < 0.1:
            yield None
        elif fate < 0.3:
            yield default_page()
        else:
            page = zone.fresh()
            yield page
            # Aliases under other labels are the ones that families cannot hold together.
            if zone.rng.random() < 0.03:
                yield from [page] * zone.rng.choice((1, 1, 1, 2, 3))


def _hosting(zone: Zone, names: int, sizes: range, tail: float, redirecting: float = 0.0) -> None:
    """Addresses whose numbers of names follow a Pareto law within `sizes`."""
    while names > 0:
        size = int(sizes.start * zone.rng.paretovariate(tail))
        if size in sizes:
            zone.address(min(size, names), _customers(zone, redirecting))
            names -= size


def _small_hosts(zone: Zone, names: int, redirecting: float = 0.0) -> None:
    _hosting(zone, names, range(1, 101), 0.8, redirecting)


def _bulk_hosts(zone: Zone, names: int, redirecting: float = 0.0) -> None:
    _hosting(zone, names, range(101, 10_001), 0.8, redirecting)


def _templated(zone: Zone, templates: int, own_share: float) -> Iterator[int]:
    template = zone.templates(templates)
    while True:
        yield zone.fresh() if zone.rng.random() < own_share else template()


def _parking(zone: Zone, names: int) -> None:
    """One giant, one large address and five lesser ones. One label in a thousand has a page of its own."""
    for share, templates in [(0.65, 3), (0.2, 12), *[(0.03, 5)] * 5]:
        zone.address(round(names * share), _templated(zone, templates, 0.001))


def _builders(zone: Zone, names: int) -> None:
    """Site builders: most customers edit their template until its structure is theirs alone."""
    for share in (0.5, 0.3, 0.2):
        zone.address(round(names * share), _templated(zone, 300, 0.7))


def _farms(zone: Zone, names: int) -> None:
    """Template farms, the estimator's worst case: each template is on 5 to 50 labels."""

    def pages() -> Iterator[int]:
        while True:
            yield from [zone.fresh()] * zone.rng.randint(5, 50)

    for share in [0.4, *[0.04] * 15]:
        zone.address(round(names * share), pages())


def _cdn(zone: Zone, sites: int) -> None:
    """An address of real sites, each listed twice, its bare name redirecting to www."""
    ip = f"address-{zone.fresh()}"
    for _ in range(sites):
        label = f"owner{zone.fresh()}"
        zone.name(f"{label}.com", label, ip, None)
        zone.name(f"www.{label}.com", label, ip, zone.fresh())


def plain(names: int) -> Zone:
    """Parking, bulk hosts and aliases."""
    zone = Zone(random.Random("plain"))
    _small_hosts(zone, names * 45 // 100)
    _bulk_hosts(zone, names * 25 // 100)
    _parking(zone, names * 30 // 100)
    return zone


def templated(names: int) -> Zone:
    """The same with site builders and template farms."""
    zone = Zone(random.Random("templated"))
    _small_hosts(zone, names * 38 // 100)
    _bulk_hosts(zone, names * 22 // 100)
    _parking(zone, names * 25 // 100)
    _builders(zone, names * 10 // 100)
    _farms(zone, names * 5 // 100)
    return zone


def hostile(names: int) -> Zone:
    """Two CDN addresses, half the names outside parking redirecting, and a giant that refuses robots."""
    zone = Zone(random.Random("hostile"))
    _small_hosts(zone, names * 25 // 100, redirecting=0.5)
    _bulk_hosts(zone, names * 15 // 100, redirecting=0.5)
    _cdn(zone, names // 10)
    _cdn(zone, names // 10)
    zone.address(names * 20 // 100, _templated(zone, 3, 0.001), refusing=0.98)
    return zone


ZONES = (plain, templated, hostile)
