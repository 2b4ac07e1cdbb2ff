"""Going on after a fault: what is done again, and what is given up."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa

from webcensus.erasures import is_stand_in_sql
from webcensus.errors import RunError
from webcensus.facts.core.declaration import Declaration
from webcensus.observe.engine.shards import Emit
from webcensus.observe.engine.workers import Pool, WorkerDied
from webcensus.outcomes import Outcome
from webcensus.store.commits import Appender, append_missing
from webcensus.store.database import literal, literals
from webcensus.store.folder import Folder
from webcensus.store.manifest import Stage
from webcensus.store.tables import DEEP_NAMES, VISITS, Table, VisitState


def reopen_inconclusive(folder: Folder) -> None:
    """Have a finished run resolve and visit again the names of which it could not tell, and no others."""
    if not folder.manifest.is_done(Stage.DERIVE):
        return
    with folder.connect(writer=True) as db:
        _note_outside_deep_frame(folder, db)
        folder.reopen(Stage.RESOLVE)
        visit_again(folder, db, VISITS, "host IN (SELECT host FROM hosts WHERE could_not_tell)")


def _note_outside_deep_frame(folder: Folder, db: duckdb.DuckDBPyConnection) -> None:
    """A name that gets its address only now had no chance in a deep-web sample that is already drawn."""
    if folder.files(DEEP_NAMES):
        undrawable = "SELECT host FROM hosts ANTI JOIN deep_names USING (host) WHERE ip ISNULL"
        folder.write(db, DEEP_NAMES.name, f"FROM deep_names UNION ALL BY NAME {undrawable}")


def visit_again(folder: Folder, db: duckdb.DuckDBPyConnection, table: Table, condition: str) -> None:
    """Begin anew the finished tasks of `table` that meet the condition."""
    again = f"""
        SELECT host, step + 1 AS step, 1 AS attempt, '{VisitState.RETRY}' AS state, '{Outcome.PENDING}' AS outcome,
               -- With these, the review first asks a control whether we are still shut out.
               if(outcome IN {literals([Outcome.BANNED, Outcome.OUTAGE])}, looks, NULL) AS looks
        FROM {table.name} WHERE state = '{VisitState.DONE}' AND ({condition})
          AND NOT {is_stand_in_sql("host")}  -- nobody is sent there, so it would only lose what it has
    """
    append_missing(folder, db, table, again)


class Todo(NamedTuple):
    """What a table still lacks."""

    shards: Iterable[Any]
    done: int
    total: int
    counts_shards: bool = False
    """Whether `done` and `total` count shards, each of which then emits once. Otherwise they count names."""


def fill(
    folder: Folder,
    table: Table,
    workers: Pool,
    work: Callable[[Any, Emit], None],
    plan: Callable[[duckdb.DuckDBPyConnection], Todo],
    progress: Callable[[int, int], None],
    facts: Sequence[Declaration] = (),
) -> bool:
    """Have workers make the rows that `plan` finds lacking, and give whether there were any.

    After a worker's death, `plan` is asked again. `facts` are those that the work reads.
    """
    while True:
        with (
            surviving(folder, table),
            folder.connect(writer=True) as db,
            Appender(folder, table, facts) as appender,
        ):
            shards, done, total, counts_shards = plan(db)
            progress(done, total)
            if done == total:
                return False
            for results in workers.run(work, shards):
                appender.add(results.rows)
                done += 1 if counts_shards else _finished(results.rows)
                progress(done, total)
            return True


def _finished(rows: pa.RecordBatch) -> int:
    if "state" in rows.schema.names:
        return int(rows["state"].to_pylist().count(VisitState.DONE))
    return int(rows.num_rows)


@contextlib.contextmanager
def surviving(folder: Folder, table: Table) -> Iterator[None]:
    """Let a round end at a worker's death. If a page caused it, that name alone is given up."""
    try:
        yield
    except WorkerDied as death:
        if death.suspect:
            _give_up_on(folder, table, death.suspect)


def _give_up_on(folder: Folder, table: Table, host: str) -> None:
    # Such a table has no row for a name, so each new worker would meet the page again.
    if "state" not in table.schema.names:
        raise RunError(
            f"a page of {host} crashes the parser: import the archives with a --list that lacks it"
        )
    with folder.connect(writer=True) as db:
        last = f"""
            SELECT {literal(host)} AS host, coalesce(max(step), 0) + 1 AS step, '{VisitState.DONE}' AS state,
                   '{Outcome.UNREADABLE}' AS outcome
            FROM {table.name} WHERE host = {literal(host)}
        """
        append_missing(folder, db, table, last)
