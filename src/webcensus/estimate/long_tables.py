"""`estimate`: one question put to one survey or to several, whose answers make one long table."""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import pyarrow as pa
from duckdb import DuckDBPyConnection

from webcensus.estimate.cells.questions import Key, Population
from webcensus.estimate.cells.sums import Values
from webcensus.estimate.columns import Axis, Columns, parse
from webcensus.estimate.compare.conditions import CATEGORY, Compared, differences, unlike_facts
from webcensus.estimate.cross_tables import arrow_table, in_order, rows_and_whole
from webcensus.estimate.intervals import Figure
from webcensus.estimate.joins import JoinNote, Joins, warn_of_untold
from webcensus.estimate.measures import Measure
from webcensus.estimate.surveys import columns_of, second_look
from webcensus.estimate.totals import summed
from webcensus.facts.core.declaration import Declaration
from webcensus.progress import log
from webcensus.store.folder import Folder

DATE = "date"


class Asked(NamedTuple):
    by: Sequence[str]
    where: Sequence[str]
    measure: Measure
    sum: str | None = None

    @property
    def expressions(self) -> list[str]:
        return [*self.by, *self.where, *filter(None, [self.sum])]


class Estimated(NamedTuple):
    rows: pa.Table
    joins: list[JoinNote]
    """Of the newest survey."""
    whole: Figure | None
    """The figure with no keys, where there is one survey."""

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


def long_table(
    db: DuckDBPyConnection,
    folders: Sequence[Folder],
    asked: Asked,
    joins: Joins,
    *,
    dated: bool,
    facts: Sequence[Declaration] = (),
) -> Estimated:
    """`folders` are in order of date, which is the first key if `dated`. `facts` are those of an unfinished one."""
    months = _months(db, folders, asked, joins, facts)
    if not any(DATE in month.columns.names for month in months):  # a list may have a column of that name
        by = [text for text in asked.by if parse(db, text).column != DATE]
        dated, asked = dated or len(by) < len(asked.by), asked._replace(by=by)
    used = [name for text in asked.expressions for name in parse(db, text).columns]
    used = [name for name in dict.fromkeys(used) if any(name in month.columns.names for month in months)]

    together = months[-1].columns
    if months[1:]:
        months = _with_columns(months, used)
        _warn_of_breaks(db, months, used, asked.measure)
        # The keys are read from all the surveys at once, so that a column has one type and one set of bands.
        union = " UNION ALL BY NAME ".join(f"FROM {month.columns.source}" for month in reversed(months))
        together = months[-1].columns.widened(f"({union})", [], [])
    axes = [together.axis(text) for text in asked.by]
    scope = together.population(where=asked.where).scope
    populations = []
    for month in months:
        warn_of_untold(db, month.columns, used)
        population = replace(month.columns.population(), scope=scope)
        if asked.sum is not None:
            population = summed(db, together, population, asked.sum, asked.measure)
        populations.append(population)

    if dated:
        table = _by_date(db, [month.date for month in months], populations, axes, asked)
        return Estimated(table, months[-1].joins, None)
    rows, whole = rows_and_whole(db, populations[0], axes, asked.measure)
    table = arrow_table(db, axes, in_order(db, axes, rows), is_sum=bool(asked.sum))
    return Estimated(table, months[0].joins, whole)


def _months(
    db: DuckDBPyConnection,
    folders: Sequence[Folder],
    asked: Asked,
    joins: Joins,
    facts: Sequence[Declaration],
) -> list[_Month]:
    look = None
    if folders[1:]:
        looks = list(map(second_look, folders))
        look = looks[-1]
        if look.is_audited or look.labels:
            log.warning(f"The audit of {look.date} applies to all these surveys, so that it makes no trend.")
        elif any(other.is_audited or other.labels for other in looks):
            log.warning(
                f"The survey of {look.date} has no audit, so those of the earlier ones are set aside."
            )
    months = []
    for folder in folders:
        columns = columns_of(db, folder, look, asked=asked.expressions, facts=facts)
        wider = joins.widen(columns, folder.manifest, per_domain=asked.measure.counting.per_domain)
        months.append(_Month(folder, *wider))
    return months


def _with_columns(months: list[_Month], used: Sequence[str]) -> list[_Month]:
    """Those that have the `used` columns. A kept column is another than a fact's of the same name."""

    def meaning(month: _Month, name: str) -> str | None:
        if name not in month.columns.names or not (column := month.columns.dimension(name)).is_recorded:
            return None
        return column.fact.name if column.fact else "no fact"

    complete = [month for month in months if all(meaning(month, name) is not None for name in used)]
    if not complete:
        return months[-1:]  # which refuses the question, and says what it lacks
    kept = []
    for month in months:
        if lacking := [name for name in used if meaning(month, name) != meaning(complete[-1], name)]:
            log.warning(f"The survey of {month.date} has not recorded {lacking[0]}, so it has no rows.")
        else:
            kept.append(month)
    return kept


def _warn_of_breaks(
    db: DuckDBPyConnection, months: Sequence[_Month], used: Sequence[str], measure: Measure
) -> None:
    if not months[1:]:
        return
    facts = {column.fact.name for column in map(months[-1].columns.dimension, used) if column.fact}
    if measure is Measure.CONTENT_SITES or "use" in facts:
        facts.add(CATEGORY)
    for old, new in pairwise(months):
        if old.date == new.date:
            log.warning(
                f"{old.folder.path} and {new.folder.path} have one date. Their rows come in that order."
            )
        before, after = (Compared.of(month.folder) for month in (old, new))
        unlike = unlike_facts(before, after)
        causes = [
            difference["what"]
            for difference in differences(db, before, after)
            if difference not in unlike.values() and {"sites", *used}.intersection(difference["tables"])
        ]
        causes += [f"the rules of the fact {name}" for name in unlike if name in facts]
        if causes:
            log.warning(
                f"The trend breaks between {old.date} and {new.date}: the surveys differ in {', '.join(causes)}. "
                "A change across the break may be one of method, and not of the web."
            )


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
