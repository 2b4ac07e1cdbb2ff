"""The language of a site's own words, and the one that it declares.

Pieces from all over the text vote, with the title and the declared language. Telling a site's own words from its
dialogs takes a second parse, which costs several times the vote, so only a page whose vote is in doubt gets one.
"""

import re
import string
import unicodedata
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from webcensus.facts.core.fact import fact, titled
from webcensus.facts.core.observation import Observation
from webcensus.page.parsed import parse
from webcensus.page.urls import host_of

# How well each piece of a text fits each language: naive Bayes over runs of two to five bytes.
# The weights are py3langid's, cut down by `training/shrink_language_model.py`, under the terms in MODEL_LICENSE.

LANGUAGES = """
af am an ar as az ba be bg bn br bs ca cs cy da de dz el en eo es et eu fa ff fi fo fr fy ga gd gl gn gu ha he hi hr ht
hu hy id ig is it ja jv ka ki kk km kn ko ku ky la lb lg ln lo lt lv mg mk ml mn mr ms mt my ne nl nn no oc om or pa pl
ps pt qu ro ru rw sa se si sk sl sn so sq sr st sv sw ta te tg th tk tl tr tt ug uk ur uz vi vo wa xh yo zh zu
""".split()  # noqa: SIM905
"""One for each column of the weights. A last column stands for filler, such as lorem ipsum."""
PIECE = 48  # bytes
LENGTHS = (2, 3, 4, 5)
MOST_COST = 15  # of one run, so that the sum of `_ADDED_AS_BYTES` runs fits in a byte
GRAMS, COSTS = (Path(__file__).with_name("language_model") / name for name in ("grams.npy", "costs.npy"))

_ADDED_AS_BYTES = 16
_NO_LETTERS = (string.digits + string.punctuation).encode() + bytes(range(32))
_TO_SPACES = bytes.maketrans(_NO_LETTERS, b" " * len(_NO_LETTERS))
# Each multiplier pushes all but so many low bytes out of a 64-bit number, and mixes those into its high bits.
MULTIPLIERS = np.array([[(0x9E3779B97F4A7C15 << 64 - 8 * length) % 2**64] for length in LENGTHS], np.uint64)
SLOT_SHIFT = np.uint64(64 - 18)


def spaced(data: bytes) -> bytes:
    return data.translate(_TO_SPACES)


def letters(text: str) -> bytes:
    """A text as the model reads it: words in lower case, with one space between them."""
    return b" ".join(spaced(unicodedata.normalize("NFKC", text).lower().encode(errors="ignore")).split())


@cache
def _model() -> tuple[NDArray[np.uint16], NDArray[np.uint64], NDArray[np.uint8]]:
    """The costs are mapped and not read, so that workers start at once and share them."""
    grams = np.load(GRAMS)
    rows = np.zeros(2 ** (64 - int(SLOT_SHIFT)), np.uint16)
    rows[grams >> SLOT_SHIFT] = np.arange(len(grams))
    return rows, grams, np.asarray(np.load(COSTS, mmap_mode="r"))


def costs(words: bytes) -> NDArray[np.int16]:
    """For each `PIECE` of `letters` and each column, how much worse it fits than the best, in half nats."""
    rows_by_slot, grams, table = _model()
    pieces = max(1, -(-len(words) // PIECE))
    padded = b" " * 7 + words.ljust(pieces * PIECE)
    endings = np.ndarray(pieces * PIECE, ">u8", padded, strides=(1,)).astype(np.uint64)
    hashes = endings * MULTIPLIERS
    rows = rows_by_slot.take((hashes >> SLOT_SHIFT).view(np.int64))
    # At each byte the longest known run counts, which has the highest row. Row 0 costs nothing.
    longest = (rows * (grams.take(rows) == hashes)).max(axis=0)
    added = table.take(longest.reshape(pieces, -1, _ADDED_AS_BYTES).T, axis=0).sum(axis=0, dtype=np.uint8)
    sums: NDArray[np.int16] = added.sum(axis=0, dtype=np.int16)
    sums -= sums.min(axis=1, keepdims=True)
    return sums


# The vote.

UNKNOWN = "unknown"
_NOT_DETECTED = """
aa ab ae ak av ay bh bi bm bo ce ch co cr cu cv dv ee fj gv ho hz ia ie ii ik io iu kg kj kl kr ks kv kw li lu mh mi na
nb nd ng nr nv ny oj os pi rm rn sc sd sg sm ss su ti tn to ts tw ty ve wo yi za
"""
CODES = frozenset([*LANGUAGES, *_NOT_DETECTED.split()])
"""All of ISO 639-1."""

_TAG = re.compile(r"\s*([a-z]{2})(?![a-z])")
# What else sites write in `lang` for a language: its other codes, and its country's.
_MEANT = {"nb": "no", "iw": "he", "in": "id", "cz": "cs", "dk": "da", "se": "sv", "ua": "uk", "gr": "el"}
_MEANT |= {"jp": "ja", "cn": "zh", "kr": "ko", "vn": "vi", "rs": "sr", "ee": "et"}
# Languages that the model lacks, and what it makes of them.
_TAKEN_FOR = {"bo": "dz", "dv": "", "iu": "", "sd": "ur ps fa ar", "su": "id ms jv", "ti": "am", "yi": "he"}
# Written so nearly alike that `lang`, or else the country's domain, tells them apart better than an excerpt.
_ALIKE = (
    {"ba": "bs", "hr": "hr", "rs": "sr", "me": "sr"},
    {"mk": "mk", "rs": "sr"},
    {"id": "id", "my": "ms"},
)
# A Japanese page may have no kana. These it does not share with Chinese, in either of its scripts.
_ONLY_JAPANESE = re.compile("[\u3041-\u30fa駅営円沢県広図売続対団伝発実歳検権験経済様関気転総価帰戦択働込処]")
_IDEOGRAPH = re.compile("[\u4e00-\u9fff]")

_COLUMNS = {code: column for column, code in enumerate(LANGUAGES)}
_ENGLISH, _LATIN, _FILLER = _COLUMNS["en"], _COLUMNS["la"], len(LANGUAGES)
_COMMON = """
ar bg bs ca cs da de el en es et fa fi fr he hi hr hu id is it ja ko lt lv mk ms nl no pl pt ro ru sk sl sq sr sv th tr
uk vi zh
""".split()  # noqa: SIM905

_SPOTS, _SPOT = 12, 64  # so many excerpts of so many characters
_FEW_BYTES = 50
# By the column that fits a piece best. Sites in every language hold some English, and Latin is nearly always filler.
_WEIGHTS_IN_LATIN = np.ones(_FILLER + 1, np.float32)
_WEIGHTS_IN_LATIN[[_ENGLISH, _FILLER]] = 0.6, 0
_WEIGHTS = np.where(np.arange(_FILLER + 1) == _LATIN, 0, _WEIGHTS_IN_LATIN)
_HINT_SHARE = 0.15  # the weight of the title, and that of `lang`, as a share of the text's
_TITLE_TIMES = 3
# These five are in the model's costs.
_HANDICAPS = np.array([0 if code in _COMMON else 8 for code in (*LANGUAGES, "filler")], np.int16)
_MOST_COST = 60  # of one piece, so that a foreign passage weighs by its length alone
_DECLARED_LEAD = 40
_CLEAR_LEAD = 52
_BY_CHANCE = 20  # the lead that a name or half a word can give
# The dearer a second parse, the more pieces must call for it.
_BYTES_A_DOUBT, _MOST_DOUBTS = 15_000, 8
_SIGNS_OF_HIDING = b"hidden none dialog modal popup <select cookie consent cmplz".split()


class Language(NamedTuple):
    language: str
    declared_language: str | None


class _Vote(NamedTuple):
    winner: str
    doubts: int
    """The pieces that speak against it, and more if the title or `lang` does, or if much is about cookies."""


@titled(declared_language="Declared language")
@fact(needs="page", label={"language": "Language"}, among="content_sites", version="3")
def language(site: Observation) -> Language:
    front = site.pages[0]
    body, url, _ = front.response
    tag = _TAG.match(front.marks.language.lower())
    declared = tag[1] if tag else None
    title, meant = front.title or "", _MEANT.get(declared or "", declared or "")
    winner, doubts = _vote(_excerpt(site.text, _SPOTS), title, meant)
    # The excerpts may have missed a few own words among many others.
    if len(site.text) > _SPOTS * _SPOT and (winner == UNKNOWN or _is_small_and_may_hide(body)):
        doubts = _MOST_DOUBTS
    if doubts >= min(len(body) // _BYTES_A_DOUBT + 1, _MOST_DOUBTS):
        own = "\n".join(parse(*page.response).tree.own_text() for page in site.pages)
        second = _vote(_excerpt(own, _SPOTS * (32 if winner == UNKNOWN else 3)), title, meant).winner
        winner = winner if second == UNKNOWN else second
    if meant in _TAKEN_FOR and winner in (UNKNOWN, *_TAKEN_FOR[meant].split()):
        winner = meant
    if winner == "zh" and meant != "zh" and _is_japanese(f"{title} {site.text[: _SPOTS * _SPOT]}"):
        winner = "ja"
    for by_country in _ALIKE:
        if winner in by_country.values():
            country = (host_of(url) or "").rpartition(".")[2]
            winner = meant if meant in by_country.values() else by_country.get(country, winner)
    return Language(winner, declared)


def language_of(text: str) -> str:
    return _vote(_excerpt(text, _SPOTS), "", "").winner


def _is_japanese(text: str) -> bool:
    return len(_ONLY_JAPANESE.findall(text)) > len(_IDEOGRAPH.findall(text)) / 25


def _refutes(pieces: NDArray[np.int16], declared: int, best: int) -> bool:
    """Whether a piece speaks clearly against the declared language, and none for it. A short text cannot outvote it."""
    gaps = pieces[:, declared] - pieces[:, best]
    return bool(gaps.max(initial=0) > _MOST_COST and gaps.min(initial=0) > -_BY_CHANCE)


def _is_small_and_may_hide(body: bytes) -> bool:
    return len(body) < _BYTES_A_DOUBT and any(map(body.lower().__contains__, _SIGNS_OF_HIDING))


def _excerpt(text: str, spots: int) -> bytes:
    """Most of a long text is never looked at, unless it is largely white space."""
    if len(text) <= spots * _SPOT:
        return letters(text)
    starts = range(0, len(text) - _SPOT + 1, (len(text) - _SPOT) // (spots - 1))
    words = letters(" ".join([text[start : start + _SPOT] for start in starts]))
    if len(words) < spots * _SPOT / 3 and len(dense := " ".join(text.split())) < 0.8 * len(text):
        return _excerpt(dense, spots)
    return words


def _vote(words: bytes, title: str, declared: str) -> _Vote:
    heading = letters(title[:100])
    in_title = len(heading) // PIECE + 1
    pieces = costs(heading.ljust(in_title * PIECE) + words) + _HANDICAPS
    weights = (_WEIGHTS_IN_LATIN if declared == "la" else _WEIGHTS)[pieces.argmin(axis=1)]
    pieces = pieces[:, :_FILLER]
    hint = _HINT_SHARE * float(weights[in_title:].sum())
    weights[:in_title] *= 1 + hint / in_title
    totals = weights @ np.minimum(pieces, _MOST_COST)
    # Themes and build tools leave `lang="en"` in place, so that counts only where words agree.
    trusted = _COLUMNS.get(declared) if declared != "en" else None
    if trusted is not None and not _refutes(pieces[weights > 0], trusted, int(totals.argmin())):
        totals[trusted] -= _DECLARED_LEAD + hint * _MOST_COST
    column = int(totals.argmin())

    against = (pieces[:, column] > _MOST_COST).tolist()
    doubts = sum(against)
    if column == trusted:
        return _Vote(declared, doubts if doubts > len(against) / 3 else 0)
    if trusted is not None or any(against[:in_title]):
        doubts += _MOST_DOUBTS
    if column == _ENGLISH:
        doubts += max(0, words.count(b"cookie") - 2) * 2
    winner = LANGUAGES[column]
    if words and winner == declared and hint:
        return _Vote(winner, doubts)

    counted = np.sign(weights)
    counted[:in_title] *= _TITLE_TIMES
    sums = counted @ pieces
    sums -= sums[column]
    sums.sort()
    if len(words) + len(heading) < _FEW_BYTES:
        is_clear = sums[1] >= _CLEAR_LEAD
    else:  # a close neighbour does not make it unknown, but signs that fit most languages alike do
        is_clear = sums[len(sums) // 2] > _CLEAR_LEAD * (1 + np.count_nonzero(weights[in_title:]))
    return _Vote(winner if is_clear else UNKNOWN, doubts)
