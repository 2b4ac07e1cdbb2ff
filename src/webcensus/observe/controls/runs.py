"""Finding the runs of like results that random order is unlikely to give.

Of n units in a scope, k gave some signature. The chance that the last r all gave it is C(k, r) / C(n, r), and a run in
the middle has about n places to be in. A unit is a name on an address, an address in a block or a network,
and a block in an IP version, so that one crowded address never speaks for its neighbours.
"""

import math
from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import duckdb

from webcensus.observe.controls.checks import Level, Probe, Suspicion
from webcensus.observe.controls.replies import PROBE, Replies, rows_of
from webcensus.observe.controls.signatures import NoteKind
from webcensus.outcomes import Outcome
from webcensus.store.database import as_table, batches, scalar

STRONG_ODDS, WEAK_ODDS = 100, 2  # against chance

_PAGE_WEIGHT = 0.02  # a short run of one page or redirect is far more often a placeholder than a ban
_LONG_RUN = 4
_STRONG = f"log_odds >= ln({STRONG_ODDS})"

MOST_ASKED = 4  # controls in one check, and as many suspects


def unlikely_runs(db: duckdb.DuckDBPyConnection, replies: Replies, weak: int) -> list[Suspicion]:
    """All strong suspicions that no check has settled, and the `weak` strongest of the others."""
    # Where an IP version holds one network, one of the two is enough. We blame an operator only if a database names it.
    needless_scopes = f"""
        SELECT hash(if(starts_with(min(network), 'AS'), version, min(network)))
        FROM (SELECT scopes[{Level.NETWORK}] AS network, scopes[{Level.VERSION}] AS version FROM {replies.places})
        GROUP BY version HAVING min(network) = max(network)
    """
    unsettled = f"""
        FROM ({_runs_sql(replies.scoped)}) AS runs ANTI JOIN {replies.settled} AS settled
        ON settled.place = runs.place AND settled.mark = runs.mark
           AND runs.ended BETWEEN settled.began AND settled.ended
        WHERE log_odds > ln({WEAK_ODDS}) - 1e-9 AND ({_STRONG} OR kind <> '{NoteKind.ROBOTS}')
          AND runs.place NOT IN ({needless_scopes})
        -- A run of robots.txt often has no control, so it does not take the place of a strong run of pages.
        QUALIFY row_number() OVER (
            PARTITION BY runs.place, runs.mark
            ORDER BY {_STRONG} DESC, kind = '{NoteKind.ROBOTS}', log_odds DESC, runs.began
        ) = 1
    """
    runs = as_table(db, "runs", unsettled)
    weakest = (
        f"SELECT rowid FROM {runs} WHERE NOT {_STRONG} ORDER BY log_odds DESC, place, mark OFFSET {weak}"
    )
    db.execute(f"DELETE FROM {runs} WHERE rowid IN ({weakest})")
    if not scalar(db, f"SELECT EXISTS (FROM {runs})"):
        return []
    choices = [_Choice(run) for run in rows_of(db, _described_sql(runs, replies.scoped))]
    _offer_controls(db, _candidates_sql(runs, replies.scoped), choices)
    suspicions = []
    for choice in choices:
        if controls := choice.controls():
            outcome = Outcome.OUTAGE if choice.run["level"] == Level.VERSION else Outcome.BANNED
            suspicions.append(Suspicion.from_row(choice.run, outcome)._replace(controls=controls))
    return suspicions


def _runs_sql(scoped: str) -> str:
    """Each kind is a sequence of its own: a dead server must not break a run of 403s. Any answer breaks a silence."""
    return f"""
        WITH sequenced AS NOT MATERIALIZED (
            SELECT level, hash(scope) AS place, kind, hash(look) AS mark, badness(look, kind) AS badness, unit,
                   time, current, certain
            FROM {scoped}
            UNION ALL
            SELECT level, hash(scope), '{NoteKind.SILENCE}', 0, 0, unit, time, current, false
            FROM {scoped} WHERE kind <> '{NoteKind.SILENCE}'
        ), turns AS (
            SELECT *, mark IS DISTINCT FROM lag(mark) OVER (PARTITION BY place, kind ORDER BY time, mark) AS turns
            FROM sequenced
        ), numbered AS (
            SELECT *, sum(turns::INTEGER) OVER (PARTITION BY place, kind ORDER BY time, mark) AS run FROM turns
        ), runs AS (
            SELECT level, place, kind, mark, badness, run, max(run) OVER (PARTITION BY place, kind) AS runs,
                   min(time) FILTER (current) AS began, max(time) FILTER (current) AS ended,
                   count(DISTINCT unit) FILTER (current) AS r, count(*) FILTER (current) AS results,
                   bool_or(certain) AS certain
            FROM numbered GROUP BY level, place, kind, mark, badness, run
        ), units AS (
            SELECT place, kind, if(min(mark) = max(mark), min(mark), NULL) AS mark
            FROM sequenced GROUP BY place, kind, unit
        ), alike AS (
            SELECT place, kind, mark, count(DISTINCT unit) AS k
            FROM sequenced WHERE badness > 0 AND current GROUP BY ALL
        ), counted AS (
            -- A unit that gave this signature and another counts on both sides.
            SELECT runs.*, k, k + every - coalesce(alone, 0) AS n
            FROM runs JOIN alike USING (place, kind, mark)
            JOIN (SELECT place, kind, count(*) AS every FROM units GROUP BY ALL) USING (place, kind)
            LEFT JOIN (SELECT place, kind, mark, count(*) AS alone FROM units GROUP BY ALL) USING (place, kind, mark)
            WHERE runs > 1 AND r >= least(level, 2)
        )
        SELECT level, place, kind, mark, began, ended, (k - r + 0.5) / (n - r + 1) AS usual,
               if(certain AND level = {Level.ADDRESS}, ln({STRONG_ODDS}), 0)
               + greatest(0, lgamma(n + 1) - lgamma(n - r + 1) - lgamma(k + 1) + lgamma(k - r + 1)
                             - if(run IN (1, runs), 0, ln(n))
                             -- Few servers give many names in a row one answer, so length itself speaks for a ban.
                             + CASE WHEN results >= {_LONG_RUN} THEN ln(results)
                                    WHEN badness = 1 THEN ln({_PAGE_WEIGHT}) ELSE 0 END) AS log_odds
        FROM counted
    """


def _described_sql(runs: str, scoped: str) -> str:
    """The runs, each with the units that it `hit` and its suspects. The more usual a signature, the more it takes."""
    return f"""
        WITH alike AS (
            SELECT runs.rowid AS id, scoped.*, place, {_STRONG} AS strong, usual, began, ended,
                   current AND scoped.kind = runs.kind AND time BETWEEN began AND ended AS inside
            FROM {runs} AS runs JOIN {scoped} AS scoped ON hash(scope) = place AND hash(look) = mark
            WHERE runs.kind IN (scoped.kind, '{NoteKind.SILENCE}')
        ), described AS (
            SELECT DISTINCT ON (id) id, place, kind, level, scope, scopes[level + 1:] AS wider, look, began, ended,
                   strong, badness(look, kind) AS badness
            FROM alike WHERE inside
        ), suspects AS (
            SELECT id, list({PROBE}) AS suspects FROM (
                FROM alike WHERE inside AND repeatable
                QUALIFY dense_rank() OVER (PARTITION BY id ORDER BY NOT certain, hash(host), ip)
                        <= if(strong, least({MOST_ASKED}, ceil(ln(0.01) / ln(usual))), 1)
            ) GROUP BY id
        )
        FROM described LEFT JOIN suspects USING (id) JOIN (
            SELECT id, min(time) AS first, list(unit) FILTER (inside) AS hit FROM alike GROUP BY id
        ) USING (id)
    """


class _Candidate(NamedTuple):
    """The best note of a unit, for the runs of one `kind` in a `place`."""

    place: int
    kind: str
    unit: int
    badness: int
    time: float
    narrower: str  # its scope one level down
    port: str
    ip: str
    url: str
    look: str
    delay: float


def _candidates_sql(runs: str, scoped: str) -> str:
    return f"""
        SELECT place, runs.kind, unit, badness(look, scoped.kind) AS badness, time, scopes[greatest(level - 1, 1)],
               port, ip, url, look, delay
        FROM (SELECT DISTINCT place, kind FROM {runs}) AS runs JOIN {scoped} AS scoped ON hash(scope) = place
        WHERE runs.kind IN (scoped.kind, '{NoteKind.SILENCE}') AND repeatable
        QUALIFY row_number() OVER (PARTITION BY place, runs.kind, unit ORDER BY badness, time, host) = 1
        ORDER BY place, runs.kind, badness, hash(unit)
    """


class _Choice:
    """The controls of a run, among candidates that are offered from the best on.

    They come from as many narrower scopes as possible, and first from units that the run did not touch. An IP
    version has one from each port, since one alone may be closed.
    """

    def __init__(self, run: dict[str, Any]) -> None:
        self.run = run
        # Of two pages, the one that was seen first is the better.
        self._better_than = (run["badness"], run["first"] if run["kind"] == NoteKind.ANSWER else -math.inf)
        self._hit = set(run["hit"])
        self._put_off: list[_Candidate] = []
        self._turns: Counter[str] = Counter()
        self._ports: set[str] = set()
        self._best: list[tuple[bool, int, _Candidate]] = []

    def offer(self, candidate: _Candidate) -> bool:
        """Whether a later one may still be chosen."""
        if (candidate.badness, candidate.time) >= self._better_than:
            return (candidate.badness, -math.inf) < self._better_than
        if candidate.unit in self._hit:
            self._put_off.append(candidate)
            return True
        self._rank(candidate)
        if self.run["level"] == Level.VERSION:
            return True
        return (len(self._best) if self.run["level"] == Level.ADDRESS else len(self._turns)) < MOST_ASKED

    def controls(self) -> list[Probe]:
        """To be called once, after the last offer."""
        for candidate in self._put_off:
            self._rank(candidate)
        chosen = self._best[:2] if self.run["level"] == Level.ADDRESS else self._best
        return [Probe(best.ip, best.url, best.look, best.delay) for _, _, best in chosen]

    def _rank(self, candidate: _Candidate) -> None:
        leads_port = self.run["level"] == Level.VERSION and candidate.port not in self._ports
        self._ports.add(candidate.port)
        self._turns[candidate.narrower] += 1
        insort(self._best, (not leads_port, self._turns[candidate.narrower], candidate), key=itemgetter(0, 1))
        del self._best[MOST_ASKED:]


def _offer_controls(db: duckdb.DuckDBPyConnection, candidates: str, choices: Sequence[_Choice]) -> None:
    """A crowded scope may have many runs, so each sees only as many of its candidates as it needs."""
    wanting = defaultdict(list)
    for choice in choices:
        wanting[choice.run["place"], choice.run["kind"]].append(choice)
    for batch in batches(db.sql(candidates)):
        for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
            if still := wanting.get(row[:2]):
                candidate = _Candidate(*row)
                still[:] = [choice for choice in still if choice.offer(candidate)]
