"""The deep-web estimators, as pure functions on arrays that have an entry for each drawn unit."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from webcensus.estimate.audit.sample import Flags, Ints
from webcensus.estimate.compare.change import Change, reach
from webcensus.estimate.intervals import Estimate, Floats, gamma, ratio

FEWEST_VERDICTS = 20
_NOISE = 1e-9  # three copies of a site count a third each, and in floating point may add up to under 1
_TAIL = 0.025
_MOST_TERMS = 10_000


class WeightedTotal(NamedTuple):
    estimate: float
    variance: float


class Stages(NamedTuple):
    """A two-stage design: each unit's stratum and address, numbered from 0, and the two sampling rates."""

    stratum: Ints
    address: Ints
    address_rate: Floats
    unit_rate: Floats

    def variance(self, z: Floats) -> float:
        _, first, address = np.unique(self.address, return_index=True, return_inverse=True)
        totals = np.bincount(address, z).astype(np.float64)
        between = _spread(totals, self.stratum[first]) @ (1 - self.address_rate[first])
        within = _spread(z, address) @ (self.address_rate * (1 - self.unit_rate))
        return float(between + within)


def _spread(values: Floats, group: Ints) -> Floats:
    """Each value's term of n s^2, where n is the size of its group and s^2 the group's sample variance."""
    n = np.bincount(group)[group]
    spread: Floats = (values - np.bincount(group, values)[group] / n) ** 2 * n / np.maximum(n - 1, 1)
    return spread


@dataclass(frozen=True, slots=True)
class Sample:
    """Drawn units with their chances. Without `stages`, each was drawn independently of the others."""

    pi: Floats
    kept: Floats
    """The chance that a drawn unit responded and, in an audit, was labelled. It is 0 for a unit that was not."""
    typical_weight: float
    """The least that one more deep-web site in the sample would have added to the estimate."""
    stages: Stages | None = None

    @classmethod
    def drawn(cls, pi: Floats, frame: int, stages: Stages | None = None) -> "Sample":
        return cls(pi, np.ones(len(pi)), frame / max(1, len(pi)), stages)

    def thinned(self, kept: Floats) -> "Sample":
        """The sample after a further phase, such as response, that keeps each unit with the chance `kept`."""
        return replace(self, kept=self.kept * kept)

    @property
    def chance(self) -> Floats:
        """The chance that a unit is drawn and its value becomes known."""
        return self.pi * self.kept

    @property
    def weights(self) -> Floats:
        return ratio(1.0, self.chance)

    @property
    def is_census(self) -> bool:
        return self.typical_weight <= 1 and bool(np.all(self.chance == 1))

    def total(self, y: Floats) -> WeightedTotal:
        z = y * self.weights
        if self.stages is None:
            variance = float((1 - self.chance) @ z**2)
        else:
            variance = self.stages.variance(z) + float((self.pi * (1 - self.kept)) @ z**2)
        return WeightedTotal(float(z.sum()), variance)

    def ratio(self, y: Floats, x: Floats) -> WeightedTotal:
        """The ratio of two totals, of which the second is not 0."""
        whole = self.total(x).estimate
        share = self.total(y).estimate / whole
        return WeightedTotal(share, self.total(y - share * x).variance / whole**2)

    def degrees_of_freedom(self, among: Flags) -> int:
        """The variance's degrees of freedom in a part of the sample: its primary units less its strata."""
        if self.stages is None:
            return int(among.sum()) - 1
        return len(np.unique(self.stages.address[among])) - len(np.unique(self.stages.stratum[among]))

    def figure(self, y: Floats) -> Estimate:
        """A total with its 95% interval, which never reaches below what was seen."""
        total, variance = self.total(y)
        seen = float(y[self.kept > 0].sum())
        low, high = total, total
        if not self.is_census:
            low, high = gamma(total, variance, max(variance / total if total else 0.0, self.typical_weight))
        return Estimate(
            seen=math.floor(seen + _NOISE),
            estimate=total,
            low=min(total, max(low, seen)),
            high=max(total, high),
        )


def response_chances(pi: Floats, band: Ints, responded: Flags) -> Floats:
    """Each unit's chance of responding (rho): the weighted share of its band that did, or 0 if it did not."""
    group = _joined(np.bincount(band, responded).tolist())[band]
    rho = np.bincount(group, responded / pi)[group] / np.bincount(group, 1 / pi)[group]
    return np.where(responded, rho, 0.0)


def _joined(verdicts: list[float]) -> Ints:
    """Number the bands' groups. A band with too few verdicts joins the next one or, if last, the one before."""
    groups = []
    group = 0
    gathered = 0.0
    for count in verdicts:
        groups.append(group)
        gathered += count
        if gathered >= FEWEST_VERDICTS:
            group += 1
            gathered = 0.0
    return np.minimum(np.array(groups, dtype=np.int64), max(0, group - 1))


def if_silent_twice_as_deep(rho: Floats) -> Floats:
    """The response chances that count each silent unit twice, by making the weight 2/rho - 1 instead of 1/rho."""
    return rho / (2 - rho)


def change(y1: Floats, p1: Floats, y2: Floats, p2: Floats) -> Change:
    """How a total moved between two surveys with one seed.

    The arrays have an entry for each family of either sample. y is its value and p its chance, which is 0
    in a survey that did not draw it.
    """
    z1, z2 = y1 * ratio(1.0, p1), y2 * ratio(1.0, p2)
    difference = float(z2.sum() - z1.sum())
    drawn = np.concatenate([p1[p1 > 0], p2[p2 > 0]])
    if np.all(drawn == 1):
        return Change(difference, difference, difference)
    variance = float((1 - p1) @ z1**2 + (1 - p2) @ z2**2 - 2 * (1 - np.maximum(p1, p2)) @ (z1 * z2))
    error = reach(variance, float(np.mean(1 / drawn)))
    return Change(difference, difference - error, difference + error)


def share_interval(share: WeightedTotal, *, units: int, freedom: int) -> tuple[float, float]:
    """The 95% interval of a share among `units` units, whose variance has `freedom` degrees of freedom.

    It is Korn and Graubard's, which is the exact binomial one at an effective size.
    """
    if units < 2 or freedom < 1:
        return 0.0, 1.0
    p = min(1.0, share.estimate)
    size = p * (1 - p) / share.variance if share.variance > 1e-18 and 0 < p < 1 else units
    size *= _t_squared(units - 1) / _t_squared(freedom)
    hits, misses = size * p, size * (1 - p)
    return (
        _beta_quantile(_TAIL, hits, misses + 1) if hits else 0.0,
        _beta_quantile(1 - _TAIL, hits + 1, misses) if misses else 1.0,
    )


def _t_squared(freedom: int) -> float:
    """The square of Student's two-sided 95% point."""
    x = _beta_quantile(1 - 2 * _TAIL, 0.5, freedom / 2)
    return freedom * x / (1 - x)


def _beta_quantile(probability: float, a: float, b: float) -> float:
    low, high = 0.0, 1.0
    for _ in range(50):
        middle = (low + high) / 2
        if _beta_below(middle, a, b) < probability:
            low = middle
        else:
            high = middle
    return (low + high) / 2


def _beta_below(x: float, a: float, b: float) -> float:
    """The regularised incomplete beta function, by its continued fraction on the side where that is quick."""
    if x > (a + 1) / (a + b + 2):
        return 1 - _beta_fraction(1 - x, b, a)
    return _beta_fraction(x, a, b)


def _beta_fraction(x: float, a: float, b: float) -> float:
    fraction, upper, lower = 1.0, 1.0, math.inf
    for step in range(1, _MOST_TERMS):
        m = step // 2
        numerator = -(a + m) * (a + b + m) if step % 2 else m * (b - m)
        term = x * numerator / ((a + step - 1) * (a + step))
        upper, lower = 1 + term / upper, 1 + term / lower
        fraction *= upper / lower
        if abs(upper / lower - 1) < 1e-15:
            break
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta) / (a * fraction)
