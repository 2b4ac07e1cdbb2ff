"""The report's part on several surveys: figures over time."""

from collections.abc import Sequence

from webcensus.estimate.rows import Share
from webcensus.estimate.tally import UNKNOWN
from webcensus.present import table as cells
from webcensus.present.report.charts import Bar, Chart, lines
from webcensus.present.report.data import Point
from webcensus.present.table import Line, Table, bounded, exactly, plain, share_of, worded

LINES = 5


def charts(points: Sequence[Point]) -> list[Chart]:
    dates, breaks = [it["date"] for it in points], [it["date"] for it in points if it["differs"]]
    counts = {
        "Sites": [Bar(it["sites"], "") for it in points],
        "Active sites": [Bar(it["active_sites"], "", it["blind"]) for it in points],
        "Content sites": [Bar(it["content_sites"], "", it["blind"]) for it in points],
    }
    drawn = [lines("Sites over time", dates, counts, shares=False, breaks=breaks)]
    if shares := _shares(points, "vendor"):
        series = {key: [Bar(it, "") for it in values] for key, values in shares.items()}
        drawn.append(lines("Vendors' share of sites", dates, series, shares=True, breaks=breaks))
    return drawn


def tables(points: Sequence[Point]) -> list[Table]:
    key = worded("Survey", "date")
    counts = [
        Line(
            it["date"],
            [
                cells.count(it["names"]),
                cells.amount(it["sites"]),
                cells.amount(it["domains"]),
                cells.amount(it["active_sites"], alone=it["blind"]),
                cells.amount(it["content_sites"], alone=it["blind"]),
                cells.words(", ".join(it["differs"])),
            ],
        )
        for it in points
    ]
    columns = [plain("Names", "names"), bounded("Sites", "sites"), bounded("", "domains")]
    columns += [bounded("Active sites", "active_sites"), bounded("Content sites", "content_sites")]
    flag = worded("Changed method" if any(it["differs"] for it in points) else "", "changed_method")
    made = [Table("trend", "The surveys", key, [*columns, flag], counts)]
    for column, title in (("vendor", "Vendors' share of sites"), ("os", "Operating systems' share of sites")):
        if shares := _shares(points, column):
            rows = [
                Line(point["date"], [cells.bounded_portion(values[at]) for values in shares.values()])
                for at, point in enumerate(points)
            ]
            heads = [bounded(name, f"{name}_percent") for name in shares]
            made.append(Table(f"trend-{column}", title, key, heads, rows))
    return made


def _shares(points: Sequence[Point], column: str) -> dict[str, list[Share]]:
    """For those with the largest shares at any time, so that one that fell away still shows."""
    months = [
        {row["key"]: share_of(row["sites"], it["sites"]["estimate"]) for row in it["by"][column]}
        for it in points
    ]
    series = {
        key: [month.get(key, exactly(0)) for month in months]
        for month in months
        for key in month
        if key != UNKNOWN
    }
    ranked = sorted(series, key=lambda key: (-max(it["estimate"] for it in series[key]), key))
    return {key: series[key] for key in ranked[:LINES]}
