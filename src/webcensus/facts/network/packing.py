"""The databases in a download: publishers ship them compressed, and in archives beside a licence."""

import bz2
import gzip
import lzma
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pyarrow as pa

from webcensus.facts.network.places import DatabaseFault

MAX_UNPACKED = 4 << 30

_OPENERS: dict[bytes, Callable[[Path], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\x00": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda path: pa.input_stream(path, compression="zstd"),
}
_MEMBERS = (".mmdb", ".csv", ".tsv", ".pfx2as")
# zipfile raises RuntimeError for a password or an unknown method, and ValueError for a spoilt name.
_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    tarfile.TarError,
    RuntimeError,
)


def unpack(path: Path, scratch: Path, limit: int = MAX_UNPACKED) -> list[Path]:
    """The plain files that `path` is or holds, told by its first bytes. They are written into `scratch`."""
    try:
        for _ in range(2):  # a browser may compress a .gz again
            head = _head(path)
            for magic, opener in _OPENERS.items():
                if head.startswith(magic):
                    with opener(path) as stream:
                        path = Path(tempfile.mkdtemp(dir=scratch)) / "plain"
                        _copy(stream, path, limit)
        head = _head(path)
        if not (head.startswith(b"PK\x03\x04") or head[257:262] == b"ustar"):
            return [path]
        files = []
        for name, stream in _members(path, zipped=head.startswith(b"PK")):
            files.append(scratch / PurePosixPath(name).name)
            limit -= _copy(stream, files[-1], limit)
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise DatabaseFault(f"is damaged or cut short ({error}): download it again") from None
    if not files:
        raise DatabaseFault("holds no .mmdb, .csv, .tsv or .pfx2as file: unpack it, or save it as CSV")
    return sorted(files)


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(512)


def _members(path: Path, *, zipped: bool) -> Iterator[tuple[str, IO[bytes]]]:
    if zipped:
        with zipfile.ZipFile(path) as archive:
            for name in filter(_is_database, archive.namelist()):
                with archive.open(name) as member:
                    yield name, member
    else:
        with tarfile.open(path) as tar:
            for entry in tar:
                if entry.isfile() and _is_database(entry.name) and (stream := tar.extractfile(entry)):
                    yield entry.name, stream


def _is_database(name: str) -> bool:
    # macOS adds a ._ twin of each file.
    return name.lower().endswith(_MEMBERS) and not PurePosixPath(name).name.startswith(".")


def _copy(stream: IO[bytes], target: Path, limit: int) -> int:
    with target.open("xb") as file:
        while block := stream.read(1 << 20):
            if file.tell() + len(block) > limit:
                raise DatabaseFault(
                    f"unpacks to more than {limit >> 20:,} MiB: check that it is the right file"
                )
            file.write(block)
        return file.tell()
