"""The formulas that turn a sample's sums into an estimate with bounds. docs/method/estimates.md explains them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypedDict, cast

import numpy as np
from numpy.typing import NDArray

Z_95 = 1.959964

Floats = NDArray[np.float64]


class Estimate(TypedDict):
    """A figure: what the visits showed, what that stands for, and its two intervals.

    `ci_low` to `ci_high` is the 95% interval for what we could tell. `low` to `high` adds the worst that the rest
    could hide.
    """

    seen: int
    estimate: float
    low: float
    high: float
    ci_low: float
    ci_high: float


class Figure(Estimate):
    """A count in a table, and its share of a whole. There is no share of a whole of nothing."""

    share: float | None
    share_low: float | None
    share_high: float | None
    share_ci_low: float | None
    share_ci_high: float | None


class Share(TypedDict):
    estimate: float
    low: float
    high: float
    ci_low: float
    ci_high: float


class Ends(NamedTuple):
    """Those of many figures, in the order of a figure's keys."""

    estimate: Floats
    low: Floats
    high: Floats
    ci_low: Floats
    ci_high: Floats

    @property
    def margins(self) -> tuple[Floats, Floats]:
        return self.estimate - self.ci_low, self.ci_high - self.estimate


ENDS = tuple(Share.__annotations__)
SHARE_KEYS = dict(
    zip(ENDS, ("share", "share_low", "share_high", "share_ci_low", "share_ci_high"), strict=True)
)
"""The key that each has in a `Figure`."""

FIGURE_KEYS = sorted(Figure.__annotations__, key=lambda key: "ci_" in key)
"""In the order of a table's columns."""

NOTHING = cast(Figure, {"seen": 0} | dict.fromkeys([*ENDS, *SHARE_KEYS.values()], 0.0))


def share_and_bounds(part: Estimate, whole: Estimate) -> Share:
    """For a part and a whole of which only the intervals are known. The full bounds set end against opposite end."""

    def margins(figure: Estimate) -> tuple[float, float]:
        return figure["estimate"] - figure["ci_low"], figure["ci_high"] - figure["estimate"]

    share = fraction(part["estimate"], whole["estimate"])
    below, above = share_margins(share, whole["estimate"], margins(part), margins(whole))
    ci_low, ci_high = share - float(below), share + float(above)
    low, high = fraction(part["low"], whole["high"]), fraction(part["high"], whole["low"])
    return Share(
        estimate=share, low=min(low, ci_low), high=max(high, ci_high), ci_low=ci_low, ci_high=ci_high
    )


Margins = tuple[Floats | float, Floats | float]
"""How far an interval reaches below its estimate, and above it."""


def share_margins(
    share: Floats | float,
    whole: Floats | float,
    own: Margins,
    of_whole: Margins,
    shared: Margins | None = None,
) -> tuple[Floats, Floats]:
    """Those of a share, from those of its part and of the whole.

    What the part loses or gains is `shared` by the whole: all of it, as far as the whole's margins allow, unless less
    is given. The rest of the whole's margins is that of the other parts, which may move the other way.
    """
    less, more = shared or (np.minimum(own[0], of_whole[0]), np.minimum(own[1], of_whole[1]))
    others_less = np.minimum(np.sqrt(of_whole[0] ** 2 - less**2), whole * (1 - share))
    others_more = np.sqrt(of_whole[1] ** 2 - more**2)
    down = np.hypot(own[0] - share * less, share * others_more)
    up = np.hypot(own[1] - share * more, share * others_less)
    below = ratio(down, np.maximum(down, whole - less + others_more))
    above = ratio(up, np.maximum(up, whole + more - others_less))
    return np.minimum(below, share), np.minimum(above, 1 - share)


def with_share(part: Estimate, whole: Estimate) -> Figure:
    share: Mapping[str, Any] = share_and_bounds(part, whole)
    has_share = whole["estimate"]
    return cast(
        Figure, part | {key: round(share[end], 9) if has_share else None for end, key in SHARE_KEYS.items()}
    )


def share_in(figure: Figure) -> Share:
    """A figure's share alone, as a chart or a cell takes it. That of a whole of nothing is 0."""
    return cast(Share, {end: figure.get(key) or 0.0 for end, key in SHARE_KEYS.items()})


def without_share(figure: Estimate) -> Estimate:
    return cast(Estimate, {key: value for key, value in figure.items() if key not in SHARE_KEYS.values()})


class Subtotal(NamedTuple):
    estimate: float
    share: float


def together(figures: Sequence[Figure]) -> Subtotal:
    """Of several rows of one table. Estimates add up over rows, and bounds do not."""
    return Subtotal(
        sum(figure["estimate"] for figure in figures), sum(figure["share"] or 0 for figure in figures)
    )


def fraction(part: float, whole: float) -> float:
    return min(1.0, part / whole) if whole else 1.0


def ratio(part: Floats | float, whole: Floats | float) -> Floats:
    """It is 0 where the whole is."""
    return np.where(whole, part, 0.0) / np.where(whole, whole, 1.0)


def gamma(total: float, variance: float, largest_weight: float) -> tuple[float, float]:
    """A 95% interval for a weighted count. It is never negative, and allows for one missed heavy unit."""
    return float(_lower_end(total, variance)), float(_upper_end(total, variance, largest_weight))


def _lower_end(total: Floats | float, variance: Floats | float) -> Floats:
    return _quantile(total, variance, -Z_95)


def _upper_end(total: Floats | float, variance: Floats | float, w: Floats | float) -> Floats:
    return _quantile(total + w, variance + w**2, Z_95)


def _quantile(mean: Floats | float, variance: Floats | float, z: float) -> Floats:
    """A gamma distribution's quantile by the cube-root approximation."""
    c = ratio(variance, 9 * mean**2)
    return np.where(c < 1, mean * np.maximum(0, 1 - c + z * np.sqrt(c)) ** 3, 0.0)


def upper_margin(total: Floats, variance: Floats, w: Floats) -> Floats:
    """How far the upper end lies above a total. The normal one serves where the gamma's approximation fails.

    Three quarters of a missed heavy unit are allowed for. Where nothing was seen, that gives the rule of three.
    """
    end = _quantile(total + 0.75 * w, variance + 0.75 * w**2, Z_95)
    return np.maximum(end - total, Z_95 * np.sqrt(variance))


def lower_margin(total: Floats, others: Floats, variance: Floats, w: Floats) -> Floats:
    """Where a total and the `others` make up a known whole, its lower end is their upper one."""
    return np.minimum(total, upper_margin(others, variance, w))


def floor_of_distinct(total: Floats, variance: Floats, f2: Floats, a: Floats) -> Floats:
    """The least that undrawn families add to a count of distinct fingerprints, of which `f2` were in two families.

    Scaling up those seen once errs upward only: each may be a template that undrawn families share. So the
    sampling error serves for the ceiling, and the floor allows for as much sharing as the sample might hide.
    """
    least = _lower_end(total, variance)
    most_shared = _upper_end(2 * a**2 * f2, 4 * a**4 * f2, 2 * a**2)
    return ratio(least**2, least + most_shared)


def wilson(hits: int, trials: int) -> tuple[float, float]:
    """Wilson's 95% score interval, which keeps a width where all trials or none were hits."""
    square = Z_95**2
    centre = (hits + square / 2) / (trials + square)
    half = Z_95 * math.sqrt(hits * (trials - hits) / trials + square / 4) / (trials + square)
    return (centre - half if hits else 0.0), (centre + half if hits < trials else 1.0)
