"""A simulated zone whose registrars are tied to addresses, and surveys of it with no network."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from webcensus.estimators.audit.categories import read_plan
from webcensus.estimators.sample import bearers_sql, families_sql, sample_sql
from webcensus.facts.category.read import category
from webcensus.facts.template import template
from webcensus.facts.use import use
from webcensus.options.commands import DEFAULT_CAP, Method
from webcensus.store.database import literal
from webcensus.store.folder import Folder
from webcensus.store.hosts import with_uses
from webcensus.store.manifest import Manifest
from webcensus.store.strata import LETTERS, with_strata
from webcensus.store.tables import CATEGORY_LABELS, HOSTS, LIST_WEIGHT, NOT_TOLD, Stamp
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
# Off the parking addresses, this share of the placeholders has a rare template: its own, or a few neighbours'.
_RARE, _ONE_OFF, _NEIGHBOURS = 0.5, 0.6, 60
_SHORT, _SHELL = 0.15, 0.06  # of the real sites
_LONG_PLACEHOLDER = 0.1
MISSED, LOST = 0.2, 0.003  # by the faulty classifier: of the rare templates, and of the real sites
_FACTS = tuple(fact.stamped() for fact in (category, template, use))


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
            parts.append((np.full(count, address), registrars, classes, np.full(count, mix[1] > 0.5)))
            left, address = left - count, address + 1
    addresses, registrars, classes, on_parking = map(np.concatenate, zip(*parts, strict=True))
    drawn = {"address": addresses, "registrar": registrars, "class": classes, "n": np.arange(len(classes))}
    drawn |= {
        "www": chance.random(len(classes)) < _WITH_WWW,
        "free": chance.random(len(classes)) < _ON_FREE_HOST,
    }
    drawn |= {
        "rare": (chance.random(len(classes)) < _RARE) & ~on_parking,
        "one_off": chance.random(len(classes)) < _ONE_OFF,
        "size": chance.random(len(classes)),
        # Real sites have ten times the traffic of the other names.
        "traffic": np.ceil(chance.lognormal(2, 1.5, len(classes)) * np.where(classes == 0, 10, 1)),
    }
    with duckdb.connect() as db:
        db.register("drawn", pa.table(drawn))
        return db.sql(f"""
            SELECT unnest(if(www, [bare, 'www.' || bare], [bare])) AS host, if(free, 'free.test', bare) AS domain,
                   if(free, 'free', 'n' || n) AS key, address::TEXT AS ip, 'r' || registrar AS registrar,
                   traffic::BIGINT::TEXT AS traffic,
                   {list(CLASSES)}[class + 1] AS class, class = 1 AND rare AS is_rare,
                   CASE WHEN class = 0 OR (is_rare AND one_off) THEN 'own' || n
                        WHEN is_rare THEN 'rare' || registrar || '-' || n // {_NEIGHBOURS}
                        WHEN class = 1 THEN 'common' || address % 7 END AS page,
                   class = 0 AND size < {_SHELL} AS is_shell,
                   if(class = 0, size > {_SHORT + _SHELL}, hash(page) % 100 < {100 * _LONG_PLACEHOLDER}) AS is_long
            FROM (SELECT *, 'n' || n || if(free, '.free', '') || '.test' AS bare FROM drawn)
        """).to_arrow_table()


@contextmanager
def surveyed(
    table: pa.Table,
    seed: str,
    share: float = 1.0,
    method: Method = Method.DEFAULT,
    *,
    is_faulty: bool = False,
) -> Iterator[tuple[duckdb.DuckDBPyConnection, Folder]]:
    """A folder with `hosts` as a run would make it, by the product's draws. `shown` is a drawn name's true class."""
    size = {"names": len(table), "registrations": len(table["domain"].unique())} if share < 1 else {}
    manifest = Manifest(
        "run", "2026-01-01", settings={"seed": seed}, kept_columns=["registrar", "traffic"], list_size=size
    )
    luck = f"hash(md5({literal(seed)} || page)) / 2 ** 64"
    judged = f"""CASE WHEN {is_faulty} AND is_rare AND {luck} < {MISSED} THEN 'content'
                      WHEN {is_faulty} AND class = 'content' AND {luck} < {LOST} THEN 'parked' ELSE class END"""
    with (
        tempfile.TemporaryDirectory() as scratch,
        (folder := Folder(Path(scratch), manifest)).connect() as db,
    ):
        db.register("zone", table)
        listed = ListSample(seed, share).drawn_sql("zone") if share < 1 else "FROM zone"
        db.execute(f"""
            SET threads = 1;
            CREATE TEMP TABLE wanted_names (host TEXT);
            CREATE TABLE listed AS {listed};
            CREATE TABLE in_families AS {families_sql("listed")};
            CREATE TABLE seen AS
            SELECT * EXCLUDE (class, page, is_rare, is_long, is_shell), sampled AND class <> 'dead' AS site,
                   if(sampled, class, NULL) AS shown, if(site, {judged}, NULL) AS category,
                   if(sampled, page, NULL) AS template, template AS structure, site AND is_shell AS shell,
                   if(category = 'content', page, NULL) AS content,
                   if(category = 'content', if(is_long, 2000, 200), NULL) AS {LETTERS},
                   {len(table)} / (SELECT count(*) FROM in_families) AS {LIST_WEIGHT}
            FROM in_families
            JOIN ({sample_sql("in_families", method=method, seed=seed, cap=DEFAULT_CAP)}) USING (host, ip);
            CREATE TABLE derived AS
            SELECT seen.*, structures.families AS structure_families, contents.families AS content_families,
                   false AS could_not_tell, []::TEXT[] AS {NOT_TOLD}, if(sampled, 'ok', 'not_sampled') AS outcome,
                   '' AS evidence, '' AS title, '' AS final_url, '' AS redirect, '' AS use, '' AS use_detail,
                   '' AS use_template, if(sampled, {LIST_WEIGHT} * seen.families / sampled_families, NULL) AS weight,
                   host IN (SELECT arg_min(host, (length(host), host)) FROM in_families GROUP BY domain)
                       AND {heads_sql(seed, share)} AS heads_domain
            FROM seen LEFT JOIN ({bearers_sql("seen", "structure")}) AS structures USING (host)
            LEFT JOIN ({bearers_sql("seen", "content")}) AS contents USING (host)
        """)
        hosts = with_uses(db, with_strata(db, "derived", 0, _FACTS), 0, _FACTS)
        folder.write(db, HOSTS, f"FROM {hosts}", Stamp(_FACTS))
        yield db, folder


def audit(db: duckdb.DuckDBPyConnection, folder: Folder) -> None:
    """A person who is never wrong labels what the product asks."""
    plan = read_plan(db, folder)
    asked = [*plan.templates, *plan.sampled(plan.sample({}))]
    select = f"SELECT host, shown FROM {folder.hosts().source()} WHERE host IN (SELECT unnest(?))"
    truth = dict(db.execute(select, [[site.host for site in asked]]).fetchall())
    rows = [(site.kind, site.key, truth[site.host], None) for site in asked]
    pq.write_table(pa.Table.from_batches([CATEGORY_LABELS.batch(rows)]), folder.file(CATEGORY_LABELS.name))
