"""The interval of a share."""

import math

from webcensus.stats.estimate import Z_95


def wilson(hits: int, trials: int) -> tuple[float, float]:
    """Wilson's 95% score interval, which keeps a width where all trials or none were hits."""
    square = Z_95**2
    centre = (hits + square / 2) / (trials + square)
    half = Z_95 * math.sqrt(hits * (trials - hits) / trials + square / 4) / (trials + square)
    return (centre - half if hits else 0.0), (centre + half if hits < trials else 1.0)
