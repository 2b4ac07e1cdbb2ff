"""The answers to questions that count deep-web sites or databases."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from typing import Any, cast

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection

from webcensus.errors import InputError
from webcensus.estimators.cells.errors import Errors
from webcensus.estimators.cells.looked import LookErrors
from webcensus.estimators.cells.questions import Question
from webcensus.estimators.cells.splits import Split, Values
from webcensus.estimators.deep.placing import Placing, as_seen
from webcensus.estimators.deep.tables import DeepTable
from webcensus.estimators.deep.units import Counted
from webcensus.estimators.intervals import ENDS, SHARE_KEYS, Figure
from webcensus.estimators.measures import Measure

COUNTED = {Measure.DEEP_SITES: Counted.SITES, Measure.DATABASES: Counted.DATABASES}


def deep_cells(db: DuckDBPyConnection, question: Question) -> dict[Values, dict[Measure, Figure]]:
    """The answer to a question whose measures are all of the deep web."""
    survey = question.population.deep
    assert survey is not None, "such a question needs a population from `columns_of`"
    units = survey.units
    if units.stored.get("archived") and Measure.DATABASES in question.measures:
        raise InputError("an archive gives no upper bound on the number of databases: count deep_sites")
    by = question.by
    placing = Placing(db, question.population, by, units)
    placing_of_wholes = Placing(db, question.population, by[:-1], units) if by else placing
    cells: dict[Values, dict[Measure, Figure]] = {
        keys: {} for keys in placing.cells(with_empty=question.with_empty)
    }
    cells |= {keys: {} for keys in question.also}
    for measure in question.measures:
        table, wholes = (
            DeepTable(each, COUNTED[measure], audited=survey.is_audited)
            for each in (placing, placing_of_wholes)
        )
        has_share = {keys: wholes.estimate(keys)["estimate"] > 0 for keys in {keys[:-1] for keys in cells}}
        for keys, cell in cells.items():
            share: Mapping[str, Any] = dict.fromkeys(ENDS)
            if has_share[keys[:-1]]:
                is_all = not by or placing.is_all_of(keys, placing_of_wholes)
                found: Mapping[str, Any] = dict.fromkeys(ENDS, 1.0) if is_all else table.share(keys, wholes)
                share = {end: round(found[end], 9) for end in ENDS}
            cell[measure] = cast(
                Figure, table.estimate(keys) | {key: share[end] for end, key in SHARE_KEYS.items()}
            )
        if as_seen(question.population).looks:
            _widen(db, question, table, wholes, {keys: cell[measure] for keys, cell in cells.items()})
    return cells


def _widen(
    db: DuckDBPyConnection,
    question: Question,
    table: DeepTable,
    wholes: DeepTable,
    figures: Mapping[Values, Any],
) -> None:
    """By the error of the samples that answered the user's own questions."""
    population, split = as_seen(question.population), Split((), question.by)
    amounts = (
        table.amounts * np.nan_to_num(table.placing.numbers, nan=0.0) if population.number else table.amounts
    )
    db.register(
        "deep_amounts",
        pa.table({"host": pa.array(table.placing.units.names.hosts, pa.string()), "_amount": amounts}),
    )
    population = replace(population, source=f"(FROM {population.source} JOIN deep_amounts USING (host))")
    errors = reduce(
        Errors.plus,
        (
            LookErrors(db, population, look, [split], {Measure.NAMES: "_amount"}).of(split, list(figures))
            for look in population.looks
        ),
    )
    db.unregister("deep_amounts")
    for row, (keys, figure) in enumerate(figures.items()):
        whole = wholes.estimate(keys[:-1])["estimate"]
        scales = [("estimate", "", 1.0, math.inf), ("share", "share_", whole, 1.0)]
        for estimate, prefix, scale, most in scales[: 2 if whole and question.by else 1]:
            for side, (sign, end) in enumerate(((-1, "low"), (1, "high"))):
                margin = abs(figure[f"{prefix}ci_{end}"] - figure[estimate])
                more = (
                    errors[side][row, 0] / scale
                    + math.hypot(margin, errors[2 + side][row, 0] / scale)
                    - margin
                )
                for name in (f"{prefix}ci_{end}", prefix + end):
                    figure[name] = round(min(most, max(0.0, figure[name] + sign * float(more))), 9)
