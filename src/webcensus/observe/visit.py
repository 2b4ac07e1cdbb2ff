"""One name's visit: its front page, through redirects and frames, to the facts that a survey keeps."""

import re
from typing import NamedTuple

from webcensus.facts.category.categories import Category
from webcensus.facts.category.read import MAX_FRAMES, Page, read_page
from webcensus.facts.category.verdict import Framed, VisitVerdict, categorise, without_page
from webcensus.facts.core.registry import Registry
from webcensus.names.domains import registrable_domain
from webcensus.net.messages import Origin, Purpose, Reply
from webcensus.observe.browser import Browser, Fetched
from webcensus.observe.findings import Findings
from webcensus.observe.reading import read_in_visit
from webcensus.outcomes import PASSING, Outcome
from webcensus.progress import log

MAX_REDIRECTS = 20  # as in browsers
MAX_FRAME_DEPTH = 3
_MAX_COOKIES = 20

_COOKIE = re.compile(r"([!-:<>-~]{1,100}) *= *+([ -:<-~]{0,4096})(?:;|$)")


class _Landing(NamedTuple):
    """Where redirects ended. With neither a failure nor a page, `url` is outside the domain, and was not asked."""

    url: str
    reply: Reply
    failure: Outcome | None = None
    page: Page | None = None


class Visited(NamedTuple):
    findings: Findings
    worth_retrying: bool


def header_text(reply: Reply) -> str:
    return "\n".join(f"{name}: {value}" for name, value in reply.headers)


async def visit(host: str, browser: Browser, registry: Registry, url: str | None = None) -> Visited:
    """Visit the host's front page, or `url` in its place. Runs, imports, analyses and look-ups all come here."""
    with registry.rules.in_force():
        first = await (browser.fetch(url, Purpose.PAGE) if url else browser.open(host))
        under_way = _Visit(host, browser, registry)
        findings = await under_way.findings(first)
    unheard = findings.headers is None and browser.journal.has_passing_failures()
    return Visited(findings, under_way.worth_retrying or unheard)


class _Visit:
    def __init__(self, host: str, browser: Browser, registry: Registry) -> None:
        self.worth_retrying = False
        self._host, self._browser, self._registry = host, browser, registry
        self._hosts: dict[str, None] = {}
        self._frame_urls: set[str] = set()
        self._frame_doubt: Outcome | None = None  # why a framed page could not be told

    async def findings(self, first: Fetched) -> Findings:
        """Go on from the reply to the request for the host's front page."""
        host = self._host
        landing = await self._follow(first, Purpose.PAGE, registrable_domain(host))
        self.worth_retrying |= landing.failure in PASSING
        if not first.reply.answered:
            return Findings(landing.failure or Outcome.OK, certificate=self._validity(None))
        page, went_on, last = landing.page, landing.reply is not first.reply, Origin.of(landing.url)
        framed: list[Framed] = []
        if page and landing.failure is None and 200 <= (landing.reply.status or 200) < 300:
            framed = await self._framed_pages(landing.url, page, MAX_FRAME_DEPTH)
            verdict = categorise(host, page, framed, self._frame_doubt)
            self._hosts.update(dict.fromkeys(page.linked_hosts))
        elif page and landing.failure in (None, Outcome.BOT_WALL):
            verdict = VisitVerdict(landing.failure or Outcome.OK, page.category, page.evidence)
        else:
            verdict = without_page(host, last.host, landing.failure)
        self._hosts.pop(host, None)
        lost = landing.failure in (Outcome.REDIRECT_LOOP, Outcome.BAD_REDIRECT)
        # Only a page speaks for the name. Where none was reached, the name keeps its first response.
        shown = landing.reply if page else first.reply
        findings = Findings(
            **verdict._asdict(),
            first_status=first.reply.status if page and went_on else None,
            first_headers=header_text(first.reply) if page and went_on else None,
            status=None if first.failure else shown.status,
            headers=header_text(shown),
            complete=shown.complete,
            final_url=landing.url,
            final_host=last.host if (page or landing.failure) and not lost else None,
            title=page.title if page else None,
            certificate=self._validity(first.url),
            discovered=tuple(self._hosts),
            secure=last.scheme == "https" and last not in self._browser.bad_certificates,
        )
        pages = [page, *(it.page for it in framed)] if page and findings.outcome is Outcome.OK else []
        facts = read_in_visit(self._registry, host, self._browser.journal, findings, pages, shown.body)
        return findings._replace(facts=facts)

    async def _follow(self, fetched: Fetched, purpose: Purpose, domain: str | None) -> _Landing:
        """Follow HTTP redirects and meta refreshes, inside `domain` if one is given."""
        # Some pages redirect to themselves until a cookie comes back. Each domain gets its own alone.
        jars: dict[str, dict[str, str]] = {}
        asked = {(fetched.url, "")}
        while fetched.failure is None:
            url, reply = fetched.url, fetched.reply
            status, reference = reply.status or 200, reply.location
            if reply.lacks_body:
                return _Landing(url, reply, Outcome.NO_BODY)
            if reference is None:
                page = _read(url, reply)
                if page is None:
                    return _Landing(url, reply, Outcome.UNREADABLE)
                if page.category is Category.BLOCKED:  # a wall's own refresh leads to its challenge
                    return _Landing(
                        url, reply, Outcome.THROTTLED if status == 429 else Outcome.BOT_WALL, page
                    )
                reference = page.refresh if status < 400 else None
                if reference is None:
                    failure = Outcome.BAD_REDIRECT if 300 <= status < 400 else None
                    return _Landing(url, reply, failure, page)
            target = self._browser.locate(url, reference)
            if target is None:
                return _Landing(url, reply, Outcome.BAD_REDIRECT)
            host = Origin.of(target).host
            self._hosts[host] = None
            if domain and registrable_domain(host) != domain:
                return _Landing(target, reply)
            _keep_cookies(jars.setdefault(registrable_domain(Origin.of(url).host), {}), reply)
            cookie = "; ".join(map("=".join, jars.get(registrable_domain(host), {}).items()))
            if (target, cookie) in asked or len(asked) > MAX_REDIRECTS:
                return _Landing(url, reply, Outcome.REDIRECT_LOOP)
            asked.add((target, cookie))
            fetched = await self._browser.fetch(target, purpose, cookie=cookie)
        if fetched.failure is Outcome.ROBOTS_ERROR:
            # A wall that answers 503 does so for robots.txt too, and says nothing of the site behind it.
            page = _read(fetched.url, fetched.reply)
            if page and page.category is Category.BLOCKED:
                return _Landing(fetched.url, fetched.reply, Outcome.BOT_WALL, page)
        return _Landing(*fetched)

    async def _framed_pages(self, url: str, page: Page, depth: int) -> list[Framed]:
        """Each page that this one frames, in document order. A page counts once."""
        pages = []
        self._frame_urls.add(url)
        for source in page.frames if depth else ():
            target = self._browser.locate(url, source)
            if target is None or target in self._frame_urls or len(self._frame_urls) > MAX_FRAMES:
                continue
            self._frame_urls.add(target)
            self._hosts[Origin.of(target).host] = None
            landing = await self._follow(
                await self._browser.fetch(target, Purpose.FRAME), Purpose.FRAME, None
            )
            self.worth_retrying |= landing.failure in PASSING
            if _hides_page(landing):
                self._frame_doubt = landing.failure
            elif landing.page:
                pages.append(Framed(Origin.of(landing.url).host, landing.page))
                pages += await self._framed_pages(landing.url, landing.page, depth - 1)
        return pages

    def _validity(self, answered_at: str | None) -> str | None:
        for origin, fault in self._browser.bad_certificates.items():
            if origin.host == self._host:
                return fault
        return "valid" if answered_at and answered_at.startswith("https:") else None


def _read(url: str, reply: Reply) -> Page | None:
    try:
        return read_page(reply.body, url, status=reply.status or 200, headers=reply.headers)
    except Exception as error:  # a fault of ours, which must cost this page and not the run
        log.warning(f"could not read {url!r}: {error!r}")
        return None


def _hides_page(landing: _Landing) -> bool:
    """Whether a frame may show a browser a page that we did not get. A wall's own page speaks for itself."""
    failure = landing.failure
    if failure is None or failure is Outcome.BOT_WALL or failure.stage == "guard":
        return False
    return failure.could_not_tell


def _keep_cookies(jar: dict[str, str], reply: Reply) -> None:
    for name, value in reply.headers:
        match = _COOKIE.match(value) if name == "set-cookie" else None
        if match and (match[1] in jar or len(jar) < _MAX_COOKIES):
            jar[match[1]] = match[2]
