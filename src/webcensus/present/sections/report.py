"""The report: its opening, and its sections in their order."""

from collections.abc import Iterator, Mapping

from webcensus.estimators.dimensions import OTHERS, STANDARD_COLUMNS
from webcensus.estimators.summary import is_mostly_inconclusive
from webcensus.options.commands import SECTIONS
from webcensus.present.blocks import (
    Block,
    BlockGroup,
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
from webcensus.present.headings import in_plain_words, named, with_named_hosters
from webcensus.present.report.data import ReportData, fact_columns
from webcensus.present.report.options import ReportOptions
from webcensus.present.sections import breakdowns, changes, deep, hosting, method, overview, own, trends
from webcensus.results import Summary

_SHOWN_SITES = 25
_OF_SITES = {"software", "hosting", "addresses", "platforms", "https", "facts", "parts"}
_NAMES = {"sharing": "addresses", "more-trends": "trends"}  # in --sections, where that is not the anchor
_SOFTWARE = (
    "Server software is the program that sends a site's pages, and it runs on an operating system. A share of sites "
    "counts every name, so one large hoster can move it. A share of active sites is nearer to what the owners of sites "
    "chose. Where a service such as Cloudflare stands in front of a site, we see that service's software."
)
_PLATFORMS = (
    "These tables count content sites, by the tools that built them and the language of their text. We read only each "
    "front page, so a tool that the page loads later is missed. A page with too little text has an unknown language."
)
_DNS = (
    "The DNS is the Internet's directory of names. These tables count all registered domains of the {whole}, with a "
    "site or not, but no name that a hosting platform gave out under its own domain. A domain whose look-up failed is "
    "unknown, and may belong in any other row."
)
_RANGES = (
    "Some figures are estimates, because a program judges each page, and visits only a sample of the sites on a "
    "crowded server. An estimate has a range, in which the true figure very likely lies. A “95% interval” allows for "
    "the sample and for the program's mistakes. “Full bounds” are wider: they also allow for all the names of which we "
    "could not tell."
)


def opening(data: ReportData, options: ReportOptions) -> Iterator[Block]:
    summary = data.summary
    if not summary["complete"]:
        text = "This survey stopped before all its visits were made, so its counts are too low."
        yield Paragraph(text, style=Style.NOTICE)
    if summary["where"]:
        condition = Tagged("code", " AND ".join(summary["where"]))
        yield Paragraph(
            "This report is of the names where ", condition, ".", style=Style.NOTICE, anchor="where"
        )
    found = overview.findings(summary, of_archive=data.of_archive)
    news = []
    if "changes" in options.sections and data.changes and any(data.changes["names"].values()):
        news.append(changes.lead(data.changes))
    if data.usage.total and not is_mostly_inconclusive(summary):
        lead, chart = overview.use_in_brief(data.usage, data.whole)
        yield lead
        yield BlockGroup(
            [chart, BlockGroup([sentences(found, anchor="findings"), *news], side_by_side=False)]
        )
    else:
        yield sentences(found, Style.LEAD, "findings")
        yield from news
    yield Paragraph(_RANGES, anchor="ranges")
    yield overview.headline(summary, of_archive=data.of_archive)
    if summary["deep"]:
        yield Paragraph(deep.finding(summary["deep"]))
    yield from warnings(map(with_named_hosters, summary["warnings"]))
    note: list[Phrase] = [f"Every figure is of this {data.whole}, not of the whole web."]
    if summary["domain"] or summary["where"]:
        note.append(f" {overview.SHARED_PAGES}")
    keys = (row["key"] for rows in summary["by"].values() for row in rows)
    if options.smallest_group > 1 and OTHERS in keys:
        note.append(f" {breakdowns.small_groups(options.smallest_group)}")
    if "method" in options.sections:
        note += [" ", Tagged("a", "The method", "method"), " says how the figures were found."]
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
    summary: Summary = {**data.summary, "headings": _in_plain_words(data.summary["headings"])}
    compared = data.changes and data.changes | {"headings": _in_plain_words(data.changes["headings"])}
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
    yield Section("markets", "How much the largest providers have", [hosting.concentration(summary)])
    yield deep.deep_web(summary["deep"])
    yield Section("more-trends", "More trends", trends.tables(data.points, summary, further))
    yield Section("method", "Method", method.blocks(data), boxed=True)


def _in_plain_words(headings: Mapping[str, str]) -> dict[str, str]:
    return {column: in_plain_words(heading) for column, heading in headings.items()}


def _about_https(data: ReportData) -> str:
    forced = "This survey did not ask whether a site forces its visitors to use it."
    if "http" in data.manifest.settings.get("ask", ()):
        forced = "It is “forced” where a site cannot be visited without it, and “offered” where it can."
    return (
        f"HTTPS encrypts a visit to a site, and needs a certificate that proves the site's identity. {forced}"
    )


def _parts(data: ReportData, options: ReportOptions) -> Iterator[Block]:
    yield breakdowns.table(data.summary, "suffix")
    for place, column in enumerate(data.manifest.kept_columns, 1):
        yield breakdowns.kept_table(data.summary, column, place, options.smallest_group)
    columns = [
        TableColumn("host", "Site", value_of("host")),
        TableColumn("title", "Title", words),
        TableColumn("category", in_plain_words("Category"), named("category")),
        TableColumn("vendor", in_plain_words("Vendor"), named("vendor")),
        TableColumn("network", None, words),
    ]
    sites = data.sites or []
    note = (
        f"Visited sites in alphabetical order, those with content first. The CSV has {number(len(sites))}; "
        "webcensus query gives them all."
    )
    yield TableBlock("sites", "Sites that answered", columns, sites, note, _SHOWN_SITES)
