"""Reading WARC files: an index of their responses, and one response by its place in that index."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import BinaryIO, NamedTuple

from fastwarc.warc import ArchiveIterator, WarcRecord, WarcRecordType

from webcensus.errors import InputError
from webcensus.net.addresses import parse_address
from webcensus.net.codings import decoded
from webcensus.net.messages import MAX_BODY, Origin, Reply, path_of
from webcensus.page.urls import resolve_url
from webcensus.survey.visit import header_text
from webcensus.survey.warc_records import ALSO_LISTED_URI, NAME_FIELD

MAX_HEAD = 300 * 1024  # libcurl's limit, so that an import reads what a run would

_HEAD_END = re.compile(rb"\r?\n\r?\n")


class Kind(StrEnum):
    FRONT = "front"  # a response for a host's front page
    RESPONSE = "response"  # any other
    REVISIT = "revisit"  # a response whose body is stored elsewhere
    VISIT = "visit"  # a whole visit of one of our runs
    ALSO_LISTED = "also_listed"
    FAULT = "fault"  # `url` is what could not be read, and `headers` says why


class Capture(NamedTuple):
    """A row of the table `captures`, less its file."""

    record: int
    offset: int
    kind: Kind
    host: str | None = None
    url: str | None = None
    ip: str | None = None
    date: str | None = None
    status: int | None = None
    headers: str | None = None


def scan(path: str) -> Iterator[Capture]:
    """A file that breaks off gives what came before, then a fault."""
    number, hosts = -1, set[str | None]()
    with Path(path).open("rb") as file:
        try:
            for number, record in enumerate(_records(file)):
                captures = list(_captures(record, number, hosts))
                record.consume()
                if record.reader.tell() < record.content_length:
                    raise OSError("the record is cut short")
                yield from captures
        except (OSError, ValueError) as error:
            if number >= 0:
                yield Capture(number, 0, Kind.FAULT, url="", headers=f"the archive breaks off here: {error}")
    if number < 0:
        raise InputError(f"{path} is not a WARC file: give .warc, .warc.gz or .warc.zst files")


def _captures(record: WarcRecord, number: int, hosts: set[str | None]) -> Iterator[Capture]:
    fields, kind = record.headers, record.record_type
    uri = (fields.get("WARC-Target-URI") or "").strip("<>")  # WARC 1.0's grammar had the brackets
    ip = parse_address(fields.get("WARC-IP-Address") or "")
    at = Capture(number, record.stream_pos, Kind.RESPONSE, ip=ip, date=fields.get("WARC-Date"))
    if name := fields.get(NAME_FIELD):
        if kind == WarcRecordType.metadata:
            yield at._replace(kind=Kind.VISIT, host=name, url=uri)
    elif uri == ALSO_LISTED_URI:
        yield from (
            at._replace(kind=Kind.ALSO_LISTED, host=host) for host in record.reader.read().decode().split()
        )
    elif kind in (WarcRecordType.response, WarcRecordType.revisit) and uri.lower().startswith(
        ("http:", "https:")
    ):
        url, reply = resolve_url(uri, ""), _read_head(record)
        if url is None or not (origin := Origin.of(url)).host:
            yield at._replace(kind=Kind.FAULT, url=uri[:300], headers="its target is no usable URL")
        elif reply.answered:
            at = at._replace(host=origin.host, url=origin.url(path_of(url)), status=reply.status)
            if kind == WarcRecordType.revisit:
                at = at._replace(kind=Kind.REVISIT)
            elif path_of(url) == "/":
                at = at._replace(kind=Kind.FRONT)
            yield at if origin.host in hosts else at._replace(headers=header_text(reply))
            hosts.add(origin.host)


def _read_head(record: WarcRecord) -> Reply:
    """The head, with as much of the body as came along. FastWARC's own parser takes no bare LF."""
    block = record.reader.read(4096)
    if block[:5].upper() != b"HTTP/":
        return Reply(None, b"", block) if block.lstrip().startswith(b"<") else Reply()
    while True:
        end = _HEAD_END.search(block)
        if end is None and len(block) < MAX_HEAD and (more := record.reader.read(len(block))):
            block += more
            continue
        reply = Reply(None, block[: end.start()], block[end.end() :]) if end else Reply(None, block)
        if (reply.status or 200) >= 200 or reply.body[:5].upper() != b"HTTP/":
            return reply
        block = reply.body  # past a 1xx response


def read_reply(record: WarcRecord) -> Reply:
    reply = _read_head(record)
    reply = reply._replace(
        body=reply.body + record.reader.read(2 * MAX_BODY), complete="WARC-Truncated" not in record.headers
    )
    # Some crawlers store the decoded body under the original headers: then it stays as it is.
    return decoded(reply, "content-encoding", "transfer-encoding")


def _records(file: BinaryIO) -> ArchiveIterator:
    """In quirks mode a record with a wrong length costs that record, and not all after it."""
    return ArchiveIterator(
        file, parse_http=False, quirks_mode=True, max_header_len=MAX_HEAD, buffer_size=16384
    )


class Archive:
    """An open WARC file. Ask for its records in rising order."""

    def __init__(self, path: str) -> None:
        self._file = Path(path).open("rb")  # noqa: SIM115
        self._in_order: Iterator[tuple[int, WarcRecord]] | None = None

    def close(self) -> None:
        self._file.close()

    def from_record(self, number: int, offset: int) -> Iterator[WarcRecord]:
        """The records from the given one on."""
        if self._in_order is None:
            self._file.seek(offset)
            records = _records(self._file)
            with contextlib.suppress(OSError, ValueError, StopIteration):
                if offset or not number:
                    return itertools.chain([next(records)], records)
            # The file is compressed as a whole, and not record by record, so offsets lead nowhere.
            self._file.seek(0)
            self._in_order = enumerate(_records(self._file))
        return (record for at, record in self._in_order if at >= number)
