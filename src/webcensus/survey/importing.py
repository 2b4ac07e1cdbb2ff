"""A survey from WARC files: index them, then make each host's visit on what they hold."""

import contextlib
import datetime
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import duckdb

from webcensus.errors import InputError
from webcensus.facts.versions import versions
from webcensus.observe.archives.reading import CaptureKind
from webcensus.observe.archives.shards import Job, ReplayShard, ScanShard, replay_shard, scan_shard
from webcensus.observe.retrying import repair, surviving
from webcensus.observe.scheduling.pools import cores, open_pool
from webcensus.observe.scheduling.shards import pack_rows
from webcensus.observe.scheduling.workers import Pool, WorkerDied, Workers
from webcensus.outcomes import Outcome
from webcensus.progress import Progress, log
from webcensus.store.commits import Appender, append_missing
from webcensus.store.database import batches, literal, literals, scalar, stream
from webcensus.store.folder import Folder
from webcensus.store.manifest import Input, Manifest, Stage, now
from webcensus.store.tables import ALSO_LISTED, ANSWERS, CAPTURES, INVALID, SAMPLE, VISITS, VisitState
from webcensus.survey import listing, networks
from webcensus.survey.derive.hosts import derive
from webcensus.survey.settings import several, survey_date

_SHARD_VISITS = 5000
_SHIPPED_VISITS = 200  # where a shard carries its pages with it

# Of several captures of a URL, or of a host's front page, the first that shows a page counts.
_BEST = "(coalesce(status, 200) NOT BETWEEN 200 AND 299, file, record)"

# The capture that speaks for each host: the last of our visits, else its front page, else its first response.
_CHOSEN = f"""
    SELECT unnest(arg_min(captures, (
        kind <> '{CaptureKind.VISIT}', CASE WHEN kind = '{CaptureKind.VISIT}' THEN (-file, -record) END,
        kind <> '{CaptureKind.FRONT}', CASE WHEN kind = '{CaptureKind.FRONT}' THEN {_BEST} END, file, record
    )))
    FROM captures WHERE kind NOT IN {literals([CaptureKind.FAULT, CaptureKind.ALSO_LISTED])} GROUP BY host
"""

_UNFINISHED = f"""
    WITH carried AS (
        SELECT host, step + 1 AS step, final_url AS url, journal FROM visits WHERE state = '{VisitState.CARRIED}'
    ), found AS (
        SELECT unnest(arg_min(captures, {_BEST})) FROM captures
        WHERE kind IN {literals([CaptureKind.FRONT, CaptureKind.RESPONSE])}
          AND url IN (SELECT url FROM carried) GROUP BY url
    )
    SELECT file, record, "offset", kind, url, host, 1 AS step, url AS front_url, NULL AS journal
    FROM chosen ANTI JOIN visits USING (host)
    UNION ALL
    SELECT found.file, found.record, found."offset", found.kind, carried.url, carried.host, step, chosen.url, journal
    FROM carried JOIN chosen USING (host) LEFT JOIN found ON found.url = carried.url
"""


def import_survey(paths: Sequence[str], out: Path, keywords: Mapping[str, Any], progress: Progress) -> None:
    date, databases = survey_date(keywords), networks.databases(several(keywords.get("ip_db", ())))
    for path in paths:
        if not Path(path).is_file():
            raise InputError(f"{path} is not a file: give WARC files, which an import reads more than once")
    inputs: list[Input] = []
    for path in paths:
        progress("Hashing", len(inputs), len(paths))
        inputs.append(listing.describe_input(path))
    fresh = Manifest("import", datetime.date.today().isoformat(), versions=versions(), inputs=inputs)
    with open_pool(keywords, out) as workers, Folder.claim(out, fresh) as folder:
        manifest = folder.manifest
        if manifest.command != fresh.command or [it["sha256"] for it in manifest.inputs] != [
            it["sha256"] for it in inputs
        ]:
            raise InputError(f"{out} holds a survey of other input: give that input, or another --out")
        manifest.inputs = inputs  # they may have moved
        repair(folder)
        if not manifest.is_done(Stage.NAMES):
            with contextlib.nullcontext(workers) if workers.is_local else Workers(cores()) as indexers:
                _index(folder, indexers, progress)
            _list_hosts(folder)
            folder.finish(Stage.NAMES, Stage.RESOLVE, Stage.SAMPLE)
        manifest.date = date or manifest.date
        folder.save()
        if not manifest.is_done(Stage.VISIT):
            _replay(folder, workers, progress)
            manifest.finished = now()
            folder.finish(Stage.VISIT)
        networks.locate(folder, databases, progress)
        derive(folder, progress)


def _index(folder: Folder, workers: Pool, progress: Progress) -> None:
    inputs = folder.manifest.inputs
    while True:
        with folder.connect(writer=True) as db:
            done = set(stream(db, "SELECT DISTINCT file FROM captures"))
        shards = (ScanShard(number, each["path"]) for number, each in enumerate(inputs) if number not in done)
        progress("Indexing", len(done), len(inputs))
        with contextlib.suppress(WorkerDied), Appender(folder, CAPTURES) as table:
            for count, results in enumerate(workers.run(scan_shard, shards), len(done) + 1):
                table.add(results.rows)
                progress("Indexing", count, len(inputs))
            return


def _list_hosts(folder: Folder) -> None:
    """Fill the tables that a run makes before its visits, and those visits that need no front page."""
    with folder.connect(writer=True) as db:
        db.execute(f"CREATE TABLE chosen AS {_CHOSEN}")
        if not scalar(db, "SELECT count(*) FROM chosen"):
            raise InputError(
                "the archives hold no HTTP response: give WARC files with response records, not WAT or WET"
            )
        listing.list_hosts(db, folder.work, stream(db, "SELECT host FROM chosen"))
        listing.store_names(folder, db)
        paths = ", ".join(literal(listing.storable(each["path"])) for each in folder.manifest.inputs)
        faults = f"""
            SELECT [{paths}][file + 1] AS file, record + 1 AS line, url AS text, headers AS reason
            FROM captures WHERE kind = '{CaptureKind.FAULT}'
        """
        folder.write(db, INVALID.name, faults)
        for file, record, _, reason in db.execute(f"{faults} LIMIT 5").fetchall():
            log.warning(f"{file}, record {record}: {reason}")
        folder.write(
            db,
            ALSO_LISTED.name,
            f"SELECT DISTINCT host FROM captures WHERE kind = '{CaptureKind.ALSO_LISTED}'",
        )
        whole = "0::DOUBLE AS priority, true AS sampled, 1::BIGINT AS families, 1::BIGINT AS sampled_families"
        folder.write(db, SAMPLE.name, f"SELECT host, ip, {whole} FROM chosen")
        append_missing(
            folder, db, ANSWERS, f"SELECT host, 1 AS step, '{Outcome.OK}' AS outcome, ip FROM chosen"
        )
        append_missing(
            folder,
            db,
            VISITS,
            f"""
            SELECT host, 1 AS step, '{VisitState.DONE}' AS state, '{Outcome.NOT_ARCHIVED}' AS outcome, headers
            FROM chosen WHERE kind NOT IN {literals([CaptureKind.FRONT, CaptureKind.VISIT])}
            """,
        )
        latest = scalar(db, "SELECT max(try_cast(date[:10] AS DATE))::TEXT FROM chosen")
        folder.manifest.date = latest or folder.manifest.date


def _replay(folder: Folder, workers: Pool, progress: Progress) -> None:
    """In rounds, as a run does: a visit that needs another URL goes on where the index has it."""
    while True:
        with surviving(folder, VISITS), folder.connect(writer=True) as db, Appender(folder, VISITS) as table:
            db.execute(f"CREATE TABLE chosen AS {_CHOSEN}")
            db.execute(f"CREATE TABLE todo AS FROM ({_UNFINISHED}) ORDER BY file, record")
            total, left = scalar(db, "SELECT count(*) FROM chosen"), scalar(db, "SELECT count(*) FROM todo")
            done = total - left
            progress("Reading pages", done, total)
            if not left:
                return
            for results in workers.run(replay_shard, _shards(folder, db, workers)):
                table.add(results.rows)
                done += results.rows["state"].to_pylist().count(VisitState.DONE)
                progress("Reading pages", done, total)


def _shards(folder: Folder, db: duckdb.DuckDBPyConnection, workers: Pool) -> Iterator[ReplayShard]:
    size = _SHARD_VISITS if workers.is_local else _SHIPPED_VISITS
    columns = ", ".join(f'"{name}"' for name in Job._fields)
    slices = f"SELECT file, min(rowid), max(rowid) FROM todo GROUP BY file, rowid // {size}"
    for file, first, last in db.execute(slices).fetchall():
        jobs = db.sql(f"SELECT {columns} FROM todo WHERE rowid BETWEEN {first} AND {last} ORDER BY record")
        path = None if file is None else folder.manifest.inputs[file]["path"]
        yield ReplayShard(path, pack_rows(batches(jobs)))
