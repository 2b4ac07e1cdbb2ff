"""All that a report says, read from the surveys' folders."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from duckdb import DuckDBPyConnection

from webcensus.estimate.audit.categories import read_audit
from webcensus.estimate.cells.estimator import Estimator
from webcensus.estimate.cells.keys import Scope
from webcensus.estimate.compare.change import Comparison
from webcensus.estimate.compare.conditions import Compared, differences
from webcensus.estimate.dimensions import STANDARD_COLUMNS, dimensions, matched
from webcensus.estimate.domain_usage import DomainUsage, read_domain_usage
from webcensus.estimate.measures import Measure
from webcensus.estimate.rows import Figures, Row, Share, figures_of, rows_of, share_in
from webcensus.estimate.summary import hides_most, is_mostly_inconclusive
from webcensus.facts.core.declaration import Declaration
from webcensus.present.redaction import redacted, secrets_of
from webcensus.present.report.options import USUAL, ReportOptions
from webcensus.results import Summary, compare, scope_of, summarise_survey
from webcensus.store.damage import damage_named
from webcensus.store.database import scalar
from webcensus.store.folder import Folder
from webcensus.store.manifest import Manifest
from webcensus.store.opt_outs import OptOuts
from webcensus.store.tables import HOSTS

TRENDED = ("vendor", "os")
LISTED_SITES = 2000


class Point(Figures):
    """As much of a survey as trends need."""

    date: str
    names: int
    registrations: int
    blind: bool
    by: dict[str, list[Row]]
    uses: dict[str, Share]
    """The share of the registered domains in each class."""
    differs: list[str]
    """In what it was made otherwise than the survey before it."""


@dataclass(frozen=True, slots=True)
class ReportData:
    summary: Summary
    manifest: Manifest
    usage: DomainUsage
    points: list[Point]
    changes: Comparison | None
    """Since the survey before."""
    sites: list[tuple[str | None, ...]] | None
    """None where no site may be named."""


def read_report_data(
    folders: Sequence[Folder],
    domain: str | None,
    *,
    list_sites: bool = False,
    options: ReportOptions = USUAL,
    where: Sequence[str] = (),
) -> ReportData:
    """`folders` are finished and in order of date. Their opt-outs are withheld, and without `list_sites` all names."""
    opt_outs = OptOuts().with_those_of(folder.manifest for folder in folders)
    data = gather(folders, domain, opt_outs if list_sites else None, options, where=where)
    with folders[-1].connect() as db:
        secrets = secrets_of(db, [] if list_sites else [folder.file(HOSTS) for folder in folders], opt_outs)
        # A public suffix is no secret, and the suffix of the report is the reader's own choice.
        return redacted(
            data, secrets, public={domain or "", *(row["key"] for row in data.summary["by"]["suffix"])}
        )


def gather(
    folders: Sequence[Folder],
    domain: str | None,
    naming_all_but: OptOuts | None,
    options: ReportOptions,
    *,
    where: Sequence[str] = (),
    summary: Summary | None = None,
    changes: Comparison | None = None,
) -> ReportData:
    """With nothing withheld yet. `summary` and `changes` save the work of making them."""
    last = folders[-1]
    manifest = replace(last.manifest, inputs=[it | {"path": ""} for it in last.manifest.inputs])
    manifest.collection = manifest.collection or _file_names(last.manifest)
    with damage_named(last), last.connect() as db:
        scope, facts = scope_of(db, last, domain, where), last.hosts().facts
        summary = summary or summarise_survey(
            db, last, domain, manifest.kept_columns, where=where, smallest_group=options.smallest_group
        )
        audit = None if where else read_audit(db, last, domain)
        usage = read_domain_usage(db, scope, audit.corrections if audit else None, facts, manifest.list_size)
        # Trends are of the classifier's figures, since an audit corrects only its own survey.
        plain = (
            read_domain_usage(db, scope, None, facts, manifest.list_size) if audit and folders[1:] else usage
        )
        points = [_point(folder, domain, where, facts) for folder in folders[:-1]]
        points.append(_last_point(summary, [*TRENDED, *fact_columns(summary, manifest)], plain))
        for point, before, after in zip(points[1:], folders, folders[1:], strict=False):
            point["differs"] = _differences(db, before, after)
        sites = None if naming_all_but is None else _sites(db, scope, naming_all_but)
    if folders[1:] and "changes" in options.sections and not changes:
        changes = compare(folders[-2].path, last.path, domain=domain, where=where)
    return ReportData(summary, manifest, usage, points, changes, sites)


def _file_names(manifest: Manifest) -> str | None:
    """What to call archives that do not name their collection: their one file, or else the folder that holds them."""
    paths = [it["path"] for it in manifest.inputs if manifest.command == "import"]
    return re.sub(r"(?i)\.(w?arc|wacz)\b.*", "", Path(os.path.commonpath(paths)).name) if paths else None


def fact_columns(summary: Summary, manifest: Manifest) -> list[str]:
    """The breakdowns that have no place of their own in the report, and did not come with the list."""
    return [it for it in summary["by"] if it not in (*STANDARD_COLUMNS, *manifest.kept_columns)]


def _sites(db: DuckDBPyConnection, scope: Scope, opt_outs: OptOuts) -> list[tuple[str | None, ...]]:
    query = f"""SELECT host, title, category, vendor, network FROM {scope.source}
                WHERE site AND {opt_outs.shown_sql(db, HOSTS)}
                ORDER BY category IS DISTINCT FROM 'content', host LIMIT {LISTED_SITES}"""
    return db.execute(query).fetchall()


def _shares_of_uses(usage: DomainUsage) -> dict[str, Share]:
    return {it.label: share_in(it.figure) for it in usage.classes.values()}


def _point(folder: Folder, domain: str | None, where: Sequence[str], latest: Sequence[Declaration]) -> Point:
    """A later fact has a trend only over the surveys that read it as the latest did."""
    with damage_named(folder), folder.connect() as db:
        scope, facts = scope_of(db, folder, domain, where), folder.hosts().facts
        inconclusive_sites = scalar(db, f"SELECT count(*) FROM {scope.source} WHERE site AND could_not_tell")
        held = {it.column: it for it in dimensions(facts) if it.column in TRENDED}
        held |= {
            new.column: old
            for old, new in matched(facts, dimensions(latest))
            if new.column not in STANDARD_COLUMNS
        }
        estimator = Estimator(db, "hosts", scope, [it.key for it in held.values()], folder.manifest.list_size)
        whole = estimator.whole()
        by = {name: rows_of(estimator.cells(it.key), whole, it) for name, it in held.items()}
        usage = read_domain_usage(db, scope, None, facts, folder.manifest.list_size)
    figures = figures_of(whole)
    return {
        **figures,
        "date": folder.manifest.date,
        "names": round(whole[Measure.NAMES]["estimate"]),
        "registrations": round(whole[Measure.REGISTRATIONS]["estimate"]),
        "blind": hides_most(inconclusive_sites, figures),
        "by": by,
        "uses": _shares_of_uses(usage),
        "differs": [],
    }


def _last_point(summary: Summary, trended: Sequence[str], usage: DomainUsage) -> Point:
    audit = summary["category_audit"]
    return Point(
        sites=summary["sites"],
        domains=summary["domains"],
        active_sites=summary["active_sites"],
        content_sites=audit["uncorrected_content_sites"] if audit else summary["content_sites"],
        date=summary["date"],
        names=summary["names"],
        registrations=summary["registrations"],
        blind=is_mostly_inconclusive(summary),
        by={column: summary["by"][column] for column in trended},
        uses=_shares_of_uses(usage),
        differs=[],
    )


def _differences(db: DuckDBPyConnection, old: Folder, new: Folder) -> list[str]:
    """What may move a trend. A new address database cannot: no trend is by network or country."""
    found = differences(db, Compared.of(old), Compared.of(new))
    unlike = [it["what"] for it in found if {"sites", "category", "https", *TRENDED} & set(it["tables"])]
    # The estimate of active sites errs upward, and the more so the smaller the sample.
    before, after = (
        [it.manifest.settings.get(name) for name in ("method", "max_per_address")] + [it.manifest.list_share]
        for it in (old, new)
    )
    return unlike + ["sample size"] * (before != after)
