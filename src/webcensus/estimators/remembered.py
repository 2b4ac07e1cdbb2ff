"""Spares a large survey more readings of all its names: by keeping small results, and a copy of one suffix's names."""

import contextlib
import tempfile
from collections.abc import Hashable, Iterator
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection

from webcensus.estimators.sample import STANDS_FOR_OTHERS
from webcensus.store import memory
from webcensus.store.database import literal, literals, parquet

FileStates = tuple[tuple[int, int, int], ...]
"""Those of all the files that a query reads. There are none where it may read anything else that can change."""


def state_of(file: Path) -> FileStates:
    status = file.stat()
    return ((status.st_ino, status.st_mtime_ns, status.st_size),)


def remembered(db: DuckDBPyConnection, select: str, states: FileStates) -> list[tuple[Any, ...]]:
    """The rows of a query. It is run once for each state of its files."""
    kept = _kept(select, states) if states else []
    if not kept:
        kept.append(db.execute(select).fetchall())
    return kept[0]


@lru_cache(maxsize=256)
def _kept(select: str, states: FileStates) -> list[list[tuple[Any, ...]]]:
    return []


_LAYOUT = "COMPRESSION snappy, ROW_GROUP_SIZE 32768, WRITE_BLOOM_FILTER false, PRESERVE_ORDER false"


class _Copies(NamedTuple):
    folder: Path
    sources: dict[Hashable, str]


_copies: ContextVar[_Copies | None] = ContextVar("copies", default=None)


@contextlib.contextmanager
def copying_suffixes() -> Iterator[None]:
    """Inside it, all databases share the copies. Outside it none is made."""
    with contextlib.ExitStack() as cleanup:
        if not _copies.get():
            folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="webcensus-"))
            cleanup.callback(_copies.reset, _copies.set(_Copies(Path(folder), {})))
        yield


def names_near(db: DuckDBPyConnection, source: str, states: FileStates, suffix: str) -> str:
    """A source with at least the names under the suffix, the rest of their domains, and those that stand for others."""
    if not ((copies := _copies.get()) and states):
        return source
    if (key := (source, states, suffix)) not in copies.sources:
        labels = suffix.split(".")
        above = literals(".".join(labels[start:]) for start in range(len(labels)))
        is_near = f"ends_with(host, {literal(f'.{suffix}')}) OR host IN {above} OR domain IN {above}"
        is_near += f" OR {STANDS_FOR_OTHERS}"
        [(names, near)] = remembered(db, f"SELECT count(*), count_if({is_near}) FROM {source}", states)
        copy = source
        if names > memory.slice_rows() // 4 and 2 * near < names:
            file = copies.folder / f"{len(copies.sources)}.parquet"
            db.execute(f"COPY (FROM {source} WHERE {is_near}) TO {literal(file)} (FORMAT parquet, {_LAYOUT})")
            copy = parquet([file])
        copies.sources[key] = copy
    return copies.sources[key]
