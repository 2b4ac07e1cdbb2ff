"""A survey from web archives: index them, then make each host's visit on what they hold."""

from collections.abc import Sequence
from pathlib import Path

import duckdb

from webcensus.errors import InputError
from webcensus.estimators.sample import priority_sql
from webcensus.names.stand_ins import Eraser
from webcensus.observe.archives.reading import CaptureKind, collection_of
from webcensus.observe.archives.replaying import Archives, index, replay
from webcensus.observe.archives.sources import Source, files_in
from webcensus.options.commands import DEFAULT_SEED, ImportKeywords
from webcensus.options.declaring import several
from webcensus.outcomes import Outcome
from webcensus.progress import Progress, log
from webcensus.store import old_formats
from webcensus.store.commits import append_missing
from webcensus.store.database import literal, parquet, scalar, sql_words, stream
from webcensus.store.folder import Folder
from webcensus.store.manifest import Input, Stage, describe_input, hashes_of, now
from webcensus.store.stages import label
from webcensus.store.stale import watching_deep_frame
from webcensus.store.tables import ALSO_LISTED, ANSWERS, FIRST_COLUMNS, INVALID, SAMPLE
from webcensus.survey import listing, networks
from webcensus.survey.derive.hosts import finish
from webcensus.survey.naming import put_stand_ins
from webcensus.survey.settings import (
    adopt_registry,
    begin_or_resume,
    previous_manifests,
    registry_of,
    remember,
    resumed,
    take_over_opt_outs,
    with_kept_rules,
)
from webcensus.www import without_www_sql

_WANTED, _UNUSABLE = "wanted.parquet", "unusable.parquet"


def import_survey(paths: Sequence[str], out: Path, given: ImportKeywords, progress: Progress) -> None:
    lists = several(given.get("lists", ()))
    _check_choice(given)
    previous = previous_manifests(given)
    databases = networks.databases(several(given.get("ip_db", ())))
    registry = registry_of(given)
    paths = files_in(paths)
    inputs: list[Input] = []
    for path in paths:
        progress("Hashing", len(inputs), len(paths))
        inputs.append(describe_input(path))
    by_hashes = {**given, "lists": hashes_of(map(describe_input, lists))}  # a list may have moved
    with begin_or_resume("import", out, given) as (folder, workers):
        manifest = folder.manifest
        if manifest.inputs and hashes_of(manifest.inputs) != hashes_of(inputs):
            raise InputError(f"{out} holds a survey of other input: give that input, or another --out")
        settings = resumed(ImportKeywords, by_hashes, manifest.settings, folder)
        remember(ImportKeywords, settings, folder)
        manifest.inputs = inputs  # the files may have moved
        registry = with_kept_rules(folder, registry)
        adopt_registry(folder, registry, finished=manifest.is_complete)
        take_over_opt_outs(manifest, previous)
        archives = Archives.imported(folder)
        if not manifest.is_done(Stage.NAMES):
            _read_lists(folder, lists, settings, progress)
            index(archives, workers, progress)
            manifest.collection = collection_of(archives.sources)
            progress(label(Stage.NAMES), 0, None)
            _list_hosts(archives)
            folder.finish(Stage.NAMES, Stage.RESOLVE, Stage.SAMPLE)
        manifest.date = str(settings["date"] or manifest.date)
        folder.save()
        if not manifest.is_done(Stage.VISIT):
            replay(archives, registry, workers, progress)
            manifest.finished = now()
            folder.finish(Stage.VISIT)
        workers.stop()  # their memory is free for the counting
        with watching_deep_frame(folder):
            finish(folder, registry, databases, progress)


def _check_choice(given: ImportKeywords) -> None:
    if str(given.get("from_date", "")) > str(given.get("to_date", "9999-12-31")):
        raise InputError("--from is after --to: swap them")
    if not given.get("lists") and any(map(given.get, ("column", "sheet", "keep"))):
        raise InputError("--column, --sheet and --keep are about a host list: give it with --list")


def _read_lists(folder: Folder, lists: Sequence[str], settings: ImportKeywords, progress: Progress) -> None:
    """It comes before the index, so that a bad list costs no time."""
    folder.manifest.kept_columns = sql_words(settings["keep"], FIRST_COLUMNS, "list")
    if lists:
        with folder.connect(writer=True) as db:
            whole = listing.read_lists(db, folder.work, lists, settings, progress=progress)
            folder.manifest.list_tlds = whole.tlds
            put_stand_ins(db, Eraser(folder.manifest.forgotten))
            db.execute(f"COPY (SELECT host, kept FROM listed) TO {literal(folder.work / _WANTED)}")
            db.execute(f"COPY (FROM unusable) TO {literal(folder.work / _UNUSABLE)}")


def _keep_to_list(db: duckdb.DuckDBPyConnection, folder: Folder) -> str:
    """Give SQL for the hosts that stay, with their kept cells. A name and its `www.` stay together."""
    db.execute(f"""
        CREATE VIEW wanted AS FROM {parquet([folder.work / _WANTED])};
        CREATE TABLE staying AS
        SELECT chosen.host, arg_min_null(kept, wanted.host <> chosen.host) AS kept
        FROM chosen JOIN wanted ON {without_www_sql("wanted.host")} = {without_www_sql("chosen.host")}
        GROUP BY chosen.host;
        DELETE FROM chosen WHERE host NOT IN (SELECT host FROM staying)
    """)
    absent = f"count_if({without_www_sql('host')} NOT IN (SELECT {without_www_sql('host')} FROM staying))"
    [(listed, lacking)] = db.execute(f"SELECT count(*), {absent} FROM wanted").fetchall()
    if lacking == listed:
        raise InputError(
            f"the archives hold none of the list's {listed:,} names: check --list, --from and --to"
        )
    if lacking:
        log.warning(f"the archives lack {lacking:,} of the list's {listed:,} names, which are in no figure")
    return "FROM staying"


def _refuse_nothing(db: duckdb.DuckDBPyConnection) -> None:
    if scalar(db, "SELECT EXISTS (FROM chosen)"):
        return
    [(first, last)] = db.execute(
        "SELECT min(date[:10]), max(date[:10]) FROM captures WHERE host NOTNULL"
    ).fetchall()
    if first:
        raise InputError(
            f"the archives' captures are from {first} to {last}: give a --from and --to that take some"
        )
    raise InputError(
        "the archives hold no HTTP response: give WARC files with response records, not WAT or WET"
    )


def _list_hosts(archives: Archives) -> None:
    """Fill the tables that a run makes before its visits."""
    folder = archives.folder
    with folder.connect(writer=True) as db:
        archives.choose(db)
        _refuse_nothing(db)
        has_list = bool(folder.manifest.settings["lists"])
        hosts = _keep_to_list(db, folder) if has_list else "SELECT host, NULL::TEXT[] AS kept FROM chosen"
        listing.list_hosts(db, folder.work, hosts, folder.manifest.kept_columns)
        _refuse_samples(db, archives.sources)
        listing.store_names(folder, db)
        paths = ", ".join(literal(listing.storable(str(source))) for source in archives.sources)
        faults = f"""
            SELECT [{paths}][file + 1] AS file, record + 1 AS line, url AS text, headers AS reason
            FROM captures WHERE kind = '{CaptureKind.FAULT}'
        """
        of_list = f" UNION ALL FROM {parquet([folder.work / _UNUSABLE])}" if has_list else ""
        folder.write(db, INVALID.name, faults + of_list)
        for file, record, _, reason in db.execute(f"{faults} LIMIT 5").fetchall():
            log.warning(f"{file}, record {record}: {reason}")
        folder.write(
            db,
            ALSO_LISTED.name,
            f"SELECT DISTINCT host FROM captures WHERE kind = '{CaptureKind.ALSO_LISTED}'",
        )
        whole = "0::DOUBLE AS priority, true AS sampled, 1::BIGINT AS families, 1::BIGINT AS sampled_families"
        folder.write(db, SAMPLE.name, f"SELECT host, ip, {whole} FROM chosen")
        addresses = f"CASE WHEN kind = '{CaptureKind.VISIT}' THEN string_split(headers, ' ') END AS addresses"
        append_missing(
            folder,
            db,
            ANSWERS,
            f"SELECT host, 1 AS step, '{Outcome.OK}' AS outcome, ip, {addresses} FROM chosen",
        )
        days = "SELECT min(day)::TEXT, max(day)::TEXT FROM (SELECT try_cast(date[:10] AS DATE) AS day FROM chosen)"
        [(first, last)] = db.execute(days).fetchall()
        if last:
            folder.manifest.date, folder.manifest.captured = last, [first, last]


def _refuse_samples(db: duckdb.DuckDBPyConnection, sources: Sequence[Source]) -> None:
    """The WARC of a sampled run holds the drawn names and not their weights, so its totals would be far too low."""
    marks = f"FROM captures WHERE kind = '{CaptureKind.LEFT_OUT}'"
    said = dict(db.execute(f"SELECT file, list(headers ORDER BY record) {marks} GROUP BY file").fetchall())
    for file in list(stream(db, f"SELECT DISTINCT file FROM chosen WHERE kind = '{CaptureKind.VISIT}'")):
        path = Path(str(sources[file]))
        if file in said:
            is_sample = said[file][-1] != "0"
        else:
            of_file = f"listed JOIN chosen USING (host) WHERE file = {file}"
            names = f"SELECT ip, family, {priority_sql(DEFAULT_SEED)} AS priority FROM {of_file}"
            is_sample = old_formats.warc_seems_sampled(db, path, names)
        if is_sample:
            raise InputError(
                f"{path} holds only a sample of its run's names, so an import would give totals that are too low: "
                "use `webcensus analyse` on that run's folder, which has the weights"
            )
        if len(said.get(file, ())) == 1:  # it has its opening record and not its closing one
            log.warning(f"{path} ends before its run did: the totals are only of the names that it holds")
