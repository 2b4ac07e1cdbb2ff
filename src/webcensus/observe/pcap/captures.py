"""The frames of a pcap or pcapng file, gzipped or not.

dpkt's readers would not do: they give every pcapng frame the link type of the first interface.
"""

import gzip
import logging
import struct
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from io import BufferedIOBase
from pathlib import Path

from webcensus.errors import InputError

_log = logging.getLogger(__name__)

Frame = tuple[int, bytes]  # the link type, and the bytes that were captured

_GZIP = b"\x1f\x8b"
# Times in microseconds, and in nanoseconds.
_PCAP_ORDERS = {
    struct.pack(f"{order}I", magic): order for order in "<>" for magic in (0xA1B2C3D4, 0xA1B23C4D)
}
_SECTION = b"\n\r\r\n"
_SECTION_ORDERS = {struct.pack(f"{order}I", 0x1A2B3C4D): order for order in "<>"}
_INTERFACE, _OLD_PACKET, _SIMPLE_PACKET, _PACKET = 1, 2, 3, 6
_LONGEST_RECORD = 2**27  # a greater length is damage, and must not be allocated


class _Damaged(Exception):
    """The file ends within a record, or a record makes no sense."""


def read_frames(path: Path) -> Iterator[Frame]:
    """A file that is cut off or damaged gives the frames before that place, and a warning."""
    count = 0
    try:
        with ExitStack() as stack:
            raw = stack.enter_context(path.open("rb"))
            file = stack.enter_context(gzip.open(raw)) if raw.peek(2).startswith(_GZIP) else raw
            magic = file.read(4)
            if magic != _SECTION and magic not in _PCAP_ORDERS:
                raise InputError(f"{path} is not a pcap or pcapng file; make one with tcpdump -w")
            for frame in _pcapng(file) if magic == _SECTION else _pcap(file, _PCAP_ORDERS[magic]):
                count += 1
                yield frame
    except (_Damaged, EOFError, struct.error, zlib.error, gzip.BadGzipFile):
        if not count:
            raise InputError(f"{path} is cut off or damaged before its first packet; copy it again") from None
        _log.warning(
            "%s is cut off or damaged after packet %d; the packets up to there were read", path, count
        )
    except OSError as error:
        raise InputError(f"cannot read {path} ({error.strerror}); check the path") from None


def _exactly(file: BufferedIOBase, size: int) -> bytes:
    if not 0 <= size <= _LONGEST_RECORD or len(data := file.read(size)) < size:
        raise _Damaged
    return data


def _pcap(file: BufferedIOBase, order: str) -> Iterator[Frame]:
    (link,) = struct.unpack(f"{order}16xI", file.read(20))
    record = struct.Struct(f"{order}8xI4x")
    while head := file.read(record.size):
        yield link & 0xFFFF, _exactly(file, *record.unpack(head))  # the upper bits describe checksums


def _pcapng(file: BufferedIOBase) -> Iterator[Frame]:
    kind, order = _SECTION, "<"
    links: list[int] = []
    while kind:
        # The first word of a section's body says how to read the length that stands before it.
        length, body = _exactly(file, 4), _exactly(file, 4)
        if kind == _SECTION:
            if body not in _SECTION_ORDERS:
                raise _Damaged
            order, links = _SECTION_ORDERS[body], []
        number, size = struct.unpack(f"{order}II", kind + length)
        body += _exactly(file, size - 12)
        if number == _INTERFACE:
            links += struct.unpack_from(f"{order}H", body)
        elif number in (_PACKET, _OLD_PACKET, _SIMPLE_PACKET):
            interface, packet = _packet_block(number, body, order)
            if interface >= len(links):
                raise _Damaged
            yield links[interface], packet
        kind = file.read(4)


def _packet_block(number: int, body: bytes, order: str) -> tuple[int, bytes]:
    if number == _SIMPLE_PACKET:
        return 0, body[4:-4]
    interface, size = struct.unpack_from(order + ("I8xI" if number == _PACKET else "H10xI"), body)
    return interface, body[20 : 20 + size]
