"""A run from end to end: each stage that is not done yet, in order."""

import contextlib
import math
import time
from collections.abc import Sequence
from pathlib import Path

from webcensus.errors import InputError, RunError
from webcensus.facts.core.registry import ASKS_NS_AND_MX, Registry
from webcensus.net.handshakes import WITHOUT_CAPTURE, can_capture
from webcensus.observe.archives.records import closing_record, opening_record
from webcensus.observe.engine.deadline import DeadlineReached, parse_deadline
from webcensus.observe.engine.retrying import reopen_inconclusive
from webcensus.observe.engine.rounds import RunContext, run_rounds
from webcensus.observe.resolving.passes import find_wildcards, resolve
from webcensus.observe.visit.task import VisitTask
from webcensus.options.commands import Ask, RunKeywords
from webcensus.options.declaring import several
from webcensus.progress import Progress, log
from webcensus.store.commits import write_archive
from webcensus.store.database import scalar, stream
from webcensus.store.folder import ARCHIVE, PAGES, Folder
from webcensus.store.manifest import Stage, now
from webcensus.store.pages import Packer, PageWriter
from webcensus.store.stages import label, mark_pending
from webcensus.store.stale import watching_deep_frame
from webcensus.store.tables import NAMES, VISITS, VisitState
from webcensus.survey import networks, sampling
from webcensus.survey.derive.hosts import finish
from webcensus.survey.naming import read_names
from webcensus.survey.records import ask_for_records, has_all_records
from webcensus.survey.rehearsal import Rehearsal, needs_rehearsal
from webcensus.survey.settings import (
    adopt_registry,
    begin_or_resume,
    network_options,
    previous_manifests,
    registry_of,
    remember,
    remember_network,
    resumed,
    take_over_opt_outs,
    warn_without_contact,
    with_kept_rules,
)

_CLOSING_SECONDS, _NAMES_COUNTED_A_SECOND = 5, 30_000


def run_survey(lists: Sequence[str], out: Path, given: RunKeywords, progress: Progress) -> Rehearsal | None:
    """A dry run that must leave its folder alone gives the copy that has its plan."""
    if not needs_rehearsal(out, given):
        _run(lists, out, given, progress)
        return None
    rehearsal = Rehearsal(out)
    with rehearsal.naming_the_survey():
        _run(lists, rehearsal.path, given, progress, is_rehearsal=True)
    return rehearsal


def begin_survey(lists: Sequence[str], out: Path, given: RunKeywords, progress: Progress) -> None:
    """Store the names of a new survey, and send nothing."""
    _run(lists, out, given | {"dry_run": True}, progress, only_names=True)


def retry_unattended(out: Path, given: RunKeywords, progress: Progress) -> None:
    """As `--retry`, but an address that has asked for a pause gets it."""
    _run((), out, given | {"retry": True}, progress, is_unattended=True)


def _run(
    lists: Sequence[str],
    out: Path,
    given: RunKeywords,
    progress: Progress,
    *,
    is_rehearsal: bool = False,
    only_names: bool = False,
    is_unattended: bool = False,
) -> None:
    if given.get("warc") and given.get("pages") is False:
        raise InputError("--warc keeps the pages and --no-pages keeps none: give one of them")
    network = network_options(given)
    previous = previous_manifests(given)
    databases = networks.databases(several(given.get("ip_db", ())))
    registry = registry_of(given)
    deadline = parse_deadline(str(given["deadline"])) if "deadline" in given else math.inf
    with begin_or_resume("run", out, given, repairs=not given.get("dry_run")) as (folder, workers):
        manifest = folder.manifest
        settings = resumed(RunKeywords, given, manifest.settings | manifest.network, folder)
        registry = with_kept_rules(folder, registry)
        had_all_records = has_all_records(folder)
        if had_all_records:  # the records that a survey has stay, and grow with its list
            settings["ask"] = sorted({*settings["ask"], Ask.DNS})
        take_over_opt_outs(manifest, previous)
        read_names(folder, lists, settings, registry, progress)
        remember(RunKeywords, settings, folder)
        network = remember_network(network, manifest)
        manifest.date = str(settings["date"] or manifest.date)
        if Ask.DNS in settings["ask"] and not had_all_records:
            mark_pending(manifest, Stage.RECORDS)  # a finished survey can gain them
        if not settings["dry_run"]:
            adopt_registry(folder, registry, finished=manifest.is_complete and not settings["retry"])
        if settings["retry"] or not manifest.is_complete:  # a finished survey of 0.2.0 stays as it was made
            manifest.versions[ASKS_NS_AND_MX] = "1"
        folder.save()  # only now, since a refusal must leave the survey as it was
        if only_names:
            return
        if settings["retry"]:
            manifest.pauses = manifest.pauses if is_unattended else {}
            reopen_inconclusive(folder)
        context = RunContext(
            folder, network, workers, progress, deadline - _closing_seconds(folder, deadline)
        )
        try:
            _plan(context, settings)
            if not (manifest.is_done(Stage.VISIT) or is_rehearsal):
                _check_room(folder, settings)
            if settings["dry_run"]:
                return
            _observe(context, settings, registry, databases)
        except DeadlineReached:
            if not manifest.is_done(Stage.SAMPLE):
                raise RunError("the deadline came before any visit: the same command resumes") from None
            _close_archive(folder)
            log.warning(
                "stopped at the deadline: the figures are those of the visits made, and the same command goes on"
            )
        workers.stop()  # their memory is free for the counting
        with watching_deep_frame(folder):
            finish(folder, registry, databases, progress)


def _plan(context: RunContext, settings: RunKeywords) -> None:
    """The stages that send no HTTP."""
    folder, manifest = context.folder, context.folder.manifest
    if not manifest.is_done(Stage.RESOLVE):
        resolve(context, Stage.RESOLVE, "FROM names")
        manifest.wildcards = find_wildcards(context)
        folder.finish(Stage.RESOLVE)
    if not manifest.is_done(Stage.SAMPLE):
        context.progress(label(Stage.SAMPLE), 0, None)
        sampling.draw(folder, settings)
        folder.finish(Stage.SAMPLE)


def _observe(
    context: RunContext, settings: RunKeywords, registry: Registry, databases: networks.Databases
) -> None:
    folder, manifest = context.folder, context.folder.manifest
    if not manifest.is_done(Stage.VISIT):
        folder.reopen(Stage.VISIT)  # a run that met its deadline has figures, which are now out of date
        networks.locate(folder, databases, context.progress)  # a ban can cover a whole network
        _visit(context, settings, registry)
        manifest.finished = now()
        folder.finish(Stage.VISIT)
    if not manifest.is_done(Stage.DERIVE):
        try:
            ask_for_records(context)
        except DeadlineReached:
            folder.reopen(Stage.VISIT)  # so that the same command goes on
            raise


def _check_room(folder: Folder, settings: RunKeywords) -> None:
    with folder.connect(writer=True) as db:
        disk = sampling.disk_needed(db, settings, folder.path)
    needed, free = (disk.tables + disk.pages) // 10**6, disk.free // 10**6
    if free < needed:
        warning = f"this run may need {needed:,} MB, and {folder.path} has {free:,} MB free"
        if disk.pages and not settings["warc"]:
            warning += ": it stops keeping pages before the disk is full"
        log.warning(warning)


def _closing_seconds(folder: Folder, deadline: float) -> float:
    """The time to keep free before the deadline, for counting."""
    return min(_CLOSING_SECONDS + folder.rows(NAMES) / _NAMES_COUNTED_A_SECOND, (deadline - time.time()) / 3)


def _visit(context: RunContext, settings: RunKeywords, registry: Registry) -> None:
    folder = context.folder
    warn_without_contact(context.options)
    if not can_capture():
        log.warning(WITHOUT_CAPTURE)
    if settings["warc"] and not folder.files(VISITS):
        with folder.connect(writer=True) as db:
            left_out = scalar(db, "SELECT count(*) FROM sample WHERE NOT sampled")
        write_archive(folder, 0, opening_record(left_out))
    warc = settings["warc"] and (folder.path / ARCHIVE).exists()
    if settings["warc"] and not warc:
        log.warning(f"{folder.path / ARCHIVE} is gone, so the pages of further visits go to {PAGES}")
    task = VisitTask(
        VISITS, registry, warc, Packer() if settings["pages"] else None, Ask.HTTP in settings["ask"]
    )
    with contextlib.closing(PageWriter(folder)) as pages:
        facts = registry.declared(in_visit=True)
        run_rounds(context._replace(pages=pages), task, sampling.DRAWN, label(Stage.VISIT), facts)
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
