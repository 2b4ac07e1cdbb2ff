"""Keeps names out of what is shown. They turn up in banners, networks' names, kept columns and settings."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import fields, is_dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar, cast
from urllib.parse import unquote

import pyarrow as pa
from duckdb import DuckDBPyConnection

from webcensus.estimators.safe_values import own_labels
from webcensus.names.clean import InvalidName, clean_suffix
from webcensus.names.entries import is_tld
from webcensus.store.database import parquet, stream
from webcensus.store.folder import Folder
from webcensus.store.manifest import Manifest
from webcensus.store.opt_outs import OptOuts
from webcensus.store.tables import HOSTS
from webcensus.www import with_www

WITHHELD = "[name "
_RUN = re.compile(r"(?<![\w%-])[\w%-]++(?:[.。．｡][\w%-]++)*+")
_may_hold_name = re.compile(r"[.。．｡%]").search
_WORD = re.compile(r"[^\W_]+")
_MOST_WORDS = 24  # a longer run is withheld unread: the names that it could hold grow with the square
_MOST_ENCODINGS = 3
_ANY_TLD = "*"  # for a survey that did not note those of its list

_Data = TypeVar("_Data")
Secrets = Callable[[set[str]], set[str]]
"""Of some names, it gives those that must not be shown."""


class Lists(NamedTuple):
    """What some surveys' folders know of their lists."""

    files: tuple[Path, ...] = ()
    """They have the columns `host`, `domain` and `suffix`."""
    sampled: frozenset[str] = frozenset()
    """The top-level domains of the lists of which only a part was kept. Any name under one may be listed."""

    @classmethod
    def of(cls, folders: Sequence[Folder]) -> Self:
        files = tuple(folder.file(HOSTS) for folder in folders)
        return cls(files).with_samples_of(folder.manifest for folder in folders)

    def with_samples_of(self, manifests: Iterable[Manifest]) -> Self:
        sampled = (each.list_tlds or [_ANY_TLD] for each in manifests if each.lacks_listed_names)
        return self._replace(sampled=self.sampled.union(*sampled))

    def may_have(self, db: DuckDBPyConnection, names: set[str]) -> set[str]:
        found = any_name(names) if _ANY_TLD in self.sampled else set()
        if not (names and self.files):
            return found
        with db.cursor() as cursor:
            sampled = set(self.sampled)
            if _ANY_TLD in sampled:  # a private one too
                last_labels = f"SELECT DISTINCT split_part(suffix, '.', -1) FROM {parquet(self.files)}"
                sampled.update(stream(cursor, last_labels))
            found.update(name for name in names if name.rpartition(".")[2] in sampled)
            cursor.from_arrow(pa.table({"name": sorted(names)})).create_view("candidates")
            listed = f"SELECT unnest([host, domain]) AS name FROM {parquet(self.files)}"
            found.update(
                stream(cursor, f"SELECT DISTINCT name FROM ({listed}) SEMI JOIN candidates USING (name)")
            )
        return found


def secrets_of(db: DuckDBPyConnection, lists: Lists, opt_outs: OptOuts) -> Secrets:
    """The names that may be on the `lists`, and those that have opted out or were forgotten."""

    def among(candidates: set[str]) -> set[str]:
        return {*filter(opt_outs.has_name, candidates), *lists.may_have(db, candidates)}

    return among


def any_name(candidates: set[str]) -> set[str]:
    """For text that a stranger can choose, where withholding only some names would tell which those are."""
    return {name for name in candidates if is_tld(name.rpartition(".")[2])}


def redacted(data: _Data, secrets: Secrets, *, public: Collection[str]) -> _Data:
    """A copy of records, lists and texts, with `[name 1]` and so on wherever a secret name stood."""
    runs = {run: _decoded(run) for text in _texts(data) if _may_hold_name(text) for run in _RUN.findall(text)}
    plain_words = _own_words().union(public)
    runs = {run: plain for run, plain in runs.items() if "." in plain and run not in plain_words}
    endless = {run for run, plain in runs.items() if len(_WORD.findall(plain)) > _MOST_WORDS}
    readings = {
        run: {*_readings(plain), *_readings(run)} for run, plain in runs.items() if run not in endless
    }
    found = secrets(set().union(*readings.values()).difference(public))
    hidden = [run for run in runs if run in endless or readings[run] & found]
    labels = {run: f"{WITHHELD}{place}]" for place, run in enumerate(hidden, 1)}
    return cast(_Data, _replaced(data, labels)) if labels else data


@cache
def _own_words() -> frozenset[str]:
    """Some of our labels are spelt like a host, as ASP.NET is. They are the same for any list, so they tell of none."""
    return frozenset(run for label in own_labels() for run in _RUN.findall(label))


def without_opt_outs(data: _Data, opt_outs: OptOuts, *, public: Collection[str]) -> _Data:
    """`redacted`, for those who may see the list. `public` has the hosts that the data is about."""
    if not opt_outs.has_any_name:
        return data
    own = {*public, *map(with_www, public)}
    return redacted(data, lambda names: set(filter(opt_outs.has_name, names)), public=own)


def _decoded(run: str) -> str:
    for _ in range(_MOST_ENCODINGS):
        run = unquote(run)
    return re.sub("[。．｡]", ".", run)


def _readings(run: str) -> Iterator[str]:
    """The names that a reader could find in it: `srv-shop.example_2` holds `shop.example`."""
    words = list(_WORD.finditer(run))[: 3 * _MOST_WORDS]
    for place, first in enumerate(words):
        for last in words[place + 1 :]:
            part = run[first.start() : last.end()]
            if "." in part and not last[0].isdigit():
                try:
                    yield part.lower() if part.isascii() else clean_suffix(part)
                except InvalidName:
                    continue


def _texts(data: object) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list | tuple):
        for item in data.values() if isinstance(data, dict) else data:
            if not isinstance(item, int | float):
                yield from _texts(item)
    elif is_dataclass(data):
        yield from _texts([getattr(data, field.name) for field in fields(data)])


def _replaced(data: Any, labels: dict[str, str]) -> Any:
    if isinstance(data, str):
        new = _RUN.sub(lambda run: labels.get(run[0], run[0]), data) if _may_hold_name(data) else data
        return data if new == data else new
    if isinstance(data, dict):
        return {_replaced(key, labels): _replaced(item, labels) for key, item in data.items()}
    if isinstance(data, list | tuple):
        items = [_replaced(item, labels) for item in data]
        return cast(Any, data)._make(items) if hasattr(data, "_make") else type(data)(items)
    if is_dataclass(data) and not isinstance(data, type):
        return replace(
            data, **{field.name: _replaced(getattr(data, field.name), labels) for field in fields(data)}
        )
    return data
