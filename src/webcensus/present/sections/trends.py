"""Figures over several surveys. `summary` is that of the last."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from webcensus.estimate.dimensions import UNKNOWN
from webcensus.estimate.intervals import share_in
from webcensus.present.blocks import (
    Block,
    BlockGroup,
    Interval,
    LineChart,
    Mark,
    Paragraph,
    Style,
    TableBlock,
    TableColumn,
    bounded_percentage,
    count,
    exactly,
    words,
)
from webcensus.present.figures import day, in_sentence
from webcensus.present.headings import base_of, heading, label
from webcensus.present.report.data import Point
from webcensus.present.sections.breakdowns import file_name
from webcensus.present.sections.overview import key_figures
from webcensus.results import Summary

_LINES = 5
_TREND_TITLES = {
    "use": "Share of registered domains by use",
    "vendor": "Vendors' share of sites",
    "os": "Operating systems' share of sites",
}


def blocks(points: Sequence[Point], summary: Summary, columns: Sequence[str]) -> Iterator[Block]:
    if len(points) < 2:
        return
    for point in points:
        if point["differs"]:
            yield Paragraph(
                f"The survey of {day(point['date'])} differs from the one before in: {', '.join(point['differs'])}. "
                "A step at that dashed line may come from this, and not from the web.",
                style=Style.NOTICE,
            )
    yield BlockGroup(list(_trend_charts(points)))
    yield _counts_trend(points)
    yield _shares_trend("use", _TREND_TITLES["use"], points, _uses(points))
    yield from tables(points, summary, columns)


def tables(points: Sequence[Point], summary: Summary, columns: Sequence[str]) -> Iterator[TableBlock]:
    for column in columns:
        recorded = [point for point in points if column in point["by"]]
        base = base_of(summary, column)
        if len(recorded) > 1 and (shares := _leading_shares(recorded, column, base)):
            name = in_sentence(heading(column, summary["headings"]))
            title = _TREND_TITLES.get(column, f"Share of {base.label.lower()} by {name}")
            yield _shares_trend(file_name(column), title, recorded, shares, column)


def _trend_charts(points: Sequence[Point]) -> Iterator[LineChart]:
    dates = [point["date"] for point in points]
    breaks = [point["date"] for point in points if point["differs"]]
    counts = {
        "Sites": [Mark(point["sites"]) for point in points],
        "Active sites": [Mark(point["active_sites"], alone=point["blind"]) for point in points],
        "Content sites": [Mark(point["content_sites"], alone=point["blind"]) for point in points],
    }
    yield LineChart("Sites over time", dates, counts, breaks)
    uses = {} if any(point["blind"] for point in points) else _uses(points)
    for column, shares in (("use", uses), ("vendor", _leading_shares(points, "vendor", "sites"))):
        if series := {label(column, key): list(map(Mark, shares[key])) for key in list(shares)[:_LINES]}:
            yield LineChart(_TREND_TITLES[column], dates, series, breaks, of_shares=True)


def _counts_trend(points: Sequence[Point]) -> TableBlock:
    columns = [
        TableColumn("date", "Survey", words),
        TableColumn("names", "Names", count),
        TableColumn("sites", "Sites"),
        TableColumn("domains", None),
        TableColumn("active_sites", "Active sites"),
        TableColumn("content_sites", "Content sites"),
        TableColumn(
            "changed_method",
            "Changed method" if any(point["differs"] for point in points) else None,
            lambda differs: words(", ".join(differs)),
            of="differs",
        ),
    ]
    records = []
    for point in points:
        figures = key_figures(point, bounds_alone=point["blind"])
        records.append({**point, **{measure: figure.cell for measure, figure in figures.items()}})
    return TableBlock("trend", "The surveys", columns, records)


def _shares_trend(
    name: str,
    title: str,
    points: Sequence[Point],
    shares: Mapping[str, Sequence[Interval]],
    column: str | None = None,
) -> TableBlock:
    columns = [TableColumn(f"{key}_percent", label(column, key), bounded_percentage) for key in shares]
    records = [
        {"date": point["date"], **{f"{key}_percent": series[place] for key, series in shares.items()}}
        for place, point in enumerate(points)
    ]
    return TableBlock(f"trend-{name}", title, [TableColumn("date", "Survey", words), *columns], records)


def _uses(points: Sequence[Point]) -> dict[str, list[Interval]]:
    return {use: [point["uses"].get(use, exactly(0)) for point in points] for use in points[-1]["uses"]}


def _leading_shares(points: Sequence[Point], column: str, base: str) -> dict[str, list[Interval]]:
    """Of the values with the largest shares at any time, so that one that fell away still shows."""
    series: dict[str, list[Interval]] = {}
    for place, point in enumerate(points):
        rows: Sequence[Mapping[str, Any]] = point["by"][column]
        for row in rows:
            if row["key"] != UNKNOWN and row[base]["estimate"]:
                shares = series.setdefault(row["key"], [exactly(0)] * len(points))
                shares[place] = share_in(row[base])
    ranked = sorted(series, key=lambda key: (-max(share["estimate"] for share in series[key]), key))
    return {key: series[key] for key in ranked[:_LINES]}
