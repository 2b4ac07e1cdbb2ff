"""Who is answered, how often, and what a browser may do with the answer."""

import base64
import hashlib
import ipaddress
import math
import re
from collections import deque
from collections.abc import Callable, Collection
from contextlib import suppress
from http import HTTPStatus
from time import monotonic

from starlette.datastructures import Headers
from starlette.requests import Request

from webcensus.progress import log
from webcensus.web.endpoint import Refusal
from webcensus.web.settings import Settings

_STYLE = re.compile(r"<style>(.*?)</style>", re.DOTALL)


def check_host(headers: Headers, allowed: Collection[str]) -> None:
    """A stranger's page can point its own name at this machine (DNS rebinding), but cannot forge the Host header."""
    name = re.sub(r":\d*\Z", "", headers.get("host", "")).strip("[]").lower().removesuffix(".")
    if name != "localhost" and name not in allowed:
        try:
            ipaddress.ip_address(name)
        except ValueError:
            message = (
                f"This explorer does not answer to “{name[:80]}”: start it with --allow-host for that name."
            )
            raise Refusal(HTTPStatus.MISDIRECTED_REQUEST, message) from None


def check_origin(headers: Headers) -> None:
    """Browsers say where a POST comes from. A request with neither header is a program's, which is no one's dupe."""
    if site := headers.get("sec-fetch-site"):
        ours = site in ("same-origin", "none")
    else:
        ours = "origin" not in headers or headers["origin"].partition("://")[2] == headers.get("host")
    if not ours:
        raise Refusal(
            HTTPStatus.FORBIDDEN, "This came from another site's page: use the explorer's own form."
        )


def response_headers(page: str = "") -> dict[str, str]:
    """The one inline style that is allowed is the report's, in the head of `page`."""
    digest = ""
    if inline := _STYLE.search(page.partition("</head>")[0]):
        digest = f" 'sha256-{base64.b64encode(hashlib.sha256(inline[1].encode()).digest()).decode()}'"
    return {
        "Content-Security-Policy": (
            f"default-src 'none'; style-src 'self'{digest}; script-src 'self'; img-src data:; "
            "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
        ),
        "Cross-Origin-Opener-Policy": "same-origin",
        "Cross-Origin-Resource-Policy": "same-origin",
        "Referrer-Policy": "same-origin",  # under no-referrer, our own forms would come with `Origin: null`
        "X-Content-Type-Options": "nosniff",
        "X-DNS-Prefetch-Control": "off",
        "Cache-Control": "no-cache",
    }


# Who a request is from, as far as the limit on look-ups needs to know.

PROXY_LINE = "proxy_set_header X-Forwarded-For $remote_addr;"
_DOUBT_LASTS = 600.0  # seconds


class Visitors:
    """The server has already put the address that a trusted proxy names in place of the proxy's own."""

    def __init__(self, settings: Settings) -> None:
        self._expects_proxy = settings.trust_proxy and bool(settings.lookups)
        self._public = settings.public
        self._warned = False
        self._doubted_until = 0.0

    def of(self, request: Request) -> str:
        """A proxy that does not set the header passes on what a visitor sent, so then all count as one."""
        address = request.client.host if request.client else ""
        if self._expects_proxy and "x-forwarded-for" not in request.headers and _is_local(address):
            by_nginx = request.scope["http_version"] == "1.0"  # its default, which no browser speaks
            if by_nginx:
                self._doubted_until = monotonic() + _DOUBT_LASTS
            if (by_nginx or self._public) and not self._warned:
                self._warned = True
                log.warning(
                    "a request came from this machine with no X-Forwarded-For. If a proxy sent it, all visitors share "
                    f"one limit on look-ups, and can forge that header. In nginx, add: {PROXY_LINE}"
                )
        return "" if monotonic() < self._doubted_until else address


def _is_local(address: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(address).is_loopback
    return False


# How often visitors may make the explorer dial out or write.

WINDOW = 60.0
CROWD = 6  # all visitors together get this many times the share of one


class RateLimit:
    """Counts the last minute's requests. Call it from one thread."""

    def __init__(self, per_visitor: int, what: str, clock: Callable[[], float] = monotonic) -> None:
        self._per_visitor = per_visitor
        self._what = what
        self._clock = clock
        self._recent: deque[tuple[float, str]] = deque()

    def spend(self, address: str) -> None:
        now = self._clock()
        visitor = _visitor(address)
        while self._recent and self._recent[0][0] <= now - WINDOW:
            self._recent.popleft()
        own = [moment for moment, whose in self._recent if whose == visitor]
        is_spent = len(own) >= self._per_visitor
        if is_spent or len(self._recent) >= CROWD * self._per_visitor:
            oldest = own[0] if is_spent else self._recent[0][0]
            wait = math.ceil(oldest + WINDOW - now)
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
