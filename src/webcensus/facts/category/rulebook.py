"""The rows of wording.tsv and markers.tsv, and finding their phrases in a text."""

import re
from collections.abc import Sequence
from enum import StrEnum
from functools import cache
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

from webcensus.facts.category.categories import Category
from webcensus.page.words import joined_words, replace_hosts

UNSPACED = re.compile(r"[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
_WORD = re.compile(r"[^\W_]+")
_CHOICE = re.compile(r"\(([^()]*)\)")


class Strength(StrEnum):
    SURE = "sure"  # speaks of the site or the domain itself
    HINT = "hint"  # real sites say it too, of other things
    WHOLE = "whole"  # tells only as all of a title or heading


class MarkerPlace(StrEnum):
    HEADER = "header"
    URL = "url"
    TITLE = "title"
    CODE = "code"
    REFUSAL = "refusal"  # the code of a page whose status refuses us


class Phrase(NamedTuple):
    text: str
    category: Category
    strength: Strength


def plain_words(text: str) -> str:
    """Text as phrases are written: lower-case words, one space apart, and `hostname` for any host's name."""
    return joined_words(replace_hosts(text.lower().replace("ё", "е"), " hostname "), _WORD)


def phrases_in(words: str) -> list[Phrase]:
    """The phrases that occur in `plain_words`. The cost is in the words, not in the number of rules."""
    index = _phrase_index()
    split = words.split()
    found = []
    if openings := list(filter(index.__contains__, chain(split, pairwise(split)))):
        padded = f" {words} "
        found = [p for opening in dict.fromkeys(openings) for p in index[opening] if f" {p.text} " in padded]
    for letter in () if words.isascii() else dict.fromkeys(UNSPACED.findall(words)):
        found += [phrase for phrase in index.get(letter, ()) if phrase.text in words]
    return found


@cache
def markers(place: MarkerPlace) -> list[tuple[str, Category]]:
    return [(marker, Category(category)) for category, where, marker in _rows("markers") if where == place]


@cache
def _phrase_index() -> dict[Sequence[str], list[Phrase]]:
    """Phrases by their first two words, or by their first letter in a script that has no spaces."""
    index: dict[Sequence[str], list[Phrase]] = {}
    for category, strength, _language, pattern in _rows("wording"):
        meaning = Category(category), Strength(strength)
        for spelling in dict.fromkeys(_spellings(pattern)):
            words = spelling.split()
            opening = tuple(words[:2]) if len(words) > 1 else words[0]
            if UNSPACED.match(words[0]):
                opening = words[0][0]
            index.setdefault(opening, []).append(Phrase(" ".join(words), *meaning))
    return index


def _spellings(pattern: str) -> list[str]:
    """`a (b|c|)` stands for `a b`, `a c` and `a`."""
    choice = _CHOICE.search(pattern)
    if choice is None:
        return [pattern]
    before, after = pattern[: choice.start()], pattern[choice.end() :]
    if "(" in before:
        return [text for option in choice[1].split("|") for text in _spellings(before + option + after)]
    endings = _spellings(after)
    return [before + option + ending for option in choice[1].split("|") for ending in endings]


def _rows(name: str) -> list[list[str]]:
    lines = (Path(__file__).parent / f"{name}.tsv").read_text(encoding="utf-8").splitlines()
    return [line.split("\t") for line in lines[1:]]
