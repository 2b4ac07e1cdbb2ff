"""The fact `technologies`: finding those of a site by all rules at once."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import NamedTuple

from webcensus.facts.category.read import Page
from webcensus.facts.core.fact import fact, ruled_by, titled, with_labels
from webcensus.facts.core.observation import Headers, Observation
from webcensus.facts.technologies import sieve
from webcensus.facts.technologies.rules import (
    RELATIONS,
    SURE,
    TECHNOLOGIES,
    RulePlace,
    TechnologyKind,
    TechnologyRule,
    regex,
    rules_in_force,
)
from webcensus.facts.technologies.sieve import Hit, Sieve, longest_match
from webcensus.page.parsed import parse
from webcensus.page.tree import Tree
from webcensus.rulefiles import compiled

IN_BODY = (RulePlace.MARKUP, RulePlace.ELEMENT, RulePlace.CODE, RulePlace.TEXT)

# A pattern is tried on short texts only, so that no page can make it slow.
_LONGEST, _REACH, _MARGIN, _MOST_TRIES = 1000, 700, 20, 40
_COOKIE = re.compile(r"([^=;]*)=?([^;]*)")
_LEAST_CONFIDENCE = 50
_VERSION = re.compile(r"\w[\w.+-]{0,19}(?<![.-])", re.ASCII)
_GROUP, _CHOICE = re.compile(r"\\(\d)"), re.compile(r"\\(\d)\?([^:]*):(.*)")
_RANKS = {place: rank for rank, place in enumerate(RulePlace)}


class Places:
    """The texts of one page in which a rule may find its sign."""

    def __init__(self, page: Page, headers: Headers | None = None) -> None:
        self._page = page
        self.body, self._url, self._fields = page.response
        lines = [] if headers is None else [line.partition(": ")[::2] for line in headers.text.split("\n")]
        cookies = (_COOKIE.match(value) for name, value in lines if name == "set-cookie")
        self._named = {
            RulePlace.META: page.marks.metas,
            RulePlace.HEADER: lines,
            RulePlace.COOKIE: [(cookie[1].strip().lower(), cookie[2]) for cookie in cookies if cookie],
        }
        self._urls = {
            RulePlace.SCRIPT: page.marks.scripts,
            RulePlace.FILE: [*page.marks.scripts, *page.marks.sheets],
            RulePlace.URL: [self._url],
        }

    def outline(self) -> bytes:
        """All but the body, for the sieve."""
        named = map(": ".join, (*self._named[RulePlace.META], *self._named[RulePlace.HEADER]))
        return "\n".join([*named, *self._urls[RulePlace.FILE], self._url]).encode(errors="replace")

    def texts(self, rule: TechnologyRule, hits: Sequence[Hit]) -> Iterator[str]:
        """Those that the rule's pattern is to be tried on."""
        if rule.place in self._named:
            has_star = "*" in rule.key
            for key, value in self._named[rule.place]:
                if key == rule.key or (has_star and fnmatchcase(key, rule.key)):
                    yield value[:_LONGEST]
        elif rule.place in self._urls:
            needles = [needle.decode() for needle, _ in hits] or [""]
            for url, lowered in self._lowered_urls[rule.place]:
                for needle in needles:
                    if needle in lowered:
                        yield url[:_LONGEST]
                        break
        elif rule.place is RulePlace.ELEMENT:
            for value in self._tree.values(rule.key, rule.attribute, with_text=bool(rule.pattern)):
                if len(value) <= _LONGEST:
                    yield value
                else:
                    yield from _around(value.encode(errors="replace").lower(), hits)
        elif rule.place is RulePlace.MARKUP:
            reach = min(_REACH, longest_match(rule.pattern) + _MARGIN)
            yield from (_window(self.body, end, reach) for _, end in hits)
            yield from _around(self._lowered_body, hits, reach)
        else:
            yield from _around(self._code if rule.place is RulePlace.CODE else self._text, hits)

    @cached_property
    def _lowered_urls(self) -> dict[RulePlace, list[tuple[str, str]]]:
        return {place: [(url, url.lower()) for url in urls] for place, urls in self._urls.items()}

    @cached_property
    def _lowered_body(self) -> bytes:
        return self.body.lower()

    @cached_property
    def _tree(self) -> Tree:
        """The visit's own tree has lost its scripts. No built-in rule needs this second parse."""
        return parse(self.body, self._url, self._fields).tree

    @cached_property
    def _code(self) -> bytes:
        return "\n".join(self._tree.values("script", "", with_text=True)).encode(errors="replace").lower()

    @cached_property
    def _text(self) -> bytes:
        return self._page.visible.text.encode(errors="replace").lower()


def _around(text: bytes, hits: Sequence[Hit], reach: int = _REACH) -> Iterator[str]:
    """A short text whole. Of a long one, in lower case, the parts around the needles, or else its start."""
    if len(text) <= 2 * _REACH or not hits:
        yield _window(text, _REACH, _REACH)
        return
    for needle, _ in hits:
        at = text.find(needle)
        for _ in range(_MOST_TRIES):
            if at < 0:
                break
            yield _window(text, at + len(needle), reach)
            at = text.find(needle, at + len(needle))


def _window(text: bytes, middle: int, reach: int) -> str:
    return text[max(0, middle - reach) : middle + reach].decode(errors="replace")


@dataclass(slots=True)
class Finding:
    name: str
    kind: TechnologyKind
    evidence: str
    rank: int
    """The lower, the surer its sign."""
    version: str | None = None
    confidence: int = 0


class Matcher:
    def __init__(self, rules: Sequence[TechnologyRule]) -> None:
        self._rules = sorted(rules, key=lambda rule: (rule.is_converted, _RANKS[rule.place]))
        self._kinds: dict[str, TechnologyKind] = {}
        self._related = {place: defaultdict[str, list[TechnologyRule]](list) for place in RELATIONS}
        in_body: dict[int, sieve.Needles] = {}
        in_outline: dict[int, sieve.Needles] = {}
        for number, rule in enumerate(self._rules):
            if rule.kind is not TechnologyKind.OTHER:
                self._kinds.setdefault(rule.name, rule.kind)
            if rule.place in RELATIONS:
                self._related[rule.place][rule.name].append(rule)
            elif rule.place in IN_BODY:
                in_body[number] = _needles(rule)
            else:
                in_outline[number] = _needles(rule)
        self._body_sieve, self._outline_sieve = Sieve(in_body), Sieve(in_outline)

    def find(self, pages: Iterable[Places]) -> list[Finding]:
        """The surest first."""
        found: dict[str, Finding] = {}
        for page in pages:
            hits = self._outline_sieve.hits(page.outline()) | self._body_sieve.hits(page.body)
            for number in sorted(hits):
                rule = self._rules[number]
                known = found.get(rule.name)
                if known and known.confidence >= SURE and (known.version or not _gives_version(rule)):
                    continue
                pattern = regex(rule.pattern)
                if match := next(filter(None, map(pattern.search, page.texts(rule, hits[number]))), None):
                    if known is None:
                        known = found[rule.name] = self._finding(rule.name, _evidence(rule, match), number)
                    known.version = known.version or _version(rule, match)
                    known.confidence += rule.confidence
        sure = {name: finding for name, finding in found.items() if finding.confidence >= _LEAST_CONFIDENCE}
        return sorted(self._settled(sure), key=lambda finding: (finding.rank, finding.name))

    def _finding(self, name: str, evidence: str, rank: int) -> Finding:
        return Finding(name, self._kinds.get(name, TechnologyKind.OTHER), evidence, rank)

    def _settled(self, signed: dict[str, Finding]) -> list[Finding]:
        """With what the findings imply, and without those that lack what they require or that another excludes."""
        requires = self._related[RulePlace.REQUIRES]
        found: dict[str, Finding] = {}
        while ready := [
            finding
            for name, finding in signed.items()
            if name not in found
            and (name not in requires or any(rule.key in found for rule in requires[name]))
        ]:
            for finding in ready:  # it grows
                found[finding.name] = finding
                for rule in self._related[RulePlace.IMPLIES].get(finding.name, ()):
                    if rule.key not in found and rule.confidence >= _LEAST_CONFIDENCE:
                        implied = self._finding(rule.key, f"implied by {finding.name}", len(self._rules))
                        found[rule.key] = signed.get(rule.key, implied)
                        ready.append(found[rule.key])
        excluded = {rule.key for name in found for rule in self._related[RulePlace.EXCLUDES].get(name, ())}
        return [finding for name, finding in found.items() if name not in excluded]


@compiled
def matcher() -> Matcher:
    return Matcher(rules_in_force())


def _needles(rule: TechnologyRule) -> sieve.Needles:
    of_pattern = sieve.of_pattern(rule.pattern)
    if rule.place is RulePlace.ELEMENT:
        return sieve.best(of_pattern, sieve.of_selector(rule.key))
    of_key = frozenset({max(rule.key.split("*"), key=len)})
    return of_pattern if min(map(len, of_pattern)) > 3 else sieve.best(of_pattern, of_key)


def _gives_version(rule: TechnologyRule) -> bool:
    return bool(regex(rule.pattern).groups if rule.version is None else rule.version)


def _version(rule: TechnologyRule, match: re.Match[str]) -> str | None:
    def group(reference: re.Match[str]) -> str:
        return (match[int(reference[1])] or "") if int(reference[1]) <= match.re.groups else ""

    if rule.version is None:
        text = next(filter(None, match.groups()), "")
    else:
        chosen = _CHOICE.sub(lambda choice: choice[2] if group(choice) else choice[3], rule.version)
        text = _GROUP.sub(group, chosen)
    return found[0] if (found := _VERSION.match(text.strip())) else None


def _evidence(rule: TechnologyRule, match: re.Match[str]) -> str:
    """It has no cookie's value."""
    where = f"{rule.place} {rule.key[:80]}".rstrip()
    shown = "" if rule.place is RulePlace.COOKIE else " ".join(match[0][-60:].split())
    return f'{where} has "{shown}"' if shown else where


_CONTENT_SYSTEMS = (TechnologyKind.CMS, TechnologyKind.SITE_BUILDER)
_HEADINGS = {
    "cms": "CMS",
    "shop": "Shop platform",
    "technologies": "Technology",
    "technology_kinds": "Kind of technology",
}


class Technologies(NamedTuple):
    cms: str | None
    cms_version: str | None
    shop: str | None
    technologies: list[str]
    technology_kinds: list[str]
    technology_versions: list[str]
    technology_evidence: list[str]


@ruled_by(TECHNOLOGIES)
@titled(technology_versions="Versions", technology_evidence="Signs")
@with_labels(cms={"(none)": "(none found)"}, shop={"(none)": "(none found)"})
@fact(needs="page", label=_HEADINGS, among="content_sites", none="(none)", version="1")
def technologies(site: Observation) -> Technologies:
    """Of several platforms of one kind, the one with the surest sign is the site's."""
    front, *framed = site.pages
    found = matcher().find([Places(front, site.headers), *map(Places, framed)])
    cms = next((finding for finding in found if finding.kind in _CONTENT_SYSTEMS), None)
    shop = next((finding.name for finding in found if finding.kind is TechnologyKind.SHOP), None)
    found.sort(key=lambda finding: finding.name.casefold())
    return Technologies(
        cms.name if cms else None,
        cms.version if cms else None,
        shop,
        [finding.name for finding in found],
        sorted({finding.kind.value for finding in found}),
        [f"{finding.name} {finding.version}" for finding in found if finding.version],
        [f"{finding.name}: {finding.evidence}" for finding in found],
    )
