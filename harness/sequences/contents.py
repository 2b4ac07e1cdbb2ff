"""Reading what a folder's files hold, with none of the product's readers."""

import contextlib
import io
import re
import sqlite3
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from webcensus.store.pages import unpack
from webcensus.unpacking import zstd

Files = dict[str, bytes]

_ZSTD, _GZIP = b"\x28\xb5\x2f\xfd", b"\x1f\x8b\x08"
_PACKED = re.compile(re.escape(_ZSTD) + b"|" + re.escape(_GZIP))
_HASH_BYTES = 16


def files_in(folder: Path) -> Files:
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def texts_in(data: bytes) -> Iterator[bytes]:
    """The bytes themselves, a table's values, and all that is packed in either: in a file's free space too."""
    yield data
    if data.startswith((b"PAR1", b"SQLite format")):
        for value in set(_values(data)):
            yield from texts_in(value)
        if data.startswith(b"PAR1"):
            return
    for start in _PACKED.finditer(data):
        stream = zstd.ZstdDecompressor() if start[0] == _ZSTD else zlib.decompressobj(wbits=31)
        with contextlib.suppress(zstd.ZstdError, zlib.error):
            yield stream.decompress(data[start.start() :])


def _values(data: bytes) -> Iterator[bytes]:
    with contextlib.suppress(pa.ArrowException, OSError, sqlite3.DatabaseError):  # a kill may have cut it off
        if data.startswith(b"PAR1"):
            table = pq.ParquetFile(io.BytesIO(data)).read(use_threads=False)
            yield from _leaves([column.to_pylist() for column in table.columns])
            return
        with _database(data) as db:
            for (name,) in db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall():
                yield from _leaves(db.execute(f'SELECT * FROM "{name}"').fetchall())


def _leaves(value: object) -> Iterator[bytes]:
    if isinstance(value, str):
        yield value.encode()
    elif isinstance(value, bytes):
        yield value
    elif isinstance(value, list | tuple | dict):
        for part in value.items() if isinstance(value, dict) else value:
            yield from _leaves(part)


@contextlib.contextmanager
def _database(data: bytes) -> Iterator[sqlite3.Connection]:
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        db.deserialize(data)
        yield db


def sites_with_pages(files: Files, marks: Mapping[str, bytes]) -> set[str]:
    """Those whose own front page is in the WARC, or in their visit in the page store."""
    archive = b"".join(texts_in(files.get("responses.warc.gz", b"")))
    found = {host for host, mark in marks.items() if mark in archive}
    if not files.get("pages.sqlite"):
        return found
    with (
        _database(files["pages.sqlite"]) as db,
        contextlib.suppress(sqlite3.OperationalError),
    ):  # no table yet
        contents = dict(db.execute("SELECT hash, packed FROM contents"))
        for host, hashes in db.execute("SELECT host, hashes FROM visits"):
            keys = [hashes[start : start + _HASH_BYTES] for start in range(0, len(hashes), _HASH_BYTES)]
            is_whole = host in marks and all(key in contents for key in keys)
            if is_whole and any(marks[host] in unpack(contents[key]) for key in keys):
                found.add(host)
    return found
