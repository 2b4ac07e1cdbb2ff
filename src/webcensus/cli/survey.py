"""The commands that fill a survey's folder, and those that prepare for it."""

import math
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from rich.console import Console
from typer import Argument, Option, Typer

import webcensus
from webcensus.cli.options import MemoryOption, SchedulerOption, WorkersOption, with_network_options
from webcensus.cli.status import busy, duration, progress_shown, resumable_work, tell
from webcensus.errors import InputError
from webcensus.options.commands import DEFAULT_CAP, DEFAULT_SEED, Method
from webcensus.present.figures import number
from webcensus.present.plain_text import printable
from webcensus.present.terminal.sheet import Sheet
from webcensus.present.terminal.summary import print_summary

if TYPE_CHECKING:
    from webcensus.survey.sampling import Expectation, Plan


# What `run --dry-run` prints.


def print_plan(plan: "Plan", console: Console) -> None:
    page = Sheet(console)
    page.say(f"Names: {plan.names:,}. Resolved: {plan.resolved:,}. Addresses: {plan.addresses:,}.")
    if plan.largest:
        page.table(
            ["Largest addresses", "Names", "Families", "Visits", "Least time"],
            [
                [row.ip, *map(number, (row.names, row.families, row.visits)), duration(row.seconds)]
                for row in plan.largest
            ],
        )
    expected = plan.expected
    page.table(
        ["Slowest at the polite rate", "Requests", "Time"],
        [[row.place, number(row.requests), duration(row.seconds)] for row in expected.slowest],
    )
    page.gap()
    page.say(
        f"Visits: {plan.visits:,}. Requests: about {expected.requests:,}, or {plan.requests:,} with no redirects.",
        "bold",
    )
    page.say(f"Expected time: {duration(expected.seconds)}{_cause(expected)}.", "bold")
    page.say(f"Least time that politeness allows, with no redirects: {duration(plan.seconds)}.")
    tables, pages, free = map(_size, plan.disk)
    kept = f"{pages} for the pages" if plan.disk.pages else "none for pages"
    page.say(f"Disk: about {tables} for the tables and {kept}. Free: {free}.", "bold")
    page.say(
        f"Redirects and second tries are counted as in the survey of {expected.learnt_from}."
        if expected.learnt_from
        else "This assumes that half the domains redirect to www. For a closer figure, give last month's survey "
        "as --previous."
    )
    page.say("No HTTP was sent: leave out --dry-run to go on.")


def _cause(expected: "Expectation") -> str:
    if expected.slowest and expected.seconds == expected.slowest[0].seconds:
        return f", set by {expected.slowest[0].place}"
    if expected.seconds > expected.processor_seconds:
        return ", set by the wait for silent addresses"
    return ", set by the processors" if expected.seconds else ""


def _size(size: int) -> str:
    return f"{size / 10**9:,.1f} GB" if size >= 10**9 else f"{math.ceil(size / 10**6)} MB"


# The commands that read lists and archives.

_INVALID_SHOWN = 10

Lists = Annotated[
    list[str],
    Argument(
        metavar="LIST",
        help="Host lists: text, CSV, spreadsheets, Parquet, JSON, blocklists or DNS zones; - is standard input.",
    ),
]
Out = Annotated[Path, Option(metavar="DIR", help="The survey's folder.")]
IpDb = Annotated[
    list[Path] | None,
    Option(
        metavar="FILE",
        help="Address database for networks and countries; repeatable.",
        show_default="that of `ip-db update`",
    ),
]
RulesOption = Annotated[
    list[Path] | None,
    Option(
        metavar="DIR",
        help="A folder of your own rule files, or a rule set in Wappalyzer's JSON; repeatable.",
    ),
]
FactsOption = Annotated[
    list[Path] | None, Option(metavar="FILE.py", help="A Python file of your own facts; repeatable.")
]
AskOption = Annotated[
    list[str] | None,
    Option(
        metavar="dns|http",
        help="Send more: dns asks each domain's NS, DS, MX, SPF and DMARC; http, whether HTTPS is forced. Repeatable.",
    ),
]
NoReport = Annotated[bool, Option("--no-report", help="Do not write DIR/report.html.")]
Column = Annotated[
    str | None, Option(metavar="NAME-OR-NUMBER", help="The column, or the JSON key, that holds the names.")
]
SheetOption = Annotated[
    str | None, Option(metavar="NAME-OR-NUMBER", help="The workbook's sheet that holds the names.")
]
Keep = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="A column of the list to break figures down by; repeatable."),
]


@with_network_options
def run(
    lists: Lists,
    out: Out,
    method: Annotated[Method, Option(help="How many names of a crowded address to visit.")] = Method.DEFAULT,
    seed: Annotated[
        str, Option(metavar="TEXT", help="Keep it the same, and months are comparable.")
    ] = DEFAULT_SEED,
    max_per_address: Annotated[
        int, Option(metavar="N", help="Most names to visit on one address.")
    ] = DEFAULT_CAP,
    sample: Annotated[
        str | None,
        Option(metavar="SHARE", help="Survey this share of the list, as in 1%, and estimate for the whole."),
    ] = None,
    visit: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Listed names to visit whatever the draw; repeatable.")
    ] = None,
    column: Column = None,
    sheet: SheetOption = None,
    keep: Keep = None,
    date: Annotated[
        str | None, Option(metavar="YYYY-MM-DD", help="The survey's date.", show_default="today")
    ] = None,
    ip_db: IpDb = None,
    rules: RulesOption = None,
    facts: FactsOption = None,
    ask: AskOption = None,
    warc: Annotated[bool, Option("--warc", help="Keep the responses, in DIR/responses.warc.gz.")] = False,
    no_pages: Annotated[
        bool, Option("--no-pages", help="Keep no pages, so that `analyse` cannot read them again.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Resolve and sample, print the plan, and send no HTTP.")
    ] = False,
    previous: Annotated[
        Path | None,
        Option(metavar="DIR", help="Last month's survey, from which --dry-run learns where redirects lead."),
    ] = None,
    retry: Annotated[
        bool, Option("--retry", help="Try again the names of which a finished run could not tell.")
    ] = False,
    deadline: Annotated[
        str | None,
        Option(metavar="WHEN", help="Stop by then, as in 6h or 06:00, and estimate from the visits made."),
    ] = None,
    no_report: NoReport = False,
    **network: Any,
) -> None:
    """Survey the names of host lists. The same command again resumes it."""
    options: dict[str, Any] = {
        "method": method,
        "seed": seed,
        "max_per_address": max_per_address,
        "sample": sample,
        "visit": visit,
        "column": column,
        "sheet": sheet,
        "keep": keep,
        "date": date,
        "ip_db": ip_db,
        "rules": rules,
        "facts": facts,
        "ask": ask,
        "warc": warc,
        "pages": not no_pages,
        "dry_run": dry_run,
        "retry": retry,
        "deadline": deadline,
    }
    earlier = webcensus.open_survey(previous) if previous and dry_run else None  # before the long look-ups
    with resumable_work() as progress:
        survey = webcensus.run(lists, out, report=not no_report, progress=progress, **(network | options))
    if dry_run:
        print_plan(survey.plan(earlier, workers=network.get("workers")), Console())
    else:
        print_figures(survey)


def import_archives(
    archives: Annotated[
        list[str], Argument(metavar="WARC", help="WARC, ARC or WACZ files, or folders of them.")
    ],
    out: Out,
    date: Annotated[
        str | None,
        Option(metavar="YYYY-MM-DD", help="The survey's date.", show_default="that of the last response"),
    ] = None,
    from_date: Annotated[
        str | None,
        Option("--from", metavar="DATE", help="Leave out captures before this year, month or day."),
    ] = None,
    to_date: Annotated[
        str | None, Option("--to", metavar="DATE", help="Leave out captures after this year, month or day.")
    ] = None,
    lists: Annotated[
        list[str] | None,
        Option("--list", metavar="LIST", help="Keep to the names of this host list; repeatable."),
    ] = None,
    column: Column = None,
    sheet: SheetOption = None,
    keep: Keep = None,
    ip_db: IpDb = None,
    rules: RulesOption = None,
    facts: FactsOption = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    memory: MemoryOption = None,
    no_report: NoReport = False,
) -> None:
    """Make a survey from web archives. No network."""
    options: dict[str, Any] = {"date": date, "ip_db": ip_db, "rules": rules, "facts": facts}
    options |= {"from_date": from_date, "to_date": to_date}
    options |= {"lists": lists, "column": column, "sheet": sheet, "keep": keep}
    options |= {"workers": workers, "scheduler": scheduler, "memory": memory}
    with resumable_work() as progress:
        survey = webcensus.import_archives(archives, out, report=not no_report, progress=progress, **options)
    print_figures(survey)


def print_figures(survey: "webcensus.Survey") -> None:
    with busy("Counting"):
        summary = survey.summary()
    print_summary(summary, Console())


def names(
    lists: Lists, column: Column = None, sheet: SheetOption = None, memory: MemoryOption = None
) -> None:
    """Print the clean, distinct names of host lists, sorted. No network."""
    from webcensus.store.database import open_database, scalar, stream
    from webcensus.store.memory import budget
    from webcensus.survey.listing import read_lists

    with (
        budget(memory),
        tempfile.TemporaryDirectory(prefix="webcensus-") as scratch,
        open_database(Path(scratch)) as db,
    ):
        with progress_shown() as progress:
            read_lists(db, Path(scratch), lists, column=column, sheet=sheet, progress=progress)
        sys.stdout.writelines(f"{host}\n" for host in stream(db, "SELECT host FROM listed ORDER BY host"))
        for file, line, text, reason in db.execute(f"FROM unusable LIMIT {_INVALID_SHOWN}").fetchall():
            tell("invalid", f"{file}, line {line}: {reason}: {text}")
        if invalid := scalar(db, "SELECT count(*) FROM unusable"):
            tell("warning", f"invalid lines left out: {invalid:,}")


# The commands that work on what a survey has stored.

Folders = Annotated[list[Path], Argument(metavar="DIR", help="The folders of runs or imports.")]


def analyse(
    folders: Folders,
    rules: RulesOption = None,
    facts: FactsOption = None,
    without: Annotated[
        list[str] | None, Option(metavar="FACT", help="Drop a fact of yours from the survey; repeatable.")
    ] = None,
    ip_db: IpDb = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    memory: MemoryOption = None,
    no_report: NoReport = False,
) -> None:
    """Derive every fact again from what is stored. No network. The same command again resumes it."""
    from webcensus.store.folder import Folder

    options: dict[str, Any] = {"rules": rules, "facts": facts, "without": without, "ip_db": ip_db}
    options |= {"workers": workers, "scheduler": scheduler, "memory": memory}
    for folder in folders:  # a slip in the last name should not cost the wait for the first
        Folder.open_finished(folder)
    for place, folder in enumerate(folders):
        with resumable_work() as progress:
            survey = webcensus.analyse(folder, report=not no_report, progress=progress, **options)
        if place:
            print()
        print_figures(survey)


def prune(
    folders: Folders,
    warc: Annotated[bool, Option("--warc", help="Delete the survey's own responses.warc.gz too.")] = False,
) -> None:
    """Drop the stored pages and certificates. The tables and figures stay."""
    for folder in folders:
        print(f"{folder}: {webcensus.prune(folder, warc=warc) / 10**6:,.1f} MB freed.")


# The command `ip-db`.

IPTOASN = "https://iptoasn.com/data/ip2asn-combined.tsv.gz"

app = Typer(help="Keep the table that gives addresses a network and a country.", no_args_is_help=True)


@app.command()
def update(
    url: Annotated[
        str, Option("--url", metavar="URL", help="Any database that --ip-db reads will do.")
    ] = IPTOASN,
    timeout: Annotated[float, Option(metavar="S", help="Seconds for the whole download.")] = 300,
) -> None:
    """Fetch iptoasn's public-domain table into your cache, where later runs find it."""
    from webcensus.survey import networks

    if not 0 < timeout <= 86_400:
        raise InputError("--timeout must be above 0 and at most 86400 seconds")
    with busy("Fetching"):
        table = networks.update(url, timeout)
    print(printable(f"Saved {table} ({table.stat().st_size:,} bytes). Runs without --ip-db now use it."))
