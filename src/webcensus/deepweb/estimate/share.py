"""The interval of a weighted share: Korn and Graubard's, which is the exact binomial one at an effective size."""

import math

from webcensus.deepweb.estimate.totals import WeightedTotal

_TAIL = 0.025
_MOST_TERMS = 10_000


def share_interval(share: WeightedTotal, *, units: int, freedom: int) -> tuple[float, float]:
    """The 95% interval of a share among `units` units, whose variance has `freedom` degrees of freedom."""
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
        low, high = (middle, high) if _beta_below(middle, a, b) < probability else (low, middle)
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
        term = x * (-(a + m) * (a + b + m) if step % 2 else m * (b - m)) / ((a + step - 1) * (a + step))
        upper, lower = 1 + term / upper, 1 + term / lower
        fraction *= upper / lower
        if abs(upper / lower - 1) < 1e-15:
            break
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta) / (a * fraction)
