"""Tasks, in rounds.

In a round each block of addresses has one owner, so that one pacer sees all that goes to it. A task that
needs another owner's address, or a later try, is stored and goes on in the next round.
"""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import duckdb

from webcensus.facts.core.declaration import Declaration
from webcensus.net.link import CONTROLS
from webcensus.net.messages import Origin
from webcensus.net.options import NetworkOptions
from webcensus.observe.deadline import DeadlineReached
from webcensus.observe.retrying import surviving
from webcensus.observe.scheduling.shards import pack_rows
from webcensus.observe.scheduling.workers import Pool
from webcensus.observe.tasks import Job, Task, TaskShard, run_tasks
from webcensus.progress import Progress
from webcensus.store.commits import Appender
from webcensus.store.database import batches, scalar
from webcensus.store.folder import Folder
from webcensus.store.pages import PageWriter
from webcensus.store.tables import VisitState

_SHARD_JOBS = 500_000
_JOBS_WORTH_A_WORKER = 100


class RunContext(NamedTuple):
    """What every stage that uses the network works with."""

    folder: Folder
    options: NetworkOptions
    workers: Pool
    progress: Progress
    deadline: float = math.inf  # in Unix time
    pages: PageWriter | None = None

    def report(self, label: str, done: int, total: int) -> None:
        self.progress(label, done, total)
        if done < total and time.time() > self.deadline:
            self.workers.stop()
            raise DeadlineReached


def resolved_name(db: duckdb.DuckDBPyConnection) -> str | None:
    name: str | None = scalar(db, "SELECT (SELECT host FROM answers_log WHERE ip NOTNULL LIMIT 1)")
    return name


def run_rounds(
    context: RunContext, task: Task, wanted: str, label: str, facts: Sequence[Declaration] = ()
) -> None:
    """Do the task for each name of `wanted` that its table does not show as done.

    `wanted` is a SELECT of `host`, `priority` (the order on an address) and `detail`.
    `facts` are those that the task reads.
    """
    folder, options, workers = context.folder, context.options, context.workers
    while True:
        with (
            surviving(folder, task.table),
            folder.connect(writer=True) as db,
            Appender(folder, task.table, facts, context.pages) as table,
        ):
            db.execute(f"""
                CREATE TABLE todo AS
                SELECT coalesce(next_ip, answers.ip) AS ip, host, coalesce(so_far.step, 0) + 1 AS step,
                       coalesce(attempt, 1) AS attempt, resolved_as, addresses, cnames, journal, detail::TEXT AS detail,
                       coalesce(next_owner, owner) AS owner, priority
                FROM ({wanted}) AS wanted JOIN all_answers AS answers USING (host)
                LEFT JOIN {task.table.name} AS so_far USING (host)
                WHERE state IS DISTINCT FROM '{VisitState.DONE}'
            """)
            total, left = (scalar(db, f"SELECT count(*) FROM ({rows})") for rows in (wanted, "FROM todo"))
            done = total - left
            context.report(label, done, total)
            if not left:
                return
            if scalar(db, "SELECT EXISTS (FROM requests)"):
                time.sleep(1 / options.least_rate)  # a block's new owner does not know of its last request
            for results in workers.run(run_tasks, _shards(db, task, options, workers.count, left)):
                table.add(*results)
                done += results.rows["state"].to_pylist().count(VisitState.DONE)
                context.report(label, done, total)


def _shards(
    db: duckdb.DuckDBPyConnection, task: Task, options: NetworkOptions, workers: int, jobs: int
) -> Iterator[TaskShard]:
    sharing = min(workers, options.concurrency, math.ceil(jobs / _JOBS_WORTH_A_WORKER))
    count = sharing * math.ceil(jobs / sharing / _SHARD_JOBS)
    share = replace(options, concurrency=options.concurrency // sharing)
    answered = db.execute(
        f"SELECT ip, url FROM requests WHERE status NOTNULL LIMIT {CONTROLS * 50}"
    ).fetchall()
    controls = list({(ip, Origin.of(url).port) for ip, url in answered})[:CONTROLS]
    resolved = resolved_name(db)
    for number in range(count):
        # The largest addresses take longest at the polite rate, so they start first. The others are
        # shuffled, so that neighbours do not all queue for their block at once.
        owned = db.sql(f"""
            WITH owned AS (FROM todo WHERE owner % {count} = {number})
            SELECT {", ".join(Job._fields)}
            FROM owned JOIN (SELECT ip, count(*) AS jobs FROM owned GROUP BY ip) USING (ip)
            ORDER BY jobs DESC, hash(ip), ip, priority, host
        """)
        yield TaskShard(task, share, number, count, controls, resolved, pack_rows(batches(owned)))
