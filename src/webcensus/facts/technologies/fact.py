"""The fact `technologies`: finding those of a site by all rules at once."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from webcensus.facts import sieve
from webcensus.facts.core.fact import fact, ruled_by, titled, with_labels
from webcensus.facts.core.observation import Observation
from webcensus.facts.sieve import Sieve
from webcensus.facts.technologies.places import LIKELY, OWN, REDIRECT, SEARCHES, Places, Sign, Standing
from webcensus.facts.technologies.rules import (
    BESIDE,
    RELATIONS,
    SURE,
    TECHNOLOGIES,
    RulePlace,
    TechnologyKind,
    TechnologyRule,
    regex,
    rules_in_force,
)
from webcensus.rulefiles import compiled

IN_BODY = (
    RulePlace.TAG,
    RulePlace.COMMENT,
    RulePlace.MARKUP,
    RulePlace.ELEMENT,
    RulePlace.CODE,
    RulePlace.TEXT,
)

_CONTENT_SYSTEMS = (TechnologyKind.CMS, TechnologyKind.SITE_BUILDER)
_PLATFORMS = (*_CONTENT_SYSTEMS, TechnologyKind.SHOP)
# Wappalyzer adds up a rule's confidence for each of these that it matches, and once for any other place.
_COUNTED_EACH = (RulePlace.META, RulePlace.HEADER, RulePlace.COOKIE, RulePlace.SCRIPT, RulePlace.ELEMENT)
_LEAST_CONFIDENCE = 50
_VERSION = re.compile(r"\w[\w.+-]{0,19}(?<![.-])", re.ASCII)
_NO_VERSION = re.compile(r"0*[1-9]\d{4}|.{16}")  # Wappalyzer takes these for times and hashes
_GROUP, _CHOICE = re.compile(r"\\(\d)"), re.compile(r"\\(\d)\?([^:]*):(.*)")
_SUREST = attrgetter("rank", "name")
_RANKS = {place: rank for rank, place in enumerate(RulePlace)}


@dataclass(slots=True)
class Finding:
    name: str
    kind: TechnologyKind
    evidence: str
    rank: int
    """The lower, the surer its sign."""
    standing: Standing = OWN
    version: str | None = None
    has_converted_version: bool = False
    confidence: int = 0


class Matcher:
    def __init__(self, rules: Sequence[TechnologyRule]) -> None:
        self._rules = sorted(rules, key=lambda rule: (rule.is_converted, _RANKS[rule.place]))
        self._order = {name: at for at, name in enumerate(dict.fromkeys(rule.name for rule in rules))}
        self._kinds = defaultdict[str, TechnologyKind](lambda: TechnologyKind.OTHER)
        related = {place: defaultdict[str, list[TechnologyRule]](list) for place in RELATIONS}
        in_body: dict[int, sieve.Needles] = {}
        in_outline: dict[int, sieve.Needles] = {}
        for number, rule in enumerate(self._rules):
            if rule.kind is not TechnologyKind.OTHER:
                self._kinds.setdefault(rule.name, rule.kind)
            if rule.place in RELATIONS:
                related[rule.place][rule.name].append(rule)
            elif rule.place in IN_BODY:
                in_body[number] = _needles(rule)
            else:
                in_outline[number] = _needles(rule)
        self._implies, self._requires, self._excludes = (dict(related[place]) for place in RELATIONS)
        self._conditional = {*self._requires, *self._excludes}
        self._body_sieve, self._outline_sieve = Sieve(in_body), Sieve(in_outline)

    def find(self, pages: Iterable[Places]) -> list[Finding]:
        """The surest first."""
        found: dict[str, Finding] = {}
        for page in pages:
            hits = self._outline_sieve.hits(page.outline()) | self._body_sieve.hits(page.body)
            for number in sorted(hits):
                rule = self._rules[number]
                known = found.get(rule.name)
                if known and _is_settled(known, rule):
                    continue
                confidence = rule.confidence
                for sign in SEARCHES[rule.place](page, rule, hits[number]):
                    known = found[rule.name] = self._with_sign(known, number, sign)
                    known.confidence += confidence
                    if _is_settled(known, rule):
                        break
                    if rule.place not in _COUNTED_EACH:
                        confidence = 0
        return sorted(self._resolved(self._without_widgets(list(found.values()))), key=_SUREST)

    def _with_sign(self, known: Finding | None, number: int, sign: Sign) -> Finding:
        rule = self._rules[number]
        match, standing = sign
        version = _version(rule, match) if match.lastindex or rule.version else None
        if known and (known.standing is OWN or standing is not OWN):
            if version and _is_fuller(version, known, rule):
                known.version, known.has_converted_version = version, rule.is_converted
            return known
        evidence = _evidence(rule.place, rule.key, match[0][-60:], standing is REDIRECT)
        rank = number if standing is OWN else number + len(self._rules)
        finding = Finding(
            rule.name, self._kinds[rule.name], evidence, rank, standing, version, rule.is_converted
        )
        if known:
            finding.version, finding.confidence = version or known.version, known.confidence
        return finding

    def _without_widgets(self, signed: list[Finding]) -> list[Finding]:
        """Where the site's own signs show its platform, another platform's files from elsewhere are a widget's."""
        if LIKELY not in [finding.standing for finding in signed]:
            return signed
        # A converted set may have another spelling for the same platform.
        sure = (finding for finding in signed if finding.standing is OWN)
        own = self._platforms([finding for finding in sure if not self._rules[finding.rank].is_converted])
        return [
            finding
            for finding in signed
            if finding.standing is not LIKELY
            or not (own and (its := self._platforms([finding])) and own.isdisjoint(its))
        ]

    def _platforms(self, findings: list[Finding]) -> set[str]:
        return {name for name, finding in self._with_implied(findings).items() if finding.kind in _PLATFORMS}

    def _resolved(self, signed: list[Finding]) -> list[Finding]:
        """In Wappalyzer's order: exclusions, then implications, and again with those that required one of these."""
        if self._conditional.isdisjoint([finding.name for finding in signed]):
            return list(self._with_implied(signed).values())
        signed.sort(key=lambda finding: self._order[finding.name])
        admitted = [finding for finding in signed if finding.name not in self._requires]
        waiting = {finding.name: finding for finding in signed if finding.name in self._requires}
        while True:
            left = {finding.name: finding for finding in admitted}
            for finding in admitted:
                if finding.name in self._excludes and finding.name in left:
                    for rule in self._excludes[finding.name]:
                        left.pop(rule.key, None)
            found = self._with_implied(sorted(left.values(), key=_SUREST))
            ready = [name for name in waiting if any(rule.key in found for rule in self._requires[name])]
            if not ready:
                return list(found.values())
            admitted += map(waiting.pop, ready)

    def _with_implied(self, findings: list[Finding]) -> dict[str, Finding]:
        """A rule file's exclusion also holds against an implication. One of Wappalyzer's does not."""
        found = {finding.name: finding for finding in findings if finding.confidence >= _LEAST_CONFIDENCE}
        pending = [finding for name, finding in found.items() if name in self._implies]
        for finding in pending:  # it grows
            for rule in self._implies.get(finding.name, ()):
                if (name := rule.key) not in found and rule.confidence >= _LEAST_CONFIDENCE:
                    evidence, last = f"implied by {finding.name}", 2 * len(self._rules)
                    version = _checked(rule.version) if rule.version else None
                    found[name] = Finding(name, self._kinds[name], evidence, last, OWN, version)
                    pending.append(found[name])
        for name in filter(self._excludes.__contains__, list(found)):
            for rule in self._excludes[name]:
                if name in found and not rule.is_converted:
                    found.pop(rule.key, None)
        return found


@compiled
def matcher() -> Matcher:
    return Matcher(rules_in_force())


def _needles(rule: TechnologyRule) -> sieve.Needles:
    of_pattern = sieve.of_pattern(rule.pattern)
    if rule.place is RulePlace.ELEMENT:
        return sieve.best(of_pattern, sieve.of_selector(rule.key))
    of_key = frozenset({max(rule.key.partition(BESIDE)[0].split("*"), key=len)})
    return of_pattern if min(map(len, of_pattern)) > 3 else sieve.best(of_pattern, of_key)


def _is_settled(known: Finding, rule: TechnologyRule) -> bool:
    """Whether the rule has nothing to add. In a converted set, a longer version may yet come."""
    if known.confidence < SURE or known.standing is not OWN:
        return False
    if rule.version is None:
        return bool(known.version) or not regex(rule.pattern).groups
    return not rule.version


def _is_fuller(version: str, known: Finding, rule: TechnologyRule) -> bool:
    """Wappalyzer takes the longest. The version of a rule file's surest sign can only gain digits."""
    if known.version is None:
        return True
    if known.has_converted_version:
        return len(version) > len(known.version)
    return rule.is_converted and version.startswith(f"{known.version}.")


def _version(rule: TechnologyRule, match: re.Match[str]) -> str | None:
    if rule.version is None:
        return _checked(next(filter(None, match.groups()), ""))

    def group(reference: re.Match[str]) -> str:
        return (match[int(reference[1])] or "") if int(reference[1]) <= match.re.groups else ""

    chosen = _CHOICE.sub(lambda choice: choice[2] if group(choice) else choice[3], rule.version)
    text = _GROUP.sub(group, chosen).strip()
    return None if _NO_VERSION.match(text) else _checked(text)


def _checked(version: str) -> str | None:
    return found[0] if (found := _VERSION.match(version.strip())) else None


@lru_cache(maxsize=4096)  # most sites show a product by the same few signs
def _evidence(place: RulePlace, key: str, matched: str, is_of_redirect: bool) -> str:
    """It has no cookie's value."""
    where = f"{place} {key[:80]}".rstrip()
    if is_of_redirect:
        where += " of a redirect"
    shown = "" if place is RulePlace.COOKIE else " ".join(matched.encode(errors="replace").decode().split())
    return f'{where} has "{shown}"' if shown else where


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
@with_labels(
    cms={"(none)": "(none found)"},
    shop={"(none)": "(none found)"},
    technology_kinds={"cms": "content management system"},
)
@fact(needs="page", label=_HEADINGS, among="content_sites", none="(none)", version="2")
def technologies(site: Observation) -> Technologies:
    """Of several platforms of one kind, the one with the surest sign is the site's."""
    front, *framed = site.pages
    found = matcher().find([Places(front, site.headers, site.redirects), *map(Places, framed)])
    cms = shop = None
    for finding in reversed(found):
        if finding.kind in _CONTENT_SYSTEMS:
            cms = finding
        elif finding.kind in _PLATFORMS:
            shop = finding.name
    found.sort(key=lambda finding: finding.name.casefold())
    return Technologies(
        cms.name if cms else None,
        cms.version if cms else None,
        shop,
        [finding.name for finding in found],
        sorted({str(finding.kind) for finding in found}),
        [f"{finding.name} {finding.version}" for finding in found if finding.version],
        [f"{finding.name}: {finding.evidence}" for finding in found],
    )
