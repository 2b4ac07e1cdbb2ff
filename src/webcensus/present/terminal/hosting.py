"""Who hosts the sites, as text for people. A hoster's or an address's active sites never stand without bounds."""

import math
from collections import Counter
from typing import TYPE_CHECKING

from webcensus.present.terminal.sheet import Sheet, bounds, number

if TYPE_CHECKING:
    from webcensus.estimate.rows import Share
    from webcensus.results import Summary

_SYSTEM_COLUMNS = 4


def top_places(page: Sheet, summary: "Summary", column: str, most: int, *, bounds_alone: bool) -> None:
    """The largest networks or countries. Where we are `bounds_alone`, most sites showed no front page."""
    rows = summary["by"][column]
    if all(row["key"] == "unknown" for row in rows):
        return

    def sites(amount: float) -> list[str]:
        return [number(amount), f"{amount / summary['sites']['estimate']:.1%}"]

    body = [
        [
            row["key"],
            *sites(row["sites"]["estimate"]),
            bounds(row["active_sites"]),
            share_span(row["active_share"]).strip("()"),
        ]
        for row in rows[:most]
    ]
    if rest := rows[most:]:
        label = f"{len(rest):,} more: --by {column}"
        body.append([label, *sites(sum(row["sites"]["estimate"] for row in rest)), "", ""])
    width = 4 if bounds_alone else 5
    page.table(
        [column.capitalize(), "Sites", "Share", "Active sites", "Active"][:width],
        [row[:width] for row in body],
    )


def share_span(share: "Share") -> str:
    if share["low"] == share["high"]:
        return f"{share['low']:.0%}"
    return f"({math.floor(100 * share['low'] + 1e-6)}-{math.ceil(100 * share['high'] - 1e-6)}%)"


def networks_by_os(page: Sheet, summary: "Summary") -> None:
    networks = {
        network["key"]: {row["key"]: row["sites"]["estimate"] for row in network["os"]}
        for network in summary["networks_by_os"]
    }
    totals: Counter[str] = Counter()
    for sites in networks.values():
        totals.update(sites)
    if not totals:
        return
    shown = [system for system, _ in totals.most_common(_SYSTEM_COLUMNS)]
    folded = totals.keys() - shown
    columns = [(system, {system}) for system in shown] + [("the rest", folded)] * bool(folded)
    page.table(
        ["Sites by network and OS", *(title for title, _ in columns)],
        [
            [network, *(number(sum(sites.get(each, 0) for each in systems)) for _, systems in columns)]
            for network, sites in networks.items()
        ],
    )


def addresses(page: Sheet, summary: "Summary", *, bounds_alone: bool) -> None:
    if bands := summary["addresses_by_active_sites"]:
        page.table(
            ["Active sites on an address", "Addresses", "Only sampled", "Names"],
            [
                [band["key"], *map(number, (band["addresses"], band["sampled_addresses"], band["names"]))]
                for band in bands
            ],
        )
    for title, tops in (
        ("Most names", summary["addresses_with_most_names"]),
        ("Most active sites", summary["addresses_with_most_active_sites"]),
    ):
        if tops:
            page.table(
                [title, "Names", "Active sites", "Bounds"],
                [
                    [
                        f"{top['ip']} {top['network'] if top['network'] and top['network'].startswith('AS') else ''}",
                        number(top["names"]),
                        "" if bounds_alone else number(top["active_sites"]["estimate"]),
                        bounds(top["active_sites"]),
                    ]
                    for top in tops
                ],
            )
