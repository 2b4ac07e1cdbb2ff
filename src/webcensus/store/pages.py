"""The pages and certificates that a run keeps, so that its facts can be derived again.

They lie in one SQLite file. Each body and each certificate is stored once, under a hash, in the gzip that it came in
or else in zstd. Each visit has a note of all else that it heard, and the hashes of its contents in order.
"""

import contextlib
import hashlib
import math
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from zlib_ng import zlib_ng

from webcensus.errors import InputError, RunError, WebcensusError
from webcensus.progress import log
from webcensus.store.folder import PAGES, Folder
from webcensus.store.tables import NAMES
from webcensus.unpacking import BARE_GZIP, Gunzipped, zstd

# Opening `pages.sqlite`, which other programs may have open too. A lock is waited for, and each fault is named.
# The file keeps SQLite's rollback journal. With a write-ahead log no reader would hold up a commit, but each would
# leave two files beside it, and a read-only copy of the folder could not be read.

Result = TypeVar("Result")

READERS_PATIENCE = 120.0  # seconds. No Ctrl-C reaches a reader in one of the explorer's threads.
_SILENT_WAIT, _POLL = 2.0, 0.02
# A small page size wastes less at the end of each content.
_SCHEMA = (
    "PRAGMA page_size = 4096",
    "CREATE TABLE IF NOT EXISTS contents (hash BLOB PRIMARY KEY, packed BLOB)",
    "CREATE TABLE IF NOT EXISTS visits (host TEXT, step INTEGER, note BLOB, hashes BLOB, PRIMARY KEY (host, step))",
)
# SQLite's primary result codes for what is wrong around the file, and not in it.
_NOT_DAMAGE = {
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_PROTOCOL,
    sqlite3.SQLITE_READONLY,
}


class StoreReader:
    def __init__(self, path: Path, db: sqlite3.Connection) -> None:
        self._path, self._db = path, db

    def rows(self, select: str, values: Sequence[object] = ()) -> Iterator[Any]:
        """No writer can commit until they are all taken."""
        return when_unlocked(self._path, lambda: self._db.execute(select, values), READERS_PATIENCE)


@contextlib.contextmanager
def open_store(path: Path) -> Iterator[StoreReader]:
    """For reading. It raises InputError for a damaged file, and RunError for any other cause."""
    # Not `mode=ro`, which cannot undo the half of a commit that a kill has left.
    uri = f"{path.absolute().as_uri()}?mode=rw"
    with faults_named(path), contextlib.closing(sqlite3.connect(uri, uri=True, timeout=0)) as db:
        store = StoreReader(path, db)
        tables = {name for (name,) in store.rows("SELECT name FROM sqlite_master")}
        if "visits" not in tables:  # a run was killed before its first commit
            for statement in _SCHEMA[1:]:
                db.execute(statement.replace("TABLE IF NOT EXISTS", "TEMP TABLE"))
        db.execute("PRAGMA query_only = true")
        yield store


def connect_writer(path: Path) -> sqlite3.Connection:
    """It makes the store if there is none. Use it within `faults_named`, and `when_unlocked` if others know of it."""
    with contextlib.ExitStack() as on_failure:
        db = on_failure.enter_context(contextlib.closing(sqlite3.connect(path, timeout=0)))
        for statement in _SCHEMA:
            db.execute(statement)
        on_failure.pop_all()
    return db


def side_files(path: Path) -> list[Path]:
    """SQLite's own. They can hold old content, so they must go when the store is deleted or replaced."""
    return [path.with_name(path.name + ending) for ending in ("-journal", "-wal", "-shm")]


def unless_locked(work: Callable[[], object]) -> bool:
    """Whether the work was done."""
    try:
        work()
    except sqlite3.Error as error:
        if _code(error) != sqlite3.SQLITE_BUSY:
            raise
        return False
    return True


def when_unlocked(path: Path, work: Callable[[], Result], patience: float = math.inf) -> Result:
    """SQLite's own waiting would say nothing, and Ctrl-C could not end it."""
    began = time.monotonic()
    results: list[Result] = []
    has_told = False
    while not unless_locked(lambda: results.append(work())):
        waited = time.monotonic() - began
        if waited > patience:
            raise RunError(f"another program keeps {path} locked: close it there, and try again")
        if waited > _SILENT_WAIT and not has_told:
            log.warning(f"waiting for another program to release its lock on {path}")
            has_told = True
        time.sleep(_POLL)
    return results[0]


@contextlib.contextmanager
def faults_named(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise _fault(path, error) from None


def _fault(path: Path, error: sqlite3.Error) -> WebcensusError:
    if _code(error) not in _NOT_DAMAGE:
        return InputError(f"{path} is damaged ({error}): restore it, or drop it with `webcensus prune`")
    cause = str(error)
    if _code(error) == sqlite3.SQLITE_CANTOPEN:  # which does not say why
        try:
            path.open("rb").close()
        except OSError as refusal:
            cause = refusal.strerror or cause
    return RunError(f"cannot use {path} ({cause}): mend that, and try again")


def _code(error: sqlite3.Error) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


# Packing, writing and reading visits.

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
