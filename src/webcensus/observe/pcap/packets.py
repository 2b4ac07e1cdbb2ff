"""From a captured frame down to its TCP segment. Frames may be short, since captures often keep only headers."""

from typing import NamedTuple

from webcensus.signature import Signature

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
    segment = _of_ipv4(packet) if version == 4 else _of_ipv6(packet) if version == 6 else None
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
    length, later_fragment = (packet[0] & 0x0F) * 4, int.from_bytes(packet[6:8]) & 0x1FFF
    if packet[9] != _TCP or later_fragment or length < 20:
        return None
    return Segment(packet[12:16], packet[16:20], packet[:length], packet[length:])


def _of_ipv6(packet: bytes) -> Segment | None:
    kind, at = packet[6], 40
    while kind in _IPV6_EXTENSIONS and at + 2 <= len(packet):
        kind, at = packet[at], at + 8 * (packet[at + 1] + 1)
    return Segment(packet[8:24], packet[24:40], packet[:40], packet[at:]) if kind == _TCP else None
