"""One response to the document that its scripts make of it.

The browser is given the response that we already have. Each request of its scripts comes back to us, and is either
fetched as a crawl's would be, one at a time, or turned down.
"""

import asyncio
import contextlib
import re
import tempfile
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable
from pathlib import Path
from time import monotonic
from typing import TypeVar
from weakref import WeakValueDictionary

from playwright import async_api as playwright

from webcensus.errors import InputError
from webcensus.facts.category.categories import Category
from webcensus.facts.category.read import read_page
from webcensus.facts.template import is_shell, may_run_scripts
from webcensus.net.messages import MAX_BODY, MISSING, Origin, Purpose, Reply
from webcensus.net.options import NetworkOptions
from webcensus.observe.engine.tasks import LiveWeb
from webcensus.observe.render.seal import (
    MAX_FETCHED,
    MAX_REQUESTS,
    MAX_SECONDS,
    MAX_SHARED,
    TABS,
    WAIT_IF_EMPTY,
    Chromium,
)
from webcensus.observe.visit.browser import Browser
from webcensus.observe.visit.cookies import CookieJar
from webcensus.observe.visit.journal import Journal
from webcensus.outcomes import Outcome
from webcensus.page.body_types import BodyType, type_of
from webcensus.page.parsed import parse

_Result = TypeVar("_Result")

_QUIET = 0.4  # seconds without a request or a change, after which a page that shows something is done
_SECONDS_TO_READ = 3.0
_SECONDS_TO_CLOSE = 10.0
_MAX_HOPS = 5
_FETCHED = ("script", "xhr", "fetch")
_AS_RENDERED = [("Content-Type", "text/html; charset=utf-8")]
_BROKEN = (Category.BLANK, Category.ERROR)
_MOVED = "moved"  # the detail of a reply that came by a redirect
_BLANK_PICTURE = Reply(
    None, b"HTTP/1.1 200 OK\r\nContent-Type: image/svg+xml", b'<svg xmlns="http://www.w3.org/2000/svg"/>'
)
_CONTENT_TYPE = re.compile(rb"(?im)\r?\n(?:content-type|refresh)[ \t]*:[^\r\n]*")
# It runs in a world of its own, where the page cannot have changed these functions.
_DOCUMENT = f"""{{
    const root = document.documentElement, roots = [];
    const gather = tree => tree.querySelectorAll("*").forEach(
        node => node.shadowRoot && roots.push(node.shadowRoot) && gather(node.shadowRoot));
    gather(document);
    const start = root.cloneNode().outerHTML.replace(/<\\/[^<]*$/, "");
    const html = "<!doctype html>" + start + root.getHTML({{shadowRoots: roots}});
    [document.readyState == "complete", html.slice(0, {MAX_BODY}).toWellFormed()]
}}"""


class Renderer:
    """One browser, which is started again if it crashes."""

    def __init__(self, driver: playwright.Playwright, chromium: Chromium, starter: Path) -> None:
        self._driver, self._chromium, self._starter = driver, chromium, starter
        self._browser: playwright.Browser | None = None
        self._starting = asyncio.Lock()
        self._tabs = asyncio.Semaphore(TABS)
        self._scripts = _SharedScripts()

    async def running(self) -> playwright.Browser:
        async with self._starting:
            if self._browser is None or not self._browser.is_connected():
                try:
                    self._browser = await self._driver.chromium.launch(
                        executable_path=self._starter,
                        args=self._chromium.flags,
                        chromium_sandbox=self._chromium.sandbox,
                        ignore_default_args=["--disable-popup-blocking"],
                    )
                except playwright.Error as error:
                    raise InputError(_why_it_did_not_start(self._chromium, error.message)) from None
            return self._browser

    async def render(
        self, url: str, reply: Reply, options: NetworkOptions, web: LiveWeb, known: Journal
    ) -> Reply:
        """The document, or a redirect where a script leaves the page. `known` has what the task has learnt."""
        if type_of(reply.body, list(reply.headers))[0] is not BodyType.HTML or not may_run_scripts(
            reply.body
        ):
            return reply
        web.hang_up()  # or those who wait for a tab would hold the connections that the tabs need
        journal = Journal(dict(known.answers), known.replies)
        journal.forget_pages()
        async with self._tabs:
            for _ in range(2):  # another page may have taken the browser down
                fetcher = _Fetcher(
                    url, Browser(options, web, journal, requests=MAX_REQUESTS), web, self._scripts
                )
                fetcher.jar.keep(url, reply)
                browser = await self.running()
                with contextlib.suppress(playwright.Error, TimeoutError):
                    async with _context(browser, options) as context:
                        return await _Tab(url, reply, fetcher).rendered(context)
                if browser.is_connected():
                    break
        return Reply(Outcome.NOT_RENDERED)


@contextlib.asynccontextmanager
async def open_renderer(chromium: Chromium) -> AsyncIterator[Renderer]:
    with tempfile.TemporaryDirectory(prefix="webcensus-") as folder:
        async with playwright.async_playwright() as driver:
            renderer = Renderer(driver, chromium, chromium.starter(Path(folder)))
            await renderer.running()
            yield renderer


def _why_it_did_not_start(chromium: Chromium, log: str) -> str:
    if chromium.sandbox and "sandbox" in log.lower().replace("--no-sandbox ", ""):
        return "Chromium cannot start its sandbox here: allow user namespaces, or give --no-sandbox"
    cause = next(reversed(re.findall(r"\[err\] (.+)", log)), log.partition("\n")[0])
    return (
        f"{chromium.command[-1]} did not start as a headless Chromium ({cause[:200]}): give another --browser"
    )


@contextlib.asynccontextmanager
async def _context(
    browser: playwright.Browser, options: NetworkOptions
) -> AsyncIterator[playwright.BrowserContext]:
    """It shares no cookie or cache with another page. A browser that does not answer is ended."""
    context = None
    try:
        async with asyncio.timeout(_SECONDS_TO_CLOSE):
            context = await browser.new_context(
                user_agent=options.user_agent, service_workers="block", accept_downloads=False
            )
        yield context
    finally:
        try:
            async with asyncio.timeout(_SECONDS_TO_CLOSE):
                await (context or browser).close()
        except (playwright.Error, TimeoutError):
            await browser.close()


class _SharedScripts:
    """Many sites load the same few."""

    def __init__(self) -> None:
        self.under_way: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._replies: OrderedDict[str, Reply] = OrderedDict()
        self._bytes = 0

    def take(self, url: str) -> Reply | None:
        if reply := self._replies.pop(url, None):
            self._bytes -= _size(url, reply)
        return reply

    def keep(self, url: str, reply: Reply) -> None:
        self._replies[url] = reply
        self._bytes += _size(url, reply)
        while self._bytes > MAX_SHARED:
            self.take(next(iter(self._replies)))


def _size(url: str, reply: Reply) -> int:
    return len(url) + len(reply.head or b"") + len(reply.body) + len(reply.certificate or "")


class _Fetcher:
    """The requests of one page. Only cookies that a server set are sent, so no script can answer a challenge."""

    def __init__(self, page: str, browser: Browser, web: LiveWeb, scripts: _SharedScripts) -> None:
        self._origin = Origin.of(page).url("")
        self.jar = CookieJar()
        self._browser, self._web, self._scripts = browser, web, scripts
        self._bytes_left = MAX_FETCHED

    async def get(self, url: str, *, is_script: bool) -> Reply | None:
        """None where a browser might have got more."""
        if not is_script:
            reply = await self._through_redirects(url, self.jar)
        else:
            lock = self._scripts.under_way.setdefault(url, asyncio.Lock())
            if lock.locked():
                self._web.hang_up()
            async with lock:
                reply = self._scripts.take(url) or await self._through_redirects(url, CookieJar())
                if reply:
                    self._scripts.keep(url, reply)
        self._bytes_left -= len(reply.body) if reply else 0
        return reply if self._bytes_left >= 0 else None

    def locate(self, url: str) -> str | None:
        return self._browser.locate(url, "")

    async def _through_redirects(self, url: str, jar: CookieJar) -> Reply | None:
        """The browser would follow one by itself, past us."""
        target = self.locate(url)
        for hop in range(_MAX_HOPS):
            if target is None or self._bytes_left < 0:
                break
            _, reply, failure = await self._browser.fetch(
                target, Purpose.SCRIPT, cookie=jar.header(target), asked_by=self._origin
            )
            self._browser.journal.forget_pages()
            if failure or not reply.complete:
                break
            jar.keep(target, reply)
            if not reply.location:
                reply = reply._replace(detail=_MOVED if hop else None)
                return reply if 200 <= (reply.status or 200) < 300 or reply.status in MISSING else None
            target = self._browser.locate(target, reply.location)
        return None


class _Tab:
    def __init__(self, url: str, reply: Reply, fetcher: _Fetcher) -> None:
        self._url, self._reply, self._fetcher = url, reply, fetcher
        self._asked: asyncio.Queue[playwright.Route] = asyncio.Queue()
        self._seconds_left = MAX_SECONDS  # the time that we take to fetch does not count
        self._answers_left = 10 * MAX_REQUESTS  # pictures and the like are answered too
        self._was_refused = self._has_moved_script = False
        self._frame: playwright.Frame | None = None
        self._leaving: playwright.Request | None = None

    async def rendered(self, context: playwright.BrowserContext) -> Reply:
        await self._timed(context.route("**/*", self._take))
        page = await self._timed(context.new_page())
        page.on("websocket", self._note_refusal)
        session = await self._timed(context.new_cdp_session(page))
        opening = asyncio.create_task(session.send("Page.navigate", {"url": self._url}))
        try:
            first = await self._timed(self._asked.get())
            self._frame = page.main_frame
            await self._timed(_give(first, self._reply))
            frame = (await self._timed(opening))["frameId"]
        finally:
            opening.cancel()
        letters, fetched_at = -1, monotonic()
        while True:
            route = await self._next_request()
            if route and not (self._is_spent or self._leaving):
                await self._answer(route)
                fetched_at = monotonic() if route.request.resource_type in _FETCHED else fetched_at
                continue
            has_loaded, document = await self._timed(_document(session, frame))
            if self._leaving:
                return self._left_for(self._leaving)
            shown = read_page(document, self._url, headers=_AS_RENDERED)
            is_empty = is_shell(shown) and not shown.frames
            earlier, letters = letters, len(shown.visible.text)
            is_steady = monotonic() - fetched_at > (WAIT_IF_EMPTY if is_empty else _SECONDS_TO_READ) or (
                letters == earlier and not is_empty
            )
            if self._is_spent or (has_loaded and is_steady and self._asked.empty()):
                if (is_empty or shown.category in _BROKEN) and (self._was_refused or self._is_spent):
                    return Reply(Outcome.NOT_RENDERED)
                return self._result(document, is_bare=is_empty and not letters)

    async def _take(self, route: playwright.Route) -> None:
        """A page answers no question while it is about to be left, so that is called off at once."""
        with contextlib.suppress(playwright.Error):
            if route.request.is_navigation_request() and route.request.frame is self._frame:
                self._leaving = route.request
                await route.abort("aborted")
                return
        self._asked.put_nowait(route)

    @property
    def _is_spent(self) -> bool:
        """Some time is left, to take the document as it is."""
        return self._answers_left <= 0 or self._seconds_left < _SECONDS_TO_READ

    def _result(self, document: bytes, *, is_bare: bool) -> Reply:
        if is_bare and not parse(document, self._url, _AS_RENDERED).tree.has_media():
            document = b""  # its scripts have run, and a visitor sees nothing
        head = _CONTENT_TYPE.sub(b"", self._reply.head or b"HTTP/1.0 200 OK")
        head += "".join(f"\r\n{name}: {value}" for name, value in _AS_RENDERED).encode()
        return self._reply._replace(head=head, body=document, certificate=None)

    def _left_for(self, request: playwright.Request) -> Reply:
        """A page that reloads or submits itself is a challenge, or waits for what we do not give."""
        if request.method != "GET" or self._fetcher.locate(request.url) in (None, self._url):
            return Reply(Outcome.NOT_RENDERED)
        return Reply(None, b"HTTP/1.1 302 By a script\r\nLocation: " + request.url.encode())

    async def _next_request(self) -> playwright.Route | None:
        with contextlib.suppress(TimeoutError):
            return await self._timed(asyncio.wait_for(self._asked.get(), _QUIET))
        return None

    async def _answer(self, route: playwright.Route) -> None:
        request, reply = route.request, None
        self._answers_left -= 1
        if request.resource_type == "stylesheet":
            # Many an application stops if one fails, and none is of use.
            reply = Reply(None, b"HTTP/1.1 200 OK\r\nContent-Type: text/css")
        elif request.resource_type in _FETCHED:
            if request.method == "GET":
                reply = await self._fetcher.get(request.url, is_script=request.resource_type == "script")
            # A script that came by a redirect looks for its parts beside the first URL, and may miss them.
            self._was_refused |= reply is None or (reply.status in MISSING and self._has_moved_script)
            self._has_moved_script |= bool(reply and reply.detail == _MOVED)
        elif request.resource_type == "image":  # an application may wait for one
            reply = _BLANK_PICTURE
        elif request.resource_type not in ("font", "media", "manifest", "ping"):
            self._was_refused = True
        await self._timed(_give(route, reply) if reply else route.abort())

    def _note_refusal(self, _socket: object) -> None:
        self._was_refused = True

    async def _timed(self, work: Awaitable[_Result]) -> _Result:
        began = monotonic()
        try:
            return await asyncio.wait_for(work, max(0.0, self._seconds_left))
        finally:
            self._seconds_left -= monotonic() - began


async def _give(route: playwright.Route, reply: Reply) -> None:
    """No other header is passed on, since some make a browser connect by itself."""
    content_type = reply.header("content-type")
    headers = {"content-type": content_type} if content_type and content_type.isprintable() else {}
    await route.fulfill(status=reply.status or 200, headers=headers, body=reply.body)


async def _document(session: playwright.CDPSession, frame: str) -> tuple[bool, bytes]:
    """Whether it has loaded, and its markup. A script may have removed it all."""
    world = await session.send("Page.createIsolatedWorld", {"frameId": frame})
    asked = {"expression": _DOCUMENT, "contextId": world["executionContextId"], "returnByValue": True}
    has_loaded, text = (await session.send("Runtime.evaluate", asked))["result"].get("value") or (True, "")
    return has_loaded, text.encode()[:MAX_BODY]
