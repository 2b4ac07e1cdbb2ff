"""Figures by the values of a column, such as a vendor, a fact or a kept column, or of several columns."""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

from webcensus.estimators.dimensions import OTHERS, STANDARD_COLUMNS, UNKNOWN
from webcensus.estimators.intervals import Estimate, Figure, share_in, together
from webcensus.estimators.measures import OF_SITES, Measure
from webcensus.estimators.summary import is_mostly_inconclusive
from webcensus.present.blocks import (
    WHOLE_RECORD,
    BarChart,
    Block,
    BlockGroup,
    Cell,
    Counted,
    Interval,
    Mark,
    Paragraph,
    Rest,
    Style,
    TableBlock,
    TableColumn,
    amount,
    bounded_percentage,
    count,
    exactly,
    percentage,
    value_of,
    without_range,
    words,
)
from webcensus.present.figures import in_sentence, number, percent, quantity
from webcensus.present.headings import ABOUT, base_of, heading, labels
from webcensus.present.ranges import Range
from webcensus.present.sections.deep import TOO_FEW
from webcensus.results import Summary

TABLE_ROWS = 12
_CHART_ROWS = 7
_LEAST_TOTAL = 100
_NO_VALUE = "(no value)"
_CROSSED_CHART_ROWS = 12
_OF_HTTPS = ("https", "hsts", "issuer", "tls_version", "http_version")
_FIRST = ("cms", "shop", "language", *_OF_HTTPS)


def share(figure: Figure) -> Cell:
    return without_range(bounded_percentage(None if figure["share"] is None else share_in(figure)))


def bounded_share(figure: Figure) -> Cell:
    return bounded_percentage(share_in(figure))


def wholes(figures: Mapping[str, Any], columns: Iterable[TableColumn]) -> dict[str, Interval]:
    """The totals of those columns that count sites, from the `figures` of all that the table divides."""
    measures = {column.name: column.of or column.name for column in columns}
    return {
        name: figures[measure]
        for name, measure in measures.items()
        if measure in OF_SITES and not name.endswith("percent")
    }


def known(summary: Summary, *columns: str) -> list[str]:
    """Those of the columns that have a value for anything that their table counts."""
    return [column for column in columns if any(row["key"] != UNKNOWN for row in _rows(summary, column))]


def _rows(summary: Summary, column: str) -> Sequence[Mapping[str, Any]]:
    rows: Sequence[Mapping[str, Any]] = summary["by"][column]
    base = base_of(summary, column)
    if base == "sites":
        return rows
    return [row for row in rows if row[base]["estimate"]]


def topics(summary: Summary, columns: Iterable[str]) -> dict[str, list[str]]:
    """The columns of further facts by what they are about, in the order in which they are shown."""
    found: dict[str, list[str]] = {"content_sites": [], "https": [], "sites": [], "registrations": []}
    for column in sorted(columns, key=lambda name: _FIRST.index(name) if name in _FIRST else len(_FIRST)):
        if known(summary, column) or column not in (*summary["among"], *_OF_HTTPS):
            found["https" if column in _OF_HTTPS else base_of(summary, column)].append(column)
    return found


def breakdown(summary: Summary, column: str, of_sites: Sequence[TableColumn], most: int | None) -> TableBlock:
    """The `most` largest rows, and one for the others. `of_sites` are its figures, if the table counts sites."""
    base = base_of(summary, column)
    # A column that came with the list may share its name with a fact, and means something else.
    name = column if listed_columns(summary, column) else heading(column, summary["headings"])
    counted = "Redirects" if column == "redirect" else base.label
    rows = _rows(summary, column)
    figures = of_sites
    if base != "sites":
        figures = [
            TableColumn(base, base.label, amount),
            TableColumn("percent", "Share", bounded_share, of=base),
        ]
    if most and len(rows) <= most + 1:  # a row for one other would hide a name and save no room
        most = None
    cut = rows[most:] if most else []
    whole = wholes(summary, figures)
    if base == Measure.REGISTRATIONS:
        # The rows of DNS and mail leave out the tenants of platforms.
        whole[base] = exactly(
            min(summary["registrations"], round(sum(row[base]["estimate"] for row in rows)))
        )
    return TableBlock(
        file_name(column),
        f"{counted} by {in_sentence(name)}",
        [TableColumn(column, name, value_of(column), of="key"), *figures],
        rows,
        note="A site can count in several rows." if column in summary["overlapping"] else "",
        most=most,
        rest=_rest(summary, column, [row for row in cut if row["key"] != UNKNOWN]) if cut else None,
        also_shown=[row for row in cut if row["key"] == UNKNOWN],
        whole=whole,
    )


def _rest(summary: Summary, column: str, rows: Sequence[Mapping[str, Any]]) -> Rest:
    cells = {}
    if column not in summary["overlapping"]:
        for measure in rows[0].keys() & {*Measure, "without_site"}:
            if measure != "active_sites" or not is_mostly_inconclusive(summary):
                subtotal = together([row[measure] for row in rows])
                cells[measure] = count(subtotal.estimate)
                cells[f"{measure}_percent"] = percentage(subtotal.share)
        cells["percent"] = cells[f"{base_of(summary, column)}_percent"]
    return Rest(the_rest(rows), cells)


def the_rest(rows: Sequence[Mapping[str, Any]]) -> str:
    """What the rows that a table cuts off are called. We cannot say how many they are if one is of merged values."""
    return f"all {OTHERS}" if any(row["key"] == OTHERS for row in rows) else quantity(len(rows), "other")


def listed_columns(summary: Summary, column: str) -> list[TableColumn]:
    """Those that only the table of a kept column has."""
    if any("names" in row for row in summary["by"][column][:1]):
        return [
            TableColumn("names", "Listed", amount, unit="names"),
            TableColumn("without_site", "No site", amount, unit="names without a site"),
        ]
    return []


def table(summary: Summary, column: str, most: int = TABLE_ROWS) -> TableBlock:
    """As a page has it."""
    alone = is_mostly_inconclusive(summary)
    # A redirect or an error is never an active site, so these two tables are in sites alone.
    has_active = column not in ("category", "redirect")
    figures = [
        TableColumn("sites", "Sites", amount),
        TableColumn("sites_percent", "Share", share, of="sites"),
        TableColumn("active_sites", "Active sites" if has_active else None, partial(amount, alone=alone)),
        TableColumn(
            "active_sites_percent",
            "Share" if has_active and not alone else None,
            lambda figure: share(figure | {"share": None} if alone else figure),
            of="active_sites",
        ),
        TableColumn("domains", None, amount),
        TableColumn("content_sites", None, partial(amount, alone=alone)),
        *listed_columns(summary, column),
    ]
    found = breakdown(summary, column, figures, 2 * most if column in summary["overlapping"] else most)
    return replace(found, note=f"{ABOUT.get(column, '')} {found.note}".strip())


def kept_table(summary: Summary, column: str, place: int, smallest_group: int) -> TableBlock:
    name = numbered_name("kept", place, column)
    has_others = any(row["key"] == OTHERS for row in summary["by"][column])
    note = small_groups(smallest_group) if has_others else ""
    return replace(table(summary, column, 4 * TABLE_ROWS), name=name, note=note)


def numbered_name(kind: str, place: int, title: str) -> str:
    """A title may be a stranger's text: only its plain letters go into the name of a file."""
    return "-".join([kind, str(place), *re.findall(r"[a-z0-9]+", title.lower()[:40])])


def small_groups(smallest_group: int) -> str:
    return (
        f"To protect individuals, anything that fewer than {smallest_group} unrelated domains have is "
        f"counted under “{OTHERS}”, unless it is a well-known product or provider."
    )


def file_name(column: str) -> str:
    # The prefix keeps a fact such as `domains` from taking the place of another table.
    return column if column in STANDARD_COLUMNS else "fact-" + re.sub(r"\W", "-", column)


def charts_and_tables(summary: Summary, introduction: str, columns: Sequence[str]) -> Iterator[Block]:
    yield Paragraph(introduction)
    tables = {column: table(summary, column) for column in columns}
    yield BlockGroup([_chart(summary, column, tables[column].range) for column in columns])
    yield from tables.values()


def _chart(summary: Summary, column: str, shown: Range) -> BarChart:
    """Shares of sites beside shares of active sites."""
    measures = [Measure.SITES]
    title = "Share of sites"
    if not is_mostly_inconclusive(summary) and summary["active_sites"]["estimate"]:
        measures.append(Measure.ACTIVE_SITES)
        title = "Share"
    bars = []
    rows = _rows(summary, column)[:_CHART_ROWS]
    names = labels(column, [row["key"] for row in rows])
    for row in rows:
        shares = [share_in(row[measure]) for measure in measures]
        bars.append((names[row["key"]], [Mark(part, percent(part["estimate"])) for part in shares]))
    title += f" by {in_sentence(heading(column, summary['headings']))}"
    return BarChart(title, bars, of_shares=True, series=[measure.label for measure in measures], range=shown)


def of_facts(
    summary: Summary, columns: Sequence[str], introduction: str = "", *, side_by_side: bool = False
) -> Iterator[Block]:
    if columns and introduction:
        yield Paragraph(introduction)
    yield BlockGroup([table(summary, column) for column in columns], side_by_side)


def estimated(
    rows: Sequence[Mapping[str, Any]],
    by: Sequence[str],
    counted: str,
    whole: Interval | None,
    summed: str | None,
    kept: Sequence[str],
) -> Iterator[Block]:
    """The rows as `estimate` gives them, with a key under each of the titles `by`."""
    factor, summed = scale_for(rows, summed)
    records = records_of([times(row, factor) for row in rows], by, _NO_VALUE)
    headings = {name: name for name in kept}
    return crossed(records, by, counted, headings, whole=whole and times(whole, factor), summed=summed)


def scale_for(rows: Sequence[Mapping[str, Any]], summed: str | None) -> tuple[int, str | None]:
    """A table shows whole numbers, so small totals of fractions are multiplied. It gives by what, and their name."""
    largest = max((row["estimate"] for row in rows), default=0)
    if 0 < largest < _LEAST_TOTAL and any(row["seen"] % 1 for row in rows):
        factor = 1000 ** math.ceil(math.log(_LEAST_TOTAL / largest, 1000))
        return factor, f"{summed} (times {number(factor)})"
    return 1, summed


def times(figure: Interval, factor: int) -> Interval:
    return {
        key: value * factor if key in Estimate.__annotations__ else value for key, value in figure.items()
    }


def records_of(rows: Sequence[Mapping[str, Any]], by: Sequence[str], no_value: str) -> list[dict[str, Any]]:
    """Rows of `estimate`, as `crossed` takes them."""
    return [
        {
            "keys": [no_value if row[title] is None else _key_text(row[title]) for title in by],
            "count": row,
            "share": None if row["share"] is None else share_in(cast(Figure, row)),
        }
        for row in rows
    ]


def _key_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def counted_as(measure: str, summed: str | None) -> str:
    what = Measure(measure).label
    return f"Total {summed} of {in_sentence(what)}" if summed else what


def crossed(
    rows: Sequence[Mapping[str, Any]],
    by: Sequence[str],
    counted: str,
    headings: Mapping[str, str | None] | None = None,
    most: int | None = None,
    whole: Interval | None = None,
    summed: str | None = None,
) -> Iterator[Block]:
    """A table of `estimate`. A row has its `keys` as texts, a `count` and a `share`.

    `whole` is the count with no keys. It gives the table its row for what we could not tell. `summed` is the
    number whose totals stand in place of the counts.
    """
    if not rows:
        yield Paragraph("There is nothing to count.", style=Style.NOTE)
        return
    largest = sorted(rows, key=lambda row: -row["count"]["estimate"])[:_CROSSED_CHART_ROWS]
    named = row_labels(by, [tuple(row["keys"]) for row in largest])
    bars = [(named[tuple(row["keys"])], [_mark(row["count"])]) for row in rows if row in largest]
    what = counted_as(counted, summed)
    names = [heading(column, headings) for column in by]
    keys = [
        TableColumn(
            f"and_{column}" if place else column, names[place], partial(_key, column, place), of="keys"
        )
        for place, column in enumerate(by)
    ]
    columns = [
        *(keys or [TableColumn("key", "", lambda _: words("all"), of="keys")]),
        TableColumn(
            "estimate", what, partial(_count, counted, by), of=WHOLE_RECORD, unit=summed and f"in {summed}"
        ),
        TableColumn("percent", "Share", share_of_row, of=WHOLE_RECORD),
        TableColumn("seen", "Seen", lambda figure: count(figure["seen"]), of="count"),
    ]
    names = list(map(in_sentence, names))
    notes = []
    if len(names) > 1:
        notes.append(f"Shares are within each {' and '.join(names[:-1])}.")
    if any(row["count"].get("rough") for row in rows):
        notes.append(TOO_FEW)
    if Measure(counted).counting.is_deep and any({UNKNOWN, _NO_VALUE} & {*row["keys"]} for row in rows):
        notes.append(
            "A deep-web site whose name the run did not visit has no known value of what a visit shows."
        )
    if most and len(rows) > most:
        notes.append(f"These are the first {most} rows, and the CSV has all {number(len(rows))}.")
    title = f"{what} by {' and '.join(names)}" if names else ""
    totals = {"estimate": whole} if whole and by else None
    found = TableBlock(
        "estimate", title, columns, rows, " ".join(notes), most, whole=totals, is_headline=not by
    )
    which = f"The {len(bars)} largest rows" if len(rows) > len(bars) else what
    yield BarChart(which, bars, range=found.range)
    yield found


def row_labels(by: Sequence[str], rows: Collection[tuple[str, ...]]) -> dict[tuple[str, ...], str]:
    found = [labels(column, {keys[place] for keys in rows}) for place, column in enumerate(by)]
    return {keys: " · ".join(each[key] for each, key in zip(found, keys, strict=True)) for keys in rows}


def _mark(figure: Interval) -> Mark:
    return Mark(figure, amount(figure).main, alone=figure.get("rough", False))


def share_of_row(row: Mapping[str, Any]) -> Cell:
    cell = bounded_percentage(row["share"])
    return cell._replace(text="", values=(None, *cell.values[1:])) if row["count"].get("rough") else cell


def _count(measure: str, by: Sequence[str], row: Mapping[str, Any]) -> Cell:
    if Measure(measure).counting.is_deep:  # the lists of names are those of the run's sample
        return amount(row["count"])
    return amount(row["count"])._replace(counted=Counted(measure, tuple(zip(by, row["keys"], strict=True))))


def _key(column: str, place: int, keys: Sequence[str]) -> Cell:
    return words(keys[place], column)
