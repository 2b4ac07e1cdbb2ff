"""Paragraphs and tables as plain text for people."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.text import Text

from webcensus.present.plain_text import printable
from webcensus.present.table import Cell, Line, Tone

_GAP = "  "
_NARROWEST_KEY = 16
_MARKS = {Tone.GAIN: "*", Tone.LOSS: "*", Tone.STEADY: " "}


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

    def show(
        self, heading: str, lines: Iterable[Line], columns: Mapping[str, str], *, bounds_below: bool = False
    ) -> None:
        """Print lines of the table model, with a heading for each chosen field.

        The field `sites.bounds` gives the bounds of `sites` as "4 to 5", and `sites.short` as "4-5".
        """
        fields, rows = [field.partition(".")[::2] for field in columns], []
        for line in lines:
            rows.append([line.key, *(cell_text(line.cell(field), part) for field, part in fields)])
            if bounds_below and any(below := [cell_text(line.cell(field), "below") for field, _ in fields]):
                rows.append(["", *below])
        self.table([heading, *columns.values()], rows)

    def totals(self, lines: Iterable[Line], bounds: str = "Bounds") -> None:
        self.show("", lines, {"estimate": "Estimate", "estimate.bounds": bounds, "seen": "Seen"})

    def table(self, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        """Print cells of plain text. A table with no rows is left out."""
        if not rows:
            return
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


def cell_text(cell: Cell, part: str = "") -> str:
    match part:
        case "bounds":
            return str(cell.bounds or "")
        case "short":
            return cell.bounds.short.replace("–", "-") if cell.bounds else ""
        case "below":
            return f"({cell_text(cell, 'short')})" if cell.aside else ""
    return cell.text + _MARKS.get(cell.tone, "")
