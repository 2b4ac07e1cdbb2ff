"""How the sampling errors of two surveys go together, in each row of any table. See docs/method/changes.md.

A figure is a difference estimate, so a family adds its residual to the error: y - P x, where y is what it counts for
in the row, x its size in the row's group, and P the row's mean in its stratum. A class has a residual in every family
of a stratum, also where y is 0. So the products of residuals are multiplied out, and each part is summed by itself.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from webcensus.estimators.compare.change import Moments, Sampling
from webcensus.estimators.compare.sides import BOTH, WHOLE, Sides, Table
from webcensus.store.database import Cut, by_slices, holding

_SURVEYS = ((1, 1), (2, 2), (1, 2), (2, 1))  # in the order of `Moments`
_SIZES = -1  # the place of a table whose y is x


class _Stage(Enum):
    """The two draws. Their errors are independent, so their covariances add up."""

    OF_ADDRESSES = auto()
    OF_THE_LIST = auto()


class Draws(NamedTuple):
    """How far two surveys were sampled."""

    is_sampled: tuple[bool, bool]
    by_stage: dict[_Stage, int]
    """The drawn names of both that stand for others."""
    mean_weight: float
    """Over all drawn names."""
    list_weight: float

    @classmethod
    def read(cls, db: DuckDBPyConnection, sides: Sides) -> "Draws":
        drawn = (
            f"SELECT {n} AS side, q{n} AS q, s{n} AS s FROM {sides.source(n)} WHERE drawn{n}" for n in BOTH
        )
        [(old, new, thinned, scaled, mean, most)] = db.execute(f"""
            SELECT bool_or(side = 1 AND s > q), bool_or(side = 2 AND s > q), count_if(q < 1), count_if(s > 1),
                   avg(s / q), max(s)
            FROM ({" UNION ALL ".join(drawn)})
        """).fetchall()
        by_stage = {_Stage.OF_ADDRESSES: thinned or 0, _Stage.OF_THE_LIST: scaled or 0}
        return cls((bool(old), bool(new)), by_stage, mean or 1.0, most or 1.0)


def read_sampling(
    db: DuckDBPyConnection, sides: Sides, draws: Draws, *, same_seed: bool
) -> defaultdict[tuple[Table, str], Sampling]:
    """By a table and the key of a row."""
    found: defaultdict[tuple[Table, str], Sampling] = defaultdict(Sampling)
    for whole in dict.fromkeys(table.whole for table in sides.tables):
        for stage, names in draws.by_stage.items():
            tables = [table for table in sides.tables if table.whole == whole]
            if stage is _Stage.OF_ADDRESSES:
                tables = [table for table in tables if not sides.is_listed(table)]
            if names and tables:
                query = _Covariances(sides, list(dict.fromkeys([whole, *tables])), stage, same_seed=same_seed)
                for table, key, sampling in query.rows(db, names):
                    found[table, key] = found[table, key].plus(sampling)
    return found


def unseen_numbers(db: DuckDBPyConnection, sides: Sides, table: Table) -> dict[str, tuple[float, float]]:
    """For a summed table, the mean and the largest number among the names that the samples left in doubt.

    They are by group. A class may be that of any name, so it has those of the whole.
    """
    name = WHOLE if sides.is_class(table.name) else table.name
    selects = (
        f"""SELECT unnest({sides.keys(name, n)}) AS key, number{n} AS number FROM {sides.source(n)}
            WHERE in_group{n} AND is_unit{n} AND {sides.chance(table, n)} < 1 AND number{n} > 0"""
        for n in BOTH
    )
    select = f"SELECT key, avg(number), max(number) FROM ({' UNION ALL '.join(selects)}) GROUP BY key"
    return {key: (mean, most) for key, mean, most in db.execute(select).fetchall()}


class _Covariances:
    """Those that one draw gives to some tables of one measure. The first table is their whole."""

    def __init__(self, sides: Sides, tables: Sequence[Table], stage: _Stage, *, same_seed: bool) -> None:
        self._sides = sides
        self._tables = tables
        self._of_list = stage is _Stage.OF_THE_LIST
        self._same_seed = same_seed
        self._per_address = tables[0].measure.counting.per_address
        # The list is scaled to its known size, and not to a group's. So there a group is a class like any other.
        self._classes = [
            place
            for place, table in enumerate(tables)
            if place and (self._of_list or sides.is_class(table.name))
        ]

    def rows(self, db: DuckDBPyConnection, names: int) -> Iterator[tuple[Table, str, Sampling]]:
        """`names` is about how many take part."""
        with (
            holding(db, names, " UNION ALL ".join(map(self._drawn_sql, BOTH))) as drawn,
            holding(db, 0, self._means_sql(drawn)) as means,
        ):
            products = by_slices(db, names, lambda: self._products_sql(means), thinned=Cut(drawn, "unit"))
            rows = db.execute(self._moments_sql(products, means)).fetchall()
        for place, key, old_unseen, new_unseen, heaviness, *moments in rows:
            own, with_whole = Moments(*moments[:4]), Moments(*moments[4:])
            yield self._tables[place], key, Sampling(own, with_whole, old_unseen, new_unseen, heaviness)

    def _drawn_sql(self, n: int) -> str:
        """`p` is a name's chance in this draw, and `later` its chance in the draw that follows."""
        sides, whole = self._sides, self._tables[0]
        number = f"number{n}" if whole.is_summed else "1"
        # A page that several families show counts once in any sample.
        shown = f"(in_class{n} AND shows_{whole.measure}{n} = 1)::INTEGER"
        y = f"in_group{n}::INTEGER * {shown} * {number}"
        if self._of_list:
            design = f"0 AS stratum, 1 / s{n} AS p, q{n} AS later, s{n} AS weight"
            x, donated, takes_part = "1", y, f"s{n} > 1"
        else:
            design = f"hash(ip{n}) AS stratum, q{n} AS p, 1 AS later, s{n} / q{n} AS weight"
            x, donated, takes_part = f"in_group{n}::INTEGER * {number}", shown, f"q{n} < 1"
            if whole.is_summed and sides.new.number and sides.new.number.on_visit:
                x, donated = f"in_group{n}::INTEGER", f"{shown} * {number}"
        unit = f"family{n}"
        if self._per_address:
            unit, x, donated, takes_part = f"hash(ip{n})", "0", "0", f"{takes_part} AND ip{n} NOTNULL"
        # A name that takes part in both draws tells its whole weight once.
        others = f"if(q{n} < 1, 0, s{n} - 1)" if self._of_list else f"s{n} / q{n} - 1"
        keys = ", ".join(
            f"{sides.key(table.name, n)} AS by{place}" for place, table in enumerate(self._tables)
        )
        return f"""
            SELECT {n} AS side, {unit} AS unit, family{n} AS family, {design}, {others} AS others,
                   {y} AS y, {x} AS x, {donated} AS donated, {keys}
            FROM {sides.source(n)} WHERE drawn{n} AND is_unit{n} AND {takes_part}
        """

    def _means_sql(self, drawn: str) -> str:
        """P, for the whole and for each class. A group has that of the whole."""
        donors = f"SELECT side, stratum, donated, later, {self._stacked([0, *self._classes])} FROM {drawn}"
        return f"""
            SELECT side, stratum, place, key, sum(donated / later) / any_value(size) AS mean
            FROM ({donors} WHERE donated > 0)
            JOIN (SELECT side, stratum, sum(1 / later) AS size FROM {drawn} GROUP BY ALL) USING (side, stratum)
            GROUP BY ALL
        """

    def _products_sql(self, means: str) -> str:
        """The sums over the families of `thinned`, for each row and each pair of an old stratum and a new one.

        `w` is a family's residual in the whole. A group's y is its residual already.
        """

        def total(value: str, n: int) -> str:
            if self._per_address:  # an address that several families show is in any sample
                is_lone = f"count(DISTINCT family) FILTER (side = {n} AND y > 0) = 1"
                return f"if({is_lone}, max({value}) FILTER (side = {n}), 0)"
            return f"sum(if(side = {n}, {value}, 0))"

        families = ", ".join(
            f"""coalesce(min(p) FILTER (side = {n}), 1) AS p{n},
                coalesce(min(later) FILTER (side = {n}), 1) AS later{n},
                coalesce(arg_min(stratum, (p, stratum)) FILTER (side = {n}), 0) AS stratum{n},
                {total("weight * x", n)} AS x{n}, {total("weight * residual", n)} AS w{n}"""
            for n in BOTH
        )
        value = f"weight * if(place IN {[_SIZES, *self._classes]}, y, residual)"
        cells = ", ".join(f"{total(value, n)} AS y{n}, {total('y * others', n)} AS unseen{n}" for n in BOTH)
        stacked = self._stacked(range(len(self._tables)))
        products = ", ".join(
            f"sum(c{min(a, b)}{max(a, b)} * y{a} * {other}{b}) AS y{other}{a}{b}"
            for other in "yxw"
            for a, b in _SURVEYS
        )
        # One seed puts the families in one order, so the smaller sample is in the larger.
        between = "(1 - greatest(p1, p2)) / least(later1, later2)" if self._same_seed else "0"
        residual = "y - coalesce(mean, 0) * x"
        if self._per_address and not self._of_list and not self._sides.is_seen(WHOLE):
            residual = "y * p"  # the list says which addresses a group has, so one stands for no others
        return f"""
            WITH names AS (
                SELECT thinned.*, {residual} AS residual
                FROM thinned LEFT JOIN (FROM {means} WHERE place = 0) USING (side, stratum)
            ), families AS (
                -- A family on several addresses takes the one where its chance is least.
                SELECT unit, {families}, (1 - p1) / later1 AS c11, (1 - p2) / later2 AS c22, {between} AS c12
                FROM names GROUP BY unit
            ), cells AS (
                SELECT unit, place, key, {cells}, sum(y * others * (others + 1)) AS heaviness
                FROM (SELECT side, unit, family, weight, others, y, residual, {stacked}
                      FROM names WHERE residual <> 0 OR y > 0) GROUP BY ALL
                UNION ALL BY NAME
                SELECT unit, {_SIZES} AS place, x1 AS y1, x2 AS y2 FROM families
            )
            SELECT place, key, stratum1, stratum2, {products},
                   sum(unseen1) AS unseen1, sum(unseen2) AS unseen2, sum(heaviness) AS heaviness
            FROM cells JOIN families USING (unit) GROUP BY ALL
        """

    def _moments_sql(self, products: str, means: str) -> str:
        def columns(own: str, with_whole: str) -> str:
            terms = [term.format(a=a, b=b) for term in (own, with_whole) for a, b in _SURVEYS]
            return ", ".join(f"{term} AS moment{place}" for place, term in enumerate(terms))

        of_strata = (
            f"""SELECT stratum1, stratum2, place, key, side, mean FROM (SELECT DISTINCT stratum1, stratum2 FROM sizes)
                JOIN {means} ON side = {n} AND stratum = stratum{n} WHERE place > 0"""
            for n in BOTH
        )
        with_y = columns(
            "yy{a}{b} - yx{a}{b} * coalesce(mean{b}, 0) - yx{b}{a} * coalesce(mean{a}, 0)", "yw{a}{b}"
        )
        without_y = columns("yx{a}{b} * mean{a} * mean{b}", "-yw{a}{b} * mean{a}")
        return f"""
            WITH products AS MATERIALIZED (FROM {products}),
            sizes AS (SELECT * EXCLUDE (place, key) FROM products WHERE place = {_SIZES}),
            expected AS (
                SELECT stratum1, stratum2, place, key,
                       sum(if(side = 1, mean, 0)) AS mean1, sum(if(side = 2, mean, 0)) AS mean2
                FROM ({" UNION ALL ".join(of_strata)}) GROUP BY ALL
            )
            SELECT place, key, sum(COLUMNS(* EXCLUDE (place, key))) FROM (
                SELECT place, key, unseen1, unseen2, heaviness, {with_y}
                FROM products LEFT JOIN expected USING (stratum1, stratum2, place, key) WHERE place <> {_SIZES}
                UNION ALL
                SELECT place, key, 0, 0, 0, {without_y} FROM expected JOIN sizes USING (stratum1, stratum2)
            ) GROUP BY place, key
        """

    def _stacked(self, places: Sequence[int]) -> str:
        """The columns `place` and `key`, which repeat a name for each row that it counts in."""
        lists = [place for place in places if self._sides.is_list(self._tables[place].name)]
        single = [place for place in places if place not in lists]
        numbers = [str(single), *(f"list_transform(by{place}, lambda key: {place})" for place in lists)]
        keys = [f"[{', '.join(f'by{place}' for place in single)}]", *(f"by{place}" for place in lists)]
        return f"unnest({' || '.join(numbers)}) AS place, unnest({' || '.join(keys)}) AS key"
