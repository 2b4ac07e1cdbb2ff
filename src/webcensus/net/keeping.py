"""How much of a reply a visit keeps while it waits for its next turn, as thousands may at once."""

from webcensus.net.messages import Purpose, Reply, Request
from webcensus.net.robots import packed_rules

MAX_KEPT = 16 * 1024  # of a redirect's body, or a robots.txt
MAX_KEPT_OF_REFUSAL = 64 * 1024  # of a 429, a 503 or a robots.txt's 5xx, which is read for a bot wall


def kept(request: Request, reply: Reply) -> Reply:
    if len(reply.body) <= MAX_KEPT:
        return reply
    status, robots = reply.status or 200, request.purpose is Purpose.ROBOTS
    if status in (429, 503) or (robots and status >= 500):
        return _cut(reply, MAX_KEPT_OF_REFUSAL)
    if robots and status < 300:
        return _cut(reply, MAX_KEPT)._replace(rules=packed_rules(reply))
    return _cut(reply, MAX_KEPT) if robots or reply.location else reply


def _cut(reply: Reply, most: int) -> Reply:
    return reply._replace(body=reply.body[:most], complete=False) if len(reply.body) > most else reply
