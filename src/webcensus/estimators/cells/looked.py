"""What a second look says of the sites that it left out, in each cell. docs/method/estimates.md has the formulas.

A cell's **peers** are the sites of one pool that have those of its values which the look cannot change. The answered
peers are read as they were before the look and as they are after, so any key or condition follows. The unanswered
peers move into the cell and out of it at the same rates. How many they are is a question like any other.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple, cast

import numpy as np
from duckdb import DuckDBPyConnection

from webcensus.estimators.cells.arrays import Groups, Rows, Totals, Values
from webcensus.estimators.cells.errors import weight_sql
from webcensus.estimators.cells.questions import MOST_EMPTY_CELLS, Key, Population, Question, Scope
from webcensus.estimators.cells.splits import Codes, KeyReader
from webcensus.estimators.deep.tables import deep_amounts
from webcensus.estimators.intervals import (
    ENDS,
    NOTHING,
    SHARE_KEYS,
    Ends,
    Figure,
    Floats,
    lower_margin,
    ratio,
    share_margins,
    upper_margin,
)
from webcensus.estimators.looks import Look, Pool
from webcensus.estimators.measures import Measure
from webcensus.estimators.misjudged import PART
from webcensus.estimators.sample import IS_DRAWN
from webcensus.store.database import scalar

_Cells = dict[Values, dict[Measure, Figure]]
_Answer = Callable[[DuckDBPyConnection, Iterable[Question]], dict[Question, _Cells]]


class Moved(NamedTuple):
    """What the answers that the look moved into a cell stand for, and those that it moved out."""

    into: Floats
    out: Floats


class Answered(NamedTuple):
    """What a cell's answered peers stand for, and the sum of its squares."""

    total: Floats
    squares: Floats


def changed_in(look: Look, question: Question, *measures: Measure) -> list[str]:
    """The columns that the look may change, of those on which these figures rest."""
    if measures[0].counting.is_deep and not look.applies_to_deep_web:
        return []
    scope, number = question.population.scope, question.population.number
    terms = [key.sql for key in (*question.by, scope.seen, number) if key and key.on_visit]
    return look.changed_in(" ".join([*terms, *(measure.counting.counts for measure in measures)]))


def is_looked_at(question: Question) -> bool:
    return any(changed_in(look, question, *question.measures) for look in question.population.looks)


def looked_cells(
    db: DuckDBPyConnection, population: Population, questions: Sequence[Question], answer: _Answer
) -> dict[Question, _Cells]:
    """By the population's last look. `answer` gives the figures without that one."""
    *earlier, look = population.looks
    visited = replace(population, looks=tuple(earlier))
    asked = {question: question._replace(population=visited) for question in questions}
    wholes = {
        question: Question(visited, question.by[:-1], question.measures)
        for question in asked.values()
        if changed_in(look, question, *question.measures)
    }
    if not wholes:
        found = answer(db, asked.values())
        return {question: found[asked[question]] for question in questions}
    needed = dict.fromkeys([*asked.values(), *wholes.values()])
    others = [question for question in needed if not changed_in(look, question, *question.measures)]
    sample = _Sample(db, visited, look, [question for question in needed if question not in others])
    peers = answer(db, map(sample.of_peers, sample.questions))
    widened = {each: sample.with_empty_cells(each, peers[sample.of_peers(each)]) for each in sample.questions}
    found = answer(db, [*others, *widened.values(), *map(sample.by_pool, sample.questions)])
    for question, wide in widened.items():
        found[question] = cells = found[wide]
        its_peers, by_pool = peers[sample.of_peers(question)], found[sample.by_pool(question)]
        for measure in sample.measures(question):
            _update(cells, measure, ENDS, sample.ends(question, measure, cells, its_peers, by_pool))
    for question, whole in wholes.items():
        for measure in sample.measures(question):
            shares = _shares(look, question, measure, found[question], found[whole])
            _update(found[question], measure, SHARE_KEYS.values(), shares)
    return {question: found[asked[question]] for question in questions}


def _ends(cells: _Cells, measure: Measure, keys: Iterable[Values]) -> Ends:
    figures: list[Mapping[str, Any]] = [cells[key][measure] if key in cells else NOTHING for key in keys]
    return Ends._make(np.array([figure[end] for figure in figures], float) for end in ENDS)


def _update(cells: _Cells, measure: Measure, names: Iterable[str], ends: Ends) -> None:
    for cell, row in zip(cells.values(), zip(*(end.tolist() for end in ends), strict=True), strict=True):
        cell[measure] = cast(Figure, cell[measure] | dict(zip(names, row, strict=True)))


def _shares(look: Look, question: Question, measure: Measure, cells: _Cells, wholes: _Cells) -> Ends:
    part, whole = _ends(cells, measure, cells), _ends(wholes, measure, [keys[:-1] for keys in cells])
    x, last = whole.estimate, question.by[-1] if question.by else None
    if last and not (last.is_list or measure.counting.per_address):
        # Groups are each scaled to their own size, and their shares must still add up.
        x = Groups(len(cells), [np.array(Codes().of(keys[:-1] for keys in cells), np.intp)]).spread_sum(
            part.estimate
        )
    share = np.minimum(1, ratio(part.estimate, x))
    # What the look moves from one class to another stays in their whole, which so shares none of that error.
    is_class = bool(last and _is_changed(look, last))
    below, above = share_margins(share, x, part.margins, whole.margins, (0.0, 0.0) if is_class else None)
    # A small cell's margins are too wide to linearise. Its share reaches at least as far as its count does.
    least, most = (
        ratio(end, x if is_class else x - part.estimate + end) for end in (part.ci_low, part.ci_high)
    )
    ci_low, ci_high = np.minimum(share - below, least), np.maximum(share + above, most)
    low = ratio(ci_low * x - (part.ci_low - part.low), x + whole.high - whole.ci_high)
    high = ci_high + ratio(part.high - part.ci_high, x)
    ends = (share, low, high, ci_low, ci_high) if last else [share] * len(ENDS)
    return Ends._make(np.where(x > 0, np.clip(end, 0, 1).round(9), cast(float, None)) for end in ends)


def _is_changed(look: Look, key: Key) -> bool:
    return key.on_visit and bool(look.changed_in(key.sql))


class _Sample:
    """The answered sites of one population, as some questions see them."""

    def __init__(
        self, db: DuckDBPyConnection, population: Population, look: Look, questions: Sequence[Question]
    ) -> None:
        self.questions = questions
        self._look = look
        self._pool = Key(f"if({look.stands_for} ISNULL, {look.pool}, NULL)", on_visit=True, is_answered=True)
        scope = Scope(population.scope.group)
        for condition in population.scope.seen_parts:
            scope = scope if _is_changed(self._look, condition) else scope.also(condition)
        peers = replace(population, scope=scope)
        self._heaviest = 1.0
        if number := population.number:
            largest = f"SELECT max(({number.sql})::DOUBLE) FROM {peers.rows} WHERE {look.pool} NOTNULL"
            self._heaviest = scalar(db, largest) or 0.0
            if _is_changed(self._look, number):  # then any site may gain as much as the largest has
                peers = peers.summing(Key(f"{self._heaviest!r}::DOUBLE"))
        self._is_audited = bool(population.classifier and population.classifier.look.is_audited)
        if self._is_audited and look.changed_in("category"):  # the look judges its pools by itself
            peers = replace(peers, classifier=None)
        self._peers = peers
        self._keys, self._pools = KeyReader(key for each in questions for key in each.by), Codes()
        self._sites = self._read(db, population)

    def _fixed(self, question: Question) -> list[int]:
        """The places of the keys that the look cannot change."""
        return [place for place, key in enumerate(question.by) if not _is_changed(self._look, key)]

    def _units(self, *measures: Measure) -> tuple[Measure, ...]:
        """What peers are counted in. A pool that has none of a measure may gain it, and is then counted in sites."""
        may_gain = any(self._look.changed_in(measure.counting.counts) for measure in measures)
        return tuple(dict.fromkeys([*measures, Measure.SITES])) if may_gain else measures

    def measures(self, question: Question) -> tuple[Measure, ...]:
        """Those whose figures the look may change."""
        return tuple(measure for measure in question.measures if changed_in(self._look, question, measure))

    def of_peers(self, question: Question) -> Question:
        fixed = (question.by[place] for place in self._fixed(question))
        return Question(self._peers, (*fixed, self._pool), self._units(*self.measures(question)))

    def by_pool(self, question: Question) -> Question:
        """For the unanswered sites that each cell has as they were visited."""
        return Question(question.population, (*question.by, self._pool), self.measures(question))

    def with_empty_cells(self, question: Question, peers: _Cells) -> Question:
        """If it wants those, it also asks for each class that an answer has, wherever a site may have it."""
        fixed = self._fixed(question)
        changed = [key for key in question.by if _is_changed(self._look, key)]
        if not (question.with_empty and changed and self._sites):
            return question
        sites = self._keys.spread(self._sites.where(self._sites["after"] & self._sites["passes"]), changed)
        classes, _ = self._keys.cells(sites, changed)
        groups = dict.fromkeys(keys[:-1] for keys in peers if keys[-1])
        cells = []
        for pair in product(groups, classes) if len(groups) * len(classes) <= MOST_EMPTY_CELLS else ():
            group, its_class = map(iter, pair)
            cells.append(tuple(next(group if at in fixed else its_class) for at in range(len(question.by))))
        return question._replace(also=(*question.also, *cells))

    def _read(self, db: DuckDBPyConnection, population: Population) -> Rows | None:
        """What each row `adds_` to a measure, and its `size_` among its peers. Both are times what it stands for."""
        look, source = self._look, self._look.answered_twice(population.nearby)
        measures = self._units(*dict.fromkeys(m for each in self.questions for m in self.measures(each)))
        adds, sizes = {}, {}
        for measure in measures:
            if measure.counting.is_deep:
                source = f"(FROM {source} LEFT JOIN {deep_amounts(db, population, measure)} USING (host))"
            adds[f"adds_{measure}"] = _amount(population, measure)
            sizes[f"size_{measure}"] = _amount(self._peers, measure)
        part = "1"
        if self._is_audited and population.classifier:
            if not self._peers.classifier:
                source = f"(SELECT *, {', '.join(f'{sql} AS _{name}' for name, sql in sizes.items())} FROM {source})"
                sizes = {name: f"_{name}" for name in sizes}
            source, part = population.classifier.corrected(source), PART
        columns = {
            name: f"coalesce({sql} * {part} * {look.stands_for}, 0)::DOUBLE"
            for name, sql in (adds | sizes).items()
        }
        columns |= {"pool": look.pool, "site": "hash(host)", "after": "_after"}
        columns["passes"] = population.scope.condition
        rows = 2 * sum(pool.answers for pool in look.pools.values())
        source = f"{source} WHERE {self._peers.scope.condition}"
        batches = list(self._keys.read(db, columns, source, rows, pool=self._pools))
        return Rows.of(batches) if any(batch.count for batch in batches) else None

    def _by_site(self, rows: Rows, keys: Sequence[Key], amounts: Floats) -> tuple[list[Values], Floats]:
        """The sum of the amounts for each site in each cell. A cell's values are followed by the site's pool."""
        rows = self._keys.spread(rows.beside(amount=amounts), keys)
        rows = rows.merged([*self._keys.columns(keys), "pool", "site"], ["amount"])
        values = self._keys.values(rows, keys, "pool")
        return [(*keys[:-1], self._pools.values[keys[-1]]) for keys in values], rows["amount"][:, None]

    def _moved(self, by: Sequence[Key], measure: Measure) -> Totals[Moved]:
        moved = Totals(Moved, 1)
        if sites := self._sites:
            adds = sites[f"adds_{measure}"] * sites["passes"] * np.where(sites["after"], 1, -1)
            values, change = self._by_site(sites, by, adds)
            moved.add(values, Moved(np.maximum(0, change), np.maximum(0, -change)))
        return moved

    def _answered(self, fixed: Sequence[Key], unit: Measure) -> Totals[Answered]:
        answered = Totals(Answered, 1)
        if sites := self._sites:
            values, size = self._by_site(sites, fixed, sites[f"size_{unit}"] * ~sites["after"])
            answered.add(values, Answered(size, size**2))
        return answered

    def ends(
        self, question: Question, measure: Measure, cells: _Cells, peers: _Cells, by_pool: _Cells
    ) -> Ends:
        """Those of the `cells`, which have each unanswered site as it was visited, once the look has moved those."""
        fixed, changed = self._fixed(question), changed_in(self._look, question, measure)
        groups = [tuple(keys[place] for place in fixed) for keys in cells]
        moved, units = self._moved(question.by, measure), self._units(measure)
        answered = {unit: self._answered([question.by[place] for place in fixed], unit) for unit in units}
        visited = _ends(cells, measure, cells)
        estimate, most = (
            visited.estimate,
            _ends(peers, units[-1], [(*group, None) for group in groups]).ci_high,
        )
        squares, sure = np.array(visited.margins) ** 2, np.zeros((2, len(cells)))
        for name, pool in self._look.pools.items():
            of_peers = [(*group, name) for group in groups]
            sizes = [_ends(peers, unit, of_peers) for unit in units]
            most = most + sizes[-1].ci_high
            if not (shares := [pool.changed[column] for column in changed if column in pool.changed]):
                continue
            answers = [np.array(answered[unit].of(of_peers))[:, :, 0] for unit in units]
            has_some = sizes[0].estimate > 0
            size = Ends._make(np.where(has_some, sizes[0], sizes[-1]))
            total, of_squares = np.where(has_some, answers[0], answers[-1])
            cases = ratio(total**2, of_squares)
            in_cells = [(*keys, name) for keys in cells]
            inside = _ends(by_pool, measure, in_cells).estimate
            rates = ratio(np.array(moved.of(in_cells))[:, :, 0], total)
            rooms = np.array([np.maximum(0, size.estimate - inside), inside])
            flows = np.minimum(rates * size.estimate, rooms)
            less, more = _margins(flows, rooms, size.estimate, cases, pool, max(shares), self._heaviest)
            if (
                measure.counting.per_address
            ):  # an address may be in several cells, so its rates are only a guess
                less, more, cases = flows, rooms - flows, np.zeros_like(cases)
            estimate = estimate + flows[0] - flows[1]
            margins = np.array([np.hypot(less[0], more[1]), np.hypot(more[0], less[1])])
            of_size = np.array(size.margins) * np.where(
                cases, np.maximum(0, rates[0] - rates[1]), max(shares)
            )
            sure += margins * (cases == 0)
            squares += margins**2 * (cases > 0) + of_size**2
        below, above = sure + np.sqrt(squares)
        estimate = np.maximum(0, estimate)
        ci_low = np.maximum(0, estimate - below)
        ci_high = np.minimum(estimate + above, np.maximum.reduce([most, visited.ci_high, estimate]))
        low = np.maximum(0, ci_low - (visited.ci_low - visited.low))
        ends = estimate, low, ci_high + visited.high - visited.ci_high, ci_low, ci_high
        return Ends._make(end.round(5) for end in ends)


def _amount(population: Population, measure: Measure) -> str:
    """SQL for what a name adds to a measure."""
    if measure.counting.is_deep:
        return f"_{measure} * coalesce(({population.number.sql if population.number else 1})::DOUBLE, 0)"
    sharing = "coalesce(families, 1)" if measure.counting.per_address else "1"
    return f"{weight_sql(population, measure, 1.0)} * ({IS_DRAWN})::INTEGER / {sharing}"


def _margins(
    flows: Floats, rooms: Floats, size: Floats, cases: Floats, pool: Pool, share: float, heaviest: float
) -> tuple[Floats, Floats]:
    """How much less each flow may be, and how much more. The peers' answers tell as much as `cases` of one weight.

    One answer more is allowed for. Where the look changes only a `share` of the pool, it weighs that much less.
    """
    rate, one = ratio(flows, size), size / np.maximum(1, cases)
    variance = rate * np.maximum(0, 1 - rate) * size * (one + heaviest)
    w = np.maximum(one, heaviest)
    if share < 1:
        w = ratio(rooms, size) * np.maximum(share * w, size / max(1, pool.answers))
    less = lower_margin(flows, np.maximum(0, size - flows), variance, w)
    return less, np.minimum(upper_margin(flows, variance, w), rooms - flows)
