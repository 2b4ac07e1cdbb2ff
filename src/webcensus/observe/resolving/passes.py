"""Names to addresses, and domains to their records, with slower passes for those that the resolver had trouble with."""

import contextlib
import math
import time
from collections.abc import Iterator, Sequence

import duckdb

from webcensus.errors import RunError
from webcensus.facts.core.observation import RECORD_KINDS
from webcensus.names.clean import has_tenants
from webcensus.net.dns import FIRST_CONTACT_LIMIT
from webcensus.net.dns_controls import unheard_of
from webcensus.observe.engine.retrying import Todo, fill
from webcensus.observe.engine.rounds import RunContext, resolved_names
from webcensus.observe.engine.shards import pack_rows
from webcensus.observe.engine.workers import WorkerDied
from webcensus.observe.resolving.lame import find_lame
from webcensus.observe.resolving.shard import LEAST_PASSES, ResolveShard, resolve_shard
from webcensus.outcomes import RESOLVER_TROUBLE, Outcome
from webcensus.progress import log
from webcensus.store.commits import append_missing
from webcensus.store.database import literal, literals, scalar, stream
from webcensus.store.folder import Folder
from webcensus.store.manifest import Stage, Wildcard
from webcensus.store.stages import STAGES, label
from webcensus.store.tables import ANSWERS, DOMAIN_ANSWERS, Table
from webcensus.store.views import in_signed_zone, less_tenants
from webcensus.www import has_www_sql, without_www_sql

IN_FLIGHT = 100  # look-ups at first, over all workers. The first pass goes up to --concurrency
MOST_PASSES = 10
_TOO_MANY_TO_TRUST = 20  # names, none of which resolves, at a resolver that answers no control
_PAUSE = 0.5  # seconds before such a resolver is asked again
_SHARD_NAMES = 50_000
_NAMES_WORTH_A_WORKER = 2000
MOST_SUFFIXES = 20  # that are tried for a wildcard
_LEAST_SHARE = 0.01  # of the list's names, which such a suffix has


def resolve(context: RunContext, stage: Stage, names: str) -> None:
    """Add the answers that the stage's table lacks for `names`, a SELECT of `host` and `domain`."""
    [table] = STAGES[stage].writes
    unasked = f"SELECT host, domain, 1 AS step FROM ({names}) ANTI JOIN {table.name}_log USING (host)"
    troubled = f"""
        SELECT host, domain, step + 1 AS step FROM ({names}) JOIN {table.name} USING (host)
        WHERE outcome IN {literals(RESOLVER_TROUBLE | {Outcome.WILDCARD})}
    """
    _in_passes(context, table, label(stage), _with_www(unasked), _with_www(troubled))
    find_lame(context.folder, table, names)


def _with_www(names: str) -> str:
    """A registrable domain with no address is tried as www., unless that is listed too."""
    return f"""
        SELECT asked.host, step, asked.host = asked.domain AND www.host IS NULL AS try_www
        FROM ({names}) AS asked
        LEFT JOIN (SELECT host FROM names WHERE {has_www_sql("host")}) AS www
            ON {without_www_sql("www.host")} = asked.host
    """


def look_up_records(
    context: RunContext,
    domains: str = "SELECT DISTINCT domain FROM names",
    kinds: Sequence[str] = RECORD_KINDS,
) -> None:
    """Ask for the records that neither a zone file nor an earlier look-up has given. `domains` selects `domain`."""
    with context.folder.connect(writer=True) as db:
        domains = less_tenants(db, domains)
        # Steps go on from an earlier command's. Step 1 would check again that the resolver recurses.
        first = scalar(db, "SELECT coalesce(max(step), 1) + 1 FROM domain_answers_log")
    unasked = f"FROM ({_lacking(domains, kinds, first)}) WHERE step = {first}"
    asked = f"SELECT DISTINCT host AS domain FROM domain_answers_log WHERE step >= {first}"
    _in_passes(context, DOMAIN_ANSWERS, label(Stage.RECORDS), unasked, _lacking(asked, kinds, first))


def _lacking(domains: str, kinds: Sequence[str], first_step: int) -> str:
    """Only flags are gathered, since lists do not spill to disk."""
    of_zones = {"ns": "host IN (SELECT host FROM zone_records)"}
    of_zones["ds"] = f"{of_zones['ns']} AND {in_signed_zone('host')}"
    flags = ", ".join(f"count({kind}) > 0 AS {kind}" for kind in kinds)
    lacking = ", ".join(f"if({kind} OR {of_zones.get(kind, 'false')}, NULL, '{kind}')" for kind in kinds)
    return f"""
        SELECT host, greatest(last + 1, {first_step}) AS step,
               list_filter([{lacking}], lambda kind: kind NOTNULL) AS kinds
        FROM (SELECT domain AS host FROM ({domains}))
        LEFT JOIN (SELECT host, max(step) AS last, {flags} FROM domain_answers_log GROUP BY host) USING (host)
        WHERE kinds <> []
    """


def _in_passes(context: RunContext, table: Table, task: str, unasked: str, troubled: str) -> None:
    _first_pass(context, table, task, unasked)
    before = _count(context.folder, troubled)
    for number in range(2, MOST_PASSES + 1):
        if not before:
            break
        _pass(context, table, f"{task} again", troubled, min(IN_FLIGHT, context.options.concurrency))
        after = _count(context.folder, troubled)
        # Lame delegations fail at every pass: go on only while a pass mends a tenth of what is left.
        if number >= LEAST_PASSES and after > 0.9 * before:
            break
        before = after


def _first_pass(context: RunContext, table: Table, task: str, unasked: str) -> None:
    """An answer that came before any control gets no row, so its name is asked again."""
    folder = context.folder
    waits_until, trusting = time.monotonic() + FIRST_CONTACT_LIMIT, False
    rows = folder.rows(table)
    while _pass(context, table, task, unasked, context.options.concurrency, trusting=trusting):
        before, rows = rows, folder.rows(table)
        if rows > before:
            continue
        if time.monotonic() < waits_until:
            time.sleep(_PAUSE)
            continue
        cause = "the resolver denies every name, even the DNS root, or gives every name one address"
        if _count(folder, unasked) >= _TOO_MANY_TO_TRUST:
            raise RunError(
                f"{cause}: mend it or name another with --resolver, then run the same command again"
            )
        log.warning(f"{cause}: its answers for so few names are taken as they are")
        trusting = True


def _count(folder: Folder, names: str) -> int:
    with folder.connect(writer=True) as db:
        return int(scalar(db, f"SELECT count(*) FROM ({names})"))


def _pass(
    context: RunContext, table: Table, task: str, names: str, most_in_flight: int, *, trusting: bool = False
) -> bool:
    """It gives whether there were any `names`."""

    def plan(db: duckdb.DuckDBPyConnection) -> Todo:
        db.execute(f"CREATE TABLE todo AS {names}")
        total = scalar(db, "SELECT count(*) FROM todo")
        return Todo(shards(db, total), 0, total)

    def shards(db: duckdb.DuckDBPyConnection, total: int) -> Iterator[ResolveShard]:
        sharing = min(context.workers.count, math.ceil(total / _NAMES_WORTH_A_WORKER))
        size = min(_SHARD_NAMES, math.ceil(total / sharing))
        first, most = max(1, IN_FLIGHT // sharing), max(1, most_in_flight // sharing)
        resolved = resolved_names(db)
        for start in range(0, total, size):
            # A shard that has waited for a worker can have a name of this pass for its control.
            if not resolved and start >= sharing * size:
                with context.folder.connect(writer=True) as committed:
                    resolved = resolved_names(committed)
            rows = pack_rows(db.sql(f"FROM todo WHERE rowid >= {start} AND rowid < {start + size}"))
            yield ResolveShard(
                context.options, resolved, first, most, rows, table is DOMAIN_ANSWERS, trusting
            )

    def report(done: int, total: int) -> None:
        if total:
            context.report(task, done, total)

    return fill(context.folder, table, context.workers, resolve_shard, plan, report)


def find_wildcards(context: RunContext) -> list[Wildcard]:
    """Some registries, and some resolvers, give an address for every name under a suffix, registered or not.

    So look up a random name under each main suffix of the list, on a worker, as only those may have a resolver.
    """
    with context.folder.connect(writer=True) as db:
        resolved = resolved_names(db)
        if not resolved:
            return []
        main = f"""
            SELECT suffix FROM names WHERE suffix NOTNULL GROUP BY suffix
            HAVING count(*) >= {_LEAST_SHARE} * (SELECT count(*) FROM names)
            ORDER BY count(*) DESC, suffix LIMIT {MOST_SUFFIXES}
        """
        suffixes = {unheard_of(suffix): suffix for suffix in stream(db, main)}
        # Their step is 2, since the first pass has checked that the resolver recurses.
        asked = db.sql("SELECT unnest(?::TEXT[]), 2, false", params=[list(suffixes)])
        shard = ResolveShard(context.options, resolved, MOST_SUFFIXES, MOST_SUFFIXES, pack_rows(asked))
        answers: dict[str, list[str]] = {}
        while len(answers) < len(suffixes):
            with contextlib.suppress(WorkerDied):
                for results in context.workers.run(resolve_shard, [shard]):
                    answers |= {row["host"]: row["addresses"] for row in results.rows.to_pylist()}
        return [
            _set_apart(context.folder, db, suffix, answers[host])
            for host, suffix in suffixes.items()
            if answers[host]
        ]


def _set_apart(folder: Folder, db: duckdb.DuckDBPyConnection, suffix: str, addresses: list[str]) -> Wildcard:
    """We cannot tell whether the names at a wildcard's address exist.

    They stay where all real sites may be there, as on a platform, and where the survey has already visited some.
    """
    under = f"FROM answers SEMI JOIN (FROM names WHERE suffix = {literal(suffix)}) USING (host)"
    alike = f"{under} WHERE ip IN {literals(addresses)}"
    names = scalar(db, f"SELECT count(*) {alike}")
    has_others = scalar(db, f"SELECT count(ip) {under}") > names
    is_visited = scalar(db, f"SELECT EXISTS (FROM visits SEMI JOIN ({alike}) USING (host))")
    if has_others and not (has_tenants(suffix) or is_visited):
        doubted = f"""
            SELECT host, step + 1 AS step, '{Outcome.WILDCARD}' AS outcome,
                   []::TEXT[] AS addresses, []::TEXT[] AS cnames {alike}
        """
        append_missing(folder, db, ANSWERS, doubted)
    return Wildcard(suffix=suffix, addresses=addresses, names=names)
