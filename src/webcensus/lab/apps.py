"""A web in which many sites are drawn by scripts, so that only a browser sees what they are."""

import random
from collections import Counter
from typing import NamedTuple

from webcensus.lab.placeholders import PARKED
from webcensus.lab.sites import Article, Shell, choose, language_of, script_showing
from webcensus.lab.world import Response, Site, World

LIBRARY = "https://libraries.example/jquery-3.7.1.min.js"  # every app loads it, by a script

_SHARES = {"plain": 40, "parked": 10, "app": 25, "parked app": 15, "app with a database": 10}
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
        kind, language = choose(chance, _SHARES), language_of(f"{seed} {name}")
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
