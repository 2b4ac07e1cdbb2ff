"""Databases that a crawl used to miss: behind like links, a cookie or a script, and inside a form around the page."""

import pytest

import webcensus
from tests.deep.test_crawl import CATALOGUE, links, page
from tests.scenarios import FAST, addresses, run_in
from webcensus.lab import Lab, Response, Site, World, redirect

WORDS = ["Catalogue", "Каталог", "Katalog", "Catálogo", "Datenbank", "カタログ", "图书目录", "Veritabanı"]
LOGIN = """<label>User <input name="ctl00$Login1$UserName"></label>
<label>Password <input type=password name="ctl00$Login1$Password"></label>"""
LOGIN_BUTTON = '<input type=submit name="ctl00$Login1$Go" value="Log in">'
BOOKS = """<label>Author <input name="ctl00$Main$txtAuthor"></label>
<label>Title <input name="ctl00$Main$txtTitle"></label>
<label>ISBN <input name="ctl00$Main$txtIsbn"></label><input type=submit name="ctl00$Main$btnGo" value="Search">"""


def wrapped(*groups):
    state = "<input type=hidden name=__VIEWSTATE value=abc>"
    return f'<form method=post action="./Default.aspx" id=aspnetForm>{state}{"".join(groups)}</form>'


def among_its_like(word):
    others = "".join(f'<a href="/?page_id={n}">Product {n}</a>' for n in range(30))
    routes = {f"/?page_id={n}": page("Other") for n in range(30)} | {
        "/?page_id=177": page("Books", CATALOGUE)
    }
    return Site(page(word, f'<meta charset=utf-8>{others}<a href="/?page_id=177">{word}</a>'), routes=routes)


def with_cookie(answer, otherwise):
    async def route(request, wire):
        return answer if "session=1" in str(request.headers) else otherwise

    return route


def setting_cookie(response):
    return Response(response.status, response.body, [*response.headers, ("Set-Cookie", "session=1; Path=/")])


@pytest.fixture(scope="module")
def crawled(tmp_path_factory):
    sites = {f"like{n}.test": among_its_like(word) for n, word in enumerate(WORDS)}
    sites["session.test"] = Site(
        setting_cookie(page("Session", links("/find"))),
        routes={"/find": with_cookie(page("Books", CATALOGUE), redirect("/", 302))},
    )
    sites["detour.test"] = Site(
        with_cookie(page("Detour", CATALOGUE), redirect("/enter", 302)),
        routes={"/enter": setting_cookie(redirect("/", 302))},
    )
    sites["clicked.test"] = Site(
        page("Town", """<button onclick="window.location='/catalogue'">Books</button>"""),
        routes={"/catalogue": page("Books", CATALOGUE)},
    )
    sites["shadow.test"] = Site(
        page("Town", f"<div><template shadowrootmode=open>{CATALOGUE}</template></div>")
    )
    sites["wrapped.test"] = Site(page("Town", wrapped(LOGIN, LOGIN_BUTTON, BOOKS)))
    world, folder = World(), tmp_path_factory.mktemp("hidden")
    for (name, site), address in zip(sites.items(), addresses(), strict=False):
        world.add(name, address, site)
    with Lab(world) as lab:
        survey = run_in(lab, folder, sites).survey
        lab.log.requests.clear()
        survey = webcensus.deep(survey.path, pages=4, report=False, **FAST, **lab.options)
    found = survey.query("SELECT host FROM forms WHERE kind = 'database'")["host"].to_pylist()
    return set(sites), set(found), lab.log.requests


def test_each_database_is_found(crawled):
    sites, found, _ = crawled
    assert sites - found == set()


@pytest.mark.parametrize("n", range(len(WORDS)))
def test_a_link_to_a_catalogue_is_followed_first(crawled, n):
    paths = [it.path for it in crawled[2] if it.host == f"like{n}.test" and "page_id" in it.path]
    assert paths[0] == "/?page_id=177"


@pytest.mark.parametrize(
    ("groups", "kinds"),
    [
        ((LOGIN, LOGIN_BUTTON, BOOKS), ["other", "database"]),
        ((BOOKS, LOGIN, LOGIN_BUTTON), ["database", "other"]),
        ((LOGIN, "<a href=\"javascript:__doPostBack('in','')\">Log in</a>", BOOKS), ["other", "database"]),
        ((LOGIN, LOGIN_BUTTON), ["other"]),
        ((BOOKS,), ["database"]),
    ],
)
def test_each_group_of_fields_is_judged_for_itself(groups, kinds):
    forms = webcensus.read_page(wrapped(*groups).encode(), "http://town.test/").forms
    assert [form.kind for form in forms] == kinds
    assert all(form.fields[0].name == "__VIEWSTATE" for form in forms)
