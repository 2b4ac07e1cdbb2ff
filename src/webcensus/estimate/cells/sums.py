"""The SQL that reduces a survey's names to the few sums from which each cell's figures follow."""

import json
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple, Self
from uuid import uuid4

from duckdb import DuckDBPyConnection

from webcensus.estimate.cells.keys import Key, Scope
from webcensus.estimate.measures import UNITS, Measure
from webcensus.store.database import held, scalar
from webcensus.store.tables import LIST_WEIGHT
from webcensus.www import has_www_sql, with_www_sql, without_www_sql

# Which measures a table needs, and what each of them is in SQL.

SITES_OF = {Measure.NAMES: Measure.SITES, Measure.REGISTRATIONS: Measure.DOMAINS}

# For each measure, whether a name of its unit counts for it. In the second, whether it also stands for undrawn ones:
# a page that several families show is a template, and the undrawn families add nothing to it.
_COUNTS = dict.fromkeys(UNITS, "true") | {Measure.SITES: "site", Measure.DOMAINS: "site"}
_STANDS = _COUNTS | {Measure.ACTIVE_SITES: "structures = 1", Measure.CONTENT_SITES: "contents = 1"}
_COUNTS |= {Measure.ACTIVE_SITES: "structures > 0", Measure.CONTENT_SITES: "contents > 0"}
_TWICE = {Measure.ACTIVE_SITES: "structures = 2", Measure.CONTENT_SITES: "contents = 2"}
_IN_UNIT = {Measure.NAMES: "true", Measure.REGISTRATIONS: "heads_domain"}


class Terms(NamedTuple):
    measures: tuple[Measure, ...]
    units: tuple[Measure, ...]

    @classmethod
    def needed_for(cls, wanted: Collection[Measure]) -> Self:
        """A unit is scaled together with its sites, and the names decide which cells a table has."""
        units = {Measure.NAMES, *(it.unit for it in wanted)}
        measures = {*wanted, *units, *(SITES_OF[it] for it in units)}
        return cls(tuple(it for it in Measure if it in measures), tuple(it for it in UNITS if it in units))

    def each(self, template: str) -> str:
        """A list for SELECT, with the template filled in for each measure."""
        return _filled(template, self.measures)

    def each_unit(self, template: str) -> str:
        return _filled(template, self.units)


def _filled(template: str, measures: Iterable[Measure]) -> str:
    return ", ".join(
        template.format(
            m=it,
            u=it.unit,
            unit=_IN_UNIT[it.unit],
            counts=_COUNTS[it],
            stands=_STANDS[it],
            twice=_TWICE.get(it, "false"),
        )
        for it in measures
    )


Values = tuple[Any, ...]

FEW_NAMES = 20_000  # up to which the tables of a summary are made together


class Band(NamedTuple):
    """One cell's sums for one measure, over the addresses whose sampling rates are within a factor of four."""

    undrawn: float
    """The difference estimate of what the group's undrawn names add. It may be below 0, or above their number."""
    variance: float
    usual_variance: float
    """What `variance` would be if the group were like the rest of its addresses."""
    room: float
    """The group's undrawn names on the addresses where the class was seen."""
    missed: float
    """What one missed family of another class would take from it."""
    drawn: float
    squares: float
    """Over the families of the list's sample: the squares of their counts, and then their products with their sizes."""
    products: float
    twice: float
    """The fingerprints that exactly two families showed."""
    reach: float
    """The most undrawn families that a drawn one stands for."""


class Listed(NamedTuple):
    """What the list has in one group, in one unit."""

    every: int
    scaled: int
    """Those that also stand for names outside a sample of the list."""
    undrawn: int
    missed: float
    """What one missed family would add to a class."""


Bands = dict[Measure, list[Band]]


class Sums:
    """It holds the values of all `keys`, so that many tables share the passes over the source."""

    def __init__(
        self, db: DuckDBPyConnection, source: str, scope: Scope, keys: Sequence[Key], terms: Terms
    ) -> None:
        self._db, self._terms, self._name = db, terms, f"cells_{uuid4().hex}"
        self._tables: dict[tuple[Key, ...], str] = {}
        finer = (Key(sql, True) for key in (*keys, *filter(None, [scope.seen])) for sql in key.finer)
        self._keys = {key: f"key_{place}" for place, key in enumerate(dict.fromkeys([*keys, *finer]))}
        seen = scope.seen or Key("true")
        values = "".join(f", {key.sql} AS {name}" for key, name in self._keys.items())
        flags = "".join(f", ({key.unknown}) IS TRUE AS no_{name}" for key, name in self._keys.items())
        common = f"""site, heads_domain, coalesce(structure_families, 0) AS structures,
                     coalesce(content_families, 0) AS contents, {LIST_WEIGHT} > 1 AS scaled,
                     (sampled_families < families AND NOT sampled) IS TRUE AS undrawn,
                     ({scope.group.sql}) IS TRUE AS in_group, ({seen.sql}) IS TRUE AS in_class {values}"""
        self._source = source
        self.rows = f"""(
            SELECT {common}, if(sampled_families < families, ip, NULL) AS address
            FROM {source} WHERE ({scope.group.sql}) IS TRUE
        )"""
        self.drawn = _drawn_sql(source, common, terms)
        self._bundles: dict[Key, tuple[Key, int]] = {}
        self._fetched: dict[str, dict[int, list[list[Any]]]] = {}
        bundles = ""
        if len(keys) > 3:
            names = scalar(db, f"SELECT count(*) FROM {source}")
            if names <= FEW_NAMES:
                bundles = self._bundle(keys)
                self.rows, self.drawn = (f"(SELECT *{bundles} FROM ({it}))" for it in (self.rows, self.drawn))
            self.rows = held(db, names, f"FROM {self.rows}")
        self.drawn = self._table("drawn", self.drawn)
        self.is_sample = bool(scalar(db, f"SELECT EXISTS (FROM {self.drawn})"))
        unknown = " OR ".join(dict.fromkeys(it.unknown for it in (scope.group, seen, *keys)))
        doubted = f"""
            SELECT {common} {flags}, host, domain, ip, could_not_tell, structure IS NULL AS silent,
                   ({scope.group.unknown}) IS TRUE AS no_group, ({seen.unknown}) IS TRUE AS no_class,
                   {LIST_WEIGHT} AS listed_weight, coalesce(weight, {LIST_WEIGHT})::DOUBLE AS drawn_weight
            FROM {source} WHERE could_not_tell OR {unknown}
        """
        self.doubts = self._table("doubts", f"SELECT *{bundles} FROM ({doubted})")
        self.has_doubts = bool(scalar(db, f"SELECT EXISTS (FROM {self.doubts})"))
        if self.has_doubts:
            self.doubts = self._table("hidden", _hidden_sql(source, self.doubts, terms))

    def _bundle(self, keys: Sequence[Key]) -> str:
        """Add a list key that has the values of all the group keys, and one for the class keys. It gives their SQL.

        In a small survey, planning a query takes far longer than running it. With these, one query serves many tables.
        """
        described = self._db.sql(f"FROM {self.rows}")
        types = dict(zip(described.columns, map(str, described.types), strict=True))
        select = ""
        for on_visit in (False, True):
            plain = [
                key
                for key in dict.fromkeys(keys)
                if key.on_visit is on_visit and types[self._keys[key]] in ("VARCHAR", "BOOLEAN", "VARCHAR[]")
            ]
            if plain:
                bundle = Key(name := f"bundle_{on_visit:d}", on_visit, is_list=True)
                items = (
                    f"list_transform({self._keys[key]}, lambda it: json_array({place}, it)::TEXT)"
                    if key.is_list
                    else f"[json_array({place}, {self._keys[key]})::TEXT]"
                    for place, key in enumerate(plain)
                )
                select += f", list_concat({', '.join(items)}) AS {name}"
                self._bundles |= {key: (bundle, place) for place, key in enumerate(plain)}
                self._keys[bundle] = name
        return select

    def _rows(
        self,
        select: Callable[[Sequence[Key], Sequence[Key]], str],
        groups: Sequence[Key],
        classes: Sequence[Key],
    ) -> list[list[Any]]:
        """The rows of a query for these keys, which begins with the group and the class."""
        keys, at = [*groups, *classes], int(bool(classes))
        if len(keys) != 1 or keys[0] not in self._bundles:
            return self._fetch(select(groups, classes), 2)
        bundle, place = self._bundles[keys[0]]
        return self._part(select([bundle] * len(groups), [bundle] * len(classes)), 2, at, place)

    def _part(self, query: str, structs: int, at: int, place: int) -> list[list[Any]]:
        """The rows of one key, from a query for its bundle. That is in the struct `at`."""
        if query not in self._fetched:
            self._fetched[query] = {}
            for row in self._fetch(query, structs):
                its_place, value = json.loads(row[at][1])
                row[at] = (row[at][0], value)
                self._fetched[query].setdefault(its_place, []).append(row)
        return self._fetched[query].get(place, [])

    def _table(self, name: str, select: str) -> str:
        self._db.execute(f"CREATE TEMP TABLE {self._name}_{name} AS {select}")
        return f"{self._name}_{name}"

    def _spread(self, source: str, keys: Sequence[Key], name: str, first: str = "true") -> str:
        """`source` with the column `name`: a row of `first` and the keys' values, for each item of each list."""
        for column in dict.fromkeys(self._keys[key] for key in keys if key.is_list):
            source = f"(SELECT * EXCLUDE ({column}), unnest({column}) AS {column} FROM {source})"
        fields = ", ".join(
            f"v{at} := {it}" for at, it in enumerate([first, *(self._keys[key] for key in keys)])
        )
        return f"(SELECT *, struct_pack({fields}) AS {name} FROM {source})"

    def _fetch(self, select: str, structs: int) -> list[list[Any]]:
        rows = self._db.execute(select).fetchall()
        return [[*(tuple(it.values()) for it in row[:structs]), *row[structs:]] for row in rows]

    def list_sample(self) -> dict[Measure, tuple[int, int, float]]:
        """For each unit: how many the survey has, how many of those are scaled, and their families' squared sizes."""
        counts = self._terms.each_unit("count(*) FILTER ({unit}), count(*) FILTER ({unit} AND scaled)")
        [row] = self._db.execute(
            f"SELECT {counts} FROM (SELECT heads_domain, {LIST_WEIGHT} > 1 AS scaled FROM {self._source})"
        ).fetchall()
        sizes = self._terms.each_unit("coalesce(sum((1 + a) * size_{u} * ({unit})::INTEGER), 0)")
        [squares] = self._db.execute(f"SELECT {sizes} FROM {self.drawn}").fetchall()
        return {
            unit: (row[2 * at], row[2 * at + 1], squares[at]) for at, unit in enumerate(self._terms.units)
        }

    def listed(self, groups: Sequence[Key]) -> dict[Values, dict[Measure, Listed]]:
        counts = self._terms.each_unit(
            "count(*) FILTER ({unit}) AS all_{u}, count(*) FILTER ({unit} AND scaled) AS scaled_{u}"
        )
        in_bands = self._terms.each_unit(
            "sum(all_{u}) AS all_{u}, sum(scaled_{u}) AS scaled_{u}, "
            "coalesce(sum(all_{u}) FILTER (address NOTNULL), 0) AS undrawn_{u}, max(a * n_{u}) AS missed_{u}"
        )
        totals = self._terms.each_unit(
            "[sum(all_{u}), sum(scaled_{u}), sum(undrawn_{u}), max(least(undrawn_{u}, missed_{u}))]"
        )
        rows = f"(SELECT * REPLACE (if(undrawn, address, NULL) AS address) FROM {self.rows})"

        def select(keys: Sequence[Key], _: Sequence[Key]) -> str:
            return f"""
                WITH places AS (SELECT g, address, {counts} FROM {self._spread(rows, keys, "g")} GROUP BY g, address)
                SELECT g, {{'v0': true}}, {totals}
                FROM (SELECT g, {in_bands} FROM places LEFT JOIN ({self._addresses}) USING (address) GROUP BY g, band)
                GROUP BY g
            """

        return {
            group: {
                unit: Listed._make([*map(int, it[:3]), it[3] or 0.0])
                for unit, it in zip(self._terms.units, sums, strict=True)
            }
            for group, _, *sums in self._rows(select, groups, ())
        }

    @property
    def _addresses(self) -> str:
        """`n_names` and `n_registrations` are the mean size of a family, and at least 1."""
        sizes = self._terms.each_unit("greatest(1, count(*) FILTER ({unit}) / any_value(m)) AS n_{u}")
        return f"""SELECT address, any_value(a) AS a, any_value(m) AS m, any_value(band) AS band, {sizes}
                   FROM {self.drawn} WHERE address <> '' GROUP BY address"""

    def seen(
        self, groups: Sequence[Key], classes: Sequence[Key]
    ) -> dict[tuple[Values, Values], dict[Measure, int]]:
        def select(groups: Sequence[Key], classes: Sequence[Key]) -> str:
            rows = self._spread(f"(FROM {self.rows} WHERE in_class AND NOT undrawn)", groups, "g")
            counts = self._terms.each("count(*) FILTER ({unit} AND {counts})")
            return f"SELECT g, c, {counts} FROM {self._spread(rows, classes, 'c')} GROUP BY g, c"

        return {
            (group, its_class): dict(zip(self._terms.measures, counts, strict=True))
            for group, its_class, *counts in self._rows(select, groups, classes)
        }

    def bands(
        self, groups: Sequence[Key], classes: Sequence[Key], *, filtered: bool
    ) -> dict[tuple[Values, Values], Bands]:
        """For each cell and measure. With `filtered`, a class starts with whether it is in the scope."""
        found: dict[tuple[Values, Values], Bands] = {}

        def select(groups: Sequence[Key], classes: Sequence[Key]) -> str:
            first, (members, places) = "in_class" if filtered else "true", self._of_groups(tuple(groups))
            donors, own = (self._spread(it, classes, "c", first) for it in (self.drawn, members))
            return _bands_sql(donors, own, places, self._terms)

        if self.is_sample:
            for group, its_class, *sums in self._rows(select, groups, classes):
                bands = found.setdefault((group, its_class), {it: [] for it in self._terms.measures})
                for some, one in zip(bands.values(), sums, strict=True):
                    some.append(Band(*one))
        return found

    def _of_groups(self, groups: tuple[Key, ...]) -> tuple[str, str]:
        """The tables of the groups' drawn names, and of the groups on each sampled address."""
        if groups not in self._tables:
            name = self._tables[groups] = f"groups{len(self._tables)}"
            sizes = self._terms.each_unit(
                "count(*) FILTER ({unit}) OVER (PARTITION BY g, address, family) AS x_{u}"
            )
            drawn = self._spread(f"(FROM {self.drawn} WHERE in_group)", groups, "g")
            members = self._table(name, f"SELECT *, {sizes} FROM {drawn}")
            undrawn = self._spread(f"(FROM {self.rows} WHERE undrawn)", groups, "g")
            self._table(f"{name}_places", _places_sql(members, undrawn, self._addresses, self._terms))
        return f"{self._name}_{self._tables[groups]}", f"{self._name}_{self._tables[groups]}_places"

    def doubted(self, keys: Sequence[Key], *, of_list: bool) -> list[list[Any]]:
        """Rows of: the keys' values, whether each is unknown, whether the scope's two parts are, and the weights.

        The weights are those of what is counted and of what may be hidden, each with its number of names.
        """
        if not self.has_doubts:
            return []
        bundle, place = self._bundles.get(keys[0], (None, 0)) if len(keys) == 1 else (None, 0)
        flags = ", ".join(f"no_{self._keys[key]}" for key in keys)
        if bundle:
            every = ", ".join(
                f"no_{self._keys[key]}" for key, (its, _) in self._bundles.items() if its == bundle
            )
            keys, flags = [bundle], f"([{every}])[(c.v1 ->> 0)::INTEGER + 1]"
        weight = "listed_weight" if of_list else "if(undrawn, 0, drawn_weight)"
        weights = self._terms.each(
            f"[sum({weight} * ({{unit}} AND {{counts}})::INTEGER), count(*) FILTER ({{unit}} AND {{counts}}),"
            " sum(drawn_weight * may_{m}::INTEGER), count(*) FILTER (may_{m})]"
        )
        rows = self._spread(self.doubts, keys, "c", "in_group AND in_class")
        select = f"""SELECT c, [{flags}]::BOOLEAN[], no_group, no_class, {weights} FROM {rows}
                     WHERE (in_group OR no_group) AND (in_class OR no_class) GROUP BY 1, 2, 3, 4"""
        return self._part(select, 1, 0, place) if bundle else self._fetch(select, 1)


def _drawn_sql(source: str, common: str, terms: Terms) -> str:
    """The drawn names that stand for others. The addresses that were visited in full count as one, with no name.

    `share_...` is a name's part in its address's mean. Where no drawn name heads a domain, all names serve.
    """
    sizes = terms.each_unit("count(*) FILTER ({unit}) OVER (PARTITION BY address, family) AS size_{u}")
    return f"""
        SELECT *, floor(log2(1 + a) / 2) AS band, {sizes}, 1 / count(*) OVER on_address AS share_names,
               coalesce(heads_domain::INTEGER / nullif(count(*) FILTER (heads_domain) OVER on_address, 0),
                        1 / count(*) OVER on_address) AS share_registrations
        FROM (
            SELECT {common}, if(sampled_families < families, ip, '') AS address, hash(family) AS family,
                   sampled_families AS m, coalesce(families / sampled_families - 1, 0) AS a
            FROM {source} WHERE if(sampled_families < families, sampled, {LIST_WEIGHT} > 1)
        ) WINDOW on_address AS (PARTITION BY address)
    """


def _places_sql(members: str, undrawn: str, addresses: str, terms: Terms) -> str:
    drawn = terms.each_unit("count(*) FILTER ({unit}) AS drawn_{u}, sum(x_{u}) FILTER ({unit}) AS xx_{u}")
    sums = terms.each_unit(
        "coalesce(sum(drawn_{u}), 0) AS drawn_{u}, coalesce(sum(xx_{u}), 0) AS xx_{u}, "
        "coalesce(sum(undrawn_{u}), 0) AS undrawn_{u}"
    )
    return f"""
        FROM (
            SELECT g, address, {sums} FROM (
                SELECT g, address, {drawn} FROM {members} GROUP BY g, address
                UNION ALL BY NAME
                SELECT g, address, {terms.each_unit("count(*) FILTER ({unit}) AS undrawn_{u}")}
                FROM {undrawn} GROUP BY g, address
            ) GROUP BY g, address
        ) JOIN ({addresses}) USING (address)
    """


# With e the total of y - p in a family, the variance is M^2 (1 - q) s^2(e) / m. Other families have e = 0.
_BAND = """[
    sum(undrawn_{u} * p_{m} + a * (y_{m} - p_{m} * drawn_{u})),
    greatest(0, sum(m * (1 + a) * a / greatest(1, m - 1) * (
        yy_{m} - 2 * p_{m} * xy_{m} + p_{m} ** 2 * xx_{u} - (y_{m} - p_{m} * drawn_{u}) ** 2 / greatest(1, m)
    ))),
    sum((undrawn_{u} + drawn_{u}) * least(a, undrawn_{u}) * p_{m} * (1 - p_{m})),
    sum(if(p_{m} > 0, undrawn_{u}, 0)),
    least(max(p_{m} * a * n_{u}), sum(p_{m} * undrawn_{u})),
    sum(y_{m}), sum((1 + a) * yy_{m}), sum((1 + a) * sized_{m}), sum(twice_{m}), max(a)
]::DOUBLE[]"""


def _bands_sql(donors: str, own: str, places: str, terms: Terms) -> str:
    in_families = terms.each(
        "count(*) FILTER ({unit} AND {stands}) AS y_{m}, count(*) FILTER ({twice}) AS twice_{m}"
    )
    sizes = terms.each_unit("any_value(x_{u}) AS x_{u}, any_value(size_{u}) AS size_{u}")
    on_addresses = terms.each(
        "sum(y_{m}) AS y_{m}, sum(y_{m} * y_{m}) AS yy_{m}, sum(y_{m} * x_{u}) AS xy_{m}, "
        "sum(y_{m} * size_{u}) AS sized_{m}, sum(twice_{m}) AS twice_{m}"
    )
    return f"""
        WITH means AS (
            SELECT address, c, {terms.each("least(1, sum(share_{u} * ({stands})::INTEGER)) AS p_{m}")}
            FROM {donors} WHERE address <> '' GROUP BY address, c
        ), own AS (
            SELECT g, c, address, {on_addresses}
            FROM (SELECT g, c, address, {in_families}, {sizes} FROM {own} GROUP BY g, c, address, family)
            GROUP BY g, c, address
        ), cells AS (
            SELECT g, c, max(COLUMNS(* EXCLUDE (g, c, address)))
            FROM (FROM {places} JOIN means USING (address) UNION ALL BY NAME FROM own) GROUP BY g, c, address
        )
        SELECT g, c, {terms.each(_BAND)}
        FROM (SELECT g, c, coalesce(COLUMNS(* EXCLUDE (g, c)), 0)::DOUBLE FROM cells) GROUP BY g, c, band ORDER BY band
    """


_MAY_BE = {
    Measure.SITES: "could_not_tell AND NOT site",
    Measure.DOMAINS: "host IN (FROM might_head)",
    Measure.ACTIVE_SITES: "host IN (FROM might_show)",
    Measure.CONTENT_SITES: "host IN (FROM might_show)",
}


def _hidden_sql(source: str, doubts: str, terms: Terms) -> str:
    """`doubts` with whether each name may be one more of each measure, since we could not tell what it is."""
    flags = ", ".join(f"{_MAY_BE.get(it, 'false')} AS may_{it}" for it in terms.measures)
    twin = f"if({has_www_sql('ours.host')}, {without_www_sql('ours.host')}, {with_www_sql('ours.host')})"
    return f"""
        WITH might_head AS (
            -- A name that did not resolve might have headed its domain.
            SELECT host FROM {doubts} ANTI JOIN (SELECT domain FROM {source} WHERE site AND heads_domain) USING (domain)
            WHERE could_not_tell AND NOT site AND (heads_domain OR ip IS NULL)
            QUALIFY row_number() OVER (PARTITION BY domain ORDER BY heads_domain DESC, length(host), host) = 1
        ), might_show AS (
            -- x and www.x on one address hide one site between them, and none if either showed its page.
            SELECT ours.host FROM {doubts} AS ours ANTI JOIN (
                SELECT host, ip FROM {source}
                WHERE structure IS NOT NULL OR (could_not_tell AND NOT {has_www_sql("host")})
            ) AS counted
            ON counted.host = {twin}
               AND counted.ip IS NOT DISTINCT FROM ours.ip
            WHERE could_not_tell AND silent
        )
        SELECT *, {flags} FROM {doubts}
    """
