"""Small results that take a reading of all a survey's names, and that each of its tables and suffixes needs again."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection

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
