"""How far the classifier's errors may move each cell. docs/method/estimates.md has the formulas.

Each site that may be misjudged is read as it is, and then as each other category. So any key or condition follows.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from duckdb import DuckDBPyConnection

from webcensus.estimators.cells.amounts import Amounts
from webcensus.estimators.cells.questions import Population
from webcensus.estimators.cells.stacks import Split, Stacks, Stream, Values, in_unit
from webcensus.estimators.cells.totals import Totals
from webcensus.estimators.intervals import Floats, lower_margin, ratio, upper_margin
from webcensus.estimators.measures import Measure
from webcensus.estimators.misjudged import TRUTH, Classifier
from webcensus.facts.category import errors as measured
from webcensus.store.database import holding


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
            sites = _Sites(
                db, population, classifier, some, counted, amounts.scale, each_category=some is divided
            )
            # It takes the columns of these measures to their places among all.
            placed = np.array([[measure is other for other in measures] for measure in counted], float)
            for split, keys, in_stratum in sites.in_strata():
                for totals, flow in zip((self._out, self._into), _flows(in_stratum), strict=True):
                    totals[split].add(keys, Flow._make(field @ placed for field in flow))
            for split, keys, witnessed in sites.witnessed():
                self._witnessed[split].add(keys, Witnessed._make(field @ placed for field in witnessed))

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


class _Sites(Stacks):
    """The sums over the sites of one population that may be misjudged."""

    def __init__(
        self,
        db: DuckDBPyConnection,
        population: Population,
        classifier: Classifier,
        splits: Collection[Split],
        measures: Sequence[Measure],
        scale: float,
        *,
        each_category: bool,
    ) -> None:
        self._alternatives, self._rows = classifier.alternatives(
            population.source, each_category=each_category
        )
        self._witnesses = classifier.witnesses(population.source)
        super().__init__(db, splits, measures, self._rows)
        self._condition = population.scope.condition
        number = f"coalesce(({population.number.sql})::DOUBLE, 0)" if population.number else "1"
        # A page that several families show counts once, and stands for no other.
        self._weights = [
            f"""CASE least(coalesce(({measure.counting.counts})::INTEGER, 0), 2)
                WHEN 1 THEN coalesce(weight, 1) WHEN 2 THEN 1 END
                * {number} / {scale!r}::DOUBLE * ({in_unit(measure)})::INTEGER AS weight_{measure}"""
            for measure in measures
        ]

    def in_strata(self) -> Stream[InStratum]:
        stratum = "_rates, _cases, _kinds"
        of_template = self._each(
            "sum(weight_{m}) AS weight_{m}, "
            "if(any_value(_template) ISNULL, sum(weight_{m} ** 2), sum(weight_{m}) ** 2) AS squares_{m}"
        )
        of_category = self._each(
            "coalesce(sum(weight_{m}), 0) AS weight_{m}, sum(squares_{m}) AS squares_{m}"
        )
        sums = self._each(
            f"sum(weight_{{m}}) FILTER ({TRUTH} ISNULL) AS given_{{m}}, "
            "sum(weight_{m} * _chance) AS expected_{m}, max(weight_{m}) AS most_{m}, "
            "if(count(*) < any_value(_kinds), 0, min(weight_{m})) AS least_{m}, max(squares_{m}) AS squares_{m}"
        )
        cell, category = f"split, {self._keys}, {stratum}", f"{TRUTH}, _chance"
        for rows in self._stacked_rows(self._alternatives, f"{stratum}, {category}, _template"):
            select = f"""
                WITH templates AS (SELECT {cell}, {category}, _template, {of_template} FROM {rows} GROUP BY ALL),
                     categories AS (SELECT {cell}, {category}, {of_category} FROM templates GROUP BY ALL)
                SELECT {cell}, _cases AS cases, {sums} FROM categories GROUP BY ALL
            """
            yield from self._stream([select], InStratum)

    def witnessed(self) -> Stream[Witnessed]:
        if not self._witnesses:
            return
        of_template = self._each("sum(weight_{m} * _stands_for) AS gain_{m}")
        sums = self._each("sum(gain_{m}) AS gain_{m}, sum(gain_{m} ** 2) AS squares_{m}")
        for rows in self._stacked_rows(self._witnesses, "_stands_for, _page"):
            templates = f"SELECT split, {self._keys}, _page, {of_template} FROM {rows} GROUP BY ALL"
            yield from self._stream(
                [f"SELECT split, {self._keys}, {sums} FROM ({templates}) GROUP BY ALL"], Witnessed
            )

    def _stacked_rows(self, source: str, columns: str) -> Iterator[str]:
        narrow = ", ".join([*self._key_columns(), *self._weights, columns])
        counts = f"greatest({self._each('weight_{m}')}) > 0"
        select = f"FROM (SELECT {narrow} FROM {source} WHERE {self._condition}) WHERE {counts}"
        with holding(self._db, self._rows, select) as sites:
            for splits in self._stacks(self._numbers):
                yield self._stack(splits, sites, "true", f"{columns}, {self._each('weight_{m}')}")
