"""Faults on our own side, which must not be blamed on a server: an outage of our link, or a frozen process."""

import asyncio
import zlib
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from time import monotonic, time

from webcensus.net.addresses import block_key
from webcensus.net.messages import Reply
from webcensus.outcomes import Outcome

SPIKE = 12  # addresses in a row without a connection, which make us doubt the link
_LEAST_BLOCKS = 3  # with controls in fewer, one hoster's ban would pass for an outage
_KEPT = 8  # controls from different networks, and as many again from different blocks
CHECK_EVERY = 3.0  # seconds
_LEAST_SILENCE = 0.25  # seconds
_TICK, _LEAST_SLEEP = 0.05, 0.1  # seconds
_SLEEPS_KEPT = 1000
_SILENCES = frozenset(
    {Outcome.CONNECT_TIMEOUT, Outcome.TIMEOUT, Outcome.UNREACHABLE, Outcome.NO_ROUTE, Outcome.REFUSED}
)

Endpoint = tuple[str, int]


class _ControlServers:
    """Servers that answered. They are picked by a hash of their place, so that no hoster crowds out the rest."""

    def __init__(self) -> None:
        self._by_network: dict[int, Endpoint] = {}
        self._by_block: dict[int, Endpoint] = {}

    def offer(self, endpoint: Endpoint) -> None:
        block = block_key(endpoint[0])
        for kept, place in ((self._by_network, block[: len(block) * 2 // 3]), (self._by_block, block)):
            kept[zlib.crc32(place)] = endpoint
            if len(kept) > _KEPT:
                del kept[max(kept)]

    @property
    def are_enough(self) -> bool:
        return len(self._by_block) >= _LEAST_BLOCKS

    def endpoints(self) -> list[Endpoint]:
        return list(dict.fromkeys([*self._by_network.values(), *self._by_block.values()]))


class Uplink:
    """Tells a run of dead servers from an outage of our own link, and holds requests back while one lasts.

    If no control accepts a connection, the fault is ours. After `patience` seconds of that, the link `is_lost`.
    """

    def __init__(
        self, reachable: Callable[[Endpoint], Awaitable[bool]], controls: Iterable[Endpoint], patience: float
    ) -> None:
        self.is_lost = False
        self.outages: list[float] = []  # for each one that passed, the Unix time at which we noticed it
        self._reachable, self._patience = reachable, patience
        self._controls = _ControlServers()
        for endpoint in controls:
            self._controls.offer(endpoint)
        self._silent: set[str] = set()
        self._checks = 0
        self._checking = asyncio.Lock()
        self._heard_at = self._checked_at = self._restored_at = float("-inf")

    def was_down_since(self, moment: float) -> bool:
        return self._restored_at > moment

    async def wait_while_down(self) -> None:
        if self._checking.locked():
            async with self._checking:
                pass

    async def spoilt(self, endpoint: Endpoint, reply: Reply) -> bool:
        """Whether the request failed in an outage, which is over by the time that this returns."""
        if reply.failure not in _SILENCES:
            if reply.answered:
                self._silent.clear()
                self.is_lost = False
                self._heard_at = monotonic()
                self._controls.offer(endpoint)
            return False
        began = monotonic() - reply.seconds
        self._silent.add(endpoint[0])
        async with self._checking:
            if self._is_in_doubt(began):
                await self._check()
        return began < self._restored_at

    def _is_in_doubt(self, began: float) -> bool:
        """Whether to check the link: after many silent addresses in a row, or a long wait while nothing answered.

        The second case covers the end of a round, when too few requests are left for the first.
        """
        if self.is_lost or not self._controls.are_enough:
            return False
        now = monotonic()
        if max(self._heard_at, self._checked_at) < (began + now) / 2 and now - began > _LEAST_SILENCE:
            return True
        return len(self._silent) >= SPIKE and now - self._checked_at > CHECK_EVERY

    async def _check(self) -> None:
        began, noticed = monotonic(), time()
        down = False
        while not await self._any_control():
            if monotonic() - began > self._patience:
                self.is_lost = True
                return
            down = True
            await asyncio.sleep(1)
        self._silent.clear()
        self._checked_at = monotonic()
        if down:
            self._restored_at = self._checked_at
            self.outages.append(noticed)

    async def _any_control(self) -> bool:
        """One is asked first, each in its turn, so a check of a sound link costs one connection."""
        controls = self._controls.endpoints()
        self._checks += 1
        first = controls.pop(self._checks % len(controls))
        return await self._reachable(first) or any(await asyncio.gather(*map(self._reachable, controls)))


class Heartbeat:
    """A timer on the event loop. It fires late when the process was stopped, swapped out or starved."""

    def __init__(self) -> None:
        self._sleeps: deque[tuple[float, float]] = deque(maxlen=_SLEEPS_KEPT)
        self._due = monotonic()
        self._tick()

    def _tick(self) -> None:
        now = monotonic()
        if now - self._due > _LEAST_SLEEP:
            self._sleeps.append((self._due, now))
        self._due = now + _TICK
        self._timer = asyncio.get_running_loop().call_later(_TICK, self._tick)

    def slept_since(self, moment: float) -> float:
        """The seconds lost since a monotonic time. The timer may not yet have fired after the last sleep."""
        lost = monotonic() - max(self._due, moment)
        lost = lost if lost > _LEAST_SLEEP else 0.0
        for began, ended in reversed(self._sleeps):
            if ended <= moment:
                break
            lost += ended - max(began, moment)
        return lost

    def close(self) -> None:
        self._timer.cancel()
