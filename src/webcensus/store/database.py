"""DuckDB as a survey uses it: offline, quiet, and spilling to a folder of our choosing."""

import contextlib
import glob
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple
from uuid import uuid4

import duckdb
import pyarrow as pa

from webcensus.errors import InputError
from webcensus.store import memory
from webcensus.store.manifest import column_word

_BATCH_ROWS = 8192
_QUIET = "SET enable_progress_bar = false; SET python_enable_replacements = false"


def open_database(spill: Path) -> duckdb.DuckDBPyConnection:
    db = duckdb.connect(
        config={
            "temp_directory": str(spill),
            "memory_limit": f"{memory.database_bytes()}B",
            "threads": min(os.cpu_count() or 1, memory.most_threads()),
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
        }
    )
    db.execute(_QUIET)
    return db


def literal(text: str | Path) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def literals(texts: Iterable[str]) -> str:
    """A list for IN, in a fixed order."""
    return "(" + ", ".join(sorted(map(literal, texts))) + ")"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def sql_words(titles: Iterable[str], taken: Iterable[str], prefix: str) -> list[str]:
    """What a user's columns are called: their titles as SQL words, after `prefix` where those are taken."""
    names, used = [], set(taken)
    for title in titles:
        name = column_word(title)
        while name in used or not name[:1].isalpha():
            name = f"{prefix}_{name}"
        names.append(name)
        used.add(name)
    return names


def parquet(paths: Iterable[Path]) -> str:
    """SQL that reads exactly these files, whatever `[`, `*` or `=` their folders' names hold."""
    files = ", ".join(literal(glob.escape(str(path))) for path in paths)
    return f"read_parquet([{files}], hive_partitioning = false, union_by_name = true)"


def host_in(url: str) -> str:
    """SQL for the host of a URL."""
    return f"regexp_extract({url}, '^[a-z]+://([^/:?#]+)', 1)"


def scalar(db: duckdb.DuckDBPyConnection, select: str) -> Any:
    [(value,)] = db.execute(select).fetchall()
    return value


def as_table(db: duckdb.DuckDBPyConnection, name: str, select: str) -> str:
    """Work a query out now, in place of the last one of this name, and give the name for others to read it by."""
    db.execute(f"CREATE OR REPLACE TABLE {name} AS {select}")
    return name


def batches(rows: duckdb.DuckDBPyRelation) -> pa.RecordBatchReader:
    return rows.to_arrow_reader(_BATCH_ROWS)


def second_connection(db: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyConnection:
    """One that sees the same tables, to read from while `db` writes. A write ends a stream on its own connection."""
    search_path = scalar(db, "SELECT current_setting('search_path')")
    return db.cursor().execute(f"{_QUIET}; SET search_path = {literal(search_path)}")


def stream(db: duckdb.DuckDBPyConnection, select: str) -> Iterator[Any]:
    """The values of a query's one column, a batch in memory at a time."""
    for batch in batches(db.sql(select)):
        yield from batch.column(0).to_pylist()


@contextlib.contextmanager
def users_expressions(given: object) -> Iterator[None]:
    """If a user has `given` some, a query that fails on a value, as a cast can, is bad input."""
    try:
        yield
    except (duckdb.DataError, duckdb.ProgrammingError, duckdb.NotSupportedError, pa.ArrowInvalid) as error:
        if not given or "parquet" in cause_of(error).lower():
            raise
        raise InputError(cause_of(error)) from None


def cause_of(error: Exception) -> str:
    """Without DuckDB's picture of the query."""
    return " ".join(str(error).partition("\n\nLINE")[0].split())


# Empty databases for short work. Starting DuckDB takes longer than most queries of a small survey, so one is kept.

_SHORT_WORK = 5.0  # seconds. After longer work the engine is closed, which gives all its memory back.

# By the process, since a forked one lacks the engine's threads, and by the memory budget.
_spares: dict[tuple[int, int], duckdb.DuckDBPyConnection] = {}


@contextlib.contextmanager
def empty_database(spill: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    key = (os.getpid(), memory.database_bytes())
    began = monotonic()
    engine = _redirected(_spares.pop(key, None), spill) or open_database(spill)
    with contextlib.ExitStack() as unless_kept:
        unless_kept.enter_context(engine)
        with engine.cursor() as db:
            db.execute(_QUIET)
            yield db
        if (
            monotonic() - began < _SHORT_WORK
            and _emptied(engine)
            and _spares.setdefault(key, engine) is engine
        ):
            unless_kept.pop_all()


def _redirected(engine: duckdb.DuckDBPyConnection | None, spill: Path) -> duckdb.DuckDBPyConnection | None:
    """An engine that has spilled cannot change its folder."""
    if engine is not None:
        try:
            engine.execute(f"SET temp_directory = {literal(spill)}")
        except duckdb.Error:
            engine.close()
            return None
    return engine


def _emptied(engine: duckdb.DuckDBPyConnection) -> bool:
    """One that a user's query has locked refuses this, and so is never used again."""
    try:
        engine.execute("RESET preserve_insertion_order")
        old, new = scalar(engine, "SELECT current_database()"), f"memory_{uuid4().hex}"
        engine.execute(f"ATTACH ':memory:' AS {new}; USE {new}; DETACH {old}")
    except duckdb.Error:
        return False
    return True


# Queries over more names than fit in memory, a slice at a time.
#
# DuckDB spills a sort or a lone join to disk, but not a chain of joins, nor aggregates that hold text. So rows are
# dealt into slices by the key that a query groups them by, and the query runs on each slice in turn.

_SCRATCH = "FORMAT parquet, COMPRESSION uncompressed, WRITE_BLOOM_FILTER false"
_GROUP_ROWS, _LEAST_GROUP_ROWS = 16384, 1024
_SLICED = f"ROW_GROUP_SIZE {_GROUP_ROWS}"  # a writer holds one group
_READ_WHOLE = "ROW_GROUP_SIZE 49152, PRESERVE_ORDER false"  # any order needs less memory
_OPEN_FILES = 160  # macOS allows a process 256
_NO_ROWS = "empty.parquet"


class Cut(NamedTuple):
    source: str  # anything that may follow FROM
    key: str  # rows with one value of it stay together, over all the cuts of a query
    folder: Path | None = None  # of its slices, once it is dealt


def dealt(db: duckdb.DuckDBPyConnection, rows: int, cut: Cut) -> Cut:
    """The cut worked out now, for one query by slices of these `rows`. Until then its `source` is cheap to read."""
    if _slice_count(rows) == 1:
        return Cut(as_table(db, f"dealt_{uuid4().hex}", f"FROM {cut.source}"), cut.key)
    folder = _deal(db, _slice_count(rows), cut)
    return Cut(parquet(folder.rglob("*.parquet")), cut.key, folder)


def by_slices(db: duckdb.DuckDBPyConnection, rows: int, select: Callable[[], str], **cuts: Cut) -> str:
    """A source with the results of `select()` over all slices. Each keyword names a view of one slice.

    `rows` is about how many the largest source has. Where they fit in one slice, nothing is written.
    """
    if _slice_count(rows) == 1:
        _show(db, {view: cut.source for view, cut in cuts.items()})
        return f"({select()})"
    parts = []
    with _slices(db, _slice_count(rows), cuts) as slices:
        for sources in slices:
            _show(db, sources)
            parts.append(_store(db, select()))
    return parquet(parts)


def by_overlapping_slices(
    db: duckdb.DuckDBPyConnection, rows: int, select: Callable[[], str], **cuts: Cut
) -> str:
    """As `held_by_slices`, for a `select` that first makes tables. It makes the next slice's while a query runs.

    Python keeps only one core busy, and so does a table of a slice's size. Each slice has a schema of its own, and
    its query cannot see temporary tables.
    """
    if _slice_count(rows) == 1:
        return held_by_slices(db, rows, select, **cuts)

    def store(query: str, schema: str) -> Path:
        part = _store(writer.execute(f"SET search_path = '{schema},main'"), query)
        writer.execute(f"DROP SCHEMA {schema} CASCADE")
        return part

    parts: list[Future[Path]] = []
    with (
        _slices(db, _slice_count(rows), cuts) as slices,
        second_connection(db) as writer,
        ThreadPoolExecutor(1) as thread,
    ):
        try:
            for sources in slices:
                schema = f"slice_{uuid4().hex}"
                db.execute(f"CREATE SCHEMA {schema}; SET search_path = '{schema},main'")
                _show(db, sources)
                query = select()
                db.execute("RESET search_path")
                if parts:
                    parts[-1].result()
                parts.append(thread.submit(store, query, schema))
            return parquet(part.result() for part in parts)
        finally:
            writer.interrupt()


def _slice_count(rows: int) -> int:
    return rows // memory.slice_rows() + 1


@contextlib.contextmanager
def _slices(
    db: duckdb.DuckDBPyConnection, count: int, cuts: Mapping[str, Cut]
) -> Iterator[list[dict[str, str]]]:
    """For each slice, the source of each view."""
    folders = {view: cut.folder or _deal(db, count, cut) for view, cut in cuts.items()}
    yield [
        {
            view: parquet([*(folder / f"slice={number}").glob("*")] or [folder / _NO_ROWS])
            for view, folder in folders.items()
        }
        for number in range(count)
    ]
    for folder in folders.values():
        shutil.rmtree(folder)


def _deal(db: duckdb.DuckDBPyConnection, count: int, cut: Cut) -> Path:
    """A folder with one for each slice that has rows."""
    folder = _spill_path(db).with_suffix("")
    numbered = f"SELECT *, (hash({cut.key}) % {count})::INTEGER AS slice FROM {cut.source}"
    # So many rows of each slice wait to be written. A file's footer is in memory too, until it is closed.
    waiting = max(_LEAST_GROUP_ROWS, min(_GROUP_ROWS, memory.slice_rows() // (2 * count)))
    layout = f"{_SLICED}, ROW_GROUPS_PER_FILE 16, PARTITION_BY slice, APPEND"
    db.execute(
        f"SET partitioned_write_flush_threshold = {waiting}; SET partitioned_write_max_open_files = {_OPEN_FILES}"
    )
    with _sparing_memory(db):
        if count > _OPEN_FILES or not _fits(db, numbered, folder, layout):
            undealt = _store(db, numbered)  # in two steps, so that the writer has the memory to itself
            for first in range(0, count, _OPEN_FILES):
                lot = f"FROM {parquet([undealt])} WHERE slice BETWEEN {first} AND {first + _OPEN_FILES - 1}"
                _copy(db, lot, folder, layout)
            undealt.unlink()
    folder.mkdir(exist_ok=True)
    _copy(db, f"FROM {cut.source} LIMIT 0", folder / _NO_ROWS)
    return folder


def _fits(db: duckdb.DuckDBPyConnection, select: str, folder: Path, layout: str) -> bool:
    try:
        _copy(db, select, folder, layout)
    except duckdb.OutOfMemoryException:
        shutil.rmtree(folder, ignore_errors=True)
        return False
    return True


@contextlib.contextmanager
def _sparing_memory(db: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """A large join would take the memory that wide rows need to be read and written. Inside, it spills sooner."""
    db.execute(f"SET operator_memory_limit = '{memory.database_bytes() // 4}B'")
    yield
    db.execute("RESET operator_memory_limit")


def _show(db: duckdb.DuckDBPyConnection, sources: Mapping[str, str]) -> None:
    for view, source in sources.items():
        db.execute(f"CREATE OR REPLACE VIEW {view} WITH (DEFER_BINDING) AS FROM {source}")


def held(db: duckdb.DuckDBPyConnection, rows: int, select: str) -> str:
    """A source with the result of a query of about `rows` rows, which is to be read many times."""
    if rows >= memory.slice_rows():
        return parquet([_store(db, select)])
    db.execute(f"CREATE TEMP TABLE {(name := f'held_{uuid4().hex}')} AS {select}")
    return name


def held_by_slices(db: duckdb.DuckDBPyConnection, rows: int, select: Callable[[], str], **cuts: Cut) -> str:
    """As `by_slices`, for a result that is to be read many times. That of several slices is in files already."""
    source = by_slices(db, rows, select, **cuts)
    return source if rows >= memory.slice_rows() else held(db, rows, f"FROM {source}")


@contextlib.contextmanager
def holding(db: duckdb.DuckDBPyConnection, rows: int, select: str) -> Iterator[str]:
    """As `held`, but in any order, and the room is given back afterwards."""
    with contextlib.ExitStack() as afterwards:
        if rows >= memory.slice_rows():
            file = _store(db, select, _READ_WHOLE)
            afterwards.callback(file.unlink)
            # DuckDB keeps the memory that its queries have freed for some seconds, unless its limit is set anew.
            afterwards.callback(db.execute, f"SET memory_limit = '{memory.database_bytes()}B'")
            yield parquet([file])
        else:
            table = held(db, rows, select)
            afterwards.callback(db.execute, f"DROP TABLE {table}")
            yield table


def _store(db: duckdb.DuckDBPyConnection, select: str, layout: str = _SLICED) -> Path:
    return _copy(db, select, _spill_path(db), layout)


def _spill_path(db: duckdb.DuckDBPyConnection) -> Path:
    return Path(scalar(db, "SELECT current_setting('temp_directory')"), f"{uuid4().hex}.parquet")


def _copy(db: duckdb.DuckDBPyConnection, select: str, path: Path, layout: str = _SLICED) -> Path:
    db.execute(f"COPY ({select}) TO {literal(path)} ({_SCRATCH}, {layout})")
    return path
