"""A worker's part in an import or an analysis: indexing a file, and making visits on what is stored."""

import asyncio
import contextlib
import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, starmap
from typing import Any, NamedTuple

from webcensus.erasures import is_stand_in
from webcensus.facts.core.declaration import Need
from webcensus.facts.core.observation import Connection, Headers
from webcensus.facts.core.registry import Registry, read_facts
from webcensus.names.stand_ins import Eraser
from webcensus.net.messages import Answer, Reply, Request
from webcensus.net.options import NetworkOptions, RobotsMode
from webcensus.observe.archives.reading import (
    ArchiveReader,
    CaptureKind,
    read_reply,
    revisited,
    scan,
    with_protocols,
)
from webcensus.observe.archives.records import read_visit
from webcensus.observe.archives.sources import Source
from webcensus.observe.engine.shards import Emit, Outbox, Results, unpack_rows
from webcensus.observe.engine.worker import note_reading
from webcensus.observe.visit.browser import Browser
from webcensus.observe.visit.front import tried_www, visit, visit_with_www
from webcensus.observe.visit.journal import ANYWHERE, Journal, RecordedVisit
from webcensus.observe.visit.reading import HSTS, HSTS_HEADER
from webcensus.outcomes import Outcome
from webcensus.store.pages import PackedVisit
from webcensus.store.tables import CAPTURES, VISITS, Capture, CaptureRow, Findings, TaskRow, VisitState

_AS_ARCHIVED = NetworkOptions(robots=RobotsMode.CRAWL)


class ScanShard(NamedTuple):
    file: int
    source: Source


class WantedRecord(NamedTuple):
    """The record that has a URL of a host. With no record and no head, the archives lack `url`."""

    host: str
    record: int | None = None
    offset: int = 0
    kind: str | None = None
    stored_url: str = ""  # that of the record, which for a revisit is another
    url: str = ""
    # The rest is for a visit that goes on with the record.
    head: bytes | None = None  # that of a revisit
    step: int = 1
    front_url: str = ""
    journal: str | None = None
    headers: str | None = None  # where the host has no front page and so no `url`, those of another response
    https_headers: str | None = None  # those of any response over HTTPS, with its protocols
    protocols: str | None = None


Found = Reply | RecordedVisit | None  # None: one of our visits that cannot be read, or a forgotten name's


class ReplayShard(NamedTuple):
    """Visits on the records that are `wanted` of a source, or else on the pages that the shard itself has `held`."""

    registry: Registry
    source: Source | None = None
    wanted: bytes = b""  # rows of WantedRecord
    held: Sequence[tuple[WantedRecord, Found | PackedVisit]] = ()

    def pages(self) -> Iterable[tuple[WantedRecord, Found | PackedVisit]]:
        return self.held or read_records(self.source, unpack_rows(self.wanted))

    def loaded(self) -> "ReplayShard":
        """For a worker that cannot read `source`."""
        return ReplayShard(self.registry, held=list(self.pages()))


class _OtherUrl(Exception):
    def __init__(self, url: str) -> None:
        self.url = url


class _ArchivedWeb(NamedTuple):
    """It has the reply for one URL."""

    url: str
    reply: Reply

    async def look_up(self, host: str) -> Answer:
        return _answer_for(host)

    async def get(self, request: Request, _delay: float) -> Reply:
        if request.url != self.url:
            raise _OtherUrl(request.url)
        return self.reply


class _RecordedWeb(NamedTuple):
    """It has only the replies that a visit got. Another release may have sent other cookies for the same page."""

    replies: dict[Request, Reply]

    async def look_up(self, host: str) -> Answer:
        return _answer_for(host)

    async def get(self, request: Request, _delay: float) -> Reply:
        for sent, reply in reversed(self.replies.items()):
            if sent._replace(cookie=request.cookie) == request:
                return reply
        return Reply(Outcome.NOT_ARCHIVED)


def _answer_for(host: str) -> Answer:
    return Answer(Outcome.EXCLUDED) if is_stand_in(host) else ANYWHERE


def scan_shard(shard: ScanShard, emit: Emit) -> None:
    """Emits once, so that a file is committed whole or not at all."""
    captures = scan(shard.source)
    if eraser := Eraser(shard.source.forgotten):
        captures = (_erased(capture, eraser) for capture in captures)
    emit(Results(CAPTURES.batch([CaptureRow(shard.file, capture) for capture in captures])))


def _erased(capture: Capture, eraser: Eraser) -> Capture:
    """Of a forgotten name's record, it only stays that its stand-in has one."""
    if capture.host and (host := eraser.host(capture.host)) != capture.host:
        kind = capture.kind if capture.kind == CaptureKind.ALSO_LISTED else CaptureKind.RESPONSE
        return Capture(capture.record, capture.offset, kind, host, f"http://{host}/", date=capture.date)
    return capture._replace(
        url=capture.url and eraser.text(capture.url),
        refers_to_url=capture.refers_to_url and eraser.text(capture.refers_to_url),
        headers=capture.headers and eraser.text(capture.headers),
        head=capture.head and eraser.content(capture.head),
    )


def read_records(
    source: Source | None, rows: Iterable[Sequence[Any]]
) -> Iterator[tuple[WantedRecord, Found]]:
    """The rows are those of WantedRecord, in the order of their records. A record is read once for all its rows."""
    with contextlib.ExitStack() as stack:
        archive = source and ArchiveReader(stack.enter_context(source.open()))
        eraser = Eraser(source.forgotten if source else ())
        for _, group in groupby(starmap(WantedRecord, rows), key=lambda wanted: wanted.record):
            sharing = list(group)
            note_reading(sharing[0].host)
            found = _read(archive, sharing[0])
            if isinstance(found, Reply):
                found = found.erased(eraser)
            elif found and eraser:
                found.journal.erase(eraser)
            yield from ((wanted, None if is_stand_in(wanted.host) else found) for wanted in sharing)


def _read(archive: ArchiveReader | None, wanted: WantedRecord) -> Found:
    if archive is None or wanted.record is None:
        return Reply(Outcome.NOT_ARCHIVED)
    # The archive would be searched for a stand-in in vain.
    if is_stand_in(wanted.stored_url.partition("//")[2].partition("/")[0]):
        return Reply(Outcome.NOT_ARCHIVED)
    records = archive.from_record(wanted.record, wanted.offset, wanted.stored_url)
    if wanted.kind != CaptureKind.VISIT:
        return read_reply(records)
    try:
        return read_visit(records)
    except (StopIteration, OSError, ValueError, KeyError, TypeError):
        return None  # it is cut off, damaged, or of another version


def replay_shard(shard: ReplayShard, emit: Emit) -> None:
    asyncio.run(_replay_all(shard, Outbox(VISITS, emit)))


async def _replay_all(shard: ReplayShard, outbox: Outbox) -> None:
    for wanted, found in shard.pages():
        note_reading(wanted.host)
        if wanted.headers is not None or (is_stand_in(wanted.host) and wanted.kind):
            outbox.add(_row(wanted, _without_page(wanted, shard.registry)))
        elif isinstance(found, Reply):
            outbox.add(await _go_on(wanted, found, shard.registry))
        else:
            recorded = RecordedVisit.unpacked(found) if isinstance(found, PackedVisit) else found
            outbox.add(_row(wanted, await _replay_own(recorded, shard.registry)))
    outbox.flush()


async def _replay_own(recorded: RecordedVisit | None, registry: Registry) -> Findings:
    """Under new rules a visit may ask for a page that it did not fetch then. That page is `not_archived`."""
    if recorded is None:
        return Findings(Outcome.NOT_ARCHIVED)
    host, options, journal = recorded
    web = _RecordedWeb(journal.replies)
    return (await visit_with_www(host, options, web, journal, registry, try_www=tried_www(journal))).findings


async def _go_on(wanted: WantedRecord, reply: Reply, registry: Registry) -> TaskRow:
    journal = Journal.from_json(wanted.journal) if wanted.journal else Journal()
    if wanted.head and (reply.answered or wanted.record is None):
        is_own = wanted.url.startswith(f"https://{wanted.host}/")
        reply = with_protocols(revisited(wanted.head, reply), wanted.protocols if is_own else None)
    browser = Browser(_AS_ARCHIVED, _ArchivedWeb(wanted.url, reply), journal)
    try:
        findings = (await visit(wanted.host, browser, registry, wanted.front_url)).findings
    except _OtherUrl as other:
        return _row(wanted, Findings(Outcome.PENDING, final_url=other.url), journal.to_json())
    is_told = any(request.url.startswith(f"https://{wanted.host}/") for request in journal.replies)
    return _row(wanted, findings if is_told else _with_https(findings, wanted, registry))


def _without_page(wanted: WantedRecord, registry: Registry) -> Findings:
    if is_stand_in(wanted.host):
        return Findings(Outcome.EXCLUDED)
    return _with_https(Findings(Outcome.NOT_ARCHIVED, headers=wanted.headers), wanted, registry)


def _with_https(findings: Findings, wanted: WantedRecord, registry: Registry) -> Findings:
    """Add what another response of the host shows, where its front page did not come over HTTPS."""
    if wanted.https_headers is None:
        return findings
    reply = with_protocols(Reply(None, b"HTTP/1.1"), wanted.protocols)
    headers = Headers(wanted.https_headers)
    stays = not headers.get("location", "").startswith("http:")
    connection = Connection(True, reply.tls, reply.http_version, None, False, stays, None)
    observed = {"host": wanted.host, "connection": connection, "headers": headers, "first_headers": headers}
    with registry.rules.in_force():
        readings = read_facts(registry.needing(Need.TLS), observed)
    earlier = json.loads(findings.facts or "{}")
    sent = [(wanted.host, header) for header in headers.get_all(HSTS_HEADER)[:1]]
    return findings._replace(facts=json.dumps(earlier | readings | {HSTS: earlier.get(HSTS, []) + sent}))


def _row(wanted: WantedRecord, findings: Findings, journal: str | None = None) -> TaskRow:
    return TaskRow(
        host=wanted.host,
        step=wanted.step,
        attempt=1,
        state=VisitState.CARRIED if journal else VisitState.DONE,
        next_ip=None,
        next_owner=None,
        journal=journal,
        requests=(),
        result=findings,
        looks=None,
    )
