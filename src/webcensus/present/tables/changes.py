"""The tables of a comparison: gains and losses, large swings, switches and the deep web."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from webcensus.estimate.compare.change import ChangeRow, Comparison, DeepChange, Switch
from webcensus.present.figures import number, percent, signed
from webcensus.present.headings import BASES, Medium, base_of, heading, headings_of, in_sentence, label
from webcensus.present.table import Cell, Line, Table, change, count, scaled, words

_SWITCHES = 10
_LEFT_OUT = ("product", "redirect")  # they would repeat the tables of vendors and of categories


class LargeSwing(NamedTuple):
    column: str
    heading: str
    key: str
    change: Cell
    from_list: str
    """Empty unless added and removed names made most of it."""
    cause: str
    """How much of it lay at `network`, as in "80% of it"."""
    network: str | None
    doubted: bool
    """Whether the surveys differ in something that may have caused it."""


def has_moved(row: ChangeRow) -> bool:
    return bool(row["change"] or row["from_list"])


def gains_and_losses(found: Comparison, medium: Medium, most: int, by: Sequence[str] = ()) -> Iterator[Table]:
    """A table for each column in which something moved, with the news first. Or all rows of the columns `by`."""
    wanted = {it.casefold() for it in by}
    for column, rows in found["by"].items():
        # Only the terminal shows the list's part, which can have moved where the sum has not.
        moved = [row for row in rows if (has_moved(row) if medium == "terminal" else row["change"])]
        moved.sort(key=lambda row: (not row["news"], -abs(row["change"])))
        if wanted:
            moved, most = rows if column.casefold() in wanted else [], len(rows)
        if moved and (wanted or column not in _LEFT_OUT):
            lines, omitted = [_line(row, column) for row in moved[:most]], len(moved[most:])
            name = heading(column, headings_of(found), medium)
            columns = {"new": BASES[base_of(found, column)], "change": "Change", "points": "Points"}
            columns |= {"cause": "Mostly at"} if any(it.cells["cause"].text for it in lines) else {}
            title = f"By {in_sentence(name)}"
            rest = _others(moved[most:]) if omitted and medium != "terminal" else None
            yield Table(
                f"by-{column}", title, columns, lines, column, name, omitted=omitted, rest=rest, links=column
            )


def _others(rows: Sequence[ChangeRow]) -> Line:
    """Changes add up over rows, and their bounds do not."""
    new, moved, points = (
        sum(it) for it in zip(*((it["new"], it["change"], it["share"]["change"]) for it in rows), strict=True)
    )
    cells = {"new": count(new), "change": Cell(signed(moved)), "points": Cell(signed(points, 2))}
    return Line(_some_others(len(rows)), cells)


def _some_others(rows: int) -> str:
    return f"{number(rows)} other{'s' * (rows > 1)}"


def _line(row: ChangeRow, column: str) -> Line:
    cells = {
        "new": count(row["new"]),
        "change": change(row),
        "from_list": Cell(signed(row["from_list"]), (row["from_list"],)),
        "points": change(row["share"], decimals=2)._replace(bounds=None),
        "cause": words(
            next((it["network"] for it in row.get("networks", ()) if it["network"] != "unknown"), None),
            "network",
        ),
    }
    return Line(row["key"], cells, "" if row["new"] else "gone", label(column, row["key"]))


def swings(found: Comparison, medium: Medium, most: int) -> list[LargeSwing]:
    rows = {(column, row["key"]): row for column, table in found["by"].items() for row in table}
    doubted = {column for each in found["differences"] for column in each["tables"]}
    large = []
    for swing in sorted(found["swings"], key=lambda each: -abs(each["change"])):
        column, cause, network = swing["table"], "", None
        if column in _LEFT_OUT or not (row := rows.get((column, swing["key"]))):
            continue
        if swing["networks"] and swing["networks"][0]["network"] != "unknown":
            first = swing["networks"][0]
            network, share = first["network"], first["share"]
            cause = f"with {signed(first['change'])}" if share > 1 else f"{percent(share, 0)} of it"
        from_list = signed(row["from_list"]) if row["from_list"] / row["change"] >= 0.5 else ""
        name = heading(column, headings_of(found), medium)
        large.append(
            LargeSwing(column, name, row["key"], change(row), from_list, cause, network, column in doubted)
        )
    return large[:most]


def switches(found: Comparison) -> Iterator[Table]:
    for column, rows in found["switches"].items():
        if rows:
            lines, omitted = [_switch(it, column) for it in rows[:_SWITCHES]], len(rows[_SWITCHES:])
            columns = {"to": "To", "sites": BASES[base_of(found, column)]}
            title = f"Switches of {in_sentence(heading(column, headings_of(found)))}"
            together = count(sum(it["sites"] for it in rows[_SWITCHES:]))
            rest = Line(_some_others(omitted), {"sites": together}) if omitted else None
            yield Table(
                f"switched-{column}", title, columns, lines, "from", "From", omitted=omitted, rest=rest
            )


def _switch(it: Switch, column: str) -> Line:
    to, sites = words(it["to"], links=column), scaled(it["sites"], it["seen"])
    return Line(
        it["from"], {"to": to, "sites": sites, "seen": count(it["seen"])}, label=label(column, it["from"])
    )


def deep_web(deep: DeepChange) -> Table:
    figures = {"sites": deep["sites"], "databases": deep["databases"], "forms": deep["forms"]}
    lines = [
        Line(
            name, {"old": count(it["old"]), "new": count(it["new"]), "change": change(it)}, label=name.title()
        )
        for name, it in figures.items()
    ]
    columns = {"old": "Before", "new": "Now", "change": "Change"}
    return Table("deep-web", "", columns, lines, "counted", "Count")
