"""How the deep web changed between two surveys, in all or in each row of a table."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from duckdb import DuckDBPyConnection

from webcensus.estimators.cells.arrays import Values
from webcensus.estimators.cells.questions import Population
from webcensus.estimators.compare.change import Change, DeepChange, DeepMovement, Movement, movement, reach
from webcensus.estimators.deep.placing import Placing
from webcensus.estimators.deep.tables import DeepTable
from webcensus.estimators.deep.units import Counted, DeepSurvey, judged_alike
from webcensus.estimators.intervals import Floats, fraction, ratio
from webcensus.options.commands import Design


def paired_error(y1: Floats, p1: Floats, y2: Floats, p2: Floats, scale: float = 1.0) -> float:
    """Half the width of the 95% interval of a change between two surveys with one seed.

    The arrays have an entry for each family of either sample. y is its value and p its chance, which is 0
    in a survey that did not draw it. One more deep-web site would have had the value `scale`.
    """
    z1, z2 = y1 * ratio(1.0, p1), y2 * ratio(1.0, p2)
    drawn = np.concatenate([p1[p1 > 0], p2[p2 > 0]])
    if np.all(drawn == 1):
        return 0.0
    variance = float((1 - p1) @ z1**2 + (1 - p2) @ z2**2 - 2 * (1 - np.maximum(p1, p2)) @ (z1 * z2))
    return reach(variance, scale * float(np.mean(1 / drawn)))


class _Leeway(NamedTuple):
    """How far a true change may lie below the estimated one, and above it."""

    below: float
    above: float


class TwoTables:
    """One table of two surveys, which both count labels or both count the classifier's verdicts."""

    def __init__(self, old: DeepTable, new: DeepTable) -> None:
        self._old, self._new = old, new
        first, second = old.placing.units, new.placing.units
        self._is_paired = all(
            (units.stored["seed"], units.stored["design"]) == (first.stored["seed"], Design.FAMILIES)
            for units in (first, second)
        )
        keys, places = np.unique(np.array(first.keys + second.keys), return_inverse=True)
        self._units = len(keys)
        self._places = {old: places[: len(first.keys)], new: places[len(first.keys) :]}

    def count_change(self, keys: Values = ()) -> DeepMovement:
        before, after = self._old.estimate(keys), self._new.estimate(keys)
        moved = after["estimate"] - before["estimate"]
        scale = max(self._old.scale(keys), self._new.scale(keys))
        error = self._error(self._old.counted(keys), self._new.counted(keys), scale)
        misjudged, untold = self._misjudged(keys), self._untold(keys)
        change = Change(moved, moved - error - misjudged.below, moved + error + misjudged.above, *untold)
        return {
            **movement(before["estimate"], after["estimate"], change),
            "rough": before["rough"] or after["rough"],
            "before": before,
            "after": after,
        }

    def share_change(self, keys: Values, wholes: "TwoTables") -> Movement:
        """In points of the whole, which is the table with no key. Its variance is that of a linearised ratio."""
        sides = [(self._old, wholes._old), (self._new, wholes._new)]
        sizes = [whole.estimate()["estimate"] for _, whole in sides]
        old, new = (
            fraction(table.estimate(keys)["estimate"], size) if size else 0.0
            for (table, _), size in zip(sides, sizes, strict=True)
        )
        if not all(sizes):
            return movement(old, new, Change(new - old, -1.0, 1.0), unit=100)
        y1, y2 = (
            (table.counted(keys) - share * whole.counted(())) / size
            for (table, whole), share, size in zip(sides, (old, new), sizes, strict=True)
        )
        error = self._error(y1, y2, max(self._old.scale(keys), self._new.scale(keys)) / min(sizes))

        def in_points(own: _Leeway, of_all: _Leeway) -> _Leeway:
            """A row's share also falls where the other rows gain."""
            return _Leeway(
                ((1 - new) * own.below + new * of_all.above) / min(sizes),
                ((1 - new) * own.above + new * of_all.below) / min(sizes),
            )

        misjudged = in_points(self._misjudged(keys), wholes._misjudged(()))
        untold = in_points(self._untold(keys), wholes._untold(()))
        low = max(-1.0, new - old - error - misjudged.below)
        high = min(1.0, new - old + error + misjudged.above)
        change = Change(new - old, low, high, min(untold.below, low + 1), min(untold.above, 1 - high))
        return movement(old, new, change, unit=100)

    def _aligned(self, table: DeepTable, *arrays: Floats) -> Floats:
        """Each with an entry for each unit of either sample."""
        spread = np.zeros((len(arrays), self._units))
        spread[:, self._places[table]] = arrays
        return spread

    def _error(self, y1: Floats, y2: Floats, scale: float = 1.0) -> float:
        before, after = self._old.counting.known, self._new.counting.known
        if self._is_paired:
            y1, p1 = self._aligned(self._old, y1, before.chance)
            y2, p2 = self._aligned(self._new, y2, after.chance)
            return paired_error(y1, p1, y2, p2, scale)
        weight = (
            0.0 if before.is_census and after.is_census else max(before.typical_weight, after.typical_weight)
        )
        return reach(before.total(y1).variance + after.total(y2).variance, scale * weight)

    def _misjudged(self, keys: Values) -> _Leeway:
        """The classifier makes the same mistakes on the same sites, so only the gains and the losses are in doubt."""
        gains, losses = self._gains(keys, self._old, self._new), self._gains(keys, self._new, self._old)
        return _Leeway(gains.below + losses.above, gains.above + losses.below)

    def _gains(self, keys: Values, source: DeepTable, target: DeepTable) -> _Leeway:
        if (allowance := target.counting.allowance) is None:
            return _Leeway(0.0, 0.0)
        found = target.found(keys)
        had, then = self._aligned(source, source.counted(keys), source.counting.known.weights)
        has, sure, now = self._aligned(target, found.counted, found.sure, target.counting.known.weights)
        in_both = (then > 0) & (now > 0)
        gained = np.maximum(0, has - had) * in_both
        # Of the families that only one survey knows, we can say only whether they have more between them.
        alone = now * ~in_both
        net = max(0.0, float(alone @ has - (then * ~in_both) @ had))
        if (total := float(now @ gained) + net) < 1e-6:
            return _Leeway(0.0, 0.0)
        surely = float(now @ np.minimum(gained, sure)) + net * fraction(
            float(alone @ sure), float(alone @ has)
        )
        return _Leeway(total - allowance.fewest(surely, 0.0), allowance.most(total) - total)

    def _untold(self, keys: Values) -> _Leeway:
        before, after = self._old.count(keys), self._new.count(keys)
        return _Leeway(before.hidden + after.imputed, after.hidden + before.imputed)


def why_not_compared(old: DeepSurvey, new: DeepSurvey) -> str | None:
    if not (old.is_finished and new.is_finished):
        return "Only one survey has a finished deep-web survey."
    if old.units.stored.get("archived") or new.units.stored.get("archived"):
        return "The deep web of an archive is only a floor, so it is not compared."
    if not (old.units.rho.any() and new.units.rho.any()):
        return "No drawn family of one deep-web survey gave a verdict, so the two are not compared."
    return None


def compare_deep(
    db: DuckDBPyConnection, surveys: Sequence[DeepSurvey], populations: Sequence[Population]
) -> tuple[DeepChange | None, list[str]]:
    """The change from the first to the second, or None unless both have a finished deep web, and any warnings."""
    if not any(survey.is_finished for survey in surveys):
        return None, []
    if reason := why_not_compared(*surveys):
        return None, [reason]
    surveys, warnings = judged_alike(surveys)
    audited = surveys[0].is_audited
    placings = [
        Placing(db, population, (), survey.units)
        for population, survey in zip(populations, surveys, strict=True)
    ]
    sites, databases, forms = (
        TwoTables(*(DeepTable(placing, counted, audited=audited) for placing in placings)).count_change()
        for counted in Counted
    )
    return DeepChange(audited=audited, sites=sites, databases=databases, forms=forms), warnings
