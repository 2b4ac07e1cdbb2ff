"""The fact `parking`: whether a parked name has expired, is for sale, shows advertising or is merely held."""

from enum import StrEnum
from pathlib import Path

from webcensus.facts.category.categories import Category
from webcensus.facts.category.read import Page
from webcensus.facts.category.rulebook import (
    MARKERS,
    WORDING,
    MarkerPlace,
    markers_in,
    phrases_in,
    plain_words,
)
from webcensus.facts.core.fact import fact, ruled_by, with_labels
from webcensus.facts.core.observation import Observation
from webcensus.page.words import without_accents
from webcensus.rulefiles import Row, RuleFile, choice, compiled, required

_READ = 100_000  # characters of a page's text, and bytes of its code


class Parking(StrEnum):
    """Of those that a page has signs of, the first counts: most pages that offer a name also show advertising."""

    EXPIRED = "expired"
    FOR_SALE = "for_sale"
    ADVERTISING = "advertising"
    HOLDING = "holding"


def _signs(row: Row) -> tuple[Parking, list[str]]:
    signs = [sign.strip() for sign in without_accents(required(row, "signs").lower()).split("|")]
    if "" in signs:
        raise ValueError("one of its signs is empty")
    return choice(row, "kind", [kind for kind in Parking if kind is not Parking.HOLDING]), signs


PARKING_KINDS = RuleFile(Path(__file__).with_name("parking_kinds.tsv"), _signs)


@compiled
def parking_signs() -> list[tuple[Parking, list[str]]]:
    """In the order in which they count."""
    return sorted(PARKING_KINDS.rules(), key=lambda rule: list(Parking).index(rule[0]))


@ruled_by(PARKING_KINDS, WORDING, MARKERS)
@with_labels(
    parking={kind: kind.replace("_", " ").capitalize() for kind in Parking} | {"(none)": "Not parked"}
)
@fact(needs="page", label="Kind of parking", none="(none)", version="1")
def parking(site: Observation) -> str | None:
    """What the page itself shows. Only the whole survey says which names are parked: see `store/derived.py`."""
    found = "\n".join(_rules_met(page) for page in site.pages if page.category is Category.PARKED)
    if not found:
        return None
    return next((kind.value for kind, signs in parking_signs() if any(sign in found for sign in signs)), None)


def _rules_met(page: Page) -> str:
    """All its phrases and markers of parking. Its other words do not count, since a registrar's menu sells too."""
    words = plain_words(f"{page.visible.title}\n{page.visible.text[:_READ]}")
    code = page.response[0][:_READ].lower().decode("latin-1")
    phrases = [phrase.text for phrase in phrases_in(words) if phrase.category is Category.PARKED]
    marks = [mark for mark, category in markers_in(MarkerPlace.CODE, code) if category is Category.PARKED]
    return "\n".join([page.evidence, *phrases, *marks])
