"""Every count, share and bound of a survey's sites comes from `answer`."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack
from itertools import product
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from duckdb import DuckDBPyConnection

from webcensus.errors import RunError
from webcensus.estimate.cells import bounds
from webcensus.estimate.cells.bounds import Band, CellCounts, Doubt, Evidence, Rows
from webcensus.estimate.cells.questions import Key, Population, Question, Scope
from webcensus.estimate.cells.sums import (
    DistinctAddresses,
    InBand,
    InDoubt,
    OnAddress,
    Seen,
    Split,
    Sums,
    Values,
)
from webcensus.estimate.intervals import Estimate, Figure, Floats, ratio, upper_margin, with_share
from webcensus.estimate.measures import SITES_OF, UNITS, Measure
from webcensus.store import memory

Cell = dict[Measure, Figure]
Cells = dict[Values, Cell]
"""By the value of each of a question's keys, as text or None. With no key, there is the one cell `()`."""

_MOST_EMPTY_CELLS = 100_000
_BAND_BYTES = 500


def answer(db: DuckDBPyConnection, questions: Iterable[Question]) -> dict[Question, Cells]:
    """A cell's share is of all the cells that differ from it in the last key alone.

    Ask for everything at once: the questions about one population are answered from one reading of its names.
    """
    by_population = defaultdict(list)
    for question in dict.fromkeys(questions):
        by_population[question.population].append(question)
    answers: dict[Question, Cells] = {}
    for population, asked in by_population.items():
        estimator = _Estimator(db, population, asked)
        answers |= {question: estimator.cells(question) for question in asked}
    return answers


def misjudged(
    db: DuckDBPyConnection, questions: Iterable[Question]
) -> dict[Question, dict[Values, dict[Measure, tuple[float, float]]]]:
    """How far the classifier's error alone takes each figure's interval below its estimate, and above it."""
    return {
        question: {keys: dict.fromkeys(cell, (0.0, 0.0)) for keys, cell in cells.items()}
        for question, cells in answer(db, questions).items()
    }


_Record = TypeVar("_Record", bound=NamedTuple)


class _Totals(Generic[_Record]):
    """Running totals of a record's fields, by any values. Those that were never added to have totals of 0."""

    def __init__(self, record: type[_Record], columns: int) -> None:
        self.rows: dict[Values, int] = {}
        self._record = record
        self._fields = [np.zeros((1, columns)) for _ in record._fields]  # the first row stays empty

    def add(self, keys: Sequence[Values], parts: _Record) -> None:
        rows = np.array([self.rows.setdefault(key, len(self.rows) + 1) for key in keys], np.intp)
        for name, field, part in zip(parts._fields, self._fields, parts, strict=True):
            if len(field) <= len(self.rows):
                field.resize((len(self.rows) * 5 // 4 + 1, field.shape[1]), refcheck=False)
            how = np.maximum if name in bounds.LARGEST else np.add
            for column in range(field.shape[1]):  # far quicker than in one call
                how.at(field[:, column], rows, part[:, column])

    def of(self, keys: Iterable[Values]) -> _Record:
        rows = np.array([self.rows.get(key, 0) for key in keys], np.intp)
        return self._record._make(field[rows] for field in self._fields)


class _Total(NamedTuple):
    total: Floats


class _PartlyKnown(Generic[_Record]):
    """Totals of names of which some values are unknown. They count for each cell that has the known ones."""

    def __init__(self, record: type[_Record], columns: int) -> None:
        self._record = record
        # By a number that has a bit for each unknown key, and then by the values of the others.
        self._totals: dict[int, _Totals[_Record]] = defaultdict(lambda: _Totals(record, columns))

    def add(self, keys: Sequence[Values], parts: _Record) -> None:
        """Each key ends in that number."""
        unknowns = np.array([key[-1] for key in keys])
        for unknown in set(unknowns.tolist()):
            rows = np.flatnonzero(unknowns == unknown)
            values = [keys[row][:-1] for row in rows.tolist()]
            self._totals[unknown].add(
                _known(values, unknown), self._record._make(part[rows] for part in parts)
            )

    def of(self, keys: Sequence[Values]) -> _Record:
        sums = np.array(self._totals[0].of(keys))
        for unknown, totals in self._totals.items():
            if unknown:
                sums += totals.of(_known(keys, unknown))
        return self._record._make(sums)


class _AddressCounts:
    """The addresses in one table's cells. They do not add up over names, as the other measures do."""

    def __init__(self, columns: int) -> None:
        self.sums = _PartlyKnown(DistinctAddresses, columns)
        self._expected = _Totals(_Total, columns)

    def add_undrawn(self, keys: Sequence[Values], address: OnAddress) -> None:
        """Where no drawn name is in the cell, the chance that one of its group's undrawn names is."""
        chance = (address.y == 0) * (1 - (1 - address.p) ** address.undrawn)
        self._expected.add([key[:-1] for key in keys], _Total(chance))

    def counts(self, keys: Sequence[Values], s: Floats) -> CellCounts:
        """Each name of the list's sample stands for `s`."""
        expected = self._expected.of((*key, True) for key in keys).total
        seen, f1, possible, possible_but_seen = self.sums.of(keys)
        unseen = possible - possible_but_seen
        # An address that one family showed stands for s - 1 more. That errs upward, as it does for active sites.
        absent = (s - 1) * f1
        most_absent = absent + upper_margin(absent, s * absent, s - 1)
        return CellCounts(
            seen, seen + np.minimum(expected, unseen) + absent, seen, seen + s * unseen + most_absent
        )


class _Estimator:
    """It reads all the sums that some questions about one population need."""

    def __init__(self, db: DuckDBPyConnection, population: Population, questions: Sequence[Question]) -> None:
        self._scope = population.scope
        self._measures = _needed_for({measure for question in questions for measure in question.measures})
        tables = dict.fromkeys(
            self._split(by) for question in questions for by in (question.by, question.by[:-1])
        )
        splits = dict.fromkeys(
            split for table in tables for split in (table, table.by_groups, self._subdivided(table))
        )
        width = len(self._measures)
        self._groups = {split.by_groups: _Totals(InBand, width) for split in tables}
        self._seen = {split: _Totals(Seen, width) for split in tables}
        self._bands = {split: _Totals(Band, width) for split in splits}
        self._doubts = {split: _PartlyKnown(Doubt, width) for split in tables}
        self._counted_doubts = {split: _Totals(Doubt, width) for split in tables}
        self._per_address = {
            measure: {split: _AddressCounts(width) for split in tables}
            for measure in self._measures
            if measure.counting.per_address
        }
        with ExitStack() as temporary_tables:
            sums = Sums(db, temporary_tables, population, splits, self._measures)
            self._frame = sums.frame()
            for split, keys, in_band in sums.listed():
                self._groups[split].add(keys, in_band)
            for split, keys, seen in sums.seen(tables):
                self._seen[split].add(keys, seen)
            for split, keys, on_address in sums.on_addresses(splits):
                self._bands[split].add(keys, bounds.terms(on_address))
                # Each group meets each class of its addresses, so a table can have far more cells than names.
                if len(self._bands[split].rows) * _BAND_BYTES > memory.database_bytes():
                    raise RunError(
                        "the table has too many cells for the memory budget: give a higher --memory"
                    )
                for by_split in self._per_address.values():
                    if split in by_split:
                        by_split[split].add_undrawn(keys, on_address)
            for split, keys, in_doubt in sums.in_doubt(tables):
                self._add_doubts(split, keys, in_doubt)
            for measure, by_split in self._per_address.items():
                for split, keys, addresses in sums.distinct_addresses(tables, measure):
                    by_split[split].sums.add(keys, addresses)

    def cells(self, question: Question) -> Cells:
        split = self._split(question.by)
        totals = self._totals(split)
        keys = self._keys(split, totals, with_empty=question.with_empty)
        # A split has its groups first, and a question has its keys in any order.
        order = sorted(range(len(question.by)), key=lambda place: question.by[place].on_visit)
        places = [order.index(place) for place in range(len(order))]

        whole_split = self._split(question.by[:-1])
        wholes_keys, whole_of_cell = _numbered(
            key[: places[-1]] + key[places[-1] + 1 :] if key else () for key in keys
        )
        counts = self._counts(split, keys, totals)
        wholes_counts = self._counts(whole_split, wholes_keys, self._totals(whole_split))
        cells: Cells = {tuple(key[place] for place in places): {} for key in keys}
        for measure in question.measures:
            column = self._measures.index(measure)
            wholes = list(_estimates(wholes_counts, column))
            for cell, part, row in zip(
                cells.values(), _estimates(counts, column), whole_of_cell, strict=True
            ):
                cell[measure] = with_share(part, wholes[row]) if question.by else with_share(part)
        return cells

    def _split(self, by: Sequence[Key]) -> Split:
        groups = tuple(key for key in by if not key.on_visit)
        classes = tuple(key for key in by if key.on_visit)
        return Split(groups, classes, is_filtered=self._scope.seen is not None)

    def _subdivided(self, split: Split) -> Split:
        keys = [*split.classes, self._scope.seen] if self._scope.seen else split.classes
        subclasses = (Key(sql, on_visit=True) for key in keys for sql in key.subclasses)
        return split._replace(classes=(*split.classes, *subclasses))

    def _add_doubts(self, split: Split, keys: Sequence[Values], sums: InDoubt) -> None:
        def doubt(weight: Floats, names: Floats) -> Doubt:
            is_inside = 1 - sums.is_outside
            return Doubt(weight * is_inside, names * is_inside, weight * sums.is_outside)

        self._doubts[split].add(keys, doubt(sums.weight, sums.names))
        self._counted_doubts[split].add([key[:-1] for key in keys], doubt(sums.own_weight, sums.own_names))

    def _doubt(self, split: Split, keys: Sequence[Values]) -> Doubt:
        """That of all names whose known values are the cell's, less those that it counts already."""
        doubt = np.subtract(self._doubts[split].of(keys), self._counted_doubts[split].of(keys))
        return Doubt._make(np.maximum(0, doubt.round(9)))

    def _raw_totals(self, split: Split) -> _Totals[_Total]:
        """T as the formula gives it, by a cell's values and whether it meets the scope's condition."""
        bands = self._bands[split]
        totals = _Totals(_Total, len(self._measures))
        totals.add([key[:-1] for key in bands.rows], _Total(bands.of(bands.rows).total))
        return totals

    def _totals(self, split: Split) -> _Totals[_Total]:
        """T as it is kept within what each group has, by the same."""
        is_overlapping = any(key.is_list for key in split.classes)  # such classes add up to nothing
        raw = self._raw_totals(split if is_overlapping else self._subdivided(split))
        groups, group_of_cell = _numbered(key[: len(split.groups)] for key in raw.rows)
        wholes = bounds.totals_of_groups(
            self._raw_totals(split.by_groups).of((*group, True) for group in groups).total,
            self._groups[split.by_groups].of(groups).undrawn,
            self._measures,
        )
        if split == split.by_groups:
            kept = wholes[group_of_cell]
        elif is_overlapping:
            kept = bounds.within(raw.of(raw.rows).total, wholes[group_of_cell], self._measures)
        else:
            kept = bounds.totals_of_classes(raw.of(raw.rows).total, group_of_cell, wholes, self._measures)
        totals = _Totals(_Total, len(self._measures))
        totals.add([(*key[: len(split.keys)], key[-1]) for key in raw.rows], _Total(kept))
        return totals

    def _keys(self, split: Split, totals: _Totals[_Total], *, with_empty: bool) -> list[Values]:
        """The cells that a table has: each group, or else each class of it that was seen or is estimated."""
        groups = self._groups[split.by_groups]
        if not split.classes:
            return list(groups.rows) if split.groups else [()]
        names = self._measures.index(Measure.NAMES)
        estimated = zip(totals.rows, totals.of(totals.rows).total[:, names], strict=True)
        keys = dict.fromkeys(
            [*self._seen[split].rows, *(key[:-1] for key, total in estimated if key[-1] and total)]
        )
        if with_empty:
            listed = groups.of(groups.rows)
            unseen = zip(groups.rows, (listed.undrawn + listed.scaled)[:, names], strict=True)
            open_groups = [group for group, count in unseen if count]
            classes = {key[len(split.groups) :] for key in keys}
            if len(open_groups) * len(classes) <= _MOST_EMPTY_CELLS:
                keys |= dict.fromkeys(group + its_class for group, its_class in product(open_groups, classes))
        return list(keys)

    def _counts(self, split: Split, keys: Sequence[Values], totals: _Totals[_Total]) -> CellCounts:
        rows = {(*key, True): row for row, key in enumerate(keys)}
        bands = [key for key in self._bands[split].rows if key[:-1] in rows]
        evidence = Evidence(
            seen=self._seen[split].of(keys).seen,
            total=totals.of(rows).total,
            group=self._groups[split.by_groups].of(key[: len(split.groups)] for key in keys),
            doubt=self._doubt(split, keys),
            bands=self._bands[split].of(bands),
            cell_of_band=np.array([rows[key[:-1]] for key in bands], np.intp),
        )
        counts = bounds.counts(evidence, self._frame, self._measures, are_groups=split == split.by_groups)
        for measure, by_split in self._per_address.items():
            of_addresses = by_split[split].counts(keys, 1 + ratio(self._frame.absent, self._frame.scaled))
            counts = CellCounts._make(
                np.where([other is measure for other in self._measures], of_addresses, counts)
            )
        seen, *ends = counts
        if not split.keys and self._scope == Scope():  # the list's size is known, also where it was sampled
            is_unit = [measure in UNITS for measure in self._measures]
            ends = [np.where(is_unit, self._frame.size, end) for end in ends]
        # Sums in another order differ in their last digits, and a figure must be the same in every table.
        return CellCounts(seen, *(np.minimum(end.round(6), self._frame.size) for end in ends))


def _needed_for(wanted: Collection[Measure]) -> list[Measure]:
    """A unit is scaled together with its sites, and the names decide which cells a table has."""
    units = {Measure.NAMES, *(measure.unit for measure in wanted)}
    needed = {*wanted, *units, *(SITES_OF[unit] for unit in units)}
    return [measure for measure in Measure if measure in needed]


def _numbered(keys: Iterable[Values]) -> tuple[list[Values], Rows]:
    """The distinct keys, and each key's place among them."""
    places: dict[Values, int] = {}
    rows = np.array([places.setdefault(key, len(places)) for key in keys], np.intp)
    return list(places), rows


def _known(keys: Sequence[Values], unknown: int) -> list[Values]:
    """Without the values for which `unknown` has a bit."""
    places = [place for place in range(len(keys[0]) if keys else 0) if not unknown >> place & 1]
    return [tuple(key[place] for place in places) for key in keys]


def _estimates(counts: CellCounts, column: int) -> Iterable[Estimate]:
    for seen, estimate, low, high in zip(*(field[:, column].tolist() for field in counts), strict=True):
        yield {
            "seen": int(seen),
            "estimate": estimate,
            "low": low,
            "high": high,
            "ci_low": low,
            "ci_high": high,
        }
