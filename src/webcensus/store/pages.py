"""The pages and certificates that a run keeps, so that its facts can be derived again.

They lie in one SQLite file. Each body and each certificate is stored once, under a hash, in the gzip that it came in
or else in zstd. Each visit has a note of all else that it heard, and the hashes of its contents in order.
"""

import contextlib
import hashlib
import shutil
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from zlib_ng import zlib_ng

from webcensus.progress import log
from webcensus.store.folder import PAGES, Folder
from webcensus.store.page_file import connect_writer, open_store, unless_locked, when_unlocked
from webcensus.store.tables import NAMES
from webcensus.unpacking import BARE_GZIP, Gunzipped, zstd

# Allowances for planning: the tables of one name, and the packed front page of one visit.
TABLE_BYTES, PAGE_BYTES = 1000, 25_000
RENDERED_STEP = 0  # under which the visit of `render` is kept, since the steps of a run begin at 1
_LEAST_FREE = 50 * 10**6
_MOST_HELD = 100 * 10**6  # bytes of pages that may wait in memory for a lock
_HASH, _LEVEL = 16, 1
DAMAGED: tuple[Any, ...] = (TypeError, ValueError, zstd.ZstdError, zlib_ng.error)
_REMEMBERED = 100_000
_COMPRESSOR = zstd.ZstdCompressor(_LEVEL)  # making one costs more than packing a note


class PackedVisit(NamedTuple):
    host: str
    step: int
    note: bytes
    hashes: bytes
    contents: dict[bytes, bytes]
    """Packed, by hash. On the way to the store it leaves out those that went before."""

    def unpacked(self) -> tuple[str, list[bytes]] | None:
        """The note and the contents, or None where any of them is lost or damaged."""
        with contextlib.suppress(KeyError, *DAMAGED):
            contents = [unpack(self.contents[key]) for key in split_hashes(self.hashes)]
            if b"".join(map(_hash, contents)) == self.hashes:
                return unpack(self.note).decode(), contents
        return None


class Packer:
    """Packs visits in a worker. A page that thousands of names show is compressed and sent once."""

    def __init__(self) -> None:
        self._sent: set[bytes] = set()

    def pack(self, host: str, step: int, note: str, contents: Sequence[bytes]) -> PackedVisit:
        hashes = list(map(_hash, contents))
        fresh = {key: content for key, content in zip(hashes, contents, strict=True) if key not in self._sent}
        if len(self._sent) > _REMEMBERED:
            self._sent.clear()
        self._sent.update(hashes)
        packed = {key: _packed(content) for key, content in fresh.items()}
        return PackedVisit(host, step, _packed(note.encode()), b"".join(hashes), packed)


class PageWriter:
    """Pages never cost a run its results: it stops keeping them at a fault, or before the tables lose their room.

    Another program's lock is no fault. The pages wait in memory, and the run waits only if they become too many.
    """

    def __init__(self, folder: Folder) -> None:
        self._path = folder.path / PAGES
        self._reserve = _LEAST_FREE + folder.rows(NAMES) * TABLE_BYTES
        self._db: sqlite3.Connection | None = None
        self._unwritten: list[PackedVisit] = []
        self._uncommitted_bytes = 0
        self._stopped = False

    def add(self, visits: Sequence[PackedVisit]) -> None:
        if self._stopped or not visits:
            return
        size = sum(len(packed) for visit in visits for packed in (visit.note, *visit.contents.values()))
        if shutil.disk_usage(self._path.parent).free - size < self._reserve:
            self.commit()
            self._stop("the disk is nearly full")
            return
        self._unwritten += visits
        self._uncommitted_bytes += size
        with self._giving_up_at_faults():
            unless_locked(self._write)
        if self._uncommitted_bytes > _MOST_HELD:
            self.commit()

    def commit(self) -> None:
        with self._giving_up_at_faults():
            when_unlocked(self._path, self._commit)

    def commit_unless_locked(self) -> bool:
        """Whether no page is left waiting."""
        with self._giving_up_at_faults():
            return unless_locked(self._commit)
        return True

    def close(self) -> None:
        db, self._db = self._db, None
        self._unwritten = []
        if db:
            db.close()

    def _write(self) -> None:
        if not self._unwritten:
            return
        self._db = self._db or connect_writer(self._path)
        contents = (pair for visit in self._unwritten for pair in visit.contents.items())
        self._db.executemany("INSERT OR IGNORE INTO contents VALUES (?, ?)", contents)
        self._db.executemany(
            "INSERT OR REPLACE INTO visits VALUES (?, ?, ?, ?)",
            ((visit.host, visit.step, visit.note, visit.hashes) for visit in self._unwritten),
        )
        self._unwritten = []

    def _commit(self) -> None:
        self._write()
        if self._db:
            self._db.commit()
        self._uncommitted_bytes = 0

    @contextlib.contextmanager
    def _giving_up_at_faults(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            self._stop(f"{self._path} cannot be written ({error})")

    def _stop(self, cause: str) -> None:
        self._stopped = True
        self.close()
        log.warning(
            f"{cause}, so the run goes on without keeping pages: `analyse` cannot read those sites again"
        )


def read_visits(folder: Folder, wanted: Iterable[tuple[str, int]]) -> Iterator[PackedVisit]:
    """Those of the visits, given by host and step, that the store has. No lock is held between two of them."""
    with open_store(folder.path / PAGES) as store:
        for key in wanted:
            found = list(store.rows("SELECT note, hashes FROM visits WHERE host = ? AND step = ?", key))
            for note, hashes in found:
                contents: dict[bytes, bytes] = {}
                for digest in set(split_hashes(hashes)):
                    contents.update(store.rows("SELECT * FROM contents WHERE hash = ?", [digest]))
                yield PackedVisit(*key, note, hashes, contents)


def _packed(content: bytes) -> bytes:
    if isinstance(content, Gunzipped):
        return content.gzip
    return _COMPRESSOR.compress(content, zstd.ZstdCompressor.FLUSH_FRAME)


def unpack(packed: bytes) -> bytes:
    """Raises one of `DAMAGED`."""
    if packed[: len(BARE_GZIP)] == BARE_GZIP:
        return Gunzipped.of(zlib_ng.decompress(packed, 16 + zlib_ng.MAX_WBITS), packed)
    return zstd.decompress(packed)


def _hash(content: bytes) -> bytes:
    return hashlib.sha256(content.gzip if isinstance(content, Gunzipped) else content).digest()[:_HASH]


def split_hashes(hashes: bytes) -> list[bytes]:
    return [hashes[start : start + _HASH] for start in range(0, len(hashes), _HASH)]
