"""What a crawl of the seeded world must find, read from the portals' plans."""

import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from webcensus.lab.deep.database import Database
from webcensus.lab.deep.portal import PlantedKind, Portal
from webcensus.lab.providers import Hoster, block_of
from webcensus.lab.world import World


class PlantedForm(NamedTuple):
    """A form, at the nearest page that shows it. `host` is its site's first name."""

    host: str
    path: str
    action: str
    method: str
    kind: PlantedKind
    depth: int | None  # None behind a nofollow link or robots.txt
    database: Database | None

    @property
    def url(self) -> str:
        return f"https://{self.host}{self.path}"


class PlantedPortal(NamedTuple):
    hosts: tuple[str, ...]  # the listed names that show it
    portal: Portal

    def forms(self) -> Iterator[PlantedForm]:
        for path, leaf in self.portal.pages.items():
            shown_at = "/main.html" if self.portal.framed and path == "/" else path
            for form in (*(self.portal.header if path == "/" else ()), *leaf.forms):
                yield PlantedForm(
                    self.hosts[0], shown_at, form.action, form.method, form.kind, leaf.depth, form.database
                )


@dataclass(frozen=True)
class DeepTruth:
    """A site counts once, whatever its names. `forms` counts those that search a database."""

    sites: int
    databases: int
    forms: int
    records: int
    planted_forms: list[PlantedForm]  # of every kind


def add_up_deep(portals: Sequence[PlantedPortal], depth: int) -> DeepTruth:
    forms = (form for portal in portals for form in portal.forms())
    planted = [form for form in forms if form.depth is not None and form.depth <= depth]
    searching = [form for form in planted if form.database]
    databases = {form.database for form in planted if form.database}
    return DeepTruth(
        sites=len({form.host for form in searching}),
        databases=len(databases),
        forms=len(searching),
        records=sum(database.records for database in databases),
        planted_forms=planted,
    )


# What the older methods sample from: address ranges, reverse DNS, default sites and listings.


def name_addresses(world: World, hosters: Mapping[str, Hoster], seed: str) -> None:
    """Give each address a PTR record, and make an address's only site its default site."""
    draw = random.Random(f"pointers {seed}")
    names: defaultdict[str, list[str]] = defaultdict(list)
    for name, host in world.hosts.items():
        for address in host.addresses:
            names[address].append(name)
    for address, own in names.items():
        first = world.hosts[own[0]].site
        alone = all(world.hosts[name].site == first for name in own)
        if alone and first:
            world.default_sites[address] = first
        hoster = hosters[block_of(address)].name.lower().replace(" ", "-")
        # A dedicated server's PTR record often names its site. A shared server's seldom names a customer's.
        world.pointers[address] = (
            draw.choice(own)
            if draw.random() < (0.6 if alone else 0.15)
            else f"host-{address.replace('.', '-')}.{hoster}.example"
        )


def two_listings(portals: Sequence[PlantedPortal], seed: str) -> tuple[list[str], list[str]]:
    """Two directories of deep-web sites. Both favour the popular ones, so they are not independent."""
    draw = random.Random(f"listings {seed}")
    listings: tuple[list[str], list[str]] = ([], [])
    for portal in portals:
        if any(form.database and form.depth is not None for form in portal.forms()):
            popularity = draw.betavariate(0.6, 1.4)
            for listing in listings:
                if draw.random() < popularity:
                    listing.append(portal.hosts[0])
    return sorted(listings[0]), sorted(listings[1])
