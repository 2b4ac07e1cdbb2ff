"""One name's visit: its front page, through redirects and frames, to the facts that a survey keeps."""

import re
from typing import NamedTuple

from webcensus.facts.category.categories import Category
from webcensus.facts.category.read import MAX_FRAMES, Page, read_page, structure_of
from webcensus.names.domains import registrable_domain, split_name
from webcensus.net.messages import Origin, Purpose, Reply
from webcensus.observe.browser import Browser, Fetched
from webcensus.outcomes import PASSING, Outcome
from webcensus.page.content import fingerprint
from webcensus.page.look import joined
from webcensus.progress import log

MAX_REDIRECTS = 20  # as in browsers
MAX_FRAME_DEPTH = 3
_MAX_COOKIES = 20

_BANS = (Outcome.ROBOTS_DISALLOWED, Outcome.ROBOTS_UNREAD, Outcome.THROTTLED)
_COOKIE = re.compile(r"([!-:<>-~]{1,100}) *= *+([ -:<-~]{0,4096})(?:;|$)")


class Findings(NamedTuple):
    """The columns of the table `visits`, from `outcome` on. A name is a site if it has `headers`."""

    outcome: Outcome
    first_status: int | None = None  # these two only where the last response is not the first
    first_headers: str | None = None
    status: int | None = None
    headers: str | None = None
    complete: bool | None = None
    final_url: str | None = None
    final_host: str | None = None  # None where the redirects left the domain or went nowhere
    category: Category | None = None
    title: str | None = None
    structure: str | None = None
    content: str | None = None
    evidence: str | None = None  # what decided the category
    destination: str | None = None  # of a redirect out of the domain: same_suffix or elsewhere
    certificate: str | None = None
    discovered: tuple[str, ...] = ()


class _Landing(NamedTuple):
    """Where redirects ended. With neither a failure nor a page, `url` is outside the domain, and was not asked."""

    url: str
    reply: Reply
    failure: Outcome | None = None
    page: Page | None = None


class _Seen(NamedTuple):
    category: Category | None
    evidence: str | None = None
    content: str | None = None


def header_text(reply: Reply) -> str:
    return "\n".join(f"{name}: {value}" for name, value in reply.headers)


class Visit:
    def __init__(self, browser: Browser) -> None:
        self.worth_retrying = False
        self._browser = browser
        self._hosts: dict[str, None] = {}
        self._framed: set[str] = set()
        self._frame_doubt: Outcome | None = None  # why a framed page could not be told

    async def findings(self, host: str, first: Fetched) -> Findings:
        """Go on from the reply to the request for the host's front page."""
        landing = await self._follow(first, Purpose.PAGE, registrable_domain(host))
        self.worth_retrying |= landing.failure in PASSING
        outcome = landing.failure or Outcome.OK
        if not first.reply.answered:
            return Findings(outcome, certificate=self._certificate(host, None))
        page, went_on = landing.page, landing.reply is not first.reply
        lost = landing.failure in (Outcome.REDIRECT_LOOP, Outcome.BAD_REDIRECT)
        # Only a page speaks for the name. Where none was reached, the name keeps its first response.
        shown = landing.reply if page else first.reply
        structure, seen = None, _seen_at(landing)
        if page and landing.failure is None and 200 <= (landing.reply.status or 200) < 300:
            framed = await self._framed_pages(landing.url, page, MAX_FRAME_DEPTH)
            structure = page.structure
            if framed:
                structure = structure_of([page.elements, *(inner.elements for _, inner in framed)])
                seen = _seen_through_frames(host, framed) if page.category is Category.CONTENT else seen
            if seen.category is Category.BLOCKED:
                outcome, structure = Outcome.BOT_WALL, None
            elif self._frame_doubt and not framed:  # or all framesets over unseen pages would be one site
                outcome, structure = self._frame_doubt, None
                seen = _Seen(Category.BLOCKED if outcome in _BANS else None, f"in a frame: {outcome.meaning}")
            self._hosts.update(dict.fromkeys(page.linked_hosts))
        self._hosts.pop(host, None)
        return Findings(
            outcome=outcome,
            first_status=first.reply.status if page and went_on else None,
            first_headers=header_text(first.reply) if page and went_on else None,
            status=None if first.failure else shown.status,
            headers=header_text(shown),
            complete=shown.complete,
            final_url=landing.url,
            final_host=Origin.of(landing.url).host if (page or landing.failure) and not lost else None,
            category=seen.category,
            title=page.title if page else None,
            structure=structure,
            content=seen.content,
            evidence=seen.evidence,
            destination=_destination(host, landing.url) if seen.category is Category.REDIRECT else None,
            certificate=self._certificate(host, first.url),
            discovered=tuple(self._hosts),
        )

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

    async def _framed_pages(self, url: str, page: Page, depth: int) -> list[tuple[str, Page]]:
        """Each page that this one frames, with its URL, in document order. A page counts once."""
        pages = []
        self._framed.add(url)
        for source in page.frames if depth else ():
            target = self._browser.locate(url, source)
            if target is None or target in self._framed or len(self._framed) > MAX_FRAMES:
                continue
            self._framed.add(target)
            self._hosts[Origin.of(target).host] = None
            landing = await self._follow(
                await self._browser.fetch(target, Purpose.FRAME), Purpose.FRAME, None
            )
            self.worth_retrying |= landing.failure in PASSING
            if _hides_page(landing):
                self._frame_doubt = landing.failure
            elif landing.page:
                pages.append((landing.url, landing.page))
                pages += await self._framed_pages(landing.url, landing.page, depth - 1)
        return pages

    def _certificate(self, host: str, answered_at: str | None) -> str | None:
        for origin, fault in self._browser.bad_certificates.items():
            if origin.host == host:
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


def _seen_at(landing: _Landing) -> _Seen:
    page, failure = landing.page, landing.failure
    if page and failure in (None, Outcome.BOT_WALL):
        return _Seen(page.category, page.evidence, page.content)
    if failure is None:
        return _Seen(Category.REDIRECT, "it redirects out of its domain")
    if failure in _BANS:
        return _Seen(Category.BLOCKED, failure.meaning)
    return _Seen(None) if failure.could_not_tell else _Seen(Category.ERROR, failure.meaning)


def _seen_through_frames(host: str, framed: list[tuple[str, Page]]) -> _Seen:
    """One frame with content makes a site; else the first that shows anything decides."""
    shown = [(url, page) for url, page in framed if not page.frames] or framed
    contents = [(url, page) for url, page in shown if page.category is Category.CONTENT]
    if not contents:
        page = min((page for _, page in shown), key=lambda page: page.category is Category.BLANK)
        return _Seen(page.category, f"in a frame: {page.evidence}")
    hosts = dict.fromkeys([*(Origin.of(url).host for url, _ in contents), host])
    content = fingerprint(joined([page.look for _, page in contents]), hosts)
    return _Seen(Category.CONTENT, f"in a frame: {contents[0][1].evidence}", content)


def _destination(host: str, url: str) -> str:
    same = split_name(host).suffix == split_name(Origin.of(url).host).suffix
    return "same_suffix" if same else "elsewhere"


def _keep_cookies(jar: dict[str, str], reply: Reply) -> None:
    for name, value in reply.headers:
        match = _COOKIE.match(value) if name == "set-cookie" else None
        if match and (match[1] in jar or len(jar) < _MAX_COOKIES):
            jar[match[1]] = match[2]
