"""How well each piece of a text fits each language: naive Bayes over runs of two to five bytes.

The weights are py3langid's, cut down by `training/shrink_language_model.py`, under the terms in MODEL_LICENSE.
"""

import string
import unicodedata
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

LANGUAGES = """
af am an ar as az ba be bg bn br bs ca cs cy da de dz el en eo es et eu fa ff fi fo fr fy ga gd gl gn gu ha he hi hr ht
hu hy id ig is it ja jv ka ki kk km kn ko ku ky la lb lg ln lo lt lv mg mk ml mn mr ms mt my ne nl nn no oc om or pa pl
ps pt qu ro ru rw sa se si sk sl sn so sq sr st sv sw ta te tg th tk tl tr tt ug uk ur uz vi vo wa xh yo zh zu
""".split()  # noqa: SIM905
"""One for each column of the weights. A last column stands for filler, such as lorem ipsum."""
PIECE = 48  # bytes
LENGTHS = (2, 3, 4, 5)
MOST_COST = 15  # of one run, so that the sum of `_ADDED_AS_BYTES` runs fits in a byte
GRAMS, COSTS = Path(__file__).with_name("grams.npy"), Path(__file__).with_name("costs.npy")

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
