"""Words of many languages to the concepts that they share, by `lexicon.tsv`."""

import re
import unicodedata
from functools import cache, lru_cache
from pathlib import Path

from webcensus.rulefiles import read_rows

_MAX_TEXT = 4000
_MAX_WORD = 60
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_WORD = re.compile(r"[^\W\d_]+")


def words_of(text: str) -> list[str]:
    """Lower-case words without accents; `txtSearch_2` is two."""
    letters = unicodedata.normalize("NFKD", _CAMEL_HUMP.sub(" ", text[:_MAX_TEXT]).casefold())
    if not letters.isascii():
        letters = "".join(c for c in letters if unicodedata.category(c)[0] != "M")
    return _WORD.findall(letters)


def concepts_of(text: str) -> set[str]:
    return {concept for word in words_of(text) for concept in _concepts(word[:_MAX_WORD])}


@lru_cache(maxsize=50_000)
def _concepts(word: str) -> frozenset[str]:
    marked = f"^{word}$"
    entries, longest = _lexicon()
    pieces = (
        marked[start:end]
        for start in range(len(marked))
        for end in range(start + 1, min(start + longest, len(marked)) + 1)
    )
    return frozenset(concept for piece in pieces for concept in entries.get(piece, ()))


@cache
def _lexicon() -> tuple[dict[str, set[str]], int]:
    """The concepts of each entry, spelt with ^ and $ where it must meet a word's edge; the longest's length."""
    entries: dict[str, set[str]] = {}
    for row in read_rows(Path(__file__).with_name("lexicon.tsv")):
        for entry in row["words"].split():
            (word,) = words_of(entry)
            key = ("" if entry.startswith("*") else "^") + word + ("" if entry.endswith("*") else "$")
            entries.setdefault(key, set()).add(row["concept"])
    return entries, max(map(len, entries))
