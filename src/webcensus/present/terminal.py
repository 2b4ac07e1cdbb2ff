"""Blocks as plain text, in which no markup takes effect.

Rich's own tables shorten cells to fit. A figure must never be cut, so here only words yield, and run on below.
"""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, zip_longest
from typing import NamedTuple

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.segment import Segment, Segments
from rich.text import Text

from webcensus.present.blocks import (
    Block,
    BlockGroup,
    Bullets,
    Cell,
    Definitions,
    Headline,
    Paragraph,
    Phrase,
    Section,
    Style,
    TableBlock,
    Tone,
    settled,
)
from webcensus.present.plain_text import printable

_GAP = "  "
_NARROWEST_WORDS = 16
_ROWS_AT_ONCE = 500
_MOST_BESIDE = 2  # where more of a table's columns can have bounds, these stand below their figures
_MARKS = {Tone.GAIN: "*", Tone.LOSS: "*", Tone.STEADY: " "}
_COLOURS = {Style.NOTICE: "yellow", Style.WARNING: "bold yellow"}


class _TextColumn(NamedTuple):
    texts: list[str]
    """The heading is the first."""
    is_words: bool = False
    below: Sequence[str] = ()
    """A second line for each of the texts."""

    @property
    def width(self) -> int:
        return max(cell_len(printable(text)) for text in {*self.texts, *self.below})

    def cells(self, width: int) -> list[list[str]]:
        """The padded lines of each row. A long table has few distinct texts, and each is laid out once."""
        rows = list(zip_longest(self.texts, self.below, fillvalue=""))
        laid_out = {row: self._cell(*row, width) for row in set(rows)}
        return [laid_out[row] for row in rows]

    def _cell(self, text: str, below: str, width: int) -> list[str]:
        text, room = printable(text), width or 1
        parts = [text] if cell_len(text) <= room else textwrap.wrap(text, room)
        # Some letters take two cells.
        lines = [line for part in parts for line in chop_cells(part, room)] or [""]
        if below:
            lines.append(below)
        return [self._padded(line, width) for line in lines]

    def _padded(self, text: str, width: int) -> str:
        padding = " " * (width - cell_len(text))
        return text + padding if self.is_words else padding + text


class Sheet:
    """`show` prints blocks. The other methods are for a command's own few lines."""

    def __init__(self, console: Console | None = None) -> None:
        self._console = console or Console()
        self._is_empty = True
        self._needs_gap = True

    def show(self, blocks: Iterable[Block]) -> None:
        if self._is_empty:
            self._needs_gap = False
        for block in settled(blocks):
            match block:
                case Section():
                    self._title(block.title)
                    self.show(block.blocks)
                case BlockGroup():
                    self.show(block.blocks)
                case Paragraph():
                    self.gap()
                    opening = "Warning: " if block.style is Style.WARNING else ""
                    self.say(opening + _joined(block.phrases), _COLOURS.get(block.style, ""))
                case Bullets():
                    self.gap()
                    for item in block.items:
                        self.say(_joined(item))
                case Definitions():
                    self.gap()
                    for term, phrases in block.terms.items():
                        self.say(f"{term}: {_joined(phrases, '; ')}")
                case Headline():
                    rows = [[label, _main(cell), str(cell.margin or "")] for label, cell, _ in block.figures]
                    self.table(["", "", ""], rows)
                case TableBlock():
                    self._table(block)

    def gap(self) -> None:
        """An empty line, unless one or a title stands just above."""
        if self._needs_gap:
            self._console.print()
        self._needs_gap = False

    def say(self, words: str, style: str = "") -> None:
        """A word that is too long for a line, such as a path, stays whole."""
        for line in textwrap.wrap(
            printable(words), self._console.width, break_long_words=False, break_on_hyphens=False
        ):
            self._line(line, style)

    def table(self, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        """Rows of a key and figures. A table with no rows is left out."""
        if rows:
            keys, *figures = map(list, zip(header, *rows, strict=True))
            self._grid([_TextColumn(keys, is_words=True), *map(_TextColumn, figures)])

    def _title(self, title: str) -> None:
        if title:
            self.gap()
            self.say(title, "bold")
            self._needs_gap = False

    def _table(self, table: TableBlock) -> None:
        self._title(table.title)
        columns = list(_text_columns(table))
        keys = columns[0]
        last = columns[-1]
        if last.is_words and last is not keys and self._room(columns) < 0:
            # Remarks that do not fit beside the figures follow the table.
            self._grid(columns[:-1])
            heading, *remarks = last.texts
            pairs = zip(keys.texts[1:], remarks, strict=True)
            self.say(f"{heading}: " + "; ".join(f"{text} ({key})" for key, text in pairs if text), "dim")
        else:
            self._grid(columns)
        if notes := table.notes:
            self.say(notes)

    def _room(self, columns: Sequence[_TextColumn]) -> int:
        return self._console.width + len(_GAP) - sum(column.width + len(_GAP) for column in columns)

    def _grid(self, columns: Sequence[_TextColumn]) -> None:
        widths = [column.width for column in columns]
        room = self._room(columns)
        for place in sorted(range(len(columns)), key=lambda place: -widths[place]):
            if room < 0 and columns[place].is_words and widths[place] > _NARROWEST_WORDS:
                narrower = max(widths[place] + room, _NARROWEST_WORDS)
                room += widths[place] - narrower
                widths[place] = narrower
        cells = zip(*map(_TextColumn.cells, columns, widths), strict=True)
        rows = ("\n".join(_lines(row, widths)) for row in cells)
        self.gap()
        if head := next(rows):
            self._line(head, "bold")
        while part := list(islice(rows, _ROWS_AT_ONCE)):
            # The rows are laid out already, and Rich would take as long again to measure them.
            self._console.print(Segments([Segment("\n".join(part).rstrip() + "\n")]), crop=False)
            self._is_empty, self._needs_gap = False, True

    def _line(self, line: str, style: str = "") -> None:
        self._console.print(Text(line.rstrip(), style=style), soft_wrap=True)
        self._is_empty = False
        self._needs_gap = True


def _joined(phrases: Iterable[Phrase], separator: str = "") -> str:
    return separator.join(phrase if isinstance(phrase, str) else phrase.text for phrase in phrases)


def _main(cell: Cell) -> str:
    if not cell.text and (ends := cell.ends):
        return ends.low if ends.exact else str(ends)
    return cell.text + _MARKS.get(cell.tone, "")


def _text_columns(table: TableBlock) -> Iterator[_TextColumn]:
    """A figure's bounds stand in a column beside it, or else in a line below it."""
    bounded = [column for column in table.shown if column.cells[0].text and column.cells[0].ends]
    for column in table.shown:
        figures = _TextColumn([column.heading, *map(_main, column.cells)], column.is_words)
        if not column.has_asides:
            yield figures
        elif len(bounded) > _MOST_BESIDE:
            asides = (f"({cell.aside})".replace("–", "-") if cell.aside else "" for cell in column.cells)
            yield figures._replace(below=["", *asides])
        else:
            yield figures
            yield _TextColumn(
                [table.range_heading, *(str(cell.margin or cell.remark) for cell in column.cells)]
            )


def _lines(cells: Sequence[Sequence[str]], widths: Sequence[int]) -> Iterator[str]:
    for texts in zip_longest(*cells, fillvalue=""):
        yield _GAP.join([text or " " * width for text, width in zip(texts, widths, strict=True)]).rstrip()
