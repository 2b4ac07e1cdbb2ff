"""Appending to a table. Rows count as done once their part has its name."""

import os
from time import monotonic
from types import TracebackType
from typing import Self

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from webcensus.store.database import batches
from webcensus.store.folder import ARCHIVE, Folder
from webcensus.store.tables import VISITS, Table

COMMIT_EVERY = 5.0  # seconds
_ARCHIVE_SIZE = b"webcensus.archive_size"


class Appender:
    """Commits every few seconds, and on leaving its `with` block for any reason."""

    def __init__(self, folder: Folder, table: Table) -> None:
        self._folder, self._table = folder, table
        self._batches: list[pa.RecordBatch] = []
        parts = folder.files(table)
        self._number = int(parts[-1].stem) if parts else 0
        self._committed_at = monotonic()
        self._archive_size = _committed_archive_size(folder) if table is VISITS else 0
        (folder.path / table.name).mkdir(exist_ok=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: type[BaseException] | BaseException | TracebackType | None) -> None:
        self.commit()

    def add(self, rows: pa.RecordBatch, records: bytes = b"") -> None:
        """`records` are the rows' WARC records, which are committed with them."""
        if records:
            self._archive_size = write_archive(self._folder, self._archive_size, records)
        if rows.num_rows:
            self._batches.append(rows)
        if monotonic() - self._committed_at >= COMMIT_EVERY:
            self.commit()

    def commit(self) -> None:
        # Taken first, so that an interrupt in the middle cannot commit the same rows twice.
        batches, self._batches = self._batches, []
        self._committed_at = monotonic()
        if batches:
            self._number += 1
            rows = pa.Table.from_batches(batches).replace_schema_metadata(
                {_ARCHIVE_SIZE: str(self._archive_size)}
            )
            with self._folder.writing(
                self._folder.path / self._table.name / f"{self._number:06}.parquet"
            ) as draft:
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


def _committed_archive_size(folder: Folder) -> int:
    """Before the first commit, that is whatever the run opened the archive with."""
    archive = folder.path / ARCHIVE
    if not archive.exists():
        return 0
    if parts := folder.files(VISITS):
        return int(pq.read_schema(parts[-1]).metadata[_ARCHIVE_SIZE])
    return archive.stat().st_size


def write_archive(folder: Folder, offset: int | None, records: bytes) -> int:
    """Make `records` the end of the WARC, at `offset` or else after what is committed. Gives the new size."""
    with (folder.path / ARCHIVE).open("ab") as archive:
        archive.truncate(_committed_archive_size(folder) if offset is None else offset)
        archive.write(records)
        archive.flush()
        os.fsync(archive.fileno())
        return os.fstat(archive.fileno()).st_size
