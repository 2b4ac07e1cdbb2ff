"""One resolver, and whether what it says is its own doing or the name's.

Queries leave in batches, each with a control right behind it, and an answer counts once that control has held. A
failure gets a pair of controls afterwards. If controls fail, the resolver is down: it gets nothing but controls until
they hold again, and is then asked more slowly. `RecursiveServer`, at the end, does that with the parts above it.
"""

import asyncio
import contextlib
import ipaddress
import math
import re
from collections import deque
from collections.abc import Callable, Coroutine, Sequence
from time import monotonic
from typing import Any, NamedTuple

import pycares
from pycares import errno as ares

from webcensus.errors import InputError
from webcensus.net.dns_controls import Control, ControlNames, Probed, probe, unheard_of
from webcensus.outcomes import RESOLVER_TROUBLE, Outcome

# After three answers c-ares replaces our time-out with five times their mean delay, but at least _FIRST_WAIT.
# It doubles that at each try, so _TRIES sets how long we wait in all: about 3 seconds with a near resolver.
_FIRST_WAIT, _TRIES = 0.25, 4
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
    garbled: bool = False  # some answer on its socket could not be read


def system_resolvers() -> list[str]:
    channel = pycares.Channel(sock_state_cb=lambda *_: None)  # without a callback it starts a thread
    try:
        return list(channel.servers)
    finally:
        channel.close()


def _source_for(ip: str, sources: Sequence[str]) -> str | None:
    """A resolver on loopback mostly serves loopback alone, and a packet from loopback cannot leave the machine."""
    server = ipaddress.ip_address(ip)
    for source in map(ipaddress.ip_address, sources):
        if (source.version, source.is_loopback) == (server.version, server.is_loopback):
            return str(source)
    return None


class Channel:
    """Queries with c-ares. The event loop drives it, since a thread would have to hand each answer over."""

    def __init__(self, server: str, sources: Sequence[str] = ()) -> None:
        self._loop = asyncio.get_running_loop()
        self.tried_tcp = False  # as far as c-ares shows: it had a second socket, or a connection was refused
        self._sockets: set[int] = set()
        self._pending: set[asyncio.Future[QueryResult]] = set()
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
        self.source = _source_for(ip, sources)
        if self.source:
            self._channel.set_local_ip(self.source)  # type: ignore[no-untyped-call]
        self._ticked_at = monotonic()
        self._woke_at = -math.inf
        self._timer = self._loop.call_later(_TICK, self._tick)

    def close(self) -> None:
        self._timer.cancel()
        for future in list(self._pending):
            if not future.done():
                future.set_result(QueryResult(Outcome.DNS_ERROR, [], []))
        for fd in list(self._sockets):
            self._watch(fd, False, False)
        self._channel.close()

    def slept_since(self, moment: float) -> bool:
        """Whether this process was frozen for a while, as under swapping, so that a time-out shows nothing."""
        return self._woke_at > moment or monotonic() - self._ticked_at > _ASLEEP

    def query(self, host: str, kind: int) -> "asyncio.Future[QueryResult]":
        future: asyncio.Future[QueryResult] = self._loop.create_future()
        self._pending.add(future)

        def done(result: Any, error: int | None) -> None:
            self._pending.discard(future)
            if future.done() or error == ares.ARES_ECANCELLED:
                return
            self.tried_tcp |= error == ares.ARES_ECONNREFUSED
            failure = _FAILURES.get(error, Outcome.DNS_ERROR) if error else None
            records = QueryResult(failure, [], [], garbled=error == ares.ARES_EBADRESP)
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
        self.tried_tcp |= len(self._sockets) > 1

    def _tick(self) -> None:
        now = monotonic()
        if now - self._ticked_at > _ASLEEP:
            self._woke_at = now
        self._ticked_at = now
        self._channel.process_fd(pycares.ARES_SOCKET_BAD, pycares.ARES_SOCKET_BAD)  # runs its time-outs
        self._timer = self._loop.call_later(_TICK, self._tick)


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


_CHECK_EVERY = 0.01  # seconds; all failures since the last check share the next
_BATCH_EVERY, _SLOWED_BATCH_EVERY = 0.01, 0.05  # seconds
_BATCH_SIZE = 64  # a larger burst overflows a resolver's socket
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 0.5
_LONGEST_CHECK = 4.0  # seconds; beyond that this process was frozen
_LONE_FAILURE = 8.0  # seconds for which one control fails beside a good one before it is taken to be lame
_CONFIRMED_AT_ONCE = 64  # each takes a descriptor
SENDS = 8  # how often a probe is sent into silence
_FEW_SENDS = 3  # where silence decides nothing
LIES = Outcome.NXDOMAIN  # the trouble of a resolver that denies a control, or gives it a false address


class _Batch:
    """Queries that share a control. As it follows them at once, it meets the spell or the rate limit that they met."""

    def __init__(self) -> None:
        self.size = 0
        self.leaves, self.checked = asyncio.Event(), asyncio.Event()


class RecursiveServer:
    def __init__(self, name: str, controls: ControlNames, sources: Sequence[str]) -> None:
        self.name = name
        self.pace = Pace()
        self.trouble: Outcome | None = None  # what the controls get, while it is down
        self.down_for = 0.0  # seconds
        self.has_answered = False
        self._sources = sources
        self._channel = Channel(name, sources)
        self._batch: _Batch | None = None
        self._caught_by: Control | None = None  # the control whose answer had changed, while it is down
        self._controls = controls
        self._recurses = self._answers_new_names = self._was_silent = False
        self._known_is_lame = self._new_is_lame = False  # a control that is lame is left out
        self._troubled_at = self._checked_at = self._left_at = -math.inf
        self._next_check: asyncio.Task[None] | None = None
        self._checking = asyncio.Lock()
        self._confirming = asyncio.Semaphore(_CONFIRMED_AT_ONCE)
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def lacks_a_control(self) -> bool:
        """Whether it answers no new name, so that it may have had no link of its own from the start."""
        return self._new_is_lame

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        self._channel.close()

    async def check_recursion(self, hosts: Sequence[str]) -> None:
        """A referral does not depend on the type of a query. One that shows is confirmed with the type that counts."""
        for kind in (pycares.QUERY_TYPE_SOA, pycares.QUERY_TYPE_A):
            replies = await asyncio.gather(*(self._probe(host, kind, _FEW_SENDS) for host in hosts))
            referred = [host for host, reply in zip(hosts, replies, strict=True) if reply.refers]
            if not referred:
                return
        # A forwarder offers recursion even when all it does is hand on an authoritative server's referrals.
        if not self._recurses or (len(referred) > 1 and not any(reply.has_records for reply in replies)):
            raise self._refusal(referred[0])

    async def ask_panel(self) -> dict[Control, Probed] | None:
        """Ask all the controls. It gives their replies if those show a truthful resolver."""
        panel = self._controls.panel()
        *replies, made_up = await asyncio.gather(
            *(self._probe(control.name, control.kind, _FEW_SENDS) for control in panel),
            self._probe(unheard_of("invalid"), sends=_FEW_SENDS),
        )
        by_control = dict(zip(panel, replies, strict=True))
        return by_control if self._controls.weigh(by_control, made_up) else None

    async def query(self, host: str, kind: int, *, confirm_empty: bool) -> QueryResult | None:
        """None for an answer that cannot be trusted.

        With `confirm_empty`, an answer without records is asked for again, to see that it is no referral.
        """
        batch = self._join_batch()
        await batch.leaves.wait()
        channel, sent = self._channel, monotonic()
        records = await channel.query(host, kind)
        if channel is self._channel:
            records = await self._without_others_trouble(host, kind, records)
        if records.failure in RESOLVER_TROUBLE:
            return records if channel is self._channel else None
        if monotonic() - sent > _FIRST_WAIT:  # it may have been sent again, long after its control
            batch = self._join_batch()
        await batch.checked.wait()
        if self._caught_by or channel is not self._channel:
            return None
        # Near a limit the control can get through by luck, so every denial is then confirmed.
        is_empty = not records.values and len({host, *records.cnames}) > len(records.cnames)
        if is_empty and (self.pace.is_slowed or (confirm_empty and records.failure is not Outcome.NXDOMAIN)):
            async with self._confirming:
                reply = await self._probe(host, kind)
            if reply.refers and not self._recurses:
                raise self._refusal(host)
            if reply.trouble or reply.has_records:
                return QueryResult(reply.trouble or Outcome.DNS_ERROR, [], [])
        self.has_answered = True
        self.pace.answered()
        return records

    async def _without_others_trouble(self, host: str, kind: int, records: QueryResult) -> QueryResult:
        """Ask again on sockets of its own where the failure may be another name's.

        After an answer that it cannot read, c-ares closes the socket and charges every query on it. So does a TCP
        connection that breaks or hangs, and that all truncated answers share.
        """
        if records.failure is Outcome.DNS_TIMEOUT and self._channel.tried_tcp:
            async with self._confirming:
                if not (await self._probe(host, kind, sends=1)).truncated:
                    return records
        elif not records.garbled:
            return records
        async with self._confirming:
            with contextlib.closing(Channel(self.name, self._sources)) as alone:
                records = await alone.query(host, kind)
        # The domain's servers did answer, so this is not the silence of a lame one.
        return QueryResult(Outcome.DNS_ERROR, [], []) if records.failure is Outcome.DNS_TIMEOUT else records

    def _join_batch(self) -> _Batch:
        batch = self._batch
        if batch is None or batch.leaves.is_set():
            batch = self._batch = _Batch()
            self._start(self._send_off(batch))
        batch.size += 1
        if batch.size >= _BATCH_SIZE:
            batch.leaves.set()
        return batch

    async def _send_off(self, batch: _Batch) -> None:
        due = self._left_at + (_SLOWED_BATCH_EVERY if self.pace.is_slowed else _BATCH_EVERY)
        asyncio.get_running_loop().call_later(max(0, due - monotonic()), batch.leaves.set)
        await batch.leaves.wait()
        self._left_at = monotonic()
        await asyncio.sleep(0)  # its queries go first
        channel = self._channel
        if control := self._controls.in_turn():
            reply = await self._probe(control.name, control.kind, _FEW_SENDS)
            # SERVFAIL and silence say nothing against the answers that did come.
            if not reply.trouble and not control.holds(reply) and channel is self._channel:
                self._caught_by = control
                self._controls.broken += 1
                self._go_down(LIES, self._left_at)
        batch.checked.set()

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
                self._go_down(trouble, began)
            elif was_silent and known.resent:  # it drops what is over its limit
                self._slow_down()

    def _go_down(self, trouble: Outcome, since: float) -> None:
        if not self.trouble:
            self.trouble = trouble
            self.down_for = min(monotonic() - since, _LONGEST_CHECK)
            self._start(self._recover())

    async def _recover(self) -> None:
        pause = _FIRST_PAUSE
        replies: dict[Control, Probed] | None = None
        while self.trouble:
            began = monotonic()
            await asyncio.sleep(pause)
            if self._caught_by:
                replies = await self.ask_panel()
                self.trouble = None if replies else LIES
            else:
                self.trouble = self._trouble_left(*await self._ask_controls())
            self.down_for += min(monotonic() - began, _LONGEST_CHECK)
            pause = min(2 * pause, _LONGEST_PAUSE)
        control, self._caught_by = self._caught_by, None
        if control:
            self._channel.close()  # its cache has the false answers
            self._channel = Channel(self.name, self._sources)
        # A control that is still not as it was has expired or moved, and the resolver was never at fault.
        if not (control and replies and control in replies and not control.holds(replies[control])):
            self._slow_down()

    def _trouble_left(self, known: Probed, new: Probed) -> Outcome | None:
        fails_alone = self.down_for >= _LONE_FAILURE and bool(known.trouble) != bool(new.trouble)
        self._known_is_lame = fails_alone and bool(known.trouble)
        self._new_is_lame = fails_alone and bool(new.trouble) and not self._answers_new_names
        return self._trouble_in(known, new)

    def _slow_down(self) -> None:
        self._troubled_at = monotonic()
        self.pace.slow_down()

    async def _ask_controls(self) -> tuple[Probed, Probed]:
        known, new = await asyncio.gather(*map(self._probe, self._controls.for_a_failure()))
        self._answers_new_names |= not new.trouble
        return known, new

    def _trouble_in(self, known: Probed, new: Probed) -> Outcome | None:
        if known.trouble and not self._known_is_lame:
            return known.trouble
        return None if self._new_is_lame else new.trouble

    async def _probe(self, host: str, kind: int = pycares.QUERY_TYPE_A, sends: int | None = None) -> Probed:
        channel = self._channel
        reply = await probe(channel.address, channel.source, host, kind, min(sends or SENDS, SENDS))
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
