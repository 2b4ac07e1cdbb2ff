"""The sums that the estimators need, for the whole of a survey and for every row of its breakdowns.

`source` has the columns of the view `hosts`. A breakdown is an SQL expression over them, whose values are the
keys of its rows. All breakdowns share the passes over the names.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from duckdb import DuckDBPyConnection

from webcensus.estimate.dimensions import UNKNOWN, Dimension, stacked_sql
from webcensus.estimate.intervals import Band, Estimate, bounded, unseen_count, unseen_distinct
from webcensus.facts.core.declaration import Need
from webcensus.store.tables import NOT_TOLD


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
    inconclusive_key: str
    """The same for a name of which we could not tell; null where its row is in doubt too."""
    parameters: Mapping[str, object] = field(default_factory=dict)
    """Values that both expressions name."""
    is_list: bool = False
    hidden: str = "false"
    """Whether a name is a site that may belong in another row, because we could not tell its value."""

    @classmethod
    def of(cls, by: Dimension) -> "Breakdown":
        # `blocked` says that we did not see the page, not what the page is.
        of_page = by.fact is not None and by.fact.needs is Need.PAGE
        nothing = "NULL::VARCHAR[]" if by.is_list else "NULL"
        return cls(by.value, nothing if of_page and by.is_recorded else by.value, {}, by.is_list, by.hidden)


@dataclass(slots=True)
class Tally:
    """The evidence for one row."""

    bands: defaultdict[Measure, list[Band]] = field(default_factory=lambda: defaultdict(list))
    inconclusive: defaultdict[Measure, float] = field(default_factory=lambda: defaultdict(float))
    hidden: defaultdict[Measure, float] = field(default_factory=lambda: defaultdict(float))
    """How much of what it counts may belong in another row."""

    @classmethod
    def undrawn(cls, *, reach: float) -> "Tally":
        """The tally of names on a sampled address that the sample missed."""
        return cls(defaultdict(list, {measure: [Band(0, reach=reach)] for measure in Measure}))

    def seen(self, measure: Measure) -> int:
        return sum(band.seen for band in self.bands[measure])

    def estimate(
        self, measure: Measure, *, limit: int, scale: float, also_inconclusive: float = 0.0
    ) -> Estimate:
        distinct = measure in (Measure.ACTIVE_SITES, Measure.CONTENT_SITES)
        unseen = (unseen_distinct if distinct else unseen_count)(self.bands[measure])
        inconclusive = self.inconclusive[measure] + also_inconclusive
        return bounded(self.seen(measure), unseen, inconclusive=inconclusive, limit=limit, scale=scale)


def tally(
    db: DuckDBPyConnection,
    source: str,
    breakdowns: Sequence[Breakdown] = (),
    parameters: Mapping[str, object] | None = None,
) -> tuple[Tally, list[dict[str, Tally]]]:
    """The tally of all of `source`, and those of each breakdown's rows. `parameters` are the source's."""
    parts = [Breakdown("NULL", "NULL"), *breakdowns]
    parameters = {name: value for part in parts for name, value in part.parameters.items()} | dict(
        parameters or {}
    )
    tables: list[dict[str, Tally]] = [defaultdict(Tally) for _ in parts]
    observed = db.execute(_bands_sql(source, parts), parameters).fetchall()
    for table, key, *bands in observed:
        for measure, (seen, *sums) in zip(Measure, bands, strict=True):
            tables[table][key].bands[measure].append(Band(int(seen), *sums))
    inconclusive = db.execute(_inconclusive_sql(source, parts), parameters).fetchall()
    for table, key, *weights in inconclusive:
        tables[table][key].inconclusive.update(zip(Measure, weights, strict=True))
    if any(part.hidden != "false" for part in parts):
        for table, key, *weights in db.execute(_hidden_sql(source, parts), parameters).fetchall():
            tables[table][key].hidden.update(zip(Measure, weights, strict=True))
    return tables[0][UNKNOWN], [dict(table) for table in tables[1:]]


def _named(keys: Iterable[str]) -> str:
    """The keys as columns key_0, key_1 and so on."""
    return ", ".join(f"({key}) AS key_{place}" for place, key in enumerate(keys))


def _stacked(parts: Sequence[Breakdown]) -> str:
    return stacked_sql(
        [
            (f"key_{at}" if it.is_list else f"nullif(key_{at}::VARCHAR, '')", it.is_list)
            for at, it in enumerate(parts)
        ]
    )


def _each(template: str) -> str:
    return ", ".join(template.format(x=measure, seen_in=_SEEN_IN[measure]) for measure in Measure)


def _bands_sql(source: str, parts: Sequence[Breakdown]) -> str:
    """The fields of a `Band` for each breakdown, key, band of sampling rates, and measure."""
    return f"""
        WITH exact AS (
            -- An address visited in full has no variance, so all such addresses merge into one.
            SELECT {_named(it.key for it in parts)}, {_each("count({seen_in}) AS {x}_d")}
            FROM {source}
            WHERE visited AND (sampled_families < families) IS NOT TRUE
            GROUP BY ALL
        ), cells AS (
            SELECT {_named(it.key for it in parts)}, ip AS address, family AS unit,
                   families AS total, sampled_families AS m,
                   {_each("count({seen_in}) AS {x}_d")},
                   {_each("count(CASE WHEN {seen_in} = 1 THEN 1 END) AS {x}_f1")},
                   {_each("count(CASE WHEN {seen_in} = 2 THEN 1 END) AS {x}_f2")}
            FROM {source}
            WHERE visited AND sampled_families < families
            GROUP BY ALL
        ), merged AS (
            -- Most families lie in one cell, and so in one row of each breakdown. Those that are alike
            -- are counted together, before the breakdowns multiply the rows.
            SELECT COLUMNS('^key_|^(address|total|m)$|_(d|f1|f2)$'), count(*) AS alike, split_unit
            FROM (
                SELECT *, CASE WHEN count(*) OVER (PARTITION BY address, unit) > 1 THEN unit END AS split_unit
                FROM cells
            )
            GROUP BY ALL
        ), stacked AS (
            SELECT {_stacked(parts)}, COLUMNS('^(address|total|m|alike|split_unit)$|_(d|f1|f2)$') FROM merged
        ), units AS (
            SELECT * EXCLUDE (split_unit) FROM stacked WHERE split_unit IS NULL
            UNION ALL BY NAME
            SELECT breakdown, key, address, total, m, 1 AS alike, sum(COLUMNS('_(d|f1|f2)$'))::BIGINT
            FROM stacked WHERE split_unit IS NOT NULL
            GROUP BY breakdown, key, address, total, m, split_unit
            UNION ALL BY NAME
            SELECT breakdown, key, 1 AS total, 1 AS m, 1 AS alike, sum(COLUMNS('_d$'))::BIGINT
            FROM (SELECT {_stacked(parts)}, COLUMNS('_d$') FROM exact)
            GROUP BY breakdown, key
            UNION ALL BY NAME
            -- The whole keeps its undrawn names: a suffix none of whose names was drawn may still hold sites.
            SELECT DISTINCT 0 AS breakdown, '{UNKNOWN}' AS key, families AS total, sampled_families AS m
            FROM {source}
            WHERE sampled_families < families
        ), addresses AS (
            SELECT breakdown, key, address, total, m, (total - m) / m AS a,
                   sum(coalesce(alike * COLUMNS('.*_(?:d|f1|f2)$'), 0))::DOUBLE AS '\\0',
                   {_each("sum(coalesce(alike * {x}_f1 * {x}_f1, 0))::DOUBLE AS {x}_squares")}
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


def _hidden_sql(source: str, parts: Sequence[Breakdown]) -> str:
    """For each breakdown and key, how much of each measure its sites with a hidden value stand for."""
    hidden = f"[{', '.join(part.hidden for part in parts)}]"
    return f"""
        WITH cells AS (
            SELECT {_named(it.key for it in parts)}, {hidden} AS is_hidden,
                   {_each("sum(CASE WHEN ({seen_in}) NOTNULL THEN weight::DOUBLE ELSE 0 END) AS {x}_weight")}
            FROM {source} WHERE site AND len({NOT_TOLD}) > 0 GROUP BY ALL
        )
        SELECT breakdown, key, sum(COLUMNS('_weight$'))
        FROM (SELECT {_stacked(parts)}, is_hidden, COLUMNS('_weight$') FROM cells)
        WHERE is_hidden[breakdown + 1] GROUP BY breakdown, key
    """


def _inconclusive_sql(source: str, parts: Sequence[Breakdown]) -> str:
    """For each breakdown and key, how much of each measure the names of which we could not tell may hide."""
    return f"""
        WITH inconclusive AS (
            SELECT {_named(it.inconclusive_key for it in parts)},
                   host, domain, ip, site, heads_domain, structure IS NULL AS silent,
                   coalesce(weight, 1)::DOUBLE AS counts_for,
                   CASE WHEN starts_with(host, 'www.') THEN host[5:] ELSE 'www.' || host END AS twin
            FROM {source}
            WHERE could_not_tell
        ), doubts AS (
            SELECT COLUMNS('^key_'), counts_for AS sites, 0 AS domains, 0 AS fingerprints
            FROM inconclusive
            WHERE NOT site
            UNION ALL
            -- A name that did not resolve might have headed its domain.
            SELECT COLUMNS('^key_'), 0, counts_for, 0
            FROM inconclusive
            ANTI JOIN (SELECT domain FROM {source} WHERE site AND heads_domain) USING (domain)
            WHERE NOT site AND (heads_domain OR ip IS NULL)
            QUALIFY row_number() OVER (PARTITION BY domain ORDER BY heads_domain DESC, length(host), host) = 1
            UNION ALL
            -- x and www.x on one address hide one site between them, and none if either showed its page.
            SELECT COLUMNS('^key_'), 0, 0, counts_for
            FROM inconclusive
            ANTI JOIN (
                SELECT host, ip FROM {source}
                WHERE structure IS NOT NULL OR (could_not_tell AND NOT starts_with(host, 'www.'))
            ) AS counted ON counted.host = inconclusive.twin AND counted.ip IS NOT DISTINCT FROM inconclusive.ip
            WHERE silent
        ), cells AS (
            SELECT COLUMNS('^key_'), sum(COLUMNS('^(sites|domains|fingerprints)$')) FROM doubts GROUP BY ALL
        )
        SELECT breakdown, key, sum(sites), sum(domains), sum(fingerprints), sum(fingerprints)
        FROM (SELECT {_stacked(parts)}, * FROM cells)
        GROUP BY breakdown, key
    """
