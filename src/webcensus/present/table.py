"""The table model: cells that hold both the text for people and the numbers for a CSV file.

`present.tables` builds each table once. `Sheet.show` prints it in a terminal, the macro `show` of
templates/table.html on a page, and `Table.csv` as a file.
"""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

from webcensus.present.figures import Bounds, bounds, change_bounds, number, percent, share_bounds, signed
from webcensus.present.plain_text import write_csv

if TYPE_CHECKING:
    from webcensus.estimate.compare.change import Movement
    from webcensus.estimate.rows import Share

_MOST_COLUMNS = 8


class Tone(StrEnum):
    """The kind of a cell. The values are its classes on a page."""

    NUMBER = "num"
    WORDS = "words"
    STEADY = "num muted"
    GAIN = "num news gain"
    LOSS = "num news loss"


class Cell(NamedTuple):
    text: str = ""
    """Empty where the bounds stand alone."""
    values: tuple[object, ...] = ()
    """For the CSV: none, one, or an estimate with its low and high."""
    bounds: Bounds | None = None
    tone: Tone = Tone.NUMBER
    remark: str = ""
    links: str | None = None
    """The column of `hosts` whose value the text is."""

    @property
    def main(self) -> str:
        return self.text or (self.bounds.short if self.bounds else "")

    @property
    def aside(self) -> str:
        """What stands in small print with the main text."""
        return self.bounds.short if self.text and self.bounds and not self.bounds.exact else self.remark


class Line(NamedTuple):
    key: str
    cells: Mapping[str, Cell]
    """By field. It may hold more than its table's columns, for a terminal to choose from."""
    kind: str = ""
    """Its class on a page: `group`, `part`, `total`, or `gone` for a key that has lost all its sites."""
    label: str = ""
    """What a page shows in place of the key."""

    def cell(self, field: str) -> Cell:
        return self.cells.get(field, Cell())


@dataclass(frozen=True, slots=True)
class Table:
    name: str
    """Its anchor, and the name of its CSV file."""
    title: str
    columns: Mapping[str, str]
    """The heading of each field. One that only the CSV has is empty."""
    lines: Sequence[Line]
    key: str = "key"
    """The field of the first column."""
    heading: str = ""
    """That of the first column."""
    note: str = ""
    shown: int | None = None
    """How many lines people are shown."""
    omitted: int = 0
    """How many rows were given no line, to save the time: a survey can have 50,000 networks."""
    rest: Line | None = None
    """What stands for the other lines."""
    links: str | None = None
    """The column of `hosts` whose values the keys are."""

    @property
    def visible(self) -> list[Line]:
        return [*self.lines[: self.shown], *filter(None, [self.rest])]

    def has_bounds(self, field: str) -> bool:
        return any(line.cell(field).aside for line in self.visible)

    @property
    def has_room(self) -> bool:
        """Whether a page is wide enough for the bounds to stand beside the figures."""
        shown = [field for field, heading in self.columns.items() if heading]
        return len(shown) + sum(map(self.has_bounds, shown)) <= _MOST_COLUMNS

    def csv(self, most: int | None = None) -> str:
        """It takes a table with a line, whose cells tell which columns have bounds."""
        first, out = self.lines[0].cells, io.StringIO()
        header = [it + end for it in self.columns for end in ("", "_low", "_high")[: len(first[it].values)]]
        rows = (
            [line.key, *(value for field in self.columns for value in line.cells[field].values)]
            for line in self.lines[:most]
        )
        write_csv([[self.key, *header], *rows], out)
        return out.getvalue()


def exactly(value: float) -> "Share":
    return {"estimate": value, "low": value, "high": value}


def share_of(part: "Share", whole: float) -> "Share":
    """A count and its bounds, each over the same total."""

    def over(value: float) -> float:
        return min(1.0, value / whole) if whole else 0.0

    return {"estimate": over(part["estimate"]), "low": over(part["low"]), "high": over(part["high"])}


def words(text: str | None, links: str | None = None) -> Cell:
    return Cell(text or "", (text,), tone=Tone.WORDS, links=links)


def count(value: float) -> Cell:
    return Cell(number(value), (round(value),))


def scaled(estimate: float, seen: int) -> Cell:
    """A count that has no bounds. If it was scaled up from a sample, it says how many were seen."""
    return count(estimate)._replace(remark=f"{number(seen)} seen" if estimate - seen >= 0.5 else "")


def amount(figure: "Share", *, alone: bool = False) -> Cell:
    """A count with bounds. With `alone`, the CSV has no estimate either."""
    text, estimate = ("", None) if alone else (number(figure["estimate"]), round(figure["estimate"], 2))
    return Cell(text, (estimate, round(figure["low"], 2), round(figure["high"], 2)), bounds(figure))


def portion(part: float, whole: float) -> Cell:
    return Cell(percent(part / whole), (round(100 * part / whole, 3),)) if whole else Cell("", (None,))


def bounded_portion(share: "Share", decimals: int = 1) -> Cell:
    values = tuple(round(100 * it, 3) for it in (share["estimate"], share["low"], share["high"]))
    return Cell(percent(share["estimate"], decimals), values, share_bounds(share, decimals))


def change(moved: "Movement", decimals: int = 0) -> Cell:
    text = signed(moved["change"], decimals, news=moved["news"])
    tone = Tone.STEADY if not moved["news"] else Tone.GAIN if moved["change"] > 0 else Tone.LOSS
    return Cell(text, (moved["change"], moved["low"], moved["high"]), change_bounds(moved), tone)
