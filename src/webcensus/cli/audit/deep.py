"""The audit of the deep web, by CSV."""

from pathlib import Path

from rich.console import Console

from webcensus.audit.sheet import HOST
from webcensus.cli.audit.sheets import say_stored, write_sheet
from webcensus.cli.status import busy
from webcensus.deepweb.audit.labels import (
    AuditSite,
    aim_at,
    audit_sample,
    auditable_hosts,
    finished_deep,
    save_labels,
)
from webcensus.deepweb.audit.sheet import DATABASES, DEEP, WORDS, read_labels
from webcensus.errors import InputError
from webcensus.estimate.deep.summary import summarise_deep
from webcensus.present.report.publish import mark_stale, renew_report
from webcensus.present.terminal.deep import print_deep
from webcensus.present.terminal.sheet import Sheet
from webcensus.store.folder import Folder

# A spreadsheet's cell holds 32,767 characters.
_MOST_PLACES, _LONGEST_URL = 20, 600


def hand_out(folder: Path, out: Path, labels: int | None) -> None:
    sites, taking_back = audit_sample(folder, labels=labels), f"webcensus audit {folder} {out}"
    if not sites:
        raise InputError(f"the deep-web sample of {folder} has no site to label: raise the --budget of deep")
    rows = [
        {
            "order": order,
            HOST: site.host,
            "url": site.url,
            DEEP: site.label and WORDS[site.label.deep],
            DATABASES: site.label and site.label.databases,
            "title": site.title,
            "forms": len(site.forms),
            "form_pages": _places(site),
        }
        for order, site in enumerate(sites, 1)
    ]
    write_sheet(out, rows, taking_back)
    if labels:
        aim_at(folder, labels)
    page = Sheet(Console())
    page.say(
        f"Wrote {out}. Sites: {len(sites):,}. Still to label: {sum(not site.label for site in sites):,}."
    )
    page.say(
        "Work from the top. Under `deep`, write yes if the site has a form that searches a database of records, "
        "no if it has none or only searches its own pages or the web, or skip if you cannot tell. "
        "`databases` is optional. You can stop at any row. Then:"
    )
    page.say(taking_back)


def _places(site: AuditSite) -> str:
    places = [
        page[:_LONGEST_URL] + (f" (to {action[:_LONGEST_URL]})" if action and action != page else "")
        for page, action in site.forms[:_MOST_PLACES]
    ]
    more = len(site.forms) - len(places)
    return " | ".join(places) + (f" | and {more:,} more" if more else "")


def take_back(path: Path, edited: Path, labels: int | None) -> None:
    given = read_labels(edited, auditable_hosts(path))
    replaced = save_labels(path, given)
    if labels:
        aim_at(path, labels)
    folder, console = Folder.open(path), Console()
    mark_stale(folder)
    say_stored(Sheet(console), len(given), {it.host: WORDS[it.deep] for it in replaced})
    with folder.connect() as db:
        print_deep(summarise_deep(db, finished_deep(folder)), console)
    with busy("Reporting"):
        renew_report(folder)
