"""The `audit` command: a CSV out to a person, and their labels back in."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from rich.console import Console
from typer import Argument, Option

import webcensus
from webcensus.cli.options import SurveyFolder, with_options
from webcensus.cli.status import busy
from webcensus.errors import InputError
from webcensus.options.commands import AuditKeywords
from webcensus.present.plain_text import printable

if TYPE_CHECKING:
    from webcensus.audits.workflow import Audited

_MOST_NAMED = 20


@with_options(AuditKeywords)
def audit(
    folder: SurveyFolder,
    file: Annotated[Path | None, Argument(metavar="FILE", help="The edited CSV, to take its labels.")] = None,
    imported: Annotated[Path | None, Option("--import", metavar="FILE", help="The same as FILE.")] = None,
    **options: Any,
) -> None:
    """Hand out a sample of sites for a person to label, or take the labels back and correct the estimate."""
    if file and imported:
        raise InputError("give one file: --out to hand the sample out, or FILE to take it back")
    edited = file or imported
    with busy("Counting" if edited else "Drawing"):
        done = webcensus.audit(folder, edited, **options)
    if edited:
        _print_figures(folder, done)
    else:
        _print_instructions(folder, done)


def _print_instructions(folder: Path, done: "Audited") -> None:
    from webcensus.audits.descriptions import open_audit
    from webcensus.audits.sheet import SKIP
    from webcensus.audits.workflow import taking_back
    from webcensus.present.terminal import Sheet
    from webcensus.store.folder import Folder

    page = Sheet(Console())
    counts = f"Sampled sites: {done.sites - done.templates:,}. Still to label: {done.unlabelled:,}."
    if done.templates:
        counts = f"Templates: {done.templates:,}, which {done.settled_sites:,} sites show. {counts}"
    page.say(f"Wrote {done.sheet}. {counts}")
    described = open_audit(Folder.open(folder), done.of)
    choice, *optional = described.columns
    page.say(f"Work from the top. Under `{choice}`, write one of:")
    for word, meaning in (*described.choices.items(), (SKIP, "you cannot tell")):
        page.say(f"  {word:<14}{meaning}".rstrip())
    for column in optional:
        page.say(f"`{column}` is optional.")
    page.say("You can stop at any row. Then:")
    print(printable(taking_back(folder, done.sheet, done.of)))  # on one line, to be copied


def _print_figures(folder: Path, done: "Audited") -> None:
    from webcensus.estimators.audit.questions import read_question
    from webcensus.estimators.deep.summary import summarise_deep
    from webcensus.estimators.deep.units import OF_DEEP_WEB
    from webcensus.present.sections.deep import deep_web
    from webcensus.present.sections.summary import summary_blocks
    from webcensus.present.terminal import Sheet
    from webcensus.store.folder import AUDIT_RULES, Folder

    page = Sheet()
    page.say(f"Labels stored: {done.stored:,}.")
    if done.replaced:
        named = [f"{host} (was {word})" for host, word in done.replaced.items()]
        more = f", and {len(named) - _MOST_NAMED:,} more" if len(named) > _MOST_NAMED else ""
        page.say(f"They replace other labels for {', '.join(named[:_MOST_NAMED])}{more}.", "yellow")
    survey = Folder.open(folder)
    if done.of in survey.manifest.questions:
        for warning in read_question(survey, done.of).sample.warnings():
            page.say(warning, "yellow")
        page.say(f"Still to label: {done.unlabelled:,}. For the figures:")
        print(printable(f"webcensus estimate {folder} --by {done.of}"))
        return
    if done.of == OF_DEEP_WEB:
        with survey.connect() as db:
            page.show([deep_web(summarise_deep(db, survey.manifest.deep or {}))])
        return
    with busy("Counting"):
        summary = webcensus.open_survey(folder).summary()
    page.show(summary_blocks(summary, [done.of]))
    if survey.hosts().template_labels:
        page.say(f"To keep the templates' labels, give the next run: --rules {folder / AUDIT_RULES}")
