"""Each command's options. A field here is a flag, a key of a config file and a keyword of the Python API.

The command line imports this as it starts, so it loads no large library.
"""

import calendar
import datetime
import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypedDict

from webcensus.names.clean import InvalidName, clean_suffix
from webcensus.net.options import NetworkOptions, RobotsMode, Scheme
from webcensus.options.declaring import EVERY_TABLE, Flag, Resume, Stored, text
from webcensus.store.manifest import Stage, column_word
from webcensus.store.memory import parse_size

PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike]
Texts = str | Sequence[str]
Day = str | datetime.date | None

DEFAULT_SEED = "webcensus"  # one fixed seed, so that each month draws nearly the same families
SMALLEST_GROUP = 10  # registered domains: a smaller group of a kept column may be one person's
DEFAULT_CAP = 999
DEFAULT_BUDGET = 5000
DEFAULT_RENDERS = 1000
MAX_SAMPLES = 1000
SECTIONS = (
    *("changes", "trends", "use", "counts", "software", "hosting", "addresses", "platforms"),
    *("https", "facts", "parts", "dns", "markets", "deep", "method"),
)
_LEAST_SHARE = 1e-6
_NETWORK = NetworkOptions()


class Method(StrEnum):
    """How many of an address's names are visited. Each only adds visits to the one before."""

    NETCRAFT_2000 = "netcraft-2000"
    DEFAULT = "default"
    CENSUS = "census"


class Design(StrEnum):
    """How the deep-web survey draws its sample."""

    FAMILIES = "families"
    HOST_IP = "host-ip"


class Ask(StrEnum):
    """Observations that cost more traffic."""

    DNS = "dns"
    HTTP = "http"


def _share(given: object) -> float:
    """A number without a per cent sign is a fraction. The text "1" could be either, and is refused."""
    found = re.fullmatch(r"\s*(\d*[.,]?\d+(?:e-\d+)?)\s*(%?)\s*", str(given))
    if found and given != "1":
        share = float(found[1].replace(",", ".")) / (100 if found[2] else 1)
        if _LEAST_SHARE <= share <= 1:
            return share
    raise ValueError("a share from 0.0001% to 100%, as in 1% or 0.01")


def _day(given: object, *, last: bool = False) -> str:
    """A year or a month stands for its first day, or its `last`."""
    if parts := re.fullmatch(r"(\d{4})(?:-?(\d\d)(?:-?(\d\d))?)?(?: .*)?", str(given).strip()):
        year = int(parts[1])
        month = int(parts[2] or (12 if last else 1))
        if year and 1 <= month <= 12:
            days = calendar.monthrange(year, month)[1]
            day = int(parts[3] or (days if last else 1))
            if 1 <= day <= days:
                return datetime.date(year, month, day).isoformat()
    raise ValueError("a date such as 2026, 2026-12 or 2026-12-01")


def _suffix(given: object) -> str:
    try:
        return clean_suffix(text(given))
    except InvalidName:
        raise ValueError("a suffix such as ru or gov.uk") from None


def _absolute(path: object) -> str:
    return str(Path(text(path)).absolute())


def _table(given: object) -> Mapping[str, Any]:
    """A command line gives it as JSON. The report checks its keys."""
    try:
        table = json.loads(given) if isinstance(given, str) else given
    except (ValueError, RecursionError):
        table = None
    if not (isinstance(table, Mapping) and "title" in table):
        raise ValueError('a [[table]] with a title, or an object such as {"title": "Use", "by": "use"}')
    return table


Column = Annotated[
    str | int | None, Flag("NAME-OR-NUMBER", "The column, or the JSON key, that holds the names.")
]
Sheet = Annotated[str | int | None, Flag("NAME-OR-NUMBER", "The workbook's sheet that holds the names.")]
Keep = Annotated[
    Texts,
    Flag("COLUMN", "A column of the list to break figures down by."),
    Stored(Resume.FIXED, Stage.NAMES, compared_by=lambda titles: list(map(column_word, titles))),
]
Asked = Annotated[
    Texts,
    Flag(
        "dns|http",
        "Send more: dns asks each domain's NS, DS, MX, SPF and DMARC; http, whether HTTPS is forced.",
        choices=list(Ask),
    ),
]
Smallest = Annotated[
    int,
    Flag("N", 'Published values that fewer domains share are shown as "others".', SMALLEST_GROUP, least=1),
]
_PRIVATE = Stored(private=True)


class MemoryKeywords(TypedDict, total=False):
    memory: Annotated[
        str | int | None,
        Flag(
            "SIZE",
            "Memory for work on the tables; the rest spills to disk.",
            default_text="1GB",
            read=parse_size,
        ),
    ]


class WorkKeywords(MemoryKeywords, total=False):
    workers: Annotated[int | None, Flag("N", "Worker processes.", default_text="all cores", least=1)]
    scheduler: Annotated[str | None, Flag("ADDRESS", "Run on the Dask cluster of this scheduler.")]


class NetworkKeywords(WorkKeywords, total=False):
    """Workers get them as `NetworkOptions`, which also checks those that depend on the machine."""

    resolver: Annotated[Texts, Flag("IP[:PORT]", "DNS resolver.", default_text="the system's"), _PRIVATE]
    within: Annotated[
        Texts,
        Flag("CIDR", "Connect only inside these ranges, private ones too.", default_text="public addresses"),
        Stored(),
    ]
    exclude: Annotated[Paths, Flag("FILE", "Names, suffixes and CIDRs that are never contacted.")]
    contact: Annotated[
        str | None, Flag("URL-OR-MAIL", "How to reach you, shown in the User-Agent."), _PRIVATE
    ]
    per_ip_rate: Annotated[
        float,
        Flag("R", "Requests a second to one address; its /24 gets 25 times that.", _NETWORK.per_ip_rate),
        Stored(),
    ]
    agreed_rate: Annotated[
        Texts, Flag("CIDR=R", "Another rate for a range, as agreed with its hoster."), _PRIVATE
    ]
    source_address: Annotated[
        Texts,
        Flag("IP", "Address to connect from, one for each IP version.", default_text="the system's"),
        _PRIVATE,
    ]
    robots: Annotated[
        str,
        Flag(
            None,
            "crawl: fetch front pages as a browser would; obey robots.txt below them.",
            _NETWORK.robots,
            choices=list(RobotsMode),
        ),
        Stored(Resume.FIXED, affects=EVERY_TABLE),
    ]
    scheme: Annotated[
        str,
        Flag(None, "auto: HTTPS first, then HTTP.", _NETWORK.scheme, choices=list(Scheme)),
        Stored(Resume.FIXED, affects=EVERY_TABLE),
    ]
    http_port: Annotated[
        int, Flag("PORT", "Port for HTTP.", _NETWORK.http_port, least=1, most=65535), Stored()
    ]
    https_port: Annotated[
        int, Flag("PORT", "Port for HTTPS.", _NETWORK.https_port, least=1, most=65535), Stored()
    ]
    ca_file: Annotated[
        PathLike | None,
        Flag("FILE", "Certificates to trust, in PEM.", default_text="Mozilla's", read=_absolute),
        Stored(),
    ]
    timeout: Annotated[
        float, Flag("S", "Seconds for one request, half of them to connect.", _NETWORK.timeout), Stored()
    ]
    concurrency: Annotated[
        int, Flag("N", "Open connections over all workers.", _NETWORK.concurrency), _PRIVATE
    ]
    patience: Annotated[
        float | None,
        Flag(
            "S",
            "Seconds to wait for a ban or an outage to pass.",
            default_text="3 time-outs; more in a long run",
        ),
        Stored(),
    ]


class FactKeywords(TypedDict, total=False):
    """What decides the facts of a site, once it is observed."""

    ip_db: Annotated[
        Paths,
        Flag("FILE", "Address database for networks and countries.", default_text="that of `ip-db update`"),
    ]
    rules: Annotated[
        Paths, Flag("DIR", "A folder of your own rule files, or a rule set in Wappalyzer's JSON.")
    ]
    facts: Annotated[
        Callable[..., Any] | PathLike | Sequence[Callable[..., Any] | PathLike],
        Flag("FILE.py", "A Python file of your own facts.", read=lambda source: source),
    ]


class StyleKeywords(TypedDict, total=False):
    """What a publisher chooses about a report, whichever command writes it."""

    title: Annotated[str | None, Flag("TEXT", "The report's title.")]
    publisher: Annotated[str | None, Flag("TEXT", "Who publishes the report.")]
    logo: Annotated[PathLike | None, Flag("FILE", "The publisher's logo: PNG, JPEG, GIF, WebP or SVG.")]
    sections: Annotated[
        Texts,
        Flag(
            "NAMES", f"The sections to show, of: {', '.join(SECTIONS)}.", default_text="all", choices=SECTIONS
        ),
    ]
    table: Annotated[
        Mapping[str, Any] | Sequence[Mapping[str, Any]],
        Flag(
            "JSON", "A table of your own in the report, as [[table]] gives it in a config file.", read=_table
        ),
    ]
    smallest_group: Smallest
    list_sites: Annotated[
        bool, Flag(None, "Name single sites. Without it, a report or a public explorer names none.")
    ]


class OwnReportKeywords(StyleKeywords, total=False):
    report: Annotated[bool, Flag(None, "Do not write DIR/report.html.", True)]


class PreviousKeywords(TypedDict, total=False):
    previous: Annotated[
        Paths, Flag("DIR", "Last month's survey, whose opt-outs and erasures this one takes over.")
    ]


class RunKeywords(OwnReportKeywords, NetworkKeywords, FactKeywords, PreviousKeywords, total=False):
    method: Annotated[
        str,
        Flag(None, "How many names of a crowded address to visit.", Method.DEFAULT, choices=list(Method)),
        Stored(Resume.MAY_GROW, redoes=Stage.SAMPLE, compared_by=list(Method).index),
    ]
    seed: Annotated[
        str,
        Flag("TEXT", "Keep it the same, and months are comparable.", DEFAULT_SEED),
        Stored(Resume.FIXED, redoes=Stage.SAMPLE, compared_by=str),
    ]
    max_per_address: Annotated[
        int,
        Flag("N", "Most names to visit on one address.", DEFAULT_CAP, least=2),
        Stored(Resume.MAY_GROW, redoes=Stage.SAMPLE),
    ]
    sample: Annotated[
        str | float,
        Flag(
            "SHARE",
            "Survey this share of the list, as in 1%, and estimate for the whole.",
            1.0,
            "all",
            read=_share,
        ),
        Stored(Resume.MAY_GROW, Stage.NAMES, inherited=True, affects=("names", "turnover")),
    ]
    visit: Annotated[Paths, Flag("FILE", "Listed names to visit whatever the draw.")]
    column: Annotated[Column, Stored()]
    sheet: Annotated[Sheet, Stored()]
    keep: Keep
    date: Annotated[Day, Flag("YYYY-MM-DD", "The survey's date.", default_text="today", read=_day)]
    # A survey can gain its DNS records at any time, but the request for plain HTTP is part of a visit.
    ask: Annotated[Asked, Stored(Resume.FIXED, compared_by=lambda asked: Ask.HTTP in asked)]
    warc: Annotated[bool, Flag(None, "Keep the responses, in DIR/responses.warc.gz."), Stored(Resume.FIXED)]
    pages: Annotated[
        bool, Flag(None, "Keep no pages, so that `analyse` cannot read them again.", True), Stored()
    ]
    dry_run: Annotated[bool, Flag(None, "Resolve and sample, print the plan, and send no HTTP.")]
    retry: Annotated[bool, Flag(None, "Try again the names of which a finished run could not tell.")]
    deadline: Annotated[
        str | float | datetime.datetime | None,
        Flag("WHEN", "Stop by then, as in 6h or 06:00, and estimate from the visits made."),
    ]


_OF_THE_IMPORT = Stored(Resume.FIXED, Stage.NAMES)


class ImportKeywords(OwnReportKeywords, WorkKeywords, FactKeywords, PreviousKeywords, total=False):
    date: Annotated[
        Day, Flag("YYYY-MM-DD", "The survey's date.", default_text="that of the last response", read=_day)
    ]
    from_date: Annotated[
        Day,
        Flag("DATE", "Leave out captures before this year, month or day.", name="--from", read=_day),
        _OF_THE_IMPORT,
    ]
    to_date: Annotated[
        Day,
        Flag(
            "DATE",
            "Leave out captures after this year, month or day.",
            name="--to",
            read=partial(_day, last=True),
        ),
        _OF_THE_IMPORT,
    ]
    lists: Annotated[
        Paths, Flag("LIST", "Keep to the names of this host list.", name="--list"), _OF_THE_IMPORT
    ]
    column: Annotated[Column, _OF_THE_IMPORT]
    sheet: Annotated[Sheet, _OF_THE_IMPORT]
    keep: Keep


class AnalyseKeywords(OwnReportKeywords, WorkKeywords, FactKeywords, total=False):
    without: Annotated[Texts, Flag("FACT", "Drop a fact of yours from the survey.")]
    own_rules: Annotated[
        bool, Flag(None, "Drop the rules of yours that the survey keeps.", True, name="--no-rules")
    ]


class BrowserKeywords(TypedDict, total=False):
    browser: Annotated[
        PathLike | None, Flag("PATH", "The Chromium that renders pages.", default_text="the one on the PATH")
    ]
    sandbox: Annotated[bool, Flag(None, "Run strangers' scripts outside Chromium's sandbox.", True)]


class RenderSampleKeywords(TypedDict, total=False):
    budget: Annotated[int, Flag("N", "Sites to render.", DEFAULT_RENDERS, least=1), Stored(inherited=True)]


class RenderKeywords(OwnReportKeywords, NetworkKeywords, BrowserKeywords, RenderSampleKeywords, total=False):
    pass


_OF_THE_CRAWL = Stored(Resume.FIXED, Stage.CRAWL, inherited=True, affects=("deep",))


Depth = Annotated[int, Flag("N", "Links to follow from the front page.", 3, least=0), _OF_THE_CRAWL]
CrawlPages = Annotated[
    int, Flag("N", "Most pages to fetch of one site.", 60, name="--pages", least=1), _OF_THE_CRAWL
]
Added = Annotated[
    PathLike | None,
    Flag("FILE", "The list of the names that the explorer's visitors add.", default_text="ROOT/added.txt"),
]


class CrawlKeywords(TypedDict, total=False):
    depth: Depth
    pages: CrawlPages


class DeepDesignKeywords(TypedDict, total=False):
    budget: Annotated[int, Flag("N", "Families to draw.", DEFAULT_BUDGET, least=1), Stored(inherited=True)]
    design: Annotated[
        str,
        Flag(
            None,
            "host-ip is the published design; families has less error.",
            Design.FAMILIES,
            choices=list(Design),
        ),
        Stored(inherited=True, affects=("deep",)),
    ]
    render: Annotated[
        bool,
        Flag(None, "Let a browser run the scripts of pages that are empty without them."),
        Stored(inherited=True, affects=("deep",)),
    ]
    sizes: Annotated[bool, Flag(None, "Also query GET forms, 75 times at most, to count records."), Stored()]
    suffix: Annotated[
        str | None,
        Flag(
            "SUFFIX",
            "With host-ip, also crawl hosts found under it.",
            default_text="the list's commonest",
            read=_suffix,
        ),
        Stored(inherited=True),
    ]


class DeepSampleKeywords(CrawlKeywords, DeepDesignKeywords, total=False):
    """What decides which sites a deep-web survey crawls, and how far."""


class DeepKeywords(OwnReportKeywords, NetworkKeywords, BrowserKeywords, DeepSampleKeywords, total=False):
    pass


class MonthlyKeywords(RunKeywords, BrowserKeywords, DeepDesignKeywords, total=False):
    depth: Depth
    crawl_pages: CrawlPages  # `pages` is the run's
    deep: Annotated[bool, Flag(None, "Leave out the deep web.", True)]
    added: Added
    accept: Annotated[bool, Flag(None, "Publish figures that need a look all the same.", in_config=False)]


class RsipKeywords(NetworkKeywords, CrawlKeywords, total=False):
    seed: Annotated[
        str,
        Flag("TEXT", "Another seed draws other addresses.", DEFAULT_SEED),
        Stored(Resume.FIXED, Stage.RESOLVE, compared_by=str),  # the addresses are stored as answers
    ]


class LookUpKeywords(NetworkKeywords, FactKeywords, total=False):
    ask: Asked


class SiteKeywords(LookUpKeywords, total=False):
    samples: Annotated[
        int,
        Flag(
            "N",
            "Repeat the request N times, and show the mix behind a load balancer.",
            0,
            least=0,
            most=MAX_SAMPLES,
        ),
    ]


class ServeKeywords(StyleKeywords, LookUpKeywords, total=False):
    host: Annotated[str, Flag("ADDRESS", "The address to listen on.", "127.0.0.1")]
    port: Annotated[int, Flag("N", "The port; 0 takes a free one.", 8000, least=0, most=65535)]
    public: Annotated[bool, Flag(None, "For strangers: no audit, and no site of the list is named.")]
    allow_host: Annotated[
        Texts,
        Flag(
            "NAME",
            "A name by which visitors reach the explorer.",
            read=lambda name: text(name).lower().removesuffix("."),
        ),
    ]
    lookups: Annotated[
        int, Flag("N", "Live look-ups a minute for one visitor; 0 turns them off.", 10, least=0)
    ]
    added: Added
    trust_proxy: Annotated[
        bool,
        Flag(
            None,
            "Tell visitors apart by the X-Forwarded-For of a proxy on this machine.",
            True,
            name="--trust-proxy/--no-trust-proxy",
        ),
    ]


class WhereKeywords(MemoryKeywords, total=False):
    where: Annotated[Texts, Flag("EXPR", "Only the names that meet this condition in SQL.")]


class ScopeKeywords(WhereKeywords, total=False):
    domain: Annotated[str | None, Flag("SUFFIX", "Only the names under this suffix.", read=_suffix)]


class SummaryKeywords(ScopeKeywords, total=False):
    by: Annotated[Texts, Flag("COLUMN", "Break the figures down by a column of hosts.")]


class JoinKeywords(TypedDict, total=False):
    join: Annotated[
        Paths, Flag("FILE", "A table, a list of names or another survey, whose columns can then be used.")
    ]
    column: Annotated[
        str | int | None, Flag("NAME-OR-NUMBER", "The column of --join with the names.", in_config=False)
    ]
    sheet: Annotated[
        str | int | None, Flag("NAME-OR-NUMBER", "The sheet of --join with the names.", in_config=False)
    ]


class SumKeywords(TypedDict, total=False):
    sum: Annotated[
        str | None, Flag("EXPR", "Total this number over what is counted, such as each site's visits.")
    ]


class EstimateKeywords(SumKeywords, JoinKeywords, WhereKeywords, total=False):
    by: Annotated[Texts, Flag("EXPR", "A column or an SQL expression; several are crossed.")]


class CompareKeywords(SumKeywords, JoinKeywords, ScopeKeywords, total=False):
    by: Annotated[Texts, Flag("EXPR", "A column or an SQL expression; each gives a table with every row.")]
    count: Annotated[
        Texts,
        Flag(
            "MEASURE",
            "What to count, as in estimate; several stand side by side.",
            default_text="each table's own",
        ),
    ]


class ReportKeywords(StyleKeywords, ScopeKeywords, total=False):
    csv: Annotated[PathLike | None, Flag("DIR", "Also write each table in full to this folder, as CSV.")]


class AuditKeywords(TypedDict, total=False):
    out: Annotated[
        PathLike | None,
        Flag(
            "FILE",
            "Where to write the sample.",
            default_text="DIR/audit.csv, or DIR/audit-NAME.csv",
            in_config=False,
        ),
    ]
    of: Annotated[
        str,
        Flag("NAME", "What to label: deep, category, or the name of a question of your own.", "deep"),
    ]
    choices: Annotated[
        Texts, Flag("A,B,C", "The answers that a question of your own takes; remembered.", in_config=False)
    ]
    where: Annotated[
        str | None,
        Flag(
            "EXPR",
            "The sites that such a question is about, as a condition in SQL; remembered.",
            default_text="category = 'content' OR deep_site",
            in_config=False,
        ),
    ]
    labels: Annotated[
        int | None,
        Flag(
            "N",
            "The size of the sample; remembered.",
            default_text="about 600 families of the deep web, or else 400 sites",
            least=1,
            most=1_000_000,
        ),
    ]
    templates: Annotated[
        int | None,
        Flag(
            "N",
            "With --of category: how many of the heaviest templates come first; remembered.",
            default_text="50",
            least=0,
            most=10_000,
        ),
    ]


class ExportKeywords(MemoryKeywords, total=False):
    smallest_group: Smallest
    key: Annotated[
        str | None,
        Flag("TEXT", "A secret that makes the order and the numbering repeatable.", default_text="random"),
    ]


class ForgetKeywords(TypedDict, total=False):
    clear: Annotated[Texts, Flag("COLUMN", "A kept column to empty for these names.")]
    smallest_group: Annotated[
        int, Flag("N", "Their kept values are emptied if fewer domains have them.", SMALLEST_GROUP, least=1)
    ]


class PruneKeywords(TypedDict, total=False):
    warc: Annotated[bool, Flag(None, "Delete the survey's own responses.warc.gz too.", in_config=False)]
    lost: Annotated[
        bool,
        Flag(None, "Keep the pages, and give up the lost files that no run makes again.", in_config=False),
    ]


class NamesKeywords(MemoryKeywords, total=False):
    column: Column
    sheet: Sheet
