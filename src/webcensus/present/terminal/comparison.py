"""A comparison as text for people."""

import math
from collections.abc import Sequence

from rich.console import Console

from webcensus.estimate.compare.records import ChangeRow, Comparison, DeepChange, Movement, Swing, Switch
from webcensus.present.terminal.sheet import Sheet, number

_ROWS = 10
_TABLES = ("vendor", "os", "network", "country", "category", "suffix")


def print_comparison(found: Comparison, console: Console) -> None:
    sheet = Sheet(console)
    under = f", under {found['domain']}" if found["domain"] else ""
    sheet.say(f"From {found['old']['date']} to {found['new']['date']}{under}", "bold")
    # Among the figures, not on standard error: whoever is handed the one must get the other.
    for warning in found["warnings"]:
        sheet.say(f"Warning: {warning}", "bold yellow")
    sheet.gap()
    _totals(sheet, found)
    if swings := [each for each in found["swings"] if each["table"] in _TABLES]:
        sheet.gap()
        sheet.say("Large swings", "bold")
        doubted = {table for each in found["differences"] for table in each["tables"]}
        for swing in sorted(swings, key=lambda each: -abs(each["change"]))[:_ROWS]:
            [row] = (it for it in found["by"][swing["table"]] if it["key"] == swing["key"])
            sheet.say(_swing(swing, row) + (" (see the warning)" if swing["table"] in doubted else ""))
    for table in _TABLES:
        _rows(sheet, table, found["by"][table])
    _switches(sheet, "vendor", found["switches"]["vendor"])
    _switches(sheet, "network", found["switches"]["network"])
    if found["deep"]:
        _deep(sheet, found["deep"])
    sheet.gap()
    if _any_change(found):
        sheet.say("* marks news: the 95% interval excludes 0. Points are of the share of all sites.")
    else:
        sheet.say("No change.")


def _any_change(found: Comparison) -> bool:
    deep = found["deep"]
    return (
        any(_moved(row) for rows in found["by"].values() for row in rows)
        or any((*found["turnover"].values(), found["names"]["added"], found["names"]["removed"]))
        or bool(deep and any(each["change"] for each in (deep["sites"], deep["databases"], deep["forms"])))
    )


def _totals(sheet: Sheet, found: Comparison) -> None:
    names, sites, turnover, inconclusive = (
        found["names"],
        found["sites"],
        found["turnover"],
        found["could_not_tell"],
    )
    sheet.say(
        f"Names: {names['old']:,} to {names['new']:,}; {names['added']:,} added, {names['removed']:,} removed."
    )
    interval = "exact" if sites["low"] == sites["high"] else _interval(sites)
    sheet.say(
        f"Sites: {number(sites['old'])} to {number(sites['new'])}, {_marked(sites).strip()} ({interval}): "
        f"{_signed(sites['on_both_lists'])} on names of both lists, {_signed(sites['from_list'])} from the list."
    )
    sheet.say(
        f"{number(turnover['new'])} sites are new and {number(turnover['gone'])} gone. "
        f"{number(turnover['switched_vendor'])} switched vendor and {number(turnover['switched_network'])} network."
    )
    if inconclusive["old"] or inconclusive["new"]:
        sheet.say(
            f"Could not tell whether they are sites: {inconclusive['old']:,} names, then {inconclusive['new']:,}. "
            f"The {inconclusive['both']:,} of both surveys are taken as unchanged; the rest widen the intervals."
        )


def _swing(swing: Swing, row: ChangeRow) -> str:
    words = f"{swing['table']} {swing['key']} {_signed(swing['change'])}"
    if row["from_list"] / row["change"] >= 0.5:
        words += f" ({_signed(row['from_list'])} from the list)"
    if not swing["networks"]:
        return words
    first = swing["networks"][0]
    if first["share"] > 1:
        return f"{words}, with {_signed(first['change'])} at {first['network']}"
    return f"{words}, {first['share']:.0%} of it at {first['network']}"


def _moved(row: ChangeRow) -> bool:
    return bool(row["change"] or row["from_list"])


def _rows(sheet: Sheet, table: str, rows: Sequence[ChangeRow]) -> None:
    moved = sorted(filter(_moved, rows), key=lambda row: (not row["news"], -abs(row["change"])))
    if not moved:
        return
    exact = all(row["low"] == row["high"] for row in moved[:_ROWS])
    cells = [
        [
            row["key"],
            number(row["new"]),
            _marked(row),
            *([] if exact else [_interval(row)]),
            _signed(row["from_list"]),
            _marked(row["share"], decimals=2),
        ]
        for row in moved[:_ROWS]
    ]
    sheet.table([table, "sites", "change ", *([] if exact else ["interval"]), "from list", "points "], cells)
    _rest(sheet, len(moved))


def _switches(sheet: Sheet, table: str, rows: Sequence[Switch]) -> None:
    if rows:
        cells = [
            [f"{row['from']} -> {row['to']}", number(row["sites"]), f"{row['seen']:,}"]
            for row in rows[:_ROWS]
        ]
        sheet.table([f"switched {table}", "sites", "seen"], cells)
        _rest(sheet, len(rows))


def _deep(sheet: Sheet, deep: DeepChange) -> None:
    figures = {"sites": deep["sites"], "databases": deep["databases"], "forms": deep["forms"]}
    cells = [
        [name, number(it["old"]), number(it["new"]), _marked(it), _interval(it)]
        for name, it in figures.items()
    ]
    sheet.table(["deep web", "old", "new", "change ", "interval"], cells)
    if not deep["audited"]:
        sheet.say("These counts are the classifier's, unaudited.")


def _rest(sheet: Sheet, rows: int) -> None:
    if rows > _ROWS:
        sheet.say(f"and {rows - _ROWS:,} more in --json", "dim")


def _signed(value: float, decimals: int = 0) -> str:
    return f"{value:+,.{decimals}f}" if round(value, decimals) else f"{0:.{decimals}f}"


def _marked(moved: Movement, decimals: int = 0) -> str:
    return _signed(moved["change"], decimals) + ("*" if moved["news"] else " ")


def _interval(moved: Movement) -> str:
    """Rounded outward, but never to 0 where that lies outside."""
    low, high = math.floor(moved["low"]), math.ceil(moved["high"])
    return f"{_signed(low or moved['low'] > 0)} to {_signed(high or -(moved['high'] < 0))}"
