"""The cookies of one visit, kept and sent as RFC 6265bis says.

Names and values are the server's bytes, held as Latin-1. The time is that of the replies and never the clock's,
so a visit that is made again from its journal sends the same cookies. A visit counts as one navigation, which
SameSite does not restrict.
"""

import math
import re
from datetime import UTC, datetime
from typing import NamedTuple

from webcensus.names.clean import public_suffix
from webcensus.net.addresses import parse_address
from webcensus.net.messages import Origin, Reply, path_of

MAX_COOKIES = 180  # as in browsers, for one domain
MAX_BYTES = 64 * 1024  # of all names and values; no server takes a longer header
_MAX_PAIR, _MAX_ATTRIBUTE = 4096, 1024

_SET_COOKIE = re.compile(r"^set-cookie[ \t]*:(.*(?:\n[ \t].*)*)", re.IGNORECASE | re.MULTILINE)
_LINE_BREAK = re.compile(r"\r?\n[ \t]+|\r$")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_BLANKS = " \t"
_MAX_AGE = re.compile(r"-?[0-9]+")
_DATE_DELIMITERS = re.compile(r"[\t -/;-@\[-`{-~]+")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DATE_PARTS = {
    "time": re.compile(r"([0-9]{1,2}:[0-9]{1,2}:[0-9]{1,2})(?![0-9])"),
    "day": re.compile(r"([0-9]{1,2})(?![0-9])"),
    "month": re.compile(f"({'|'.join(_MONTHS)})"),
    "year": re.compile(r"([0-9]{2,4})(?![0-9])"),
}


class _Key(NamedTuple):
    name: str
    domain: str
    host_only: bool
    path: str


class _Cookie(NamedTuple):
    value: str
    secure: bool
    expiry: float


class CookieJar:
    def __init__(self) -> None:
        self._cookies: dict[_Key, _Cookie] = {}  # the oldest first
        self._now = 0.0

    def keep(self, url: str, reply: Reply) -> None:
        """Take in the cookies that the reply for `url` sets."""
        self._now = max(self._now, reply.time)
        for line in _SET_COOKIE.findall((reply.head or b"").decode("latin-1")):
            self._set(url, _LINE_BREAK.sub(" ", line), reply)
        self._cookies = {key: cookie for key, cookie in self._cookies.items() if cookie.expiry > self._now}
        size = sum(len(key.name + cookie.value) for key, cookie in self._cookies.items())
        for oldest in list(self._cookies):
            if len(self._cookies) > MAX_COOKIES or size > MAX_BYTES:
                size -= len(oldest.name + self._cookies.pop(oldest).value)

    def header(self, url: str) -> str:
        """The value of the Cookie header for `url`, which is empty if there is none to send."""
        origin = Origin.of(url)
        path = path_of(url).partition("?")[0]
        keys = [
            key
            for key, cookie in self._cookies.items()
            if (key.domain == origin.host if key.host_only else _in_domain(origin.host, key.domain))
            and _in_path(path, key.path)
            and (origin.scheme == "https" or not cookie.secure)
        ]
        keys.sort(key=lambda key: -len(key.path))
        pairs = ((key.name, self._cookies[key].value) for key in keys)
        return "; ".join(f"{name}={value}" if name else value for name, value in pairs)

    def _set(self, url: str, line: str, reply: Reply) -> None:
        pair, *rest = line.split(";")
        name, value = _halves(pair if "=" in pair else f"={pair}")
        if _CONTROL.search(line) or not 0 < len(name + value) <= _MAX_PAIR:
            return
        listed = [(key.lower(), text) for key, text in map(_halves, rest) if len(text) <= _MAX_ATTRIBUTE]
        attributes = dict(listed)
        origin = Origin.of(url)
        domain = attributes.get("domain", "").removeprefix(".").lower()
        path = attributes.get("path", "")
        if domain == origin.host == public_suffix(origin.host):
            domain = ""
        if domain and not (_in_domain(origin.host, domain) and len(domain) > len(public_suffix(origin.host))):
            return
        if not path.startswith("/"):
            path = path_of(url).partition("?")[0].rpartition("/")[0] or "/"
        key = _Key(name, domain or origin.host, not domain, path)
        secure = "secure" in attributes
        if origin.scheme != "https" and (secure or self._shadows_secure(key)):
            return
        if _keeps_its_promises(key, value, attributes):
            self._cookies[key] = _Cookie(value, secure, self._now + _lifetime(listed, reply))

    def _shadows_secure(self, new: _Key) -> bool:
        return any(
            cookie.secure
            and old.name == new.name
            and (_in_domain(old.domain, new.domain) or _in_domain(new.domain, old.domain))
            and _in_path(new.path, old.path)
            for old, cookie in self._cookies.items()
        )


def _halves(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    return name.strip(_BLANKS), value.strip(_BLANKS)


def _in_domain(host: str, domain: str) -> bool:
    return host == domain or (host.endswith(f".{domain}") and not parse_address(host))


def _in_path(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder if folder.endswith("/") else f"{folder}/")


def _keeps_its_promises(key: _Key, value: str, attributes: dict[str, str]) -> bool:
    """A prefix of the name, or SameSite=None, promises certain attributes."""
    name = (key.name or value).lower()
    secure = "secure" in attributes
    if name.startswith("__host-"):
        return bool(key.name) and secure and key.host_only and "path" in attributes and key.path == "/"
    if name.startswith("__secure-"):
        return bool(key.name) and secure
    return secure or attributes.get("samesite", "").lower() != "none"


def _lifetime(attributes: list[tuple[str, str]], reply: Reply) -> float:
    """In seconds. As in browsers, Expires is measured by the server's own clock, which may be wrong."""
    ages = [float(text) for key, text in attributes if key == "max-age" and _MAX_AGE.fullmatch(text)]
    if ages:
        return ages[-1]
    dates = [date for key, text in attributes if key == "expires" and (date := _date(text)) is not None]
    return dates[-1] - (_date(reply.header("date") or "") or reply.time) if dates else math.inf


def _date(text: str) -> float | None:
    """Unix time, by the RFC's lenient steps: each word is the first missing part that it can be."""
    parts: dict[str, str] = {}
    for word in _DATE_DELIMITERS.split(text.lower()):
        for part, pattern in _DATE_PARTS.items():
            if part not in parts and (found := pattern.match(word)):
                parts[part] = found[1]
                break
    if len(parts) < len(_DATE_PARTS):
        return None
    year, month, day = int(parts["year"]), _MONTHS.index(parts["month"]) + 1, int(parts["day"])
    if year < 100:
        year += 2000 if year < 70 else 1900
    hour, minute, second = map(int, parts["time"].split(":"))
    try:
        return (
            datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp() if year > 1600 else None
        )
    except ValueError:
        return None
