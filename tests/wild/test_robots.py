"""robots.txt by RFC 9309, and servers that ask us to slow down."""

from itertools import pairwise

import pytest

from tests.wild.cases import PAGE, Cases
from webcensus.lab import DnsFault, Endless, InTurn, Raw, Response, Site, redirect
from webcensus.net.client import TRIES
from webcensus.net.keeping import MAX_KEPT, kept
from webcensus.net.messages import Purpose, Reply, Request
from webcensus.net.pacer import MAX_STRIKES, Address, Block
from webcensus.net.robots import MAX_CRAWL_DELAY, MAX_ROBOTS_REDIRECTS, MAX_ROBOTS_SIZE, read_robots

ALL, ANYONE = "User-agent: *\nDisallow: /\n", "User-agent: *\n"
FILLER = "".join(f"Disallow: /archive/{n:06}\n" for n in range(19_600))  # just under 500 KiB


def robots_of(text, complete=True):
    reply = Reply(None, b"HTTP/1.1 200 OK", text.encode(), complete)
    return read_robots(kept(Request("http://a.test/robots.txt", "", purpose=Purpose.ROBOTS), reply))


RULES = {
    "longest match": (ALL + "Allow: /$", True),
    "a tie": (ALL + "Allow: /", True),
    "a wildcard": (ANYONE + "Disallow: /*", False),
    "a wildcard that misses": (ANYONE + "Disallow: /*?", True),
    "an empty rule": (ANYONE + "Disallow:", True),
    "no group": ("Disallow: /", True),
    "index.html is not the folder": (ALL + "Allow: /index.html", False),
    "our empty group": (ALL + "User-agent: webcensus", True),
    "our name with a version": ("user-agent: WebCensus/1.0\ndisallow: /", False),
    "the start of our name": ("User-agent: web\nDisallow: /", True),
    "a longer name": ("User-agent: webcensus-pro\nDisallow: /", True),
    "two groups of ours": (
        f"User-agent: webcensus\nAllow: /a\n{ANYONE}Allow: /\nUser-agent: webcensus\nDisallow: /",
        False,
    ),
    "other records inside a group": (ANYONE + "Sitemap: /s\nNoindex: /x\nUser-agent: b\nDisallow: /", False),
    "a delay ends the agents": (ANYONE + "Crawl-delay: 1\n\nUser-agent: b\nDisallow: /", True),
    "a BOM, CRs and remarks": ("\ufeffUser-agent : * # all\rDisallow : / # all", False),
    "slips": ("User agent *\nDissalow /", False),
    "an HTML page": ("<html><p>Disallow: /</p></html>", True),
    "the last of 500 KiB": (ANYONE + FILLER + "Disallow: /", False),
    "past the cap": (ANYONE + "#" * MAX_ROBOTS_SIZE + "\nDisallow: /\n", True),
    "cut by the cap": (
        ANYONE.ljust(MAX_ROBOTS_SIZE - len("\nDisallow: /"), "#") + "\nDisallow: /admin\n",
        True,
    ),
    "agents times rules": ("".join(f"User-agent: b{n}\n" for n in range(15_000)) + ALL + FILLER, False),
}


@pytest.mark.parametrize("case", RULES)
def test_whether_the_front_page_is_allowed(case):
    text, allowed = RULES[case]
    assert (robots_of(text).against("http://a.test/") is None) is allowed


def test_half_a_line_is_no_rule():
    assert robots_of(ANYONE + "Disallow: /", complete=False).against("http://a.test/") is None


@pytest.mark.parametrize(
    ("asked", "delay"), [("2.5", 2.5), ("86400", MAX_CRAWL_DELAY), ("-1", 0), ("nan", 0)]
)
def test_crawl_delay_is_honoured_to_a_cap(asked, delay):
    assert robots_of(f"{ANYONE}Crawl-delay: {asked}").delay == delay


def test_a_large_file_is_kept_small_with_its_sitemaps():
    robots = robots_of(ANYONE + FILLER + "Sitemap: http://a.test/map.xml")
    assert list(robots.rules.sitemaps) == ["http://a.test/map.xml"]
    assert robots.against("http://a.test/archive/019599")
    assert len(robots.source) < len(FILLER) / 5
    assert robots_of("<p>Not found</p>" * MAX_KEPT).against("http://a.test/") is None


CASES, THERE = Cases(), Response(200, PAGE)
FORBIDDEN = {"outcome": "robots_disallowed", "vendor": "nginx", "could_not_tell": True}


def far(hops):
    routes = {f"/{n}": redirect(f"/{n + 1}") for n in range(1, hops)} | {f"/{hops}": Response(200, ALL)}
    return Site(THERE, robots=redirect("/1"), routes=routes)


CASES.add("five", far(MAX_ROBOTS_REDIRECTS), **FORBIDDEN)
CASES.add("six", far(MAX_ROBOTS_REDIRECTS + 1))
CASES.add("abroad", Site(THERE, robots=redirect("//rules.example/robots.txt")), **FORBIDDEN)
CASES.world.add("rules.example", next(CASES.free), Site(robots=ALL))
CASES.add("to-nowhere", Site(THERE, robots=redirect("//gone.example/")))
CASES.add("to-unknown", Site(THERE, robots=redirect("//unknown.example/")), outcome="robots_unread")
CASES.world.add("unknown.example", fault=DnsFault.REFUSED)
CASES.add("large", Site(THERE, robots=ANYONE + FILLER + "Disallow: /"), **FORBIDDEN)
CASES.add("endless", Site(THERE, robots=Endless()))
CASES.add(
    "sloppy",
    Site(THERE, robots=Raw(b"HTTP/1.1 200 OK\nServer: nginx\nstray\n\n" + ALL.encode())),
    **FORBIDDEN,
)
CASES.add("403", Site(THERE, robots=Response(403, ALL)))
CASES.add("429", Site(THERE, robots=Response(429)), outcome="throttled", vendor="nginx")

CASES.add("asks-a-second", InTurn(Response(429, "", [("Retry-After", "1")]), THERE))
CASES.add("back-tomorrow", Response(503, "", [("Retry-After", "86400")]), status=503, category="error")
CASES.add("nonsense", InTurn(Response(429, "", [("Retry-After", "Mon, 99 Foo")]), THERE))
CASES.add("always-busy", Response(429), outcome="throttled", could_not_tell=True)


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return CASES.run(tmp_path_factory)


@pytest.mark.parametrize("name", CASES.expected)
def test_case(result, name):
    CASES.check(result, name)


def waits(result, name):
    times = [it.time for it in result.log.requests if it.host == name and it.path == "/"]
    return [later - earlier for earlier, later in pairwise(times)]


def test_the_wait_is_what_was_asked_or_doubles_and_ends(result):
    assert waits(result, "asks-a-second.test")[0] >= 1
    assert waits(result, "back-tomorrow.test") == []
    busy = waits(result, "always-busy.test")
    assert len(busy) == TRIES - 1
    assert busy[0] >= 0.1
    assert busy[1] >= 0.2


def test_a_429_holds_up_the_whole_address_until_it_is_left_alone():
    address = Address(2, Block())
    address.slow_down(5, strike=True)
    assert (address.take_turn(), address.hopeless(80)) == (False, None)
    for _ in range(MAX_STRIKES - 1):
        address.slow_down(0, strike=True)
    assert address.hopeless(80) == address.hopeless(443) == "throttled"
