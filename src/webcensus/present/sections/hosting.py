"""Hosters and single addresses. An address's active sites never stand without bounds."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from webcensus.estimators.dimensions import UNKNOWN
from webcensus.estimators.intervals import together
from webcensus.estimators.summary import is_mostly_inconclusive
from webcensus.present.blocks import (
    Block,
    BlockGroup,
    Cell,
    Paragraph,
    TableBlock,
    TableColumn,
    Tagged,
    amount,
    bounded_percentage,
    count,
    exactly,
    percentage,
    sentences,
    value_of,
    words,
)
from webcensus.present.figures import number, percent
from webcensus.present.headings import heading, named
from webcensus.present.sections.breakdowns import charts_and_tables, known
from webcensus.results import Summary

_SYSTEMS = 4
_HOSTERS = 10
_ADDRESS = TableColumn("ip", "Address", value_of("ip"))
_NAMES = TableColumn("names", "Names", count)


def hosters(summary: Summary) -> Iterator[Block]:
    if not (columns := known(summary, "network", "country")):
        text = (
            "No address was placed with a hoster or in a country. That takes an address database, given with "
        )
        yield Paragraph(text, Tagged("code", "--ip-db"), ".")
        return
    introduction = (
        "A site's hoster is the company in whose network its server stands, and its country is that of the server. "
        "Where we visited only a sample of a hoster's sites, its estimate can be far off, so read it with its range."
    )
    yield from charts_and_tables(summary, introduction, columns)
    if known(summary, "os"):
        yield hosters_by_system(summary, _HOSTERS)


def hosters_by_system(summary: Summary, most: int | None = None) -> TableBlock:
    """The sites of the largest hosters, on each of the commonest systems."""
    systems = [row["key"] for row in summary["by"]["os"] if row["key"] != UNKNOWN]
    shown = systems if len(systems) <= _SYSTEMS else systems[: _SYSTEMS - 1]
    rarer = systems[len(shown) :]
    records = []
    for hoster in summary["networks_by_os"]:
        sites = {row["key"]: row["sites"] for row in hoster["os"]}
        figures = {system: sites.get(system, exactly(0)) for system in (*systems, UNKNOWN)}
        others = together([sites[system] for system in rarer if system in sites])
        records.append({"network": hoster["key"], **figures, "others": others.estimate})
    columns = [
        TableColumn("network", heading("network", summary["headings"]), value_of("network")),
        *(TableColumn(system, system, amount, unit="sites") for system in shown),
        TableColumn("others", "Others" if rarer else None, count),
        TableColumn(UNKNOWN, "Unknown", amount, unit="sites"),
        *(TableColumn(system, None, amount) for system in rarer),
    ]
    title = "Sites of the largest hosters, by operating system"
    whole = dict.fromkeys((*shown, UNKNOWN), exactly(summary["sites"]["estimate"]))
    note = "A 0 says that none was seen."
    return TableBlock("hosters-by-system", title, columns, records, note, most, whole=whole)


def concentration(summary: Summary) -> TableBlock:
    tops = {"top_1": "Largest", "top_3": "Top three", "top_10": "Top ten"}
    columns = [
        TableColumn(
            "market",
            "Kind of provider",
            lambda column: words(heading(column, summary["headings"])),
            of="column",
        ),
        *(TableColumn(f"{top}_percent", label, bounded_percentage, of=top) for top, label in tops.items()),
        TableColumn("among", None, words),
    ]
    note = "A hoster's share is of all sites. Any other share is of the registered domains that have such a provider."
    return TableBlock(
        "concentration",
        "Concentration: the shares of the largest providers",
        columns,
        summary["concentration"],
        note,
    )


def sharing(summary: Summary, *, all_seen: bool) -> Iterator[Block]:
    """A sample of the list has not `all_seen`: it misses most small addresses, and scales up those that it meets."""
    if not summary["addresses"]:
        return
    yield sentences(_sharing_sentences(summary, all_seen=all_seen))
    measures = ["names"] if is_mostly_inconclusive(summary) else ["names", "active_sites"]
    if all_seen:
        yield BlockGroup([in_bands(summary, measure) for measure in measures])
    yield from (largest(summary, measure) for measure in measures)
    note = "Only a sample of the names on these addresses was visited. A family is a few names that show one site."
    yield replace(widest(summary), note=note)


def _sharing_sentences(summary: Summary, *, all_seen: bool) -> Iterator[str]:
    yield "An address is the number by which a server is reached on the Internet, and many names can share one."
    if all_seen:
        yield f"An address has {number(summary['resolved'] / summary['addresses'], 1)} names on average."
    if (several := summary["names_with_several_addresses"]) is not None:
        yield (
            f"Of the names that have an address, {percent(several)} have several, to spread their visitors over "
            "servers. Each counts at its lowest address."
        )


def in_bands(summary: Summary, measure: str) -> TableBlock:
    """`measure` is `names` or `active_sites`, here and below."""
    what = measure.replace("_", " ")
    bands = summary["addresses_by_names" if measure == "names" else "addresses_by_active_sites"]
    columns = [
        TableColumn("band", f"{what.capitalize()} on it", _band, of="key"),
        TableColumn("addresses", "Addresses", count),
        TableColumn("addresses_percent", "Share", percentage, of="addresses_share"),
        _NAMES,
        TableColumn("names_percent", "Share", percentage, of="names_share"),
    ]
    note = ""
    if measure != "names" and (estimated := sum(band["sampled_addresses"] for band in bands)):
        note = f"For {number(estimated)} of the addresses, the row is an estimate from a sample."
    return TableBlock(
        f"addresses-by-{what.replace(' ', '-')}", f"Addresses by their number of {what}", columns, bands, note
    )


def _band(key: str) -> Cell:
    return words(key, label=re.sub(r"\d+", lambda digits: number(int(digits[0])), key).replace("-", "–"))


def largest(summary: Summary, measure: str) -> TableBlock:
    columns = [
        _ADDRESS,
        TableColumn("network", heading("network", summary["headings"]), named("network")),
        TableColumn("country", None, words),
        _NAMES,
        _active_sites(summary),
    ]
    if measure == "names":
        return TableBlock(
            "addresses", "Addresses with the most names", columns, summary["addresses_with_most_names"]
        )
    addresses = summary["addresses_with_most_active_sites"]
    return TableBlock("addresses-active", "Addresses with the most active sites", columns, addresses)


def widest(summary: Summary) -> TableBlock:
    records = [
        {
            **address,
            "drawn": Cell(f"{number(address['sampled_families'])} of {number(address['families'])}"),
            "active_sites": {
                "estimate": address["estimate"],
                "low": address["floor"],
                "high": address["ceiling"],
                "ci_low": address["ci_low"],
                "ci_high": address["ci_high"],
            },
        }
        for address in summary["wide_addresses"]
    ]
    columns = [
        _ADDRESS,
        _NAMES,
        TableColumn("drawn", "Families drawn"),
        TableColumn("sampled_families", None, count),
        TableColumn("families", None, count),
        _active_sites(summary),
    ]
    note = (
        "Only a sample of their names was visited. A higher --max-per-address, which draws up to a fifth of an "
        "address, or --method census narrows the bounds. The same folder takes either, and makes only the added visits."
    )
    return TableBlock(
        "addresses-wide", "Addresses that widen the bounds most", columns, records, note, is_headline=True
    )


def _active_sites(summary: Summary) -> TableColumn:
    return TableColumn("active_sites", "Active sites", partial(amount, alone=is_mostly_inconclusive(summary)))
