"""The tables of a summary: a population's sites by one column at a time."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, NotRequired, TypedDict, cast

from duckdb import DuckDBPyConnection

from webcensus.errors import InputError
from webcensus.estimate.cells.estimator import Cell, Cells, answer
from webcensus.estimate.cells.questions import Key, Population, Question
from webcensus.estimate.dimensions import Dimension
from webcensus.estimate.intervals import Estimate, Figure, with_share, without_share
from webcensus.estimate.measures import OF_SITES, Measure
from webcensus.facts.core.declaration import Base
from webcensus.names.clean import InvalidName, clean_suffix


class SiteCounts(TypedDict):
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


class Breakdowns(NamedTuple):
    whole: Cell
    by: dict[str, list[Row]]
    inconclusive_sites: int
    """Those that answered, but showed us no front page."""
    answers: dict[Question, Cells]

    @property
    def figures(self) -> RowFigures:
        return cast(RowFigures, {measure.value: self.whole[measure] for measure in OF_SITES})

    @property
    def counts(self) -> SiteCounts:
        return cast(SiteCounts, {measure.value: without_share(self.whole[measure]) for measure in OF_SITES})

    def listed(self, unit: Measure) -> int:
        return round(self.whole[unit]["estimate"])


def read_breakdowns(
    db: DuckDBPyConnection, population: Population, by: Mapping[str, Dimension], also: Iterable[Question] = ()
) -> Breakdowns:
    """The whole, and a table for each of `by`. The questions `also` share their queries."""
    of_whole = Question(population)
    of_doubts = Question(population, (Key("could_not_tell", on_visit=True),), (Measure.SITES,))
    tables = {name: Question(population, (dimension.key,)) for name, dimension in by.items()}
    answers = answer(db, [of_whole, of_doubts, *tables.values(), *also])
    whole, doubtful = answers[of_whole][()], answers[of_doubts].get(("true",))
    return Breakdowns(
        whole,
        {name: rows_of(answers[question], whole, by[name]) for name, question in tables.items()},
        doubtful[Measure.SITES]["seen"] if doubtful else 0,
        answers,
    )


def rows_of(cells: Cells, whole: Cell, by: Dimension) -> list[Row]:
    """By the last of the cells' keys, the largest first.

    A row with no site is left out, unless the table is of what the list has.
    """
    measures = list(OF_SITES)
    if by.is_kept:
        measures.append(Measure.NAMES)
    elif by.among is Base.REGISTRATIONS:
        measures.append(Measure.REGISTRATIONS)
    rows = []
    for (*_, key), cell in cells.items():
        if any(cell[measure]["estimate"] for measure in measures):
            row: dict[str, Any] = {"key": key} | {measure.value: cell[measure] for measure in measures}
            if by.is_kept:
                row["without_site"] = with_share(_without_site(cell), _without_site(whole))
            rows.append(row)
    rows.sort(key=lambda row: (-row[by.among]["estimate"], -row["sites"]["estimate"], row["key"]))
    return cast(list[Row], rows)


def _without_site(cell: Cell) -> Estimate:
    names, sites = cell[Measure.NAMES], cell[Measure.SITES]
    low = max(0.0, names["low"] - sites["high"])
    return Estimate(
        seen=math.floor(low),
        estimate=names["estimate"] - sites["estimate"],
        low=low,
        high=names["high"] - sites["low"],
    )


def share_in(figure: Figure) -> Share:
    """A figure's share alone, as a chart or a cell takes it. That of a whole of nothing is 0."""
    return Share(
        estimate=figure["share"] or 0.0, low=figure["share_low"] or 0.0, high=figure["share_high"] or 0.0
    )


def hides_most(inconclusive_sites: int, counts: SiteCounts) -> bool:
    """Whether most sites showed no front page, so that an estimate of active sites would mislead."""
    return inconclusive_sites * 2 > counts["sites"]["seen"]


def asked_suffix(domain: str | None) -> str | None:
    """The clean name for what a user gave as `--domain`."""
    try:
        return None if domain is None else clean_suffix(domain)
    except InvalidName:
        raise InputError(f"--domain takes a suffix such as gov.uk, not {domain!r}") from None
