"""A cell's figure from its sums: what the undrawn names add, and what the doubtful ones may."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from webcensus.estimate.cells.keys import Key
from webcensus.estimate.cells.sums import SITES_OF, Band, Bands, Listed, Values
from webcensus.estimate.intervals import Estimate, floor_of_distinct, upper_margin
from webcensus.estimate.measures import Measure

# How much more each cell may hold, because we could not tell some names' values or whether they are sites.


class Doubt(NamedTuple):
    inside: float = 0.0
    """The weight of the names that are known to be in the cell's group."""
    inside_names: float = 0.0
    outside: float = 0.0
    """That of the names whose group is unknown too."""


_NONE = dict.fromkeys(Measure, Doubt())


class Doubts:
    def __init__(
        self, keys: Sequence[Key], measures: Sequence[Measure], rows: Sequence[Sequence[Any]]
    ) -> None:
        """`rows` are those of `Sums.doubted`, which has sums for each of `measures`."""
        self._measures = measures
        # By the places of the keys that are known, and then by their values.
        self._open: dict[tuple[int, ...], dict[Values, np.ndarray]] = defaultdict(dict)
        self._own: dict[Values, np.ndarray] = {}
        for (in_scope, *values), flags, no_group, no_class, *sums in rows:
            counted, hidden = np.array(sums, float)[:, :2], np.array(sums, float)[:, 2:]
            is_outside = no_group or any(
                flag and not key.on_visit for key, flag in zip(keys, flags, strict=True)
            )
            spread = np.array([[0, 0, 1], [0, 0, 0]] if is_outside else [[1, 0, 0], [0, 1, 0]], float)
            known = tuple(place for place, flag in enumerate(flags) if not flag)
            may_move = no_group or no_class or any(flags)
            table, part = self._open[known], tuple(values[place] for place in known)
            table[part] = table.get(part, 0) + (hidden + counted * may_move) @ spread
            if may_move and in_scope:  # its own cell counts it already
                self._own[tuple(values)] = self._own.get(tuple(values), 0) + counted @ spread

    def of(self, values: Values) -> Mapping[Measure, Doubt]:
        found = [table.get(tuple(values[place] for place in known)) for known, table in self._open.items()]
        if not (matching := [it for it in found if it is not None]):
            return _NONE
        total = np.round(np.sum(matching, axis=0) - self._own.get(values, 0), 9)
        return dict(zip(self._measures, map(Doubt._make, np.maximum(total, 0).tolist()), strict=True))


# One cell's figure for one measure, from its sums.


class Frame(NamedTuple):
    """The whole list, in one unit."""

    size: int
    absent: int = 0
    """How many of those a sample of the list left out."""
    scaled: int = 0
    """How many of the others stand for them."""
    squares: float = 0.0
    """The sum of the squared sizes of their families."""

    @property
    def scale(self) -> float:
        return 1 + self.absent / self.scaled if self.scaled else 1.0


class Evidence(NamedTuple):
    seen: int
    undrawn: float
    """What the undrawn names that the survey has on its list add."""
    bands: Sequence[Band]
    listed: Listed
    doubt: Doubt


def figure(cell: Evidence, frame: Frame, *, is_known: bool, is_distinct: bool) -> Estimate:
    """`is_known` says that the cell is a whole group, and that its names are counted, which takes no visit."""
    seen, listed, doubt, scale = (
        cell.listed.every if is_known else cell.seen,
        cell.listed,
        cell.doubt,
        frame.scale,
    )
    unseen = variance = room = own_room = missed = lost = 0.0
    if not is_known:
        unseen, room, missed = cell.undrawn, listed.undrawn, listed.missed
        variance = sum(max(it.variance, it.usual_variance) for it in cell.bands)
        own_room, lost = sum(it.room for it in cell.bands), max((it.missed for it in cell.bands), default=0.0)
    if frame.absent:
        in_sample = listed.scaled if is_known else unseen + sum(it.drawn for it in cell.bands)
        share, one = in_sample / max(1, frame.scaled), frame.squares / max(1, frame.scaled)
        squares, products = (sum(getattr(it, name) for it in cell.bands) for name in ("squares", "products"))
        spread = max(squares - 2 * share * products + share**2 * frame.squares, in_sample * (1 - share))
        unseen, variance = (
            unseen + (scale - 1) * in_sample,
            scale**2 * variance + scale * (scale - 1) * spread,
        )
        room = own_room = room + frame.absent
        missed, lost = max(scale * missed, (scale - 1) * one), max(scale * lost, (scale - 1) * one * share)
    above = below = 0.0
    if room:
        above = upper_margin(unseen, variance, missed)
        # The lower end is the upper end of all the other classes together.
        below = min(unseen, upper_margin(max(0.0, own_room - unseen), variance, lost))
    if is_distinct and unseen:
        below = max(below, unseen - _floor(cell.bands, scale, unseen))
    most = min(unseen + above + doubt.inside, room + doubt.inside_names, listed.every + frame.absent - seen)
    low, estimate, high = (seen + it for it in (unseen - below, unseen, max(most, unseen) + doubt.outside))
    # Sums in another order differ in their last digits, and a figure must be the same in every table.
    low, estimate, high = (float(min(round(it, 6), frame.size)) for it in (low, estimate, high))
    return Estimate(seen=seen, estimate=estimate, low=low, high=high)


def _floor(bands: Sequence[Band], scale: float, unseen: float) -> float:
    amounts = [max(0.0, scale * it.undrawn + (scale - 1) * it.drawn) for it in bands]
    kept = min(1.0, unseen / sum(amounts)) if sum(amounts) else 0.0
    return sum(
        floor_of_distinct(
            kept * amount,
            scale**2 * it.variance + scale * (scale - 1) * it.squares,
            it.twice,
            scale * (1 + it.reach) - 1,
        )
        for amount, it in zip(amounts, bands, strict=True)
    )


# What a group's undrawn names add to each of its classes: never below 0, and together just their number.

Amounts = dict[Measure, float]

_NOISE = 1e-9


def raw(bands: Bands) -> Amounts:
    return {measure: sum(it.undrawn for it in its) for measure, its in bands.items()}


def within(amounts: Amounts, limits: Amounts) -> Amounts:
    kept = {it: min(max(amount, 0.0), limits[it]) for it, amount in amounts.items()}
    return kept | {it: min(kept[it], kept[Measure.SITES]) for it in kept if it.is_distinct}


def of_group(bands: Bands, listed: Mapping[Measure, Listed]) -> Amounts:
    """It comes before any class, so that a group has the same sites in every table."""
    undrawn: Amounts = {it: listed[it.unit].undrawn for it in bands}
    return within(raw(bands) | {it: undrawn[it] for it in listed}, undrawn)


def of_classes(classes: Mapping[Values, Bands], whole: Amounts) -> dict[Values, Amounts]:
    """The classes of sites are scaled to the group's sites, and the others to the rest."""
    parts = {key: _apart(raw(bands)) for key, bands in classes.items()}
    totals: Amounts = defaultdict(float)
    for part in parts.values():
        for measure, amount in part.items():
            totals[measure] += amount
    wanted = _apart(whole)
    factors = {it: wanted[it] / totals[it] if totals[it] else 0.0 for it in wanted}
    scaled = {key: {it: amount * factors[it] for it, amount in part.items()} for key, part in parts.items()}
    return {
        key: within(
            part | {unit: part[unit] + part[sites] for unit, sites in SITES_OF.items() if unit in part}, whole
        )
        for key, part in scaled.items()
    }


def _apart(amounts: Amounts) -> Amounts:
    """With only those names and registrations that are no sites, and nothing below 0."""
    split = amounts | {
        unit: amounts[unit] - amounts[sites] for unit, sites in SITES_OF.items() if unit in amounts
    }
    return {measure: amount if amount > _NOISE else 0.0 for measure, amount in split.items()}
