"""The formulas of docs/method/estimates.md, for all the cells of a table at once.

Every array has a row for each cell and a column for each measure.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from webcensus.estimators.cells.addresses import InBand, OnAddress
from webcensus.estimators.cells.arrays import flat_places
from webcensus.estimators.cells.errors import Errors
from webcensus.estimators.cells.sums import Frame
from webcensus.estimators.intervals import (
    Z_95,
    Ends,
    Floats,
    Margins,
    floor_of_distinct,
    lower_margin,
    ratio,
    share_margins,
    upper_margin,
)
from webcensus.estimators.measures import SITES_OF, UNITS, Measure

Rows = NDArray[np.intp]

_NOISE = 1e-9
# How alike two names of one group on one address are, beyond being on that address: their correlation.
_ALIKE = 0.1


class Band(NamedTuple):
    """One cell's terms, over the addresses whose sampling rates are within a factor of four."""

    total: Floats
    """T, the estimate for the group's undrawn names. It may be below 0, or above their number."""
    variance: Floats
    """V."""
    usual_variance: Floats
    """What V would be if the group were much like the rest of its addresses."""
    covariance: Floats
    """The same for T with that of all the cells that differ in the last class alone."""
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


class Doubt(NamedTuple):
    """How much more a cell may hold, because we could not tell some names' values or whether they are sites."""

    inside: Floats
    """The weight of the names that are known to be in the cell's group."""
    inside_names: Floats
    outside: Floats
    """That of the names whose group is unknown too."""
    new: Floats
    """That of those, inside or outside, which no cell counts yet."""


class Counts(NamedTuple):
    """Each cell's count, and what its intervals and those of its share are made of."""

    seen: Floats
    estimate: Floats
    below: Floats
    """How far the sampling error reaches."""
    above: Floats
    floor: Floats
    """How much further below it a count of distinct pages may be, if the sample hides that pages are shared."""
    variance: Floats
    covariance: Floats
    """Of the sampling errors, with the cells that differ in the last class alone. This leaves out the list's sample."""
    list_variance: Floats
    """The part of `variance` that comes from a sample of the list."""
    most: Floats
    """What the cell's group has."""
    doubt: Floats
    """What the names that we could not tell may add within that."""
    outside: Floats
    """What they may add beyond it."""


def terms(address: OnAddress) -> Band:
    """What each address adds to its band."""
    m, a, p, undrawn = address.m, address.a, address.p, address.undrawn
    # e is the total of y - p in a drawn family. These are its sum and the sum of its squares.
    e = address.y - p * address.x
    ee = address.yy - 2 * p * address.xy + p**2 * address.xx
    s2 = (ee - e**2 / np.maximum(1, m)) / np.maximum(1, m - 1)
    # T's error comes from the undrawn names' own luck, from that of the drawn ones, and, where too few or too many of
    # the group were drawn, from how it differs from its neighbours.
    luck = address.undrawn_squares * address.family_size + a**2 * address.xx
    spread = (luck + _ALIKE * (undrawn - a * address.x) ** 2) * (a > 0)
    return Band(
        total=undrawn * p + a * e,
        variance=m * a * (1 + a) * s2,  # which is M² (1 - q) s² / m
        usual_variance=spread * p * (1 - p),
        covariance=spread * p * (1 - np.maximum(p, address.p_of_whole)),
        undrawn=undrawn * (p > 0),
        expected=undrawn * p,
        y=address.y,
        squares=(1 + a) * address.yy,
        products=(1 + a) * address.y_by_size,
        f2=address.f2,
        w_of_others=p * address.w,
        a=a,
    )


def reduced(parts: Floats, rows: Rows, count: int, how: np.ufunc = np.add) -> Floats:
    """`count` rows, each the sum of the parts that `rows` puts there."""
    result = np.zeros((count, parts.shape[1]))
    how.at(result.reshape(-1), flat_places(rows, parts), parts.ravel())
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


def counts(cells: Evidence, frame: Frame, measures: Sequence[Measure], *, are_groups: bool) -> Counts:
    """`are_groups` says that each cell is a whole group, whose names can be counted with no visit."""
    is_known = np.array([are_groups and measure in UNITS for measure in measures])
    seen = np.where(is_known, cells.group.listed, cells.seen)
    unseen = undrawn = _Unseen._make(np.where(is_known, 0.0, field) for field in _undrawn(cells))
    if frame.absent.any():
        in_sample = np.where(is_known, cells.group.scaled, unseen.total + cells.over_bands(cells.bands.y))
        unseen = _with_absent(undrawn, in_sample, cells, frame)
    total, variance = unseen.total, unseen.variance

    room = np.maximum(0, unseen.most - total)
    above = np.minimum(upper_margin(total, variance, unseen.w), room)
    others = np.maximum(0, unseen.most_with_class - total)
    below = lower_margin(total, others, variance, unseen.w_of_others) * (unseen.most > 0)
    is_distinct = [measure.counting.is_distinct for measure in measures]
    floor = np.where(is_distinct, np.maximum(0, total - _floor(cells, total, frame.s) - below), 0.0)

    of_addresses = frame.s**2 * undrawn.variance
    usual = cells.over_bands(cells.bands.usual_variance)
    return Counts(
        seen=seen,
        estimate=seen + total,
        below=below,
        above=above,
        floor=floor,
        variance=variance,
        covariance=of_addresses * ratio(cells.over_bands(cells.bands.covariance), usual),
        list_variance=variance - of_addresses,
        most=cells.group.listed + frame.absent,
        doubt=np.minimum(cells.doubt.inside, room - above + cells.doubt.inside_names),
        outside=cells.doubt.outside,
    )


def ends_of(cell: Counts, errors: Errors, size: Floats) -> Ends:
    """No figure is above the list's `size`."""
    below = cell.floor + errors.bias_below + np.hypot(cell.below, errors.noise_below)
    above = errors.bias_above + np.hypot(cell.above, errors.noise_above)
    most = np.maximum(cell.most, cell.estimate)
    low = np.maximum(0, cell.estimate - below)
    ci_high = np.minimum(cell.estimate + above, most)
    high = np.minimum(ci_high + cell.doubt, most) + cell.outside
    return Ends._make(np.minimum(end, size) for end in (cell.estimate, low, high, low, ci_high))


class Figures(NamedTuple):
    counts: Counts
    errors: Errors
    doubt: Doubt
    ends: Ends

    def rows(self, rows: Rows) -> "Figures":
        return Figures._make(type(record)(*(field[rows] for field in record)) for record in self)


def shares(
    part: Figures,
    whole: Figures,
    only_here: Floats,
    size: Floats,
    *,
    of_groups: bool,
    is_only_value: NDArray[np.bool_],
) -> Ends:
    """The linearised ratio. `only_here` is the doubt that no other part of the whole can have.

    `of_groups` says that the parts are groups, whose samples are apart, and not classes of the same names.
    """
    y, x = part.ends.estimate, whole.ends.estimate
    share = np.minimum(1, ratio(y, x))
    cell, all_cells = part.counts, whole.counts
    # The whole's error is `beta` times the part's, and a rest that has nothing to do with the part.
    covariance = cell.variance - cell.list_variance if of_groups else cell.covariance
    covariance = covariance + cell.list_variance * np.minimum(1, ratio(size - x, size - y))
    beta = np.where(cell.variance > _NOISE, ratio(covariance, cell.variance), float(of_groups))
    own, of_whole = (cell.below, cell.above), (all_cells.below, all_cells.above)
    shared = np.minimum(beta * cell.below, all_cells.below), np.minimum(beta * cell.above, all_cells.above)
    sampling = list(share_margins(share, x, own, of_whole, shared))
    # A count is often just at a limit that cuts its interval short. The whole's error then comes on top in full.
    is_cut = [margin < Z_95 * np.sqrt(cell.variance) - _NOISE for margin in own]
    is_cut[0] |= cell.estimate - cell.below < cell.seen + _NOISE
    others = [np.sqrt(of_whole[end] ** 2 - of_groups * shared[end] ** 2) for end in (0, 1)]
    least = ratio(y - cell.below, x - of_groups * shared[0] + others[1])
    most = ratio(y + cell.above, np.maximum(y + cell.above, x + of_groups * shared[1] - others[0]))
    for end, reach in enumerate((share - least, most - share)):
        sampling[end] = (
            np.where(is_cut[end], np.maximum(sampling[end], reach), sampling[end]) * ~is_only_value
        )

    def of_errors(figures: Figures) -> tuple[Margins, Margins]:
        errors = figures.errors
        return (errors.bias_below + figures.counts.floor, errors.bias_above), (
            errors.noise_below,
            errors.noise_above,
        )

    bias, noise = (
        share_margins(share, x, *both) for both in zip(of_errors(part), of_errors(whole), strict=True)
    )
    # A root makes much of the noise that the order of a sum leaves.
    below, above = ((bias[end] + np.hypot(sampling[end], noise[end])).round(7) for end in (0, 1))
    ci_low, ci_high = np.maximum(0, share - below), np.minimum(1, share + above)

    gain, whole_gain = (figures.ends.high - figures.ends.ci_high for figures in (part, whole))
    elsewhere = whole_gain * np.maximum(0, 1 - ratio(only_here, whole.doubt.inside + whole.doubt.outside))
    new = gain * np.minimum(
        1, ratio(np.maximum(only_here, part.doubt.new), part.doubt.inside + part.doubt.outside)
    )
    low = ratio(ci_low * x, x + elsewhere)
    high = np.clip(ratio(ci_high * x + gain, x + new), ci_high, 1)
    return Ends(share, low, high, ci_low, ci_high)


def beside_empty_groups(shares: Ends, whole_of_cell: Rows) -> Ends:
    """A group in which nothing was found adds nothing to its whole's error, but may still take from the others."""
    most = reduced(shares.ci_high * (shares.estimate == 0), whole_of_cell, len(whole_of_cell), np.maximum)
    ci_low = np.minimum(shares.ci_low, shares.estimate * (1 - most[whole_of_cell]))
    return shares._replace(low=np.minimum(shares.low, ci_low), ci_low=ci_low)


def _undrawn(cells: Evidence) -> _Unseen:
    bands, group = cells.bands, cells.group

    def eased(w: Floats) -> Floats:
        """The estimate of a small group rests on its neighbours, so that a family which it missed matters less."""
        own = ratio(group.undrawn, group.undrawn + group.neighbours)
        return np.maximum(own * w, np.minimum(w, group.heaviest))

    return _Unseen(
        total=cells.total,
        variance=cells.over_bands(np.maximum(bands.variance, bands.usual_variance)),
        most=group.undrawn,
        most_with_class=cells.over_bands(bands.undrawn),
        w=eased(group.w),
        w_of_others=eased(cells.over_bands(np.minimum(bands.w_of_others, bands.expected), np.maximum)),
    )


def _with_absent(undrawn: _Unseen, in_sample: Floats, cells: Evidence, frame: Frame) -> _Unseen:
    """With the names that a sample of the list left out. Each name that it drew stands for s."""
    s = frame.s
    # Only a list whose own total is known takes away the error of how much of it was drawn.
    r = ratio(in_sample, frame.scaled) * frame.is_known
    family_size = ratio(frame.squares, frame.scaled)
    squares, products = cells.over_bands(cells.bands.squares), cells.over_bands(cells.bands.products)
    spread = np.maximum(squares - 2 * r * products + r**2 * frame.squares, in_sample * np.maximum(0, 1 - r))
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
