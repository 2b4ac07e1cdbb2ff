"""What changed between two surveys."""

from collections.abc import Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any

from webcensus.estimate.compare.change import ChangeRow, Comparison, Swing, rows_together, sites_switched
from webcensus.estimate.dimensions import EMPTY_LIST, UNKNOWN
from webcensus.present.blocks import (
    Block,
    BlockGroup,
    Bullets,
    Cell,
    Headline,
    KeyFigure,
    Paragraph,
    Phrase,
    Rest,
    Section,
    Style,
    TableBlock,
    TableColumn,
    Tagged,
    change,
    count,
    difference,
    scaled,
    value_of,
    warnings,
    words,
)
from webcensus.present.figures import DEEP_COUNTED, day, in_sentence, number, percent, quantity
from webcensus.present.headings import base_of, heading
from webcensus.present.sections.deep import TOO_FEW, deep_amount

_ROWS = 10
_BRIEF_ROWS = 6
_BRIEF_SWINGS = 5
_LEFT_OUT = ("product", "redirect")  # they would repeat the tables of vendors and of categories
_IN_BRIEF = ("vendor", "network", "os", "category", "cms")
_LEGEND = (
    "A marked change is statistically significant: its 95% interval excludes 0. “Points” is the change in a row's "
    "share of its table, in percentage points."
)


def comparison(found: Comparison, by: Sequence[str] = ()) -> list[Section]:
    """What `compare` prints."""
    title = f"From {found['old']['date']} to {found['new']['date']}"
    if found["domain"]:
        title += f", under {found['domain']}"
    title += "".join(f", where {condition}" for condition in found["where"])
    return [Section("totals", title, totals(found)), *in_detail(found, by)]


def in_detail(found: Comparison, by: Sequence[str] = ()) -> list[Section]:
    """With `by`, the tables are of those columns alone, and have every row."""
    wanted = {column.casefold() for column in by}
    if wanted:
        tables = [
            _changes(found, column, rows)
            for column, rows in found["by"].items()
            if column.casefold() in wanted
        ]
    else:
        moved = {column: _moved(rows, "change", "from_list") for column, rows in found["by"].items()}
        tables = [
            _changes(found, column, rows, _ROWS) for column, rows in moved.items() if column not in _LEFT_OUT
        ]
    remark = _LEGEND
    if not _any_change(found):
        remark = "No change."
    elif not any(table.records for table in tables):
        remark = "No count has changed."
    switches = [
        _switches(found, column) for column in found["switches"] if not wanted or column.casefold() in wanted
    ]
    return [
        Section("swings", "Large swings", _swings(found, _ROWS)),
        Section("moves", "Gains and losses", [Paragraph(remark), *tables]),
        Section("switches", "Switches", [BlockGroup(switches)]),
        Section("deep", "The deep web", _deep_web(found)),
    ]


def in_brief(found: Comparison | None) -> Iterator[Block]:
    if found:
        yield from totals(found, Style.PLAIN)
        yield from _swings(found, _BRIEF_SWINGS)
        yield Paragraph(_LEGEND)
        for column, rows in found["by"].items():
            if column in _IN_BRIEF:
                yield _changes(found, column, _moved(rows, "change"), _BRIEF_ROWS, with_list=False)
        yield BlockGroup(
            [_switches(found, column) for column in found["switches"] if column in ("vendor", "network")]
        )


def lead(found: Comparison) -> Paragraph:
    """What a reader of last month's report wants to know first."""
    sites = change(found["sites"])
    text = (
        f" Sites went from {number(found['sites']['old'])} to {number(found['sites']['new'])}: {sites.text}"
    )
    if sites.aside:
        text += f" ({sites.aside})"
        if not found["sites"]["news"]:
            text += ", which may be no change"
    phrases: list[Phrase] = [
        Tagged("strong", f"Since {day(found['old']['date'])}."),
        f"{text}.".replace("-", "−"),
    ]
    vendors = [row for row in found["by"].get("vendor", ()) if row["news"] and row["key"] != UNKNOWN]
    vendors.sort(key=itemgetter("change"))
    if vendors and vendors[-1]["change"] > 0:
        phrases.append(_mover(vendors[-1], "gained"))
    if vendors and vendors[0]["change"] < 0:
        phrases.append(_mover(vendors[0], "lost"))
    if found["differences"]:
        phrases.append(" The two surveys were not made in the same way, which may explain some of this.")
    return Paragraph(*phrases, style=Style.LEAD, anchor="news")


def _mover(row: ChangeRow, verb: str) -> str:
    causes = [
        cause for cause in row.get("networks", ()) if cause["share"] >= 0.5 and cause["network"] != UNKNOWN
    ]
    place = f", most of them at {causes[0]['network'][:60]}" if causes else ""
    name = "Servers with no banner" if row["key"] == EMPTY_LIST else row["key"][:60]
    return f" {name} {verb} the most sites, {number(abs(row['change']))}{place}."


def totals(found: Comparison, style: Style = Style.LEAD) -> Iterator[Block]:
    names = found["names"]
    sites = found["sites"]
    turnover = found["turnover"]
    inconclusive = found["could_not_tell"]
    yield Paragraph(
        f"Names went from {number(names['old'])} to {number(names['new'])}, with {number(names['added'])} added and "
        f"{number(names['removed'])} removed. Sites went from {number(sites['old'])} to {number(sites['new'])}. Of "
        "that change, ",
        difference(sites["from_list"]),
        " came with names that were added or removed, and ",
        difference(sites["on_both_lists"]),
        " on names of both surveys.",
        style=style,
    )
    # Among the figures, and not on standard error: whoever is handed the one must get the other.
    yield from warnings(found["warnings"])
    figures = {"Sites": change(sites), "New sites": count(turnover["new"]), "Gone": count(turnover["gone"])}
    if "software" not in found["not_compared"]:
        figures["Switched vendor"] = count(turnover["switched_vendor"])
    figures["Switched network"] = count(turnover["switched_network"])
    yield Headline([KeyFigure(name, cell) for name, cell in figures.items()])
    if inconclusive["old"] or inconclusive["new"]:
        yield Paragraph(
            f"Names of which we could not tell whether they are sites: {number(inconclusive['old'])}, then "
            f"{number(inconclusive['new'])}. Those in both surveys ({number(inconclusive['both'])}) are taken as "
            "unchanged; the rest widen the intervals.",
            style=Style.NOTE,
        )


def _any_change(found: Comparison) -> bool:
    deep: Mapping[str, Any] | None = found["deep"]
    return (
        any(_moved(rows, "change", "from_list") for rows in found["by"].values())
        or any((*found["turnover"].values(), found["names"]["added"], found["names"]["removed"]))
        or bool(deep and any(deep[name]["change"] for name in DEEP_COUNTED))
    )


def _moved(rows: Sequence[ChangeRow], *fields: str) -> list[ChangeRow]:
    """Those in which one of the fields is not 0, with the significant first. The list's part can move alone."""
    moved = [row for row in rows if any(map(row.get, fields))]
    return sorted(moved, key=lambda row: (not row["news"], -abs(row["change"])))


def _changes(
    found: Comparison,
    column: str,
    rows: Sequence[ChangeRow],
    most: int | None = None,
    *,
    with_list: bool = True,
) -> TableBlock:
    name = heading(column, found["headings"])
    shown = rows[:most]
    records = [
        {
            **row,
            "key": words(row["key"], column, is_past=not row["new"]),
            "change": change(row),
            "cause": words(_cause(row), "network"),
        }
        for row in shown
    ]
    columns = [
        TableColumn(column, name, of="key"),
        TableColumn("new", base_of(found, column).label, count),
        TableColumn("change", "Change"),
    ]
    if with_list:
        columns.append(TableColumn("from_list", "From the list", difference))
    columns.append(
        TableColumn("points", "Points", lambda share: change(share, 2)._replace(bounds=None), of="share")
    )
    if any(map(_cause, shown)):
        columns.append(TableColumn("cause", "Mostly at"))
    rest = None
    if others := rows[len(shown) :]:
        subtotal = rows_together(others)
        cells = {
            "new": count(subtotal.new),
            "change": difference(subtotal.change),
            "from_list": difference(subtotal.from_list),
            "points": difference(subtotal.points, 2),
        }
        rest = Rest(quantity(len(others), "other"), {} if column in found["overlapping"] else cells)
    title = f"By {in_sentence(name)}"
    return TableBlock(f"by-{column}", title, columns, records, rest=rest, bounds_heading="95% interval")


def _cause(row: ChangeRow) -> str | None:
    return next((cause["network"] for cause in row.get("networks", ()) if cause["network"] != UNKNOWN), None)


def _swings(found: Comparison, most: int) -> Iterator[Block]:
    rows = {(column, row["key"]): row for column, table in found["by"].items() for row in table}
    swings = [
        list(_swing(found, swing, row))
        for swing in sorted(found["swings"], key=lambda swing: -abs(swing["change"]))
        if swing["table"] not in _LEFT_OUT and (row := rows.get((swing["table"], swing["key"])))
    ]
    if swings:
        yield Bullets(swings[:most])


def _swing(found: Comparison, swing: Swing, row: ChangeRow) -> Iterator[Phrase]:
    column = swing["table"]
    yield f"{heading(column, found['headings'])}: "
    yield words(row["key"], column, is_past=not row["new"])
    yield " "
    yield change(row)
    if swing["networks"] and (cause := swing["networks"][0])["network"] != UNKNOWN:
        if cause["share"] > 1:
            yield from (", with ", difference(cause["change"]), " at ")
        else:
            yield f", {percent(cause['share'], 0)} of it at "
        yield words(cause["network"], "network")
    if row["from_list"] / row["change"] >= 0.5:
        yield from ("; ", difference(row["from_list"]), " came with names that were added or removed")
    if any(column in unlike["tables"] for unlike in found["differences"]):
        yield " (see the warning)"


def _switches(found: Comparison, column: str) -> TableBlock:
    switches = found["switches"][column]
    records = [{**switch, "sites": scaled(switch["sites"], switch["seen"])} for switch in switches[:_ROWS]]
    columns = [
        TableColumn("from", "From", lambda key: words(key, column, is_past=True)),
        TableColumn("to", "To", value_of(column)),
        TableColumn("sites", base_of(found, column).label),
    ]
    rest = None
    if others := switches[_ROWS:]:
        rest = Rest(quantity(len(others), "other"), {"sites": count(sites_switched(others))})
    title = f"Switches of {in_sentence(heading(column, found['headings']))}"
    return TableBlock(f"switched-{column}", title, columns, records, rest=rest, bounds_heading="")


_UNAUDITED = (
    "These counts are the classifier's. An audit corrects them here only if both months have one, "
    "so an audited month's own figures differ from these."
)


def _deep_figure(figure: Mapping[str, Any]) -> Cell:
    cell = deep_amount(figure)
    return cell._replace(values=cell.values[:1])  # the CSV's columns keep their places


def _deep_change(movement: Mapping[str, Any]) -> Cell:
    cell = change(movement)
    return cell._replace(text="", values=(None, *cell.values[1:])) if movement["rough"] else cell


def _deep_web(found: Comparison) -> Iterator[Block]:
    deep: Mapping[str, Any] | None = found["deep"]
    if deep:
        columns = [
            TableColumn("counted", "Counted", words),
            TableColumn("old", "Before", _deep_figure, of="before"),
            TableColumn("new", "Now", _deep_figure, of="after"),
            TableColumn("change", "Change"),
        ]
        records = [
            deep[name] | {"counted": text, "change": _deep_change(deep[name])}
            for name, text in DEEP_COUNTED.items()
        ]
        title = f"Deep web, {'audited' if deep['audited'] else 'unaudited'}"
        note = TOO_FEW if deep["sites"]["rough"] else ""
        yield TableBlock("deep-web", title, columns, records, note, is_headline=True)
        if not deep["audited"]:
            yield Paragraph(_UNAUDITED, style=Style.NOTICE)
