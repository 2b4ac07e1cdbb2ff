"""The formulas of docs/method/estimates.md, for all the cells of a table at once.

Every array has a row for each cell and a column for each measure.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from webcensus.estimate.cells.sums import Frame, InBand, OnAddress
from webcensus.estimate.intervals import Floats, floor_of_distinct, ratio, upper_margin
from webcensus.estimate.measures import SITES_OF, UNITS, Measure

Rows = NDArray[np.intp]

_NOISE = 1e-9


class Band(NamedTuple):
    """One cell's terms, over the addresses whose sampling rates are within a factor of four."""

    total: Floats
    """T, the estimate for the group's undrawn names. It may be below 0, or above their number."""
    variance: Floats
    """V."""
    usual_variance: Floats
    """What V would be if the group were like the rest of its addresses."""
    undrawn: Floats
    """The group's undrawn names on the addresses where the class was seen."""
    expected: Floats
    """The sum of p over them."""
    y: Floats
    squares: Floats
    """Over the families of the list's sample: the squares of their counts."""
    products: Floats
    """The same for the products of their counts and their sizes."""
    f2: Floats
    w_of_others: Floats
    """The most that one missed family of another class would take from it."""
    a: Floats
    """The largest on any of the addresses."""


LARGEST = ("w", "w_of_others", "a")
"""The fields that hold the largest of their parts. All others hold the sum."""


class Doubt(NamedTuple):
    """How much more a cell may hold, because we could not tell some names' values or whether they are sites."""

    inside: Floats
    """The weight of the names that are known to be in the cell's group."""
    inside_names: Floats
    outside: Floats
    """That of the names whose group is unknown too."""


class CellCounts(NamedTuple):
    seen: Floats
    estimate: Floats
    low: Floats
    high: Floats


def terms(address: OnAddress) -> Band:
    """What each address adds to its band."""
    m, a, p, undrawn = address.m, address.a, address.p, address.undrawn
    # e is the total of y - p in a drawn family. These are its sum and the sum of its squares.
    e = address.y - p * address.x
    ee = address.yy - 2 * p * address.xy + p**2 * address.xx
    s2 = (ee - e**2 / np.maximum(1, m)) / np.maximum(1, m - 1)
    return Band(
        total=undrawn * p + a * e,
        variance=m * a * (1 + a) * s2,  # which is M² (1 - q) s² / m
        usual_variance=(undrawn + address.x) * np.minimum(a, undrawn) * p * (1 - p),
        undrawn=undrawn * (p > 0),
        expected=undrawn * p,
        y=address.y,
        squares=(1 + a) * address.yy,
        products=(1 + a) * address.y_by_size,
        f2=address.f2,
        w_of_others=p * a * address.family_size,
        a=a,
    )


def reduced(parts: Floats, rows: Rows, count: int, how: np.ufunc = np.add) -> Floats:
    """`count` rows, each the sum of the parts that `rows` puts there."""
    result = np.zeros((count, parts.shape[1]))
    for column in range(parts.shape[1]):  # far quicker than in one call
        how.at(result[:, column], rows, parts[:, column])
    return result


# What a group's undrawn names add to each of its classes: never below 0, and together just their number.


def within(totals: Floats, limits: Floats, measures: Sequence[Measure]) -> Floats:
    kept = np.clip(totals, 0, limits)
    sites = kept[:, [measures.index(Measure.SITES)]]
    return np.where([measure.counting.is_distinct for measure in measures], np.minimum(kept, sites), kept)


def totals_of_groups(totals: Floats, undrawn: Floats, measures: Sequence[Measure]) -> Floats:
    """They come before any class, so that a group has the same sites in every table."""
    return within(np.where([measure in UNITS for measure in measures], undrawn, totals), undrawn, measures)


def totals_of_classes(totals: Floats, groups: Rows, wholes: Floats, measures: Sequence[Measure]) -> Floats:
    """Classes of sites are scaled to their group's sites, and the others to the rest. `groups` are rows of `wholes`."""
    units = [column for column, measure in enumerate(measures) if measure in UNITS]
    sites = [measures.index(SITES_OF[measures[column]]) for column in units]

    def sites_apart(counts: Floats) -> Floats:
        apart = counts.copy()
        apart[:, units] -= counts[:, sites]
        return np.where(apart > _NOISE, apart, 0.0)

    parts = sites_apart(totals)
    factors = ratio(sites_apart(wholes), reduced(parts, groups, len(wholes)))
    scaled = parts * factors[groups]
    scaled[:, units] += scaled[:, sites]
    return within(scaled, wholes[groups], measures)


# A cell's count and its bounds.


class Evidence(NamedTuple):
    seen: Floats
    total: Floats
    """What the undrawn names that the survey has on its list add."""
    group: InBand
    """What the list has of the cell's group, over all bands."""
    doubt: Doubt
    bands: Band
    cell_of_band: Rows

    def over_bands(self, parts: Floats, how: np.ufunc = np.add) -> Floats:
        return reduced(parts, self.cell_of_band, len(self.seen), how)


class _Unseen(NamedTuple):
    """What the names that were not visited add to a cell."""

    total: Floats
    variance: Floats
    most: Floats
    """The number of such names in its group."""
    most_with_class: Floats
    """The number of those on the addresses where its class was seen."""
    w: Floats
    w_of_others: Floats


def counts(cells: Evidence, frame: Frame, measures: Sequence[Measure], *, are_groups: bool) -> CellCounts:
    """`are_groups` says that each cell is a whole group, whose names can be counted with no visit."""
    is_known = np.array([are_groups and measure in UNITS for measure in measures])
    seen = np.where(is_known, cells.group.listed, cells.seen)
    s = 1 + ratio(frame.absent, frame.scaled)
    unseen = _Unseen._make(np.where(is_known, 0.0, field) for field in _undrawn(cells))
    if frame.absent.any():
        in_sample = np.where(is_known, cells.group.scaled, unseen.total + cells.over_bands(cells.bands.y))
        unseen = _with_absent(unseen, in_sample, cells, frame, s)
    total, variance = unseen.total, unseen.variance

    above = upper_margin(total, variance, unseen.w) * (unseen.most > 0)
    # The lower end is the upper end of all the other classes together.
    others = np.maximum(0, unseen.most_with_class - total)
    below = np.minimum(total, upper_margin(others, variance, unseen.w_of_others)) * (unseen.most > 0)
    is_distinct = [measure.counting.is_distinct for measure in measures]
    below = np.where(is_distinct, np.maximum(below, total - _floor(cells, total, s)), below)

    ceiling = np.minimum(total + above + cells.doubt.inside, unseen.most + cells.doubt.inside_names)
    ceiling = np.minimum(ceiling, cells.group.listed + frame.absent - seen)
    high = seen + np.maximum(ceiling, total) + cells.doubt.outside
    return CellCounts(seen, seen + total, seen + total - below, high)


def _undrawn(cells: Evidence) -> _Unseen:
    bands = cells.bands
    return _Unseen(
        total=cells.total,
        variance=cells.over_bands(np.maximum(bands.variance, bands.usual_variance)),
        most=cells.group.undrawn,
        most_with_class=cells.over_bands(bands.undrawn),
        w=cells.group.w,
        w_of_others=cells.over_bands(np.minimum(bands.w_of_others, bands.expected), np.maximum),
    )


def _with_absent(undrawn: _Unseen, in_sample: Floats, cells: Evidence, frame: Frame, s: Floats) -> _Unseen:
    """With the names that a sample of the list left out. Each name that it drew stands for s."""
    r = in_sample / np.maximum(1, frame.scaled)
    family_size = frame.squares / np.maximum(1, frame.scaled)
    squares, products = cells.over_bands(cells.bands.squares), cells.over_bands(cells.bands.products)
    spread = np.maximum(squares - 2 * r * products + r**2 * frame.squares, in_sample * (1 - r))
    most = undrawn.most + frame.absent
    return _Unseen(
        total=undrawn.total + (s - 1) * in_sample,
        variance=s**2 * undrawn.variance + s * (s - 1) * spread,
        most=most,
        most_with_class=np.where(frame.absent, most, undrawn.most_with_class),
        w=np.maximum(s * undrawn.w, (s - 1) * family_size),
        w_of_others=np.maximum(s * undrawn.w_of_others, (s - 1) * family_size * r),
    )


def _floor(cells: Evidence, total: Floats, s: Floats) -> Floats:
    """The least that the unseen names add to a count of distinct pages. Each band has a floor of its own."""
    bands = cells.bands
    parts = np.maximum(0, s * bands.total + (s - 1) * bands.y)
    kept = np.minimum(1, ratio(total, cells.over_bands(parts)))
    variance = s**2 * np.maximum(0, bands.variance) + s * (s - 1) * bands.squares
    floors = floor_of_distinct(kept[cells.cell_of_band] * parts, variance, bands.f2, s * (1 + bands.a) - 1)
    return cells.over_bands(floors)
