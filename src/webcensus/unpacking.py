"""The plain files inside one that is compressed or archived, in any order of layers.

A format is recognised by its first bytes, since a pipe or a download has no name to go by.
"""

import bz2
import gzip
import io
import lzma
import sys
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import PurePosixPath
from typing import IO, Any, NamedTuple

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

MAX_LAYERS = 3
BARE_GZIP = b"\x1f\x8b\x08\x00"  # a header with no name or comment

_HEAD = 4096
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
    b"\x50\x2a\x4d\x18": zstd.open,  # pzstd starts with a skippable frame
    b"\xfd7zXZ\x00": lzma.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
}
_DOCUMENT_PARTS = frozenset({"[Content_Types].xml", "mimetype"})
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile, tarfile.TarError)

Choose = Callable[[list[str]], list[str]]


class UnpackFault(Exception):
    """Why a file cannot be unpacked, and what to do about it. The caller adds the file's name."""


class PlainFile(NamedTuple):
    name: str  # within its archive, or empty
    layers: int  # the number that were taken off it
    head: bytes
    stream: IO[bytes]  # from the start, the head included
    is_document: bool = False  # a zip that is one office document, such as a workbook


@contextmanager
def unpack(
    file: IO[bytes], choose: Choose, *, tars: bool = False, limit: int = sys.maxsize
) -> Iterator[Iterator[PlainFile]]:
    """Give the plain files one by one. Damage that shows while they are read raises UnpackFault.

    `choose` picks the files to read from the names in an archive. A tar archive is opened only with `tars`.
    `limit` bounds the bytes of an archive that has to be copied to disk.
    """

    def walk(name: str, stream: IO[bytes], layers: int) -> Generator[PlainFile, None, None]:
        if layers > MAX_LAYERS:
            raise UnpackFault(f"is compressed more than {MAX_LAYERS} times over; unpack it first")
        head = stream.read(_HEAD)
        whole = io.BufferedReader(_Replay(head, stream))
        decompress = next(
            (opener for magic, opener in _DECOMPRESSORS.items() if head.startswith(magic)), None
        )
        with ExitStack() as stack:
            if decompress:
                yield from walk(name, stack.enter_context(decompress(whole)), layers + 1)
            elif head.startswith(_ZIP) or (tars and is_tar(head)):
                if layers or not stream.seekable():  # an archive is not read from front to back
                    stream = stack.enter_context(tempfile.TemporaryFile())
                    copy(whole, stream, limit)
                if head.startswith(_ZIP) and _is_document(stream):
                    stream.seek(0)
                    yield PlainFile(name, layers, head, stream, is_document=True)
                    return
                stream.seek(0)
                members = _zip_members if head.startswith(_ZIP) else _tar_members
                for member_name, member in members(stream, choose):
                    yield from walk(member_name, member, layers + 1)
            else:
                yield PlainFile(name, layers, head, whole)

    try:
        with closing(walk("", file, 0)) as files:
            yield files
    except (OSError, *_DAMAGE) as error:
        # gzip and bz2 report bad data as an OSError with no errno.
        if isinstance(error, OSError) and error.errno:
            raise
        raise UnpackFault(
            f"is damaged or truncated ({error}); its download or copy may have been cut short, so repeat that"
        ) from None


def is_tar(head: bytes) -> bool:
    return head[257:263] in (b"ustar\x00", b"ustar ") and b"\x00" in head[:257]


def copy(source: IO[bytes], target: IO[bytes], limit: int) -> int:
    """Copy a stream of at most `limit` bytes, and return its length."""
    while block := source.read(1 << 20):
        if target.tell() + len(block) > limit:
            raise UnpackFault(f"unpacks to more than {limit >> 20:,} MiB; check that it is the right file")
        target.write(block)
    return target.tell()


def _is_document(stream: IO[bytes]) -> bool:
    with suppress(RuntimeError, ValueError), zipfile.ZipFile(stream) as archive:
        return not _DOCUMENT_PARTS.isdisjoint(archive.namelist())
    return False


def _zip_members(stream: IO[bytes], choose: Choose) -> Iterator[tuple[str, IO[bytes]]]:
    try:
        with zipfile.ZipFile(stream) as archive:
            for name in choose(list(filter(_is_file, archive.namelist()))):
                with archive.open(name) as member:
                    yield name, member
    except (RuntimeError, ValueError) as error:  # encrypted, an unknown method or version, or a spoilt name
        raise UnpackFault(
            f"is damaged, or is a zip that cannot be opened ({error}); unpack it first"
        ) from None


def _tar_members(stream: IO[bytes], choose: Choose) -> Iterator[tuple[str, IO[bytes]]]:
    with tarfile.open(fileobj=stream) as archive:
        entries = {entry.name: entry for entry in archive if entry.isfile() and _is_file(entry.name)}
        for name in choose(list(entries)):
            if member := archive.extractfile(entries[name]):
                yield name, member


def _is_file(name: str) -> bool:
    # macOS adds .DS_Store and a ._ twin of each file.
    return not name.endswith("/") and not PurePosixPath(name).name.startswith(".")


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


class Gunzipped(bytes):
    """Bytes that remember the gzip that they came in, so that they need not be compressed again to be stored.

    Whatever is made of them is plain bytes, so a cut or an erasure leaves that behind.
    """

    gzip: bytes

    @classmethod
    def of(cls, data: bytes, packed: bytes) -> bytes:
        """`packed` is whole. It is of no use if it saves little, or if its header has fields that could name anyone."""
        if not packed.startswith(BARE_GZIP) or 2 * len(packed) > len(data):
            return data
        made = cls(data)
        made.gzip = packed
        return made
