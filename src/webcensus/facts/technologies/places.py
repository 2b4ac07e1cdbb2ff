"""The texts of one site in which a rule may find its sign."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property

from webcensus.facts.category.read import Page
from webcensus.facts.core.observation import Headers
from webcensus.facts.technologies.needles import longest_match
from webcensus.facts.technologies.rules import Place, Rule
from webcensus.facts.technologies.sieve import Hit
from webcensus.page.look import parse
from webcensus.page.tree import Tree

IN_BODY = (Place.MARKUP, Place.ELEMENT, Place.CODE, Place.TEXT)

# A pattern is tried on short texts only, so that no page can make it slow.
_LONGEST, _REACH, _MARGIN, _MOST_TRIES = 1000, 700, 20, 40
_COOKIE = re.compile(r"([^=;]*)=?([^;]*)")


class Places:
    def __init__(self, page: Page, headers: Sequence[Headers] = ()) -> None:
        self._page, (self.body, self._url, self._fields) = page, page.response
        lines = [line.partition(": ")[::2] for it in headers for line in it.text.split("\n")]
        cookies = (_COOKIE.match(value) for name, value in lines if name == "set-cookie")
        self._named = {
            Place.META: page.marks.metas,
            Place.HEADER: lines,
            Place.COOKIE: [(it[1].strip().lower(), it[2]) for it in cookies if it],
        }
        self._urls = {
            Place.SCRIPT: page.marks.scripts,
            Place.FILE: [*page.marks.scripts, *page.marks.sheets],
            Place.URL: [self._url],
        }

    def outline(self) -> bytes:
        """All but the body, for the sieve."""
        named = map(": ".join, (*self._named[Place.META], *self._named[Place.HEADER]))
        return "\n".join([*named, *self._urls[Place.FILE], self._url]).encode(errors="replace")

    def texts(self, rule: Rule, hits: Sequence[Hit]) -> Iterator[str]:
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
        elif rule.place is Place.ELEMENT:
            values = self._tree.values(rule.key, rule.attribute, with_text=bool(rule.pattern))
            for value in values:
                yield from (
                    [value]
                    if len(value) <= _LONGEST
                    else _around(value.encode(errors="replace").lower(), hits)
                )
        elif rule.place is Place.MARKUP:
            reach = min(_REACH, longest_match(rule.pattern) + _MARGIN)
            yield from (_window(self.body, end, reach) for _, end in hits)
            yield from _around(self._lowered_body, hits, reach)
        else:
            yield from _around(self._code if rule.place is Place.CODE else self._text, hits)

    @cached_property
    def _lowered_urls(self) -> dict[Place, list[tuple[str, str]]]:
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
        return self._page.look.text.encode(errors="replace").lower()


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
