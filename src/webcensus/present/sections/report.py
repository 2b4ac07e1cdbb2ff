"""The report: its opening, and its sections in their order."""

from collections.abc import Iterator

from webcensus.estimate.dimensions import STANDARD_COLUMNS
from webcensus.estimate.summary import is_mostly_inconclusive
from webcensus.present.blocks import (
    Block,
    Definitions,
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
from webcensus.present.report import method_box
from webcensus.present.report.data import ReportData, fact_columns
from webcensus.present.report.options import ReportOptions
from webcensus.present.sections import breakdowns, changes, deep, hosting, overview
from webcensus.results import Summary

_SHOWN_SITES = 25
_OF_SITES = ("software", "hosting", "addresses", "platforms", "https", "facts", "parts")
_SOFTWARE = (
    "A share of sites counts every name, so one large hoster can move it. A share of active sites is nearer to what "
    "the owners of sites chose. Behind a proxy or a CDN, the software seen is the proxy's."
)
_PLATFORMS = (
    "These tables count content sites. We read each front page and run no script, so a tool that a script or a tag "
    "manager loads later is missed. The language is that of the text, and is unknown where there is too little."
)
_DNS = (
    "These tables count all registered domains of the {whole}, with a site or not. A domain whose look-up failed is "
    "unknown, and raises the upper bound of every other row."
)


def opening(data: ReportData, options: ReportOptions) -> Iterator[Block]:
    summary = data.summary
    of_archive = _is_of_archive(data)
    if summary["where"]:
        condition = Tagged("code", " AND ".join(summary["where"]))
        yield Paragraph(
            "This report is of the names where ", condition, ".", style=Style.NOTICE, anchor="where"
        )
    style = Style.LEAD
    if "changes" in options.sections and data.changes and any(data.changes["names"].values()):
        yield changes.lead(data.changes)
        style = Style.PLAIN
    findings = list(overview.findings(summary, data.usage, of_archive=of_archive))
    if summary["deep"]:
        findings.append(deep.finding(summary["deep"]))
    yield sentences(findings, style)
    yield overview.headline(summary, of_archive=of_archive)
    if not summary["complete"]:
        yield Paragraph("The survey stopped before all its visits were made.", style=Style.NOTICE)
    yield from warnings(summary["warnings"])
    note: list[Phrase] = [
        f"Every figure is of this {_whole(data)}, not of the whole web. A range with a number, like a whisker or a "
        "band in a chart, gives its bounds; a plain count needs none."
    ]
    if "method" in options.sections:
        note += [" ", Tagged("a", "The method", "method"), " says how they are found."]
    yield Paragraph(*note, style=Style.NOTE)


def sections(data: ReportData, options: ReportOptions) -> list[Section]:
    left_out: list[str] = []
    if not data.summary["names"]:
        left_out += ["use", "counts"]
    if not data.summary["sites"]["seen"]:
        left_out += _OF_SITES
    if _is_of_archive(data) and is_mostly_inconclusive(data.summary):
        left_out.append("use")
    return [
        section for name, section in _all(data, options) if name in options.sections and name not in left_out
    ]


def _all(data: ReportData, options: ReportOptions) -> Iterator[tuple[str, Section]]:
    """Each after its name in `--sections`."""
    # To the report's readers a network is a hoster.
    summary: Summary = {**data.summary, "headings": data.summary["headings"] | {"network": "Hoster"}}
    compared = data.changes and data.changes | {"headings": data.changes["headings"] | {"network": "Hoster"}}
    whole = _whole(data)
    bounds_alone = is_mostly_inconclusive(summary)
    topics = breakdowns.topics(summary, fact_columns(summary, data.manifest))
    standard = [column for column in data.points[-1]["by"] if column in STANDARD_COLUMNS]
    further = [column for column in data.points[-1]["by"] if column not in STANDARD_COLUMNS]
    of_content = [
        (
            "use",
            Section("use", "How the domains are used", overview.use_of_domains(summary, data.usage, whole)),
        ),
        ("counts", Section("counts", "From names to content", overview.names_to_content(summary))),
    ]

    yield "changes", Section("changes", "What changed", changes.in_brief(compared))
    yield "trends", Section("trends", "Trends", changes.trends(data.points, summary, standard))
    if not bounds_alone:
        yield from of_content
    software = breakdowns.charts_and_tables(summary, _SOFTWARE, breakdowns.known(summary, "vendor", "os"))
    yield "software", Section("software", "Servers and systems", software)
    yield "hosting", Section("hosting", "Where the sites are hosted", hosting.hosters(summary))
    sharing = hosting.sharing(summary, all_seen=not data.manifest.list_size)
    yield "addresses", Section("sharing", "How addresses are shared", sharing)
    platforms = breakdowns.of_facts(summary, topics["content_sites"], _PLATFORMS, side_by_side=True)
    yield "platforms", Section("platforms", "Platforms and languages", platforms)
    yield (
        "https",
        Section("https", "HTTPS", breakdowns.of_facts(summary, topics["https"], _about_https(data))),
    )
    yield "facts", Section("facts", "More about the sites", breakdowns.of_facts(summary, topics["sites"]))
    yield "parts", Section("parts", f"Parts of the {whole}", _parts(data, options))
    if bounds_alone:  # little is known of the content, so it does not come first
        yield from of_content
    dns = breakdowns.of_facts(summary, topics["registrations"], _DNS.format(whole=whole), side_by_side=True)
    yield "dns", Section("dns", "DNS and mail", dns)
    yield "markets", Section("markets", "How few serve how many", [hosting.concentration(summary)])
    yield "deep", deep.deep_web(summary["deep"])
    yield "trends", Section("more-trends", "More trends", changes.trend_tables(data.points, summary, further))
    yield "method", Section("method", "Method", _method(data), boxed=True)


def _is_of_archive(data: ReportData) -> bool:
    return data.manifest.command == "import"


def _whole(data: ReportData) -> str:
    return "collection" if _is_of_archive(data) else "list"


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
    sites = [
        {column.name: value for column, value in zip(columns, site, strict=True)} for site in data.sites or ()
    ]
    note = (
        f"Visited sites in alphabetical order, those with content first. The CSV has {number(len(sites))}; "
        "webcensus query gives them all."
    )
    yield TableBlock("sites", "Sites that answered", columns, sites, note, _SHOWN_SITES)


def _method(data: ReportData) -> Iterator[Block]:
    summary = data.summary
    if _is_of_archive(data):
        yield Paragraph(
            "The responses come from web archives, and no server was contacted. Every host in them counts once. A "
            "host's software and address are those of its front page, or else of its first response."
        )
    else:
        visits = (
            "On an address with up to 100 names, every front page was asked for. On a fuller one, families of names "
            "such as x and www.x were drawn by a seeded hash, and scaled up to the address."
        )
        if data.manifest.settings.get("method") == "census":
            visits = "The front page of every name was then asked for."
        yield Paragraph(
            f"Each name was looked up in the DNS and given its lowest address. {visits} Redirects were followed "
            "inside the registered domain."
        )
    errors = ", and not a page that was put in the wrong category"
    if overview.is_audited(summary):
        errors = " and, where the audit corrects a figure, pages that were put in the wrong category"
    yield Paragraph(
        "Active sites are the distinct tag structures on each address, as in Netcraft's survey of July 2000. Bounds "
        "of sites and domains are a 95% interval, whose upper end also allows for every name of which we could not "
        "tell. Bounds of active and content sites are a floor and a ceiling, as a page seen once in a sample may be a "
        "template. A share's bounds set each end of its count against the other end of the total. A group's classes "
        f"add up to it; bounds do not. They cover sampling{errors}."
    )
    commands = method_box.commands(data.manifest, summary["domain"], summary["where"])
    repeating = {"To repeat it": [Tagged("pre", command) for command in commands]}
    yield Definitions({**dict(method_box.facts(data.manifest, summary)), **repeating})
