"""How far the classifier's errors may move each cell. docs/method/estimates.md has the formulas.

Each site that may be misjudged is read as it is, and then as each other category. So any key or condition follows.
"""

from collections.abc import Collection, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
from duckdb import DuckDBPyConnection

from webcensus.estimators.cells.amounts import Amounts
from webcensus.estimators.cells.arrays import Pile, Rows, Slicing, Totals, Values
from webcensus.estimators.cells.questions import Population
from webcensus.estimators.cells.splits import KeyReader, Split, side_by_side
from webcensus.estimators.intervals import Floats, lower_margin, ratio, upper_margin
from webcensus.estimators.measures import Measure
from webcensus.estimators.misjudged import Classifier, Possibility
from webcensus.facts.category import errors as measured


class InStratum(NamedTuple):
    """What the sites that share their rates add to one cell."""

    given: Floats
    """As the classifier has them."""
    expected: Floats
    """By their rates."""
    least: Floats
    """If all were of the category that gives the cell least."""
    most: Floats
    squares: Floats
    """The sum of the squared weights of their templates, since errors come a template at a time."""
    cases: Floats


class Flow(NamedTuple):
    """The sites that the classifier's errors took into a cell, or out of it."""

    total: Floats
    variance: Floats
    w: Floats
    """What one more error among the labels would have added."""
    most: Floats
    unknown: Floats
    """Those of `most` of which no label tells anything."""


class Witnessed(NamedTuple):
    """What a cell's own witnesses say that it gains. It is noisy, but does not take the cell to be like its strata."""

    gain: Floats
    squares: Floats


class Errors(NamedTuple):
    """How far they take a cell's interval below its estimate, and above it."""

    bias_below: Floats
    """The part that is expected, or that no label bears on. It adds to any other error in full."""
    bias_above: Floats
    noise_below: Floats
    noise_above: Floats


def weight_sql(population: Population, measure: Measure, scale: float) -> str:
    """What a visited name adds. A page that several families show counts once, and stands for no other."""
    number = f"coalesce(({population.number.sql})::DOUBLE, 0)" if population.number else "1"
    return f"""CASE least(coalesce(({measure.counting.counts})::INTEGER, 0), 2)
               WHEN 1 THEN coalesce(weight, 1) WHEN 2 THEN 1 ELSE 0 END * {number} / {scale!r}::DOUBLE
               {"* (heads_domain IS TRUE)::INTEGER" if measure.counting.per_domain else ""}"""


def _flows(sites: InStratum) -> tuple[Flow, Flow]:
    """Those that belong in another cell, and those of other cells that belong in this one."""

    def flow(expected: Floats, most: Floats) -> Flow:
        most = np.maximum(0, most.round(9))
        total = np.clip(expected, 0, most)
        rate = ratio(total, most)
        # A rate of which the labels showed no case, or only cases, is not thereby certain.
        softened = (rate * sites.cases + 0.5) / (sites.cases + 1)
        variance = rate * (1 - rate) * ratio(most**2, sites.cases) + softened * (1 - softened) * sites.squares
        is_told = (sites.cases > 0) & (most > 0)
        return Flow(total, variance * is_told, ratio(most, sites.cases), most, most * ~is_told)

    change = sites.expected - sites.given
    return flow(-change, sites.given - sites.least), flow(change, sites.most - sites.given)


class Misjudgement:
    """The classifier's errors in some tables of one population. `wanted` are those of `measures` that are asked for."""

    def __init__(
        self,
        db: DuckDBPyConnection,
        population: Population,
        amounts: Amounts,
        splits: Collection[Split],
        measures: Sequence[Measure],
        wanted: Collection[Measure],
    ) -> None:
        self._is_corrected = amounts.is_corrected
        self._out = {split: Totals(Flow, len(measures)) for split in splits}
        self._into = {split: Totals(Flow, len(measures)) for split in splits}
        self._witnessed = {split: Totals(Witnessed, len(measures)) for split in splits}
        self._spread = 1.0
        if not (classifier := population.classifier):
            return
        if not self._is_corrected:  # the missed templates are not these ones again, but others as likely
            self._spread = 1 / measured.pooled(measured.MISSED, classifier.shipped).chance
        terms = {split: " ".join([*population.terms, *(key.sql for key in split.keys)]) for split in splits}
        divided = [split for split in splits if classifier.decides(terms[split])]
        # A table that the categories do not divide needs to know only which sites are content.
        others = [split for split in splits if split not in divided]
        of_content = [measure for measure in wanted if classifier.decides(measure.counting.counts)]
        for some, counted in ((divided, list(wanted)), (others, of_content)):
            if not (some and counted and classifier.rates):
                continue
            # It takes the columns of these measures to their places among all.
            placed = np.array([[measure is other for other in measures] for measure in counted], float)
            with ExitStack() as cleanup:
                sites = _Sites(
                    db, cleanup, population, classifier, some, counted, amounts.scale, some is divided
                )
                for split in some:
                    self._add(split, sites, placed)

    def _add(self, split: Split, sites: "_Sites", placed: Floats) -> None:
        if rows := sites.by_possibility(split):
            keys, in_stratum = sites.in_strata(split, rows.where(rows["possibility"] > 0))
            for totals, flow in zip((self._out, self._into), _flows(in_stratum), strict=True):
                totals[split].add(keys, Flow._make(field @ placed for field in flow))
            witnesses = rows.where(rows["possibility"] == 0)
            witnessed = Witnessed(witnesses["weights"] @ placed, witnesses["squares"] @ placed)
            self._witnessed[split].add(sites.keys.values(witnesses, split.keys), witnessed)

    def cells(self, split: Split) -> Collection[Values]:
        """Those that a misjudged site may belong in."""
        return self._into[split].rows

    def of(self, split: Split, keys: Sequence[Values]) -> Errors:
        """Before an audit the estimate has none of the flows, and one is not counted on to offset the other."""
        out, into = self._out[split].of(keys), self._into[split].of(keys)
        if self._is_corrected:
            bias = out.unknown, into.unknown
            noise = np.hypot(_more(out), _less(into)), np.hypot(_more(into), _less(out))
            applied = into.total - out.total
        else:
            bias, noise, applied = (
                (out.total, into.total),
                (_more(out), _more(into)),
                np.zeros_like(out.total),
            )
        gain, squares = self._witnessed[split].of(keys)
        variance, none = self._spread * squares, np.zeros_like(gain)
        least = np.maximum(gain - upper_margin(np.maximum(0, -gain), variance, none), -out.most)
        most = np.minimum(gain + upper_margin(np.maximum(0, gain), variance, none), into.most)
        below, above = (
            np.maximum(bias[0] + noise[0], applied - least),
            np.maximum(bias[1] + noise[1], most - applied),
        )
        # Where the cell's own sites and the rates disagree, either may well be right.
        bias_below, bias_above = (
            np.clip(applied - gain, bias[0], below),
            np.clip(gain - applied, bias[1], above),
        )
        return Errors(bias_below, bias_above, below - bias_below, above - bias_above)


def _more(flow: Flow) -> Floats:
    return np.minimum(upper_margin(flow.total, flow.variance, flow.w), flow.most - flow.unknown - flow.total)


def _less(flow: Flow) -> Floats:
    return lower_margin(flow.total, flow.most - flow.unknown - flow.total, flow.variance, flow.w)


class _Sites:
    """The sums over the sites of one population that may be misjudged."""

    def __init__(
        self,
        db: DuckDBPyConnection,
        cleanup: ExitStack,
        population: Population,
        classifier: Classifier,
        splits: Collection[Split],
        measures: Sequence[Measure],
        scale: float,
        each_category: bool,
    ) -> None:
        self.keys = KeyReader(key for split in splits for key in split.keys)
        weights = {f"weight_{measure}": weight_sql(population, measure, scale) for measure in measures}
        condition = population.scope.condition
        asked = " ".join([*self.keys.sql.values(), *weights.values(), condition])
        source, rows, possibilities = classifier.alternatives(
            population.nearby, asked, each_category=each_category
        )
        fields = dict(zip(Possibility._fields, map(np.array, zip(*possibilities, strict=True)), strict=True))
        self._possibilities = Rows(len(possibilities), fields.__getitem__)
        slicing = Slicing(rows, cleanup)
        self._templates = {
            split: Pile(
                slicing,
                "template",
                by=[*self.keys.columns(split.keys), "possibility", "template"],
                sums=["weights", "squares"],
            )
            for split in splits
        }
        own = {name: f"_{name}" for name in ("possibility", "template", "stands_for")}
        for sites in self.keys.read(db, weights | own, f"{source} WHERE {condition}", rows):
            sites = sites.beside(weights=side_by_side(sites, weights))
            sites = sites.where((sites["weights"] > 0).any(axis=1))
            added = sites["weights"] * sites["stands_for"][:, None]
            sites = sites.beside(weights=added, squares=added**2)
            for split, pile in self._templates.items():
                pile.add(self.keys.spread(sites, split.keys))

    def by_possibility(self, split: Split) -> Rows | None:
        """For each cell. The squares are those of whole templates."""
        by, sums = [*self.keys.columns(split.keys), "possibility"], ["weights", "squares"]
        found: list[Rows] = []
        for templates in self._templates[split]:
            is_shared = templates["template"][:, None] > 0
            squares = np.where(is_shared, templates["weights"] ** 2, templates["squares"])
            found = [Rows.of([*found, templates.beside(squares=squares)]).merged(by, sums).only([*by, *sums])]
        return found[0] if found else None

    def in_strata(self, split: Split, rows: Rows) -> tuple[list[Values], InStratum]:
        of = self._possibilities.take(rows["possibility"])
        groups = rows.beside(rates=of["rates"]).groups(*self.keys.columns(split.keys), "rates")
        weights, examples = rows["weights"], of.take(groups.examples)
        has_all_kinds = groups.sum(np.ones(rows.count)) == examples["kinds"]
        sums = InStratum(
            given=groups.sum(weights * of["is_given"][:, None]),
            expected=groups.sum(weights * of["chance"][:, None]),
            least=-groups.largest(-weights, -np.inf) * has_all_kinds[:, None],
            most=groups.largest(weights),
            squares=groups.largest(rows["squares"]),
            cases=examples["cases"][:, None].astype(float),
        )
        return self.keys.values(rows.take(groups.examples), split.keys), sums
