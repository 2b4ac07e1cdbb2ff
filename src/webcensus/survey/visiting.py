"""The fourth stage: visits, in rounds.

In a round each block of addresses has one owner, so that one pacer sees all that goes to it. A visit that
needs another owner's address, or a later try, is stored and goes on in the next round.
"""

import math
import time
from collections.abc import Iterator
from dataclasses import replace

import duckdb

from webcensus.net.options import NetworkOptions
from webcensus.store.commits import Appender
from webcensus.store.database import batches, scalar
from webcensus.store.folder import Folder
from webcensus.store.tables import VISITS, VisitState
from webcensus.survey.progress import Progress
from webcensus.survey.shards import pack_rows
from webcensus.survey.visit_shard import Job, VisitShard, visit_shard
from webcensus.survey.warc_records import opening_record
from webcensus.survey.workers import Workers

_SHARD_VISITS = 500_000
_VISITS_WORTH_A_WORKER = 100

_UNFINISHED = f"""
    SELECT coalesce(next_ip, sample.ip) AS ip, host, coalesce(visits.step, 0) + 1 AS step,
           coalesce(attempt, 1) AS attempt, resolved_as, addresses, journal,
           coalesce(next_owner, owner) AS owner, priority
    FROM sample JOIN answers USING (host) LEFT JOIN visits USING (host)
    WHERE sampled AND state IS DISTINCT FROM '{VisitState.DONE}'
"""


def visit(
    folder: Folder, options: NetworkOptions, workers: Workers, progress: Progress, *, warc: bool
) -> None:
    while True:
        with folder.connect(writer=True) as db, Appender(folder, VISITS) as table:
            db.execute(f"CREATE TABLE todo AS {_UNFINISHED}")
            total, left = (
                scalar(db, "SELECT count(*) FROM sample WHERE sampled"),
                scalar(db, "SELECT count(*) FROM todo"),
            )
            done = total - left
            progress("Visiting", done, total)
            if not left:
                return
            if folder.files(VISITS):
                time.sleep(1 / options.per_ip_rate)  # a block's new owner does not know of its last request
            elif warc:
                table.add(VISITS.batch([]), opening_record())
            for results in workers.run(visit_shard, _shards(db, options, workers.count, left, warc)):
                table.add(*results)
                done += results.rows["state"].to_pylist().count(VisitState.DONE)
                progress("Visiting", done, total)


def _shards(
    db: duckdb.DuckDBPyConnection, options: NetworkOptions, workers: int, visits: int, warc: bool
) -> Iterator[VisitShard]:
    sharing = min(workers, options.concurrency, math.ceil(visits / _VISITS_WORTH_A_WORKER))
    count = sharing * math.ceil(visits / sharing / _SHARD_VISITS)
    share = replace(options, concurrency=options.concurrency // sharing)
    for number in range(count):
        # The largest addresses take longest at the polite rate, so they start first. The others are
        # shuffled, so that neighbours do not all queue for their block at once.
        jobs = db.sql(f"""
            WITH owned AS (FROM todo WHERE owner % {count} = {number})
            SELECT {", ".join(Job._fields)}
            FROM owned JOIN (SELECT ip, count(*) AS visits FROM owned GROUP BY ip) USING (ip)
            ORDER BY visits DESC, hash(ip), ip, priority, host
        """)
        yield VisitShard(share, number, count, warc, pack_rows(batches(jobs)))
