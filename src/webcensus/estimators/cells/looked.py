"""How far a second look's sample may be off in each cell. docs/method/estimates.md has the formulas.

Each site of its frame is read as it was before the look, and as it is after. So any key or condition follows.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from duckdb import DuckDBPyConnection

from webcensus.estimators.cells.arrays import Pile, Rows
from webcensus.estimators.cells.errors import Errors
from webcensus.estimators.cells.questions import Key, Population
from webcensus.estimators.cells.splits import Codes, KeyReader, Split, Values, side_by_side
from webcensus.estimators.cells.totals import Totals
from webcensus.estimators.intervals import Floats, ratio, upper_margin
from webcensus.estimators.looks import Look
from webcensus.estimators.measures import Measure


class InCell(NamedTuple):
    """Of one pool. d is what the look added to the cell by an answered site, which stands for s others."""

    gained: Floats
    """By the sites that took another's answer."""
    now: Floats
    """What those add to the cell."""
    sd: Floats
    dd: Floats
    """This and the next are summed with the factor s (s + 1)."""
    du: Floats


class InReach(NamedTuple):
    """A pool's sites that have those of the cell's values which the look cannot change. u is an answer's weight."""

    before: Floats
    after: Floats
    sites: Floats
    su: Floats
    uu: Floats


class LookErrors:
    """Those of one look in some tables of one population. `weights` has SQL for what a row adds to each measure."""

    def __init__(
        self,
        db: DuckDBPyConnection,
        population: Population,
        look: Look,
        splits: Collection[Split],
        weights: Mapping[Measure, str],
    ) -> None:
        self._look, self._width = look, len(weights)
        self._changed = {
            split: [
                look.changed_in(
                    " ".join([*population.terms, *(key.sql for key in split.keys), measure.counting.counts])
                )
                for measure in weights
            ]
            for split in splits
        }
        self._cells = {split: Totals(InCell, self._width) for split in splits if any(self._changed[split])}
        self._reach = {split: Totals(InReach, self._width) for split in self._cells}
        if not self._cells:
            return
        self._keys = keys = KeyReader(key for split in self._cells for key in split.keys)
        self._pools = Codes()
        scope, named = (
            population.scope,
            {name for each in self._changed.values() for names in each for name in names},
        )
        both = f"(SELECT *, unnest([true, false]) AS _after FROM {population.nearby} WHERE {look.column}.pool NOTNULL)"
        stays = (
            f"({sql}) IS TRUE" for sql in (scope.group.sql, *scope.seen_parts) if not look.changed_in(sql)
        )
        source = f"{look.undone(both, sorted(named), 'NOT _after')} WHERE {' AND '.join(stays)}"
        amounts = {f"weight_{measure}": f"({sql})::DOUBLE" for measure, sql in weights.items()}
        columns = {name: f"{look.column}.{name}" for name in ("pool", "donor", "stands_for")}
        columns |= {"after": "_after", "passes": scope.condition}
        piles = {
            split: Pile(
                by=[*keys.columns(split.keys), "pool", "donor", "after", "passes"],
                sums=["weights", "rows"],
                others=["stands_for"],
            )
            for split in self._cells
        }
        rows = 2 * sum(pool.answers + pool.others for pool in look.pools.values())
        for sites in keys.read(db, amounts | columns, source, rows, pool=self._pools):
            added = side_by_side(sites, amounts)
            for pile in piles.values():
                pile.add(sites.beside(weights=added, rows=np.ones(sites.count)))
        for split, pile in piles.items():
            for sites in pile:
                self._add(split, sites)

    def _fixed(self, split: Split) -> list[Key]:
        return [key for key in split.keys if not self._look.changed_in(key.sql)]

    def _add(self, split: Split, sites: Rows) -> None:
        def by_donor(rows: Rows, keys: Sequence[Key]) -> tuple[Rows, Floats, Floats]:
            """With s, and with whether a row has the sites that were not answered."""
            rows = self._keys.spread(rows, keys)
            parts = {
                "now": rows["weights"] * rows["after"][:, None],
                "was": rows["weights"] * ~rows["after"][:, None],
            }
            rows = rows.beside(**parts).merged([*self._keys.columns(keys), "pool", "donor"], [*parts, "rows"])
            return rows, rows["stands_for"][:, None], rows["donor"][:, None] == 0

        rows, s, is_other = by_donor(sites.where(sites["passes"]), split.keys)
        d = rows["now"] - rows["was"]
        sums = InCell(
            d * is_other, rows["now"] * is_other, s * d, s * (s + 1) * d * d, s * (s + 1) * d * abs(d)
        )
        self._cells[split].add(self._keys.values(rows, split.keys, "pool"), sums)
        rows, s, is_other = by_donor(sites, self._fixed(split))
        u, count = np.maximum(rows["was"], rows["now"]), rows["rows"][:, None] / 2
        reach = InReach(
            rows["was"] * is_other, rows["now"] * is_other, count * is_other, s * u, s * (s + 1) * u * u
        )
        self._reach[split].add(self._keys.values(rows, self._fixed(split), "pool"), reach)

    def bears_on(self, split: Split) -> bool:
        return split in self._cells

    def of(self, split: Split, keys: Sequence[Values]) -> Errors:
        shape = len(keys), self._width
        # These have a row for each end of the interval.
        unknown, room, w = (np.zeros((2, *shape)) for _ in range(3))
        off, variance = np.zeros(shape), np.zeros(shape)
        places = [split.keys.index(key) for key in self._fixed(split)]
        for code, name in enumerate(self._pools.values[1:] if self.bears_on(split) else (), 1):
            pool = self._look.pools[name]
            changed = [
                [pool.changed[name] for name in names if name in pool.changed]
                for names in self._changed[split]
            ]
            is_open, share = (
                np.array([bool(each) for each in changed]),
                [max(each, default=0) for each in changed],
            )
            cell = self._cells[split].of((*key, code) for key in keys)
            reach = self._reach[split].of((*(key[place] for place in places), code) for key in keys)
            size = np.maximum(reach.before, reach.after) * is_open
            its_room = np.maximum(0, [cell.now * is_open, size - cell.now]).round(9)
            room += its_room
            if not pool.cases:
                unknown += its_room
                continue
            rate = np.clip(ratio(cell.gained, size), -1, 1)
            own_cases = np.maximum(1, reach.sites * pool.cases / pool.others)
            usual = abs(rate) * (1 - abs(rate)) * size * (size / own_cases + ratio(size, reach.sites))
            off += (cell.sd - rate * reach.su) * (size > 0)
            variance += np.maximum(usual, cell.dd - 2 * rate * cell.du + rate**2 * reach.uu) * (size > 0)
            w = np.maximum(w, its_room * np.maximum(1 / pool.cases, share / own_cases))
        variance = variance.round(9)
        bias = np.minimum(room, unknown + np.maximum(0, [-off, off]))
        spread = np.array([variance, variance])
        noise = np.minimum(room - bias, upper_margin(ratio(spread, w), spread, w))
        return Errors(*bias, *noise)
