"""Text from strangers, kept as text in a terminal, on a page and in a spreadsheet."""

import csv
import re
from collections.abc import Iterable
from typing import TextIO

# C0 and C1 controls drive the terminal; the marks, embeddings and isolates reorder what is around them; the
# line and paragraph separators break a row; and a lone surrogate cannot be encoded at all.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    r"""`text` with each control or direction character spelled out, as in `\x1b` or `\u202e`."""
    return _UNSAFE.sub(lambda unsafe: unsafe[0].encode("unicode_escape").decode("ascii"), text)


def csv_cell(value: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe stands before it."""
    if not isinstance(value, str):
        return value
    return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + printable(value)


def write_csv(rows: Iterable[Iterable[object]], out: TextIO) -> None:
    """Numbers stay numbers, and None is an empty cell."""
    csv.writer(out, lineterminator="\n").writerows(map(csv_cell, row) for row in rows)
