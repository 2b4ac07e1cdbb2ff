"""From the form classifier's count to the fewest and the most that there may truly be."""

from functools import cache
from typing import NamedTuple

from webcensus.estimators.deep.units import Counted
from webcensus.estimators.intervals import gamma, wilson
from webcensus.page.forms.errors import shipped_errors


class Allowance(NamedTuple):
    """The classifier's rates, each at the worse end of its 95% interval."""

    sensitivity: float
    precision: float
    """Of the sure verdicts."""
    false_alarms: float
    """The chance that a form which searches no database is taken for a sure one."""

    def fewest(self, sure: float, other_forms: float) -> float:
        """The labelled sites are rich in databases, which flatters precision. So each other form is a chance too."""
        false = max(sure * (1 - self.precision), other_forms * self.false_alarms)
        fewest = sure - max(false, gamma(false, false, 0.0)[1])
        return fewest if fewest >= 1 else 0.0

    def most(self, found: float) -> float:
        """The number of misses before so many finds is negative binomial."""
        odds = 1 / self.sensitivity - 1
        return found + gamma(found * odds, found * odds / self.sensitivity, odds)[1]


@cache
def allowance_for(counted: Counted) -> Allowance:
    errors = shipped_errors()
    database, other = errors.sites if counted is Counted.SITES else errors.forms
    return Allowance(
        sensitivity=wilson(database.sure + database.doubtful, sum(database))[0],
        precision=wilson(database.sure, database.sure + other.sure)[0],
        false_alarms=wilson(errors.forms.other.sure, sum(errors.forms.other))[1],
    )
