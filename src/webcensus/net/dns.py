"""DNS look-ups with c-ares. The event loop drives it, since a thread would have to hand each answer over."""

import asyncio
import ipaddress
import re
import secrets
from time import monotonic
from typing import Any, NamedTuple

import pycares
from pycares import errno as ares

from webcensus.errors import RunError
from webcensus.net.addresses import in_order
from webcensus.net.guard import Guard
from webcensus.net.messages import Answer
from webcensus.outcomes import Outcome

MAX_CNAMES = 16
OUTAGE_LIMIT = 90.0  # seconds that we wait for a resolver that has answered before
FIRST_CONTACT_LIMIT = 8.0  # and for one that never has
SPIKE = 100  # SERVFAILs in a row that make us doubt the resolver's own link
# After three answers c-ares replaces our time-out with five times their mean delay, but at least _FIRST_WAIT.
# It doubles that at each try, so _TRIES sets how long we wait in all: about 3 seconds with a near resolver.
_FIRST_WAIT, _TRIES = 0.25, 4
_TICK = 0.1
_HOST_NAME = re.compile(r"([a-z0-9-]+\.)+[a-z][a-z0-9-]*")

_FAILURES = {
    ares.ARES_ENOTFOUND: Outcome.NXDOMAIN,
    ares.ARES_EBADNAME: Outcome.NXDOMAIN,  # a redirect to a name that DNS cannot hold
    ares.ARES_ENODATA: Outcome.NO_ADDRESS,
    ares.ARES_ESERVFAIL: Outcome.DNS_SERVFAIL,
    ares.ARES_ETIMEOUT: Outcome.DNS_TIMEOUT,
    ares.ARES_ECONNREFUSED: Outcome.DNS_TIMEOUT,
}


class _Records(NamedTuple):
    failure: Outcome | None
    values: list[str]
    cnames: list[str]


class Resolver:
    """Make one for each shard and then close it: c-ares caches every answer, with no limit on their number."""

    def __init__(self, servers: tuple[str, ...], guard: Guard, answered: str | None = None) -> None:
        """`answered` is a name that the survey has resolved, which shows that the servers can work."""
        self._guard = guard
        self._servers = ", ".join(servers) or "the system's"
        self._loop = asyncio.get_running_loop()
        self._sockets: set[int] = set()
        self._channel = pycares.Channel(
            # NOCHECKRESP reports SERVFAIL and does not ask again at once, which would add to the load.
            flags=pycares.ARES_FLAG_EDNS | pycares.ARES_FLAG_NOCHECKRESP | pycares.ARES_FLAG_STAYOPEN,
            servers=servers,
            rotate=True,
            timeout=_FIRST_WAIT,
            tries=_TRIES,
            socket_receive_buffer_size=2**21,
            sock_state_cb=self._watch,
        )
        self._heard_at: float | None = None
        self._answered = answered  # the last name that had records
        self._servfails = 0
        self._checking = asyncio.Lock()
        self._outages = 0
        self._timer = self._loop.call_later(_TICK, self._tick)

    def close(self) -> None:
        self._timer.cancel()
        for fd in list(self._sockets):
            self._watch(fd, False, False)
        self._channel.close()

    async def look_up(self, host: str) -> Answer:
        if self._guard.against_name(host):
            return Answer(Outcome.EXCLUDED)
        v4 = await self._ask(host, pycares.QUERY_TYPE_A)
        if v4.failure not in (None, Outcome.NO_ADDRESS):
            return await self._explain(host, v4.failure)
        v6 = await self._ask(host, pycares.QUERY_TYPE_AAAA)
        cnames = tuple(v4.cnames or v6.cnames)
        if any(map(self._guard.against_name, cnames)):
            return Answer(Outcome.EXCLUDED, (), cnames)
        if v4.values or v6.values:
            return Answer(Outcome.OK, in_order(v4.values + v6.values), cnames)
        if len({host, *cnames}) <= len(cnames):
            return Answer(Outcome.CNAME_LOOP, (), cnames)
        return Answer(v6.failure or Outcome.NO_ADDRESS, (), cnames)

    async def name_of(self, ip: str) -> str | None:
        """The host name in an address's PTR record."""
        names = (await self._ask(ipaddress.ip_address(ip).reverse_pointer, pycares.QUERY_TYPE_PTR)).values
        return min((name for name in names if _HOST_NAME.fullmatch(name)), default=None)

    async def _explain(self, host: str, failure: Outcome) -> Answer:
        """Resolvers report a dangling CNAME as NXDOMAIN and a loop as SERVFAIL: walk the chain to tell."""
        chain = [host]
        while failure in (Outcome.NXDOMAIN, Outcome.DNS_SERVFAIL) and len(chain) <= MAX_CNAMES:
            targets = (await self._ask(chain[-1], pycares.QUERY_TYPE_CNAME)).cnames
            if not targets:
                break
            if targets[0] in chain:
                failure = Outcome.CNAME_LOOP
            chain.append(targets[0])
        if failure is Outcome.NXDOMAIN and len(chain) > 1:
            failure = Outcome.DANGLING_CNAME
        return Answer(failure, (), tuple(chain[1:]))

    async def _ask(self, host: str, kind: int) -> _Records:
        """One query, asked again if it was lost because the resolver was away."""
        while True:
            outages = self._outages
            records = await self._query(host, kind)
            if not self._is_in_doubt(records.failure):
                return records
            await self._wait_for_resolver()
            if outages == self._outages:
                return records

    def _is_in_doubt(self, failure: Outcome | None) -> bool:
        """Whether the resolver may be at fault. One that has lost its own link still answers, with SERVFAIL."""
        if failure is Outcome.DNS_SERVFAIL:
            return self._servfails >= SPIKE and self._answered is not None
        return failure is Outcome.DNS_TIMEOUT

    async def _probe(self) -> Outcome | None:
        """Ask for a name that no cache holds. Resolvers answer for `invalid` without asking anyone."""
        suffix = (self._answered or "invalid").rpartition(".")[2]
        return (await self._query(f"{secrets.token_hex(8)}.{suffix}", pycares.QUERY_TYPE_A)).failure

    async def _wait_for_resolver(self) -> None:
        async with self._checking:
            began = monotonic()
            heard_lately = self._heard_at is not None and began - self._heard_at < 1
            if heard_lately and not self._is_in_doubt(Outcome.DNS_SERVFAIL):
                return
            limit = OUTAGE_LIMIT if self._heard_at or self._answered else FIRST_CONTACT_LIMIT
            while self._is_in_doubt(await self._probe()):
                if monotonic() - began > limit:
                    raise RunError(
                        f"the resolver ({self._servers}) does not answer: mend it or name another with "
                        "--resolver, then run the same command again"
                    )
                self._outages += 1
                await asyncio.sleep(0.5)

    def _query(self, host: str, kind: int) -> "asyncio.Future[_Records]":
        future: asyncio.Future[_Records] = self._loop.create_future()

        def done(result: Any, error: int | None) -> None:
            if future.done() or error == ares.ARES_ECANCELLED:
                return
            records = _Records(_FAILURES.get(error, Outcome.DNS_ERROR) if error else None, [], [])
            for record in result.answer if result else ():
                if record.type == pycares.QUERY_TYPE_CNAME:
                    records.cnames.append(record.data.cname.lower())
                elif record.type == kind:
                    is_name = kind == pycares.QUERY_TYPE_PTR
                    records.values.append(record.data.dname.lower() if is_name else record.data.addr)
            if records.failure is not Outcome.DNS_TIMEOUT:
                self._heard_at = monotonic()
                self._servfails = self._servfails + 1 if records.failure is Outcome.DNS_SERVFAIL else 0
            if records.values:
                self._answered = host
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
        self._channel.process_fd(pycares.ARES_SOCKET_BAD, pycares.ARES_SOCKET_BAD)  # runs its time-outs
        self._timer = self._loop.call_later(_TICK, self._tick)
