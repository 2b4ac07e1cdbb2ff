"""The evidence for each row of a comparison's tables: its two figures, and all that their difference may be off by."""

import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from enum import StrEnum
from typing import TypeVar, cast

from duckdb import DuckDBPyConnection

from webcensus.errors import InputError
from webcensus.estimators.cells.arrays import Pile, Values
from webcensus.estimators.cells.estimator import answer, misjudged
from webcensus.estimators.cells.questions import Key, Question
from webcensus.estimators.compare.change import ChangeRow, Margins, Sampling, TwoCounts, tidy
from webcensus.estimators.compare.pairs import PAIRED_COLUMNS, Pairs
from webcensus.estimators.compare.sampling import Draws
from webcensus.estimators.compare.sides import (
    BOTH,
    NEW,
    OLD,
    WHOLE,
    Side,
    Sides,
    Table,
    questions_for,
)
from webcensus.estimators.deep.change import TwoTables, why_not_compared
from webcensus.estimators.deep.placing import Placing
from webcensus.estimators.deep.tables import COUNTED, DeepTable
from webcensus.estimators.deep.units import judged_alike
from webcensus.estimators.intervals import NOTHING, Estimate, without_share
from webcensus.estimators.measures import Measure
from webcensus.estimators.misjudged import Classifier
from webcensus.estimators.sample import IS_DRAWN
from webcensus.store.database import held
from webcensus.store.hosts import column_of
from webcensus.store.tables import STRATUM

_Value = TypeVar("_Value")
# A sample that should show two or three changes shows none in one run of ten, so one missed name is too few.
_MISSED = 2


class Samples(StrEnum):
    CENSUS = "census"
    PAIRED = "paired"
    INDEPENDENT = "independent"


class Rows:
    """Those of the tables of one unit."""

    def __init__(self, db: DuckDBPyConnection, sides: Sides, *, same_seed: bool, same_draw: bool) -> None:
        """Without `same_draw`, the surveys have different samples of their lists, and no name counts as added."""
        self._db = db
        self._sides = sides
        with ExitStack() as cleanup:
            self._draws = Draws(db, sides, cleanup)
            in_reach = Pile(self._draws.slicing, "unit", others=PAIRED_COLUMNS)
            for n in BOTH:
                for names in sides.read(db, n, self._draws.names // 2):
                    self._draws.add(names)
                    in_reach.add(names.where(names["in_group"] | names["no_group"]))
            self.samples = Samples.PAIRED if any(self._draws.is_sampled) else Samples.CENSUS
            if all(self._draws.is_sampled) and not same_seed:
                self.samples = Samples.INDEPENDENT
            self.pairs = Pairs(sides, in_reach, are_independent=self.samples is Samples.INDEPENDENT)
            self._sampling = self._draws.sampling(same_seed=same_seed)
        both = sides.old, sides.new
        self._figures = list(map(self._answers, both))
        alone = alone_in(db, *both, "domain" if sides.per_domain else "host") if same_draw else (None, None)
        self._alone = [
            self._alone_in(side, only) if only else {} for side, only in zip(both, alone, strict=True)
        ]
        self._misjudged = self._misjudged_in(both, same_draw=same_draw)

    def of(self, table: Table) -> dict[str, TwoCounts]:
        """By each value that either survey has."""
        hidden = self.pairs.hidden(table)
        numbers = self._draws.unseen_numbers(table) if table.is_summed else {}
        olds, news = (figures[table] for figures in self._figures)
        absent = self._absent(table)
        rows = {}
        for key in {**olds, **news}:
            old, new = olds.get(key, absent), news.get(key, absent)
            if not (old["estimate"] or new["estimate"] or table.name == WHOLE):
                continue
            sampling = self._sampling[table, key]
            weight = self._weight(table, old["estimate"] + new["estimate"], sampling)
            if table.is_summed and weight:
                mean, largest = numbers.get(WHOLE if self._sides.is_class(table.name) else key, (0.0, 0.0))
                weight = max(weight * mean, largest)
            removed, added = (alone.get(table, {}).get(key, NOTHING)["estimate"] for alone in self._alone)
            before, after = (Margins(*part.get(table, {}).get(key, ())) for part in self._misjudged)
            rows[key] = TwoCounts(
                old=old,
                new=new,
                old_hidden=hidden[OLD, key] + hidden[OLD, None],
                new_hidden=hidden[NEW, key] + hidden[NEW, None],
                sampling=sampling,
                weight=weight,
                misjudged=Margins(
                    math.hypot(after.below, before.above), math.hypot(after.above, before.below)
                ),
                leanings=(0.0, 0.0)
                if self._has_known_addresses(table)
                else _leanings(table.measure, old, new, sampling),
                from_list=added - removed,
            )
        return rows

    def _absent(self, table: Table) -> Estimate:
        """The figure of a row that one survey lacks. A sample may miss a class, and one of the list a group."""
        is_certain = not self._sides.is_class(table.name) and self._draws.list_weight == 1
        return {**without_share(NOTHING), "ci_high": 0.0 if is_certain else math.inf, "high": math.inf}

    def _has_known_addresses(self, table: Table) -> bool:
        """Whether it counts addresses, and the list says which of them each row may have."""
        is_whole_list = self._draws.list_weight == 1
        return table.measure.counting.per_address and is_whole_list and not self._sides.is_seen(table.name)

    def _weight(self, table: Table, total: float, sampling: Sampling) -> float:
        """The standard error that is added for changes which the samples missed."""
        if self._sides.is_listed(table):
            return math.sqrt(_MISSED) * self._draws.list_weight if self._draws.list_weight > 1 else 0.0
        if self.samples is Samples.CENSUS:
            return 0.0
        if self._has_known_addresses(table):
            return 1.0
        # A row that lives on crowded addresses can hide a larger change than the mean weight allows for.
        of_row = 1 + sampling.heaviness / total if total and not table.measure.counting.per_address else 1.0
        return math.sqrt(_MISSED) * max(self._draws.mean_weight, of_row)

    def _answers(self, side: Side, only: Key | None = None) -> dict[Table, Mapping[str, Estimate]]:
        questions = questions_for(side, self._sides.tables, only)
        return _by_table(questions, answer(self._db, questions.values()))

    def _alone_in(self, side: Side, is_alone: Key) -> dict[Table, Mapping[str, Estimate]]:
        """The figures of the names, or domains, that the other survey's list lacks."""
        classifier = side.population.classifier
        # Without an audit it moves no estimate, and only those are wanted.
        if classifier and not classifier.look.is_audited:
            side = replace(side, population=replace(side.population, classifier=None))
        return self._answers(side, is_alone)

    def _misjudged_in(
        self, both: Sequence[Side], *, same_draw: bool
    ) -> list[dict[Table, Mapping[str, tuple[float, float]]]]:
        """The classifier's error on the names that the other survey does not show alike. On the others it cancels.

        A name that the other did not draw is left out too: there the error is one of sampling.
        """
        found: list[dict[Table, Mapping[str, tuple[float, float]]]] = [{}, {}]
        old, new = (side.population.classifier for side in both)
        if not (old and new):
            return found
        tables = [
            [
                table
                for table, (population, by, *_) in questions_for(side, self._sides.tables).items()
                if classifier.decides(
                    " ".join([*population.terms, *(key.sql for key in by), table.measure.counting.counts])
                )
            ]
            for side, classifier in zip(both, (old, new), strict=True)
        ]
        if not any(tables):
            return found
        is_unlike = "{theirs}.drawn AND {theirs}.state <> {ours}.state"
        if same_draw:
            is_unlike += " OR {theirs}.unit ISNULL"
        sources = self._judged(both[OLD], (old, new)), self._judged(both[NEW], (new, old))
        for n, has_changed in enumerate(
            _among(self._db, "host", sources, f"{{ours}}.has_page AND ({is_unlike})")
        ):
            if has_changed and tables[n]:
                questions = questions_for(both[n], tables[n], Key(has_changed, on_visit=True))
                found[n] = _by_table(questions, misjudged(self._db, questions.values()))
        return found

    def _judged(self, side: Side, classifiers: Sequence[Classifier]) -> str:
        """A name's error counts alike in both surveys if it has one `state`: the same page, in the same rows.

        The first of the classifiers is its own survey's.
        """
        state = ["category", "structure", side.population.scope.group.sql]
        state += [key.sql for key in side.keys.values() if not key.on_visit]
        if side.number:
            state.append(side.number.sql)
        for fact, place in (("template", 0), ("use", 1), ("use", 2)):
            ours, theirs = (column_of(classifier.facts, fact, place) for classifier in classifiers)
            if ours and theirs and (fact == "template" or self._sides.per_domain):
                state.append(ours)
        if all(classifier.look.is_audited and not classifier.old_strata for classifier in classifiers):
            state.append(STRATUM)  # each is corrected by its own rates
        return f"""(
            SELECT hash(host) AS unit, category NOTNULL AS has_page, hash({", ".join(state)}) AS state,
                   {IS_DRAWN} AS drawn
            FROM {side.population.nearby}
        )"""


def alone_in(db: DuckDBPyConnection, old: Side, new: Side, unit: str) -> list[Key | None]:
    """For each survey, the condition for the names whose `unit` the other's list lacks, or None if there are none."""
    sources = [
        f"""(SELECT {"" if unit == "host" else "DISTINCT"} hash({unit}) AS unit FROM {side.population.nearby}
             WHERE ({side.population.scope.group.sql}) IS TRUE)"""
        for side in (old, new)
    ]
    return [
        Key(is_alone) if is_alone else None for is_alone in _among(db, unit, sources, "{theirs}.unit ISNULL")
    ]


def _among(db: DuckDBPyConnection, column: str, sources: Sequence[str], test: str) -> list[str | None]:
    """For each survey, the condition that a name meets a test of `ours` and `theirs`, or None if none does.

    The `sources` have the hash of `column` as `unit`, since hashes take little room.
    """
    tests = test.format(ours="old", theirs="new"), test.format(ours="new", theirs="old")
    select = f"""
        SELECT coalesce(old.unit, new.unit) AS id, {tests[OLD]} AS in_{OLD}, {tests[NEW]} AS in_{NEW}
        FROM {sources[OLD]} AS old FULL JOIN {sources[NEW]} AS new ON old.unit = new.unit WHERE in_{OLD} OR in_{NEW}
    """
    units = held(db, 0, select)
    [has_any] = db.execute(f"SELECT bool_or(in_{OLD}), bool_or(in_{NEW}) FROM {units}").fetchall()
    return [f"hash({column}) IN (SELECT id FROM {units} WHERE in_{n})" if has_any[n] else None for n in BOTH]


def _by_table(
    questions: Mapping[Table, Question], answers: Mapping[Question, Mapping[Values, Mapping[Measure, _Value]]]
) -> dict[Table, Mapping[str, _Value]]:
    return {
        table: {"".join(keys): cell[table.measure] for keys, cell in answers[question].items()}
        for table, question in questions.items()
    }


def _leanings(measure: Measure, old: Estimate, new: Estimate, sampling: Sampling) -> tuple[float, float]:
    """A sample cannot count distinct things without bias, and the bias need not be the same in both surveys.

    These say how much more than the estimate its floor has moved, and its ceiling.
    """
    change = new["estimate"] - old["estimate"]
    if measure.counting.per_address:
        of_seen = new["seen"] - old["seen"] - change
        return of_seen, of_seen + sampling.new_unseen - sampling.old_unseen
    if measure.counting.is_distinct:  # the estimate is itself the ceiling
        before = min(old["estimate"] - old["ci_low"], sampling.old_unseen)
        after = min(new["estimate"] - new["ci_low"], sampling.new_unseen)
        return before - after, 0.0
    return 0.0, 0.0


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
