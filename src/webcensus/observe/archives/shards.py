"""A worker's part in an import or an analysis: indexing a file, and making visits on what is stored."""

import asyncio
import contextlib
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from fastwarc.warc import WarcRecord

from webcensus.facts.core.registry import Registry
from webcensus.net.messages import Answer, Reply, Request
from webcensus.net.options import NetworkOptions, RobotsMode
from webcensus.observe.archives.reading import ArchiveReader, CaptureKind, read_reply, revisited, scan
from webcensus.observe.archives.records import read_visit
from webcensus.observe.archives.sources import Source
from webcensus.observe.engine import mailbox
from webcensus.observe.engine.shards import Emit, Outbox, Results, unpack_rows
from webcensus.observe.visit.browser import Browser
from webcensus.observe.visit.front import tried_www, visit, visit_with_www
from webcensus.observe.visit.journal import ANYWHERE, Journal, RecordedVisit
from webcensus.outcomes import Outcome
from webcensus.store.pages import PackedVisit
from webcensus.store.tables import CAPTURES, VISITS, CaptureRow, Findings, TaskRow, VisitState

_AS_ARCHIVED = NetworkOptions(robots=RobotsMode.CRAWL)


class ScanShard(NamedTuple):
    file: int
    source: Source


class ReplayJob(NamedTuple):
    """A host's visit, and the one record that it goes on with. With no record and no head, the archive lacks `url`."""

    record: int | None
    offset: int
    kind: str | None
    stored_url: str  # that of the record, which for a revisit is another
    head: bytes | None  # that of a revisit
    url: str
    host: str
    step: int
    front_url: str
    journal: str | None


_Found = tuple[list[ReplayJob], Reply | RecordedVisit | None]  # None: one of our visits that cannot be read


class ReplayShard(NamedTuple):
    registry: Registry
    source: Source | None
    jobs: bytes  # rows of ReplayJob, in the order of their records
    held: list[_Found] | None = None

    def loaded(self) -> "ReplayShard":
        """For a worker that cannot read `source`."""
        return ReplayShard(self.registry, None, b"", list(_read(self)))


class StoredShard(NamedTuple):
    """Visits from a survey's page store."""

    registry: Registry
    visits: list[PackedVisit]


class _Wanted(Exception):
    def __init__(self, url: str) -> None:
        self.url = url


class _ArchivedWeb(NamedTuple):
    """It has the reply for one URL."""

    url: str
    reply: Reply

    async def look_up(self, _host: str) -> Answer:
        return ANYWHERE

    async def get(self, request: Request, _delay: float) -> Reply:
        if request.url != self.url:
            raise _Wanted(request.url)
        return self.reply


class _RecordedWeb(NamedTuple):
    """It has only the replies that a visit got. Another release may have sent other cookies for the same page."""

    replies: dict[Request, Reply]

    async def look_up(self, _host: str) -> Answer:
        return ANYWHERE

    async def get(self, request: Request, _delay: float) -> Reply:
        for sent, reply in reversed(self.replies.items()):
            if sent._replace(cookie=request.cookie) == request:
                return reply
        return Reply(Outcome.NOT_ARCHIVED)


def scan_shard(shard: ScanShard, emit: Emit) -> None:
    """Emits once, so that a file is committed whole or not at all."""
    emit(Results(CAPTURES.batch([CaptureRow(shard.file, capture) for capture in scan(shard.source)])))


def replay_shard(shard: ReplayShard | StoredShard, emit: Emit) -> None:
    outbox = Outbox(VISITS, emit)
    asyncio.run(
        _replay_all(shard, outbox) if isinstance(shard, ReplayShard) else _replay_stored(shard, outbox)
    )
    outbox.flush()


def _read(shard: ReplayShard) -> Iterator[_Found]:
    with contextlib.ExitStack() as stack:
        archive = shard.source and ArchiveReader(stack.enter_context(shard.source.open()))
        for record, group in groupby(
            map(ReplayJob._make, unpack_rows(shard.jobs)), key=lambda job: job.record
        ):
            jobs = list(group)
            mailbox.note(jobs[0].host)
            if not archive or record is None:
                yield jobs, Reply(Outcome.NOT_ARCHIVED)
                continue
            records = archive.from_record(record, jobs[0].offset, jobs[0].stored_url)
            yield jobs, read_own(records) if jobs[0].kind == CaptureKind.VISIT else read_reply(records)


def read_own(records: Iterator[WarcRecord]) -> RecordedVisit | None:
    # It may be cut off, damaged, or of another version.
    with contextlib.suppress(StopIteration, OSError, ValueError, KeyError, TypeError):
        return read_visit(records)
    return None


async def _replay_all(shard: ReplayShard, outbox: Outbox) -> None:
    for jobs, found in _read(shard) if shard.held is None else shard.held:
        for job in jobs:
            mailbox.note(job.host)
            if isinstance(found, Reply):
                outbox.add(await _go_on(job, found, shard.registry))
            else:
                outbox.add(_row(job.host, job.step, await _replay_own(found, shard.registry)))


async def _replay_stored(shard: StoredShard, outbox: Outbox) -> None:
    for packed in shard.visits:
        mailbox.note(packed.host)
        outbox.add(_row(packed.host, 1, await _replay_own(RecordedVisit.unpacked(packed), shard.registry)))


async def _replay_own(recorded: RecordedVisit | None, registry: Registry) -> Findings:
    """Under new rules a visit may ask for a page that it did not fetch then. That page is `not_archived`."""
    if recorded is None:
        return Findings(Outcome.NOT_ARCHIVED)
    host, options, journal = recorded
    web = _RecordedWeb(journal.replies)
    return (await visit_with_www(host, options, web, journal, registry, try_www=tried_www(journal))).findings


async def _go_on(job: ReplayJob, reply: Reply, registry: Registry) -> TaskRow:
    journal = Journal.from_json(job.journal) if job.journal else Journal()
    if job.head and (reply.answered or job.record is None):
        reply = revisited(job.head, reply)
    browser = Browser(_AS_ARCHIVED, _ArchivedWeb(job.url, reply), journal)
    try:
        return _row(job.host, job.step, (await visit(job.host, browser, registry, job.front_url)).findings)
    except _Wanted as wanted:
        return _row(job.host, job.step, Findings(Outcome.PENDING, final_url=wanted.url), journal.to_json())


def _row(host: str, step: int, findings: Findings, journal: str | None = None) -> TaskRow:
    return TaskRow(
        host=host,
        step=step,
        attempt=1,
        state=VisitState.CARRIED if journal else VisitState.DONE,
        next_ip=None,
        next_owner=None,
        journal=journal,
        requests=(),
        result=findings,
        looks=None,
    )
