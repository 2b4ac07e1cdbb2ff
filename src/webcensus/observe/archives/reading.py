"""Reading WARC files: an index of their responses, and one response by its place in that index."""

import contextlib
import gzip
import itertools
import os
import re
import zlib
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import BinaryIO, NamedTuple

from fastwarc.warc import ArchiveIterator, WarcRecord, WarcRecordType

from webcensus.errors import InputError
from webcensus.net.addresses import parse_address
from webcensus.net.codings import decoded
from webcensus.net.messages import MAX_BODY, MAX_HEAD, Origin, Reply, final_response, path_of
from webcensus.observe.archives.records import ALSO_LISTED_URI, LEFT_OUT_FIELD, NAME_FIELD, read_note
from webcensus.observe.notes import Heard
from webcensus.observe.visit import header_text
from webcensus.outcomes import Outcome
from webcensus.page.urls import resolve_url

_GZIP = b"\x1f\x8b\x08"
_NEAR = 4  # records, past which it is cheaper to read on than to begin anew at an offset
_RESPONSES = (WarcRecordType.response, WarcRecordType.revisit)


class CaptureKind(StrEnum):
    FRONT = "front"  # a response for a host's front page
    RESPONSE = "response"  # any other
    REVISIT = "revisit"  # a response whose body is stored elsewhere
    VISIT = "visit"  # a whole visit of one of our runs; `headers` has the name's addresses
    ALSO_LISTED = "also_listed"
    LEFT_OUT = "left_out"  # `headers` is the number of names that the run's sample left out
    FAULT = "fault"  # `url` is what could not be read, and `headers` says why


class Capture(NamedTuple):
    """A row of the table `captures`, less its file."""

    record: int
    offset: int
    kind: CaptureKind
    host: str | None = None
    url: str | None = None
    ip: str | None = None
    date: str | None = None
    status: int | None = None
    headers: str | None = None


def scan(path: str) -> Iterator[Capture]:
    """A file that breaks off gives what came before, then a fault."""
    number, offset, hosts = -1, 0, set[str | None]()
    with Path(path).open("rb") as file:
        try:
            for number, record in enumerate(_records(file)):
                captures, offset = list(_captures(record, number, hosts)), record.stream_pos
                record.consume()
                if record.reader.tell() < record.content_length:
                    raise OSError("the record is cut short")
                yield from captures
            _check_gzip_end(file, offset)
        except (OSError, ValueError, EOFError, zlib.error) as error:
            if number >= 0:
                yield Capture(
                    number, 0, CaptureKind.FAULT, url="", headers=f"the archive breaks off here: {error}"
                )
    if number < 0:
        raise InputError(f"{path} is not a WARC file: give .warc, .warc.gz or .warc.zst files")


def _check_gzip_end(file: BinaryIO, last_offset: int) -> None:
    """FastWARC takes a gzip member that is cut off for the end of the file."""
    at_start, at_last = (os.pread(file.fileno(), len(_GZIP), at) == _GZIP for at in (0, last_offset))
    if at_start:
        file.seek(last_offset if at_last else 0)
        with gzip.open(file) as rest:
            while rest.read(2**20):
                pass


def _captures(record: WarcRecord, number: int, hosts: set[str | None]) -> Iterator[Capture]:
    fields, uri = record.headers, _target(record)
    ip = parse_address(fields.get("WARC-IP-Address") or "")
    at = Capture(number, record.stream_pos, CaptureKind.RESPONSE, ip=ip, date=fields.get("WARC-Date"))
    fault = at._replace(kind=CaptureKind.FAULT, url=uri[:300])
    if LEFT_OUT_FIELD in fields:
        yield at._replace(kind=CaptureKind.LEFT_OUT, headers=fields[LEFT_OUT_FIELD])
    if not (fields.get("Content-Length") or "").isdecimal():
        yield fault._replace(headers="its header is cut short, or has no Content-Length")
    elif NAME_FIELD in fields or uri == ALSO_LISTED_URI:
        try:
            yield from _own_captures(record, at)
        except ValueError as error:
            yield fault._replace(headers=str(error))
    elif record.record_type in _RESPONSES and uri.lower().startswith(("http:", "https:")):
        if (url := _normal(uri)) is None:
            yield fault._replace(headers="its target is no usable URL")
        elif (reply := _read_head(record)).answered:
            host = Origin.of(url).host
            at = at._replace(kind=_kind(record, url, reply), host=host, url=url, status=reply.status)
            yield at if host in hosts else at._replace(headers=header_text(reply))
            hosts.add(host)


def _own_captures(record: WarcRecord, at: Capture) -> Iterator[Capture]:
    if record.record_type != WarcRecordType.metadata:
        return
    if name := record.headers.get(NAME_FIELD):
        at = at._replace(kind=CaptureKind.VISIT, host=name, url=_target(record))
        try:
            heard = Heard.from_note(read_note(record))
            yield at._replace(headers=" ".join(heard.journal.answers[heard.host].addresses))
        except (ValueError, KeyError, TypeError) as error:
            yield at  # the name of a damaged visit stays, as one that we could not tell
            raise ValueError(error) from None
    else:
        yield from (
            at._replace(kind=CaptureKind.ALSO_LISTED, host=host) for host in read_note(record).split()
        )


def _target(record: WarcRecord) -> str:
    return (record.headers.get("WARC-Target-URI") or "").strip("<>")  # WARC 1.0's grammar had the brackets


def _normal(uri: str) -> str | None:
    url = resolve_url(uri, "")
    return origin.url(path_of(url)) if url and (origin := Origin.of(url)).host else None


def _kind(record: WarcRecord, url: str, reply: Reply) -> CaptureKind:
    if record.record_type == WarcRecordType.revisit or reply.status == 304:
        return CaptureKind.REVISIT
    return CaptureKind.FRONT if path_of(url) == "/" else CaptureKind.RESPONSE


def _read_head(record: WarcRecord) -> Reply:
    """The head, with as much of the body as came along. FastWARC's own parser takes no bare LF."""
    block = record.reader.read(4096).lstrip()
    if block[:5].upper() != b"HTTP/":
        # HTTP/0.9, or a revisit that leaves the head out too.
        answered = block.startswith(b"<") or record.record_type == WarcRecordType.revisit
        return Reply(None, b"", block) if answered else Reply()
    head, body = final_response(block)
    while body is None and len(block) < MAX_HEAD and (more := record.reader.read(len(block))):
        block += more
        head, body = final_response(block)
    return Reply(None, head, body or b"", complete=body is not None)


def read_reply(records: Iterator[WarcRecord]) -> Reply:
    """The response in the first of the records."""
    if (record := next(records, None)) is None:
        return Reply(Outcome.NOT_ARCHIVED)
    reply = _read_head(record)
    # FastWARC makes room for all that is asked for, however little there is.
    reply = reply._replace(body=reply.body + record.reader.read(min(record.content_length, 2 * MAX_BODY)))
    # The rest of a segmented record is in continuation records, which are not joined to it.
    cut = "WARC-Truncated" in record.headers or "WARC-Segment-Number" in record.headers or _falls_short(reply)
    # Some crawlers store the decoded body under the original headers: then it stays as it is.
    return decoded(
        reply._replace(complete=reply.complete and not cut), "content-encoding", "transfer-encoding"
    )


def _falls_short(reply: Reply) -> bool:
    """Not every crawler marks a response that broke off, or that answers HEAD."""
    headers = dict(reply.headers)
    length = re.fullmatch("[0-9]{1,18}", headers.get("content-length", ""))
    coded = "content-encoding" in headers or "transfer-encoding" in headers
    return length is not None and len(reply.body) < int(length[0]) and not (coded and reply.body)


def _records(file: BinaryIO) -> ArchiveIterator:
    """In quirks mode a record with a wrong length costs that record, and not all after it."""
    return ArchiveIterator(
        file, parse_http=False, quirks_mode=True, max_header_len=MAX_HEAD, buffer_size=16384
    )


class Archive:
    """An open WARC file. Ask for its records in rising order."""

    def __init__(self, path: str) -> None:
        self._file = Path(path).open("rb")  # noqa: SIM115
        self._seekable = True
        self._onward: Iterator[tuple[int, WarcRecord]] = iter(())
        self._last = 0

    def close(self) -> None:
        self._file.close()

    def from_record(self, number: int, offset: int, url: str) -> Iterator[WarcRecord]:
        """The records from the one that the index has for `url` on, or none if it is not there."""
        if not self._seekable:
            return self._read_on_to(number, url) or iter(())
        if number - self._last <= _NEAR and (records := self._read_on_to(number, url)):
            return records
        self._start_at(number, offset)
        if (offset or not number) and (records := self._read_on_to(number, url)):
            return records
        # The file is not compressed record by record, so an offset leads nowhere, or to another record.
        self._seekable = False
        self._start_at(0, 0)
        return self.from_record(number, offset, url)

    def _start_at(self, number: int, offset: int) -> None:
        self._file.seek(offset)
        self._onward = enumerate(_records(self._file), number)

    def _read_on_to(self, number: int, url: str) -> Iterator[WarcRecord] | None:
        self._last = number
        return _starting_with(url, (record for at, record in self._onward if at >= number))


def _starting_with(url: str, records: Iterator[WarcRecord]) -> Iterator[WarcRecord] | None:
    with contextlib.suppress(OSError, ValueError, StopIteration):
        first = next(records)
        indexed = WarcRecordType.metadata if NAME_FIELD in first.headers else WarcRecordType.response
        if first.record_type == indexed and url in (_target(first), _normal(_target(first))):
            return itertools.chain([first], records)
    return None
