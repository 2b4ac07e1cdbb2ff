"""A page's text as words, and words of many languages as the concepts and features that the classifiers weigh."""

import math
import re
import unicodedata
from collections.abc import Iterable
from functools import cached_property, lru_cache
from pathlib import Path

from webcensus.rulefiles import read_rows

BIAS = "bias"  # the feature that everything has
_MAX_TEXT = 4000
_MAX_WORD = 60
_CAMEL_HUMP = re.compile(r"[A-Z](?<=[a-z].)")
_WORD = re.compile(r"[^\W\d_]+")
_UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, Japanese and Chinese
_NO_SPACES = re.compile(f"[{_UNSPACED}]")
_FEW_LETTERS = re.compile(f"[{_UNSPACED}]{{1,4}}|[^{_UNSPACED}]+")
_INNER_DOT = re.compile(r"\.[a-z]")
_HOST_NAME = re.compile(r"(?<![a-z0-9-])(?:[a-z0-9-]{1,63}\.){1,8}(?:xn--[a-z0-9-]+|[a-z]{2,24})(?![a-z0-9])")
_PLAIN_LETTERS = {code: unicodedata.normalize("NFD", chr(code))[0] for code in range(0xE0, 0x250)}
_PLAIN_LETTERS |= dict(zip(map(ord, "łøđı"), "lodi", strict=True))
_ACCENTED = re.compile("[\\xe0-\\u024f]+")
_ONLY_WORDS = bytes(code if chr(code).isalnum() else ord(" ") for code in range(256))
_ONLY_LETTERS = bytes(ord(chr(code).lower()) if chr(code).isalpha() else ord(" ") for code in range(128)) * 2


class _WithoutMarks(dict[int, str | int | None]):
    """For `str.translate`. It learns each character when that first comes up."""

    def __missing__(self, code: int) -> int | None:
        kept = self[code] = None if unicodedata.category(chr(code))[0] == "M" else code
        return kept


_WITHOUT_MARKS = _WithoutMarks(_PLAIN_LETTERS)


def without_accents(text: str) -> str:
    """For lower-case Latin letters. Many pages are typed without them, or have lost them on the way."""
    return text if text.isascii() else _ACCENTED.sub(lambda run: run[0].translate(_PLAIN_LETTERS), text)


def joined_words(text: str, word: re.Pattern[str]) -> str:
    """The matches of `word`, one space apart. In ASCII they must be the runs of letters and digits."""
    if text.isascii():
        return b" ".join(text.encode().translate(_ONLY_WORDS).split()).decode()
    return " ".join(word.findall(text))


def replace_hosts(text: str, stand_in: str) -> str:
    return _HOST_NAME.sub(stand_in, text) if _INNER_DOT.search(text) else text


def words_of(text: str) -> list[str]:
    """Lower-case words without accents; `txtSearch_2` is two."""
    letters = text[:_MAX_TEXT]
    if not letters.islower():
        letters = _CAMEL_HUMP.sub(r" \g<0>", letters)
    if letters.isascii():
        return letters.encode().translate(_ONLY_LETTERS).decode().split()
    return _WORD.findall(unicodedata.normalize("NFKD", letters.casefold()).translate(_WITHOUT_MARKS))


class Lexicon:
    """Its file has the columns `concept` and `words`. `word` is whole, `word*` a start, `*word*` anywhere in a word.

    `two_words` are whole, and count as one.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self.of_word = lru_cache(maxsize=50_000)(self._of_word)

    def concepts_of(self, text: str) -> set[str]:
        return {concept for word in words_of(text) for concept in self.of_word(word)}

    def terms(self, text: str) -> list[str]:
        """Its words, with pairs joined. A script without spaces is cut at the entries, or every few letters."""
        words = words_of(text)
        if not text.isascii() and _NO_SPACES.search(text):
            pieces = (piece for word in words for piece in self._unspaced.split(word))
            words = [term for piece in pieces for term in self._cut(piece)]
        if self._pair_starts.isdisjoint(words):
            return words
        terms: list[str] = []
        for word in words:
            if terms and f"^{terms[-1]}_{word}$" in self._entries[0]:
                terms[-1] += f"_{word}"
            else:
                terms.append(word)
        return terms

    def _cut(self, piece: str) -> list[str]:
        return [piece] if piece in self._entries[0] else _FEW_LETTERS.findall(piece)

    @cached_property
    def _unspaced(self) -> re.Pattern[str]:
        entries = sorted(filter(_NO_SPACES.match, self._entries[0]), key=len, reverse=True)
        return re.compile(f"(?=[{''.join({entry[0] for entry in entries})}])({'|'.join(entries)})")

    def _of_word(self, word: str) -> frozenset[str]:
        marked = f"^{word[:_MAX_WORD]}$"
        entries, longest = self._entries
        if marked in entries and "_" in word:
            return frozenset(entries[marked])
        if word in entries and _NO_SPACES.match(word):  # the text was cut at the longest entry
            return frozenset(entries[word])
        pieces = (
            marked[start:end]
            for start in range(len(marked))
            if not self._openings.isdisjoint((marked[start], marked[start : start + 3]))
            for end in range(start + 1, min(start + longest, len(marked)) + 1)
        )
        return frozenset(concept for piece in pieces for concept in entries.get(piece, ()))

    @cached_property
    def _pair_starts(self) -> set[str]:
        return {entry[1:].partition("_")[0] for entry in self._entries[0] if "_" in entry}

    @cached_property
    def _openings(self) -> set[str]:
        return {entry[:3] if len(entry) > 2 else entry[0] for entry in self._entries[0]}

    @cached_property
    def _entries(self) -> tuple[dict[str, set[str]], int]:
        """The concepts of each entry, spelt with ^ and $ where it must meet a word's edge; the longest's length."""
        entries: dict[str, set[str]] = {}
        for row in read_rows(self._path):
            for entry in row["words"].split():
                word = "_".join(words_of(entry))
                key = ("" if entry.startswith("*") else "^") + word + ("" if entry.endswith("*") else "$")
                entries.setdefault(key, set()).add(row["concept"])
        return entries, max(map(len, entries))


def at_least(name: str, count: int, steps: tuple[int, ...]) -> set[str]:
    """A count as features: one for each step that it reaches."""
    return {f"{name}>={step}" for step in steps if count >= step}


def logistic(weights: Iterable[float]) -> float:
    """The probability that a logistic regression gives, from the weights of the features that are present."""
    return (1 + math.tanh(math.fsum(weights) / 2)) / 2
