"""The sizing of one site: the records of its databases, and the pages of its sitemaps."""

import html
import json
import re
import zlib
from collections.abc import Iterable
from contextlib import suppress
from typing import AnyStr, NamedTuple

from webcensus.deepweb.sizing.records import MAX_QUERIES, Fetcher, Queries, SizeEvidence, Sizer, Spent
from webcensus.facts.category.read import read_page
from webcensus.net.messages import MAX_BODY, Purpose, Reply
from webcensus.net.options import NetworkOptions
from webcensus.observe.engine.tasks import Done, Job, Task
from webcensus.observe.visit.browser import Web
from webcensus.observe.visit.journal import Journal
from webcensus.outcomes import Outcome
from webcensus.page.forms.form import Form, FormKind
from webcensus.store.tables import SIZES, SizedDatabase, SizingResult

MAX_DATABASES = 10  # of one site
MAX_SITEMAP_REQUESTS = 14
_SAMPLE = 5  # of the files of one index
_MAX_LEVELS = 3
_MAX_INFLATED, _MAX_ENTRIES = 50 * 2**20, 50_000  # the protocol's own limits
_ROOT = re.compile(rb"<(?:\w{1,20}:)?(urlset|sitemapindex)\b")
_LOCATION = re.compile(rb"<(?:(?:sm|ns\d?):)?loc>\s*+(?:<!\[CDATA\[)?\s*+([^<\s\]]{1,2000})")


class _Sitemap(NamedTuple):
    entries: int
    sample: list[str] | None  # of an index's files


async def sitemap_pages(fetcher: Fetcher, site: str) -> int | None:
    """Count the pages in the sitemaps that robots.txt names, or else in /sitemap.xml. None if none is readable."""
    fetcher.charge("sitemaps", MAX_SITEMAP_REQUESTS)
    with suppress(Spent):
        rules = (await fetcher.browser.robots_of(site)).rules
        named = list(dict.fromkeys(rules.sitemaps if rules else ())) or ["/sitemap.xml"]
        pages = await _pages(fetcher, site, _Sitemap(len(named), _spread(named)), set(), _MAX_LEVELS)
        return None if pages is None else round(pages)
    return None


async def _pages(fetcher: Fetcher, base: str, index: _Sitemap, seen: set[str], levels: int) -> float | None:
    """The pages of an index's sampled files, scaled up to all of them. A file that is missing lists none."""
    counts: list[float | None] = []
    with suppress(Spent):
        for reference in index.sample or ():
            url = fetcher.inside(base, reference)
            count = None
            if url and url not in seen and levels:
                seen.add(url)
                if found := await fetcher.read(url, Purpose.SITEMAP, _read):
                    file = _Sitemap(*found)
                    is_index = file.sample is not None
                    count = await _pages(fetcher, url, file, seen, levels - 1) if is_index else file.entries
            counts.append(count)
    read = [count for count in counts if count is not None]
    return sum(read) * index.entries / len(counts) if read else None


def _read(_: str, reply: Reply) -> _Sitemap | None:
    body = reply.body
    if body.startswith(b"\x1f\x8b"):
        try:
            body = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(body, _MAX_INFLATED)
        except zlib.error:
            return None
    root = _ROOT.search(body, 0, 4096)
    if root is None:
        return None
    locations = list(dict.fromkeys(_LOCATION.findall(body)))
    entries = len(locations) if reply.complete else _of_whole_file(len(locations), reply)
    if entries is None:
        return None
    if root[1] == b"urlset":
        return _Sitemap(entries, None)
    return _Sitemap(
        entries, [html.unescape(location.decode(errors="replace")) for location in _spread(locations)]
    )


def _of_whole_file(seen: int, cut: Reply) -> int | None:
    """An estimate of the entries in a file of which only the start came."""
    most, length = max(seen, _MAX_ENTRIES), cut.header("content-length") or ""
    if not seen:
        return None
    if length.isdecimal() and cut.header("content-encoding") in (None, "identity"):
        return round(min(seen * float(length) / len(cut.body), most))
    return (seen + most) // 2 if len(cut.body) >= MAX_BODY else None


def _spread(files: list[AnyStr]) -> list[AnyStr]:
    """Pick a few files at even steps through the list, since an index groups its files by kind."""
    taken = min(len(files), _SAMPLE)
    return [files[(2 * at + 1) * len(files) // (2 * taken)] for at in range(taken)]


class SizingTask(Task):
    """A job's detail is JSON with the `url` and `title` of the site's front page, and its `forms`."""

    table = SIZES
    result_type = SizingResult
    keeps_connection = True

    async def run(self, job: Job, options: NetworkOptions, web: Web, journal: Journal) -> Done:
        assert job.detail is not None
        task = json.loads(job.detail)
        site = task["url"]
        forms = [Form.from_json(text) for text in task["forms"] or ()]
        # The browser's time limit grows with `requests`. It is tripled, since a search takes longer than a page.
        most = MAX_SITEMAP_REQUESTS + MAX_QUERIES * min(len(forms), MAX_DATABASES)
        fetcher = Fetcher(site, options, web, journal, requests=3 * most)
        pages = await sitemap_pages(fetcher, site)
        databases = []
        for queries in await _usable(fetcher, site, forms):
            form = queries.form
            fetcher.charge(f"form {form.database}", MAX_QUERIES)
            evidence, records = await Sizer(fetcher, queries, site).size() or (None, None)
            databases.append(SizedDatabase(form.database, form.action, evidence, records, fetcher.sent))
        if fetcher.throttled or fetcher.unheard:
            outcome = Outcome.THROTTLED if fetcher.throttled else Outcome.CRAWL_BROKE_OFF
            return Done(SizingResult(outcome, pages, databases), worth_retrying=fetcher.unheard is not None)
        # Only a stated total shows by itself that the answers were the site's.
        is_stated = all(database.evidence == SizeEvidence.REPORTED for database in databases)
        if (fetcher.refused or not is_stated) and not await _control_holds(fetcher, site, task["title"]):
            return Done(SizingResult(Outcome.CRAWL_BROKE_OFF, pages, databases))
        was_refused = Purpose.QUERY in fetcher.refused.values() and not is_stated
        is_unsized = was_refused and any(database.records is None for database in databases)
        fetcher.forget_refusals()
        outcome = Outcome.CRAWL_BROKE_OFF if is_unsized else Outcome.OK
        return Done(SizingResult(outcome, pages, databases), worth_retrying=was_refused)


async def _control_holds(fetcher: Fetcher, site: str, title: str | None) -> bool:
    """Whether the front page is still served, so that no ban stood in for the answers."""
    fetcher.charge(Purpose.CONTROL, MAX_QUERIES)
    with suppress(Spent):
        _, reply, failure = await fetcher.browser.fetch(site, Purpose.CONTROL)
        fetcher.browser.journal.forget_pages()
        if not failure and (reply.status or 200) < 300:
            return read_page(reply.body, site, headers=reply.headers).title == title
    return False


async def _usable(fetcher: Fetcher, site: str, forms: Iterable[Form]) -> list[Queries]:
    """For each database, the form that we may send and that shows most of it."""
    candidates = [
        Queries(form, action)
        for form in forms
        if form.kind is FormKind.DATABASE
        and form.method == "get"
        and not any(field.type in ("password", "file") for field in form.fields)
        and form.action
        and (action := fetcher.inside(site, form.action))
    ]
    chosen: dict[str, Queries] = {}
    fetcher.charge("robots", MAX_QUERIES)
    for queries in sorted(candidates, key=lambda queries: (queries.narrowed, queries.keyword is None)):
        if queries.form.database not in chosen and len(chosen) < MAX_DATABASES:
            with suppress(Spent):
                if not (await fetcher.browser.robots_of(queries.url())).against(queries.url()):
                    chosen[queries.form.database] = queries
    return list(chosen.values())
