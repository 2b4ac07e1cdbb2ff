"""The commands that fill a survey's folder, and those that prepare for it."""

import math
import shlex
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from rich.console import Console
from typer import Argument, Option, Typer

import webcensus
from webcensus.cli.options import Out, with_options
from webcensus.cli.status import (
    busy,
    duration,
    is_watched,
    progress_shown,
    resumable_work,
    tell,
    unattended_work,
)
from webcensus.errors import InputError
from webcensus.options import commands
from webcensus.present.figures import number
from webcensus.present.plain_text import printable
from webcensus.present.terminal import Sheet

if TYPE_CHECKING:
    from webcensus.survey.sampling import Expectation, Plan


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
    disk = plan.disk
    kept = f"{_size(disk.pages)} for the pages" if disk.pages else "none for pages"
    page.say(f"Disk: about {_size(disk.tables)} for the tables and {kept}. Free: {_size(disk.free)}.", "bold")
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


_INVALID_SHOWN = 10

Lists = Annotated[
    list[str],
    Argument(
        metavar="LIST",
        help="Host lists: text, CSV, spreadsheets, Parquet, JSON, blocklists or DNS zones; - is standard input.",
    ),
]


@with_options(commands.RunKeywords)
def run(lists: Lists, out: Out, **options: Any) -> None:
    """Survey the names of host lists. The same command again resumes it."""
    with resumable_work() as progress:
        survey = webcensus.run(lists, out, progress=progress, **options)
    if options.get("dry_run"):
        _print_plan_of(survey, map(Path, filter(None, options.get("previous", ()))), options.get("workers"))
    else:
        print_figures(survey)


@with_options(commands.MonthlyKeywords)
def monthly(
    root: Annotated[Path, Argument(metavar="ROOT", help="The folder that holds a survey for each month.")],
    lists: Lists,
    **options: Any,
) -> None:
    """Survey this month, compare it with the last, and publish ROOT/report.html. The same command resumes it.

    Exit 3 means that the month is unfinished or needs a look, and that the report is as it was.
    """
    from webcensus.store.folder import REPORT, surveys_in

    with resumable_work() if options.get("dry_run") else unattended_work() as progress:
        survey = webcensus.monthly(root, lists, progress=progress, **options)
    if options.get("dry_run"):
        _print_plan_of(survey, surveys_in(root), options.get("workers"))
    elif is_watched():
        print_figures(survey, root / REPORT)


def _print_plan_of(survey: "webcensus.Survey", earlier: Iterable[Path], workers: int | None) -> None:
    """Any survey passes its opt-outs on, but only a finished run shows where redirects lead."""
    from webcensus.store.folder import Folder, by_date
    from webcensus.store.manifest import Stage

    previous = None
    for folder in by_date(map(Folder.open, earlier)):
        if folder.manifest.command == "run" and folder.manifest.is_done(Stage.DERIVE):
            previous = folder.path
    print_plan(survey.plan(previous, workers=workers), Console())


@with_options(commands.ImportKeywords)
def import_archives(
    archives: Annotated[
        list[str], Argument(metavar="WARC", help="WARC, ARC or WACZ files, or folders of them.")
    ],
    out: Out,
    **options: Any,
) -> None:
    """Make a survey from web archives. No network."""
    with resumable_work() as progress:
        survey = webcensus.import_archives(archives, out, progress=progress, **options)
    print_figures(survey)


def print_figures(survey: "webcensus.Survey", report: Path | None = None) -> None:
    """One screen: the headline figures, the warnings and the next commands."""
    from webcensus.present.sections.summary import closing_blocks
    from webcensus.store.folder import REPORT

    with busy("Counting"):
        summary = survey.summary()
    Sheet().show(closing_blocks(summary))
    folder = survey.path.relative_to(Path.cwd()) if survey.path.is_relative_to(Path.cwd()) else survey.path
    lines = [f"The report is {report}"] if (report := report or folder / REPORT).exists() else []
    steps = {"summary": "all the tables"}
    if summary["complete"]:
        steps["serve"] = "the explorer"
        if not summary["deep"]:
            steps["deep"] = "count the searchable databases"
        if not summary["category_audit"]:
            steps["audit --of category"] = "check the categories, and narrow the ranges"
    lines += [f"Next: webcensus {step} {shlex.quote(str(folder))}  # {what}" for step, what in steps.items()]
    print("", *map(printable, lines), sep="\n")


@with_options(commands.NamesKeywords)
def names(lists: Lists, **options: Any) -> None:
    """Print the clean, distinct names of host lists, sorted. No network."""
    from webcensus.store.database import open_database, scalar
    from webcensus.store.memory import budget
    from webcensus.survey.listing import sorted_names

    with (
        budget(options.get("memory")),
        tempfile.TemporaryDirectory(prefix="webcensus-") as scratch,
        open_database(Path(scratch)) as db,
    ):
        with progress_shown() as progress:
            found = sorted_names(db, Path(scratch), lists, options, progress)
        sys.stdout.writelines("\n".join([*hosts, ""]) for hosts in found)
        for file, line, text, reason in db.execute(f"FROM unusable LIMIT {_INVALID_SHOWN}").fetchall():
            tell("invalid", f"{file}, line {line}: {reason}: {text}")
        if invalid := scalar(db, "SELECT count(*) FROM unusable"):
            tell("warning", f"invalid lines left out: {invalid:,}")


Folders = Annotated[list[Path], Argument(metavar="DIR", help="The folders of runs or imports.")]


@with_options(commands.AnalyseKeywords)
def analyse(folders: Folders, **options: Any) -> None:
    """Derive every fact again from what is stored. No network. The same command again resumes it."""
    from webcensus.store.folder import Folder

    for folder in folders:  # a slip in the last name should not cost the wait for the first
        Folder.open_finished(folder)
    for place, folder in enumerate(folders):
        with resumable_work() as progress:
            survey = webcensus.analyse(folder, progress=progress, **options)
        if place:
            print()
        print_figures(survey)


@with_options(commands.RenderKeywords)
def render(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder of a finished run.")], **options: Any
) -> None:
    """Have Chromium run the scripts of a sample of the sites, which corrects the tables. The same command resumes it.

    The network options start from those of the run. The browser itself sends nothing.
    """
    with resumable_work() as progress:
        survey = webcensus.render(folder, progress=progress, **options)
    print_figures(survey)


@with_options(commands.PruneKeywords)
def prune(folders: Folders, **options: Any) -> None:
    """Drop the stored pages and certificates. The tables and figures stay."""
    for folder in folders:
        print(f"{folder}: {webcensus.prune(folder, **options) / 10**6:,.1f} MB freed.")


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
