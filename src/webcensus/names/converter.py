"""A program that prints the rows of a workbook or of a Parquet file as JSON, an array of them a line.

`workbooks.convert` runs it, with a request in JSON as its argument. It imports nothing of webcensus, so it starts fast.
"""

import datetime
import json
import math
import resource
import sys
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

_BATCH = 1000


def _text(value: Any) -> str:
    """A cell as a spreadsheet would save it, with dates in ISO 8601."""
    if isinstance(value, float):
        if math.isnan(value):
            return ""
        return str(int(value)) if value.is_integer() else f"{value:.15g}"
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, bool):
        return str(value).upper()
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value)


def _rows_of(sheet: Any) -> Iterator[list[str]]:
    """The library gives the empty rows above the first cell, but not the empty columns before it."""
    if sheet.start is not None:
        margin = [""] * sheet.start[1]
        for row in sheet.iter_rows():
            yield margin + [cell if type(cell) is str else _text(cell) for cell in row]


def workbook(path: str, sheet: str | None, head: int) -> Iterable[object]:
    """The rows of a sheet. Without one: each sheet's name, whether it is hidden, and its first rows."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with Path(path).open("rb") as file:  # given a path, the library goes by its extension
        book = CalamineWorkbook.from_filelike(file)
    if sheet is not None:
        return _rows_of(book.get_sheet_by_name(sheet))
    sheets = [listed for listed in book.sheets_metadata if listed.typ == SheetTypeEnum.WorkSheet]

    def first_rows(name: str) -> list[list[str]]:  # they are only needed for a choice
        return list(islice(filter(any, _rows_of(book.get_sheet_by_name(name))), head)) if sheets[1:] else []

    return ((it.name, it.visible != SheetVisibleEnum.Visible, first_rows(it.name)) for it in sheets)


def parquet(path: str, columns: list[str] | None, most_rows: int) -> Iterable[object]:
    import pyarrow.parquet as pq

    file = pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True)
    if file.metadata.num_rows > most_rows:
        raise OverflowError
    left = file.metadata.num_rows
    for batch in file.iter_batches(_BATCH, columns=columns, use_threads=False):
        left -= batch.num_rows
        yield from batch.to_pylist()
    if left:
        raise ValueError(f"{left:,} of its rows are missing")


def main(request: dict[str, Any]) -> None:
    for name, most in request["limits"].items():
        kind = getattr(resource, name)
        _, hard = resource.getrlimit(kind)
        resource.setrlimit(kind, (most if hard == resource.RLIM_INFINITY else min(most, hard), hard))
    try:
        rows = iter((workbook if request["kind"] == "workbook" else parquet)(**request["arguments"]))
        for first in rows:
            print(json.dumps(list(chain([first], islice(rows, _BATCH - 1))), default=_text))
    except BaseException as error:  # a panic in the library is no Exception
        too_large = isinstance(error, MemoryError | OverflowError) or "limit exceeded" in str(error)
        sys.exit(request["too_large"] if too_large else str(error) or type(error).__name__)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
