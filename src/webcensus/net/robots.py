"""What a robots.txt response allows, by RFC 9309.

Protego matches the paths. We choose the group of rules ourselves, because Protego would apply a group for `web` to
us but not one for `webcensus/1.0`, and would copy each rule for each agent that a group names.
"""

import base64
import re
import zlib
from functools import lru_cache
from typing import NamedTuple

from protego import Protego

from webcensus.net.messages import Reply
from webcensus.net.options import ROBOTS_NAME
from webcensus.outcomes import Outcome

MAX_ROBOTS_SIZE = 512 * 1024  # the RFC asks for 500 KiB at least
MAX_ROBOTS_REDIRECTS = 5

# This accepts the usual misspellings: a space for the hyphen or the colon, and wrong counts of s and l.
_RECORD = re.compile(
    rb"[\r\n][ \t]*+(?:(user[- ]?agent)|(allow|diss?all?[oa]w|crawl[- ]delay)|site-?maps?)"
    rb"(?:[ \t]*+:|[ \t])([^\r\n#]*+)",
    re.IGNORECASE,
)
_TOKEN = re.compile(rb"\*(?!\S)|[\w-]+")
_OURS, _ANY = ROBOTS_NAME.encode(), b"*"


class Robots(NamedTuple):
    """With neither rules nor a ban, everything is allowed.

    The rules are kept as text. Parsed, they take twenty times the memory, and thousands of visits may hold some.
    """

    source: bytes | str = b""  # what `_rules_for_us` gave, or `Reply.rules`
    ban: Outcome | None = None

    @property
    def rules(self) -> Protego | None:
        return _parsed(self.source) if self.source else None

    def against(self, url: str) -> Outcome | None:
        if self.source and not _parsed(self.source).can_fetch(url, ROBOTS_NAME):
            return Outcome.ROBOTS_DISALLOWED
        return self.ban

    @property
    def delay(self) -> float:
        asked = _parsed(self.source).crawl_delay(ROBOTS_NAME) if self.source else None
        return asked or 0.0


def read_robots(reply: Reply) -> Robots:
    """Read the last response of a request for robots.txt."""
    status = reply.status or 200
    if reply.may_pass or reply.failure:
        return Robots(ban=Outcome.ROBOTS_UNREAD)
    if status == 429:
        return Robots(ban=Outcome.THROTTLED)
    if status >= 500:
        return Robots(ban=Outcome.ROBOTS_ERROR)
    if status >= 300:
        return Robots()
    return Robots(reply.rules or _rules_for_us(reply))


def packed_rules(reply: Reply) -> str:
    """What a robots.txt says to us, to keep in place of a large body."""
    return base64.b64encode(zlib.compress(_rules_for_us(reply))).decode()


@lru_cache(maxsize=8)
def _parsed(source: bytes | str) -> Protego:
    text = source if isinstance(source, bytes) else zlib.decompress(base64.b64decode(source))
    return Protego.parse(text.decode("utf-8", "replace"))


def _rules_for_us(reply: Reply) -> bytes:
    """A robots.txt of one group: the rules of those that name us, else of those for any agent."""
    text = b"\n" + reply.body[:MAX_ROBOTS_SIZE].removeprefix(b"\xef\xbb\xbf")
    last_line = max(text.rfind(b"\n"), text.rfind(b"\r"))
    # Our own cap may have halved the last line. Where the server broke off it may as well be whole, so a ban stays.
    if len(reply.body) > MAX_ROBOTS_SIZE or not (reply.complete or _is_disallow(text[last_line:])):
        text = text[:last_line]
    groups: dict[bytes, list[bytes]] = {}
    named: dict[bytes, list[bytes]] = {}
    sitemaps = []
    in_rules = False
    for agent, rule, value in _RECORD.findall(text):
        if agent:
            if in_rules:  # a new group begins
                named = {}
            in_rules = False
            token = _TOKEN.search(value.lower())
            if (name := token[0] if token else b"") in (_OURS, _ANY):
                named[name] = groups.setdefault(name, [])
        elif rule:
            in_rules = True
            for rules in named.values():
                rules.append(_rule(rule.lower(), value.strip()))
        else:
            sitemaps.append(b"sitemap:" + value)
    lines = dict.fromkeys([*groups.get(_OURS, groups.get(_ANY, [])), *sitemaps])
    return b"\n".join([b"user-agent:*", *lines]) if lines else b""


def _is_disallow(line: bytes) -> bool:
    record = _RECORD.match(line)
    return record is not None and (record[2] or b"").lower().startswith(b"d")


def _rule(field: bytes, value: bytes) -> bytes:
    if field == b"allow" and value.endswith(b"/index.html"):
        value += b"*"  # or Protego, like Google and unlike the RFC, allows the folder's own URL too
    return (b"disallow" if field.startswith(b"d") else field) + b":" + value
