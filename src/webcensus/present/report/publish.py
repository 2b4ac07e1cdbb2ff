"""The report: one HTML file that needs no network and no script."""

import contextlib
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from webcensus.errors import InputError
from webcensus.options.commands import ReportKeywords, StyleKeywords
from webcensus.options.declaring import several
from webcensus.present.blocks import Cell, TableBlock, settled, tables_in
from webcensus.present.html import as_html, own_templates
from webcensus.present.report.data import ReportData, read_report_data, unfinished
from webcensus.present.report.kept import KeptReport, keep_report, kept_reports
from webcensus.present.report.options import ReportOptions, report_options
from webcensus.present.report.own_tables import Unanswered
from webcensus.present.sections.report import opening, sections
from webcensus.progress import log
from webcensus.store import stale
from webcensus.store.database import users_expressions
from webcensus.store.drafts import write_users_text
from webcensus.store.folder import REPORT, REPORT_OPTIONS, Folder, by_date, finished_surveys
from webcensus.store.holdings import Loss
from webcensus.store.memory import budget
from webcensus.store.opening import check_holdings, open_to_write

Link = Callable[[str, str], str | None]

EMBEDDED_ROWS = 2000  # of a table's CSV inside the page
STALE_PAGE = (
    "<!doctype html><title>No report</title><body><p>This report had a name that is now erased. "
    "Run <code>webcensus report</code> to get it again."
)


def write_report(surveys: Sequence[str], out: Path, settings: ReportKeywords) -> None:
    """A survey's folder remembers the options of a report that is written into it."""
    asked = KeptReport(None, report_options(settings), settings["domain"], several(settings["where"]))
    folders = finished_surveys(map(Path, surveys))
    if not any(folder.manifest.is_complete for folder in folders):
        raise InputError(unfinished(folders[-1]))
    csv = None if settings["csv"] is None else Path(settings["csv"])
    if any(_place_in(folder, out) for folder in folders) and out.is_file() and out.suffix != ".html":
        raise InputError(f"{out} is a file of the survey: give another --out, such as report.html")
    with budget(settings["memory"]):
        if not _publish(folders, asked, out, csv, list_sites=settings["list_sites"], is_asked_for=True):
            raise InputError("a survey changed while its report was made: give the command again")


def write_own_report(folder: Folder, given: StyleKeywords) -> None:
    """The folder keeps the options for each later writing, all but that which names sites."""
    own, *others = kept_reports(folder)
    own = replace(own, options=report_options(given, own.options))
    _write_again(folder, own, list_sites=given.get("list_sites", False))
    _renew_others(folder, [other for other in others if not _is_current(folder, other)])


def renew_report(folder: Folder) -> None:
    """Write the reports in a survey's folder again, with its present figures. The caller must not hold its lock."""
    own, *others = kept_reports(folder)
    if (folder.path / REPORT).exists():
        _write_again(folder, own)
    _renew_others(folder, others)


def is_stale(folder: Folder) -> bool:
    return stale.is_stale(folder.path / REPORT)


def _is_current(folder: Folder, report: KeptReport) -> bool:
    return report.page is not None and not stale.is_stale(folder.path / report.page)


def _renew_others(folder: Folder, reports: Sequence[KeptReport]) -> None:
    for report in reports:
        if any((folder.path / name).exists() for name in (report.page, *report.csv_files) if name):
            try:
                _write_again(folder, report)
            except InputError as error:
                log.warning(f"{folder.path / str(report.page or report.csv)} stays stale: {error}")


def _write_again(folder: Folder, report: KeptReport, *, list_sites: bool = False) -> None:
    """If another command changes the figures meanwhile, the renewing is left to that."""
    folders = [folder]
    for path in report.other_surveys:
        try:
            folders.append(Folder.open_finished((folder.path / path).resolve()))
        except InputError as error:
            log.warning(f"A survey is left out of the report: {error}")
    # The names come from a file, which may be a stranger's, and must not lead us to write elsewhere.
    page, csv = (folder.path / name if name else None for name in (report.page, report.csv))
    is_odd_page = (
        page and report.page != REPORT and not (page.suffix.startswith(".htm") and _place_in(folder, page))
    )
    if is_odd_page or (csv and not _place_in(folder, csv)):
        raise Loss(None, folder.path / REPORT_OPTIONS).refusal(folder.manifest)
    _publish(by_date(folders), report, page, csv, list_sites=list_sites)


def _publish(
    folders: Sequence[Folder],
    asked: KeptReport,
    page: Path | None,
    csv: Path | None,
    *,
    list_sites: bool,
    is_asked_for: bool = False,
) -> bool:
    """Make a report, and write it unless the figures of a folder that it lies in have changed meanwhile.

    The folder is locked only for the writing, so that a person can go on labelling while a large report is made.
    Unless the report `is_asked_for`, a table that cannot be made is left out, so that it stops no run or erasure.
    """
    homes = [folder for folder in folders if _place_in(folder, page) or _place_in(folder, csv)]
    states = list(map(_state, homes))
    for home in homes:
        check_holdings(home, needs_pages=False)
    with users_expressions(asked.where):
        data = read_report_data(
            folders, asked.domain, list_sites=list_sites, options=asked.options, where=asked.where
        )
    for table in data.own:
        if is_asked_for and isinstance(table, Unanswered):
            raise InputError(f"the table {table.title!r}: {table.cause}")
    text, tables = render_report(data, asked.options)
    files = {csv / f"{table.name}.csv": table.csv() for table in tables} if csv else {}
    with contextlib.ExitStack() as locks:
        locked = [locks.enter_context(open_to_write(home.path, needs_pages=False)) for home in homes]
        if list(map(_state, locked)) != states:
            return False
        for home in locked:
            others = (folder.path.resolve() for folder in folders if folder.path != home.path)
            report = replace(
                asked,
                page=_place_in(home, page),
                other_surveys=tuple(os.path.relpath(path, home.path.resolve()) for path in others),
                csv=_place_in(home, csv),
                csv_files=tuple(filter(None, (_place_in(home, file) for file in files))),
            )
            _drop_earlier_tables(home, report)
            keep_report(home, report)
        for path, content in (files | ({page: text} if page else {})).items():
            write_users_text(path, content)
    return True


def _drop_earlier_tables(folder: Folder, report: KeptReport) -> None:
    """Those that the new report lacks, such as a list of sites, would never be renewed."""
    for earlier in kept_reports(folder):
        if earlier.csv == report.csv:
            for name in {*earlier.csv_files}.difference(report.csv_files):
                if name.endswith(".csv") and _place_in(folder, folder.path / name):
                    (folder.path / name).unlink(missing_ok=True)


def _place_in(folder: Folder, path: Path | None) -> str | None:
    """Its name within the folder, if it lies there."""
    if path and path.resolve().is_relative_to(home := folder.path.resolve()):
        return path.resolve().relative_to(home).as_posix()
    return None


def _state(folder: Folder) -> list[tuple[int, int]]:
    files = [file.stat() for file in map(folder.file, stale.UNDER_A_REPORT) if file.exists()]
    return [(file.st_ino, file.st_mtime_ns) for file in files]


def render_report(
    data: ReportData, options: ReportOptions, link: Link | None = None
) -> tuple[str, list[TableBlock]]:
    """The page, and the tables that it shows. `link(column, key)` gives a key's URL."""

    def href(cell: Cell) -> str | None:
        return link(cell.column, cell.text) if link and cell.column else None

    for table in data.own:
        if isinstance(table, Unanswered):
            log.warning(f"The report lacks the table {table.title!r}: {table.cause}")
    blocks = list(settled(sections(data, options)))
    template = own_templates().get_template("report.html")
    page = template.render(
        data=data,
        options=options,
        opening=as_html(opening(data, options), href),
        sections=as_html(blocks, href, EMBEDDED_ROWS),
    )
    return page, list(tables_in(blocks))
