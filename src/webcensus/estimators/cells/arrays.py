"""Grouped sums in NumPy, over rows that come from DuckDB a batch at a time.

SQL evaluates the keys, once for all tables. It does not make the sums: each table would need queries of its own, which
take longer to plan than a small survey takes to count, and which would read a large one again.
"""

import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from itertools import groupby
from typing import IO, Any, Generic, NamedTuple, TypeVar, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from webcensus.estimators.intervals import Floats
from webcensus.store import memory

Array = NDArray[Any]
Places = NDArray[np.intp]
Values = tuple[Any, ...]
"""What names a cell: the value of each key, as text or None."""

_WIDEST_CODE = 2**62


def rows_at_once() -> int:
    """Of those that are worked on together."""
    return max(1, memory.slice_rows() // 4)


class Groups:
    """Rows by the values of some columns of flags, hashes, or numbers from 0 up. `of` has each row's group."""

    def __init__(self, rows: int, columns: Sequence[Array]) -> None:
        codes, span = np.zeros(rows, np.intp), 1
        for column in columns:
            if column.dtype == np.uint64:
                column, width = _numbered(column)
            else:
                width = int(column.max(initial=0)) + 1
            if span * width > _WIDEST_CODE:
                codes, span = _numbered(codes)
            if width > 1:
                codes *= width
                codes += column
                span *= width
        if span > 2 * rows + 1000:
            self.of, self.count = _numbered(codes)
        else:
            used = np.bincount(codes, minlength=1).nonzero()[0]
            places = np.empty(span, np.intp)
            places[used] = np.arange(len(used))
            self.of, self.count = places.take(codes), len(used)

    @cached_property
    def examples(self) -> Places:
        """One row of each group."""
        rows = np.empty(self.count, np.intp)
        rows[self.of] = np.arange(len(self.of))
        return rows

    def sum(self, values: Array) -> Floats:
        return summed(values, self.of, self.count)

    def largest(self, values: Array, least: float = 0.0) -> Floats:
        found = np.full((self.count, *values.shape[1:]), least)
        np.maximum.at(found.reshape(-1), flat_places(self.of, values), values.reshape(-1))
        return found

    def spread_sum(self, values: Array) -> Floats:
        """For each row, that of its group."""
        return self.sum(values).take(self.of, axis=0)


def summed(values: Array, places: Places, count: int) -> Floats:
    """`count` rows, each the sum of the values that `places` puts there."""
    width = values.shape[1] if values.ndim > 1 else 1
    sums = np.bincount(flat_places(places, values), values.reshape(-1), count * width)
    return sums.astype(float, copy=False).reshape(count, *values.shape[1:])


def flat_places(rows: Places, values: Array) -> Places:
    """Where each of the values goes in a flattened array. NumPy scatters far quicker in one dimension than in two."""
    if values.ndim == 1 or (width := values.shape[1]) == 1:
        return rows
    places = np.empty((len(rows), width), np.intp)
    starts = rows * width
    for column in range(width):
        np.add(starts, column, out=places[:, column])
    return places.reshape(-1)


def ranges(starts: Places, lengths: Places) -> Places:
    """Each range of numbers in turn."""
    numbers: Places = np.repeat(starts - lengths.cumsum() + lengths, lengths) + np.arange(lengths.sum())
    return numbers


def _numbered(values: Array) -> tuple[Places, int]:
    encoded = pa.array(values).dictionary_encode()
    return encoded.indices.to_numpy().astype(np.intp), len(encoded.dictionary)


class Rows:
    """Columns of one length, each made when it is first read. One may have a further axis, such as the measures."""

    def __init__(self, count: int, read: Callable[[str], Array], **columns: Array) -> None:
        self.count = count
        self._read = read
        self._columns = columns

    def __getitem__(self, name: str) -> Array:
        if name not in self._columns:
            self._columns[name] = self._read(name)
        return self._columns[name]

    @classmethod
    def of(cls, parts: Sequence["Rows"]) -> "Rows":
        """One after another."""
        if len(parts) == 1:
            return parts[0]
        return cls(sum(part.count for part in parts), lambda name: np.concatenate([p[name] for p in parts]))

    def beside(self, **columns: Array) -> "Rows":
        return Rows(self.count, self.__getitem__, **columns)

    def only(self, names: Sequence[str]) -> "Rows":
        """It lets go of the rows that these were taken from."""
        return Rows(self.count, {name: self[name] for name in names}.__getitem__)

    def take(self, places: Places) -> "Rows":
        return Rows(len(places), lambda name: self[name].take(places, axis=0))

    def where(self, is_kept: Any) -> "Rows":
        places = is_kept.nonzero()[0]
        return self if len(places) == self.count else self.take(places)

    def groups(self, *by: str) -> Groups:
        return Groups(self.count, [self[name] for name in by])

    def merged(self, by: Sequence[str], sums: Sequence[str] = (), largest: Sequence[str] = ()) -> "Rows":
        """A row for each group. Its other columns are those of any of the group's rows."""
        groups = self.groups(*by)
        return self.take(groups.examples).beside(
            **{name: groups.sum(self[name]) for name in sums},
            **{name: groups.largest(self[name]) for name in largest},
        )

    def places_of(self, wanted: "Rows", *by: str) -> Places:
        """For each wanted row, that of the one here which has the same values. There must be one."""
        groups = Rows.of([self, wanted]).groups(*by)
        places = np.empty(groups.count, np.intp)
        places[groups.of[: self.count]] = np.arange(self.count)
        return places[groups.of[self.count :]]


class Slicing:
    """How some piles of about `rows` rows are cut, and the file that takes what does not fit in memory."""

    def __init__(self, rows: int, cleanup: ExitStack) -> None:
        self.count = rows // rows_at_once() + 1
        self._cleanup = cleanup

    @cached_property
    def file(self) -> IO[bytes]:
        return self._cleanup.enter_context(tempfile.TemporaryFile(prefix="webcensus-"))


class Pile:
    """Collects rows, and gives them back some slices at a time. Those with one value of the `cut` are in one slice.

    Rows that have the same values of `by` are merged as they come. `others` are the further columns that are kept.
    With no `slicing`, all stay in memory.
    """

    def __init__(
        self,
        slicing: Slicing | None = None,
        cut: str | None = None,
        *,
        by: Sequence[str] = (),
        sums: Sequence[str] = (),
        largest: Sequence[str] = (),
        others: Sequence[str] = (),
    ) -> None:
        self._slicing = slicing if slicing and slicing.count > 1 else None
        self._cut = cut or by[0]
        self._merging = by, sums, largest
        self._names = list(dict.fromkeys([self._cut, *by, *sums, *largest, *others]))
        self._empty: Rows | None = None
        self._held: list[Rows] = []
        self._written: list[tuple[np.dtype[Any], Places]] = []  # with where each slice starts in the file
        self._written_rows = 0

    def add(self, rows: Rows) -> None:
        rows = (rows.merged(*self._merging) if self._merging[0] else rows).only(self._names)
        if not rows.count:
            self._empty = rows
            return
        self._held.append(rows)
        most = rows_at_once() // 2 if self._slicing else max(rows_at_once(), 2 * self._held[0].count)
        if sum(part.count for part in self._held) > most:
            self._held = [self._merged(self._held).only(self._names)]
            if self._held[0].count > most // 2:
                self._write()

    def __iter__(self) -> Iterator[Rows]:
        """For a pile that need not be cut as another is. None of the parts is empty."""
        if self._slicing and self._written:
            count = self._slicing.count
            step = max(1, count * rows_at_once() // self._written_rows)
            parts = (self.slices(start, min(count, start + step)) for start in range(0, count, step))
            yield from (rows for rows in parts if rows.count)
        elif self._held:
            self._held = [self._merged(self._held).only(self._names)]
            yield self._held[0]

    def slices(self, start: int, stop: int) -> Rows:
        """Something must have been added, if only no rows."""
        self._write()
        parts = list(self._held)
        for layout, pieces in groupby(self._written, lambda written: written[0]):
            file = cast(Slicing, self._slicing).file.fileno()
            data = b"".join(
                os.pread(file, starts[stop] - starts[start], starts[start]) for _, starts in pieces
            )
            if len(records := np.frombuffer(data, layout)):
                parts.append(Rows(len(records), partial(_field, records)))
        if not parts:
            return cast(Rows, self._empty)
        return self._merged(parts)

    def _merged(self, parts: Sequence[Rows]) -> Rows:
        rows = Rows.of(parts)
        return rows.merged(*self._merging) if self._merging[0] and (parts[1:] or self._written) else rows

    def _write(self) -> None:
        if not (self._slicing and self._held):
            return
        rows, self._held = self._merged(self._held), []
        file, count = self._slicing.file, self._slicing.count
        self._empty = rows.take(np.zeros(0, np.intp)).only(self._names)
        slices = (rows[self._cut].astype(np.uint64) % count).astype(np.min_scalar_type(count))
        order = slices.argsort(kind="stable")
        records = np.empty(
            rows.count, [(name, rows[name].dtype, rows[name].shape[1:]) for name in self._names]
        )
        for name in self._names:
            records[name] = rows[name].take(order, axis=0)
        starts = np.searchsorted(slices[order], np.arange(count + 1))
        self._written.append((records.dtype, file.tell() + records.itemsize * starts))
        self._written_rows += rows.count
        file.write(records.view(np.uint8).data)
        file.flush()


def _field(records: Array, name: str) -> Array:
    return np.ascontiguousarray(records[name])


# Running totals of streams of sums, by the values that name a cell.

# The fields that hold the largest of their parts. All others hold the sum.
_LARGEST = ("w", "heaviest", "neighbours", "w_of_others", "a")

_Record = TypeVar("_Record", bound=NamedTuple)


class Totals(Generic[_Record]):
    """Running totals of a record's fields, by any values. Those that were never added to have totals of 0."""

    def __init__(self, record: type[_Record], columns: int) -> None:
        self.rows: dict[Values, int] = {}
        self._record = record
        self._fields = [np.zeros((1, columns)) for _ in record._fields]  # the first row stays empty

    def add(self, keys: Sequence[Values], parts: _Record, places: Places | None = None) -> None:
        """`places` has that of each part's key, unless they come in the same order."""
        rows = np.array([self.rows.setdefault(key, len(self.rows) + 1) for key in keys], np.intp)
        rows = rows if places is None else rows[places]
        flat = flat_places(rows, self._fields[0])
        shape = len(rows), self._fields[0].shape[1]
        for name, field, part in zip(parts._fields, self._fields, parts, strict=True):
            if len(field) <= len(self.rows):
                field.resize((len(self.rows) * 5 // 4 + 1, shape[1]), refcheck=False)
            how = np.maximum if name in _LARGEST else np.add
            how.at(
                field.reshape(-1),
                flat,
                (part if part.shape == shape else np.broadcast_to(part, shape)).ravel(),
            )

    def of(self, keys: Iterable[Values]) -> _Record:
        rows = np.array([self.rows.get(key, 0) for key in keys], np.intp)
        return self._record._make(field.take(rows, axis=0) for field in self._fields)


class PartlyKnown(Generic[_Record]):
    """Totals of names of which some values are unknown. They count for each cell that has the known ones."""

    def __init__(self, record: type[_Record], columns: int) -> None:
        self._record = record
        # By a number that has a bit for each unknown key, and then by the values of the others.
        self._totals: dict[int, Totals[_Record]] = defaultdict(lambda: Totals(record, columns))

    def add(self, keys: Sequence[Values], parts: _Record) -> None:
        """Each key ends in that number."""
        unknowns = np.array([key[-1] for key in keys])
        for unknown in set(unknowns.tolist()):
            rows = np.flatnonzero(unknowns == unknown)
            values = [keys[row][:-1] for row in rows.tolist()]
            self._totals[unknown].add(
                _known(values, unknown), self._record._make(part[rows] for part in parts)
            )

    def of(self, keys: Sequence[Values], *, knowing: int | None = None) -> _Record:
        """Of all such names, or of those whose value is known for the key in one place."""
        sums = np.array(self._totals[0].of(keys))
        for unknown, totals in self._totals.items():
            if unknown and (knowing is None or not unknown >> knowing & 1):
                sums += totals.of(_known(keys, unknown))
        return self._record._make(sums)


def _known(keys: Sequence[Values], unknown: int) -> list[Values]:
    """Without the values for which `unknown` has a bit."""
    places = [place for place in range(len(keys[0]) if keys else 0) if not unknown >> place & 1]
    return [tuple(key[place] for place in places) for key in keys]
