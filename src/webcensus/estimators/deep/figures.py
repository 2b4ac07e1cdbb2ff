"""A deep-web count and a share of one, each with its two intervals. docs/method/deep-web.md has the formulas."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from webcensus.estimators.deep.units import Counted, Sample, share_interval
from webcensus.estimators.intervals import Estimate, Floats, Share, fraction, gamma, wilson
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


FEWEST_HITS = 10


class DeepEstimate(Estimate):
    rough: bool
    """Whether it rests on too few families for an estimate, so that people are shown its range alone."""


class Found(NamedTuple):
    """What each drawn unit has of one cell of a table."""

    counted: Floats
    sure: Floats
    """The part of `counted` that rests on sure forms."""
    other_forms: Floats
    unplaced: Floats
    """What would be counted too, if the values that we could not tell are the cell's."""
    silent: Floats
    """What it may hide, if it gave no verdict."""


class Count(NamedTuple):
    seen: float
    estimate: float
    low: float
    high: float
    ci_low: float
    ci_high: float
    hits: int
    """The units in which it was seen."""
    surely_true: float
    """The least share of it that the classifier has right."""
    imputed: float
    """The part of the estimate that stands for the units that gave no verdict."""
    unplaced: float
    """What `high` has for the sites that count in other rows, and may belong here."""

    @property
    def hidden(self) -> float:
        return self.high - self.ci_high


@dataclass(frozen=True, slots=True)
class Counting:
    drawn: Sample
    known: Sample
    """Of the drawn units, those that responded and, if labels are counted, were labelled."""
    rho: Floats
    allowance: Allowance | None
    """There is none where a person's labels are counted."""

    def is_rough(self, hits: int) -> bool:
        """Whether a figure rests on too few families to be shown with an estimate."""
        return hits < FEWEST_HITS and not self.known.is_census

    def most(self, found: float) -> float:
        return self.allowance.most(found) if self.allowance else found

    def count(self, found: Found) -> Count:
        weights = self.known.weights
        total, seen = float(weights @ found.counted), self.known.seen(found.counted)
        least, most = self.known.interval(found.counted)
        surely_true = 1.0
        if self.allowance and least:
            sure = least * float(weights @ found.sure) / total
            surely_true = self.allowance.fewest(sure, float(weights @ found.other_forms)) / least
        ci_high = self.most(most)
        unplaced = hidden = 0.0
        if found.unplaced.any():
            unplaced = max(0.0, self.most(self.known.interval(found.counted + found.unplaced)[1]) - ci_high)
        if found.silent.any():
            hidden = self.drawn.interval(found.silent)[1]
        imputed = float(weights * (1 - self.rho) @ found.counted)
        return Count(
            seen=seen,
            estimate=total,
            low=surely_true * min(least, max(seen, least * (1 - fraction(imputed, total)))),
            high=ci_high + unplaced + hidden,
            ci_low=surely_true * least,
            ci_high=ci_high,
            hits=int(np.count_nonzero(found.counted * weights)),
            surely_true=surely_true,
            imputed=imputed,
            unplaced=unplaced,
        )

    def _ratio(self, y: Floats, x: Floats) -> tuple[float, float, float]:
        """With the ends of its sampling interval."""
        share = self.known.ratio(y, x)
        if self.known.is_census:
            return share.estimate, share.estimate, share.estimate
        among = x * self.known.kept > 0
        return share.estimate, *share_interval(
            share, units=int(among.sum()), freedom=self.known.degrees_of_freedom(among)
        )

    def share_of_sites(self, y: Floats, x: Floats, part: Count) -> Share:
        """`part` counts y, and x are sites with a database or without, on which the classifier has no bearing."""
        share, least, most = self._ratio(y, x)
        sites = self.known.total(x).estimate
        ci_low, ci_high = least * part.surely_true, fraction(self.most(most * sites), sites)
        return Share(
            estimate=share,
            low=ci_low * fraction(part.low, part.ci_low),
            high=fraction(ci_high * sites + part.hidden, sites + part.hidden),
            ci_low=ci_low,
            ci_high=ci_high,
        )

    def share(self, y: Floats, x: Floats, part: Count, whole: Count) -> Share:
        """`part` counts y, and `whole` counts x, of which y is a part. The whole is not 0."""
        share, least, most = self._ratio(y, x)
        # The classifier may err one way in the part, and the other way in the rest.
        size, told = whole.estimate, 1 - whole.imputed / whole.estimate
        fewest, most_others = least * size * part.surely_true, self.most((1 - least) * size)
        most, fewest_others = self.most(most * size), (1 - most) * size * whole.surely_true
        return Share(
            estimate=share,
            low=_part_of(fewest * told, most_others + whole.hidden),
            high=1 - _part_of(fewest_others * told - part.unplaced, most + part.hidden),
            ci_low=_part_of(fewest, most_others),
            ci_high=1 - _part_of(fewest_others, most),
        )


def _part_of(part: float, rest: float) -> float:
    return part / (part + rest) if part > 0 else 0.0
