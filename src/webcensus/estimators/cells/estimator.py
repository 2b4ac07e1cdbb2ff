"""Every count, share and bound of a survey's sites comes from `answer`."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack
from itertools import product
from typing import NamedTuple, cast

import numpy as np
from duckdb import DuckDBPyConnection

from webcensus.errors import RunError
from webcensus.estimators.cells import bounds
from webcensus.estimators.cells.addresses import InBand, OnAddress
from webcensus.estimators.cells.amounts import Amounts
from webcensus.estimators.cells.arrays import PartlyKnown, Totals, Values
from webcensus.estimators.cells.bounds import Band, Counts, Doubt, Evidence, Figures, Rows
from webcensus.estimators.cells.errors import Misjudgement
from webcensus.estimators.cells.looked import is_looked_at, looked_cells
from webcensus.estimators.cells.questions import MOST_EMPTY_CELLS, Key, Population, Question, Scope
from webcensus.estimators.cells.splits import Split
from webcensus.estimators.cells.sums import DistinctAddresses, Frame, InDoubt, Seen, Sums
from webcensus.estimators.deep.tables import deep_cells
from webcensus.estimators.intervals import FIGURE_KEYS, SHARE_KEYS, Ends, Figure, Floats, upper_margin
from webcensus.estimators.measures import SITES_OF, UNITS, Measure
from webcensus.store import memory

Cell = dict[Measure, Figure]
Cells = dict[Values, Cell]
"""By the value of each of a question's keys, as text or None. With no key, there is the one cell `()`."""
_Margins = dict[Values, dict[Measure, tuple[float, float]]]

_BAND_BYTES = 500


def answer(db: DuckDBPyConnection, questions: Iterable[Question]) -> dict[Question, Cells]:
    """A cell's share is of all the cells that differ from it in the last key alone.

    Ask for everything at once: the questions about one population are answered from one reading of its names.
    """
    questions = list(questions)
    answers: dict[Question, Cells] = {}
    for population, asked in _by_population(filter(is_looked_at, questions)).items():
        answers |= looked_cells(db, population, asked, answer)
    for question in questions:
        if question.measures[0].counting.is_deep and question not in answers:
            answers[question] = deep_cells(db, question)
    for population, asked in _by_population(
        question for question in questions if question not in answers
    ).items():
        estimator = _Estimator(db, population, asked)
        answers |= {question: estimator.cells(question) for question in asked}
    return answers


def misjudged(db: DuckDBPyConnection, questions: Iterable[Question]) -> dict[Question, _Margins]:
    """How far the classifier's error alone takes each figure's interval below its estimate, and above it.

    It has only the cells in which a site may be misjudged.
    """
    found: dict[Question, _Margins] = {}
    for population, asked in _by_population(questions).items():
        tables = _Tables(db, population, asked)
        found |= {question: tables.misjudged(question) for question in asked}
    return found


def _by_population(questions: Iterable[Question]) -> dict[Population, list[Question]]:
    alike = defaultdict(list)
    for question in dict.fromkeys(questions):
        alike[question.population, frozenset(key.only for key in question.by if key.only)].append(question)
    return {population.within(asked[0].by): asked for (population, _), asked in alike.items()}


class _Total(NamedTuple):
    total: Floats


class _AddressCounts:
    """The addresses in one table's cells. They do not add up over names, as the other measures do."""

    def __init__(self, columns: int) -> None:
        self.sums = PartlyKnown(DistinctAddresses, columns)
        self._expected = Totals(_Total, columns)

    def add_undrawn(self, keys: Sequence[Values], address: OnAddress, places: Rows) -> None:
        """Where no drawn name is in the cell, the chance that one of its group's undrawn names is."""
        chance = (address.y == 0) * (1 - (1 - address.p) ** address.undrawn)
        self._expected.add([key[:-1] for key in keys], _Total(chance), places)

    def counts(self, keys: Sequence[Values], group: InBand, frame: Frame) -> Counts:
        s = frame.s
        expected = self._expected.of((*key, True) for key in keys).total
        seen, f1, possible, possible_but_seen = self.sums.of(keys)
        unseen = possible - possible_but_seen
        expected = np.minimum(expected, unseen)
        # No sample shows that a crowded address has no site of a rare class, so any of them may have one.
        undrawn = np.clip(group.addresses, expected, unseen)
        # An address that one family showed stands for s - 1 more. That errs upward, as it does for active sites.
        absent = (s - 1) * f1
        return Counts._make(np.zeros_like(seen) for _ in Counts._fields)._replace(
            seen=seen,
            estimate=seen + expected + absent,
            below=expected + absent,
            above=s * undrawn - expected + upper_margin(absent, s * absent, s - 1),
            most=frame.size + np.zeros_like(seen),
            doubt=s * (unseen - undrawn),
        )


class _Tables:
    """Those that some questions about one population need, with the classifier's errors in them."""

    def __init__(self, db: DuckDBPyConnection, population: Population, questions: Sequence[Question]) -> None:
        wanted = {measure for question in questions for measure in question.measures}
        self._measures = _needed_for(wanted)
        terms = [key.sql for question in questions for key in question.by]
        self._amounts = Amounts.of(db, population, [*terms, *(measure.counting.counts for measure in wanted)])
        self._scope = self._amounts.population.scope
        self._tables = dict.fromkeys(
            self._split(by) for question in questions for by in (question.by, question.by[:-1])
        )
        self._errors = Misjudgement(
            db, population, self._amounts, self._tables, self._measures, sorted(wanted)
        )

    def misjudged(self, question: Question) -> _Margins:
        split, places = self._split(question.by), _places(question)
        keys = list(self._errors.cells(split))
        errors = self._errors.of(split, keys)
        below = self._rounded(errors.bias_below + errors.noise_below).tolist()
        above = self._rounded(errors.bias_above + errors.noise_above).tolist()
        columns = {measure: self._measures.index(measure) for measure in question.measures}
        return {
            tuple(key[place] for place in places): {
                measure: (below[row][column], above[row][column]) for measure, column in columns.items()
            }
            for row, key in enumerate(keys)
        }

    def _rounded(self, counts: Floats) -> Floats:
        """Sums in another order differ in their last digits, and a figure must be the same in every table."""
        scale = self._amounts.scale
        return (scale * counts).round(6 - min(0, math.floor(math.log10(scale))))

    def _split(self, by: Sequence[Key]) -> Split:
        groups = tuple(key for key in by if not key.on_visit)
        classes = tuple(key for key in by if key.on_visit)
        return Split(groups, classes, is_filtered=self._scope.seen is not None)


class _Estimator(_Tables):
    """It reads all the sums that they need."""

    def __init__(self, db: DuckDBPyConnection, population: Population, questions: Sequence[Question]) -> None:
        super().__init__(db, population, questions)
        self._is_total = population.number is not None
        tables = self._tables
        splits = dict.fromkeys(
            split for table in tables for split in (table, table.by_groups, self._subdivided(table))
        )
        width = len(self._measures)
        self._groups = {split.by_groups: Totals(InBand, width) for split in tables}
        self._seen = {split: Totals(Seen, width) for split in tables}
        self._bands = {split: Totals(Band, width) for split in splits}
        self._kept_totals: dict[Split, Totals[_Total]] = {}
        self._of_all: Figures | None = None
        self._doubts = {split: PartlyKnown(Doubt, width) for split in tables}
        self._counted_doubts = {split: Totals(Doubt, width) for split in tables}
        self._per_address = {
            measure: {split: _AddressCounts(width) for split in tables}
            for measure in self._measures
            if measure.counting.per_address
        }
        with ExitStack() as cleanup:
            sums = Sums(db, cleanup, self._amounts, splits, tables, self._measures)
            self._add_addresses(sums, splits)
            self._frame = sums.frame()
            for table in tables:
                for keys, seen, places in sums.seen(table):
                    self._seen[table].add(keys, seen, places)
                for keys, in_doubt in sums.in_doubt(table):
                    self._add_doubts(table, keys, in_doubt)
                for measure, by_split in self._per_address.items():
                    for keys, addresses in sums.distinct_addresses(table, measure):
                        by_split[table].sums.add(keys, addresses)

    def _add_addresses(self, sums: Sums, splits: Collection[Split]) -> None:
        by_band = {split: Totals(InBand, len(self._measures)) for split in self._groups}
        for by_groups, groups in sums.on_addresses():
            by_band[by_groups].add(*groups.listed())
            for split in (split for split in splits if split.groups == by_groups.groups):
                for keys, on_address, places in groups.cells(split):
                    self._bands[split].add(keys, bounds.terms(on_address), places)
                    # Each group meets each class of its addresses, so a table can have far more cells than names.
                    if len(self._bands[split].rows) * _BAND_BYTES > memory.database_bytes():
                        raise RunError(
                            "the table has too many cells for the memory budget: give a higher --memory"
                        )
                    for by_split in self._per_address.values():
                        if split in by_split:
                            by_split[split].add_undrawn(keys, on_address, places)
        for split, totals in by_band.items():
            bands = totals.of(totals.rows)
            bands = bands._replace(w=np.minimum(bands.w, bands.undrawn))
            self._groups[split].add([key[:-1] for key in totals.rows], bands)

    def cells(self, question: Question) -> Cells:
        split, places = self._split(question.by), _places(question)
        also = (
            tuple(value for _, value in sorted(zip(places, values, strict=True))) for values in question.also
        )
        keys = list(dict.fromkeys([*self._keys(split, with_empty=question.with_empty), *also]))
        part = self._figures(split, keys)
        ones = np.ones_like(part.ends.estimate)
        shares, wholes = Ends._make(ones for _ in Ends._fields), part.ends.estimate
        if question.by:
            last = places[-1]
            wholes_keys, whole_of_cell = _numbered(key[:last] + key[last + 1 :] for key in keys)
            whole = self._whole(self._split(question.by[:-1]), wholes_keys).rows(whole_of_cell)
            only_here = self._doubt(split, keys, knowing=last)
            # A key may have one value wherever there is anything to count, as one that a condition fixes has.
            _, value_of_cell = _numbered((key[last],) for key in keys)
            values = bounds.reduced(self._rounded(part.ends.estimate), value_of_cell, len(keys))
            shares = bounds.shares(
                part,
                whole,
                only_here.inside + only_here.outside,
                self._frame.size,
                of_groups=not question.by[-1].on_visit,
                is_only_value=(np.count_nonzero(values, axis=0) == 1) & (values[value_of_cell] > 0),
            )
            if not question.by[-1].on_visit:
                shares = bounds.beside_empty_groups(shares, whole_of_cell)
            wholes = whole.ends.estimate

        fields = {"seen": self._rounded(part.counts.seen)}
        if not self._is_total:
            fields["seen"] = fields["seen"].astype(np.int64)
        fields |= {name: self._rounded(end) for name, end in part.ends._asdict().items()}
        has_share = self._rounded(wholes) > 0
        for name, end in shares._asdict().items():
            fields[SHARE_KEYS[name]] = np.where(has_share, end.round(9), cast(float, None))
        cells: Cells = {tuple(key[place] for place in places): {} for key in keys}
        for measure in question.measures:
            column = self._measures.index(measure)
            rows = zip(*(fields[name][:, column].tolist() for name in FIGURE_KEYS), strict=True)
            for cell, row in zip(cells.values(), rows, strict=True):
                cell[measure] = cast(Figure, dict(zip(FIGURE_KEYS, row, strict=True)))
        return cells

    def _whole(self, split: Split, keys: Sequence[Values]) -> Figures:
        """All the tables of one key have the same."""
        if split.keys or not keys:
            return self._figures(split, keys)
        self._of_all = self._of_all or self._figures(split, keys)
        return self._of_all

    def _subdivided(self, split: Split) -> Split:
        keys = [*split.classes, self._scope.seen] if self._scope.seen else split.classes
        subclasses = (Key(sql, on_visit=True) for key in keys for sql in key.subclasses)
        return split._replace(classes=(*split.classes, *subclasses))

    def _add_doubts(self, split: Split, keys: Sequence[Values], sums: InDoubt) -> None:
        def doubt(weight: Floats, names: Floats, new: Floats) -> Doubt:
            is_inside = 1 - sums.is_outside
            return Doubt(weight * is_inside, names * is_inside, weight * sums.is_outside, new)

        self._doubts[split].add(keys, doubt(sums.weight, sums.names, sums.new_weight))
        counted = doubt(sums.own_weight, sums.own_names, np.zeros_like(sums.weight))
        self._counted_doubts[split].add([key[:-1] for key in keys], counted)

    def _doubt(self, split: Split, keys: Sequence[Values], *, knowing: int | None = None) -> Doubt:
        """That of all names whose known values are the cell's, less those that it counts already."""
        doubt = np.subtract(
            self._doubts[split].of(keys, knowing=knowing), self._counted_doubts[split].of(keys)
        )
        return Doubt._make(np.maximum(0, doubt.round(9)))

    def _raw_totals(self, split: Split) -> Totals[_Total]:
        """T as the formula gives it, by a cell's values and whether it meets the scope's condition."""
        bands = self._bands[split]
        totals = Totals(_Total, len(self._measures))
        totals.add([key[:-1] for key in bands.rows], _Total(bands.of(bands.rows).total))
        return totals

    def _totals(self, split: Split) -> Totals[_Total]:
        """T as it is kept within what each group has, by the same."""
        if split not in self._kept_totals:
            self._kept_totals[split] = self._totals_within_groups(split)
        return self._kept_totals[split]

    def _totals_within_groups(self, split: Split) -> Totals[_Total]:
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
        totals = Totals(_Total, len(self._measures))
        totals.add([(*key[: len(split.keys)], key[-1]) for key in raw.rows], _Total(kept))
        return totals

    def _keys(self, split: Split, *, with_empty: bool) -> list[Values]:
        """The cells that a table has: each group, or else each class of it that was seen or is estimated."""
        groups = self._groups[split.by_groups]
        if not split.classes:
            return list(groups.rows) if split.groups else [()]
        names, totals = self._measures.index(Measure.NAMES), self._totals(split)
        estimated = zip(totals.rows, totals.of(totals.rows).total[:, names], strict=True)
        keys = dict.fromkeys(
            [*self._seen[split].rows, *(key[:-1] for key, total in estimated if key[-1] and total)]
        )
        if with_empty:
            listed = groups.of(groups.rows)
            unseen = zip(groups.rows, (listed.undrawn + listed.scaled)[:, names], strict=True)
            open_groups = [group for group, count in unseen if count]
            classes = {key[len(split.groups) :] for key in keys}
            misjudged = (key for key in self._errors.cells(split) if key[len(split.groups) :] in classes)
            keys |= dict.fromkeys(misjudged)
            if len(open_groups) * len(classes) <= MOST_EMPTY_CELLS:
                keys |= dict.fromkeys(group + its_class for group, its_class in product(open_groups, classes))
        return list(keys)

    def _figures(self, split: Split, keys: Sequence[Values]) -> Figures:
        rows = {(*key, True): row for row, key in enumerate(keys)}
        bands = [key for key in self._bands[split].rows if key[:-1] in rows]
        evidence = Evidence(
            seen=self._seen[split].of(keys).seen,
            total=self._totals(split).of(rows).total,
            group=self._groups[split.by_groups].of(key[: len(split.groups)] for key in keys),
            doubt=self._doubt(split, keys),
            bands=self._bands[split].of(bands),
            cell_of_band=np.array([rows[key[:-1]] for key in bands], np.intp),
        )
        counts = bounds.counts(evidence, self._frame, self._measures, are_groups=split == split.by_groups)
        for measure, by_split in self._per_address.items():
            of_addresses = by_split[split].counts(keys, evidence.group, self._frame)
            counts = Counts._make(
                np.where([other is measure for other in self._measures], of_addresses, counts)
            )
        if (
            not split.keys and self._scope == Scope() and self._frame.is_known
        ):  # also where the list was sampled
            is_unit = [measure in UNITS for measure in self._measures]
            spread = ("below", "above", "variance", "list_variance")
            exact = {name: np.where(is_unit, 0.0, getattr(counts, name)) for name in spread}
            counts = counts._replace(estimate=np.where(is_unit, self._frame.size, counts.estimate), **exact)
        errors = self._errors.of(split, keys)
        return Figures(counts, errors, evidence.doubt, bounds.ends_of(counts, errors, self._frame.size))


def _places(question: Question) -> list[int]:
    """That of each of its keys among a cell's values. A split has its groups first."""
    order = sorted(range(len(question.by)), key=lambda place: question.by[place].on_visit)
    return [order.index(place) for place in range(len(order))]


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
