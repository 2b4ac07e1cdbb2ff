"""What divides names into cells, and the one query that reads the keys of many tables, as numbers."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import duckdb
import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection

from webcensus.estimators.cells.arrays import Array, Places, Rows, Values, ranges, rows_at_once
from webcensus.estimators.cells.questions import Key

_FETCHED_WHOLE = 4000  # rows. A stream is quicker for each row, but its query is bound twice.
_LEAST_BATCH = 2048


class Split(NamedTuple):
    """A division of the names into cells. Its sums come with the values of its groups and then of its classes."""

    groups: tuple[Key, ...]
    classes: tuple[Key, ...] = ()
    is_filtered: bool = False
    """Whether a cell holds only the names that meet a condition on what a visit shows."""

    @property
    def keys(self) -> tuple[Key, ...]:
        return self.groups + self.classes

    @property
    def by_groups(self) -> "Split":
        return Split(self.groups)


class Codes:
    """Numbers for values, in the order in which they come. None has 0."""

    def __init__(self) -> None:
        self.values: list[Any] = [None]
        self._codes: dict[Any, int] = {None: 0}

    def of(self, values: Iterable[Any]) -> list[int]:
        codes = []
        for value in values:
            if (code := self._codes.get(value)) is None:
                code = self._codes[value] = len(self.values)
                self.values.append(value)
            codes.append(code)
        return codes

    def of_column(self, column: pa.Array) -> Array:
        encoded = column.dictionary_encode(null_encoding="encode")
        codes = np.array(self.of(encoded.dictionary.to_pylist()), np.int32)
        return cast(Array, codes.take(encoded.indices.to_numpy()))


class KeyCodes:
    """Those of one key's values. A list has one for all its items together, until it is `spread`."""

    def __init__(self, *, is_list: bool) -> None:
        self.items = Codes()
        self.read = Codes() if is_list else self.items
        """Of the texts that `text_of` gives."""
        self._lengths = np.zeros(1, np.intp)
        self._listed = np.zeros(0, np.int32)

    def spread(self, rows: Rows, column: str) -> Rows:
        """With a row for each item."""
        if self.read is self.items:
            return rows
        lists = rows[column]  # which may number new ones
        if new := [dict.fromkeys(json.loads(text)) for text in self.read.values[len(self._lengths) :]]:
            items = self.items.of(item for items in new for item in items)
            self._listed = np.append(self._listed, np.array(items, np.int32))
            self._lengths = np.append(self._lengths, [len(items) for items in new])
        lengths, ends = self._lengths[lists], self._lengths.cumsum()[lists]
        repeated = rows.take(np.repeat(np.arange(rows.count), lengths))
        return repeated.beside(**{column: self._listed[ranges(ends - lengths, lengths)]})

    def values(self, codes: Array) -> list[Any]:
        return list(map(self.items.values.__getitem__, codes.tolist()))


def text_of(key: Key) -> str:
    return f"to_json(({key.sql})::TEXT[])::TEXT" if key.is_list else f"({key.sql})::TEXT"


def read_rows(
    db: DuckDBPyConnection, columns: Mapping[str, str], source: str, coded: Mapping[str, Codes], rows: int
) -> Iterator[Rows]:
    """The batches of some expressions, by name, for about `rows` rows. Only the `coded` ones may be null."""
    aliases = {sql: f"_{place}" for place, sql in enumerate(dict.fromkeys(columns.values()))}
    select = f"SELECT {', '.join(f'{sql} AS {alias}' for sql, alias in aliases.items())} FROM {source}"

    def column(batch: Any, name: str) -> Array:
        values = batch[aliases[columns[name]]]
        if name in coded:
            return coded[name].of_column(
                values if isinstance(values, pa.Array) else pa.array(values, pa.string())
            )
        return np.asarray(values)

    if rows <= min(_FETCHED_WHOLE, rows_at_once()):
        whole = db.execute(select).fetchnumpy()
        yield Rows(len(whole["_0"]), partial(column, whole))
    else:
        for batch in _streamed(db, select):
            yield Rows(batch.num_rows, partial(column, batch))


def _streamed(db: DuckDBPyConnection, select: str) -> Iterator[pa.RecordBatch]:
    """Arrow reports any failure in a later batch as an OSError. Its callers need the kind that the message names."""
    try:
        yield from db.sql(select).to_arrow_reader(max(_LEAST_BATCH, rows_at_once()))
    except OSError as error:
        named = f"{str(error).partition(' Error:')[0].replace(' ', '')}Exception".lower()
        kind = next((getattr(duckdb, name) for name in dir(duckdb) if name.lower() == named), duckdb.Error)
        raise kind(str(error)) from None


class KeyReader:
    """Reads some keys, each into a column of codes."""

    def __init__(self, keys: Iterable[Key]) -> None:
        self._columns: dict[Key, str] = {}
        self._codes: dict[str, KeyCodes] = {}
        by_sql: dict[str, str] = {}
        for key in dict.fromkeys(keys):
            column = self._columns[key] = by_sql.setdefault(text_of(key), f"key_{len(by_sql)}")
            self._codes.setdefault(column, KeyCodes(is_list=key.is_list))
        self.sql = {column: sql for sql, column in by_sql.items()}

    def columns(self, keys: Iterable[Key]) -> list[str]:
        return [self._columns[key] for key in keys]

    def read(
        self, db: DuckDBPyConnection, others: Mapping[str, str], source: str, rows: int, **coded: Codes
    ) -> Iterator[Rows]:
        of_keys = {column: codes.read for column, codes in self._codes.items()}
        return read_rows(db, {**self.sql, **others}, source, of_keys | coded, rows)

    def spread(self, rows: Rows, keys: Iterable[Key]) -> Rows:
        """With a row for each item of each list."""
        for column in dict.fromkeys(self.columns(keys)):
            rows = self._codes[column].spread(rows, column)
        return rows

    def values(self, rows: Rows, keys: Sequence[Key], *labels: str) -> list[Values]:
        """Those of each row's keys, followed by its numbers in the columns `labels`."""
        columns = [self._codes[column].values(rows[column]) for column in self.columns(keys)]
        columns += [rows[label].tolist() for label in labels]
        return list(zip(*columns, strict=True)) if columns else [()] * rows.count

    def cells(self, rows: Rows, keys: Sequence[Key], *labels: str) -> tuple[list[Values], Places]:
        """The distinct `values`, and each row's place among them."""
        groups = rows.groups(*self.columns(keys), *labels)
        return self.values(rows.take(groups.examples), keys, *labels), groups.of


def side_by_side(rows: Rows, columns: Iterable[str]) -> Array:
    return np.column_stack([rows[column] for column in columns])
