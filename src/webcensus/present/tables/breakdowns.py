"""Sites by the values of one column: a vendor, a hoster, a fact or a kept column."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from webcensus.present.figures import number
from webcensus.present.headings import Medium, heading, headings_of, in_sentence
from webcensus.present.table import Cell, Line, Table, amount, bounded_portion, count, portion
from webcensus.present.tables.counts import MEASURES, bounds_alone

if TYPE_CHECKING:
    from webcensus.results import Summary


def is_known(summary: "Summary", column: str) -> bool:
    return any(row["key"] != "unknown" for row in summary["by"][column])


def breakdown(summary: "Summary", column: str, medium: Medium, most: int | None = None) -> Table:
    """It shows the `most` largest rows, and one line for the others."""
    rows: Sequence[Mapping[str, Any]] = summary["by"][column]
    totals: Mapping[str, Any] = summary
    alone = bounds_alone(summary)
    estimated = ("sites", "domains") if alone else tuple(MEASURES)
    wholes = {it: totals[it]["estimate"] if it in estimated else 0 for it in MEASURES}

    def shares(sums: Mapping[str, float]) -> dict[str, Cell]:
        return {f"{it}_percent": portion(sums[it], whole) for it, whole in wholes.items()}

    def line(row: Mapping[str, Any]) -> Line:
        cells = {it: amount(row[it], alone=it not in estimated) for it in MEASURES}
        if "active_share" in row:
            cells["active_share"] = bounded_portion(row["active_share"], decimals=0)
        return Line(row["key"], cells | shares({it: row[it]["estimate"] for it in MEASURES}))

    rest = None
    if most and len(others := rows[most:]) > 1:  # a line for one other would hide a name and save no room
        # Estimates add up over rows, and bounds do not.
        sums = {it: sum(row[it]["estimate"] for row in others) for it in MEASURES}
        cells = {it: count(sums[it]) for it in estimated} | shares(sums)
        rest = Line(f"{number(len(others))} others", {} if column in summary["overlapping"] else cells)
    # A redirect or an error is never an active site, so a page gives these two tables in sites alone.
    narrow = column in ("category", "redirect")
    columns = {
        "sites": "Sites",
        "sites_percent": "Share",
        "active_sites": "" if narrow else "Active sites",
        "active_sites_percent": "" if narrow or alone else "Share",
        "domains": "",
        "content_sites": "",
    }
    name = heading(column, headings_of(summary), medium)
    title = f"{'Redirects' if column == 'redirect' else 'Sites'} by {in_sentence(name)}"
    shown = most if rest else None
    lines = [line(row) for row in (rows if medium == "report" else rows[:shown])]  # its CSV has them all
    links = None if column == "redirect" else column
    omitted = len(rows) - len(lines)
    return Table(
        column, title, columns, lines, column, name, shown=shown, omitted=omitted, rest=rest, links=links
    )
