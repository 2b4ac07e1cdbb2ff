"""The report's breakdowns: their labels, their files' names and their charts, and the list of sites."""

import re
from collections.abc import Sequence
from dataclasses import replace

from webcensus.estimate.dimensions import OTHERS, STANDARD_COLUMNS
from webcensus.estimate.rows import Share
from webcensus.estimate.summary import is_mostly_inconclusive
from webcensus.names.clean import readable
from webcensus.present.figures import number, percent
from webcensus.present.headings import heading, headings_of, in_sentence, label
from webcensus.present.report.charts import Bar, Chart, bars
from webcensus.present.table import Line, Table, share_of, words
from webcensus.present.tables.breakdowns import breakdown
from webcensus.results import Summary

TABLE_ROWS, CHART_ROWS = 12, 7


def table(summary: Summary, column: str, kept: Sequence[str] = (), smallest_group: int = 1) -> Table:
    """`kept` are the columns that came with the list."""
    made = breakdown(
        summary,
        column,
        "report",
        TABLE_ROWS * (4 if column in kept else 2 if column in summary["overlapping"] else 1),
    )
    lines = [line._replace(label=label(column, line.key)) for line in made.lines]
    folded = column in kept and any(line.key == OTHERS for line in lines)
    note = f"Values that fewer than {smallest_group} registered domains have stand together as “{OTHERS}”."
    return replace(made, name=file_name(column, kept), lines=lines, note=note if folded else made.note)


def file_name(column: str, kept: Sequence[str] = ()) -> str:
    """A column's title may be a stranger's text: only its plain letters go into the name of a file."""
    if column in kept:
        return "-".join(["kept", str(kept.index(column) + 1), *re.findall(r"[a-z0-9]+", column.lower()[:40])])
    # The prefix keeps a fact such as `domains` from taking the place of another table.
    return column if column in STANDARD_COLUMNS else "fact-" + re.sub(r"\W", "-", column)


def chart(summary: Summary, column: str) -> Chart:
    """Shares by sites beside shares by active sites."""

    def bar(figure: Share, whole: Share) -> Bar:
        share = share_of(figure, whole["estimate"])
        return Bar(share, percent(share["estimate"]))

    both = not is_mostly_inconclusive(summary) and summary["active_sites"]["estimate"] > 0
    rows = [
        (
            label(column, row["key"]),
            [bar(row["sites"], summary["sites"]), bar(row["active_sites"], summary["active_sites"])][
                : 1 + both
            ],
        )
        for row in summary["by"][column][:CHART_ROWS]
    ]
    name = heading(column, headings_of(summary), "report")
    title = f"Share{'' if both else ' of sites'} by {in_sentence(name)}"
    return bars(title, rows, shares=True, series=["Sites", "Active sites"][: 1 + both])


def sites_table(sites: Sequence[Sequence[str | None]]) -> Table:
    columns = {"title": "Title", "category": "Category", "vendor": "Vendor", "network": ""}
    lines = [
        Line(host or "", dict(zip(columns, map(words, rest), strict=True)), label=readable(host or ""))
        for host, *rest in sites
    ]
    note = (
        f"Visited sites in alphabetical order, those with content first. The CSV has {number(len(lines))}; "
        "webcensus query gives them all."
    )
    return Table("sites", "Sites that answered", columns, lines, "host", "Site", note, 25, links="host")
