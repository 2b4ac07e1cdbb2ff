"""The rule files of the categories: phrases, markers, parking services and labelled templates."""

import hashlib
import html
import re
from collections.abc import Iterator, Sequence
from enum import StrEnum
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from webcensus.facts.category.categories import Category
from webcensus.facts.sieve import Strings
from webcensus.names.clean import clean_name
from webcensus.page.words import joined_words, replace_hosts, without_accents
from webcensus.rulefiles import Row, RuleFile, choice, compiled, required

if TYPE_CHECKING:
    from webcensus.facts.category.read import Page

UNSPACED = re.compile(r"[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
# Many Chinese notices end in the sign for "under way", which also begins words such as "centre" and "China".
_CONTINUED = {"中": tuple("心国國文小学學医醫介")}
_WORD = re.compile(r"[^\W_]+")
_CHOICE = re.compile(r"\(([^()]*)\)")
MAX_CHOICES, MAX_SPELLINGS = 50, 10_000

# Where one place says two things: a parked page may be "coming soon", and a wall says "access denied".
PRECEDENCE = (
    Category.BLOCKED,
    Category.SUSPENDED,
    Category.PARKED,
    Category.DEFAULT,
    Category.CONSTRUCTION,
    Category.ERROR,
    Category.REDIRECT,
)
_MARKED = (*PRECEDENCE, Category.LISTING, Category.BLANK)


class Strength(StrEnum):
    SURE = "sure"  # speaks of the site or the domain itself
    HINT = "hint"  # real sites say it too, of other things
    SAMPLE = "sample"  # is in the sample content of a fresh installation, which comes with menus
    WHOLE = "whole"  # tells only as all of a title or heading


class MarkerPlace(StrEnum):
    HEADER = "header"
    URL = "url"
    TITLE = "title"
    CODE = "code"
    STUB = "stub"  # the code of a page that is nothing but a few scripts. Real pages embed these too.
    REFUSAL = "refusal"  # the code of a page whose status refuses us


class Phrase(NamedTuple):
    text: str
    category: Category
    strength: Strength
    built_in: bool = True


def plain_words(text: str) -> str:
    """Lower-case words without accents, one space apart, and `hostname` for any host's name. Phrases are so too."""
    return joined_words(replace_hosts(without_accents(text.lower()).replace("ё", "е"), " hostname "), _WORD)


def phrases_in(words: str) -> list[Phrase]:
    """The phrases that occur in `plain_words`. The cost is in the words, not in the number of rules."""
    index = _phrase_index()
    split = words.split()
    found = []
    if openings := list(filter(index.__contains__, chain(split, pairwise(split)))):
        padded = f" {words} "
        for opening in dict.fromkeys(openings):
            found += [phrase for phrase in index[opening] if f" {phrase.text} " in padded]
    if not words.isascii():
        for letter in dict.fromkeys(UNSPACED.findall(words)):
            found += [phrase for phrase in index.get(letter, ()) if _stands_in(words, phrase.text)]
    return found


def _stands_in(words: str, phrase: str) -> bool:
    """In a script without spaces. The phrase's last sign must not be the first of the next word."""
    return phrase in words and any(
        not rest.startswith(_CONTINUED.get(phrase[-1], ())) for rest in words.split(phrase)[1:]
    )


def _phrases(row: Row) -> list[Phrase]:
    category = choice(row, "category", PRECEDENCE)
    strength = choice(row, "strength", Strength, Strength.SURE)
    spellings = list(islice(_spellings(required(row, "phrase")), MAX_SPELLINGS + 1))
    if len(spellings) > MAX_SPELLINGS:
        raise ValueError(f"its choices make more than {MAX_SPELLINGS:,} phrases: split it into several rows")
    texts = dict.fromkeys(map(plain_words, spellings))
    if "" in texts:
        raise ValueError("the phrase, or one of its choices, has no words")
    if "hostname" in texts:
        raise ValueError(
            "in a phrase a host name stands for any host: to match one provider, use markers.tsv"
        )
    return [Phrase(text, category, strength) for text in texts]


def _marker(row: Row) -> tuple[MarkerPlace, str, Category]:
    place = choice(row, "place", MarkerPlace)
    return place, required(row, "marker").lower(), choice(row, "category", _MARKED)


WORDING = RuleFile(Path(__file__).with_name("wording.tsv"), _phrases)
MARKERS = RuleFile(Path(__file__).with_name("markers.tsv"), _marker)


@compiled
def markers() -> dict[MarkerPlace, list[tuple[str, Category]]]:
    rules = MARKERS.rules()
    return {
        place: [(marker, category) for where, marker, category in rules if where is place]
        for place in MarkerPlace
    }


def markers_in(place: MarkerPlace, text: str) -> list[tuple[str, Category]]:
    """`text` is in lower case."""
    found = _marker_strings()[place].found_in(text)
    return [row for row in markers()[place] if row[0] in found] if found else []


@compiled
def _marker_strings() -> dict[MarkerPlace, Strings]:
    return {place: Strings(marker for marker, _ in rows) for place, rows in markers().items()}


@compiled
def _phrase_index() -> dict[Sequence[str], list[Phrase]]:
    """Phrases by their first two words, or by their first letter in a script that has no spaces."""
    index: dict[Sequence[str], list[Phrase]] = {}
    own = len(WORDING.own_rows())
    for place, phrases in enumerate(WORDING.rules()):
        for phrase in phrases:
            first, *rest = phrase.text.split()
            opening: Sequence[str] = (first, rest[0]) if rest else first
            if UNSPACED.match(first):
                opening = first[0]
            index.setdefault(opening, []).append(phrase._replace(built_in=False) if place < own else phrase)
    return index


def _spellings(pattern: str) -> Iterator[str]:
    """`a (b|c|)` stands for `a b`, `a c` and `a`."""
    if found := _CHOICE.search(pattern):
        if pattern.count("(") > MAX_CHOICES:
            raise ValueError(f"the phrase has more than {MAX_CHOICES} choices: split it into several rows")
        for option in found[1].split("|"):
            yield from _spellings(pattern[: found.start()] + option + pattern[found.end() :])
    elif re.search(r"[()|]", pattern):
        raise ValueError("a bracket or a | stands alone: write a choice as in (is|was) parked")
    else:
        yield pattern


# The parking services and domain marketplaces that a name can be delegated to, or can redirect to.


class Sign(StrEnum):
    DNS = "dns"  # the name's name server, or its CNAME, is this host or one under it
    REDIRECT = "redirect"  # its redirects lead to this host or one under it


def _service(row: Row) -> tuple[Sign, str, str]:
    host, _, path = re.sub("^https?://", "", row["host"].lower()).partition("/")
    return choice(row, "sign", Sign), clean_name(host), path


PARKING = RuleFile(Path(__file__).with_name("parking.tsv"), _service)


def parking_dns() -> list[str]:
    return [host for sign, host, _ in PARKING.rules() if sign is Sign.DNS]


DELEGATED = "it is delegated to {}, which parks or sells names"


def parking_service(servers: Sequence[str], domain: str) -> str | None:
    """The service that has one of a name's name servers or CNAMEs, unless `domain` is the service's own."""
    known = (service for service in parking_dns() if not f".{service}".endswith(f".{domain}"))
    return min(
        (service for service in known for server in servers if f".{server}".endswith(f".{service}")),
        default=None,
    )


def marketplace_at(url: str) -> str | None:
    """The service that a URL belongs to. A service that also does other things is known by a part of the path."""
    parts = urlsplit(url.lower())
    labels = (parts.hostname or "").split(".")
    for host in (".".join(labels[at:]) for at in range(len(labels) - 1)):
        if any(path in f"{parts.path}?{parts.query}" for path in _redirect_targets().get(host, ())):
            return host
    return None


@compiled
def _redirect_targets() -> dict[str, list[str]]:
    targets: dict[str, list[str]] = {}
    for sign, host, path in PARKING.rules():
        if sign is Sign.REDIRECT:
            targets.setdefault(host, []).append(path)
    return targets


# A page's template, which is the page without its host's name, and the categories that a person gave templates.

LABELLED = "a person labelled its template"
COLUMNS = ("template", "category", "note")
# The letter in front keeps a spreadsheet from taking a template for a number.
_TEMPLATE = re.compile("t[0-9a-f]{16}")


def template_of(pages: Sequence["Page"]) -> str:
    """Of a front page, followed by the pages in its frames."""
    parts = (page.structure.encode() + page.wording.template() for page in pages)
    return "t" + hashlib.blake2b(b"\n".join(parts), digest_size=8).hexdigest()


def _label(row: Row) -> tuple[str, Category]:
    if not _TEMPLATE.fullmatch(template := row["template"].lower()):
        raise ValueError(f"{row['template']!r} is no template: take one from the column template of hosts")
    return template, choice(row, "category", Category)


TEMPLATES = RuleFile(Path(__file__).with_name("templates.tsv"), _label)


@compiled
def template_labels() -> dict[str, Category]:
    """Where a template has two rows, the first counts."""
    return dict(reversed(TEMPLATES.rules()))


# What a CDN or a firewall says in a response of its own: that it refuses us, or that the site behind it is broken.

BROKEN_ORIGIN = "says that the site behind it is broken or not set up"
_MEANINGS = {
    Category.BLOCKED: "refuses us",
    Category.ERROR: BROKEN_ORIGIN,
    Category.SUSPENDED: "says that the site behind it is suspended",
}
_READ = 32_000  # bytes of the body


class GatewayRule(NamedTuple):
    category: Category
    provider: str
    status: re.Pattern[str]
    sender: re.Pattern[str]  # shows that the response came through this provider
    says: re.Pattern[str]  # shows that it is the provider's own, and not one that it passes on

    @property
    def evidence(self) -> str:
        return f"{self.provider} {_MEANINGS[self.category]}"


def _rule(row: Row) -> GatewayRule:
    patterns = (required(row, "status"), required(row, "sender"), row["says"])
    return GatewayRule(
        choice(row, "category", _MEANINGS),
        required(row, "provider"),
        *(re.compile(pattern, re.IGNORECASE | re.MULTILINE) for pattern in patterns),
    )


GATEWAYS = RuleFile(Path(__file__).with_name("gateways.tsv"), _rule)
_rules = compiled(GATEWAYS.rules)


def gateway_rule(status: int, headers: Sequence[tuple[str, str]], body: bytes) -> GatewayRule | None:
    """The first rule that a response meets."""
    if status < 400:
        return None
    lines = [f"{name}: {value}" for name, value in headers]
    text = "\n".join([*lines, html.unescape(body[:_READ].decode(errors="replace"))])
    for rule in _rules():
        if rule.status.fullmatch(str(status)) and rule.sender.search(text) and rule.says.search(text):
            return rule
    return None
