"""The report's part on how much there is: the headline, the domains, and the way from names to content."""

from collections.abc import Iterator
from typing import NamedTuple

from webcensus.estimate.domain_usage import DomainUsage, UsageRow, UseClass
from webcensus.estimate.inconclusive import MEANINGS
from webcensus.estimate.rows import Row, Share
from webcensus.estimate.summary import is_mostly_inconclusive
from webcensus.estimate.tally import UNKNOWN
from webcensus.present import table as cells
from webcensus.present.report.charts import Bar, Chart, bars
from webcensus.present.table import (
    Cell,
    Line,
    LineKind,
    Table,
    bounded,
    exactly,
    in_words,
    percent,
    plain,
    worded,
)
from webcensus.results import Summary

_UNNAMED = (UNKNOWN, "(none)")


class Step(NamedTuple):
    label: str
    figure: Share
    meaning: str
    alone: bool = False


def steps(summary: Summary) -> list[Step]:
    bounds_alone = is_mostly_inconclusive(summary)
    return [
        Step("Names", exactly(summary["names"]), "host names on the list"),
        Step("Names with an address", exactly(summary["resolved"]), "found in the DNS, or in an archive"),
        Step("Sites", summary["sites"], "names that gave an HTTP response"),
        Step(
            "Active sites", summary["active_sites"], "distinct page structures on each address", bounds_alone
        ),
        Step(
            "Content sites",
            summary["content_sites"],
            "distinct pages with content of their own",
            bounds_alone,
        ),
    ]


def headline(summary: Summary) -> list[Step]:
    names, _, sites, *distinct = steps(summary)
    domains = Step("Domains with a site", summary["domains"], "registered domains that answered")
    return [names, sites, domains, *distinct]


def sentences(summary: Summary, usage: DomainUsage) -> Iterator[str]:
    if not summary["names"]:
        yield "The list has no names" + (f" under {summary['domain']}." if summary["domain"] else ".")
        return
    sites, bounds_alone = summary["sites"], is_mostly_inconclusive(summary)
    if sites["seen"] == summary["names"] > 1:
        yield f"All {summary['names']:,} names answered on the web."
    else:
        yield f"Of {_many(summary['names'], 'name')}, {in_words(sites)} answered on the web."
    if not sites["seen"]:
        return
    if bounds_alone:
        yield "Most of them showed no front page, so active sites can only be bounded."
    else:
        high, low, error = (percent(usage.classes[it].per_mille / 1000) for it in list(UseClass)[:3])
        yield f"With copies and templates counted once, active sites number {in_words(summary['active_sites'])}."
        if usage.total:
            yield (
                f"Of {_many(usage.total, 'registered domain')}, {high} show content of their own, "
                f"{low} a placeholder, and {error} an error or nothing."
            )
    vendors = [row for row in summary["by"]["vendor"] if row["key"] not in _UNNAMED]
    if vendors:
        yield _leader(vendors, summary, bounds_alone=bounds_alone)


def _leader(vendors: list[Row], summary: Summary, *, bounds_alone: bool) -> str:
    first, whole = vendors[0], summary["active_sites"]["estimate"]
    share = percent(first["sites"]["estimate"] / summary["sites"]["estimate"])
    sentence = f"{first['key'][:60]} serves {share} of sites"
    if bounds_alone or not whole:
        return f"{sentence}."
    sentence += f" and {percent(first['active_sites']['estimate'] / whole)} of active sites"
    best = max(vendors, key=lambda row: row["active_sites"]["estimate"])
    if best["active_sites"]["low"] > first["active_sites"]["high"]:
        lead = percent(best["active_sites"]["estimate"] / whole)
        sentence += f"; by active sites, {best['key'][:60]} leads with {lead}"
    return f"{sentence}."


def _many(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'s' * (amount != 1)}"


def domains_table(usage: DomainUsage, *, brief: bool) -> Table:
    """`brief` leaves out the categories that hold nothing."""

    def line(entry: UsageRow, kind: LineKind) -> Line:
        share = Cell(f"{entry.per_mille / 10:.1f}%", (entry.per_mille / 10,))
        level = {LineKind.GROUP: "class", LineKind.PART: "category"}.get(kind, "total")
        return Line(entry.label, [cells.amount(entry.domains), share, cells.words(level)], kind)

    lines = []
    for each, entry in usage.classes.items():
        parts = [part for part in usage.parts[each] if part.domains["high"] or not brief]
        lines += [line(entry, LineKind.GROUP), *(line(part, LineKind.PART) for part in parts)]
    lines.append(
        line(UsageRow("All domains", exactly(usage.total), 1000 * bool(usage.total)), LineKind.TOTAL)
    )
    note = ""
    if not all(cells.is_exact(entry.domains) for entry in usage.classes.values()):
        note = (
            "Bounds are the 95% sampling error. The domains drawn on each address are scaled to the number "
            "listed there, so a sum of rows can differ a little from the headline's domains with a site."
        )
    columns = [bounded("Domains", "domains"), plain("Share", "percent"), plain("", "level")]
    return Table("domains", "Registered domains by use", worded("Use", "use"), columns, lines, note)


def domains_chart(usage: DomainUsage) -> Chart:
    rows = [
        (it.label, [Bar(cells.share_of(it.domains, usage.total), f"{it.per_mille / 10:.1f}%")])
        for it in usage.classes.values()
    ]
    return bars("Share of registered domains", rows, shares=True)


def steps_table(summary: Summary) -> Table:
    lines = [
        Line(it.label, [cells.amount(it.figure, alone=it.alone), cells.words(it.meaning)])
        for it in steps(summary)
    ]
    columns = [bounded("Count", "count"), worded("What is counted", "meaning")]
    return Table("steps", "The counts, step by step", worded("Step", "step"), columns, lines)


def steps_chart(summary: Summary) -> Chart:
    rows = [
        (it.label, [Bar(it.figure, cells.amount(it.figure, alone=it.alone).text, it.alone)])
        for it in steps(summary)
    ]
    return bars("From names to content sites", rows, shares=False)


def inconclusive_table(summary: Summary) -> Table:
    lines = [
        Line(reason, [cells.count(names), cells.words(MEANINGS.get(reason))], label=reason.replace("_", " "))
        for reason, names in summary["could_not_tell_by_reason"].items()
    ]
    columns = [plain("Names", "names"), worded("Meaning", "meaning")]
    note = (
        f"These names stand for {percent(summary['could_not_tell_share'])} of the list. They are never counted "
        "as dead, and raise the upper bounds."
    )
    return Table(
        "could-not-tell", "Where we could not tell", worded("Reason", "reason"), columns, lines, note
    )
