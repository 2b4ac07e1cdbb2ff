"""How far the classifier's errors may move each cell. docs/method/estimates.md has the formulas.

Each site that may be misjudged is read as it is, and then as each other category. So any key or condition follows.
"""

from collections.abc import Collection, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
from duckdb import DuckDBPyConnection

from webcensus.estimate.cells.amounts import Amounts
from webcensus.estimate.cells.questions import Population
from webcensus.estimate.cells.stacks import Split, Stacks, Stream, in_unit
from webcensus.estimate.intervals import Floats, lower_margin, ratio, upper_margin
from webcensus.estimate.measures import Measure
from webcensus.estimate.misjudged import TRUTH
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


class Errors(NamedTuple):
    """How far they take a cell's interval below its estimate, and above it."""

    bias_below: Floats
    """The part that is expected, or that no label bears on. It adds to any other error in full."""
    bias_above: Floats
    noise_below: Floats
    noise_above: Floats


def flows(sites: InStratum) -> tuple[Flow, Flow]:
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


def errors_of(out: Flow, into: Flow, *, is_corrected: bool) -> Errors:
    """Before an audit the estimate has none of the flows, and one is not counted on to offset the other."""

    def more(flow: Flow) -> Floats:
        return np.minimum(
            upper_margin(flow.total, flow.variance, flow.w), flow.most - flow.unknown - flow.total
        )

    def less(flow: Flow) -> Floats:
        rest = flow.most - flow.unknown - flow.total
        return lower_margin(flow.total, rest, flow.variance, flow.w)

    if not is_corrected:
        return Errors(out.total, into.total, more(out), more(into))
    return Errors(out.unknown, into.unknown, np.hypot(more(out), less(into)), np.hypot(more(into), less(out)))


class Alternatives(Stacks):
    """The sums over the sites of one population that may be misjudged."""

    def __init__(
        self,
        db: DuckDBPyConnection,
        tables: ExitStack,
        amounts: Amounts,
        population: Population,
        source: str,
        splits: Collection[Split],
        measures: Sequence[Measure],
        rows: int,
    ) -> None:
        """`source` is from `Classifier.alternatives`, and has about so many `rows`."""
        super().__init__(db, splits, measures, rows)
        number = f"coalesce(({population.number.sql})::DOUBLE, 0)" if population.number else "1"
        number += f" / {amounts.scale!r}::DOUBLE"
        # A page that several families show counts once, and stands for no other.
        weights = (
            f"""CASE least(coalesce(({measure.counting.counts})::INTEGER, 0), 2)
                WHEN 1 THEN coalesce(weight, 1) WHEN 2 THEN 1 END
                * {number} * ({in_unit(measure)})::INTEGER AS weight_{measure}"""
            for measure in measures
        )
        columns = [
            *self._key_columns(),
            *weights,
            TRUTH,
            "_chance",
            "_rates",
            "_cases",
            "_kinds",
            "_template",
        ]
        select = f"SELECT {', '.join(columns)} FROM {source} WHERE {population.scope.condition}"
        self._sites = tables.enter_context(holding(db, rows, select))

    def in_strata(self) -> Stream[InStratum]:
        return self._stream(map(self._in_strata_sql, self._stacks(self._numbers)), InStratum)

    def _in_strata_sql(self, splits: Sequence[Split]) -> str:
        stratum = "_rates, _cases, _kinds"
        rows = self._stack(
            splits, self._sites, "true", f"{stratum}, {TRUTH}, _chance, _template, {self._each('weight_{m}')}"
        )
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
        cell = f"split, {self._keys}, {stratum}"
        return f"""
            WITH templates AS (SELECT {cell}, {TRUTH}, _chance, _template, {of_template} FROM {rows} GROUP BY ALL),
                 categories AS (SELECT {cell}, {TRUTH}, _chance, {of_category} FROM templates GROUP BY ALL)
            SELECT {cell}, _cases AS cases, {sums} FROM categories GROUP BY ALL
        """
