"""Each name of one survey beside itself in another, and the sums over these pairs that a comparison needs.

A column's suffix is its survey: 1 is the old one and 2 the new.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from webcensus.estimate.compare.change import (
    Cause,
    Growth,
    InconclusiveNames,
    Moments,
    Switch,
    Turnover,
    tidy,
)
from webcensus.estimate.dimensions import UNKNOWN, Dimension, keys_sql
from webcensus.facts.core.declaration import Base
from webcensus.outcomes import Outcome
from webcensus.store import memory
from webcensus.store.database import Cut, by_slices, held, scalar
from webcensus.store.tables import LIST_WEIGHT, NOT_TOLD

# Under two seeds, a name rarer than this in both samples would stand for too many to be worth counting.
_LEAST_JOINT_CHANCE = 0.01
_CAUSES = 3
_LIVE = "sites1 > 0 AND sites2 > 0 AND inconclusive1 = 0 AND inconclusive2 = 0"
# The pairs have these columns under their own names. They are null where they are not compared.
# An address that a newer database gives to another network has moved no site.
_SWITCHED = {"vendor": "vendor1 <> vendor2", "network": "(moved AND network1 <> network2)"}
# With these columns replaced, `hosts` has a site for each unit of the base, at the weight that its estimate gives it.
_AS_SITES = {
    Base.SITES: "{source}",
    Base.CONTENT_SITES: """(
        SELECT * REPLACE (content_families NOTNULL AS site, if(content_families > 1, 1, weight) AS weight)
        FROM {source}
    )""",
    Base.REGISTRATIONS: f"""(
        SELECT * REPLACE (domain AS host, true AS site, false AS could_not_tell, '{Outcome.OK}' AS outcome,
                          {LIST_WEIGHT} AS weight, 1 AS families, 1 AS sampled_families)
        FROM {{source}} WHERE heads_domain
    )""",
}


class Samples(StrEnum):
    CENSUS = "census"
    PAIRED = "paired"
    INDEPENDENT = "independent"


class Paired(NamedTuple):
    """A column that both surveys have. In the pairs it goes by its place, as a fact may have any name."""

    place: int
    # Both are None for a column with one value, which makes all sites a row like any other.
    old: Dimension | None = None
    new: Dimension | None = None

    @property
    def name(self) -> str:
        return self.new.column if self.new else ""

    @property
    def is_list(self) -> bool:
        return self.new is not None and self.new.is_list

    @property
    def base(self) -> Base:
        return self.new.base if self.new else Base.SITES

    @property
    def alias(self) -> str:
        return self.name if self.name in _SWITCHED else f"by{self.place}_"

    def dimension(self, n: int) -> Dimension | None:
        return self.old if n == 1 else self.new

    def keys(self, n: int) -> str:
        """SQL for the list of the rows that a site of survey `n` counts in."""
        return keys_sql(f"{self.alias}{n}", is_list=self.is_list)


WHOLE = Paired(0)


class Pairs:
    """Names that are alike in both surveys share a row, whose `names` says how many they are."""

    def __init__(
        self,
        db: DuckDBPyConnection,
        old: str,
        new: str,
        base: Base,
        columns: Sequence[Paired],
        *,
        same_seed: bool,
    ) -> None:
        """`old` and `new` have the columns of `hosts`. What `base` counts takes the place of sites."""
        self._db = db
        sides = {
            n: _side_sql(n, _AS_SITES[base].replace("{source}", source), columns)
            for n, source in enumerate((old, new), 1)
        }
        sizes = {}
        is_sampled = {}
        for n, side in sides.items():
            [(sizes[n], is_sampled[n])] = db.execute(f"SELECT count(*), min(p{n}) < 1 FROM {side}").fetchall()
        if all(is_sampled.values()) and not same_seed:
            self.samples = Samples.INDEPENDENT
            joint = f"CASE WHEN p1 * p2 >= {_LEAST_JOINT_CHANCE} THEN p1 * p2 END"
        else:
            self.samples = Samples.PAIRED if any(is_sampled.values()) else Samples.CENSUS
            joint = "least(p1, p2)"  # one seed puts the families in one order: the smaller sample is in the larger
        select = f"""
            SELECT * EXCLUDE (host, ip1, ip2, family1, family2), ip1 <> ip2 AS moved, count(*) AS names,
                   CASE WHEN drawn1 AND drawn2 THEN 1 / ({joint}) END AS joint_weight
            FROM slice1 FULL JOIN slice2 USING (host) GROUP BY ALL
        """
        most = max(sizes.values())
        self._pairs = by_slices(
            db, most, lambda: select, slice1=Cut(sides[1], "host"), slice2=Cut(sides[2], "host")
        )
        if most < memory.slice_rows():  # or the slices are in files already
            self._pairs = held(db, most, f"FROM {self._pairs}")
        self._moments = {} if self.samples is Samples.CENSUS else self._read_moments(sides, columns)
        self.mean_weight = 0.0 if self.samples is Samples.CENSUS else self._read_mean_weight()
        """The mean of 1/p over the drawn names of both surveys. Two censuses miss nothing, and it is 0 for them."""

    # What a row's interval is made of.

    def moments(self, column: Paired, key: str) -> tuple[Moments, Moments]:
        """A row's covariances with itself, and with all sites."""
        return self._moments.get((column.place, key), (Moments(), Moments()))

    def weights(self, column: Paired) -> dict[str, float]:
        """By row, the mean of 1/p over its sites."""
        if self.samples is Samples.CENSUS:
            return {}
        sides = (
            f"""SELECT unnest({column.keys(n)}) AS key, names * sites{n} AS sites, p{n} AS p
                FROM {self._pairs} WHERE sites{n} > 0"""
            for n in (1, 2)
        )
        select = f"SELECT key, sum(sites / p) / sum(sites) FROM ({' UNION ALL '.join(sides)}) GROUP BY key"
        return dict(self._db.execute(select).fetchall())

    def hidden(self, column: Paired, n: int) -> defaultdict[str | None, float]:
        """By row, what survey `n` could not tell and the other could. Under None is what may belong to any row."""
        other = 3 - n
        # A site is in doubt only for the facts that it hid. One behind a bot wall still showed its banner.
        doubt = "if(sites{0} = 0, inconclusive{0}, if(list_contains(hidden{0}, {1}), doubt{0}, 0))"
        ours = doubt.format(n, column.place)
        theirs = doubt.format(other, column.place)
        keys = f"""CASE WHEN sites{other} > 0 THEN {column.keys(other)}
                        WHEN sites{n} = 0 AND {column.alias}{n} NOTNULL THEN {column.keys(n)} ELSE [NULL] END"""
        rows = self._db.execute(f"""
            SELECT key, sum(names * doubt) FROM (
                SELECT unnest({keys}) AS key, names, {ours} - {theirs} AS doubt FROM {self._pairs} WHERE doubt > 0
            ) GROUP BY key
        """).fetchall()
        return defaultdict(float, rows)

    def _read_mean_weight(self) -> float:
        weights = sum(self._sums(("1 / p1", "drawn1"), ("1 / p2", "drawn2")))
        drawn = sum(self._counts("drawn1", "drawn2"))
        return weights / drawn if drawn else 1.0

    def _read_moments(
        self, sides: Mapping[int, str], columns: Sequence[Paired]
    ) -> dict[tuple[int, str], tuple[Moments, Moments]]:
        """They are summed over families. Names on addresses that were visited in full add no variance."""
        drawn = (
            f"""SELECT {n} AS side, family{n} AS family, p{n} AS p,
                       {", ".join(f"{column.alias}{n} AS by{column.place}" for column in columns)}
                FROM {side} WHERE p{n} < 1 AND sites{n} > 0"""
            for n, side in sides.items()
        )
        thinned = f"({' UNION ALL '.join(drawn)})"
        # y is the row's count in a family and x the count of all its sites, in the order of `Moments`.
        terms = {
            f"y{a}{other}{b}": f"c{min(a, b)}{max(a, b)} * y{a} * {other}{b}"
            for other in "yx"
            for a, b in ((1, 1), (2, 2), (1, 2), (2, 1))
        }
        between = "0" if self.samples is Samples.INDEPENDENT else "1 - greatest(p1, p2)"
        select = f"""
            WITH chances AS (
                -- A family on several addresses takes its least chance.
                SELECT family, coalesce(min(p) FILTER (side = 1), 1) AS p1, coalesce(min(p) FILTER (side = 2), 1) AS p2,
                       1 - p1 AS c11, 1 - p2 AS c22, {between} AS c12, {_weighted("x")}
                FROM thinned GROUP BY family
            ), cells AS (
                SELECT family, place, key, {_weighted("y")}
                FROM (SELECT family, side, p, {_stacked_sql(columns)} FROM thinned) GROUP BY ALL
            )
            SELECT place, key, {", ".join(f"sum({term}) AS {name}" for name, term in terms.items())}
            FROM cells JOIN chances USING (family) GROUP BY ALL
        """
        count = scalar(self._db, f"SELECT count(*) FROM {thinned}")
        parts = by_slices(self._db, count, lambda: select, thinned=Cut(thinned, "family"))
        sums = ", ".join(f"sum({name})" for name in terms)
        rows = self._db.execute(f"SELECT place, key, {sums} FROM {parts} GROUP BY ALL").fetchall()
        return {(place, key): (Moments(*moments[:4]), Moments(*moments[4:])) for place, key, *moments in rows}

    # Names and sites that came, went or switched, and the networks behind a change.

    def growth(self, *, same_draw: bool = True) -> Growth:
        """Between two different samples of a list, only the net change can be told."""
        sums = self._sums(
            ("stands_for1", "listed1"),
            ("stands_for2", "listed2"),
            ("stands_for2", "listed1 IS NULL"),
            ("stands_for1", "listed2 IS NULL"),
        )
        old, new, added, removed = map(round, sums)
        if not same_draw:
            return Growth(old=old, new=new, added=max(0, new - old), removed=max(0, old - new))
        return Growth(old=old, new=new, added=added, removed=removed)

    def inconclusive(self) -> InconclusiveNames:
        before = "inconclusive1 > 0 AND sites1 = 0"
        after = "inconclusive2 > 0 AND sites2 = 0"
        old, new, both = self._counts(before, after, f"{before} AND {after}")
        return InconclusiveNames(old=old, new=new, both=both)

    def turnover(self, *, same_draw: bool) -> Turnover:
        """Between two different samples of a list, a name that only one of them has was not added or removed."""
        added, removed, born, died, either, by_vendor, by_network = self._sums(
            ("sites2", "listed1 IS NULL"),
            ("sites1", "listed2 IS NULL"),
            ("joint_weight", "sites1 = 0 AND inconclusive1 = 0 AND sites2 > 0"),
            ("joint_weight", "sites2 = 0 AND inconclusive2 = 0 AND sites1 > 0"),
            ("joint_weight", f"{_LIVE} AND ({_SWITCHED['vendor']} OR {_SWITCHED['network']})"),
            ("joint_weight", f"{_LIVE} AND {_SWITCHED['vendor']}"),
            ("joint_weight", f"{_LIVE} AND {_SWITCHED['network']}"),
        )
        if not same_draw:
            added = removed = 0.0
        return Turnover(
            new=tidy(added + born),
            new_on_added_names=added,
            gone=tidy(removed + died),
            gone_with_removed_names=removed,
            switched=either,
            switched_vendor=by_vendor,
            switched_network=by_network,
        )

    def beyond_reach(self) -> int:
        """The names of both lists that two independent samples are too unlikely to share."""
        [names] = self._counts(f"p1 * p2 < {_LEAST_JOINT_CHANCE}")
        return names

    def switches(self, column: Paired) -> list[Switch]:
        old, new = f"{column.alias}1", f"{column.alias}2"
        switched = _SWITCHED.get(column.name, f"{old} <> {new} AND '{UNKNOWN}' NOT IN ({old}, {new})")
        rows = self._db.execute(f"""
            SELECT {old}, {new}, round(sum(names * joint_weight), 6), sum(names)
            FROM {self._pairs} WHERE {_LIVE} AND {switched} AND joint_weight IS NOT NULL
            GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2
        """).fetchall()
        return [
            {"from": before, "to": after, "sites": sites, "seen": seen} for before, after, sites, seen in rows
        ]

    def causes(self, column: Paired, changes: Mapping[str, float]) -> dict[str, list[Cause]]:
        """For some rows' changes, the networks that moved each most in its direction."""
        causes: dict[str, list[Cause]] = {key: [] for key in changes}
        if not changes:
            return causes
        sides = (
            f"""SELECT unnest({column.keys(n)}) AS key, coalesce(network{n}, '{UNKNOWN}') AS network,
                       {sign} * names * sites{n} AS sites
                FROM {self._pairs} WHERE sites{n} > 0"""
            for n, sign in ((1, -1), (2, 1))
        )
        query = f"""
            SELECT key, network, round(sum(sites), 6) AS part
            FROM ({" UNION ALL ".join(sides)}) JOIN (SELECT unnest($keys) AS key, unnest($changes) AS swing) USING (key)
            GROUP BY key, network, swing HAVING part * swing > 0
            QUALIFY row_number() OVER (PARTITION BY key ORDER BY abs(part) DESC, network) <= {_CAUSES}
            ORDER BY abs(part) DESC, network
        """
        wanted = {"keys": list(changes), "changes": list(changes.values())}
        for key, network, part in self._db.execute(query, wanted).fetchall():
            causes[key].append(Cause(network=network, change=part, share=tidy(part / changes[key])))
        return causes

    def _sums(self, *terms: tuple[str, str]) -> list[float]:
        """For each (value, condition), the sum of the value over the names that meet the condition."""
        columns = ", ".join(f"coalesce(sum(names * {value}) FILTER ({where}), 0)" for value, where in terms)
        [row] = self._db.execute(f"SELECT {columns} FROM {self._pairs}").fetchall()
        return [tidy(total) for total in row]

    def _counts(self, *conditions: str) -> list[int]:
        return [int(count) for count in self._sums(*(("1", where) for where in conditions))]


def _stacked_sql(columns: Sequence[Paired]) -> str:
    """The columns `place` and `key`, which repeat a site for each row that it counts in."""
    single = [column.place for column in columns if not column.is_list]
    values = ", ".join(f"coalesce(by{place}, '{UNKNOWN}')" for place in single)
    places = [str(single)]
    keys = [f"[{values}]"]
    for column in columns:
        if column.is_list:
            keys.append(keys_sql(f"by{column.place}", is_list=True))
            places.append(f"list_transform({keys[-1]}, lambda key: {column.place})")
    return f"unnest({' || '.join(places)}) AS place, unnest({' || '.join(keys)}) AS key"


def _weighted(name: str) -> str:
    return ", ".join(f"sum(CASE WHEN side = {n} THEN 1 / p ELSE 0 END) AS {name}{n}" for n in (1, 2))


def _side_sql(n: int, source: str, columns: Sequence[Paired]) -> str:
    own = {column: dimension for column in columns if (dimension := column.dimension(n))}
    values = dict.fromkeys(_SWITCHED, "NULL::VARCHAR") | {WHOLE.alias: "''"}
    values |= {column.alias: dimension.value for column, dimension in own.items()}
    # For a site that hid some facts: the places of their columns, and its weight.
    hides = f"site AND len({NOT_TOLD}) > 0" if any(dimension.fact for dimension in own.values()) else "false"
    places = ", ".join(f"if({dimension.hidden}, {column.place}, NULL)" for column, dimension in own.items())
    return f"""(
        SELECT host, ip AS ip{n}, family AS family{n}, true AS listed{n},
               {", ".join(f"{value} AS {alias}{n}" for alias, value in values.items())},
               if({hides}, [{places}], NULL) AS hidden{n}, if({hides}, weight, NULL) AS doubt{n},
               outcome <> '{Outcome.NOT_SAMPLED}' AS drawn{n},
               coalesce(sampled_families / families, 1) / {LIST_WEIGHT} AS p{n}, {LIST_WEIGHT} AS stands_for{n},
               CASE WHEN site THEN coalesce(weight, 1) ELSE 0 END AS sites{n},
               CASE WHEN could_not_tell THEN coalesce(weight, 1) ELSE 0 END AS inconclusive{n}
        FROM {source}
    )"""
