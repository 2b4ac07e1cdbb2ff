"""The servers in a packet capture, each with its operating system."""

import gzip
import struct
import zlib
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from io import BufferedIOBase
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple

from webcensus.errors import InputError
from webcensus.facts.software.read import Software, read_software
from webcensus.facts.software.system import Confidence, SystemVerdict, judge_system, read_stack
from webcensus.progress import log
from webcensus.signature import NEGOTIATED, Signature, read_options

# The frames of a pcap or pcapng file, gzipped or not.
#
# dpkt's readers would not do: they give every pcapng frame the link type of the first interface.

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
        log.warning(f"{path} is cut off or damaged after packet {count}; the packets up to there were read")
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
    kind = _SECTION
    order = "<"
    links: list[int] = []
    while kind:
        # The first word of a section's body says how to read the length that stands before it.
        length, body = _exactly(file, 4), _exactly(file, 4)
        if kind == _SECTION:
            if body not in _SECTION_ORDERS:
                raise _Damaged
            order = _SECTION_ORDERS[body]
            links = []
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


# From a captured frame down to its TCP segment. Frames may be short, since captures often keep only headers.

_ETHERNET, _COOKED, _COOKED_2 = 1, 113, 276
# Where each link's header has its EtherType, and where it ends.
_TYPED_LINKS = {_ETHERNET: (12, 14), _COOKED: (14, 16), _COOKED_2: (0, 20)}
# The headers' lengths on links that carry only IP: BSD's two loopbacks, then the five numbers for raw IP.
_IP_LINKS = {0: 4, 108: 4, 12: 0, 14: 0, 101: 0, 228: 0, 229: 0}
LINKS = frozenset({*_TYPED_LINKS, *_IP_LINKS})

_IP_TYPES = (b"\x08\x00", b"\x86\xdd")
_VLAN_TYPES = (b"\x81\x00", b"\x88\xa8", b"\x91\x00")
_MPLS, _PPPOE = b"\x88\x47", b"\x88\x64"
_PPP_IP_TYPES = (b"\x00\x21", b"\x00\x57")
_TCP = 6
_IPV6_EXTENSIONS = (0, 43, 60)  # hop-by-hop options, routing, destination options


class Segment(NamedTuple):
    source: bytes
    destination: bytes
    ip_header: bytes
    tcp: bytes  # a whole header, and as much data as was captured

    @property
    def data(self) -> bytes:
        return self.tcp[(self.tcp[12] >> 4) * 4 :]

    def signature(self, offered: str | None) -> Signature:
        if len(self.source) == 4:
            return Signature.of_ipv4(self.ip_header, self.tcp, offered)
        return Signature.of_ipv6(self.ip_header[7], self.tcp, offered)


def read_segment(link: int, frame: bytes) -> Segment | None:
    """The TCP segment in a frame of one of LINKS. With its options cut off it is none: they would mislead."""
    packet = frame[_IP_LINKS[link] :] if link in _IP_LINKS else _ip_packet(frame, *_TYPED_LINKS[link])
    if len(packet) < 40:
        return None
    version = packet[0] >> 4
    if version not in (4, 6):
        return None
    segment = _of_ipv4(packet) if version == 4 else _of_ipv6(packet)
    whole = segment and len(segment.tcp) >= 20 and 20 <= (segment.tcp[12] >> 4) * 4 <= len(segment.tcp)
    return segment if whole else None


def _ip_packet(frame: bytes, type_at: int, at: int) -> bytes:
    kind = frame[type_at : type_at + 2]
    while kind in _VLAN_TYPES:
        kind, at = frame[at + 2 : at + 4], at + 4
    if kind == _MPLS:
        while at + 4 < len(frame) and not frame[at + 2] & 1:  # the last label has this bit
            at += 4
        return frame[at + 4 :]
    if kind == _PPPOE and frame[at + 6 : at + 8] in _PPP_IP_TYPES:
        return frame[at + 8 :]
    return frame[at:] if kind in _IP_TYPES else b""


def _of_ipv4(packet: bytes) -> Segment | None:
    length = (packet[0] & 0x0F) * 4
    later_fragment = int.from_bytes(packet[6:8]) & 0x1FFF
    if packet[9] != _TCP or later_fragment or length < 20:
        return None
    return Segment(packet[12:16], packet[16:20], packet[:length], packet[length:])


def _of_ipv6(packet: bytes) -> Segment | None:
    kind, at = packet[6], 40
    while kind in _IPV6_EXTENSIONS and at + 2 <= len(packet):
        kind, at = packet[at], at + 8 * (packet[at + 1] + 1)
    return Segment(packet[8:24], packet[24:40], packet[:40], packet[at:]) if kind == _TCP else None


_FLAGS, _SYN, _SYN_ACK = 0x17, 0x02, 0x12  # of ACK, RST, SYN and FIN: ECN's flags may be set beside them
_OPEN_SYNS = 200_000  # a scan's SYNs are never answered, and the oldest are forgotten
_BEST_FIRST = (*Confidence, None)


class CapturedServer(NamedTuple):
    ip: str
    ports: list[int]
    verdict: SystemVerdict
    tcp_signature: str
    syn_acks: int


@dataclass(slots=True)
class _Traffic:
    ports: set[int] = field(default_factory=set)
    signatures: Counter[Signature] = field(default_factory=Counter)
    software: Software | None = None


class _SeenServers:
    def __init__(self) -> None:
        self.servers: defaultdict[bytes, _Traffic] = defaultdict(_Traffic)
        self._offers: OrderedDict[bytes, str] = OrderedDict()

    def add(self, segment: Segment) -> None:
        source, destination, _, tcp = segment
        flags = tcp[13] & _FLAGS
        if flags == _SYN:
            letters = {option[0] for option in read_options(tcp)}
            self._offers[source + tcp[:2] + destination + tcp[2:4]] = "".join(
                sorted(letters & set(NEGOTIATED))
            )
            if len(self._offers) > _OPEN_SYNS:
                self._offers.popitem(last=False)
        elif flags == _SYN_ACK:
            offered = self._offers.get(destination + tcp[2:4] + source + tcp[:2])
            self.servers[source].ports.add(int.from_bytes(tcp[:2]))
            self.servers[source].signatures[segment.signature(offered)] += 1
        elif (
            (traffic := self.servers.get(source))
            and not traffic.software
            and segment.data.startswith(b"HTTP/1.")
        ):
            lines = segment.data.partition(b"\r\n\r\n")[0].decode("utf-8", "replace").split("\n")[1:]
            fields = (line.partition(":") for line in lines)
            traffic.software = read_software((name, value.strip()) for name, _, value in fields)


def read_servers(path: Path) -> list[CapturedServer]:
    """Each address that sent a SYN-ACK, in order. Its first plain HTTP response gives its banner."""
    capture = _SeenServers()
    links = set()
    for link, frame in read_frames(path):
        links.add(link)
        if link in LINKS and (segment := read_segment(link, frame)):
            capture.add(segment)
    if strange := ", ".join(map(str, sorted(links - LINKS))):
        fault = f"{path} has packets of link type {strange}, which cannot be read"
        if not links & LINKS:
            raise InputError(f"{fault}; capture on an Ethernet interface, or with tcpdump -i any")
        log.warning(f"{fault}; they were skipped")
    in_order = sorted(capture.servers, key=lambda address: (len(address), address))
    return [_server(address, capture.servers[address]) for address in in_order]


def _server(address: bytes, traffic: _Traffic) -> CapturedServer:
    """Clients offer different options, so the most telling answer counts; among equals, the most frequent."""
    signature = str(min((seen for seen, _ in traffic.signatures.most_common()), key=_doubt))
    verdict = judge_system(signature, traffic.software)
    return CapturedServer(
        str(ip_address(address)), sorted(traffic.ports), verdict, signature, traffic.signatures.total()
    )


def _doubt(signature: Signature) -> int:
    stack = read_stack(signature)
    return _BEST_FIRST.index(stack.confidence if stack else None)
