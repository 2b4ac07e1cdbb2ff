"""The names of two surveys as SQL, with what each adds to any table. It follows from the keys and measures alone.

A column's suffix is its survey: 1 is the old one and 2 the new.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from webcensus.estimators.cells.questions import Key, Population, Question
from webcensus.estimators.dimensions import UNKNOWN
from webcensus.estimators.measures import UNITS, Measure
from webcensus.store.tables import LIST_WEIGHT

BOTH = (1, 2)
IS_DRAWN = "(sampled_families < families AND NOT sampled) IS NOT TRUE"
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
        self._places = {name: place for place, name in enumerate([WHOLE, *new.keys])}

    def source(self, n: int, only: str | None = None) -> str:
        """Those outside the scope are in it too, since they say what their addresses are like.

        `only` is a source with the hashes of the units that are wanted.
        """
        side = self.old if n == 1 else self.new
        source, group = side.population.source, side.population.scope.group
        seen = side.population.scope.seen or Key("true")
        values = {
            "ip": "ip",
            "family": "hash(family)",
            "is_unit": "heads_domain" if self.per_domain else "true",
            "drawn": IS_DRAWN,
            "q": "coalesce(sampled_families / families, 1)",
            "s": f"{LIST_WEIGHT}::DOUBLE",
            "number": f"coalesce(({side.number.sql})::DOUBLE, 0)" if side.number else "1",
            "untold": "could_not_tell",
            "in_group": f"({group.sql}) IS TRUE",
            "no_group": f"({group.unknown}) IS TRUE",
            "in_class": f"({seen.sql}) IS TRUE",
            "no_class": f"({seen.unknown}) IS TRUE",
        }
        for measure in dict.fromkeys(table.measure for table in self.tables):
            counting = measure.counting
            values[f"shows_{measure}"] = f"coalesce(({counting.counts})::INTEGER, 0)"
            values[f"might_{measure}"] = f"({counting.might_count.replace('{source}', source)}) IS TRUE"
        for name, key in {WHOLE: Key("''"), **side.keys}.items():
            values[f"key{self._places[name]}_"] = f"({key.sql})::{'TEXT[]' if key.is_list else 'TEXT'}"
            values[f"no_key{self._places[name]}_"] = f"({key.unknown}) IS TRUE"
        # A name that does not head its domain matters only as one that might have.
        unit = "if(heads_domain, domain, ' ' || host)" if self.per_domain else "host"
        columns = ", ".join(f"{value} AS {name}{n}" for name, value in values.items())
        where = "(heads_domain OR could_not_tell)" if self.per_domain else "true"
        if only:
            where += f" AND hash({unit}) IN (FROM {only})"
        return f"(SELECT {unit} AS unit, {columns} FROM {source} WHERE {where})"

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

    # SQL over the columns of `source`.

    def key(self, name: str, n: int) -> str:
        """A text, or a list of them."""
        return f"key{self._places[name]}_{n}" if name in self._places else f"'{UNKNOWN}'"

    def keys(self, name: str, n: int) -> str:
        """The list of the rows that a name counts in."""
        return self.key(name, n) if self.is_list(name) else f"[{self.key(name, n)}]"

    def no_key(self, name: str, n: int) -> str:
        return f"no_{self.key(name, n)}"

    def is_read(self, table: Table, n: int) -> str:
        """Whether the survey knows what a name adds to the table, or tried to."""
        return "true" if self.is_listed(table) else f"drawn{n}"

    def chance(self, table: Table, n: int) -> str:
        """That of being read."""
        return f"(1 / s{n})" if self.is_listed(table) else f"(q{n} / s{n})"

    def is_counted(self, table: Table, n: int) -> str:
        in_scope = f"in_group{n} AND in_class{n}"
        return f"({self.is_read(table, n)} AND {in_scope} AND is_unit{n} AND shows_{table.measure}{n} > 0)"

    def stands_for(self, table: Table, n: int) -> str:
        """What a name adds to its rows if it is counted. A page that several families show is no sample of more."""
        number = f"number{n}" if table.is_summed else "1"
        return f"({number} / if(shows_{table.measure}{n} > 1, 1, {self.chance(table, n)}))"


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
