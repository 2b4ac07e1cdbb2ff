"""How near the deep-web estimates come to the truth of simulated webs.

The chances, the allocation, the audit and the estimators are the product's. NumPy's generator stands in for SHA-256.
"""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from harness.deep_webs import NO_SITE, RESPONSE_BY_BAND, SIGNS, Verdicts, Web, as_measured, harsh, hints
from webcensus.estimators.audit.sample import Aim, AuditFrame, Ints
from webcensus.estimators.deep.figures import Counting, Found, allowance_for
from webcensus.estimators.deep.sample import BANDS, STRATA, Hint, after_reading, allocate, leaning, rate_for
from webcensus.estimators.deep.units import (
    DEFAULT_LABELS,
    Counted,
    DeepTier,
    Sample,
    Stages,
    audit,
    labelled_part,
    response_chances,
)
from webcensus.estimators.intervals import Floats
from webcensus.options.commands import DEFAULT_BUDGET

ONE_PHASE = "no hints"


class Run(NamedTuple):
    families: int
    estimate: float
    ci_low: float
    ci_high: float
    variance: float = math.nan

    @classmethod
    def of(cls, sample: Sample, y: Floats) -> "Run":
        total = sample.total(y)
        return cls(len(y), total.estimate, *sample.interval(y), total.variance)


class TwoPhases:
    """The design `families`. Every hint above `UNKNOWN` has to be read from a page."""

    def __init__(self, web: Web, shown: Ints, budget: int) -> None:
        self._web, self._shown, self._budget = web, shown, budget
        unread = np.where(shown > Hint.UNKNOWN, Hint.CONTENT, shown)
        self._kinds = Counter(zip(web.names.tolist(), unread.tolist(), strict=True))
        self._rate = rate_for(self._kinds, budget)
        lean = cache(leaning)
        self._leaning = np.array(list(map(lean, web.names.tolist(), shown.tolist())))
        self._read_below = self._rate * np.array([lean(names, Hint.DATABASE) for names in web.names.tolist()])

    def draw(self, u: Floats) -> tuple[Ints, Sample]:
        near = np.flatnonzero(u < self._read_below)
        raised = [
            ((names, Hint.CONTENT), hint)
            for names, hint in zip(self._web.names[near].tolist(), self._shown[near].tolist(), strict=True)
            if hint > Hint.UNKNOWN
        ]
        rate = rate_for(after_reading(self._kinds, self._rate, raised), self._budget)
        pi = np.minimum(1, rate * self._leaning)
        drawn = np.flatnonzero(u < pi)
        return drawn, Sample.drawn(pi[drawn], len(u))


class Simulation:
    def __init__(self, web: Web, budget: int, labels: int) -> None:
        self._web, self._labels = web, labels
        shown = {name: hints(web, signs) for name, signs in SIGNS.items()}
        shown[ONE_PHASE] = np.full(len(web.deep), Hint.UNKNOWN)
        self._designs = {name: TwoPhases(web, each, budget) for name, each in shown.items()}
        _, self._first, self._sizes = np.unique(web.address, return_index=True, return_counts=True)
        self._stratum = np.searchsorted(STRATA, web.names[self._first])
        self._strata = {int(each): np.flatnonzero(self._stratum == each) for each in np.unique(self._stratum)}
        self._allocation = allocate(
            {each: Counter(self._sizes[members].tolist()) for each, members in self._strata.items()}, budget
        )

    def survey(self, seed: int) -> dict[str, Run]:
        rng, web = np.random.default_rng([seed, 1]), self._web
        u = rng.random(len(web.deep))
        draws = {name: design.draw(u) for name, design in self._designs.items()}
        drawn, sample = next(iter(draws.values()))
        deep = web.deep[drawn].astype(np.float64)
        by_address, two_stage = self._host_ip(rng)

        band = np.searchsorted(BANDS, web.names[drawn])
        responded = rng.random(len(drawn)) < RESPONSE_BY_BAND[band]
        rho = response_chances(sample.pi, band, responded)
        responding = sample.thinned(rho)
        forms, of_harsh = web.forms[drawn], harsh(web, rng, drawn)
        tier = responded * np.select(
            [of_harsh.flagged, forms > 0, forms > NO_SITE],
            [DeepTier.FLAGGED, DeepTier.FORM, DeepTier.NO_FORM],
        )
        nobody = np.zeros(len(drawn), np.bool_)
        frame = AuditFrame([], tier.astype(np.float64), tier, rng.random(len(drawn)), nobody, nobody)
        aim = Aim(self._labels, templates=0, frame=len(drawn))
        plan = audit(frame, aim)

        def audited(count: int) -> Run:
            answered = np.isin(np.arange(len(drawn)), plan.order[:count])
            done = audit(frame._replace(answered=answered), aim)
            return Run.of(labelled_part(responding, done), deep)

        def unaudited(verdicts: Verdicts) -> Run:
            nothing = np.zeros(len(drawn))
            other_forms = np.maximum(0, forms - (verdicts.flagged & ~web.deep[drawn]))
            flagged, sure = (flags.astype(np.float64) for flags in verdicts)
            found = Found(flagged, sure, other_forms.astype(np.float64), unplaced=nothing, silent=nothing)
            count = Counting(sample, responding, rho, allowance_for(Counted.SITES)).count(found)
            return Run(len(drawn), count.estimate, count.ci_low, count.ci_high)

        return {
            **{
                name: Run.of(each, web.deep[units].astype(np.float64))
                for name, (units, each) in draws.items()
            },
            "host-ip": Run.of(two_stage, web.deep[by_address].astype(np.float64)),
            "measured, unaudited": unaudited(as_measured(web, rng, drawn)),
            "harsh, unaudited": unaudited(of_harsh),
            "harsh, audited": audited(plan.wanted),
            "harsh, a quarter audited": audited(plan.wanted // 4),
        }

    def _host_ip(self, rng: np.random.Generator) -> tuple[Ints, Sample]:
        wanted, most = self._allocation
        addresses = np.concatenate(
            [rng.choice(members, wanted[each], replace=False) for each, members in self._strata.items()]
        )
        drawn = np.concatenate(
            [
                first + (np.arange(size) if size <= most else rng.choice(size, most, replace=False))
                for first, size in zip(self._first[addresses], self._sizes[addresses], strict=True)
            ]
        )
        address = self._web.address[drawn]
        stratum, sizes = self._stratum[address], self._sizes[address]
        rates = np.bincount(self._stratum[addresses])[stratum] / np.bincount(self._stratum)[stratum]
        stages = Stages(stratum, address, rates, np.minimum(sizes, most) / sizes)
        return drawn, Sample.drawn(stages.address_rate * stages.unit_rate, len(self._web.deep), stages)


class Accuracy(NamedTuple):
    """Errors are relative to the truth."""

    families: float
    bias: float
    rmse: float
    variance: float
    """The mean of the surveys' own estimates of it, which is steadier than the square of `rmse`."""
    coverage: float
    width: float

    @classmethod
    def of(cls, runs: Sequence[Run], truth: int) -> "Accuracy":
        errors = np.array([run.estimate / truth - 1 for run in runs])
        return cls(
            families=float(np.mean([run.families for run in runs])),
            bias=float(errors.mean()),
            rmse=float(np.sqrt(np.mean(errors**2))),
            variance=float(np.mean([run.variance for run in runs])) / truth**2,
            coverage=float(np.mean([run.ci_low <= truth <= run.ci_high for run in runs])),
            width=float(np.mean([run.ci_high - run.ci_low for run in runs]) / truth),
        )


def measure(
    web: Web, runs: int, *, budget: int = DEFAULT_BUDGET, labels: int = DEFAULT_LABELS
) -> dict[str, Accuracy]:
    simulation, truth = Simulation(web, budget, labels), int(web.deep.sum())
    surveys = [simulation.survey(seed) for seed in range(runs)]
    return {way: Accuracy.of([survey[way] for survey in surveys], truth) for way in surveys[0]}
