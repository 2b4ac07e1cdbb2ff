"""An audit's sheet: writing it, and reading it as a person edited it and a spreadsheet or a script saved it."""

import csv
import io
import re
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from webcensus.errors import InputError
from webcensus.names.clean import InvalidName, clean_name
from webcensus.names.entries import ListFault
from webcensus.names.records import RecordTable
from webcensus.names.source import open_table
from webcensus.names.workbooks import SeveralSheets
from webcensus.present.plain_text import Format, print_rows
from webcensus.store.drafts import users_file

HOST, SETTLES, SKIP = "host", "settles", "skip"
_OF_THE_PAGE = ("title", "text", "form_pages")  # the columns with what a site showed
_SEPARATORS = ",;\t|"


class Label(NamedTuple):
    """What a person says of one site."""

    word: str
    """One of the audit's choices, or SKIP where they looked and could not tell, as when the site is down."""
    number: int | None = None

    def __str__(self) -> str:
        return f"{self.word}, {self.number}" if self.number else self.word


class FilledRow(NamedTuple):
    line: int
    label: Label
    settles: bool | None
    """Whether it was handed out for a template. It is None where the sheet has lost that column."""


class RowFault(Exception):
    """What is wrong with a row, and what to do about it."""


@contextmanager
def writing_sheet(out: Path, rows: list[dict[str, object]], taking_back: str) -> Iterator[None]:
    """It appears only if the block ends well, and never over a file that differs. `taking_back` would read that."""
    text = io.StringIO()
    print_rows(pa.Table.from_pylist(rows).to_reader(), Format.CSV, text)
    sheet = text.getvalue().encode("utf-8-sig")  # without the mark, Excel garbles the titles
    with users_file(out) as draft:
        if out.exists() and not (out.is_file() and out.read_bytes() == sheet):
            raise InputError(
                f"{out} exists and may hold edits: take them with `{taking_back}`, or give another --out"
            )
        draft.write_bytes(sheet)
        yield


def read_sheet(path: Path, columns: Sequence[str], label_of: Callable[..., Label]) -> dict[str, FilledRow]:
    """The rows by host, whose labels must all be clear. A row without one is passed over.

    The file must have the first of `columns`. `label_of` is given a row's cells in `columns`.
    """
    filled: dict[str, FilledRow] = {}
    for line, row in _rows(path, (*columns, SETTLES)):
        name = row.get(HOST, "")
        cells = [row.get(title, "") for title in columns]
        if not cells[0] and not (name and any(cells)):
            continue
        settles = bool(re.search("[1-9]", row[SETTLES])) if SETTLES in row else None
        try:
            host, label = _host(name), label_of(*cells)
            first = filled.setdefault(host, FilledRow(line, label, settles))
            if first.label != label:
                raise RowFault(f"{host} has another label on line {first.line}: keep one")
        except RowFault as fault:
            raise InputError(f"{path}, line {line}: {fault}") from None
    if not filled:
        raise InputError(f"{path} has no labels: fill in its column {columns[0]}")
    return filled


def no_such_site(name: str) -> str:
    return f"{name!r} is no site of this survey: mend the name, or delete the row"


def without_hosts(path: Path, is_gone: Callable[[str], bool], unshown: Container[str] = ()) -> str:
    """The text of a sheet, less the rows of some hosts. Those of `unshown` keep their labels, and lose their pages.

    The other lines stay as a person left them.
    """
    rows = _rows(path, [HOST])
    with open_table(path, None, lambda _: 1) as source:
        if isinstance(source, RecordTable):
            raise InputError(f"{path} is not CSV")
        lines = [f"{line}\n" for line in source.lines]
    starts = [line - 1 for line, _ in rows] + [len(lines)]
    kept = lines[: starts[0]]
    for (_, row), (start, end) in zip(rows, pairwise(starts), strict=True):
        host = row.get(HOST, "")
        with suppress(InvalidName):
            host = clean_name(host)
        if host in unshown and (header := _header(lines, [HOST])):
            kept.append(_without_page(lines[start:end], *header[1:]))
        elif not is_gone(host):
            kept += lines[start:end]
    return "".join(kept)


def _without_page(lines: list[str], separator: str, titles: list[str]) -> str:
    cells = next(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    shown = {place for place, title in enumerate(titles) if title in _OF_THE_PAGE}
    text = io.StringIO()
    row = ("" if place in shown else cell for place, cell in enumerate(cells))
    csv.writer(text, delimiter=separator, lineterminator="\n").writerow(row)
    return text.getvalue()


def _host(name: str) -> str:
    try:
        return clean_name(name)
    except InvalidName:
        raise RowFault(no_such_site(name)) from None


def _rows(path: Path, columns: Sequence[str]) -> list[tuple[int, Mapping[str, str]]]:
    """Each row below the header: its first line's number, and its cells by title."""

    def has_header(head: list[str]) -> int:
        return int(_header(head, columns) is not None)

    try:
        with open_table(path, None, has_header) as source:
            if isinstance(source, RecordTable):
                return list(_of_records(source, columns))
            return list(_of_lines([f"{line}\n" for line in source.lines], columns))
    except SeveralSheets:
        raise InputError(f"{path} has labels on several sheets: put them all on one") from None
    except ListFault as fault:
        raise InputError(f"{path}: {fault}") from None
    except RowFault as fault:
        raise InputError(f"{path}{fault}") from None


def _of_records(records: RecordTable, columns: Sequence[str]) -> Iterator[tuple[int, Mapping[str, str]]]:
    titles = _titles(records.short_titles())
    if HOST not in titles or columns[0] not in titles:
        raise _no_header(columns)
    wanted = [title for title in columns if title in titles]
    for line, cells in records.rows(titles.index(HOST), [titles.index(title) for title in wanted]):
        yield line, dict(zip((HOST, *wanted), map(str.strip, cells), strict=False))


def _of_lines(lines: list[str], columns: Sequence[str]) -> Iterator[tuple[int, Mapping[str, str]]]:
    if (found := _header(lines, columns)) is None:
        raise _no_header(columns)
    header, separator, titles = found
    for title in (HOST, *columns):
        if titles.count(title) > 1:
            raise RowFault(f", line {header}: two columns are called {title}: rename one")
    reader = csv.reader(lines[header:], delimiter=separator, skipinitialspace=True, strict=True)
    line = header + 1
    try:
        for cells in reader:
            if _titles(cells) != titles:  # two people's files, joined, have two headers
                yield line, dict(zip(titles, map(str.strip, cells), strict=False))
            line = header + reader.line_num + 1
    except csv.Error as error:
        raise RowFault(f", line {line}: a quote is out of place ({error}): save it as CSV again") from None


def _header(lines: list[str], columns: Sequence[str]) -> tuple[int, str, list[str]] | None:
    for number, line in enumerate(lines, 1):
        for separator in _SEPARATORS:
            with suppress(csv.Error):
                titles = _titles(next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))
                if HOST in titles and columns[0] in titles:
                    return number, separator, titles
    return None


def _no_header(columns: Sequence[str]) -> RowFault:
    return RowFault(
        f" has no header with the columns {HOST} and {columns[0]}: "
        "keep the one that audit wrote, and give the same --of"
    )


def _titles(cells: list[str]) -> list[str]:
    return [cell.strip().removeprefix("\ufeff").casefold() for cell in cells]
