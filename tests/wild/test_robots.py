"""robots.txt by RFC 9309, and servers that ask us to slow down."""

import time
from itertools import pairwise

import pytest

import webcensus
from tests.wild.cases import OK, PAGE, Cases
from webcensus.lab import (
    DnsFault,
    Endless,
    Hang,
    InTurn,
    Lab,
    Port,
    Raw,
    Reset,
    Response,
    Site,
    World,
    redirect,
)
from webcensus.net.client import MAX_KEPT, TRIES, _retry_after, kept
from webcensus.net.messages import Purpose, Reply, Request
from webcensus.net.pacer import MAX_STRIKES, Block, PacedAddress
from webcensus.net.robots import MAX_ROBOTS_REDIRECTS, MAX_ROBOTS_SIZE, read_robots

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


@pytest.mark.parametrize("text", [ANYONE + "Disallow: /", ALL + "Allow: /", ALL + "User-agent: webcensus"])
def test_what_may_be_half_a_line_can_forbid_and_cannot_allow(text):
    assert robots_of(text, complete=False).against("http://a.test/") == "robots_disallowed"


@pytest.mark.parametrize(
    "date", ["Sun Nov  6 08:49:37 1994", "Sunday, 06-Nov-94 08:49:37 GMT", "Sun, 06 Nov 1994 09:49:37 +0100"]
)
def test_a_retry_after_date_does_not_depend_on_our_time_zone(date):
    reply = Reply(None, f"HTTP/1.1 429 Wait\r\nRetry-After: {date}".encode())
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TZ", "JST-9")
            time.tzset()
            patch.setattr(time, "time", lambda: 784111777 - 20)
            assert _retry_after(reply) == 20
    finally:
        time.tzset()


@pytest.mark.parametrize(("asked", "delay"), [("2.5", 2.5), ("86400", 86400), ("-1", 0), ("nan", 0)])
def test_crawl_delay_is_read(asked, delay):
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
CASES.add("to-nowhere", Site(THERE, robots=redirect("//gone.example/robots.txt")))
CASES.add("to-unknown", Site(THERE, robots=redirect("//unknown.example/robots.txt")), outcome="robots_unread")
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

UNENDED = ALL.rstrip().encode()
for label, robots in {
    "no-close-notify": Raw(OK + b"\r\n" + UNENDED, abrupt=True),
    "reset-at-the-end": Reset(OK + b"\r\n" + UNENDED),
    "length-too-great": Raw(OK + b"Content-Length: 99\r\n\r\n" + UNENDED),
    "no-last-chunk": Raw(OK + b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n" % (len(UNENDED), UNENDED)),
}.items():
    CASES.add(label, Site(THERE, robots=robots), **FORBIDDEN)
CASES.add("allows-last", Site(THERE, robots=Raw(OK + b"\r\n" + UNENDED + b"\nAllow: /$", abrupt=True)))
CASES.add("empty-and-abrupt", Site(THERE, robots=Raw(OK + b"\r\n", abrupt=True)))

UNREAD = {"outcome": "robots_unread", "could_not_tell": True}
CASES.add("500", Site(THERE, robots=Response(500)), outcome="robots_error", could_not_tell=True)
CASES.add("closes", Site(THERE, robots=Raw(b"")), **UNREAD)
CASES.add("resets", Site(THERE, robots=Reset()), **UNREAD)
CASES.add("closes-on-https", Site(THERE, https={"/robots.txt": Raw(b"")}))
CASES.add("hop-closes", redirect("//www.hop-closes.test/"), **UNREAD)
CASES.world.add("www.hop-closes.test", next(CASES.free), Site(THERE, robots=Raw(b"")))
SHUT = CASES.add("refuses", THERE, outcome="refused", could_not_tell=False)
CASES.world.set_ports(SHUT, http=Port.CLOSED, https=Port.CLOSED)

for label, path in {"for-sale": "/domain/for-sale.test", "path-kept": "/path-kept.test/robots.txt"}.items():
    away = redirect(f"//market.example{path}")
    CASES.add(label, Site(away, robots=away), outcome="ok", category="redirect")
CASES.world.add("market.example", next(CASES.free), Site(catch_all=Response(500)))
CASES.add("subdomain", Site(THERE, robots=redirect("//static.subdomain.test/rules")), **FORBIDDEN)
CASES.add("moved-abroad", Site(THERE, robots=redirect("//static.subdomain.test/robots.txt")), **FORBIDDEN)
CASES.world.add(
    "static.subdomain.test", next(CASES.free), Site(robots=redirect("/rules"), catch_all=Response(200, ALL))
)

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


def test_no_page_is_asked_for_as_the_robots_txt_of_another_domain(result):
    assert result.paths("market.example") == []


@pytest.mark.parametrize(("name", "sites"), [("500.test", (1, 1)), ("closes.test", (0, 1))])
def test_a_page_that_was_not_asked_for_widens_the_bounds(result, name, sites):
    summary = result.survey.summary(name)
    assert [(summary[it]["low"], summary[it]["high"]) for it in ("sites", "active_sites")] == [sites, (0, 1)]
    assert set(result.paths(name)) == {"/robots.txt"}


def test_a_robots_txt_that_hangs_leaves_us_unable_to_tell():
    world = World()
    world.add("a.test", "127.1.0.1", Site(THERE, robots=Hang()))
    with Lab(world) as lab:
        found = webcensus.look_up_site("a.test", timeout=0.3, scheme="http", **lab.options)
    assert (found.outcome, found.could_not_tell) == ("robots_unread", True)


def waits(result, name):
    times = [it.time for it in result.requests if it.host == name and it.path == "/"]
    return [later - earlier for earlier, later in pairwise(times)]


def test_the_wait_is_what_was_asked_or_doubles_and_ends(result):
    assert waits(result, "asks-a-second.test")[0] >= 1
    assert waits(result, "back-tomorrow.test") == []
    busy = waits(result, "always-busy.test")
    assert len(busy) == TRIES - 1
    assert busy[0] >= 0.1
    assert busy[1] >= 0.2


def test_a_429_holds_up_the_whole_address_until_it_is_left_alone():
    address = PacedAddress(2, Block(), asked_at=0)
    address.slow_down(5, strike=True)
    assert (address.take_turn(), address.hopeless(80)) == (False, None)
    for _ in range(MAX_STRIKES - 1):
        address.slow_down(0, strike=True)
    assert address.hopeless(80) == address.hopeless(443) == "throttled"
