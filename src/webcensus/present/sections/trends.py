"""Figures over several surveys. No line is drawn across a change in how a fact was read."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from webcensus.estimators.dimensions import OTHERS, UNKNOWN
from webcensus.estimators.intervals import share_in
from webcensus.estimators.measures import Measure
from webcensus.present.blocks import (
    Block,
    BlockGroup,
    Cell,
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
from webcensus.present.figures import day, in_sentence, quantity
from webcensus.present.headings import base_of, heading, label
from webcensus.present.report.data import USE, Point, ReportData
from webcensus.present.sections.breakdowns import file_name
from webcensus.present.sections.overview import key_figures
from webcensus.results import Summary

Series = Mapping[str, Sequence[Interval]]
"""The shares of each value of a column, one for each survey."""

LINES = 5
_TITLES = {
    USE: "Share of registered domains by use",
    "vendor": "Share of sites by server software",
}
_BROKEN = "rules changed"
NO_COMPARISON = (
    f"The trend is broken where it says “{_BROKEN}”: that survey measured this in another way than the one before, "
    "so the step to it is no change of the web."
)


def blocks(data: ReportData, summary: Summary, columns: Sequence[str]) -> Iterator[Block]:
    """`summary` is that of the last survey, here and below."""
    points = data.points
    if len(points) < 2:
        return
    if data.has_audits:
        yield Paragraph(_whose_audit(summary), style=Style.NOTE, anchor="trend-audit")
    for sentence in data.set_aside:
        yield Paragraph(sentence, style=Style.NOTE, anchor="trend-rendering")
    for point in points:
        if point["differs"]:
            yield Paragraph(
                f"The survey of {day(point['date'])} differs from the one before in: {', '.join(point['differs'])}. "
                "A step at that dashed line may come from this, and not from the web. A line stops where the "
                "rules for its figure changed.",
                style=Style.NOTICE,
            )
    counts = _counts(points)
    charts = [_counts_chart(points, counts)]
    uses = _uses(points)
    if not any(point["blind"] for point in points):
        charts.append(_shares_chart(USE, points, uses))
    charts.append(_shares_chart("vendor", points, _shares(points, "vendor", Measure.SITES)))
    yield BlockGroup([chart for chart in charts if chart.series])
    yield counts
    yield _shares_table(USE, _TITLES[USE], points, uses)
    yield from tables(points, summary, columns)


def _whose_audit(summary: Summary) -> str:
    which = "The newest survey has no audit, so those of earlier surveys are set aside here"
    if summary["category_audit"]:
        which = f"The audit of {day(summary['date'])} is applied to every survey here, and no other is"
    return (
        f"In an audit, a person corrects what our program made of some pages. {which}, so that an audit is not taken "
        "for a change. An earlier survey's own report may give other figures."
    )


def tables(points: Sequence[Point], summary: Summary, columns: Sequence[str]) -> Iterator[TableBlock]:
    for column in columns:
        recorded = [point for point in points if column in point["by"]]
        base = base_of(summary, column)
        if len(recorded) > 1 and set(shares := _shares(recorded, column, base)) - {UNKNOWN}:
            name = in_sentence(heading(column, summary["headings"]))
            title = _TITLES.get(column, f"Share of {base.label.lower()} by {name}")
            yield _shares_table(column, title, recorded, shares)


def _counts(points: Sequence[Point]) -> TableBlock:
    is_broken = any(Measure.CONTENT_SITES in point["broken"] for point in points)
    columns = [
        TableColumn("date", "Survey", survey_day),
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
        TableColumn(
            "could_not_tell",
            "Names we could not tell" if any(point["could_not_tell"] for point in points) else None,
            count,
        ),
        _break(points, Measure.CONTENT_SITES),
    ]
    records = []
    for point in points:
        figures = key_figures(point, bounds_alone=point["blind"])
        records.append({**point, **{measure: figure.cell for measure, figure in figures.items()}})
    note = f"{NO_COMPARISON} That holds for content sites alone." if is_broken else ""
    return TableBlock("trend", "The surveys", columns, records, note, rows_are_wholes=True)


def _break(points: Sequence[Point], column: str) -> TableColumn:
    """A fact may be new in the first of the `points`, which breaks nothing."""
    return break_column({point["date"] for point in points[1:] if column in point["broken"]})


def break_column(dates: Collection[str]) -> TableColumn:
    """It marks the records whose `date` is among these."""
    return TableColumn(
        "broken",
        "Break" if dates else None,
        lambda date: words(_BROKEN if date in dates else None),
        of="date",
    )


def _shares_table(column: str, title: str, points: Sequence[Point], shares: Series) -> TableBlock:
    """The CSV has a column for every value."""
    shown = list(shares) if column == USE else [*_leading(shares), OTHERS, UNKNOWN]
    marks = _break(points, column)
    columns = [
        TableColumn("date", "Survey", survey_day),
        *(
            TableColumn(f"{key}_percent", label(column, key) if key in shown else None, bounded_percentage)
            for key in shares
        ),
        marks,
    ]
    records = [
        {
            "date": point["date"],
            **{f"{key}_percent": series[place] for key, series in shares.items()},
        }
        for place, point in enumerate(points)
    ]
    name = USE if column == USE else file_name(column)
    return TableBlock(f"trend-{name}", title, columns, records, notes(marks, len(shares.keys() - shown)))


def notes(marks: TableColumn, not_shown: int) -> str:
    texts = [NO_COMPARISON] if marks.heading else []
    if not_shown:
        texts.append(f"The CSV has {quantity(not_shown, 'other value')} too.")
    return " ".join(texts)


def survey_day(date: str) -> Cell:
    return words(date, label=day(date))


def _counts_chart(points: Sequence[Point], table: TableBlock) -> LineChart:
    figures: Sequence[Mapping[str, Any]] = points
    series = {}
    for measure in (Measure.SITES, Measure.ACTIVE_SITES, Measure.CONTENT_SITES):
        series[measure.label] = [
            Mark(
                point[measure],
                alone=point["blind"] and measure.counting.is_distinct,
                starts_anew=measure in point["broken"],
            )
            for point in figures
        ]
    return LineChart("Sites over time", _dates(points), series, steps(points), range=table.range)


def _shares_chart(column: str, points: Sequence[Point], shares: Series) -> LineChart:
    series = {
        label(column, key): [
            Mark(share, starts_anew=column in point["broken"])
            for point, share in zip(points, shares[key], strict=True)
        ]
        for key in _leading(shares)
    }
    shown = _shares_table(column, "", points, shares).range
    return LineChart(_TITLES[column], _dates(points), series, steps(points), of_shares=True, range=shown)


def _dates(points: Sequence[Point]) -> list[str]:
    return [point["date"] for point in points]


def steps(points: Sequence[Point]) -> list[str]:
    return [point["date"] for point in points if point["differs"]]


def _uses(points: Sequence[Point]) -> Series:
    """Those of the last survey, and then any that only an earlier one has."""
    uses = dict.fromkeys(use for point in reversed(points) for use in point["uses"])
    return {use: [point["uses"].get(use, exactly(0)) for point in points] for use in uses}


def _shares(points: Sequence[Point], column: str, base: str) -> Series:
    """In order of the largest share at any time, so that a value that fell away still shows. The unknown is last."""
    series: dict[str, list[Interval]] = {}
    for place, point in enumerate(points):
        rows: Sequence[Mapping[str, Any]] = point["by"][column]
        for row in rows:
            if row[base]["estimate"]:
                shares = series.setdefault(row["key"], [exactly(0)] * len(points))
                shares[place] = share_in(row[base])
    largest = {key: max(share["estimate"] for share in shares) for key, shares in series.items()}
    ranked = sorted(series, key=lambda key: (key == UNKNOWN, key == OTHERS, -largest[key], key))
    return {key: series[key] for key in ranked}


def _leading(shares: Series) -> list[str]:
    return [key for key in shares if key not in (UNKNOWN, OTHERS)][:LINES]
