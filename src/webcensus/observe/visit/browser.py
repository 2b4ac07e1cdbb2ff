"""Getting a URL as a survey does: through robots.txt, over the addresses of its host, past a bad certificate."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple, Protocol

from webcensus.names.clean import registrable_domain
from webcensus.names.stand_ins import Eraser
from webcensus.net.addresses import parse_address
from webcensus.net.messages import (
    IN_HANDSHAKE,
    UNKNOWN_ISSUER,
    UNTRUSTED,
    Answer,
    Origin,
    Purpose,
    Reply,
    Request,
    path_of,
)
from webcensus.net.options import NetworkOptions, RobotsMode, Scheme
from webcensus.net.robots import MAX_ROBOTS_REDIRECTS, Robots, read_robots
from webcensus.observe.visit.journal import Journal
from webcensus.outcomes import PASSING, UNANSWERED, Outcome
from webcensus.page.urls import resolve_url

MAX_URL_LENGTH = 16_000
MAX_ADDRESSES = 3  # of one host
MAX_FURTHER_REQUESTS = 60  # after the first page: redirects, frames and their robots.txt
FURTHER_TIMEOUTS = 4  # the time that those may take together, in units of --timeout
MAX_VISIT_DELAY = 10.0  # seconds of a Crawl-delay that a front page waits, since one page is no crawl
INCOMPLETE_CHAIN = "incomplete_chain"
IS_RENDERED = "rendered"  # in a journal's notes

# Below 1024 live mail, SSH and the like, which a stranger's redirect must not aim us at.
_LOW_WEB_PORTS = frozenset({80, 81, 82, 88, 443, 444})
# Browsers fetch an issuer by HTTP alone. A company's own authority gives a place in its directory or its network.
_FETCHABLE = re.compile(
    r"(?i)http://[\w.-]+\.(?!(?:local|lan|corp|home|internal|intranet)(?:[:/]|$))[\w-]+(?:[:/]|$)"
)


class Web(Protocol):
    """Where a visit gets what its journal does not hold: the network, or an archive."""

    async def look_up(self, host: str) -> Answer: ...

    async def get(self, request: Request, delay: float) -> Reply: ...


class Route(NamedTuple):
    ip: str
    verify: bool


class Fetched(NamedTuple):
    url: str
    reply: Reply  # with a failure, this may be the reply for robots.txt, which still shows a site
    failure: Outcome | None = None


class _RobotsFile(NamedTuple):
    robots: Robots
    own: Reply  # the origin's, before any redirect
    error: Reply | None = None


def most_telling(failures: Iterable[Outcome]) -> Outcome:
    """Of the ways in which a host failed, the one to report: any doubt first, else the furthest we came."""
    return max(
        failures,
        key=lambda failure: (failure.could_not_tell, failure.stage in ("tls", "http"), failure in PASSING),
    )


class Browser:
    """Holds what one visit learns of its hosts. It sends nothing that its journal has the reply to."""

    def __init__(
        self, options: NetworkOptions, web: Web, journal: Journal, *, requests: int = MAX_FURTHER_REQUESTS
    ) -> None:
        self.bad_certificates: dict[Origin, str | None] = {}
        self._options, self._web, self.journal = options, web, journal
        self._robots: dict[Origin, _RobotsFile] = {}
        self._unseen_chains: set[Origin] = set()  # bad certificates whose fault their chain will tell
        self._working: dict[str, str] = {}
        self._asked: dict[Request, None] = {}
        self._requests_left = requests
        self._seconds_left = FURTHER_TIMEOUTS * options.timeout * (requests / MAX_FURTHER_REQUESTS)

    async def open(self, host: str) -> Fetched:
        """The front page: HTTPS, then HTTP, then unverified HTTPS, on each address until one answers."""
        options = self._options
        answer = await self._look_up(host)
        secure = Origin("https", host, options.https_port)
        plain = Origin("http", host, options.http_port)
        tried: list[Fetched] = []
        for ip in _worth_trying(answer.addresses):
            ways = [(secure, True), (plain, True), (secure, False)]
            while ways:
                origin, verify = ways.pop(0)
                if options.scheme in (Scheme.AUTO, origin.scheme) and (
                    verify or origin in self.bad_certificates
                ):
                    fetched = await self.fetch(origin.url(), Purpose.PAGE, route=Route(ip, verify))
                    if fetched.failure is None or _is_ban(fetched):
                        return fetched
                    tried.append(fetched)
                    if fetched.reply.detail == UNKNOWN_ISSUER and await self._lacks_intermediate(origin, ip):
                        ways.reverse()  # a browser mends such a chain, and so never comes to HTTP
        failure = (
            most_telling(fetched.failure for fetched in tried if fetched.failure) if tried else answer.outcome
        )
        if failure is Outcome.BAD_CERTIFICATE and _lost_connection(tried[-1]):
            failure = Outcome.ADDRESS_STALLED
        answered = next((fetched for fetched in tried if fetched.reply.answered), Fetched("", Reply(failure)))
        return answered._replace(failure=failure)

    async def fetch(
        self, url: str, purpose: Purpose, *, route: Route | None = None, cookie: str = "", asked_by: str = ""
    ) -> Fetched:
        """One URL, if robots.txt allows it. Redirects are the caller's to follow."""
        robots, robots_reply = Robots(), None
        is_front_page = purpose in (Purpose.PAGE, Purpose.FRAME)
        if self._options.robots is RobotsMode.ALWAYS or not is_front_page:
            robots, robots_reply, _ = await self._robots_of(Origin.of(url), route)
            if failure := _without_robots(robots_reply) or robots.against(url):
                return Fetched(url, robots_reply, failure)
        delay = min(robots.delay, MAX_VISIT_DELAY) if is_front_page else robots.delay
        reply = await self._get(Request(url, "", True, purpose, cookie, asked_by), route, delay)
        return Fetched(url, robots_reply if robots_reply and not reply.answered else reply, reply.failure)

    async def without_tls(self, host: str) -> Reply:
        """The `/` in HTTP of a host that has answered over HTTPS, at that address and under that robots.txt."""
        origin = Origin("http", host, self._options.http_port)
        for asked, reply in self.journal.replies.items():
            if asked.url == origin.url() and reply.answered:
                return reply
        request = Request(origin.url(), self._working[host], True, Purpose.PLAIN)
        known = self._robots.get(Origin("https", host, self._options.https_port))
        return await self._send(request, origin, min(known.robots.delay, MAX_VISIT_DELAY) if known else 0.0)

    async def rendered(self, url: str) -> Fetched | None:
        """In a visit that renders, what the scripts of a page that it has fetched make of that."""
        if IS_RENDERED not in self.journal.notes:
            return None
        request = Request(url, "", True, Purpose.RENDERED)
        if request not in self.journal.replies:
            self.journal.replies[request] = await self._web.get(request, 0.0)
        reply = self.journal.replies[request]
        return Fetched(url, reply, reply.failure)

    def locate(self, base: str, reference: str) -> str | None:
        """The URL to ask for a reference, on --http-port or --https-port where it names no port."""
        url = resolve_url(base, reference)
        if url is None or len(url) > MAX_URL_LENGTH:
            return None
        if self._options.forgotten:  # a script or an escape can have hidden the name in the page
            url = Eraser(self._options.forgotten).text(url)
        origin = Origin.of(url)
        usual, ours = (
            (443, self._options.https_port) if origin.scheme == "https" else (80, self._options.http_port)
        )
        if origin.port in (usual, ours):
            origin = origin._replace(port=ours)
        elif origin.port < 1024 and origin.port not in _LOW_WEB_PORTS:
            return None
        return origin.url(path_of(url)) if origin.host else None

    def exchanges(self) -> list[tuple[Request, Reply]]:
        """This visit's so far, in order. The journal may also hold those of another try, or of the visit to `www.`."""
        return [(request, self.journal.replies[request]) for request in self._asked]

    async def robots_of(self, url: str) -> Robots:
        return (await self._robots_of(Origin.of(url), None)).robots

    def robots_error(self, fetched: Fetched) -> Reply | None:
        """The 5xx for robots.txt that kept us from a URL, unless it came from another domain."""
        if fetched.failure is not Outcome.ROBOTS_ERROR:
            return None
        return self._robots[Origin.of(fetched.url)].error

    async def _lacks_intermediate(self, origin: Origin, ip: str) -> bool:
        """Only an unverified reply has the whole chain. So send the request that unverified HTTPS would begin with.

        Stored visits have the chain nowhere else, and must lead to the same page when they are read again.
        """
        robots = self._options.robots is RobotsMode.ALWAYS
        path, purpose = ("/robots.txt", Purpose.ROBOTS) if robots else ("/", Purpose.PAGE)
        await self._send(Request(origin.url(path), ip, False, purpose), origin, 0.0)
        return self.bad_certificates[origin] == INCOMPLETE_CHAIN

    async def _robots_of(self, origin: Origin, route: Route | None) -> _RobotsFile:
        if origin not in self._robots:
            url = origin.url("/robots.txt")
            own = reply = await self._get(Request(url, "", True, Purpose.ROBOTS), route)
            if not own.answered:
                return _RobotsFile(Robots(), own)
            for _ in range(MAX_ROBOTS_REDIRECTS):
                target = self.locate(url, location) if (location := reply.location) else None
                if target is None or _leaves_for_a_page(url, target):
                    break
                further = await self._get(Request(target, "", True, Purpose.ROBOTS), None)
                if further.failure and _leads_nowhere(further.failure):
                    break  # like one redirect too many, one that leads nowhere means no robots.txt
                url, reply = target, further
            robots = read_robots(reply)
            is_own_error = robots.ban is Outcome.ROBOTS_ERROR and not _leaves_domain(origin.url(), url)
            self._robots[origin] = _RobotsFile(robots, own, reply if is_own_error else None)
        return self._robots[origin]

    async def _get(self, request: Request, route: Route | None, delay: float = 0.0) -> Reply:
        """Send a request by the given route, or else by the first that works."""
        origin = Origin.of(request.url)
        if route:
            return await self._send(request._replace(ip=route.ip, verify=route.verify), origin, delay)
        if self._requests_left <= 0 or self._seconds_left <= 0:
            return Reply(Outcome.TOO_SLOW)
        self._requests_left -= 1
        answer = await self._look_up(origin.host)
        working = self._working.get(origin.host)
        failures: dict[Outcome, str | None] = {}
        for ip in [working] if working else _worth_trying(answer.addresses):
            verify = origin not in self.bad_certificates
            reply = await self._send(request._replace(ip=ip, verify=verify), origin, delay)
            if reply.failure is Outcome.BAD_CERTIFICATE:
                reply = await self._send(request._replace(ip=ip, verify=False), origin, delay)
            self._seconds_left -= reply.seconds
            if reply.failure is None:
                return reply
            failures[reply.failure] = reply.detail
        failure = most_telling(failures) if failures else answer.outcome
        return Reply(failure, detail=failures.get(failure))

    async def _send(self, request: Request, origin: Origin, delay: float) -> Reply:
        self._asked[request] = None
        reply = self.journal.replies.get(request)
        if reply is None:
            reply = self.journal.replies[request] = await self._web.get(request, delay)
        if reply.answered:
            self._working[origin.host] = request.ip
        elif reply.failure is Outcome.BAD_CERTIFICATE:
            self.bad_certificates[origin] = reply.detail
        if reply.detail == UNKNOWN_ISSUER:
            self.bad_certificates[origin] = UNTRUSTED
            self._unseen_chains.add(origin)
        elif origin in self._unseen_chains and reply.certificate and not request.verify:
            self.bad_certificates[origin] = chain_fault(reply.certificate, origin.host, reply.time)
            self._unseen_chains.remove(origin)
        return reply

    async def _look_up(self, host: str) -> Answer:
        if host not in self.journal.answers:
            literal = parse_address(host)
            self.journal.answers[host] = (
                Answer(Outcome.OK, (literal,)) if literal else await self._web.look_up(host)
            )
        return self.journal.answers[host]


def _without_robots(reply: Reply) -> Outcome | None:
    """What the failure of a request for robots.txt means for the page, which is then not asked for.

    A server that takes no connection would take none for the page. One that took the request may serve the page well.
    """
    taken = reply.failure in (Outcome.TIMEOUT, Outcome.NO_RESPONSE) and reply.detail != IN_HANDSHAKE
    return Outcome.ROBOTS_UNREAD if taken else reply.failure


def _leaves_for_a_page(url: str, target: str) -> bool:
    """Whether robots.txt redirects to another domain's page, as on a name that forwards every path to one URL."""
    return _leaves_domain(url, target) and path_of(target).partition("?")[0] != "/robots.txt"


def _leaves_domain(url: str, target: str) -> bool:
    return registrable_domain(Origin.of(target).host) != registrable_domain(Origin.of(url).host)


def _leads_nowhere(failure: Outcome) -> bool:
    """Whether a failure shows that there is nothing for us to read. A lapsed domain gives SERVFAIL or silence."""
    if failure in (Outcome.LAME, *UNANSWERED) or failure.stage == "guard":
        return True
    return not (failure.could_not_tell or failure in PASSING)


def _lost_connection(last: Fetched) -> bool:
    """Whether the port that had just shown a certificate took no further connection."""
    return last.url.startswith("https:") and last.failure is not None and last.failure.stage == "connect"


def _is_ban(fetched: Fetched) -> bool:
    """Whether the site told us to stay away, so that another way in must not be tried."""
    if fetched.failure is not None and fetched.failure.stage == "robots":
        return fetched.reply.answered
    return fetched.failure is Outcome.THROTTLED


def _worth_trying(addresses: tuple[str, ...]) -> tuple[str, ...]:
    """The first few; the last is among them, so that a host with many IPv4 addresses is tried on IPv6 too."""
    return addresses if len(addresses) <= MAX_ADDRESSES else (*addresses[: MAX_ADDRESSES - 1], addresses[-1])


def chain_fault(pem: str, host: str, when: float) -> str:
    """The fault of a chain as it was sent, the server's own certificate first. `when` is in Unix time.

    OpenSSL gives one error for a private authority and for a server that forgot to send its intermediate certificate.
    Browsers refuse the first. For the second they fetch the intermediate from a URL in the certificate, and go on.
    """
    from cryptography import x509

    try:
        own, *others = x509.load_pem_x509_certificates(pem.encode())
        access = own.extensions.get_extension_for_class(x509.AuthorityInformationAccess).value
        alternatives = own.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        issuer_sent = any(other.subject == own.issuer for other in others)
    except (
        ValueError,
        x509.InvalidVersion,
        x509.ExtensionNotFound,
        x509.DuplicateExtension,
        x509.UnsupportedGeneralNameType,
    ):
        return UNTRUSTED
    wanted = x509.oid.AuthorityInformationAccessOID.CA_ISSUERS
    places = [str(place.access_location.value) for place in access if place.access_method == wanted]
    if issuer_sent or not any(map(_FETCHABLE.match, places)):
        return UNTRUSTED
    # OpenSSL stopped at the missing issuer, so the dates and the name have not been checked.
    moment = datetime.fromtimestamp(when, UTC)
    if moment > own.not_valid_after_utc:
        return "expired"
    if moment < own.not_valid_before_utc:
        return "not_yet_valid"
    names = {name.lower() for name in alternatives.get_values_for_type(x509.DNSName)}
    names.update(map(str, alternatives.get_values_for_type(x509.IPAddress)))
    return INCOMPLETE_CHAIN if names & {host.strip("[]"), f"*.{host.partition('.')[2]}"} else "wrong_name"
