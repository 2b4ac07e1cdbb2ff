"""Look-ups of sites as they are now, through the guard and at the pace of a survey."""

import asyncio
import contextlib
from http import HTTPStatus
from time import monotonic

from webcensus.net.client import Client, open_client
from webcensus.net.pacer import MAX_PAUSE
from webcensus.store.opt_outs import OptOuts
from webcensus.survey.site import SiteFacts, examine_site
from webcensus.web.refusal import Refusal
from webcensus.web.settings import Settings

TIMEOUTS = 6  # a look-up gets the time of this many requests


class Live:
    """Look-ups share a client, so that the rate on an address holds over all visitors.

    Each look-up dials anew. A client remembers a 429 until it is replaced, after a quiet spell.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._stack, self._opening = contextlib.AsyncExitStack(), asyncio.Lock()
        self._client: Client | None = None
        self._users, self._last_used = 0, 0.0

    async def look_up(self, host: str, opt_outs: OptOuts) -> SiteFacts:
        client = await self._shared_client()
        client.guard.exclude(opt_outs.names, opt_outs.ranges)
        client.pacer.forget_ports()
        self._users += 1
        try:
            async with asyncio.timeout(TIMEOUTS * self._settings.network.timeout):
                return await examine_site(client, host, ip_db=self._settings.ip_db)
        except TimeoutError:
            raise Refusal(HTTPStatus.GATEWAY_TIMEOUT, f"{host} took too long: try again later.") from None
        finally:
            self._users, self._last_used = self._users - 1, monotonic()

    async def close(self) -> None:
        await self._stack.aclose()

    async def _shared_client(self) -> Client:
        async with self._opening:
            if self._client is None or (not self._users and monotonic() - self._last_used > MAX_PAUSE):
                await self.close()
                opened = open_client(self._settings.network, inspect=True)
                self._client = await self._stack.enter_async_context(opened)
            return self._client
