"""Where a survey's pages are kept: in the archives that it imported, in its own WARC, or in its page store."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import Any

import duckdb

from webcensus.facts.core.registry import Registry
from webcensus.observe.archives.reading import CaptureKind, scan
from webcensus.observe.archives.replaying import Archives, captures_of, index, replay
from webcensus.observe.archives.shards import Found, ReplayShard, WantedRecord, read_records, replay_shard
from webcensus.observe.archives.sources import Source
from webcensus.observe.engine.retrying import Todo, fill
from webcensus.observe.engine.workers import Pool
from webcensus.observe.visit.journal import RecordedVisit
from webcensus.progress import Progress, log
from webcensus.store.database import scalar, stream
from webcensus.store.folder import ARCHIVE, PAGES, Folder
from webcensus.store.manifest import Stage, describe_input
from webcensus.store.pages import PackedVisit, read_visits
from webcensus.store.stages import label
from webcensus.store.tables import ANALYSIS_CAPTURES, ANALYSIS_VISITS, VisitState

_SHARD_VISITS, _LEAST_SHARD_VISITS, _SHARD_BYTES = 2000, 200, 32 * 2**20
HAS_PAGE = f"state = '{VisitState.DONE}' AND headers NOTNULL AND final_url NOTNULL"
VISITS_WITH_PAGES = f"(FROM visits WHERE {HAS_PAGE})"

Fronts = Iterator[tuple[str, Found]]
"""By host: one of our own visits, or the response at which a visit on another crawler's archive ended."""


@dataclass(frozen=True)
class StoredPages:
    """Those of a survey that has kept none."""

    folder: Folder

    def visit_again(self, registry: Registry, workers: Pool, progress: Progress) -> None:
        """Make each visit on its stored pages, into the table of an unfinished analysis."""

    def fronts(self, final_urls: Mapping[str, str]) -> Fronts:
        """What is kept of a few hosts, each given with the URL at which its visit ended."""
        return iter(())


def stored_pages(folder: Folder) -> StoredPages:
    if folder.manifest.command == "import":
        return _Imported(folder)
    if (folder.path / ARCHIVE).exists():
        return _OwnArchive(folder)
    if (folder.path / PAGES).exists():
        return _PageStore(folder)
    return StoredPages(folder)


def changed_archive(folder: Folder) -> str | None:
    """What to tell the user if an imported file can no longer be read as it was."""
    for file in folder.manifest.inputs:
        if describe_input(file["path"])["sha256"] != file["sha256"]:
            return (
                f"{file['path']} is gone or has changed: if it has moved, repeat the import with its new path"
            )
    return None


class _Imported(StoredPages):
    def visit_again(self, registry: Registry, workers: Pool, progress: Progress) -> None:
        progress("Hashing", 0, None)
        if fault := changed_archive(self.folder):
            log.warning(fault)
        else:
            replay(Archives.imported(self.folder, ANALYSIS_VISITS), registry, workers, progress)

    def fronts(self, final_urls: Mapping[str, str]) -> Fronts:
        if not all(Path(file["path"]).is_file() for file in self.folder.manifest.inputs):
            return
        archives = Archives.imported(self.folder)
        query = f"""
            WITH found AS (
                SELECT host, kind, body FROM chosen WHERE kind = '{CaptureKind.VISIT}'
                UNION ALL
                SELECT host, kind, body FROM wanted JOIN ({captures_of("wanted")}) USING (url) WHERE body NOTNULL
            )
            SELECT body.file, host, body.record, body."offset", kind, body.stored_url FROM found
            QUALIFY row_number() OVER (PARTITION BY host ORDER BY kind <> '{CaptureKind.VISIT}') = 1
            ORDER BY body, host
        """
        with self.folder.connect() as db:
            wanted = "CREATE TABLE wanted AS SELECT unnest($1::TEXT[]) AS host, unnest($2::TEXT[]) AS url"
            db.execute(wanted, [list(final_urls), list(final_urls.values())])
            archives.choose(db, among="wanted")
            rows = db.execute(query).fetchall()
        for file, of_file in groupby(rows, itemgetter(0)):
            yield from _fronts(archives.sources[file], (row[1:] for row in of_file))


class _OwnArchive(StoredPages):
    @property
    def _source(self) -> Source:
        return Source(str(self.folder.path / ARCHIVE))

    def visit_again(self, registry: Registry, workers: Pool, progress: Progress) -> None:
        archives = Archives(self.folder, [self._source], ANALYSIS_CAPTURES, ANALYSIS_VISITS)
        index(archives, workers, progress)
        replay(archives, registry, workers, progress)

    def fronts(self, final_urls: Mapping[str, str]) -> Fronts:
        visits = (capture for capture in scan(self._source) if capture.kind == CaptureKind.VISIT)
        latest = {visit.host: visit for visit in visits if visit.host in final_urls}
        as_wanted = attrgetter("host", "record", "offset", "kind", "url")
        return _fronts(self._source, map(as_wanted, sorted(latest.values())))


def _fronts(source: Source, rows: Iterable[Sequence[Any]]) -> Fronts:
    return ((wanted.host, found) for wanted, found in read_records(source, rows))


class _PageStore(StoredPages):
    def visit_again(self, registry: Registry, workers: Pool, progress: Progress) -> None:
        def plan(db: duckdb.DuckDBPyConnection) -> Todo:
            unread = f"{VISITS_WITH_PAGES} ANTI JOIN {ANALYSIS_VISITS.name} USING (host)"
            db.execute(f"CREATE TABLE todo AS SELECT host, step FROM {unread}")
            left = scalar(db, "SELECT count(*) FROM todo")
            done = scalar(db, f"SELECT count(*) FROM {ANALYSIS_VISITS.name}")
            wanted = ((row["host"], row["step"]) for row in stream(db, "SELECT todo FROM todo"))
            size = min(_SHARD_VISITS, max(_LEAST_SHARD_VISITS, math.ceil(left / workers.count)))
            return Todo(stored_shards(read_visits(self.folder, wanted), registry, size), done, done + left)

        report = partial(progress, label(Stage.REREAD))
        fill(self.folder, ANALYSIS_VISITS, workers, replay_shard, plan, report)

    def fronts(self, final_urls: Mapping[str, str]) -> Fronts:
        with self.folder.connect() as db:
            query = "SELECT host, step FROM visits WHERE host IN (SELECT unnest(?::TEXT[]))"
            wanted = db.execute(query, [list(final_urls)]).fetchall()
        return ((visit.host, RecordedVisit.unpacked(visit)) for visit in read_visits(self.folder, wanted))


def stored_shards(
    visits: Iterable[PackedVisit], registry: Registry, most: int = _LEAST_SHARD_VISITS
) -> Iterator[ReplayShard]:
    held = []
    size = 0
    for visit in visits:
        held.append((WantedRecord(visit.host), visit))
        size += sum(map(len, visit.contents.values()))
        if len(held) >= most or size >= _SHARD_BYTES:
            yield ReplayShard(registry, held=held)
            held = []
            size = 0
    if held:
        yield ReplayShard(registry, held=held)
