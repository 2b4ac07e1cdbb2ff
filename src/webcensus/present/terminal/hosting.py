"""The tables that `summary --by network` adds: systems by network, and the addresses."""

from collections import Counter
from typing import TYPE_CHECKING

from webcensus.present.figures import number
from webcensus.present.table import Line
from webcensus.present.tables.addresses import largest
from webcensus.present.terminal.sheet import Sheet

if TYPE_CHECKING:
    from webcensus.results import Summary

ACTIVE_SITES = {"active_sites": "Active sites", "active_sites.bounds": "Bounds"}
_SYSTEM_COLUMNS = 4


def print_hosting(page: Sheet, summary: "Summary") -> None:
    _networks_by_os(page, summary)
    bands = [
        [band["key"], *map(number, (band["addresses"], band["sampled_addresses"], band["names"]))]
        for band in summary["addresses_by_active_sites"]
    ]
    page.table(["Active sites on an address", "Addresses", "Only sampled", "Names"], bands)
    columns = {"names": "Names"} | ACTIVE_SITES
    page.show("Most names", map(_with_network, largest(summary, "names").lines), columns)
    page.show("Most active sites", map(_with_network, largest(summary, "active_sites").lines), columns)


def _with_network(line: Line) -> Line:
    network = line.cells["network"].text
    return line._replace(key=f"{line.key} {network if network.startswith('AS') else ''}")


def _networks_by_os(page: Sheet, summary: "Summary") -> None:
    networks = {
        network["key"]: {row["key"]: row["sites"]["estimate"] for row in network["os"]}
        for network in summary["networks_by_os"]
    }
    totals: Counter[str] = Counter()
    for sites in networks.values():
        totals.update(sites)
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
