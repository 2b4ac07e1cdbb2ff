"""The SQL that reduces a survey's names to the few sums from which each cell's figures follow.

The names are read once, into a narrow table. Each query then serves many tables, whose rows it stacks: in a small
survey, planning a query takes far longer than running it. The sums leave as a stream of arrays, with a row for each
key and a column for each measure. Their letters are those of docs/method/estimates.md.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple, TypeVar

import numpy as np
from duckdb import DuckDBPyConnection

from webcensus.estimate.cells.questions import Key, Population, Scope
from webcensus.estimate.intervals import Floats
from webcensus.estimate.measures import UNITS, Measure
from webcensus.store import memory
from webcensus.store.database import batches, holding
from webcensus.store.tables import LIST_WEIGHT

Values = tuple[Any, ...]
"""What names a cell: the value of each key, as text or None."""

_IS_SAMPLED = "sampled_families < families"
_IS_DRAWN = f"if({_IS_SAMPLED}, sampled, {LIST_WEIGHT} > 1)"  # a visited name that stands for others
_MAY_BE_IN_SCOPE = "(in_group OR no_group) AND (in_class OR no_class)"


class Split(NamedTuple):
    """A division of the names into cells. Its sums come with the values of its groups and then of its classes."""

    groups: tuple[Key, ...]
    classes: tuple[Key, ...] = ()
    is_filtered: bool = False
    """Whether a cell holds only the names that meet a condition on what a visit shows."""

    @property
    def keys(self) -> tuple[Key, ...]:
        return self.groups + self.classes

    @property
    def by_groups(self) -> "Split":
        return Split(self.groups)


class Frame(NamedTuple):
    """The whole list, in each measure's unit."""

    size: Floats
    absent: Floats
    """How many of those a sample of the list left out."""
    scaled: Floats
    """How many of the others stand for them."""
    squares: Floats
    """The sum of the squared sizes of their families."""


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


class OnAddress(NamedTuple):
    """One cell on one sampled address. y is a family's count in the cell, and x its size in the cell's group."""

    m: Floats
    a: Floats
    family_size: Floats
    """The mean on the address, and at least 1."""
    undrawn: Floats
    """The group's names that were not drawn."""
    x: Floats
    xx: Floats
    p: Floats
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


_Record = TypeVar("_Record", bound=NamedTuple)
Stream = Iterator[tuple[Split, list[Values], _Record]]


class Sums:
    """The sums of one population, for any of `splits`."""

    def __init__(
        self,
        db: DuckDBPyConnection,
        tables: ExitStack,
        population: Population,
        splits: Collection[Split],
        measures: Sequence[Measure],
    ) -> None:
        """Its own tables are dropped when `tables` is closed."""
        self._db = db
        self._population = population
        self._measures = measures
        self._units = [measure for measure in measures if measure in UNITS]
        self._numbers = {split: number for number, split in enumerate(splits)}
        keys = dict.fromkeys(key for split in splits for key in split.keys)
        self._columns = {key: f"key_{number}" for number, key in enumerate(keys)}
        # Stacked tables share these columns, and one with fewer keys leaves some of them null.
        self._groups = [f"g{place}" for place in range(max(1, *(len(split.groups) for split in splits)))]
        self._classes = [f"c{place}" for place in range(max(1, *(len(split.classes) for split in splits)))]

        counts = self._each_unit("count_if({unit}) AS listed_{u}, count_if({unit} AND scaled) AS scaled_{u}")
        self._list = self._row(f"""
            SELECT count_if(could_not_tell) AS inconclusive, {counts}
            FROM (SELECT could_not_tell, heads_domain, {LIST_WEIGHT} > 1 AS scaled FROM {population.source})
        """)
        names = int(self._list["listed_names"])
        self._stacked = max(1, memory.slice_rows() // max(1, names))
        self._names = tables.enter_context(holding(db, names, self._names_sql()))
        self._drawn = tables.enter_context(holding(db, 0, self._drawn_sql()))
        first, *others = map(self._places_sql, self._stacks({split.by_groups for split in splits}))
        self._places = tables.enter_context(holding(db, 0, first))
        for select in others:
            db.execute(f"INSERT INTO {self._places} {select}")

    def frame(self) -> Frame:
        sizes = self._each_unit("sum((1 + a) * size_{u}) FILTER ({unit}) AS squares_{u}")
        sums = self._list | self._row(f"SELECT {sizes} FROM {self._drawn}")

        def by_measure(name: str) -> Floats:
            return np.array([sums[f"{name}_{measure.unit}"] for measure in self._measures])

        given = [self._population.list_size.get(measure.unit, 0) for measure in self._measures]
        size = np.maximum(given, by_measure("listed"))
        return Frame(size, size - by_measure("listed"), by_measure("scaled"), by_measure("squares"))

    def listed(self) -> Stream[InBand]:
        """For each group of each split, a row for each band."""
        sums = self._each_unit(
            "sum(listed_{u}) AS listed_{u}, sum(scaled_{u}) AS scaled_{u}, sum(undrawn_{u}) AS undrawn_{u}, "
            "least(sum(undrawn_{u}), max(a * family_size_{u}) FILTER (undrawn_names > 0)) AS w_{u}"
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
        source, scope = self._population.source, self._population.scope
        seen = scope.seen or Key("true")
        columns = []
        for key, column in self._columns.items():
            kind = "TEXT[]" if key.is_list else "TEXT"
            columns.append(f"({key.sql})::{kind} AS {column}, ({key.unknown}) IS TRUE AS no_{column}")
        tests: dict[str, Measure] = {}  # some are dear, so measures that have the same one share its column
        might = []
        for measure in self._measures:
            counts = measure.counting.counts
            test = measure.counting.might_count if self._list["inconclusive"] else "false"
            might.append(f"test_{tests.setdefault(test, measure)} AS might_{measure}")
            columns.append(f"least(coalesce(({counts})::INTEGER, 0), 3)::TINYINT AS shows_{measure}")
        columns += [
            f"({test.replace('{source}', source)}) IS TRUE AS test_{first}" for test, first in tests.items()
        ]
        if any(measure.counting.per_address for measure in self._measures):
            columns.append("ip, coalesce(ip, host) AS ip_or_name")
        is_needed = _IS_DRAWN
        if scope.group != Scope().group:
            addresses = f"SELECT ip FROM {source} WHERE {_IS_SAMPLED} AND ({scope.group.sql})"
            is_needed += f" AND ({LIST_WEIGHT} > 1 OR ip IN ({addresses}))"
        names = f"""
            SELECT heads_domain, could_not_tell, {", ".join(columns)},
                   ({scope.group.sql}) IS TRUE AS in_group, ({scope.group.unknown}) IS TRUE AS no_group,
                   ({seen.sql}) IS TRUE AS in_class, ({seen.unknown}) IS TRUE AS no_class,
                   if({_IS_SAMPLED}, ip, '') AS address, ({_IS_SAMPLED} AND NOT sampled) IS TRUE AS undrawn,
                   if({_IS_DRAWN}, hash(family), NULL) AS drawn_family,
                   if({_IS_DRAWN}, sampled_families, NULL) AS m,
                   if({_IS_DRAWN}, coalesce(families / sampled_families - 1, 0), NULL) AS a,
                   {LIST_WEIGHT}::DOUBLE AS list_weight, coalesce(weight, {LIST_WEIGHT})::DOUBLE AS visit_weight
            FROM {source} WHERE ({scope.group.sql}) IS TRUE OR {scope.group.unknown} OR ({is_needed})
        """
        return (
            f"SELECT COLUMNS(lambda name: NOT starts_with(name, 'test_')), {', '.join(might)} FROM ({names})"
        )

    def _drawn_sql(self) -> str:
        """The drawn names. The addresses that were visited in full count as one, whose name is empty.

        `part_...` is a name's part in its address's mean. Where no drawn name heads a domain, all names serve.
        """
        sizes = self._each_unit(
            "count(*) FILTER ({unit}) OVER in_family AS size_{u}, "
            "count(*) FILTER ({unit} AND in_group) OVER in_family AS x_{u}"
        )
        return f"""
            SELECT *, {sizes}, 1 / count(*) OVER on_address AS part_names,
                   coalesce(heads_domain::INTEGER / nullif(count_if(heads_domain) OVER on_address, 0), part_names)
                       AS part_registrations
            FROM {self._names} WHERE drawn_family NOTNULL
            WINDOW on_address AS (PARTITION BY address), in_family AS (PARTITION BY address, drawn_family)
        """

    def _places_sql(self, splits: Sequence[Split]) -> str:
        """Each group on each address."""
        groups = ", ".join(self._groups)
        columns = """heads_domain, address, undrawn, list_weight > 1 AS scaled,
                     if(address = '', NULL, drawn_family) AS drawn_family"""
        rows = self._stack(splits, self._names, "in_group", columns)
        in_family = self._each_unit("count_if({unit})::BIGINT AS n_{u}")
        sums = self._each_unit(
            "sum(n_{u}) AS listed_{u}, sum(n_{u} * scaled::INTEGER) AS scaled_{u}, "
            "sum(n_{u} * undrawn::INTEGER) AS undrawn_{u}, sum(n_{u}) FILTER (drawn_family NOTNULL) AS x_{u}, "
            "sum(n_{u} * n_{u}) FILTER (drawn_family NOTNULL) AS xx_{u}"
        )
        sizes = self._each_unit("greatest(1, count_if({unit}) / any_value(m)) AS family_size_{u}")
        return f"""
            WITH families AS (
                SELECT split, {groups}, address, drawn_family, undrawn, scaled, {in_family} FROM {rows} GROUP BY ALL
            ), addresses AS (
                SELECT address, any_value(m) AS m, any_value(a) AS a, floor(log2(1 + any_value(a)) / 2) AS band, {sizes}
                FROM {self._drawn} WHERE address <> '' GROUP BY address
            )
            FROM (SELECT split, {groups}, address, {sums} FROM families GROUP BY ALL)
            LEFT JOIN addresses USING (address)
        """

    # The queries of the streams.

    def _seen_sql(self, splits: Sequence[Split]) -> str:
        rows = self._stack(splits, self._names, "in_group AND in_class AND NOT undrawn", self._shown)
        counts = self._each("count_if({unit} AND shows_{m} > 0) AS seen_{m}")
        return f"SELECT split, {self._keys}, {counts} FROM {rows} GROUP BY ALL"

    def _on_addresses_sql(self, splits: Sequence[Split]) -> str:
        """Each group on a sampled address meets each class that any of the address's drawn names has."""

        def passes(split: Split) -> dict[str, str]:
            return {"passes": "in_class" if split.is_filtered else "true"}

        def of_donors(split: Split) -> dict[str, str]:
            # An address's mean is over all its drawn names, in whichever group.
            no_groups = dict.fromkeys(self._groups, "NULL::TEXT")
            return passes(split) | no_groups | {"group_split": str(self._numbers[split.by_groups])}

        def of_members(split: Split) -> dict[str, str]:
            # Where a cell is a whole group, a family's size in it is its own count of the unit.
            sizes = {
                f"x_{unit}": "NULL::BIGINT" if split == split.by_groups else f"x_{unit}"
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
        # A page that several families show is a template, and the undrawn families add nothing to it.
        in_family = self._each(
            "count_if({unit} AND shows_{m} = 1)::BIGINT AS y_{m}, count_if(shows_{m} = 2)::BIGINT AS f2_{m}"
        )
        sums = self._each(
            "sum(y_{m}) AS y_{m}, sum(y_{m} * y_{m}) AS yy_{m}, sum(y_{m} * coalesce(x_{u}, y_{u})) AS xy_{m}, "
            "sum(y_{m} * size_{u}) AS y_by_size_{m}, sum(f2_{m}) AS f2_{m}"
        )
        cell = ["split", *self._groups, *self._classes, "passes", "address"]
        return f"""
            WITH means AS (
                SELECT split, group_split, {classes}, passes, address, {means}
                FROM {donors} GROUP BY ALL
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
            sizes = self._each_unit("count(*) FILTER ({unit} AND in_group) OVER in_family AS x_{u}")
            window = f"in_family AS (PARTITION BY {groups}, address, drawn_family)"
            drawn = f"(SELECT * REPLACE ({sizes}) FROM {drawn} WINDOW {window})"
        return self._spread(drawn, split.classes)

    def _in_doubt_sql(self, splits: Sequence[Split]) -> str:
        sums = []
        for measure in self._measures:
            # An undrawn name has no class, but a whole group counts it.
            weight = "if(undrawn, 0, visit_weight)"
            if measure in UNITS:
                weight = f"if(is_whole_group, list_weight, {weight})"
            moves = f"(may_move AND {_in_unit(measure)} AND shows_{measure} > 0)::INTEGER"
            sums += [
                f"sum(might_{measure}::INTEGER * visit_weight + {moves} * {weight}) AS weight_{measure}",
                f"sum(might_{measure}::INTEGER + {moves}) AS names_{measure}",
                f"sum(in_scope::INTEGER * {moves} * {weight}) AS own_weight_{measure}",
                f"sum(in_scope::INTEGER * {moves}) AS own_names_{measure}",
            ]
        flags = " OR ".join(["could_not_tell", "no_group", "no_class", *self._flags(*splits)])
        columns = f"""{self._shown}, {self._each("might_{m}")}, could_not_tell, undrawn, list_weight, visit_weight,
                      in_group AND in_class AS in_scope"""
        rows = self._stack(splits, self._names, f"{_MAY_BE_IN_SCOPE} AND ({flags})", columns, self._unknown)
        return f"""SELECT split, {self._keys}, unknown, is_outside, {", ".join(sums)}
                   FROM {rows} WHERE could_not_tell OR may_move GROUP BY ALL"""

    def _distinct_addresses_sql(self, split: Split, measure: Measure) -> str:
        columns = f"""ip, ip_or_name, undrawn, in_group AND in_class AS in_scope, shows_{measure} > 0 AS counts,
                      might_{measure} AS might_count, if(list_weight > 1, drawn_family, NULL) AS scaled_family"""
        where = "(in_group OR no_group) AND (in_class OR no_class OR undrawn)"
        rows = self._stack([split], self._names, where, columns, self._unknown)
        all_classes = 2 ** len(split.keys) - 2 ** len(split.groups)
        is_unknown = {name: f"unknown & {2**place} > 0" for place, name in enumerate(self._names_of(split))}
        known = [f"if({test}, NULL, {name}) AS {name}" for name, test in is_unknown.items()]
        matches = [
            f"({test} OR seen.{name} IS NOT DISTINCT FROM possible.{name})"
            for name, test in is_unknown.items()
        ]
        keys = ["split", *is_unknown]
        return f"""
            WITH seen AS (
                SELECT {", ".join(keys)}, ip,
                       count(scaled_family) = count(*) AND min(scaled_family) = max(scaled_family) AS is_f1
                FROM {rows} WHERE counts AND in_scope AND ip NOTNULL GROUP BY ALL
            ), possible AS (
                SELECT DISTINCT {", ".join(["split", *known])}, unknown, ip_or_name
                FROM (SELECT * REPLACE (unknown | if(undrawn, {all_classes}, 0) AS unknown) FROM {rows})
                WHERE undrawn OR might_count OR (counts AND (may_move OR ip IS NULL))
            )
            SELECT {", ".join(keys)}, 0 AS unknown, count(*) AS seen, count_if(is_f1) AS f1 FROM seen GROUP BY ALL
            UNION ALL BY NAME
            SELECT {", ".join(keys)}, unknown, count(*) AS possible FROM possible GROUP BY ALL
            UNION ALL BY NAME
            SELECT {", ".join(f"seen.{name}" for name in keys)}, 0 AS unknown, count(*) AS possible_but_seen
            FROM seen JOIN possible ON {" AND ".join(["ip = ip_or_name", *matches])} GROUP BY ALL
        """

    def _unknown(self, split: Split) -> dict[str, str]:
        """The columns that say what is unknown of a name's cell."""
        flags = self._flags(split)
        return {
            "unknown": " + ".join(
                ["0", *(f"{2**place} * {flag}::INTEGER" for place, flag in enumerate(flags))]
            ),
            "is_outside": " OR ".join(["no_group", *flags[: len(split.groups)]]),
            "may_move": " OR ".join(["no_group", "no_class", *flags]),
            "is_whole_group": str(split == split.by_groups),
        }

    def _flags(self, *splits: Split) -> list[str]:
        return [f"no_{self._columns[key]}" for split in splits for key in split.keys]

    # How the queries are put together, and read.

    @property
    def _keys(self) -> str:
        return ", ".join([*self._groups, *self._classes])

    @property
    def _shown(self) -> str:
        return f"heads_domain, {self._each('shows_{m}')}"

    def _each(self, template: str, measures: Sequence[Measure] = ()) -> str:
        """A list for SELECT. In the template, `m` is a measure, `u` its unit, and `unit` whether a name is one."""
        return ", ".join(
            template.format(m=measure, u=measure.unit, unit=_in_unit(measure))
            for measure in measures or self._measures
        )

    def _each_unit(self, template: str) -> str:
        return self._each(template, self._units)

    def _stacks(self, splits: Iterable[Split]) -> list[list[Split]]:
        """As many for each query as fit in memory."""
        ordered = sorted(splits, key=self._numbers.__getitem__)
        return [ordered[start : start + self._stacked] for start in range(0, len(ordered), self._stacked)]

    def _stack(
        self,
        splits: Sequence[Split],
        rows: str | Callable[[Split], str],
        where: str,
        columns: str,
        own_columns: Callable[[Split], dict[str, str]] = lambda _: {},
    ) -> str:
        """The rows once for each split, with its number and its keys. Splits of the same rows share one reading."""
        by_rows = defaultdict(list)
        for split in splits:
            values = dict.fromkeys([*self._groups, *self._classes], "NULL::TEXT")
            values |= zip(self._names_of(split), (self._columns[key] for key in split.keys), strict=True)
            source = rows(split) if callable(rows) else self._spread(rows, split.keys)
            by_rows[source].append({"split": str(self._numbers[split])} | values | own_columns(split))
        selects = []
        for source, owns in by_rows.items():
            stacked = ", ".join(f"{_in_turn([own[name] for own in owns])} AS {name}" for name in owns[0])
            selects.append(f"SELECT {stacked}, {columns} FROM {source} WHERE {where}")
        return f"({' UNION ALL '.join(selects)})"

    def _spread(self, rows: str, keys: Sequence[Key]) -> str:
        """With a row for each item of each list."""
        for column in dict.fromkeys(self._columns[key] for key in keys if key.is_list):
            rows = f"(SELECT * REPLACE (unnest({column}) AS {column}) FROM {rows})"
        return rows

    def _names_of(self, split: Split) -> list[str]:
        return self._groups[: len(split.groups)] + self._classes[: len(split.classes)]

    def _row(self, select: str) -> dict[str, float]:
        result = self._db.execute(select)
        names = [name for name, *_ in result.description]
        [row] = result.fetchall()
        return {name: float(value or 0) for name, value in zip(names, row, strict=True)}

    def _stream(self, selects: Iterable[str], record: type[_Record], *labels: str) -> Stream[_Record]:
        """A field of the record is the column of that name for each measure, or else for its unit, or for all."""
        splits = list(self._numbers)
        for select in selects:
            numbers = f"^({'|'.join(record._fields)})(_({'|'.join(self._measures)}))?$"
            result = self._db.sql(f"""
                SELECT COLUMNS('^([gc]\\d+|{"|".join(["split", *labels])})$'),
                       coalesce(COLUMNS('{numbers}')::DOUBLE, 0) FROM ({select})
            """)
            for batch in batches(result):
                columns = {name: batch[name].to_numpy(zero_copy_only=False) for name in batch.schema.names}
                sums = [self._matrix(columns, field) for field in record._fields]
                for number in set(columns["split"].tolist()):
                    split, rows = splits[number], columns["split"] == number
                    keys = [columns[name][rows].tolist() for name in (*self._names_of(split), *labels)]
                    values = list(zip(*keys, strict=True)) if keys else [()] * int(rows.sum())
                    yield split, values, record._make(matrix[rows] for matrix in sums)

    def _matrix(self, columns: dict[str, Floats], field: str) -> Floats:
        choices = ((f"{field}_{measure}", f"{field}_{measure.unit}", field) for measure in self._measures)
        return np.column_stack(
            [next(columns[name] for name in names if name in columns) for names in choices]
        )


def _in_unit(measure: Measure) -> str:
    return "heads_domain" if measure.counting.per_domain else "true"


def _in_turn(values: Sequence[str]) -> str:
    """SQL that repeats a row with each of the values."""
    return f"unnest([{', '.join(values)}])" if values[1:] else values[0]
