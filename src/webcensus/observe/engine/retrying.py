"""Going on after a fault: what is done again, and what is given up."""

import contextlib
from collections.abc import Iterator

import duckdb

from webcensus.errors import RunError
from webcensus.observe.engine.workers import WorkerDied
from webcensus.outcomes import Outcome
from webcensus.progress import log
from webcensus.store.commits import append_missing
from webcensus.store.damage import set_aside
from webcensus.store.database import literal, literals, scalar
from webcensus.store.folder import Folder
from webcensus.store.manifest import Stage
from webcensus.store.tables import READINGS, VISITS, Table, VisitState

SILENT_ADDRESSES = 50


def reopen_inconclusive(folder: Folder) -> None:
    """Have a finished run resolve and visit again the names of which it could not tell, and no others."""
    if not folder.manifest.is_done(Stage.DERIVE):
        return
    with folder.connect(writer=True) as db:
        folder.manifest.reopen(Stage.RESOLVE)
        folder.save()
        _visit_again(folder, db, "host IN (SELECT host FROM hosts WHERE could_not_tell)")


def doubt_total_silence(folder: Folder) -> None:
    """Where many addresses were silent and none answered, it is our firewall or our link that is at fault."""
    silent = f"outcome IN {literals([Outcome.CONNECT_TIMEOUT, Outcome.UNREACHABLE])}"
    with folder.connect(writer=True) as db:
        if scalar(db, "SELECT EXISTS (FROM visits WHERE headers NOTNULL)"):
            return
        addresses = scalar(
            db, f"SELECT count(DISTINCT ip) FROM sample SEMI JOIN (FROM visits WHERE {silent}) USING (host)"
        )
        if addresses >= SILENT_ADDRESSES:
            _visit_again(folder, db, silent)
            raise RunError(
                f"{addresses:,} addresses were silent and none answered: check that this machine may reach the "
                "web ports, then run the same command again"
            )


def _visit_again(folder: Folder, db: duckdb.DuckDBPyConnection, condition: str) -> None:
    again = f"""
        SELECT host, step + 1 AS step, 1 AS attempt, '{VisitState.RETRY}' AS state, '{Outcome.PENDING}' AS outcome,
               -- With these, the review first asks a control whether we are still shut out.
               if(outcome IN {literals([Outcome.BANNED, Outcome.OUTAGE])}, looks, NULL) AS looks
        FROM visits WHERE state = '{VisitState.DONE}' AND {condition}
    """
    append_missing(folder, db, VISITS, again)


def repair(folder: Folder) -> None:
    for path in set_aside(folder):
        if path.stem == READINGS.name:
            log.warning(f"{path} is set aside, which undoes what `analyse` found: run it again afterwards")
        else:
            log.warning(f"{path} is damaged or missing, and is made again")


@contextlib.contextmanager
def surviving(folder: Folder, table: Table) -> Iterator[None]:
    """Let a round end at a worker's death. If a page caused it, that name alone is given up."""
    try:
        yield
    except WorkerDied as death:
        if death.suspect:
            _give_up_on(folder, table, death.suspect)


def _give_up_on(folder: Folder, table: Table, host: str) -> None:
    with folder.connect(writer=True) as db:
        last = f"""
            SELECT {literal(host)} AS host, coalesce(max(step), 0) + 1 AS step, '{VisitState.DONE}' AS state,
                   '{Outcome.UNREADABLE}' AS outcome
            FROM {table.name} WHERE host = {literal(host)}
        """
        append_missing(folder, db, table, last)
