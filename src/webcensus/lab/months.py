"""The seeded world as the months pass: some churn, a few switches, and one hoster's migration."""

import itertools
import math
import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from ipaddress import IPv4Address
from typing import NamedTuple

from webcensus.errors import InputError
from webcensus.lab.builder import SOFTWARE, Planted, PlantedCategory, PlantedSoftware, add_up
from webcensus.lab.providers import Hoster, add_services, block_of, zone_of
from webcensus.lab.seeded import SeededWorld, build_world
from webcensus.lab.sites import SYLLABLES, Article, choose, language_of, platform_of
from webcensus.lab.world import Certificate, Site

# Shares of the list, each month.
ADDED, DROPPED, DYING, CHANGING_VENDOR, CHANGING_HOSTER = 0.02, 0.008, 0.004, 0.004, 0.004
CHANGING_SERVICES = 0.01
_MIGRANTS = 4  # one of this many largest hosters migrates
_VENDORS = {software.banner: software.vendor for software in SOFTWARE}


class Switch(NamedTuple):
    name: str
    old: str
    new: str


class Migration(NamedTuple):
    """A hoster replaced the vendor `old` with `new`, which changed the banner of `sites` listed sites."""

    hoster: str
    old: str
    new: str
    sites: int


@dataclass(frozen=True)
class Month:
    """A month's world with its own truth, and what was done to the month before to make it."""

    number: int
    seeded: SeededWorld
    added: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()
    died: tuple[str, ...] = ()  # still listed
    vendor_switches: tuple[Switch, ...] = ()  # the migration's among them
    hoster_switches: tuple[Switch, ...] = ()
    migration: Migration | None = None


def build_months(names: int = 20_000, seed: int | str = "lab") -> Iterator[Month]:
    """Month 0, which is `build_world(names, seed)`, and all that follow. All have one address table."""
    month = Month(0, build_world(names, seed))
    while True:
        yield month
        month = _Passing(month, str(seed)).finish()


def build_month(names: int = 20_000, seed: int | str = "lab", month: int = 0) -> Month:
    if month < 0:
        raise InputError(f"the lab's months count from 0, so there is no month {month}")
    return next(itertools.islice(build_months(names, seed), month, None))


class _Passing:
    """Changes a copy of a month's world into the next month's."""

    def __init__(self, last: Month, seed: str) -> None:
        self.before = last.seeded
        self.number = last.number + 1
        self.seed = seed
        # These show the page of another name too.
        self.shared = {name for name, host in self.before.planted.items() if host.content != name}
        self.random = random.Random(f"{seed} month {self.number}")
        self.world = replace(
            self.before.world, hosts=dict(self.before.world.hosts), zones=dict(self.before.world.zones)
        )
        self.planted = dict(self.before.planted)
        rows = (line.split("\t") for line in self.before.address_table.splitlines())
        self.hosters = {
            block_of(first): Hoster(int(asn), name, country) for first, _, asn, country, name in rows
        }

    def finish(self) -> Month:
        migration = self._migrate()
        simple = [name for name in self.before.names if self._is_simple(name)]
        self.random.shuffle(simple)
        servers = [(self._address(name), self._site(name).server) for name in simple]
        # The migration's sites are left alone, so that its count holds at the month's end.
        untouched = (name for name in simple if self.planted[name] == self.before.planted[name])
        dropped = self._take(untouched, DROPPED)
        died = self._take(untouched, DYING)
        revendored = self._take(untouched, CHANGING_VENDOR)
        moved = self._take(untouched, CHANGING_HOSTER)
        for name in dropped:
            del self.planted[name], self.world.hosts[name]
        for name in died:
            del self.world.hosts[name]
            self.planted[name] = Planted(name)
        for name in revendored:
            self._serve(name, self._address(name), self._other_than(self.planted[name].vendor).banner)
        for name in moved:
            self._serve(name, *self.random.choice(servers))
        added = [self._add(n, *self.random.choice(servers)) for n in range(self._count(ADDED)) if servers]
        self._change_services(self._take(untouched, CHANGING_SERVICES))
        add_services(self.world, added, self.seed)
        for name in (*dropped, *died):
            del self.world.zones[name]
        truth = add_up(list(self.planted.values()), self.hosters)
        seeded = replace(
            self.before, world=self.world, names=sorted(self.planted), planted=self.planted, truth=truth
        )
        return Month(
            self.number, seeded, tuple(added), tuple(dropped), tuple(died), *self._switches(), migration
        )

    def _change_services(self, names: list[str]) -> None:
        """Each is built anew, which leaves it a structure of its own, and moves its DNS and mail."""
        for name in names:
            site = self._site(name)
            anew = f"{self.seed} {self.number} {name}"
            self.world.zones[name] = zone_of(name, anew)
            if isinstance(site.front, Article) and not site.front.themed and name not in self.shared:
                page = replace(site.front, platform=platform_of(anew))
                self.world.add(name, self._address(name), replace(site, front=page))
                self.planted[name] = replace(self.planted[name], page=page)

    def _count(self, share: float) -> int:
        return math.ceil(share * len(self.before.names))

    def _take(self, names: Iterator[str], share: float) -> list[str]:
        return sorted(itertools.islice(names, self._count(share)))

    def _address(self, name: str) -> str:
        return min(self.world.hosts[name].addresses, key=IPv4Address)

    def _hoster(self, address: str) -> str:
        hoster = self.hosters[block_of(address)]
        return f"AS{hoster.asn} {hoster.name}"

    def _site(self, name: str) -> Site:
        return next(host.site for _, host in self.world.chain(name) if host and host.site)

    def _other_than(self, vendor: str | None) -> PlantedSoftware:
        others = [software for software in SOFTWARE if software.banner and software.vendor != vendor]
        return choose(self.random, {software: software.weight for software in others})

    def _is_simple(self, name: str) -> bool:
        """Whether it is a site that can change or go with no effect on another name's truth."""
        host = self.world.hosts.get(name)
        return bool(
            host
            and host.site
            and isinstance(host.site.front, Article)
            and host.site.certificate is Certificate.VALID
            and len(host.addresses) == 1
            and name == self.planted[name].domain
            and f"www.{name}" not in self.world.hosts
        )

    def _serve(self, name: str, address: str, banner: str | None) -> None:
        self.world.add(name, address, replace(self._site(name), server=banner))
        self.planted[name] = replace(self.planted[name], address=address, vendor=_VENDORS[banner])

    def _add(self, place: int, address: str, banner: str | None) -> str:
        # The name and structure are new: month 0 has no digits in its labels, and no structure near 10**7.
        name = f"{''.join(self.random.choices(SYLLABLES, k=3))}{self.number}-{place}.test"
        page = Article(self.number * 10**7 + place, name, False, platform_of(name), language_of(name))
        self.world.add(name, address, Site(page, server=banner))
        self.planted[name] = Planted(
            name, address, _VENDORS[banner], PlantedCategory.CONTENT, (None, page.structure), name, page
        )
        return name

    def _migrate(self) -> Migration | None:
        """A large hoster replaces its commonest vendor. Bot walls belong to other companies, so they stay."""
        homes = {
            name: self._hoster(host.address)
            for name, host in self.planted.items()
            if host.address and host.category not in (None, PlantedCategory.BLOCKED)
        }
        if not homes:
            return None
        hoster, _ = self.random.choice(Counter(homes.values()).most_common(_MIGRANTS))
        vendors = Counter(self.planted[name].vendor for name in homes if homes[name] == hoster)
        [(old, _)] = vendors.most_common(1)
        new = self._other_than(old)
        walled = {name for name, host in self.planted.items() if host.category is PlantedCategory.BLOCKED}
        for name, host in self.world.hosts.items():
            if not (host.site and host.addresses) or name in walled:
                continue
            if _VENDORS[host.site.server] == old and self._hoster(self._address(name)) == hoster:
                self.world.hosts[name] = replace(host, site=replace(host.site, server=new.banner))
        for name in homes:
            banner = self._site(self._shown_by(name)).server
            self.planted[name] = replace(self.planted[name], vendor=_VENDORS[banner])
        sites = sum(self.planted[name] != self.before.planted[name] for name in homes)
        return Migration(hoster, str(old), new.vendor, sites)

    def _shown_by(self, name: str) -> str:
        """The host whose banner counts for a listed site: its own, or that of the unlisted `www.` it stands for."""
        www = f"www.{name}"
        return www if www in self.world.hosts and www not in self.planted else name

    def _switches(self) -> tuple[tuple[Switch, ...], tuple[Switch, ...]]:
        vendors, hosters = [], []
        for name, old in sorted(self.before.planted.items()):
            new = self.planted.get(name)
            if not (new and old.vendor and new.vendor and old.address and new.address):
                continue
            if old.vendor != new.vendor:
                vendors.append(Switch(name, old.vendor, new.vendor))
            if self._hoster(old.address) != self._hoster(new.address):
                hosters.append(Switch(name, self._hoster(old.address), self._hoster(new.address)))
        return tuple(vendors), tuple(hosters)
