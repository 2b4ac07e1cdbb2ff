"""The report's part on how much there is: the headline, the domains, and the way from names to content."""

from collections.abc import Iterator
from typing import NamedTuple

from webcensus.report import table as cells
from webcensus.report.charts import Bar, Chart, bars
from webcensus.report.ledger import Class, Entry, Ledger
from webcensus.report.rows import Row, Share
from webcensus.report.summary import Summary, is_blind
from webcensus.report.table import Cell, Kind, Line, Table, bounded, exactly, in_words, percent, plain, worded
from webcensus.report.untold import MEANINGS
from webcensus.stats.tally import UNKNOWN

_UNNAMED = (UNKNOWN, "(none)")


class Step(NamedTuple):
    label: str
    figure: Share
    meaning: str
    alone: bool = False


def steps(summary: Summary) -> list[Step]:
    blind = is_blind(summary)
    return [
        Step("Names", exactly(summary["names"]), "host names on the list"),
        Step("Names with an address", exactly(summary["resolved"]), "found in the DNS, or in an archive"),
        Step("Sites", summary["sites"], "names that gave an HTTP response"),
        Step("Active sites", summary["active_sites"], "distinct page structures on each address", blind),
        Step("Content sites", summary["content_sites"], "distinct pages with content of their own", blind),
    ]


def headline(summary: Summary) -> list[Step]:
    names, _, sites, *distinct = steps(summary)
    domains = Step("Domains with a site", summary["domains"], "registered domains that answered")
    return [names, sites, domains, *distinct]


def sentences(summary: Summary, ledger: Ledger) -> Iterator[str]:
    if not summary["names"]:
        yield "The list has no names" + (f" under {summary['domain']}." if summary["domain"] else ".")
        return
    sites, blind = summary["sites"], is_blind(summary)
    if sites["seen"] == summary["names"] > 1:
        yield f"All {summary['names']:,} names answered on the web."
    else:
        yield f"Of {_many(summary['names'], 'name')}, {in_words(sites)} answered on the web."
    if not sites["seen"]:
        return
    if blind:
        yield "Most of them showed no front page, so active sites can only be bounded."
    else:
        high, low, error = (percent(ledger.classes[it].per_mille / 1000) for it in list(Class)[:3])
        yield f"With copies and templates counted once, active sites number {in_words(summary['active_sites'])}."
        if ledger.total:
            yield (
                f"Of {_many(ledger.total, 'registered domain')}, {high} show content of their own, "
                f"{low} a placeholder, and {error} an error or nothing."
            )
    vendors = [row for row in summary["by"]["vendor"] if row["key"] not in _UNNAMED]
    if vendors:
        yield _leader(vendors, summary, blind=blind)


def _leader(vendors: list[Row], summary: Summary, *, blind: bool) -> str:
    first, whole = vendors[0], summary["active_sites"]["estimate"]
    share = percent(first["sites"]["estimate"] / summary["sites"]["estimate"])
    sentence = f"{first['key'][:60]} serves {share} of sites"
    if blind or not whole:
        return f"{sentence}."
    sentence += f" and {percent(first['active_sites']['estimate'] / whole)} of active sites"
    best = max(vendors, key=lambda row: row["active_sites"]["estimate"])
    if best["active_sites"]["low"] > first["active_sites"]["high"]:
        lead = percent(best["active_sites"]["estimate"] / whole)
        sentence += f"; by active sites, {best['key'][:60]} leads with {lead}"
    return f"{sentence}."


def _many(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'s' * (amount != 1)}"


def domains_table(ledger: Ledger, *, brief: bool) -> Table:
    """`brief` leaves out the categories that hold nothing."""

    def line(entry: Entry, kind: Kind) -> Line:
        share = Cell(f"{entry.per_mille / 10:.1f}%", (entry.per_mille / 10,))
        level = {Kind.GROUP: "class", Kind.PART: "category"}.get(kind, "total")
        return Line(entry.label, [cells.amount(entry.domains), share, cells.words(level)], kind)

    lines = []
    for each, entry in ledger.classes.items():
        parts = [part for part in ledger.parts[each] if part.domains["high"] or not brief]
        lines += [line(entry, Kind.GROUP), *(line(part, Kind.PART) for part in parts)]
    lines.append(line(Entry("All domains", exactly(ledger.total), 1000 * bool(ledger.total)), Kind.TOTAL))
    note = ""
    if not all(cells.is_exact(entry.domains) for entry in ledger.classes.values()):
        note = (
            "Bounds are the 95% sampling error. The domains drawn on each address are scaled to the number "
            "listed there, so a sum of rows can differ a little from the headline's domains with a site."
        )
    columns = [bounded("Domains", "domains"), plain("Share", "percent"), plain("", "level")]
    return Table("domains", "Registered domains by use", worded("Use", "use"), columns, lines, note)


def domains_chart(ledger: Ledger) -> Chart:
    rows = [
        (it.label, [Bar(cells.share_of(it.domains, ledger.total), f"{it.per_mille / 10:.1f}%")])
        for it in ledger.classes.values()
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


def untold_table(summary: Summary) -> Table:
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
