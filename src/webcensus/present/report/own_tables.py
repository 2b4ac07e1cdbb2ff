"""The figures of a publisher's own table, which are those of `estimate`, and its trend."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from webcensus.errors import InputError
from webcensus.estimators.columns import parse
from webcensus.estimators.cross_tables import DATE, Asked, Estimated, long_table
from webcensus.estimators.intervals import Figure
from webcensus.estimators.joins import Joins
from webcensus.present.report.options import OwnTable
from webcensus.store.damage import damage_named
from webcensus.store.database import users_expressions
from webcensus.store.folder import Folder


class OwnFigures(NamedTuple):
    asked: OwnTable
    date: str
    """That of the newest survey which can answer it."""
    by: list[tuple[str, str | None]]
    """Each key's title in the rows, and the column that it is, if it is nothing more."""
    kept: Sequence[str]
    rows: list[dict[str, Any]]
    whole: Figure | None
    trend: list[dict[str, Any]]
    """The rows of all surveys that can answer it, each with its `date`. Empty if only one can."""
    breaks: Sequence[str]


class Unanswered(NamedTuple):
    title: str
    cause: str


def own_figures(
    folders: Sequence[Folder], table: OwnTable, domain: str | None, where: Sequence[str], smallest_group: int
) -> OwnFigures | Unanswered:
    """`domain` and `where` narrow the whole report."""
    asked = Asked(table.by, [*where, *table.where], table.count, table.sum, domain, smallest_group)
    try:
        with damage_named(folders[-1]), users_expressions(asked.expressions), folders[-1].connect() as db:
            joins = Joins(db, table.join)
            by = [(key.text, key.column) for key in (parse(db, text) for text in table.by)]
            if any(DATE in key for key in by):
                raise InputError(f"its trend is by {DATE}: leave that out of `by`, or give it another name")

            def estimated(*months: Folder) -> Estimated:
                # The report says itself in what its surveys differ.
                return long_table(db, months, asked, joins, dated=len(months) > 1, warn=lambda _: None)

            months, over_time = _that_answer(folders, estimated)
            found = estimated(months[-1]) if over_time.surveys else over_time
    except InputError as error:
        return Unanswered(table.title, str(error))
    trend = over_time.rows.to_pylist() if months[1:] else []
    date = months[-1].manifest.date
    return OwnFigures(
        table, date, by, found.kept, found.rows.to_pylist(), found.whole, trend, over_time.breaks
    )


def _that_answer(
    folders: Sequence[Folder], estimated: Callable[..., Estimated]
) -> tuple[Sequence[Folder], Estimated]:
    """With their answer. A survey may lack a column, or the answers to a question of one's own."""
    with suppress(InputError):
        found = estimated(*folders)
        return found.surveys or folders, found
    able = []
    for folder in folders:
        with suppress(InputError):
            estimated(folder)
            able.append(folder)
    months = able or folders[-1:]  # which refuses the question, and says why
    return months, estimated(*months)
