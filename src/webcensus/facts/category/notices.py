"""Knowing a notice where no phrase has matched: by how little its page shows, and by a logistic regression.

No feature holds a word of a page, so the model fits every language of `notice_words.tsv`, and names no site.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from webcensus.facts.category.categories import Category
from webcensus.facts.category.rulebook import UNSPACED
from webcensus.facts.sieve import Strings
from webcensus.names.clean import registrable_domain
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
    name = without_www(host)
    pages = 0
    for link in dict.fromkeys(visible.links):
        if not (_NO_PAGE.match(link) or ("//" in link and _other_host(link, name))):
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


def _other_host(link: str, name: str) -> str | None:
    """A registrar's links have the name in their query, so only their host counts."""
    found = _AUTHORITY.match(link)
    return found[1] if found and not f".{found[1].lower()}".endswith(f".{name}") else None


WORDS_FILE = Path(__file__).with_name("notice_words.tsv")
MODEL_FILE = Path(__file__).with_name("notice_model.tsv")
EVIDENCE = "a small page that reads as a notice"
SURE_ENOUGH = 0.5
# A larger page is read only if its title or heading is like a notice's.
_SMALL, _LARGEST = PageSize(1500, 6), PageSize(4000, MAX_OWN_LINKS)
_SHELL_LETTERS = 60
_MENU = 3  # links to other pages of the site
_READ = 1500  # characters
_LEXICON = Lexicon(WORDS_FILE)
_PHONE = re.compile(r"\d\d\d\W{1,2}\d{2,3}\W\d{2,4}")
_MAIL = re.compile(r"@[\w.-]+")
_SENTENCE_END = re.compile(r"[\n|!?•·｜。！]|\s[-–—]\s|\.\s")
# A request's id or a hash is no text, although its letters may spell a short word such as "db".
_IDENTIFIER = re.compile(
    r"(?<![a-z0-9])(?:[0-9a-f]{8}(?:-?[0-9a-f]{4})*+|[a-z]*+(?:[0-9]++[a-z]++){2,}+[0-9]*+)(?![a-z0-9])"
)
_MAY_BE_IDENTIFIER = re.compile("[0-9a-f](?:[0-9a-f]{7}|(?<=[0-9])[a-z])")  # a far quicker search

# The concepts that speak for a category, and with how many votes.
_VOTES = {
    "domain": (Category.PARKED, 1.5),
    "sale": (Category.PARKED, 1),
    "registered": (Category.PARKED, 2),
    "hosting": (Category.DEFAULT, 1),
    "setup": (Category.DEFAULT, 2),
    "done": (Category.DEFAULT, 2),
    "soon": (Category.CONSTRUCTION, 2),
    "works": (Category.CONSTRUCTION, 2),
    "suspended": (Category.SUSPENDED, 3),
    "closed": (Category.SUSPENDED, 1),
    "absent": (Category.ERROR, 1),
    "fault": (Category.ERROR, 2),
    "code": (Category.ERROR, 1),
    "denied": (Category.BLOCKED, 1),
    "wall": (Category.BLOCKED, 2),
    "country": (Category.BLOCKED, 2),
    "onward": (Category.REDIRECT, 2),
}
_OF_NOTICES = frozenset({*_VOTES, "site", "shop", "temporary", "ticket", "sorry", "keeper", "later", "no"})
# A garage has parking and a builder has works. A notice says such things of the site itself.
_DOWN = frozenset({"works", "suspended", "absent", "closed", "fault"})
_SAID_OF = {
    "domain": _DOWN | {"sale", "registered", "setup", "done", "soon"},
    "site": _DOWN | {"registered", "setup", "done", "soon", "new"},
    "hosting": _DOWN | {"setup", "done"},
    "shop": _DOWN,
    "here": frozenset({"soon"}),
}
_SENTENCE = 25  # words; a longer one is a menu
# Real sites use each of the others too, so it is their number that tells, and they get no weights of their own.
_WEIGHED = frozenset(
    {"domain", "hosting", "setup", "soon", "works", "site", "sorry", "keeper", "later", "temporary"}
    | {"suspended", "trade", "address", "login", "browser"}
)
# Whatever a page's language, those who make its files and its hoster's URLs name them in English.
_IN_CODE = {
    "soon": ("comingsoon", "coming-soon", "coming_soon", "countdown"),
    "works": ("underconstruction", "under-construction", "under_construction", "maintenance"),
    "registered": ("parked", "parking-page", "/parking"),
    "suspended": ("suspended",),
    "setup": ("defaultpage", "default-page", "default_page", "/placeholder/"),
}
_CONCEPTS_IN_CODE = {sign: concept for concept, signs in _IN_CODE.items() for sign in signs}
_SIGNS_IN_CODE = Strings(_CONCEPTS_IN_CODE)
_HOSTER = re.compile(
    r"host|dom[ae]i?n|serv[eu]r|cloud|panel|whois|regist(?:r[ao]|er\.)|\bnic\.|dns|\bvps|webmail"
)
_SOCIAL = re.compile(
    r"tel:|\b(?:facebook|instagram|linkedin|twitter|youtube|tiktok|whatsapp|vk|x|wa|t|goo)\.(?:com|me|gl)\b|/maps"
)

Weights = Mapping[str, float]


class NoticeFeatures(NamedTuple):
    features: set[str]
    words: dict[str, list[str]]
    """For each concept with a vote, the page's words that have it."""


def as_notice(visible: VisibleContent, size: PageSize, host: str, body: bytes) -> tuple[Category, str] | None:
    """The category and its evidence."""
    page = describe(visible, size, host, body)
    if page is None or (chance := chance_of(page.features, shipped_weights())) < SURE_ENOUGH:
        return None
    votes = defaultdict(float, {Category.DEFAULT: 0.0})
    for concept, words in page.words.items():
        category, weight = _VOTES[concept]
        votes[category] += weight * min(len(words), 3)
    shown = list(dict.fromkeys(word.replace("_", " ") for words in page.words.values() for word in words))
    category = max(votes, key=votes.__getitem__)
    return category, f"{EVIDENCE} ({chance:.0%}): {', '.join(shown[:6]) or 'by its shape and links'}"


def describe(visible: VisibleContent, size: PageSize, host: str, body: bytes) -> NoticeFeatures | None:
    """None for a page that is too large to be a notice, has no sign of one, or is an application's shell."""
    if not size.within(*_LARGEST) or _is_shell(visible, size):
        return None
    name = without_www(host)
    own = "".join(words_of(name.partition(".")[0]))
    title = _sentences(visible.title, own)
    top = title + _sentences("\n".join(visible.headings), own)
    top_words = [word for sentence in top for word in sentence]
    is_named = name in visible.title.lower()
    if not (size.within(*_SMALL) or is_named or _have(top_words, _VOTES)):
        return None
    sentences = top + _sentences(visible.text[:_READ], own)
    words = [word for sentence in sentences for word in sentence]
    found: dict[str, list[str]] = {}
    for word in filter(_LEXICON.of_word, dict.fromkeys(words)):
        for concept in sorted(_LEXICON.of_word(word)):
            found.setdefault(concept, []).append(word)
    code = code_of(body)
    voting = {concept: words for concept, words in found.items() if concept in _VOTES}
    spoken = len(voting)
    in_code = [
        (_CONCEPTS_IN_CODE[sign], sign)
        for sign in _SIGNS_IN_CODE.found_in(code)
        if code.count(sign) > code.count(f" {sign}")  # after a space it is prose
    ]
    # "Not available. Is it yours? Call us."
    if found.keys() >= {"absent", "keeper"} and "domain" not in found:
        voting.setdefault("suspended", []).extend(voting.pop("absent"))
    for concept, sign in in_code:
        voting.setdefault(concept, []).append(sign.strip("/"))
    # A web agency and a wine estate have a notice's words. Few notices but a server's own come with a menu.
    is_servers = "setup" in found or _have(top_words, {"done"})
    if size.own_links >= _MENU and not (
        is_servers or is_named or in_code or any(map(_is_of_the_site, title))
    ):
        return None
    signs = _link_signs(visible, name, code)
    distinct = set(map(tuple, sentences))
    of_the_site = sum(map(_is_of_the_site, distinct))
    if not (voting or of_the_site or signs["hoster_link"]):
        return None
    signs |= {
        "notice_in_code": bool(in_code),
        "noindex": "noindex" in code,
        "no_title": not visible.title,
        "name_in_title": is_named,
        "name_in_text": name in visible.text.lower().replace(f"@{name}", ""),
        "label_in_title": own in "".join(words_of(replace_hosts(visible.title.lower(), " "))),
        "telling_title": _have(top_words, _VOTES),
        "title_is_notice": any(_is_notice(sentence) for sentence in top),
        "title_of_the_site": any(_is_of_the_site(sentence) for sentence in top),
        "own_title": bool(top_words) and not _have(top_words, _OF_NOTICES),
        "phone": bool(_PHONE.search(visible.text)),
    }
    features = {*found.keys() & _WEIGHED, *(sign for sign, holds in signs.items() if holds)}
    if "own_title" in features and "address" in found:
        features.add("business_card")
    features |= at_least("of_the_site", of_the_site, (1, 2))
    features |= at_least("concepts", len(found.keys() & _OF_NOTICES), (2, 3, 4, 6))
    features |= at_least("votes", spoken, (1, 2, 3))
    features |= at_least("telling_percent", 100 * _telling(words) // max(len(words), 1), (8, 15, 25, 40))
    features |= at_least("trade_words", len(found.get("trade", ())), (2,))
    features |= at_least("letters", size.letters, (1, 250, 600, 1000, 1500))
    features |= at_least("own_links", size.own_links, (1, 2, 4, 7))
    features |= at_least("elements", visible.elements, (20, 60, 150))
    features |= at_least("scripts", len(visible.scripts), (4, 10))
    return NoticeFeatures(features, voting)


def _is_shell(visible: VisibleContent, size: PageSize) -> bool:
    """All that it says is that it is loading."""
    return len(visible.scripts) > (1 if not size.letters else 9) and size.letters <= _SHELL_LETTERS


def code_of(body: bytes) -> str:
    """Both ends of a page's source, in lower case."""
    return (body if len(body) <= 16_000 else body[:12_000] + body[-4000:]).lower().decode("latin-1")


def _link_signs(visible: VisibleContent, name: str, code: str) -> dict[str, bool]:
    """A hoster's page links to the hoster, has its files from there, and bears the hoster's name."""
    links = [link.lower() for link in (*visible.links, *(() if visible.text else visible.media))]
    away = {link: host for link in links if (host := _other_host(link, name)) and not _SOCIAL.search(link)}
    domains = Counter(map(registrable_domain, away.values()))
    provider = max(domains, key=domains.__getitem__, default="")
    label = provider.partition(".")[0].replace("-", "")
    return {
        "hoster_link": any(_HOSTER.search(link.replace(name, "")) for link in away),
        "name_in_link": any(name in link for link in away),
        "provider_links": domains[provider] >= 2,
        "provider_files": bool(provider) and code.count(provider) > sum(provider in link for link in links),
        "provider_in_title": len(label) > 3 and label in "".join(words_of(visible.title)),
        "contact_link": any(_SOCIAL.search(link) or link.endswith(f"@{name}") for link in links),
    }


def _sentences(text: str, own_label: str) -> list[list[str]]:
    """The words that may tell. Those of the host's name do not, since a firm may be called Acme Construction."""
    text = replace_hosts(_MAIL.sub(" ", text.lower()), " www ")
    if _MAY_BE_IDENTIFIER.search(text):
        text = _IDENTIFIER.sub(" ", text)
    return [
        [word for word in _LEXICON.terms(sentence) if len(word) < 4 or word not in own_label]
        for sentence in _SENTENCE_END.split(text)
        if sentence
    ]


def _have(words: Sequence[str], concepts: Collection[str]) -> bool:
    return not _concepts(words).isdisjoint(concepts)


def _concepts(words: Sequence[str]) -> set[str]:
    return set().union(*map(_LEXICON.of_word, words))


def _telling(words: Sequence[str]) -> int:
    return len(words) - sum(map(_OF_NOTICES.isdisjoint, map(_LEXICON.of_word, words)))


def _is_of_the_site(sentence: Sequence[str]) -> bool:
    concepts = _concepts(sentence) if len(sentence) <= _SENTENCE else set()
    return any(concepts & _SAID_OF[subject] for subject in concepts & _SAID_OF.keys())


def _is_notice(sentence: Sequence[str]) -> bool:
    return _have(sentence, _VOTES) and 2 * _telling(sentence) >= len(sentence)


def chance_of(features: set[str], weights: Weights) -> float:
    return logistic(weights.get(name, 0.0) for name in features | {BIAS})


@cache
def shipped_weights() -> Weights:
    return {row["feature"]: float(row["weight"]) for row in read_rows(MODEL_FILE)}
