"""What a section is made of: sentences, tables and charts, with nothing of a terminal or a page in them.

`present.sections` turns figures into blocks. `present.terminal` and `present.html` show any block.
"""

import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

from webcensus.present.figures import Bounds, bounds, change_bounds, number, percent, share_bounds, signed
from webcensus.present.plain_text import write_csv

Interval = Mapping[str, Any]
"""Any record with an `estimate`, a `low` and a `high`."""


class Tone(StrEnum):
    """The kind of a cell. The values are its classes on a page."""

    NUMBER = "num"
    WORDS = "words"
    STEADY = "num muted"
    GAIN = "num significant gain"
    LOSS = "num significant loss"


class Cell(NamedTuple):
    """A figure or a few words, in a table or in a sentence."""

    text: str = ""
    """Empty where the bounds stand alone."""
    values: tuple[object, ...] = ()
    """For the CSV: none, one, or an estimate with its low and high."""
    bounds: Bounds | None = None
    tone: Tone = Tone.NUMBER
    remark: str = ""
    label: str = ""
    """What a page shows in place of the text. A terminal keeps the text, which is what `--where` takes."""
    column: str | None = None
    """The column of `hosts` whose value the text is. A page gives such a value its label and its link."""
    is_past: bool = False
    """Whether that value is to be looked for in the earlier of two surveys."""

    @property
    def main(self) -> str:
        if self.bounds and not self.text:
            return self.bounds.short
        return self.text

    @property
    def margin(self) -> Bounds | None:
        """The bounds, where they stand with an estimate and say more than it does."""
        return self.bounds if self.text and self.bounds and not self.bounds.exact else None

    @property
    def aside(self) -> str:
        """What stands in small print with the main text."""
        return self.margin.short if self.margin else self.remark


def words(text: str | None, column: str | None = None, *, label: str = "", is_past: bool = False) -> Cell:
    return Cell(text or "", (text,), tone=Tone.WORDS, label=label, column=column, is_past=is_past)


def value_of(column: str) -> Callable[[str | None], Cell]:
    return lambda text: words(text, column)


def count(value: float) -> Cell:
    return Cell(number(value), (round(value),))


def scaled(estimate: float, seen: int) -> Cell:
    """A count that has no bounds. If it was scaled up from a sample, it says how many were seen."""
    if estimate - seen < 0.5:
        return count(estimate)
    return count(estimate)._replace(remark=f"{number(seen)} seen")


def exactly(value: float) -> Interval:
    return {"estimate": value, "low": value, "high": value, "ci_low": value, "ci_high": value}


def amount(figure: Interval, *, alone: bool = False) -> Cell:
    """A count with its bounds, or with `alone` the bounds without it."""
    ends = round(figure["low"], 2), round(figure["high"], 2)
    if alone:
        return Cell("", (None, *ends), bounds(figure))
    return Cell(number(figure["estimate"]), (round(figure["estimate"], 2), *ends), bounds(figure))


def percentage(share: float | None) -> Cell:
    return Cell("", (None,)) if share is None else Cell(percent(share), (round(100 * share, 3),))


def bounded_percentage(share: Interval | None, decimals: int = 1) -> Cell:
    if share is None:
        return Cell("", (None, None, None))
    values = tuple(round(100 * share[end], 3) for end in ("estimate", "low", "high"))
    return Cell(percent(share["estimate"], decimals), values, share_bounds(share, decimals))


def difference(value: float, decimals: int = 0) -> Cell:
    """A change that has no interval."""
    return Cell(signed(value, decimals), (value,))


def change(movement: Mapping[str, Any], decimals: int = 0) -> Cell:
    tone = Tone.STEADY
    if significant := movement["news"]:
        tone = Tone.GAIN if movement["change"] > 0 else Tone.LOSS
    text = signed(movement["change"], decimals, significant=significant)
    return Cell(text, (movement["change"], movement["low"], movement["high"]), change_bounds(movement), tone)


# Tables.


class TableColumn(NamedTuple):
    name: str
    """In the CSV."""
    heading: str | None
    """A column without one is in the CSV alone."""
    cell: Callable[[Any], Cell] | None = None
    """It makes the cell from a record's value. Without it, that value is the cell."""
    of: str | None = None
    """The record's field, if that is not `name`."""

    def cell_for(self, record: Mapping[str, Any]) -> Cell:
        value = record[self.of or self.name]
        return self.cell(value) if self.cell else value


class Rest(NamedTuple):
    """A last row that the CSV lacks: all that a table cut short does not show, or a total."""

    label: str
    cells: Mapping[str, Cell]
    """By the column's name. A column that does not add up has none."""


class ShownColumn(NamedTuple):
    heading: str
    cells: list[Cell]

    @property
    def is_words(self) -> bool:
        return self.cells[0].tone is Tone.WORDS

    @property
    def has_asides(self) -> bool:
        return any(cell.aside for cell in self.cells)


@dataclass(frozen=True)
class TableBlock:
    """Its first column names the rows. Cells are made as they are needed, as a survey can have 50,000 networks."""

    name: str
    """Its anchor, and the name of its CSV file."""
    title: str
    columns: Sequence[TableColumn]
    records: Sequence[Mapping[str, Any]]
    """With none, the table is left out."""
    note: str = ""
    most: int | None = None
    """How many of the records people are shown. The CSV has them all."""
    rest: Rest | None = None
    kinds: Sequence[str] = ()
    """Of each row, where they differ: `group`, `part` or `total`."""
    bounds_heading: str = "Bounds"

    @cached_property
    def shown(self) -> list[ShownColumn]:
        shown: list[ShownColumn] = []
        for column in self.columns:
            if column.heading is not None:
                cells = [column.cell_for(record) for record in self.records[: self.most]]
                if self.rest:
                    cells.append(
                        self.rest.cells.get(column.name, Cell()) if shown else words(self.rest.label)
                    )
                shown.append(ShownColumn(column.heading, cells))
        return shown

    def csv(self, most: int | None = None) -> str:
        header = [
            column.name + ending
            for column in self.columns
            for ending in ("", "_low", "_high")[: len(column.cell_for(self.records[0]).values)]
        ]
        rows = (
            [value for column in self.columns for value in column.cell_for(record).values]
            for record in self.records[:most]
        )
        out = io.StringIO()
        write_csv(chain([header], rows), out)
        return out.getvalue()


# Sentences and lists.


class Style(StrEnum):
    """The values are a paragraph's classes on a page."""

    PLAIN = ""
    LEAD = "lead"
    NOTE = "note"
    NOTICE = "notice"
    WARNING = "notice warning"
    ADVICE = "advice"
    """For whoever runs the survey. A page's readers cannot act on it, so only a terminal shows it."""


class Tagged(NamedTuple):
    """Words that a page sets apart."""

    tag: str
    """`strong`, `em`, `code`, `pre`, or `a` with an anchor."""
    text: str
    anchor: str = ""


Phrase = str | Tagged | Cell


class Paragraph:
    def __init__(self, *phrases: Phrase, style: Style = Style.PLAIN, anchor: str = "") -> None:
        self.phrases = phrases
        self.style = style
        self.anchor = anchor


def sentences(texts: Iterable[str], style: Style = Style.PLAIN, anchor: str = "") -> Paragraph:
    return Paragraph(" ".join(texts), style=style, anchor=anchor)


def warnings(texts: Iterable[str]) -> list[Paragraph]:
    return [Paragraph(text, style=Style.WARNING) for text in texts]


class Bullets(NamedTuple):
    items: Sequence[Sequence[Phrase]]


class Definitions(NamedTuple):
    terms: Mapping[str, Sequence[Phrase]]
    """Each phrase stands on a line of its own."""


class KeyFigure(NamedTuple):
    label: str
    cell: Cell
    meaning: str = ""


class Headline(NamedTuple):
    figures: Sequence[KeyFigure]


# Charts. Each stands near a table of its figures, so a terminal can leave it out.


class Mark(NamedTuple):
    """A bar, or a point of a line."""

    figure: Interval
    text: str = ""
    alone: bool = False
    """Draw its bounds and not its estimate."""


class BarChart(NamedTuple):
    title: str
    rows: Sequence[tuple[str, Sequence[Mark]]]
    """A label, and a bar for each of the `series`."""
    of_shares: bool = False
    series: Sequence[str] = ("",)


class LineChart(NamedTuple):
    title: str
    dates: Sequence[str]
    series: Mapping[str, Sequence[Mark]]
    breaks: Sequence[str]
    """The dates at which the method changed."""
    of_shares: bool = False


# Blocks together.


class BlockGroup(NamedTuple):
    blocks: Sequence["Block"]
    side_by_side: bool = True
    """Where there is room."""


class Section(NamedTuple):
    anchor: str
    title: str
    blocks: Iterable["Block"]
    """With none, the section is left out. A generator does no work for a section that is not chosen."""
    boxed: bool = False


Block = (
    Paragraph | Bullets | Definitions | Headline | TableBlock | BarChart | LineChart | BlockGroup | Section
)


def settled(blocks: Iterable[Block]) -> Iterator[Block]:
    """The blocks that have something to show, each with its own blocks in a list."""
    for block in blocks:
        if isinstance(block, BlockGroup | Section):
            if inner := list(settled(block.blocks)):
                yield block._replace(blocks=inner)
        elif not isinstance(block, TableBlock) or block.records:
            yield block


def tables_in(blocks: Iterable[Block]) -> Iterator[TableBlock]:
    for block in blocks:
        if isinstance(block, BlockGroup | Section):
            yield from tables_in(block.blocks)
        elif isinstance(block, TableBlock):
            yield block
