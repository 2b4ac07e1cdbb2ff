"""Paragraphs, tables and numbers as plain text for people."""

import math
from collections.abc import Iterator, Sequence

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.text import Text

from webcensus.estimate.intervals import Estimate
from webcensus.present.plain_text import printable

_GAP = "  "
_NARROWEST_KEY = 16


class Sheet:
    """Prints paragraphs and tables as plain text, in which no markup takes effect.

    Rich's own tables shorten cells to fit. A figure must never be cut, so here only the first column yields.
    """

    def __init__(self, console: Console) -> None:
        self._console = console

    def gap(self) -> None:
        self._console.print()

    def say(self, words: str, style: str = "") -> None:
        for line in Text(printable(words)).wrap(self._console, self._console.width):
            self._line(line.plain, style)

    def table(self, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        cells = [[printable(cell) for cell in row] for row in (header, *rows)]
        key_width, *widths = (max(map(cell_len, column)) for column in zip(*cells, strict=True))
        room = self._console.width - sum(width + len(_GAP) for width in widths)
        key_width = min(key_width, max(room, _NARROWEST_KEY))
        head, *body = ("\n".join(_lines(row, key_width, widths)) for row in cells)
        self.gap()
        self._line(head, "bold")
        self._line("\n".join(body))

    def _line(self, line: str, style: str = "") -> None:
        self._console.print(Text(line.rstrip(), style=style), soft_wrap=True)


def _lines(row: Sequence[str], key_width: int, widths: Sequence[int]) -> Iterator[str]:
    """A row of a table. A long key runs on in the lines below."""
    first, *rest = chop_cells(row[0], key_width) or [""]
    figures = (cell.rjust(width) for cell, width in zip(row[1:], widths, strict=True))
    yield _GAP.join([first + " " * (key_width - cell_len(first)), *figures]).rstrip()
    yield from rest


def between(low: float, high: float) -> str:
    # Outward, so that rounding never narrows the bounds, but not for the noise in a sum of weights.
    return f"{math.floor(low + 1e-6):,} to {math.ceil(high - 1e-6):,}"


def bounds(figure: Estimate) -> str:
    return between(figure["low"], figure["high"])


def number(value: float) -> str:
    return f"{value:,.0f}"
