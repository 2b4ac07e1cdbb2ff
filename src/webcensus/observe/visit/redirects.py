"""Following a page's redirects, by header, refresh or script, to where they end."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote

from webcensus.facts.category.categories import Category
from webcensus.facts.category.judge import wall_at
from webcensus.facts.category.notices import MAX_OWN_LINKS, size_of
from webcensus.facts.category.read import Page, read_page
from webcensus.facts.category.rulebook import gateway_rule, marketplace_at
from webcensus.names.clean import registrable_domain
from webcensus.net.messages import Origin, Purpose, Reply, path_of
from webcensus.observe.visit.browser import Browser, Fetched
from webcensus.observe.visit.cookies import CookieJar
from webcensus.outcomes import PASSING, Outcome
from webcensus.progress import log
from webcensus.www import without_www

MAX_REDIRECTS = 20  # as in browsers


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
        self.own_redirects: list[Reply] = []  # on the way to the front page, and inside its domain
        self._browser = browser
        self._jar = CookieJar()

    async def front_page(self, first: Fetched, domain: str) -> Landing:
        """Follow redirects inside `domain`, and outside it only on a detour that may lead back."""
        chain = _Chain(domain, self.own_redirects)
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
            here, reference = _arrival(fetched, self._browser.robots_error(fetched))
            is_end = reference is None and here.failure is None and (here.reply.status or 200) < 300
            if is_end and chain and chain.is_at_home and (rendered := await self._browser.rendered(here.url)):
                here, reference = _arrival(rendered, None)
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

    def __init__(self, domain: str, own_redirects: list[Reply]) -> None:
        self._domain = domain
        self._own_redirects = own_redirects
        self._exit: Landing | None = None  # where they last left the domain, unless they have come home
        self._unmet: str | None = None  # why a browser may get further than we do
        self._start: str | None = None  # the URL that gave the first redirect

    @property
    def is_at_home(self) -> bool:
        return self._exit is None

    def step(self, here: Landing, target: str) -> Landing | None:
        """The end, if `target` is not to be asked for."""
        self._start = self._start or here.url
        if self._exit is None:
            self._own_redirects.append(here.reply)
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
            if not is_detour(target, self._domain):
                return self._exit
            self._unmet = f"its detour through {host} did not let us in"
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
        if self._start and self._ends_at_consent_wall(self._start, end):
            return wall._replace(evidence=f"it redirects to a consent wall at {Origin.of(end.url).host}")
        if self._exit is None:
            return wall if self._unmet and page and status in (401, 403) else end
        # A service may send the browser home by a form that submits itself, or by a computed URL.
        return wall if page and (page.script.leaves or status >= 500) else self._exit

    def _ends_at_consent_wall(self, start: str, end: Landing) -> bool:
        shown = end.page if end.failure is None and (end.reply.status or 200) < 300 else None
        if self._exit:  # a wall may pass us on to a URL that no longer has the way back
            return any(is_consent_wall(start, url, shown) for url in (self._exit.url, end.url))
        return is_consent_wall(start, end.url, shown)


def _arrival(fetched: Fetched, robots_error: Reply | None) -> tuple[Landing, str | None]:
    """What one reply shows, and the reference that it sends a browser on to."""
    url, reply, failure = fetched
    status = reply.status or 200
    # A wall that answers 503 does so for robots.txt too, and so does a CDN that cannot reach the site.
    if robots_error and (page := _read(url, robots_error)):
        if page.category is Category.BLOCKED:
            return Landing(url, robots_error, Outcome.BOT_WALL, page), None
        if gateway_rule(robots_error.status or 200, robots_error.headers, robots_error.body):
            return Landing(url, robots_error, Outcome.ORIGIN_BROKEN, page), None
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


# Telling a detour, through a sign-on service or a consent wall, from a move to another site.
# A detour is known by its shape: the URL is told the way back. Words help where the way back is opaque.

_SIGN_ON = re.compile(
    r"(?<![a-z0-9])(?:log[-_]?[io]n|sign[-_]?[io]n|sso|idp|cas|adfs|saml2?|o?auth[0-9]?|authori[sz]e|authenticate"
    r"|openid|passport|shibboleth)(?![a-z0-9])"
)
_CONSENT = re.compile(
    r"consent(?:ement|imi?ento)?(?![a-z])|consenso|cookie[-_]?(?:wall|muur|gate)|privacy[-_]?(?:wall|gate)"
    r"|zustimmung|einwilligung|toestemming|samty[ck]ke|suostumus|souhlas|(?<![a-z])zgod[ay](?![a-z])"
)
# An ordinary page may be named so too.
_PRIVACY = re.compile(r"privacy|cookie|gdpr|dsgvo|rgpd|datenschutz|(?<![a-z])(?:cmp|tcf|guce|rodo)(?![a-z])")
# Parameters of SAML, OAuth and WS-Federation, in which the way back may be opaque.
_OF_A_PROTOCOL = frozenset({"samlrequest", "relaystate", "response_type", "wtrealm"})
_WAY_BACK = re.compile(r"back|return|retpath|next|continue|redir|goto|service|dest|target")
_FOR_STATISTICS = re.compile(r"utm_.*|ref|referr?er|source|src|domain")
# A site that has moved may tell its new home where the visitor came from. So may a wall be told.
_WHENCE = re.compile(rf"{_FOR_STATISTICS.pattern}|.*from.*|via|old.*|origin")
_ESCAPES = 3  # a way back that has passed through several services is escaped by each
_ASKING_ELEMENTS = frozenset({"form", "button", "input", "script", "iframe", "a"})
_PASSWORD = re.compile(rb"type=[\"']?password", re.IGNORECASE)


def is_detour(url: str, domain: str) -> bool:
    """Whether a URL outside `domain` is named as a sign-on service or a wall, or is told the way back into `domain`.

    A marketplace's `/domain/NAME` or `?domain=NAME` is neither.
    """
    if _is_sign_on(url, domain) or _is_named_as_wall(url, domain):
        return True
    return any(not _FOR_STATISTICS.fullmatch(key) for key in _ways_back(url, domain))


def is_consent_wall(start: str, url: str, page: Page | None) -> bool:
    """Whether redirects from `start` that went to `url`, and did not lead home again, met a consent wall.

    `page` is what they ended at, if it came with success.
    """
    home, host = Origin.of(start).host, Origin.of(url).host
    domain = registrable_domain(home)
    if marketplace_at(url) or (page and page.category in (Category.PARKED, Category.SUSPENDED)):
        return False
    is_inside = registrable_domain(host) == domain
    # A site has its menus. A wall's text may be long, as it lists its partners.
    has_menus = page and size_of(page.visible._replace(text=""), host).own_links > MAX_OWN_LINKS
    if _is_named_as_wall(url, domain):
        return not (is_inside and has_menus)
    if page is None or has_menus:
        return False
    if is_inside and _CONSENT.search(_words_of(url, domain)):
        return True
    if without_www(host) == without_www(home) or _is_sign_on(url, domain):
        return False
    asks = not _ASKING_ELEMENTS.isdisjoint(page.elements.split()) and not _PASSWORD.search(page.response[0])
    return asks and any(not _WHENCE.fullmatch(key) for key in _ways_back(url, domain))


def _is_sign_on(url: str, domain: str) -> bool:
    host = Origin.of(url).host
    path, _, query = path_of(url).partition("?")
    is_named = _SIGN_ON.search(f"{host.rpartition('.')[0]} {path.lower()}".replace(domain, " "))
    if is_named and (query or _SIGN_ON.match(host)):
        return True
    return any(key in _OF_A_PROTOCOL for key, _ in _parameters(url))


def _is_named_as_wall(url: str, domain: str) -> bool:
    """A name alone is not enough, since a site may move to a page about privacy or cookies."""
    words = _words_of(url, domain)
    if _CONSENT.search(words) and any(key and not _WHENCE.fullmatch(key) for key, _ in _parameters(url)):
        return True
    is_named = _CONSENT.search(words) or _PRIVACY.search(words)
    return bool(is_named) and any(not key.startswith("utm_") for key in _ways_back(url, domain))


def _words_of(url: str, domain: str) -> str:
    """Its sub-domain and its path. A registered name says what its owner sells."""
    host = Origin.of(url).host
    path = path_of(url).partition("?")[0].lower()
    return f"{host.removesuffix(registrable_domain(host))} {path.replace(domain, ' ')}"


def _parameters(url: str) -> Iterator[tuple[str, str]]:
    """Each key in lower case, with its value. The path comes first, with no key."""
    path, _, query = path_of(url).partition("?")
    yield "", path
    for name, _, value in (pair.partition("=") for pair in query.split("&") if pair):
        yield name.lower(), value or name


def _ways_back(url: str, domain: str) -> Iterator[str]:
    """The keys of the parameters that lead into `domain`."""
    home = rf"(?:[\w-]{{1,63}}\.){{0,5}}{re.escape(domain)}(?![\w.-])"
    is_inside = registrable_domain(Origin.of(url).host) == domain
    for key, value in _parameters(url):
        text = _revealed(value)
        start = "(?:^|//)" if _WAY_BACK.search(key) else "//"
        is_own_path = is_inside and key != "" and text.startswith("/")
        if is_own_path or key == "redirect_uri" or (domain in text and re.search(start + home, text)):
            yield key


def _revealed(value: str) -> str:
    """A value without its escapes, and then what it says if it is Base64."""
    for _ in range(_ESCAPES):
        value = unquote(value)
    with suppress(ValueError):
        value += " " + unquote(base64.urlsafe_b64decode(f"{value}==").decode("latin-1"))
    return value.lower()
