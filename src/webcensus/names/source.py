"""A file or standard input, compressed or not, as lines of text."""

import io
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import IO

from webcensus.names.entries import ListFault
from webcensus.unpacking import UnpackFault, is_tar, unpack

MAX_LINE = 131_072

_SPREADSHEET = "is a spreadsheet or office document; save it as CSV (UTF-8)"
_CONTROL_BYTES = bytes([*range(9), *range(14, 27), *range(28, 32)])


def read_blocks(path: Path | str) -> Iterator[list[str]]:
    """Yield the lines without their ends, many at a time, which is far cheaper than one by one."""
    try:
        opened = nullcontext(sys.stdin.buffer) if str(path) == "-" else Path(path).open("rb")  # noqa: SIM115
        with opened as stream, unpack(stream, _only_file) as files:
            plain = next(files)
            _refuse_binary(plain.head)
            # Bad bytes spoil only their own cell: a Latin-1 street name must not cost the whole list.
            yield from _split(io.TextIOWrapper(plain.stream, encoding="utf-8-sig", errors="surrogateescape"))
    except FileNotFoundError:
        raise ListFault("no such file; check the path") from None
    except IsADirectoryError:
        raise ListFault("is a folder; name the lists in it") from None
    except OSError as error:
        raise ListFault(f"cannot be read ({error.strerror}); check the file and its permissions") from None
    except UnpackFault as fault:
        raise ListFault(str(fault)) from None


def _split(text: IO[str]) -> Iterator[list[str]]:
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
    if {"[Content_Types].xml", "mimetype"} & set(names):
        raise ListFault(_SPREADSHEET)
    if len(names) != 1:
        raise ListFault(f"is a zip of {len(names)} files, not one; unpack it and name the lists in it")
    return names


def _refuse_binary(head: bytes) -> None:
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        raise ListFault(_SPREADSHEET)
    if is_tar(head):
        raise ListFault("is a tar archive; unpack it and name the lists in it")
    controls = len(head) - len(head.translate(None, _CONTROL_BYTES))
    if head.startswith(b"%PDF-") or controls > max(2, len(head) // 20):
        raise ListFault("is not UTF-8 text (it is binary, or UTF-16); save it as UTF-8 text or CSV")
