"""A comparison as text for people."""

from collections.abc import Sequence

from rich.console import Console

from webcensus.estimate.compare.change import Comparison
from webcensus.present.figures import change_bounds, is_exact, number, signed
from webcensus.present.table import Table, change
from webcensus.present.tables import changes
from webcensus.present.terminal.sheet import Sheet, cell_text

_ROWS = 10
_CHANGE = {"change": "change ", "change.bounds": "interval"}  # the space stands over the mark of news


def print_comparison(found: Comparison, console: Console, *, by: Sequence[str] = ()) -> None:
    sheet = Sheet(console)
    under = f", under {found['domain']}" if found["domain"] else ""
    under += "".join(f", where {it}" for it in found["where"])
    sheet.say(f"From {found['old']['date']} to {found['new']['date']}{under}", "bold")
    # Among the figures, not on standard error: whoever is handed the one must get the other.
    for warning in found["warnings"]:
        sheet.say(f"Warning: {warning}", "bold yellow")
    sheet.gap()
    _totals(sheet, found)
    if swings := changes.swings(found, "terminal", _ROWS):
        sheet.gap()
        sheet.say("Large swings", "bold")
        for swing in swings:
            sheet.say(_swing(swing))
    for table in changes.gains_and_losses(found, "terminal", _ROWS, by):
        columns = {
            "new": table.columns["new"].lower(),
            **_CHANGE,
            "from_list": "from list",
            "points": "points ",
        }
        if not table.has_bounds("change"):
            del columns["change.bounds"]
        sheet.show(table.heading.lower(), table.visible, columns)
        causes = [f"{it.key} at {at}" for it in table.visible if (at := it.cell("cause").text)]
        if causes:
            sheet.say(f"Mostly: {'; '.join(causes)}.", "dim")
        _rest(sheet, table)
    shown = {f"switched-{it.casefold()}" for it in by}
    for table in (it for it in changes.switches(found) if not by or it.name in shown):
        lines = (it._replace(key=f"{it.key} -> {it.cells['to'].text}") for it in table.lines)
        sheet.show(
            table.name.replace("-", " "), lines, {"sites": table.columns["sites"].lower(), "seen": "seen"}
        )
        _rest(sheet, table)
    if deep := found["deep"]:
        sheet.show("deep web", changes.deep_web(deep).lines, {"old": "old", "new": "new", **_CHANGE})
        if not deep["audited"]:
            sheet.say("These counts are the classifier's, unaudited.")
    sheet.gap()
    if _any_change(found):
        sheet.say(
            "* marks news: the 95% interval excludes 0. Points are of the share of all that a table counts."
        )
    else:
        sheet.say("No change.")


def _any_change(found: Comparison) -> bool:
    deep = found["deep"]
    return (
        any(changes.has_moved(row) for rows in found["by"].values() for row in rows)
        or any((*found["turnover"].values(), found["names"]["added"], found["names"]["removed"]))
        or bool(deep and any(each["change"] for each in (deep["sites"], deep["databases"], deep["forms"])))
    )


def _totals(sheet: Sheet, found: Comparison) -> None:
    names, sites, turnover = found["names"], found["sites"], found["turnover"]
    sheet.say(
        f"Names: {number(names['old'])} to {number(names['new'])}; "
        f"{number(names['added'])} added, {number(names['removed'])} removed."
    )
    interval = "exact" if is_exact(sites) else change_bounds(sites)
    sheet.say(
        f"Sites: {number(sites['old'])} to {number(sites['new'])}, {cell_text(change(sites)).strip()} "
        f"({interval}): {signed(sites['on_both_lists'])} on names of both lists, "
        f"{signed(sites['from_list'])} from the list."
    )
    by_vendor = (
        "An unknown number" if "software" in found["not_compared"] else number(turnover["switched_vendor"])
    )
    sheet.say(
        f"{number(turnover['new'])} sites are new and {number(turnover['gone'])} gone. "
        f"{by_vendor} switched vendor and {number(turnover['switched_network'])} network."
    )
    inconclusive = found["could_not_tell"]
    if inconclusive["old"] or inconclusive["new"]:
        sheet.say(
            f"Could not tell whether they are sites: {number(inconclusive['old'])} names, "
            f"then {number(inconclusive['new'])}. The {number(inconclusive['both'])} of both surveys "
            "are taken as unchanged; the rest widen the intervals."
        )


def _swing(swing: changes.LargeSwing) -> str:
    words = f"{swing.heading.lower()} {swing.key} {swing.change.text}"
    if swing.from_list:
        words += f" ({swing.from_list} from the list)"
    if swing.network:
        words += f", {swing.cause} at {swing.network}"
    return words + " (see the warning)" * swing.doubted


def _rest(sheet: Sheet, table: Table) -> None:
    if table.omitted:
        sheet.say(f"and {number(table.omitted)} more in --json", "dim")
