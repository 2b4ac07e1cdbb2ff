"""The crawl and the two designs, on a small hand-made web."""

import asyncio
import json
import re
import shutil
from dataclasses import replace
from itertools import pairwise

import pytest

import webcensus
from tests.scenarios import addresses, cli, exactly, run_in
from webcensus.deepweb.crawl import CrawlTask
from webcensus.estimators.deep.figures import allowance_for
from webcensus.estimators.deep.sample import Hint
from webcensus.estimators.deep.units import Counted
from webcensus.facts.category.read import read_page
from webcensus.lab import Lab, Page, Response, Site, World, frameset, redirect
from webcensus.lab.sites import Article
from webcensus.net.client import open_client
from webcensus.net.pacer import Pacer
from webcensus.observe.engine.tasks import Job
from webcensus.observe.visit.journal import Journal
from webcensus.options.commands import NetworkKeywords
from webcensus.options.declaring import checked
from webcensus.store.folder import Folder
from webcensus.survey.settings import network_options
from webcensus.survey.site import _DirectWeb

CATALOGUE = """<h1>Library catalogue</h1><form action="/books"><label>Title <input name=title></label>
<label>Author <input name=author></label><select name=year><option>Any year<option>1990<option>1991</select>
<button>Search the catalogue</button></form>"""
LOGIN = '<form method=post action="/in"><input name=user><input type=password name=pass><button>Log in</button></form>'


def page(title, body=""):
    words = f"{title} has much to tell its visitors about what {title} does, and has done for years. " * 3
    return Response(200, f"<title>{title}</title><h1>{title}</h1><p>{words}</p>{body}")


def links(*targets):
    return "".join(f'<a href="{target}">More</a>' for target in targets)


def chain(title, depth):
    """A site with a catalogue so many links below its front page."""
    paths = ["/", *(f"/{letter}" for letter in "abcd"[:depth])]
    routes = {path: page(title, links(onward)) for path, onward in pairwise(paths)}
    routes[paths[-1]] = page(title, CATALOGUE)
    return Site(routes.pop("/"), routes=routes)


async def calendar(request, wire):
    number = int(request.path.rpartition("=")[2])
    return page("Days", links(*(f"/day?n={number * 30 + step}" for step in range(30))))


def build():
    world, free = World(), addresses()
    sites = {
        f"depth{n}.test": chain(f"Archive of {word}", n)
        for n, word in enumerate(["zero", "one", "two", "three", "four"])
    }
    hidden = dict.fromkeys(["/private/x", "/shy", "/logout", "/books?title=x"], page("Hidden", CATALOGUE))
    manners = (
        links("/private/x", "/logout", "/a.pdf", "//found.test/", "//gone.test/")
        + '<a rel=nofollow href="/shy">x</a>'
    )
    sites["manners.test"] = Site(
        page("Manners", manners + LOGIN), routes=hidden, robots="User-agent: *\nDisallow: /private"
    )
    sites["trap.test"] = Site(
        page("Trap", links(*(f"/day?n={n}" for n in range(1, 80)), "/a")),
        routes={
            "/day": calendar,
            "/a": page("Trap", links("/b")),
            "/b": redirect("/c"),
            "/c": page("Trap", CATALOGUE),
        },
    )
    header = CATALOGUE + links(
        "/?PHPSESSID=1", "/a?PHPSESSID=2", "/a?PHPSESSID=3", "/books?title=x", "//www.twice.test/b"
    )
    sites["twice.test"] = Site(
        page("Twice", header), routes=dict.fromkeys(["/a", "/b"], page("Twice", header))
    )
    sites["www.twice.test"] = sites["twice.test"]
    sites["framer.test"] = Site(frameset("//pages.example/joe/"))
    sites["away.test"] = Site(redirect("//depth0.test/"))
    sites["closed.test"] = Site(robots="User-agent: *\nDisallow: /")
    for name, site in sites.items():
        world.add(name, next(free), site)
    for name in ("mirror-one.test", "mirror-two.test"):
        sites[name] = chain("Mirrored", 1)
        world.add(name, "127.1.0.1", sites[name])
    joe = {"/joe/": page("Joe", links("books.html", "/ann/")), "/joe/books.html": page("Joe", CATALOGUE)}
    world.add("pages.example", next(free), Site(routes=joe, catch_all=Page()))
    world.add("found.test", next(free), chain("Found", 0))
    return world, list(sites)


@pytest.fixture(scope="module")
def crawled(tmp_path_factory):
    world, names = build()
    with Lab(world) as lab:
        result = run_in(lab, tmp_path_factory.mktemp("deep"), names)
        del lab.log.requests[:]
        done = cli("deep", result.survey.path, "--pages", 30)
        assert done.returncode == 0, done.stderr
        yield result, done


def rows(result, sql):
    return [tuple(row.values()) for row in result.survey.query(sql).to_pylist()]


def test_forms_are_found_to_the_depth_past_traps_and_in_frames(crawled):
    found = rows(crawled[0], "SELECT host, depth FROM forms WHERE kind = 'database' ORDER BY host")
    depths = [(f"depth{n}.test", n) for n in range(4)]
    assert found == [
        *depths,
        ("framer.test", 1),
        ("mirror-one.test", 1),
        ("mirror-two.test", 1),
        ("trap.test", 2),
        ("twice.test", 0),
    ]
    assert rows(crawled[0], "SELECT kind FROM forms WHERE host = 'manners.test'") == [("other",)]


def test_the_crawl_keeps_its_manners(crawled):
    result = crawled[0]
    assert {request.method for request in result.log.requests} == {"GET"}
    assert set(result.paths("manners.test")) == {"/robots.txt", "/"}
    assert set(result.paths("closed.test")) == {"/robots.txt"}
    assert set(result.paths("twice.test")) == {"/robots.txt", "/", "/a", "/b"}
    assert "/ann/" not in result.paths("pages.example")
    assert result.paths("found.test") == []
    assert len(result.paths("trap.test")) <= 30 + 3


def test_aliases_are_crawled_once_and_mirrors_count_once(crawled):
    result, done = crawled
    assert [set(result.paths(name)) for name in ("www.twice.test", "mirror-two.test")] == [
        {"/robots.txt", "/"}
    ] * 2
    assert rows(result, "SELECT sum(1 / copies) FROM deep_sites WHERE distinct_site AND databases > 0") == [
        (8,)
    ]
    deep = result.survey.summary()["deep"]
    assert (deep["design"], deep["audited"], deep["units"] - deep["responded"]) == ("families", False, 1)
    assert deep["sites"]["low"] <= 8 < deep["sites"]["estimate"] < 9  # scaled up for the site that refused us
    assert "unaudited" in done.stdout


def test_found_hosts_are_resolved_for_the_next_run(crawled):
    assert (crawled[0].survey.path / "deep-discovered.txt").read_text().split() == [
        "found.test",
        "pages.example",
    ]


def test_another_design_reuses_the_crawls_and_reports_found_hosts_apart(crawled, tmp_path):
    result = crawled[0]
    copy = shutil.copytree(result.survey.path, tmp_path / "copy")
    before = len(result.log.requests)
    with pytest.raises(webcensus.InputError, match="--depth 3"):
        webcensus.deep(copy, depth=2)
    deep = webcensus.deep(copy, design="host-ip").summary()["deep"]
    asked = {request.host for request in result.log.requests[before:]}
    assert asked == {"found.test", "www.twice.test", "closed.test"}  # we could not tell the last
    sql = "SELECT sum(1 / copies) AS n FROM deep_sites WHERE distinct_site AND databases > 0 AND unit NOTNULL"
    assert webcensus.open_survey(copy).query(sql).to_pylist() == [{"n": 8}]
    assert deep["found"] == {"hosts": 1, "sites": 1, "deep_sites": 1, "databases": 1}
    del result.log.requests[before:]


def test_front_pages_set_the_chances_and_a_finished_sample_keeps_them(tmp_path):
    kinds = {
        "form": (CATALOGUE, Hint.DATABASE),
        "link": ('<a href="/catalogue/">Catalogue</a>', Hint.LEAD),
        "plain": (f'{LOGIN}<a href="#q">Search</a><a href="//far.test/search">Search</a>', Hint.CONTENT),
        "dead": (None, Hint.NO_CONTENT),
    }
    world, free = World(), addresses()
    names = [f"{kind}-{n}.test" for kind in kinds for n in range(10)]
    for number, name in enumerate(names):
        menu = kinds[name.partition("-")[0]][0]
        html = re.sub("<nav>.*</nav>", menu or "", Article(number, name).html(name, 0))
        world.add(name, [next(free)], Site(Response(200 if menu else 404, html)))

    def units(budget):
        survey = webcensus.deep(path, budget=budget, depth=0, report=False)
        return {row["unit"]: row for row in survey.query("SELECT unit, pi, hint FROM deep_units").to_pylist()}

    with Lab(world) as lab:
        path = run_in(lab, tmp_path, names).survey.path
        first = units(22)
        assert all(row["hint"] == kinds[unit.partition("-")[0]][1] for unit, row in first.items())
        assert {row["hint"] for row in first.values()} >= {Hint.DATABASE, Hint.LEAD, Hint.CONTENT}
        assert [first[f"form-{n}"]["pi"] for n in range(10)] == [1] * 10
        (path / "pages.sqlite").unlink()
        assert units(22) == first
        more = units(23)
        assert all(more[unit]["pi"] >= row["pi"] for unit, row in first.items())


@pytest.mark.long
def test_deep_needs_a_finished_run(tmp_path):
    with Lab(World()) as lab:
        survey = run_in(lab, tmp_path, ["a.test"], dry_run=True).survey
        with pytest.raises(webcensus.InputError, match="not finished"):
            webcensus.deep(survey.path)
        run_in(lab, tmp_path, ["a.test"])
        assert webcensus.deep(survey.path).summary()["deep"]["sites"] == exactly(0) | {"rough": False}


def test_overlap(tmp_path):
    (tmp_path / "a").write_text("".join(f"n{n}.test\n" for n in range(100)))
    (tmp_path / "b").write_text("".join(f"https://www.n{n}.test/\n" for n in range(80, 140)))
    (tmp_path / "c").write_text("other.test\n")
    total = json.loads(cli("overlap", tmp_path / "a", tmp_path / "b", "--json").stdout)["total"]
    assert total["seen"] == 140 < total["low"] < total["estimate"] == 300 < total["high"]
    assert "independent" in cli("overlap", tmp_path / "a", tmp_path / "b").stdout
    assert cli("overlap", tmp_path / "a", tmp_path / "c").returncode == 2


@pytest.mark.long
def test_rsip_asks_the_web_ports_names_servers_and_scales_up(tmp_path):
    world = World()
    for n in range(1, 9):
        world.add(f"n{n}.test", f"127.9.0.{n}", chain(f"Number {n}", 1) if n % 2 else Site())
        world.default_sites[f"127.9.0.{n}"] = Site(Response(404, ""))
        world.pointers[f"127.9.0.{n}"] = f"n{n}.test" if n < 7 else "someone-else.test"
    with Lab(world) as lab:
        options = {"per_ip_rate": 100, "scheme": "http", **lab.options}
        whole = webcensus.rsip("127.9.0.0/28", tmp_path / "whole", sample=99, **options)
        half = webcensus.rsip(["127.9.0.0/29", "127.9.0.8/29"], tmp_path / "half", sample=8, **options)
        refused = cli(
            "rsip",
            "127.200.0.0/30",
            "--sample",
            2,
            "--out",
            tmp_path / "no",
            *lab.arguments[:2],
            "--within",
            "127.0.0.0/9",
        )
    assert whole["servers"] == exactly(8)
    most = allowance_for(Counted.SITES).most(3)  # a census has the classifier's error alone
    assert whole["sites"] == exactly(3) | {"low": 0, "ci_low": 0, "high": most, "ci_high": most}
    assert (
        half["servers"]["low"]
        < half["servers"]["estimate"]
        == 2 * half["servers"]["seen"]
        < half["servers"]["high"]
    )
    assert "share an address" in whole["assumption"]
    assert (refused.returncode, "--within" in refused.stderr) == (2, True)


def test_rsip_keeps_to_its_seed_once_the_addresses_are_stored(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Folder, "finish", interrupt)
    with Lab(World()) as lab:
        with pytest.raises(KeyboardInterrupt):
            webcensus.rsip("127.9.0.0/28", tmp_path, sample=2, seed="one", **lab.options)
        monkeypatch.undo()
        with pytest.raises(webcensus.InputError, match="--seed one"):
            webcensus.rsip("127.9.0.0/28", tmp_path, sample=2, seed="two", **lab.options)


def test_a_site_that_asks_for_a_long_delay_gets_only_the_request_for_its_front_page(monkeypatch):
    waits = []
    monkeypatch.setattr(Pacer, "crawl_delay", lambda _, host, delay: waits.append(delay) or 0.0)

    async def crawl(options, host):
        detail = json.dumps(
            {
                "url": f"http://{host}:{options.http_port}/",
                "content": read_page(b"<p>Slow", "http://a.test/").content,
            }
        )
        job = Job(**dict.fromkeys(Job._fields) | {"detail": detail})
        async with open_client(options) as client:
            done = await CrawlTask(depth=1, pages=2).run(job, options, _DirectWeb(client), Journal())
        return done.result.outcome, [request.path for request in lab.log.requests if request.host == host]

    world = World()
    for delay, home in zip((20, 60), addresses(), strict=False):
        world.add(
            f"n{delay}.test", home, replace(chain("Slow", 1), robots=f"User-agent: *\nCrawl-delay: {delay}")
        )
    with Lab(world) as lab:
        options = network_options(checked(NetworkKeywords, lab.options | {"per_ip_rate": 5000}))
        assert asyncio.run(crawl(options, "n60.test")) == ("throttled", ["/robots.txt", "/"])
        assert "/a" in asyncio.run(crawl(options, "n20.test"))[1]
    assert waits[:3] == [10, 10, 20]
