"""Where each record of a WARC file ends, also when its Content-Length is wrong.

FastWARC trusts the length, so one that is too great swallows the next record without a word. Here a length holds only
if a record's end is there. Otherwise the record runs up to the next one's first line.
"""

import os
import re
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any, NamedTuple

from fastwarc.stream_io import Lz4Reader, ZstdReader
from fastwarc.warc import WarcRecord
from zlib_ng import zlib_ng

from webcensus.net.messages import MAX_HEAD, final_response
from webcensus.observe.archives.records import MAX_NOTE
from webcensus.observe.archives.sources import GZIP
from webcensus.unpacking import zstd

_MAX_HELD = MAX_NOTE + MAX_HEAD  # of one record. Nothing reads further into it
_BLOCK, _PACKED_BLOCK = 2**16, 2**15
_FIRST_BLOCK = 2**13  # of a member. It has room for the heads, and may be all that is wanted
_MOST_SKIPPED = 2**21
_MARGIN = 64  # room for the empty lines after a record, and the start of the next
_TRAILER = b"\r\n\r\n"
_DAMAGE: Any = (zlib_ng.error, zstd.ZstdError)
# LZ4, and zstd with a dictionary.
_WITHOUT_OFFSETS: dict[bytes, Any] = {b"\x04\x22\x4d\x18": Lz4Reader, b"\x5d\x2a\x4d\x18": ZstdReader}
_START = rb"WARC/\d\.\d+[ \t]*\r?\n"
_find_start, _match_start = re.compile(_START).search, re.compile(_START).match
_find_empty_line = re.compile(rb"\n\r?\n").search
_find_length = re.compile(rb"\n(?i:content-length)[ \t]*:[ \t]*(\d{1,18})\s").search
_match_end = re.compile(rb"[\r\n]*+(?=%b|\Z)|\r\n\r\n" % _START).match


class Framed(NamedTuple):
    record: WarcRecord
    offset: int  # from which the file can be read anew, or else 0
    fault: str = ""


def warc_records(file: IO[bytes], *, heads_only: bool = False) -> Iterator[Framed]:
    """From the file's present place on. One that breaks off raises OSError or EOFError after its last whole record.

    With `heads_only`, a response may come without most of its body, which is then not checked either.
    """
    stream = _Stream(file, heads_only)
    held = stream.held
    skipped = stream.skip_to_record()
    is_warc = bool(held)
    while held:
        offset = stream.offset
        fault = "what comes before it is no record, and is left out" if skipped else ""
        while not (blank := _find_empty_line(held, 0, MAX_HEAD)):
            if len(held) >= MAX_HEAD or not stream.fill(len(held) + 1):
                break
        # A header that is cut off runs into the next one.
        if not blank or held.count(b"WARC-Type:", 0, blank.end()) > 1:
            stream.drop(max(1, held.rfind(b"WARC/", 0, blank.end() if blank else MAX_HEAD)))
            stream.skip_to_record()
            skipped = True
            continue
        start = blank.end()
        claim = _find_length(held, 0, start)
        end = start + int(claim[1]) if claim else start
        stream.fill((kept := min(end, _MAX_HELD)) + _MARGIN)
        if not claim or kept > len(held) or not (end > kept or _match_end(held, end)):
            end = stream.next_start(start)
            is_whole = held.endswith(_TRAILER, start, end)
            # The empty line after the HTTP headers is no record's end.
            if end == len(held) and not (is_whole and held.count(_TRAILER, start) > 1):
                raise stream.error or EOFError("the record is cut short")
            record = _rebuilt(held[:start], held[start:end].removesuffix(_TRAILER))
            if not is_whole:
                record.headers["WARC-Truncated"] = "unspecified"
            fault = "its Content-Length is wrong or missing, so it is read up to the next record"
        elif end > kept or not held.endswith(_TRAILER, 0, start):
            record = _rebuilt(held[:start], held[start:kept])
        else:
            record = WarcRecord.from_bytes(bytes(memoryview(held)[:end]))
        stream.drop(end)
        yield Framed(record, offset, fault)
        skipped = stream.skip_to_record()
    if stream.error or (is_warc and skipped):
        raise stream.error or EOFError("what follows is no whole record")


def _rebuilt(head: bytearray, block: bytearray) -> WarcRecord:
    """It gets the length that its block has, and the line ends that FastWARC needs."""
    record = WarcRecord.from_bytes(b"\r\n".join([*head.splitlines(), b""]))
    record.set_bytes_content(bytes(block))
    return record


def _blocks(file: IO[bytes], heads_only: bool) -> Iterator[tuple[int, bytes]]:
    """A file's unpacked bytes. A block that opens a compressed member comes with its offset, any other with 0."""
    magic = file.read(4)
    file.seek(-len(magic), os.SEEK_CUR)
    if magic.startswith(GZIP):
        return _members(file, partial(zlib_ng.decompressobj, 31), heads_only)
    if magic == b"\x28\xb5\x2f\xfd":
        return _members(file, zstd.ZstdDecompressor)
    reader = _WITHOUT_OFFSETS[magic](file) if magic in _WITHOUT_OFFSETS else file
    return ((0, block) for block in iter(partial(reader.read, _BLOCK), b""))


def _members(
    file: IO[bytes], new: Callable[[], Any], heads_only: bool = False
) -> Iterator[tuple[int, bytes]]:
    packed = b""
    while packed := packed or file.read(_PACKED_BLOCK):
        offset, member, most = file.tell() - len(packed), new(), _FIRST_BLOCK
        while not member.eof:
            block = member.decompress(packed, most)
            packed = getattr(member, "unconsumed_tail", b"")  # zstd keeps it to itself
            if heads_only and most == _FIRST_BLOCK and not member.eof and (start := _response_start(block)):
                packed, end = _find_member_end(file, packed, start.whole_size)
                if end:
                    yield offset, start.as_record
                    packed = packed[end:]
                    break
            if block:
                yield offset, block
                offset, most = 0, 4 * _BLOCK
            elif not (member.eof or (packed := packed + file.read(_PACKED_BLOCK))):
                raise EOFError("its compressed data is cut short")
        else:
            packed = member.unused_data


class _Start(NamedTuple):
    as_record: bytes
    whole_size: int


def _response_start(block: bytes) -> _Start | None:
    """If the block has the heads of a response record and of its response."""
    if not (_match_start(block) and (blank := _find_empty_line(block))):
        return None
    head, rest = block[: blank.end()], block[blank.end() :]
    claim = _find_length(head)
    if not claim or b"\nWARC-Type: response\r" not in head or final_response(rest.lstrip())[1] is None:
        return None
    parts = [head[: claim.start(1)], b"%d" % len(rest), head[claim.end(1) :], rest, _TRAILER]
    return _Start(b"".join(parts), len(head) + int(claim[1]) + len(_TRAILER))


def _find_member_end(file: IO[bytes], packed: bytes, size: int) -> tuple[bytes, int]:
    """What is then read, and where the next gzip member starts in it, or 0 if only inflating can tell.

    A member ends in its unpacked size. Where that is the record's, the next one's magic number is no chance.
    """
    searched = 0
    while (end := packed.find(GZIP, searched)) < 0:
        searched = max(0, len(packed) - len(GZIP))
        if len(packed) > min(size, _MOST_SKIPPED) or not (more := file.read(max(_BLOCK, len(packed)))):
            return packed, 0
        packed += more
    return packed, end if int.from_bytes(packed[max(0, end - 4) : end], "little") == size else 0


class _Stream:
    """The unpacked bytes of a file. `held` has those that are read and not yet dropped."""

    def __init__(self, file: IO[bytes], heads_only: bool) -> None:
        self.held = bytearray()
        self.error: Exception | None = None  # it waits until the records before it are given
        self._at = file.tell()
        self._is_plain = file.read(5) == b"WARC/"
        file.seek(self._at)
        self._blocks = _blocks(file, heads_only)
        # Where each compressed member starts: among the unpacked bytes, and in the file.
        self._members: deque[tuple[int, int]] = deque()

    @property
    def offset(self) -> int:
        if self._is_plain:
            return self._at
        return self._members[0][1] if self._members and self._members[0][0] == self._at else 0

    def fill(self, size: int) -> bool:
        """Hold `size` bytes, or say that there are not so many."""
        try:
            while len(self.held) < size:
                offset, block = next(self._blocks)
                if offset:
                    self._members.append((self._at + len(self.held), offset))
                self.held += block
        except StopIteration:
            pass
        except (OSError, EOFError) as error:
            self.error = error
        except _DAMAGE as error:
            self.error = OSError(str(error))
        return len(self.held) >= size

    def drop(self, size: int) -> None:
        while size:
            if not self.fill(1):
                raise self.error or EOFError("the record is cut short")
            step = min(size, len(self.held))
            del self.held[:step]
            self._at += step
            size -= step
            while self._members and self._members[0][0] < self._at:
                self._members.popleft()

    def next_start(self, after: int) -> int:
        """The place in `held` of the next record's first line, or else the end of what can be held."""
        while not (found := _find_start(self.held, after)):
            after = max(after, len(self.held) - _MARGIN)
            if len(self.held) > _MAX_HELD:
                return after
            if not self.fill(len(self.held) + 1):
                return len(self.held)
        return found.start()

    def skip_to_record(self) -> bool:
        """Say whether more than empty lines and padding lay before it."""
        skipped = False
        while size := self.next_start(0):
            skipped = skipped or bool(self.held[:size].strip(b"\0\t\r\n "))
            self.drop(size)
        return skipped
