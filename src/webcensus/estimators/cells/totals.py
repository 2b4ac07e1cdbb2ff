"""Running totals of streams of sums, by the values that name a cell."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from webcensus.estimators.cells.arrays import Places, flat_places
from webcensus.estimators.cells.splits import Values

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
