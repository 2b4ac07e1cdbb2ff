"""The invented companies that give the lab's sites their addresses, DNS, mail and certificates."""

import random
from collections.abc import Iterable, Mapping
from dataclasses import replace
from ipaddress import IPv4Address
from typing import NamedTuple

from webcensus.lab.deep.portal import Portal
from webcensus.lab.sites import SYLLABLES, choose
from webcensus.lab.world import USUAL_AUTHORITY, Certificate, World, Zone, redirect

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


# Each with its weight. None is a domain that runs its own.
DNS_OPERATORS = {
    "nameworks.test": 40,
    "quickdns.test": 22,
    "zonekeep.test": 12,
    "anyname.example": 8,
    None: 4,
}
DNS_OPERATORS |= {f"dns{n}.example": 1 for n in range(14)}
MAIL_PROVIDERS = {"postbox.test": 30, "officemail.test": 18, "letterly.example": 7, None: 10}
MAIL_PROVIDERS |= {f"mail{n}.example": 1 for n in range(10)}
_AUTHORITIES = {USUAL_AUTHORITY: 65, "Padlock Ltd": 25, "Sealwright": 10}
_SPF = {"-all": 25, "~all": 40, "?all": 5, None: 30}
_DMARC = {"none": 18, "quarantine": 7, "reject": 8, None: 67}
_LONG_SPF = " ".join(f"ip4:192.0.2.{n}" for n in range(20))  # more than one string holds
HSTS, HTTP_3 = ("Strict-Transport-Security", "max-age=31536000"), ("Alt-Svc", 'h3=":443"; ma=86400')


def add_services(world: World, names: Iterable[str], seed: str) -> None:
    """For these names of the world. Hosts of one registered domain get the same."""
    for name in names:
        host = world.hosts[name]
        domain = ".".join(name.split(".")[-2:])
        world.zones.setdefault(domain, zone_of(domain, seed))
        draw = random.Random(f"https {seed} {domain}")
        if host.site and host.site.certificate is Certificate.VALID:
            authority = choose(draw, _AUTHORITIES)
            headers = [header for header, share in ((HSTS, 0.25), (HTTP_3, 0.2)) if draw.random() < share]
            is_forced = draw.random() < 0.6 and not isinstance(host.site.front, Portal)
            http = {"/": redirect(f"https://{name}/")} if is_forced else host.site.http
            site = replace(host.site, authority=authority, headers=tuple(headers), http=http)
            world.hosts[name] = replace(host, site=site)


def zone_of(domain: str, seed: str) -> Zone:
    draw = random.Random(f"zone {seed} {domain}")
    operator = choose(draw, DNS_OPERATORS) or domain
    provider = choose(draw, MAIL_PROVIDERS) or domain
    [mail_hosts] = draw.choices([(f"mx.{provider}", "backup.spare.example"), (".",), ()], [60, 5, 35])
    spf, dmarc = choose(draw, _SPF), choose(draw, _DMARC)
    senders = _LONG_SPF if draw.random() < 0.05 else "mx"
    texts = ["site-verification=lab"]
    if spf:
        texts.append(f"v=spf1 {senders} {spf}")
    signed = draw.random() < 0.3
    name_servers = (f"ns1.{operator}", f"ns2.{operator}")
    return Zone(name_servers, signed, mail_hosts, tuple(texts), dmarc and f"v=DMARC1; p={dmarc}")
