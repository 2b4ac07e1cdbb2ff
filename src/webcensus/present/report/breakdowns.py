"""The report's tables and charts by vendor, system, hoster, country, suffix, kept column and address."""

from collections.abc import Sequence

from webcensus.estimate.addresses import TopAddress
from webcensus.estimate.domain_usage import ROWS
from webcensus.estimate.rows import Row, Share
from webcensus.estimate.summary import is_mostly_inconclusive
from webcensus.estimate.tally import UNKNOWN
from webcensus.present import table as cells
from webcensus.present.report.charts import Bar, Chart, bars
from webcensus.present.table import Cell, Line, Table, bounded, percent, plain, share_of, worded
from webcensus.results import Summary

TABLE_ROWS, CHART_ROWS = 12, 7
_HEADINGS = {
    "vendor": "Vendor",
    "product": "Product",
    "os": "Operating system",
    "network": "Hoster",
    "country": "Country",
    "category": "Category",
    "suffix": "Suffix",
    "redirect": "Destination",
}
_LABELS = {
    "vendor": {"(none)": "(no banner)"},
    "category": {key: label for key, (_, label) in ROWS.items()}
    | {"redirect": "Redirect", UNKNOWN: "Could not tell"},
    "redirect": {
        "same_domain": "Within the domain",
        "same_suffix": "Another domain, same suffix",
        "elsewhere": "Another suffix",
    },
}


def _label(column: str, key: str) -> str:
    return _LABELS.get(column, {}).get(key, key)


def is_known(summary: Summary, column: str) -> bool:
    return any(row["key"] != UNKNOWN for row in summary["by"][column])


def table(summary: Summary, column: str, name: str | None = None) -> Table:
    rows, bounds_alone = summary["by"][column], is_mostly_inconclusive(summary)
    sites, active = summary["sites"]["estimate"], 0 if bounds_alone else summary["active_sites"]["estimate"]

    def line(row: Row) -> Line:
        return Line(
            row["key"],
            [
                cells.amount(row["sites"]),
                cells.portion(row["sites"]["estimate"], sites),
                cells.amount(row["active_sites"], alone=bounds_alone),
                cells.portion(row["active_sites"]["estimate"], active),
                cells.amount(row["domains"]),
                cells.amount(row["content_sites"], alone=bounds_alone),
            ],
            label=_label(column, row["key"]),
        )

    # A line for one other would hide a name and save no room.
    shown = TABLE_ROWS + (len(rows) == TABLE_ROWS + 1)
    heading = _HEADINGS.get(column, column)
    # A redirect or an error is never an active site, so the page gives these two tables in sites alone.
    narrow = column in ("category", "redirect")
    columns = [
        bounded("Sites", "sites"),
        plain("Share", "sites_percent"),
        bounded("" if narrow else "Active sites", "active_sites"),
        plain("" if bounds_alone or narrow else "Share", "active_sites_percent"),
        bounded("", "domains"),
        bounded("", "content_sites"),
    ]
    return Table(
        name or column,
        f"{'Redirects' if column == 'redirect' else 'Sites'} by {heading.lower()}",
        worded(heading, column),
        columns,
        [line(row) for row in rows],
        shown=shown,
        rest=_others(rows[shown:], sites, active),
        links=None if column in ("redirect", "product") else column,
    )


def _others(rows: Sequence[Row], all_sites: float, all_active: float) -> Line | None:
    """Estimates add up over rows, and bounds do not."""
    if not rows:
        return None
    sites, active = (
        sum(it["sites"]["estimate"] for it in rows),
        sum(it["active_sites"]["estimate"] for it in rows),
    )
    nothing = cells.words(None)
    figures = [cells.count(sites), cells.portion(sites, all_sites)]
    figures += [cells.count(active) if all_active else nothing, cells.portion(active, all_active)]
    return Line(f"{len(rows):,} others", [*figures, nothing, nothing])


def chart(summary: Summary, column: str) -> Chart:
    """Shares by sites beside shares by active sites."""

    def bar(figure: Share, whole: Share) -> Bar:
        share = share_of(figure, whole["estimate"])
        return Bar(share, percent(share["estimate"]))

    both = not is_mostly_inconclusive(summary) and summary["active_sites"]["estimate"] > 0
    rows = [
        (
            _label(column, row["key"]),
            [bar(row["sites"], summary["sites"]), bar(row["active_sites"], summary["active_sites"])][
                : 1 + both
            ],
        )
        for row in summary["by"][column][:CHART_ROWS]
    ]
    title = f"Share{'' if both else ' of sites'} by {_HEADINGS[column].lower()}"
    return bars(title, rows, shares=True, series=["Sites", "Active sites"][: 1 + both])


def address_tables(summary: Summary) -> list[Table]:
    bounds_alone, key = is_mostly_inconclusive(summary), worded("Address", "ip")

    def largest(name: str, title: str, addresses: Sequence[TopAddress]) -> Table:
        columns = [worded("Hoster", "network"), plain("", "country"), plain("Names", "names")]
        lines = [
            Line(
                it["ip"],
                [
                    cells.words(it["network"]),
                    cells.words(it["country"]),
                    cells.count(it["names"]),
                    cells.amount(it["active_sites"], alone=bounds_alone),
                ],
            )
            for it in addresses
        ]
        return Table(name, title, key, [*columns, bounded("Active sites", "active_sites")], lines, links="ip")

    wide = [
        Line(
            it["ip"],
            [
                cells.count(it["names"]),
                Cell(
                    f"{it['sampled_families']:,} of {it['families']:,}",
                    (it["sampled_families"], it["families"]),
                ),
                cells.amount(
                    Share(estimate=it["estimate"], low=it["floor"], high=it["ceiling"]), alone=bounds_alone
                ),
            ],
        )
        for it in summary["wide_addresses"]
    ]
    drawn = cells.Column("Families drawn", ("sampled_families", "families"))
    return [
        largest("addresses", "Addresses with the most names", summary["addresses_with_most_names"]),
        largest(
            "addresses-active",
            "Addresses with the most active sites",
            [] if bounds_alone else summary["addresses_with_most_active_sites"],
        ),
        Table(
            "addresses-wide",
            "Addresses that widen the bounds most",
            key,
            [plain("Names", "names"), drawn, bounded("Active sites", "active_sites")],
            wide,
            "Only a sample of their names was visited. A higher --max-per-address, or --method census, "
            "narrows the bounds.",
            links="ip",
        ),
    ]


def sites_table(sites: Sequence[Sequence[str | None]]) -> Table:
    columns = [worded(title, field) for title, field in (("Title", "title"), ("Category", "category"))]
    columns += [worded("Vendor", "vendor"), worded("", "network")]
    lines = [Line(host or "", [cells.words(it) for it in rest]) for host, *rest in sites]
    note = (
        f"Visited sites in alphabetical order, those with content first. The CSV has {len(lines):,}; "
        "webcensus query gives them all."
    )
    return Table(
        "sites", "Sites that answered", worded("Site", "host"), columns, lines, note, 25, links="host"
    )
