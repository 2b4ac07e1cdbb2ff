"""A publisher's own tables, each with its chart and its trend."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from webcensus.estimators.cross_tables import DATE
from webcensus.estimators.dimensions import OTHERS, UNKNOWN
from webcensus.present.blocks import (
    BarChart,
    Block,
    BlockGroup,
    LineChart,
    Mark,
    Paragraph,
    Section,
    Style,
    TableBlock,
    TableColumn,
    Tagged,
    amount,
)
from webcensus.present.figures import day
from webcensus.present.headings import heading, in_plain_words
from webcensus.present.report.data import ReportData
from webcensus.present.report.own_tables import OwnFigures
from webcensus.present.sections import breakdowns, trends

_ROWS = 48
_JOINED_TODAY = "Every month is matched with today's file, so earlier months lack what has since left it."


def sections(data: ReportData, smallest_group: int) -> Iterator[Section]:
    for place, found in enumerate(data.own, 1):
        if isinstance(found, OwnFigures):
            name = breakdowns.numbered_name("own", place, found.asked.title)
            yield Section(f"own-{place}", found.asked.title, _blocks(data, found, name, smallest_group))


def _blocks(data: ReportData, found: OwnFigures, name: str, smallest_group: int) -> Iterator[Block]:
    asked = found.asked
    if found.date != data.summary["date"]:
        text = f"These figures are from {day(found.date)}, the latest survey that has them."
        yield Paragraph(text, style=Style.NOTICE)
    if asked.where:
        yield Paragraph(
            "This counts only the names that meet the condition ",
            Tagged("code", " AND ".join(asked.where)),
            ".",
        )
    columns = [column or title for title, column in found.by]
    headings = {}
    for column, (title, _) in zip(columns, found.by, strict=True):
        is_ours = column == title.lower() and column not in found.kept
        text = in_plain_words(heading(column, data.summary["headings"])) if is_ours else title
        headings[column] = text[:1].upper() + text[1:].replace("_", " ")

    def records(rows: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        return breakdowns.records_of(rows, [title for title, _ in found.by], UNKNOWN)

    factor, summed = breakdowns.scale_for([*found.rows, *found.trend], asked.sum)
    rows = records([breakdowns.times(row, factor) for row in found.rows])
    whole = found.whole and breakdowns.times(found.whole, factor)
    charts: list[Block] = []
    tables: list[Block] = []
    for block in breakdowns.crossed(rows, columns, asked.count, headings, _ROWS, whole, summed):
        if isinstance(block, BarChart):
            charts += [block._replace(title=f"{block.title} on {day(found.date)}")] if columns else []
        elif isinstance(block, TableBlock):
            notes = [block.note]
            if smallest_group > 1 and any(OTHERS in row["keys"] for row in rows):
                notes.append(breakdowns.small_groups(smallest_group))
            shown = [
                column._replace(heading=None) if column.name == "seen" else column for column in block.columns
            ]
            title = block.title or asked.title
            tables.append(replace(block, name=name, title=title, columns=shown, note=" ".join(notes).strip()))
        else:
            yield block
    if found.trend:
        what = breakdowns.counted_as(asked.count, summed)
        over_time = records([breakdowns.times(row, factor) for row in found.trend])
        chart, table = _trend(data, found, over_time, columns, what)
        charts += [chart] if chart.series else []
        if asked.join:
            table = replace(table, note=f"{table.note} {_JOINED_TODAY}".strip())
        tables.append(replace(table, name=f"trend-{name}"))
    yield BlockGroup(charts)
    yield from tables


def _trend(
    data: ReportData, found: OwnFigures, rows: Sequence[Mapping[str, Any]], by: Sequence[str], what: str
) -> tuple[LineChart, TableBlock]:
    """The page has the largest rows, and the CSV all of them with their shares."""
    series: dict[tuple[str, ...], list[Mapping[str, Any]]] = {}
    for row in rows:
        series.setdefault(tuple(row["keys"]), []).append(row["count"])
    ranked = sorted(series, key=lambda keys: -max(figure["estimate"] for figure in series[keys]))
    named = [keys for keys in ranked if not {UNKNOWN, OTHERS} & {*keys}]
    leading = (named or ranked)[: trends.LINES]
    names = breakdowns.row_labels(by, series)
    dates = [figure[DATE] for figure in series[ranked[0]]]
    marks = trends.break_column(found.breaks)
    columns = [TableColumn("date", "Survey", trends.survey_day)]
    for place, keys in enumerate(ranked):
        name, shown = " / ".join(keys) or "all", names[keys] or what if keys in leading else None
        columns.append(TableColumn(name, shown, amount, f"row {place}", what.lower()))
        columns.append(TableColumn(f"{name}_percent", None, breakdowns.share_of_row, f"share {place}"))
    records = []
    for month, date in enumerate(dates):
        record: dict[str, Any] = {"date": date}
        for place, keys in enumerate(ranked):
            record[f"row {place}"] = series[keys][month]
            [record[f"share {place}"]] = breakdowns.records_of([series[keys][month]], [], UNKNOWN)
        records.append(record)
    note = trends.notes(marks, len(ranked) - len(leading))
    table = TableBlock("", f"{what} over time", [*columns, marks], records, note)
    lines = {
        names[keys] or what: [
            Mark(figure, alone=figure.get("rough", False), starts_anew=figure[DATE] in found.breaks)
            for figure in series[keys]
        ]
        for keys in leading
    }
    steps = [*found.breaks, *trends.steps(data.points)]
    return LineChart(table.title, dates, lines, steps, range=table.range), table
