"""The tables of single addresses. An address's active sites never stand without bounds."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from webcensus.present.figures import number
from webcensus.present.table import Cell, Line, Table, amount, count, words
from webcensus.present.tables.counts import bounds_alone

if TYPE_CHECKING:
    from webcensus.results import Summary

_table = partial(Table, key="ip", heading="Address", links="ip")


def largest(summary: "Summary", by: Literal["names", "active_sites"]) -> Table:
    tops = summary["addresses_with_most_names" if by == "names" else "addresses_with_most_active_sites"]
    lines = [
        Line(
            top["ip"],
            {
                "network": words(top["network"]),
                "country": words(top["country"]),
                "names": count(top["names"]),
                "active_sites": amount(top["active_sites"], alone=bounds_alone(summary)),
            },
        )
        for top in tops
    ]
    columns = {"network": "Hoster", "country": "", "names": "Names", "active_sites": "Active sites"}
    name = "addresses" if by == "names" else "addresses-active"
    return _table(name, f"Addresses with the most {columns[by].lower()}", columns, lines)


def widest(summary: "Summary") -> Table:
    def line(it: Mapping[str, Any]) -> Line:
        active = amount(
            {"estimate": it["estimate"], "low": it["floor"], "high": it["ceiling"]},
            alone=bounds_alone(summary),
        )
        drawn = Cell(f"{number(it['sampled_families'])} of {number(it['families'])}")
        counts = {field: count(it[field]) for field in ("names", "sampled_families", "families")}
        return Line(it["ip"], counts | {"drawn": drawn, "active_sites": active})

    columns = {"names": "Names", "drawn": "Families drawn", "sampled_families": "", "families": ""}
    return _table(
        "addresses-wide",
        "Addresses that widen the bounds most",
        columns | {"active_sites": "Active sites"},
        [line(it) for it in summary["wide_addresses"]],
        note="Only a sample of their names was visited. A higher --max-per-address, or --method census, "
        "narrows the bounds.",
    )
