"""The report: its opening, and its sections in their order."""

from collections.abc import Iterator

from webcensus.estimators.dimensions import OTHERS, STANDARD_COLUMNS
from webcensus.estimators.summary import is_mostly_inconclusive
from webcensus.options.commands import SECTIONS
from webcensus.present.blocks import (
    Block,
    Paragraph,
    Phrase,
    Section,
    Style,
    TableBlock,
    TableColumn,
    Tagged,
    sentences,
    value_of,
    warnings,
    words,
)
from webcensus.present.figures import number
from webcensus.present.report.data import ReportData, fact_columns
from webcensus.present.report.options import ReportOptions
from webcensus.present.sections import breakdowns, changes, deep, hosting, method, overview, own, trends
from webcensus.results import Summary

_SHOWN_SITES = 25
_OF_SITES = {"software", "hosting", "addresses", "platforms", "https", "facts", "parts"}
_NAMES = {"sharing": "addresses", "more-trends": "trends"}  # in --sections, where that is not the anchor
_SOFTWARE = (
    "A share of sites counts every name, so one large hoster can move it. A share of active sites is nearer to what "
    "the owners of sites chose. Behind a proxy or a CDN, the software seen is the proxy's."
)
_PLATFORMS = (
    "These tables count content sites. We read each front page and run no script, so a tool that a script or a tag "
    "manager loads later is missed. The language is that of the text, and is unknown where there is too little."
)
_DNS = (
    "These tables count all registered domains of the {whole}, with a site or not, but no tenant of a hosting "
    "platform. A domain whose look-up failed is unknown, and raises the upper bound of every other row."
)


def opening(data: ReportData, options: ReportOptions) -> Iterator[Block]:
    summary = data.summary
    if summary["where"]:
        condition = Tagged("code", " AND ".join(summary["where"]))
        yield Paragraph(
            "This report is of the names where ", condition, ".", style=Style.NOTICE, anchor="where"
        )
    style = Style.LEAD
    if "changes" in options.sections and data.changes and any(data.changes["names"].values()):
        yield changes.lead(data.changes)
        style = Style.PLAIN
    findings = list(overview.findings(summary, data.usage, of_archive=data.of_archive))
    if summary["deep"]:
        findings.append(deep.finding(summary["deep"]))
    yield sentences(findings, style)
    yield overview.headline(summary, of_archive=data.of_archive)
    if not summary["complete"]:
        yield Paragraph("The survey stopped before all its visits were made.", style=Style.NOTICE)
    yield from warnings(summary["warnings"])
    note: list[Phrase] = [
        f"Every figure is of this {data.whole}, not of the whole web. A 95% interval allows for the sample and "
        "for pages put in the wrong category. Full bounds also allow for all the names of which we could not tell. "
        "Each range says which it is, and a plain count needs none."
    ]
    if summary["domain"] or summary["where"]:
        note.append(f" {overview.SHARED_PAGES}")
    keys = (row["key"] for rows in summary["by"].values() for row in rows)
    if options.smallest_group > 1 and OTHERS in keys:
        note.append(f" {breakdowns.small_groups(options.smallest_group)}")
    if "method" in options.sections:
        note += [" ", Tagged("a", "The method", "method"), " says how they are found."]
    yield Paragraph(*note, style=Style.NOTE)


def sections(data: ReportData, options: ReportOptions) -> list[Section]:
    chosen = set(options.sections)
    if not data.summary["names"]:
        chosen -= {"use", "counts"}
    if not data.summary["sites"]["seen"]:
        chosen -= _OF_SITES
    if data.of_archive and is_mostly_inconclusive(data.summary):
        chosen -= {"use"}
    left_out = set(SECTIONS) - chosen
    return [
        section
        for section in _all(data, options)
        if _NAMES.get(section.anchor, section.anchor) not in left_out
    ]


def _all(data: ReportData, options: ReportOptions) -> Iterator[Section]:
    # To the report's readers a network is a hoster.
    summary: Summary = {**data.summary, "headings": data.summary["headings"] | {"network": "Hoster"}}
    compared = data.changes and data.changes | {"headings": data.changes["headings"] | {"network": "Hoster"}}
    bounds_alone = is_mostly_inconclusive(summary)
    topics = breakdowns.topics(summary, fact_columns(summary, data.manifest))
    standard = [column for column in data.points[-1]["by"] if column in STANDARD_COLUMNS]
    further = [column for column in data.points[-1]["by"] if column not in STANDARD_COLUMNS]
    of_content = [
        Section("use", "How the domains are used", overview.use_of_domains(summary, data.usage, data.whole)),
        Section("counts", "From names to content", overview.names_to_content(summary)),
    ]

    yield Section("changes", "What changed", changes.in_brief(compared))
    yield Section("trends", "Trends", trends.blocks(data, summary, standard))
    if not bounds_alone:
        yield from of_content
    yield from own.sections(data, options.smallest_group)
    software = breakdowns.charts_and_tables(summary, _SOFTWARE, breakdowns.known(summary, "vendor", "os"))
    yield Section("software", "Servers and systems", software)
    yield Section("hosting", "Where the sites are hosted", hosting.hosters(summary))
    sharing = hosting.sharing(summary, all_seen=not data.manifest.list_size)
    yield Section("sharing", "How addresses are shared", sharing)
    platforms = breakdowns.of_facts(summary, topics["content_sites"], _PLATFORMS, side_by_side=True)
    yield Section("platforms", "Platforms and languages", platforms)
    yield Section("https", "HTTPS", breakdowns.of_facts(summary, topics["https"], _about_https(data)))
    yield Section("facts", "More about the sites", breakdowns.of_facts(summary, topics["sites"]))
    yield Section("parts", f"Parts of the {data.whole}", _parts(data, options))
    if bounds_alone:  # little is known of the content, so it does not come first
        yield from of_content
    dns = breakdowns.of_facts(
        summary, topics["registrations"], _DNS.format(whole=data.whole), side_by_side=True
    )
    yield Section("dns", "DNS and mail", dns)
    yield Section("markets", "How few serve how many", [hosting.concentration(summary)])
    yield deep.deep_web(summary["deep"])
    yield Section("more-trends", "More trends", trends.tables(data.points, summary, further))
    yield Section("method", "Method", method.blocks(data), boxed=True)


def _about_https(data: ReportData) -> str:
    forced = "This survey did not ask whether HTTPS is forced."
    if "http" in data.manifest.settings.get("ask", ()):
        forced = "HTTPS is forced where a request without TLS is sent on to HTTPS, or finds its port closed."
    return f"{forced} HTTP/3 counts where a site advertises it."


def _parts(data: ReportData, options: ReportOptions) -> Iterator[Block]:
    yield breakdowns.table(data.summary, "suffix")
    for place, column in enumerate(data.manifest.kept_columns, 1):
        yield breakdowns.kept_table(data.summary, column, place, options.smallest_group)
    columns = [
        TableColumn("host", "Site", value_of("host")),
        TableColumn("title", "Title", words),
        TableColumn("category", "Category", words),
        TableColumn("vendor", "Vendor", words),
        TableColumn("network", None, words),
    ]
    sites = data.sites or []
    note = (
        f"Visited sites in alphabetical order, those with content first. The CSV has {number(len(sites))}; "
        "webcensus query gives them all."
    )
    yield TableBlock("sites", "Sites that answered", columns, sites, note, _SHOWN_SITES)
