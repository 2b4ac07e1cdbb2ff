"""The review between rounds: which runs of like results are checked, and how long we wait for trouble to pass."""

import math
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import duckdb
import pyarrow as pa

from webcensus.facts.category.categories import Category
from webcensus.net.link import CHECK_EVERY
from webcensus.net.options import NetworkOptions
from webcensus.observe.archives.records import doubt_records
from webcensus.observe.controls.checks import CheckShard, Level, Suspicion, Verdict, run_checks
from webcensus.observe.controls.runs import (
    Replies,
    gather,
    is_worth_reviewing,
    unlikely_runs,
    without_good_answer,
)
from webcensus.observe.controls.signatures import SILENCE, NoteKind
from webcensus.observe.engine.workers import Pool
from webcensus.outcomes import Outcome
from webcensus.progress import log
from webcensus.store.commits import Appender
from webcensus.store.database import as_table, batches, literal, scalar
from webcensus.store.folder import ARCHIVE, Folder
from webcensus.store.tables import CONTROLS, VISITS, Table, VisitState, schema_of

# Strong suspicions are checked at any cost, and weak ones with what is left of this share of a task's requests.
_BUDGET = 0.007
_BUDGET_IN_TROUBLE, _LEAST_IN_TROUBLE = 0.05, 100  # once a check or a worker has found trouble
_COST_OF_WEAK = 3  # requests
_MOST_RETURNS = 20  # times that one trouble may pass and come back before we give its names up
_MOST_HALVINGS = 2
_SHARE_OF_RUN, _MOST_PATIENCE = 0.05, 900.0
_LEAST_PAUSE, _MOST_PAUSE = 1.0, 120.0  # seconds between the checks of a failing scope
_TIMEOUTS_OF_SILENCE = 4  # two ports, tried twice

_Key = tuple[str, str]

# A name stays a site if it gave a response of its own. A ban's response may come from a firewall, for any name.
_FORBIDDEN = f"decided.outcome = '{Outcome.ALL_FORBIDDEN}'"
_KEPT_OF_VISIT = f""",
    CASE WHEN decided.outcome = '{Outcome.PENDING}' THEN NULL
         WHEN look = '{SILENCE}' OR {_FORBIDDEN} THEN headers ELSE first_headers END AS headers,
    if({_FORBIDDEN}, status, NULL) AS status, if({_FORBIDDEN}, certificate, NULL) AS certificate,
    if({_FORBIDDEN}, '{Category.BLOCKED}', NULL) AS category,
    if({_FORBIDDEN}, '{Outcome.ALL_FORBIDDEN.meaning}', NULL) AS evidence
"""


class _Period(NamedTuple):
    """The results of a scope that had this signature at this time get the outcome."""

    scope: str
    look: str
    began: float
    ended: float
    outcome: Outcome = Outcome.PENDING
    holds: bool = False  # whether the names that still wait for the scope get it too


_PERIODS = Table("periods", schema_of(_Period))


class _Decisions:
    """What one review decides: new rows that have names visited again, or that put their results in doubt."""

    def __init__(self, table: Table, timeout: float) -> None:
        self._table = table
        self._margin = timeout  # a request that began this long before a ban may have ended in it
        self._periods: list[_Period] = []

    def visit_again(self, run: Suspicion, *, lasted: bool) -> None:
        """The trouble may have covered its whole network, where runs on other addresses were too short to show."""
        network = (run.scope, *run.wider)[max(0, Level.NETWORK - run.level)]
        if run.signature == SILENCE and run.level is Level.NETWORK:
            network = run.wider[-1]  # it may have been our own link, for too short a time to show
        # A silence has the time of its first try, and its other ports and tries came after that.
        wide = self._margin * (_TIMEOUTS_OF_SILENCE if run.signature == SILENCE else 1)
        self._periods.append(_Period(network, run.signature, run.began - wide, run.ended + wide))
        if lasted:
            self._periods.append(_Period(run.scope, run.signature, run.began - self._margin, math.inf))
        if run.level is Level.ADDRESS:
            # An address whose refusals come and go may have given any of them for that reason.
            self._periods.append(_Period(run.scope, run.signature, -math.inf, math.inf))

    def doubt(self, run: Suspicion) -> None:
        """This takes in the names that still wait for the scope, if it has shut us out."""
        holds = run.outcome is not Outcome.ALL_FORBIDDEN and run.may_pass
        began = run.began - self._margin
        self._periods.append(_Period(run.scope, run.signature, began, math.inf, run.outcome, holds))

    def write(self, folder: Folder, db: duckdb.DuckDBPyConnection, replies: Replies, unfinished: str) -> int:
        """Append the rows, and give their number. Doubt comes before a new visit."""
        db.from_arrow(_PERIODS.batch(self._periods)).create(_PERIODS.name)
        select = f"""
            WITH hit AS (
                SELECT host, ip, outcome, look FROM {replies.scoped} JOIN periods USING (scope, look)
                WHERE current AND time BETWEEN began AND ended
                  AND (kind <> '{NoteKind.ROBOTS}' OR outcome = '{Outcome.PENDING}')
                  AND (failure IS DISTINCT FROM '{Outcome.NO_ROUTE}' OR outcome = '{Outcome.PENDING}' OR holds)
                UNION ALL
                SELECT host, ip, outcome, look FROM {unfinished}
                JOIN (SELECT ip, unnest(scopes) AS scope FROM {replies.places}) USING (ip)
                JOIN periods USING (scope) WHERE holds
                UNION ALL
                -- A worker that waited out an outage had let these pass before it noticed.
                SELECT host, ip, '{Outcome.PENDING}', look FROM {replies.notes}
                ASOF JOIN (SELECT time AS noticed FROM {replies.notes} WHERE kind = '{NoteKind.OUTAGE}')
                ON time <= noticed
                WHERE current AND kind = '{NoteKind.SILENCE}' AND time > noticed - {self._margin + CHECK_EVERY}
            )
            FROM hit
            -- A wall that we know by its page is a better reason than the lack of a control.
            WHERE outcome <> '{Outcome.ALL_FORBIDDEN}'
               OR host NOT IN (SELECT host FROM {self._table.name} WHERE outcome = '{Outcome.BOT_WALL}')
            QUALIFY row_number() OVER (
                PARTITION BY host ORDER BY outcome = '{Outcome.PENDING}', outcome DESC, ip, look
            ) = 1
        """
        decided = as_table(db, "decided", select)
        count: int = scalar(db, f"SELECT count(*) FROM {decided}")
        if count:
            self._append(folder, db, decided)
        return count

    def _append(self, folder: Folder, db: duckdb.DuckDBPyConnection, decided: str) -> None:
        table = self._table
        again = f"decided.outcome = '{Outcome.PENDING}'"
        rows = db.sql(f"""
            (FROM {table.name}_log LIMIT 0) UNION ALL BY NAME
            SELECT host, coalesce(step, 0) + 1 AS step, 1 AS attempt, decided.outcome,
                   if({again}, '{VisitState.RETRY}', '{VisitState.DONE}') AS state, if({again}, NULL, ip) AS next_ip,
                   if({again}, NULL, looks) AS looks {_KEPT_OF_VISIT if "headers" in table.schema.names else ""}
            FROM {decided} AS decided LEFT JOIN {table.name} USING (host)
        """)
        is_archived = table is VISITS and (folder.path / ARCHIVE).exists()
        with Appender(folder, table) as appender:
            for batch in batches(rows):
                records = []
                if is_archived:
                    for row in batch.select(["host", "next_ip", "outcome"]).drop_null().to_pylist():
                        records.append(doubt_records(row["host"], row["next_ip"], Outcome(row["outcome"])))
                appender.add(batch.select(table.schema.names).cast(table.schema), records)


class Review:
    """What it keeps in memory only saves requests. A run that was killed finds its suspicions again in the table."""

    def __init__(self, folder: Folder, table: Table, options: NetworkOptions, workers: Pool) -> None:
        self.options = options  # with a lower rate for those who keep banning us
        self._folder, self._table, self._workers = folder, table, workers
        self._failing: dict[_Key, Suspicion] = {}
        self._given_up: dict[_Key, Suspicion] = {}
        self._returns: Counter[_Key] = Counter()
        self._began = time.time()
        self._pauses: dict[str, float] = {}

    @property
    def pauses(self) -> dict[str, float]:
        """When each pause ends that an address has asked for, in Unix time. Rounds and checks both keep them."""
        self._pauses = {ip: end for ip, end in self._pauses.items() if end > time.time()}
        return self._pauses

    def note_pauses(self, pauses: dict[str, float]) -> None:
        if pauses:
            self._pauses = self.pauses | pauses

    @property
    def closed_scopes(self) -> list[str]:
        """No task may start in these."""
        return [run.scope for run in (*self._failing.values(), *self._given_up.values()) if run.may_pass]

    @property
    def next_check(self) -> float | None:
        """When to check the failing scopes again, if there are any."""
        return min(map(self._next_check_of, self._failing.values()), default=None)

    def _next_check_of(self, run: Suspicion) -> float:
        """The pauses grow with the time waited."""
        now = time.time()
        pause = min(max((now - run.ended) / 3, _LEAST_PAUSE), _MOST_PAUSE)
        return min(now + pause, self._last_chance(run))

    def _last_chance(self, run: Suspicion) -> float:
        patience = self.options.seconds_to_wait
        if self.options.patience is None:
            patience = max(patience, min(_SHARE_OF_RUN * (run.ended - self._began), _MOST_PATIENCE))
        return run.ended + patience

    def conduct(self, db: duckdb.DuckDBPyConnection, unfinished: str, resolved: str | None) -> bool:
        """Check what is suspect, and act on it. It gives whether there may be more to review or to do."""
        if not is_worth_reviewing(db, self._table):
            return False
        replies = gather(db, self._table, unfinished)
        fresh = self._fresh(db, replies, self._weak_checks(db, replies))
        were_failing = set(self._failing)
        suspicions = {run.key: run for run in (*fresh, *self._failing.values())}
        checked_at = time.time()
        checks = self._check(suspicions.values(), resolved)
        decisions = _Decisions(self._table, self.options.timeout)
        for check in checks.select(["scope", "look", "verdict"]).to_pylist():
            run = suspicions[check["scope"], check["look"]]
            self._decide(run, Verdict(check["verdict"]), decisions, checked_at)
        for run in self._given_up.values():
            decisions.doubt(run)
        written = decisions.write(self._folder, db, replies, unfinished)
        if checks.num_rows:  # after the decisions, or a kill in between would lose them
            with Appender(self._folder, CONTROLS) as table:
                for batch in checks.to_batches():
                    table.add(batch)
        # A scope that has opened again may have names that wait for it, though no row was written.
        has_opened = bool(were_failing - self._failing.keys())
        return written > 0 or has_opened or any(run.is_strong for run in fresh)

    def withdraw_suspects(self, db: duckdb.DuckDBPyConnection, unfinished: str) -> None:
        """Where no time is left for checks, the names of strong suspicions go back to pending."""
        if is_worth_reviewing(db, self._table):
            replies = gather(db, self._table, unfinished)
            decisions = _Decisions(self._table, self.options.timeout)
            for run in self._fresh(db, replies, weak=0):
                decisions.visit_again(run, lasted=False)
            for run in (*self._failing.values(), *self._given_up.values()):
                decisions.doubt(run)
            decisions.write(self._folder, db, replies, unfinished)

    def _fresh(self, db: duckdb.DuckDBPyConnection, replies: Replies, weak: int) -> list[Suspicion]:
        """The suspicions that no trouble already known explains."""
        found = {
            run.key: run for run in (*without_good_answer(db, replies), *unlikely_runs(db, replies, weak))
        }
        known = self._failing | self._given_up
        return [
            run
            for run in found.values()
            if all((scope, run.signature) not in known for scope in (run.scope, *run.wider))
        ]

    def _weak_checks(self, db: duckdb.DuckDBPyConnection, replies: Replies) -> int:
        """How many the budget still allows. Checks that found trouble are not charged to it."""
        ours = f"FROM controls WHERE task = {literal(self._table.name)}"
        outages = f"FROM {replies.notes} WHERE kind = '{NoteKind.OUTAGE}'"
        requests = "SELECT coalesce(sum(len(requests)), 0)"
        sent = scalar(db, f"{requests} FROM {self._table.name}_log")
        spent = scalar(db, f"{requests} {ours} AND verdict = '{Verdict.HELD}'")
        budget = _BUDGET * sent
        if scalar(db, f"SELECT EXISTS ({ours} AND verdict <> '{Verdict.HELD}') OR EXISTS ({outages})"):
            budget = max(_BUDGET_IN_TROUBLE * sent, _LEAST_IN_TROUBLE)
        return int(max(0, budget - spent) // _COST_OF_WEAK)

    def _check(self, suspicions: Iterable[Suspicion], resolved: str | None) -> pa.Table:
        shard = CheckShard(
            self._table.name, self.options, resolved, list(suspicions), frozenset(self._failing), self.pauses
        )
        if not shard.suspicions:
            return CONTROLS.schema.empty_table()
        time.sleep(1 / self.options.least_rate)  # the worker does not know of the last requests
        found = [results.rows for results in self._workers.run(run_checks, [shard])]
        return pa.Table.from_batches(found, CONTROLS.schema)

    def _decide(self, run: Suspicion, verdict: Verdict, decisions: _Decisions, checked_at: float) -> None:
        lasted = self._failing.pop(run.key, None) is not None
        if verdict is Verdict.PASSED and self._returns[run.key] < _MOST_RETURNS:
            self._returns[run.key] += 1
            if 1 < self._returns[run.key] <= 1 + _MOST_HALVINGS and run.level <= Level.BLOCK:
                self._halve_rate(run)
            decisions.visit_again(run, lasted=lasted)
        elif verdict is Verdict.FAILED and run.may_pass and checked_at < self._last_chance(run):
            if not lasted:
                log.warning(f"{_trouble(run)}: we stop asking there, and wait for it to pass")
            self._failing[run.key] = run
        elif verdict is not Verdict.HELD:
            self._given_up[run.key] = run

    def _halve_rate(self, run: Suspicion) -> None:
        rate = self.options.rate_of(run.controls[0].ip if run.controls else run.suspects[0].ip)
        self.options = replace(
            self.options, agreed_rate=(f"{run.scope}={rate / 2}", *self.options.agreed_rate)
        )


def _trouble(run: Suspicion) -> str:
    if run.level is Level.VERSION:
        return f"our link seems to be down for {run.scope}"
    return f"{run.scope} seems to have shut us out"
