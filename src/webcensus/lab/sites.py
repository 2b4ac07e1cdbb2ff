"""The front pages of real sites. Each is written when asked for, and knows its structure and its subject."""

import datetime
import hashlib
import json
import random
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from webcensus.lab.world import Request, Response, Wire, block_tags

_Choice = TypeVar("_Choice")


def choose(draw: random.Random, weights: Mapping[_Choice, float]) -> _Choice:
    return draw.choices(list(weights), list(weights.values()))[0]


class Platform(NamedTuple):
    """What a site is built with, and the marks that this leaves in its pages."""

    cms: str | None = None
    shop: str | None = None
    technologies: tuple[str, ...] = ()
    """All that it shows, the CMS and the shop too."""
    markup: str = ""


def _made_with(generator: str) -> str:
    return f'<meta name="generator" content="{generator}">'


def _script(url: str) -> str:
    return f'<script defer src="{url}"></script>'


_WORDPRESS = Platform(
    "WordPress",
    None,
    ("WordPress", "PHP", "jQuery"),
    _made_with("WordPress 6.7.1") + _script("/wp-includes/js/jquery/jquery.min.js?ver=3.7.1"),
)
_WOOCOMMERCE = Platform(
    "WordPress",
    "WooCommerce",
    ("WordPress", "WooCommerce", "PHP"),
    _script("/wp-content/plugins/woocommerce/assets/js/frontend/cart.min.js"),
)
# Each with its weight.
PLATFORMS = {
    Platform(): 30,
    _WORDPRESS: 36,
    _WOOCOMMERCE: 7,
    Platform("Wix", None, ("Wix",), _made_with("Wix.com Website Builder")): 8,
    Platform("Joomla", None, ("Joomla", "PHP"), _made_with("Joomla! - Open Source Content Management")): 5,
    Platform("TYPO3", None, ("TYPO3", "PHP"), _script("/typo3temp/assets/js/main.js")): 3,
    Platform("Drupal", None, ("Drupal", "PHP"), _made_with("Drupal 10 (https://www.drupal.org)")): 3,
    Platform(None, "Shopify", ("Shopify",), _script("/cdn/shop/t/2/assets/global.js")): 5,
    Platform(None, "PrestaShop", ("PrestaShop", "PHP"), _made_with("PrestaShop")): 3,
}
# Each with the share of sites that add it.
_TOOLS = {
    "Google Analytics": (0.4, "https://www.google-analytics.com/analytics.js"),
    "Google Tag Manager": (0.2, "https://www.googletagmanager.com/gtm.js?id=GTM-LAB"),
    "Cookiebot": (0.1, "https://consent.cookiebot.com/uc.js"),
}


def platform_of(seed: str) -> Platform:
    draw = random.Random(f"platform {seed}")
    platform = choose(draw, PLATFORMS)
    tools = {name: url for name, (share, url) in _TOOLS.items() if draw.random() < share}
    markup = platform.markup + "".join(map(_script, tools.values()))
    return platform._replace(technologies=(*platform.technologies, *tools), markup=markup)


# What the lab's real sites say: small firms in their own words, drawn from a seeded vocabulary.

SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]

# Some trades use the words of placeholders (parking, construction, for sale) and are real all the same.
_CHOICES = {
    "trade": "bakery, dental practice, joinery, law firm, garden centre, brewery, bookshop, riding school, "
    "pottery, print shop, boatyard, guest house, choir, language school, bicycle workshop, vineyard, "
    "construction firm, parking garage, estate agency, tailor, theatre, dairy, surveyor, florist",
    "goods": "loaves, cabinets, maps, lamps, saddles, cheeses, violins, roses, boots, clocks, tiles, kayaks, "
    "quilts, stoves, posters, fences, ciders, benches, lenses, baskets, awnings, candles, gates, rugs, "
    "staircases, jackets, mirrors, beehives, shutters, trailers, puppets, barrels",
    "quality": "sturdy, seasonal, affordable, elegant, light, traditional, bespoke, colourful, reliable, "
    "restored, unusual, simple, durable, regional, modern, compact, rustic, award-winning",
    "material": "oak, copper, linen, slate, wool, glass, willow, steel, clay, leather, birch, granite, cork",
    "clients": "families, schools, farmers, architects, students, hotels, sailors, museums, restaurants, "
    "collectors, councils, gardeners, musicians, walkers, hospitals, neighbours",
    "work": "repair, design, deliver, rent, inspect, polish, measure, paint, import, assemble, clean, store",
    "place": "harbour, station, old mill, market square, cathedral, river, library, castle, bridge, orchard",
    "event": "open day, evening class, auction, tasting, concert, workshop, exhibition, guided walk, fair",
    "role": "founder, apprentice, manager, bookkeeper, foreman, buyer, designer, driver, chair",
}
_WORDS = {slot: choices.split(", ") for slot, choices in _CHOICES.items()}
_SENTENCES = (
    "We {work} {quality} {goods} for {clients} in {name} and {name}.",
    "{name} {name} opened the {trade} beside the {place} after years among {clients}.",
    "Ask our {role}, {name}, about {material} {goods} and {quality} {goods}.",
    "The next {event} is at the {place} in {name}, and {clients} come free.",
    "New this season: {quality} {goods} in {material}, made by {name} {name}.",
    "{name} of {name} writes that the {goods} were {quality} and {quality}.",
    "Our {role} will {work} and {work} your {goods} within a week.",
    "From the {place}, follow {name} Road past the {trade} to the {place}.",
    "All {material} comes from {name}, where {clients} {work} it for us.",
    "Together with the {trade} in {name} we hold a yearly {event} for {clients}.",
    "A few {quality} {goods} from the {name} {event} are still for sale.",
    "Why {material}? It keeps {goods} {quality}, says {name}, our {role}.",
    "{name} joined as {role} and now teaches {clients} to {work} {goods}.",
    "Prices for {goods} depend on the {material}; {name} gives {clients} a quote.",
)
_TRANSLATED = {
    "nl": (
        "Onze werkplaats in {name} is elke werkdag open, en op zaterdag kunt u bij {name} terecht voor advies.",
        "{name} {name} maakt de meubels met de hand, van hout dat uit de bossen rond {name} komt.",
        "Wij bezorgen uw bestelling binnen een week aan huis, ook wanneer u buiten {name} woont.",
        "De volgende cursus begint in het voorjaar, en {name} neemt uw aanmelding graag aan.",
        "Klanten uit {name} schrijven dat zij heel tevreden zijn over het werk van {name}.",
        "Vraag {name} naar de mogelijkheden, dan krijgt u binnen twee dagen een duidelijke offerte.",
    ),
    "de": (
        "Unsere Werkstatt in {name} ist an jedem Werktag geöffnet, und am Samstag berät Sie {name} gern.",
        "{name} {name} fertigt die Möbel von Hand, aus Holz, das aus den Wäldern um {name} stammt.",
        "Wir liefern Ihre Bestellung innerhalb einer Woche, auch wenn Sie nicht in {name} wohnen.",
        "Der nächste Kurs beginnt im Frühling, und {name} nimmt Ihre Anmeldung entgegen.",
        "Kunden aus {name} schreiben uns, dass sie mit der Arbeit von {name} sehr zufrieden sind.",
        "Fragen Sie {name} nach den Möglichkeiten, dann erhalten Sie noch diese Woche eine Antwort.",
    ),
    "pl": (
        "Nasza pracownia w {name} jest otwarta codziennie, a w soboty porad udziela {name}.",
        "{name} {name} wykonuje meble ręcznie, z drewna pochodzącego z lasów wokół {name}.",
        "Zamówienia dostarczamy w ciągu tygodnia, także do klientów mieszkających poza {name}.",
        "Kolejny kurs zaczyna się wiosną, a zgłoszenia przyjmuje {name} w naszym biurze.",
        "Klienci z {name} piszą, że są bardzo zadowoleni z pracy, którą wykonał {name}.",
        "Zapytaj {name} o szczegóły, a odpowiedź otrzymasz jeszcze w tym tygodniu.",
    ),
}
_LANGUAGES = {"en": 55, "nl": 25, "de": 12, "pl": 8}
_SLOT = re.compile(r"\{(\w+)\}")


class PageText(NamedTuple):
    title: str
    sentences: list[str]


def language_of(subject: str) -> str:
    return choose(random.Random(f"language {subject}"), _LANGUAGES)


def wording_of(subject: str, language: str = "en") -> PageText:
    """Draw a site's words with its subject as the seed, so that each subject always has the same ones."""
    draw = random.Random(subject)

    def word(slot: re.Match[str]) -> str:
        if slot[1] == "name":
            return "".join(draw.choices(SYLLABLES, k=3)).title()
        return draw.choice(_WORDS[slot[1]])

    sentences = _TRANSLATED.get(language, _SENTENCES)
    chosen = draw.sample(sentences, draw.randint(3, min(9, len(sentences))))
    return PageText(_SLOT.sub(word, "{name} {trade}"), [_SLOT.sub(word, sentence) for sentence in chosen])


def paragraphs(structure: int, sentences: list[str]) -> str:
    """The sentences, dealt out to the elements that make the structure."""
    tags = block_tags(structure)
    return "".join(
        f"<{tag}><p>{' '.join(sentences[at :: len(tags)])}</p></{tag}>" for at, tag in enumerate(tags)
    )


_DATE_FORMATS = ("%Y-%m-%d", "%d.%m.%Y", "%d %B %Y", "%a, %b %d, %Y")
_HANDMADE = Platform()
_FIRST_DAY = datetime.date(2024, 1, 1)

# What a theme says on every site that uses it.
_THEME_MENU = ("Home", "About us", "Services", "Gallery", "News", "Contact")
_THEME_FOOTER = (
    "This website uses cookies to improve your experience. By continuing to browse you agree to their use. "
    "Subscribe to our newsletter. Privacy policy. Terms and conditions. Proudly powered by Quillpress."
)


@dataclass(frozen=True, slots=True)
class Article:
    """`structure` decides its elements and `subject` its words. A host name, date and counter vary by request."""

    structure: int
    subject: str
    themed: bool = False
    platform: Platform = _HANDMADE
    language: str = "en"

    async def __call__(self, request: Request, _: Wire) -> Response:
        return Response(body=self.html(request.host, request.connection))

    def html(self, host: str, hit: int) -> str:
        title, sentences = wording_of(self.subject, self.language)
        blocks = paragraphs(self.structure, sentences)
        menu = "".join(
            f'<li><a href="//{host}/{entry.split()[0].lower()}/">{entry}</a></li>'
            for entry in (_THEME_MENU if self.themed else ("Home", "Contact"))
        )
        sheet = "/themes/meadow/style.css?ver=4.2" if self.themed else "/style.css"
        draw = random.Random(f"{host} {hit}")
        day = _FIRST_DAY + datetime.timedelta(draw.randrange(900))
        date = day.strftime(_DATE_FORMATS[self.structure % len(_DATE_FORMATS)])
        return (
            f'<!doctype html><html lang="en"><head><meta charset="utf-8"><title>{title} | {host}</title>'
            f'<link rel="stylesheet" href="{sheet}">{self.platform.markup}</head>'
            f"<body><nav><ul>{menu}</ul></nav>"
            f"<h1>{title}</h1><main>{blocks}</main><footer><p>{_THEME_FOOTER if self.themed else ''}</p>"
            f"<p>&copy; {day.year} {host}. Last updated {date}. "
            f"You are visitor number {draw.randrange(200_000):,}.</p></footer></body></html>"
        )


@dataclass(frozen=True, slots=True)
class Shell:
    """An app that a script draws. All have the build tool's page, and only their bundles' names differ."""

    subject: str
    structure: str = "shell"

    @property
    def bundle(self) -> str:
        return f"/static/js/main.{hashlib.sha256(self.subject.encode()).hexdigest()[:8]}.js"

    async def __call__(self, request: Request, _: Wire) -> Response:
        digest = hashlib.sha256(self.subject.encode()).hexdigest()
        return Response(
            body='<!doctype html><html lang="en"><head><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width,initial-scale=1">'
            f'<meta name="csrf-token" content="{random.Random(request.connection).randbytes(16).hex()}">'
            f'<link rel="canonical" href="https://{request.host}/"><title>React App</title>'
            f'<script defer src="{self.bundle}"></script>'
            f'<link href="/static/css/main.{digest[8:16]}.css" rel="stylesheet"></head><body>'
            '<noscript>You need to enable JavaScript to run this app.</noscript><div id="root"></div>'
            "</body></html>"
        )


def script_showing(pages: Mapping[str, str], library: str = "") -> Response:
    """An app's bundle. It draws the page of its path, once the library that it may need has come."""
    draw = f"document.documentElement.innerHTML = {json.dumps(pages)}[location.pathname];"
    load = f"""const script = Object.assign(document.createElement("script"), {{src: "{library}"}});
        script.onload = () => {{ {draw} document.head.append(script) }};
        document.head.append(script)"""
    return Response(body=load if library else draw, headers=(("Content-Type", "text/javascript"),))
