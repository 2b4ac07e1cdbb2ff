"""The requests of one site's sizing: each is counted, and none is sent twice.

They are counted by account, such as the sitemaps or one form, and each account has its own limit.
"""

from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

from webcensus.names.clean import registrable_domain
from webcensus.net.client import TRIES, Line
from webcensus.net.messages import Answer, Origin, Purpose, Reply, Request
from webcensus.net.options import NetworkOptions
from webcensus.observe.visit.browser import Browser, Web
from webcensus.observe.visit.journal import Journal
from webcensus.outcomes import PASSING, Outcome

_MAX_REDIRECTS = 3
_MAX_FAILURES = 3  # of one account


@runtime_checkable
class _HasLine(Protocol):
    line: Line


class Spent(Exception):
    """The current account may send no more requests."""


class _Meter:
    """A `Web` that charges an account for all that is sent, the client's own second tries included."""

    def __init__(self, web: Web, notes: dict[str, Any]) -> None:
        self.account, self.limit = "", 0
        self.sent: dict[str, int] = notes.setdefault("sent", {})
        self._web, self._notes = web, notes

    @property
    def is_spent(self) -> bool:
        return "throttled" in self._notes or self.sent.get(self.account, 0) + TRIES > self.limit

    async def look_up(self, host: str) -> Answer:
        return await self._web.look_up(host)

    async def get(self, request: Request, delay: float) -> Reply:
        if self.is_spent:
            raise Spent
        log = self._web.line.sent if isinstance(self._web, _HasLine) else []
        before = len(log)
        reply = await self._web.get(request, delay)
        tries = [each for _, each in log[before:]] or [reply]
        if request.purpose is not Purpose.ROBOTS:
            self.sent[self.account] = self.sent.get(self.account, 0) + len(tries)
        if any(each.status == 429 or each.failure is Outcome.THROTTLED for each in tries):
            self._notes["throttled"] = True
        return reply


class Fetcher:
    """Keeps what was read from each URL in the journal's notes, so that a repeated task does not fetch it again."""

    def __init__(self, site: str, options: NetworkOptions, web: Web, journal: Journal, requests: int) -> None:
        self.unheard: Outcome | None = None  # why robots.txt gave no answer, where a later try may get one
        self._meter = _Meter(web, journal.notes)
        self.browser = Browser(options, self._meter, journal, requests=requests)
        self._site, self._journal, self._failures = site, journal, 0

    @property
    def throttled(self) -> bool:
        return "throttled" in self._journal.notes

    @property
    def sent(self) -> int:
        return self._meter.sent.get(self._meter.account, 0)

    def charge(self, account: str, limit: int) -> None:
        """From here on, requests count against this account's limit."""
        self._meter.account, self._meter.limit, self._failures = account, limit, 0

    def inside(self, base: str, reference: str) -> str | None:
        """The URL to ask, unless it is in another registrable domain."""
        url = self.browser.locate(base, reference)
        domains = {registrable_domain(Origin.of(each).host) for each in (self._site, url or self._site)}
        return url if len(domains) == 1 else None

    async def read(self, url: str, purpose: Purpose, reader: Callable[[str, Reply], Any]) -> Any:
        """Apply `reader` to the 2xx response that the URL leads to, if any. Its result must survive JSON."""
        notes = self._journal.notes
        for _ in range(1 + _MAX_REDIRECTS):
            if self._failures >= _MAX_FAILURES:
                raise Spent
            if url not in notes:
                fetched = await self.browser.fetch(url, purpose)
                was_sent = any(request.url == url for request in self._journal.replies)
                self._journal.forget_pages()
                reply, failure = fetched.reply, fetched.failure
                if not was_sent and failure in PASSING:
                    self.unheard = failure
                    raise Spent
                target = self.inside(url, reply.location) if reply.location and not failure else None
                good = not failure and 200 <= (reply.status or 200) < 300
                failed = was_sent and (failure is not None or (reply.status or 200) >= 500)
                notes[url] = (target, reader(url, reply) if good else None, failed)
            target, value, failed = notes[url]
            self._failures += failed
            if target is None:
                return value
            url = target
        return None
