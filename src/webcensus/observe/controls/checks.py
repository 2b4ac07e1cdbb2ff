"""A worker's part in a review: it repeats a control, and then some of the requests that are in doubt.

One worker makes all checks while no round is under way, so its pacer sees all that is sent.
"""

import asyncio
import math
from collections.abc import Sequence
from typing import NamedTuple

import uvloop

from webcensus.net.addresses import parse_address
from webcensus.net.client import Client, Requester, open_client
from webcensus.net.messages import Origin, Purpose, Request
from webcensus.net.options import NetworkOptions
from webcensus.observe.controls.looks import SILENCE, is_refusal, look_of
from webcensus.observe.controls.suspicions import Ask, Level, Suspicion, Verdict
from webcensus.observe.engine.shards import Emit, reporting
from webcensus.observe.engine.tasks import logged
from webcensus.outcomes import Outcome
from webcensus.store.tables import CONTROLS, CheckRow, LoggedRequest

# All checks wait for a silent suspect. This is time enough for a lost SYN to be sent again, and for a handshake.
_SILENT_AFTER = 3.0  # seconds


class CheckShard(NamedTuple):
    task: str
    options: NetworkOptions
    resolved: str | None
    suspicions: Sequence[Suspicion]
    failing: frozenset[tuple[str, str]]  # the keys of those whose last check failed
    pauses: dict[str, float]


class _Check:
    def __init__(self, client: Client, suspicion: Suspicion) -> None:
        self.requests: list[LoggedRequest] = []
        self._client, self._suspicion = client, suspicion
        self._asked_any = False

    async def verdict(self, *, failed_before: bool) -> Verdict:
        look, suspects = self._suspicion.look, self._suspicion.suspects
        held = await self._holding_control()
        if held is None and self._suspicion.controls:
            if self._asked_any:
                return Verdict.FAILED
            # Every control has been excluded since its visit, so a new visit has to find others.
            return Verdict.PASSED if self._suspicion.is_strong else Verdict.HELD
        if held and failed_before:
            return Verdict.PASSED
        if (
            held
            and is_refusal(held)
            and not is_refusal(look)
            and held not in (it.look for it in self._suspicion.controls)
        ):
            return Verdict.HELD  # a later ban hides the answer, and is no reason to doubt the pages before it
        within = _SILENT_AFTER if held and look == SILENCE else math.inf
        again = await asyncio.gather(*(self._ask(it, within) for it in suspects))
        if any(it not in (None, look) for it in again):
            return Verdict.PASSED
        return Verdict.HELD if held else Verdict.FAILED

    async def _holding_control(self) -> str | None:
        """The look of a control that has not turned like the suspects. The rest are asked only if the first has."""
        controls = self._suspicion.controls
        for some in (controls[:1], controls[1:]):
            for look in await asyncio.gather(*map(self._ask, some)):
                if look not in (None, self._suspicion.look):
                    return look
        return None

    async def _ask(self, ask: Ask, connect_within: float = math.inf) -> str | None:
        if await self._is_excluded(Origin.of(ask.url).host):
            return None
        self._asked_any = True
        await asyncio.sleep(ask.delay)
        requester = Requester(self._client, connect_within=connect_within)
        try:
            reply = await requester.get(Request(ask.url, ask.ip, False, Purpose.CONTROL), delay=ask.delay)
        finally:
            requester.hang_up()
        self.requests += [logged(*sent) for sent in requester.sent]
        return look_of(ask.url, reply)

    async def _is_excluded(self, host: str) -> bool:
        """Its CNAME may have been excluded since its visit, which only a look-up shows."""
        if not self._client.options.excluded_names or parse_address(host):
            return False
        return (await self._client.resolver.look_up(host)).outcome is not Outcome.OK


def run_checks(shard: CheckShard, emit: Emit) -> None:
    uvloop.run(_check_all(shard, emit))


async def _check_all(shard: CheckShard, emit: Emit) -> None:
    """The widest scopes go first. Where one has trouble, that explains the same look in all that it holds."""
    troubled: set[tuple[str, str]] = set()
    async with (
        open_client(shard.options, resolved=shard.resolved) as client,
        reporting(CONTROLS, emit) as (outbox, _),
    ):
        client.pacer.keep_pauses(shard.pauses)

        async def check(it: Suspicion) -> None:
            under_way = _Check(client, it)
            verdict = await under_way.verdict(failed_before=it.key in shard.failing)
            if verdict is not Verdict.HELD:
                troubled.add(it.key)
            outbox.add(
                CheckRow(shard.task, it.scope, it.look, it.began, it.ended, verdict, under_way.requests)
            )

        for level in reversed(Level):
            async with asyncio.TaskGroup() as checks:
                for it in shard.suspicions:
                    if it.level is level and not any((scope, it.look) in troubled for scope in it.wider):
                        checks.create_task(check(it))
