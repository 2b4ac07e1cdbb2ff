"""A sheet of a workbook (xlsx, xlsb, xls or ods), as the lines that it would have when saved as CSV.

Workbooks and Parquet files are read in a process of their own, under limits of memory and time. A few bytes of either
can claim gigabytes, and a native library that cannot have them ends its whole process.
"""

import csv
import json
import os
import signal
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from webcensus.names import converter
from webcensus.names.entries import ListFault
from webcensus.progress import log

MAX_MEMORY = 2**30
MAX_SECONDS = 60  # of CPU, and one more for each 100 kB of the file
MAX_GROWTH = 1000  # the rows, as text, may be this many times the file's size
MAX_UNPACKED = 2**30
_HEAD_ROWS = 200
_FREE_BYTES = 64 * 2**20
_MAX_BATCH = 64 * 2**20
_TOO_LARGE = 3
_OVER_LIMITS = (_TOO_LARGE, -signal.SIGABRT, -signal.SIGXCPU, -signal.SIGKILL)
# Thread pools and Arrow's own allocator reserve memory that they never use, which would count.
_FRUGAL = {"ARROW_DEFAULT_MEMORY_POOL": "system", "OPENBLAS_NUM_THREADS": "1", "RUST_BACKTRACE": "0"}


def convert(kind: str, path: Path, **arguments: object) -> Generator[Any, None, None]:
    """The rows that the converter's function `kind` gives. A fault is raised after the last of them."""
    size = path.stat().st_size
    limits = {"RLIMIT_DATA": MAX_MEMORY, "RLIMIT_CPU": MAX_SECONDS + size // 100_000, "RLIMIT_CORE": 0}
    arguments["path"] = str(path)
    request = {"kind": kind, "arguments": arguments, "limits": limits, "too_large": _TOO_LARGE}
    command = [sys.executable, "-P", converter.__file__, json.dumps(request)]
    left = _FREE_BYTES + MAX_GROWTH * size
    too_large = ListFault(
        f"unpacks to too much: it needs more than {MAX_MEMORY >> 30} GiB of memory, or grows to more than "
        f"{MAX_GROWTH:,} times its size; check that it is the right file, and save its names as CSV"
    )
    with (
        tempfile.TemporaryFile() as said,
        subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=said, env=os.environ | _FRUGAL
        ) as child,
    ):
        assert child.stdout
        try:
            while (line := child.stdout.readline(_MAX_BATCH)).endswith(b"\n"):
                if (left := left - len(line)) < 0:
                    raise too_large
                yield from json.loads(line)
            if len(line) == _MAX_BATCH or child.wait() in _OVER_LIMITS:
                raise too_large
        finally:
            child.kill()
        if child.returncode:
            said.seek(0)
            cause = "".join(said.read().decode(errors="replace").strip().splitlines()[-1:])[:200]
            raise ListFault(
                f"is no spreadsheet, or is damaged, truncated or locked with a password ({cause}); "
                "copy it again, or save it as CSV"
            )


Rate = Callable[[list[str]], int]
"""Given a sheet's first lines, it says how likely that is the sheet to read: 0 for not at all."""


class SeveralSheets(ListFault):
    pass


def read_sheet(path: Path, wanted: str | None, rate: Rate) -> Generator[list[str], None, None]:
    """The rows from the first on, all of one width."""
    sheets = list(convert("workbook", path, sheet=None, head=0 if wanted else _HEAD_ROWS))
    if not sheets:
        raise ListFault("is a workbook with no sheet of cells; give another file")
    if wanted:
        name = _named([name for name, _, _ in sheets], wanted)
    else:
        ratings = {name: rate(list(as_lines(rows))) for name, _, rows in sheets}
        name = _evident(ratings, {name for name, is_hidden, _ in sheets if is_hidden})
    yield from convert("workbook", path, sheet=name, head=0)


def check_parts(path: Path) -> None:
    """The library stops at a sheet's last cell, which is before the checksum."""
    try:
        with zipfile.ZipFile(path) as parts:
            if sum(part.file_size for part in parts.infolist()) > MAX_UNPACKED:
                raise ListFault(f"unpacks to more than {MAX_UNPACKED >> 30} GiB; save the sheet as CSV")
            if damaged := parts.testzip():
                raise ListFault(f"is damaged in its part {damaged}; copy it again")
    except (RuntimeError, ValueError) as error:  # encrypted, or an unknown method
        raise ListFault(f"is damaged, or locked with a password ({error}); save it again") from None


def _named(names: Sequence[str], wanted: str) -> str:
    for name in names:
        if name.strip().casefold() == wanted.strip().casefold():
            return name
    if wanted.strip().isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise ListFault(
        f"has no sheet {wanted!r}; give one of {_listed(names)}, or a number from 1 to {len(names)}"
    )


def _evident(ratings: dict[str, int], hidden: set[str]) -> str:
    """What the user sees comes first. A hidden sheet is often an old copy, or the choices of a menu."""
    top = max(ratings.values())
    shown = max((rating for name, rating in ratings.items() if name not in hidden), default=0)
    best = [
        name
        for name, rating in ratings.items()
        if rating == top or (rating == shown > 0 and name not in hidden)
    ]
    if shown == top and (seen := [name for name in best if name not in hidden]):
        if top and (unseen := [name for name in best if name in hidden]) and not seen[1:]:
            log.warning(
                f"the hidden sheet {unseen[0]!r} holds names too, and is left out; --sheet would read it"
            )
        best = seen
    if top and best[1:]:
        raise SeveralSheets(f"the sheets {_listed(best)} each hold names; choose one with --sheet")
    return best[0]


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:30]))


class _Echo:
    """A file whose `write` gives back its text, so that a CSV writer returns each line."""

    def write(self, text: str) -> str:
        return text


def as_lines(rows: Iterable[list[str]]) -> Iterator[str]:
    """One line of CSV for each row, so that its number is the row's. A cell's own line breaks stay inside it.

    A sheet of one column may be a pasted list of any shape, so its cells are the lines themselves.
    """
    writer = csv.writer(_Echo())
    return (row[0] if len(row) == 1 else writer.writerow(row).removesuffix("\r\n") for row in rows)
