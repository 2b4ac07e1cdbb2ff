"""Copies of a survey's page store and WARC without the forgotten names' pages, and with stand-ins in all others."""

import contextlib
import io
import re
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from fastwarc.warc import ArchiveIterator

from webcensus.errors import InputError
from webcensus.names.stand_ins import StandIns
from webcensus.net.messages import Origin
from webcensus.observe.archives.records import (
    ALSO_LISTED_URI,
    LEFT_OUT_FIELD,
    NAME_FIELD,
    closing_record,
    doubt_records,
    read_visit,
    visit_records,
)
from webcensus.observe.visit.journal import Journal, RecordedVisit
from webcensus.outcomes import Outcome
from webcensus.store.pages import (
    DAMAGED,
    PackedVisit,
    Packer,
    StoreReader,
    connect_writer,
    faults_named,
    open_store,
    split_hashes,
    unpack,
)


class PageCounts(NamedTuple):
    dropped: int = 0
    changed: int = 0


def without_names(visit: RecordedVisit, stand_ins: StandIns) -> RecordedVisit:
    """Another site's visit. What it fetched from a forgotten name, as for a frame, is left out."""
    text, content = stand_ins.text, stand_ins.content
    answers = {
        text(host): answer._replace(cnames=tuple(map(text, answer.cnames)))
        for host, answer in visit.journal.answers.items()
        if not stand_ins.covers(host)
    }
    replies = {
        request._replace(url=text(request.url), cookie=text(request.cookie)): reply._replace(
            head=reply.head and content(reply.head),
            body=content(reply.body),
            certificate=reply.certificate and stand_ins.certificates(reply.certificate),
            rules=reply.rules and text(reply.rules),
        )
        for request, reply in visit.journal.replies.items()
        if not stand_ins.covers(Origin.of(request.url).host)
    }
    return visit._replace(journal=Journal(answers, replies, visit.journal.notes))


def copy_store(path: Path, target: Path, stand_ins: StandIns) -> PageCounts:
    """It writes nothing if no visit changes. A new file has nothing of the old ones in its free space."""
    with open_store(path) as old:
        touched = set(_touched_visits(old, stand_ins))
        if not touched:
            return PageCounts()
        kept = 0
        with faults_named(target), contextlib.closing(connect_writer(target)) as new:
            for host, step, note, hashes in old.rows("SELECT * FROM visits"):
                is_touched = (host, step) in touched
                contents: dict[bytes, bytes] = {}
                for key in split_hashes(hashes):
                    if (
                        is_touched
                        or not new.execute("SELECT 1 FROM contents WHERE hash = ?", [key]).fetchone()
                    ):
                        contents.update(old.rows("SELECT * FROM contents WHERE hash = ?", [key]))
                visit = PackedVisit(host, step, note, hashes, contents)
                if is_touched:
                    # What cannot be read is of no use.
                    if stand_ins.covers(host) or not (recorded := RecordedVisit.unpacked(visit)):
                        continue
                    visit = without_names(recorded, stand_ins).packed(Packer(), host, step)
                    kept += 1
                new.execute("INSERT INTO visits VALUES (?, ?, ?, ?)", visit[:4])
                new.executemany("INSERT OR IGNORE INTO contents VALUES (?, ?)", visit.contents.items())
            new.commit()
    return PageCounts(len(touched) - kept, kept)


def store_mentions(path: Path, stand_ins: StandIns) -> bool:
    with open_store(path) as store:
        return any(_touched_visits(store, stand_ins))


def _touched_visits(store: StoreReader, stand_ins: StandIns) -> Iterator[tuple[str, int]]:
    def mentions(packed: bytes) -> bool:
        with contextlib.suppress(*DAMAGED):
            return stand_ins.is_in(unpack(packed))
        return True

    tainted = {key for key, packed in store.rows("SELECT * FROM contents") if mentions(packed)}
    for host, step, note, hashes in store.rows("SELECT * FROM visits"):
        if stand_ins.covers(host) or mentions(note) or not tainted.isdisjoint(split_hashes(hashes)):
            yield host, step


class _PackedRecord(NamedTuple):
    offset: int
    packed: bytes
    plain: bytes

    def field(self, name: str) -> str | None:
        found = re.search(rb"(?m)^%b: *(.*?)\r?$" % name.encode(), self.plain.partition(b"\r\n\r\n")[0])
        return found[1].decode() if found else None


def copy_warc(
    path: Path, target: Path, stand_ins: StandIns, committed: int, contact: str | None
) -> tuple[PageCounts, int]:
    """It also gives the new length of the first `committed` bytes."""
    dropped = changed = size = 0
    with target.open("wb") as out:
        for records in _visits(path):
            first, name = records[0], records[0].field(NAME_FIELD)
            if not any(stand_ins.is_in(record.plain) for record in records):
                out.writelines(record.packed for record in records)
            elif first.field("WARC-Target-URI") == ALSO_LISTED_URI:
                hosts = stand_ins.text(first.plain.partition(b"\r\n\r\n")[2].decode()).split()
                out.write(closing_record(hosts, int(first.field(LEFT_OUT_FIELD) or 0)))
            elif name and not stand_ins.covers(name) and (visit := _visit_in(records, contact)):
                out.write(visit_records(name, without_names(visit, stand_ins)))
                changed += 1
            else:
                dropped += 1
                if name and (ip := first.field("WARC-IP-Address")):  # or an import would not know of the name
                    out.write(doubt_records(stand_ins.text(name), ip, Outcome.EXCLUDED))
            if first.offset < committed:
                size = out.tell()
    return PageCounts(dropped, changed), size


def warc_mentions(path: Path, stand_ins: StandIns) -> bool:
    return any(stand_ins.is_in(record.plain) for record in _records(path))


def _visit_in(records: list[_PackedRecord], contact: str | None) -> RecordedVisit | None:
    plain = io.BytesIO(b"".join(record.plain for record in records))
    try:
        visit = read_visit(iter(ArchiveIterator(plain, parse_http=False)))
    except (ValueError, KeyError, StopIteration):
        return None
    return visit._replace(options=replace(visit.options, contact=contact))


def _visits(path: Path) -> Iterator[list[_PackedRecord]]:
    """The records of each visit, which begins with one of metadata. A record that belongs to none comes alone."""
    records: list[_PackedRecord] = []
    for record in _records(path):
        if records and record.field("WARC-Type") in ("metadata", "warcinfo"):
            yield records
            records = []
        records.append(record)
    if records:
        yield records


def _records(path: Path) -> Iterator[_PackedRecord]:
    """Each is a gzip member of its own. One that a kill cut off was never committed, and is left out."""
    offset = 0
    rest = b""
    with path.open("rb") as file:
        while True:
            member = zlib.decompressobj(wbits=31)
            packed, plain = [], []
            while not member.eof:
                if not (block := rest or file.read(2**16)):
                    return
                try:
                    plain.append(member.decompress(block))
                except zlib.error:
                    raise InputError(
                        f"{path} is damaged: restore it, or drop it with `webcensus prune --warc`"
                    ) from None
                rest = member.unused_data
                packed.append(block[: len(block) - len(rest)])
            record = _PackedRecord(offset, b"".join(packed), b"".join(plain))
            yield record
            offset += len(record.packed)
