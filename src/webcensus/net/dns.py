"""DNS look-ups over one or several resolvers. What one says of a name counts only while its controls hold."""

import asyncio
import ipaddress
import re
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from functools import partial
from itertools import islice
from time import monotonic
from typing import TypeVar

import pycares

from webcensus.errors import RunError
from webcensus.names.clean import is_tenant
from webcensus.net.addresses import in_order
from webcensus.net.dns_controls import ControlNames, Resolved
from webcensus.net.guard import Guard
from webcensus.net.messages import Answer
from webcensus.net.resolver import LIES, QUERY_TYPE_DS, QueryResult, RecursiveServer, system_resolvers
from webcensus.outcomes import RESOLVER_TROUBLE, UNANSWERED, Outcome

_Found = TypeVar("_Found")

MAX_CNAMES = 16
OUTAGE_LIMIT = 90.0  # seconds that we wait for a resolver that has answered before
FIRST_CONTACT_LIMIT = 8.0  # and for one that never has
TRIES = 2  # failures beside good controls that make a failure the name's
_TRIES_UNDER_STRAIN = 4  # near a resolver's limit, the controls can get through by luck
_MOST_TRIES = 20
_CHECKED_NAMES = 4
_HOST_NAME = re.compile(r"([a-z0-9-]+\.)+[a-z][a-z0-9-]*")
_LONGEST_NAME = 253
_ANY = re.compile("")
# For each kind of record: what stands before the domain, the type, and how a value of that kind starts.
_DOMAIN_QUERIES = {
    "ns": ("", pycares.QUERY_TYPE_NS, _ANY),
    "ds": ("", QUERY_TYPE_DS, _ANY),
    "mx": ("", pycares.QUERY_TYPE_MX, _ANY),
    "spf": ("", pycares.QUERY_TYPE_TXT, re.compile(r"v=spf1(?: |$)", re.IGNORECASE)),
    "dmarc": ("_dmarc.", pycares.QUERY_TYPE_TXT, re.compile(r"v\s*=\s*DMARC1\s*(?:;|$)", re.IGNORECASE)),
}
_SYMPTOMS: dict[Outcome | None, str] = {
    Outcome.DNS_TIMEOUT: "is silent",
    Outcome.DNS_SERVFAIL: "gives SERVFAIL for every name",
    Outcome.DNS_ERROR: "refuses our queries",
    LIES: "denies names that resolved before, or gives them a false address",
}


class Resolver:
    """Make one for each shard and then close it: c-ares caches every answer, with no limit on their number."""

    def __init__(
        self,
        servers: tuple[str, ...],
        guard: Guard,
        resolved: Resolved = (),
        *,
        tries: int = TRIES,
        sources: Sequence[str] = (),
    ) -> None:
        """The names that are `resolved` are the first controls, and show that the servers can work.

        One try is enough for a caller that comes back later to the names that failed. With more, a name
        that is never answered is lame.
        """
        self._guard, self._tries = guard, tries
        self._has_worked = bool(resolved)
        self._controls = ControlNames(resolved, guard)
        self._servers = [
            RecursiveServer(name, self._controls, sources) for name in servers or system_resolvers()
        ]
        self._waiting = asyncio.Lock()

    def close(self) -> None:
        for server in self._servers:
            server.close()

    @property
    def has_control(self) -> bool:
        """Until it has one, nothing shows that an answer is true."""
        return self._controls.found_any

    def vouches_for(self, addresses: Sequence[str]) -> bool:
        """Whether these are addresses, and not those that every name gets."""
        return bool(addresses) and self._controls.false_addresses.isdisjoint(addresses)

    async def begin(self, any_host: str, hosts: Iterable[str]) -> None:
        """Seek a first control, in the root or the top-level domain of `any_host`.

        Raise InputError for a server that answers the first of `hosts` with referrals.
        """
        first = list(islice((host for host in hosts if not self._guard.against_name(host)), _CHECKED_NAMES))
        steps: list[Awaitable[object]] = [server.check_recursion(first) for server in self._servers]
        if not self.has_control:
            self._controls.last_asked = any_host
            steps += [server.ask_panel() for server in self._servers]
        await asyncio.gather(*steps)

    async def look_up(self, host: str) -> Answer:
        if self._guard.against_name(host):
            return Answer(Outcome.EXCLUDED)
        answer = await self._again_after_lies(partial(self._addresses_of, host))
        is_last_word = self._tries > 1 and not any(server.lacks_a_control for server in self._servers)
        return (
            answer._replace(outcome=Outcome.LAME) if is_last_word and answer.outcome in UNANSWERED else answer
        )

    async def _again_after_lies(self, look_up: Callable[[], Awaitable[_Found]]) -> _Found:
        """Where a control broke meanwhile, that of the first query may have got through by luck."""
        broken = self._controls.broken
        found = await look_up()
        return found if self._controls.broken == broken else await look_up()

    async def _addresses_of(self, host: str) -> Answer:
        v4 = await self._ask(host, pycares.QUERY_TYPE_A, self._tries, confirm_empty=True)
        if v4.failure not in (None, Outcome.NO_ADDRESS):
            return await self._explain(host, v4.failure)
        v6 = await self._ask(host, pycares.QUERY_TYPE_AAAA, confirm_empty=not v4.values)
        cnames = tuple(v4.cnames or v6.cnames)
        if any(map(self._guard.against_name, cnames)):
            return Answer(Outcome.EXCLUDED, (), cnames)
        if v4.values or v6.values:
            addresses = in_order(v4.values + v6.values)
            self._controls.add(host, addresses)
            return Answer(Outcome.OK, addresses, cnames)
        if len({host, *cnames}) <= len(cnames):
            return Answer(Outcome.CNAME_LOOP, (), cnames)
        return Answer(v6.failure or Outcome.NO_ADDRESS, (), cnames)

    async def records_of(self, domain: str, kinds: Iterable[str]) -> dict[str, list[str]]:
        """Some of a domain's `ns`, `ds`, `mx`, `spf` and `dmarc`. A kind that we could not tell is left out."""
        if self._guard.against_name(domain) or is_tenant(domain):
            return {}
        return await self._again_after_lies(partial(self._records_of, domain, list(kinds)))

    async def _records_of(self, domain: str, kinds: list[str]) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        exists = True
        for kind in kinds:
            prefix, query_type, start = _DOMAIN_QUERIES[kind]
            if not exists or len(prefix + domain) > _LONGEST_NAME:
                found[kind] = []
                continue
            failure, values, cnames, _ = await self._ask(prefix + domain, query_type, self._tries)
            exists = failure is not Outcome.NXDOMAIN or bool(prefix or cnames)
            # For an alias, a resolver gives the name servers of its target, and hides those of its delegation.
            if failure not in RESOLVER_TROUBLE and not (cnames and kind == "ns"):
                found[kind] = sorted(filter(start.match, values))
        return found

    async def name_of(self, ip: str) -> str | None:
        """The host name in an address's PTR record."""
        names = (await self._ask(ipaddress.ip_address(ip).reverse_pointer, pycares.QUERY_TYPE_PTR)).values
        return min((name for name in names if _HOST_NAME.fullmatch(name)), default=None)

    async def _explain(self, host: str, failure: Outcome) -> Answer:
        """Resolvers report a dangling CNAME as NXDOMAIN and a loop as SERVFAIL: walk the chain to tell."""
        chain = [host]
        tries = 0 if failure is Outcome.DNS_SERVFAIL else TRIES  # a lame name fails this query too
        while failure in (Outcome.NXDOMAIN, Outcome.DNS_SERVFAIL) and len(chain) <= MAX_CNAMES:
            alias = await self._ask(chain[-1], pycares.QUERY_TYPE_CNAME, tries)
            exists_after_all = failure is Outcome.NXDOMAIN and alias.failure is Outcome.NO_ADDRESS
            if exists_after_all and (await self._ask(host, pycares.QUERY_TYPE_A)).values:
                self._controls.broken += 1  # the name has served as its own control
                return Answer(Outcome.DNS_ERROR)
            targets = alias.cnames
            if not targets:
                break
            if targets[0] in chain:
                failure = Outcome.CNAME_LOOP
            chain.append(targets[0])
            if self._guard.against_name(targets[0]):
                failure = Outcome.EXCLUDED
        if failure is Outcome.NXDOMAIN and len(chain) > 1:
            failure = Outcome.DANGLING_CNAME
        return Answer(failure, (), tuple(chain[1:]))

    async def _ask(
        self, host: str, kind: int, tries: int = TRIES, *, confirm_empty: bool = False
    ) -> QueryResult:
        """One query, repeated until it is answered, or has failed `tries` times and at each sound server."""
        failed_at: list[RecursiveServer] = []
        for _ in range(_MOST_TRIES + len(self._servers)):
            server = await self._turn(failed_at)
            began = monotonic()
            records = await server.query(host, kind, confirm_empty=confirm_empty)
            if records is None:
                continue
            if eraser := self._guard.eraser:
                values, cnames = map(eraser.text, records.values), map(eraser.host, records.cnames)
                records = records._replace(values=list(values), cnames=list(cnames))
            if records.failure not in RESOLVER_TROUBLE or not tries:
                return records
            self._controls.last_asked = host
            if await server.was_sound(began, records.failure):
                failed_at.append(server)
                enough = _TRIES_UNDER_STRAIN if server.pace.is_slowed else tries
                tried_all = all(other.trouble or other in failed_at for other in self._servers)
                if len(failed_at) >= enough and tried_all:
                    return records
        return QueryResult(Outcome.DNS_ERROR, [], [])

    async def _turn(self, failed_at: Collection[RecursiveServer]) -> RecursiveServer:
        """The server to ask next, once its pace allows. Servers that are up take turns."""
        while True:
            if up := [server for server in self._servers if not server.trouble]:
                server = min(
                    up, key=lambda server: (server in failed_at, server.pace.waiting, server.pace.last_turn)
                )
                await server.pace.turn()
                if not server.trouble:
                    return server
            else:
                await self._wait_for_any()

    async def _wait_for_any(self) -> None:
        async with self._waiting:
            while all(server.trouble for server in self._servers):
                has_worked = self._has_worked or any(server.has_answered for server in self._servers)
                limit = OUTAGE_LIMIT if has_worked else FIRST_CONTACT_LIMIT
                if all(server.down_for > limit for server in self._servers):
                    causes = "; ".join(
                        f"{server.name} {_SYMPTOMS[server.trouble]}" for server in self._servers
                    )
                    raise RunError(
                        f"the resolver ({causes}) does not answer: mend it or name another with "
                        "--resolver, then run the same command again"
                    )
                await asyncio.sleep(0.02)
