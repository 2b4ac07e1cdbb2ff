"""The names that a working resolver must answer for, and what its answers to them show."""

import asyncio
import contextlib
import secrets
import socket
import struct
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import pycares

from webcensus.net.guard import Guard
from webcensus.outcomes import Outcome

# One DNS query on a socket of its own, for what c-ares hides.
# That answers a repeated query from its cache, so it cannot ask a control. It also shows neither the flags nor the
# authority section of an empty answer, and those are what tell a referral from "no such record" (RFC 2308, 2.2).

_RESEND_AFTER = 0.4  # seconds
_HEADER, _RECORD = struct.Struct("!6H"), struct.Struct("!HHIH")
_AUTHORITATIVE, _TRUNCATED, _RECURSION_DESIRED, _RECURSION_AVAILABLE = 0x0400, 0x0200, 0x0100, 0x0080
_NO_ERROR, _SERVFAIL, _NXDOMAIN = 0, 2, 3
_NS, _SOA = 2, 6
_FAMILIES = {(1, 4): socket.AF_INET, (28, 16): socket.AF_INET6}  # by a record's type and length


class Probed(NamedTuple):
    trouble: Outcome | None  # None for an answer, be it that the name does not exist
    has_records: bool = False
    refers: bool = False  # it leaves the rest of the look-up to us
    recurses: bool = False  # it says that it offers recursion
    resent: bool = False  # the first query was lost
    truncated: bool = False
    addresses: frozenset[str] = frozenset()


async def probe(address: tuple[str, int], source: str | None, host: str, kind: int, sends: int) -> Probed:
    """An empty `host` is the root."""
    labels = b"".join(bytes([len(label)]) + label for label in host.encode().split(b".") if label)
    question = labels + struct.pack("!BHH", 0, kind, 1)
    first = secrets.randbelow(2**16 - sends)  # the first query's ID
    loop = asyncio.get_running_loop()
    try:
        [(family, *_, peer)] = socket.getaddrinfo(
            *address, type=socket.SOCK_DGRAM, flags=socket.AI_NUMERICHOST
        )
        with socket.socket(family, socket.SOCK_DGRAM) as sock:
            sock.setblocking(False)
            if source:
                sock.bind((source, 0))
            sock.connect(peer)
            for ident in range(first, first + sends):
                sock.send(_HEADER.pack(ident, _RECURSION_DESIRED, 1, 0, 0, 0) + question)
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_RESEND_AFTER):
                        packet = await loop.sock_recv(sock, 4096)
                    if first <= (answered := int.from_bytes(packet[:2])) <= ident:
                        return _read(packet, kind)._replace(resent=answered > first)
    except (struct.error, IndexError, ValueError):
        return Probed(Outcome.DNS_ERROR)
    except OSError:  # as when nothing listens on the port
        pass
    return Probed(Outcome.DNS_TIMEOUT)


def _read(packet: bytes, kind: int) -> Probed:
    _, flags, questions, answers, authorities, _ = _HEADER.unpack_from(packet)
    rcode = flags & 15
    recurses = bool(flags & _RECURSION_AVAILABLE)
    if rcode not in (_NO_ERROR, _NXDOMAIN):
        return Probed(Outcome.DNS_SERVFAIL if rcode == _SERVFAIL else Outcome.DNS_ERROR, recurses=recurses)
    if rcode == _NXDOMAIN or flags & _TRUNCATED:
        return Probed(None, recurses=recurses, truncated=rcode != _NXDOMAIN)
    at = _HEADER.size
    kinds = []
    addresses = set()
    for _ in range(questions):
        at = _after_name(packet, at) + 4
    for number in range(answers + authorities):
        at = _after_name(packet, at)
        its_kind, _, _, length = _RECORD.unpack_from(packet, at)
        kinds.append(its_kind)
        at += _RECORD.size + length
        if number < answers and (family := _FAMILIES.get((its_kind, length))):
            addresses.add(socket.inet_ntop(family, packet[at - length : at]))
    if kind in kinds[:answers]:
        return Probed(None, has_records=True, recurses=recurses, addresses=frozenset(addresses))
    # A server that does not recurse speaks for its own zones alone, and does not follow a CNAME out of them.
    unfinished = not recurses and (answers > 0 or not flags & _AUTHORITATIVE)
    refers = _SOA not in kinds and (_NS in kinds or unfinished)
    return Probed(Outcome.DNS_ERROR if refers else None, refers=refers, recurses=recurses)


def _after_name(packet: bytes, at: int) -> int:
    while 0 < packet[at] < 0xC0:
        at += 1 + packet[at]
    return at + (2 if packet[at] else 1)  # a pointer to an earlier name, or the root


# The control names.

CONTROLS_KEPT = 8
_ENOUGH = 4  # names, which do not all expire at once

Resolved = Sequence[tuple[str, Sequence[str]]]
"""Some names that a survey has resolved, each with its addresses in order."""


def unheard_of(suffix: str) -> str:
    """A name that nobody has registered and no cache holds."""
    return f"{secrets.token_hex(10)}.{suffix}"


def _top_level(name: str) -> str:
    return name.rstrip(".").rpartition(".")[2]


class Control(NamedTuple):
    """A name with the addresses that it had, or a zone, which has an SOA record."""

    name: str
    kind: int = pycares.QUERY_TYPE_SOA
    addresses: frozenset[str] = frozenset()

    def holds(self, reply: Probed) -> bool:
        if self.addresses:
            return reply.truncated or not self.addresses.isdisjoint(reply.addresses)
        return reply.has_records


class ControlNames:
    """Names stay for as long as they hold, so those whose addresses rotate are soon weeded out."""

    def __init__(self, resolved: Resolved, guard: Guard) -> None:
        self.last_asked = "invalid"
        self.found_any = False
        self.broken = 0  # how often one was answered otherwise than before
        self.false_addresses: set[str] = set()  # those that a name under `invalid` got
        self._guard = guard
        self._known: deque[Control] = deque()
        self._zone: Control | None = None  # serves until a name has resolved
        for name, addresses in resolved:
            self.add(name, addresses)

    def add(self, name: str, addresses: Sequence[str]) -> None:
        if len(self._known) >= CONTROLS_KEPT or not self.false_addresses.isdisjoint(addresses):
            return
        if all(name != control.name for control in self._known):
            kind = pycares.QUERY_TYPE_AAAA if ":" in addresses[0] else pycares.QUERY_TYPE_A
            self._known.append(Control(name, kind, frozenset(addresses)))
            self.found_any = True

    def in_turn(self) -> Control | None:
        while self._known and self._guard.against_name(self._known[-1].name):
            self._known.pop()
        self._known.rotate()
        return self._known[0] if self._known else self._zone

    def for_a_failure(self) -> tuple[str, str]:
        """A name that resolved before, and a new one under its top-level domain.

        A resolver that has lost its own link still has the first in its cache, and fails only for the second.
        Until a name has resolved, one under `invalid` is the first, since resolvers answer that by themselves.
        """
        control = self.in_turn()
        if control is None or not control.addresses:
            return unheard_of("invalid"), unheard_of(_top_level(self.last_asked))
        return control.name, unheard_of(_top_level(control.name))

    def panel(self) -> list[Control]:
        """All the names. Where they are few, also the root and a top-level domain: a test zone's server has no root."""
        known = [control for control in self._known if not self._guard.against_name(control.name)]
        zones = [] if len(known) >= _ENOUGH else ["", _top_level(self.last_asked)]
        return [*known, *map(Control, zones)]

    def weigh(self, replies: Mapping[Control, Probed], made_up: Probed) -> bool:
        """Whether the panel's replies show a truthful resolver. If so, the names that have changed are dropped."""
        self.false_addresses |= made_up.addresses
        # A resolver that has an address for all names may still hand on a query for a zone.
        held = [
            control
            for control, reply in replies.items()
            if control.holds(reply) and (control.addresses or not made_up.addresses)
        ]
        if not held and (made_up.trouble or not self._has_any_moved(replies.items())):
            return False
        self.found_any = True
        self._zone = next((control for control in held if not control.addresses), self._zone)
        self._known = deque(control for control in self._known if control in held)
        return True

    def _has_any_moved(self, replies: Iterable[tuple[Control, Probed]]) -> bool:
        """Names that shared an address can move together. Names that did not, do not move to the same one."""
        origins: dict[frozenset[str], set[frozenset[str]]] = {}
        for control, reply in replies:
            if reply.addresses and self.false_addresses.isdisjoint(reply.addresses):
                origins.setdefault(reply.addresses, set()).add(control.addresses)
        return any(len(former) == 1 for former in origins.values())
