"""One name's visit: its front page, through redirects and frames, to the facts that a survey keeps."""

import json
from typing import NamedTuple

from webcensus.facts.category.categories import Category
from webcensus.facts.category.read import MAX_FRAMES, Framed, Page, VisitVerdict, categorise, without_page
from webcensus.facts.category.rulebook import LABELLED
from webcensus.facts.core.observation import Connection, Headers, Plain, read_certificate
from webcensus.facts.core.registry import Registry
from webcensus.names.clean import registrable_domain
from webcensus.net.addresses import parse_address
from webcensus.net.messages import IN_HANDSHAKE, Origin, Purpose, Reply, Request
from webcensus.net.options import NetworkOptions
from webcensus.observe.visit.browser import Browser, Fetched, Web
from webcensus.observe.visit.journal import Journal, blanked
from webcensus.observe.visit.reading import HSTS, HSTS_HEADER, read_in_visit
from webcensus.observe.visit.redirects import Follower, Landing
from webcensus.outcomes import Outcome
from webcensus.store.tables import Findings
from webcensus.www import with_www

MAX_FRAME_DEPTH = 3

_ASKS_HTTP = "ask_http"  # in a journal's notes, so that an analysis makes the visit as the run did
_CLOSED = (Outcome.REFUSED, Outcome.CONNECT_TIMEOUT, Outcome.UNREACHABLE)


def ask_http(journal: Journal) -> None:
    journal.notes[_ASKS_HTTP] = True


async def connection_of(host: str, url: str, reply: Reply, browser: Browser, outcome: Outcome) -> Connection:
    """How the front page came: `reply` speaks for the name, and is from `url`.

    With `--ask http`, one further request shows whether HTTPS is forced.
    """
    origin = Origin.of(url)
    bad = browser.bad_certificates
    over_tls = origin.scheme == "https"
    refused = next((other for other in bad if other.host == host), None)
    has_bad = origin in bad or refused is not None
    # A page without TLS has the certificate that sent us there.
    certified = refused if refused and not over_tls else origin
    pem = tls = None
    for request, received in browser.journal.replies.items():
        if Origin.of(request.url) == certified:  # not each reply tells of its handshake
            pem, tls = received.certificate or pem, received.tls or tls
    own = [received for asked, received in _over_https(browser) if Origin.of(asked.url).host == host]
    offers_https = None
    if over_tls and any(received.answered for received in own):
        offers_https = True
    elif own and _shows_lack(own[-1]):
        offers_https = False
    plain = None
    if offers_https and not has_bad and _ASKS_HTTP in browser.journal.notes:
        keep_out = outcome.stage == "robots" or outcome is Outcome.THROTTLED
        plain = Plain() if keep_out else _plain(await browser.without_tls(host))
    certificate = read_certificate(bad.get(certified) or "valid", pem) if pem else None
    return Connection(
        over_tls,
        (reply.tls or tls) if over_tls else None,
        reply.http_version,
        certificate,
        has_bad,
        offers_https,
        plain,
    )


def _over_https(browser: Browser) -> list[tuple[Request, Reply]]:
    return [(request, reply) for request, reply in browser.exchanges() if request.url.startswith("https:")]


def _plain(reply: Reply) -> Plain:
    return Plain(reply.failure in _CLOSED, reply.status, reply.location)


def _shows_lack(reply: Reply) -> bool:
    """A response does where the page then came without TLS, as it must have led there."""
    no_tls = reply.failure in (Outcome.TLS_FAILED, Outcome.NOT_HTTP) or reply.detail == IN_HANDSHAKE
    return reply.answered or no_tls or reply.failure in _CLOSED


def _hsts_headers(browser: Browser, shown: Reply) -> list[tuple[str, str]]:
    """A browser does not ask for robots.txt, so that counts only where it is all that the site showed."""
    return [
        (origin.host, header)
        for request, reply in _over_https(browser)
        if (request.purpose is not Purpose.ROBOTS or reply is shown)
        and (origin := Origin.of(request.url)) not in browser.bad_certificates
        and (header := reply.header(HSTS_HEADER))
    ]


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
        host = self._host
        domain = registrable_domain(host)
        named = self.follower.hosts
        landing = await self.follower.front_page(first, domain)
        if not first.reply.answered:
            return Findings(landing.failure or Outcome.OK, certificate=self._validity(None))
        page = landing.page
        went_on = landing.reply is not first.reply
        last = Origin.of(landing.url)
        framed: list[Framed] = []
        if page and landing.failure is None and 200 <= (landing.reply.status or 200) < 300:
            framed = await self._framed_pages(landing.url, page, MAX_FRAME_DEPTH)
            verdict = categorise(host, page, framed, self._frame_doubt)
            named.update(dict.fromkeys(page.linked_hosts))
        elif page and landing.failure in (None, Outcome.BOT_WALL, Outcome.ORIGIN_BROKEN):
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
        # A page that is a wall by a person's label keeps its template, so that the label can be changed.
        is_read = findings.outcome is Outcome.OK or verdict.evidence == LABELLED
        pages = [page, *(frame.page for frame in framed)] if page and is_read else []
        url = landing.url if page else first.url
        connection = await connection_of(host, url, shown, self._browser, findings.outcome)
        journal = self._browser.journal
        way = [Headers(header_text(reply)) for reply in self.follower.own_redirects if pages]
        readings = await read_in_visit(
            self._registry, host, journal, findings, connection, pages, shown.body, way
        )
        return findings._replace(facts=json.dumps({**readings, HSTS: _hsts_headers(self._browser, shown)}))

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


# A visit that goes on to `www.` where a registered domain shows no content of its own.
#
# A zone file lists only domains, and many of them have their site under `www.` at another hoster. The name stays the
# unit of the sample, with its home address and its weight: only the place where its page is read changes.

_TRIED = "www"  # in a journal's notes
_DELIBERATE = (Category.CONTENT, Category.REDIRECT)
# We were told to stay away, and `www.` must not be a way around that.
_KEEP_OUT = (Outcome.EXCLUDED, Outcome.ROBOTS_DISALLOWED, Outcome.THROTTLED, Outcome.BOT_WALL)


def tried_www(journal: Journal) -> bool:
    return _TRIED in journal.notes


async def visit_with_www(
    host: str, options: NetworkOptions, web: Web, journal: Journal, registry: Registry, *, try_www: bool
) -> Visited:
    """`try_www` is false where `www.` is listed, and so has a visit of its own."""
    own = await visit(host, Browser(options, web, journal), registry)
    www = with_www(host)
    if not (try_www and _lacks_content(own.findings, www) and _is_domain(host)):
        return own
    journal.notes[_TRIED] = True
    if www not in journal.answers:
        journal.answers[www] = await web.look_up(www)
    if not set(journal.answers[www].addresses).isdisjoint(journal.answers[host].addresses):
        return own
    other = await visit(www, Browser(options, web, journal), registry)
    return Visited(
        _findings_that_count(host, own.findings, other.findings), own.worth_retrying or other.worth_retrying
    )


def _is_domain(host: str) -> bool:
    return host == registrable_domain(host) and not parse_address(host)


def _lacks_content(own: Findings, www: str) -> bool:
    return own.category not in _DELIBERATE and own.outcome not in _KEEP_OUT and own.final_host != www


def _findings_that_count(host: str, own: Findings, other: Findings) -> Findings:
    """What counts for the name, of its own visit and that to its `www.`."""
    www = with_www(host)
    if other.outcome is Outcome.NOT_ARCHIVED or other.final_host == host:
        return own
    if own.outcome.could_not_tell and other.category is not Category.CONTENT:
        return own
    if other.headers is None and other.outcome.could_not_tell:
        doubt = f"at {www}: {other.outcome.meaning}"
        return own._replace(
            outcome=other.outcome, category=None, structure=None, content=None, evidence=doubt
        )
    says_more = own.headers is None or other.category in _DELIBERATE or other.outcome.could_not_tell
    return other._replace(found_at=www) if other.headers is not None and says_more else own
