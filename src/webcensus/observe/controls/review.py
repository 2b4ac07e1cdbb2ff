"""The review between rounds: which runs of like results are checked, and how long we wait for trouble to pass."""

import time
from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import duckdb
import pyarrow as pa

from webcensus.errors import RunError
from webcensus.net.client import SILENCE
from webcensus.net.dns_controls import Resolved
from webcensus.net.options import NetworkOptions
from webcensus.net.pacer import still_running
from webcensus.observe.controls.checks import CheckShard, Level, Suspicion, Verdict, run_checks
from webcensus.observe.controls.crowds import refused_throughout, shared_pages
from webcensus.observe.controls.decisions import Decisions, keep_answers
from webcensus.observe.controls.everywhere import MANY_NETWORKS, networks_in, own_troubles
from webcensus.observe.controls.replies import (
    Replies,
    Slowings,
    gather,
    is_worth_reviewing,
    known_notices,
    places_of,
    places_within,
)
from webcensus.observe.controls.runs import unlikely_runs
from webcensus.observe.controls.signatures import UNTRUSTED, NoteKind, is_refusal
from webcensus.observe.engine.retrying import visit_again
from webcensus.observe.engine.tasks import Restraints
from webcensus.observe.engine.workers import Pool
from webcensus.outcomes import Outcome
from webcensus.progress import log
from webcensus.store.commits import Appender
from webcensus.store.database import literal, literals, scalar
from webcensus.store.folder import Folder
from webcensus.store.tables import CONTROLS, VISITS, Table, VisitState

MOST_HIDDEN = 0.25  # of the names. If trouble of our own hides more, the command stops.

# Strong suspicions are checked at any cost, and weak ones with what is left of this share of a task's requests.
_BUDGET = 0.007
_BUDGET_IN_TROUBLE, _LEAST_IN_TROUBLE = 0.05, 100  # once a check or a worker has found trouble
_COST_OF_WEAK = 3  # requests
_MOST_RETURNS = 20  # times that one trouble may pass and come back before we give its names up
_MOST_HALVINGS = 2
_SHARE_OF_RUN, _MOST_PATIENCE = 0.05, 900.0
_LEAST_PAUSE, _MOST_PAUSE = 1.0, 120.0  # seconds between the checks of a failing scope

_Key = tuple[str, str]


class Review:
    """What it keeps in memory only saves requests. A run that was killed finds its suspicions again in the table."""

    def __init__(self, folder: Folder, table: Table, options: NetworkOptions, workers: Pool) -> None:
        self.options = options  # with a lower rate for those who keep banning us
        self._folder, self._table, self._workers = folder, table, workers
        self._failing: dict[_Key, Suspicion] = {}
        self._given_up: dict[_Key, Suspicion] = {}
        self._returns: Counter[_Key] = Counter()
        self._slowings = Slowings(folder)
        self._began = time.time()

    def note_pauses(self, pauses: dict[str, float]) -> None:
        """They are stored, since one may outlast this command."""
        if pauses:
            manifest = self._folder.manifest
            manifest.pauses = still_running(manifest.pauses | pauses)
            self._folder.save()

    @property
    def closed_scopes(self) -> list[str]:
        """No task may start in these. While we wait for a port of ours to open, that is its whole IP version."""
        closed = [run.scope for run in (*self._failing.values(), *self._given_up.values()) if run.may_pass]
        return closed + [run.wider[0] for run in self._failing.values() if run.level is Level.PORT]

    def restraints(self, db: duckdb.DuckDBPyConnection) -> Restraints:
        """Rounds and checks both keep them."""
        closed = list[str]()
        if scopes := self.closed_scopes:  # a redirect or a frame may lead there too
            closed = places_within(db, "SELECT ip FROM networks UNION SELECT ip FROM requests", scopes)
        pauses = still_running(self._folder.manifest.pauses)
        return Restraints(pauses, self._slowings.intervals(db), known_notices(db), closed)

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

    def conduct(self, db: duckdb.DuckDBPyConnection, unfinished: str, resolved: Resolved) -> bool:
        """Check what is suspect, and act on it. It gives whether there may be more to review or to do."""
        if not is_worth_reviewing(db, self._table):
            return False
        replies = gather(db, self._table, unfinished)
        fresh = self._fresh(db, replies, self._weak_checks(db, replies))
        were_failing = set(self._failing)
        suspicions = {run.key: run for run in (*fresh, *self._failing.values())}
        checked_at = time.time()
        checks = self._check(db, suspicions.values(), resolved)
        decisions = Decisions(self._table, self.options.timeout)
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

    def conclude(self, db: duckdb.DuckDBPyConnection) -> None:
        """What is left to do once no task and no check is."""
        self._stop_if_blind(db)
        if self._table.has_findings:
            keep_answers(self._folder, db, self._table)

    def _stop_if_blind(self, db: duckdb.DuckDBPyConnection) -> None:
        """Where trouble of our own hides too much for a survey, its names go back to pending, and we stop."""
        table = self._table
        ours = f"outcome IN {literals([Outcome.OUTAGE, Outcome.NO_ROUTE])}"
        is_hidden = f"{ours} AND status ISNULL" if table.has_findings else ours
        done = f"FROM {table.name} WHERE state = '{VisitState.DONE}'"
        [(hidden, names)] = db.execute(f"SELECT count(*) FILTER ({is_hidden}), count(*) {done}").fetchall()
        if hidden <= MOST_HIDDEN * names:
            return
        # In a few networks the trouble may be theirs after all, unless nothing at all has answered.
        is_wide = networks_in(db, places_of(db, "FROM requests")) >= MANY_NETWORKS
        if not is_wide and (names < MANY_NETWORKS or scalar(db, "SELECT count(status) FROM requests")):
            return
        visit_again(self._folder, db, table, ours)
        causes = [_trouble(run) for run in self._given_up.values() if run.level >= Level.VERSION]
        raise RunError(
            f"{', and '.join(causes) or 'this machine has no route to their addresses'}: that hides {hidden:,} of "
            f"{names:,} names. Check this machine's link, firewall and proxy, then run the same command again"
        )

    def withdraw_suspects(self, db: duckdb.DuckDBPyConnection, unfinished: str) -> None:
        """Where no time is left for checks, the names of strong suspicions go back to pending."""
        if is_worth_reviewing(db, self._table):
            replies = gather(db, self._table, unfinished)
            decisions = Decisions(self._table, self.options.timeout)
            for run in self._fresh(db, replies, weak=0):
                if run.is_strong:
                    decisions.visit_again(run, lasted=False)
            for run in (*self._failing.values(), *self._given_up.values()):
                decisions.doubt(run)
            decisions.write(self._folder, db, replies, unfinished)

    def _fresh(self, db: duckdb.DuckDBPyConnection, replies: Replies, weak: int) -> list[Suspicion]:
        """The suspicions that no trouble already known explains. Of two with one key, the stronger or later counts."""
        found = (
            [*shared_pages(db, replies), *refused_throughout(db, replies, self._table)]
            if self._table.has_findings
            else []
        )
        found += [*own_troubles(db, replies, self._table, self.options), *unlikely_runs(db, replies, weak)]
        known = self._failing | self._given_up
        by_key = {run.key: run for run in sorted(found, key=lambda run: run.is_strong)}
        return [run for run in by_key.values() if not run.is_explained_by(known)]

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

    def _check(
        self, db: duckdb.DuckDBPyConnection, suspicions: Collection[Suspicion], resolved: Resolved
    ) -> pa.Table:
        if not suspicions:
            return CONTROLS.schema.empty_table()
        failing = frozenset(self._failing | self._given_up)
        shard = CheckShard(
            self._table.name, self.options, resolved, list(suspicions), failing, self.restraints(db)
        )
        time.sleep(1 / self.options.least_rate)  # the worker does not know of the last requests
        found = []
        for results, pauses in self._workers.run(run_checks, [shard]):
            found.append(results.rows)
            self.note_pauses(pauses)
        return pa.Table.from_batches(found, CONTROLS.schema)

    def _decide(self, run: Suspicion, verdict: Verdict, decisions: Decisions, checked_at: float) -> None:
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
        elif verdict is not Verdict.HELD and run.outcome:
            if self._table is VISITS and run.level is Level.PORT and run.signature in (SILENCE, UNTRUSTED):
                log.warning(
                    f"{_trouble(run)}: we cannot tell what rests on that, such as which sites have HTTPS"
                )
            self._given_up[run.key] = run

    def _halve_rate(self, run: Suspicion) -> None:
        rate = self.options.rate_of(run.controls[0].ip if run.controls else run.suspects[0].ip)
        self.options = replace(
            self.options, agreed_rate=(f"{run.scope}={rate / 2}", *self.options.agreed_rate)
        )


def _trouble(run: Suspicion) -> str:
    if run.level < Level.VERSION:
        return f"{run.scope} seems to have shut us out"
    if run.signature == UNTRUSTED:
        return "we trust no server's certificate, as behind a proxy, or with a wrong --ca-file or clock"
    if run.signature == SILENCE and run.level is Level.PORT:
        return f"{run.scope} seems to be closed on our side"
    if run.signature == SILENCE:
        return f"we asked servers over {run.scope} and none answered, so our link seems to be down"
    answer = "redirect" if run.signature.startswith("3") else "page"
    if is_refusal(run.signature):
        answer = f"status {run.signature}"
    return f"servers everywhere give one {answer} over {run.scope}, as a proxy or a captive portal does"
