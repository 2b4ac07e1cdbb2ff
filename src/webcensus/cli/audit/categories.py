"""The audit of categories, by CSV."""

from pathlib import Path

from rich.console import Console

from webcensus.audit.categories import (
    CATEGORY,
    MEANINGS,
    aim_at,
    plan_of,
    questions,
    read_labels,
    save_labels,
    stored_labels,
    word_for,
)
from webcensus.audit.pages import stored_texts
from webcensus.audit.sheet import HOST, SKIP
from webcensus.cli.audit.sheets import say_stored, write_sheet
from webcensus.cli.status import busy
from webcensus.errors import InputError
from webcensus.present.report.publish import mark_stale, renew_report
from webcensus.present.terminal.sheet import Sheet
from webcensus.present.terminal.summary import print_summary
from webcensus.results import summarise_survey
from webcensus.store.damage import damage_named
from webcensus.store.folder import AUDIT_RULES, Folder
from webcensus.store.hosts import Labelled

_LONGEST_TEXT = 600


def hand_out(path: Path, out: Path, templates: int | None, labels: int | None) -> None:
    folder, taking_back = Folder.open_finished(path), f"webcensus audit {path} {out} --of category"
    with busy("Drawing"), damage_named(folder):
        plan, answers = plan_of(folder, templates=templates, labels=labels), stored_labels(folder)
        asked = questions(plan, answers)
        texts = stored_texts(folder, [it.host for it in asked])
    if not asked:
        raise InputError(f"{path} has no front page to label")
    rows = [
        {
            "order": order,
            HOST: it.host,
            "url": it.url,
            CATEGORY: word_for(it, answers),
            "settles": round(it.sites) if it.kind is Labelled.TEMPLATE else None,
            "title": it.title,
            "text": " ".join(texts.get(it.host, "").split())[:_LONGEST_TEXT],
        }
        for order, it in enumerate(asked, 1)
    ]
    write_sheet(out, rows, taking_back)
    aim_at(folder, templates=templates, labels=labels)
    page = Sheet(Console())
    page.say(
        f"Wrote {out}. Templates: {len(plan.templates):,}, which {sum(it.sites for it in plan.templates):,.0f} sites "
        f"show. Sampled sites: {len(asked) - len(plan.templates):,}. "
        f"Still to label: {sum(it.key not in answers for it in asked):,}."
    )
    if missing := len(asked) - len(texts):
        page.say(f"The survey does not hold {missing:,} of these pages, so open their URLs.", "yellow")
    page.say(f"Work from the top. Under `{CATEGORY}`, write one of:")
    for word, meaning in (*MEANINGS.items(), (SKIP, "you cannot tell")):
        page.say(f"  {word:<14}{meaning}")
    page.say("You can stop at any row. Then:")
    page.say(taking_back)


def take_back(path: Path, edited: Path, templates: int | None, labels: int | None) -> None:
    folder, console = Folder.open_finished(path), Console()
    with damage_named(folder):
        plan = plan_of(folder, templates=templates, labels=labels)
    known = {it.host: it for it in (*plan.templates, *plan.names)}
    given = {known[host]: label for host, label in read_labels(edited, known).items()}
    replaced = save_labels(folder, given)
    aim_at(folder, templates=templates, labels=labels)
    mark_stale(folder := Folder.open(path))
    say_stored(Sheet(console), len(given), {it.host: word for it, word in replaced.items()})
    with busy("Counting"), folder.connect() as db:
        summary = summarise_survey(db, folder, None, folder.manifest.kept_columns)
    console.print()
    print_summary(summary, console, by=[CATEGORY])
    if folder.hosts().template_labels:
        Sheet(console).say(f"To keep the templates' labels, give the next run: --rules {path / AUDIT_RULES}")
    with busy("Reporting"):
        renew_report(folder)
