"""A table of the report: one set of cells that gives both the page's text and the CSV's numbers."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from webcensus.estimate.rows import Share
from webcensus.present.plain_text import write_csv

EMBEDDED_ROWS = 2000  # of a table's CSV inside the page


class Cell(NamedTuple):
    text: str
    values: tuple[object, ...]
    """One for each of its column's `fields`."""
    bounds: str = ""
    tone: str = ""


class Column(NamedTuple):
    title: str
    """Empty for a column that only the CSV has."""
    fields: tuple[str, ...]
    numeric: bool = True


class LineKind(StrEnum):
    PLAIN = ""
    GROUP = "group"
    PART = "part"
    TOTAL = "total"


class Line(NamedTuple):
    key: str
    cells: Sequence[Cell]
    kind: LineKind = LineKind.PLAIN
    label: str = ""
    """What the page shows in place of the key."""


@dataclass(frozen=True, slots=True)
class Table:
    name: str
    """Its anchor, and the name of its CSV file."""
    title: str
    key: Column
    columns: Sequence[Column]
    lines: Sequence[Line]
    note: str = ""
    shown: int | None = None
    """How many lines the page has room for."""
    rest: Line | None = None
    """On the page, what stands for the other lines."""
    links: str | None = None
    """The column of `hosts` whose values the keys are."""

    def has_bounds(self, column: int) -> bool:
        return any(line.cells[column].bounds for line in self.lines[: self.shown])

    def csv(self, most: int | None = None) -> str:
        out = io.StringIO()
        header = [field for column in (self.key, *self.columns) for field in column.fields]
        rows = ([line.key, *(it for cell in line.cells for it in cell.values)] for line in self.lines[:most])
        write_csv([header, *rows], out)
        return out.getvalue()


def plain(title: str, field: str) -> Column:
    return Column(title, (field,))


def worded(title: str, field: str) -> Column:
    return Column(title, (field,), numeric=False)


def bounded(title: str, field: str) -> Column:
    return Column(title, (field, f"{field}_low", f"{field}_high"))


def number(value: float) -> str:
    return f"{value:,.0f}"


def span(figure: Share, joint: str = "–") -> str:
    """Outward, so that rounding never narrows the bounds, but not for the noise in a sum of weights."""
    low, high = math.floor(figure["low"] + 1e-6), math.ceil(figure["high"] - 1e-6)
    return f"{low:,}" if low == high else f"{low:,}{joint}{high:,}"


def is_exact(figure: Share) -> bool:
    return figure["high"] - figure["low"] < 1e-6


def in_words(figure: Share, *, alone: bool = False) -> str:
    """A figure for a sentence. `alone` gives the bounds without the estimate."""
    if alone or is_exact(figure):
        return span(figure, " to ")
    return f"about {number(figure['estimate'])} ({span(figure, ' to ')})"


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def exactly(value: float) -> Share:
    return Share(estimate=value, low=value, high=value)


def share_of(part: Share, whole: float) -> Share:
    """A count and its bounds, each over the same total."""

    def over(value: float) -> float:
        return min(1.0, value / whole) if whole else 0.0

    return Share(estimate=over(part["estimate"]), low=over(part["low"]), high=over(part["high"]))


def words(text: str | None) -> Cell:
    return Cell(text or "", (text,))


def count(value: float) -> Cell:
    return Cell(number(value), (round(value),))


def amount(figure: Share, *, alone: bool = False) -> Cell:
    """For a `bounded` column. With `alone`, the CSV has no estimate either."""
    ends = (round(figure["low"], 2), round(figure["high"], 2))
    if alone:
        return Cell(span(figure), (None, *ends))
    estimate = figure["estimate"]
    return Cell(number(estimate), (round(estimate, 2), *ends), "" if is_exact(figure) else span(figure))


def portion(part: float, whole: float) -> Cell:
    return Cell(percent(part / whole), (round(100 * part / whole, 3),)) if whole else words(None)


def bounded_portion(share: Share) -> Cell:
    values = tuple(round(100 * it, 3) for it in (share["estimate"], share["low"], share["high"]))
    bounds = "" if is_exact(share) else f"{100 * share['low']:.1f}–{share['high']:.1%}"
    return Cell(percent(share["estimate"]), values, bounds)
