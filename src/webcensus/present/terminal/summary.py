"""A summary as text for people."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.console import Console

from webcensus.present.terminal import hosting
from webcensus.present.terminal.deep import print_deep
from webcensus.present.terminal.sheet import Sheet, between, bounds, number

if TYPE_CHECKING:
    from webcensus.estimate.intervals import Estimate
    from webcensus.estimate.rows import Row
    from webcensus.results import Summary

TOP_VENDORS = 8
TOP_ROWS = 5


def print_summary(summary: "Summary", console: Console, *, by: Sequence[str] = ()) -> None:
    """Print the headline figures, then the tables named in `by`, or else the tops of the main ones."""
    page = Sheet(console)
    _headline(page, summary)
    wanted = {column.casefold() for column in by}
    if by:
        for column, rows in summary["by"].items():
            if column.casefold() in wanted:
                _full_table(page, summary, column, rows)
        if "network" in wanted:
            hosting.networks_by_os(page, summary)
            hosting.addresses(page, summary, bounds_alone=_mostly_inconclusive(summary))
    else:
        _shares(page, summary, "vendor", TOP_VENDORS)
        _shares(page, summary, "os", TOP_ROWS)
        for column in ("network", "country"):
            hosting.top_places(page, summary, column, TOP_ROWS, bounds_alone=_mostly_inconclusive(summary))
        _shares(page, summary, "category", len(summary["by"]["category"]))
    _inconclusive(page, summary)
    _wide_addresses(page, summary)
    if summary["deep"] and not by:
        page.gap()
        print_deep(summary["deep"], console)


def _headline(page: Sheet, summary: "Summary") -> None:
    under = f", names under {summary['domain']}" if summary["domain"] else ""
    page.say(f"Survey of {summary['date']}{under}", "bold")
    invalid = f" Invalid lines in the list: {summary['invalid']:,}." if summary["invalid"] else ""
    page.say(
        f"Names: {summary['names']:,}. Resolved: {summary['resolved']:,}. "
        f"Addresses: {summary['addresses']:,}. Visited: {summary['visited']:,}.{invalid}"
    )
    if not summary["complete"]:
        page.say(
            "This survey is unfinished, so the estimates are low. Repeat its command to go on.", "yellow"
        )
    bounds_alone = _mostly_inconclusive(summary)
    lines = [
        ("Sites", summary["sites"], False),
        ("Domains", summary["domains"], False),
        ("Active sites", summary["active_sites"], bounds_alone),
        ("Content sites", summary["content_sites"], bounds_alone),
    ]
    page.table(
        ["", "Estimate", "Bounds", "Seen"],
        [
            [label, "" if hide else number(figure["estimate"]), bounds(figure), number(figure["seen"])]
            for label, figure, hide in lines
        ],
    )
    if bounds_alone:
        page.gap()
        page.say("Most sites showed no front page, so active and content sites have bounds alone.")


def _shares(page: Sheet, summary: "Summary", column: str, most: int) -> None:
    rows = summary["by"][column]
    if all(row["key"] == "unknown" for row in rows):
        return
    bounds_alone = _mostly_inconclusive(summary)

    def cells(label: str, part: Sequence["Row"]) -> list[str]:
        sites = _amount([row["sites"] for row in part], summary["sites"])
        domains = _amount([row["domains"] for row in part], summary["domains"])
        if not bounds_alone:
            active = _amount([row["active_sites"] for row in part], summary["active_sites"])
            return [label, *sites, *domains, *active]
        # Bounds do not add up over rows.
        return [label, *sites, *domains, bounds(part[0]["active_sites"]) if len(part) == 1 else ""]

    body = [cells(row["key"], [row]) for row in rows[:most]]
    if rest := rows[most:]:
        body.append(cells(rest[0]["key"] if len(rest) == 1 else f"{len(rest):,} others", rest))
    header = [_title(column), "Sites", "Share", "Domains", "Share", "Active sites"]
    page.table(header if bounds_alone else [*header, "Share"], body)


def _full_table(page: Sheet, summary: "Summary", column: str, rows: Sequence["Row"]) -> None:
    """Every row, with bounds: a single hoster's estimate can be far off, and must not stand without them."""
    if not rows:
        page.gap()
        page.say(f"There are no sites to show by {column}.")
        return
    bounds_alone = _mostly_inconclusive(summary)
    body = []
    for row in rows:
        sites, domains, active = row["sites"], row["domains"], row["active_sites"]
        cells = [
            row["key"],
            *_amount([sites], summary["sites"]),
            number(domains["estimate"]),
            bounds(active) if bounds_alone else number(active["estimate"]),
        ]
        spans = ["", _span(sites), "", _span(domains), "" if bounds_alone else _span(active)]
        if "active_share" in row and not bounds_alone:
            share = row["active_share"]
            cells.append(f"{share['estimate']:.0%}")
            spans.append("" if share["low"] == share["high"] else hosting.share_span(share))
        body += [cells, spans] if any(spans) else [cells]
    header = [_title(column), "Sites", "Share", "Domains", "Active sites", "Active"]
    page.table(header[: len(body[0])], body)


def _title(column: str) -> str:
    return "OS" if column == "os" else column[:1].upper() + column[1:]


def _inconclusive(page: Sheet, summary: "Summary") -> None:
    if not summary["could_not_tell"]:
        return
    reasons = [[reason, number(names)] for reason, names in summary["could_not_tell_by_reason"].items()]
    if len(reasons) > 1:
        reasons.append(["in all", number(summary["could_not_tell"])])
    page.table(["Could not tell", "Names"], reasons)
    page.say(
        f"They stand for {summary['could_not_tell_share']:.1%} of the list. They are not counted as dead: they "
        "raise the upper bounds."
    )
    for warning in summary["warnings"]:
        page.say(f"Warning: {warning}", "bold yellow")


def _wide_addresses(page: Sheet, summary: "Summary") -> None:
    if not summary["wide_addresses"]:
        return
    page.table(
        ["Widest bounds", "Names", "Families drawn", "Active sites", "Bounds"],
        [
            [
                address["ip"],
                number(address["names"]),
                f"{address['sampled_families']:,} of {address['families']:,}",
                "" if _mostly_inconclusive(summary) else number(address["estimate"]),
                between(address["floor"], address["ceiling"]),
            ]
            for address in summary["wide_addresses"]
        ],
    )
    page.say(
        "Only a sample of the names on these addresses was visited. To narrow the bounds, raise "
        "--max-per-address, which draws up to a fifth of an address, or use --method census."
    )


def _mostly_inconclusive(summary: "Summary") -> bool:
    from webcensus.estimate.summary import is_mostly_inconclusive

    return is_mostly_inconclusive(summary)


def _amount(parts: Sequence["Estimate"], whole: "Estimate") -> list[str]:
    """A figure and its share of the whole."""
    amount = sum(part["estimate"] for part in parts)
    return [number(amount), f"{amount / whole['estimate']:.1%}" if whole["estimate"] else ""]


def _span(figure: "Estimate") -> str:
    """Bounds to set under an estimate; nothing where it is exact."""
    return "" if figure["low"] == figure["high"] else f"({bounds(figure).replace(' to ', '-')})"
