"""The report's overview: the headline, the domains, and the way from names to content."""

from collections.abc import Iterator
from operator import itemgetter
from typing import Any

from webcensus.estimate.compare.change import Comparison
from webcensus.estimate.dimensions import UNKNOWN
from webcensus.estimate.domain_usage import DomainUsage, UsageRow
from webcensus.estimate.rows import Row
from webcensus.estimate.summary import is_mostly_inconclusive
from webcensus.facts.use import UseClass
from webcensus.present.figures import in_words, is_exact, number, percent
from webcensus.present.report.charts import Bar, Chart, bars
from webcensus.present.table import Cell, Line, Table, amount, change, exactly, share_of, words
from webcensus.present.tables import counts
from webcensus.results import Summary

_UNNAMED = (UNKNOWN, "(none)")
_LEVELS = {"class": "group", "category": "part", "total": "total"}


def _exact(label: str, value: int, meaning: str) -> Line:
    return Line(label, {"estimate": amount(exactly(value)), "meaning": words(meaning)})


def _lines(summary: Summary) -> dict[str, Line]:
    return {
        "names": _exact("Names", summary["names"], "distinct host names"),
        "resolved": _exact(
            "Names with an address", summary["resolved"], "found in the DNS, or in an archive"
        ),
        **counts.headline(summary, alone=is_mostly_inconclusive(summary)),
    }


def headline(summary: Summary, *, of_archive: bool) -> list[Line]:
    """In an archive every name is a site, and where it has few front pages little is known of active sites."""
    lines = _lines(summary)
    wanted = [*["names"] * (not of_archive), "sites", "domains"]
    if of_archive and is_mostly_inconclusive(summary):
        with_page = summary["sites"]["seen"] - summary["could_not_tell_sites"]
        known = [
            ("Addresses", summary["addresses"], "that served them"),
            ("Front pages", with_page, "that could be read"),
        ]
        return [*(lines[it] for it in wanted), *(_exact(*it) for it in known)]
    return [lines[it] for it in (*wanted, "active_sites", "content_sites")]


def change_sentences(found: Comparison) -> Iterator[str]:
    """What a reader of last month's report wants to know first."""
    sites = change(found["sites"])
    within = f" ({sites.aside})" if sites.aside else ""
    verdict = "" if found["sites"]["news"] or not sites.aside else ", which may be no change"
    old, new = number(found["sites"]["old"]), number(found["sites"]["new"])
    yield f"Sites went from {old} to {new}: {sites.text}{within}{verdict}.".replace("-", "−")
    news = sorted(
        (row for row in found["by"].get("vendor", ()) if row["news"] and row["key"] != UNKNOWN),
        key=itemgetter("change"),
    )
    for rows, verb, sign in ((news[-1:], "gained", 1), (news[:1], "lost", -1)):
        for row in (it for it in rows if it["change"] * sign > 0):
            causes = [
                it["network"]
                for it in row.get("networks", ())
                if it["share"] >= 0.5 and it["network"] != UNKNOWN
            ]
            place = f", most of them at {causes[0][:60]}" if causes else ""
            name = "Servers with no banner" if row["key"] in _UNNAMED else row["key"][:60]
            yield f"{name} {verb} the most sites, {number(abs(row['change']))}{place}."
    if found["differences"]:
        yield "The two surveys were not made in the same way, which may explain some of this."


def sentences(summary: Summary, usage: DomainUsage, *, of_archive: bool) -> Iterator[str]:
    if not summary["names"]:
        yield "The survey has no names" + (f" under {summary['domain']}." if summary["domain"] else ".")
        return
    sites, bounds_alone = summary["sites"], is_mostly_inconclusive(summary)
    if of_archive:
        yield f"The collection has responses from {_many(sites['seen'], 'host')}."
    elif sites["seen"] == summary["names"] > 1:
        yield f"All {number(summary['names'])} names answered on the web."
    else:
        yield f"Of {_many(summary['names'], 'name')}, {in_words(sites)} answered on the web."
    if not sites["seen"]:
        return
    if not bounds_alone:
        high, low, error = (percent(usage.classes[it].per_mille / 1000) for it in list(UseClass)[:3])
        yield f"With copies and templates counted once, active sites number {in_words(summary['active_sites'])}."
        if usage.total:
            yield (
                f"Of {_many(usage.total, 'registered domain')}, {high} show content of their own, "
                f"{low} a placeholder, and {error} an error or nothing."
            )
        if mail := usage.classes.get(UseClass.MAIL):
            yield f"Another {percent(mail.per_mille / 1000)} take mail and have no site."
    vendors = [row for row in summary["by"]["vendor"] if row["key"] not in _UNNAMED]
    if vendors:
        yield _leader(vendors, summary, bounds_alone=bounds_alone)
    if bounds_alone:
        yield "Most of them showed no front page, so active sites can only be bounded."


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


def _many(count: int, noun: str) -> str:
    return f"{number(count)} {noun}{'s' * (count != 1)}"


def domains_table(usage: DomainUsage, *, brief: bool) -> Table:
    """`brief` leaves out the categories that hold nothing."""

    def line(entry: UsageRow, level: str) -> Line:
        share = Cell(percent(entry.per_mille / 1000), (entry.per_mille / 10,))
        cells = {"domains": amount(entry.domains), "percent": share, "level": words(level)}
        return Line(entry.label, cells, _LEVELS[level])

    lines = []
    for each, entry in usage.classes.items():
        parts = [part for part in usage.parts[each] if part.domains["high"] or not brief]
        parts = [] if each is UseClass.MAIL else parts
        lines += [line(entry, "class"), *(line(part, "category") for part in parts)]
    lines.append(line(usage.whole, "total"))
    note = ""
    if not all(is_exact(entry.domains) for entry in usage.classes.values()):
        note = "Bounds are the 95% sampling error. Their upper ends allow for the domains of which we could not tell."
    columns = {"domains": "Domains", "percent": "Share", "level": ""}
    return Table("domains", "Registered domains by use", columns, lines, "use", "Use", note)


def domains_chart(usage: DomainUsage) -> Chart:
    rows = [
        (it.label, [Bar(share_of(it.domains, usage.total), percent(it.per_mille / 1000))])
        for it in usage.classes.values()
    ]
    return bars("Share of registered domains", rows, shares=True)


def steps(summary: Summary) -> tuple[Table, Chart]:
    """The way from names to active sites. Each step is a part of the one before, which content sites are not."""
    figures: dict[str, Any] = {**summary, "names": exactly(summary["names"])}
    figures["resolved"] = exactly(summary["resolved"])
    lines, rows = [], []
    for name, line in _lines(summary).items():
        if name not in ("domains", "content_sites"):
            cell = line.cells["estimate"]
            lines.append(Line(line.key, {**line.cells, "count": cell}))
            rows.append((line.key, [Bar(figures[name], cell.main, alone=not cell.text)]))
    columns = {"count": "Count", "meaning": "What is counted"}
    table = Table("steps", "The counts, step by step", columns, lines, "step", "Step")
    return table, bars("From names to active sites", rows, shares=False)
