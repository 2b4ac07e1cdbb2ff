"""The figures of each cell of any table."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from webcensus.estimate.cells import bounds as undrawn
from webcensus.estimate.cells.bounds import Amounts, Doubts, Evidence, Frame, figure
from webcensus.estimate.cells.keys import Key, Scope
from webcensus.estimate.cells.sums import Bands, Listed, Sums, Terms, Values
from webcensus.estimate.intervals import Estimate
from webcensus.estimate.measures import UNITS, Measure

Cell = dict[Measure, Estimate]
ListSize = Mapping[str, int]
"""For a survey of a sample of its list, the `names` and `registrations` of the whole."""

_Bands = dict[tuple[Values, Values], Bands]
_WHOLE: Values = (True,)  # the one group or class where there is no key
_NOTHING_LISTED = dict.fromkeys(UNITS, Listed(0, 0, 0, 0.0))
_MOST_EMPTY_CELLS = 100_000


class _Groups(NamedTuple):
    listed: dict[Values, dict[Measure, Listed]]
    bands: _Bands
    undrawn: dict[Values, Amounts]


class Estimator:
    def __init__(
        self,
        db: DuckDBPyConnection,
        source: str,
        scope: Scope,
        keys: Sequence[Key],
        size: ListSize | None = None,
        measures: Sequence[Measure] = tuple(Measure),
    ) -> None:
        """`source` is like `hosts`, with every name of each address in it. `keys` are all that will be asked.

        A cell has the figures of `measures`. Each is the same whichever others are asked, and fewer cost less.
        """
        self._asked, self._terms = measures, Terms.needed_for(measures)
        self._sums, self._scope = Sums(db, source, scope, keys, self._terms), scope
        self._frames = {
            unit: Frame(whole := max((size or {}).get(unit, 0), held), whole - held, scaled, squares)
            for unit, (held, scaled, squares) in self._sums.list_sample().items()
        }
        self._groups = cache(self._read_groups)

    def whole(self) -> Cell:
        cell = self.cells()[()]
        if self._scope == Scope():  # the list's size is known, also where it was sampled
            for unit in self._frames.keys() & cell.keys():
                size = self._frames[unit].size
                cell[unit].update({"estimate": size, "low": size, "high": size})
        return cell

    def cells(self, *keys: Key, with_empty: bool = False) -> dict[Values, Cell]:
        """By the keys' values. `with_empty` adds the classes that only a group's undrawn names may have."""
        groups, classes = (tuple(it for it in keys if it.on_visit is wanted) for wanted in (False, True))
        known, is_split = self._groups(groups), bool(classes or self._scope.seen)
        listed = known.listed if groups else {_WHOLE: _NOTHING_LISTED} | known.listed
        seen = self._sums.seen(groups, classes)
        bands = self._sums.bands(groups, classes, filtered=True) if is_split else known.bands
        amounts = (
            self._of_classes(groups, classes, bands)
            if is_split
            else {(g, _WHOLE): it for g, it in known.undrawn.items()}
        )
        wanted = dict.fromkeys([*seen, *(it for it in amounts if it[1][0] and amounts[it][Measure.NAMES])])
        if not classes:
            wanted |= dict.fromkeys((group, _WHOLE) for group in listed)
        elif with_empty:
            open_groups = [
                g for g, it in listed.items() if it[Measure.NAMES].undrawn or it[Measure.NAMES].scaled
            ]
            if len(open_groups) * len(kinds := {c for _, c in wanted}) <= _MOST_EMPTY_CELLS:
                wanted |= dict.fromkeys(product(open_groups, kinds))
        measures = self._terms.measures
        doubts = Doubts(keys, measures, self._sums.doubted(keys, of_list=False))
        of_list = doubts if is_split else Doubts(keys, measures, self._sums.doubted(keys, of_list=True))
        found = {}
        for group, its_class in wanted:
            parts = {False: iter(group[1:]), True: iter(its_class[1:])}
            values = tuple(next(parts[key.on_visit]) for key in keys)
            place = group, its_class
            counts, its_bands, more = seen.get(place), bands.get(place), amounts.get(place)
            of_visits, of_names = doubts.of(values), of_list.of(values)
            found[values] = {
                measure: figure(
                    Evidence(
                        counts[measure] if counts else 0,
                        more[measure] if more else 0.0,
                        its_bands[measure] if its_bands else (),
                        listed[group][measure.unit],
                        (of_names if measure in UNITS else of_visits)[measure],
                    ),
                    self._frames[measure.unit],
                    is_known=measure in UNITS and not is_split,
                    is_distinct=measure.is_distinct,
                )
                for measure in self._asked
            }
        return found

    def _read_groups(self, groups: tuple[Key, ...]) -> _Groups:
        listed, bands = self._sums.listed(groups), self._sums.bands(groups, (), filtered=False)
        return _Groups(listed, bands, {g: undrawn.of_group(its, listed[g]) for (g, _), its in bands.items()})

    def _of_classes(
        self, groups: tuple[Key, ...], classes: tuple[Key, ...], bands: _Bands
    ) -> dict[tuple[Values, Values], Amounts]:
        wholes = self._groups(groups).undrawn
        if any(it.is_list for it in classes):  # such classes overlap, so they add up to nothing
            return {cell: undrawn.within(undrawn.raw(its), wholes[cell[0]]) for cell, its in bands.items()}
        finer = [Key(sql, True) for key in (*classes, *filter(None, [self._scope.seen])) for sql in key.finer]
        by_group: dict[Values, dict[Values, Bands]] = defaultdict(dict)
        for (group, fine), its in (
            self._sums.bands(groups, [*classes, *finer], filtered=True) if finer else bands
        ).items():
            by_group[group][fine] = its
        found: dict[tuple[Values, Values], Amounts] = defaultdict(lambda: dict.fromkeys(Measure, 0.0))
        for group, its_classes in by_group.items():
            for fine, amounts in undrawn.of_classes(its_classes, wholes[group]).items():
                for measure, amount in amounts.items():
                    found[group, fine[: 1 + len(classes)]][measure] += amount
        return dict(found)
