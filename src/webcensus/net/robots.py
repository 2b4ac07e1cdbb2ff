"""What a robots.txt response allows, by RFC 9309."""

from typing import NamedTuple

from protego import Protego

from webcensus.net.messages import Reply
from webcensus.net.options import ROBOTS_NAME
from webcensus.outcomes import Outcome

MAX_ROBOTS_SIZE = 512 * 1024  # the RFC asks for 500 KiB at least
MAX_ROBOTS_REDIRECTS = 5
MAX_CRAWL_DELAY = 10.0


class Robots(NamedTuple):
    """With neither rules nor a ban, everything is allowed."""

    rules: Protego | None = None
    ban: Outcome | None = None

    def against(self, url: str) -> Outcome | None:
        if self.rules is not None and not self.rules.can_fetch(url, ROBOTS_NAME):
            return Outcome.ROBOTS_DISALLOWED
        return self.ban

    @property
    def delay(self) -> float:
        asked = self.rules.crawl_delay(ROBOTS_NAME) if self.rules is not None else None
        return min(asked, MAX_CRAWL_DELAY) if asked and asked > 0 else 0.0


def read_robots(reply: Reply) -> Robots:
    """Read the last response of a request for robots.txt."""
    status = reply.status or 200
    if reply.may_pass:
        return Robots(ban=Outcome.ROBOTS_UNREAD)
    if status == 429:
        return Robots(ban=Outcome.THROTTLED)
    if status >= 500:
        return Robots(ban=Outcome.ROBOTS_ERROR)
    if status >= 300:
        return Robots()
    return Robots(Protego.parse(reply.body[:MAX_ROBOTS_SIZE].decode("utf-8-sig", "replace")))
