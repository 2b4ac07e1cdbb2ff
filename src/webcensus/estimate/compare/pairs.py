"""The sums that a comparison needs, in SQL over the `hosts` tables of two surveys.

A column's suffix is its survey: 1 is the old one and 2 the new.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from webcensus.estimate.cells.estimator import Estimator
from webcensus.estimate.cells.keys import Key, Scope
from webcensus.estimate.compare.change import Moments, TwoCounts
from webcensus.estimate.compare.conditions import Compared
from webcensus.estimate.dimensions import Dimension, keys_sql, stacked_sql
from webcensus.estimate.measures import Measure
from webcensus.estimate.questions.columns import Columns
from webcensus.facts.core.declaration import Base
from webcensus.outcomes import Outcome
from webcensus.store import memory
from webcensus.store.database import Cut, by_slices, scalar
from webcensus.store.tables import LIST_WEIGHT, NOT_TOLD

# One survey's part in a comparison: its names within the scope, and their figures by the one estimator.


class Amounts(NamedTuple):
    every: float = 0.0
    alone: float = 0.0
    """The part of it on names, or domains, that the other survey's list lacks."""


class Side:
    def __init__(
        self, db: DuckDBPyConnection, survey: Compared, domain: str | None, where: Sequence[str]
    ) -> None:
        self._db, self._survey = db, survey
        self.columns = Columns(db, survey.source, survey.facts, survey.manifest.kept_columns)
        self._scope = scope = self.columns.scope(domain, where)
        listed = f"(FROM {survey.source} WHERE ({scope.group.sql}) IS TRUE)"
        self.source = listed
        """With a condition on what visits show, a site that fails it counts as none."""
        if scope.seen:
            self.source = f"""(
                SELECT * REPLACE (site AND ({scope.seen.sql}) IS TRUE AS site,
                                  could_not_tell OR {scope.seen.unknown} AS could_not_tell,
                                  if({scope.seen.sql}, content_families, NULL) AS content_families)
                FROM {listed}
            )"""

    def amounts(self, base: Base, by: Sequence[Dimension], other: "Side | None") -> list[dict[str, Amounts]]:
        """The whole under the empty key, and then each table. Without `other`, no name is taken to be alone."""
        keys, tables = [it.key for it in by], list[list[dict[str, float]]]()
        unit = "domain" if base is Base.REGISTRATIONS else "host"
        alone = Key(f"{unit} NOT IN (SELECT {unit} FROM {other.source})") if other else None
        scopes: list[Scope] = [self._scope]
        if alone and self._db.execute(f"SELECT 1 FROM {self.source} WHERE {alone.sql} LIMIT 1").fetchall():
            scopes.append(self._scope.also(alone))
        for scope in scopes:
            estimator = Estimator(self._db, self._survey.source, scope, keys, self._survey.manifest.list_size)
            cells = [{("",): estimator.whole()}, *map(estimator.cells, keys)]
            tables.append(
                [{key: it[Measure(base)]["estimate"] for (key,), it in each.items()} for each in cells]
            )
        return [
            {
                key: Amounts(amount, *(it.get(key, 0.0) for it in lone))
                for key, amount in every.items()
                if amount
            }
            for every, *lone in zip(*tables, strict=True)
        ]


# Under two seeds, a name rarer than this in both samples would stand for too many to be worth counting.
LEAST_JOINT_CHANCE = 0.01
# Columns that `pairs` has under their own names, for the switches. They are null where they are not compared.
_SWITCHING = ("vendor", "network")


class Samples(StrEnum):
    CENSUS = "census"
    PAIRED = "paired"
    INDEPENDENT = "independent"


class Counted(NamedTuple):
    evidence: TwoCounts
    from_list: float


class Paired(NamedTuple):
    """A column that both surveys have. In `pairs` it goes by its place, as a fact may have any name."""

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
    def alias(self) -> str:
        return self.name if self.name in _SWITCHING else f"by{self.place}_"

    def keys(self, n: int) -> str:
        """SQL for the list of the rows that a site of survey `n` counts in."""
        return keys_sql(f"{self.alias}{n}", is_list=self.is_list)


WHOLE = Paired(0)


def pair(
    db: DuckDBPyConnection, old: str, new: str, columns: Sequence[Paired], *, same_seed: bool
) -> Samples:
    """Make the table `pairs`, in which names that are alike in both surveys share a row, and `moments`.

    `old` and `new` are sources with the columns of `hosts`.
    """
    most = max(_add_side(db, 1, old, columns), _add_side(db, 2, new, columns))
    sampled = [scalar(db, f"SELECT count(*) > 0 FROM side{n} WHERE p{n} < 1") for n in (1, 2)]
    independent = all(sampled) and not same_seed
    # One seed puts the families in one order, so the smaller sample lies within the larger.
    joint = f"CASE WHEN p1 * p2 >= {LEAST_JOINT_CHANCE} THEN p1 * p2 END" if independent else "least(p1, p2)"
    select = f"""
        SELECT * EXCLUDE (host, ip1, ip2, family1, family2), ip1 <> ip2 AS moved, count(*) AS names,
               CASE WHEN drawn1 AND drawn2 THEN 1 / ({joint}) END AS joint_weight
        FROM slice1 FULL JOIN slice2 USING (host) GROUP BY ALL
    """
    paired = by_slices(db, most, lambda: select, slice1=Cut("side1", "host"), slice2=Cut("side2", "host"))
    # It is read many times. Several slices are in files already, which are smaller than a table.
    if most < memory.slice_rows():
        db.execute(f"CREATE OR REPLACE TABLE held_pairs AS FROM {paired}")
        paired = "held_pairs"
    db.execute(f"CREATE OR REPLACE VIEW pairs AS FROM {paired}")
    _add_moments(db, columns, independent=independent)
    return Samples.INDEPENDENT if independent else Samples.PAIRED if any(sampled) else Samples.CENSUS


def _add_moments(db: DuckDBPyConnection, columns: Sequence[Paired], *, independent: bool) -> None:
    """For each value of each column, its covariances with itself and with all sites, summed over families."""
    # Names on addresses that were visited in full add no variance.
    drawn = (
        f"""SELECT {n} AS side, family{n} AS family, p{n} AS p,
                   {", ".join(f"{it.alias}{n} AS by{it.place}" for it in columns)}
            FROM side{n} WHERE p{n} < 1 AND sites{n} > 0"""
        for n in (1, 2)
    )
    thinned = f"({' UNION ALL '.join(drawn)})"
    terms = {
        f"y{a}{other}{b}": f"c{min(a, b)}{max(a, b)} * y{a} * {other}{b}"
        for other in "yx"
        for a, b in ((1, 1), (2, 2), (1, 2), (2, 1))
    }
    select = f"""
        WITH chances AS (
            -- A family on several addresses takes its least chance.
            SELECT family, coalesce(min(p) FILTER (side = 1), 1) AS p1, coalesce(min(p) FILTER (side = 2), 1) AS p2,
                   1 - p1 AS c11, 1 - p2 AS c22, {0 if independent else "1 - greatest(p1, p2)"} AS c12,
                   {_weighted("x")}
            FROM thinned GROUP BY family
        ), cells AS (
            SELECT family, breakdown AS place, key, {_weighted("y")}
            FROM (SELECT family, side, p, {stacked_sql([(f"by{it.place}", it.is_list) for it in columns])} FROM thinned)
            GROUP BY ALL
        )
        SELECT place, key, {", ".join(f"sum({term}) AS {name}" for name, term in terms.items())}
        FROM cells JOIN chances USING (family) GROUP BY ALL
    """
    rows = scalar(db, f"SELECT count(*) FROM {thinned}")
    parts = by_slices(db, rows, lambda: select, thinned=Cut(thinned, "family"))
    sums = ", ".join(f"sum({name}) AS {name}" for name in terms)
    db.execute(f"CREATE OR REPLACE TABLE moments AS SELECT place, key, {sums} FROM {parts} GROUP BY ALL")


def _weighted(name: str) -> str:
    return ", ".join(f"sum(CASE WHEN side = {n} THEN 1 / p ELSE 0 END) AS {name}{n}" for n in (1, 2))


def _add_side(db: DuckDBPyConnection, n: int, source: str, columns: Sequence[Paired]) -> int:
    """Make the view `side1` or `side2`, and give its number of names."""
    own = {it: by for it in columns if (by := it.old if n == 1 else it.new)}
    values = (
        dict.fromkeys(_SWITCHING, "NULL::VARCHAR")
        | {WHOLE.alias: "''"}
        | {it.alias: by.value for it, by in own.items()}
    )
    keys = [f"{value} AS {alias}{n}" for alias, value in values.items()]
    # For a site that hid some facts: the places of their columns, and its weight.
    hides = f"site AND len({NOT_TOLD}) > 0" if any(by.fact for by in own.values()) else "false"
    places = ", ".join(f"if({by.hidden}, {it.place}, NULL)" for it, by in own.items())
    keys += [f"if({hides}, [{places}], NULL) AS hidden{n}", f"if({hides}, weight, NULL) AS doubt{n}"]
    db.execute(f"""
        CREATE OR REPLACE VIEW side{n} AS
        SELECT host, ip AS ip{n}, family AS family{n}, true AS listed{n}, {", ".join(keys)},
               outcome <> '{Outcome.NOT_SAMPLED}' AS drawn{n},
               coalesce(sampled_families / families, 1) / {LIST_WEIGHT} AS p{n}, {LIST_WEIGHT} AS stands_for{n},
               CASE WHEN site THEN coalesce(weight, 1) ELSE 0 END AS sites{n},
               CASE WHEN could_not_tell THEN coalesce(weight, 1) ELSE 0 END AS inconclusive{n}
        FROM {source}
    """)
    return int(scalar(db, f"SELECT count(*) FROM {source}"))


def mean_weight(db: DuckDBPyConnection) -> float:
    """The mean of 1/p over the drawn names of both surveys."""
    sums = (
        " + ".join(f"coalesce(sum(names / {by.format(n)}) FILTER (drawn{n}), 0)" for n in (1, 2))
        for by in ("p{}", "1")
    )
    [(weights, drawn)] = db.execute(f"SELECT {', '.join(sums)} FROM pairs").fetchall()
    return float(weights / drawn) if drawn else 1.0


def count_rows(
    db: DuckDBPyConnection,
    column: Paired,
    old: Mapping[str, Amounts],
    new: Mapping[str, Amounts],
    *,
    least_weight: float,
) -> dict[str, Counted]:
    """The evidence for each value of `column` that either survey's figures have."""
    sides = (
        f"SELECT unnest({column.keys(n)}) AS key, names * sites{n} AS sites, p{n} AS p FROM pairs WHERE sites{n} > 0"
        for n in (1, 2)
    )
    select = f"SELECT key, sum(sites / p) / sum(sites) FROM ({' UNION ALL '.join(sides)}) GROUP BY key"
    weights = dict(db.execute(select).fetchall()) if least_weight else {}
    moments, old_hidden, new_hidden = _moments(db, column), _hidden(db, column, 1), _hidden(db, column, 2)
    rows = {}
    for key in {**old, **new}:
        before, after = (it.get(key, Amounts()) for it in (old, new))
        hidden = (each[key] + each[None] for each in (old_hidden, new_hidden))
        # A row that lives on crowded addresses can hide a larger change than the mean weight allows for.
        missed = max(least_weight, weights.get(key, 0.0))
        own, with_whole = moments.get(key, (Moments(), Moments()))
        evidence = TwoCounts(before.every, after.every, next(hidden), next(hidden), own, with_whole, missed)
        rows[key] = Counted(evidence, after.alone - before.alone)
    return rows


def count_nothing(db: DuckDBPyConnection, *, least_weight: float) -> Counted:
    """The evidence for all sites, where neither survey has one."""
    hidden = (sum(_hidden(db, WHOLE, n).values()) for n in (1, 2))
    return Counted(TwoCounts(0.0, 0.0, next(hidden), next(hidden), weight=least_weight), 0.0)


def _moments(db: DuckDBPyConnection, column: Paired) -> dict[str, tuple[Moments, Moments]]:
    rows = db.execute(f"""
        SELECT key, [y1y1, y2y2, y1y2, y2y1], [y1x1, y2x2, y1x2, y2x1]
        FROM moments WHERE place = {column.place}
    """).fetchall()
    return {key: (Moments(*own), Moments(*with_whole)) for key, own, with_whole in rows}


def _hidden(db: DuckDBPyConnection, column: Paired, n: int) -> defaultdict[str | None, float]:
    """By row, what survey `n` could not tell and the other could. Under None is what may belong to any row."""
    other = 3 - n
    # A site is in doubt only for the facts that it hid. One behind a bot wall still showed its banner.
    doubt = "if(sites{0} = 0, inconclusive{0}, if(list_contains(hidden{0}, {1}), doubt{0}, 0))"
    ours, theirs = (doubt.format(it, column.place) for it in (n, other))
    keys = f"""CASE WHEN sites{other} > 0 THEN {column.keys(other)}
                    WHEN sites{n} = 0 AND {column.alias}{n} NOTNULL THEN {column.keys(n)} ELSE [NULL] END"""
    rows = db.execute(f"""
        SELECT key, sum(doubt)
        FROM (SELECT unnest({keys}) AS key, names * ({ours} - {theirs}) AS doubt FROM pairs WHERE {ours} > {theirs})
        GROUP BY key
    """).fetchall()
    return defaultdict(float, rows)


# Content sites and registered domains in the place of sites, so that a comparison pairs them in the same way.

# With these columns replaced, `hosts` has a site for each unit of the base, at the weight that its estimate gives it.
_AS_SITES = {
    Base.CONTENT_SITES: """
        SELECT * REPLACE (content_families NOTNULL AS site,
                          if(content_families > 1, 1, weight) AS weight)
        FROM {}
    """,
    Base.REGISTRATIONS: f"""
        SELECT * REPLACE (domain AS host, true AS site, false AS could_not_tell, '{Outcome.OK}' AS outcome,
                          {LIST_WEIGHT} AS weight, 1 AS families, 1 AS sampled_families)
        FROM {{}} WHERE heads_domain
    """,
}


def as_sites(source: str, base: Base) -> str:
    before, _, after = _AS_SITES[base].partition("{}")
    return f"({before}{source}{after})"
