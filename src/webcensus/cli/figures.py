"""A summary as text for people."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.text import Text

from webcensus.cli.terminal import printable

if TYPE_CHECKING:
    from webcensus.report.summary import Row, Summary
    from webcensus.stats.estimate import Estimate

TOP_VENDORS = 10
_GAP = "  "
_NARROWEST_KEY = 16


def print_summary(summary: "Summary", console: Console, *, by: Sequence[str] = ()) -> None:
    """Print the headline figures, then the tables named in `by`, or else the top vendors and categories."""
    page = _Page(console)
    _headline(page, summary)
    wanted = {column.casefold() for column in by}
    if by:
        for column, rows in summary["by"].items():
            if column.casefold() in wanted:
                _full_table(page, summary, column, rows)
    else:
        _shares(page, summary, "vendor", TOP_VENDORS)
        _shares(page, summary, "category", len(summary["by"]["category"]))
    _untold(page, summary)
    _wide_addresses(page, summary)


class _Page:
    """Prints paragraphs and tables as plain text, in which no markup takes effect.

    Rich's own tables shorten cells to fit. A figure must never be cut, so here only the first column yields.
    """

    def __init__(self, console: Console) -> None:
        self._console = console

    def gap(self) -> None:
        self._console.print()

    def say(self, words: str, style: str = "") -> None:
        for line in Text(printable(words)).wrap(self._console, self._console.width):
            self._line(line.plain, style)

    def table(self, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        cells = [[printable(cell) for cell in row] for row in (header, *rows)]
        key_width, *widths = (max(map(cell_len, column)) for column in zip(*cells, strict=True))
        room = self._console.width - sum(width + len(_GAP) for width in widths)
        key_width = min(key_width, max(room, _NARROWEST_KEY))
        head, *body = ("\n".join(_lines(row, key_width, widths)) for row in cells)
        self.gap()
        self._line(head, "bold")
        self._line("\n".join(body))

    def _line(self, line: str, style: str = "") -> None:
        self._console.print(Text(line.rstrip(), style=style), soft_wrap=True)


def _lines(row: Sequence[str], key_width: int, widths: Sequence[int]) -> Iterator[str]:
    """A row of a table. A long key runs on in the lines below."""
    first, *rest = chop_cells(row[0], key_width) or [""]
    figures = (cell.rjust(width) for cell, width in zip(row[1:], widths, strict=True))
    yield _GAP.join([first + " " * (key_width - cell_len(first)), *figures]).rstrip()
    yield from rest


def _headline(page: _Page, summary: "Summary") -> None:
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
    blind = _mostly_untold(summary)
    lines = [
        ("Sites", summary["sites"], False),
        ("Domains", summary["domains"], False),
        ("Active sites", summary["active_sites"], blind),
        ("Content sites", summary["content_sites"], blind),
    ]
    page.table(
        ["", "Estimate", "Bounds", "Seen"],
        [
            [label, "" if hide else _number(figure["estimate"]), _bounds(figure), _number(figure["seen"])]
            for label, figure, hide in lines
        ],
    )
    if blind:
        page.gap()
        page.say("Most sites showed no front page, so active and content sites have bounds alone.")


def _shares(page: _Page, summary: "Summary", column: str, most: int) -> None:
    rows = summary["by"][column]
    if not rows:
        return
    blind = _mostly_untold(summary)

    def cells(label: str, part: Sequence["Row"]) -> list[str]:
        sites = _amount([row["sites"] for row in part], summary["sites"])
        domains = _amount([row["domains"] for row in part], summary["domains"])
        if not blind:
            active = _amount([row["active_sites"] for row in part], summary["active_sites"])
            return [label, *sites, *domains, *active]
        # Bounds do not add up over rows.
        return [label, *sites, *domains, _bounds(part[0]["active_sites"]) if len(part) == 1 else ""]

    body = [cells(row["key"], [row]) for row in rows[:most]]
    if rest := rows[most:]:
        body.append(cells(rest[0]["key"] if len(rest) == 1 else f"{len(rest):,} others", rest))
    header = [column.capitalize(), "Sites", "Share", "Domains", "Share", "Active sites"]
    page.table(header if blind else [*header, "Share"], body)


def _full_table(page: _Page, summary: "Summary", column: str, rows: Sequence["Row"]) -> None:
    """Every row, with bounds: a single hoster's estimate can be far off, and must not stand without them."""
    if not rows:
        page.gap()
        page.say(f"There are no sites to show by {column}.")
        return
    blind = _mostly_untold(summary)
    body = []
    for row in rows:
        sites, domains, active = row["sites"], row["domains"], row["active_sites"]
        body.append(
            [
                row["key"],
                *_amount([sites], summary["sites"]),
                _number(domains["estimate"]),
                _bounds(active) if blind else _number(active["estimate"]),
            ]
        )
        spans = [_span(sites), "", _span(domains), "" if blind else _span(active)]
        if any(spans):
            body.append(["", *spans])
    page.table([column[:1].upper() + column[1:], "Sites", "Share", "Domains", "Active sites"], body)


def _untold(page: _Page, summary: "Summary") -> None:
    if not summary["could_not_tell"]:
        return
    reasons = [[reason, _number(names)] for reason, names in summary["could_not_tell_by_reason"].items()]
    if len(reasons) > 1:
        reasons.append(["in all", _number(summary["could_not_tell"])])
    page.table(["Could not tell", "Names"], reasons)
    page.say("These names are not counted as dead: they raise the upper bounds.")


def _wide_addresses(page: _Page, summary: "Summary") -> None:
    if not summary["wide_addresses"]:
        return
    page.table(
        ["Widest bounds", "Names", "Families drawn", "Active sites", "Bounds"],
        [
            [
                address["ip"],
                _number(address["names"]),
                f"{address['sampled_families']:,} of {address['families']:,}",
                "" if _mostly_untold(summary) else _number(address["estimate"]),
                _between(address["floor"], address["ceiling"]),
            ]
            for address in summary["wide_addresses"]
        ],
    )
    page.say(
        "Only a sample of the names on these addresses was visited. To narrow the bounds, raise "
        "--max-per-address, which draws up to a fifth of an address, or use --method census."
    )


def _mostly_untold(summary: "Summary") -> bool:
    return summary["could_not_tell_sites"] * 2 > summary["sites"]["seen"]


def _amount(parts: Sequence["Estimate"], whole: "Estimate") -> list[str]:
    """A figure and its share of the whole."""
    amount = sum(part["estimate"] for part in parts)
    return [_number(amount), f"{amount / whole['estimate']:.1%}" if whole["estimate"] else ""]


def _bounds(figure: "Estimate") -> str:
    return _between(figure["low"], figure["high"])


def _span(figure: "Estimate") -> str:
    """Bounds to set under an estimate; nothing where it is exact."""
    return "" if figure["low"] == figure["high"] else f"({_bounds(figure).replace(' to ', '-')})"


def _between(low: float, high: float) -> str:
    # Outward, so that rounding never narrows the bounds, but not for the noise in a sum of weights.
    return f"{math.floor(low + 1e-6):,} to {math.ceil(high - 1e-6):,}"


def _number(value: float) -> str:
    return f"{value:,.0f}"
