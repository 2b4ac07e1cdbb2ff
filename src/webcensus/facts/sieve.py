"""One pass over a text that tells which of many rules are worth trying on it."""

import re
import threading
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property
from re import _constants as op  # type: ignore[attr-defined]
from re import _parser  # type: ignore[attr-defined]
from typing import Any

Needles = frozenset[str]
"""The plain strings of which any match of a pattern or a selector must hold one."""
ANYTHING: Needles = frozenset({""})

_MOST, _FEW, _LONG_ENOUGH = 32, 4, 16
_REPEATS = (op.MAX_REPEAT, op.MIN_REPEAT, op.POSSESSIVE_REPEAT)
# A page may write any other character as an entity or in another encoding.
_PLAIN = re.compile(r"[\w./:@?=+~#%,-]+", re.ASCII)
_SELECTOR_TOKEN = re.compile(r"""\[(?:"[^"]*"|'[^']*'|[^\]])*\]|[(),]|:[\w-]+|[\w-]+""")


def of_pattern(pattern: str) -> Needles:
    needles, _ = _of_sequence(_parsed(pattern))
    return needles


@cache
def longest_match(pattern: str) -> int:
    return int(_parsed(pattern).getwidth()[1])


def _parsed(pattern: str) -> Any:
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return _parser.parse(pattern)


def of_selector(selector: str) -> Needles:
    """The longest name or value in each of its alternatives. What stands in parentheses may be negated."""
    longest = [""]
    depth = 0
    for token in _SELECTOR_TOKEN.findall(selector):
        depth += {"(": 1, ")": -1}.get(token, 0)
        if depth or token[0] in ":)":
            continue
        if token == ",":
            longest.append("")
        else:
            name, _, value = token.strip("[]").partition("=")
            longest[-1] = max([longest[-1], *_PLAIN.findall(f"{name.rstrip('~|')} {value}".lower())], key=len)
    return frozenset(longest)


def best(*choices: Needles) -> Needles:
    """Of sets that each suffice, the one that is least often found by chance."""
    return max(
        choices,
        key=lambda needles: (min(*map(len, needles), _LONG_ENOUGH), -len(needles), min(map(len, needles))),
    )


def _of_sequence(items: Any) -> tuple[Needles, bool]:
    """The needles, and whether they are all that the sequence can match."""
    found = ANYTHING
    run = ANYTHING
    is_whole = True
    for kind, argument in _without_groups(items):
        needles, whole = _of_item(kind, argument)
        if whole and len(run) * len(needles) <= _MOST:
            run = frozenset(start + end for start in run for end in needles)
        else:
            found = best(found, run, needles)
            run = needles if whole else ANYTHING
            is_whole = False
    return (run, True) if is_whole else (best(found, run), False)


def _without_groups(items: Any) -> Iterator[Any]:
    """So that a needle can reach into a group."""
    for item in items:
        yield from _without_groups(item[1][-1]) if item[0] is op.SUBPATTERN else [item]


def _of_item(kind: Any, argument: Any) -> tuple[Needles, bool]:
    if kind is op.LITERAL and 0 < argument < 128:
        return frozenset({chr(argument).lower()}), True
    if kind is op.IN and len(argument) <= _FEW and all(member is op.LITERAL for member, _ in argument):
        return _either([_of_item(*letter) for letter in argument])
    if kind is op.BRANCH:
        return _either([_of_sequence(branch) for branch in argument[1]])
    if kind in _REPEATS:
        least, most, repeated = argument
        needles, whole = _of_sequence(repeated)
        if least > 0:
            return needles, False
        if most == 1 and whole:
            return needles | ANYTHING, True
    return ANYTHING, False


def _either(choices: list[tuple[Needles, bool]]) -> tuple[Needles, bool]:
    return frozenset().union(*(needles for needles, _ in choices)), all(whole for _, whole in choices)


_SHORTEST = 3  # a shorter needle is in every page

Hit = tuple[bytes, int]
"""A needle, and where it first ends."""


class Sieve:
    def __init__(self, needles: Mapping[int, Needles]) -> None:
        """`needles` are those of each rule, by its number."""
        import hyperscan  # commands that only count never need it

        self._always = [rule for rule, some in needles.items() if min(map(len, some)) < _SHORTEST]
        rules = defaultdict(list)
        for rule in needles.keys() - self._always:
            for needle in needles[rule]:
                rules[needle.encode()].append(rule)
        self._rules = list(rules.items())
        self._lock = threading.Lock()  # the database has room for one scan at a time
        self._database = hyperscan.Database()
        if rules:
            flags = hyperscan.HS_FLAG_CASELESS | hyperscan.HS_FLAG_SINGLEMATCH
            self._database.compile(list(rules), ids=list(range(len(rules))), flags=flags, literal=True)

    def hits(self, text: bytes) -> dict[int, list[Hit]]:
        """For each rule that may match, its needles that were found. A rule that has none is always given."""
        found: dict[int, list[Hit]] = {rule: [] for rule in self._always}

        def note(number: int, _start: int, end: int, _flags: int, _context: object) -> None:
            needle, rules = self._rules[number]
            for rule in rules:
                found.setdefault(rule, []).append((needle, end))

        if self._rules:
            with self._lock:
                self._database.scan(text, note)
        return found


class Strings:
    """Plain strings to look for. One pass for all costs about as much as `in` does for two."""

    def __init__(self, strings: Iterable[str]) -> None:
        self._strings = list(dict.fromkeys(strings))

    def found_in(self, text: str) -> list[str]:
        """In the order in which they were given."""
        if not (text and self._strings):
            return []
        likely = sorted(self._sieve.hits(text.encode(errors="replace")))
        return [string for string in map(self._strings.__getitem__, likely) if string in text]

    @cached_property
    def _sieve(self) -> Sieve:
        return Sieve({number: frozenset({string}) for number, string in enumerate(self._strings)})
