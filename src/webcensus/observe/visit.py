"""One name's visit: its front page, through redirects and frames, to the facts that a survey keeps."""

from typing import NamedTuple

from webcensus.facts.category.read import MAX_FRAMES, Framed, Page, VisitVerdict, categorise, without_page
from webcensus.facts.core.registry import Registry
from webcensus.names.clean import registrable_domain
from webcensus.net.messages import Origin, Purpose, Reply
from webcensus.observe.browser import Browser, Fetched
from webcensus.observe.connection import connection_of
from webcensus.observe.cookie_values import blanked
from webcensus.observe.findings import Findings
from webcensus.observe.reading import read_in_visit
from webcensus.observe.redirects import Follower, Landing
from webcensus.outcomes import Outcome

MAX_FRAME_DEPTH = 3


class Visited(NamedTuple):
    findings: Findings
    worth_retrying: bool


def header_text(reply: Reply) -> str:
    """A cookie has its name and attributes there, and no value."""
    text = "\n".join(f"{name}: {value}" for name, value in reply.headers)
    return blanked(text.encode()).decode() if "set-cookie" in text else text


async def visit(host: str, browser: Browser, registry: Registry, url: str | None = None) -> Visited:
    """Visit the host's front page, or `url` in its place. Runs, imports, analyses and look-ups all come here."""
    with registry.rules.in_force():
        first = await (browser.fetch(url, Purpose.PAGE) if url else browser.open(host))
        under_way = _Visit(host, browser, registry)
        findings = await under_way.findings(first)
    # Trouble that ends between our tries of HTTPS and of HTTP would pass for a site without HTTPS.
    fell_back = first.url.startswith("http:") or bool(browser.bad_certificates)
    in_doubt = (findings.headers is None or fell_back) and browser.journal.has_passing_failures()
    return Visited(findings, under_way.follower.worth_retrying or in_doubt)


class _Visit:
    def __init__(self, host: str, browser: Browser, registry: Registry) -> None:
        self.follower = Follower(browser)
        self._host, self._browser, self._registry = host, browser, registry
        self._frame_urls: set[str] = set()
        self._frame_doubt: Outcome | None = None  # why a framed page could not be told

    async def findings(self, first: Fetched) -> Findings:
        """Go on from the reply to the request for the host's front page."""
        host, domain, named = self._host, registrable_domain(self._host), self.follower.hosts
        landing = await self.follower.front_page(first, domain)
        if not first.reply.answered:
            return Findings(landing.failure or Outcome.OK, certificate=self._validity(None))
        page, went_on, last = landing.page, landing.reply is not first.reply, Origin.of(landing.url)
        framed: list[Framed] = []
        if page and landing.failure is None and 200 <= (landing.reply.status or 200) < 300:
            framed = await self._framed_pages(landing.url, page, MAX_FRAME_DEPTH)
            verdict = categorise(host, page, framed, self._frame_doubt)
            named.update(dict.fromkeys(page.linked_hosts))
        elif page and landing.failure in (None, Outcome.BOT_WALL):
            verdict = VisitVerdict(landing.failure or Outcome.OK, page.category, page.evidence)
        else:
            verdict = without_page(host, landing.url, landing.failure, landing.evidence)
        named.pop(host, None)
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
            final_host=last.host if registrable_domain(last.host) == domain and not lost else None,
            title=page.title if page else None,
            certificate=self._validity(first.url),
            discovered=tuple(named),
            secure=last.scheme == "https" and last not in self._browser.bad_certificates,
        )
        pages = [page, *(it.page for it in framed)] if page and findings.outcome is Outcome.OK else []
        url = landing.url if page else first.url
        connection = await connection_of(host, url, shown, self._browser, findings.outcome)
        journal = self._browser.journal
        facts = read_in_visit(self._registry, host, journal, findings, connection, pages, shown.body)
        return findings._replace(facts=facts)

    async def _framed_pages(self, url: str, page: Page, depth: int) -> list[Framed]:
        """Each page that this one frames, in document order. A page counts once."""
        pages = []
        self._frame_urls.add(url)
        for source in page.frames if depth else ():
            target = self._browser.locate(url, source)
            if target is None or target in self._frame_urls or len(self._frame_urls) > MAX_FRAMES:
                continue
            self._frame_urls.add(target)
            landing = await self.follower.frame(target)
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


def _hides_page(landing: Landing) -> bool:
    """Whether a frame may show a browser a page that we did not get. A wall's own page speaks for itself."""
    failure = landing.failure
    if failure is None or failure is Outcome.BOT_WALL or failure.stage == "guard":
        return False
    return failure.could_not_tell
