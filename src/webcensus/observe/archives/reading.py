"""Reading web archives: an index of their responses, and one response by its place in that index."""

import base64
import contextlib
import itertools
import re
import zlib
from collections.abc import Iterator, Sequence
from enum import StrEnum
from functools import partial
from typing import IO, cast

from fastwarc.warc import WarcRecord, WarcRecordType

from webcensus.errors import InputError, require_damage
from webcensus.net.addresses import parse_address
from webcensus.net.messages import MAX_BODY, MAX_HEAD, Origin, Reply, final_response, path_of
from webcensus.net.responses import decoded
from webcensus.observe.archives.framing import Framed, warc_records
from webcensus.observe.archives.records import ALSO_LISTED_URI, LEFT_OUT_FIELD, NAME_FIELD, read_note
from webcensus.observe.archives.sources import Source, arc_records, is_arc
from webcensus.observe.visit.front import header_text
from webcensus.observe.visit.journal import RecordedVisit, blanked
from webcensus.outcomes import Outcome
from webcensus.page.urls import resolve_url
from webcensus.progress import log
from webcensus.store.tables import Capture

_NEAR = 4  # records, past which it is cheaper to read on than to begin anew at an offset
_may_be_page = re.compile(r"(?i)html|^\s*$").search
_PROTOCOL = re.compile(r"\b(?:h[23]|tls/1\.[0-3])\b")
_VERSION = re.compile(rb"^HTTP/\S*", re.IGNORECASE)
_RESPONSES = (WarcRecordType.response, WarcRecordType.revisit)


class CaptureKind(StrEnum):
    FRONT = "front"  # a response for a host's front page
    RESPONSE = "response"  # any other
    REVISIT = "revisit"  # a response whose body is stored elsewhere
    VISIT = "visit"  # a whole visit of one of our runs; `headers` has the name's addresses
    ALSO_LISTED = "also_listed"
    LEFT_OUT = "left_out"  # `headers` is the number of names that the run's sample left out
    FAULT = "fault"  # `url` is what could not be read, and `headers` says why


def scan(source: Source) -> Iterator[Capture]:
    """A file that breaks off gives what came before, then a fault."""
    number = 0
    seen: set[str] = set()
    with source.open() as file:
        arc = is_arc(file)
        if source.members or arc:
            source.verify()
        try:
            for framed in _records(file, 0, arc=arc, heads_only=True):
                captures = list(_captures(framed, number, seen))
                if arc:  # a WARC record comes whole, or not at all
                    framed.record.consume()
                    if framed.record.reader.tell() < framed.record.content_length:
                        raise EOFError("the record is cut short")
                yield from captures
                number += 1
        except (OSError, ValueError, EOFError, zlib.error) as error:
            require_damage(source, error)
            if number or isinstance(error, EOFError):
                reason = f"the archive breaks off here: {error}"
                yield Capture(number, 0, CaptureKind.FAULT, url="", headers=reason)
                return
    if not number:
        raise InputError(
            f"{source} is not a WARC file, nor ARC of version 1: give such files, or a WACZ of them"
        )


def collection_of(sources: Sequence[Source]) -> str | None:
    """The name that the first and the last file agree on, in the `warcinfo` record that opens each."""
    names = set()
    for source in {sources[0], sources[-1]}:
        with source.open() as file, contextlib.suppress(OSError, ValueError, EOFError, StopIteration):
            first = next(_records(file, 0, arc=is_arc(file))).record
            info = first.reader.read(4096) if first.record_type == WarcRecordType.warcinfo else b""
            found = re.search(r"(?im)^isPartOf: *(.*\S)", info.decode(errors="replace"))
            names.add(found[1] if found else None)
    return names.pop() if len(names) == 1 else None


def _captures(framed: Framed, number: int, seen: set[str]) -> Iterator[Capture]:
    record = framed.record
    fields = record.headers
    uri = _target(record)
    ip = parse_address(fields.get("WARC-IP-Address") or "")
    capture = Capture(number, framed.offset, CaptureKind.RESPONSE, ip=ip, date=fields.get("WARC-Date"))
    fault = partial(capture._replace, kind=CaptureKind.FAULT, url=uri[:300])
    if LEFT_OUT_FIELD in fields:
        yield capture._replace(kind=CaptureKind.LEFT_OUT, headers=fields[LEFT_OUT_FIELD])
    if framed.fault:
        yield fault(headers=framed.fault)
    if NAME_FIELD in fields or uri == ALSO_LISTED_URI:
        try:
            yield from _own_captures(record, capture)
        except ValueError as error:
            yield fault(headers=str(error))
    elif record.record_type in _RESPONSES and uri.lower().startswith(("http:", "https:")):
        if (url := _normal(uri)) is None:
            yield fault(headers="its target is no usable URL")
        elif (reply := _read_head(record)).answered:
            scheme, host, port = Origin.of(url)
            capture = capture._replace(
                kind=_kind(record, url, reply), host=host, url=url, status=reply.status
            )
            capture = _with_payload(capture, record, reply)
            # A period may begin on any day, so the first of each day, at each origin, has the headers.
            day = f"{scheme} {host} {port} {(capture.date or '')[:10]}"
            if day not in seen:
                capture = capture._replace(headers=header_text(reply), protocols=_protocols(record))
                seen.add(day)
            yield capture


def _protocols(record: WarcRecord) -> str | None:
    noted = record.headers.get_multiple("WARC-Protocol") if "WARC-Protocol" in record.headers else ()
    return " ".join(_PROTOCOL.findall(" ".join(noted).lower())) or None


def with_protocols(reply: Reply, protocols: str | None) -> Reply:
    """Crawlers write each head in the form of HTTP/1.1, and note beside it what was spoken."""
    for protocol in (protocols or "").split():
        if protocol.startswith("tls/"):
            reply = reply._replace(tls=f"TLS {protocol[4:]}")
        elif reply.head:
            reply = reply._replace(head=_VERSION.sub(b"HTTP/" + protocol[1:].encode(), reply.head))
    return reply


def _with_payload(capture: Capture, record: WarcRecord, reply: Reply) -> Capture:
    """Add what joins a revisit to the response that has its body."""
    fields = record.headers
    html = bool(_may_be_page(next((value for name, value in reply.headers if name == "content-type"), "")))
    capture = capture._replace(html=html, digest=_digest(fields.get("WARC-Payload-Digest")))
    if capture.kind is not CaptureKind.REVISIT:
        return capture._replace(id=_record_id(fields.get("WARC-Record-ID")))
    return capture._replace(
        refers_to=_record_id(fields.get("WARC-Refers-To")),
        refers_to_url=_normal((fields.get("WARC-Refers-To-Target-URI") or "").strip("<>")),
        refers_to_date=fields.get("WARC-Refers-To-Date"),
        digest=None if reply.status == 304 else capture.digest,  # that of a 304 may be of its own empty body
        head=blanked(reply.head) if reply.head and reply.status != 304 and (html or reply.location) else None,
    )


def _record_id(text: str | None) -> str | None:
    return text.strip("<>").lower() if text else None


def _digest(text: str | None) -> str | None:
    """Crawlers write the same one in base 32 or in hexadecimal."""
    value = (text or "").rpartition(":")[2].strip().upper()
    if re.fullmatch("[0-9A-F]{40}|[0-9A-F]{64}", value):
        value = base64.b32encode(bytes.fromhex(value)).decode()
    return value.rstrip("=") or None


def _own_captures(record: WarcRecord, capture: Capture) -> Iterator[Capture]:
    if record.record_type != WarcRecordType.metadata:
        return
    if name := record.headers.get(NAME_FIELD):
        capture = capture._replace(kind=CaptureKind.VISIT, host=name, url=_target(record))
        try:
            recorded = RecordedVisit.from_note(read_note(record))
            yield capture._replace(headers=" ".join(recorded.journal.answers[recorded.host].addresses))
        except (ValueError, KeyError, TypeError) as error:
            yield capture  # the name of a damaged visit stays, as one that we could not tell
            raise ValueError(error) from None
    else:
        yield from (
            capture._replace(kind=CaptureKind.ALSO_LISTED, host=host) for host in read_note(record).split()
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
    reply = with_protocols(_read_head(record), _protocols(record))
    # FastWARC makes room for all that is asked for, however little there is.
    reply = reply._replace(body=reply.body + record.reader.read(min(record.content_length, 2 * MAX_BODY)))
    # The rest of a segmented record is in continuation records, which are not joined to it.
    cut = "WARC-Truncated" in record.headers or "WARC-Segment-Number" in record.headers or _falls_short(reply)
    # Some crawlers store the decoded body under the original headers: then it stays as it is.
    return decoded(
        reply._replace(complete=reply.complete and not cut), "content-encoding", "transfer-encoding"
    )


def revisited(head: bytes, original: Reply) -> Reply:
    """The response that a revisit stands for: its own head, and the body of the one that it refers to."""
    return Reply(None, head, original.body, complete=original.complete or not original.answered)


def _falls_short(reply: Reply) -> bool:
    """Not every crawler marks a response that broke off, or that answers HEAD."""
    headers = dict(reply.headers)
    length = re.fullmatch("[0-9]{1,18}", headers.get("content-length", ""))
    coded = "content-encoding" in headers or "transfer-encoding" in headers
    return length is not None and len(reply.body) < int(length[0]) and not (coded and reply.body)


def _records(file: IO[bytes], offset: int, *, arc: bool, heads_only: bool = False) -> Iterator[Framed]:
    file.seek(offset)
    if arc:
        return (Framed(cast(WarcRecord, record), record.stream_pos) for record in arc_records(file))
    return warc_records(file, heads_only=heads_only)


class ArchiveReader:
    """An open file of records. Ask for them in rising order."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._arc = is_arc(file)
        self._seekable = True
        self._onward: Iterator[tuple[int, Framed]] = iter(())
        self._last = 0

    def from_record(self, number: int, offset: int, url: str) -> Iterator[WarcRecord]:
        """The records from the one that the index has for `url` on, or none if it is not there."""
        if (not self._seekable or number - self._last <= _NEAR) and (
            records := self._read_on_to(number, url)
        ):
            return records
        self._seekable = True
        self._start_at(number, offset)
        if (offset or not number) and (records := self._read_on_to(number, url)):
            return records
        # The file is not compressed record by record, so an offset leads nowhere, or to another record.
        self._start_at(0, 0)
        if records := self._read_on_to(number, url):
            self._seekable = False
            return records
        log.warning(
            f"record {number + 1} of an archive, for {url[:200]}, cannot be read, and counts as not archived"
        )
        return iter(())

    def _start_at(self, number: int, offset: int) -> None:
        self._onward = enumerate(_records(self._file, offset, arc=self._arc), number)

    def _read_on_to(self, number: int, url: str) -> Iterator[WarcRecord] | None:
        self._last = number
        return _starting_with(url, (framed.record for place, framed in self._onward if place >= number))


def _starting_with(url: str, records: Iterator[WarcRecord]) -> Iterator[WarcRecord] | None:
    with contextlib.suppress(OSError, ValueError, EOFError, zlib.error, StopIteration):
        first = next(records)
        indexed = WarcRecordType.metadata if NAME_FIELD in first.headers else WarcRecordType.response
        if first.record_type == indexed and (url == _target(first) or url == _normal(_target(first))):
            return itertools.chain([first], records)
    return None
