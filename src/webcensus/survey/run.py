"""A run from end to end: each stage that is not done yet, in order."""

import contextlib
import datetime
import math
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from webcensus.errors import InputError, RunError
from webcensus.facts.core.registry import Registry, versions
from webcensus.net.handshakes import WITHOUT_CAPTURE, can_capture
from webcensus.net.options import NetworkOptions
from webcensus.observe.archives.records import closing_record, opening_record
from webcensus.observe.engine.deadline import DeadlineReached, parse_deadline
from webcensus.observe.engine.retrying import doubt_total_silence, reopen_inconclusive, repair
from webcensus.observe.engine.rounds import RunContext, run_rounds
from webcensus.observe.engine.workers import open_pool
from webcensus.observe.resolving.passes import find_wildcards, look_up_records, resolve
from webcensus.observe.visit.task import VisitTask
from webcensus.options.commands import Method
from webcensus.progress import Progress, log
from webcensus.store.commits import check_archive, write_archive
from webcensus.store.database import scalar, stream
from webcensus.store.folder import ARCHIVE, PAGES, Folder
from webcensus.store.manifest import Manifest, Stage, now
from webcensus.store.pages import Packer, PageWriter
from webcensus.store.tables import ANSWERS, DOMAIN_ANSWERS, MUST_VISIT, NAMES, VISITS, VisitState
from webcensus.survey import networks, sampling
from webcensus.survey.finishing import adopt_registry, finish
from webcensus.survey.naming import read_names
from webcensus.survey.settings import (
    Ask,
    RunKeywords,
    RunSettings,
    asked,
    network_options,
    registry_of,
    run_settings,
    several,
    stored_options,
    stored_settings,
    survey_date,
    warn_without_contact,
)

_CLOSING_SECONDS, _NAMES_COUNTED_A_SECOND = 5, 30_000

# Visits made under two values of one of these would not be one survey.
_FIXED_BY_VISITS = ("method", "seed", "warc", "robots", "scheme")
_METHODS = (
    Method.NETCRAFT_2000,
    Method.DEFAULT,
    Method.CENSUS,
)  # but each of these only adds visits to the last


def run_survey(lists: Sequence[str], out: Path, keywords: RunKeywords, progress: Progress) -> None:
    settings, options, date = run_settings(keywords), network_options(keywords), survey_date(keywords)
    databases, registry = networks.databases(several(keywords.get("ip_db", ()))), registry_of(keywords)
    deadline = parse_deadline(keywords["deadline"]) if "deadline" in keywords else math.inf
    fresh = Manifest("run", datetime.date.today().isoformat(), versions=versions())
    with open_pool(keywords, out) as workers, Folder.claim(out, fresh) as folder:
        manifest = folder.manifest
        if manifest.command != fresh.command:
            raise InputError(f"{out} was made by `{manifest.command}`: give another --out")
        repair(folder)
        check_archive(folder)
        if "sample" not in keywords and manifest.is_done(
            Stage.NAMES
        ):  # or a resume would take the whole list
            settings = replace(settings, sample=manifest.list_share)
        read_names(folder, lists, several(keywords.get("visit", ())), settings, progress)
        settings = replace(settings, visits_wanted=bool(folder.files(MUST_VISIT)))
        context = RunContext(folder, _adopt(folder, settings, options, date), workers, progress)
        settings = stored_settings(manifest)
        if Ask.DNS in settings.ask and not folder.files(DOMAIN_ANSWERS):
            manifest.stages[Stage.DERIVE] = "pending"  # a finished survey can gain its records
        adopt_registry(
            folder, registry, finished=all(map(manifest.is_done, Stage)) and not keywords.get("retry")
        )
        folder.save()
        if keywords.get("retry"):
            reopen_inconclusive(folder)
        try:
            _observe(
                context._replace(deadline=deadline - _closing_seconds(folder, deadline)),
                settings,
                registry,
                databases,
                dry_run=bool(keywords.get("dry_run")),
            )
        except DeadlineReached:
            if not manifest.is_done(Stage.SAMPLE):
                raise RunError("the deadline came before any visit: the same command resumes") from None
            _close_archive(folder)
            log.warning(
                "stopped at the deadline: the figures are those of the visits made, and the same command goes on"
            )
        if not keywords.get("dry_run"):
            finish(folder, registry, databases, progress)


def _observe(
    context: RunContext,
    settings: RunSettings,
    registry: Registry,
    databases: networks.Databases,
    *,
    dry_run: bool,
) -> None:
    folder, manifest = context.folder, context.folder.manifest
    if not manifest.is_done(Stage.RESOLVE):
        resolve(context, "FROM names", ANSWERS)
        manifest.wildcards = find_wildcards(context)
        folder.finish(Stage.RESOLVE)
    if not manifest.is_done(Stage.SAMPLE):
        context.progress("Sampling", 0, None)
        sampling.draw(folder, settings)
        folder.finish(Stage.SAMPLE)
    if not manifest.is_done(Stage.VISIT):
        _check_room(folder, settings)
    if not (dry_run or manifest.is_done(Stage.VISIT)):
        manifest.reopen(Stage.VISIT)  # a run that met its deadline has figures, which are now out of date
        folder.save()
        networks.locate(folder, databases, context.progress)  # a ban can cover a whole network
        _visit(context, settings, registry)
        manifest.finished = now()
        folder.finish(Stage.VISIT)
    if Ask.DNS in settings.ask and not (dry_run or manifest.is_done(Stage.DERIVE)):
        try:
            look_up_records(context)
        except DeadlineReached:
            manifest.reopen(Stage.VISIT)  # so that the same command goes on
            raise


def _check_room(folder: Folder, settings: RunSettings) -> None:
    with folder.connect(writer=True) as db:
        disk = sampling.disk_needed(db, settings, folder.path)
    needed, free = (disk.tables + disk.pages) // 10**6, disk.free // 10**6
    if free < needed:
        then = ": it stops keeping pages before the disk is full" * bool(disk.pages and not settings.warc)
        log.warning(f"this run may need {needed:,} MB, and {folder.path} has {free:,} MB free{then}")


def _closing_seconds(folder: Folder, deadline: float) -> float:
    """The time to keep free before the deadline, for counting."""
    return min(_CLOSING_SECONDS + folder.rows(NAMES) / _NAMES_COUNTED_A_SECOND, (deadline - time.time()) / 3)


def _adopt(
    folder: Folder, settings: RunSettings, options: NetworkOptions, date: str | None
) -> NetworkOptions:
    """Put the settings in the manifest, refusing those that do not fit the visits already made."""
    manifest = folder.manifest
    stored = stored_options(manifest)
    options = options.excluding(stored.excluded_names, stored.excluded_ranges)
    old, new = manifest.settings | manifest.network, asdict(settings) | asdict(options)
    if folder.files(VISITS):
        changed = [name for name in _FIXED_BY_VISITS if old[name] != new[name]]
        changed = [
            name
            for name in changed
            if name != "method" or _METHODS.index(new[name]) < _METHODS.index(old[name])
        ]
        changed += ["max_per_address"] * (new["max_per_address"] < old["max_per_address"])
        if (was_asked := Ask.HTTP in old.get("ask", ())) != (Ask.HTTP in settings.ask):
            was = f"{'with' if was_asked else 'without'} --ask http"
            raise InputError(f"{folder.path} was begun {was}: keep to that, or give another --out")
        for name in changed:
            flag = f"--{name.replace('_', '-')}"
            was = {True: f"with {flag}", False: f"without {flag}"}.get(old[name], f"with {flag} {old[name]}")
            raise InputError(f"{folder.path} was begun {was}: keep to that, or give another --out")
    if Ask.DNS in old.get("ask", ()) and folder.files(DOMAIN_ANSWERS):
        settings = replace(settings, ask=asked([*settings.ask, Ask.DNS]))
    if manifest.is_done(Stage.SAMPLE) and any(
        old.get(name) != new[name] for name in ("method", "seed", "max_per_address")
    ):
        manifest.reopen(Stage.SAMPLE)
    manifest.settings, manifest.network, manifest.date = (
        asdict(settings),
        asdict(options),
        date or manifest.date,
    )
    return options


def _visit(context: RunContext, settings: RunSettings, registry: Registry) -> None:
    folder = context.folder
    warn_without_contact(context.options)
    if not can_capture():
        log.warning(WITHOUT_CAPTURE)
    if settings.warc and not folder.files(VISITS):
        write_archive(folder, 0, opening_record(sampling.left_out(folder)))
    warc = settings.warc and (folder.path / ARCHIVE).exists()
    if settings.warc and not warc:
        log.warning(f"{folder.path / ARCHIVE} is gone, so the pages of further visits go to {PAGES}")
    task = VisitTask(VISITS, registry, warc, Packer() if settings.pages else None, Ask.HTTP in settings.ask)
    with contextlib.closing(PageWriter(folder)) as pages:
        facts = registry.declared(in_visit=True)
        run_rounds(context._replace(pages=pages), task, sampling.DRAWN, "Visiting", facts)
    doubt_total_silence(folder)
    _close_archive(folder)


def _close_archive(folder: Folder) -> None:
    """A run that goes on later writes over this record."""
    if not ((folder.path / ARCHIVE).exists() and folder.files(VISITS)):
        return
    with folder.connect(writer=True) as db:
        unvisited = """
            SELECT DISTINCT final_host FROM visits
            WHERE final_host IN (SELECT host FROM names ANTI JOIN visits USING (host)) ORDER BY ALL
        """
        done = f"(FROM visits WHERE state = '{VisitState.DONE}')"
        left_out = scalar(db, f"SELECT count(*) FROM sample ANTI JOIN {done} USING (host)")
        write_archive(folder, None, closing_record(list(stream(db, unvisited)), left_out))
