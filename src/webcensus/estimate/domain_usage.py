"""Every registered domain of the list in exactly one row, rolled up to the classes that registries report."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from webcensus.estimate.audit.categories import USE
from webcensus.estimate.audit.shifts import Corrections, Shift
from webcensus.estimate.cells.estimator import Estimator, ListSize
from webcensus.estimate.cells.keys import Scope
from webcensus.estimate.dimensions import dimensions
from webcensus.estimate.intervals import NOTHING, Estimate, Figure, with_share
from webcensus.estimate.measures import Measure
from webcensus.estimate.rows import Share
from webcensus.facts.category.categories import Category
from webcensus.facts.core.declaration import Declaration
from webcensus.facts.use import ROWS, UseClass
from webcensus.store.database import held, scalar
from webcensus.store.hosts import column_of, with_uses


class UsageRow(NamedTuple):
    label: str
    figure: Figure

    @property
    def domains(self) -> Share:
        """The figure's count in whole domains."""
        count = round(self.figure["estimate"])
        return Share(estimate=count, low=min(count, self.figure["low"]), high=max(count, self.figure["high"]))

    @property
    def per_mille(self) -> int:
        return round(1000 * (self.figure["share"] or 0))


class DomainUsage(NamedTuple):
    total: int
    classes: dict[UseClass, UsageRow]
    parts: dict[UseClass, list[UsageRow]]
    whole: UsageRow


def hosts_with_uses(db: DuckDBPyConnection, facts: Sequence[Declaration]) -> tuple[str, list[Declaration]]:
    """The view `hosts` and its facts. The fact `use` is worked out for a survey that has not recorded it."""
    if column_of(facts, "use"):
        return "hosts", list(facts)
    names = scalar(db, "SELECT count(*) FROM hosts")
    source = held(db, names, f"FROM {with_uses(db, 'hosts', names, facts)}")
    return source, [replace(it, version="derived") if it.name == "use" else it for it in facts]


def read_domain_usage(
    db: DuckDBPyConnection,
    scope: Scope,
    corrections: Corrections | None,
    facts: Sequence[Declaration],
    size: ListSize | None = None,
) -> DomainUsage:
    source, facts = hosts_with_uses(db, facts)
    columns = [column.name for it in facts if it.name == "use" for column in it.columns[:2]]
    keys = [it.key for it in dimensions(facts, columns)[-2:]]
    estimator = Estimator(db, source, scope, keys, size)
    found = {it: cell[Measure.REGISTRATIONS] for key in keys for (it,), cell in estimator.cells(key).items()}
    whole = estimator.whole()[Measure.REGISTRATIONS]
    total = round(whole["estimate"])

    def shift(rows: Sequence[str]) -> Shift:
        # An audit moves domains only among the categories of pages.
        is_moved = not set(rows).isdisjoint(Category)
        return corrections.shift(rows, USE) if corrections and is_moved else Shift(0, 0, 0)

    def entry(label: str, key: str, rows: Sequence[str]) -> UsageRow:
        it = found.get(key, NOTHING)
        low, estimate, high = shift(rows).applied(it["low"], it["estimate"], it["high"], total)
        seen = min(it["seen"], math.floor(low))
        figure = with_share(Estimate(seen=seen, estimate=estimate, low=low, high=high), whole)
        return UsageRow(label, figure)

    shown = (each for each in UseClass if each is not UseClass.MAIL or column_of(facts, "mail"))
    members = {each: [row for row in ROWS if ROWS[row][0] is each] for each in shown}
    return DomainUsage(
        total,
        {each: entry(each, each, rows) for each, rows in members.items()},
        {each: [entry(ROWS[row][1], row, [row]) for row in rows] for each, rows in members.items()},
        UsageRow("All domains", with_share(whole, whole)),
    )
