"""Two months of a simulated zone, and how often the interval of a change between them holds the true change."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import cache, partial
from statistics import fmean
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa

from harness.registrars import audit, surveyed, zone
from webcensus.estimators.cells.questions import Key
from webcensus.estimators.compare.change import Movement, count_change, share_change
from webcensus.estimators.compare.rows import Rows
from webcensus.estimators.compare.sides import WHOLE, Side, Sides, Table
from webcensus.estimators.measures import Measure
from webcensus.estimators.surveys import columns_of, second_look
from webcensus.options.commands import Method

_COME, _GO, _TURN, _MOVE, _SWITCH = 0.03, 0.02, 0.04, 0.01, 0.02  # of the families
_VENDORS = ["nginx"] * 5 + ["Apache"] * 3 + ["LiteSpeed", "Caddy"]
_PAGE = ("class", "is_rare", "is_shell", "is_long")

TABLES = tuple(
    Table(name, measure, is_summed)
    for measure, is_summed in (
        (Measure.SITES, False),
        (Measure.SITES, True),
        (Measure.ACTIVE_SITES, False),
        (Measure.CONTENT_SITES, False),
        (Measure.SITE_ADDRESSES, False),
        (Measure.DOMAINS, False),
        (Measure.REGISTRATIONS, False),
        (Measure.REGISTRATIONS, True),
    )
    for name in (WHOLE, "registrar", "use", "vendor")
    if (name, measure) != ("vendor", Measure.REGISTRATIONS)
)


class Scenario(NamedTuple):
    is_faulty: bool = False
    """Whether the classifier misses a fifth of the rare templates."""
    is_audited: bool = False
    """Whether the second month is."""
    same_seed: bool = True
    share: float = 1.0
    """Of the list."""
    where: tuple[str, ...] = ()


SCENARIOS = {
    "plain": Scenario(),
    "audited": Scenario(is_audited=True),
    "faulty": Scenario(is_faulty=True),
    "faulty-audited": Scenario(is_faulty=True, is_audited=True),
    "two-seeds": Scenario(same_seed=False),
    "sample": Scenario(share=0.2),
    "where": Scenario(where=("category = 'parked'", "registrar <> 'r1'")),
}

Changes = dict[tuple[Table, str], dict[str, Movement]]
"""By a table, `count` or `share`, and a row."""


class Held(NamedTuple):
    """How the 95% intervals of one table's rows did."""

    mean: float
    worst: float
    """The coverage of the row that held least often. Both are in per cent."""
    width: float
    """The intervals' widths over 3.92 times the rows' root mean squared errors. It is 0 where there is no error."""


@cache
def two_months(names: int) -> tuple[pa.Table, pa.Table]:
    """Families come, go, get another page, move or switch vendor. One crowded address parks a third of its names."""

    def happens(event: str, chance: float) -> str:
        return f"hash(md5(bare || '{event}')) % 10000 < {10000 * chance}"

    with duckdb.connect() as db:
        db.register("zone", zone(names))
        db.execute(f"""
            CREATE TABLE listed AS
            SELECT *, regexp_replace(host, '^www[.]', '') AS bare,
                   {_VENDORS}[1 + (hash(if({happens("own", 0.05)}, bare, ip)) % {len(_VENDORS)})::INT] AS runs
            FROM zone;
            CREATE TABLE others AS
            SELECT *, row_number() OVER (ORDER BY host) - 1 AS place FROM listed WHERE host = bare
        """)
        families = len(db.table("others"))
        [(crowded,)] = db.execute(
            "SELECT ip FROM listed WHERE class = 'content' GROUP BY ip ORDER BY count(*) DESC, ip LIMIT 1"
        ).fetchall()
        turns, is_parked = happens("turn", _TURN), f"ip = '{crowded}' AND {happens('park', 0.3)}"
        turned = ", ".join(f"if({turns}, other.{name}, {name}) AS {name}" for name in _PAGE)
        old = f"SELECT * EXCLUDE (bare) FROM listed WHERE NOT {happens('come', _COME)} ORDER BY host"
        new = f"""
            WITH paired AS (
                SELECT listed.*, others AS other
                FROM listed JOIN others ON place = (hash(listed.bare) % {families})::BIGINT
            ), changed AS (
                SELECT * REPLACE (
                    {turned},
                    if({turns}, if(starts_with(other.page, 'own'), 'own ' || bare, other.page), page) AS page,
                    if({happens("move", _MOVE)}, other.ip, ip) AS ip,
                    if({happens("switch", _SWITCH)}, 'Caddy', runs) AS runs,
                    ceil(traffic::DOUBLE * (0.8 + hash(bare) % 50 / 100))::BIGINT::TEXT AS traffic
                ) FROM paired WHERE NOT {happens("go", _GO)}
            )
            SELECT * EXCLUDE (bare, other) REPLACE (
                if({is_parked}, 'parked', class) AS class, if({is_parked}, 'common0', page) AS page,
                is_rare AND NOT ({is_parked}) AS is_rare, is_shell AND NOT ({is_parked}) AS is_shell
            ) FROM changed ORDER BY host
        """
        return db.sql(old).to_arrow_table(), db.sql(new).to_arrow_table()


def changes(
    names: int, scenario: Scenario, tables: tuple[Table, ...], seed: str, method: Method = Method.DEFAULT
) -> Changes:
    """What a comparison gives for two surveys of the months."""
    seeds = seed, seed if scenario.same_seed else f"{seed} again"
    with ExitStack() as stack:
        surveys = [
            stack.enter_context(
                surveyed(month, its_seed, scenario.share, method, is_faulty=scenario.is_faulty)
            )
            for month, its_seed in zip(two_months(names), seeds, strict=True)
        ]
        db, newest = surveys[-1]
        if scenario.is_audited:
            audit(db, newest)
        look = second_look(newest)
        sides = []
        for _, folder in surveys:
            columns = columns_of(db, folder, look)
            keys = {name: columns.dimension(name).key for name in ("registrar", "use")}
            keys["vendor"] = Key("if(site, runs, 'none')", on_visit=True)
            sides.append(Side(columns.population(where=scenario.where), keys, Key("traffic::DOUBLE")))
        found: Changes = {}
        for per_domain in (False, True):
            if own := [table for table in tables if table.measure.counting.per_domain == per_domain]:
                rows = Rows(db, Sides(sides[0], sides[1], own), same_seed=scenario.same_seed, same_draw=True)
                found |= _movements(rows, own)
    return found


def _movements(rows: Rows, tables: Iterable[Table]) -> Changes:
    counts = {table: rows.of(table) for table in tables}
    found: Changes = {}
    for table, own in counts.items():
        found[table, "count"] = {key: count_change(row) for key, row in own.items()}
        if table.name != WHOLE:
            whole = counts[table.whole][WHOLE]
            found[table, "share"] = {key: share_change(row, whole) for key, row in own.items()}
    return found


def coverage(
    names: int,
    runs: int,
    scenario: Scenario,
    tables: tuple[Table, ...] = TABLES,
    each: Callable[..., Iterable[Any]] = map,
) -> dict[tuple[Table, str], Held]:
    """The truth is what two censuses give with a classifier that never errs. `each` is `map`, or a pool's."""
    truths = changes(names, Scenario(where=scenario.where), tables, "", Method.CENSUS)
    surveys = list(each(partial(changes, names, scenario, tables), map(str, range(runs))))
    return {
        kind: _held(truth, [survey[kind] for survey in surveys]) for kind, truth in truths.items() if truth
    }


def _held(truth: Mapping[str, Movement], tables: Iterable[Mapping[str, Movement]]) -> Held:
    """A row that neither month's sample showed is not printed, and so makes no claim."""
    by_row = defaultdict(list)
    for table in tables:
        for key, row in table.items():
            by_row[key].append(row)
    held, widths, errors = [], 0.0, 0.0
    for key, rows in by_row.items():
        true = truth[key]["change"] if key in truth else 0.0
        held.append(fmean(row["ci_low"] - 1e-4 <= true <= row["ci_high"] + 1e-4 for row in rows))
        widths += fmean(row["ci_high"] - row["ci_low"] for row in rows)
        errors += fmean((row["change"] - true) ** 2 for row in rows) ** 0.5
    return Held(100 * fmean(held), 100 * min(held), widths / (3.92 * errors) if errors > 1e-4 else 0.0)
