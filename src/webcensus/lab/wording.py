"""What the lab's real sites say: small firms in their own words, drawn from a seeded vocabulary."""

import random
import re
from typing import NamedTuple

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
_SLOT = re.compile(r"\{(\w+)\}")


class Wording(NamedTuple):
    title: str
    sentences: list[str]


def wording_of(subject: str) -> Wording:
    """Draw a site's words with its subject as the seed, so that each subject always has the same ones."""
    draw = random.Random(subject)

    def word(slot: re.Match[str]) -> str:
        if slot[1] == "name":
            return "".join(draw.choices(SYLLABLES, k=3)).title()
        return draw.choice(_WORDS[slot[1]])

    chosen = draw.sample(_SENTENCES, draw.randint(3, 9))
    return Wording(_SLOT.sub(word, "{name} {trade}"), [_SLOT.sub(word, each) for each in chosen])
