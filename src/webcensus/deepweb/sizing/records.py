"""How many records stand behind one form: which queries to ask, and what their answers show."""

import random
import re
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import StrEnum
from itertools import chain, zip_longest
from typing import Any, NamedTuple, Protocol, runtime_checkable
from urllib.parse import urlencode

from webcensus.deepweb.crawl import without_session
from webcensus.deepweb.sizing.results import (
    ListedRecord,
    Precision,
    ResultsPage,
    StatedTotal,
    read_results,
    words_of,
)
from webcensus.names.clean import registrable_domain
from webcensus.net.client import TRIES, Requester
from webcensus.net.messages import MISSING, Answer, Origin, Purpose, Reply, Request
from webcensus.net.options import NetworkOptions
from webcensus.observe.visit.browser import Browser, Fetched, Web
from webcensus.observe.visit.journal import Journal
from webcensus.outcomes import GUARDED, PASSING, Outcome
from webcensus.page.forms.form import TYPED, Field, Form
from webcensus.page.urls import encode, output_encoding

_MAX_REDIRECTS = 3
_MAX_FAILURES = 3  # of one account
_REFUSED = "refused"  # in a journal's notes


@runtime_checkable
class _HasRequester(Protocol):
    requester: Requester


class Spent(Exception):
    """The current account may send no more requests."""


class Fetcher:
    """The requests of one site's sizing, counted by account: the sitemaps, or one form. Each has its own limit.

    It is its browser's `Web`, so that it can charge for all that is sent, the client's own second tries included.
    What was read from a URL is kept in the journal's notes, so that a repeated task does not fetch it again.
    """

    def __init__(self, site: str, options: NetworkOptions, web: Web, journal: Journal, requests: int) -> None:
        self.unheard: Outcome | None = None  # why robots.txt gave no answer, where a later try may get one
        self.refused: dict[str, Purpose] = {}  # the URLs that gave an error or no response
        # With no cycle, what a task holds is freed as soon as it ends.
        self.browser = Browser(options, weakref.proxy(self), journal, requests=requests)
        self._site, self._web, self._journal = site, web, journal
        self._sent: dict[str, int] = journal.notes.setdefault("sent", {})
        self.charge("", 0)

    @property
    def throttled(self) -> bool:
        return "throttled" in self._journal.notes

    @property
    def sent(self) -> int:
        return self._sent.get(self._account, 0)

    def charge(self, account: str, limit: int) -> None:
        """From here on, requests count against this account's limit."""
        self._account, self._limit = account, limit
        self._failures = 0

    async def look_up(self, host: str) -> Answer:
        return await self._web.look_up(host)

    async def get(self, request: Request, delay: float) -> Reply:
        if self.throttled or self.sent + TRIES > self._limit:
            raise Spent
        log = self._web.requester.sent if isinstance(self._web, _HasRequester) else []
        before = len(log)
        reply = await self._web.get(request, delay)
        tries = [tried for _, tried in log[before:]] or [reply]
        if request.purpose is not Purpose.ROBOTS:
            self._sent[self._account] = self.sent + len(tries)
        if any(tried.status == 429 or tried.failure is Outcome.THROTTLED for tried in tries):
            self._journal.notes["throttled"] = True
        return reply

    def inside(self, base: str, reference: str) -> str | None:
        """The URL to ask, unless it is in another registrable domain."""
        url = self.browser.locate(base, reference)
        own = registrable_domain(Origin.of(self._site).host)
        return url if url and registrable_domain(Origin.of(url).host) == own else None

    async def read(self, url: str, purpose: Purpose, reader: Callable[[str, Reply], Any]) -> Any:
        """Apply `reader` to the 2xx response that the URL leads to, if any. Its result must survive JSON."""
        notes = self._journal.notes
        for _ in range(1 + _MAX_REDIRECTS):
            if self._failures >= _MAX_FAILURES:
                raise Spent
            if url not in notes:
                fetched = await self.browser.fetch(url, purpose)
                was_sent = any(request.url == url for request in self._journal.replies)
                self._journal.forget_pages()
                reply, failure = fetched.reply, fetched.failure
                if not was_sent and failure in PASSING:
                    self.unheard = failure
                    raise Spent
                target = self.inside(url, reply.location) if reply.location and not failure else None
                good = not failure and 200 <= (reply.status or 200) < 300
                failed = was_sent and (failure is not None or (reply.status or 200) >= 500)
                notes[url] = (target, reader(url, reply) if good else None, failed)
                if _is_refusal(fetched, purpose):
                    notes.setdefault(_REFUSED, []).append(url)
            target, value, failed = notes[url]
            if url in notes.get(_REFUSED, ()):
                self.refused[url] = purpose
            self._failures += failed
            if target is None:
                return value
            url = target
        return None

    def forget_refusals(self) -> None:
        """So that a second try asks for those URLs again."""
        for url in self._journal.notes.pop(_REFUSED, ()):
            del self._journal.notes[url]


def _is_refusal(fetched: Fetched, purpose: Purpose) -> bool:
    if fetched.failure:
        return fetched.failure not in GUARDED | {Outcome.ROBOTS_DISALLOWED}
    status = fetched.reply.status or 200
    return status >= 400 and not (purpose is Purpose.SITEMAP and status in MISSING)


_KEYWORD_NAME = re.compile(r"^(?:q|s|k|kw|text)$|query|search|key|term|word|title|name", re.IGNORECASE)
_RANGE_NAME = re.compile(r"(?:from|to|min|max)\W*$|^(?:min|max)|date|year|price|zip", re.IGNORECASE)
_ANY = re.compile(
    r"\W*(?:any|all|все|всё|люб\w+|не важно|alle|beliebig|tou[st]e?s?|tod[oa]s|tutt[ie])\b", re.I
)
# These arrange the matches or say where to look for the word, and leave no record out.
_ARRANGES = re.compile(r"sort|order|limit|page|rows|view|lang|field|operator|mode", re.IGNORECASE)


class Queries:
    """A form filled in as widely as it allows. It is `narrowed` where some field has no choice for "any"."""

    def __init__(self, form: Form, action: str) -> None:
        self.form = form
        self.narrowed = False
        self._action = action.partition("?")[0]
        self._charset = output_encoding(form.charset)
        self._fields = [field for field in form.fields if field.name]
        typed = [
            field.name for field in self._fields if field.type in TYPED and not _RANGE_NAME.search(field.name)
        ]
        keywords = list(filter(_KEYWORD_NAME.search, typed)) or typed
        self.keyword = keywords[0] if keywords else None
        button = next((field for field in self._fields if field.type == "submit"), None)
        self._values = [
            (field.name, value)
            for field in self._fields
            if (value := field.value if field is button else self._widest(field)) is not None
        ]

    def url(self, name: str | None = None, value: str = "") -> str:
        pairs = [(field, value if field == name else default) for field, default in self._values]
        encoded = [(encode(field, self._charset), encode(text, self._charset)) for field, text in pairs]
        return f"{self._action}?{urlencode(encoded)}"

    def by_option(self) -> Iterator[str]:
        """A query for each choice of each list."""
        for field in self._fields:
            if not _ARRANGES.search(field.name):
                yield from (self.url(field.name, value) for value, _ in field.options)

    def words(self) -> list[str]:
        """Words from the form's drop-down lists, which are likely to be in its records too."""
        return words_of(" ".join(text for field in self._fields for _, text in field.options[1:6]))

    def _widest(self, field: Field) -> str | None:
        """The value of a field that leaves out the fewest records, or None if the field is not to be sent."""
        if field.type == "hidden":
            return self._charset if field.name.lower() == "_charset_" else field.value
        if not field.is_entered:
            return None
        if field.type not in ("select", "radio", "checkbox"):
            return ""
        group = [other for other in self._fields if other.name == field.name]
        choices = field.options or [(choice.value, choice.label) for choice in group]
        anything = next(
            (value for value, text in choices if value in ("", "*", "all") or _ANY.match(text)), None
        )
        if anything is not None and field.type != "checkbox":
            return anything if field.type == "select" or field.value == anything else None
        if field.type != "select" and not field.checked:
            return None
        everything = field.type == "checkbox" and len(group) > 1 and all(box.checked for box in group)
        self.narrowed |= not (everything or _ARRANGES.search(field.name))
        return field.value


MAX_QUERIES = 75
_NONSENSE = "zqxwvkjh"
_WILDCARDS = ("*", "%")
_CHECKS = 3  # words whose hits must not exceed a stated total, since a site may search for `*` literally
_MAX_CHECK_WORDS = 10
_MIN_PROBES = 5
# Many a search stops counting at a round number, and does not say so. Few databases are of just such a size.
_LIKELY_CAP = re.compile(r"[1-9]0{2,}|250+|9{3,}")
_MAX_BARREN = 20  # queries in a row that show nothing new
_ENGLISH_WORDS = "new and service water school city the world house"
_RUSSIAN_WORDS = "для новый город дом работа россия центр год"


class SizeEvidence(StrEnum):
    REPORTED = "reported"
    ROUGH = "rough"
    AT_LEAST = "at_least"


class DatabaseSize(NamedTuple):
    evidence: SizeEvidence
    records: int


class Sizer:
    def __init__(self, fetcher: Fetcher, queries: Queries, site: str) -> None:
        self._fetcher, self._queries, self._site = fetcher, queries, site
        self._boilerplate = ResultsPage(None, [], [])  # what a page shows whatever is asked
        self._seen: dict[str, ListedRecord] = {}
        self._sample: dict[str, ListedRecord] = {}  # the records that words other than the probes returned
        self._probes: dict[str, int] = {}  # the hit count of each probe word
        self._vocabulary: Counter[str] = Counter()
        self._most_hits = 0
        self._whole: StatedTotal | None = None  # stated for a query that should match everything

    async def size(self) -> DatabaseSize | None:
        """Query the form and give its database's size, or None if the answers showed nothing."""
        with suppress(Spent):
            await self._ask_all()
        # Addresses and titles can each differ for one record, as with a rank in the link or a cut title.
        distinct = min(len(self._seen), len({record.title for record in self._seen.values()}))
        floor = max(distinct, self._most_hits)
        if self._whole and self._whole.number >= floor:
            exact = self._whole.precision is Precision.EXACT
            return DatabaseSize(SizeEvidence.REPORTED if exact else SizeEvidence.ROUGH, self._whole.number)
        if (rough := self._rough()) > floor:
            return DatabaseSize(SizeEvidence.ROUGH, rough)
        return DatabaseSize(SizeEvidence.AT_LEAST, floor) if floor else None

    async def _ask_all(self) -> None:
        queries, keyword = self._queries, self._queries.keyword
        self._boilerplate = await self._read(queries.url(keyword, _NONSENSE) if keyword else self._site)
        for everything in ("", *_WILDCARDS) if keyword else ("",):
            total = await self._ask(queries.url(keyword, everything), is_whole=not queries.narrowed)
            if total and not (queries.narrowed or _is_lower_limit(total)):
                self._whole = total
                break
        if keyword:
            await self._ask_words(keyword)
        elif not self._whole:
            for url in queries.by_option():
                await self._ask(url)

    async def _ask_words(self, keyword: str) -> None:
        """Query word by word, to collect a sample of records and the hit counts of probe words for `_rough`.

        Every third word is a probe, so that a sizing that is cut short still has both.
        """
        draw = random.Random(0)
        asked: set[str] = set()
        barren = counted = 0
        is_russian = any("а" <= word[0] <= "я" for word in self._boilerplate.words[:10])
        common = _RUSSIAN_WORDS if is_russian else _ENGLISH_WORDS
        openers = zip_longest(self._queries.words(), common.split(), self._boilerplate.words)
        first_words = (word for word in chain.from_iterable(openers) if word and word not in asked)
        while barren < _MAX_BARREN and len(asked) < MAX_QUERIES:
            is_checked = counted >= _CHECKS or len(asked) >= _MAX_CHECK_WORDS
            if self._whole and is_checked and self._whole.number >= self._most_hits:
                return
            # A word on most records is a label, such as "price".
            known = {
                word: count
                for word, count in self._vocabulary.items()
                if word not in asked and count * 2 <= len(self._seen)
            }
            word = draw.choices(list(known), list(known.values()))[0] if known else next(first_words, None)
            if word is None:
                return
            asked.add(word)
            is_probe = len(asked) % 3 == 0 and bool(known)
            before = len(self._seen)
            total = await self._ask(self._queries.url(keyword, word), word, is_probe=is_probe)
            counted += total is not None
            if is_probe and total:
                self._probes[word] = total.number
            barren = 0 if len(self._seen) > before else barren + 1

    async def _ask(
        self, url: str, word: str = "", *, is_whole: bool = False, is_probe: bool = False
    ) -> StatedTotal | None:
        """Take in a query's records, and give its count where that can be believed."""
        total, listed, _ = await self._read(url)
        usual = {part for record in self._boilerplate.records for part in (record.address, record.title)}
        for record in listed:
            # Teasers and advertisements change from page to page, and seldom hold the word.
            holds_word = any(word in record_word for record_word in record.words)
            if holds_word and usual.isdisjoint((record.address, record.title)):
                if record.address not in self._seen:
                    self._vocabulary.update(record.words)
                self._seen[record.address] = record
                if word and not is_probe:
                    self._sample[record.address] = record
        if total is None or total.number < max(1, len(listed)):
            return None
        # A count that a nonsense word also gets is a slogan, a visitor counter, or the answer to any failed search.
        idle = self._boilerplate.total
        if idle and 0 < idle.number <= total.number and not (is_whole and total.of_matches and total == idle):
            return None
        if total.precision is not Precision.ABOUT:
            self._most_hits = max(self._most_hits, total.number)
        return total

    async def _read(self, url: str) -> ResultsPage:
        total, records, words = await self._fetcher.read(url, Purpose.QUERY, _results) or (None, [], [])
        return ResultsPage(
            StatedTotal(total[0], Precision(total[1]), total[2]) if total else None,
            [
                ListedRecord(without_session(address), title, its_words)
                for address, title, its_words in records
            ],
            words,
        )

    def _rough(self) -> int:
        """Scale the sample up. If it holds 5 of the 500 records that match the probes, it is 1% of the database."""
        holding = sum(word in record.words for word in self._probes for record in self._sample.values())
        if len(self._probes) < _MIN_PROBES or not holding:
            return 0
        return round(len(self._sample) * sum(self._probes.values()) / holding)


def _is_lower_limit(total: StatedTotal) -> bool:
    is_round = total.precision is Precision.EXACT and _LIKELY_CAP.fullmatch(str(total.number))
    return bool(is_round) or total.precision is Precision.OR_MORE


def _results(url: str, reply: Reply) -> ResultsPage:
    return read_results(reply.body, url, headers=reply.headers)
