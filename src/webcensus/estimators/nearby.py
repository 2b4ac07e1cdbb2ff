"""A copy of the names that the figures of one suffix rest on, which a report or a comparison reads dozens of times."""

import contextlib
import tempfile
from collections.abc import Hashable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from webcensus.estimators.remembered import FileStates, remembered
from webcensus.store import memory
from webcensus.store.database import literal, literals, parquet
from webcensus.store.tables import LIST_WEIGHT

IS_DRAWN = "(sampled_families < families AND NOT sampled) IS NOT TRUE"
STANDS_FOR_OTHERS = f"if(sampled_families < families, sampled, {LIST_WEIGHT} > 1)"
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
