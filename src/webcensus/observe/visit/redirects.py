"""Following a page's redirects, by header, refresh or script, to where they end."""

import base64
import re
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote

from webcensus.facts.category.categories import Category
from webcensus.facts.category.judge import wall_at
from webcensus.facts.category.read import Page, read_page
from webcensus.names.clean import registrable_domain
from webcensus.net.messages import Origin, Purpose, Reply, path_of
from webcensus.observe.visit.browser import Browser, Fetched
from webcensus.observe.visit.cookies import CookieJar
from webcensus.outcomes import PASSING, Outcome
from webcensus.progress import log

MAX_REDIRECTS = 20  # as in browsers

# These tell a redirect to a sign-on service, which may send the visitor home again, from a move to another site.
_SIGN_ON = re.compile(
    r"(?<![a-z0-9])(?:log[-_]?[io]n|sign[-_]?[io]n|sso|idp|cas|adfs|saml2?|o?auth[0-9]?|authori[sz]e|authenticate"
    r"|openid|passport|shibboleth)(?![a-z0-9])"
)
# Parameters of SAML, OAuth and WS-Federation, in which the way back may be opaque.
_OF_A_PROTOCOL = frozenset({"samlrequest", "relaystate", "response_type", "redirect_uri", "wtrealm"})
_WAY_BACK = re.compile(r"back|return|retpath|next|continue|redir|goto|service|dest|target")
_FOR_STATISTICS = re.compile(r"utm_.*|ref|referr?er|source|src|domain")
_ESCAPES = 3  # a way back that has passed through several services is escaped by each


def is_sign_on(url: str, domain: str) -> bool:
    """Whether a URL outside `domain` is named as a sign-on service, or is told the way back into `domain`.

    A marketplace's `/domain/NAME` or `?domain=NAME` is neither.
    """
    host = Origin.of(url).host
    path, _, query = path_of(url).partition("?")
    if _SIGN_ON.search(f"{host.rpartition('.')[0]} {path.lower()}".replace(domain, " ")) and (
        query or _SIGN_ON.match(host)
    ):
        return True
    home = rf"(?:[\w-]{{1,63}}\.){{0,5}}{re.escape(domain)}(?![\w.-])"
    for name, _, value in (pair.partition("=") for pair in [f"={path}", *query.split("&")]):
        key = name.lower()
        if key in _OF_A_PROTOCOL:
            return True
        if not _FOR_STATISTICS.fullmatch(key) and domain in (text := _revealed(value or name)):
            start = "(?:^|//)" if _WAY_BACK.search(key) else "//"
            if re.search(start + home, text):
                return True
    return False


def _revealed(value: str) -> str:
    """A value without its escapes, and then what it says if it is Base64."""
    for _ in range(_ESCAPES):
        value = unquote(value)
    with suppress(ValueError):
        value += " " + unquote(base64.urlsafe_b64decode(f"{value}==").decode("latin-1"))
    return value.lower()


class Landing(NamedTuple):
    """Where redirects ended. With neither a failure nor a page, they left the domain for `url`."""

    url: str
    reply: Reply
    failure: Outcome | None = None
    page: Page | None = None
    evidence: str | None = None  # of a wall that is known by the way to it, and not by its page


class Follower:
    """The requests of one visit after its first. They share their cookies."""

    def __init__(self, browser: Browser) -> None:
        self.hosts: dict[str, None] = {}  # all that were named, in order
        self.worth_retrying = False
        self._browser = browser
        self._jar = CookieJar()

    async def front_page(self, first: Fetched, domain: str) -> Landing:
        """Follow redirects inside `domain`, and outside it only on a round trip through a sign-on service."""
        chain = _Chain(domain)
        return chain.judged(await self._follow(first, "", Purpose.PAGE, chain))

    async def frame(self, url: str) -> Landing:
        """Fetch a framed page, and follow its redirects anywhere."""
        self.hosts[Origin.of(url).host] = None
        cookie = self._jar.header(url)
        fetched = await self._browser.fetch(url, Purpose.FRAME, cookie=cookie)
        return await self._follow(fetched, cookie, Purpose.FRAME, None)

    async def _follow(
        self, fetched: Fetched, cookie: str, purpose: Purpose, chain: "_Chain | None"
    ) -> Landing:
        # Some pages redirect to themselves until a cookie comes back, so a loop is the same URL with the same cookies.
        asked = {(fetched.url, cookie)}
        while True:
            here, reference = _arrival(fetched)
            # Where a site has just sent us on, a refusal may be a ban or our own firewall.
            refused_on_the_way = here.failure is Outcome.REFUSED and len(asked) > 1
            self.worth_retrying |= here.failure in PASSING or refused_on_the_way
            if fetched.failure is None:
                self._jar.keep(here.url, here.reply)
            if reference is None:
                return here
            target = self._browser.locate(here.url, reference)
            if target is None:
                return Landing(here.url, here.reply, Outcome.BAD_REDIRECT)
            self.hosts[Origin.of(target).host] = None
            if chain and (end := chain.step(here, target)):
                return end
            cookie = self._jar.header(target)
            if (target, cookie) in asked or len(asked) > MAX_REDIRECTS:
                return Landing(here.url, here.reply, Outcome.REDIRECT_LOOP)
            asked.add((target, cookie))
            fetched = await self._browser.fetch(target, purpose, cookie=cookie)


class _Chain:
    """What a front page's redirects have passed, which decides how far they are followed and what their end shows."""

    def __init__(self, domain: str) -> None:
        self._domain = domain
        self._exit: Landing | None = None  # where they last left the domain, unless they have come home
        self._unmet: str | None = None  # why a browser may get further than we do

    def step(self, here: Landing, target: str) -> Landing | None:
        """The end, if `target` is not to be asked for."""
        host = Origin.of(target).host
        if registrable_domain(host) == self._domain:
            self._exit = None
            if here.page and here.page.script.sets_cookie:
                self._unmet = "its script sets a cookie, without which we got no page"
            return None
        if evidence := wall_at(target, host):
            self._exit = Landing(target, here.reply)
            return Landing(target, here.reply, Outcome.BOT_WALL, evidence=evidence)
        if self._exit is None:
            self._exit = Landing(target, here.reply)
            if not is_sign_on(target, self._domain):
                return self._exit
            self._unmet = f"its sign-on through {host} did not let us in"
        return None

    def judged(self, end: Landing) -> Landing:
        """Only a page in the domain speaks for the name, and we call no site broken that asked for more than we do."""
        failure, page = end.failure, end.page
        status = end.reply.status or 200
        wall = Landing(end.url, end.reply, Outcome.BOT_WALL, evidence=self._unmet)
        if failure and failure.could_not_tell:
            return end._replace(page=None, evidence=page.evidence) if self._exit and page else end
        if self._unmet and failure is Outcome.REDIRECT_LOOP:
            return wall
        if self._exit is None:
            return wall if self._unmet and page and status in (401, 403) else end
        # A service may send the browser home by a form that submits itself, or by a computed URL.
        return wall if page and (page.script.leaves or status >= 500) else self._exit


def _arrival(fetched: Fetched) -> tuple[Landing, str | None]:
    """What one reply shows, and the reference that it sends a browser on to."""
    url, reply, failure = fetched
    status = reply.status or 200
    if failure is Outcome.ROBOTS_ERROR:
        # A wall that answers 503 does so for robots.txt too, and says nothing of the site behind it.
        page = _read(url, reply)
        if page and page.category is Category.BLOCKED:
            return Landing(url, reply, Outcome.BOT_WALL, page), None
    if failure or reply.lacks_body:
        return Landing(url, reply, failure or Outcome.NO_BODY), None
    if location := reply.location:
        return Landing(url, reply), location
    page = _read(url, reply)
    if page is None:
        return Landing(url, reply, Outcome.UNREADABLE), None
    if page.category is Category.BLOCKED:  # a wall's own refresh leads to its challenge
        return Landing(url, reply, Outcome.THROTTLED if status == 429 else Outcome.BOT_WALL, page), None
    reference = page.refresh if status < 400 else None
    failure = Outcome.BAD_REDIRECT if reference is None and 300 <= status < 400 else None
    return Landing(url, reply, failure, page), reference


def _read(url: str, reply: Reply) -> Page | None:
    try:
        return read_page(reply.body, url, status=reply.status or 200, headers=reply.headers)
    except Exception as error:  # a fault of ours, which must cost this page and not the run
        log.warning(f"could not read {url!r}: {error!r}")
        return None
