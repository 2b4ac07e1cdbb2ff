"""What goes to a worker and what comes back: bytes and plain values, so that it needs no shared disk."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa

from webcensus.store.commits import Kept
from webcensus.store.database import batches
from webcensus.store.tables import Table

_FLUSH_EVERY = 0.5  # seconds
_FLUSH_ROWS = 2000


class Results(NamedTuple):
    rows: pa.RecordBatch
    kept: Sequence[Kept] = ()


Emit = Callable[[Results], None]


def pack_rows(rows: duckdb.DuckDBPyRelation) -> bytes:
    reader = batches(rows)
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with pa.ipc.new_stream(sink, reader.schema, options=options) as writer:
        for batch in reader:
            writer.write_batch(batch)
    return bytes(sink.getvalue())


def unpack_rows(packed: bytes) -> Iterator[tuple[Any, ...]]:
    for batch in pa.ipc.open_stream(packed, options=pa.ipc.IpcReadOptions(use_threads=False)):
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


class Outbox:
    """Gathers a worker's rows into batches."""

    def __init__(self, table: Table, emit: Emit) -> None:
        self._table, self._emit = table, emit
        self._rows: list[Sequence[Any]] = []
        self._kept: list[Kept] = []

    def add(self, row: Sequence[Any], kept: Kept | None = None) -> None:
        self._rows.append(row)
        if kept:
            self._kept.append(kept)
        if len(self._rows) >= _FLUSH_ROWS:
            self.flush()

    def flush(self) -> None:
        self._emit(Results(self._table.batch(self._rows), self._kept))
        self._rows, self._kept = [], []


@contextlib.asynccontextmanager
async def reporting(table: Table, emit: Emit) -> AsyncIterator[tuple[Outbox, asyncio.TaskGroup]]:
    """An outbox, and a group for the tasks that fill it.

    It is flushed on a timer even when empty, as the parent commits and shows progress only when it hears.
    """
    outbox = Outbox(table, emit)

    async def keep_flushing() -> None:
        while True:
            await asyncio.sleep(_FLUSH_EVERY)
            outbox.flush()

    async with asyncio.TaskGroup() as outer:
        flusher = outer.create_task(keep_flushing())
        async with asyncio.TaskGroup() as tasks:
            yield outbox, tasks
        flusher.cancel()
    outbox.flush()
