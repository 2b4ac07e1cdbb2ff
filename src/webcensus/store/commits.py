"""Appending to a table. Rows count as done once their part has its name."""

import os
from collections.abc import Sequence
from time import monotonic
from typing import Self

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from webcensus.errors import InputError
from webcensus.facts.core.declaration import Declaration
from webcensus.store.database import batches
from webcensus.store.folder import ARCHIVE, Folder
from webcensus.store.holdings import PART_KEY, part_name
from webcensus.store.pages import PackedVisit, PageWriter
from webcensus.store.tables import STAMP_KEY, VISITS, Stamp, Table

COMMIT_EVERY = 5.0  # seconds
ARCHIVE_SIZE = b"webcensus.archive_size"

Kept = bytes | PackedVisit  # a visit as WARC records, or for the page store


class Appender:
    """Commits every few seconds, and on leaving its `with` block for any reason."""

    def __init__(
        self, folder: Folder, table: Table, facts: Sequence[Declaration] = (), pages: PageWriter | None = None
    ) -> None:
        """`facts` are those that the rows were read with, and `pages` takes the rows' packed visits."""
        self._folder, self._table, self._pages = folder, table, pages
        self._stamp = Stamp(tuple(facts)).to_json()
        self._batches: list[pa.RecordBatch] = []
        self._number = folder.last_part(table)
        self._committed_at = monotonic()
        self._archive_size = committed_archive_size(folder) if table is VISITS else 0
        (folder.path / table.name).mkdir(exist_ok=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # Ctrl-C does not wait for a lock. The rows are dropped with their pages, so a resumed run has both.
        if kind is not KeyboardInterrupt or self._has_committed_pages():
            self.commit()

    def add(self, rows: pa.RecordBatch, kept: Sequence[Kept] = ()) -> None:
        """What the rows keep of their pages is committed with them."""
        if self._pages:
            self._pages.add([visit for visit in kept if isinstance(visit, PackedVisit)])
        if records := b"".join(visit for visit in kept if isinstance(visit, bytes)):
            self._archive_size = write_archive(self._folder, self._archive_size, records)
        if rows.num_rows:
            self._batches.append(rows)
        if monotonic() - self._committed_at >= COMMIT_EVERY and self._has_committed_pages():
            self.commit()

    def _has_committed_pages(self) -> bool:
        """While another program holds the store, the rows wait with their pages, and the visits go on."""
        return self._pages is None or self._pages.commit_unless_locked()

    def commit(self) -> None:
        # Taken first, so that an interrupt in the middle cannot commit the same rows twice.
        batches, self._batches = self._batches, []
        self._committed_at = monotonic()
        if self._pages:
            self._pages.commit()
        if batches:
            if self._table is VISITS:
                self._folder.upgrade()
            self._number += 1
            name = part_name(self._table, self._number)
            rows = pa.Table.from_batches(batches).replace_schema_metadata(
                {ARCHIVE_SIZE: str(self._archive_size), STAMP_KEY: self._stamp, PART_KEY: name}
            )
            with self._folder.writing(self._folder.path / name) as draft:
                pq.write_table(rows, draft, compression="zstd")


def append_missing(folder: Folder, db: duckdb.DuckDBPyConnection, table: Table, select: str) -> None:
    """Add the rows, by `host` and `step`, that the table lacks. The columns that `select` leaves out are null."""
    log = f"{table.name}_log"
    rows = db.sql(
        f"(FROM {log} LIMIT 0) UNION ALL BY NAME (FROM ({select}) ANTI JOIN {log} USING (host, step))"
    )
    with Appender(folder, table) as appender:
        for batch in batches(rows):
            appender.add(batch.cast(table.schema))


def committed_archive_size(folder: Folder) -> int:
    """Before the first commit, that is whatever the run opened the archive with."""
    if parts := folder.files(VISITS):
        return int((pq.read_schema(parts[-1]).metadata or {}).get(ARCHIVE_SIZE, 0))
    archive = folder.path / ARCHIVE
    return archive.stat().st_size if archive.exists() else 0


def check_archive(folder: Folder) -> None:
    """Refuse to go on with a WARC that has lost committed visits, unless `prune` deleted it."""
    if (folder.path / ARCHIVE).exists() or not folder.manifest.archive_pruned:
        _require_archive(folder, committed_archive_size(folder))


def _require_archive(folder: Folder, size: int) -> None:
    archive = folder.path / ARCHIVE
    found = archive.stat().st_size if archive.exists() else 0
    if found < size:
        state = f"is cut to {found:,} of its {size:,} bytes" if archive.exists() else "is gone"
        raise InputError(
            f"{archive} {state}, so it lacks visits that were made: restore it, or give another --out to "
            f"fetch them again, or go on without an archive after `webcensus prune --warc {folder.path}`"
        )


def write_archive(folder: Folder, offset: int | None, records: bytes) -> int:
    """Make `records` the end of the WARC, at `offset` or else after what is committed. Gives the new size."""
    offset = committed_archive_size(folder) if offset is None else offset
    _require_archive(folder, offset)  # or truncating would pad it with zeros
    with (folder.path / ARCHIVE).open("ab") as archive:
        archive.truncate(offset)
        archive.write(records)
        archive.flush()
        os.fsync(archive.fileno())
        return os.fstat(archive.fileno()).st_size
