"""How many records stand behind one form: which queries to ask, and what their answers show."""

import random
from collections import Counter
from contextlib import suppress
from enum import StrEnum
from itertools import chain, zip_longest
from typing import NamedTuple

from webcensus.deepweb.crawl.frontier import without_session
from webcensus.deepweb.sizing.fetch import Fetcher, Spent
from webcensus.deepweb.sizing.queries import Queries
from webcensus.deepweb.sizing.results import ListedRecord, ResultsPage, read_results
from webcensus.deepweb.sizing.totals import Precision, StatedTotal
from webcensus.net.messages import Purpose, Reply

MAX_QUERIES = 75
_NONSENSE = "zqxwvkjh"
_WILDCARDS = ("*", "%")
_CHECKS = 3  # words whose hits must not exceed a stated total, since a site may search for `*` literally
_MAX_CHECK_WORDS = 10
_MIN_PROBES = 5
_MAX_BARREN = 20  # queries in a row that show nothing new
_FIRST_WORDS = (
    "new and service water school city the world house",
    "для новый город дом работа россия центр год",
)


class SizeEvidence(StrEnum):
    REPORTED = "reported"
    ROUGH = "rough"
    AT_LEAST = "at_least"


class Size(NamedTuple):
    evidence: SizeEvidence
    records: int


class Sizer:
    def __init__(self, fetcher: Fetcher, queries: Queries, site: str) -> None:
        self._fetcher, self._queries, self._site = fetcher, queries, site
        self._furniture = ResultsPage(None, [], [])  # what a page shows whatever is asked
        self._seen: dict[str, ListedRecord] = {}
        self._sample: dict[str, ListedRecord] = {}  # the records that words other than the probes returned
        self._probes: dict[str, int] = {}  # the hit count of each probe word
        self._vocabulary: Counter[str] = Counter()
        self._most_hits = 0
        self._whole: StatedTotal | None = None  # stated for a query that should match everything

    async def size(self) -> Size | None:
        """Query the form and give its database's size, or None if the answers showed nothing."""
        with suppress(Spent):
            await self._ask_all()
        # Addresses and titles can each differ for one record, as with a rank in the link or a cut title.
        distinct = min(len(self._seen), len({record.title for record in self._seen.values()}))
        floor = max(distinct, self._most_hits)
        if self._whole and self._whole.number >= floor:
            exact = self._whole.precision is Precision.EXACT
            return Size(SizeEvidence.REPORTED if exact else SizeEvidence.ROUGH, self._whole.number)
        if (rough := self._rough()) > floor:
            return Size(SizeEvidence.ROUGH, rough)
        return Size(SizeEvidence.AT_LEAST, floor) if floor else None

    async def _ask_all(self) -> None:
        queries, keyword = self._queries, self._queries.keyword
        self._furniture = await self._read(queries.url(keyword, _NONSENSE) if keyword else self._site)
        for everything in ("", *_WILDCARDS) if keyword else ("",):
            total = await self._ask(queries.url(keyword, everything), is_whole=not queries.narrowed)
            if total and total.precision is not Precision.OR_MORE and not queries.narrowed:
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
        draw, asked, barren, counted = random.Random(0), set[str](), 0, 0
        is_russian = any("а" <= word[0] <= "я" for word in self._furniture.words[:10])
        openers = zip_longest(self._queries.words(), _FIRST_WORDS[is_russian].split(), self._furniture.words)
        first_words = (word for word in chain.from_iterable(openers) if word and word not in asked)
        while barren < _MAX_BARREN and len(asked) < MAX_QUERIES:
            is_checked = counted >= _CHECKS or len(asked) >= _MAX_CHECK_WORDS
            if self._whole and is_checked and self._whole.number >= self._most_hits:
                return
            # A word on most records is a label, such as "price".
            known = {w: n for w, n in self._vocabulary.items() if w not in asked and n * 2 <= len(self._seen)}
            word = draw.choices(list(known), list(known.values()))[0] if known else next(first_words, None)
            if word is None:
                return
            asked.add(word)
            is_probe, before = len(asked) % 3 == 0 and bool(known), len(self._seen)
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
        usual = {part for record in self._furniture.records for part in (record.address, record.title)}
        for record in listed:
            # Teasers and advertisements change from page to page, and seldom hold the word.
            if usual.isdisjoint((record.address, record.title)) and any(
                word in each for each in record.words
            ):
                if record.address not in self._seen:
                    self._vocabulary.update(record.words)
                self._seen[record.address] = record
                if word and not is_probe:
                    self._sample[record.address] = record
        if total is None or total.number < max(1, len(listed)):
            return None
        # A count that a nonsense word also gets is a slogan, a visitor counter, or the answer to any failed search.
        idle = self._furniture.total
        if idle and 0 < idle.number <= total.number and not (is_whole and total.of_matches and total == idle):
            return None
        if total.precision is not Precision.ABOUT:
            self._most_hits = max(self._most_hits, total.number)
        return total

    async def _read(self, url: str) -> ResultsPage:
        total, records, words = await self._fetcher.read(url, Purpose.QUERY, _results) or (None, [], [])
        return ResultsPage(
            StatedTotal(total[0], Precision(total[1]), total[2]) if total else None,
            [ListedRecord(without_session(address), title, its) for address, title, its in records],
            words,
        )

    def _rough(self) -> int:
        """Scale the sample up. If it holds 5 of the 500 records that match the probes, it is 1% of the database."""
        holding = sum(word in record.words for word in self._probes for record in self._sample.values())
        if len(self._probes) < _MIN_PROBES or not holding:
            return 0
        return round(len(self._sample) * sum(self._probes.values()) / holding)


def _results(url: str, reply: Reply) -> ResultsPage:
    return read_results(reply.body, url, headers=reply.headers)
