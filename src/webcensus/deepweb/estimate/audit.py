"""Which crawled units a person labels, in what order, and what chance each label stands for."""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from webcensus.deepweb.estimate.sample import scale
from webcensus.deepweb.estimate.totals import Flags, Floats, Ints, Sample


class Tier(IntEnum):
    """What the crawl found in a unit. The value is how strongly the audit leans towards it."""

    NO_SITE = 0
    NO_FORM = 1
    FORM = 4
    FLAGGED = 12


@dataclass(frozen=True, slots=True)
class AuditSample:
    """An audit as far as it has come. Only the units before the first gap in its order are a fair sample."""

    order: Ints
    """The units that have a site, in the order in which a growing audit takes them in."""
    wanted: int
    """How many of them make the audit sample."""
    done: int
    """How many are labelled or skipped before the first that is neither."""
    kept: Floats
    """A unit's chance of being labelled, if its label counts. It is 1 for a unit with no site, and else 0."""
    representative: bool
    """False if the person skipped every unit that they reached in some tier, so that no label stands for it."""

    @property
    def complete(self) -> bool:
        return self.done >= max(1, self.wanted) and self.representative

    def of(self, sample: Sample) -> Sample:
        """The labelled part of `sample`. Its typical weight grows by the factor by which the sample shrinks."""
        labelled = max(1, int(np.count_nonzero(self.kept[self.order])))
        heavier = sample.typical_weight * max(1, len(self.order)) / labelled
        return replace(sample.thinned(self.kept), typical_weight=heavier)


def audit(tier: Ints, u: Floats, *, labels: int, answered: Flags, skipped: Flags) -> AuditSample:
    """The audit that aims at `labels` units. Those `answered` have labels, or were `skipped` as impossible to tell."""
    units = np.flatnonzero(tier)
    order = units[np.argsort(u[units] / tier[units], kind="stable")]
    ranks = np.append(u[order] / tier[order], np.inf)
    c = scale([(each, int(np.sum(tier == each))) for each in Tier if each], labels)
    wanted = int(np.searchsorted(ranks, c))
    done = int(np.argmin(np.append(answered[order], False)))
    if done != wanted:
        # Priority sampling: the rank of the first unit left out is the threshold that keeps a total unbiased.
        c = float(ranks[done])
    kept, representative = (tier == Tier.NO_SITE).astype(np.float64), True
    for each in np.unique(tier[order[:done]]):
        peers = order[:done][tier[order[:done]] == each]
        told = peers[~skipped[peers]]
        # The others of its tier stand in for a skipped unit: with 2 of 10 skipped, each label weighs 10/8 as much.
        kept[told] = min(1.0, c * each) * len(told) / len(peers)
        representative &= len(told) > 0
    return AuditSample(order, wanted, done, kept, representative)
