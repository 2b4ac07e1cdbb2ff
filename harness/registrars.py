"""A simulated zone whose registrars are tied to addresses, and surveys of it with no network."""

from collections.abc import Iterator
from contextlib import contextmanager

import duckdb
import numpy as np
import pyarrow as pa

from webcensus.estimate.columns import Columns
from webcensus.estimate.sample import bearers_sql, families_sql, sample_sql
from webcensus.options.commands import DEFAULT_CAP, Method
from webcensus.store.tables import LIST_WEIGHT
from webcensus.survey.listing import ListSample, heads_sql

CLASSES = ("content", "parked", "error", "dead")
REGISTRARS = 40
# For each kind of address: its share of the families, the least and most on one, and the usual mix of the classes.
_KINDS = (
    (0.30, 1, 80, (0.75, 0.10, 0.07, 0.08)),
    (0.35, 100, 4000, (0.70, 0.18, 0.08, 0.04)),
    (0.35, 2000, 300_000, (0.03, 0.95, 0.01, 0.01)),
)
_OWN, _WITH_WWW, _ON_FREE_HOST = 0.7, 0.25, 0.05


def zone(names: int, seed: int = 0) -> pa.Table:
    """Each address belongs to a registrar that has most of its names. Each registrar's customers lean their own way."""
    chance, parts, address = np.random.default_rng(seed), [], 0
    sizes, leanings = (
        1 / np.arange(1, REGISTRARS + 1) ** 1.4,
        chance.lognormal(0, 0.6, (REGISTRARS, len(CLASSES))),
    )
    sizes /= sizes.sum()
    for share, least, most, mix in _KINDS:
        left = int(names * share / (1 + _WITH_WWW))
        while left > 0:
            count = min(left, int(least * (min(most, max(least, names // 8)) / least) ** chance.random()))
            owner, others = chance.choice(REGISTRARS, p=sizes), chance.choice(REGISTRARS, count, p=sizes)
            registrars = np.where(chance.random(count) < _OWN, owner, others)
            odds = (leanings[registrars] * np.array(mix) * chance.lognormal(0, 0.3, len(CLASSES))).cumsum(
                axis=1
            )
            classes = (chance.random((count, 1)) * odds[:, -1:] > odds).sum(axis=1)
            parts.append((np.full(count, address), registrars, classes))
            left, address = left - count, address + 1
    addresses, registrars, classes = map(np.concatenate, zip(*parts, strict=True))
    drawn = {"address": addresses, "registrar": registrars, "class": classes, "n": np.arange(len(classes))}
    drawn |= {
        "www": chance.random(len(classes)) < _WITH_WWW,
        "free": chance.random(len(classes)) < _ON_FREE_HOST,
    }
    with duckdb.connect() as db:
        db.register("drawn", pa.table(drawn))
        return db.sql(f"""
            SELECT unnest(if(www, [bare, 'www.' || bare], [bare])) AS host, if(free, 'free.test', bare) AS domain,
                   if(free, 'free', 'n' || n) AS key, address::TEXT AS ip, 'r' || registrar AS registrar,
                   {list(CLASSES)}[class + 1] AS class, if(class = 0, n, -class)::TEXT AS page
            FROM (SELECT *, 'n' || n || if(free, '.free', '') || '.test' AS bare FROM drawn)
        """).to_arrow_table()


@contextmanager
def surveyed(
    table: pa.Table, seed: str, share: float = 1.0, method: Method = Method.DEFAULT
) -> Iterator[tuple[duckdb.DuckDBPyConnection, Columns]]:
    """A database with `hosts` as a run would make it, by the product's own draws."""
    with duckdb.connect(config={"threads": 1}) as db:
        db.register("zone", table)
        listed = ListSample(seed, share).drawn_sql("zone") if share < 1 else "FROM zone"
        db.execute(f"""
            CREATE TABLE wanted_names (host TEXT);
            CREATE TABLE listed AS {listed};
            CREATE TABLE names AS {families_sql("listed")};
            CREATE TABLE seen AS
            SELECT * EXCLUDE (class, page), sampled AND class <> 'dead' AS site, if(sampled, class, NULL) AS shown,
                   if(sampled AND class IN ('content', 'parked'), page, NULL) AS structure,
                   {len(table)} / (SELECT count(*) FROM names) AS {LIST_WEIGHT}
            FROM names JOIN ({sample_sql("names", method=method, seed=seed, cap=DEFAULT_CAP)}) USING (host, ip);
            CREATE TABLE hosts AS
            SELECT seen.*, bearers.families AS structure_families, NULL::INT AS content_families,
                   false AS could_not_tell,
                   if(sampled, {LIST_WEIGHT} * seen.families / sampled_families, NULL) AS weight,
                   host IN (SELECT arg_min(host, (length(host), host)) FROM names GROUP BY domain)
                       AND {heads_sql(seed, share)} AS heads_domain
            FROM seen LEFT JOIN ({bearers_sql("seen", "structure")}) AS bearers USING (host)
        """)
        size = {"names": len(table), "registrations": len(table["domain"].unique())} if share < 1 else {}
        yield db, Columns(db, "hosts", (), ["registrar"], list_size=size)
