"""Read a host list of any shape as a stream of clean names and invalid lines."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from webcensus.errors import InputError
from webcensus.names.clean import InvalidName, clean_name
from webcensus.names.entries import (
    Entry,
    Invalid,
    ListFault,
    Names,
    Record,
    ZoneRecord,
    invalid,
    is_blocklist,
    is_index,
    is_name_like,
    likely_name,
    may_hold_several,
    plausible,
    read_blocklist,
    read_index,
    split_cell,
)
from webcensus.names.layout import (
    Row,
    Separator,
    TableLayout,
    find_layout,
    is_comment,
    is_reversed,
    lack_first,
    locate,
    rate_as_list,
    reverse_labels,
    split_rows,
    title_strength,
)
from webcensus.names.records import RecordTable
from webcensus.names.source import Lines, open_table
from webcensus.names.zone import is_zone, read_zone

__all__ = ["Entry", "Invalid", "read_list", "read_records"]

_MOST_IN_A_ROW = 4096
_HEAD_LINES = 1000
_HEAD_CHARACTERS = 2_000_000
_MEND = "give UTF-8 text with one host name or URL a line, or name the column with --column"


def read_table(rows: Iterable[Row], layout: TableLayout) -> Iterator[Record]:
    """Yield each name in a row of data, or an Invalid for a row that has none. A plain list has one column."""
    column, header_line, kept, backwards = layout.column, layout.header_line, layout.kept, layout.reversed
    names: list[str] = []
    for line, cells in rows:
        cell = cells[column] if column < len(cells) else ""
        if line <= header_line:
            if line < header_line and likely_name(cell):
                yield invalid(line, cell, "above the header")
            continue
        parts = split_cell(cell) if may_hold_several(cell) else [cell]
        if len(cells) > column + 1 and layout.runs_on:
            more = [part for later in cells[column + 1 :] for part in split_cell(later) if is_name_like(part)]
            parts = [*parts, *more] if cell.strip() or not more else more
        for part in parts:
            try:
                name = clean_name(reverse_labels(part) if backwards else part)
            except InvalidName as error:
                # Files joined end to end repeat their header.
                if cells != layout.header and any(map(str.strip, cells)):
                    yield Names(names)
                    names = []
                    yield invalid(line, part.strip() or layout.separator.value.join(cells), error.reason)
            else:
                if kept:
                    yield Entry(name, _kept_cells(line, cells, layout))
                else:
                    names.append(name)
        if len(names) >= _MOST_IN_A_ROW:
            yield Names(names)
            names = []
    yield Names(names)


def _kept_cells(line: int, cells: list[str], layout: TableLayout) -> tuple[str | None, ...]:
    if layout.separator is Separator.SPACES and len(cells) != layout.width and set(layout.kept) != {None}:
        raise ListFault(
            f"line {line} has {len(cells)} words for {layout.width} columns, so the cells to keep cannot be "
            "told apart; separate the columns with tabs or commas"
        )
    kept = [cells[at].strip() if at is not None and at < len(cells) else "" for at in layout.kept]
    try:
        "".join(kept).encode()
    except UnicodeEncodeError:
        raise ListFault(f"line {line} has a cell to keep that is not UTF-8; save the file as UTF-8") from None
    return tuple([cell or None for cell in kept])


class _Table(NamedTuple):
    layout: TableLayout
    read: Callable[[tuple[int | None, ...]], Iterator[Record]]
    """It is given the columns to keep."""


def read_list(path: Path | str, **options: Any) -> Iterator[Entry | Invalid]:
    """As `read_records`, with an Entry for each name."""
    for record in read_records(path, **options):
        if isinstance(record, Names):
            yield from (Entry(name, ()) for name in record.names)
        else:
            yield record


def read_records(
    path: Path | str,
    *,
    column: str | None = None,
    keep: Sequence[str] = (),
    sheet: str | None = None,
    note: Callable[[ZoneRecord], None] | None = None,
    lacks: Callable[[str | None, str], None] | None = None,
    keep_all: Callable[[list[str]], None] | None = None,
) -> Iterator[Record]:
    """Yield a list's entries and invalid lines in order, repeats included. The path `-` is standard input.

    `column`, `keep` and a workbook's `sheet` are given by title, in any letter case, or by number from 1. Raises
    InputError while it is iterated: for a truncated file or one with hardly a name, only at the end. `note` is
    given the records that a zone has for its names.

    With `lacks`, a list may lack a column, or be empty. That is then called with the column, or None, and the error.
    With `keep_all`, a table's other columns are all kept, and that is first given their titles.
    """

    def lacking(wanted: str | None, fault: str) -> None:
        if lacks is None:
            raise ListFault(fault)
        lacks(wanted, f"{_label(path)}: {fault}")

    def has_no_columns(kind: str) -> None:
        for wanted in filter(None, (column, *keep)):
            lacking(wanted, f"is {kind}, which has no columns; leave out --column and --keep")

    with _opened(path, sheet, [column or "", *keep]) as (source, head):
        if lacks and _is_empty(source, head):
            lacking(None, "no usable name: it has no entries")
        elif isinstance(source, Lines) and is_blocklist(head):
            has_no_columns("a blocklist")
            mend = "give a list with rules such as ||example.org^"
            yield from plausible(read_blocklist(chain(head, source.lines)), (), mend, sparse=True)
        elif isinstance(source, Lines) and is_zone(head):
            has_no_columns("a DNS zone")
            mend = "give a zone that delegates names such as example.org: only owners of NS records count"
            yield from plausible(read_zone(chain(head, source.lines), note), (), mend, sparse=True)
        elif isinstance(source, Lines) and not (column or keep or keep_all) and is_index(head):
            yield from plausible(read_index(chain(head, source.lines)), head, _MEND, sparse=True)
        else:
            layout, read = _table(source, head, column, keep)
            if lacks and len(layout.titles) == 1:
                # Its column 1 is the name, and not what the other lists have there.
                absent = dict.fromkeys(keep, "has only the column of names")
                layout = replace(layout, kept=(None,) * len(keep), lacking=absent | layout.lacking)
            for wanted, fault in layout.lacking.items():
                lacking(wanted, fault)
            meant = column is not None or (bool(layout.titles[1:]) and _is_titled(layout))
            if keep_all and (others := _other_columns(layout)):
                keep_all([layout.titles[at] or f"column {at + 1}" for at in others])
                layout, meant = replace(layout, kept=others), True
            yield from plausible(read(layout.kept), head, _MEND, sparse=meant)


def _other_columns(layout: TableLayout) -> tuple[int, ...]:
    titles = enumerate(layout.titles)
    return tuple(at for at, title in titles if at != layout.column and (title or not layout.header))


def _table(source: Lines | RecordTable, head: list[str], column: str | None, keep: Sequence[str]) -> _Table:
    if isinstance(source, RecordTable):
        return _of_records(source, column, keep)
    layout = find_layout(head, column, keep, source.separator)
    rows = split_rows(chain(head, source.lines), layout.separator)
    return _Table(layout, lambda kept: read_table(rows, replace(layout, kept=kept)))


def _of_records(records: RecordTable, column: str | None, keep: Sequence[str]) -> _Table:
    lacking: dict[str, str] = {}
    place = None if column is None else locate(records.title_of(column), records.titles, lacking)
    with lack_first(lacking):
        chosen = records.choose() if place is None else records.column(place)
    kept = tuple(locate(records.title_of(wanted), records.titles, lacking) for wanted in keep)
    titles = records.short_titles()
    layout = TableLayout(
        Separator.COMMA, 0, [], len(titles), chosen.index, kept, is_reversed(chosen), titles, lacking
    )

    def read(wanted: tuple[int | None, ...]) -> Iterator[Record]:
        narrow = replace(layout, column=0, kept=tuple(range(1, len(wanted) + 1)))
        return read_table(records.rows(chosen.index, wanted), narrow)

    return _Table(layout, read)


def _is_titled(layout: TableLayout) -> bool:
    return title_strength(layout.titles[layout.column]) == 2


def _is_empty(source: Lines | RecordTable, head: list[str]) -> bool:
    if isinstance(source, RecordTable):
        return source.is_empty
    has_content = any(line.strip() and not is_comment(line, Separator.NONE) for line in head)
    return not has_content and next(source.lines, None) is None


def _label(path: Path | str) -> str:
    return "standard input" if str(path) == "-" else str(path)


@contextlib.contextmanager
def _opened(
    path: Path | str, sheet: str | None, asked: Sequence[str]
) -> Iterator[tuple[Lines | RecordTable, list[str]]]:
    """It gives the first lines of a text too, and puts the file's name into each fault."""
    try:
        with open_table(path, sheet, rate_as_list, asked) as source:
            yield source, _take_head(source.lines) if isinstance(source, Lines) else []
    except ListFault as fault:
        raise InputError(f"{_label(path)}: {fault}") from None


def _take_head(lines: Iterator[str]) -> list[str]:
    """Take the first lines, which show the list's shape. Comments do not count towards their number."""
    head = []
    telling = size = 0
    for line in lines:
        head.append(line)
        size += len(line) + 1
        telling += bool(line.strip(", \t")) and not is_comment(line, Separator.NONE)
        if telling == _HEAD_LINES or size > _HEAD_CHARACTERS:
            break
    return head
