"""Reduces a survey's names to the few sums from which each cell's figures follow.

The names are read once. A name adds its `amount` to each sum: 1, or the number that is being totalled, times the `part`
of it that its row stands for. Each sum has a column for each measure.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection

from webcensus.estimators.cells.addresses import DrawnNames, GroupsOnAddresses
from webcensus.estimators.cells.amounts import Amounts
from webcensus.estimators.cells.arrays import Array, Pile, Places, Rows, Slicing, Values, summed
from webcensus.estimators.cells.questions import Key, Scope
from webcensus.estimators.cells.splits import Codes, KeyReader, Split, side_by_side
from webcensus.estimators.intervals import Floats, ratio
from webcensus.estimators.measures import UNITS, Measure
from webcensus.estimators.remembered import remembered
from webcensus.estimators.sample import STANDS_FOR_OTHERS
from webcensus.store.tables import LIST_WEIGHT

_IS_SAMPLED = "sampled_families < families"
# Names of one `kind` are alike in these. `no_...` says that we could not tell a value.
_FLAGS = ("heads_domain", "undrawn", "in_group", "no_group", "in_class", "no_class")
_OF_A_KIND = (*_FLAGS, "units", "counts", "might")
_OF_DRAWN = (
    "address",
    "family",
    "m",
    "a",
    "in_group",
    "in_class",
    "scaled",
    "amount",
    "part",
    "units",
    "shows",
)


class Frame(NamedTuple):
    """The whole list, in each measure's unit."""

    size: Floats
    """Of a total over a sample of the list, the most that it could be."""
    absent: Floats
    """How many of those a sample of the list left out."""
    scaled: Floats
    """How many of the others stand for them."""
    squares: Floats
    """The sum of the squared sizes of their families."""
    s: Floats
    """How many names each of those stands for."""
    is_known: bool
    """Whether `size` is exact."""


class Seen(NamedTuple):
    """What the visits showed in a cell."""

    seen: Floats


class InDoubt(NamedTuple):
    """Names that may count in any cell that has their known values."""

    is_outside: Floats
    """Whether their group is unknown too."""
    weight: Floats
    names: Floats
    new_weight: Floats
    """That of those which no cell counts yet."""
    own_weight: Floats
    """That of those which the cell of just their values counts already."""
    own_names: Floats


class DistinctAddresses(NamedTuple):
    """For a measure that counts each address once."""

    seen: Floats
    f1: Floats
    """Those that just one family of the list's sample showed."""
    possible: Floats
    """Those with a name that may count in any cell that has its known values. One with no address has its own."""
    possible_but_seen: Floats


class Sums:
    """Those of one population for some `tables`, and by address for all `splits`."""

    def __init__(
        self,
        db: DuckDBPyConnection,
        cleanup: ExitStack,
        amounts: Amounts,
        splits: Collection[Split],
        tables: Collection[Split],
        measures: Sequence[Measure],
    ) -> None:
        """Its file is deleted when `cleanup` is closed."""
        self._amounts = amounts
        self._measures = measures
        self._keys = keys = KeyReader(key for split in splits for key in split.keys)
        self._list = self._read_list(db)
        self._squares = np.zeros(len(measures))
        self._conditions: dict[str, str] = {}  # the column of each, by its SQL
        self._unknowns = {key: self._condition(key.unknown) for table in tables for key in table.keys}
        self._might = [self._condition(self._might_count(measure)) for measure in measures]
        self._address_codes, self._kinds = Codes(), Codes()

        of_all = Slicing(amounts.rows, cleanup)
        self._slicing = Slicing(int(self._list["drawn"]) * (2 if amounts.is_divided else 1), cleanup)
        self._drawn = Pile(self._slicing, "cut", others=[*keys.sql, *_OF_DRAWN])
        self._listed = {
            split: Pile(
                self._slicing,
                "address",
                by=[*keys.columns(split.groups), "address", "heads_domain", "undrawn", "scaled"],
                sums=["amount", "part", "squares"],
                largest=["number"],
                others=["units"],
            )
            for split in splits
            if split == split.by_groups
        }
        self._alike = {
            table: Pile(
                of_all,
                by=self._cell_columns(table),
                sums=["amount", "by_list", "by_visit"],
                others=_OF_A_KIND,
            )
            for table in tables
        }
        self._by_ip = {
            table: Pile(
                of_all,
                "ip_or_name",
                by=[*self._cell_columns(table), "ip_or_name", "name", "scaled_family"],
                sums=["part"],
                others=[*_OF_A_KIND, "has_ip"],
            )
            for table in tables
            if any(measure.counting.per_address for measure in measures)
        }
        self._has_names = False
        for names in keys.read(
            db, self._columns(), self._source(), amounts.rows, address=self._address_codes
        ):
            self._has_names = True
            self._add(self._completed(names))

    def on_addresses(self) -> Iterator[tuple[Split, GroupsOnAddresses]]:
        """For each split into groups, some addresses at a time."""
        for number in range(self._slicing.count if self._has_names else 0):
            drawn = DrawnNames(
                self._keys, self._drawn.slices(number, number + 1), len(self._address_codes.values)
            )
            self._squares += drawn.squares
            for split, pile in self._listed.items():
                yield split, drawn.in_groups(split, pile.slices(number, number + 1))

    def frame(self) -> Frame:
        """It follows `on_addresses`."""

        def by_measure(name: str) -> Floats:
            return np.array([self._list[f"{name}_{measure.unit}"] for measure in self._measures])

        population = self._amounts.population
        given = [population.list_size.get(measure.unit, 0) for measure in self._measures]
        absent = np.maximum(0, given - by_measure("listed"))
        return Frame(
            size=by_measure("total") + absent * self._list["most"],
            absent=absent * self._list["most"],
            scaled=by_measure("scaled_total"),
            squares=self._squares,
            s=1 + ratio(absent, by_measure("scaled")),
            is_known=not (absent.any() and population.number),
        )

    def seen(self, table: Split) -> Iterator[tuple[list[Values], Seen, Places]]:
        for alike in self._alike[table]:
            names = alike.where(alike["in_group"] & alike["in_class"] & ~alike["undrawn"])
            names = self._keys.spread(names, table.keys)
            values, cells = self._keys.cells(names, table.keys)
            yield values, Seen(names["amount"][:, None] * (names["units"] & names["counts"])), cells

    def in_doubt(self, table: Split) -> Iterator[tuple[list[Values], InDoubt]]:
        """The values are followed by a number that has a bit for each key whose value is unknown."""
        is_listed = np.array([table == table.by_groups and measure in UNITS for measure in self._measures])
        for alike in self._alike[table]:
            names = self._with_unknowns(alike, table)
            may_pass = names["in_class"] | names["no_class"] | names["is_outside"]
            names = names.where((names["might"].any(axis=1) | names["may_move"]) & may_pass)
            if not names.count:
                continue
            names = self._keys.spread(names, table.keys)
            amount, by_list, by_visit, undrawn, is_outside = (
                names[name][:, None] for name in ("amount", "by_list", "by_visit", "undrawn", "is_outside")
            )
            # An undrawn name has no class, but a whole group counts it. If its group is unknown, the drawn names
            # do not stand for it: a joined survey lacks the values of just the undrawn ones.
            weight = np.where(is_outside | is_listed, by_list, by_visit * ~undrawn)
            moves = names["may_move"][:, None] & names["units"] & (names["counts"] | (undrawn & is_outside))
            own = moves & (names["in_group"] & names["in_class"])[:, None]
            new_weight = names["might"] * by_visit
            sums = InDoubt(
                is_outside=is_outside.astype(float),
                weight=new_weight + moves * weight,
                names=names["might"] * amount + moves * amount,
                new_weight=new_weight,
                own_weight=np.where(own, weight, 0.0),
                own_names=np.where(own, amount, 0.0),
            )
            yield self._keys.values(names, table.keys, "unknown"), sums

    def distinct_addresses(
        self, table: Split, measure: Measure
    ) -> Iterator[tuple[list[Values], DistinctAddresses]]:
        """The values are followed by the same number as in `in_doubt`."""
        columns, place = self._keys.columns(table.keys), self._measures.index(measure)
        all_classes = 2 ** len(table.keys) - 2 ** len(table.groups)

        def by_cell(rows: Rows, **sums: Array) -> tuple[list[Values], DistinctAddresses]:
            values, cells = self._keys.cells(rows, table.keys, "unknown")
            none = np.zeros(rows.count)
            totals = (summed(sums.get(name, none), cells, len(values)) for name in DistinctAddresses._fields)
            return values, DistinctAddresses._make(total[:, None] for total in totals)

        for alike in self._by_ip[table]:
            names = self._keys.spread(self._with_unknowns(alike, table), table.keys)
            counts, might = names["counts"][:, place], names["might"][:, place]
            shown = names.where(counts & names["in_group"] & names["in_class"] & names["has_ip"])
            # The parts of one name exclude each other.
            shown = shown.merged([*columns, "ip_or_name", "scaled_family", "name"], ["part"])
            groups = shown.groups(*columns, "ip_or_name")
            missed = np.ones(groups.count)
            np.multiply.at(missed, groups.of, 1 - np.minimum(1, shown["part"]))
            seen = shown.take(groups.examples).beside(chance=1 - missed, unknown=np.zeros(groups.count, int))
            is_other = shown["scaled_family"] != seen["scaled_family"][groups.of]
            is_f1 = (seen["scaled_family"] > 0) & (groups.sum(is_other) == 0)
            yield by_cell(seen, seen=seen["chance"], f1=seen["chance"] * is_f1)

            names = names.beside(unknown=names["unknown"] | all_classes * names["undrawn"])
            names = names.where(names["undrawn"] | might | (counts & (names["may_move"] | ~names["has_ip"])))
            for unknown in set(names["unknown"].tolist()):
                known = [column for bit, column in enumerate(columns) if not unknown >> bit & 1]
                possible = names.where(names["unknown"] == unknown).merged([*known, "ip_or_name"])
                yield by_cell(possible, possible=np.ones(possible.count))
                both = Rows.of([seen, possible]).groups(*known, "ip_or_name").of
                is_possible = np.isin(both[: seen.count], both[seen.count :])
                yield by_cell(seen, possible_but_seen=seen["chance"] * is_possible)

    def _with_unknowns(self, names: Rows, table: Split) -> Rows:
        """With the columns that say what is unknown of a name's cell."""
        flags = [names[self._unknowns[key]] for key in table.keys]
        is_outside = np.logical_or.reduce([names["no_group"], *flags[: len(table.groups)]])
        unknown = np.zeros(names.count, np.intp)
        for place, flag in enumerate(flags):
            is_class = place >= len(table.groups)
            unknown += 2**place * (flag | (names["undrawn"] & is_outside) if is_class else flag)
        may_move = np.logical_or.reduce([names["no_group"], names["no_class"], *flags])
        return names.beside(unknown=unknown, is_outside=is_outside, may_move=may_move)

    # The reading of the names.

    def _read_list(self, db: DuckDBPyConnection) -> dict[str, float]:
        sums = {
            "drawn": "count_if(drawn)",
            "inconclusive": "count_if(could_not_tell)",
            "most": "max(number)",
        }
        for unit in UNITS:
            is_one = "heads_domain" if unit.counting.per_domain else "true"
            sums[f"listed_{unit}"] = f"count_if({is_one})"
            sums[f"scaled_{unit}"] = f"count_if({is_one} AND scaled)"
            sums[f"total_{unit}"] = f"sum(if({is_one}, number, 0))"
            sums[f"scaled_total_{unit}"] = f"sum(if({is_one} AND scaled, number, 0))"
        rows = f"""SELECT could_not_tell, heads_domain, {LIST_WEIGHT} > 1 AS scaled, {STANDS_FOR_OTHERS} AS drawn,
                          {self._amounts.number} AS number FROM {self._amounts.population.source}"""
        [row] = remembered(
            db, f"SELECT {', '.join(sums.values())} FROM ({rows})", self._amounts.population.states
        )
        return {name: float(value or 0) for name, value in zip(sums, row, strict=True)}

    def _condition(self, sql: str) -> str:
        return self._conditions.setdefault(sql, f"condition_{len(self._conditions)}")

    def _might_count(self, measure: Measure) -> str:
        test = measure.counting.might_count if self._list["inconclusive"] else "false"
        if walled := self._amounts.behind_a_wall(measure):
            test = f"{test} OR {walled}"
        return test.replace("{source}", self._amounts.population.nearby)

    def _columns(self) -> dict[str, str]:
        amounts, scope = self._amounts, self._amounts.population.scope
        seen = scope.seen or Key("true")
        flags = {
            "heads_domain": "heads_domain",
            "in_group": scope.group.sql,
            "no_group": scope.group.unknown,
            "in_class": seen.sql,
            "no_class": seen.unknown,
            "undrawn": f"{_IS_SAMPLED} AND NOT sampled",
            "drawn": STANDS_FOR_OTHERS,
        } | {column: sql for sql, column in self._conditions.items()}
        values = {
            "part": amounts.part,
            "number": amounts.number,
            "address": f"if({_IS_SAMPLED}, ip, NULL)",
            "family": f"hash(if({STANDS_FOR_OTHERS}, family, NULL))",
            "m": "coalesce(sampled_families, 0)",
            "a": "coalesce(families / sampled_families - 1, 0)",
            "list_weight": f"{LIST_WEIGHT}::DOUBLE",
            "visit_weight": f"coalesce(weight, {LIST_WEIGHT})::DOUBLE",
        }
        for measure in self._measures:
            values[f"shows_{measure}"] = (
                f"least(coalesce(({measure.counting.counts})::INTEGER, 0), 3)::TINYINT"
            )
        if self._by_ip:
            flags["has_ip"] = "ip NOTNULL"
            values["ip_or_name"] = "hash(coalesce(ip, host))"
            values["name"] = "hash(host)" if amounts.is_divided else "0"
        return {name: f"({sql}) IS TRUE" for name, sql in flags.items()} | values

    def _source(self) -> str:
        """The names that may be in the scope, and the drawn ones that say what its undrawn ones are like."""
        amounts = self._amounts
        source, scope = amounts.population.nearby, amounts.population.scope
        if scope.group == Scope().group:
            return amounts.source
        is_needed = STANDS_FOR_OTHERS
        if self._list["drawn"]:
            addresses = f"SELECT ip FROM {source} WHERE {_IS_SAMPLED} AND ({scope.group.sql})"
            is_needed += f" AND ({LIST_WEIGHT} > 1 OR ip IN ({addresses}))"
        return f"{amounts.source} WHERE ({scope.group.sql}) IS TRUE OR {scope.group.unknown} OR ({is_needed})"

    def _completed(self, names: Rows) -> Rows:
        amount = names["part"] * names["number"]
        shows = side_by_side(names, (f"shows_{measure}" for measure in self._measures))
        is_of_names = np.array([not measure.counting.per_domain for measure in self._measures])
        flags = [names[name] for name in (*_FLAGS, *dict.fromkeys(self._might))] + list((shows > 0).T)
        kind = np.zeros(names.count, np.int32)
        for flag in flags:
            kind += kind + flag
        return names.beside(
            kind=self._kinds.of_column(pa.array(kind)),
            amount=amount,
            squares=amount * names["number"],
            by_list=amount * names["list_weight"],
            by_visit=amount * names["visit_weight"],
            scaled=names["list_weight"] > 1,
            shows=shows,
            counts=shows > 0,
            units=names["heads_domain"][:, None] | is_of_names,
            might=side_by_side(names, self._might),
        )

    def _add(self, names: Rows) -> None:
        drawn = names.where(names["drawn"])
        # Where an address was visited in full, only a family's names need to stay together.
        cut = np.where(drawn["address"] > 0, drawn["address"].astype(np.uint64), drawn["family"])
        self._drawn.add(drawn.beside(cut=cut))
        in_group = names.where(names["in_group"])
        for pile in self._listed.values():
            pile.add(in_group)
        may_pass = names["in_class"] | names["no_class"] | names["undrawn"]
        names = names.where((names["in_group"] | names["no_group"]) & may_pass)
        for pile in self._alike.values():
            pile.add(names)
        for pile in self._by_ip.values():
            pile.add(names.beside(scaled_family=names["family"] * (names["scaled"] & names["drawn"])))

    def _cell_columns(self, table: Split) -> list[str]:
        """Names that have the same values in these differ in their amounts alone."""
        return [*self._keys.columns(table.keys), "kind", *(self._unknowns[key] for key in table.keys)]
