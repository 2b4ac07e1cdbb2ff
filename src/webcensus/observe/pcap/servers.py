"""The servers in a packet capture, each with its operating system."""

import logging
from collections import Counter, OrderedDict, defaultdict
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple

from webcensus.errors import InputError
from webcensus.facts.software.read import Software, read_software
from webcensus.facts.system.fact import Confidence, SystemVerdict, judge_system, read_stack
from webcensus.observe.pcap.captures import read_frames
from webcensus.observe.pcap.packets import LINKS, Segment, read_segment
from webcensus.signature import NEGOTIATED, Signature, read_options

_log = logging.getLogger(__name__)

_FLAGS, _SYN, _SYN_ACK = 0x17, 0x02, 0x12  # of ACK, RST, SYN and FIN: ECN's flags may be set beside them
_OPEN_SYNS = 200_000  # a scan's SYNs are never answered, and the oldest are forgotten
_BEST_FIRST = (*Confidence, None)


class Server(NamedTuple):
    ip: str
    ports: list[int]
    verdict: SystemVerdict
    tcp_signature: str
    syn_acks: int


@dataclass(slots=True)
class _Heard:
    ports: set[int] = field(default_factory=set)
    signatures: Counter[Signature] = field(default_factory=Counter)
    software: Software | None = None


class _Listener:
    def __init__(self) -> None:
        self.servers: defaultdict[bytes, _Heard] = defaultdict(_Heard)
        self._offers: OrderedDict[bytes, str] = OrderedDict()

    def hear(self, segment: Segment) -> None:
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
            (heard := self.servers.get(source)) and not heard.software and segment.data.startswith(b"HTTP/1.")
        ):
            lines = segment.data.partition(b"\r\n\r\n")[0].decode("utf-8", "replace").split("\n")[1:]
            fields = (line.partition(":") for line in lines)
            heard.software = read_software((name, value.strip()) for name, _, value in fields)


def read_servers(path: Path) -> list[Server]:
    """Each address that sent a SYN-ACK, in order. Its first plain HTTP response gives its banner."""
    listener = _Listener()
    links = set()
    for link, frame in read_frames(path):
        links.add(link)
        if link in LINKS and (segment := read_segment(link, frame)):
            listener.hear(segment)
    if strange := ", ".join(map(str, sorted(links - LINKS))):
        fault = f"{path} has packets of link type {strange}, which cannot be read"
        if not links & LINKS:
            raise InputError(f"{fault}; capture on an Ethernet interface, or with tcpdump -i any")
        _log.warning("%s; they were skipped", fault)
    in_order = sorted(listener.servers, key=lambda address: (len(address), address))
    return [_server(address, listener.servers[address]) for address in in_order]


def _server(address: bytes, heard: _Heard) -> Server:
    """Clients offer different options, so the most telling answer counts; among equals, the most frequent."""
    signature = str(min((each for each, _ in heard.signatures.most_common()), key=_doubt))
    verdict = judge_system(signature, heard.software)
    return Server(str(ip_address(address)), sorted(heard.ports), verdict, signature, heard.signatures.total())


def _doubt(signature: Signature) -> int:
    stack = read_stack(signature)
    return _BEST_FIRST.index(stack.confidence if stack else None)
