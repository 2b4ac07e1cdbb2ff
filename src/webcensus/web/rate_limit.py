"""How often visitors may make the explorer dial out or write."""

import ipaddress
import math
from collections import deque
from collections.abc import Callable
from http import HTTPStatus
from time import monotonic

from webcensus.web.refusal import Refusal

WINDOW = 60.0
CROWD = 6  # all visitors together get this many times the share of one


class RateLimit:
    """Counts the last minute's requests. Call it from one thread."""

    def __init__(self, each: int, what: str, clock: Callable[[], float] = monotonic) -> None:
        self._each, self._what, self._clock = each, what, clock
        self._recent: deque[tuple[float, str]] = deque()

    def spend(self, address: str) -> None:
        now, visitor = self._clock(), _visitor(address)
        while self._recent and self._recent[0][0] <= now - WINDOW:
            self._recent.popleft()
        own = [moment for moment, whose in self._recent if whose == visitor]
        if len(own) >= self._each or len(self._recent) >= CROWD * self._each:
            wait = math.ceil((own[0] if len(own) >= self._each else self._recent[0][0]) + WINDOW - now)
            message = f"Too many {self._what} in a minute: try again in {wait} s."
            raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, message, retry_after=wait)
        self._recent.append((now, visitor))


def _visitor(address: str) -> str:
    """One subscriber has a whole IPv6 /64."""
    try:
        ip = ipaddress.IPv6Address(address)
    except ValueError:
        return address
    return str(ip.ipv4_mapped or ipaddress.ip_network((ip, 64), strict=False))
