"""The formulas that turn a sample's sums into an estimate with bounds. docs/method/estimates.md explains them."""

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


class Figure(Estimate):
    """A count in a table, and its share of a whole. There is no share of a whole of nothing."""

    share: float | None
    share_low: float | None
    share_high: float | None


NOTHING = Figure(seen=0, estimate=0.0, low=0.0, high=0.0, share=0.0, share_low=0.0, share_high=0.0)


def with_share(part: Estimate, whole: Estimate) -> Figure:
    """Each end of the part stands against the other end of the whole, so where the whole is in doubt they err wide."""
    if not whole["estimate"]:
        return {**part, "share": None, "share_low": None, "share_high": None}
    return {
        **part,
        "share": fraction(part["estimate"], whole["estimate"]),
        "share_low": fraction(part["low"], whole["high"]),
        "share_high": fraction(part["high"], whole["low"]),
    }


class Subtotal(NamedTuple):
    estimate: float
    share: float


def together(figures: Sequence[Figure]) -> Subtotal:
    """Of several rows of one table. Estimates add up over rows, and bounds do not."""
    return Subtotal(
        sum(figure["estimate"] for figure in figures), sum(figure["share"] or 0 for figure in figures)
    )


def fraction(part: float, whole: float) -> float:
    return round(min(1.0, part / whole), 9) if whole else 1.0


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


def upper_margin(total: float, variance: float, missed: float) -> float:
    """How far the upper end lies above a total. The normal one serves where the gamma's approximation fails."""
    return max(gamma(total, variance, missed)[1] - total, Z_95 * math.sqrt(variance))


def floor_of_distinct(unseen: float, variance: float, twice: float, reach: float) -> float:
    """The least that undrawn families add to a count of distinct fingerprints, of which `twice` were in two families.

    Scaling up those seen once errs upward only: each may be a template that undrawn families share. So the
    sampling error serves for the ceiling, and the floor allows for as much sharing as the sample might hide.
    """
    least, _ = gamma(unseen, variance, 0.0)
    _, most_shared = gamma(2 * reach**2 * twice, 4 * reach**4 * twice, 2 * reach**2)
    return least**2 / (least + most_shared) if least else 0.0


def wilson(hits: int, trials: int) -> tuple[float, float]:
    """Wilson's 95% score interval, which keeps a width where all trials or none were hits."""
    square = Z_95**2
    centre = (hits + square / 2) / (trials + square)
    half = Z_95 * math.sqrt(hits * (trials - hits) / trials + square / 4) / (trials + square)
    return (centre - half if hits else 0.0), (centre + half if hits < trials else 1.0)
