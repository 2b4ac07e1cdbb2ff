"""The names of two surveys, with what each adds to any table. It follows from the keys and measures alone."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from duckdb import DuckDBPyConnection

from webcensus.estimators.cells.arrays import Array, Rows
from webcensus.estimators.cells.questions import Key, Population, Question, Scope
from webcensus.estimators.cells.splits import KeyCodes, read_rows, side_by_side, text_of
from webcensus.estimators.intervals import Floats
from webcensus.estimators.measures import UNITS, Measure
from webcensus.estimators.sample import IS_DRAWN, STANDS_FOR_OTHERS
from webcensus.store.tables import LIST_WEIGHT

OLD, NEW = BOTH = (0, 1)
FLAGS = ("is_unit", "drawn", "untold", "in_group", "no_group", "in_class", "no_class")
"""`no_...` says that we could not tell a value."""
STATE = (*FLAGS, "s", "number", "keys", "no_keys", "shows", "might")
"""With its chance `q`, these columns decide what a name adds to each table."""
_CHANCE = "coalesce(sampled_families / families, 1)"
WHOLE = ""
"""The name of the table that has all in one row, and that row's key."""


class Table(NamedTuple):
    name: str
    measure: Measure
    is_summed: bool = False

    @property
    def whole(self) -> "Table":
        return self._replace(name=WHOLE)


@dataclass(frozen=True)
class Side:
    """What is asked of one survey."""

    population: Population
    keys: Mapping[str, Key]
    """By the table's name. None of their values is null."""
    number: Key | None
    """What a summed table adds up."""


class Sides:
    """For the tables of one unit: a name is set against the same name, or a domain against the same domain."""

    def __init__(self, old: Side, new: Side, tables: Sequence[Table]) -> None:
        self.old = old
        self.new = new
        self.tables = tables
        self.per_domain = tables[0].measure.counting.per_domain
        # A name that does not head its domain matters only as one that might have.
        self._is_compared = "heads_domain OR could_not_tell" if self.per_domain else "true"
        self._places = {name: place for place, name in enumerate([WHOLE, *new.keys])}
        self._measures = list(dict.fromkeys(table.measure for table in tables))
        self.codes = {name: KeyCodes(is_list=self.is_list(name)) for name in self._places}
        """For each table, and the same in both surveys."""

    @property
    def draws(self) -> str:
        """SQL for the names of both, in the scope or not, with their chance `q` and their list weight `s`."""
        selects = (
            f"""SELECT {n} AS side, {IS_DRAWN} AS drawn, {_CHANCE} AS q, {LIST_WEIGHT}::DOUBLE AS s
                FROM {side.population.source} WHERE {self._is_compared}"""
            for n, side in enumerate((self.old, self.new))
        )
        return f"({' UNION ALL '.join(selects)})"

    def read(self, db: DuckDBPyConnection, n: int, rows: int) -> Iterator[Rows]:
        """The names that may be in the scope, and the drawn ones that say what their addresses are like."""
        side = (self.old, self.new)[n]
        source, group = side.population.nearby, side.population.scope.group
        seen = side.population.scope.seen or Key("true")
        keys = [side.keys.get(name, Key("''")) for name in self._places]
        flags = {
            "is_unit": "heads_domain" if self.per_domain else "true",
            "drawn": IS_DRAWN,
            "untold": "could_not_tell",
            "in_group": group.sql,
            "no_group": group.unknown,
            "in_class": seen.sql,
            "no_class": seen.unknown,
        }
        no_keys = {f"no_key_{place}": key.unknown for place, key in enumerate(keys)}
        might = {
            f"might_{measure}": measure.counting.might_count.replace("{source}", source)
            for measure in self._measures
        }
        texts = {f"key_{place}": text_of(key) for place, key in enumerate(keys)}
        shows = {
            f"shows_{measure}": f"least(coalesce(({measure.counting.counts})::INTEGER, 0), 2)::TINYINT"
            for measure in self._measures
        }
        values = {
            "unit": "hash(if(heads_domain, domain, ' ' || host))" if self.per_domain else "hash(host)",
            "ip": "if(ip ISNULL, 0, hash(ip))::UBIGINT",
            "family": "hash(family)",
            "q": _CHANCE,
            "s": f"{LIST_WEIGHT}::DOUBLE",
            "number": f"coalesce(({side.number.sql})::DOUBLE, 0)" if side.number else "1::TINYINT",
        }
        columns = {name: f"({sql}) IS TRUE" for name, sql in (flags | no_keys | might).items()}
        is_needed = "true"
        if group != Scope().group:
            is_needed = f"({group.sql}) IS TRUE OR {group.unknown} OR {STANDS_FOR_OTHERS}"
        source += f" WHERE ({self._is_compared}) AND ({is_needed})"
        coded = dict(zip(texts, (codes.read for codes in self.codes.values()), strict=True))
        for names in read_rows(db, columns | texts | shows | values, source, coded, rows):
            codes = np.stack([names[column] for column in texts])
            yield names.beside(
                side=np.full(names.count, n, np.int8),
                keys=np.ascontiguousarray(codes.astype(np.min_scalar_type(codes.max(initial=0))).T),
                no_keys=np.ascontiguousarray(np.stack([names[column] for column in no_keys]).T),
                shows=side_by_side(names, shows),
                might=side_by_side(names, might),
            )

    def is_list(self, name: str) -> bool:
        return name != WHOLE and self.new.keys[name].is_list

    def is_class(self, name: str) -> bool:
        return name != WHOLE and self.new.keys[name].on_visit

    def is_seen(self, name: str) -> bool:
        """Whether only a visit shows which row of a table a name is in, if any."""
        return self.is_class(name) or self.new.population.scope.seen is not None

    def is_listed(self, table: Table) -> bool:
        """Whether the list itself gives its figures, with no visit."""
        return table.measure in UNITS and not self.is_seen(table.name)

    # For each of some names that were `read`.

    def key(self, name: str, names: Rows) -> Array:
        return names["keys"][:, self._places[name]]

    def no_key(self, name: str, names: Rows) -> Array:
        return names["no_keys"][:, self._places[name]]

    def in_rows(self, name: str, names: Rows) -> Rows:
        """Once for each row of the table that it counts in, whose code is its `key`."""
        return self.codes[name].spread(names.beside(key=self.key(name, names)), "key")

    def shows(self, table: Table, names: Rows) -> Array:
        return names["shows"][:, self._measures.index(table.measure)]

    def might_count(self, table: Table, names: Rows) -> Array:
        return names["might"][:, self._measures.index(table.measure)]

    def is_read(self, table: Table, names: Rows) -> Array:
        """Whether the survey knows what a name adds to the table, or tried to."""
        return np.ones(names.count, bool) if self.is_listed(table) else names["drawn"]

    def chance(self, table: Table, names: Rows) -> Floats:
        """That of being read."""
        return (1.0 if self.is_listed(table) else names["q"]) / names["s"]


def questions_for(side: Side, tables: Sequence[Table], only: Key | None = None) -> dict[Table, Question]:
    """With `only`, they are about the names that meet this condition too."""
    counted = side.population.where(only) if only else side.population
    summed = counted.summing(side.number) if side.number else counted
    return {
        table: Question(
            summed if table.is_summed else counted,
            () if table.name == WHOLE else (side.keys[table.name],),
            (table.measure,),
        )
        for table in tables
    }
