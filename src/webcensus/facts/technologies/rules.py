"""The rules for technologies: where each leaves a sign, and how they depend on each other."""

import re
import warnings
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import NamedTuple

from webcensus.page.tree import check_selector
from webcensus.rulefiles import Row, RuleFile, choice, required


class TechnologyKind(StrEnum):
    CMS = "cms"
    SITE_BUILDER = "site builder"
    SHOP = "shop"
    PAGE_BUILDER = "page builder"
    FRAMEWORK = "framework"
    LIBRARY = "library"
    LANGUAGE = "programming language"
    ANALYTICS = "analytics"
    TAG_MANAGER = "tag manager"
    ADVERTISING = "advertising"
    CONSENT = "consent"
    MARKETING = "marketing"
    SERVICE = "service"
    OTHER = "other"


class RulePlace(StrEnum):
    """The surest stand first. The last three name another technology, and are no place in a page."""

    META = "meta"
    HEADER = "header"
    COOKIE = "cookie"
    COMMENT = "comment"
    ASSET = "asset"
    SCRIPT = "script"
    FILE = "file"
    URL = "url"
    TAG = "tag"
    MARKUP = "markup"
    ELEMENT = "element"
    CODE = "code"
    TEXT = "text"
    IMPLIES = "implies"
    REQUIRES = "requires"
    EXCLUDES = "excludes"


RELATIONS = (RulePlace.IMPLIES, RulePlace.REQUIRES, RulePlace.EXCLUDES)
SURE = 100
BESIDE = " + "  # between names that count only together


class TechnologyRule(NamedTuple):
    name: str
    kind: TechnologyKind
    place: RulePlace
    key: str
    """The name of a meta tag, a header or a cookie; the selector of an element; or another technology."""
    pattern: str
    # A rule file has no columns for these. They come with rules that were converted from another format.
    attribute: str = ""
    """That of an element which the pattern is for. Without one, it is for the element's text."""
    version: str | None = None
    """A template such as `\\1`. None takes the first group that has matched."""
    confidence: int = SURE
    is_converted: bool = False


@cache
def regex(pattern: str) -> re.Pattern[str]:
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # for `[[` in a class
        return re.compile(pattern, re.IGNORECASE)


def _rule(row: Row) -> TechnologyRule:
    name = required(row, "name")
    kind = choice(row, "kind", TechnologyKind, TechnologyKind.OTHER)
    place = choice(row, "place", RulePlace)
    if "key" in row:
        details = row["attribute"], row["version"], int(row["confidence"])
        return TechnologyRule(name, kind, place, row["key"], row["pattern"], *details, is_converted=True)
    key = ""
    pattern = required(row, "pattern")
    if place in (RulePlace.META, RulePlace.HEADER, RulePlace.COOKIE):
        key, _, pattern = f"{pattern} ".partition(": ")
        key, pattern = key.strip().lower(), pattern.strip()
    elif place is RulePlace.ELEMENT or place in RELATIONS:
        key, pattern = pattern, ""
    return TechnologyRule(name, kind, place, key, pattern)


def checked_rule(row: Row) -> TechnologyRule:
    """It raises ValueError or re.error for a rule that cannot be used."""
    rule = _rule(row)
    regex(rule.pattern)
    if rule.place is RulePlace.ELEMENT:
        check_selector(rule.key)
    return rule


TECHNOLOGIES = RuleFile(Path(__file__).with_name("technologies.tsv"), checked_rule)


def rules_in_force() -> list[TechnologyRule]:
    """They were checked when they were loaded, and most patterns are never needed, so none is compiled here."""
    return [_rule(row) for row in (*TECHNOLOGIES.own_rows(), *TECHNOLOGIES.rows)]
