"""The report: one HTML file that needs no network and no script."""

import base64
import datetime
import os
import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from webcensus.errors import InputError
from webcensus.estimate.rows import asked_suffix
from webcensus.estimate.summary import is_mostly_inconclusive
from webcensus.estimate.tally import UNKNOWN
from webcensus.present import table
from webcensus.present.plain_text import printable
from webcensus.present.redaction import WITHHELD
from webcensus.present.report import breakdowns, counts, databases, method_box, trends
from webcensus.present.report.data import read_report_data
from webcensus.present.table import EMBEDDED_ROWS, Table
from webcensus.results import Summary
from webcensus.store.folder import REPORT, Folder
from webcensus.store.memory import budget

PathLike = str | os.PathLike[str]
Link = Callable[[str, str], str | None]

_NO_NAVIGATION = Markup()


def write_report(
    surveys: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    domain: str | None = None,
    list_sites: bool = False,
    csv: PathLike | None = None,
    memory: str | int | None = None,
) -> None:
    """Write the report of the latest of some finished surveys, with trends over them all.

    `csv` is a folder for each table in full. `memory` is the budget for the work.
    """
    paths = [surveys] if isinstance(surveys, str | os.PathLike) else surveys
    folders = [Folder.open_finished(Path(path)) for path in paths]
    target = Path(out).resolve()
    if (
        target.suffix != ".html"
        and target.is_file()
        and any(it.path.resolve() in target.parents for it in folders)
    ):
        raise InputError(f"{out} is a file of the survey: give another --out, such as report.html")
    with budget(memory):
        page, tables = _render(folders, domain, list_sites, None, _NO_NAVIGATION, None)
    files = {} if csv is None else {Path(csv, f"{each.name}.csv"): each.csv() for each in tables}
    for path, text in (files | {Path(out): page}).items():
        _write(folders[-1], path, text)


def renew_report(folder: Folder, summary: Summary | None = None) -> None:
    """Write a survey's own report again, if it has one: it would go on saying that the deep web is unaudited."""
    if (path := folder.path / REPORT).exists():
        _write(folder, path, render_report([folder], summary=summary))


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
    folders: Sequence[Folder],
    *,
    domain: str | None = None,
    list_sites: bool = False,
    link: Link | None = None,
    navigation: Markup = _NO_NAVIGATION,
    summary: Summary | None = None,
) -> str:
    """The report as HTML. `link(column, key)` gives a key's URL, if any; `navigation` opens the body.

    `summary` saves computing the latest survey's again, if it has the same `domain` and each kept column.
    """
    return _render(folders, domain, list_sites, link, navigation, summary)[0]


def _render(
    folders: Sequence[Folder],
    domain: str | None,
    list_sites: bool,
    link: Link | None,
    navigation: Markup,
    summary: Summary | None,
) -> tuple[str, list[Table]]:
    """The page, and the tables that it shows."""
    evidence = read_report_data(
        _in_order(folders), asked_suffix(domain), list_sites=list_sites, summary=summary
    )
    tables: list[Table] = []

    def attach(shown: Table) -> str:
        tables.append(shown)
        return (
            "data:text/csv;charset=utf-8;base64,"
            + base64.b64encode(shown.csv(EMBEDDED_ROWS).encode()).decode()
        )

    def href(column: str | None, key: str) -> str | None:
        return link(column, key) if link and column and key != UNKNOWN and WITHHELD not in key else None

    page = _templates().get_template("report.html")
    html = page.render(
        evidence=evidence,
        summary=evidence.summary,
        bounds_alone=is_mostly_inconclusive(evidence.summary),
        known=[it for it in evidence.summary["by"] if breakdowns.is_known(evidence.summary, it)],
        kept=_file_names(evidence.manifest.kept_columns),
        navigation=navigation,
        attach=attach,
        href=href,
    )
    return html, tables


def _in_order(folders: Sequence[Folder]) -> list[Folder]:
    if not folders:
        raise InputError("a report needs a survey: give the --out of a run or import")
    distinct = {folder.path.resolve(): folder for folder in folders}
    return sorted(distinct.values(), key=lambda folder: (folder.manifest.date, folder.manifest.started))


def _file_names(columns: Sequence[str]) -> dict[str, str]:
    """A column's title is a stranger's text: only its plain letters go into the name of a file."""
    return {
        column: "-".join(["kept", str(place), *re.findall(r"[a-z0-9]+", column.lower()[:40])])
        for place, column in enumerate(columns, 1)
    }


def _long_date(date: str) -> str:
    day = datetime.date.fromisoformat(date)
    return f"{day.day} {day:%B %Y}"


def _as_text(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("webcensus.present.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["long_date"] = _long_date
    templates.globals.update(
        breakdowns=breakdowns,
        counts=counts,
        databases=databases,
        method_box=method_box,
        trends=trends,
        cells=table,
    )
    return templates
