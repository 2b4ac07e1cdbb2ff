"""`estimate`: any table of a survey, by its own columns or by those of a table that a user joins to it."""

from collections.abc import Collection, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from duckdb import DuckDBPyConnection

from webcensus.errors import InputError
from webcensus.estimate.cells.estimator import answer
from webcensus.estimate.cells.questions import Population, Question
from webcensus.estimate.cells.sums import Values
from webcensus.estimate.columns import Axis
from webcensus.estimate.intervals import FIGURE_KEYS, Figure
from webcensus.estimate.measures import Measure
from webcensus.names.clean import registrable_domain
from webcensus.names.lists import Entry, read_keyed
from webcensus.progress import log
from webcensus.store.database import identifier, scalar, sql_words, warn_of_spellings
from webcensus.store.tables import TEXT, TEXTS, Table, schema
from webcensus.www import NAMES_ITS_DOMAIN

MOST_KEYS = 6
_FIGURES = {name: pa.int64() if name == "seen" else pa.float64() for name in FIGURE_KEYS}


def cross_table(
    db: DuckDBPyConnection, population: Population, axes: Sequence[Axis], measure: Measure
) -> dict[Values, Figure]:
    """Its rows in order, by their keys as text."""
    if len(axes) > MOST_KEYS:
        raise InputError(f"--by can be given {MOST_KEYS} times at most")
    question = Question(population, tuple(axis.key for axis in axes), (measure,), with_empty=True)
    figures = {keys: cell[measure] for keys, cell in answer(db, [question])[question].items()}
    found = {_classes(keys, axes) for keys, figure in figures.items() if figure["estimate"]}
    rows = {keys: figure for keys, figure in figures.items() if _is_row(_classes(keys, axes), figure, found)}
    orders = [_order(db, axis, place, rows) for place, axis in enumerate(axes)]

    def position(keys: Values) -> list[int]:
        return [order[key] for order, key in zip(orders, keys, strict=True)]

    return {keys: rows[keys] for keys in sorted(rows, key=position)}


def arrow_table(
    db: DuckDBPyConnection, population: Population, axes: Sequence[Axis], measure: Measure
) -> pa.Table:
    """`cross_table`, with each key in its own type."""
    titles = [*(axis.title for axis in axes), *_FIGURES]
    for title in titles:
        if titles.count(title) > 1:
            raise InputError(
                f"the table would have two columns called {title!r}: give one another name with AS"
            )
    rows: Mapping[Values, Mapping[str, Any]] = cross_table(db, population, axes, measure)
    arrays = []
    for place, axis in enumerate(axes):
        texts = [keys[place] for keys in rows]
        values = _typed(db, axis, texts)
        try:
            arrays.append(pa.array([values[text] for text in texts]))
        except OverflowError:  # a whole number of over 63 bits, such as a hash
            arrays.append(pa.array(texts))
    arrays += [pa.array([figure[name] for figure in rows.values()], kind) for name, kind in _FIGURES.items()]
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


# A user's table beside `hosts`. Its rows are keyed by name, or by registered domain.

_ROWS = Table("joined_rows", schema(host=TEXT, domain=TEXT, place=pa.int64(), cells=TEXTS))
_BATCH = 65_536


class KeyedTable(NamedTuple):
    """A file, and where in it the names are, if that is not evident."""

    path: Path
    column: str | None = None
    sheet: str | None = None


class Joined(NamedTuple):
    source: str
    columns: Sequence[str]
    keys: int
    matched: int


def join(db: DuckDBPyConnection, source: str, table: KeyedTable) -> Joined:
    """A row for a domain, or for its `www.`, holds for each of its names that has no row of its own."""
    path = table.path
    titles, invalid = _load(db, table)
    columns = sql_words(titles, db.sql(f"FROM {source}").columns, "joined")
    places = range(1, len(columns) + 1)
    cells = ", ".join(f"arg_min(cells[{at}], place) AS cell_{at}" for at in places)
    differ = " OR ".join(f"min(cells[{at}]) <> max(cells[{at}])" for at in places)
    db.execute(f"""
        CREATE TABLE joined AS SELECT host, domain, {cells}, {differ} AS differ FROM {_ROWS.name} GROUP BY ALL;
        DROP TABLE {_ROWS.name};
        CREATE VIEW joined_domains AS
        FROM joined WHERE {NAMES_ITS_DOMAIN} AND (host = domain OR domain NOT IN (SELECT host FROM joined));
    """)
    matched = scalar(
        db,
        f"""SELECT count(*) FROM joined WHERE CASE WHEN {NAMES_ITS_DOMAIN}
            THEN domain IN (SELECT domain FROM {source}) ELSE host IN (SELECT host FROM {source}) END""",
    )
    [(keys, differing)] = db.execute("SELECT count(*), count_if(differ) FROM joined").fetchall()
    if not matched:
        raise InputError(f"{path}: none of its {keys:,} names is in the survey")
    if invalid:
        log.warning(f"{path}: {invalid:,} rows have no valid name, and were left out")
    if differing:
        log.warning(
            f"{path}: {differing:,} names have rows that disagree, and keep the first value of each column"
        )
    for at, title in zip(places, titles, strict=True):
        warn_of_spellings(db, "joined", f"cell_{at}", title)
    values = ", ".join(
        f"if(own.host NOTNULL, own.cell_{at}, shared.cell_{at}) AS {identifier(name)}"
        for at, name in zip(places, columns, strict=True)
    )
    select = f"""
        SELECT listed.*, {values} FROM (FROM {source}) AS listed
        LEFT JOIN joined_domains AS shared ON shared.domain = listed.domain
        LEFT JOIN (FROM joined WHERE host <> domain) AS own ON own.host = listed.host
    """
    return Joined(f"({select})", columns, keys, matched)


def _load(db: DuckDBPyConnection, table: KeyedTable) -> tuple[list[str], int]:
    """It gives the titles of the other columns, and the number of invalid rows."""
    titles: list[str] = []
    invalid = 0
    db.from_arrow(_ROWS.batch([])).create(_ROWS.name)
    records = enumerate(read_keyed(table.path, titles.extend, table.column, table.sheet))
    while chunk := list(islice(records, _BATCH)):
        rows = [
            (entry.name, registrable_domain(entry.name), place, entry.kept)
            for place, entry in chunk
            if isinstance(entry, Entry)
        ]
        db.from_arrow(_ROWS.batch(rows)).insert_into(_ROWS.name)
        invalid += len(chunk) - len(rows)
    return titles, invalid
