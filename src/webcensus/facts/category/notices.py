"""Knowing a notice where no phrase has matched: by how little its page shows, and by a logistic regression.

No feature holds a word of a page, so the model fits every language of `notice_words.tsv`, and names no site.
"""

import re
from collections import Counter
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from webcensus.facts.category.categories import Category
from webcensus.facts.category.rulebook import UNSPACED
from webcensus.page.parsed import MAX_SEARCHED, VisibleContent
from webcensus.page.words import BIAS, Lexicon, at_least, logistic, replace_hosts, words_of
from webcensus.rulefiles import read_rows
from webcensus.www import without_www

MAX_OWN_LINKS = 15
_MAX_LINKS = 150
_ASCII = bytes(range(128))
_ASCII_SPACES = bytes(code for code in _ASCII if chr(code).isspace())
# Links that lead to no other page of the site. Ready-made searches are what parking pages are filled with.
_NO_PAGE = re.compile(r"\s*(?:$|#|/$|/#|mailto:|tel:|javascript:|[^?]*\?(?:q|query|keyword|search)=)")
_AUTHORITY = re.compile(r"\s*(?:[a-zA-Z]+:)?//([^/?#:]*)")


class PageSize(NamedTuple):
    """How much a page has to show. The less that is, the more its words say about the whole site."""

    letters: int
    own_links: int

    def within(self, letters: int, own_links: int) -> bool:
        return self.letters <= letters and self.own_links <= own_links


RICH = PageSize(MAX_SEARCHED + 1, 100)


def size_of(visible: VisibleContent, host: str) -> PageSize:
    if len(visible.links) > _MAX_LINKS:
        return RICH
    own = "." + without_www(host)
    pages = 0
    for link in dict.fromkeys(visible.links):
        # A registrar's links have the name in their query, so only their host counts.
        elsewhere = (found := _AUTHORITY.match(link)) and not f".{found[1].lower()}".endswith(own)
        if not (elsewhere or _NO_PAGE.match(link)):
            pages += 1
        if pages > MAX_OWN_LINKS:
            return RICH
    # Most texts are nearly all ASCII, which is counted as bytes at a fraction of the cost.
    data = visible.text.encode(errors="replace").translate(None, _ASCII_SPACES)
    beyond_ascii = data.translate(None, _ASCII)
    others = "".join(beyond_ascii.decode().split())
    letters = len(data) - len(beyond_ascii) + len(others)
    if letters > MAX_SEARCHED:
        return RICH
    # An ideograph says as much as three letters.
    return PageSize(letters + 2 * len(UNSPACED.findall(others)), pages)


WORDS_FILE = Path(__file__).with_name("notice_words.tsv")
MODEL_FILE = Path(__file__).with_name("notice_model.tsv")
EVIDENCE = "a small page that reads as a notice"
SURE_ENOUGH = 0.75
_MOST_LETTERS, _MOST_LINKS = 1500, 6
_FEW_WORDS = 20  # in a longer text, one word of a notice is chance
_LEXICON = Lexicon(WORDS_FILE)
_PHONE = re.compile(r"\d{3}\W{1,2}\d{2,3}\W\d{2,4}")
_RIGHTS = re.compile(r"rights reserved|privacy policy|cookie policy|skip to", re.IGNORECASE)
# A request's id or a hash is no text, although its letters may spell a short word such as "db".
_IDENTIFIER = re.compile(
    r"(?<![a-z0-9])(?:[0-9a-f]{8}(?:-?[0-9a-f]{4})*+|[a-z]*+(?:[0-9]++[a-z]++){2,}+[0-9]*+)(?![a-z0-9])"
)

# The concepts that speak for a category, and with how many votes.
_VOTES = {
    "domain": (Category.PARKED, 1),
    "sale": (Category.PARKED, 1),
    "registered": (Category.PARKED, 2),
    "hosting": (Category.DEFAULT, 1),
    "setup": (Category.DEFAULT, 2),
    "soon": (Category.CONSTRUCTION, 2),
    "works": (Category.CONSTRUCTION, 2),
    "suspended": (Category.SUSPENDED, 3),
    "absent": (Category.ERROR, 1),
    "fault": (Category.ERROR, 1),
    "code": (Category.ERROR, 1),
    "denied": (Category.BLOCKED, 1),
    "wall": (Category.BLOCKED, 2),
    "country": (Category.BLOCKED, 2),
    "onward": (Category.REDIRECT, 2),
}
_OF_NOTICES = frozenset({*_VOTES, "site", "temporary", "ticket", "sorry", "keeper", "later", "no"})
# A garage has parking and a builder has works. Beyond a caption, a notice also speaks of the site or of its state.
_OF_TRADES = frozenset({"sale", "registered", "works", "wall", "country", "setup", "no"})
_CAPTION = 5  # words
_DENSE = 0.2  # the share of a notice's words that makes up for it
# Real sites use each of these too, so it is their number that tells, and they get no weights of their own.
_ONLY_COUNTED = _OF_NOTICES - {"domain", "hosting", "setup", "soon", "site", "sorry", "keeper"}

Weights = Mapping[str, float]


class NoticeFeatures(NamedTuple):
    features: set[str]
    words: dict[str, list[str]]
    """For each concept with a vote, the page's words that have it."""


def as_notice(visible: VisibleContent, size: PageSize, host: str) -> tuple[Category, str] | None:
    """The category and its evidence."""
    page = describe(visible, size, host)
    if page is None or (chance := chance_of(page.features, shipped_weights())) < SURE_ENOUGH:
        return None
    votes: Counter[Category] = Counter()
    for concept, words in page.words.items():
        category, weight = _VOTES[concept]
        votes[category] += weight * min(len(words), 3)
    shown = list(dict.fromkeys(word for words in page.words.values() for word in words))[:6]
    [(category, _)] = votes.most_common(1)
    return category, f"{EVIDENCE} ({chance:.0%}): {', '.join(shown)}"


def describe(visible: VisibleContent, size: PageSize, host: str) -> NoticeFeatures | None:
    """None for a page that is too large to be a notice, has no word of one, or is an application's shell."""
    if not size.within(_MOST_LETTERS, _MOST_LINKS) or (not size.letters and len(visible.scripts) > 1):
        return None
    name = without_www(host)
    own = "".join(words_of(name.partition(".")[0]))
    top = _wording(" ".join([visible.title, *visible.headings]), own)
    text = _wording(" ".join(visible.text.split()), own)
    found: dict[str, list[str]] = {}
    for word in dict.fromkeys([*top, *text]):
        for concept in sorted(_LEXICON.of_word(word)):
            found.setdefault(concept, []).append(word)
    voting = {concept: words for concept, words in found.items() if concept in _VOTES}
    if len({word for words in voting.values() for word in words}) < (1 if len(text) <= _FEW_WORDS else 2):
        return None
    if len(text) > _CAPTION and found.keys().isdisjoint(_OF_NOTICES - _OF_TRADES):
        return None
    telling = sum(not _OF_NOTICES.isdisjoint(_LEXICON.of_word(word)) for word in (*top, *text))
    if len(text) > _FEW_WORDS and voting.keys() <= _OF_TRADES and telling < _DENSE * len(top + text):
        return None
    signs = {
        "no_title": not visible.title,
        "name_in_title": name in visible.title.lower(),
        "name_in_text": name in visible.text.lower().replace(f"@{name}", ""),
        "label_in_title": own in "".join(words_of(replace_hosts(visible.title.lower(), " "))),
        "telling_title": any(not _VOTES.keys().isdisjoint(_LEXICON.of_word(word)) for word in top),
        "own_title": bool(top) and all(_OF_NOTICES.isdisjoint(_LEXICON.of_word(word)) for word in top),
        "phone": bool(_PHONE.search(visible.text)),
    }
    features = {*found.keys() - _ONLY_COUNTED, *(sign for sign, holds in signs.items() if holds)}
    if "own_title" in features and "address" in found:
        features.add("business_card")
    features |= at_least("concepts", len(found.keys() & _OF_NOTICES), (2, 3, 4, 6))
    features |= at_least("votes", len(voting), (2, 3))
    features |= at_least("telling_percent", 100 * telling // len(top + text), (8, 15, 25, 40))
    features |= at_least("trade_words", len(found.get("trade", ())), (2, 4))
    features |= at_least("letters", size.letters, (1, 250, 600, 1000))
    features |= at_least("own_links", size.own_links, (1, 2, 4))
    features |= at_least("elements", visible.elements, (20, 60, 150))
    features |= at_least("scripts", len(visible.scripts), (4, 10))
    return NoticeFeatures(features, voting)


def _wording(text: str, own_label: str) -> list[str]:
    """The words that may tell. Those of the host's name do not, since a firm may be called Acme Construction."""
    text = _RIGHTS.sub(" ", _IDENTIFIER.sub(" ", replace_hosts(text.lower(), " ")))
    return [word for word in words_of(text) if len(word) < 4 or word not in own_label]


def chance_of(features: set[str], weights: Weights) -> float:
    return logistic(weights.get(name, 0.0) for name in features | {BIAS})


@cache
def shipped_weights() -> Weights:
    return {row["feature"]: float(row["weight"]) for row in read_rows(MODEL_FILE)}
