"""The formulas that turn a sample's sums into an estimate with bounds. docs/method.md explains them."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypedDict

Z_95 = 1.959964


class Estimate(TypedDict):
    """A figure: what the visits showed, what that stands for, and its bounds."""

    seen: int
    estimate: float
    low: float
    high: float


class Band(NamedTuple):
    """Sums over addresses whose sampling rates q are within a factor of four; a is (1 - q) / q."""

    seen: int
    unseen: float = 0.0
    """The sum of a for each thing that one family alone showed."""
    variance: float = 0.0
    """The sampling variance of `unseen`."""
    shared: float = 0.0
    """The sum of 2 a^2 for each fingerprint that exactly two families showed."""
    shared_variance: float = 0.0
    reach: float = 0.0
    """The largest a: how much one more find in the sample would have added to `unseen`."""


class Unseen(NamedTuple):
    """What the names that were not drawn add to a figure."""

    estimate: float
    low: float
    high: float


def gamma(total: float, variance: float, largest_weight: float) -> tuple[float, float]:
    """A 95% interval for a weighted count. It is never negative, and allows for one missed heavy unit."""
    return (
        _quantile(total, variance, -Z_95),
        _quantile(total + largest_weight, variance + largest_weight**2, Z_95),
    )


def _quantile(mean: float, variance: float, z: float) -> float:
    """A gamma distribution's quantile by the cube-root approximation."""
    if variance >= 9 * mean**2:
        return 0.0
    c = variance / (9 * mean**2)
    return mean * max(0.0, 1 - c + z * math.sqrt(c)) ** 3


def unseen_count(bands: Sequence[Band]) -> Unseen:
    """The undrawn part of a count of sites or domains, with its sampling error."""
    total = sum(band.unseen for band in bands)
    variance = sum(band.variance for band in bands)
    return Unseen(total, *gamma(total, variance, max((band.reach for band in bands), default=0.0)))


def unseen_distinct(bands: Sequence[Band]) -> Unseen:
    """The undrawn part of a count of distinct fingerprints.

    Scaling up those seen once errs upward only: each may be a template that undrawn families share. So the
    sampling error serves for the ceiling, and the floor allows for as much sharing as the sample might hide.
    """
    return unseen_count(bands)._replace(low=sum(_floor(band) for band in bands))


def _floor(band: Band) -> float:
    least, _ = gamma(band.unseen, band.variance, 0.0)
    _, most_shared = gamma(band.shared, band.shared_variance, 2 * band.reach**2)
    return least**2 / (least + most_shared) if least else 0.0


def fitting_scale(bands: Sequence[Band], limit: int) -> float:
    """The factor, at most 1, by which the unseen must shrink for the estimate to stay within `limit`.

    Where the drawn families happen to be the larger ones, the weights add up to more names than the list has.
    """
    room = limit - sum(band.seen for band in bands)
    unseen = sum(band.unseen for band in bands)
    return room / unseen if unseen > room else 1.0


def bounded(seen: int, unseen: Unseen, *, inconclusive: float, limit: int, scale: float) -> Estimate:
    """A figure with seen <= low <= estimate <= high <= limit. The `inconclusive` weight raises `high` alone."""
    estimate = min(seen + scale * unseen.estimate, limit)
    low = min(seen + scale * unseen.low, estimate)
    # On an address sampled almost in full, the approximation's upper end can fall below the estimate.
    high = min(seen + max(unseen.high, unseen.estimate) + inconclusive, limit)
    return Estimate(seen=seen, estimate=float(estimate), low=float(low), high=float(high))


def wilson(hits: int, trials: int) -> tuple[float, float]:
    """Wilson's 95% score interval, which keeps a width where all trials or none were hits."""
    square = Z_95**2
    centre = (hits + square / 2) / (trials + square)
    half = Z_95 * math.sqrt(hits * (trials - hits) / trials + square / 4) / (trials + square)
    return (centre - half if hits else 0.0), (centre + half if hits < trials else 1.0)
