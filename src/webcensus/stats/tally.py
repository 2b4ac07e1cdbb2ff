"""The sums that the estimators need, for the whole of a survey and for every row of its breakdowns.

`source` has the columns of the view `hosts`. A breakdown is an SQL expression over them, whose values are the
keys of its rows. All breakdowns share one pass over the names.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from duckdb import DuckDBPyConnection

from webcensus.stats.estimate import Band, Estimate, bounded, unseen_count, unseen_distinct

UNKNOWN = "unknown"


class Measure(StrEnum):
    """What a survey counts."""

    SITES = "sites"
    DOMAINS = "domains"
    ACTIVE_SITES = "active_sites"
    CONTENT_SITES = "content_sites"


# For each measure, in how many families the thing that a name stands for was seen; null where it stands for
# none. A site or a domain is never shared, which lets one query serve all four.
_SEEN_IN = {
    Measure.SITES: "CASE WHEN site THEN 1 END",
    Measure.DOMAINS: "CASE WHEN site AND heads_domain THEN 1 END",
    Measure.ACTIVE_SITES: "structure_families",
    Measure.CONTENT_SITES: "content_families",
}


@dataclass(frozen=True, slots=True)
class Breakdown:
    """A way to divide names into rows."""

    key: str
    """The expression that gives a name's row."""
    untold_key: str
    """The same for a name of which we could not tell; null where its row is in doubt too."""


@dataclass(slots=True)
class Tally:
    """The evidence for one row."""

    bands: defaultdict[Measure, list[Band]] = field(default_factory=lambda: defaultdict(list))
    untold: defaultdict[Measure, float] = field(default_factory=lambda: defaultdict(float))

    @classmethod
    def undrawn(cls, *, reach: float) -> "Tally":
        """The tally of names on a sampled address that the sample missed."""
        return cls(defaultdict(list, {measure: [Band(0, reach=reach)] for measure in Measure}))

    def seen(self, measure: Measure) -> int:
        return sum(band.seen for band in self.bands[measure])

    def estimate(self, measure: Measure, *, limit: int, scale: float, also_untold: float = 0.0) -> Estimate:
        distinct = measure in (Measure.ACTIVE_SITES, Measure.CONTENT_SITES)
        unseen = (unseen_distinct if distinct else unseen_count)(self.bands[measure])
        untold = self.untold[measure] + also_untold
        return bounded(self.seen(measure), unseen, untold=untold, limit=limit, scale=scale)


def tally(
    db: DuckDBPyConnection,
    source: str,
    breakdowns: Sequence[Breakdown] = (),
    parameters: Mapping[str, str] | None = None,
) -> tuple[Tally, list[dict[str, Tally]]]:
    """The tally of all of `source`, and those of each breakdown's rows. `parameters` are the source's."""
    parts = [Breakdown("NULL", "NULL"), *breakdowns]
    tables: list[dict[str, Tally]] = [defaultdict(Tally) for _ in parts]
    observed = db.execute(_bands_sql(source, [part.key for part in parts]), parameters).fetchall()
    for table, key, *bands in observed:
        for measure, (seen, *sums) in zip(Measure, bands, strict=True):
            tables[table][key].bands[measure].append(Band(int(seen), *sums))
    untold = db.execute(_untold_sql(source, [part.untold_key for part in parts]), parameters).fetchall()
    for table, key, *weights in untold:
        tables[table][key].untold.update(zip(Measure, weights, strict=True))
    return tables[0][UNKNOWN], [dict(table) for table in tables[1:]]


def _named(keys: Sequence[str]) -> str:
    """The keys as text columns key_0, key_1 and so on."""
    return ", ".join(
        f"coalesce(nullif(({key})::VARCHAR, ''), '{UNKNOWN}') AS key_{place}"
        for place, key in enumerate(keys)
    )


def _stacked(keys: Sequence[str]) -> str:
    """Columns that repeat a row for each breakdown, with its number and the row's key in it."""
    columns = ", ".join(f"key_{place}" for place in range(len(keys)))
    return f"unnest({list(range(len(keys)))}) AS breakdown, unnest([{columns}]) AS key"


def _each(template: str) -> str:
    return ", ".join(template.format(x=measure, seen_in=_SEEN_IN[measure]) for measure in Measure)


def _bands_sql(source: str, keys: Sequence[str]) -> str:
    """The fields of a `Band` for each breakdown, key, band of sampling rates, and measure."""
    return f"""
        WITH drawn AS (
            SELECT {_named(keys)}, visited, sampled_families < families AS thinned,
                   ip, family, families, sampled_families, {_each("{seen_in} AS {x}_in")}
            FROM {source}
            WHERE visited OR sampled_families < families
        ), cells AS (
            -- An address visited in full has no variance, so all such addresses merge into one.
            SELECT COLUMNS('^key_'), visited,
                   CASE WHEN thinned THEN ip END AS address,
                   CASE WHEN thinned AND visited THEN family END AS unit,
                   CASE WHEN thinned THEN families ELSE 1 END::DOUBLE AS total,
                   CASE WHEN thinned THEN sampled_families ELSE 1 END::DOUBLE AS m,
                   {_each("count({x}_in) AS {x}_d")},
                   {_each("count(CASE WHEN {x}_in = 1 THEN 1 END) AS {x}_f1")},
                   {_each("count(CASE WHEN {x}_in = 2 THEN 1 END) AS {x}_f2")}
            FROM drawn
            GROUP BY ALL
        ), units AS (
            SELECT breakdown, key, address, unit, total, m, sum(COLUMNS('_(d|f1|f2)$'))::DOUBLE
            FROM (SELECT {_stacked(keys)}, * FROM cells)
            -- The whole keeps its undrawn names: a suffix none of whose names was drawn may still hold sites.
            WHERE visited OR breakdown = 0
            GROUP BY ALL
        ), addresses AS (
            SELECT breakdown, key, address, total, m, (total - m) / m AS a, sum(COLUMNS('_(d|f1|f2)$')),
                   {_each("sum({x}_f1 * {x}_f1) AS {x}_squares")}
            FROM units
            GROUP BY ALL
        )
        SELECT breakdown, key, {_each(_BAND)}
        FROM addresses
        GROUP BY breakdown, key, floor(log2(total / m) / 2)
        ORDER BY breakdown, key, floor(log2(total / m) / 2)
    """


# The variance is M^2 (1 - q) s^2 / m, which is M a s^2. Drawn families that are absent here have y = 0.
_BAND = """[
    sum({x}_d),
    sum(a * {x}_f1),
    sum(total * a * CASE WHEN m = 1 THEN {x}_squares ELSE ({x}_squares - {x}_f1 * {x}_f1 / m) / (m - 1) END),
    sum(2 * a ** 2 * {x}_f2),
    sum(4 * a ** 4 * {x}_f2),
    max(a)
]"""


def _untold_sql(source: str, keys: Sequence[str]) -> str:
    """For each breakdown and key, how much of each measure the names of which we could not tell may hide."""
    return f"""
        WITH untold AS (
            SELECT {_named(keys)}, host, domain, ip, site, heads_domain, structure IS NULL AS silent,
                   coalesce(weight, 1)::DOUBLE AS counts_for,
                   CASE WHEN starts_with(host, 'www.') THEN host[5:] ELSE 'www.' || host END AS twin
            FROM {source}
            WHERE could_not_tell
        ), doubts AS (
            SELECT COLUMNS('^key_'), counts_for AS sites, 0 AS domains, 0 AS fingerprints
            FROM untold
            WHERE NOT site
            UNION ALL
            -- A name that did not resolve might have headed its domain.
            SELECT COLUMNS('^key_'), 0, counts_for, 0
            FROM untold
            ANTI JOIN (SELECT domain FROM {source} WHERE site AND heads_domain) USING (domain)
            WHERE NOT site AND (heads_domain OR ip IS NULL)
            QUALIFY row_number() OVER (PARTITION BY domain ORDER BY heads_domain DESC, length(host), host) = 1
            UNION ALL
            -- x and www.x on one address hide one site between them, and none if either showed its page.
            SELECT COLUMNS('^key_'), 0, 0, counts_for
            FROM untold
            ANTI JOIN (
                SELECT host, ip FROM {source}
                WHERE structure IS NOT NULL OR (could_not_tell AND NOT starts_with(host, 'www.'))
            ) AS counted ON counted.host = untold.twin AND counted.ip IS NOT DISTINCT FROM untold.ip
            WHERE silent
        ), cells AS (
            SELECT COLUMNS('^key_'), sum(COLUMNS('^(sites|domains|fingerprints)$')) FROM doubts GROUP BY ALL
        )
        SELECT breakdown, key, sum(sites), sum(domains), sum(fingerprints), sum(fingerprints)
        FROM (SELECT {_stacked(keys)}, * FROM cells)
        GROUP BY breakdown, key
    """
