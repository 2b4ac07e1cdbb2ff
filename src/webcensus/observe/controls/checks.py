"""A worker's part in a review: it repeats a control, and then some of the requests that are in doubt.

One worker makes all checks while no round is under way, so its pacer sees all that is sent.
"""

import asyncio
import math
from collections.abc import Callable, Collection, Container, Mapping, Sequence
from enum import IntEnum, StrEnum
from typing import Any, NamedTuple, Self

import uvloop

from webcensus.net.addresses import parse_address
from webcensus.net.client import SILENCE, Client, Requester, open_client
from webcensus.net.dns_controls import Resolved
from webcensus.net.messages import Origin, Purpose, Request
from webcensus.net.options import NetworkOptions
from webcensus.observe.controls.signatures import UNTRUSTED, is_refusal, signature_of
from webcensus.observe.engine.shards import Results, reporting
from webcensus.observe.engine.tasks import Restraints, logged
from webcensus.outcomes import Outcome
from webcensus.store.tables import CONTROLS, CheckRow, LoggedRequest

# All checks wait for a silent suspect. This is time enough for a lost SYN to be sent again, and for a handshake.
_SILENT_AFTER = 3.0  # seconds


class Level(IntEnum):
    """The scopes that can shut us out."""

    ADDRESS = 1
    BLOCK = 2  # a /24, or an IPv6 /48
    NETWORK = 3  # an autonomous system; without an address database a /16, or an IPv6 /32
    VERSION = 4  # all of IPv4 or of IPv6, which only our own link can take from us
    PORT = 5  # one port of an IP version, everywhere


_WIDEST_FIRST = (Level.VERSION, Level.PORT, Level.NETWORK, Level.BLOCK, Level.ADDRESS)


class Probe(NamedTuple):
    """A request that was made before, and the signature of its reply."""

    ip: str
    url: str
    signature: str
    delay: float


class Suspicion(NamedTuple):
    """Results with one signature, from `began` to `ended` in Unix time."""

    level: Level
    scope: str
    wider: list[str]  # the scopes that hold this one
    signature: str
    began: float
    ended: float
    is_strong: bool
    controls: list[Probe]  # they looked better, or ought to
    suspects: list[Probe]  # from among the results. Without controls, they are asked after a rest.
    outcome: Outcome | None  # of its names, if the trouble does not pass. With None, the results then stand.
    may_pass: bool = True  # whether waiting can help
    usual: frozenset[str] = frozenset()  # other signatures that show no change

    @classmethod
    def from_row(cls, row: Mapping[str, Any], outcome: Outcome | None) -> Self:
        return cls(
            level=Level(row["level"]),
            scope=row["scope"],
            wider=row["wider"],
            signature=row["look"],
            began=row["began"],
            ended=row["ended"],
            is_strong=row.get("strong", True),
            controls=[Probe(**control) for control in row.get("controls") or ()],
            suspects=[Probe(**suspect) for suspect in row["suspects"] or ()],
            outcome=outcome,
            may_pass=row.get("may_pass", True),
            usual=frozenset(row.get("usual") or ()),
        )

    @property
    def key(self) -> tuple[str, str]:
        return self.scope, self.signature

    def is_explained_by(self, troubles: Container[tuple[str, str]]) -> bool:
        """Whether the same signature is a trouble of a wider scope, or of every port that it came from."""
        ports = [port_scope(suspect.ip, Origin.of(suspect.url).port) for suspect in self.suspects]
        if ports and all((port, self.signature) in troubles for port in ports):
            return True
        return any((scope, self.signature) in troubles for scope in (self.scope, *self.wider))

    def is_open_beside(self, troubles: Container[tuple[str, str]]) -> bool:
        """Whether a check can still tell something: no trouble explains it, or has given all its controls."""
        are_spoilt = [
            any((scope, control.signature) in troubles for scope in self.wider) for control in self.controls
        ]
        return not (self.is_explained_by(troubles) or (are_spoilt and all(are_spoilt)))


def port_scope(ip: str, port: int) -> str:
    return f"IPv{6 if ':' in ip else 4} port {port}"


class Verdict(StrEnum):
    """The values are stored in the table `controls`."""

    HELD = "held"  # the control and the suspects look as they did, so the results stand
    PASSED = "passed"  # there was trouble and it is over, so the names are visited again
    FAILED = "failed"  # the trouble lasts


class CheckShard(NamedTuple):
    task: str
    options: NetworkOptions
    resolved: Resolved
    suspicions: Sequence[Suspicion]
    failing: frozenset[tuple[str, str]]  # the keys of those whose last check failed
    restraints: Restraints


class _Check:
    def __init__(self, client: Client, suspicion: Suspicion, bans: Collection[str]) -> None:
        """`bans` are the signatures of the troubles that are known to last."""
        self.requests: list[LoggedRequest] = []
        self._bans = bans
        self._client, self._suspicion = client, suspicion
        self._asked_any = False

    async def verdict(self, *, failed_before: bool) -> Verdict:
        suspicion = self._suspicion
        held = await self._holding_control()
        if held is None and suspicion.controls:
            if self._asked_any:
                return Verdict.FAILED
            # Every control has been excluded since its visit, so a new visit has to find others.
            return Verdict.PASSED if suspicion.is_strong else Verdict.HELD
        if held and failed_before:
            return Verdict.PASSED
        within = _SILENT_AFTER if held and suspicion.signature == SILENCE else math.inf
        again = await asyncio.gather(*(self._ask(suspect, within) for suspect in suspicion.suspects))
        changed = set(filter(self._shows_change, again))
        if not is_refusal(suspicion.signature):
            # A later ban hides the answer, and is no reason to doubt the pages before it.
            changed -= {held, *self._bans} - {control.signature for control in suspicion.controls}
        if changed:
            return Verdict.PASSED
        return Verdict.HELD if held or suspicion.outcome is None else Verdict.FAILED

    def _shows_change(self, signature: str | None) -> bool:
        suspicion = self._suspicion
        if signature is None or signature == suspicion.signature or signature in suspicion.usual:
            return False
        # Where nothing ever looked better, a failure of another kind is no sign that the trouble is over.
        return bool(suspicion.controls) or signature != SILENCE

    async def _holding_control(self) -> str | None:
        """The signature of a control that is still unlike the suspects. The rest are asked only if the first is not."""
        controls = self._suspicion.controls
        for some in (controls[:1], controls[1:]):
            for signature in await asyncio.gather(*map(self._ask, some)):
                if signature not in (None, self._suspicion.signature):
                    return signature
        return None

    async def _ask(self, probe: Probe, connect_within: float = math.inf) -> str | None:
        if await self._is_excluded(Origin.of(probe.url).host):
            return None
        self._asked_any = True
        await asyncio.sleep(probe.delay)
        requester = Requester(self._client, connect_within=connect_within)
        request = Request(probe.url, probe.ip, self._suspicion.signature == UNTRUSTED, Purpose.CONTROL)
        try:
            reply = await requester.get(request, delay=probe.delay, after_rest=not self._suspicion.controls)
        finally:
            requester.hang_up()
        self.requests += [logged(*sent) for sent in requester.sent]
        # An address that is left alone has told us what it would answer.
        return "429" if reply.failure is Outcome.THROTTLED else signature_of(probe.url, reply)

    async def _is_excluded(self, host: str) -> bool:
        """Its CNAME may have been excluded since its visit, which only a look-up shows."""
        options = self._client.options
        if not (options.excluded_names or options.forgotten) or parse_address(host):
            return False
        return (await self._client.resolver.look_up(host)).outcome is not Outcome.OK


_Emit = Callable[[tuple[Results, dict[str, float]]], None]  # with the pauses that were asked for


def run_checks(shard: CheckShard, emit: _Emit) -> None:
    uvloop.run(_check_all(shard, emit))


async def _check_all(shard: CheckShard, emit: _Emit) -> None:
    """The widest scopes go first. Where one has trouble, that explains the same signature in all that it holds."""
    troubled: set[tuple[str, str]] = set()
    bans = {signature for _, signature in shard.failing}
    async with (
        open_client(shard.options, resolved=shard.resolved) as client,
        reporting(CONTROLS, lambda results: emit((results, client.pacer.take_pauses()))) as (outbox, _),
    ):
        client.pacer.keep_intervals(shard.restraints.intervals)
        client.pacer.keep_pauses(shard.restraints.pauses)

        async def check(suspicion: Suspicion) -> None:
            under_way = _Check(client, suspicion, bans)
            verdict = await under_way.verdict(failed_before=suspicion.key in shard.failing)
            if verdict is not Verdict.HELD:
                troubled.add(suspicion.key)
            if verdict is Verdict.FAILED:
                bans.add(suspicion.signature)
            outbox.add(
                CheckRow(
                    shard.task,
                    suspicion.scope,
                    suspicion.signature,
                    suspicion.began,
                    suspicion.ended,
                    verdict,
                    under_way.requests,
                )
            )

        for level in _WIDEST_FIRST:
            async with asyncio.TaskGroup() as checks:
                for suspicion in shard.suspicions:
                    if suspicion.level is level and suspicion.is_open_beside(troubled):
                        checks.create_task(check(suspicion))
