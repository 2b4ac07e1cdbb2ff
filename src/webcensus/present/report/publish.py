"""The report: one HTML file that needs no network and no script."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

import msgspec

from webcensus.errors import InputError
from webcensus.options.commands import ReportKeywords, StyleKeywords
from webcensus.present.blocks import Cell, TableBlock, settled, tables_in
from webcensus.present.html import as_html, own_templates
from webcensus.present.report.data import ReportData, read_report_data
from webcensus.present.report.options import USUAL, ReportOptions, report_options
from webcensus.present.sections import report
from webcensus.store.database import users_expressions
from webcensus.store.folder import REPORT, REPORT_OPTIONS, Folder, finished_surveys
from webcensus.store.memory import budget

Link = Callable[[str, str], str | None]

EMBEDDED_ROWS = 2000  # of a table's CSV inside the page
_STALE = (
    '<p class="notice">Labels were given after this report was written, and it leaves them out. '
    "Start <code>webcensus serve</code> again, or run <code>webcensus report</code>.</p>"
)
STALE_PAGE = (
    "<!doctype html><title>No report</title><body><p>Run <code>webcensus forget</code> again to get a report."
)


def write_report(surveys: Sequence[str], out: Path, settings: ReportKeywords) -> None:
    options = report_options(settings)
    folders = finished_surveys(map(Path, surveys))
    target = out.resolve()
    is_inside = any(folder.path.resolve() in target.parents for folder in folders)
    if is_inside and target.is_file() and target.suffix != ".html":
        raise InputError(f"{out} is a file of the survey: give another --out, such as report.html")
    where = settings["where"]
    with budget(settings["memory"]), users_expressions(where):
        data = read_report_data(
            folders,
            settings["domain"],
            list_sites=settings["list_sites"],
            options=options,
            where=where,
        )
    page, tables = render_report(data, options)
    if settings["csv"] is not None:
        for table in tables:
            _write(folders[-1], Path(settings["csv"], f"{table.name}.csv"), table.csv())
    _write(folders[-1], out, page)


def mark_stale(folder: Folder) -> None:
    """Have a survey's own report say that it lacks some labels. That takes no time, and renewing it can."""
    if (path := folder.path / REPORT).exists() and not is_stale(folder):
        head, body, rest = path.read_text("utf-8", "replace").partition("<body>")
        _write(folder, path, head + body + _STALE + rest)


def is_stale(folder: Folder) -> bool:
    return (path := folder.path / REPORT).exists() and _STALE.encode() in path.read_bytes()


def write_own_report(folder: Folder, given: StyleKeywords) -> None:
    """The folder keeps the options for each later writing, all but that which names sites."""
    kept = folder.path / REPORT_OPTIONS
    try:
        before = msgspec.json.decode(kept.read_bytes(), type=ReportOptions) if kept.exists() else USUAL
    except (ValueError, msgspec.DecodeError, OSError):
        raise InputError(f"{kept} is damaged: delete it, and give the report's options again") from None
    options = report_options(given, before)
    if options != before:
        _write(folder, kept, json.dumps(asdict(options)))
    data = read_report_data([folder], None, list_sites=given.get("list_sites", False), options=options)
    _write(folder, folder.path / REPORT, render_report(data, options)[0])


def renew_report(folder: Folder) -> None:
    """Write a survey's own report again, if it has one: it would go on leaving out a person's labels."""
    if (folder.path / REPORT).exists():
        write_own_report(folder, {})


def _write(folder: Folder, path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
            path.write_text(text, encoding="utf-8")
            return
        with folder.writing(path.resolve()) as draft:
            draft.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write {path} ({error.strerror}): give another place") from None


def render_report(
    data: ReportData, options: ReportOptions, link: Link | None = None
) -> tuple[str, list[TableBlock]]:
    """The page, and the tables that it shows. `link(column, key)` gives a key's URL."""

    def href(cell: Cell) -> str | None:
        return link(cell.column, cell.text) if link and cell.column else None

    sections = list(settled(report.sections(data, options)))
    template = own_templates().get_template("report.html")
    page = template.render(
        data=data,
        options=options,
        opening=as_html(report.opening(data, options), href),
        sections=as_html(sections, href, EMBEDDED_ROWS),
    )
    return page, list(tables_in(sections))
