"""From the estimator's cells to rows of figures."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NotRequired, TypedDict, cast

from webcensus.errors import InputError
from webcensus.estimate.cells.estimator import Cell
from webcensus.estimate.cells.sums import Values
from webcensus.estimate.dimensions import Dimension
from webcensus.estimate.intervals import Estimate, Figure, with_share
from webcensus.estimate.measures import OF_SITES, Measure
from webcensus.facts.core.declaration import Base
from webcensus.names.clean import InvalidName, clean_suffix


class Figures(TypedDict):
    sites: Estimate
    domains: Estimate
    active_sites: Estimate
    content_sites: Estimate


class Share(TypedDict):
    estimate: float
    low: float
    high: float


class RowFigures(TypedDict):
    """Each figure's share is of that measure in the whole table."""

    sites: Figure
    domains: Figure
    active_sites: Figure
    content_sites: Figure


class Row(RowFigures):
    key: str
    names: NotRequired[Figure]
    """For a kept column: how many names of the list have this value."""
    without_site: NotRequired[Figure]
    """Of those. A name of which we could not tell counts here, but not in the lower bound."""
    registrations: NotRequired[Figure]
    """For a fact of registered domains: how many of the list's have this value, with a site or not."""
    active_share: NotRequired[Share]
    """Active sites as a share of sites, for a network or a country."""


def asked_suffix(domain: str | None) -> str | None:
    """The clean name for what a user gave as `--domain`."""
    try:
        return None if domain is None else clean_suffix(domain)
    except InvalidName:
        raise InputError(f"--domain takes a suffix such as gov.uk, not {domain!r}") from None


def figures_of(cell: Cell) -> Figures:
    return cast(Figures, {measure.value: cell[measure] for measure in OF_SITES})


def rows_of(
    cells: Mapping[Values, Cell], whole: Cell, by: Dimension, places: Mapping[str, int] | None = None
) -> list[Row]:
    """By the last of the cells' keys, the largest first or else in the order of `places`.

    A row with no site is left out, unless the table is of what the list has.
    """
    listed = (
        Measure.NAMES if by.is_kept else Measure.REGISTRATIONS if by.among is Base.REGISTRATIONS else None
    )
    rows: list[dict[str, Any]] = []
    for (*_, key), cell in cells.items():
        if cell[Measure.SITES]["estimate"] or (listed and cell[listed]["estimate"]):
            measures = [*OF_SITES, listed] if listed else OF_SITES
            rows.append({"key": key} | {it.value: with_share(cell[it], whole[it]) for it in measures})
            if by.is_kept:
                rows[-1]["without_site"] = with_share(_without_site(cell), _without_site(whole))
    rows.sort(key=lambda it: (-it[by.among]["estimate"], -it["sites"]["estimate"], it["key"]))
    if places:
        rows.sort(key=lambda it: places.get(it["key"], len(places)))
    return cast(list[Row], rows)


def share_in(figure: Figure) -> Share:
    """A figure's share alone, as a chart or a cell takes it. That of a whole of nothing is 0."""
    return Share(
        estimate=figure["share"] or 0.0, low=figure["share_low"] or 0.0, high=figure["share_high"] or 0.0
    )


def renew_shares(rows: Iterable[Row], whole: Figures) -> None:
    """For rows that an audit has corrected."""
    wholes = cast(Mapping[str, Estimate], whole)
    for row in cast(Iterable[dict[str, Estimate]], rows):
        for measure in OF_SITES:
            row[measure] = with_share(row[measure], wholes[measure])


def _without_site(cell: Cell) -> Estimate:
    whole, part = cell[Measure.NAMES], cell[Measure.SITES]
    low = max(0.0, whole["low"] - part["high"])
    return Estimate(
        seen=math.floor(low),
        estimate=whole["estimate"] - part["estimate"],
        low=low,
        high=whole["high"] - part["low"],
    )


def active_share(row: Row) -> Share:
    """Its bounds set each end of the active sites against the other end of the sites, so they err wide."""
    active, sites = row["active_sites"], row["sites"]
    return Share(
        estimate=min(1.0, active["estimate"] / sites["estimate"]),
        low=min(1.0, active["low"] / sites["high"]),
        high=min(1.0, active["high"] / sites["low"]) if sites["low"] else 1.0,
    )
