"""Who owns the lab's addresses: invented companies with private AS numbers."""

import random
from collections.abc import Iterable, Mapping
from ipaddress import IPv4Address
from typing import NamedTuple

from webcensus.lab.wording import SYLLABLES

_FIRST_PRIVATE_ASN = 64512
_HOSTERS = 40
_COUNTRIES = ("DE", "US", "NL", "FR", "DE", "US", "JP", "BR", "GB", "PL", "FI")
_TRADES = ("Hosting", "Cloud", "Networks", "Datacenter", "Telecom")


class Hoster(NamedTuple):
    asn: int
    name: str
    country: str


def block_of(address: str) -> str:
    """The first three numbers of an address."""
    return address.rpartition(".")[0]


def assign_hosters(addresses: Iterable[str], seed: str) -> dict[str, Hoster]:
    """A hoster for each /24, by Zipf's law: a few large ones and a tail."""
    draw = random.Random(f"hosters {seed}")
    hosters = [
        Hoster(
            _FIRST_PRIVATE_ASN + rank,
            f"{''.join(draw.choices(SYLLABLES, k=3)).title()} {draw.choice(_TRADES)}",
            _COUNTRIES[rank % len(_COUNTRIES)],
        )
        for rank in range(_HOSTERS)
    ]
    blocks = sorted(set(map(block_of, addresses)), key=lambda block: IPv4Address(f"{block}.0"))
    owners = draw.choices(hosters, [1 / rank for rank in range(1, _HOSTERS + 1)], k=len(blocks))
    return dict(zip(blocks, owners, strict=True))


def iptoasn_table(hosters: Mapping[str, Hoster]) -> str:
    return "".join(
        f"{block}.0\t{block}.255\t{hoster.asn}\t{hoster.country}\t{hoster.name}\n"
        for block, hoster in hosters.items()
    )
