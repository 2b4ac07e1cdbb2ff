"""Making visits on web archives: index them, then read each host's pages in rounds, as a run fetches them."""

import contextlib
from collections.abc import Iterator

import duckdb

from webcensus.facts.category.categories import Category
from webcensus.facts.core.registry import Registry
from webcensus.observe.archives.choosing import (
    BEST,
    INDEX_FILE,
    RESPONSES,
    SHOWS_PAGE,
    WITH_FRONT_PAGE,
    Archives,
)
from webcensus.observe.archives.shards import Job, ReplayShard, ScanShard, replay_shard, scan_shard
from webcensus.observe.retrying import surviving
from webcensus.observe.scheduling.pools import cores
from webcensus.observe.scheduling.shards import pack_rows
from webcensus.observe.scheduling.workers import Pool, WorkerDied, Workers
from webcensus.outcomes import Outcome
from webcensus.progress import Progress
from webcensus.store.commits import Appender
from webcensus.store.database import batches, literal, scalar, stream
from webcensus.store.rewriting import drop_journals
from webcensus.store.tables import Table, VisitState

_SHARD_VISITS = 5000
_SHIPPED_VISITS = 200  # where a shard carries its pages with it


def index(archives: Archives, workers: Pool, progress: Progress) -> None:
    """The files are read on this machine, wherever the other work is done."""
    folder, paths = archives.folder, archives.sources
    with contextlib.nullcontext(workers) if workers.is_local else Workers(cores()) as indexers:
        while True:
            with folder.connect(writer=True) as db:
                done = set(stream(db, f"SELECT DISTINCT file FROM {archives.captures.name}"))
            shards = (ScanShard(number, path) for number, path in enumerate(paths) if number not in done)
            progress("Indexing", len(done), len(paths))
            with contextlib.suppress(WorkerDied), Appender(folder, archives.captures) as table:
                for count, results in enumerate(indexers.run(scan_shard, shards), len(done) + 1):
                    table.add(results.rows)
                    progress("Indexing", count, len(paths))
                return


def replay(archives: Archives, registry: Registry, workers: Pool, progress: Progress) -> None:
    """A visit that needs another URL goes on in the next round, where the index has that URL."""
    folder, visits = archives.folder, archives.visits
    own = f"SELECT host, url, 1 AS step, kind, body, head FROM chosen WHERE kind IN {WITH_FRONT_PAGE}"
    while True:
        with (
            surviving(folder, visits),
            folder.connect(writer=True) as db,
            Appender(folder, visits, registry.declared(in_visit=True)) as table,
        ):
            archives.choose(db, among="names")
            for fronts in (own, _landed_sql(visits)):
                db.execute(f"CREATE OR REPLACE TABLE todo AS {_unfinished_sql(fronts, visits)}")
                if left := scalar(db, "SELECT count(*) FROM todo"):
                    break
            total = scalar(db, "SELECT count(*) FROM chosen")
            done = total - left
            progress("Reading pages", done, total)
            if not left:
                drop_journals(folder, visits)
                return
            for results in workers.run(replay_shard, _shards(archives, registry, db, workers, left)):
                table.add(results.rows)
                done += results.rows["state"].to_pylist().count(VisitState.DONE)
                progress("Reading pages", done, total)


def _landed_sql(visits: Table) -> str:
    """A host whose front page is not there has, in its place, the page that its domain's other names redirect to."""
    return f"""
        WITH landings AS (
            SELECT final_host AS host, arg_min(final_url, (length(host), host)) AS url
            FROM {visits.name} SEMI JOIN (FROM chosen WHERE kind IN {WITH_FRONT_PAGE}) USING (host)
            WHERE outcome = '{Outcome.OK}' AND category <> '{Category.REDIRECT}'
              AND final_host IN (SELECT host FROM chosen WHERE kind NOT IN {WITH_FRONT_PAGE})
            GROUP BY final_host
        )
        SELECT host, url, 2 AS step, found.kind, found.body, found.head
        FROM landings JOIN ({captures_of("landings")}) AS found USING (url)
    """


def captures_of(wanted: str) -> str:
    """SQL for the capture of each `url` of a table. A folder that has none takes a page such as its index.html."""
    return f"""
        SELECT url, unnest(arg_min({{'kind': kind, 'body': body, 'head': head}}, (stands_in, {BEST})))
        FROM (
            SELECT *, false AS stands_in FROM held
            UNION ALL
            SELECT * REPLACE (regexp_replace(url, {literal(INDEX_FILE)}, '/') AS url), true FROM held
            WHERE {SHOWS_PAGE} AND regexp_matches(url, {literal(INDEX_FILE)})
        ) WHERE kind IN {RESPONSES} AND url IN (SELECT url FROM {wanted}) GROUP BY url
    """


def _unfinished_sql(fronts: str, visits: Table) -> str:
    return f"""
        WITH fronts AS ({fronts}), carried AS (
            SELECT host, made.step + 1 AS step, final_url AS url, fronts.url AS front_url, journal
            FROM {visits.name} AS made JOIN fronts USING (host) WHERE state = '{VisitState.CARRIED}'
        ), jobs AS (
            SELECT body, kind, head, url, host, step, url AS front_url, NULL AS journal
            FROM fronts ANTI JOIN {visits.name} AS made ON made.host = fronts.host AND made.step >= fronts.step
            UNION ALL
            SELECT body, kind, head, url, host, step, front_url, journal
            FROM carried LEFT JOIN ({captures_of("carried")}) USING (url)
        )
        SELECT unnest(body), * EXCLUDE (body) FROM jobs ORDER BY body
    """


def _shards(
    archives: Archives, registry: Registry, db: duckdb.DuckDBPyConnection, workers: Pool, left: int
) -> Iterator[ReplayShard]:
    size = (
        min(_SHARD_VISITS, max(_SHIPPED_VISITS, left // workers.count + 1))
        if workers.is_local
        else _SHIPPED_VISITS
    )
    columns = ", ".join(f'"{name}"' for name in Job._fields)
    slices = f"SELECT file, min(rowid), max(rowid) FROM todo GROUP BY file, rowid // {size}"
    for file, first, last in db.execute(slices).fetchall():
        jobs = db.sql(f"SELECT {columns} FROM todo WHERE rowid BETWEEN {first} AND {last} ORDER BY record")
        yield ReplayShard(
            registry, None if file is None else archives.sources[file], pack_rows(batches(jobs))
        )
