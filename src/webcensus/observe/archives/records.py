"""A run's visits as standard WARC records.

A visit is a metadata record with its journal, then a request and a response record for each reply. Other
tools read the responses. `import` also reads the journal, which has what no response shows: the failures,
the look-ups, and the name that a redirect or a frame was fetched for.
"""

import base64
import gzip
import hashlib
import io
import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

from fastwarc.warc import WarcRecord, WarcRecordType

from webcensus.net.messages import MAX_BODY, MAX_HEAD, Answer, Reply, Request
from webcensus.net.options import NetworkOptions, RobotsMode, Scheme
from webcensus.observe.visit.journal import Journal, RecordedVisit
from webcensus.outcomes import Outcome
from webcensus.version import __version__

NAME_FIELD = "WebCensus-Name"  # on each record of a visit
LEFT_OUT_FIELD = "WebCensus-Left-Out"  # how many names the run did not visit; the last such field counts
ALSO_LISTED_URI = "urn:webcensus:also-listed"
MAX_NOTE = 64 * 2**20

# A reply holds its body decoded. Like Common Crawl, we rename the headers that described it before.
_WIRE_HEADERS = re.compile(rb"(?im)^(?=(?:content-encoding|transfer-encoding|content-length)[ \t]*:)")


def opening_record(left_out: int) -> bytes:
    info = f"software: webcensus/{__version__}\r\nformat: WARC File Format 1.1\r\n"
    fields = {"Content-Type": "application/warc-fields", LEFT_OUT_FIELD: str(left_out)}
    return _write(_record(WarcRecordType.warcinfo, fields, info.encode()))


def closing_record(unvisited: list[str], left_out: int) -> bytes:
    """The listed names that redirects ended at, and that have no visit of their own in the archive."""
    fields = {"WARC-Target-URI": ALSO_LISTED_URI, "Content-Type": "text/plain", LEFT_OUT_FIELD: str(left_out)}
    return _write(_record(WarcRecordType.metadata, fields, "\n".join(unvisited).encode()))


def visit_records(name: str, recorded: RecordedVisit) -> bytes:
    host, options, journal = recorded
    fields = {
        "WARC-Target-URI": next(iter(journal.replies)).url,
        "WARC-IP-Address": journal.answers[host].addresses[0],
        "Content-Type": "application/json",
        NAME_FIELD: name,
    }
    records = [_record(WarcRecordType.metadata, fields, recorded.note().encode())]
    for request, reply in journal.replies.items():
        if reply.answered:
            records += _exchange(name, request, reply, options.user_agent)
    return b"".join(map(_write, records))


def doubt_records(name: str, ip: str, outcome: Outcome) -> bytes:
    """A visit that got nothing but `outcome`. It comes after the name's real visit, and so takes its place."""
    options = NetworkOptions(robots=RobotsMode.CRAWL, scheme=Scheme.HTTP)
    journal = Journal({name: Answer(Outcome.OK, (ip,))}, {Request(f"http://{name}/", ip): Reply(outcome)})
    return visit_records(name, RecordedVisit(name, options, journal))


def read_note(record: WarcRecord) -> str:
    """The text of one of our metadata records. Raises ValueError."""
    # The length comes first: to verify, FastWARC allocates whatever the header claims.
    if record.content_length > MAX_NOTE or not record.verify_block_digest():
        raise ValueError("it is damaged: its digest does not match")
    return record.reader.read().decode()


def read_visit(records: Iterator[WarcRecord]) -> RecordedVisit:
    """The visit whose records come next."""
    recorded = RecordedVisit.from_note(read_note(next(records)))
    journal = recorded.journal
    payloads = (record for record in records if record.record_type != WarcRecordType.request)
    for request, reply in journal.replies.items():
        if reply.answered:
            payload = next(payloads)
            block = payload.reader.read(2 * MAX_HEAD + MAX_BODY)
            if _digest(block) != payload.headers.get("WARC-Block-Digest"):
                raise ValueError("the response is damaged")
            if (
                payload.record_type == WarcRecordType.metadata
                or payload.headers.get("WARC-Target-URI") != request.url
            ):
                raise ValueError("the response is missing")
            journal.replies[request] = reply._replace(
                body=block.partition(b"\r\n\r\n")[2] if reply.head else block
            )
    return recorded


def _exchange(name: str, request: Request, reply: Reply, user_agent: str) -> list[WarcRecord]:
    fields = {"WARC-Target-URI": request.url, "WARC-IP-Address": request.ip, NAME_FIELD: name}
    if reply.head:
        lines = [line.rstrip(b"\r") for line in _WIRE_HEADERS.sub(b"X-Crawler-", reply.head).split(b"\n")]
        head = b"\r\n".join([*filter(None, lines), b"Content-Length: %d" % len(reply.body), b"", b""])
        kind, media = WarcRecordType.response, "application/http; msgtype=response"
    else:  # HTTP/0.9
        head, kind, media = b"", WarcRecordType.resource, "text/html"
    cut = {} if reply.complete else {"WARC-Truncated": "unspecified"}
    about = {"Content-Type": media, "WARC-Payload-Digest": _digest(reply.body)}
    response = _record(kind, fields | cut | about, head + reply.body)
    link = {
        "WARC-Concurrent-To": response.record_id or "",
        "Content-Type": "application/http; msgtype=request",
    }
    asking = _record(WarcRecordType.request, fields | link, request.head(user_agent))
    asking.record_date = response.record_date = datetime.fromtimestamp(reply.time, UTC)
    return [asking, response]


def _digest(data: bytes) -> str:
    return "sha1:" + base64.b32encode(hashlib.sha1(data, usedforsecurity=False).digest()).decode()


def _record(kind: WarcRecordType, fields: Mapping[str, str], block: bytes) -> WarcRecord:
    record = WarcRecord()
    record.init_headers(kind)
    for name, value in fields.items():
        record.headers[name] = value
    record.set_bytes_content(block)
    return record


def _write(record: WarcRecord) -> bytes:
    """Each record is a gzip member of its own, so that readers can seek to it."""
    plain = io.BytesIO()
    record.write(plain, checksum_data=True)
    return gzip.compress(plain.getvalue(), compresslevel=3)
