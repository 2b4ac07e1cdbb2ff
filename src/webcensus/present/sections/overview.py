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
from webcensus.present.figures import (
    about,
    enumerated,
    in_words,
    number,
    percent,
    percents_of_whole,
    quantity,
)
from webcensus.present.headings import heading, label, named
from webcensus.present.sections import breakdowns
from webcensus.results import Summary

_MOST_NAMED = 3
_USES = {
    UseClass.HIGH: "show content of their own",
    UseClass.LOW: "show a placeholder such as a “for sale” page",
    UseClass.ERROR: "show an error or have no site",
    UseClass.REDIRECT: "redirect visitors to another site",
    UseClass.MAIL: "are used for mail only",
    UseClass.INCONCLUSIVE: "kept us out or gave no clear answer, so we could not tell",
}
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
        {"counted": name, "estimate": amount(figure, alone=name in alone), "seen": figure["seen"]}
        for name, figure in figures.items()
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


def use_in_brief(usage: DomainUsage, whole: str) -> tuple[Paragraph, BarChart]:
    """`whole` is the word for all the names: list or collection."""
    rows = {use: row.figure for use, row in usage.classes.items() if row.figure["estimate"]}
    shares = dict(zip(rows, percents_of_whole([row["share"] or 0 for row in rows.values()]), strict=True))
    clauses = [f"{share} {_USES[use]}" for use, share in shares.items()]
    domains = quantity(usage.total, "registered domain")
    bars = [(label("use", use), [Mark(share_in(row), shares[use])]) for use, row in rows.items()]
    shown = _uses_table(usage, without_empty=False).range
    return (
        Paragraph(f"Of the {domains} in the {whole}, {enumerated(clauses, 'and')}.", style=Style.LEAD),
        BarChart("How the registered domains are used", bars, of_shares=True, range=shown),
    )


def findings(summary: Summary, *, of_archive: bool) -> Iterator[str]:
    """The headline has the ranges of these figures."""
    if not summary["names"]:
        yield "The survey has no names" + (f" under {summary['domain']}." if summary["domain"] else ".")
        return
    sites = summary["sites"]
    bounds_alone = is_mostly_inconclusive(summary)
    if of_archive:
        yield f"The collection has responses from {quantity(sites['seen'], 'site')}."
    else:
        more = ", since a domain can have several" if summary["names"] > summary["registrations"] else ""
        yield f"The list has {quantity(summary['names'], 'name')}{more}."
        yield f"A name at which a web server answers is a site, and the list has {about(sites)} of those."
    if not sites["seen"]:
        return
    if not bounds_alone:
        active = summary["active_sites"]
        noun = "active site" if round(active["estimate"]) == 1 else "active sites"
        yield f"Counting those that share a layout and a server just once leaves {about(active)} {noun}."
    if vendors := [row for row in summary["by"]["vendor"] if row["key"] not in (UNKNOWN, EMPTY_LIST, OTHERS)]:
        yield _leader(vendors, bounds_alone=bounds_alone)
    if bounds_alone:
        yield "Most of the sites showed no front page, so we can give only a range for active and content sites."


def _leader(vendors: list[Row], *, bounds_alone: bool) -> str:
    first, *tied = leaders = _largest(vendors, Measure.SITES)
    if tied:
        return (
            f"In server software, {_named(leaders)} are level, with {_share(first['sites'])} of sites each."
        )
    sentence = (
        f"The commonest server software is {_named(leaders)}, which serves {_share(first['sites'])} of sites"
    )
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
        sentence += f". Among active sites, {_named(best)} {standing}"
    return f"{sentence}."


def _largest(rows: Sequence[Mapping[str, Any]], measure: Measure) -> list[Mapping[str, Any]]:
    """All that a reader sees with the highest count."""
    most = max(round(row[measure]["estimate"]) for row in rows)
    return [row for row in rows if round(row[measure]["estimate"]) == most]


def _named(vendors: Sequence[Mapping[str, Any]]) -> str:
    names = [vendor["key"][:60] for vendor in vendors]
    return f"{number(len(names))} makers" if len(names) > _MOST_NAMED else enumerated(names, "and")


def _share(figure: Mapping[str, Any]) -> str:
    return percent(figure["share"] or 0)


def use_of_domains(summary: Summary, usage: DomainUsage, whole: str) -> Iterator[Block]:
    bounds_alone = is_mostly_inconclusive(summary)
    yield Paragraph(
        f"Each registered domain of the {whole} stands in one row, and each row is rounded by itself. A placeholder "
        "is a page that stands in for a site, such as a hoster's default page or a bare listing of files. A domain "
        "with no address leads to no server at all. The first three groups are those that CENTR, the association of "
        "Europe's domain registries, calls high content, low content and errors."
    )
    if bounds_alone:
        yield Paragraph("Most sites showed no front page, so their domains stand under “could not tell”.")
    yield _uses_table(usage, without_empty=bounds_alone)
    yield from category_audit(summary)


def _uses_table(usage: DomainUsage, *, without_empty: bool) -> TableBlock:
    rows: list[tuple[UsageRow, str, str]] = []
    for use, row in usage.classes.items():
        rows.append((row, "class", "group"))
        if use is not UseClass.MAIL:
            parts = usage.parts[use]
            kind = "part" if parts[1:] else "repeat"
            rows += [(part, "category", kind) for part in parts if part.domains["high"] or not without_empty]
    rows.append((usage.whole, "total", "total"))
    columns = [
        TableColumn("use", "Use", named("use")),
        TableColumn("domains", Measure.REGISTRATIONS.label, amount),
        TableColumn("percent", "Share", breakdowns.share, of="figure"),
        TableColumn("level", None, words),
    ]
    records = [
        {"use": row.label, "domains": row.domains, "figure": row.figure, "level": level}
        for row, level, _ in rows
    ]
    kinds = [kind for *_, kind in rows]
    whole = {"domains": usage.whole.figure}
    return TableBlock("domains", "Registered domains by use", columns, records, kinds=kinds, whole=whole)


def _steps(summary: Summary) -> list[tuple[KeyFigure, Mapping[str, Any]]]:
    """From names to active sites. Each step is a part of the one before, which content sites are not."""
    shown = key_figures(summary, bounds_alone=is_mostly_inconclusive(summary))
    resolved = exactly(summary["resolved"])
    return [
        (_names(summary), exactly(summary["names"])),
        (
            KeyFigure("Names with an address", amount(resolved), "names that lead to a server"),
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
        "Many names show the same page: one company can put its “for sale” page on thousands. So there are three "
        "ways to count. ",
        Tagged("em", "Sites"),
        " count every name that answers. ",
        Tagged("em", "Content sites"),
        " count only those with content of their own, and copies on one server once. ",
        Tagged("em", "Active sites"),
        " count each layout on a server once, placeholders included, so sites that differ only in their text are "
        "one. That is why there can be more content sites than active sites.",
        *_shells(summary),
    )
    columns = [
        TableColumn("step", "Step", words, of="label"),
        TableColumn("count", "Count", of="cell"),
        TableColumn("meaning", "What is counted", words),
    ]
    steps = [step._asdict() for step, _ in _steps(summary)]
    note = SHARED_PAGES if summary["domain"] or summary["where"] else ""
    table = TableBlock("steps", "The counts, step by step", columns, steps, note, is_headline=True)
    yield BlockGroup([table, _steps_chart(summary)])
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
                "an empty page that is filled only in a visitor's browser. Some of those may be placeholders."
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
        TableColumn("network", hoster := heading("network", summary["headings"]), named("network")),
        TableColumn("asn", None, lambda asn: words(f"AS{asn}" if asn else None)),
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
        "shut-out", f"{hoster}s that shut us out", columns, summary["shut_out"], note, most_networks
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
    pages = "each page"
    if audit and (templates := audit["templates"]["labelled"]):
        pages = "each other page"
        settled = number(audit["settled_sites"])
        yield f"A person labelled {number(templates)} pages that many sites share, which settles {settled} sites."
    if audit and audit["audited"]:
        if labelled := audit["sample"]["labelled"]:
            yield (
                f"In an audit, a person checked a sample of {number(labelled)} sites. It corrects every table, and the "
                "ranges allow for what that sample leaves open."
            )
        if skipped := audit["templates"]["skipped"]:
            yield f"The ranges allow for any kind of the shared pages that were skipped: {number(skipped)}."
        return
    yield (
        f"A program judged what kind {pages} is, and the ranges allow for its mistakes. In a test on real pages, it "
        f"took {pooled(MISSED).chance:.0%} of the different placeholders for content, so the figures for content are "
        "more likely too high than too low."
    )
    if _is_answered(summary):
        yield "The audit's sample does not correct these figures: see the warning."
    elif audit:
        done, wanted = _audit_progress(audit)
        yield f"The audit is unfinished: {number(done)} of {number(wanted)} pages are labelled or skipped."
