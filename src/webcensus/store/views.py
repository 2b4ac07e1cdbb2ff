"""The views through which SQL sees a survey's files."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from webcensus.erasures import is_stand_in_sql
from webcensus.facts.core.observation import RECORD_KINDS
from webcensus.names.clean import has_tenants
from webcensus.outcomes import Outcome
from webcensus.store.database import identifier, literals, parquet
from webcensus.store.tables import Table
from webcensus.www import without_www_sql

View = tuple[str, str]
"""A name and a query."""

_SQL_TYPES = {
    pa.string(): "TEXT",
    pa.binary(): "BLOB",
    pa.bool_(): "BOOLEAN",
    pa.int16(): "SMALLINT",
    pa.int32(): "INTEGER",
    pa.uint32(): "UINTEGER",
    pa.int64(): "BIGINT",
    pa.float32(): "FLOAT",
    pa.float64(): "DOUBLE",
    pa.timestamp("us"): "TIMESTAMP",
}


def in_signed_zone(host: str) -> str:
    """A copy of a zone may have been cut down to its NS records. So a missing DS counts only where it has some."""
    signed = "SELECT host[strpos(host, '.'):] FROM zone_records WHERE type = 'DS'"
    return f"{host}[strpos({host}, '.'):] IN ({signed})"


def records_sql(zones: str = "zone_records", answers: str = "domain_answers_log") -> str:
    """`domain`, and a list of each kind of record from zone files or look-ups. It is null where it is not known."""
    latest = ", ".join(f"arg_max({kind}, step) AS {kind}" for kind in RECORD_KINDS)
    return f"""
        SELECT host AS domain, coalesce(delegated.ns, asked.ns) AS ns, coalesce(delegated.ds, asked.ds) AS ds,
               mx, spf, dmarc
        FROM (
            SELECT host, list_sort(list_distinct(list(value) FILTER (type = 'NS'))) AS ns,
                   coalesce(list_sort(list_distinct(list(value) FILTER (type = 'DS'))),
                            if({in_signed_zone("host")}, []::TEXT[], NULL)) AS ds
            FROM {zones} GROUP BY host
        ) AS delegated
        FULL JOIN (SELECT host, {latest} FROM {answers} GROUP BY host) AS asked USING (host)
    """


def without_tenants(db: duckdb.DuckDBPyConnection, names: str = "names") -> str | None:
    """The condition on `suffix` that leaves the tenants of platforms out of `names`, if it has any."""
    suffixes = db.execute(f"SELECT DISTINCT suffix FROM {names} WHERE contains(suffix, '.')").fetchall()
    platforms = [suffix for (suffix,) in suffixes if has_tenants(suffix)]
    return f"(suffix IN {literals(platforms)}) IS NOT TRUE" if platforms else None


def less_tenants(db: duckdb.DuckDBPyConnection, domains: str) -> str:
    """Those rows of a SELECT whose `domain` is no tenant of a platform."""
    if condition := without_tenants(db):
        return f"FROM ({domains}) ANTI JOIN (SELECT domain FROM names WHERE NOT ({condition})) USING (domain)"
    return domains


def kinds_in_zones(db: duckdb.DuckDBPyConnection) -> list[str]:
    return [kind.lower() for (kind,) in db.execute("SELECT DISTINCT type FROM zone_records").fetchall()]


def create_views(db: duckdb.DuckDBPyConnection, views: Iterable[View]) -> None:
    """Most connections use few of them, so each is bound only when a query needs it."""
    db.execute(";".join(f"CREATE VIEW {name} WITH (DEFER_BINDING) AS {select}" for name, select in views))


def table_views(table: Table, files: Sequence[Path], in_force: Sequence[Path] | None) -> Iterator[View]:
    """A table with steps has a view of all its rows, and one of each name's last step among the files `in_force`."""
    if "step" not in table.schema.names:
        yield table.name, rows_in(table, files)
        return
    yield (rows := f"{table.name}_log"), rows_in(table, files)
    if in_force is not None:
        yield (rows := f"{table.name}_read"), rows_in(table, in_force)
    last_steps = f"""
        FROM {rows} AS kept ANTI JOIN (SELECT host, step FROM {rows} WHERE step > 1) AS later
        ON later.host = kept.host AND later.step > kept.step
    """
    yield table.name, last_steps if files else f"FROM {rows}"


def joining_views(tables: Iterable[Table]) -> Iterator[View]:
    sent = [
        f"SELECT host, requests FROM {table.name}_log"
        for table in tables
        if "attempt" in table.schema.names and table.appended
    ]
    every = " UNION ALL ".join([*sent, "SELECT NULL, requests FROM controls"])
    yield "requests", f"SELECT host, unnest(requests, recursive := true) FROM ({every})"
    yield "domain_records", records_sql()
    yield "all_answers", "FROM answers UNION ALL FROM found_answers"
    for name, table in (("forms", "crawls"), ("databases", "sizes")):
        of_sites = f"deep_sites AS sites JOIN {table} ON {table}.host = crawled_as WHERE distinct_site"
        yield name, f"SELECT sites.host, unnest({table}.{name}, recursive := true) FROM {of_sites}"


def rows_in(table: Table, files: Sequence[Path]) -> str:
    """A column that the files are too old to have is null."""
    found = {name for path in {*files[:1], *files[-1:]} for name in pq.read_schema(path).names}
    nulls = [
        f"NULL::{_sql_type(field.type)} AS {identifier(field.name)}"
        for field in table.schema
        if field.name not in found
    ]
    return (
        f"SELECT {', '.join(['*', *nulls])} FROM {parquet(files)}"
        if files
        else f"SELECT {', '.join(nulls)} WHERE false"
    )


def _sql_type(kind: pa.DataType) -> str:
    if pa.types.is_list(kind):
        return f"{_sql_type(kind.value_type)}[]"
    if pa.types.is_struct(kind):
        return f"STRUCT({', '.join(f'{identifier(field.name)} {_sql_type(field.type)}' for field in kind)})"
    return _SQL_TYPES[kind]


# What a survey can hand to the next crawl: its real front pages, and the unlisted hosts that they name.

_REST = "([a-z0-9-]{0,61}[a-z0-9])?"
_IS_VALID = rf"length(host) <= 253 AND regexp_full_match(host, '([a-z0-9]{_REST}\.)+[a-z]{_REST}')"

# A name that was not drawn may be a real site if its address has any. It gets their scheme, and stands for its `www.`.
SEEDS = f"""
    WITH with_content AS (FROM hosts WHERE category = 'content')
    SELECT final_url AS url, host, title, true AS visited FROM with_content
    QUALIFY row_number() OVER (PARTITION BY coalesce(content, host) ORDER BY length(host), host) = 1
    UNION ALL
    SELECT scheme || host || '/', host, NULL, false FROM hosts JOIN (
        SELECT ip, if(avg(starts_with(final_url, 'https:')::INT) > 0.5, 'https://', 'http://') AS scheme
        FROM with_content GROUP BY ip
    ) USING (ip)
    WHERE outcome = '{Outcome.NOT_SAMPLED}' AND NOT {is_stand_in_sql("host")}
    QUALIFY row_number() OVER (PARTITION BY ip, {without_www_sql("host")} ORDER BY length(host)) = 1
    ORDER BY host
"""

DISCOVERED_HOSTS = f"""
    SELECT host, count(DISTINCT site) AS sites, count(DISTINCT domain) AS domains
    FROM (
        SELECT {without_www_sql("visits.host")} AS site, domain, unnest(discovered) AS host
        FROM visits JOIN names USING (host)
    ) ANTI JOIN names USING (host)
    WHERE {_IS_VALID} GROUP BY host ORDER BY sites DESC, host
"""


def discovered_sql(source: str) -> str:
    """The valid, unlisted hosts in the `discovered` lists of `source`."""
    return f"""
        SELECT DISTINCT host FROM (SELECT unnest(discovered) AS host FROM {source}) ANTI JOIN names USING (host)
        WHERE {_IS_VALID} AND NOT {is_stand_in_sql("host")}
    """
