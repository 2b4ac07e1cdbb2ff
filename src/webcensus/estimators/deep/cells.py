"""The answers to questions that count deep-web sites or databases."""

from collections.abc import Mapping
from typing import Any, cast

import pyarrow as pa
from duckdb import DuckDBPyConnection

from webcensus.errors import InputError
from webcensus.estimators.cells.questions import Population, Question
from webcensus.estimators.cells.splits import Values
from webcensus.estimators.deep.placing import Placing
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
    return cells


def deep_amounts(db: DuckDBPyConnection, population: Population, measure: Measure) -> str:
    """A source with each drawn `host` and what it adds to the measure, whose name that column has after a `_`."""
    assert population.deep is not None
    units = population.deep.units
    table = DeepTable(
        Placing(db, population, (), units), COUNTED[measure], audited=population.deep.is_audited
    )
    amounts = {"host": pa.array(units.names.hosts, pa.string()), f"_{measure}": table.amounts}
    db.register(name := f"amounts_of_{measure}", pa.table(amounts))
    return name
