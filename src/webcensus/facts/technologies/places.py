"""The places of one page in which a rule may find its sign."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import chain

from webcensus.facts.category.read import Page
from webcensus.facts.core.observation import Headers
from webcensus.facts.sieve import Hit, longest_match
from webcensus.facts.technologies.assets import OWN, REDIRECT, Assets, Standing
from webcensus.facts.technologies.rules import BESIDE, RulePlace, TechnologyRule, regex
from webcensus.facts.technologies.source import Context, context_at
from webcensus.page.parsed import parse
from webcensus.page.tree import Tree

# A pattern is tried on short texts only, so that no page can make it slow.
_LONGEST, _REACH, _MARGIN, _MOST_TRIES = 1000, 700, 20, 40
_MOST_LOOKED_BACK = 50_000_000  # bytes, for all the signs in one page
_COOKIE = re.compile(r"((?:__secure-|__host-)?([^=;\s]*))\s*=?([^;]*)", re.IGNORECASE)
_CONTEXTS = {RulePlace.TAG: Context.LIVE, RulePlace.COMMENT: Context.COMMENT}

Sign = tuple[re.Match[str], Standing]
_Named = list[tuple[str, str, Standing]]


class Places:
    def __init__(self, page: Page, headers: Headers | None = None, redirects: Sequence[Headers] = ()) -> None:
        self._page = page
        self.body, self._url, self._fields = page.response
        self._responses = [] if headers is None else [(headers.text, OWN)]
        self._responses += [(redirect.text, REDIRECT) for redirect in reversed(redirects)]
        self._files = [*page.marks.scripts, *page.marks.sheets]
        self._file_lines = "\0".join([*self._files, ""]).encode(errors="replace").lower()
        self._assets = Assets(self._url, self._files)
        self._contexts: dict[int, Context] = {}
        self._looked_back = 0

    def outline(self) -> bytes:
        """All but the body, for the sieve. The files come first, so that a hit's offset is one in their list."""
        rest = [*map(": ".join, self._page.marks.metas), *(text for text, _ in self._responses), self._url]
        return self._file_lines + "\n".join(["", *rest]).encode(errors="replace")

    def in_files(self, rule: TechnologyRule, hits: Sequence[Hit]) -> Iterator[Sign]:
        """Only the URLs that hold a needle are tried."""
        search, lines = regex(rule.pattern).search, self._file_lines
        files = self._page.marks.scripts if rule.place == "script" else self._files
        tried = set()
        for needle, end in hits or [(b"", 0)]:
            at = end - len(needle)
            number = counted = 0
            while 0 <= at < len(lines) and (number := number + lines.count(b"\0", counted, at)) < len(files):
                if number not in tried and (sign := search(files[number], 0, _LONGEST)):
                    yield sign, OWN
                tried.add(number)
                counted, at = at, lines.find(needle, lines.find(b"\0", at) + 1)

    def in_assets(self, rule: TechnologyRule, hits: Sequence[Hit]) -> Iterator[Sign]:
        is_known = False
        for sign, _ in self.in_files(rule, hits):
            standing = self._assets.standing(sign)
            if standing is OWN or (standing and not is_known):
                is_known = True
                yield sign, standing

    def in_source(self, rule: TechnologyRule, hits: Sequence[Hit]) -> Iterator[Sign]:
        pattern, wanted = regex(rule.pattern), _CONTEXTS.get(rule.place)
        reach = min(_REACH, longest_match(rule.pattern) + _MARGIN) if hits else _REACH
        # The first of each needle is known, and mostly enough.
        later = (end for needle, first in hits for end in _ends(self._lowered_body, needle, first))
        for end in chain([end for _, end in hits] or [_REACH], later):
            start = max(0, end - reach)
            text = self.body[start : end + reach].decode(errors="surrogateescape")
            for sign in pattern.finditer(text):
                at = start + len(text[: sign.start()].encode(errors="surrogateescape"))
                # A pattern may start with the `<` of its tag, or with the blank before its word.
                if wanted is None or self._context_at(at + 2) is wanted:
                    yield sign, OWN

    def in_metas(self, rule: TechnologyRule, _hits: Sequence[Hit]) -> Iterator[Sign]:
        search, key = regex(rule.pattern).search, rule.key
        for name, content in self._page.marks.metas:
            is_named = name == key or ("*" in key and fnmatchcase(name, key))
            if is_named and (sign := search(content[:_LONGEST].strip())):
                yield sign, OWN

    def in_headers(self, rule: TechnologyRule, _hits: Sequence[Hit]) -> Iterator[Sign]:
        search = regex(rule.pattern).search
        for value, standing in _under(rule.key, self._headers):
            # A proxy joins the lines of a header with commas.
            items = [value] if rule.is_converted else [value, *map(str.strip, value.split(","))]
            if sign := next(filter(None, map(search, items)), None):
                yield sign, standing

    def in_cookies(self, rule: TechnologyRule, _hits: Sequence[Hit]) -> Iterator[Sign]:
        *others, key = rule.key.split(BESIDE)
        if all(_under(other, self._cookies) for other in others):
            for value, standing in _under(key, self._cookies):
                if sign := regex(rule.pattern).search(value):
                    yield sign, standing

    def in_texts(self, rule: TechnologyRule, hits: Sequence[Hit]) -> Iterator[Sign]:
        for sign in filter(None, map(regex(rule.pattern).search, self._texts(rule, hits))):
            yield sign, OWN

    def _context_at(self, at: int) -> Context | None:
        if at not in self._contexts and self._looked_back < _MOST_LOOKED_BACK:
            self._looked_back += at
            self._contexts[at] = context_at(self.body, at)
        return self._contexts.get(at)

    def _texts(self, rule: TechnologyRule, hits: Sequence[Hit]) -> Iterator[str]:
        if rule.place is RulePlace.URL:
            yield self._url[:_LONGEST]
        elif rule.place is RulePlace.ELEMENT:
            for value in self._tree.values(rule.key, rule.attribute, with_text=bool(rule.pattern)):
                if len(value) <= _LONGEST:
                    yield value
                else:
                    yield from _around(value.encode(errors="replace").lower(), hits)
        else:
            yield from _around(self._code if rule.place is RulePlace.CODE else self._text, hits)

    @cached_property
    def _headers(self) -> _Named:
        return [
            (name, value[:_LONGEST], standing)
            for text, standing in self._responses
            for name, _, value in (line.partition(": ") for line in text.split("\n"))
        ]

    @cached_property
    def _cookies(self) -> _Named:
        """One with a prefix that asks for HTTPS is also there without it."""
        return [
            (name.lower(), cookie[3], standing)
            for line, standing in _under("set-cookie", self._headers)
            if (cookie := _COOKIE.match(line))
            for name in dict.fromkeys(cookie.group(1, 2))
        ]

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


SEARCHES = dict.fromkeys(RulePlace, Places.in_texts) | {
    RulePlace.META: Places.in_metas,
    RulePlace.HEADER: Places.in_headers,
    RulePlace.COOKIE: Places.in_cookies,
    RulePlace.ASSET: Places.in_assets,
    RulePlace.SCRIPT: Places.in_files,
    RulePlace.FILE: Places.in_files,
    RulePlace.TAG: Places.in_source,
    RulePlace.COMMENT: Places.in_source,
    RulePlace.MARKUP: Places.in_source,
}
"""For each place, what gives the matches of a rule that count for the site."""


def _under(key: str, named: _Named) -> list[tuple[str, Standing]]:
    has_star = "*" in key
    return [
        (value, standing)
        for name, value, standing in named
        if name == key or (has_star and fnmatchcase(name, key))
    ]


def _ends(text: bytes, needle: bytes, start: int = 0) -> Iterator[int]:
    for _ in range(_MOST_TRIES):
        if (at := text.find(needle, start)) < 0:
            return
        yield (start := at + len(needle))


def _around(text: bytes, hits: Sequence[Hit]) -> Iterator[str]:
    """A short text whole. Of a long one, in lower case, the parts around the needles, or else its start."""
    is_short = len(text) <= 2 * _REACH or not hits
    for end in [_REACH] if is_short else (end for needle, _ in hits for end in _ends(text, needle)):
        yield text[max(0, end - _REACH) : end + _REACH].decode(errors="replace")
