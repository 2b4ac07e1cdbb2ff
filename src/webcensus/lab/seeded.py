"""A world shaped like a small national zone, the same for the same seed, and what a census must find in it."""

import datetime
import random
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from webcensus.errors import InputError
from webcensus.lab.builder import Builder, Planted, PlantedCategory, Truth, add_up
from webcensus.lab.deep.portal import Portal
from webcensus.lab.deep.truth import DeepTruth, PlantedPortal, add_up_deep, name_addresses, two_listings
from webcensus.lab.populations import MOST_NAMES_IN_A_SPECIMEN, POPULATIONS, plain_site
from webcensus.lab.providers import HSTS, HTTP_3, add_services, assign_hosters, iptoasn_table
from webcensus.lab.sites import Article, Platform, choose
from webcensus.lab.world import Certificate, Port, Ports, Response, Site, World, Zone

Makeup = dict[str, Any]
_OLD_TLS = 0.02  # of the servers
_SPF = {"-all": "fail", "~all": "softfail", "?all": "neutral"}


def _makeup_of(world: World, planted: Planted) -> Makeup:
    makeup = _of_zone(world.zones.get(planted.domain, Zone()))
    # Each of the lab's parking pages offers its name.
    makeup["parking"] = "for_sale" if planted.category is PlantedCategory.PARKED else None
    if planted.category is PlantedCategory.CONTENT:
        _, site = _shown_by(world, planted.name)
        makeup |= _of_page(planted.page, site) | _of_connection(world, planted.name)
    return makeup


def _of_zone(zone: Zone) -> Makeup:
    def owner(hosts: tuple[str, ...]) -> str | None:
        return (hosts[0].partition(".")[2] or None) if hosts else None

    policies = (_SPF[text.split()[-1]] for text in zone.texts if text.startswith("v=spf1"))
    return {
        "dns_operator": owner(zone.name_servers),
        "dnssec": zone.signed,
        "mail": owner(zone.mail_hosts) is not None,
        "mail_provider": owner(zone.mail_hosts),
        "spf": next(policies, "absent"),
        "dmarc": zone.dmarc.rpartition("=")[2] if zone.dmarc else "absent",
    }


def _of_page(page: object, site: Site) -> Makeup:
    platform = page.platform if isinstance(page, Article) else Platform()
    in_banner = ["PHP"] if "PHP" in (site.server or "") else []
    return {
        "cms": platform.cms,
        "shop": platform.shop,
        "technologies": sorted({*platform.technologies, *in_banner}, key=str.casefold),
        "language": str(page.language) if isinstance(page, Article | Portal) else "unknown",
    }


def _of_connection(world: World, listed: str) -> Makeup:
    name, site = _shown_by(world, listed)
    address = next(host.addresses[0] for _, host in world.chain(name) if host and host.addresses)
    own = _site_of(world, listed) or site
    hsts = HSTS in (*own.headers, *site.headers)
    is_bad = site.certificate not in (Certificate.VALID, Certificate.NONE)
    has_port_80 = world.ports.get(address, Ports()).http is Port.OPEN
    authorities = {Certificate.SELF_SIGNED: "(not trusted)", Certificate.NONE: None}
    issuer = authorities.get(site.certificate, site.authority)
    if site.certificate is Certificate.NONE or (is_bad and has_port_80):
        state = "bad_certificate" if is_bad else "none"
        return {
            "https": state,
            "hsts": hsts,
            "tls_version": None,
            "issuer": issuer,
            "http_version": "HTTP/1.1",
        }
    state = "forced" if (_target(own.http.get("/", own.front)) or "").startswith("https:") else "offered"
    return {
        "https": "bad_certificate" if is_bad else state,
        "hsts": hsts,
        "tls_version": "TLS 1.0" if address in world.old_tls else "TLS 1.3",
        "issuer": issuer,
        "http_version": "HTTP/3" if HTTP_3 in site.headers else "HTTP/1.1",
    }


def _site_of(world: World, name: str) -> Site | None:
    return next((host.site for _, host in world.chain(name) if host and host.site), None)


def _shown_by(world: World, name: str) -> tuple[str, Site]:
    """The host that gives a content site its front page."""
    site = _site_of(world, name)
    if site is None or _target(site.front) == f"https://www.{name}/":
        return _shown_by(world, f"www.{name}")
    return name, site


def _target(route: object) -> str | None:
    return dict(route.headers).get("Location") if isinstance(route, Response) else None


@dataclass(frozen=True)
class SeededWorld:
    """`names` is the host list, sorted. `planted` says what each name is, and `truth` adds that up.

    `address_table` names the hoster of each address, as the text of an iptoasn TSV file.
    """

    world: World
    names: list[str]
    planted: dict[str, Planted]
    truth: Truth
    address_table: str
    portals: list[PlantedPortal]
    ranges: list[str]  # the /24s that hold its addresses
    listings: tuple[list[str], list[str]]  # of deep-web sites, for overlap analysis

    def makeup(self) -> dict[str, Makeup]:
        """What a census with `--ask dns --ask http` must find of each name, as columns of `hosts`.

        Those of a page and its connection are given for content alone.
        """
        return {name: _makeup_of(self.world, planted) for name, planted in self.planted.items()}

    def uses(self) -> dict[str, str]:
        """What a census must find of each registered domain, as its `use_detail`."""
        heads: dict[str, Planted] = {}
        for host in sorted(
            self.planted.values(), key=lambda host: (not host.address, len(host.name), host.name)
        ):
            heads.setdefault(host.domain, host)
        return {domain: self._use_of(head) for domain, head in heads.items()}

    def _use_of(self, head: Planted) -> str:
        www = self.planted.get(f"www.{head.domain}", head)
        shown = head if head.category else www
        if shown.category is PlantedCategory.REDIRECT:
            site = next((host.site for _, host in self.world.chain(shown.name) if host and host.site), Site())
            target = self.planted.get(urlsplit(_target(site.front) or "").hostname or "", shown)
            shown = target if target.domain == head.domain else shown
        if shown.category:
            return shown.category
        if _of_zone(self.world.zones.get(head.domain, Zone()))["mail"]:
            return "mail_only"
        return "no_server" if head.address else "no_address"

    def deep_truth(self, depth: int = 3) -> DeepTruth:
        """What stands at most `depth` links from a front page."""
        return add_up_deep(self.portals, depth)

    def deep_names(self) -> list[str]:
        """Every listed name of each deep-web site: what a faultless audit would answer yes to."""
        deep = {form.host for form in self.deep_truth().planted_forms if form.database}
        return sorted(name for portal in self.portals if portal.hosts[0] in deep for name in portal.hosts)


def build_world(names: int = 20_000, seed: int | str = "lab") -> SeededWorld:
    """A world with exactly `names` listed names, each of which gives a verdict without a time-out."""
    if names < 1:
        raise InputError(f"a lab needs at least one name, not {names}")
    builder = Builder(names, str(seed))
    for plant, percentage in POPULATIONS:
        goal = min(len(builder.planted) + names * percentage / 100, names - MOST_NAMES_IN_A_SPECIMEN)
        while len(builder.planted) < goal:
            plant(builder)
    while len(builder.planted) < names:
        plain_site(builder)
    planted = {host.name: host for host in builder.planted}
    hosters = assign_hosters(builder.world.listeners(), str(seed))
    truth = add_up(builder.planted, hosters)
    name_addresses(builder.world, hosters, str(seed))
    add_services(builder.world, list(builder.world.hosts), str(seed))
    builder.world.old_tls = _with_old_tls(builder.world, str(seed))
    return SeededWorld(
        builder.world,
        sorted(planted),
        planted,
        truth,
        iptoasn_table(hosters),
        builder.portals,
        ranges=[f"{block}.0/24" for block in hosters],
        listings=two_listings(builder.portals, str(seed)),
    )


def _with_old_tls(world: World, seed: str) -> set[str]:
    """None is one of a name's several addresses, so that each name has one version of TLS."""
    balanced = {address for host in world.hosts.values() if host.addresses[1:] for address in host.addresses}
    alone = world.listeners().keys() - balanced
    return {address for address in alone if random.Random(f"old {seed} {address}").random() < _OLD_TLS}


# The lab's register: who sold each domain, and when. A server's names mostly have one registrar.

_REGISTRARS = {
    "Namehaven": 35,
    "Domainly": 22,
    "Regiment": 14,
    "Dotwright": 11,
    "Hostel": 8,
    "Zonal": 6,
    "Minim": 4,
}
_LAST_DAY = datetime.date(2026, 10, 1)
_MEAN_AGE, _OLDEST = 2000, 9000  # in days
_OF_ITS_SERVER = 0.7


def register_of(planted: Iterable[Planted]) -> str:
    """As the text of a CSV file."""
    rows: dict[str, str] = {}
    for host in planted:
        draw = random.Random(f"register {host.domain}")
        days = min(_OLDEST, int(draw.expovariate(1 / _MEAN_AGE)))
        seller = random.Random(host.address) if host.address and draw.random() < _OF_ITS_SERVER else draw
        registrar = choose(seller, _REGISTRARS)
        rows.setdefault(host.domain, f"{host.domain},{registrar},{_LAST_DAY - datetime.timedelta(days)}\n")
    return "".join(["Domain,Registrar,Created\n", *sorted(rows.values())])
