"""How one query serves many tables, whose rows it stacks: in a small survey, planning takes far longer than running.

The sums leave as a stream of arrays, with a row for each key and a column for each measure.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from duckdb import DuckDBPyConnection

from webcensus.estimators.cells.questions import Key
from webcensus.estimators.intervals import Floats
from webcensus.estimators.measures import UNITS, Measure
from webcensus.store import memory
from webcensus.store.database import batches

Values = tuple[Any, ...]
"""What names a cell: the value of each key, as text or None."""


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


_Record = TypeVar("_Record", bound=NamedTuple)
Stream = Iterator[tuple[Split, list[Values], _Record]]


class Stacks:
    """A subclass reads some `rows` into a narrow table that has `_key_columns`, and asks its queries of that."""

    def __init__(
        self, db: DuckDBPyConnection, splits: Collection[Split], measures: Sequence[Measure], rows: int
    ) -> None:
        self._db = db
        self._measures = measures
        self._units = [measure for measure in measures if measure in UNITS]
        self._numbers = {split: number for number, split in enumerate(splits)}
        keys = dict.fromkeys(key for split in splits for key in split.keys)
        self._columns = {key: f"key_{number}" for number, key in enumerate(keys)}
        # Stacked tables share these columns, and one with fewer keys leaves some of them null.
        self._groups = [f"g{place}" for place in range(max(1, *(len(split.groups) for split in splits)))]
        self._classes = [f"c{place}" for place in range(max(1, *(len(split.classes) for split in splits)))]
        self._stacked = max(1, memory.slice_rows() // max(1, rows))

    def _key_columns(self) -> list[str]:
        return [
            f"({key.sql})::{'TEXT[]' if key.is_list else 'TEXT'} AS {column}"
            for key, column in self._columns.items()
        ]

    @property
    def _keys(self) -> str:
        return ", ".join([*self._groups, *self._classes])

    def _each(self, template: str, measures: Sequence[Measure] = ()) -> str:
        """A list for SELECT. In the template, `m` is a measure, `u` its unit, and `unit` whether a name is one."""
        return ", ".join(
            template.format(m=measure, u=measure.unit, unit=in_unit(measure))
            for measure in measures or self._measures
        )

    def _each_unit(self, template: str) -> str:
        return self._each(template, self._units)

    def _stacks(self, splits: Iterable[Split]) -> list[list[Split]]:
        """As many for each query as fit in memory."""
        ordered = sorted(splits, key=self._numbers.__getitem__)
        return [ordered[start : start + self._stacked] for start in range(0, len(ordered), self._stacked)]

    def _stack(
        self,
        splits: Sequence[Split],
        rows: str | Callable[[Split], str],
        where: str,
        columns: str,
        own_columns: Callable[[Split], dict[str, str]] = lambda _: {},
    ) -> str:
        """The rows once for each split, with its number and its keys. Splits of the same rows share one reading."""
        by_rows = defaultdict(list)
        for split in splits:
            values = dict.fromkeys([*self._groups, *self._classes], "NULL::TEXT")
            values |= zip(self._names_of(split), (self._columns[key] for key in split.keys), strict=True)
            source = rows(split) if callable(rows) else self._spread(rows, split.keys)
            by_rows[source].append({"split": str(self._numbers[split])} | values | own_columns(split))
        selects = []
        for source, owns in by_rows.items():
            stacked = ", ".join(f"{_in_turn([own[name] for own in owns])} AS {name}" for name in owns[0])
            selects.append(f"SELECT {stacked}, {columns} FROM {source} WHERE {where}")
        return f"({' UNION ALL '.join(selects)})"

    def _spread(self, rows: str, keys: Sequence[Key]) -> str:
        """With a row for each item of each list."""
        for column in dict.fromkeys(self._columns[key] for key in keys if key.is_list):
            rows = f"(SELECT * REPLACE (unnest({column}) AS {column}) FROM {rows})"
        return rows

    def _names_of(self, split: Split) -> list[str]:
        return self._groups[: len(split.groups)] + self._classes[: len(split.classes)]

    def _stream(self, selects: Iterable[str], record: type[_Record], *labels: str) -> Stream[_Record]:
        """A field of the record is the column of that name for each measure, or else for its unit, or for all."""
        splits = list(self._numbers)
        for select in selects:
            numbers = f"^({'|'.join(record._fields)})(_({'|'.join(self._measures)}))?$"
            result = self._db.sql(f"""
                SELECT COLUMNS('^([gc]\\d+|{"|".join(["split", *labels])})$'),
                       coalesce(COLUMNS('{numbers}')::DOUBLE, 0) FROM ({select})
            """)
            for batch in batches(result):
                columns = {name: batch[name].to_numpy(zero_copy_only=False) for name in batch.schema.names}
                sums = [self._matrix(columns, field) for field in record._fields]
                for number in set(columns["split"].tolist()):
                    split, rows = splits[number], columns["split"] == number
                    keys = [columns[name][rows].tolist() for name in (*self._names_of(split), *labels)]
                    values = list(zip(*keys, strict=True)) if keys else [()] * int(rows.sum())
                    yield split, values, record._make(matrix[rows] for matrix in sums)

    def _matrix(self, columns: dict[str, Floats], field: str) -> Floats:
        choices = ((f"{field}_{measure}", f"{field}_{measure.unit}", field) for measure in self._measures)
        return np.column_stack(
            [next(columns[name] for name in names if name in columns) for names in choices]
        )


def in_unit(measure: Measure) -> str:
    return "heads_domain" if measure.counting.per_domain else "true"


def _in_turn(values: Sequence[str]) -> str:
    """SQL that repeats a row with each of the values."""
    return f"unnest([{', '.join(values)}])" if values[1:] else values[0]
