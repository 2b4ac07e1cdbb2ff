"""DuckDB as a survey uses it: offline, quiet, and spilling to a folder of our choosing."""

import contextlib
import glob
import os
from collections.abc import Callable, Iterable, Iterator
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
# sorted into slices by the key that a query groups them by, and the query runs on each slice in turn.

_SLICED = "ROW_GROUP_SIZE 16384"  # a slice is found by the row groups' ranges, and a writer holds one group
_READ_WHOLE = "ROW_GROUP_SIZE 49152, PRESERVE_ORDER false"  # any order needs less memory


class Cut(NamedTuple):
    source: str  # anything that may follow FROM
    key: str  # rows with one value of it stay together, over all the cuts of a query


def by_slices(db: duckdb.DuckDBPyConnection, rows: int, select: Callable[[], str], **cuts: Cut) -> str:
    """A source with the results of `select()` over all slices. Each keyword names a view of one slice.

    `rows` is about how many the largest source has. Where they fit in one slice, nothing is written.
    """
    count = rows // memory.slice_rows() + 1
    if count == 1:
        for view, cut in cuts.items():
            db.execute(f"CREATE OR REPLACE VIEW {view} WITH (DEFER_BINDING) AS FROM {cut.source}")
        return f"({select()})"
    files = {view: _sorted(db, cut, count) for view, cut in cuts.items()}
    parts = []
    for number in range(count):
        for view, file in files.items():
            rows_of_slice = f"SELECT * EXCLUDE (slice) FROM {parquet([file])} WHERE slice = {number}"
            db.execute(f"CREATE OR REPLACE VIEW {view} AS {rows_of_slice}")
        parts.append(_store(db, select()))
    for view, file in files.items():
        db.execute(f"DROP VIEW {view}")
        file.unlink()
    return parquet(parts)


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


def _sorted(db: duckdb.DuckDBPyConnection, cut: Cut, count: int) -> Path:
    """In two steps, so that the sort has the memory to itself, and so have the source's joins."""
    unsorted = _store(db, f"SELECT *, (hash({cut.key}) % {count})::INTEGER AS slice FROM {cut.source}")
    file = _store(db, f"FROM {parquet([unsorted])} ORDER BY slice")
    unsorted.unlink()
    return file


def _store(db: duckdb.DuckDBPyConnection, select: str, layout: str = _SLICED) -> Path:
    path = Path(scalar(db, "SELECT current_setting('temp_directory')"), f"{uuid4().hex}.parquet")
    db.execute(f"COPY ({select}) TO {literal(path)} (FORMAT parquet, WRITE_BLOOM_FILTER false, {layout})")
    return path
