"""What a section is made of: sentences, tables and charts, with nothing of a terminal or a page in them.

`present.sections` turns figures into blocks. `present.terminal` and `present.html` show any block.
"""

import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property, partial
from itertools import chain
from typing import Any, NamedTuple

from webcensus.present.figures import (
    Bounds,
    at_most,
    bounds,
    change_bounds,
    in_sentence,
    is_exact,
    number,
    percent,
    share_bounds,
    signed,
)
from webcensus.present.plain_text import write_csv
from webcensus.present.ranges import Doubt, Range, explanation, gain, range_for
from webcensus.present.ranges import Interval as Interval

_ENDS = ("low", "high", "ci_low", "ci_high")


class Tone(StrEnum):
    """The kind of a cell. The values are its classes on a page."""

    NUMBER = "num"
    WORDS = "words"
    STEADY = "num muted"
    GAIN = "num significant gain"
    LOSS = "num significant loss"


class Counted(NamedTuple):
    """What a figure counts, so that a page can lead to the names that were seen of it."""

    measure: str
    keys: tuple[tuple[str, str], ...]
    """Each is a column and its value."""


class Cell(NamedTuple):
    """A figure or a few words, in a table or in a sentence."""

    text: str = ""
    """Empty where the bounds stand alone."""
    values: tuple[object, ...] = ()
    """For the CSV: none, one, or an estimate with its low and high."""
    bounds: Bounds | None = None
    """Those of a cell that has no `figure`, and so no choice of range."""
    tone: Tone = Tone.NUMBER
    remark: str = ""
    label: str = ""
    """What a page shows in place of the text. A terminal keeps the text, which is what `--where` takes."""
    column: str | None = None
    """The column of `hosts` whose value the text is. A page gives such a value its label and its link."""
    is_past: bool = False
    """Whether that value is to be looked for in the earlier of two surveys."""
    figure: Interval | None = None
    """A count or a share with both its intervals. It is empty for a share of nothing."""
    is_share: bool = False
    write_range: Callable[[Interval], Bounds] | None = None
    """Without it, only the CSV has the figure's intervals."""
    range: Range = Range.FULL
    """A table sets it for all its cells."""
    counted: Counted | None = None
    bar: float | None = None
    """The length, up to 1, of a bar that a page draws under a row's name."""

    @property
    def ends(self) -> Bounds | None:
        if self.figure and self.write_range:
            return self.write_range(self.range.of(self.figure))
        return self.bounds

    @property
    def further_values(self) -> dict[str, float | None]:
        """For the CSV: the ends of both intervals that `values` lacks."""
        if self.figure is None:
            return {}
        scale, decimals = (100, 3) if self.is_share else (1, 2)
        ends = {end: self.figure.get(end) for end in _ENDS[len(self.values) - 1 :]}
        return {end: value and round(scale * value, decimals) for end, value in ends.items()}

    @property
    def main(self) -> str:
        if not self.text and (ends := self.ends):
            return ends.short
        return self.text

    @property
    def margin(self) -> Bounds | None:
        """The bounds, where they stand with an estimate and say more than it does."""
        return ends if self.text and (ends := self.ends) and not ends.exact else None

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
    """A count with its bounds, or the bounds without it if they are to stand `alone` or it is `rough`."""
    alone = alone or figure.get("rough", False)
    ends = round(figure["low"], 2), round(figure["high"], 2)
    text, estimate = ("", None) if alone else (number(figure["estimate"]), round(figure["estimate"], 2))
    return Cell(text, (estimate, *ends), figure=figure, write_range=bounds)


def percentage(share: float | None) -> Cell:
    return Cell("", (None,)) if share is None else Cell(percent(share), (round(100 * share, 3),))


def bounded_percentage(share: Interval | None, decimals: int = 1) -> Cell:
    if share is None:
        return Cell("", (None, None, None), figure={}, is_share=True, write_range=share_bounds)
    values = tuple(round(100 * share[end], 3) for end in ("estimate", "low", "high"))
    write = partial(share_bounds, decimals=decimals)
    return Cell(percent(share["estimate"], decimals), values, figure=share, is_share=True, write_range=write)


def without_range(cell: Cell) -> Cell:
    """For a share that stands beside its count, whose range says the same."""
    return cell._replace(values=cell.values[:1], write_range=None)


def difference(value: float, decimals: int = 0) -> Cell:
    """A change that has no interval."""
    return Cell(signed(value, decimals), (value,))


def change(movement: Mapping[str, Any], decimals: int = 0) -> Cell:
    tone = Tone.STEADY
    if significant := movement["news"] and bool(decimals or round(movement["change"])):
        tone = Tone.GAIN if movement["change"] > 0 else Tone.LOSS
    text = signed(movement["change"], decimals, significant=significant)
    return Cell(
        text, (movement["change"], movement["low"], movement["high"]), change_bounds(movement, decimals), tone
    )


# Tables.

WHOLE_RECORD = "*"


class TableColumn(NamedTuple):
    name: str
    """In the CSV."""
    heading: str | None
    """A column without one is in the CSV alone."""
    cell: Callable[[Any], Cell] | None = None
    """It makes the cell from a record's value. Without it, that value is the cell."""
    of: str | None = None
    """The record's field, if that is not `name`, or WHOLE_RECORD."""
    unit: str | None = None
    """What its figures count, in the plural, if the heading does not say it."""

    def cell_for(self, record: Mapping[str, Any]) -> Cell:
        value: Any = record if self.of == WHOLE_RECORD else record[self.of or self.name]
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
    """Its first column names the rows. Cells are made as they are needed, as a survey can have 50,000 networks.

    Its cells that have a `figure` all show the range that `present.ranges` chooses for the table.
    """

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
    """Of each row, where they differ: `group`, `part`, `total`, or `repeat` for one that only the CSV needs."""
    bounds_heading: str = "Bounds"
    """For cells that have `bounds` of their own."""
    also_shown: Sequence[Mapping[str, Any]] = ()
    """Records beyond the first `most` that are not to be cut off."""
    whole: Mapping[str, Interval] | None = None
    """The total of each column of counts, by its name. With it, a last row has what is in no other row."""
    rows_are_wholes: bool = False
    """Whether each row is a total of its own, as the months of a trend are."""
    is_headline: bool = False
    """Headline figures always show their full bounds."""
    has_csv: bool = True
    """Not where its records are only a part of the rows, as on one page of many."""

    @cached_property
    def _doubts(self) -> list[Doubt]:
        """Over all records, shown or not. Shares speak only for a table that has no counts."""
        of_counts: list[Doubt] = []
        of_shares = []
        for column in self.columns if self.records else ():
            first = column.cell_for(self.records[0])
            if column.heading is None or not first.write_range or (first.is_share and of_counts):
                continue
            figures = [figure for record in self.records if (figure := column.cell_for(record).figure)]
            unit = column.unit or in_sentence(column.heading)
            if first.is_share:
                of_shares.append(Doubt.of_shares(figures))
            elif self.rows_are_wholes:
                of_counts += [Doubt.of_counts(unit, [figure], None) for figure in figures]
            else:
                of_counts.append(Doubt.of_counts(unit, figures, (self.whole or {}).get(column.name)))
        return of_counts or of_shares

    @cached_property
    def range(self) -> Range:
        return Range.FULL if self.is_headline else range_for(self._doubts)

    @property
    def range_heading(self) -> str:
        return self.range.capitalize() if self._doubts else self.bounds_heading

    @property
    def notes(self) -> str:
        """All that stands under it."""
        cells = (cell for column in self.shown for cell in column.cells if cell.figure)
        has_ranges = any((ends := cell.ends) and not ends.exact for cell in cells)
        about_ranges = explanation(
            self.range, [] if self.is_headline else self._doubts, has_ranges=has_ranges
        )
        return " ".join(filter(None, [self.note, *about_ranges]))

    def _last_rows(self) -> Iterator[Rest]:
        if self.rest:
            yield self.rest
        gains = {name: gain(figure) for name, figure in (self.whole or {}).items()}
        shown = (column.name for column in self.columns if column.heading is not None)
        if untold := {name: Cell(f"up to {at_most(gains[name])}") for name in shown if gains.get(name)}:
            yield Rest("could not tell, in no row", untold)

    @cached_property
    def shown(self) -> list[ShownColumn]:
        shown: list[ShownColumn] = []
        records = [*self.records[: self.most], *self.also_shown]
        for column in self.columns:
            if column.heading is not None:
                made = map(column.cell_for, records)
                cells = [cell._replace(range=self.range) if cell.figure else cell for cell in made]
                for row in self._last_rows():
                    cells.append(row.cells.get(column.name, Cell()) if shown else words(row.label))
                shown.append(ShownColumn(column.heading, cells))
        return shown

    def csv(self, most: int | None = None) -> str:
        """With at most `most` rows and columns. The further ends of intervals come last, as they were added last."""
        columns = self.columns[:most]
        first = [(column.name, column.cell_for(self.records[0])) for column in columns]
        header = [
            name + ending for name, cell in first for ending in ("", "_low", "_high")[: len(cell.values)]
        ]
        header += [f"{name}_{end}" for name, cell in first for end in cell.further_values]
        rows = (_csv_row(columns, record) for record in self.records[:most])
        out = io.StringIO()
        write_csv(chain([header], rows), out)
        return out.getvalue()


def _csv_row(columns: Sequence[TableColumn], record: Mapping[str, Any]) -> list[object]:
    cells = [column.cell_for(record) for column in columns]
    further = (value for cell in cells for value in cell.further_values.values())
    return [*(value for cell in cells for value in cell.values), *further]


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
    starts_anew: bool = False
    """No line leads to it from the point before."""


class BarChart(NamedTuple):
    title: str
    rows: Sequence[tuple[str, Sequence[Mark]]]
    """A label, and a bar for each of the `series`."""
    of_shares: bool = False
    series: Sequence[str] = ("",)
    range: Range = Range.FULL
    """That of its table."""

    @property
    def marks(self) -> list[Mark]:
        return [mark for _, bars in self.rows for mark in bars]


class LineChart(NamedTuple):
    title: str
    dates: Sequence[str]
    series: Mapping[str, Sequence[Mark]]
    breaks: Sequence[str]
    """The dates at which the method changed."""
    of_shares: bool = False
    range: Range = Range.FULL
    """That of its table."""

    @property
    def marks(self) -> list[Mark]:
        return [mark for line in self.series.values() for mark in line]


def has_ranges(chart: BarChart | LineChart) -> bool:
    return not all(is_exact(chart.range.of(mark.figure)) for mark in chart.marks)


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
