"""The SQL that reduces a survey's names to the few sums from which each cell's figures follow.

The names are read once, into a narrow table. The sums' letters are those of docs/method/estimates.md. A name adds its
`amount` to each: 1, or the number that is being totalled, times the `part` of it that its row stands for.
"""

from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
from duckdb import DuckDBPyConnection

from webcensus.estimators.cells.amounts import Amounts
from webcensus.estimators.cells.questions import Key, Scope
from webcensus.estimators.cells.stacks import Split, Stacks, Stream, in_unit
from webcensus.estimators.intervals import Floats, ratio
from webcensus.estimators.measures import UNITS, Measure
from webcensus.store.database import holding
from webcensus.store.tables import LIST_WEIGHT

_IS_SAMPLED = "sampled_families < families"
_IS_DRAWN = f"if({_IS_SAMPLED}, sampled, {LIST_WEIGHT} > 1)"  # a visited name that stands for others
# Ten drawn families of an address tell as much of a group there as one of its own, and all of them as ten at most.
_NEIGHBOURS_WORTH = "least(m / 10, 10)"
_MAY_BE_IN_SCOPE = "(in_group OR no_group) AND (in_class OR no_class OR undrawn)"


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


class InBand(NamedTuple):
    """What the list has of one group, on the addresses whose sampling rates are within a factor of four."""

    listed: Floats
    scaled: Floats
    """Those that also stand for names outside a sample of the list."""
    undrawn: Floats
    w: Floats
    """The most that a family which the sample missed could add."""
    heaviest: Floats
    """The largest amount of an undrawn name."""
    neighbours: Floats
    """How many of its undrawn names its own sample must stand for, to tell as much as its neighbours do."""
    addresses: Floats
    """Those that have undrawn names of the group."""


class OnAddress(NamedTuple):
    """One cell on one sampled address. y is a family's count in the cell, and x its size in the cell's group."""

    m: Floats
    a: Floats
    family_size: Floats
    """The mean on the address, and at least 1."""
    undrawn: Floats
    """The group's names that were not drawn."""
    undrawn_squares: Floats
    """The sum of their squared amounts."""
    w: Floats
    x: Floats
    xx: Floats
    p: Floats
    p_of_whole: Floats
    """That of all the cells that differ from this one in the last class alone."""
    y: Floats
    yy: Floats
    xy: Floats
    y_by_size: Floats
    """Each y times its family's whole size, in any group."""
    f2: Floats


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


class Sums(Stacks):
    """The sums of one population, for any of `splits`."""

    def __init__(
        self,
        db: DuckDBPyConnection,
        tables: ExitStack,
        amounts: Amounts,
        splits: Collection[Split],
        measures: Sequence[Measure],
    ) -> None:
        """Its own tables are dropped when `tables` is closed."""
        super().__init__(db, splits, measures, amounts.rows)
        self._amounts = amounts
        self._population = amounts.population
        counts = self._each_unit(
            "count_if({unit}) AS listed_{u}, count_if({unit} AND scaled) AS scaled_{u}, "
            "sum(number) FILTER ({unit}) AS total_{u}, sum(number) FILTER ({unit} AND scaled) AS scaled_total_{u}"
        )
        rows = f"""SELECT could_not_tell, heads_domain, {LIST_WEIGHT} > 1 AS scaled, {amounts.number} AS number
                   FROM {self._population.source}"""
        self._list = _row(
            db,
            f"SELECT count_if(could_not_tell) AS inconclusive, max(number) AS most, {counts} FROM ({rows})",
        )
        self._names = tables.enter_context(holding(db, amounts.rows, self._names_sql()))
        self._drawn = tables.enter_context(holding(db, 0, self._drawn_sql()))
        first, *others = map(self._places_sql, self._stacks({split.by_groups for split in splits}))
        self._places = tables.enter_context(holding(db, 0, first))
        for select in others:
            db.execute(f"INSERT INTO {self._places} {select}")

    def frame(self) -> Frame:
        sizes = self._each_unit("sum((1 + a) * amount * size_{u}) FILTER ({unit}) AS squares_{u}")
        sums = self._list | _row(self._db, f"SELECT {sizes} FROM {self._drawn}")

        def by_measure(name: str) -> Floats:
            return np.array([sums[f"{name}_{measure.unit}"] for measure in self._measures])

        given = [self._population.list_size.get(measure.unit, 0) for measure in self._measures]
        absent = np.maximum(0, given - by_measure("listed"))
        return Frame(
            size=by_measure("total") + absent * sums["most"],
            absent=absent * sums["most"],
            scaled=by_measure("scaled_total"),
            squares=by_measure("squares"),
            s=1 + ratio(absent, by_measure("scaled")),
            is_known=not (absent.any() and self._population.number),
        )

    def listed(self) -> Stream[InBand]:
        """For each group of each split, a row for each band."""
        sums = self._each_unit(
            "sum(listed_{u}) AS listed_{u}, sum(scaled_{u}) AS scaled_{u}, sum(undrawn_{u}) AS undrawn_{u}, "
            "least(sum(undrawn_{u}), max(w_{u})) AS w_{u}, max(most_{u}) AS heaviest_{u}, "
            f"max(least(w_{{u}}, undrawn_{{u}}) * {_NEIGHBOURS_WORTH}) AS neighbours_{{u}}, "
            "count_if(undrawn_{u} > 0) AS addresses_{u}"
        )
        select = f"SELECT split, {', '.join(self._groups)}, band, {sums} FROM {self._places} GROUP BY ALL"
        return self._stream([select], InBand)

    def seen(self, splits: Iterable[Split]) -> Stream[Seen]:
        return self._stream(map(self._seen_sql, self._stacks(splits)), Seen)

    def on_addresses(self, splits: Iterable[Split]) -> Stream[OnAddress]:
        """Each cell's values are followed by whether it meets the scope's condition, and by the address's band."""
        return self._stream(map(self._on_addresses_sql, self._stacks(splits)), OnAddress, "passes", "band")

    def in_doubt(self, splits: Iterable[Split]) -> Stream[InDoubt]:
        """The values are followed by a number that has a bit for each key whose value is unknown."""
        return self._stream(map(self._in_doubt_sql, self._stacks(splits)), InDoubt, "unknown")

    def distinct_addresses(self, splits: Iterable[Split], measure: Measure) -> Stream[DistinctAddresses]:
        """The values are followed by the same number as in `in_doubt`."""
        selects = (self._distinct_addresses_sql(split, measure) for split in splits)
        return self._stream(selects, DistinctAddresses, "unknown")

    # The tables that all the queries read.

    def _names_sql(self) -> str:
        """The names that may be in the scope, and the drawn ones that say what its undrawn ones are like.

        `no_...` says that we could not tell a value.
        """
        source, scope, amounts = self._population.source, self._population.scope, self._amounts
        seen = scope.seen or Key("true")
        columns = self._key_columns()
        columns += [f"({key.unknown}) IS TRUE AS no_{column}" for key, column in self._columns.items()]
        tests: dict[str, Measure] = {}  # some are dear, so measures that have the same one share its column
        might = []
        for measure in self._measures:
            counts = measure.counting.counts
            test = measure.counting.might_count if self._list["inconclusive"] else "false"
            if walled := amounts.behind_a_wall(measure):
                test = f"{test} OR {walled}"
            might.append(f"test_{tests.setdefault(test, measure)} AS might_{measure}")
            columns.append(f"least(coalesce(({counts})::INTEGER, 0), 3)::TINYINT AS shows_{measure}")
        columns += [
            f"({test.replace('{source}', source)}) IS TRUE AS test_{first}" for test, first in tests.items()
        ]
        if any(measure.counting.per_address for measure in self._measures):
            columns.append("ip, coalesce(ip, host) AS ip_or_name, hash(host) AS name_id")
        is_needed = _IS_DRAWN
        if scope.group != Scope().group:
            addresses = f"SELECT ip FROM {source} WHERE {_IS_SAMPLED} AND ({scope.group.sql})"
            is_needed += f" AND ({LIST_WEIGHT} > 1 OR ip IN ({addresses}))"
        names = f"""
            SELECT heads_domain, {", ".join(columns)},
                   {amounts.part} AS part, {amounts.number} AS number, {amounts.part} * {amounts.number} AS amount,
                   ({scope.group.sql}) IS TRUE AS in_group, ({scope.group.unknown}) IS TRUE AS no_group,
                   ({seen.sql}) IS TRUE AS in_class, ({seen.unknown}) IS TRUE AS no_class,
                   if({_IS_SAMPLED}, ip, '') AS address, ({_IS_SAMPLED} AND NOT sampled) IS TRUE AS undrawn,
                   if({_IS_DRAWN}, hash(family), NULL) AS drawn_family,
                   if({_IS_DRAWN}, sampled_families, NULL) AS m,
                   if({_IS_DRAWN}, coalesce(families / sampled_families - 1, 0), NULL) AS a,
                   {LIST_WEIGHT}::DOUBLE AS list_weight, coalesce(weight, {LIST_WEIGHT})::DOUBLE AS visit_weight
            FROM {amounts.source} WHERE ({scope.group.sql}) IS TRUE OR {scope.group.unknown} OR ({is_needed})
        """
        return (
            f"SELECT COLUMNS(lambda name: NOT starts_with(name, 'test_')), {', '.join(might)} FROM ({names})"
        )

    def _drawn_sql(self) -> str:
        """The drawn names. The addresses that were visited in full count as one, whose name is empty.

        `part_...` is a name's part in its address's mean. Where no drawn name heads a domain, all names serve.
        """
        sizes = self._each_unit(
            "coalesce(sum(amount) FILTER ({unit}) OVER in_family, 0) AS size_{u}, "
            "coalesce(sum(amount) FILTER ({unit} AND in_group) OVER in_family, 0) AS x_{u}"
        )
        return f"""
            SELECT *, {sizes}, part / sum(part) OVER on_address AS part_names,
                   coalesce(part * heads_domain::INTEGER / sum(part) FILTER (heads_domain) OVER on_address, part_names)
                       AS part_registrations
            FROM {self._names} WHERE drawn_family NOTNULL
            WINDOW on_address AS (PARTITION BY address), in_family AS (PARTITION BY address, drawn_family)
        """

    def _places_sql(self, splits: Sequence[Split]) -> str:
        """Each group on each address."""
        groups = ", ".join(self._groups)
        columns = """heads_domain, address, undrawn, list_weight > 1 AS scaled, part, number, amount,
                     if(address = '', NULL, drawn_family) AS drawn_family"""
        rows = self._stack(splits, self._names, "in_group", columns)
        in_family = self._each_unit(
            "sum(amount) FILTER ({unit}) AS n_{u}, sum(part) FILTER ({unit} AND undrawn) AS count_{u}, "
            "sum(amount * number) FILTER ({unit} AND undrawn) AS squares_{u}, "
            "max(number) FILTER ({unit} AND undrawn) AS most_{u}"
        )
        sums = self._each_unit(
            "sum(n_{u}) AS listed_{u}, sum(n_{u} * scaled::INTEGER) AS scaled_{u}, "
            "sum(n_{u} * undrawn::INTEGER) AS undrawn_{u}, sum(n_{u}) FILTER (drawn_family NOTNULL) AS x_{u}, "
            "sum(n_{u} * n_{u}) FILTER (drawn_family NOTNULL) AS xx_{u}, sum(squares_{u}) AS undrawn_squares_{u}, "
            "sum(count_{u}) AS count_{u}, max(most_{u}) AS most_{u}"
        )
        sizes = self._each_unit("greatest(1, sum(part) FILTER ({unit}) / any_value(m)) AS family_size_{u}")
        w = self._each_unit("greatest(a * family_size_{u} * undrawn_{u} / count_{u}, most_{u}) AS w_{u}")
        return f"""
            WITH families AS (
                SELECT split, {groups}, address, drawn_family, undrawn, scaled, {in_family} FROM {rows} GROUP BY ALL
            ), addresses AS (
                SELECT address, any_value(m) AS m, any_value(a) AS a, floor(log2(1 + any_value(a)) / 2) AS band, {sizes}
                FROM {self._drawn} WHERE address <> '' GROUP BY address
            )
            SELECT *, {w} FROM (SELECT split, {groups}, address, {sums} FROM families GROUP BY ALL)
            LEFT JOIN addresses USING (address)
        """

    # The queries of the streams.

    def _seen_sql(self, splits: Sequence[Split]) -> str:
        rows = self._stack(splits, self._names, "in_group AND in_class AND NOT undrawn", self._shown)
        counts = self._each("sum(amount) FILTER ({unit} AND shows_{m} > 0) AS seen_{m}")
        return f"SELECT split, {self._keys}, {counts} FROM {rows} GROUP BY ALL"

    def _on_addresses_sql(self, splits: Sequence[Split]) -> str:
        """Each group on a sampled address meets each class that any of the address's drawn names has."""

        def passes(split: Split) -> dict[str, str]:
            return {"passes": "in_class" if split.is_filtered else "true"}

        def of_donors(split: Split) -> dict[str, str]:
            # An address's mean is over all its drawn names, in whichever group.
            no_groups = dict.fromkeys(self._groups, "NULL::TEXT")
            whole = f"hash({', '.join(['0', *(self._columns[key] for key in split.classes[:-1])])})"
            return (
                passes(split)
                | no_groups
                | {"group_split": str(self._numbers[split.by_groups]), "whole": whole}
            )

        def of_members(split: Split) -> dict[str, str]:
            # Where a cell is a whole group, a family's size in it is its own count of the unit.
            sizes = {
                f"x_{unit}": "NULL::DOUBLE" if split == split.by_groups else f"x_{unit}"
                for unit in self._units
            }
            return passes(split) | sizes

        groups, classes = ", ".join(self._groups), ", ".join(self._classes)
        columns = f"address, {self._shown}, {self._each_unit('part_{u}')}"
        donors = self._stack(
            splits,
            lambda split: self._spread(self._drawn, split.classes),
            "address <> ''",
            columns,
            of_donors,
        )
        columns = f"address, drawn_family, {self._shown}, {self._each_unit('size_{u}')}"
        members = self._stack(splits, self._members, "in_group", columns, of_members)
        means = self._each("least(1, sum(part_{u} * (shows_{m} = 1)::INTEGER)) AS p_{m}")
        wholes = self._each("least(1, sum(p_{m}) OVER in_whole) AS p_of_whole_{m}")
        # A page that several families show is a template, and the undrawn families add nothing to it.
        in_family = self._each(
            "sum(amount) FILTER ({unit} AND shows_{m} = 1) AS y_{m}, sum(amount) FILTER (shows_{m} = 2) AS f2_{m}"
        )
        sums = self._each(
            "sum(y_{m}) AS y_{m}, sum(y_{m} * y_{m}) AS yy_{m}, sum(y_{m} * coalesce(x_{u}, y_{u})) AS xy_{m}, "
            "sum(y_{m} * size_{u}) AS y_by_size_{m}, sum(f2_{m}) AS f2_{m}"
        )
        cell = ["split", *self._groups, *self._classes, "passes", "address"]
        return f"""
            WITH means AS (
                SELECT *, {wholes}
                FROM (SELECT split, group_split, {classes}, passes, address, whole, {means} FROM {donors} GROUP BY ALL)
                WINDOW in_whole AS (PARTITION BY split, passes, address, whole)
            ), expected AS (
                FROM (SELECT * RENAME (split AS group_split) FROM {self._places})
                JOIN means USING (group_split, address)
            ), families AS (
                SELECT split, {groups}, {classes}, passes, address, drawn_family,
                       {self._each_unit("x_{u}, size_{u}")}, {in_family}
                FROM {members} GROUP BY ALL
            ), found AS (SELECT {", ".join(cell)}, {sums} FROM families GROUP BY ALL)
            SELECT {", ".join(f"coalesce(expected.{name}, found.{name}) AS {name}" for name in cell)},
                   coalesce(band, 0) AS band,
                   expected.* EXCLUDE ({", ".join(cell)}, band), found.* EXCLUDE ({", ".join(cell)})
            FROM expected FULL JOIN found
            ON {" AND ".join(f"expected.{name} IS NOT DISTINCT FROM found.{name}" for name in cell)}
        """

    def _members(self, split: Split) -> str:
        """The drawn names in each of its groups, with their families' sizes there."""
        drawn = self._spread(self._drawn, split.groups)
        if split.groups and split != split.by_groups:
            groups = ", ".join(self._columns[key] for key in split.groups)
            sizes = self._each_unit(
                "coalesce(sum(amount) FILTER ({unit} AND in_group) OVER in_family, 0) AS x_{u}"
            )
            window = f"in_family AS (PARTITION BY {groups}, address, drawn_family)"
            drawn = f"(SELECT * REPLACE ({sizes}) FROM {drawn} WINDOW {window})"
        return self._spread(drawn, split.classes)

    def _in_doubt_sql(self, splits: Sequence[Split]) -> str:
        sums = []
        for measure in self._measures:
            # An undrawn name has no class, but a whole group counts it. If its group is unknown, the drawn names
            # do not stand for it: a joined survey lacks the values of just the undrawn ones.
            weight = "if(is_outside, list_weight, if(undrawn, 0, visit_weight))"
            if measure in UNITS:
                weight = f"if(is_whole_group, list_weight, {weight})"
            counts = f"(shows_{measure} > 0 OR (undrawn AND is_outside))"
            moves = f"amount * (may_move AND {in_unit(measure)} AND {counts})::INTEGER"
            might = f"amount * might_{measure}::INTEGER"
            sums += [
                f"sum({might} * visit_weight + {moves} * {weight}) AS weight_{measure}",
                f"sum({might} + {moves}) AS names_{measure}",
                f"sum({might} * visit_weight) AS new_weight_{measure}",
                f"sum(in_scope::INTEGER * {moves} * {weight}) AS own_weight_{measure}",
                f"sum(in_scope::INTEGER * {moves}) AS own_names_{measure}",
            ]
        might_count = " OR ".join(f"might_{measure}" for measure in self._measures)
        flags = " OR ".join([might_count, "no_group", "no_class", *self._flags(*splits)])
        columns = f"""{self._shown}, {self._each("might_{m}")}, undrawn, list_weight, visit_weight,
                      in_group AND in_class AS in_scope, in_class OR no_class AS may_pass"""
        rows = self._stack(splits, self._names, f"{_MAY_BE_IN_SCOPE} AND ({flags})", columns, self._unknown)
        return f"""SELECT split, {self._keys}, unknown, is_outside, {", ".join(sums)}
                   FROM {rows} WHERE ({might_count} OR may_move) AND (may_pass OR is_outside) GROUP BY ALL"""

    def _distinct_addresses_sql(self, split: Split, measure: Measure) -> str:
        columns = f"""ip, ip_or_name, name_id, part, undrawn, in_group AND in_class AS in_scope,
                      shows_{measure} > 0 AS counts, might_{measure} AS might_count,
                      if(list_weight > 1, drawn_family, NULL) AS scaled_family"""
        rows = self._stack([split], self._names, _MAY_BE_IN_SCOPE, columns, self._unknown)
        all_classes = 2 ** len(split.keys) - 2 ** len(split.groups)
        is_unknown = {name: f"unknown & {2**place} > 0" for place, name in enumerate(self._names_of(split))}
        known = [f"if({test}, NULL, {name}) AS {name}" for name, test in is_unknown.items()]
        matches = [
            f"({test} OR seen.{name} IS NOT DISTINCT FROM possible.{name})"
            for name, test in is_unknown.items()
        ]
        keys = ["split", *is_unknown]
        shown = f"{rows} WHERE counts AND in_scope AND ip NOTNULL"
        if self._amounts.is_divided:  # the parts of one name exclude each other
            shown = f"""(
                SELECT {", ".join(keys)}, ip, scaled_family, name_id, sum(part) AS part FROM {shown} GROUP BY ALL
            )"""
        return f"""
            WITH seen AS (
                SELECT {", ".join(keys)}, ip, 1 - product(1 - part) AS chance,
                       count(scaled_family) = count(*) AND min(scaled_family) = max(scaled_family) AS is_f1
                FROM {shown} GROUP BY ALL
            ), possible AS (
                SELECT DISTINCT {", ".join(["split", *known])}, unknown, ip_or_name
                FROM (SELECT * REPLACE (unknown | if(undrawn, {all_classes}, 0) AS unknown) FROM {rows})
                WHERE undrawn OR might_count OR (counts AND (may_move OR ip IS NULL))
            )
            SELECT {", ".join(keys)}, 0 AS unknown, sum(chance) AS seen, sum(chance) FILTER (is_f1) AS f1
            FROM seen GROUP BY ALL
            UNION ALL BY NAME
            SELECT {", ".join(keys)}, unknown, count(*) AS possible FROM possible GROUP BY ALL
            UNION ALL BY NAME
            SELECT {", ".join(f"seen.{name}" for name in keys)}, 0 AS unknown, sum(chance) AS possible_but_seen
            FROM seen JOIN possible ON {" AND ".join(["ip = ip_or_name", *matches])} GROUP BY ALL
        """

    def _unknown(self, split: Split) -> dict[str, str]:
        """The columns that say what is unknown of a name's cell."""
        flags = self._flags(split)
        groups, classes = flags[: len(split.groups)], flags[len(split.groups) :]
        is_outside = " OR ".join(["no_group", *groups])
        bits = [*groups, *(f"({flag} OR (undrawn AND ({is_outside})))" for flag in classes)]
        return {
            "unknown": " + ".join(["0", *(f"{2**place} * {bit}::INTEGER" for place, bit in enumerate(bits))]),
            "is_outside": is_outside,
            "may_move": " OR ".join(["no_group", "no_class", *flags]),
            "is_whole_group": str(split == split.by_groups),
        }

    def _flags(self, *splits: Split) -> list[str]:
        return [f"no_{self._columns[key]}" for split in splits for key in split.keys]

    @property
    def _shown(self) -> str:
        return f"heads_domain, amount, {self._each('shows_{m}')}"


def _row(db: DuckDBPyConnection, select: str) -> dict[str, float]:
    result = db.execute(select)
    names = [name for name, *_ in result.description]
    [row] = result.fetchall()
    return {name: float(value or 0) for name, value in zip(names, row, strict=True)}
