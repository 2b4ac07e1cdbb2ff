"""The review between rounds: which runs of like results are checked, and how long we wait for trouble to pass."""

import math
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import duckdb
import pyarrow as pa

from webcensus.facts.category.categories import Category
from webcensus.net.link import CHECK_EVERY
from webcensus.net.options import NetworkOptions
from webcensus.observe.archives.records import doubt_records
from webcensus.observe.controls.checks import CheckShard, run_checks
from webcensus.observe.controls.looks import SILENCE, Kind
from webcensus.observe.controls.runs import gather, is_worth_reviewing, never_better, unlikely_runs
from webcensus.observe.controls.suspicions import Level, Suspicion, Verdict
from webcensus.observe.engine.workers import Pool
from webcensus.outcomes import Outcome
from webcensus.progress import log
from webcensus.store.commits import Appender
from webcensus.store.database import batches, literal, scalar
from webcensus.store.folder import ARCHIVE, Folder
from webcensus.store.tables import CONTROLS, TEXT, VISITS, Table, VisitState, schema

# Acting on a check: new rows that have names visited again, or that put their results in doubt.

_TIMEOUTS_OF_SILENCE = 4  # two ports, tried twice
_WINDOWS = Table(
    "windows",
    schema(scope=TEXT, look=TEXT, began=pa.float64(), ended=pa.float64(), outcome=TEXT, holds=pa.bool_()),
)


class Doubts:
    """Gathers the decisions of one review. It needs the tables that `gather` makes."""

    def __init__(self, table: Table, timeout: float) -> None:
        self._table = table
        self._margin = timeout  # a request that began this long before a ban may have ended in it
        self._windows: list[Sequence[object]] = []

    def visit_again(self, it: Suspicion, *, lasted: bool) -> None:
        """The trouble may have covered its whole network, where runs on other addresses were too short to show."""
        network = (it.scope, *it.wider)[max(0, Level.NETWORK - it.level)]
        if (
            it.look == SILENCE and it.level is Level.NETWORK
        ):  # or it was our own link, for too short a time to show
            network = it.wider[-1]
        began = it.began - self._margin
        # A silence has the time of its first try, and its other ports and tries came after that.
        wide = self._margin * (_TIMEOUTS_OF_SILENCE if it.look == SILENCE else 1)
        self._windows.append((network, it.look, it.began - wide, it.ended + wide, Outcome.PENDING, False))
        if lasted:
            self._windows.append((it.scope, it.look, began, math.inf, Outcome.PENDING, False))
        if it.level is Level.ADDRESS:
            # An address whose refusals come and go may have given any of them for that reason.
            self._windows.append((it.scope, it.look, -math.inf, math.inf, Outcome.PENDING, False))

    def doubt(self, it: Suspicion) -> None:
        """This takes in the names that still wait for the scope, if it has shut us out."""
        holds = it.outcome is not Outcome.ALL_FORBIDDEN and it.may_pass
        self._windows.append((it.scope, it.look, it.began - self._margin, math.inf, it.outcome, holds))

    def write(self, folder: Folder, db: duckdb.DuckDBPyConnection) -> int:
        """Append the rows, and give their number. Doubt comes before a new visit."""
        db.from_arrow(_WINDOWS.batch(self._windows)).create(_WINDOWS.name)
        db.execute(f"""
            CREATE TABLE decided AS
            WITH hit AS (
                SELECT host, ip, outcome, look FROM scoped JOIN windows USING (scope, look)
                WHERE current AND time BETWEEN began AND ended
                  AND (kind <> '{Kind.ROBOTS}' OR outcome = '{Outcome.PENDING}')
                  AND (failure IS DISTINCT FROM '{Outcome.NO_ROUTE}' OR outcome = '{Outcome.PENDING}' OR holds)
                UNION ALL
                SELECT host, ip, outcome, look FROM unfinished
                JOIN (SELECT ip, unnest(scopes) AS scope FROM places) USING (ip) JOIN windows USING (scope) WHERE holds
                UNION ALL
                -- A worker that waited out an outage had let these pass before it noticed.
                SELECT host, ip, '{Outcome.PENDING}', look FROM results
                ASOF JOIN (SELECT time AS noticed FROM results WHERE kind = '{Kind.OUTAGE}') ON time <= noticed
                WHERE current AND kind = '{Kind.SILENCE}' AND time > noticed - {self._margin + CHECK_EVERY}
            )
            FROM hit
            -- A wall that we know by its page is a better reason than the lack of a control.
            WHERE outcome <> '{Outcome.ALL_FORBIDDEN}'
               OR host NOT IN (SELECT host FROM {self._table.name} WHERE outcome = '{Outcome.BOT_WALL}')
            QUALIFY row_number() OVER (
                PARTITION BY host ORDER BY outcome = '{Outcome.PENDING}', outcome DESC, ip, look
            ) = 1
        """)
        count: int = scalar(db, "SELECT count(*) FROM decided")
        if count:
            self._append(folder, db)
        return count

    def _append(self, folder: Folder, db: duckdb.DuckDBPyConnection) -> None:
        table = self._table
        again = f"decided.outcome = '{Outcome.PENDING}'"
        rows = db.sql(f"""
            (FROM {table.name}_log LIMIT 0) UNION ALL BY NAME
            SELECT host, coalesce(step, 0) + 1 AS step, 1 AS attempt, decided.outcome,
                   if({again}, '{VisitState.RETRY}', '{VisitState.DONE}') AS state, if({again}, NULL, ip) AS next_ip,
                   if({again}, NULL, looks) AS looks {_KEPT_OF_VISIT if "headers" in table.schema.names else ""}
            FROM decided LEFT JOIN {table.name} USING (host)
        """)
        is_archived = table is VISITS and (folder.path / ARCHIVE).exists()
        with Appender(folder, table) as appender:
            for batch in batches(rows):
                doubted = (
                    batch.select(["host", "next_ip", "outcome"]).drop_null().to_pylist()
                    if is_archived
                    else []
                )
                records = [doubt_records(it["host"], it["next_ip"], Outcome(it["outcome"])) for it in doubted]
                appender.add(batch.select(table.schema.names).cast(table.schema), records)


# A name stays a site if it gave a response of its own. A ban's response may come from a firewall, for any name.
_FORBIDDEN = f"decided.outcome = '{Outcome.ALL_FORBIDDEN}'"
_KEPT_OF_VISIT = f""",
    CASE WHEN decided.outcome = '{Outcome.PENDING}' THEN NULL
         WHEN look = '{SILENCE}' OR {_FORBIDDEN} THEN headers ELSE first_headers END AS headers,
    if({_FORBIDDEN}, status, NULL) AS status, if({_FORBIDDEN}, certificate, NULL) AS certificate,
    if({_FORBIDDEN}, '{Category.BLOCKED}', NULL) AS category,
    if({_FORBIDDEN}, '{Outcome.ALL_FORBIDDEN.meaning}', NULL) AS evidence
"""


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
        return [it.scope for it in (*self._failing.values(), *self._given_up.values()) if it.may_pass]

    @property
    def next_check(self) -> float | None:
        """When to check the failing scopes again, if there are any. The pauses grow with the time waited."""
        now = time.time()
        return min(
            (
                min(now + min(max((now - it.ended) / 3, _LEAST_PAUSE), _MOST_PAUSE), self._last_chance(it))
                for it in self._failing.values()
            ),
            default=None,
        )

    def _last_chance(self, it: Suspicion) -> float:
        longer = (
            min(_SHARE_OF_RUN * (it.ended - self._began), _MOST_PATIENCE)
            if self.options.patience is None
            else 0
        )
        return it.ended + max(self.options.seconds_to_wait, longer)

    def conduct(self, db: duckdb.DuckDBPyConnection, resolved: str | None) -> bool:
        """Check what is suspect, and act on it. It gives whether there may be more to review or to do."""
        if not is_worth_reviewing(db, self._table):
            return False
        fresh, failing = self._fresh(db, with_weak=True), set(self._failing)
        suspicions = {it.key: it for it in (*fresh, *self._failing.values())}
        checked_at, checks = time.time(), self._check(suspicions.values(), resolved)
        doubts = Doubts(self._table, self.options.timeout)
        for check in checks.select(["scope", "look", "verdict"]).to_pylist():
            it = suspicions[check["scope"], check["look"]]
            self._decide(it, Verdict(check["verdict"]), doubts, checked_at)
        for it in self._given_up.values():
            doubts.doubt(it)
        written = doubts.write(self._folder, db)
        if checks.num_rows:  # after the doubts, or a kill in between would lose them
            with Appender(self._folder, CONTROLS) as table:
                for batch in checks.to_batches():
                    table.add(batch)
        # A scope that has opened again may have names that wait for it, though no row was written.
        return bool(written) or bool(failing - self._failing.keys()) or any(it.is_strong for it in fresh)

    def withdraw_suspects(self, db: duckdb.DuckDBPyConnection) -> None:
        """Where no time is left for checks, the names of strong suspicions go back to pending."""
        if is_worth_reviewing(db, self._table):
            doubts = Doubts(self._table, self.options.timeout)
            for it in self._fresh(db, with_weak=False):
                doubts.visit_again(it, lasted=False)
            for it in (*self._failing.values(), *self._given_up.values()):
                doubts.doubt(it)
            doubts.write(self._folder, db)

    def _fresh(self, db: duckdb.DuckDBPyConnection, *, with_weak: bool) -> list[Suspicion]:
        """The suspicions that no trouble already known explains."""
        gather(db, self._table)
        weak = self._weak_checks(db) if with_weak else 0
        found = {it.key: it for it in (*never_better(db), *unlikely_runs(db, weak))}
        known = self._failing | self._given_up
        return [
            it
            for it in found.values()
            if all((scope, it.look) not in known for scope in (it.scope, *it.wider))
        ]

    def _weak_checks(self, db: duckdb.DuckDBPyConnection) -> int:
        ours = f"FROM controls WHERE task = {literal(self._table.name)}"
        sent, spent = (
            scalar(db, f"SELECT coalesce(sum(len(requests)), 0) {it}")
            for it in (f"FROM {self._table.name}_log", ours)
        )
        outages = f"FROM results WHERE kind = '{Kind.OUTAGE}'"
        if scalar(db, f"SELECT EXISTS ({ours} AND verdict <> '{Verdict.HELD}') OR EXISTS ({outages})"):
            spent = scalar(
                db, f"SELECT coalesce(sum(len(requests)), 0) {ours} AND verdict = '{Verdict.HELD}'"
            )
            return int(max(0, max(_BUDGET_IN_TROUBLE * sent, _LEAST_IN_TROUBLE) - spent) // _COST_OF_WEAK)
        return int(max(0, _BUDGET * sent - spent) // _COST_OF_WEAK)

    def _check(self, suspicions: Iterable[Suspicion], resolved: str | None) -> pa.Table:
        shard = CheckShard(
            self._table.name, self.options, resolved, list(suspicions), frozenset(self._failing), self.pauses
        )
        if not shard.suspicions:
            return CONTROLS.schema.empty_table()
        time.sleep(1 / self.options.least_rate)  # the worker does not know of the last requests
        found = [results.rows for results in self._workers.run(run_checks, [shard])]
        return pa.Table.from_batches(found, CONTROLS.schema)

    def _decide(self, it: Suspicion, verdict: Verdict, doubts: Doubts, checked_at: float) -> None:
        lasted = self._failing.pop(it.key, None) is not None
        if verdict is Verdict.PASSED and self._returns[it.key] < _MOST_RETURNS:
            self._returns[it.key] += 1
            if 1 < self._returns[it.key] <= 1 + _MOST_HALVINGS and it.level <= Level.BLOCK:
                self._halve_rate(it)
            doubts.visit_again(it, lasted=lasted)
        elif verdict is Verdict.FAILED and it.may_pass and checked_at < self._last_chance(it):
            if not lasted:
                log.warning(f"{_trouble(it)}: we stop asking there, and wait for it to pass")
            self._failing[it.key] = it
        elif verdict is not Verdict.HELD:
            self._given_up[it.key] = it

    def _halve_rate(self, it: Suspicion) -> None:
        rate = self.options.rate_of(it.controls[0].ip if it.controls else it.suspects[0].ip)
        self.options = replace(
            self.options, agreed_rate=(f"{it.scope}={rate / 2}", *self.options.agreed_rate)
        )


def _trouble(it: Suspicion) -> str:
    return (
        f"our link seems to be down for {it.scope}"
        if it.level is Level.VERSION
        else f"{it.scope} seems to have shut us out"
    )
