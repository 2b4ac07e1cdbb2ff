"""The commands that work on what a survey has stored."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import webcensus
from webcensus.cli.commands.survey import FactsOption, IpDb, NoReport, RulesOption, print_figures
from webcensus.cli.options import MemoryOption, SchedulerOption, WorkersOption
from webcensus.cli.status import resumable_work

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
