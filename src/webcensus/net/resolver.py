"""One resolver, and whether a failure is its own or the name's.

After a failure it is asked for the controls. If they fail too, it is down: it gets nothing but controls until they
hold again, and after that it is asked more slowly. `RecursiveServer`, at the end, does that with the parts above it.
"""

import asyncio
import contextlib
import math
import re
import secrets
import socket
import struct
from collections import deque
from collections.abc import Callable, Coroutine, Sequence
from time import monotonic
from typing import Any, NamedTuple

import pycares
from pycares import errno as ares

from webcensus.errors import InputError
from webcensus.outcomes import RESOLVER_TROUBLE, Outcome

# After three answers c-ares replaces our time-out with five times their mean delay, but at least _FIRST_WAIT.
# It doubles that at each try, so _TRIES sets how long we wait in all: about 3 seconds with a near resolver.
_FIRST_WAIT, _TRIES = 0.25, 4
_CONTROLS_KEPT = 8
_TICK = 0.1
_ASLEEP = 0.6  # seconds between two ticks that show that this process did not run
_SERVER = re.compile(r"^(?:dns://)?\[?(.+?)\]?:(\d+)(%.+)?(?:\?.*)?$")

_FAILURES = {
    ares.ARES_ENOTFOUND: Outcome.NXDOMAIN,
    ares.ARES_EBADNAME: Outcome.NXDOMAIN,  # a redirect to a name that DNS cannot hold
    ares.ARES_ENODATA: Outcome.NO_ADDRESS,
    ares.ARES_ESERVFAIL: Outcome.DNS_SERVFAIL,
    ares.ARES_ETIMEOUT: Outcome.DNS_TIMEOUT,
    ares.ARES_ECONNREFUSED: Outcome.DNS_TIMEOUT,
}

QUERY_TYPE_DS = 43
_VALUES: dict[int, Callable[[Any], str]] = {
    pycares.QUERY_TYPE_A: lambda data: data.addr,
    pycares.QUERY_TYPE_AAAA: lambda data: data.addr,
    pycares.QUERY_TYPE_PTR: lambda data: data.dname.lower(),
    pycares.QUERY_TYPE_NS: lambda data: data.nsdname.lower(),
    pycares.QUERY_TYPE_MX: lambda data: f"{data.priority} {data.exchange.lower() or '.'}",
    pycares.QUERY_TYPE_TXT: lambda data: data.data.decode(errors="replace"),  # its strings come joined
}


class _WithDs(pycares.Channel):
    """c-ares asks for any type. pycares refuses those that it cannot parse, and leaves them out of an answer."""

    __qtypes__ = (*pycares.Channel.__qtypes__, QUERY_TYPE_DS)  # type: ignore[assignment]


class QueryResult(NamedTuple):
    failure: Outcome | None
    values: list[str]
    cnames: list[str]


def system_resolvers() -> list[str]:
    channel = pycares.Channel(sock_state_cb=lambda *_: None)  # without a callback it starts a thread
    try:
        return list(channel.servers)
    finally:
        channel.close()


class Channel:
    """Queries with c-ares. The event loop drives it, since a thread would have to hand each answer over."""

    def __init__(self, server: str) -> None:
        self._loop = asyncio.get_running_loop()
        self._sockets: set[int] = set()
        self._channel = _WithDs(
            # NOCHECKRESP reports SERVFAIL and does not ask again at once, which would add to the load.
            flags=pycares.ARES_FLAG_EDNS | pycares.ARES_FLAG_NOCHECKRESP | pycares.ARES_FLAG_STAYOPEN,
            servers=[server],
            timeout=_FIRST_WAIT,
            tries=_TRIES,
            socket_receive_buffer_size=2**21,
            sock_state_cb=self._watch,
        )
        [(ip, port, interface)] = _SERVER.findall(self._channel.servers[0])
        self.address: tuple[str, int] = ip + interface, int(port)
        self._ticked_at = monotonic()
        self._woke_at = -math.inf
        self._timer = self._loop.call_later(_TICK, self._tick)

    def close(self) -> None:
        self._timer.cancel()
        for fd in list(self._sockets):
            self._watch(fd, False, False)
        self._channel.close()

    def slept_since(self, moment: float) -> bool:
        """Whether this process was frozen for a while, as under swapping, so that a time-out shows nothing."""
        return self._woke_at > moment or monotonic() - self._ticked_at > _ASLEEP

    def query(self, host: str, kind: int) -> "asyncio.Future[QueryResult]":
        future: asyncio.Future[QueryResult] = self._loop.create_future()

        def done(result: Any, error: int | None) -> None:
            if future.done() or error == ares.ARES_ECANCELLED:
                return
            records = QueryResult(_FAILURES.get(error, Outcome.DNS_ERROR) if error else None, [], [])
            for record in result.answer if result else ():
                if record.type == pycares.QUERY_TYPE_CNAME:
                    records.cnames.append(record.data.cname.lower())
                elif record.type == kind:
                    records.values.append(_VALUES[kind](record.data))
            if kind == QUERY_TYPE_DS and not (error or records.cnames):  # an empty answer is an error
                records.values.append("present")
            future.set_result(records)

        try:
            self._channel.query(host, kind, callback=done)
        except pycares.AresError as error:
            done(None, error.args[0])
        return future

    def _watch(self, fd: int, readable: bool, writable: bool) -> None:
        if fd in self._sockets:
            self._sockets.remove(fd)
            self._loop.remove_reader(fd)
            self._loop.remove_writer(fd)
        if readable:
            self._sockets.add(fd)
            self._loop.add_reader(fd, self._channel.process_read_fd, fd)
        if writable:
            self._sockets.add(fd)
            self._loop.add_writer(fd, self._channel.process_write_fd, fd)

    def _tick(self) -> None:
        now = monotonic()
        if now - self._ticked_at > _ASLEEP:
            self._woke_at = now
        self._ticked_at = now
        self._channel.process_fd(pycares.ARES_SOCKET_BAD, pycares.ARES_SOCKET_BAD)  # runs its time-outs
        self._timer = self._loop.call_later(_TICK, self._tick)


def unheard_of(suffix: str) -> str:
    """A name that nobody has registered and no cache holds."""
    return f"{secrets.token_hex(10)}.{suffix}"


class ControlNames:
    """The names that a working resolver must answer for."""

    def __init__(self, resolved: str | None) -> None:
        self.resolved = deque([resolved] if resolved else [], _CONTROLS_KEPT)
        self.last_asked = "invalid"

    def names(self) -> tuple[str, str]:
        """A name that resolved before, and a new one under its top-level domain.

        A resolver that has lost its own link still has the first in its cache, and fails only for the second.
        Until a name has resolved, one under `invalid` is the first, since resolvers answer that by themselves.
        """
        if not self.resolved:
            return unheard_of("invalid"), unheard_of(self.last_asked.rpartition(".")[2])
        self.resolved.rotate()
        return self.resolved[0], unheard_of(self.resolved[0].rpartition(".")[2])


_SHARE = 0.7  # of the answers in its last good second
_LEAST_RATE, _LEAST_FIRST_RATE = 5.0, 50.0  # queries a second
_DOUBLED_AFTER, _FREE_AFTER = 3.0, 12.0  # seconds without trouble
_FIRST_DOUBLED_AFTER = 0.25
_CREDIT = 0.02  # seconds of unused turns that may be made up for, since timers are coarse


class Pace:
    """How fast one resolver is asked: with no limit until it has trouble, and then below what it last answered."""

    def __init__(self) -> None:
        self.waiting = 0
        self.last_turn = -math.inf
        self._answers: deque[float] = deque()  # their times, over the second that ends with the last one
        self._rate = math.inf
        self._slowed_at = -math.inf
        self._is_first = True
        self._queue = asyncio.Lock()

    @property
    def is_slowed(self) -> bool:
        return monotonic() - self._slowed_at < _FREE_AFTER

    def answered(self) -> None:
        now = monotonic()
        self._answers.append(now)
        while self._answers[0] < now - 1:
            self._answers.popleft()

    def slow_down(self) -> None:
        # The first trouble may be an outage at a quiet moment, which says nothing of the rate that it can bear.
        self._is_first = not self.is_slowed
        least = _LEAST_FIRST_RATE if self._is_first else _LEAST_RATE
        self._rate = max(least, _SHARE * len(self._answers))
        self._slowed_at = monotonic()

    async def turn(self) -> None:
        if not self.is_slowed:
            self.last_turn = monotonic()
            return
        self.waiting += 1
        try:
            async with self._queue:
                now = monotonic()
                self.last_turn = max(self.last_turn + 1 / self._rate_at(now), now - _CREDIT)
                if self.last_turn > now:
                    await asyncio.sleep(self.last_turn - now)
        finally:
            self.waiting -= 1

    def _rate_at(self, now: float) -> float:
        """After trouble that came back, it stays near the last good rate at first, and then rises ever faster."""
        since = min(now - self._slowed_at, _FREE_AFTER)
        doublings = since / _FIRST_DOUBLED_AFTER if self._is_first else (since / _DOUBLED_AFTER) ** 2
        return self._rate * math.exp2(doublings)


_RESEND_AFTER = 0.4  # seconds
_HEADER, _RECORD = struct.Struct("!6H"), struct.Struct("!HHIH")
_AUTHORITATIVE, _TRUNCATED, _RECURSION_DESIRED, _RECURSION_AVAILABLE = 0x0400, 0x0200, 0x0100, 0x0080
_NO_ERROR, _SERVFAIL, _NXDOMAIN = 0, 2, 3
_NS, _SOA = 2, 6


class Probed(NamedTuple):
    trouble: Outcome | None  # None for an answer, be it that the name does not exist
    has_records: bool = False
    refers: bool = False  # it leaves the rest of the look-up to us
    recurses: bool = False  # it says that it offers recursion
    resent: bool = False  # the first query was lost


async def probe(address: tuple[str, int], host: str, kind: int, sends: int) -> Probed:
    """One query on a socket of its own, for what c-ares hides.

    That answers a repeated query from its cache, so it cannot ask a control. It also shows neither the flags nor the
    authority section of an empty answer, and those are what tell a referral from "no such record" (RFC 2308, 2.2).
    """
    labels = b"".join(bytes([len(label)]) + label for label in host.encode().rstrip(b".").split(b"."))
    question = labels + struct.pack("!BHH", 0, kind, 1)
    first = secrets.randbelow(2**16 - sends)  # the first query's ID
    loop = asyncio.get_running_loop()
    try:
        [(family, *_, peer)] = socket.getaddrinfo(
            *address, type=socket.SOCK_DGRAM, flags=socket.AI_NUMERICHOST
        )
        with socket.socket(family, socket.SOCK_DGRAM) as sock:
            sock.setblocking(False)
            sock.connect(peer)
            for ident in range(first, first + sends):
                sock.send(_HEADER.pack(ident, _RECURSION_DESIRED, 1, 0, 0, 0) + question)
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_RESEND_AFTER):
                        packet = await loop.sock_recv(sock, 4096)
                    if first <= (answered := int.from_bytes(packet[:2])) <= ident:
                        return _read(packet, kind)._replace(resent=answered > first)
    except (struct.error, IndexError):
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
        return Probed(None, recurses=recurses)
    at = _HEADER.size
    kinds = []
    for _ in range(questions):
        at = _after_name(packet, at) + 4
    for _ in range(answers + authorities):
        at = _after_name(packet, at)
        its_kind, _, _, length = _RECORD.unpack_from(packet, at)
        kinds.append(its_kind)
        at += _RECORD.size + length
    if kind in kinds[:answers]:
        return Probed(None, has_records=True, recurses=recurses)
    # A server that does not recurse speaks for its own zones alone, and does not follow a CNAME out of them.
    unfinished = not recurses and (answers > 0 or not flags & _AUTHORITATIVE)
    refers = _SOA not in kinds and (_NS in kinds or unfinished)
    return Probed(Outcome.DNS_ERROR if refers else None, refers=refers, recurses=recurses)


def _after_name(packet: bytes, at: int) -> int:
    while 0 < packet[at] < 0xC0:
        at += 1 + packet[at]
    return at + (2 if packet[at] else 1)  # a pointer to an earlier name, or the root


_CHECK_EVERY = 0.01  # seconds; all failures since the last check share the next
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 0.5
_LONGEST_CHECK = 4.0  # seconds; beyond that this process was frozen
_LONE_FAILURE = 8.0  # seconds for which one control fails beside a good one before it is taken to be lame
_CONFIRMED_AT_ONCE = 64  # each takes a descriptor
SENDS, _FIRST_SENDS = 8, 3  # how often a probe is sent into silence, and how often at the start


class RecursiveServer:
    def __init__(self, name: str, controls: ControlNames) -> None:
        self.name = name
        self.pace = Pace()
        self.trouble: Outcome | None = None  # what the controls get, while it is down
        self.down_for = 0.0  # seconds
        self.has_answered = False
        self._channel = Channel(name)
        self._controls = controls
        self._recurses = self._answers_new_names = self._was_silent = False
        self._known_is_lame = self._new_is_lame = False  # a control that is lame is left out
        self._troubled_at = self._checked_at = -math.inf
        self._next_check: asyncio.Task[None] | None = None
        self._checking = asyncio.Lock()
        self._confirming = asyncio.Semaphore(_CONFIRMED_AT_ONCE)
        self._tasks: set[asyncio.Task[None]] = set()

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        self._channel.close()

    async def check_recursion(self, hosts: Sequence[str]) -> None:
        """A referral does not depend on the type of a query. One that shows is confirmed with the type that counts."""
        for kind in (pycares.QUERY_TYPE_SOA, pycares.QUERY_TYPE_A):
            replies = await asyncio.gather(*(self._probe(host, kind, _FIRST_SENDS) for host in hosts))
            referred = [host for host, reply in zip(hosts, replies, strict=True) if reply.refers]
            if not referred:
                return
        # A forwarder offers recursion even when all it does is hand on an authoritative server's referrals.
        if not self._recurses or (len(referred) > 1 and not any(reply.has_records for reply in replies)):
            raise self._refusal(referred[0])

    async def query(self, host: str, kind: int, *, confirm_empty: bool) -> QueryResult:
        """With `confirm_empty`, an answer without records is asked for again, to see that it is no referral."""
        records = await self._channel.query(host, kind)
        is_empty = not records.values and records.failure in (None, Outcome.NO_ADDRESS)
        if confirm_empty and is_empty and len({host, *records.cnames}) > len(records.cnames):
            async with self._confirming:
                reply = await self._probe(host, kind)
            if reply.refers and not self._recurses:
                raise self._refusal(host)
            if reply.trouble or reply.has_records:
                records = QueryResult(reply.trouble or Outcome.DNS_ERROR, [], [])
        if records.failure not in RESOLVER_TROUBLE:
            self.has_answered = True
            self.pace.answered()
        return records

    async def was_sound(self, since: float, failure: Outcome | None) -> bool:
        """Whether the failure of a query that was sent at `since` is the name's."""
        silent = failure is Outcome.DNS_TIMEOUT
        if silent and self._channel.slept_since(since):
            return False
        if self._troubled_at < since and not self.trouble:
            self._was_silent |= silent
            self._next_check = self._next_check or self._start(self._check())
            await asyncio.shield(self._next_check)
        return self._troubled_at < since and not self.trouble

    async def _check(self) -> None:
        async with self._checking:
            await asyncio.sleep(max(0, self._checked_at + _CHECK_EVERY - monotonic()))
            self._next_check = None
            was_silent, self._was_silent = self._was_silent, False
            if self.trouble:
                return
            began = self._checked_at = monotonic()
            known, new = await self._ask_controls()
            if trouble := self._trouble_in(known, new):
                self.trouble = trouble
                self.down_for = min(monotonic() - began, _LONGEST_CHECK)
                self._start(self._recover())
            elif was_silent and known.resent:  # it drops what is over its limit
                self._slow_down()

    async def _recover(self) -> None:
        pause = _FIRST_PAUSE
        while self.trouble:
            began = monotonic()
            await asyncio.sleep(pause)
            known, new = await self._ask_controls()
            self.down_for += min(monotonic() - began, _LONGEST_CHECK)
            fails_alone = self.down_for > _LONE_FAILURE and bool(known.trouble) != bool(new.trouble)
            self._known_is_lame = fails_alone and bool(known.trouble)
            self._new_is_lame = fails_alone and bool(new.trouble) and not self._answers_new_names
            self.trouble = self._trouble_in(known, new)
            pause = min(2 * pause, _LONGEST_PAUSE)
        self._slow_down()

    def _slow_down(self) -> None:
        self._troubled_at = monotonic()
        self.pace.slow_down()

    async def _ask_controls(self) -> tuple[Probed, Probed]:
        known, new = await asyncio.gather(*map(self._probe, self._controls.names()))
        self._answers_new_names |= not new.trouble
        return known, new

    def _trouble_in(self, known: Probed, new: Probed) -> Outcome | None:
        if known.trouble and not self._known_is_lame:
            return known.trouble
        return None if self._new_is_lame else new.trouble

    async def _probe(self, host: str, kind: int = pycares.QUERY_TYPE_A, sends: int | None = None) -> Probed:
        reply = await probe(self._channel.address, host, kind, sends or SENDS)
        self._recurses |= reply.recurses
        self.has_answered |= not reply.trouble
        return reply

    def _start(self, work: Coroutine[None, None, None]) -> "asyncio.Task[None]":
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def _refusal(self, host: str) -> InputError:
        return InputError(
            f"the resolver {self.name} does not recurse: for {host} it refers us to other servers, as an "
            "authoritative server does. Name a recursive one with --resolver"
        )
