"""A web of plain sites with the Internet's shape: distant, partly silent, and crowded on a few addresses."""

import random
from itertools import count

from webcensus.lab.replies import Page
from webcensus.lab.world import Port, Site, World

_ADDRESSES_A_BLOCK = 8
_TAIL = 0.7  # an address holds at least n names with the chance n ** -0.7


def internet_shaped(
    names: int, *, latency: float = 0.2, silent: float = 0.1, largest: int = 100, seed: str = "lab"
) -> World:
    """`silent` is the share of addresses that answer no SYN. The names and addresses depend on neither it
    nor `latency`, so that two worlds can be compared.
    """
    chance, world = random.Random(seed), World(latency=latency)
    for number in count():
        first = len(world.hosts)
        if first == names:
            break
        block, place = divmod(number, _ADDRESSES_A_BLOCK)
        address = f"127.{1 + block // 256}.{block % 256}.{1 + place}"
        crowd = min(int(chance.paretovariate(_TAIL)), largest, names - first)
        for n in range(first, first + crowd):
            world.add(f"site{n}.test", address, Site(Page(n % 50, f"Site {n}")))
        if chance.random() < silent:
            world.set_ports(address, http=Port.SILENT, https=Port.SILENT)
    return world
