"""`estimate`: any table of a survey, with its rows in order."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pyarrow as pa
from duckdb import DuckDBPyConnection

from webcensus.errors import InputError
from webcensus.estimators.cells.estimator import answer
from webcensus.estimators.cells.questions import Population, Question
from webcensus.estimators.cells.splits import Values
from webcensus.estimators.columns import Axis
from webcensus.estimators.intervals import FIGURE_KEYS, Figure
from webcensus.estimators.measures import Measure

MOST_KEYS = 6


Rows = dict[Values, Figure]
"""By their keys as text."""


def cross_table(
    db: DuckDBPyConnection, population: Population, axes: Sequence[Axis], measure: Measure
) -> Rows:
    return in_order(db, axes, rows_and_whole(db, population, axes, measure)[0])


def rows_and_whole(
    db: DuckDBPyConnection,
    population: Population,
    axes: Sequence[Axis],
    measure: Measure,
    also: Collection[Values] = (),
) -> tuple[Rows, Figure]:
    """The rows in any order, and the figure with no keys. Those of `also` are there even if they hold nothing."""
    if len(axes) > MOST_KEYS:
        raise InputError(f"--by can be given {MOST_KEYS} times at most")
    population = population.within(axis.key for axis in axes)
    question = Question(
        population, tuple(axis.key for axis in axes), (measure,), with_empty=True, also=tuple(also)
    )
    of_whole = Question(population, (), (measure,))
    answers = answer(db, [question, of_whole])
    figures = {keys: cell[measure] for keys, cell in answers[question].items()}
    found = {_classes(keys, axes) for keys, figure in figures.items() if figure["estimate"]}
    rows = {keys: figure for keys, figure in figures.items() if _is_row(_classes(keys, axes), figure, found)}
    return rows | {keys: figures[keys] for keys in also}, answers[of_whole][()][measure]


def in_order(db: DuckDBPyConnection, axes: Sequence[Axis], rows: Rows) -> Rows:
    orders = [_order(db, axis, place, rows) for place, axis in enumerate(axes)]

    def position(keys: Values) -> list[int]:
        return [order[key] for order, key in zip(orders, keys, strict=True)]

    return {keys: rows[keys] for keys in sorted(rows, key=position)}


def arrow_table(
    db: DuckDBPyConnection,
    axes: Sequence[Axis],
    rows: Mapping[Values, Mapping[str, Any]],
    *,
    is_sum: bool = False,
) -> pa.Table:
    """With each key in its own type."""
    flags = ["rough"] if any("rough" in figure for figure in rows.values()) else []
    titles = [*(axis.title for axis in axes), *FIGURE_KEYS, *flags]
    for title in titles:
        if titles.count(title) > 1:
            raise InputError(
                f"the table would have two columns called {title!r}: give one another name with AS"
            )
    arrays = []
    for place, axis in enumerate(axes):
        texts = [keys[place] for keys in rows]
        values = _typed(db, axis, texts)
        try:
            arrays.append(pa.array([values[text] for text in texts]))
        except OverflowError:  # a whole number of over 63 bits, such as a hash
            arrays.append(pa.array(texts))
    for name in FIGURE_KEYS:
        kind = pa.int64() if name == "seen" and not is_sum else pa.float64()
        arrays.append(pa.array([figure[name] for figure in rows.values()], kind))
    arrays += [pa.array([figure[name] for figure in rows.values()]) for name in flags]
    return pa.table(arrays, titles)


def _classes(keys: Values, axes: Sequence[Axis]) -> Values:
    return tuple(key for key, axis in zip(keys, axes, strict=True) if axis.key.on_visit)


def _is_row(classes: Values, figure: Figure, found: Collection[Values]) -> bool:
    """A cell with nothing in it is shown if it may hold something, and its classes are real ones found elsewhere."""
    if not classes or figure["estimate"]:
        return True
    return bool(figure["high"]) and classes in found and None not in classes


def _order(
    db: DuckDBPyConnection, axis: Axis, place: int, rows: Mapping[Values, Figure]
) -> dict[str | None, int]:
    """Numbers and dates by their value, and texts by their size. No value comes last."""
    sizes = dict.fromkeys((keys[place] for keys in rows), 0.0)
    for keys, figure in rows.items():
        sizes[keys[place]] += figure["estimate"]
    texts = sorted(text for text in sizes if text is not None)
    if axis.type != "VARCHAR":
        texts.sort(key=_typed(db, axis, texts).__getitem__)
    elif axis.places:
        texts.sort(key=lambda text: axis.places.get(text, len(axis.places)))
    else:
        texts.sort(key=lambda text: -round(sizes[text], 6))
    return {text: position for position, text in enumerate([*texts, None])}


def _typed(db: DuckDBPyConnection, axis: Axis, texts: Collection[str | None]) -> dict[str | None, Any]:
    if axis.type == "VARCHAR":
        return {text: text for text in texts}
    distinct = pa.table({"key": pa.array(set(texts), pa.string())})
    return dict(db.from_arrow(distinct).project(f"key, key::{axis.type}").fetchall())
