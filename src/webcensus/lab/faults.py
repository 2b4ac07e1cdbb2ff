"""Ready-made handlers for servers that misbehave. Each goes wherever a route goes."""

import asyncio
from dataclasses import dataclass

from webcensus.lab.replies import Request, Route, Wire

_OPEN_ENDED = b"HTTP/1.1 200 OK\r\nServer: nginx\r\nContent-Type: text/html\r\nConnection: close\r\n\r\n"


@dataclass(frozen=True)
class Delay:
    """Answers with `route` after a wait."""

    seconds: float
    route: Route

    async def __call__(self, request: Request, wire: Wire) -> Route:
        await asyncio.sleep(self.seconds)
        return self.route


@dataclass(frozen=True)
class Drip:
    """Sends `head`, then one byte at each interval for ever."""

    interval: float = 1.0
    head: bytes = _OPEN_ENDED

    async def __call__(self, request: Request, wire: Wire) -> None:
        await wire.send(self.head)
        while True:
            await asyncio.sleep(self.interval)
            await wire.send(b".")


@dataclass(frozen=True)
class Endless:
    """Sends `head`, then `chunk` over and over, as fast as the client reads."""

    chunk: bytes = b"<p>and so on</p>" * 1024
    head: bytes = _OPEN_ENDED

    async def __call__(self, request: Request, wire: Wire) -> None:
        await wire.send(self.head)
        while True:
            await wire.send(self.chunk)


@dataclass(frozen=True)
class Hang:
    """Sends `head`, then nothing, and keeps the connection open."""

    head: bytes = b""

    async def __call__(self, request: Request, wire: Wire) -> None:
        await wire.send(self.head)
        await asyncio.Event().wait()


@dataclass(frozen=True)
class Reset:
    """Sends `head`, then a TCP RST."""

    head: bytes = b""

    async def __call__(self, request: Request, wire: Wire) -> None:
        if self.head:
            await wire.send(self.head)
            # On some stacks a reset discards what the client has received but not yet read.
            await asyncio.sleep(0.05)
        wire.reset()


class InTurn:
    """Answers each request with the next of `routes`, and stays at the last."""

    def __init__(self, first: Route, *rest: Route) -> None:
        self._routes = [first, *rest]

    async def __call__(self, request: Request, wire: Wire) -> Route:
        return self._routes.pop(0) if len(self._routes) > 1 else self._routes[0]
