"""Which page of a site to fetch next: likely search pages first, and what looks like a trap last."""

import heapq
import math
import re
from collections import Counter

from webcensus.net.messages import path_of
from webcensus.page.forms.form import concepts_of
from webcensus.page.urls import UTF_8, readable

MAX_URL_LENGTH = 500
MAX_ALIKE = 20  # URLs that differ only in their numbers and the values of their query
_MAX_KNOWN = 5000

# How strongly a link promises a search form: by the concepts of the forms' lexicon that are in its text or address,
# or by stems of words that the lexicon does not tell apart from others.
_SEARCH, _CATALOGUE, _RECORDS, _CHORE = 4, 3, 2, -2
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

Lead = tuple[str, int, int]  # a link to follow: its URL, the steps of depth that it costs, and its promise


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


class Frontier:
    """The pages known and not yet handed out. A page's depth is that of the shortest way to it found so far."""

    def __init__(self, depth: int) -> None:
        self.depths: dict[str, int] = {}
        self._deepest = depth
        self._queue: list[tuple[float, int, str]] = []
        self._alike: Counter[tuple[str, int]] = Counter()
        self._promises: dict[str, int] = {}
        self._crowding: dict[str, float] = {}
        self._links: dict[str, list[Lead]] = {}  # of the pages handed out

    def add(self, url: str, depth: int, promised: int) -> None:
        is_nearer = depth < self.depths.get(url, depth + 1)
        if depth > self._deepest or (url not in self.depths and len(self.depths) >= _MAX_KNOWN):
            return
        if url not in self._links and promised > self._promises.get(url, promised - 1):
            # Each further URL of one shape and promise waits longer, so a calendar cannot crowd the rest of the site
            # out, and `/?page_id=177` is not lost among its like if it is called "Catalogue".
            shape = _VARIABLE.sub("", url), promised
            self._promises[url], self._crowding[url] = promised, self._alike[shape]
            self._alike[shape] += 1
        elif not is_nearer:
            return
        self.depths[url] = depth = min(depth, self.depths.get(url, depth))
        if url in self._links:  # a shorter way to a page that was fetched: its links come nearer too
            for link, step, link_promised in self._links[url]:
                self.add(link, depth + step, link_promised)
        elif self._crowding[url] < MAX_ALIKE:
            rank = depth - self._promises[url] + self._crowding[url] / 2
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
