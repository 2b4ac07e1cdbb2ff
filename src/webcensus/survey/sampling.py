"""Which names a run visits, and the plan that follows: its requests, its time and its disk."""

import heapq
import ipaddress
import shutil
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import duckdb
import pyarrow as pa

from webcensus.errors import InputError
from webcensus.estimators.sample import priority_sql, sample_sql
from webcensus.net.addresses import block_key
from webcensus.net.options import NetworkOptions, RobotsMode
from webcensus.net.pacer import BLOCK_FACTOR, Pacer
from webcensus.observe.engine.task_worker import SECOND_TRY_AFTER
from webcensus.observe.engine.tasks import ATTEMPTS
from webcensus.observe.visit.task import visits_sql
from webcensus.options.commands import Ask, Method, RunKeywords
from webcensus.outcomes import Outcome
from webcensus.store.database import Cut, by_slices, scalar, stream
from webcensus.store.folder import Folder
from webcensus.store.manifest import Stage
from webcensus.store.pages import PAGE_BYTES, TABLE_BYTES
from webcensus.store.tables import NAMES, SAMPLE
from webcensus.survey.settings import stored_network, stored_settings

DRAWN = visits_sql("FROM sample WHERE sampled")
_LARGEST = 10
_WARC_BYTES = 30_000  # of one visit

# Assumptions, for where no earlier survey tells.
_WWW_SHARE = 0.5  # of the registered domains, which redirect to a `www.` on their own address
_ADDRESSES_WITH_A_SILENT_ONE = 20
_CPU_SECONDS_A_VISIT = 0.005
_SLOWEST = 5


class SlowPlace(NamedTuple):
    place: str  # an address, or a block in CIDR notation
    requests: int
    seconds: float


class Expectation(NamedTuple):
    """How long the visits are likely to take, and which addresses will set that time."""

    requests: int
    seconds: float  # the longest of the three below
    slowest: list[SlowPlace]
    silence_seconds: float  # for both tries of an address that does not answer
    processor_seconds: float  # for each worker
    learnt_from: str | None  # the date of the earlier survey


def _requests_a_page(options: NetworkOptions) -> int:
    return 2 if options.robots == RobotsMode.ALWAYS else 1


def _expectation(
    db: duckdb.DuckDBPyConnection, folder: Folder, previous: Folder | None, workers: int
) -> Expectation:
    """It reads the table `planned`, which has the `visits` of each `ip`."""
    options = stored_network(folder.manifest)
    if previous:
        loads, has_silence = _loads_as_before(db, previous, options)
    else:
        loads = _assumed_loads(options, Ask.HTTP in stored_settings(folder.manifest)["ask"])
        has_silence = scalar(db, "SELECT count(*) FROM planned") >= _ADDRESSES_WITH_A_SILENT_ONE
    requests, slowest = _slowest_places(db, loads, options)
    # Each try waits half of --timeout for a connection, on each of two ports.
    silence = ATTEMPTS * options.timeout + SECOND_TRY_AFTER if has_silence else 0.0
    processor = scalar(db, "SELECT coalesce(sum(visits), 0) FROM planned") * _CPU_SECONDS_A_VISIT / workers
    seconds = max(silence, processor, *(place.seconds for place in slowest))
    return Expectation(
        requests, seconds, slowest, silence, processor, previous.manifest.date if previous else None
    )


def _assumed_loads(options: NetworkOptions, asks_http: bool) -> str:
    hops = f"{_WWW_SHARE} * count(*) FILTER (host = domain AND resolved_as IS NULL)"
    return f"""
        SELECT ip, {_requests_a_page(options)} * (count(*) + {hops}) + {int(asks_http)} * count(*) AS requests
        FROM (FROM sample WHERE sampled) JOIN (SELECT host, domain FROM names) USING (host)
        JOIN (SELECT host, resolved_as FROM answers) USING (host) GROUP BY ip
    """


def _loads_as_before(
    db: duckdb.DuckDBPyConnection, previous: Folder, options: NetworkOptions
) -> tuple[str, bool]:
    """A visit is taken to send what one to the same address sent before, and to the same places.

    It also gives whether any address was silent then.
    """
    if previous.manifest.command != "run" or not previous.manifest.is_done(Stage.DERIVE):
        raise InputError(f"{previous.path} is no finished run: give --previous last month's, or leave it out")
    with previous.connect() as old:
        old.execute(
            "CREATE TABLE homes AS SELECT host, ip AS home FROM answers SEMI JOIN visits USING (host)"
        )
        flows: pa.Table = old.sql("""
            WITH sent AS (SELECT host, unnest([request.ip FOR request IN requests]) AS ip FROM visits_log)
            SELECT home, coalesce(ip, home) AS ip, count(ip) / any_value(visited) AS each_visit, count(ip) AS sent
            FROM homes LEFT JOIN sent USING (host)
            JOIN (SELECT home, count(*) AS visited FROM homes GROUP BY home) USING (home) GROUP BY 1, 2
        """).to_arrow_table()
        visited = scalar(old, "SELECT count(*) FROM homes")
        has_silence = scalar(old, f"SELECT EXISTS (FROM visits WHERE outcome = '{Outcome.CONNECT_TIMEOUT}')")
    db.register("flows", flows)
    before = _requests_a_page(stored_network(previous.manifest))
    usual = scalar(db, "SELECT sum(sent) FROM flows") / visited if visited else before
    loads = f"""
        SELECT coalesce(flows.ip, planned.ip) AS ip,
               sum(visits * coalesce(each_visit, {usual})) * {_requests_a_page(options) / before} AS requests
        FROM planned LEFT JOIN flows ON home = planned.ip GROUP BY 1
    """
    return loads, has_silence


def _slowest_places(
    db: duckdb.DuckDBPyConnection, loads: str, options: NetworkOptions
) -> tuple[int, list[SlowPlace]]:
    """The number of all requests, and the addresses and blocks whose rates hold them up the longest."""
    pacer = Pacer(options.per_ip_rate, options.concurrency, options.agreed_rates)
    blocks: defaultdict[bytes, list[float]] = defaultdict(lambda: [0.0, 0.0])  # seconds and requests
    longest: list[tuple[float, float, str]] = []
    for load in stream(db, f"SELECT {{ip: ip, requests: requests::DOUBLE}} FROM ({loads})"):
        ip, requests = load["ip"], load["requests"]
        seconds = requests / pacer.rate_of(ip)
        block = blocks[block_key(ip)]
        block[0] += seconds / BLOCK_FACTOR
        block[1] += requests
        heapq.heappush(longest, (seconds, requests, ip))
        if len(longest) > _SLOWEST:
            heapq.heappop(longest)
    for key, (seconds, requests) in heapq.nlargest(_SLOWEST, blocks.items(), key=lambda block: block[1]):
        network = ipaddress.ip_network((key.ljust(4 if len(key) == 3 else 16, b"\0"), 8 * len(key)))
        of_its_addresses = [time for time, _, ip in longest if "/" not in ip and block_key(ip) == key]
        if seconds > max(of_its_addresses, default=-1):
            longest.append((seconds, requests, str(network)))
    slowest = sorted(longest, reverse=True)[:_SLOWEST]
    return (
        round(sum(requests for _, requests in blocks.values())),
        [SlowPlace(place, round(requests), seconds) for seconds, requests, place in slowest if requests],
    )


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


class Plan(NamedTuple):
    """What the visits take at the least. `expected` adds redirects, frames and second tries."""

    names: int
    resolved: int
    addresses: int
    visits: int
    requests: int
    seconds: float
    largest: list[PlannedAddress]
    disk: Disk
    expected: Expectation


def disk_needed(db: duckdb.DuckDBPyConnection, settings: RunKeywords, path: Path) -> Disk:
    """For the visits that are still to be made, if each finds a page of its own."""
    names = scalar(db, "SELECT count(*) FROM names")
    visits = scalar(db, "SELECT count(*) FROM (FROM sample WHERE sampled) ANTI JOIN visits USING (host)")
    page_bytes = PAGE_BYTES if settings["pages"] else 0
    if settings["warc"]:
        page_bytes = _WARC_BYTES
    return Disk(names * TABLE_BYTES, visits * page_bytes, shutil.disk_usage(path).free)


def draw(folder: Folder, settings: RunKeywords) -> None:
    with folder.connect(writer=True) as db:
        frame = "(SELECT host, ip, family FROM names JOIN answers USING (host) WHERE ip NOTNULL)"
        rest = "(FROM frame ANTI JOIN must_visit USING (host))"
        seed, places = settings["seed"], folder.manifest.places
        drawn = sample_sql(
            rest, method=Method(settings["method"]), seed=seed, cap=settings["max_per_address"], places=places
        )
        # A name that must be visited is no part of its address's draw, and stands for itself alone.
        select = f"""
            FROM ({drawn})
            UNION ALL
            SELECT host, ip, {priority_sql(seed, places)}, true, 1, 1 FROM frame SEMI JOIN must_visit USING (host)
        """
        sample = by_slices(db, folder.rows(NAMES), lambda: select, frame=Cut(frame, "ip"))
        folder.write(db, SAMPLE.name, f"FROM {sample}")


def plan(db: duckdb.DuckDBPyConnection, folder: Folder, previous: Folder | None, workers: int) -> Plan:
    options = stored_network(folder.manifest)
    per_visit = _requests_a_page(options)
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
        times = [address["visits"] * per_visit / pacer.rate_of(address["ip"]) for address in block]
        seconds = max(seconds, *times, sum(times) / BLOCK_FACTOR)
    largest = db.execute(
        f"SELECT ip, names, families, visits FROM planned ORDER BY names DESC, ip LIMIT {_LARGEST}"
    )
    rows = [
        PlannedAddress(ip, names, families, drawn, drawn * per_visit / pacer.rate_of(ip))
        for ip, names, families, drawn in largest.fetchall()
    ]
    disk = disk_needed(db, stored_settings(folder.manifest), folder.path)
    expected = _expectation(db, folder, previous, workers)
    return Plan(
        folder.rows(NAMES), resolved, addresses, visits, visits * per_visit, seconds, rows, disk, expected
    )
