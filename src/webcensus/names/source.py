"""A file or standard input, compressed or not, opened by what its first bytes say that it is."""

import io
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from itertools import chain
from pathlib import Path
from typing import IO, NamedTuple

from webcensus.names.entries import ListFault
from webcensus.names.layout import MAX_LINE, Separator
from webcensus.names.records import Records, RecordTable, is_json, read_json
from webcensus.names.workbooks import Rate, as_lines, check_parts, convert, read_sheet
from webcensus.unpacking import PlainFile, UnpackFault, copy, is_tar, unpack

MAX_COPY = 2**30  # of a workbook or Parquet file that comes compressed or through a pipe
MAX_ROWS_PER_BYTE = 100  # of a Parquet file

_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_ARCHIVE = "is a web archive, not a list; make a survey of it with `webcensus import`"
_CONTROL_BYTES = bytes([*range(9), *range(14, 27), *range(28, 30), 31])


class Lines(NamedTuple):
    lines: Iterator[str]
    separator: Separator | None = None  # where the file says which it is


@contextmanager
def open_table(
    path: Path | str, sheet: str | None, rate: Rate, asked: Sequence[str] = ()
) -> Iterator[Lines | RecordTable]:
    """`sheet`, or else `rate`, picks the sheet of a workbook. `asked` has the columns that the user gave.

    Any fault while it is open is a ListFault.
    """
    with _plain(path) as plain, ExitStack() as stack:
        if plain.is_document or plain.head.startswith(_OLD_OFFICE):
            book = _on_disk(path, plain, stack)
            if plain.is_document:
                check_parts(book)
            rows = stack.enter_context(closing(read_sheet(book, sheet, rate)))
            first = next(rows, [""])
            yield Lines(as_lines(chain([first], rows)), Separator.COMMA if first[1:] else None)
        elif plain.head.startswith(b"PAR1\x15"):
            yield _parquet(_on_disk(path, plain, stack), stack)
        elif is_json(plain.head.decode("utf-8-sig", errors="replace")):
            yield RecordTable(read_json(_text(plain)), asked=asked)
        else:
            yield Lines(chain.from_iterable(_split(_text(plain))))


def read_lines(path: Path | str) -> Iterator[str]:
    """The lines of a text file, without their ends."""
    with _plain(path) as plain:
        yield from chain.from_iterable(_split(_text(plain)))


@contextmanager
def _plain(path: Path | str) -> Iterator[PlainFile]:
    try:
        opened = nullcontext(sys.stdin.buffer) if str(path) == "-" else Path(path).open("rb")  # noqa: SIM115
        with opened as stream, unpack(stream, _only_file) as files:
            yield next(files)
    except FileNotFoundError:
        raise ListFault("no such file; check the path") from None
    except IsADirectoryError:
        raise ListFault("is a folder; name the lists in it") from None
    except OSError as error:
        raise ListFault(f"cannot be read ({error.strerror}); check the file and its permissions") from None
    except UnpackFault as fault:
        raise ListFault(str(fault)) from None


def _on_disk(path: Path | str, plain: PlainFile, stack: ExitStack) -> Path:
    """These formats are not read from front to back."""
    if not plain.layers and str(path) != "-" and (real := Path(path).resolve()).is_file():
        return real
    file = stack.enter_context(tempfile.NamedTemporaryFile(prefix="webcensus-"))  # noqa: SIM115
    copy(plain.stream, file, MAX_COPY)
    file.flush()
    return Path(file.name)


def _parquet(path: Path, stack: ExitStack) -> RecordTable:
    def records(columns: list[str] | None) -> Records:
        rows = convert("parquet", path, columns=columns, most_rows=MAX_ROWS_PER_BYTE * path.stat().st_size)
        return enumerate(stack.enter_context(closing(rows)), 1)

    return RecordTable(records(None), records)


def _text(plain: PlainFile) -> IO[str]:
    _refuse_others(plain.head)
    # Bad bytes spoil only their own cell: a Latin-1 street name must not cost the whole list.
    return io.TextIOWrapper(plain.stream, encoding="utf-8-sig", errors="surrogateescape")


def _split(text: IO[str]) -> Iterator[list[str]]:
    """Yield the lines many at a time, which is far cheaper than one by one."""
    count = 0
    rest = ""
    # With blocks no longer than the limit, only a line that spans blocks can be over it.
    while block := text.read(MAX_LINE):
        lines = (rest + block).split("\n")
        if len(lines[0]) > MAX_LINE:
            raise ListFault(
                f"line {count + 1} is longer than {MAX_LINE:,} characters; put one name or row on each line"
            )
        rest = lines.pop()
        count += len(lines)
        yield lines
    if rest:
        yield [rest]


def _only_file(names: list[str]) -> list[str]:
    if "datapackage.json" in names and any(
        name.startswith("archive/") or name.endswith(".wacz") for name in names
    ):
        raise ListFault(_ARCHIVE)
    if len(names) != 1:
        raise ListFault(f"is a zip of {len(names)} files, not one; unpack it and name the lists in it")
    return names


def _refuse_others(head: bytes) -> None:
    if head.lstrip().startswith((b"WARC/", b"filedesc://")):
        raise ListFault(_ARCHIVE)
    if is_tar(head):
        raise ListFault("is a tar archive; unpack it and name the lists in it")
    if head.startswith(b"%PDF-"):
        raise ListFault("is a PDF document; copy its names into a text file or a spreadsheet")
    controls = len(head) - len(head.translate(None, _CONTROL_BYTES))
    if controls > max(2, len(head) // 20):
        raise ListFault("is not UTF-8 text (it is binary, or UTF-16); save it as UTF-8 text or CSV")
