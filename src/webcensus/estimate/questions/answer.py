"""`estimate`: any table of a survey, with bounds."""

from collections.abc import Collection, Sequence
from typing import Any

import pyarrow as pa
from duckdb import DuckDBPyConnection

from webcensus.errors import InputError
from webcensus.estimate.cells.estimator import Estimator, ListSize
from webcensus.estimate.cells.keys import Key, Scope
from webcensus.estimate.cells.sums import Values
from webcensus.estimate.intervals import Estimate, with_share
from webcensus.estimate.measures import Measure
from webcensus.estimate.questions.columns import Columns, parse

MOST_KEYS = 6
_FIGURES = ("estimate", "low", "high", "share", "share_low", "share_high")


def answer(
    db: DuckDBPyConnection,
    columns: Columns,
    by: Sequence[str],
    scope: Scope,
    measure: Measure,
    size: ListSize,
) -> pa.Table:
    """A cell's share is of all cells that differ from it in the last key alone."""
    if len(by) > MOST_KEYS:
        raise InputError(f"--by can be given {MOST_KEYS} times at most")
    expressions = [parse(db, text) for text in by]
    titles = [it.text for it in expressions]
    for title in titles:
        if [*titles, "seen", *_FIGURES].count(title) > 1:
            raise InputError(
                f"the table would have two columns called {title!r}: give one another name with AS"
            )
    chosen = [columns.by(it) for it in expressions]
    keys = [key for key, _ in chosen]
    db.begin()  # so that now() is the same in all the queries of one table
    estimator = Estimator(db, columns.source, scope, keys, size, [measure])
    cells = estimator.cells(*keys, with_empty=True) if keys else {(): estimator.whole()}
    wholes = estimator.cells(*keys[:-1], with_empty=True) if keys[1:] else {(): estimator.whole()}
    db.commit()
    figures = {values: cell[measure] for values, cell in cells.items()}
    counted = {_classes(values, keys) for values, it in figures.items() if it["estimate"]}
    kept = [it for it, figure in figures.items() if _is_row(_classes(it, keys), figure, counted)]
    orders = [
        _order(
            [it[at] for it in kept],
            [figures[it]["estimate"] for it in kept],
            columns.places(column) if column else {},
        )
        for at, (_, column) in enumerate(chosen)
    ]
    kept.sort(key=lambda values: [order[it] for order, it in zip(orders, values, strict=True)])
    rows: list[dict[str, Any]] = [
        dict(with_share(figures[it], wholes.get(it[:-1], cells[it])[measure])) for it in kept
    ]
    if not keys and rows[0]["share"]:
        rows[0]["share_low"] = 1.0  # the whole is all of itself, whatever its size
    arrays = [_key_column([it[at] for it in kept]) for at in range(len(keys))]
    arrays += [
        pa.array([it[name] for it in rows], pa.int64() if name == "seen" else pa.float64())
        for name in ("seen", *_FIGURES)
    ]
    return pa.table(arrays, [*titles, "seen", *_FIGURES])


def _key_column(values: Sequence[Any]) -> pa.Array:
    try:
        return pa.array(values)
    except OverflowError:  # a whole number of over 63 bits, such as a hash
        return pa.array([None if value is None else str(value) for value in values])


def _classes(values: Values, keys: Sequence[Key]) -> Values:
    return tuple(it for it, key in zip(values, keys, strict=True) if key.on_visit)


def _is_row(classes: Values, figure: Estimate, counted: Collection[Values]) -> bool:
    """A cell with nothing in it is shown if it may hold something, and its classes are real ones found elsewhere."""
    if not classes or figure["estimate"]:
        return True
    return bool(figure["high"]) and classes in counted and None not in classes


def _order(values: Sequence[Any], amounts: Sequence[float], places: dict[str, int]) -> dict[Any, int]:
    """Numbers and dates by their value, and texts by their size. No value comes last."""
    totals = dict.fromkeys(values, 0.0)
    for value, amount in zip(values, amounts, strict=True):
        totals[value] += amount
    known = sorted(it for it in totals if it is not None)
    if all(isinstance(it, str) for it in known):
        known.sort(key=lambda it: places.get(it, len(places)) if places else -round(totals[it], 6))
    return {value: place for place, value in enumerate([*known, None])}
