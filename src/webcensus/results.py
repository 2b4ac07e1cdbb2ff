"""The figures of a survey's folder, and of two folders compared: those of the sites joined with the deep web's."""

import datetime
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NotRequired, TypedDict

from duckdb import DuckDBPyConnection

from webcensus.estimators.audit.categories import CategoryAudit, read_audit
from webcensus.estimators.cells.estimator import answer
from webcensus.estimators.cells.questions import Question
from webcensus.estimators.compare.change import Comparison
from webcensus.estimators.compare.tables import Request, compare_folders
from webcensus.estimators.deep.summary import DeepSummary, summarise_deep
from webcensus.estimators.intervals import without_share
from webcensus.estimators.joins import Joins
from webcensus.estimators.measures import Measure
from webcensus.estimators.remembered import copying_suffixes
from webcensus.estimators.rows import share_with_several
from webcensus.estimators.summary import SiteSummary, summarise, wildcard_warnings
from webcensus.estimators.surveys import columns_of, look_of
from webcensus.facts.core.declaration import Declaration
from webcensus.store.damage import damage_named
from webcensus.store.database import scalar, users_expressions
from webcensus.store.folder import Folder
from webcensus.store.manifest import Manifest
from webcensus.store.memory import budget
from webcensus.store.tables import RENDER_SAMPLE

_YEAR = 366  # days


class Rendering(TypedDict):
    rendered: int
    skipped: int


class Summary(SiteSummary):
    """What `summary --json` prints."""

    deep: DeepSummary | None
    category_audit: CategoryAudit | None
    names_with_several_addresses: float | None
    """Their share of the names that resolved. It is None where the survey has no look-ups."""
    captured: list[str] | None
    """For an import, the first and the last day of the captures that it rests on."""
    rendering: NotRequired[Rendering]
    """The sites of a finished `render`."""


def summarise_survey(
    db: DuckDBPyConnection,
    folder: Folder,
    domain: str | None,
    by: Sequence[str],
    *,
    deep: bool = True,
    facts: Sequence[Declaration] = (),
    where: Sequence[str] = (),
    smallest_group: int = 1,
) -> Summary:
    """The figures of the views in `db`. With `deep=False` those of the deep web are left out.

    `facts` are given for an unfinished survey, which has no file of `hosts` yet.
    """
    manifest = folder.manifest
    asked = [name for name in by if name not in manifest.kept_columns]
    audit = None if facts else read_audit(db, folder)
    look = None if facts else look_of(db, folder, audit)
    reading = partial(
        columns_of, db, folder, asked=[*asked, *where], smallest_group=smallest_group, facts=facts
    )
    columns = reading(look)
    sites = summarise(
        db,
        columns,
        date=manifest.date,
        complete=manifest.is_complete,
        invalid=scalar(db, "SELECT count(*) FROM invalid"),
        domain=domain,
        by=by,
        where=where,
    )
    if manifest.command == "import":
        sites["warnings"] = [warning.replace("of the list", "of the hosts") for warning in sites["warnings"]]
    sites["warnings"] += wildcard_warnings(manifest)
    sites["warnings"] += _sample_warnings(manifest)
    sites["warnings"] += _archive_warnings(db, manifest)
    audited = None
    if look and audit:
        sites["warnings"] += audit.sample.warnings()
        uncorrected = reading(replace(look, sample=None)).population(domain, where)
        content = Question(uncorrected, measures=(Measure.CONTENT_SITES,))
        audited = audit.state(without_share(answer(db, [content])[content][()][Measure.CONTENT_SITES]))
    population = columns.population(domain, where)
    deep_web = None
    if deep and manifest.deep and manifest.deep["finished"]:
        deep_web = summarise_deep(db, manifest.deep, domain=domain, population=population)
    summary: Summary = {
        **sites,  # type: ignore[typeddict-item]
        "deep": deep_web,
        "category_audit": audited,
        "names_with_several_addresses": share_with_several(db, population.rows),
        "captured": manifest.captured or None,
    }
    if look and look.is_rendered:
        rendered = scalar(db, f"SELECT count(*) FROM {folder.hosts().rendered_pages()}")
        summary["rendering"] = Rendering(rendered=rendered, skipped=folder.rows(RENDER_SAMPLE) - rendered)
    return summary


def _sample_warnings(manifest: Manifest) -> Iterator[str]:
    if manifest.list_share < 1:
        yield (
            f"This survey drew {100 * manifest.list_share:g}% of the list, and its figures are for the whole. Active "
            "and content sites lean high in such a sample: go by their bounds. Addresses are only those seen."
        )


def _archive_warnings(db: DuckDBPyConnection, manifest: Manifest) -> Iterator[str]:
    if manifest.captured:
        first, last = map(datetime.date.fromisoformat, manifest.captured)
        if (last - first).days > _YEAR:
            yield (
                f"The captures span {first.year} to {last.year}, so these figures are of no one time. "
                "Import a period with --from and --to."
            )
    broken = "SELECT count(DISTINCT file) FROM invalid WHERE starts_with(reason, 'the archive breaks off')"
    if manifest.command == "import" and (files := scalar(db, broken)):
        yield f"Archives that break off: {files:,}. Only what comes before the damage is counted."


def compare(
    old: str | os.PathLike[str],
    new: str | os.PathLike[str],
    *,
    domain: str | None = None,
    by: Sequence[str] = (),
    where: Sequence[str] = (),
    measures: Sequence[Measure] = (),
    sum: str | None = None,
    join: Sequence[str] = (),
    column: str | None = None,
    sheet: str | None = None,
    memory: str | int | None = None,
    smallest_group: int = 1,
) -> Comparison:
    """What changed between two finished surveys, under the clean name `domain`."""
    before, after = (Folder.open_finished(Path(path)) for path in (old, new))
    with (
        budget(memory),
        copying_suffixes(),
        damage_named(before),
        damage_named(after),
        users_expressions(by or where or sum),
        after.connect() as db,
    ):
        db.execute("SET preserve_insertion_order = false")
        request = Request(domain, by, where, measures, sum)
        return compare_folders(db, before, after, request, Joins(db, join, column, sheet), smallest_group)
