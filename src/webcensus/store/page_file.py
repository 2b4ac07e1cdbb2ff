"""Opening `pages.sqlite`, which other programs may have open too. A lock is waited for, and each fault is named.

The file keeps SQLite's rollback journal. With a write-ahead log no reader would hold up a commit, but each would
leave two files beside it, and a read-only copy of the folder could not be read.
"""

import contextlib
import math
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from webcensus.errors import InputError, RunError, WebcensusError
from webcensus.progress import log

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
