"""A survey as a whole: its totals, the use of its domains, and what we could not tell."""

from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any

from webcensus.estimators.audit.categories import CategoryAudit
from webcensus.estimators.dimensions import EMPTY_LIST, OTHERS, UNKNOWN
from webcensus.estimators.domain_usage import DomainUsage, UsageRow
from webcensus.estimators.intervals import share_in
from webcensus.estimators.measures import OF_SITES, Measure
from webcensus.estimators.rows import Row
from webcensus.estimators.summary import MEANINGS, is_mostly_inconclusive
from webcensus.facts.category.errors import MISSED, pooled
from webcensus.facts.template import SHELL_HEADING
from webcensus.facts.use import UseClass
from webcensus.present.blocks import (
    BarChart,
    Block,
    BlockGroup,
    Headline,
    KeyFigure,
    Mark,
    Paragraph,
    Rest,
    Style,
    TableBlock,
    TableColumn,
    Tagged,
    amount,
    count,
    exactly,
    sentences,
    words,
)
from webcensus.present.figures import enumerated, in_words, number, percent, quantity
from webcensus.present.sections import breakdowns
from webcensus.results import Summary

_MOST_NAMED = 3
SHARED_PAGES = (
    "A page that several names show on one address is one active or content site, and counts for just one of those "
    "names. That may be a name outside this part of the list. So the parts add up to the whole, and a part may show "
    "more distinct pages than are counted for it."
)


def key_figures(figures: Mapping[str, Any], *, bounds_alone: bool) -> dict[str, KeyFigure]:
    """Of a survey or of a group of sites. With `bounds_alone`, active and content sites have no estimate."""
    return {
        measure: KeyFigure(
            measure.label,
            amount(figures[measure], alone=bounds_alone and measure.counting.is_distinct),
            measure.meaning,
        )
        for measure in OF_SITES
    }


def group_headline(figures: Mapping[str, Any], bounds_alone: bool) -> Headline:
    return Headline(list(key_figures(figures, bounds_alone=bounds_alone).values()))


def totals(figures: Mapping[str, Mapping[str, Any]], alone: Container[str] = ()) -> TableBlock:
    """Counts by their labels. Those named in `alone` have only their bounds."""
    columns = [
        TableColumn("counted", "", words),
        TableColumn("estimate", "Estimate"),
        TableColumn("seen", "Seen", count),
    ]
    records = [
        {"counted": label, "estimate": amount(figure, alone=label in alone), "seen": figure["seen"]}
        for label, figure in figures.items()
    ]
    return TableBlock("totals", "", columns, records, is_headline=True)


def headline(summary: Summary, *, of_archive: bool) -> Headline:
    """In an archive every name is a site, and where it has few front pages little is known of active sites."""
    bounds_alone = is_mostly_inconclusive(summary)
    sites, domains, *distinct = key_figures(summary, bounds_alone=bounds_alone).values()
    if not of_archive:
        return Headline([_names(summary), sites, domains, *distinct])
    if not bounds_alone:
        return Headline([sites, domains, *distinct])
    with_page = summary["sites"]["seen"] - summary["could_not_tell_sites"]
    addresses = KeyFigure("Addresses", count(summary["addresses"]), "that served them")
    return Headline(
        [sites, domains, addresses, KeyFigure("Front pages", count(with_page), "that could be read")]
    )


def _names(summary: Summary) -> KeyFigure:
    return KeyFigure(Measure.NAMES.label, amount(exactly(summary["names"])), Measure.NAMES.meaning)


def findings(summary: Summary, usage: DomainUsage, *, of_archive: bool) -> Iterator[str]:
    if not summary["names"]:
        yield "The survey has no names" + (f" under {summary['domain']}." if summary["domain"] else ".")
        return
    sites = summary["sites"]
    bounds_alone = is_mostly_inconclusive(summary)
    if of_archive:
        yield f"The collection has responses from {quantity(sites['seen'], 'host')}."
    elif sites["seen"] == summary["names"] > 1:
        yield f"All {number(summary['names'])} names answered on the web."
    else:
        yield f"Of {quantity(summary['names'], 'name')}, {in_words(sites)} answered on the web."
    if not sites["seen"]:
        return
    if not bounds_alone:
        shares = {use: _share(row.figure) for use, row in usage.classes.items()}
        yield f"With copies and templates counted once, active sites number {in_words(summary['active_sites'])}."
        if usage.total:
            yield (
                f"Of {quantity(usage.total, 'registered domain')}, {shares[UseClass.HIGH]} show content of their own, "
                f"{shares[UseClass.LOW]} a placeholder, and {shares[UseClass.ERROR]} an error or nothing."
            )
        if UseClass.MAIL in shares:
            yield f"Another {shares[UseClass.MAIL]} take mail and have no site."
    if vendors := [row for row in summary["by"]["vendor"] if row["key"] not in (UNKNOWN, EMPTY_LIST, OTHERS)]:
        yield _leader(vendors, bounds_alone=bounds_alone)
    if bounds_alone:
        yield "Most of them showed no front page, so active sites can only be bounded."


def _leader(vendors: list[Row], *, bounds_alone: bool) -> str:
    first, *tied = leaders = _largest(vendors, Measure.SITES)
    if tied:
        return f"{_named(leaders)} are level, with {_share(first['sites'])} of sites each."
    sentence = f"{_named(leaders)} serves {_share(first['sites'])} of sites"
    if bounds_alone or first["active_sites"]["share"] is None:
        return f"{sentence}."
    sentence += f" and {_share(first['active_sites'])} of active sites"
    best = _largest(vendors, Measure.ACTIVE_SITES)
    active = best[0]["active_sites"]
    if active["low"] > first["active_sites"]["high"]:
        standing = (
            f"are level in the lead, with {_share(active)} each"
            if best[1:]
            else f"leads with {_share(active)}"
        )
        sentence += f"; by active sites, {_named(best)} {standing}"
    return f"{sentence}."


def _largest(rows: Sequence[Mapping[str, Any]], measure: Measure) -> list[Mapping[str, Any]]:
    """All that a reader sees with the highest count."""
    most = max(round(row[measure]["estimate"]) for row in rows)
    return [row for row in rows if round(row[measure]["estimate"]) == most]


def _named(vendors: Sequence[Mapping[str, Any]]) -> str:
    names = [vendor["key"][:60] for vendor in vendors]
    return f"{number(len(names))} vendors" if len(names) > _MOST_NAMED else enumerated(names, "and")


def _share(figure: Mapping[str, Any]) -> str:
    return percent(figure["share"] or 0)


def use_of_domains(summary: Summary, usage: DomainUsage, whole: str) -> Iterator[Block]:
    """`whole` is the word for all the names: list or collection."""
    bounds_alone = is_mostly_inconclusive(summary)
    yield Paragraph(
        f"Each registered domain stands in one row, so the table adds up to the {whole}, but for rounding. High "
        "content, low content and errors follow the classes that the European registries of CENTR report. A "
        "redirect out of the domain is not followed, and stands apart."
    )
    table = _uses_table(usage, without_empty=bounds_alone)
    charts = [_steps_chart(summary)]
    if bounds_alone:
        yield Paragraph(
            "Most sites showed no front page. Their domains stand under “could not tell”, and active and content "
            "sites are given as bounds alone."
        )
    else:
        bars = [
            (row.label, [Mark(share_in(row.figure), _share(row.figure))]) for row in usage.classes.values()
        ]
        charts.insert(0, BarChart("Share of registered domains", bars, of_shares=True, range=table.range))
    yield from category_audit(summary)
    yield BlockGroup([table, BlockGroup(charts, side_by_side=False)])


def _uses_table(usage: DomainUsage, *, without_empty: bool) -> TableBlock:
    rows: list[tuple[UsageRow, str]] = []
    for use, row in usage.classes.items():
        rows.append((row, "class"))
        if use is not UseClass.MAIL:
            rows += [
                (part, "category") for part in usage.parts[use] if part.domains["high"] or not without_empty
            ]
    rows.append((usage.whole, "total"))
    columns = [
        TableColumn("use", "Use", words),
        TableColumn("domains", "Domains", amount),
        TableColumn("percent", "Share", breakdowns.share, of="figure"),
        TableColumn("level", None, words),
    ]
    records = [
        {"use": row.label, "domains": row.domains, "figure": row.figure, "level": level}
        for row, level in rows
    ]
    kinds = [{"class": "group", "category": "part", "total": "total"}[level] for _, level in rows]
    whole = {"domains": usage.whole.figure}
    return TableBlock("domains", "Registered domains by use", columns, records, kinds=kinds, whole=whole)


def _steps(summary: Summary) -> list[tuple[KeyFigure, Mapping[str, Any]]]:
    """From names to active sites. Each step is a part of the one before, which content sites are not."""
    shown = key_figures(summary, bounds_alone=is_mostly_inconclusive(summary))
    resolved = exactly(summary["resolved"])
    return [
        (_names(summary), exactly(summary["names"])),
        (
            KeyFigure("Names with an address", amount(resolved), "found in the DNS, or in an archive"),
            resolved,
        ),
        (shown["sites"], summary["sites"]),
        (shown["active_sites"], summary["active_sites"]),
    ]


def _steps_chart(summary: Summary) -> BarChart:
    bars = [
        (step.label, [Mark(figure, step.cell.main, alone=not step.cell.text)])
        for step, figure in _steps(summary)
    ]
    return BarChart("From names to active sites", bars)


def names_to_content(summary: Summary) -> Iterator[Block]:
    yield Paragraph(
        "Many names show the same page: a parking service can answer for thousands with one template. Three figures "
        "allow for that: ",
        Tagged("em", "high content"),
        " counts the registered domains that show content, copies included; ",
        Tagged("em", "content sites"),
        " count each such page once on an address; and ",
        Tagged("em", "active sites"),
        " count each page structure once on an address, placeholders included, so that sites which share a theme "
        "are one.",
        *_shells(summary),
    )
    columns = [
        TableColumn("step", "Step", words, of="label"),
        TableColumn("count", "Count", of="cell"),
        TableColumn("meaning", "What is counted", words),
    ]
    steps = [step._asdict() for step, _ in _steps(summary)]
    note = SHARED_PAGES if summary["domain"] or summary["where"] else ""
    yield TableBlock("steps", "The counts, step by step", columns, steps, note, is_headline=True)
    yield BlockGroup(
        [breakdowns.table(summary, column) for column in breakdowns.known(summary, "category", "redirect")]
    )
    yield from could_not_tell(summary)


def _shells(summary: Summary) -> Iterator[str]:
    # A kept column may have taken the fact's name, but not its heading.
    column = next((name for name, heading in summary["headings"].items() if heading == SHELL_HEADING), "")
    for row in summary["by"].get(column, ()):
        if row["key"] == "true" and row["content_sites"]["estimate"]:
            yield (
                f" Of the content sites, {in_words(row['content_sites'])} are known by their script shell alone: "
                "scripts draw all that they show, and we run none. Some of those may be placeholders."
            )


def could_not_tell(summary: Summary, most_networks: int | None = None) -> Iterator[Block]:
    columns = [
        TableColumn("reason", "Reason", lambda reason: words(reason, label=reason.replace("_", " "))),
        TableColumn("names", "Names", count),
        TableColumn("meaning", "Meaning", lambda reason: words(MEANINGS.get(reason)), of="reason"),
    ]
    reasons = [
        {"reason": reason, "names": names} for reason, names in summary["could_not_tell_by_reason"].items()
    ]
    whole = "the hosts" if summary.get("captured") else "the list"
    note = (
        f"They stand for {percent(summary['could_not_tell_share'])} of {whole}. They are never counted as dead, and "
        "raise the upper end of the full bounds."
    )
    total = Rest("in all", {"names": count(summary["could_not_tell"])}) if reasons[1:] else None
    yield TableBlock("could-not-tell", "Names of which we could not tell", columns, reasons, note, rest=total)
    columns = [
        TableColumn("network", "Network", words),
        TableColumn("asn", "AS", lambda asn: words(f"AS{asn}" if asn else None)),
        TableColumn("reason", "Reason", lambda reason: words(reason.replace("_", " "))),
        TableColumn("names", "Names hidden", count),
        TableColumn("addresses", "Addresses", count),
        TableColumn(
            "some_addresses",
            "Such as",
            lambda addresses: words(", ".join(addresses), label=", ".join(addresses[:2])),
        ),
    ]
    note = "We could not tell what these names show. A visited name counts for all that it stands for."
    yield TableBlock(
        "shut-out", "Networks that shut us out", columns, summary["shut_out"], note, most_networks
    )


def is_audited(summary: Summary) -> bool:
    return bool(summary["category_audit"] and summary["category_audit"]["audited"])


def rendering(summary: Summary) -> Iterator[Block]:
    if found := summary.get("rendering"):
        yield Paragraph(
            f"A browser rendered {number(found['rendered'])} of the survey's sites, and skipped "
            f"{number(found['skipped'])}. That sample corrects every table, and the ranges allow for its error.",
            style=Style.NOTE,
        )


def category_audit(summary: Summary) -> Iterator[Block]:
    """How far a person has checked the categories."""
    if summary["sites"]["seen"]:
        style = Style.NOTE if is_audited(summary) else Style.NOTICE
        yield sentences(_audit_sentences(summary), style, "category-audit")
        if not (is_audited(summary) or _is_answered(summary)):
            yield Paragraph(
                "`webcensus audit --of category` measures them here, and corrects every table.",
                style=Style.ADVICE,
            )


def _audit_progress(audit: CategoryAudit) -> tuple[int, int]:
    """How many pages have an answer, and how many are wanted."""
    parts = audit["templates"], audit["sample"]
    return sum(part["labelled"] + part["skipped"] for part in parts), sum(part["wanted"] for part in parts)


def _is_answered(summary: Summary) -> bool:
    if not (audit := summary["category_audit"]):
        return False
    done, wanted = _audit_progress(audit)
    return done >= wanted


def _audit_sentences(summary: Summary) -> Iterator[str]:
    audit = summary["category_audit"]
    categories = "categories"
    if audit and (templates := audit["templates"]["labelled"]):
        categories = "other categories"
        settled = number(audit["settled_sites"])
        yield f"A person labelled {number(templates)} of the templates, which settles {settled} sites."
    if audit and audit["audited"]:
        if labelled := audit["sample"]["labelled"]:
            yield (
                f"A sample of {number(labelled)} labelled sites corrects every table, and both kinds of range allow "
                "for what that sample leaves open."
            )
        if skipped := audit["templates"]["skipped"]:
            yield f"The ranges allow for any category of the templates that were skipped: {number(skipped)}."
        return
    yield (
        f"The {categories} are a classifier's, and both kinds of range allow for its errors. On real pages that were "
        f"new to it, it took {pooled(MISSED).chance:.0%} of the kinds of placeholder for content, so content is "
        "more likely too high than too low."
    )
    if _is_answered(summary):
        yield "The audit's sample does not correct these figures: see the warning."
    elif audit:
        done, wanted = _audit_progress(audit)
        yield f"The audit is unfinished: {number(done)} of {number(wanted)} pages are labelled or skipped."
