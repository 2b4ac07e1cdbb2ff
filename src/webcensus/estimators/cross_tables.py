"""`estimate`: any table of one survey or of several, with its rows in order."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import pyarrow as pa
from duckdb import DuckDBPyConnection

from webcensus.errors import InputError
from webcensus.estimators.cells.arrays import Values
from webcensus.estimators.cells.estimator import answer
from webcensus.estimators.cells.questions import Key, Population, Question
from webcensus.estimators.columns import Axis, Columns, parse
from webcensus.estimators.compare.conditions import Breaks, Compared, differences, unlike_facts
from webcensus.estimators.deep.units import DeepSurvey, judged_alike
from webcensus.estimators.dimensions import Dimension
from webcensus.estimators.intervals import FIGURE_KEYS, Figure
from webcensus.estimators.joins import JoinNote, Joins, warn_of_untold
from webcensus.estimators.measures import Measure
from webcensus.estimators.surveys import columns_of, renderings_set_aside, second_look
from webcensus.estimators.totals import summed
from webcensus.facts.core.declaration import Declaration
from webcensus.progress import log
from webcensus.store.folder import Folder
from webcensus.store.kept_rules import labels_beyond_rules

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


DATE = "date"
Warn = Callable[[str], object]


class Asked(NamedTuple):
    by: Sequence[str]
    where: Sequence[str]
    measure: Measure
    sum: str | None = None
    domain: str | None = None
    smallest_group: int = 1

    @property
    def expressions(self) -> list[str]:
        return [*self.by, *self.where, *filter(None, [self.sum])]


class Estimated(NamedTuple):
    rows: pa.Table
    joins: list[JoinNote]
    """Of the newest survey."""
    whole: Figure | None
    """The figure with no keys, where there is one survey."""
    kept: Sequence[str]
    """The columns of the user's own that were asked for. One may share its name with a fact."""
    surveys: Sequence[Folder] = ()
    """Of several, those that have recorded what is asked."""
    breaks: Sequence[str] = ()
    """The dates of the surveys that read what is asked otherwise than the one before."""

    @property
    def table(self) -> pa.Table:
        """With the notes of the joins in its schema."""
        if not self.joins:
            return self.rows
        first = self.joins[0]
        about = {
            "join_columns": ", ".join(first["columns"]),
            "join_keys": str(first["keys"]),
            "join_matched": str(first["matched"]),
            "joins": json.dumps(self.joins),
        }
        return self.rows.replace_schema_metadata(about)


class _Month(NamedTuple):
    folder: Folder
    columns: Columns
    joins: list[JoinNote]

    @property
    def date(self) -> str:
        return self.folder.manifest.date

    def origin_of(self, name: str) -> str | None:
        """The fact that gives a column, or else its own name. None where the survey has not recorded it."""
        for fact in self.columns.facts:
            if name in (column.name.lower() for column in fact.columns):
                return f"fact {fact.name}" if fact.version else None
        return name if name in self.columns.names else None


def long_table(
    db: DuckDBPyConnection,
    folders: Sequence[Folder],
    asked: Asked,
    joins: Joins,
    *,
    dated: bool,
    facts: Sequence[Declaration] = (),
    warn: Warn = log.warning,
) -> Estimated:
    """`folders` are in order of date, which is the first key if `dated`. `facts` are those of an unfinished one."""
    months = _months(db, folders, asked, joins, facts, warn)
    if not any(DATE in month.columns.names for month in months):  # a list may have a column of that name
        by = [text for text in asked.by if parse(db, text).column != DATE]
        dated, asked = dated or len(by) < len(asked.by), asked._replace(by=by)
    used = [name for text in asked.expressions for name in parse(db, text).columns]
    used = [name for name in dict.fromkeys(used) if any(month.origin_of(name) for month in months)]
    months = _that_can_answer(months, used, asked.measure, warn)
    together = months[-1].columns
    if months[1:]:
        together = together.together_with([month.columns for month in months[:-1]])
    axes = [together.axis(text) for text in asked.by]
    scope = together.population(asked.domain, asked.where).scope
    populations = [replace(month.columns.population(), scope=scope) for month in months]
    if asked.sum is not None:
        populations = [summed(db, together, each, asked.sum, asked.measure) for each in populations]
    if asked.measure.counting.is_deep:
        surveys, warnings = judged_alike([DeepSurvey(month.folder) for month in months])
        populations = [replace(each, deep=deep) for each, deep in zip(populations, surveys, strict=True)]
        for warning in warnings:
            warn(warning)
    warn_of_untold(db, together, used)
    broken = _breaks(db, months, [together.dimension(name) for name in used], asked.measure, warn)
    kept = [name for name in used if together.dimension(name).is_kept]

    if dated:
        table = _by_date(db, [month.date for month in months], populations, axes, asked)
        return Estimated(table, months[-1].joins, None, kept, [month.folder for month in months], broken)
    rows, whole = rows_and_whole(db, populations[0], axes, asked.measure)
    table = arrow_table(db, axes, in_order(db, axes, rows), is_sum=bool(asked.sum))
    return Estimated(table, months[0].joins, whole, kept)


def _months(
    db: DuckDBPyConnection,
    folders: Sequence[Folder],
    asked: Asked,
    joins: Joins,
    facts: Sequence[Declaration],
    warn: Warn,
) -> list[_Month]:
    look = None
    if folders[1:]:
        looks = list(map(second_look, folders))
        look = looks[-1]
        if look.is_audited or look.labels:
            warn(f"The audit of {look.date} applies to all these surveys, so that it makes no trend.")
        elif any(
            other.is_audited or (other.labels and labels_beyond_rules(folder))
            for other, folder in zip(looks, folders, strict=True)
        ):
            warn(f"The survey of {look.date} has no audit, so those of the earlier ones are set aside.")
    if not facts and joins.has_categories_in(asked.expressions):
        look = look or second_look(folders[-1])
        if look.is_audited:  # its rates would move sites in one survey alone, which looks like a change
            warn("The audit's sample is set aside, so that the joined survey's pages are judged alike.")
            look = replace(look, sample=None)
    if not facts and (beside := [*folders, *joins.surveys_in(asked.expressions)])[1:]:
        look = (look or second_look(folders[-1])).for_other_surveys
        for warning in renderings_set_aside(beside):
            warn(warning)
    months = []
    for folder in folders:
        columns = columns_of(
            db, folder, look, asked=asked.expressions, smallest_group=asked.smallest_group, facts=facts
        )
        wider = joins.widen(columns, folder.manifest, per_domain=asked.measure.counting.per_domain)
        months.append(_Month(folder, *wider))
    return months


def _that_can_answer(months: list[_Month], used: Sequence[str], measure: Measure, warn: Warn) -> list[_Month]:
    """A kept column is another than a fact's of the same name, so the newest survey says which is meant."""

    def recorded(month: _Month) -> dict[str, object]:
        origins: dict[str, object] = {name: month.origin_of(name) for name in used}
        if measure.counting.is_deep:
            origins["the deep web"] = DeepSurvey(month.folder).is_finished
        return origins

    complete = [origins for origins in map(recorded, months) if all(origins.values())]
    if not complete:
        return months[-1:]  # which refuses the question, and says what it lacks
    kept = []
    for month in months:
        if lacking := [name for name, origin in recorded(month).items() if origin != complete[-1][name]]:
            warn(f"The survey of {month.date} has not recorded {lacking[0]}, so it has no rows.")
        else:
            kept.append(month)
    return kept


def _breaks(
    db: DuckDBPyConnection, months: Sequence[_Month], used: Sequence[Dimension], measure: Measure, warn: Warn
) -> list[str]:
    """It warns of every difference, and gives the dates at which the rules for these figures changed."""
    dates = []
    tables = {"deep" if measure.counting.is_deep else "sites", *(column.column for column in used)}
    for old, new in pairwise(months):
        if old.date == new.date:
            warn(f"{old.folder.path} and {new.folder.path} have one date. Their rows come in that order.")
        before, after = (Compared.of(month.folder) for month in (old, new))
        of_facts, breaks = unlike_facts(db, before, after).values(), Breaks(db, before, after)
        causes = [
            difference["what"]
            for difference in differences(db, before, after)
            if difference not in of_facts and tables.intersection(difference["tables"])
        ]
        unlike = [f"how they read {column.column}" for column in used if breaks.breaks_column(column)]
        if breaks.breaks_measure(measure):
            unlike.append(f"how they tell {measure}")
        if unlike:
            dates.append(new.date)
        if causes := causes + unlike:
            warn(
                f"The trend breaks between {old.date} and {new.date}: the surveys differ in {', '.join(causes)}. "
                "A change across the break may be one of method, and not of the web."
            )
    return dates


def _by_date(
    db: DuckDBPyConnection,
    dates: Sequence[str],
    populations: Sequence[Population],
    axes: Sequence[Axis],
    asked: Asked,
) -> pa.Table:
    """Each survey has every row that any has, so that a class which comes or goes has its 0."""
    tables = [rows_and_whole(db, population, axes, asked.measure)[0] for population in populations]
    every_row = tuple(dict.fromkeys(keys for table in tables for keys in table))
    rows: dict[Values, Figure] = {}
    for place, (population, table) in enumerate(zip(populations, tables, strict=True)):
        if len(table) < len(every_row):
            table, _ = rows_and_whole(db, population, axes, asked.measure, every_row)
        rows |= {(str(place), *keys): figure for keys, figure in table.items()}
    # Two surveys may have one date, so rows go by their survey's place until they are in order.
    axes = [Axis(DATE, Key(DATE), "INTEGER", {}), *axes]
    long = arrow_table(db, axes, in_order(db, axes, rows), is_sum=bool(asked.sum))
    return long.set_column(0, DATE, pa.array(dates).take(long[DATE].cast(pa.int64())))
