"""The difference estimator: by how much a sample of labels moves the figure of a category.

Each site that a person put in another category than the classifier moves what it counts for, divided by its chance
of being labelled, from the one category to the other.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from webcensus.estimate.intervals import gamma
from webcensus.facts.category.categories import Category


class Checked(NamedTuple):
    """A labelled site or, with no label, the sites of a skipped template."""

    given: str
    label: str | None
    chance: float
    values: Mapping[str, float]
    """What it adds to each measure, in whichever category it is."""


class Shift(NamedTuple):
    change: float
    below: float
    """How far the lower bound lies below the changed estimate, beyond where it lay before."""
    above: float

    def applied(self, low: float, estimate: float, high: float, limit: float) -> tuple[float, float, float]:
        moved = (low + self.change - self.below, estimate + self.change, high + self.change + self.above)
        low, estimate, high = (min(max(0.0, end), limit) for end in moved)
        return low, estimate, high


@dataclass(frozen=True, slots=True)
class Corrections:
    checked: Sequence[Checked]
    reach: float
    """How many unlabelled sites one more error in the sample could stand for."""

    def shift(self, categories: Collection[str], measure: str) -> Shift:
        """For the sum of some categories. The margins also allow for the pages that a person could not see."""
        labelled = [site for site in self.checked if site.label]
        gained = [site for site in labelled if site.label in categories and site.given not in categories]
        lost = [site for site in labelled if site.given in categories and site.label not in categories]
        gain, gain_low, gain_high = self._total(gained, measure)
        loss, loss_low, loss_high = self._total(lost, measure)
        below = math.hypot(gain - gain_low, loss_high - loss)
        above = math.hypot(gain_high - gain, loss - loss_low)
        for site in self.checked:
            unseen = site.values[measure] / site.chance
            if site.label is None and site.given in categories:
                below += unseen
            elif site.label is None or (site.label == Category.BLOCKED and site.label not in categories):
                above += unseen
        return Shift(gain - loss, below, above)

    def _total(self, errors: Sequence[Checked], measure: str) -> tuple[float, float, float]:
        """What some errors stand for, and the ends of its 95% interval."""
        seen = sum(site.values[measure] for site in errors)
        total = sum(site.values[measure] / site.chance for site in errors)
        variance = sum((1 - site.chance) * (site.values[measure] / site.chance) ** 2 for site in errors)
        low, high = gamma(total - seen, variance, self.reach)
        return total, min(total, seen + low), max(total, seen + high)
