"""The explorer's own tables, and what it says of a list of sites. Each takes the record of its page."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from webcensus.estimators.measures import Measure
from webcensus.present.blocks import (
    Block,
    BlockGroup,
    Cell,
    Counted,
    Interval,
    Paragraph,
    Rest,
    Style,
    TableBlock,
    TableColumn,
    amount,
    bounded_percentage,
    count,
    percentage,
    words,
)
from webcensus.present.figures import bounds, day, in_sentence, in_words, number, singular
from webcensus.present.headings import heading
from webcensus.present.sections.breakdowns import share
from webcensus.present.sections.trends import NO_COMPARISON, break_column

Record = Mapping[str, Any]

SURVEY = "survey"
"""The `column` of a cell that names a survey."""


def directory(record: Record) -> TableBlock:
    column = record["column"]
    columns = [
        TableColumn("key", heading(column)),
        TableColumn("sites", "Sites", amount),
        TableColumn("percent", "Share", share, of="sites"),
        TableColumn("active_sites", "Active sites", partial(amount, alone=record["blind"])),
    ]
    rows = [row | {"key": _key(column, row["key"], row["sites"]["share"])} for row in record["rows"]]
    whole = {name: record[name] for name in ("sites", "active_sites")}
    return TableBlock("directory", "", columns, rows, whole=whole, has_csv=False)


def _key(column: str, key: str, part: float | None) -> Cell:
    return words(key, column)._replace(bar=part)


def parts(members: Record, column: str, key: str) -> Block:
    """What the sites that have one value of a column are made of."""
    whole = members["figures"]["sites"]
    return BlockGroup([_parts(by, rows, (column, key), whole) for by, rows in members["parts"].items()])


def _parts(column: str, rows: Sequence[Record], within: tuple[str, str], whole: Interval) -> TableBlock:
    columns = [
        TableColumn("key", heading(column)),
        TableColumn("sites", "Sites"),
        TableColumn("percent", "Share", share, of="figure"),
    ]
    records, rest = [], None
    for row in rows:
        if row["key"] is None:
            rest = Rest("others", {"sites": count(row["estimate"]), "percent": percentage(row["share"])})
        else:
            counted = Counted(Measure.SITES, (within, (column, row["key"])))
            key = _key(column, row["key"], row["share"])._replace(counted=counted)
            records.append({"key": key, "sites": amount(row)._replace(counted=counted), "figure": row})
    title = f"By {in_sentence(heading(column))}"
    return TableBlock(
        f"by-{column}", title, columns, records, rest=rest, whole={"sites": whole}, has_csv=False
    )


def history(standings: Sequence[Record]) -> TableBlock:
    """A survey in which the group has no site is not linked."""
    most = max(standing["share"]["estimate"] for standing in standings) or 1
    records = []
    for standing in standings:
        survey = _survey(standing["survey"] if standing["sites"]["estimate"] else None, standing["date"])
        records.append({**standing, "key": survey._replace(bar=standing["share"]["estimate"] / most)})
    broken = {standing["date"] for standing in standings if standing["broken"]}
    columns = [
        TableColumn("date", "Survey", of="key"),
        TableColumn("sites", "Sites", amount),
        TableColumn("percent", "Share of all sites", bounded_percentage, of="share"),
        break_column(broken),
    ]
    return TableBlock(
        "over-time", "", columns, records, NO_COMPARISON if broken else "", rows_are_wholes=True
    )


def _survey(name: str | None, date: str) -> Cell:
    return words(date, SURVEY if name else None, label=day(date))._replace(text=name or date)


def archive(surveys: Sequence[Record]) -> TableBlock:
    columns = [
        TableColumn("date", "Report"),
        TableColumn("names", "Names", lambda names: Cell() if names is None else count(names)),
        TableColumn("sites", "Sites"),
        TableColumn("active_sites", "Active sites"),
        TableColumn("deep", "Deep web", lambda is_made: Cell("yes" if is_made else "no")),
    ]
    records = []
    for survey in surveys:
        name = _survey(survey["id"], survey["date"])
        if survey["id"] != survey["date"]:
            name = name._replace(remark=survey["id"])
        sites = active = Cell("being counted", figure={}, write_range=bounds)
        if survey["sites"]:
            sites, active = amount(survey["sites"]), amount(survey["active_sites"], alone=survey["blind"])
        records.append({**survey, "date": name, "sites": sites, "active_sites": active})
    note = "Each row has the figures of its own report, with its own audit. A report's trend judges all surveys alike."
    return TableBlock("surveys", "", columns, records, note, rows_are_wholes=True, has_csv=False)


def listed(total: int, measure: str) -> str:
    """How many names a list has, as in "3 content sites seen". Addresses are listed by their sites."""
    counted = Measure.SITES if Measure(measure).counting.per_address else Measure(measure)
    noun = in_sentence(counted.label)
    return f"{number(total)} {singular(noun) if total == 1 else noun}{'' if counted is Measure.NAMES else ' seen'}"


def why_listed(behind: Record, listed: int) -> Paragraph:
    """Why a figure is not the number of the names that are `listed` for it."""
    return Paragraph(" ".join(_reasons(behind, listed)), style=Style.NOTE, anchor="why")


def _reasons(behind: Record, listed: int) -> Iterator[str]:
    figure, measure = behind["figure"], Measure(behind["count"])
    yield f"The figure for {in_sentence(measure.label)} is {in_words(figure)}. This list has those that were seen."
    if measure.counting.is_distinct:
        yield "Copies count once: of the names that show one page on an address, one is counted and listed."
    elif measure.counting.per_domain:
        yield "A registered domain is counted and listed once, by the name that heads it."
    elif measure.counting.per_address:
        yield f"An address counts once, however many of these sites it has. They are on {number(figure['seen'])}."
    if behind["sampled"] and round(figure["estimate"]) != figure["seen"]:
        yield "Only a sample was visited, and the figure also counts what the other names are estimated to show."
    if behind["audited"] and listed not in (figure["seen"], round(figure["estimate"])):
        yield (
            "The audit corrects figures by the errors that its sample found, and so does a rendering. The list goes "
            "by the classifier and by the labels of templates."
        )
    if behind["has_opt_outs"] and listed < figure["seen"]:
        yield "Names that have opted out are counted, and never listed."
