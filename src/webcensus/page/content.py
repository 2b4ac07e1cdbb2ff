"""A fingerprint of what a visitor sees, made so that near-duplicates can be found (see `duplicates`).

Each page is read in two ways, without its host's name and without that name's labels as well. A template
that prints the label is one page only in the second; "Acme" on acme.example and on its alias only in the first.
"""

import hashlib
import math
import re
import string
import zlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from webcensus.page.duplicates import SKETCH_SIZE, FingerprintPart
from webcensus.page.parsed import VisibleContent
from webcensus.page.words import joined_words, replace_hosts
from webcensus.www import with_www, without_www

_SHINGLE = 16
# In a longer text a date or a token is too small a part to be worth a search.
_SHORT_TEXT = 1500
_SHELL_LETTERS = 80
_TEXTLESS_LETTERS = 20

_LOWER = bytes.maketrans(string.ascii_uppercase.encode(), string.ascii_lowercase.encode())
_NOT_LETTERS = (string.digits + string.punctuation + string.whitespace).encode()
_CELLS = 2**16  # a hash's top bits choose its cell, and the top bits of those its bin
_BIN_SHIFT = int(math.log2(_CELLS // SKETCH_SIZE))
_BINS = np.arange(SKETCH_SIZE)
_NO_HASHES = np.full(SKETCH_SIZE, 2**64 - 1, np.uint64)
_ODD, _OTHER_ODD = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)

_MONTH = (
    r"(?:jan|feb|fév|fev|mar|mär|maa|apr|avr|abr|may|mai|mei|jun|jui|jul|aug|aoû|ago|sep|set|oct|okt|out|nov|dec|dez"
    r"|déc|dic|ene|янв|фев|мар|апр|мая|июн|июл|авг|сен|окт|ноя|дек)[^\W\d]{0,7}\.?"
)
_CLOCKS_AND_COUNTERS = re.compile(
    rf"""\b(?=\w)(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day|(?:mon|tue|wed|thu|fri|sat|sun)(?=,?\ (?:\d|{_MONTH}))
      | \d\d?(?:st|nd|rd|th|\.)?\ (?:de\ |of\ )?{_MONTH},?\ (?:de\ )?\d{{4}}
      | {_MONTH}\ \d\d?(?:st|nd|rd|th)?,?\ \d{{4}}
      | \d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}t?
      | (?:visitors?|visits|views|hits)\W{{1,3}}(?:number\ |no\.\ )?\d[\d,.]*
      | \d[\d,.]{{0,12}}\ (?:visitors|visits|views|hits|online)
      | (?=[a-z]{{0,11}}\d)[0-9a-z]{{16,}})
    | \d(?:\d?:\d\d(?::\d\d)?(?:\.\d+)?(?:\ ?[ap]m\b|z\b)? | \d{{3}}年\d\d?月\d\d?日)
    | \(\d+\) | ©\ ?\d{{4}}""",
    re.VERBOSE,
)
_DIGIT = re.compile("[0-9]")
_WORD = re.compile(r"[a-z0-9à-ž]+|[^\W_a-z0-9à-ž]+")
_CACHE_BUSTER = re.compile(r"[?#;].*|\d{10,}", re.DOTALL)
_TENANT = re.compile(r"[?&](?:site|app|shop|tenant|project)?_?id=[\w-]+|[?&](?:site|app|shop|tenant)=[\w-]+")


class Wording:
    """A page's words without the names of its `hosts`, and what can be told from them."""

    def __init__(self, visible: VisibleContent, hosts: Iterable[str]) -> None:
        self._visible = visible
        names = [spelling for host in hosts for spelling in _spellings(without_www(host))]
        labels = {" ".join(_WORD.findall(label)) for name in names for label in name.split(".")[:-1]} - {""}
        self._names = names
        self._labels = sorted(labels, key=lambda label: (-len(label), label))
        self._title = _steady_words(visible.title or "".join(visible.headings[:1]), names)
        letters = _letters(visible.text)
        if len(letters) <= _SHORT_TEXT:
            words = _steady_words(visible.text, names)
            self._letters, self._bare = _letters(words), _letters(_without(words, self._labels))
        else:
            self._letters = _without_letters(letters, names)
            self._bare = _without_letters(self._letters, self._labels)
        # Only a text that has lost letters can have had a name.
        self._may_have_name = letters if len(letters) > len(self._bare) else b""
        self._files = ""
        if (size := len(self._letters)) <= _SHELL_LETTERS:
            self._files = _file_names(
                [*visible.code, *(visible.media if size <= _TEXTLESS_LETTERS else ())], names
            )

    def fingerprint(self) -> str:
        title, labels, letters = self._title, self._labels, self._letters
        heading = _steady_words(self._visible.headings[0], self._names) if self._visible.headings else ""
        first = FingerprintPart(_digest(title + self._files), _heading_digest(heading), *_sketch(letters))
        # A label that comes up a few times in a long text changes too little to sketch it again.
        same_text = len(letters) - len(self._bare) <= len(letters) // 100
        if same_text and not any(label in title or label in heading for label in labels):
            return str(first)
        second = FingerprintPart(
            _digest(_without(title, labels) + self._files),
            _heading_digest(_without(heading, labels)),
            *((first.size, first.sketch) if same_text else _sketch(self._bare)),
        )
        return str(first) if first == second else f"{first} {second}"

    def template(self) -> bytes:
        """Equal for pages that differ only in their host's name, and in dates, counters and the text's digits."""
        return f"{_without(self._title, self._labels)}{self._files}\n".encode(errors="replace") + self._bare

    def shows_name(self) -> bool:
        """Whether the title or the text has the host's name, or its longest label."""
        letters = _letters(self._visible.title) + self._may_have_name
        names = map(_letters, [*self._names, *self._labels[:1]])
        return any(len(name) > 2 and name in letters for name in names)


def _spellings(host: str) -> list[str]:
    if "xn--" not in host:
        return [host]
    try:
        labels = [
            label[4:].encode().decode("punycode") if label.startswith("xn--") else label
            for label in host.split(".")
        ]
    except UnicodeError:
        return [host]
    return [host, ".".join(labels)]


def _steady_words(text: str, names: list[str]) -> str:
    """The words that stay the same from one host name, and one moment, to the next."""
    text = replace_hosts(" ".join(text.lower().split()), " ")
    for name in names:
        if "." in name:
            text = text.replace(with_www(name), " ").replace(name, " ")
    if _DIGIT.search(text) or "day" in text:
        text = _CLOCKS_AND_COUNTERS.sub(" ", text)
    return joined_words(text, _WORD)


def _without(words: str, labels: list[str]) -> str:
    padded = f" {words} "
    for label in labels:
        # Twice, because neighbours share a space.
        padded = padded.replace(f" {label} ", " ").replace(f" {label} ", " ")
    return padded.strip()


def _letters(text: str) -> bytes:
    # Lower-casing all of Unicode costs as much as the rest of the fingerprint, so it waits for a need.
    data = text.encode(errors="replace")
    if len(data) > len(text) * 1.1:
        data = text.lower().encode(errors="replace")
    return data.translate(_LOWER, _NOT_LETTERS)


def _without_letters(letters: bytes, names: list[str]) -> bytes:
    for name in map(_letters, names):
        if len(name) > 3:
            letters = letters.replace(name, b"")
    return letters


def _file_names(sources: list[str], names: list[str]) -> str:
    """What tells one script shell or picture page from another, less what changes at each request."""
    files = set()
    for source in sources:
        if "/cdn-cgi/" not in source:
            path = _CACHE_BUSTER.sub("", source.lower()) + "".join(_TENANT.findall(source.lower()))
            for name in names:
                path = path.replace(with_www(name), "").replace(name, "")
            files.add(path.rpartition("//")[2].lstrip("./"))
    return "".join(f"\n{file}" for file in sorted(files))


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=6).hexdigest()


def _heading_digest(words: str) -> str:
    return f"{zlib.crc32(_letters(words)):x}"


def _sketch(letters: bytes) -> tuple[int, bytes]:
    """One-permutation MinHash over all runs of 16 bytes, so that it needs no notion of a word.

    Two sketches agree at about the share of places that is the Jaccard similarity of their texts.
    """
    letters = letters.ljust(_SHINGLE)
    eights = np.ndarray((len(letters) - 7,), "<u8", letters, strides=(1,)).copy()
    hashes = eights[:-8] * _ODD
    eights *= _OTHER_ODD
    hashes += eights[8:]
    cells = (hashes >> 48).view(np.int64)
    lowest = _NO_HASHES.copy()
    np.minimum.at(lowest, cells >> _BIN_SHIFT, hashes)
    [filled] = (lowest != _NO_HASHES).nonzero()
    if len(filled) < SKETCH_SIZE:  # an empty bin borrows from the next
        lowest = lowest[filled.take(filled.searchsorted(_BINS), mode="wrap")]
    return _distinct(cells), lowest.tobytes()[4::8]  # only the high halves depend on all 16 bytes


def _distinct(cells: NDArray[np.int64]) -> int:
    """Linear counting: off by about 0.3%, at a quarter of the cost of sorting."""
    hit = np.zeros(_CELLS, bool)
    hit[cells] = True
    return round(-_CELLS * math.log1p(-np.count_nonzero(hit) / (_CELLS + 1)))
