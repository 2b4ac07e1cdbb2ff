"""A query's rows as a table, CSV or JSON. Their text comes from strangers, and stays text in each."""

import json
import math
from collections.abc import Iterator, Sequence
from decimal import Decimal
from enum import StrEnum
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, TextIO

from rich.cells import cell_len

from webcensus.present.plain_text import printable, write_csv

if TYPE_CHECKING:
    import pyarrow as pa

_MEASURED_ROWS = 1000  # a table's columns are as wide as these need
_WIDEST_PADDING = 60


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


def print_rows(batches: "pa.RecordBatchReader", format: Format, out: TextIO) -> None:
    names = batches.schema.names
    rows = (
        [_plain(value) for value in row]
        for batch in batches
        for row in zip(*map(_values, batch.columns), strict=True)
    )
    {Format.TABLE: _table, Format.CSV: _csv, Format.JSON: _json}[format](names, rows, out)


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
            return [_plain(each) for each in value]
        case dict():
            return {key: _plain(each) for key, each in value.items()}
    return str(value)


def _text(value: Any) -> str:
    return (
        ""
        if value is None
        else printable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
    )


def _json(names: Sequence[str], rows: Iterator[list[Any]], out: TextIO) -> None:
    # An object holds a key once, and a query may name two columns alike.
    names = [f"{name}_{at + 1}" if name in names[:at] else name for at, name in enumerate(names)]
    opening = "["
    for row in rows:
        out.write(f"{opening}\n  {json.dumps(dict(zip(names, row, strict=True)))}")
        opening = ","
    out.write("[]\n" if opening == "[" else "\n]\n")


def _csv(names: Sequence[str], rows: Iterator[list[Any]], out: TextIO) -> None:
    cells = ([_text(it) if isinstance(it, bool | list | dict) else it for it in row] for row in rows)
    write_csv(chain([list(names)], cells), out)


def _table(names: Sequence[str], rows: Iterator[list[Any]], out: TextIO) -> None:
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
