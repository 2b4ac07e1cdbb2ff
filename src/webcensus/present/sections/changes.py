"""What changed between two surveys."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from webcensus.estimators.compare.change import (
    AppliedLook,
    ChangeRow,
    Comparison,
    Movement,
    Swing,
    main_cause,
    rows_together,
    sites_switched,
)
from webcensus.estimators.dimensions import EMPTY_LIST, OTHERS, UNKNOWN
from webcensus.estimators.measures import Measure
from webcensus.facts.use import UseClass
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
    amount,
    change,
    count,
    difference,
    scaled,
    value_of,
    warnings,
    words,
)
from webcensus.present.figures import (
    DEEP_COUNTED,
    change_bounds,
    day,
    enumerated,
    in_sentence,
    number,
    percent,
    quantity,
)
from webcensus.present.headings import base_of, heading, label
from webcensus.present.ranges import Doubt, Range, explanation, gains, range_for
from webcensus.present.sections.breakdowns import counted_as, the_rest
from webcensus.present.sections.deep import TOO_FEW

_ROWS = 10
_BRIEF_ROWS = 6
_BRIEF_SWINGS = 5
_TIED_BY_NAME = 3
_LEFT_OUT = ("product", "redirect")  # they would repeat the tables of vendors and of categories
_IN_BRIEF = ("use", "vendor", "network", "os", "category", "cms")
_LEGEND = (
    "A marked change is statistically significant: it is too large to come from the sample, or from the names of which "
    "we could not tell. “Points” is the change in a row's share: from 10% to 12% of its table is +2 points."
)
_SMALL_TOTAL = 100


def comparison(found: Comparison) -> list[Section]:
    """What `compare` prints."""
    title = f"From {found['old']['date']} to {found['new']['date']}"
    if found["domain"]:
        title += f", under {found['domain']}"
    title += "".join(f", where {condition}" for condition in found["where"])
    return [Section("totals", title, totals(found)), *in_detail(found)]


def in_detail(found: Comparison) -> list[Section]:
    """If some tables were asked for, they alone are shown, with every row."""
    asked = found["asked"]
    counted = [(column, base_of(found, column), rows) for column, rows in found["by"].items()]
    if found["by_measure"]:
        counted = [
            (column, Measure(measure), found["by_measure"][measure][column])
            for column in asked or found["by"]
            for measure in found["by_measure"]
        ]
    tables = []
    for column, measure, rows in counted:
        if column in asked:
            tables.append(_changes(found, column, measure, rows))
        elif not asked and column not in _LEFT_OUT:
            tables.append(_changes(found, column, measure, _moved(found, rows, "change", "from_list"), _ROWS))
    remark = _LEGEND
    if not _any_change(found):
        remark = "No change."
    elif not any(table.records for table in tables):
        remark = "No count has changed."
    switches = [_switches(found, column) for column in found["switches"] if not asked or column in asked]
    return [
        Section("swings", "Large swings", _swings(found, _ROWS)),
        Section("moves", "Gains and losses", [Paragraph(remark), *_totals_asked(found), *tables]),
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
                yield _changes(
                    found,
                    column,
                    base_of(found, column),
                    _moved(found, rows, "change"),
                    _BRIEF_ROWS,
                    is_brief=True,
                )
        yield BlockGroup(
            [_switches(found, column) for column in found["switches"] if column in ("vendor", "network")]
        )


def lead(found: Comparison) -> Paragraph:
    """What a reader of last month's report wants to know first."""
    sites = found["sites"]
    text = f", the number of sites has stayed at {number(sites['new'])}"
    if round(sites["change"]):
        text = (
            f", the number of sites has {_by(sites['change'], 'risen', 'fallen')}, to {number(sites['new'])}"
        )
        if not sites["news"]:
            text += ", which is too little to be sure of"
    phrases: list[Phrase] = [Tagged("strong", f"Since {day(found['old']['date'])}"), f"{text}."]
    for row in found["by"].get("use", ()):
        if row["key"] == UseClass.HIGH and row["news"] and round(row["change"]):
            moved = _by(row["change"], "risen", "fallen")
            phrases.append(f" Domains with content of their own have {moved}, to {number(row['new'])}.")
    vendors = [row for row in found["by"].get("vendor", ()) if row["key"] not in (UNKNOWN, OTHERS)]
    gained = list(_most_moved([row for row in vendors if row["change"] > 0], "gained"))
    if moves := gained + list(_most_moved([row for row in vendors if row["change"] < 0], "lost")):
        phrases += [" In server software,", *moves]
    if found["differences"]:
        phrases.append(" The two surveys were not made in the same way, which may explain some of this.")
    return Paragraph(*phrases, anchor="news")


def _by(moved: float, up: str, down: str) -> str:
    return f"{up if moved > 0 else down} by {number(abs(moved))}"


def _most_moved(rows: Sequence[ChangeRow], verb: str) -> Iterator[str]:
    """Rows that a table would show with one number are tied. Nothing is said unless all the leaders are news."""
    most = max((round(abs(row["change"])) for row in rows), default=0)
    leaders = [row for row in rows if round(abs(row["change"])) == most]
    if not (most and all(row["news"] for row in leaders)):
        return
    names = [
        "Software that gives no name" if row["key"] == EMPTY_LIST else row["key"][:60] for row in leaders
    ]
    if len(leaders) > _TIED_BY_NAME:
        yield f" {quantity(len(leaders), 'maker')} each {verb} {quantity(most, 'site')}, and none {verb} more."
    elif len(leaders) > 1:
        yield f" {enumerated(names, 'and')} each {verb} {quantity(most, 'site')}, and none {verb} more."
    else:
        place = (
            f", most of them hosted by {label('network', cause)[:60]}"
            if (cause := _cause(leaders[0]))
            else ""
        )
        yield f" {names[0]} {verb} the most sites, {number(most)}{place}."


def _about_look(look: AppliedLook) -> str:
    if not (look["templates"] or look["corrected"]):
        return (
            "A person checked pages of the old survey and none of the new one. That audit is set aside here, so that "
            "it is not taken for a change."
        )
    aside = ", in place of the old survey's own" if look["set_aside"] else ""
    return (
        f"The audit of {day(look['date'])}, in which a person checked pages, applies to both surveys{aside}, so it "
        "makes no change by itself."
    )


def totals(found: Comparison, style: Style = Style.LEAD) -> Iterator[Block]:
    names = found["names"]
    sites = found["sites"]
    turnover = found["turnover"]
    inconclusive = found["could_not_tell"]
    moved, from_list = round(sites["change"]), round(sites["from_list"])
    # Two unlike samples of a list cannot show which names it gained or lost.
    knows_turnover = not any("turnover" in unlike["tables"] for unlike in found["differences"])
    of_names = f"Names went from {number(names['old'])} to {number(names['new'])}"
    of_sites = f"Sites went from {number(sites['old'])} to {number(sites['new'])}."
    if knows_turnover:
        yield Paragraph(
            f"{of_names}, with {number(names['added'])} added and {number(names['removed'])} removed. {of_sites} Of "
            "that change, ",
            difference(from_list),
            " came with names that were added or removed, and ",
            difference(moved - from_list),
            " on names that both surveys have.",
            style=style,
        )
    else:
        yield Paragraph(f"{of_names}. {of_sites}", style=style)
    if look := found["second_look"]:
        yield Paragraph(_about_look(look), style=Style.NOTE, anchor="second-look")
    # Among the figures, and not on standard error: whoever is handed the one must get the other.
    yield from warnings(found["warnings"])
    figures = [KeyFigure("Sites", change(sites)._replace(figure=sites), "the change in their number")]
    if knows_turnover:
        figures.append(KeyFigure("New sites", count(turnover["new"]), "that were not there before"))
        figures.append(KeyFigure("Gone", count(turnover["gone"]), "sites that are no longer there"))
    switched = {"vendor": turnover["switched_vendor"], "network": turnover["switched_network"]}
    for column, number_of_sites in switched.items():
        if column == "network" or "software" not in found["not_compared"]:
            name = in_sentence(heading(column, found["headings"]))
            figures.append(
                KeyFigure(f"Switched {name}", count(number_of_sites), "sites that now have another")
            )
    yield Headline(figures)
    if inconclusive["old"] or inconclusive["new"]:
        yield Paragraph(
            f"We could not tell whether a name is a site for {quantity(inconclusive['old'], 'name')} in the old survey "
            f"and {number(inconclusive['new'])} in the new. The {number(inconclusive['both'])} in both are taken as "
            "unchanged, and the rest widen the ranges.",
            style=Style.NOTE,
        )


def _any_change(found: Comparison) -> bool:
    deep: Mapping[str, Any] | None = found["deep"]
    return (
        any(_moved(found, rows, "change", "from_list") for rows in found["by"].values())
        or any((*found["turnover"].values(), found["names"]["added"], found["names"]["removed"]))
        or bool(deep and any(deep[name]["change"] for name in DEEP_COUNTED))
    )


def _decimals(found: Comparison) -> int:
    """A count changes by whole sites or domains. Only a small total of a user's numbers needs more."""
    return 2 if found["sum"] and any(total["new"] < _SMALL_TOTAL for total in found["totals"].values()) else 0


def _moved(found: Comparison, rows: Sequence[Any], *fields: str) -> list[ChangeRow]:
    """Those in which one of the fields is not 0, with the significant first. The list's part can move alone."""
    moved = [row for row in rows if any(round(row[field], _decimals(found)) for field in fields)]
    return sorted(moved, key=lambda row: (not row["news"], -abs(row["change"])))


def _untold(row: Movement) -> float:
    """How far what we could not tell may move a change, either way."""
    return round(max(row["high"] - row["ci_high"], row["ci_low"] - row["low"]), 6)


def _range_of(rows: Sequence[Movement], whole: Movement | None, unit: str) -> tuple[Range, str]:
    """Which interval a table of changes shows, and what stands under it."""
    most = max(map(_untold, rows), default=0.0)
    size = max(whole["old"], whole["new"], 1) if whole else 1
    doubts = [Doubt(unit, most, most / size)]
    if range_for(doubts) is Range.FULL:
        return Range.FULL, " ".join(explanation(Range.FULL, doubts, has_ranges=True))
    note = f"What we could not tell may move any row's change by up to {gains(doubts)} more."
    return Range.INTERVAL, note if most else ""


def _change_in(shown: Range, row: Mapping[str, Any], decimals: int = 0) -> Cell:
    """A change of the deep web that rests on too few families has its range alone."""
    cell = change(row, decimals)._replace(bounds=change_bounds(shown.of(row), decimals), figure=row)
    return cell._replace(text="", values=(None, *cell.values[1:])) if row.get("rough") else cell


def _now(row: Mapping[str, Any]) -> Cell:
    return _deep_figure(row["after"]) if row.get("rough") else count(row["new"])


def _totals_asked(found: Comparison) -> Iterator[TableBlock]:
    """The whole of each measure of `--count`, or of the sum."""
    measures = [Measure(name) for name in found["by_measure"] or (found["totals"] if found["sum"] else ())]
    records = []
    for measure in measures:
        total: Mapping[str, Any] = found["totals"][measure]
        before = _deep_figure(total["before"]) if total.get("rough") else count(total["old"])
        cells = {"old": before, "new": _now(total), "change": _change_in(Range.FULL, total, _decimals(found))}
        records.append({"counted": counted_as(measure, found["sum"]), **cells})
    columns = [
        TableColumn("counted", "Counted", words),
        TableColumn("old", "Before"),
        TableColumn("new", "Now"),
        TableColumn("change", "Change"),
    ]
    if records:
        yield TableBlock("in-all", "In all", columns, records, is_headline=True, bounds_heading="Full bounds")


def _changes(
    found: Comparison,
    column: str,
    measure: Measure,
    rows: Sequence[ChangeRow],
    most: int | None = None,
    *,
    is_brief: bool = False,
) -> TableBlock:
    name = heading(column, found["headings"])
    shown = rows[:most]
    unit = found["sum"] or in_sentence(measure.label)
    shown_range, note = _range_of(rows, found["totals"].get(measure), unit)
    records = [
        {
            **row,
            "key": words(row["key"], column, is_past=not row["new"]),
            "new": _now(row),
            "change": _change_in(shown_range, row, _decimals(found)),
            "cause": words(_cause(row), "network"),
        }
        for row in rows
    ]
    columns = [
        TableColumn(column, name, of="key"),
        TableColumn("new", counted_as(measure, found["sum"]) + (" now" if is_brief else "")),
        TableColumn("change", "Change"),
    ]
    if not is_brief:
        columns.append(TableColumn("from_list", "From the list", difference))
    columns.append(
        TableColumn(
            "points", "Points", lambda share: change(share, 2)._replace(bounds=None, figure=share), of="share"
        )
    )
    if any(map(_cause, shown)):
        columns.append(TableColumn("cause", "Mostly hosted by" if is_brief else "Mostly at"))
    rest = None
    if others := rows[len(shown) :]:
        subtotal = rows_together(others)
        cells = {
            "new": count(subtotal.new),
            "change": difference(subtotal.change),
            "from_list": difference(subtotal.from_list),
            "points": difference(subtotal.points, 2),
        }
        do_not_add = column in found["overlapping"] or measure.counting.per_address or "rough" in others[0]
        rest = Rest(the_rest(others), {} if do_not_add else cells)
    anchor, title = f"by-{column}", f"By {in_sentence(name)}"
    if is_brief:
        title = f"Change in {unit} by {in_sentence(name)}"
    elif len(found["by_measure"]) > 1:
        anchor, title = f"{measure}-{anchor}", f"{measure.label} by {in_sentence(name)}"
    return TableBlock(
        anchor, title, columns, records, note, most, rest, bounds_heading=shown_range.capitalize()
    )


def _cause(row: ChangeRow) -> str | None:
    cause = main_cause(row.get("networks", ()))
    return cause["network"] if cause else None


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
    counted, name = (
        counted_as(base_of(found, column), found["sum"]),
        in_sentence(heading(column, found["headings"])),
    )
    if found["by_measure"]:
        counted = counted_as(next(iter(found["by_measure"])), found["sum"])
    if row["key"] in ("true", "false"):
        yield f"{counted} {'with' if row['key'] == 'true' else 'without'} {name}"
    else:
        yield from (f"{counted} whose {name} is “", words(row["key"], column, is_past=not row["new"]), "”")
    yield f" {_by(row['change'], 'rose', 'fell')}"
    if cause := main_cause(swing["networks"]):
        if cause["share"] > 1:
            yield from (", with ", difference(cause["change"]), " at the hoster ")
        else:
            yield f", {percent(cause['share'], 0)} of it at the hoster "
        yield words(cause["network"], "network")
    yield "."
    if row["from_list"] / row["change"] > 0.5:
        yield from (
            " Added and removed names account for ",
            difference(row["from_list"]),
            ".",
        )
    if any(column in unlike["tables"] for unlike in found["differences"]):
        yield " See the warning."


def _switches(found: Comparison, column: str) -> TableBlock:
    switches = found["switches"][column]
    records = [{**switch, "sites": scaled(switch["sites"], switch["seen"])} for switch in switches]
    columns = [
        TableColumn("from", "From", lambda key: words(key, column, is_past=True)),
        TableColumn("to", "To", value_of(column)),
        TableColumn("sites", base_of(found, column).label),
    ]
    rest = None
    if others := switches[_ROWS:]:
        rest = Rest(quantity(len(others), "other"), {"sites": count(sites_switched(others))})
    title = f"{base_of(found, column).label} that switched {in_sentence(heading(column, found['headings']))}"
    return TableBlock(f"switched-{column}", title, columns, records, most=_ROWS, rest=rest, bounds_heading="")


_UNAUDITED = (
    "These counts are unaudited. An audit corrects them here only if both months have one, "
    "so an audited month's own figures differ from these."
)


def _deep_figure(figure: Mapping[str, Any]) -> Cell:
    cell = amount(figure)
    return cell._replace(values=cell.values[:1])  # the CSV's columns keep their places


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
            deep[name] | {"counted": text, "change": _change_in(Range.FULL, deep[name])}
            for name, text in DEEP_COUNTED.items()
        ]
        title = f"Deep web, {'audited' if deep['audited'] else 'unaudited'}"
        note = TOO_FEW if deep["sites"]["rough"] else ""
        yield TableBlock("deep-web", title, columns, records, note, is_headline=True)
        if not deep["audited"]:
            yield Paragraph(_UNAUDITED, style=Style.NOTICE)
