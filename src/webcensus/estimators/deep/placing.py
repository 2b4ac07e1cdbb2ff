"""Which cells of a table the names of a deep-web sample are in, and which they may be in."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection

from webcensus.estimators.cells.arrays import Values
from webcensus.estimators.cells.questions import MOST_EMPTY_CELLS, Key, Population
from webcensus.estimators.deep.units import UNRESOLVED, Units
from webcensus.store.database import literal
from webcensus.store.tables import LIST_WEIGHT
from webcensus.www import without_www_sql

_DRAWN = "deep_drawn_names"
_LATE = "deep_resolved_late"
_UNRESOLVED = f"({UNRESOLVED} OR host IN (FROM {_LATE}))"


@dataclass(slots=True)
class _Members:
    drawn: list[int] = field(default_factory=list)
    """Places in the survey's `DrawnNames`."""
    unresolved: float = 0.0
    """The names that had no address at the draw, and so no chance in it, though they may have a site."""


class _Group(NamedTuple):
    """The names that agree in the keys which need no visit. Each counts as its number, or as 1."""

    size: float = 0.0
    """Without the unresolved."""
    largest: float = 0.0


class Placing:
    """Which names are in which cell, and in which others they may be because we could not tell a value."""

    def __init__(
        self, db: DuckDBPyConnection, population: Population, by: Sequence[Key], units: Units
    ) -> None:
        self.by = by
        self.units = units
        self.numbers = np.zeros(len(units.names.hosts))
        """What each drawn name counts as. It is NaN where we could not tell."""
        self.own: dict[Values, _Members] = defaultdict(_Members)
        # By which of the keys are known, and then by their values.
        self._possible: dict[tuple[bool, ...], dict[Values, _Members]] = defaultdict(
            lambda: defaultdict(_Members)
        )
        db.register(_LATE, units.resolved_late)
        try:
            self._groups = _read_groups(db, population, [key for key in by if not key.on_visit])
            names = _read_names(db, population, by, units.names.hosts)
        finally:
            db.unregister(_LATE)
        for place, is_certain, number, values, known in names:
            if place is not None:
                self.numbers[place] = np.nan if number is None else number
            for keys in product(*map(dict.fromkeys, values)):
                if place is not None and is_certain and number is not None:
                    self.own[keys].drawn.append(place)
                    if all(known):
                        continue
                members = self._possible[tuple(known)][_only(keys, known)]
                if place is None:
                    members.unresolved += number or 0.0
                else:
                    members.drawn.append(place)

    def cells(self, *, with_empty: bool) -> list[Values]:
        """Each group, or else each class of it that a drawn name has."""
        on_visit = [key.on_visit for key in self.by]
        if not any(on_visit):
            return list(self._groups) if self.by else [()]
        cells = dict.fromkeys(self.own)
        classes = dict.fromkeys(_only(keys, on_visit) for keys in cells)
        if with_empty and len(self._groups) * len(classes) <= MOST_EMPTY_CELLS:
            for pair in product(self._groups, classes):
                group, its_class = map(iter, pair)
                cells[tuple(next(its_class if is_class else group) for is_class in on_visit)] = None
        return list(cells)

    def group(self, keys: Values) -> _Group:
        return self._groups.get(_only(keys, [not key.on_visit for key in self.by]), _Group())

    def is_all_of(self, keys: Values, wholes: "Placing") -> bool:
        """Whether the list shows that the cell has every name of its whole, which lacks the last key."""
        return (
            not self.by[-1].on_visit
            and math.isclose(self.group(keys).size, wholes.group(keys[:-1]).size)
            and math.isclose(
                self.perhaps_inside(keys).unresolved, wholes.perhaps_inside(keys[:-1]).unresolved
            )
        )

    def inside(self, keys: Values) -> list[int]:
        return self.own[keys].drawn if keys in self.own else []

    def perhaps_inside(self, keys: Values) -> _Members:
        found = [cells.get(_only(keys, known), _Members()) for known, cells in self._possible.items()]
        drawn = {place for members in found for place in members.drawn}.difference(self.inside(keys))
        return _Members(sorted(drawn), sum(members.unresolved for members in found))


def _needs_visit(key: Key) -> bool:
    return key.on_visit and not key.is_answered


def _only(keys: Values, wanted: Sequence[bool]) -> Values:
    return tuple(key for key, is_wanted in zip(keys, wanted, strict=True) if is_wanted)


def _texts(key: Key) -> str:
    """SQL for the list of the rows that a name counts in."""
    return f"({key.sql})::VARCHAR[]" if key.is_list else f"[({key.sql})::VARCHAR]"


def _rows_of_drawn(key: Key) -> str:
    if not _needs_visit(key):
        return _texts(key)
    return f"if(visited, {_texts(key)}, [{literal(key.no_value) if key.no_value else 'NULL'}])"


def _unknown(key: Key) -> str:
    """The deep web has a sample of its own, so it has names that the run did not visit."""
    return (
        f"(({key.unknown}) IS TRUE OR visited IS NOT true)"
        if _needs_visit(key)
        else f"(({key.unknown}) IS TRUE)"
    )


def _holds(condition: Key) -> str:
    return f"(({condition.sql}) IS TRUE{' AND visited IS true' if _needs_visit(condition) else ''})"


def _number(population: Population) -> str:
    if (key := population.number) is None:
        return "1::DOUBLE"
    return f"coalesce(({key.sql})::DOUBLE, if({_unknown(key)}, NULL, 0))"


def _read_groups(db: DuckDBPyConnection, population: Population, by: Sequence[Key]) -> dict[Values, _Group]:
    number, weight = _number(population), f"if({_UNRESOLVED}, 0, {LIST_WEIGHT})"
    rows = db.execute(f"""
        SELECT [{", ".join(map(_texts, by))}]::VARCHAR[][], coalesce(max({number}), 0),
               coalesce(sum({weight} * {number}), 0), coalesce(sum({weight}) FILTER ({number} ISNULL), 0)
        FROM {population.nearby} WHERE {_holds(population.scope.group)} GROUP BY 1 ORDER BY 1
    """).fetchall()
    groups: dict[Values, _Group] = {}
    for values, largest, size, unknown in rows:
        for keys in product(*map(dict.fromkeys, values)):
            so_far = groups.get(keys, _Group())
            groups[keys] = _Group(so_far.size + size + unknown * largest, max(so_far.largest, largest))
    return groups


def _read_names(
    db: DuckDBPyConnection, population: Population, by: Sequence[Key], hosts: list[str]
) -> list[tuple[Any, ...]]:
    """The names that are in the population or may be: the drawn ones by their place, and the unresolved in sum."""
    conditions = [key for key in (population.scope.group, population.scope.seen) if key]
    is_possible = " AND ".join(f"({_holds(key)} OR {_unknown(key)})" for key in conditions)
    values = ", ".join(map(_rows_of_drawn, by))
    is_drawn = f"host IN (SELECT host FROM {_DRAWN})"
    db.register(_DRAWN, pa.table({"host": pa.array(hosts, pa.string()), "place": np.arange(len(hosts))}))
    try:
        return db.execute(f"""
            WITH placed(host, is_certain, number, keys, known) AS (
                SELECT host, {" AND ".join(map(_holds, conditions))},
                       {_number(population)} * if({is_drawn}, 1, {LIST_WEIGHT}), [{values}]::VARCHAR[][],
                       [{", ".join(f"NOT {_unknown(key)}" for key in by)}]::BOOLEAN[]
                FROM {population.nearby} WHERE ({is_drawn} OR {_UNRESOLVED}) AND {is_possible}
            )
            SELECT place, is_certain, sum(number), keys, known
            FROM (
                FROM placed LEFT JOIN {_DRAWN} USING (host)
                QUALIFY place NOTNULL
                     OR row_number() OVER (PARTITION BY {without_www_sql("host")} ORDER BY place, host) = 1
            )
            GROUP BY ALL ORDER BY ALL
        """).fetchall()
    finally:
        db.unregister(_DRAWN)
