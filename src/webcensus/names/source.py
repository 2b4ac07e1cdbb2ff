"""A file or standard input, compressed or not, as lines of text."""

import bz2
import gzip
import io
import lzma
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import IO, Any

from webcensus.names.entries import ListFault

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_LINE = 131_072

_HEAD = 4096
MAX_LAYERS = 3
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
    b"\x50\x2a\x4d\x18": zstd.open,  # pzstd starts with a skippable frame
    b"\xfd7zXZ\x00": lzma.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
}
_SPREADSHEET = "is a spreadsheet or office document; save it as CSV (UTF-8)"
_CONTROL_BYTES = bytes([*range(9), *range(14, 27), *range(28, 32)])
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile)


def read_blocks(path: Path | str) -> Iterator[list[str]]:
    """Yield the lines without their ends, many at a time, which is far cheaper than one by one."""
    try:
        with ExitStack() as stack:
            stream = sys.stdin.buffer if str(path) == "-" else stack.enter_context(Path(path).open("rb"))
            plain = _unpack(stream, stack)
            # Bad bytes spoil only their own cell: a Latin-1 street name must not cost the whole list.
            yield from _split(io.TextIOWrapper(plain, encoding="utf-8-sig", errors="surrogateescape"))
    except FileNotFoundError:
        raise ListFault("no such file; check the path") from None
    except IsADirectoryError:
        raise ListFault("is a folder; name the lists in it") from None
    except (OSError, *_DAMAGE) as error:
        # gzip and bz2 report bad data as an OSError with no errno.
        if isinstance(error, OSError) and error.errno:
            raise ListFault(
                f"cannot be read ({error.strerror}); check the file and its permissions"
            ) from None
        raise ListFault(f"is damaged or truncated ({error}); download or copy it again") from None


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


def _unpack(stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
    """Take off the layers of compression, told by their first bytes, since a pipe has no name."""
    for layer in range(MAX_LAYERS + 1):
        head = stream.read(_HEAD)
        whole = io.BufferedReader(_Replay(head, stream))
        decompress = next(
            (opener for magic, opener in _DECOMPRESSORS.items() if head.startswith(magic)), None
        )
        if decompress:
            stream = stack.enter_context(decompress(whole))
        elif head.startswith(_ZIP):
            stream = _zip_member(stream if layer == 0 and stream.seekable() else _spool(whole, stack), stack)
        else:
            _refuse_binary(head)
            return whole
    raise ListFault(f"is compressed more than {MAX_LAYERS} times over; unpack it first")


def _spool(stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
    """Copy a stream to disk, because a zip's index is at its end."""
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    return copy


def _zip_member(stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
    try:
        archive = stack.enter_context(zipfile.ZipFile(stream))
        return stack.enter_context(archive.open(_only_file(archive)))
    except (RuntimeError, ValueError) as error:  # encrypted, an unknown method or version, or a spoilt name
        raise ListFault(f"is a zip that cannot be opened ({error}); unpack it first") from None


def _only_file(archive: zipfile.ZipFile) -> str:
    if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
        raise ListFault(_SPREADSHEET)
    # macOS adds .DS_Store and a ._ twin of each file.
    files = [
        name
        for name in archive.namelist()
        if not name.endswith("/") and not PurePosixPath(name).name.startswith(".")
    ]
    if len(files) != 1:
        raise ListFault(f"is a zip of {len(files)} files, not one; unpack it and name the lists in it")
    return files[0]


def _refuse_binary(head: bytes) -> None:
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        raise ListFault(_SPREADSHEET)
    if head[257:263] in (b"ustar\x00", b"ustar ") and b"\x00" in head[:257]:
        raise ListFault("is a tar archive; unpack it and name the lists in it")
    controls = len(head) - len(head.translate(None, _CONTROL_BYTES))
    if head.startswith(b"%PDF-") or controls > max(2, len(head) // 20):
        raise ListFault("is not UTF-8 text (it is binary, or UTF-16); save it as UTF-8 text or CSV")


class _Replay(io.RawIOBase):
    """A stream with its first bytes put back. `peek` will not do: on a pipe it may give a single byte."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head = io.BytesIO(head)
        self._rest = rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
