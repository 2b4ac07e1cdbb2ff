"""The estimators of the two older deep-web methods."""

import math
from collections.abc import Sequence

from webcensus.estimate.intervals import Z_95, Estimate, gamma


def scaled_up(values: Sequence[float], sample: int, population: int) -> Estimate:
    """The total from a simple random sample of addresses; `values` are those that are not zero."""
    seen, weight = sum(values), population / sample
    spread = (sum(value**2 for value in values) - seen**2 / sample) / max(1, sample - 1)
    low, high = gamma((weight - 1) * seen, population**2 * (1 - 1 / weight) * spread / sample, weight - 1)
    return Estimate(seen=round(seen), estimate=weight * seen, low=seen + low, high=seen + high)


def from_overlap(first: int, second: int, both: int) -> Estimate:
    """Capture and recapture, with the usual log-normal interval on the number that neither listing has."""
    seen, total = first + second - both, first * second / both
    unseen = total - seen
    variance = total * (first - both) * (second - both) / both**2
    factor = math.exp(Z_95 * math.sqrt(math.log1p(variance / unseen**2))) if unseen > 0 else 1.0
    return Estimate(seen=seen, estimate=total, low=seen + unseen / factor, high=seen + unseen * factor)
