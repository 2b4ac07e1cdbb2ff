"""All that a report says, read from the surveys' folders."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from duckdb import DuckDBPyConnection

from webcensus.estimators.compare.change import Comparison
from webcensus.estimators.compare.conditions import CATEGORY, Compared, differences, mail_differs
from webcensus.estimators.compare.tables import Incomparable
from webcensus.estimators.dimensions import STANDARD_COLUMNS, Dimension, dimensions
from webcensus.estimators.domain_usage import DomainUsage, domain_usage, read_domain_usage, usage_questions
from webcensus.estimators.intervals import Share, share_in
from webcensus.estimators.measures import Measure
from webcensus.estimators.misjudged import SecondLook
from webcensus.estimators.remembered import copying_suffixes, state_of
from webcensus.estimators.rows import Row, SiteCounts, hides_most, read_breakdowns
from webcensus.estimators.safe_values import safe_values
from webcensus.estimators.summary import is_mostly_inconclusive
from webcensus.estimators.surveys import columns_of, renderings_set_aside, second_look
from webcensus.facts.core.declaration import Declaration
from webcensus.options.commands import RunKeywords
from webcensus.options.declaring import Resume, stored_options_of
from webcensus.present.redaction import Lists, redacted, secrets_of
from webcensus.present.report.options import ReportOptions
from webcensus.present.report.own_tables import OwnFigures, Unanswered, own_figures
from webcensus.progress import log
from webcensus.results import Summary, compare, summarise_survey
from webcensus.store.damage import damage_named
from webcensus.store.database import scalar
from webcensus.store.folder import Folder
from webcensus.store.kept_rules import labels_beyond_rules
from webcensus.store.manifest import Manifest
from webcensus.store.opt_outs import OptOuts
from webcensus.store.tables import HOSTS

TRENDED = ("vendor", "os")
USE = "use"
LISTED_SITES = 2000


class Point(SiteCounts):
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
    broken: list[str]
    """The columns, `use` and `content_sites` that were read or asked otherwise, and so have no change from it."""
    could_not_tell: int


@dataclass(frozen=True, slots=True)
class ReportData:
    summary: Summary
    manifest: Manifest
    usage: DomainUsage
    points: list[Point]
    changes: Comparison | None
    """Since the survey before."""
    sites: list[dict[str, str | None]] | None
    """None where no site may be named."""
    has_audits: bool = False
    """Whether a person has labelled categories in any of the surveys. Those of the last are applied to all."""
    set_aside: Sequence[str] = ()
    """What a trend must say of renderings."""
    own: Sequence[OwnFigures | Unanswered] = ()
    """One for each of the publisher's own tables."""

    @property
    def of_archive(self) -> bool:
        return self.manifest.command == "import"

    @property
    def whole(self) -> str:
        """The word for all the names."""
        return "collection" if self.of_archive else "list"


def read_report_data(
    folders: Sequence[Folder],
    domain: str | None,
    *,
    list_sites: bool = False,
    options: ReportOptions,
    where: Sequence[str] = (),
) -> ReportData:
    """`folders` are in order of date. Their opt-outs are withheld, and without `list_sites` all names.

    A run that stopped at its deadline is no month: it is left out, unless it is all that there is.
    """
    months = [folder for folder in folders if folder.manifest.is_complete] or folders[-1:]
    for folder in folders:
        if folder not in months:
            log.warning(f"A survey is left out: {unfinished(folder)}")
    opt_outs = OptOuts().with_those_of(folder.manifest for folder in folders)
    data = gather(months, domain, opt_outs if list_sites else None, options, where=where)
    with folders[-1].connect() as db:
        secrets = secrets_of(db, Lists() if list_sites else Lists.of(folders), opt_outs)
        # A public suffix is no secret, and the suffix of the report is the reader's own choice.
        return redacted(
            data, secrets, public={domain or "", *(row["key"] for row in data.summary["by"]["suffix"])}
        )


def unfinished(folder: Folder) -> str:
    return (
        f"{folder.path} is not finished: it stopped before all its visits were made, so run its command again"
    )


@copying_suffixes()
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
    manifest = replace(last.manifest, inputs=[given | {"path": ""} for given in last.manifest.inputs])
    manifest.collection = manifest.collection or _file_names(last.manifest)
    with damage_named(last), last.connect() as db:
        look = second_look(last)
        columns = columns_of(db, last, look, asked=["use", *where], smallest_group=options.smallest_group)
        population = columns.population(domain, where)
        summary = summary or summarise_survey(
            db, last, domain, manifest.kept_columns, where=where, smallest_group=options.smallest_group
        )
        usage = read_domain_usage(db, population, columns.facts)
        trended = [*TRENDED, *fact_columns(summary, manifest)]
        points = [_last_point(summary, trended, usage)]
        if earlier := folders[:-1]:
            if look.is_rendered:
                look = look.for_other_surveys
                columns = columns_of(db, last, look, smallest_group=options.smallest_group)
            own = [table for table in columns.dimensions() if table.column in trended]
            tables = [_shown_in_any(db, table, earlier, options.smallest_group) for table in own]
            if last.hosts().renders:
                points = [_point(db, last, look, domain, where, tables)]
            elif wider := {table.column: table for table in tables if table not in own}:
                points[0]["by"] |= read_breakdowns(db, population, wider).by
            points = [*(_point(db, folder, look, domain, where, tables) for folder in earlier), *points]
        for point, before, after in zip(points[1:], folders, folders[1:], strict=False):
            point["differs"], broken = _differences(db, before, after)
            point["broken"] = [
                name for name in (*trended, USE, Measure.CONTENT_SITES.value) if name in broken
            ]
        sites = None if naming_all_but is None else _sites(db, population.rows, naming_all_but)
    if folders[1:] and "changes" in options.sections and not changes:
        with suppress(Incomparable):  # the trends say what differs
            changes = compare(
                folders[-2].path, last.path, domain=domain, where=where, smallest_group=options.smallest_group
            )
    has_audits = bool(folders[-1].hosts().labels) or any(map(labels_beyond_rules, folders))
    of_own = [own_figures(folders, table, domain, where, options.smallest_group) for table in options.tables]
    return ReportData(
        summary, manifest, usage, points, changes, sites, has_audits, renderings_set_aside(folders), of_own
    )


def _file_names(manifest: Manifest) -> str | None:
    """What to call archives that do not name their collection: their one file, or else the folder that holds them."""
    paths = [given["path"] for given in manifest.inputs if manifest.command == "import"]
    if not paths:
        return None
    return re.sub(r"(?i)\.(w?arc|wacz)\b.*", "", Path(os.path.commonpath(paths)).name)


def fact_columns(summary: Summary, manifest: Manifest) -> list[str]:
    """The breakdowns that have no place of their own in the report, and did not come with the list."""
    return [name for name in summary["by"] if name not in (*STANDARD_COLUMNS, *manifest.kept_columns)]


def _sites(db: DuckDBPyConnection, hosts: str, opt_outs: OptOuts) -> list[dict[str, str | None]]:
    columns = ("host", "title", "category", "vendor", "network")
    query = f"""SELECT {", ".join(columns)} FROM {hosts}
                WHERE site AND {opt_outs.shown_sql(db, HOSTS)}
                ORDER BY category IS DISTINCT FROM 'content', host LIMIT {LISTED_SITES}"""
    return [dict(zip(columns, site, strict=True)) for site in db.execute(query).fetchall()]


def _shares_of_uses(usage: DomainUsage) -> dict[str, Share]:
    return {row.label: share_in(row.figure) for row in usage.classes.values()}


def _counterparts(latest: Sequence[Dimension], facts: Sequence[Declaration]) -> dict[str, Dimension]:
    """The tables of a survey with these `facts`, by their names in the latest. A kept column may have taken either."""
    own = {(table.fact.name, table.field): table for table in dimensions(facts) if table.fact}
    return {
        table.column: replace(own[table.fact.name, table.field], safe=table.safe)
        for table in latest
        if table.fact and (table.fact.name, table.field) in own
    }


def _shown_in_any(
    db: DuckDBPyConnection, latest: Dimension, earlier: Sequence[Folder], smallest_group: int
) -> Dimension:
    """A trend merges the same values in each survey, or one that fell below the threshold would seem to be gone."""
    if not latest.safe:
        return latest
    shown = set(latest.safe())
    for folder in earlier:
        with damage_named(folder):
            hosts = folder.hosts()
            for table in _counterparts([latest], hosts.facts).values():
                shown |= safe_values(
                    db, hosts.source(), table.column, table.fact, smallest_group, states=state_of(hosts.path)
                )
    return latest if shown == latest.safe() else replace(latest, safe=lambda: shown)


def _point(
    db: DuckDBPyConnection,
    folder: Folder,
    look: SecondLook,
    domain: str | None,
    where: Sequence[str],
    latest: Sequence[Dimension],
) -> Point:
    with damage_named(folder):
        columns = columns_of(db, folder, look)
        population = columns.population(domain, where)
        tables = _counterparts(latest, columns.facts)
        of_uses = usage_questions(population, columns.facts)
        found = read_breakdowns(db, population, tables, of_uses)
        usage = domain_usage((found.answers[question] for question in of_uses), columns.facts)
        untold = scalar(db, f"SELECT count(*) FROM {population.rows} WHERE could_not_tell")
    return {
        **found.counts,
        "date": folder.manifest.date,
        "names": found.listed(Measure.NAMES),
        "registrations": found.listed(Measure.REGISTRATIONS),
        "blind": hides_most(found.inconclusive_sites, found.counts),
        "by": found.by,
        "uses": _shares_of_uses(usage),
        "differs": [],
        "broken": [],
        "could_not_tell": untold,
    }


def _last_point(summary: Summary, trended: Sequence[str], usage: DomainUsage) -> Point:
    return Point(
        sites=summary["sites"],
        domains=summary["domains"],
        active_sites=summary["active_sites"],
        content_sites=summary["content_sites"],
        date=summary["date"],
        names=summary["names"],
        registrations=summary["registrations"],
        blind=is_mostly_inconclusive(summary),
        by={column: summary["by"][column] for column in trended},
        uses=_shares_of_uses(usage),
        differs=[],
        broken=[],
        could_not_tell=summary["could_not_tell"],
    )


def _differences(db: DuckDBPyConnection, old: Folder, new: Folder) -> tuple[list[str], set[str]]:
    """What may move a trend, and which trends are broken. None is by network, so an address database does neither."""
    compared = Compared.of(old), Compared.of(new)
    found = differences(db, *compared)
    trended = {"sites", "category", "https", *TRENDED}
    unlike = [difference["what"] for difference in found if trended & set(difference["tables"])]
    # The estimate of active sites errs upward, and the more so the smaller the sample.
    if _sample_size(old.manifest) != _sample_size(new.manifest):
        unlike.append("sample size")
    # A difference that may move every table is only marked, or each new release would end all lines.
    broken = {table for cause in found if "sites" not in cause["tables"] for table in cause["tables"]}
    if CATEGORY in broken:
        broken.add(Measure.CONTENT_SITES.value)
    if CATEGORY in broken or mail_differs(*compared):
        broken.add(USE)
    return unlike, broken


def _sample_size(manifest: Manifest) -> list[object]:
    """The options that may grow are those that add to the sample."""
    growing = (
        option for option, stored in stored_options_of(RunKeywords) if stored.resume is Resume.MAY_GROW
    )
    return [manifest.settings.get(option.keyword, option.default) for option in growing]
