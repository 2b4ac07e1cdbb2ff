"""Webs of one shape each. First, the Internet's: distant, partly silent, and crowded on a few addresses."""

import random
from collections import Counter
from itertools import count
from typing import NamedTuple

from webcensus.lab.placeholders import PARKED
from webcensus.lab.sites import Article, Shell, choose, language_of, script_showing
from webcensus.lab.world import Page, Port, Response, Route, Site, World, iframe, redirect

_ADDRESSES_A_BLOCK = 8
_TAIL = 0.7  # an address holds at least n names with the chance n ** -0.7

_CDN = [f"127.200.{block}.{place}" for block in range(3) for place in range(1, 17)]
_BUILDER, _PARKING, _FORWARDER, _MARKET = "127.201.0.1", "127.202.0.1", "127.203.0.1", "127.204.0.1"
_SHARES = {"cdn": 0.25, "parked": 0.12, "built": 0.06, "for sale": 0.03, "small": 0.54}
_WWW_AT_CDN = 0.2  # of the small hosters' sites that redirect to `www.`


def internet_shaped(
    names: int, *, latency: float = 0.2, silent: float = 0.1, largest: int = 100, seed: str = "lab"
) -> World:
    """`silent` is the share of addresses that answer no SYN. The names and addresses depend on neither it
    nor `latency`, so that two worlds can be compared.
    """
    chance = random.Random(seed)
    world = World(latency=latency)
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


class ShapedZone(NamedTuple):
    world: World
    names: list[str]  # the registered domains, as a zone file lists them
    crowded: frozenset[str]  # the addresses of the large providers


def zone_shaped(names: int, *, latency: float = 0.2, silent: float = 0.1, seed: str = "lab") -> ShapedZone:
    """A country's zone, with a CDN, a site builder, a parking giant, a marketplace and many small hosters.

    About half the names redirect to `www.`. `silent` is the share of the small hosters' addresses that answer no SYN.
    """
    chance = random.Random(seed)
    kinds = chance.choices(list(_SHARES), list(_SHARES.values()), k=names)
    hosters = internet_shaped(kinds.count("small"), latency=latency, silent=silent, largest=20, seed=seed)
    small = iter([host.addresses[0] for host in hosters.hosts.values()])
    world = World(ports=hosters.ports, latency=latency)
    world.add("market.example", _MARKET, Site(catch_all=Page(1, "This domain is for sale")))
    www_share = 0.5 / (1 - _SHARES["parked"] - _SHARES["for sale"])
    listed = [f"site{number}.test" for number in range(names)]
    for number, (name, kind) in enumerate(zip(listed, kinds, strict=True)):
        page: Route = Page(number % 50, f"Site {number}")
        if kind == "parked":
            world.add(name, _PARKING, Site(Page(0, f"{name} is parked. This domain is for sale")))
            continue
        if kind == "for sale":
            world.add(name, _FORWARDER, Site(iframe(f"https://market.example/offer/{name}")))
            continue
        if kind == "small":
            home = next(small)
        elif kind == "built":
            home = _BUILDER
        else:
            home = chance.choice(_CDN)
        if chance.random() < www_share:
            moves = kind == "small" and home not in world.ports and chance.random() < _WWW_AT_CDN
            world.add(f"www.{name}", chance.choice(_CDN) if moves else home, Site(page))
            page = redirect(f"https://www.{name}/")
        world.add(name, home, Site(page))
    return ShapedZone(world, listed, frozenset([*_CDN, _BUILDER, _PARKING, _FORWARDER, _MARKET]))


# A web in which many sites are drawn by scripts, so that only a browser sees what they are.

LIBRARY = "https://libraries.example/jquery-3.7.1.min.js"  # every app loads it, by a script

_SCRIPTED_SHARES = {"plain": 40, "parked": 10, "app": 25, "parked app": 15, "app with a database": 10}
CATALOGUE = (
    '<h1>Our catalogue</h1><form action="/catalogue/results"><label>Title <input name="title"></label>'
    '<label>Author <input name="author"></label><label>Year <select name="year"><option value="">Any'
    "<option>2025<option>2026</select></label><button>Search the catalogue</button></form>"
)


class ScriptedZone(NamedTuple):
    world: World
    names: list[str]
    kinds: Counter[str]
    languages: Counter[str]
    """Of the content sites, as a visitor reads them."""

    @property
    def content_sites(self) -> int:
        return self.languages.total()

    @property
    def deep_sites(self) -> int:
        return self.kinds["app with a database"]


def scripted_zone(names: int, *, seed: str = "lab") -> ScriptedZone:
    """Half of its sites are shells. Each has an address of its own."""
    chance = random.Random(seed)
    zone = ScriptedZone(World(), [f"site{number}.test" for number in range(names)], Counter(), Counter())
    library = Response(body="window.jQuery = {}", headers=(("Content-Type", "text/javascript"),))
    zone.world.add("libraries.example", "127.200.0.1", Site(catch_all=library))
    for number, name in enumerate(zone.names):
        kind, language = choose(chance, _SCRIPTED_SHARES), language_of(f"{seed} {name}")
        zone.kinds[kind] += 1
        if kind.startswith("parked"):
            html = PARKED.replace("$", name)
        else:
            html = Article(number, f"{seed} {name}", language=language).html(name, 0)
            zone.languages[language] += 1
        site = Site(Response(body=html))
        if "app" in kind:
            pages = {"/": html}
            if kind == "app with a database":
                pages = {
                    "/": html.replace("<ul>", '<ul><li><a href="/books">Books</a></li>'),
                    "/books": CATALOGUE,
                }
            shell = Shell(name)
            site = Site(
                shell, routes={**dict.fromkeys(pages, shell), shell.bundle: script_showing(pages, LIBRARY)}
            )
        zone.world.add(name, f"127.{1 + number // 256}.{number % 256}.1", site)
    return zone
