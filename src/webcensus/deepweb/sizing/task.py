"""The sizing of one site: the records of its databases, and the pages of its sitemaps."""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from webcensus.deepweb.sizing.fetch import Fetcher, Spent
from webcensus.deepweb.sizing.queries import Queries
from webcensus.deepweb.sizing.records import MAX_QUERIES, Sizer
from webcensus.deepweb.sizing.sitemaps import MAX_SITEMAP_REQUESTS, sitemap_pages
from webcensus.net.options import NetworkOptions
from webcensus.observe.engine.tasks import Done, Job
from webcensus.observe.visit.browser import Web
from webcensus.observe.visit.journal import Journal
from webcensus.outcomes import Outcome
from webcensus.page.forms.form import Form, FormKind
from webcensus.store.tables import SIZES, Table

MAX_DATABASES = 10  # of one site


class SizingTask(NamedTuple):
    """A job's detail is JSON with the `url` of the site's front page and its `forms`."""

    table: Table = SIZES
    keeps_connection: bool = True

    async def run(self, job: Job, options: NetworkOptions, web: Web, journal: Journal) -> Done:
        assert job.detail is not None
        task = json.loads(job.detail)
        site, forms = task["url"], [Form.from_json(text) for text in task["forms"] or ()]
        # The browser's time limit grows with `requests`. It is tripled, since a search takes longer than a page.
        most = MAX_SITEMAP_REQUESTS + MAX_QUERIES * min(len(forms), MAX_DATABASES)
        fetcher = Fetcher(site, options, web, journal, requests=3 * most)
        pages = await sitemap_pages(fetcher, site)
        rows = []
        for form, queries in await _usable(fetcher, site, forms):
            fetcher.charge(f"form {form.database}", MAX_QUERIES)
            size = await Sizer(fetcher, queries, site).size()
            rows.append((form.database, form.action, *(size or (None, None)), fetcher.sent))
        outcome = Outcome.THROTTLED if fetcher.throttled else fetcher.unheard or Outcome.OK
        return Done((outcome, pages, rows), worth_retrying=fetcher.unheard is not None)


async def _usable(fetcher: Fetcher, site: str, forms: Iterable[Form]) -> list[tuple[Form, Queries]]:
    """For each database, the form that we may send and that shows most of it."""
    candidates = [
        (form, Queries(form, action))
        for form in forms
        if form.kind is FormKind.DATABASE
        and form.method == "get"
        and not any(field.type in ("password", "file") for field in form.fields)
        and form.action
        and (action := fetcher.inside(site, form.action))
    ]
    chosen: dict[str, tuple[Form, Queries]] = {}
    fetcher.charge("robots", MAX_QUERIES)
    for form, queries in sorted(candidates, key=lambda it: (it[1].narrowed, it[1].keyword is None)):
        if form.database not in chosen and len(chosen) < MAX_DATABASES:
            with suppress(Spent):
                if not (await fetcher.browser.robots_of(queries.url())).against(queries.url()):
                    chosen[form.database] = form, queries
    return list(chosen.values())
