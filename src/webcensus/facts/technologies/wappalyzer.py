"""A rule set in Wappalyzer's JSON format, as rows of our own rule file. We ship no such set."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from webcensus.errors import InputError
from webcensus.facts.technologies.rules import RELATIONS, SURE, RulePlace, TechnologyKind, checked_rule
from webcensus.progress import log
from webcensus.rulefiles import Row

_PLACES = {
    "meta": RulePlace.META,
    "headers": RulePlace.HEADER,
    "cookies": RulePlace.COOKIE,
    "scriptSrc": RulePlace.SCRIPT,
    "script": RulePlace.SCRIPT,  # its name in older sets
    "url": RulePlace.URL,
    "html": RulePlace.MARKUP,
    "dom": RulePlace.ELEMENT,
    "scripts": RulePlace.CODE,
    "text": RulePlace.TEXT,
    "implies": RulePlace.IMPLIES,
    "requires": RulePlace.REQUIRES,
    "excludes": RulePlace.EXCLUDES,
}
_NEED_A_BROWSER = ("js", "xhr", "css", "dom properties")
_NEED_MORE_REQUESTS = ("dns", "robots", "probe", "certIssuer")
_UNREADABLE = "unreadable"
# The format's numbers of categories. The first that a technology has gives its kind.
_KINDS = {
    TechnologyKind.SHOP: (6,),
    TechnologyKind.CMS: (1, 11),
    TechnologyKind.TAG_MANAGER: (42,),
    TechnologyKind.CONSENT: (67,),
    TechnologyKind.ANALYTICS: (10, 74, 78),
    TechnologyKind.ADVERTISING: (36, 77),
    TechnologyKind.PAGE_BUILDER: (51,),
    TechnologyKind.FRAMEWORK: (12, 18, 57, 66),
    TechnologyKind.LIBRARY: (17, 25, 59),
    TechnologyKind.LANGUAGE: (27,),
    TechnologyKind.MARKETING: (32, 52, 54),
}
_BESIDE_RULES = ("categories.json", "groups.json", "schema.json", "package.json", "manifest.json")


def sets_in(folder: Path) -> list[Path]:
    """The files of a set, which may be one, or one for each letter."""
    found = sorted([*folder.glob("[!.~]*"), *folder.glob("technologies/[!.~]*")])
    return [
        path for path in found if path.suffix.lower() == ".json" and path.name.lower() not in _BESIDE_RULES
    ]


def read_sets(texts: Sequence[tuple[Path, str]]) -> list[Row]:
    """It warns of the rules that it leaves out."""
    entries = {name: (path, entry) for path, text in texts for name, entry in _entries(path, text).items()}
    members: dict[int, list[str]] = {}
    rows: list[Row] = []
    skipped: Counter[str] = Counter()
    for name, (_, entry) in entries.items():
        for category in _categories(entry.get("cats")):
            members.setdefault(category, []).append(name)
    for name, (path, entry) in entries.items():
        required = _categories(entry.get("requiresCategory"))
        wanted = [member for category in required for member in members.get(category, ["?"])]
        try:
            rows += _rows(name, entry | {"requires": [*_several(entry.get("requires")), *wanted]}, skipped)
        except (AttributeError, TypeError, ValueError):
            raise InputError(f"{path}: the rules of {name[:80]!r} are not in Wappalyzer's format") from None
    for reason, kinds in (
        ("they need a browser", _NEED_A_BROWSER),
        ("they need more than the front page", _NEED_MORE_REQUESTS),
        ("we cannot read their patterns or selectors", (_UNREADABLE,)),
    ):
        if counts := [f"{skipped[kind]:,} {kind}" for kind in kinds if skipped[kind]]:
            log.warning(f"rules of your technologies are skipped, since {reason}: {', '.join(counts)}")
    return rows


def _entries(path: Path, text: str) -> dict[str, dict[str, Any]]:
    try:
        found = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}") from None
    if isinstance(found, dict):
        found = found.get("technologies", found.get("apps", found))
    entries = list(found.values()) if isinstance(found, dict) else []
    are_objects = all(isinstance(entry, dict) for entry in entries)
    if not (are_objects and any(entry.keys() & {"cats", *_PLACES} for entry in entries)):
        raise InputError(
            f"{path} is no rule set in Wappalyzer's format, which gives rules for each technology"
        )
    return dict(found)


def _several(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _categories(value: Any) -> list[int]:
    return [int(number) for number in _several(value) if str(number).isdecimal()]


def _rows(name: str, entry: dict[str, Any], skipped: Counter[str]) -> Iterator[Row]:
    categories = _categories(entry.get("cats"))
    kinds = (kind for category in categories for kind, numbers in _KINDS.items() if category in numbers)
    kind = next(kinds, TechnologyKind.OTHER)
    for field in (*_NEED_A_BROWSER, *_NEED_MORE_REQUESTS):
        value = entry.get(field)
        skipped[field] += len(value if isinstance(value, dict) else _several(value))
    for field in filter(entry.get, _PLACES):
        for key, attribute, tagged in _signs(_PLACES[field], entry[field], skipped):
            key, *key_tags = key.split("\\;")
            pattern, *tags = tagged.split("\\;")
            details = dict(tag.partition(":")[::2] for tag in (*key_tags, *tags))
            confidence = details.get("confidence", "")
            row = {
                "name": name,
                "kind": kind.value,
                "place": _PLACES[field].value,
                "key": key,
                "attribute": attribute,
                "pattern": _in_python(pattern),
                "version": details.get("version", ""),
                "confidence": confidence if confidence.isdecimal() else str(SURE),
            }
            try:
                checked_rule(row)
            except (ValueError, OverflowError, RecursionError, re.error):
                skipped[_UNREADABLE] += 1
            else:
                yield row


def _signs(place: RulePlace, value: Any, skipped: Counter[str]) -> Iterator[tuple[str, str, str]]:
    """Each key, attribute and pattern."""
    if place in (RulePlace.META, RulePlace.HEADER, RulePlace.COOKIE):
        for key, patterns in value.items():
            yield from ((key.lower(), "", pattern) for pattern in _several(patterns))
    elif place is RulePlace.ELEMENT and isinstance(value, dict):
        for selector, tests in value.items():
            skipped["dom properties"] += len(tests.get("properties", ()))
            yield from ((selector, "", tests[test]) for test in ("exists", "text") if test in tests)
            yield from ((selector, name, pattern) for name, pattern in tests.get("attributes", {}).items())
    elif place is RulePlace.ELEMENT or place in RELATIONS:
        yield from ((key, "", "") for key in _several(value))
    else:
        yield from (("", "", pattern) for pattern in _several(value))


def _in_python(pattern: str) -> str:
    """The patterns are JavaScript's."""
    return re.sub(r"\(\?<(?=\w)", "(?P<", pattern.replace("[^]", r"[\s\S]"))
