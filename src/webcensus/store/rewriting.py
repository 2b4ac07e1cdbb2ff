"""Taking things out of a survey: some values of a table's file, or its pages."""

from collections.abc import Callable, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from webcensus.progress import log
from webcensus.store.folder import ARCHIVE, PAGES, Folder
from webcensus.store.opening import open_to_write
from webcensus.store.pages import side_files
from webcensus.store.tables import CRAWLS, DEEP_VISITS, RENDERS, SIZES, VISITS, Table, VisitState

Change = Callable[[pa.RecordBatch], pa.RecordBatch | None]
"""It gives the rows anew, or None if they stay as they are."""

_ROWS = 32_768


def needs_change(path: Path, change: Change, reads: Sequence[str] | None = None) -> bool:
    """`reads` are the columns that tell."""
    with pq.ParquetFile(path, pre_buffer=False) as file:
        return any(change(rows) is not None for rows in file.iter_batches(_ROWS, columns=reads))


def rewrite(path: Path, target: Path, change: Change, notes: dict[bytes, bytes] | None = None) -> None:
    """`notes` replace the file's own key-value metadata."""
    with pq.ParquetFile(path, pre_buffer=False) as file:
        # DuckDB may declare a column that had no nulls as one that can have none.
        fields = [field.with_nullable(True) for field in file.schema_arrow]
        schema = pa.schema(fields, file.schema_arrow.metadata if notes is None else notes)
        with pq.ParquetWriter(target, schema, compression="zstd") as writer:
            for rows in file.iter_batches(_ROWS):
                changed = change(rows)
                writer.write_batch(pa.record_batch((rows if changed is None else changed).columns, schema))


def prune_survey(path: Path, *, warc: bool) -> int:
    """Give the number of bytes that were freed. An import's archives are not the survey's, and always stay."""
    with open_to_write(path, needs_pages=False) as folder:
        files = [folder.path / PAGES, *side_files(folder.path / PAGES)]
        if warc:
            files.append(folder.path / ARCHIVE)
        elif (folder.path / ARCHIVE).exists():
            log.warning(f"{folder.path / ARCHIVE} holds the pages, and is kept: give --warc to delete it too")
        # Nothing is written before this, as the disk may be full. After a kill, commands ask for `prune` again.
        sizes = {file: file.stat().st_size for file in files if file.exists()}
        for file in sizes:
            file.unlink()
        folder.has_committed = True
        folder.manifest.archive_pruned |= warc
        folder.disown(PAGES)
        folder.save()
        for table in filter(folder.files, (VISITS, RENDERS, DEEP_VISITS, CRAWLS, SIZES)):
            drop_journals(folder, table)
        return sum(sizes.values())


def drop_journals(folder: Folder, table: Table) -> None:
    """An unfinished task needs its pages and cookies to go on. Once all are finished, this drops them."""
    with folder.connect(writer=True) as db:
        if db.execute(f"FROM {table.name} WHERE state <> '{VisitState.DONE}' LIMIT 1").fetchall():
            return

    def without(rows: pa.RecordBatch) -> pa.RecordBatch | None:
        if rows["journal"].null_count == len(rows):
            return None
        return rows.set_column(
            rows.schema.get_field_index("journal"), "journal", pa.nulls(len(rows), pa.string())
        )

    for part in folder.files(table):
        if needs_change(part, without, reads=["journal"]):
            with folder.writing(part) as draft:
                rewrite(part, draft, without)
