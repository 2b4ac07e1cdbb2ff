"""What populations are built from: fresh names, servers and pages, and the record of what was planted."""

import itertools
import random
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from ipaddress import IPv4Address
from typing import Any

from webcensus.lab.deep.portal import Portal
from webcensus.lab.deep.truth import PlantedPortal
from webcensus.lab.placeholders import start_tags
from webcensus.lab.providers import Hoster, block_of
from webcensus.lab.sites import SYLLABLES, Article, Shell, language_of, platform_of, script_showing
from webcensus.lab.world import Response, Route, Site, World, redirect


class PlantedCategory(StrEnum):
    CONTENT = "content"
    PARKED = "parked"
    DEFAULT = "default"
    CONSTRUCTION = "construction"
    SUSPENDED = "suspended"
    LISTING = "listing"
    BLANK = "blank"
    REDIRECT = "redirect"
    ERROR = "error"
    BLOCKED = "blocked"


@dataclass(frozen=True, slots=True)
class Planted:
    """What one listed name was built to be.

    `address` is its home address, None where it does not resolve. `vendor` and `category` are None where it
    is no site. `structure` is None where it is no active site, and equal where pages have the same elements.
    `content` is None where it is no content site, and equal where names show the same site. `page` is what they show.
    """

    name: str
    address: str | None = None
    vendor: str | None = None
    category: PlantedCategory | None = None
    structure: Hashable | None = None
    content: str | None = None
    page: object = field(default=None, compare=False)

    @property
    def domain(self) -> str:
        # The lab's suffixes, .test and .example, have one label.
        return ".".join(self.name.split(".")[-2:])


@dataclass(frozen=True)
class Truth:
    """The names `behind_walls` are sites. No census can tell more of them, so they are not counted as active."""

    names: int
    resolved: int
    addresses: int
    sites: int
    domains: int
    active_sites: int
    content_sites: int
    placeholder_structures: int  # the active sites that are no content
    behind_walls: int
    sites_by_vendor: dict[str, int]
    sites_by_category: dict[str, int]
    sites_by_country: dict[str, int]


def add_up(planted: Sequence[Planted], hosters: Mapping[str, Hoster]) -> Truth:
    """The figures that a census of a seeded world must find."""
    resolved = [host for host in planted if host.address]
    sites = [host for host in planted if host.category]
    active = [site for site in sites if site.structure is not None]
    placeholders = [site for site in active if not site.content]
    counted_at: dict[str, Planted] = {}
    for host in sorted(resolved, key=lambda host: (len(host.name), host.name)):
        counted_at.setdefault(host.domain, host)
    countries = (hosters[block_of(site.address)].country for site in sites if site.address)
    return Truth(
        names=len(planted),
        resolved=len(resolved),
        addresses=len({host.address for host in resolved}),
        sites=len(sites),
        domains=sum(host.category is not None for host in counted_at.values()),
        active_sites=len({(site.address, site.structure) for site in active}),
        content_sites=len({(site.address, site.content) for site in active if site.content}),
        placeholder_structures=len({(site.address, site.structure) for site in placeholders}),
        behind_walls=sum(site.category is PlantedCategory.BLOCKED for site in sites),
        sites_by_country=dict(Counter(countries).most_common()),
        sites_by_vendor=dict(Counter(site.vendor for site in sites if site.vendor).most_common()),
        sites_by_category=dict(Counter(str(site.category) for site in sites).most_common()),
    )


@dataclass(frozen=True, slots=True)
class PlantedSoftware:
    vendor: str
    banner: str | None
    weight: int


SOFTWARE = (
    PlantedSoftware("nginx", "nginx", 18),
    PlantedSoftware("nginx", "nginx/1.24.0 (Ubuntu)", 7),
    PlantedSoftware("nginx", "nginx/1.22.1", 4),
    PlantedSoftware("Apache", "Apache", 15),
    PlantedSoftware("Apache", "Apache/2.4.62 (Debian)", 7),
    PlantedSoftware("Apache", "Apache/2.4.6 (CentOS) OpenSSL/1.0.2k-fips PHP/7.4.33", 4),
    PlantedSoftware("Cloudflare", "cloudflare", 12),
    PlantedSoftware("LiteSpeed", "LiteSpeed", 8),
    PlantedSoftware("Microsoft", "Microsoft-IIS/10.0", 5),
    PlantedSoftware("Microsoft", "Microsoft-IIS/8.5", 2),
    PlantedSoftware("OpenResty", "openresty", 4),
    PlantedSoftware("OpenResty", "openresty/1.25.3.2", 2),
    PlantedSoftware("Caddy", "Caddy", 3),
    PlantedSoftware("lighttpd", "lighttpd/1.4.69", 2),
    PlantedSoftware("(none)", None, 7),
)
_NAMES_PER_SHARED_SERVER = 16
_NAMES_PER_NETWORK = 60


@dataclass(frozen=True, slots=True)
class PlantedServer:
    """One or several addresses that serve the same sites with the same software."""

    addresses: tuple[str, ...]
    software: PlantedSoftware

    @property
    def home(self) -> str:
        return self.addresses[0] if len(self.addresses) == 1 else min(self.addresses, key=IPv4Address)


class Builder:
    def __init__(self, names: int, seed: str) -> None:
        self.random = random.Random(seed)
        self.world = World()
        self.planted: list[Planted] = []
        self.portals: list[PlantedPortal] = []
        self._labels: set[str] = set()
        self._addresses: set[str] = set()
        self._networks = min(names // _NAMES_PER_NETWORK + 4, 254 * 256)
        self._structures = itertools.count(1)
        self._providers: dict[str, PlantedServer] = {}
        self._templates: dict[str, int] = {}
        self._shared = [self.new_server() for _ in range(names // _NAMES_PER_SHARED_SERVER + 2)]
        # Zipf's law with a flattened head: a few servers hold hundreds of names, most hold a handful.
        self._popularity = list(itertools.accumulate(1 / (rank + 3) for rank in range(len(self._shared))))

    def label(self) -> str:
        """A word that no other name has, so that only names built as relatives form a family."""
        while True:
            label = "".join(self.random.choices(SYLLABLES, k=self.random.randint(3, 5)))
            if label not in self._labels:
                self._labels.add(label)
                return label

    def domain(self) -> str:
        return f"{self.label()}.{'test' if self.random.random() < 0.8 else 'example'}"

    def page(self, subject: str) -> Article:
        """A page with a structure and words of its own."""
        return Article(next(self._structures), subject, False, platform_of(subject), language_of(subject))

    def template(self, key: str, subject: str) -> Article:
        """A page with words of its own, and the structure that all pages of this key have."""
        if key not in self._templates:
            self._templates[key] = next(self._structures)
        return Article(self._templates[key], subject, True, platform_of(key))

    def new_server(self, addresses: int = 1) -> PlantedServer:
        software = self.random.choices(SOFTWARE, [software.weight for software in SOFTWARE])[0]
        return PlantedServer(tuple(self._new_address() for _ in range(addresses)), software)

    def shared_server(self) -> PlantedServer:
        return self.random.choices(self._shared, cum_weights=self._popularity)[0]

    def any_shared_server(self) -> PlantedServer:
        """Draw a shared server, each with the same chance however many names it has."""
        return self.random.choice(self._shared)

    def provider(self, key: str, *, servers: int = 1, addresses: int = 1) -> PlantedServer:
        """One of the servers that belong to this key alone."""
        key = f"{key} {self.random.randrange(servers)}"
        if key not in self._providers:
            self._providers[key] = self.new_server(addresses)
        return self._providers[key]

    def serve(self, name: str, server: PlantedServer, front: Route, **site: Any) -> None:
        """Put a site into the world without listing it. `site` takes `Site`'s keywords."""
        self.world.add(name, server.addresses, Site(front, server=server.software.banner, **site))

    def list_active(
        self,
        name: str,
        server: PlantedServer,
        page: Article | Shell | Portal,
        origin: PlantedServer | None = None,
        *,
        frame: Hashable = None,
    ) -> None:
        """List a name that lives on `server` and shows a page, which comes from `origin` if that differs.

        `frame` stands for the elements around a framed page.
        """
        vendor = (origin or server).software.vendor
        structure = (frame, page.structure)
        self.planted.append(
            Planted(name, server.home, vendor, PlantedCategory.CONTENT, structure, page.subject, page)
        )

    def list_inactive(self, name: str, server: PlantedServer, category: PlantedCategory) -> None:
        self.planted.append(Planted(name, server.home, server.software.vendor, category))

    def list_dead(self, name: str, server: PlantedServer | None = None) -> None:
        self.planted.append(Planted(name, server.home if server else None))

    def plant_page(self, name: str, server: PlantedServer, page: Article | Shell, **site: Any) -> None:
        """Serve and list a name that answers with a page."""
        if isinstance(page, Shell):
            drawn = Article(0, page.subject, language=language_of(page.subject)).html(name, 0)
            site["routes"] = {page.bundle: script_showing({"/": drawn})}
        self.serve(name, server, page, **site)
        self.list_active(name, server, page)

    def plant_placeholder(
        self, name: str, server: PlantedServer, category: PlantedCategory, template: str
    ) -> None:
        """Serve and list a name that is an active site by its structure, and no content site."""
        self.serve(name, server, Response(body=template.replace("$", name)))
        self.planted.append(
            Planted(name, server.home, server.software.vendor, category, start_tags(template))
        )

    def plant_redirect(self, name: str, server: PlantedServer, location: str) -> None:
        """Serve and list a name whose redirect makes it no active site."""
        self.serve(name, server, redirect(location, self.random.choice((301, 301, 302, 308))))
        self.list_inactive(name, server, PlantedCategory.REDIRECT)

    def _new_address(self) -> str:
        while True:
            third, second = divmod(self.random.randrange(self._networks), 254)
            address = f"127.{second + 1}.{third}.{self.random.randint(1, 254)}"
            if address not in self._addresses:
                self._addresses.add(address)
                return address
