"""Text from strangers, kept as text in a terminal, on a page, in a spreadsheet and in JSON."""

import csv
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from enum import StrEnum
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, TextIO

from rich.cells import cell_len

if TYPE_CHECKING:
    import pyarrow as pa

_MEASURED_ROWS = 1000  # a table's columns are as wide as these need
_WIDEST_PADDING = 60
# C0 and C1 controls drive the terminal; the marks, embeddings and isolates reorder what is around them; the
# line and paragraph separators break a row; and a lone surrogate cannot be encoded at all.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    r"""`text` with each control or direction character spelled out, as in `\x1b` or `\u202e`."""
    if text.isascii() and text.isprintable():
        return text
    return _UNSAFE.sub(lambda unsafe: unsafe[0].encode("unicode_escape").decode("ascii"), text)


def csv_cell(value: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe stands before it."""
    if not isinstance(value, str):
        return value
    guard = "'" if value.lstrip().startswith(("=", "+", "-", "@")) else ""
    return guard + printable(value)


def write_csv(rows: Iterable[Iterable[object]], out: TextIO) -> None:
    """Numbers stay numbers, and None is an empty cell."""
    csv.writer(out, lineterminator="\n").writerows(map(csv_cell, row) for row in rows)


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


def print_rows(batches: "pa.RecordBatchReader", format: Format, out: TextIO) -> None:
    """A query's rows, as they come."""
    names = batches.schema.names
    convert = _for_csv if format is Format.CSV else _plain
    rows = chain.from_iterable(
        zip(*(_converted(column, convert) for column in batch.columns), strict=True) for batch in batches
    )
    {Format.TABLE: _table, Format.CSV: _csv, Format.JSON: _json}[format](names, rows, out)


def _converted(column: "pa.Array", convert: Callable[[Any], Any]) -> Iterable[Any]:
    """Most columns have few distinct values, and each of those is converted once."""
    values, kind = _values(column), str(column.type)
    if re.fullmatch(r"list<\w+: string>", kind):
        values = [None if items is None else tuple(items) for items in values]
    elif not re.fullmatch(r"string|bool|u?int\d+", kind):
        # Equal values of other types may be written otherwise.
        return map(convert, values)
    return map({value: convert(value) for value in set(values)}.__getitem__, values)


def _values(column: "pa.Array") -> list[Any]:
    try:
        return list(column.to_pylist())
    except (ValueError, OverflowError):  # Python has no nanoseconds, and no year after 9999
        return list(column.cast("string").to_pylist())


def _plain(value: Any) -> Any:
    """A value that JSON has a type for. DuckDB's sums of integers arrive as decimals."""
    match value:
        case None | bool() | int() | str():
            return value
        case float():
            return value if math.isfinite(value) else None
        case Decimal():
            return int(value) if value == value.to_integral_value() else float(value)
        case list() | tuple():
            return [_plain(item) for item in value]
        case dict():
            return {key: _plain(item) for key, item in value.items()}
    return str(value)


def _text(value: Any) -> str:
    if value is None:
        return ""
    return printable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _json(names: Sequence[str], rows: Iterator[Sequence[Any]], out: TextIO) -> None:
    # An object holds a key once, and a query may name two columns alike.
    names = [f"{name}_{place + 1}" if name in names[:place] else name for place, name in enumerate(names)]
    opening = "["
    for row in rows:
        out.write(f"{opening}\n  {json.dumps(dict(zip(names, row, strict=True)))}")
        opening = ","
    out.write("[]\n" if opening == "[" else "\n]\n")


def _for_csv(value: Any) -> object:
    value = _plain(value)
    return csv_cell(_text(value) if isinstance(value, bool | list | dict) else value)


def _csv(names: Sequence[str], rows: Iterator[Sequence[Any]], out: TextIO) -> None:
    csv.writer(out, lineterminator="\n").writerows(chain([map(csv_cell, names)], rows))


def _table(names: Sequence[str], rows: Iterator[Sequence[Any]], out: TextIO) -> None:
    first = list(islice(rows, _MEASURED_ROWS))
    columns = list(zip(names, *first, strict=True))
    widths = [min(_WIDEST_PADDING, max(cell_len(_text(value)) for value in column)) for column in columns]
    numeric = [any(type(value) in (int, float) for value in column) for column in columns]
    for row in chain([names, ["-" * width for width in widths]], first, rows):
        cells = []
        for text, width, right in zip(map(_text, row), widths, numeric, strict=True):
            padding = " " * (width - cell_len(text))
            cells.append(padding + text if right else text + padding)
        out.write("  ".join(cells).rstrip() + "\n")
