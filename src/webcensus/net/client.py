"""The polite client: every request passes the guard, waits its turn, and is made more slowly if it is refused."""

import asyncio
import contextlib
import math
import resource
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from email.utils import mktime_tz, parsedate_tz
from typing import Any, NamedTuple, TypeVar

import pycurl
import uvloop

from webcensus.net.addresses import outgoing_socket
from webcensus.net.dns import Resolver
from webcensus.net.dns_controls import Resolved
from webcensus.net.guard import Guard
from webcensus.net.handshakes import Handshakes
from webcensus.net.http import HttpConnection
from webcensus.net.link import Endpoint, Heartbeat, Uplink
from webcensus.net.messages import (
    ANY_LANGUAGE,
    MAX_BODY,
    MISSING,
    NAMED_LANGUAGE,
    Origin,
    Purpose,
    Reply,
    Request,
)
from webcensus.net.options import NetworkOptions, Scheme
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

SILENCE = "silence"  # no response, for whichever reason
_CUT_OFF = (Outcome.NO_RESPONSE, Outcome.TIMEOUT, Outcome.REFUSED, Outcome.CONNECT_TIMEOUT)
# Sizing has a budget of requests, and follows a crawl that has found the pace.
_ASKED_ONCE = (Purpose.QUERY, Purpose.SITEMAP, Purpose.SCRIPT, Purpose.CONTROL)
_MAY_WANT_LANGUAGE = (400, 406, 500)  # what applications answer that cannot read `Accept-Language: *`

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
        resolved: Resolved,
    ) -> None:
        self.options = options
        self.guard = Guard(options)
        self.resolver = Resolver(options.resolver, self.guard, resolved, sources=options.source_address)
        self.pacer = Pacer(
            options.per_ip_rate, connections_possible(options.concurrency), options.agreed_rates
        )
        self.uplink = Uplink(self._is_reachable, controls, options.seconds_to_wait)
        self.heartbeat = Heartbeat()
        self.handshakes = Handshakes(every=inspect)
        self.want_language: set[Origin] = set()  # those that answer only if a language is named
        self.idle: list[HttpConnection] = []
        self._budget = MemoryBudget()
        self._multi = multi

    def forbids(self, request: Request) -> Outcome | None:
        return self.guard.against_name(Origin.of(request.url).host) or self.guard.against_address(request.ip)

    async def _is_reachable(self, endpoint: Endpoint) -> bool:
        """On any web port: where one alone is closed to us, our link is up and the visits can go on."""
        ip, port = endpoint
        if self.guard.against_address(ip):
            return False
        if await self._takes_connection(ip, port):
            return True
        other = self.options.http_port if port == self.options.https_port else self.options.https_port
        return self.options.scheme is Scheme.AUTO and await self._takes_connection(ip, other)

    async def _takes_connection(self, ip: str, port: int) -> bool:
        """Open a connection and close it. A refusal is no good sign, as our own firewall can give it."""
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
    resolved: Resolved = (),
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


def refusal_in(request: Request, reply: Reply) -> str | None:
    """What in a reply may be a limiter's doing: its status, or its silence."""
    if not reply.answered:
        return SILENCE if reply.failure in _CUT_OFF else None
    status = reply.status or 200
    # Most sites lack a robots.txt or have a broken link. A crawl has controls of its own for those.
    is_usual = status in MISSING and request.purpose in (Purpose.ROBOTS, Purpose.CRAWL, Purpose.SCRIPT)
    return None if status < 400 or is_usual else str(status)


class Slowing(NamedTuple):
    """A refusal that went after a rest, and the interval that its address has had since."""

    request: Request
    refusal: str
    interval: float


class _Try(NamedTuple):
    reply: Reply
    again: bool = False  # whether to ask again soon
    address: PacedAddress | None = None  # None if nothing was sent
    interval: float = 0.0  # the address's at that time
    after_rest: bool = False


class Requester:
    """A run of requests that holds one connection at a time. End it with `hang_up`."""

    def __init__(
        self,
        client: Client,
        may_go_on: Callable[[str], None] = lambda _ip: None,
        *,
        connect_within: float = math.inf,
        refusal_in: Callable[[Request, Reply], str | None] = refusal_in,
    ) -> None:
        """`may_go_on` is called with the address after each wait, and can raise to withdraw the request."""
        self._may_go_on = may_go_on
        self._connect_within = connect_within
        self.sent: list[tuple[Request, Reply]] = []
        self.slowings: list[Slowing] = []
        self._refusal_in = refusal_in
        self._stayed: tuple[str, str] | None = None  # a host, and the refusal that it gives also after a rest
        self._client = client
        self._peer: tuple[Origin, str, bool] | None = None
        self._address: PacedAddress | None = None
        self._connection: HttpConnection | None = None
        self._refused: Request | None = None  # the last request whose response libcurl would not read
        self._other_version: set[Origin] = set()  # the origins that failed in the usual version of HTTP
        self._given_language: set[Origin] = set()  # those that were asked again with a language named

    async def get(
        self, request: Request, *, keep_open: bool = False, delay: float = 0.0, after_rest: bool = False
    ) -> Reply:
        """`keep_open` says that the same origin is likely to be asked next; `delay` is its Crawl-delay."""
        if refusal := self._client.forbids(request):
            return Reply(refusal)
        if delay > MAX_PAUSE:
            return Reply(Outcome.THROTTLED)
        origin = Origin.of(request.url)
        wait = delay and self._client.pacer.crawl_delay(origin.host, delay)
        if wait > _IDLE_LIMIT or self._peer != (origin, request.ip, request.verify):
            self.hang_up()
        if wait:
            await asyncio.sleep(wait)
        tried = await self._fair_try(request, keep_open, first=True, after_rest=after_rest)
        if tried.reply.status in _MAY_WANT_LANGUAGE and request.purpose not in _ASKED_ONCE:
            tried = await self._with_language(request, keep_open, tried, delay)
        reply = tried.reply
        for _ in range(TRIES - 1):
            if slower := await self._more_slowly(request, keep_open, tried, delay):
                tried = slower
            elif tried.again:
                await self._wait_out(request, delay)
                tried = await self._fair_try(request, keep_open)
            else:
                break
            if tried.reply.answered or not reply.answered:
                reply = _with_certificate(tried.reply, reply)
        return reply

    async def _wait_out(self, request: Request, delay: float) -> None:
        """A repeat keeps the Crawl-delay too."""
        if delay:
            self.hang_up()
            await asyncio.sleep(self._client.pacer.crawl_delay(Origin.of(request.url).host, delay))

    async def _with_language(self, request: Request, keep_open: bool, failed: _Try, delay: float) -> _Try:
        """Ask an origin once more with a language named, and keep to that if it helps."""
        origin, wanting = Origin.of(request.url), self._client.want_language
        if origin in self._given_language or origin in wanting:
            return failed
        self._given_language.add(origin)
        await self._wait_out(request, delay)
        wanting.add(origin)
        tried = failed
        try:
            tried = await self._fair_try(request, keep_open)
        finally:
            if not (helped := tried.reply.answered and tried.reply.status not in _MAY_WANT_LANGUAGE):
                wanting.discard(origin)
        return tried._replace(reply=_with_certificate(tried.reply, failed.reply)) if helped else failed

    async def _more_slowly(self, request: Request, keep_open: bool, tried: _Try, delay: float) -> _Try | None:
        """The last try of a refused request that was made again. None if our pace cannot be the cause."""
        later = None
        while refusal := self._refusal_to_test(request, tried):
            self.hang_up()
            await self._wait_out(request, delay)
            # A 429 or 503 asks for its repeat. Any other is a control.
            purpose = request.purpose if tried.again else Purpose.CONTROL
            address = self._address = await self._client.pacer.claim(request.ip)
            async with address.asking_again:
                if address.interval <= tried.interval:
                    if not address.is_worth_asking_again(refusal):
                        self.hang_up()
                        return later
                    later = await self._fair_try(request, keep_open, after_rest=True, purpose=purpose)
                    if later.reply.answered and self._refusal_in(request, later.reply) != refusal:
                        address.keep_slower(refusal)
                        self.slowings.append(Slowing(request, refusal, address.interval))
                    return later
            # Another request has slowed the pace meanwhile, which may be enough.
            later = tried = await self._fair_try(request, keep_open, purpose=purpose)
        return later

    def _refusal_to_test(self, request: Request, tried: _Try) -> str | None:
        refusal = self._refusal_in(request, tried.reply)
        if refusal is None or tried.address is None or request.purpose in _ASKED_ONCE:
            self._stayed = None
            return None
        if refusal == SILENCE:
            # A closed port is no limiter, and a stale connection or an unread response has its own repeat.
            port = Origin.of(request.url).port
            if tried.again or not (tried.address.has_answered and tried.address.has_accepted(port)):
                return None
        elif _retry_after(tried.reply) > MAX_PAUSE:
            return None
        given = Origin.of(request.url).host, refusal
        if tried.after_rest:
            self._stayed = given
        return None if given == self._stayed else refusal

    async def _fair_try(
        self,
        request: Request,
        keep_open: bool,
        *,
        first: bool = False,
        after_rest: bool = False,
        purpose: Purpose | None = None,
    ) -> _Try:
        """A try that failed through our own fault does not count. `purpose` is for the log."""
        logged = request._replace(purpose=purpose) if purpose else request
        for _ in range(_TRIES_AFTER_OWN_FAULT):
            if tried := await self._once(request, logged, keep_open, first=first, after_rest=after_rest):
                return tried
        return _Try(Reply(Outcome.LOCAL_FAULT))

    async def _once(
        self, request: Request, logged: Request, keep_open: bool, *, first: bool, after_rest: bool
    ) -> _Try | None:
        origin = Origin.of(request.url)
        pacer, uplink = self._client.pacer, self._client.uplink
        address = self._address = self._address or await pacer.claim(request.ip)
        self._peer = (origin, request.ip, request.verify)
        await uplink.wait_while_down()
        if first:
            self._may_go_on(request.ip)
        if not address.hopeless(origin.port):
            if self._connection:
                await pacer.turn(address)
            else:
                await (pacer.rested_turn(address) if after_rest else pacer.first_turn(address))
            self._connection = self._connection or self._client.connection()
            if first:
                self._may_go_on(request.ip)
        if (failure := address.hopeless(origin.port)) or self._connection is None:  # perhaps since we queued
            self.hang_up()
            return _Try(Reply(failure))
        began, interval, had_rested = time.monotonic(), address.interval, address.had_rested
        self._connection.ask_in(NAMED_LANGUAGE if origin in self._client.want_language else ANY_LANGUAGE)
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
        reply = reply._replace(seconds=max(0.0, reply.seconds - slept))
        reply = kept(request, reply.erased(self._client.guard.eraser))
        self.sent.append((logged, reply._replace(body=b"")))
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
        if status in (429, 503) and self._refusal_in(request, reply):
            wait = _retry_after(reply)
            is_short = wait <= MAX_PAUSE
            address.slow_down(wait if is_short else 0.0, strike=first or status == 429)
            # A 503 may concern one site, so its long Retry-After does not pause the address.
            if wait > 0 and (is_short or (status == 429 and address.speaks_for_all(origin.host))):
                pacer.note_pause(request.ip, wait)
            self.hang_up()
            return _Try(reply, is_short, address, interval, had_rested)
        if reply.answered:
            address.note_answer(None if request.purpose is Purpose.ROBOTS else origin.host)
        if not (keep_open and reply.complete):
            self.hang_up()
        return _Try(reply, again, address, interval, had_rested)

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


def _with_certificate(reply: Reply, earlier: Reply) -> Reply:
    return reply._replace(certificate=reply.certificate or earlier.certificate)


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
