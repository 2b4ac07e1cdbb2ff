"""The polite client: every request passes the guard, waits its turn and heeds 429 and 503."""

import asyncio
import contextlib
import math
import resource
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from email.utils import mktime_tz, parsedate_tz
from typing import Any, TypeVar

import pycurl
import uvloop

from webcensus.net.addresses import outgoing_socket
from webcensus.net.dns import Resolver
from webcensus.net.guard import Guard
from webcensus.net.handshakes import Handshakes
from webcensus.net.http import HttpConnection
from webcensus.net.link import Endpoint, Heartbeat, Uplink
from webcensus.net.messages import MAX_BODY, Origin, Purpose, Reply, Request
from webcensus.net.options import NetworkOptions
from webcensus.net.pacer import MAX_PAUSE, PacedAddress, Pacer
from webcensus.net.responses import MemoryBudget
from webcensus.net.robots import packed_rules
from webcensus.outcomes import PASSING, Outcome

# A request is tried again after a 429 or 503, a stale connection, or a response that libcurl refuses.
TRIES = 3
MAX_KEPT = 16 * 1024  # of a redirect's body, or a robots.txt
MAX_KEPT_OF_REFUSAL = 64 * 1024  # of a 429, a 503 or a robots.txt's 5xx, which is read for a bot wall
_TRIES_AFTER_OWN_FAULT = 8  # an outage, or a time-out that we slept through
_SPARE_DESCRIPTORS = 100
_DESCRIPTORS_EACH = 3  # our socket, libcurl's duplicate, and the file of a large body
_PROBE_TIMEOUT = 3.0
_IDLE_LIMIT = 2.0  # seconds for which we keep a server's connection open without using it

_Result = TypeVar("_Result")


def connections_possible(wanted: int) -> int:
    """Raise this process's descriptor limit for `wanted` connections, and say how many fit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = _DESCRIPTORS_EACH * wanted + _SPARE_DESCRIPTORS
    allowed = needed if hard == resource.RLIM_INFINITY else min(needed, hard)
    if soft != resource.RLIM_INFINITY and soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return max(1, (allowed - _SPARE_DESCRIPTORS) // _DESCRIPTORS_EACH)


class Client:
    """The resolver, pacer and connections that one process's requests share. Make it with `open_client`."""

    def __init__(
        self,
        options: NetworkOptions,
        multi: pycurl.AsyncCurlMulti,
        inspect: bool,
        controls: Iterable[Endpoint],
        resolved: str | None,
    ) -> None:
        self.options = options
        self.guard = Guard(options)
        self.resolver = Resolver(options.resolver, self.guard, resolved)
        self.pacer = Pacer(
            options.per_ip_rate, connections_possible(options.concurrency), options.agreed_rates
        )
        self.uplink = Uplink(self._takes_connection, controls, options.seconds_to_wait)
        self.heartbeat = Heartbeat()
        self.handshakes = Handshakes(every=inspect)
        self.idle: list[HttpConnection] = []
        self._budget = MemoryBudget()
        self._multi = multi

    def forbids(self, request: Request) -> Outcome | None:
        return self.guard.against_name(Origin.of(request.url).host) or self.guard.against_address(request.ip)

    async def _takes_connection(self, endpoint: Endpoint) -> bool:
        """Open a connection and close it. A refusal is no good sign, as our own firewall can give it."""
        ip, port = endpoint
        if self.guard.against_address(ip):
            return False
        began = time.monotonic()
        limit = min(_PROBE_TIMEOUT, self.options.timeout / 2)
        try:
            with outgoing_socket(ip, self.options.source_address) as probe:
                probe.setblocking(False)
                async with asyncio.timeout(limit):
                    await asyncio.get_running_loop().sock_connect(probe, (ip, port))
        except OSError:
            return self.heartbeat.slept_since(began) > limit / 2  # then the silence shows nothing
        return True

    def connection(self) -> HttpConnection:
        if self.idle:
            return self.idle.pop()
        return HttpConnection(self._multi, self.options, self.guard, self._budget, handshakes=self.handshakes)


@contextlib.asynccontextmanager
async def open_client(
    options: NetworkOptions,
    *,
    inspect: bool = False,
    controls: Iterable[Endpoint] = (),
    resolved: str | None = None,
) -> AsyncIterator[Client]:
    """Open a client. With `inspect` it keeps the signature of every connection, which is too costly for a survey.

    `controls` are servers, and `resolved` is a name, that answered earlier. If they stop answering too, the fault
    is on our side.
    """
    async with pycurl.AsyncCurlMulti() as multi:
        client = Client(options, multi, inspect, controls, resolved)
        try:
            yield client
        finally:
            client.resolver.close()
            client.heartbeat.close()
            for connection in client.idle:
                connection.close()
            client.handshakes.close()


class Requester:
    """A run of requests that holds one connection at a time. End it with `hang_up`."""

    def __init__(
        self,
        client: Client,
        may_go_on: Callable[[str], None] = lambda _ip: None,
        *,
        connect_within: float = math.inf,
    ) -> None:
        """`may_go_on` is called with the address after each wait, and can raise to withdraw the request."""
        self._may_go_on = may_go_on
        self._connect_within = connect_within
        self.sent: list[tuple[Request, Reply]] = []
        self._client = client
        self._peer: tuple[Origin, str, bool] | None = None
        self._address: PacedAddress | None = None
        self._connection: HttpConnection | None = None
        self._refused: Request | None = None  # the last request whose response libcurl would not read
        self._other_version: set[Origin] = set()  # the origins that failed in the usual version of HTTP

    async def get(self, request: Request, *, keep_open: bool = False, delay: float = 0.0) -> Reply:
        """`keep_open` says that the same origin is likely to be asked next; `delay` is its Crawl-delay."""
        if refusal := self._client.forbids(request):
            return Reply(refusal)
        origin = Origin.of(request.url)
        wait = delay and self._client.pacer.crawl_delay(origin.host, delay)
        if wait > _IDLE_LIMIT or self._peer != (origin, request.ip, request.verify):
            self.hang_up()
        if wait:
            await asyncio.sleep(wait)
        reply, again = await self._fair_try(request, origin, keep_open, first=True)
        for _ in range(TRIES - 1):
            if not again:
                break
            later, again = await self._fair_try(request, origin, keep_open, first=False)
            if later.answered or not reply.answered:
                reply = later._replace(certificate=later.certificate or reply.certificate)
        return reply

    async def _fair_try(
        self, request: Request, origin: Origin, keep_open: bool, *, first: bool
    ) -> tuple[Reply, bool]:
        """The reply, and whether to ask again soon. A try that failed through our own fault does not count."""
        for _ in range(_TRIES_AFTER_OWN_FAULT):
            if result := await self._once(request, origin, keep_open, first=first):
                return result
        return Reply(Outcome.LOCAL_FAULT), False

    async def _once(
        self, request: Request, origin: Origin, keep_open: bool, *, first: bool
    ) -> tuple[Reply, bool] | None:
        pacer, uplink = self._client.pacer, self._client.uplink
        address = self._address = self._address or await pacer.claim(request.ip)
        self._peer = (origin, request.ip, request.verify)
        await uplink.wait_while_down()
        if first:
            self._may_go_on(request.ip)
        if not address.hopeless(origin.port):
            await (pacer.turn(address) if self._connection else pacer.first_turn(address))
            self._connection = self._connection or self._client.connection()
            if first:
                self._may_go_on(request.ip)
        if (failure := address.hopeless(origin.port)) or self._connection is None:  # perhaps since we queued
            self.hang_up()
            return Reply(failure), False
        began = time.monotonic()
        if request is self._refused:
            reply = await self._connection.get_verbatim(request, on_send=address.mark)
            keep_open = False
        else:
            reply = await self._connection.get(
                request,
                keep_open=keep_open,
                on_send=address.mark,
                other_version=origin in self._other_version,
                connect_within=self._connect_within,
            )
        slept = self._client.heartbeat.slept_since(began)
        overslept = slept > self._client.options.timeout / 4 and _ran_out_of_time(reply)
        reply = kept(request, reply._replace(seconds=max(0.0, reply.seconds - slept)))
        self.sent.append((request, reply._replace(body=b"")))
        if overslept or await uplink.spoilt((request.ip, origin.port), reply):
            self.hang_up()
            return None
        address.learn(origin.port, reply.failure)
        again = self._connection.went_stale
        if self._connection.refused_response:
            self._refused = request
            again = True
        if self._connection.wants_other_version:
            self._other_version.add(origin)
            again = True
            keep_open = False
        status = reply.status
        if status in (429, 503):
            wait = _retry_after(reply)
            # A 429 is aimed at us. A 503 may concern one site, so its long Retry-After does not pause the address.
            asked = wait if status == 429 or wait <= MAX_PAUSE else 0.0
            address.slow_down(asked, strike=first or status == 429)
            if asked > 0:
                pacer.note_pause(request.ip, asked)
            self.hang_up()
            return reply, wait <= MAX_PAUSE
        if reply.answered:
            address.recover()
        if not (keep_open and reply.complete):
            self.hang_up()
        return reply, again

    def hang_up(self) -> None:
        if self._connection is not None:
            self._connection.hang_up()
            self._client.idle.append(self._connection)
        if self._address is not None:
            self._client.pacer.release(self._address, slot=self._connection is not None)
        self._peer = self._address = self._connection = None


def kept(request: Request, reply: Reply) -> Reply:
    """As much of a reply as a visit keeps while it waits for its next turn, since thousands may wait at once."""
    if len(reply.body) <= MAX_KEPT:
        return reply
    status = reply.status or 200
    is_robots = request.purpose is Purpose.ROBOTS
    if status in (429, 503) or (is_robots and status >= 500):
        return _cut(reply, MAX_KEPT_OF_REFUSAL)
    if is_robots and status < 300:
        return _cut(reply, MAX_KEPT)._replace(rules=packed_rules(reply))
    return _cut(reply, MAX_KEPT) if is_robots or reply.location else reply


def _cut(reply: Reply, most: int) -> Reply:
    return reply._replace(body=reply.body[:most], complete=False) if len(reply.body) > most else reply


def _ran_out_of_time(reply: Reply) -> bool:
    """Whether our time limit, or the server's, can have ended the request."""
    if reply.answered:
        return reply.status == 408 or not (reply.complete or len(reply.body) >= MAX_BODY)
    return reply.failure in PASSING or reply.failure is Outcome.TLS_FAILED


def _retry_after(reply: Reply) -> float:
    value = reply.header("retry-after") or ""
    try:
        if date := parsedate_tz(value):  # one that names no zone, as asctime's, is in GMT
            return mktime_tz(date) - time.time()
        return float(value) if value.isdecimal() else 0.0
    except (ValueError, OverflowError):
        return 0.0


def complete(work: Coroutine[Any, Any, _Result]) -> _Result:
    """Run a coroutine to its end. If an event loop is running already, as in a notebook, use another thread."""
    if not _in_event_loop():
        return uvloop.run(work)
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(lambda: uvloop.run(work)).result()


def _in_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
