"""What the sites of one vendor, network or address are made of."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypedDict, cast

from duckdb import DuckDBPyConnection

from webcensus.estimate.cells.estimator import Estimator
from webcensus.estimate.cells.keys import Scope
from webcensus.estimate.dimensions import dimensions
from webcensus.estimate.intervals import with_share
from webcensus.estimate.measures import OF_SITES
from webcensus.estimate.rows import RowFigures, figures_of, rows_of
from webcensus.estimate.summary import hides_most
from webcensus.store.database import literal, scalar
from webcensus.web.catalogue import Month

PARTS = 8


class Part(TypedDict):
    key: str | None
    seen: int
    estimate: float
    share: float


class Makeup(TypedDict):
    figures: RowFigures
    blind: bool
    parts: dict[str, list[Part]]
    """The sites by each column: the largest parts, and then the others together, with no key."""


def makeup_of(
    db: DuckDBPyConnection, month: Month, domain: str | None, column: str, key: str, parts: Sequence[str]
) -> Makeup:
    by = {it.column: it for it in dimensions(month.hosts.facts, [column, *parts])}
    own, source, size = by[column].key, month.hosts.source(), month.folder.manifest.list_size
    scope = Scope.under(domain).also(
        replace(own, sql=f"{own.sql} = {literal(key)}", finer=(own.sql,) * own.on_visit)
    )
    if not (own.on_visit or size):  # its addresses hold no other names, so the rest need not be read
        source = f"(FROM {source} WHERE {own.sql} = {literal(key)} OR {own.unknown})"
    with db.cursor() as cursor:
        estimator = Estimator(cursor, source, scope, [by[it].key for it in parts], size)
        whole = estimator.whole()
        figures = cast(RowFigures, {it.value: with_share(whole[it], whole[it]) for it in OF_SITES})
        tables = {it: rows_of(estimator.cells(by[it].key), whole, by[it]) for it in parts}
        hidden = scalar(
            cursor, f"SELECT count(*) FROM {source} WHERE site AND could_not_tell AND {scope.condition}"
        )
    found = {}
    for name, rows in tables.items():
        found[name] = [
            Part(
                key=it["key"],
                seen=it["sites"]["seen"],
                estimate=it["sites"]["estimate"],
                share=it["sites"]["share"] or 0.0,
            )
            for it in rows
        ]
        if rest := found[name][PARTS:]:
            seen, estimate = sum(it["seen"] for it in rest), sum(it["estimate"] for it in rest)
            found[name][PARTS:] = [
                Part(key=None, seen=seen, estimate=estimate, share=sum(it["share"] for it in rest))
            ]
    return Makeup(figures=figures, blind=hides_most(hidden, figures_of(whole)), parts=found)
