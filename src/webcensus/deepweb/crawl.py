"""One site's crawl. It follows links by GET, submits nothing, and notes the forms that it meets."""

import heapq
import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import cache, partial
from typing import NamedTuple
from urllib.parse import parse_qsl

from webcensus.deepweb.bans import Response, Shown, Trail, shown_by, shown_by_failure
from webcensus.facts.category.read import Page, read_page
from webcensus.facts.template import is_shell, may_run_scripts
from webcensus.names.clean import registrable_domain
from webcensus.net.messages import Origin, Purpose, Reply, path_of
from webcensus.net.options import NetworkOptions
from webcensus.observe.engine.tasks import Done, Job, LiveWeb
from webcensus.observe.render.seal import MAX_OF_A_CRAWL
from webcensus.observe.render.task import RenderingTask
from webcensus.observe.visit.browser import Browser
from webcensus.observe.visit.cookies import CookieJar
from webcensus.observe.visit.journal import Journal
from webcensus.outcomes import GUARDED, Outcome
from webcensus.page.duplicates import are_alike
from webcensus.page.forms.form import Form, FormKind, concepts_of
from webcensus.page.outline import Outline, read_outline
from webcensus.page.urls import UTF_8, encode, output_encoding, readable
from webcensus.store.tables import CRAWLS, CrawlResult, FoundForm
from webcensus.www import without_www

MAX_URL_LENGTH = 500
MAX_ALIKE = 20  # URLs that differ only in their numbers and the values of their query
_MAX_KNOWN = 5000

# How strongly a link promises a search form: by the concepts of the forms' lexicon that are in its text or address,
# or by stems of words that the lexicon does not tell apart from others.
_SEARCH, _CATALOGUE, _RECORDS, _CHORE = 4, 3, 2, -2
_LIKELY = (_SEARCH, _CATALOGUE)
_PROMISES = (
    (_SEARCH, {"search"}, re.compile("find|look.?up|query|opac|such")),
    (
        _CATALOGUE,
        {"catalog"},
        re.compile(r"regist(?:ry|ers?\b)|реестр|librar|bibliot|библиот|archiv|архив|一覧"),
    ),
    (_RECORDS, {"product", "listing", "registry"}, re.compile("shop|store|магазин|timetable|расписан|data")),
    (
        _CHORE,
        {"login"},
        re.compile("sign.?in|privacy|terms|cookie|impressum|[ck]onta[ck]t|контакт|print|feed|/tag/|calendar"),
    ),
)
_NO_PAGE = re.compile(
    r"\.(?:jpe?g|png|gif|webp|avif|svg|ico|bmp|tiff?|css|js|json|xml|rss|txt|csv|pdf|rtf|od[tsp]|(?:doc|xls|ppt)x?"
    r"|zip|rar|7z|gz|tgz|bz2|xz|tar|exe|msi|dmg|apk|iso|mp[34]|wav|ogg|avi|mov|mkv|webm|wmv|flv|swf|woff2?|ics)$"
)
# A GET should change nothing, but on many sites these do.
_ACTS = re.compile(
    r"log.?(?:out|off)|sign.?out|unsubscribe|add.?(?:to|2).?(?:cart|basket)|[/=?&](?:delete|remove|vote)\b"
)
_SESSION = re.compile(
    r";jsessionid=[^/?]*|(?<=[?&])(?:\w*sess\w*|sid|cfid|cftoken|utm_\w+|fbclid|gclid)=[^&]*&?", re.I
)
_VARIABLE = re.compile(r"\d+|=[^&]*")

_COOKIE_LINES = re.compile(r"^(?:set-cookie|date)[ \t]*:.*\n?(?:[ \t].*\n?)*", re.IGNORECASE | re.MULTILINE)
_LINKS_OF_A_SHELL = 5
_ROUTE = re.compile(r'href="/?(#!?/[^"]{1,200})"[^<>]{0,500}>([^<]{0,100})')  # as a browser writes markup
_MAX_ROUTES = 2
MAX_FAILURES = 5  # requests with no response, after which the site is left alone
_MAX_HOSTS = 200
_REQUESTS_A_PAGE, _FURTHER_REQUESTS = (
    3,
    10,
)  # a page may be asked again, and robots.txt and controls count too
_NOT_FOR_US = GUARDED | {Outcome.ROBOTS_DISALLOWED}
_ENDS_A_CRAWL = (Outcome.THROTTLED, Outcome.TOO_SLOW)
_AT_ONCE = 9  # frames and redirects get the highest promise, since a browser follows them unasked

Lead = tuple[str, int, int]  # a link to follow: its URL, the steps of depth that it costs, and its promise
_Render = Callable[[str, Reply], Awaitable[Reply]]


def without_session(url: str) -> str:
    """Remove session and tracking parameters, which would give one page a new URL at each visit."""
    return _SESSION.sub("", url).rstrip("?&")


def promise(url: str, text: str, encoding: str = UTF_8) -> int | None:
    """How likely a link is to lead to a search form. None if it must not be followed."""
    path = readable(path_of(url), encoding).lower()
    if len(url) > MAX_URL_LENGTH or _NO_PAGE.search(path.partition("?")[0]) or _ACTS.search(path):
        return None
    words = f"{path} {text.lower()}"
    concepts = concepts_of(words)
    return next((weight for weight, signs, stems in _PROMISES if concepts & signs or stems.search(words)), 0)


def promises_search(outline: Outline, url: str) -> bool:
    """Whether a page links to another of its site that looks like a search or a catalogue."""
    return any(
        promise(link.url, link.text, outline.encoding) in _LIKELY
        for link in outline.links
        if not link.nofollow and path_of(link.url) != path_of(url) and _stem(link.url) == _stem(url)
    )


class Frontier:
    """The pages known and not yet handed out: likely search pages first, and what looks like a trap last.

    A page's depth is that of the shortest way to it found so far.
    """

    def __init__(self, depth: int) -> None:
        self.depths: dict[str, int] = {}
        self._deepest = depth
        self._queue: list[tuple[float, int, str]] = []
        self._alike: Counter[tuple[str, int]] = Counter()
        self.promises: dict[str, int] = {}
        self._crowding: dict[str, float] = {}
        self._links: dict[str, list[Lead]] = {}  # of the pages handed out

    def add(self, url: str, depth: int, promised: int) -> None:
        is_nearer = depth < self.depths.get(url, depth + 1)
        if depth > self._deepest or (url not in self.depths and len(self.depths) >= _MAX_KNOWN):
            return
        if url not in self._links and promised > self.promises.get(url, promised - 1):
            # Each further URL of one shape and promise waits longer, so a calendar cannot crowd the rest of the site
            # out, and `/?page_id=177` is not lost among its like if it is called "Catalogue".
            shape = _VARIABLE.sub("", url), promised
            self.promises[url] = promised
            self._crowding[url] = self._alike[shape]
            self._alike[shape] += 1
        elif not is_nearer:
            return
        self.depths[url] = depth = min(depth, self.depths.get(url, depth))
        if url in self._links:  # a shorter way to a page that was fetched: its links come nearer too
            for link, step, link_promised in self._links[url]:
                self.add(link, depth + step, link_promised)
        elif self._crowding[url] < MAX_ALIKE:
            rank = depth - self.promises[url] + self._crowding[url] / 2
            heapq.heappush(self._queue, (rank, len(self.depths), url))

    def hand_out_again(self, url: str) -> None:
        self._links.pop(url, None)
        heapq.heappush(self._queue, (-math.inf, 0, url))

    def add_links(self, page: str, links: list[Lead]) -> None:
        self._links[page] = links
        for link, step, promised in links:
            self.add(link, self.depths[page] + step, promised)

    def pop(self) -> str | None:
        while self._queue:
            url = heapq.heappop(self._queue)[2]
            if url not in self._links:
                self._links[url] = []
                return url
        return None


class _Scripted(StrEnum):
    """What became of a page that may show more once its scripts have run."""

    LEFT = "left"
    RENDERED = "rendered"
    FAILED = "failed"


class _KeptPage(NamedTuple):
    """What is kept of a page. Its values are plain, since they are stored when a crawl moves to another worker."""

    links: list[Lead]
    forms: list[str]  # as JSON
    hosts: list[str]
    frames_only: bool = False
    is_redirect: bool = False
    cookie_lines: str = ""  # the headers from which the jar is filled again
    time: float = 0.0
    shown: Shown = Shown()
    failure: str | None = None
    content: str | None = None  # the fingerprint of a page that may be the front page
    scripted: str = ""


@dataclass
class CrawlTask(RenderingTask):
    """A job's detail is JSON with the `url` of the front page, and the `content` that it is known to have."""

    depth: int
    pages: int
    table = CRAWLS
    result_type = CrawlResult
    keeps_connection = True

    async def run(self, job: Job, options: NetworkOptions, web: LiveWeb, journal: Journal) -> Done:
        assert job.detail is not None
        browser = Browser(options, web, journal, requests=_REQUESTS_A_PAGE * self.pages + _FURTHER_REQUESTS)
        detail = json.loads(job.detail)
        render = (
            partial(self.renderer.render, options=options, web=web, known=journal) if self.renderer else None
        )
        return await _Crawl(detail["url"], detail["content"], self, browser, render).run()


class _Crawl:
    def __init__(
        self, start: str, content: str, limits: CrawlTask, browser: Browser, render: _Render | None
    ) -> None:
        self._start, self._content, self._limits, self._browser = start, content, limits, browser
        self._render = render
        self._scripted: Counter[str] = Counter()  # pages, by their `scripted`
        self._trail = Trail()
        self._front: str | None = None  # the URL of the first page with content, past redirects and framesets
        self._is_replaced = False  # whether that page is not the one that we know
        self._menu: set[str] = set()  # its links
        self._fetched = 0
        self._frontier = Frontier(limits.depth)
        # For each of the site's hosts, without `www.`: the origin to ask, and the folder that holds the site.
        self._scopes = {_stem(start): (Origin.of(start), "/")}
        self._forms: defaultdict[str, list[tuple[str, Form]]] = defaultdict(list)
        self._queries: set[tuple[str, bytes]] = set()
        self._hosts: dict[str, None] = {}
        self._jar = CookieJar()
        self._redirected: dict[str, str] = {}  # the cookies that we had sent to each URL that redirected us
        self._asked_twice: set[str] = set()

    async def run(self) -> Done:
        outcome = await self._follow_links()
        forms = self._distinct_forms()
        if outcome is Outcome.OK and not await self._saw_the_site(forms):
            outcome = Outcome.CRAWL_BROKE_OFF
        if outcome is Outcome.CRAWL_BROKE_OFF:
            self._forget_suspects()
        elif outcome is Outcome.OK and self._scripted[_Scripted.FAILED]:
            outcome = Outcome.NOT_RENDERED
        seen, left = len(self._frontier.depths), self._scripted[_Scripted.LEFT]
        result = CrawlResult(outcome, self._start, self._fetched, seen, forms, list(self._hosts), left)
        return Done(result, worth_retrying=outcome is Outcome.CRAWL_BROKE_OFF)

    async def _follow_links(self) -> Outcome:
        self._frontier.add(self._start, 0, 0)
        failures = 0
        while self._fetched < self._limits.pages and (url := self._frontier.pop()):
            if self._is_query(url) and url != self._start:
                continue
            page = await self._page(url, "again" if url in self._asked_twice else "")
            if page.failure in _ENDS_A_CRAWL or (page.failure in _NOT_FOR_US and url == self._start):
                return Outcome(page.failure)
            if page.failure in _NOT_FOR_US:
                continue
            self._note(url, page)
            if page.failure:
                failures += 1
            else:
                self._fetched += 1
                self._take(url, page)
            if failures >= MAX_FAILURES or (self._trail.has_turned() and not await self._control_holds()):
                return Outcome.CRAWL_BROKE_OFF
        return Outcome.OK

    def _note(self, url: str, page: _KeptPage) -> None:
        shown, promised = page.shown, self._frontier.promises[url]
        if self._front is None and page.content:
            self._is_replaced = not are_alike(page.content, self._content)
            if not (self._is_replaced and page.frames_only):  # else what we know is the text of its frames
                self._front, self._trail.front = url, shown
                self._menu = {link for link, _, _ in page.links}
        elif self._front or shown.kind in (Response.REFUSAL, Response.LOST):
            if shown.kind == Response.LOST and promised == _CHORE:  # a login behind a wall hides no database
                shown = shown._replace(kind=Response.REFUSAL)
            self._trail.add(url, shown, is_promising=0 < promised < _AT_ONCE)

    async def _saw_the_site(self, forms: list[FoundForm]) -> bool:
        """Whether the crawl could have found every form. If not, a ban may have stood in for some pages."""
        trail = self._trail
        if self._front is None or trail.has_lost_pages():
            return False
        has_database = any(form.kind == FormKind.DATABASE for form in forms)
        if self._is_replaced and not (has_database or trail.has_other_page()):
            return False
        # The control comes first. While it fails, a ban's answers would be repeated as faithfully as a site's own.
        if (trail.ends_in_suspect() or self._is_replaced) and not await self._control_holds():
            return False
        for url, look in trail.worth_repeating().items():
            if trail.look_of((await self._page(url, Purpose.CONTROL)).shown) != look:
                return False
        return True

    async def _control_holds(self) -> bool:
        if self._front is None:
            return False
        control = await self._page(self._front, f"{Purpose.CONTROL} {self._fetched}")
        is_back = self._is_replaced and control.content and are_alike(control.content, self._content)
        return not is_back and self._trail.control_holds(control.shown)

    def _forget_suspects(self) -> None:
        """Leave for the second try only the pages that were surely the site's. A ban may have given robots.txt too."""
        journal = self._browser.journal
        suspects = set(self._trail.suspects())
        keeps_pages = self._front is not None and not self._is_replaced
        journal.replies.clear()
        for key in list(journal.notes):
            url, _, occasion = key.partition(" ")
            if not keeps_pages or url in suspects or occasion.startswith(Purpose.CONTROL):
                del journal.notes[key]

    async def _page(self, url: str, occasion: str) -> _KeptPage:
        """A URL is fetched once for each `occasion`, however often the crawl moves to another worker."""
        notes = self._browser.journal.notes
        cookie = self._jar.header(url)
        key = f"{url} {occasion}".rstrip()
        if key not in notes:
            purpose = Purpose.PAGE if url == self._start else Purpose.CRAWL
            if occasion.startswith(Purpose.CONTROL):
                purpose = Purpose.CONTROL
            notes[key] = await self._fetch(url, purpose, cookie)
        page = _KeptPage(*notes[key])
        head = f"HTTP/1.1 200 OK\r\n{page.cookie_lines}".encode("latin-1")
        self._jar.keep(url, Reply(None, head, time=page.time))
        if page.is_redirect:
            self._redirected[url] = cookie
        return page._replace(shown=Shown(*page.shown))

    async def _fetch(self, url: str, purpose: Purpose, cookie: str) -> _KeptPage:
        _, reply, failure = await self._browser.fetch(url, purpose, cookie=cookie)
        self._browser.journal.forget_pages()
        if failure or reply.status == 429:
            failure = failure or Outcome.THROTTLED
            return _KeptPage([], [], [], shown=shown_by_failure(failure), failure=failure)
        lines = "".join(_COOKIE_LINES.findall((reply.head or b"").decode("latin-1")))
        page = self._read(url, reply)._replace(cookie_lines=lines, time=reply.time)
        # Few pages need their text, which takes a second parse.
        with_text = cache(partial(read_page, reply.body, url, headers=reply.headers))
        if purpose is not Purpose.CONTROL and self._needs_scripts(url, reply, page, with_text):
            page = await self._with_scripts(url, reply, page)
        if self._front in (None, url) and self._frontier.depths[url] == 0 and (reply.status or 200) < 300:
            return page._replace(content=with_text().content)
        return page

    def _needs_scripts(self, url: str, reply: Reply, page: _KeptPage, with_text: Callable[[], Page]) -> bool:
        """A shell does, and so may a page with no form whose link promised a search."""
        if page.is_redirect or (reply.status or 200) >= 300 or not may_run_scripts(reply.body):
            return False
        if self._frontier.promises[url] in _LIKELY and not page.forms:
            return True
        return len(page.links) <= _LINKS_OF_A_SHELL and is_shell(with_text())

    async def _with_scripts(self, url: str, reply: Reply, page: _KeptPage) -> _KeptPage:
        """Its `shown` stays that of the response, since a control is not rendered."""
        if self._render is None:
            return page._replace(scripted=_Scripted.LEFT)
        if self._scripted.total() >= MAX_OF_A_CRAWL:
            return page
        rendered = await self._render(url, reply)
        if rendered.failure:
            return page._replace(scripted=_Scripted.FAILED)
        more = self._read(url, rendered)
        for route in [] if more.forms else _promising_routes(url, rendered):
            if not (view := await self._render(url + route, reply)).failure:
                more = more._replace(forms=more.forms + self._read(url, view).forms)
        return page._replace(
            links=[*page.links, *more.links],
            forms=more.forms or page.forms,
            hosts=[*page.hosts, *more.hosts],
            scripted=_Scripted.RENDERED,
        )

    def _come_back(self, redirect: _KeptPage) -> None:
        """A page that sent us away to fetch a cookie is asked once more, now that we have one."""
        for target, _, _ in redirect.links:
            cookie = self._jar.header(target)
            if self._redirected.get(target, cookie) != cookie and target not in self._asked_twice:
                self._asked_twice.add(target)
                self._frontier.hand_out_again(target)

    def _read(self, url: str, reply: Reply) -> _KeptPage:
        if reply.location:
            onward = self._redirect(url, reply.location)
            return _KeptPage(onward, [], [], is_redirect=True, shown=shown_by(url, reply))
        if not 200 <= (reply.status or 200) < 300:
            return _KeptPage([], [], [], shown=shown_by(url, reply))
        outline = read_outline(reply.body, url, headers=reply.headers)
        links = self._redirect(url, outline.refresh) if outline.refresh else []
        links += self._frames(url, outline)
        hosts: dict[str, None] = {}
        for link in outline.links:
            target = self._inside(link.url)
            if target is None:
                hosts[Origin.of(link.url).host] = None
            elif not link.nofollow and (promised := promise(target, link.text, outline.encoding)) is not None:
                links.append((target, 1, promised))
        forms = [form.to_json() for form in outline.forms]
        targets = {link for link, _, _ in links}
        shown = shown_by(url, reply, outline.title, len(targets & self._menu if self._front else targets))
        return _KeptPage(links, forms, list(hosts), outline.frames_only, shown=shown)

    def _redirect(self, url: str, reference: str) -> list[Lead]:
        target = self._browser.locate(url, reference)
        if target and self._inside(target) and promise(target, "") is not None:
            return [(target, 0, _AT_ONCE)]
        return []

    def _frames(self, url: str, outline: Outline) -> list[Lead]:
        """A site's own frames, and any that are all it shows. Others are maps, videos and advertisements."""
        domain = registrable_domain(Origin.of(url).host)
        return [
            (target, 0, _AT_ONCE)
            for source in outline.frames
            if (target := self._browser.locate(url, source))
            and promise(target, "") is not None
            and (outline.frames_only or registrable_domain(Origin.of(target).host) == domain)
        ]

    def _take(self, url: str, page: _KeptPage) -> None:
        if page.scripted:
            self._scripted[page.scripted] += 1
        for link, steps, _ in page.links:
            if page.frames_only and not steps and self._frontier.depths[url] == 0:
                # A front page that only frames another host's pages: the site lives there.
                folder = _path(link).rpartition("/")[0]
                self._scopes.setdefault(_stem(link), (Origin.of(link), f"{folder}/"))
        self._frontier.add_links(url, page.links)
        if page.is_redirect:
            self._come_back(page)
        for form in map(Form.from_json, page.forms):
            self._forms[form.identity].append((url, form))
            if form.action:
                path = _path(form.action)
                encoding = output_encoding(form.charset)
                self._queries |= {
                    (path, encode(field.name, encoding)) for field in form.fields if field.is_entered
                }
        if len(self._hosts) < _MAX_HOSTS:
            self._hosts.update(dict.fromkeys(page.hosts))

    def _inside(self, url: str) -> str | None:
        """The one spelling of a URL of this site; None for any other."""
        origin, folder = self._scopes.get(_stem(url), (None, ""))
        located = self._browser.locate(url, "")
        if origin is None or located is None or not path_of(url).startswith(folder):
            return None
        theirs = Origin.of(located)
        if theirs.scheme == origin.scheme and theirs.port != origin.port:
            return None
        return without_session(origin.url(path_of(url)))

    def _is_query(self, url: str) -> bool:
        """Whether the URL fills in one of the site's forms, so that following it would submit a query."""
        pairs = parse_qsl(url.partition("?")[2], True, encoding="latin-1")
        return any((_path(url), name.encode("latin-1")) in self._queries for name, _ in pairs)

    def _distinct_forms(self) -> list[FoundForm]:
        """Give each form once, however many pages show it, with the kind that it was most often given."""
        found = []
        depths = self._frontier.depths
        for sightings in self._forms.values():
            [(kind, _)] = Counter(form.kind for _, form in sightings).most_common(1)
            alike = [(url, form) for url, form in sightings if form.kind == kind]
            url, form = min(alike, key=lambda sighting: depths[sighting[0]])
            found.append(found_form(form, url, depths[url]))
        return found


def _promising_routes(url: str, rendered: Reply) -> list[str]:
    """Some applications have all their pages at one URL, and tell them apart by the fragment."""
    links = dict(_ROUTE.findall(rendered.body.decode(errors="replace")))
    promises = {
        route: promise(Origin.of(url).url(route.lstrip("#!")), text) or 0 for route, text in links.items()
    }
    return [
        route for route in heapq.nlargest(_MAX_ROUTES, promises, promises.__getitem__) if promises[route] > 0
    ]


def found_form(form: Form, url: str, depth: int) -> FoundForm:
    return FoundForm(
        url, depth, form.action, form.method, form.kind, form.score, form.database, form.to_json()
    )


def _stem(url: str) -> str:
    return without_www(Origin.of(url).host)


def _path(url: str) -> str:
    return path_of(url).partition("?")[0]
