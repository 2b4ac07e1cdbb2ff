"""What is asked of the network and what comes back, as plain records."""

import re
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from webcensus.names.stand_ins import Eraser
from webcensus.outcomes import PASSING, Outcome

MAX_BODY = 3 * 2**20  # after inflation
MAX_HEAD = 300 * 1024  # libcurl's limit too; Chromium's is 256 KiB
ACCEPT_ENCODING = "gzip, deflate"
# Every browser sends Accept and Accept-Language, so some applications fail without them.
ACCEPT = "Accept: text/html,application/xhtml+xml,*/*;q=0.8"
ANY_LANGUAGE = "Accept-Language: *"  # so that a site shows its own default
NAMED_LANGUAGE = "Accept-Language: en-US,en;q=0.9"  # for an application that fails on that
KEEP_ALIVE = "Connection: keep-alive"
IN_HANDSHAKE = "in_handshake"  # the detail of a failure on an open connection before the request was sent
UNKNOWN_ISSUER = "unknown_issuer"  # that of a bad certificate, until its chain has been seen
UNTRUSTED = "untrusted"
MISSING = (404, 410)  # the statuses that say that there is no such page

_STATUS_LINE = re.compile(rb"HTTP\S*[ \t]+(\d{3,4})", re.IGNORECASE)
_VERSION = re.compile(rb"HTTP/(1\.[01]|[23])", re.IGNORECASE)
_INTERIM = re.compile(rb"HTTP\S*[ \t]+1(?!01)\d\d\b", re.IGNORECASE)
_HEAD_END = re.compile(rb"\n\r?\n")
_HIGH_BYTE = re.compile(rb"[\x80-\xff]")
_USUAL_PORTS = {"http": 80, "https": 443}
_FOLD = re.compile(r"\r?\n[ \t]+")
_ORIGIN = re.compile(r"(https?)://(\[[^\]]*\]|[^/:?]*)(?::(\d+))?")


class Answer(NamedTuple):
    """What DNS said of a host. The first address is its home."""

    outcome: Outcome
    addresses: tuple[str, ...] = ()
    cnames: tuple[str, ...] = ()


class Origin(NamedTuple):
    scheme: str
    host: str
    port: int

    @staticmethod
    @lru_cache(maxsize=4096)  # each layer asks it of the URLs of all the requests under way
    def of(url: str) -> "Origin":
        """The origin of an http(s) URL that is already normalised."""
        match = _ORIGIN.match(url)
        if match is None:
            raise ValueError(f"not an http(s) URL: {url}")
        scheme, host, port = match.groups()
        return Origin(scheme, host.rstrip("."), int(port) if port else _USUAL_PORTS[scheme])

    def url(self, path: str = "/") -> str:
        port = "" if self.port == _USUAL_PORTS[self.scheme] else f":{self.port}"
        return f"{self.scheme}://{self.host}{port}{path}"


def path_of(url: str) -> str:
    """The path and query of a normalised URL."""
    return url[url.index("/", len("https://")) :]


class Purpose(StrEnum):
    ROBOTS = "robots"
    PAGE = "page"
    FRAME = "frame"
    CRAWL = "crawl"  # a page below the front page
    QUERY = "query"  # a search form's results
    SITEMAP = "sitemap"
    SCRIPT = "script"  # a script of a page that is rendered, or what that asks for
    RENDERED = "rendered"  # no request, but the key of a rendered page in a journal
    PLAIN = "plain"  # the name's own `/`, without TLS
    CONTROL = "control"  # a request made again, to tell a ban from a verdict


class Request(NamedTuple):
    url: str
    ip: str
    verify: bool = True
    purpose: Purpose = Purpose.PAGE
    cookie: str = ""  # the header's bytes, as Latin-1
    asked_by: str = ""  # the origin of the page whose script asks, as in https://example.org

    def own_lines(self) -> list[str]:
        """A service that many sites share knows by these which one is meant."""
        if not self.asked_by:
            return [ACCEPT]
        return ["Accept: */*", f"Origin: {self.asked_by}", f"Referer: {self.asked_by}/"]

    def head(self, user_agent: str, connection: str = KEEP_ALIVE, language: str = ANY_LANGUAGE) -> bytes:
        """The request as libcurl sends it."""
        lines = [
            f"GET {path_of(self.url)} HTTP/1.1",
            f"Host: {Origin.of(self.url).url('').partition('://')[2]}",
            f"User-Agent: {user_agent}",
            f"Accept-Encoding: {ACCEPT_ENCODING}",
        ]
        cookie = [f"Cookie: {self.cookie}".encode("latin-1")] if self.cookie else []
        rest = [*self.own_lines(), language, connection, "", ""]
        return b"\r\n".join([*map(str.encode, lines), *cookie, *map(str.encode, rest)])


class Reply(NamedTuple):
    """A response, a failure, or both where a response broke off."""

    failure: Outcome | None = None
    head: bytes | None = None  # the status line and headers as sent; empty in HTTP/0.9
    body: bytes = b""
    complete: bool = True
    detail: str | None = None  # why a certificate is not valid, or IN_HANDSHAKE
    time: float = 0.0  # when it was asked for, in Unix time; 0 if we never dialled
    seconds: float = 0.0
    signature: str | None = None  # of the SYN-ACK, where this request opened a connection that was watched
    # The server's, in PEM, where this request opened a TLS connection. If unverified, the rest of its chain follows.
    certificate: str | None = None
    rules: str | None = None  # of a robots.txt whose body was too large to keep
    tls: str | None = None  # the version, as in "TLS 1.3"

    @property
    def answered(self) -> bool:
        return self.head is not None

    @property
    def status(self) -> int | None:
        return _status(self.head)

    @property
    def http_version(self) -> str | None:
        match = _VERSION.match(self.head or b"")
        return f"HTTP/{match[1].decode()}" if match else None

    @property
    def headers(self) -> tuple[tuple[str, str], ...]:
        """All headers in order, unfolded, with their names in lower case."""
        return _fields(self.head or b"")

    @property
    def location(self) -> str | None:
        """Where the response redirects a browser, as written."""
        if self.status not in (301, 302, 303, 307, 308):
            return None
        # As in a browser, bytes beyond ASCII go back to the server as they came, whatever their encoding.
        escaped = _HIGH_BYTE.sub(lambda byte: b"%%%X" % byte[0][0], self.head or b"")
        return self._replace(head=escaped).header("location") or None

    @property
    def lacks_body(self) -> bool:
        """Whether a success broke off before any of its page came."""
        return self.answered and not (self.complete or self.body) and (self.status or 200) < 300

    @property
    def may_pass(self) -> bool:
        """Whether a later try may fare better."""
        return self.failure in PASSING or self.lacks_body

    @property
    def ends_at_close(self) -> bool:
        """Whether only the end of the connection shows where the body ends."""
        return self.header("content-length") is None and self.header("transfer-encoding") is None

    def header(self, name: str) -> str | None:
        return next((value for key, value in self.headers if key == name), None)

    def erased(self, eraser: Eraser) -> "Reply":
        """Done as it arrives, so that no table, journal or stored page can get a forgotten name from it."""
        if not eraser:
            return self
        return self._replace(
            head=self.head and eraser.content(self.head),
            body=eraser.content(self.body),
            certificate=self.certificate and eraser.certificates(self.certificate),
        )


@lru_cache(maxsize=4)  # each layer asks it of a visit's replies
def _status(head: bytes | None) -> int | None:
    match = _STATUS_LINE.match(head or b"")
    return int(match[1]) if match else None


@lru_cache(maxsize=4)
def _fields(head: bytes) -> tuple[tuple[str, str], ...]:
    lines = _FOLD.sub(" ", head.decode("utf-8", "replace")).split("\n")
    fields = [line.partition(":") for line in lines[1:]]
    return tuple([(name.strip().lower(), value.strip()) for name, colon, value in fields if colon])


def final_response(received: bytes) -> tuple[bytes, bytes | None]:
    """The head after any 1xx responses, and what follows it: None where the head has no end."""
    start = 0
    while end := _HEAD_END.search(received, start):
        if not _INTERIM.match(received, start):
            return received[start : end.start()].rstrip(b"\r"), received[end.end() :]
        start = end.end()
    return b"" if _INTERIM.match(received, start) else received[start:].rstrip(b"\r\n"), None
