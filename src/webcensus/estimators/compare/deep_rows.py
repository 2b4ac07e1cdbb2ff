"""The rows of a comparison's tables that count the deep web, which has a sample of its own."""

from typing import cast

from duckdb import DuckDBPyConnection

from webcensus.errors import InputError
from webcensus.estimators.cells.questions import Key
from webcensus.estimators.compare.change import ChangeRow, tidy
from webcensus.estimators.compare.rows import alone_in
from webcensus.estimators.compare.sides import WHOLE, Side, Table, questions_for
from webcensus.estimators.deep.cells import COUNTED
from webcensus.estimators.deep.change import TwoTables, why_not_compared
from webcensus.estimators.deep.placing import Placing
from webcensus.estimators.deep.tables import DeepTable
from webcensus.estimators.deep.units import judged_alike


class DeepRows:
    def __init__(self, db: DuckDBPyConnection, old: Side, new: Side, *, same_draw: bool) -> None:
        surveys = [side.population.deep for side in (old, new) if side.population.deep]
        if not any(survey.is_finished for survey in surveys):
            raise InputError("neither survey has a finished deep-web survey: run `webcensus deep` on both")
        if reason := why_not_compared(*surveys):
            raise InputError(reason)
        self._db = db
        self._sides = old, new
        self._surveys, _ = judged_alike(surveys)
        self._alone = alone_in(db, old, new, "host") if same_draw else [None, None]

    def of(self, table: Table) -> list[ChangeRow]:
        old, new = (self._table(table, place) for place in (0, 1))
        both = TwoTables(old, new)
        wholes = TwoTables(*(self._table(table.whole, place) for place in (0, 1)))
        removed, added = (only and self._table(table, place, only) for place, only in enumerate(self._alone))
        rows = []
        for keys in dict.fromkeys(
            keys for each in (old, new) for keys in each.placing.cells(with_empty=False)
        ):
            moved = both.count_change(keys)
            if moved["old"] or moved["new"] or table.name == WHOLE:
                gained, lost = (part.estimate(keys)["estimate"] if part else 0.0 for part in (added, removed))
                of_list = {
                    "on_both_lists": tidy(moved["change"] - gained + lost),
                    "from_list": tidy(gained - lost),
                }
                row = {"key": "".join(keys), **moved, **of_list, "share": both.share_change(keys, wholes)}
                rows.append(cast(ChangeRow, row))
        return rows

    def _table(self, table: Table, place: int, only: Key | None = None) -> DeepTable:
        question = questions_for(self._sides[place], [table], only)[table]
        survey = self._surveys[place]
        placing = Placing(self._db, question.population, question.by, survey.units)
        return DeepTable(placing, COUNTED[table.measure], audited=survey.is_audited)
