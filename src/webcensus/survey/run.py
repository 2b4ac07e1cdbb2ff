"""A run from end to end: each stage that is not done yet, in order."""

import datetime
import math
import shutil
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from webcensus.errors import InputError, RunError
from webcensus.facts.versions import versions
from webcensus.net.options import NetworkOptions
from webcensus.net.synacks import WITHOUT_CAPTURE, can_capture
from webcensus.observe.archives.records import closing_record, opening_record
from webcensus.observe.deadline import DeadlineReached, parse_deadline
from webcensus.observe.resolving.passes import resolve
from webcensus.observe.retrying import doubt_total_silence, reopen_inconclusive, repair
from webcensus.observe.rounds import RunContext, run_rounds
from webcensus.observe.scheduling.pools import open_pool
from webcensus.observe.visit_task import VisitTask
from webcensus.progress import Progress, log
from webcensus.store.commits import write_archive
from webcensus.store.database import scalar, stream
from webcensus.store.folder import Folder
from webcensus.store.manifest import Manifest, Stage, now
from webcensus.store.tables import ANSWERS, INVALID, NAMES, VISITS
from webcensus.survey import listing, networks, sampling
from webcensus.survey.derive.hosts import COLUMNS, derive
from webcensus.survey.settings import (
    RunSettings,
    network_options,
    run_settings,
    several,
    stored_options,
    survey_date,
    warn_without_contact,
)

# Rough allowances for each name.
_TABLE_BYTES, _WARC_BYTES = 1000, 30_000
_CLOSING_SECONDS, _NAMES_COUNTED_A_SECOND = 5, 30_000

# Visits made under two values of one of these would not be one survey.
_FIXED_BY_VISITS = ("method", "seed", "warc", "robots", "scheme")


def run_survey(lists: Sequence[str], out: Path, keywords: Mapping[str, Any], progress: Progress) -> None:
    settings, options, date = run_settings(keywords), network_options(keywords), survey_date(keywords)
    databases = networks.databases(several(keywords.get("ip_db", ())))
    deadline = parse_deadline(keywords["deadline"]) if "deadline" in keywords else math.inf
    fresh = Manifest("run", datetime.date.today().isoformat(), versions=versions())
    with open_pool(keywords, out) as workers, Folder.claim(out, fresh) as folder:
        manifest = folder.manifest
        if manifest.command != fresh.command:
            raise InputError(f"{out} was made by `{manifest.command}`: give another --out")
        repair(folder)
        _read_names(folder, lists, settings, progress)
        context = RunContext(folder, _adopt(folder, settings, options, date), workers, progress)
        if keywords.get("retry"):
            reopen_inconclusive(folder)
        try:
            _observe(
                context._replace(deadline=deadline - _check_room(folder, deadline)),
                settings,
                dry_run=bool(keywords.get("dry_run")),
            )
        except DeadlineReached:
            if not manifest.is_done(Stage.SAMPLE):
                raise RunError("the deadline came before any visit: the same command resumes") from None
            log.warning(
                "stopped at the deadline: the figures are those of the visits made, and the same command goes on"
            )
        if not keywords.get("dry_run"):
            networks.locate(folder, databases, progress)
            derive(folder, progress)


def _observe(context: RunContext, settings: RunSettings, *, dry_run: bool) -> None:
    folder, manifest = context.folder, context.folder.manifest
    if not manifest.is_done(Stage.RESOLVE):
        resolve(context, "FROM names", ANSWERS)
        folder.finish(Stage.RESOLVE)
    if not manifest.is_done(Stage.SAMPLE):
        context.progress("Sampling", 0, None)
        sampling.draw(folder, settings)
        folder.finish(Stage.SAMPLE)
    if not (dry_run or manifest.is_done(Stage.VISIT)):
        manifest.reopen(Stage.VISIT)  # a run that met its deadline has figures, which are now out of date
        folder.save()
        _visit(context, warc=settings.warc)
        manifest.finished = now()
        folder.finish(Stage.VISIT)


def _check_room(folder: Folder, deadline: float) -> float:
    """Warn of a disk that may fill up, and give the seconds to keep free before the deadline for counting."""
    names = folder.rows(NAMES)
    needed, free = (
        names * (_WARC_BYTES if folder.manifest.settings["warc"] else _TABLE_BYTES),
        shutil.disk_usage(folder.path).free,
    )
    if free < needed and not folder.manifest.is_done(Stage.VISIT):
        log.warning(
            f"this run may need {needed // 10**6:,} MB, and {folder.path} has {free // 10**6:,} MB free"
        )
    return min(_CLOSING_SECONDS + names / _NAMES_COUNTED_A_SECOND, (deadline - time.time()) / 3)


def _read_names(folder: Folder, lists: Sequence[str], settings: RunSettings, progress: Progress) -> None:
    """Store the lists' names or, on a resume, make sure that they are the stored ones."""
    manifest, inputs = folder.manifest, [listing.describe_input(path) for path in lists]
    kept = listing.kept_column_names(settings.keep, COLUMNS)
    hashes = [each["sha256"] for each in inputs]
    resumed = manifest.is_done(Stage.NAMES)
    if resumed and kept != manifest.kept_columns:
        before = ", ".join(manifest.kept_columns) or "no column"
        raise InputError(f"{folder.path} was begun keeping {before}: give the same --keep, or another --out")
    same_files = all(hashes) and hashes == [each["sha256"] for each in manifest.inputs]
    if resumed and same_files and settings.column == manifest.settings.get("column"):
        return
    with folder.connect(writer=True) as db:
        listing.read_lists(
            db, folder.work, lists, column=settings.column, keep=settings.keep, progress=progress
        )
        digest = listing.listed_digest(db)
        if manifest.names_digest not in (None, digest):
            raise InputError(f"{folder.path} was begun with another list: give that list, or another --out")
        if resumed:
            return
        listing.store_names(folder, db)
        folder.write(db, INVALID.name, "FROM unusable")
        if invalid := scalar(db, "SELECT count(*) FROM unusable"):
            log.warning(
                f"{invalid:,} invalid lines were left out; see: webcensus query {folder.path} 'FROM invalid'"
            )
    manifest.inputs, manifest.names_digest, manifest.kept_columns = inputs, digest, kept
    folder.finish(Stage.NAMES)


def _adopt(
    folder: Folder, settings: RunSettings, options: NetworkOptions, date: str | None
) -> NetworkOptions:
    """Record the settings, refusing those that do not fit the visits already made."""
    manifest = folder.manifest
    stored = stored_options(manifest)
    options = options.excluding(stored.excluded_names, stored.excluded_ranges)
    old, new = manifest.settings | manifest.network, asdict(settings) | asdict(options)
    if folder.files(VISITS):
        changed = [name for name in _FIXED_BY_VISITS if old[name] != new[name]]
        changed += ["max_per_address"] * (new["max_per_address"] < old["max_per_address"])
        for name in changed:
            flag = f"--{name.replace('_', '-')}"
            was = {True: f"with {flag}", False: f"without {flag}"}.get(old[name], f"with {flag} {old[name]}")
            raise InputError(f"{folder.path} was begun {was}: keep to that, or give another --out")
    if any(old.get(name) != new[name] for name in ("method", "seed", "max_per_address")):
        manifest.reopen(Stage.SAMPLE)
    manifest.settings, manifest.network, manifest.date = (
        asdict(settings),
        asdict(options),
        date or manifest.date,
    )
    folder.save()
    return options


def _visit(context: RunContext, *, warc: bool) -> None:
    warn_without_contact(context.options)
    if not can_capture():
        log.warning(WITHOUT_CAPTURE)
    if warc and not context.folder.files(VISITS):
        write_archive(context.folder, 0, opening_record())
    run_rounds(context, VisitTask(VISITS, warc), sampling.DRAWN, "Visiting")
    doubt_total_silence(context.folder)
    if warc:
        _close_archive(context.folder)


def _close_archive(folder: Folder) -> None:
    with folder.connect(writer=True) as db:
        unvisited = """
            SELECT DISTINCT final_host FROM visits
            WHERE final_host IN (SELECT host FROM names ANTI JOIN visits USING (host)) ORDER BY ALL
        """
        write_archive(folder, None, closing_record(list(stream(db, unvisited))))
