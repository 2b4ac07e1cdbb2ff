"""Tells a run of dead servers apart from an outage of our own link to the Internet."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from time import monotonic

from webcensus.errors import RunError
from webcensus.net.messages import Reply
from webcensus.outcomes import Outcome

SPIKE = 12  # silent connections in a row that make us doubt the link
OUTAGE_LIMIT = 90.0  # seconds that we wait for it
CONTROLS = 16
_ASKED_AT_ONCE = 4
_CHECK_EVERY = 3.0
_LEAST_HUSH = 0.25  # seconds
_SILENCES = frozenset({Outcome.CONNECT_TIMEOUT, Outcome.TIMEOUT, Outcome.UNREACHABLE, Outcome.NO_ROUTE})

Endpoint = tuple[str, int]


class Link:
    """Keeps some servers that answered earlier as controls. If none accepts a connection, the fault is ours."""

    def __init__(
        self, reachable: Callable[[Endpoint], Awaitable[bool]], controls: Iterable[Endpoint]
    ) -> None:
        self._reachable = reachable
        self._controls = deque(controls, CONTROLS)
        self._silences = 0
        self._checking = asyncio.Lock()
        self._heard_at = self._checked_at = self._restored_at = float("-inf")

    async def wait_while_down(self) -> None:
        if self._checking.locked():
            async with self._checking:
                pass

    async def spoilt(self, endpoint: Endpoint, reply: Reply) -> bool:
        """Whether the request failed in an outage, which is over by the time that this returns."""
        if reply.failure not in _SILENCES:
            self._silences = 0
            if reply.answered:
                self._heard_at = monotonic()
                if endpoint not in self._controls:
                    self._controls.append(endpoint)
            return False
        began = monotonic() - reply.seconds
        self._silences += 1
        async with self._checking:
            if self._is_in_doubt(began):
                await self._check()
        return began < self._restored_at

    def _is_in_doubt(self, began: float) -> bool:
        """Whether to check the link: after many silent connections in a row, or one while nothing else answered.

        The second case covers the end of a round, when too few requests are left for the first.
        """
        hush = max(self._heard_at, self._checked_at) < (began + monotonic()) / 2
        if hush and len(self._controls) >= _ASKED_AT_ONCE and monotonic() - began > _LEAST_HUSH:
            return True
        spike = self._silences >= SPIKE and bool(self._controls)
        return spike and monotonic() - self._checked_at > _CHECK_EVERY

    async def _check(self) -> None:
        began, down = monotonic(), False
        while not await self._any_control():
            if monotonic() - began > OUTAGE_LIMIT:
                raise RunError(
                    "servers that answered before take no connection now, so our own link seems to be down: "
                    "mend it, then run the same command again"
                )
            down = True
            await asyncio.sleep(1)
        self._silences, self._checked_at = 0, monotonic()
        if down:
            self._restored_at = self._checked_at

    async def _any_control(self) -> bool:
        """Whether any control answers. They are asked in turn, so a check of a sound link costs one connection."""
        for _ in range(min(_ASKED_AT_ONCE, len(self._controls))):
            self._controls.rotate()
            if await self._reachable(self._controls[0]):
                return True
        return False
