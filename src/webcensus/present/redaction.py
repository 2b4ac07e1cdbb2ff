"""Keeps the list's names out of a report. They turn up in banners, networks' names, kept columns and settings."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any, TypeVar, cast

import pyarrow as pa
from duckdb import DuckDBPyConnection

from webcensus.names.clean import InvalidName, clean_suffix
from webcensus.store.folder import Folder

WITHHELD = "[name "
_DOTTED = re.compile(r"(?<![\w-])[\w-]+(?:\.[\w-]+)+")
_WORD = re.compile(r"[^\W_]+")
_MOST_WORDS = 24  # a longer run is withheld unread: the names that it could hold grow with the square

_Data = TypeVar("_Data")


def redacted(
    data: _Data, db: DuckDBPyConnection, folders: Sequence[Folder], *, public: Collection[str]
) -> _Data:
    """A copy of JSON-like `data`, with `[name 1]` and so on wherever a listed name or its domain stood."""
    runs = dict.fromkeys(run for text in _texts(data) for run in _DOTTED.findall(text) if run not in public)
    endless = {run for run in runs if len(_WORD.findall(run)) > _MOST_WORDS}
    readings = {run: set(_readings(run)) for run in runs if run not in endless}
    listed = _listed(db, set().union(*readings.values()), folders).difference(public)
    hidden = [run for run in runs if run in endless or readings[run] & listed]
    labels = {run: f"{WITHHELD}{place}]" for place, run in enumerate(hidden, 1)}
    return cast(_Data, _replaced(data, labels)) if labels else data


def _readings(run: str) -> Iterator[str]:
    """The names that a reader could find in it: `srv-shop.example_2` holds `shop.example`."""
    words = list(_WORD.finditer(run))
    for place, first in enumerate(words):
        for last in words[place + 1 :]:
            part = run[first.start() : last.end()]
            if "." in part and not last[0].isdigit():
                try:
                    yield part.lower() if part.isascii() else clean_suffix(part)
                except InvalidName:
                    continue


def _listed(db: DuckDBPyConnection, candidates: set[str], folders: Sequence[Folder]) -> set[str]:
    if not candidates:
        return set()
    db.register("candidates", pa.table({"name": sorted(candidates)}))
    names = " UNION ALL ".join(
        f"SELECT unnest([host, domain]) AS name FROM {it.hosts().source()}" for it in folders
    )
    query = f"SELECT DISTINCT name FROM ({names}) SEMI JOIN candidates USING (name)"
    return {name for (name,) in db.execute(query).fetchall()}


def _texts(data: object) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list | tuple):
        for each in data.values() if isinstance(data, dict) else data:
            if not isinstance(each, int | float):
                yield from _texts(each)


def _replaced(data: Any, labels: dict[str, str]) -> Any:
    if isinstance(data, str):
        return _DOTTED.sub(lambda run: labels.get(run[0], run[0]), data) if "." in data else data
    if isinstance(data, dict):
        return {_replaced(key, labels): _replaced(each, labels) for key, each in data.items()}
    if isinstance(data, list | tuple):
        return [_replaced(each, labels) for each in data]
    return data
