"""A worker's part in an import: indexing a file, and making visits on what the file holds."""

import asyncio
import contextlib
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from fastwarc.warc import WarcRecord

from webcensus.net.messages import Answer, Purpose, Reply, Request
from webcensus.net.options import NetworkOptions, RobotsMode
from webcensus.observe.archives.reading import Archive, CaptureKind, read_reply, scan
from webcensus.observe.archives.records import read_visit
from webcensus.observe.browser import Browser
from webcensus.observe.journal import Journal
from webcensus.observe.scheduling import suspects
from webcensus.observe.scheduling.shards import Emit, Outbox, Results, unpack_rows
from webcensus.observe.visit import Findings, Visit
from webcensus.outcomes import Outcome
from webcensus.store.tables import CAPTURES, VISITS, VisitState

_AS_ARCHIVED = NetworkOptions(robots=RobotsMode.CRAWL)
_ANYWHERE = Answer(Outcome.OK, ("0.0.0.0",))  # an archive is asked by URL alone


class ScanShard(NamedTuple):
    file: int
    path: str


class Job(NamedTuple):
    """A host's visit, and the one record that it goes on with. Without a record, the archive lacks `url`."""

    record: int | None
    offset: int
    kind: str | None
    url: str
    host: str
    step: int
    front_url: str
    journal: str | None


class _OwnVisit(NamedTuple):
    """A visit that one of our runs archived whole."""

    host: str
    options: NetworkOptions
    journal: Journal


_Found = tuple[list[Job], Reply | _OwnVisit | None]  # None: one of our visits that cannot be read


class ReplayShard(NamedTuple):
    path: str | None
    jobs: bytes  # rows of Job, in the order of their records
    held: list[_Found] | None = None

    def loaded(self) -> "ReplayShard":
        """For a worker that cannot read `path`."""
        return ReplayShard(None, b"", list(_read(self)))


class _Wanted(Exception):
    def __init__(self, url: str) -> None:
        self.url = url


class _ArchivedWeb(NamedTuple):
    url: str
    reply: Reply

    async def look_up(self, _host: str) -> Answer:
        return _ANYWHERE

    async def get(self, request: Request, _delay: float) -> Reply:
        if request.url != self.url:
            raise _Wanted(request.url)
        return self.reply


def scan_shard(shard: ScanShard, emit: Emit) -> None:
    """Emits once, so that a file is committed whole or not at all."""
    emit(Results(CAPTURES.batch([(shard.file, *capture) for capture in scan(shard.path)])))


def replay_shard(shard: ReplayShard, emit: Emit) -> None:
    outbox = Outbox(VISITS, emit)
    asyncio.run(_replay_all(shard, outbox))
    outbox.flush()


def _read(shard: ReplayShard) -> Iterator[_Found]:
    with contextlib.ExitStack() as stack:
        archive = shard.path and stack.enter_context(contextlib.closing(Archive(shard.path)))
        for record, group in groupby(map(Job._make, unpack_rows(shard.jobs)), key=lambda job: job.record):
            jobs = list(group)
            suspects.note(jobs[0].host)
            if not archive or record is None:
                yield jobs, Reply(Outcome.NOT_ARCHIVED)
                continue
            records = archive.from_record(record, jobs[0].offset, jobs[0].url)
            yield jobs, _read_own(records) if jobs[0].kind == CaptureKind.VISIT else read_reply(records)


def _read_own(records: Iterator[WarcRecord]) -> _OwnVisit | None:
    # It may be cut off, damaged, or of another version.
    with contextlib.suppress(StopIteration, OSError, ValueError, KeyError, TypeError):
        return _OwnVisit(*read_visit(records))
    return None


async def _replay_all(shard: ReplayShard, outbox: Outbox) -> None:
    for jobs, found in _read(shard) if shard.held is None else shard.held:
        for job in jobs:
            suspects.note(job.host)
            if isinstance(found, Reply):
                outbox.add(await _go_on(job, found))
            else:
                outbox.add(_row(job, await _replay_own(found) if found else Findings(Outcome.NOT_ARCHIVED)))


async def _replay_own(own: _OwnVisit) -> Findings:
    browser = Browser(own.options, _ArchivedWeb("", Reply()), own.journal)
    try:
        return await Visit(browser).findings(own.host, await browser.open(own.host))
    except _Wanted:
        return Findings(Outcome.NOT_ARCHIVED)


async def _go_on(job: Job, reply: Reply) -> tuple[object, ...]:
    journal = Journal.from_json(job.journal) if job.journal else Journal()
    browser = Browser(_AS_ARCHIVED, _ArchivedWeb(job.url, reply), journal)
    try:
        return _row(
            job, await Visit(browser).findings(job.host, await browser.fetch(job.front_url, Purpose.PAGE))
        )
    except _Wanted as wanted:
        return _row(job, Findings(Outcome.PENDING, final_url=wanted.url), journal.to_json())


def _row(job: Job, findings: Findings, journal: str | None = None) -> tuple[object, ...]:
    state = VisitState.CARRIED if journal else VisitState.DONE
    return (job.host, job.step, 1, state, None, None, journal, (), *findings)
