"""The third stage: which names to visit, and the plan that follows from it."""

import shutil
from pathlib import Path
from typing import NamedTuple

import duckdb

from webcensus.estimate.sample import priority_sql, sample_sql
from webcensus.net.pacer import BLOCK_FACTOR, Pacer
from webcensus.observe.visit.task import visits_sql
from webcensus.store.database import Cut, by_slices, scalar, stream
from webcensus.store.folder import Folder
from webcensus.store.pages import PAGE_BYTES, TABLE_BYTES
from webcensus.store.tables import NAMES, SAMPLE
from webcensus.survey.forecast import Expectation, expectation, requests_a_page
from webcensus.survey.settings import RunSettings, stored_options, stored_settings

DRAWN = visits_sql("FROM sample WHERE sampled")
_LARGEST = 10
_WARC_BYTES = 30_000  # of one visit


class PlannedAddress(NamedTuple):
    ip: str
    names: int
    families: int
    visits: int
    seconds: float


class Disk(NamedTuple):
    """In bytes: what the tables and the pages may take, and what the folder's disk has."""

    tables: int
    pages: int
    free: int


class _Visits(NamedTuple):
    names: int
    resolved: int
    addresses: int
    visits: int
    requests: int
    seconds: float
    largest: list[PlannedAddress]


class Plan(_Visits):
    """What the visits take at the least. `expected` adds redirects, frames and second tries."""

    # These are no part of the tuple, which programs may unpack.
    disk: Disk
    expected: Expectation


def left_out(folder: Folder) -> int:
    with folder.connect(writer=True) as db:
        return int(scalar(db, "SELECT count(*) FROM sample WHERE NOT sampled"))


def disk_needed(db: duckdb.DuckDBPyConnection, settings: RunSettings, path: Path) -> Disk:
    """For the visits that are still to be made, if each finds a page of its own."""
    names, visits = (
        scalar(db, f"SELECT count(*) FROM {it}")
        for it in ("names", "(FROM sample WHERE sampled) ANTI JOIN visits USING (host)")
    )
    each = _WARC_BYTES if settings.warc else PAGE_BYTES * settings.pages
    return Disk(names * TABLE_BYTES, visits * each, shutil.disk_usage(path).free)


def draw(folder: Folder, settings: RunSettings) -> None:
    with folder.connect(writer=True) as db:
        frame = "(SELECT host, ip, family FROM names JOIN answers USING (host) WHERE ip NOTNULL)"
        rest = "(FROM frame ANTI JOIN must_visit USING (host))"
        # A name that must be visited is no part of its address's draw, and stands for itself alone.
        select = f"""
            FROM ({sample_sql(rest, method=settings.method, seed=settings.seed, cap=settings.max_per_address)})
            UNION ALL
            SELECT host, ip, {priority_sql(settings.seed)}, true, 1, 1 FROM frame SEMI JOIN must_visit USING (host)
        """
        drawn = by_slices(db, folder.rows(NAMES), lambda: select, frame=Cut(frame, "ip"))
        folder.write(db, SAMPLE.name, f"FROM {drawn}")


def plan(db: duckdb.DuckDBPyConnection, folder: Folder, previous: Folder | None, workers: int) -> Plan:
    options = stored_options(folder.manifest)
    each = requests_a_page(options)
    pacer = Pacer(options.per_ip_rate, options.concurrency, options.agreed_rates)
    db.execute("""
        CREATE OR REPLACE TEMP TABLE planned AS
        SELECT ip, count(*) AS names, max(families) AS families, count(*) FILTER (sampled) AS visits, owner
        FROM sample JOIN (SELECT DISTINCT ip, owner FROM answers) USING (ip) GROUP BY ALL
    """)
    [(addresses, resolved, visits)] = db.execute(
        "SELECT count(*), coalesce(sum(names), 0), coalesce(sum(visits), 0) FROM planned"
    ).fetchall()
    seconds = 0.0
    for block in stream(db, "SELECT list({ip: ip, visits: visits}) FROM planned GROUP BY owner"):
        times = [it["visits"] * each / pacer.rate_of(it["ip"]) for it in block]
        seconds = max(seconds, *times, sum(times) / BLOCK_FACTOR)
    largest = db.execute(
        f"SELECT ip, names, families, visits FROM planned ORDER BY names DESC, ip LIMIT {_LARGEST}"
    )
    rows = [
        PlannedAddress(ip, names, kin, count, count * each / pacer.rate_of(ip))
        for ip, names, kin, count in largest.fetchall()
    ]
    found = Plan(folder.rows(NAMES), resolved, addresses, visits, visits * each, seconds, rows)
    found.disk = disk_needed(db, stored_settings(folder.manifest), folder.path)
    found.expected = expectation(db, folder, previous, workers)
    return found
