"""What the older methods sample from: address ranges, reverse DNS, default sites and listings."""

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence

from webcensus.lab.deep.truth import PlantedPortal
from webcensus.lab.hosters import Hoster, block_of
from webcensus.lab.world import World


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
    for each in portals:
        if any(form.database and form.depth is not None for form in each.forms()):
            popularity = draw.betavariate(0.6, 1.4)
            for listing in listings:
                if draw.random() < popularity:
                    listing.append(each.hosts[0])
    return sorted(listings[0]), sorted(listings[1])
