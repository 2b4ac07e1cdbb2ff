"""The `audit` command: a CSV out to a person, and their labels back in."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rich.console import Console
from typer import Argument, Option

from webcensus.cli.commands.read import SurveyFolder
from webcensus.cli.status import busy
from webcensus.deepweb.estimate.sample import DEFAULT_LABELS
from webcensus.errors import InputError
from webcensus.present.terminal.deep import print_deep
from webcensus.present.terminal.rows import Format, print_rows
from webcensus.present.terminal.sheet import Sheet

if TYPE_CHECKING:
    from webcensus.deepweb.audit.labels import AuditSite

# A spreadsheet's cell holds 32,767 characters.
_MOST_PLACES, _LONGEST_URL = 20, 600


def audit(
    folder: SurveyFolder,
    file: Annotated[Path | None, Argument(metavar="FILE", help="The edited CSV, to take its labels.")] = None,
    imported: Annotated[Path | None, Option("--import", metavar="FILE", help="The same as FILE.")] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Where to write the sample. Default: DIR/audit.csv.")
    ] = None,
    labels: Annotated[
        int | None,
        Option(
            metavar="N",
            min=1,
            help=f"About how many families to label; remembered. Default: {DEFAULT_LABELS}.",
        ),
    ] = None,
) -> None:
    """Hand out a sample of crawled sites for a person to label, or take the labels back and correct the estimate."""
    if sum(each is not None for each in (file, imported, out)) > 1:
        raise InputError("give one file: --out to hand the sample out, or FILE to take it back")
    if edited := file or imported:
        _take_back(folder, edited, labels)
    else:
        _hand_out(folder, out or folder / "audit.csv", labels)


def _hand_out(folder: Path, out: Path, labels: int | None) -> None:
    from webcensus.deepweb.audit.labels import aim_at, audit_sample

    sites = audit_sample(folder, labels=labels)
    if not sites:
        raise InputError(f"the deep-web sample of {folder} has no site to label: raise the --budget of deep")
    sheet = _sheet(sites)
    try:
        if not out.exists():
            with out.open("xb") as file:
                file.write(sheet)
        elif not out.is_file() or out.read_bytes() != sheet:
            raise InputError(
                f"{out} exists and may hold edits: take them with `webcensus audit {folder} {out}`, "
                "or give another --out"
            )
    except OSError as error:
        raise InputError(f"cannot write {out} ({error.strerror}): give another --out") from None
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
    page.say(f"webcensus audit {folder} {out}")


def _sheet(sites: Sequence["AuditSite"]) -> bytes:
    import pyarrow as pa

    from webcensus.deepweb.audit.sheet import DATABASES, DEEP, HOST, NO, SKIP, YES

    rows = [
        {
            "order": order,
            HOST: site.host,
            "url": site.url,
            DEEP: site.label and {True: YES, False: NO, None: SKIP}[site.label.deep],
            DATABASES: site.label and site.label.databases,
            "title": site.title,
            "forms": len(site.forms),
            "form_pages": _places(site),
        }
        for order, site in enumerate(sites, 1)
    ]
    text = io.StringIO()
    print_rows(pa.Table.from_pylist(rows).to_reader(), Format.CSV, text)
    return text.getvalue().encode("utf-8-sig")  # without the mark, Excel garbles the titles


def _places(site: "AuditSite") -> str:
    places = [
        page[:_LONGEST_URL] + (f" (to {action[:_LONGEST_URL]})" if action and action != page else "")
        for page, action in site.forms[:_MOST_PLACES]
    ]
    more = len(site.forms) - len(places)
    return " | ".join(places) + (f" | and {more:,} more" if more else "")


def _take_back(path: Path, edited: Path, labels: int | None) -> None:
    from webcensus.deepweb.audit.labels import aim_at, auditable_hosts, finished_deep, save_labels
    from webcensus.deepweb.audit.sheet import read_labels
    from webcensus.deepweb.estimate.summary import summarise_deep
    from webcensus.present.report.publish import renew_report
    from webcensus.store.folder import Folder

    given = read_labels(edited, auditable_hosts(path))
    save_labels(path, given)
    if labels:
        aim_at(path, labels)
    folder, console = Folder.open(path), Console()
    Sheet(console).say(f"Labels stored: {len(given):,}.")
    with folder.connect() as db:
        print_deep(summarise_deep(db, finished_deep(folder)), console)
    with busy("Reporting"):
        renew_report(folder)
