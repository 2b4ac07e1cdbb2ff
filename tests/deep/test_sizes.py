"""Reading pages of results, and sizing databases over the wire."""

import asyncio
import gzip
import json
from dataclasses import replace
from itertools import count
from urllib.parse import quote

import pytest

from webcensus.deepweb.sizing.results import read_results
from webcensus.deepweb.sizing.task import SizingTask
from webcensus.lab import InTurn, Lab, Response, Site, World, redirect
from webcensus.lab.deep.database import TOPICS, Counts, Database, SiteLanguage, portal_wording
from webcensus.lab.deep.portal import Portal, database_form
from webcensus.net.client import Requester, open_client
from webcensus.observe.engine.tasks import Job
from webcensus.observe.visit.journal import Journal
from webcensus.options.commands import NetworkKeywords
from webcensus.options.declaring import checked
from webcensus.page.forms.form import Field, Form, FormKind
from webcensus.page.outline import read_outline
from webcensus.survey.settings import network_options

URL = "http://a.test/search?q=oak"


def total_of(html):
    total = read_results(f"<meta charset=utf-8>{html}".encode(), URL).total
    return total and (total.number, total.precision)


@pytest.mark.parametrize(
    "html",
    [
        "1,234 results",
        "<b>1234</b> matching records",
        "Найдено 1&nbsp;234",
        "Найдено документов: 1 234",
        "По запросу «2019» найдено 1 234 товара",
        "Показано с 1 по 20 из 1234 (всего 62 страниц)",
        "1.234 Treffer",
        "1’234 Ergebnisse gefunden",
        "1&#8239;234 résultats",
        "Se encontraron 1.234 resultados",
        "Znaleziono 1 234 wyniki",
        "検索結果 1,234件",
        "共找到1234条",
        "١٢٣٤ نتيجة",
        "<p>10 results per page<p>Page 1 of 124<p>Showing 1 to 10 of 1,234 entries",
        "Results 1-10 of 1234.",
        "<h1>Results (1,234)</h1>",
        "<select><option>50 results</select><a href=/x>99 results</a> 1,234 jobs",
    ],
)
def test_a_stated_total_is_read_exactly(html):
    assert total_of(html) == (1234, "exact")


@pytest.mark.parametrize(
    ("html", "total"),
    [
        ("1,23,456 results", (123_456, "exact")),
        ("2019 results for oak", (2019, "exact")),
        ("About 1,200 results", (1200, "about")),
        ("1,000+ results", (1000, "or_more")),
        ("Найдено более 500 записей", (500, "or_more")),
    ],
)
def test_a_total_keeps_its_precision(html, total):
    assert total_of(html) == total


@pytest.mark.parametrize(
    "html",
    [
        "Total: $1,234",
        "Total: 1,234.50",
        "Всего: 1 234 руб.",
        "Our 2019 results",
        "2024 results announced",
        "Founded 1999",
        "Results: 2019-2020",
        "Top 10 results",
        "Page 1 of 124",
        "25 results per page",
        "1.5k results",
        "Rated 4 out of 5",
        "The firm said on Monday that it would cut 4,000 jobs before the winter.",
    ],
)
def test_prices_years_and_page_numbers_are_no_totals(html):
    assert total_of(html) is None


def test_navigation_is_not_taken_for_records():
    def entries(link):
        return "".join(f'<li><a href="{link}{n}">Oak and other things, part {n}</a></li>' for n in range(9))

    around = f"<nav><ul>{entries('/menu/')}</ul></nav><ul>{entries('?q=oak&page=')}</ul>"
    rows = "".join(f'<div><a href="/item?id={n}&q=oak">Oak {n}</a> 100 results</div>' for n in range(4))
    assert read_results(around.encode(), URL).records == []
    results = read_results(f"{around}<main>{rows}</main>".encode(), URL)
    assert [record.address for record in results.records] == [f"/item?id={n}" for n in range(4)]
    assert results.total is None


class Carried(Exception):
    pass


class Web:
    """Gives up before each tenth request, as when a task is carried to another owner."""

    def __init__(self, client):
        self.requester, self.look_up, self._asked = Requester(client), client.resolver.look_up, count(1)

    async def get(self, request, delay):
        if next(self._asked) % 10 == 0:
            raise Carried
        return await self.requester.get(request, keep_open=True)


def size(site, *forms, title="Welcome"):
    """The task's outcome, sitemap pages and databases, and the paths that the lab was asked for."""

    async def task(options):
        task = json.dumps(
            {
                "url": f"http://a.test:{options.http_port}/",
                "title": title,
                "forms": [f.to_json() for f in forms],
            }
        )
        job, journal = Job(**dict.fromkeys(Job._fields) | {"detail": task}), Journal()
        async with open_client(options) as client:
            web = Web(client)
            while True:
                try:
                    return (await SizingTask().run(job, options, web, journal)).result
                except Carried:
                    journal = Journal.from_json(journal.to_json())
                finally:
                    web.requester.hang_up()

    world = World()
    world.add("a.test", "127.1.0.1", site)
    world.add("other.test", "127.2.0.1")
    with Lab(world) as lab:
        columns = asyncio.run(
            task(network_options(checked(NetworkKeywords, lab.options | {"per_ip_rate": 5000})))
        )
    assert {request.host for request in lab.log.requests} == {"a.test"}
    return *columns, [request.path for request in lab.log.requests]


def form_of(*fields, action="http://a.test/search", **other):
    fields = fields or (Field("q", "text"),)
    return replace(Form(action, "get", fields, FormKind.DATABASE, 1.0, action, action), **other)


def size_database(database):
    portal, planted = Portal(1, "a", database.language), database_form(database)
    portal.pages["/"].forms.append(planted)
    [form] = read_outline(f"<meta charset=utf-8>{planted.html()}".encode(), "http://a.test/").forms
    title = portal_wording("a", database.language).title
    outcome, _, [(_, _, evidence, records, queries)], paths = size(
        portal.site(), replace(form, kind=FormKind.DATABASE), title=title
    )
    assert outcome == "ok"
    assert len(set(paths)) == len(paths)
    assert queries == sum(path.startswith(database.action) for path in paths) <= 75
    return evidence, records


@pytest.mark.parametrize("language", SiteLanguage)
@pytest.mark.parametrize(
    ("counts", "kind", "least", "most"),
    [
        (Counts.TOTAL, "reported", 3001, 3001),
        (Counts.HITS, "rough", 1200, 3600),
        (Counts.NONE, "at_least", 200, 3001),
        (Counts.NONE_AND_NO_EMPTY_QUERY, "at_least", 200, 3001),
    ],
)
def test_each_kind_of_site_gives_its_best_evidence(language, counts, kind, least, most):
    evidence, records = size_database(
        Database("a", TOPICS[1], language, 3001, counts, style=counts.value * 7)
    )
    assert evidence == kind
    assert least <= records <= most


def test_forms_that_we_may_not_send_are_left_alone():
    forms = (
        form_of(method="post"),
        form_of(kind=FormKind.SITE_SEARCH),
        form_of(action="http://other.test/search"),
        form_of(action="http://a.test/closed"),
    )
    _, pages, databases, paths = size(Site(robots="User-agent: *\nDisallow: /closed"), *forms)
    assert (pages, databases, paths) == (None, [], ["/robots.txt", "/sitemap.xml"])


def test_one_form_stands_for_a_database_and_redirects_stay_in_the_domain():
    forms = form_of(), form_of(action="http://a.test/advanced", database="http://a.test/search")
    _, _, databases, paths = size(Site(routes={"/search": redirect("http://other.test/")}), *forms)
    assert [row[1:4] for row in databases] == [("http://a.test/search", None, None)]
    assert not [path for path in paths if "advanced" in path]


def test_redirects_and_second_tries_count_as_queries():
    numbers = count()

    async def onward(request, wire):
        number = next(numbers)
        return (
            Response(503, headers=[("Retry-After", "0")]) if number == 1 else redirect(f"/search?n={number}")
        )

    _, _, [row], paths = size(Site(routes={"/search": onward}), form_of(Field("q", "text"), WIDE_LIST))
    assert 70 <= row[4] == sum(path.startswith("/search") for path in paths) <= 75


WIDE_LIST = Field(
    "in", "select", options=(("", "Any"), *((w, w) for w in ("oak", "elm", "ash", "yew", "fir")))
)


def test_a_429_ends_the_sizing_of_the_site():
    route = InTurn(Response(body="None"), Response(429, headers=[("Retry-After", "86400")]))
    outcome, _, _, paths = size(Site(routes={"/search": route}), form_of(), form_of(action="http://a.test/b"))
    assert (outcome, len(paths)) == ("throttled", 4)


@pytest.mark.parametrize(
    "site",
    [
        Site(routes={"/search": Response(403)}),
        Site(Response(404), catch_all=Response(404)),
        Site(Response(body="<title>Slow down</title>Not so fast"), catch_all=Response(body="Not so fast")),
    ],
)
def test_a_refusal_is_no_size(site):
    outcome, _, [row], _ = size(site, form_of())
    assert (outcome.could_not_tell, row.records) == (True, None)


def test_a_list_without_a_choice_for_any_gives_no_total_of_the_whole():
    towns = Field("town", "select", "1", options=(("1", "Oslo"), ("2", "Bergen")))
    routes = {"/search?town=1": Response(body="70 results"), "/search?town=2": Response(body="90 results")}
    assert size(Site(routes=routes), form_of(towns))[2][0][2:4] == ("at_least", 90)


def test_a_star_that_is_taken_for_a_letter_gives_no_total_of_the_whole():
    routes = {"/search?q=%2A": Response(body="2 results"), "/search?q=water": Response(body="80 results")}
    assert size(Site(routes=routes), form_of())[2][0][2:4] == ("at_least", 80)


@pytest.mark.parametrize("nonsense", ["No results", "1,000 results"])
def test_a_total_that_stops_at_a_round_number_is_a_lower_limit(nonsense):
    site = Site(
        routes={"/search?q=zqxwvkjh": Response(body=nonsense), "/search": Response(body="1,000 results")}
    )
    assert size(site, form_of())[2][0][2:4] == ("at_least", 1000)


def test_a_slogan_is_no_total():
    assert size(Site(catch_all=Response(body="9,000 products")), form_of())[2][0][2:4] == (None, None)


def test_a_visitor_counter_is_no_total():
    counter = InTurn(*(Response(body=f"{9000 + n} hits") for n in range(80)))
    assert size(Site(routes={"/search": counter}), form_of())[2][0][2:4] == (None, None)


def test_words_are_sent_in_the_encoding_of_the_form():
    paths = size(Site(catch_all=Response(body="Ничего")), form_of(charset="windows-1251"))[3]
    assert f"/search?q={quote('ничего', encoding='cp1251')}" in paths


def test_a_large_sitemap_index_is_sampled():
    def listing(root, urls):
        return f"<{root}>{''.join(f'<x><loc>{url}</loc></x>' for url in urls)}</{root}>".encode()

    part = gzip.compress(listing("urlset", (f"http://a.test/{n}" for n in range(30))))
    index = listing("sitemapindex", (f"http://a.test/{n}.gz" for n in range(200)))
    site = Site(routes={"/sitemap.xml": Response(body=index)}, catch_all=Response(body=part))
    _, pages, _, paths = size(site)
    assert (pages, len(paths)) == (6000, 7)


@pytest.mark.parametrize(("encoding", "expected"), [("identity", 20_000), ("gzip", 32_864)])
def test_a_sitemap_that_is_cut_at_our_limit_is_scaled_up(encoding, expected):
    body = b"<urlset>" + b"".join(b"<url><loc>http://a.test/%0164d</loc></url>" % n for n in range(20_000))
    sent = Response(
        200, gzip.compress(body, 1) if encoding == "gzip" else body, [("Content-Encoding", encoding)]
    )
    _, pages, _, _ = size(Site(routes={"/sitemap.xml": sent}))
    assert pages == pytest.approx(expected, abs=2)
