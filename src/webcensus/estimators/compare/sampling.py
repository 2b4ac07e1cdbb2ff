"""How the sampling errors of two surveys go together, in each row of any table. See docs/method/changes.md.

A figure is a difference estimate, so a family adds its residual to the error: y - P x, where y is what it counts for
in the row, x its size in the row's group, and P the row's mean in its stratum. A class has a residual in every family
of a stratum, also where y is 0. So the products of residuals are multiplied out, and each part is summed by itself.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from enum import Enum, auto

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection

from webcensus.estimators.cells.arrays import Array, Groups, Pile, Rows, Slicing, ranges, summed
from webcensus.estimators.cells.splits import Codes
from webcensus.estimators.compare.change import Moments, Sampling
from webcensus.estimators.compare.sides import BOTH, NEW, OLD, WHOLE, Sides, Table
from webcensus.estimators.intervals import Floats, ratio
from webcensus.estimators.remembered import remembered

# The two surveys of each of the `Moments`.
_FIRST, _SECOND = np.array([OLD, NEW, OLD, NEW]), np.array([OLD, NEW, NEW, OLD])
_OF_DRAWN = ("side", "family", "ip", "address", "q", "s", "number", "in_group", "in_class", "shows", "keys")
_KEY_BITS = 32


class _Stage(Enum):
    """The two draws. Their errors are independent, so their covariances add up."""

    OF_ADDRESSES = auto()
    OF_THE_LIST = auto()


class Draws:
    """How far two surveys were sampled. It is given their names, and keeps those that stand for others."""

    def __init__(self, db: DuckDBPyConnection, sides: Sides, cleanup: ExitStack) -> None:
        self._sides = sides
        select = f"""
            SELECT count(*), bool_or(drawn AND side = {OLD} AND s > q), bool_or(drawn AND side = {NEW} AND s > q),
                   bool_or(drawn AND q < 1), bool_or(drawn AND s > 1), avg(s / q) FILTER (drawn), max(s) FILTER (drawn)
            FROM {sides.draws}
        """
        old_files, new_files = sides.old.population.states, sides.new.population.states
        [(names, old, new, thinned, scaled, mean, most)] = remembered(
            db, select, old_files + new_files if old_files and new_files else ()
        )
        self.names: int = names
        """Of both surveys."""
        self.slicing = slicing = Slicing(names, cleanup)
        self.is_sampled = bool(old), bool(new)
        self.mean_weight: float = mean or 1.0
        """Over all drawn names."""
        self.list_weight: float = most or 1.0
        self._stages = [stage for stage, is_used in zip(_Stage, (thinned, scaled), strict=True) if is_used]
        self._addresses = Codes()
        units = {_unit_of(table) for table in sides.tables}
        self._drawn = {unit: Pile(slicing, unit, others=_OF_DRAWN) for unit in units}
        self._unseen = {
            table: Pile(by=["key"], sums=["total", "names"], largest=["most"])
            for table in sides.tables
            if table.is_summed
        }

    def add(self, names: Rows) -> None:
        sides = self._sides
        drawn = names.where(names["drawn"] & names["is_unit"] & ((names["q"] < 1) | (names["s"] > 1)))
        address = self._addresses.of_column(pa.array(drawn["ip"], mask=drawn["q"] >= 1))
        for pile in self._drawn.values():
            pile.add(drawn.beside(address=address))
        for table, pile in self._unseen.items():
            is_unseen = names["in_group"] & names["is_unit"] & (sides.chance(table, names) < 1)
            unseen = sides.in_rows(self._group_of(table), names.where(is_unseen & (names["number"] > 0)))
            pile.add(
                unseen.beside(total=unseen["number"], most=unseen["number"], names=np.ones(unseen.count))
            )

    def unseen_numbers(self, table: Table) -> dict[str, tuple[float, float]]:
        """For a summed table, the mean and the largest number among the names that the samples left in doubt.

        They are by group. A class may be that of any name, so it has those of the whole.
        """
        values = self._sides.codes[self._group_of(table)].values
        return {
            key: (mean, most)
            for rows in self._unseen[table]
            for key, mean, most in zip(
                values(rows["key"]),
                (rows["total"] / rows["names"]).tolist(),
                rows["most"].tolist(),
                strict=True,
            )
        }

    def _group_of(self, table: Table) -> str:
        return WHOLE if self._sides.is_class(table.name) else table.name

    def sampling(self, *, same_seed: bool) -> defaultdict[tuple[Table, str], Sampling]:
        """By a table and the key of a row."""
        sides, strata = self._sides, len(self._addresses.values)
        found: defaultdict[tuple[Table, str], Sampling] = defaultdict(Sampling)
        for whole in dict.fromkeys(table.whole for table in sides.tables):
            for stage in self._stages:
                tables = [table for table in sides.tables if table.whole == whole]
                if stage is _Stage.OF_ADDRESSES:
                    tables = [table for table in tables if not sides.is_listed(table)]
                if tables:
                    tables = list(dict.fromkeys([whole, *tables]))
                    covariances = _Covariances(sides, tables, stage, strata, same_seed=same_seed)
                    for table, key, sampling in covariances.rows(self._drawn[_unit_of(whole)]):
                        found[table, key] = found[table, key].plus(sampling)
        return found


def _unit_of(table: Table) -> str:
    """What is drawn, or counted, as one."""
    return "ip" if table.measure.counting.per_address else "family"


class _Means:
    """P for the rows of one class, in each stratum where it is not 0. Arrays have a column for each survey."""

    def __init__(self, donated: Pile, sizes: Floats) -> None:
        self._codes = [np.full(1, np.iinfo(np.int64).max)] * len(BOTH)  # a last one that no search passes
        self._means = [np.zeros(1)] * len(BOTH)
        for rows in donated:
            for n in BOTH:
                own = rows.where(rows["side"] == n)
                codes = (own["stratum"].astype(np.int64) << _KEY_BITS) + own["key"]
                order, means = codes.argsort(), own["donated"] / sizes[own["stratum"], n]
                self._codes[n] = np.append(codes[order], self._codes[n])
                self._means[n] = np.append(means[order], 0.0)

    def of(self, strata: Array, keys: Array) -> Floats:
        means = np.empty(strata.shape)
        for n in BOTH:
            wanted = (strata[:, n] << _KEY_BITS) + keys
            places = self._codes[n].searchsorted(wanted)
            means[:, n] = self._means[n][places] * (self._codes[n][places] == wanted)
        return means

    def in_either(self, pairs: Rows) -> Rows:
        """Each pair of `strata` once for each `key` that has a mean in either."""
        parts = []
        for n in BOTH:
            first, last = (
                self._codes[n].searchsorted((pairs["strata"][:, n] + end) << _KEY_BITS) for end in (0, 1)
            )
            pair = np.repeat(np.arange(pairs.count), last - first)
            keys = self._codes[n][ranges(first, last - first)] % 2**_KEY_BITS
            parts.append(pairs.take(pair).beside(pair=pair, key=keys))
        return Rows.of(parts).merged(["pair", "key"])


class _Covariances:
    """Those that one draw gives to some tables of one measure. The first table is their whole."""

    def __init__(
        self, sides: Sides, tables: Sequence[Table], stage: _Stage, strata: int, *, same_seed: bool
    ) -> None:
        self._sides = sides
        self._tables = tables
        self._of_list = stage is _Stage.OF_THE_LIST
        self._strata = strata
        self._same_seed = same_seed
        self._per_address = tables[0].measure.counting.per_address
        # The list is scaled to its known size, and not to a group's. So there a group is a class like any other.
        self._classes = [table for table in tables[1:] if self._of_list or sides.is_class(table.name)]

    def rows(self, drawn: Pile) -> Iterator[tuple[Table, str, Sampling]]:
        of_whole, means = self._read_means(drawn)
        found = {table: Pile(by=["key"], sums=["sums"]) for table in self._tables}
        by_strata = Pile(by=["old", "new"], sums=["xx", "xw"], others=["strata"])
        for names in map(self._taking_part, drawn):
            residual = names["y"] - of_whole[names["stratum"], names["side"]] * names["x"]
            if self._per_address and not self._of_list and not self._sides.is_seen(WHOLE):
                residual = (
                    names["y"] * names["p"]
                )  # the list says which addresses a group has, so one stands for no others
            units = names.groups(_unit_of(self._tables[0]))
            names = names.beside(residual=residual, unit=units.of)
            families = self._families(names, units)
            x, w, c = families["x"], families["w"], families["c"] * families["x"][:, _FIRST]
            old, new = families["strata"].T
            by_strata.add(families.beside(old=old, new=new, xx=c * x[:, _SECOND], xw=c * w[:, _SECOND]))
            names = names.where((residual != 0) | (names["y"] > 0))
            for table, pile in found.items():
                pile.add(self._cells(table, names, families, means.get(table)))
        for pairs in by_strata:
            for table, of_class in means.items():
                found[table].add(_without_y(of_class, pairs))
        for table, pile in found.items():
            for rows in pile:
                keys = self._sides.codes[table.name].values(rows["key"])
                for key, sums in zip(keys, rows["sums"].tolist(), strict=True):
                    yield table, key, Sampling(Moments(*sums[:4]), Moments(*sums[4:8]), *sums[8:])

    def _taking_part(self, drawn: Rows) -> Rows:
        """`p` is a name's chance in this draw, and `later` its chance in the draw that follows."""
        sides, whole = self._sides, self._tables[0]
        takes_part = drawn["s"] > 1 if self._of_list else drawn["q"] < 1
        names = drawn.where(takes_part & (drawn["ip"] > 0) if self._per_address else takes_part)
        q, s, ones = names["q"], names["s"], np.ones(names.count)
        number = names["number"] if whole.is_summed else ones
        # A page that several families show counts once in any sample.
        shown = ones * (names["in_class"] & (sides.shows(whole, names) == 1))
        y = names["in_group"] * shown * number
        if self._of_list:
            # A name that takes part in both draws tells its whole weight once.
            stratum, others = np.zeros(names.count, np.intp), np.where(q < 1, 0.0, s - 1)
            names = names.beside(stratum=stratum, p=1 / s, later=q, weight=s, others=others)
            x, donated = ones, y
        else:
            names = names.beside(stratum=names["address"], p=q, later=ones, weight=s / q, others=s / q - 1)
            x, donated = names["in_group"] * number, shown
            if whole.is_summed and sides.new.number and sides.new.number.on_visit:
                x, donated = names["in_group"] * ones, shown * number
        if self._per_address:
            x = donated = np.zeros(names.count)
        return names.beside(y=y, x=x, donated=donated / names["later"])

    def _read_means(self, drawn: Pile) -> tuple[Floats, dict[Table, _Means]]:
        """P for the whole, by stratum and survey, and for each class. A group has that of the whole."""
        sizes, of_whole = np.zeros((2, self._strata, len(BOTH)))
        piles = {table: Pile(by=["stratum", "side", "key"], sums=["donated"]) for table in self._classes}
        for names in map(self._taking_part, drawn):
            np.add.at(sizes, (names["stratum"], names["side"]), 1 / names["later"])
            donors = names.where(names["donated"] > 0)
            np.add.at(of_whole, (donors["stratum"], donors["side"]), donors["donated"])
            for table, pile in piles.items():
                pile.add(self._sides.in_rows(table.name, donors))
        return ratio(of_whole, sizes), {table: _Means(pile, sizes) for table, pile in piles.items()}

    def _families(self, names: Rows, units: Groups) -> Rows:
        """`w` is a family's residual in the whole, and `c` the factor of each of its four products."""
        places, shape = units.of * len(BOTH) + names["side"], (units.count, len(BOTH))
        p, later, strata = np.ones(shape), np.ones(shape), np.zeros(shape, np.int64)
        np.minimum.at(p.reshape(-1), places, names["p"])
        np.minimum.at(later.reshape(-1), places, names["later"])
        # A family on several addresses takes the one where its chance is least.
        is_least, first = names["p"] == p.reshape(-1)[places], np.full(p.size, np.iinfo(np.uint64).max)
        np.minimum.at(first, places[is_least], names["ip"][is_least])
        is_taken = is_least & (names["ip"] == first[places])
        strata.reshape(-1)[places[is_taken]] = names["stratum"][is_taken]
        # One seed puts the families in one order, so the smaller sample is in the larger.
        between = (1 - np.maximum(*p.T)) / np.minimum(*later.T) * self._same_seed
        x, w = self._totals(names, units, names["weight"] * names["x"], names["weight"] * names["residual"])
        columns = {
            "strata": strata,
            "x": x,
            "w": w,
            "c": np.column_stack([(1 - p) / later, between, between]),
        }
        return Rows(units.count, columns.__getitem__)

    def _totals(self, names: Rows, groups: Groups, *values: Floats) -> Iterator[Floats]:
        """Of each group in each survey."""
        places, count = groups.of * len(BOTH) + names["side"], groups.count * len(BOTH)
        if not self._per_address:
            yield from (summed(each, places, count).reshape(-1, len(BOTH)) for each in values)
            return
        # An address that several families show is in any sample.
        showing = names.beside(place=places).where(names["y"] > 0).merged(["place", "family"])
        is_lone = np.bincount(showing["place"], minlength=count) == 1
        for each in values:
            largest = np.full(count, -np.inf)
            np.maximum.at(largest, places, each)
            yield np.where(is_lone, largest, 0.0).reshape(-1, len(BOTH))

    def _cells(self, table: Table, names: Rows, families: Rows, means: _Means | None) -> Rows:
        """What each family adds to each row that it is in, as the fields of `Sampling`. A group's y is its residual."""
        names = self._sides.in_rows(table.name, names)
        groups = names.groups("unit", "key")
        cells = names.take(groups.examples)
        family, unseen = families.take(cells["unit"]), names["y"] * names["others"]
        y, of_others = self._totals(
            names, groups, names["weight"] * names["y" if means else "residual"], unseen
        )
        expected = family["x"] * means.of(family["strata"], cells["key"]) if means else np.zeros_like(y)
        sums = np.empty((groups.count, 11))
        for place, (a, b) in enumerate(zip(_FIRST, _SECOND, strict=True)):
            c = family["c"][:, place]
            sums[:, place] = c * (y[:, a] * (y[:, b] - expected[:, b]) - y[:, b] * expected[:, a])
            sums[:, 4 + place] = c * y[:, a] * family["w"][:, b]
        sums[:, 8:10], sums[:, 10] = of_others, groups.sum(unseen * (names["others"] + 1))
        return cells.beside(sums=sums)


def _without_y(means: _Means, pairs: Rows) -> Rows:
    """What all the families of some pairs of strata add to each row of a class."""
    rows = means.in_either(pairs)
    mean = means.of(rows["strata"], rows["key"])
    first, second = mean[:, _FIRST], mean[:, _SECOND]
    return rows.beside(
        sums=np.hstack([rows["xx"] * first * second, -rows["xw"] * first, np.zeros((rows.count, 3))])
    )
