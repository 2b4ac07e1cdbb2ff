"""Redirects, refreshes, cookies and frames."""

import pytest

from tests.wild.cases import PAGE, SHOWN, Cases
from webcensus.facts.category.read import MAX_FRAMES
from webcensus.lab import DnsFault, Endless, Page, Raw, Response, Site, frameset, iframe, redirect
from webcensus.observe.visit.front import MAX_FRAME_DEPTH
from webcensus.observe.visit.redirects import MAX_REDIRECTS

CASES, THERE = Cases(), Response(200, PAGE)


def found(lines):
    return Raw(b"HTTP/1.1 302 Found\r\nServer: nginx\r\n" + lines + b"\r\n\r\n")


def chain(length):
    routes = {f"/{n}": redirect(f"/{n + 1}") for n in range(1, length)}
    return Site(redirect("/1"), routes=routes | {f"/{length}": THERE})


async def wants_cookie(request, wire):
    if request.header("cookie") == "pass=" + "k" * 3000:
        return THERE
    return Response(307, "", [("Location", request.path), ("Set-Cookie", f"pass = {'k' * 3000}; Path=/")])


async def with_port(request, wire):
    return redirect(f"https://{request.header('host')}/to")


async def nests(request, wire):
    return iframe(f"{request.path}in/")


for label, (path, front) in {
    "spaced": ("/a%20b", found(b"Location: /a b ")),
    "utf8": ("/%C3%A9", found("Location: /é".encode())),
    "backslash": ("/to", found(b"Location: \\to")),
    "userinfo": ("/to", found(b"Location: //me:secret@userinfo.test/to#part")),
    "dotted": ("/to", found(b"Location: HTTPS://Dotted.test./to")),
    "usual-port": ("/to", found(b"Location: https://usual-port.test:443/to")),
    "own-port": ("/to", with_port),
    "query": ("/?lang=en", found(b"Location: ?lang=en")),
    "twice": ("/to", found(b"Location: /to\r\nLocation: /to")),
    "after-stray-line": ("/to", found(b"stray\r\nLocation: /to")),
    "never-ends": ("/to", Endless(head=found(b"Location: /to").data)),
    "refresh-header": ("/to", Response(200, "", [("Refresh", "1; URL=/to")])),
    "under-base": (
        "/in/to",
        Response(200, "<base href=/in/><meta content=\"0;URL='to'\" HTTP-EQUIV=Refresh>"),
    ),
    "xn--ls8h": ("/to", redirect("//💩.test/to")),
    "xn--fa-hia": ("/to", redirect("//faß.test/to")),
    "xn--a": ("/to", redirect("/to")),  # no valid Punycode
}.items():
    CASES.add(label, Site(front, routes={path: THERE}))
CASES.add("underscore", redirect("http://a_b.underscore.test/"))
CASES.world.add("a_b.underscore.test", next(CASES.free), Site(THERE))
CASES.add("longest", chain(MAX_REDIRECTS))
CASES.add("cookie", wants_cookie)
CASES.add("too-long", chain(MAX_REDIRECTS + 1), outcome="redirect_loop", status=301, vendor="nginx")
for label, lines in {"empty": b"Location: ", "absent": b"A: b", "unusable": b"Location: http://[/"}.items():
    CASES.add(label, found(lines), outcome="bad_redirect", status=302, vendor="nginx")
SESSION = found(b"Location: /en/\r\nSet-Cookie: ci_session=secret")
CASES.add("session", Site(SESSION, routes={"/en/": THERE}), technologies=["CodeIgniter", "PHP"])
CASES.add("not-3xx", Response(200, PAGE, [("Location", "/elsewhere")]))
HOME = CASES.add("moved", Site(redirect("//www.moved.test/"), server="Apache"), vendor="nginx", **SHOWN)
CASES.world.add("www.moved.test", WWW := next(CASES.free), Site(THERE))

CONTENT, UNSEEN = {"outcome": "ok", "category": "content"}, {"structure": None, "could_not_tell": True}
CASES.add("itself", Site(frameset("/", "/a"), routes={"/a": frameset("/", "/b"), "/b": THERE}), **CONTENT)
CASES.add("many", Site(frameset(*(f"/{n}" for n in range(500))), catch_all=Page()), **CONTENT)
CASES.add("deep", Site(nests, catch_all=nests), outcome="ok")
CASES.add("frames-cookie", Site(iframe("/in"), catch_all=wants_cookie), **CONTENT)
CASES.add("frames-filtered", iframe("//filtered.example/"), outcome="dns_error", **UNSEEN)
CASES.world.add("filtered.example", fault=DnsFault.REFUSED)
bodiless = Raw(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n")
CASES.add("frames-bodiless", Site(iframe("/in"), catch_all=bodiless), outcome="no_body", **UNSEEN)
leaves = Response(302, "", [("Location", "//other.example/"), ("Set-Cookie", "mine=1")])
CASES.add("keeps-cookie", Site(iframe("/in"), catch_all=leaves), **CONTENT)
CASES.world.add("other.example", next(CASES.free))


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return CASES.run(tmp_path_factory)


@pytest.mark.parametrize("name", CASES.expected)
def test_case(result, name):
    CASES.check(result, name)


def test_host_sni_and_robots_follow_each_hop(result):
    asked = [(it.address, it.host, it.sni, it.path) for it in result.requests if it.address in (HOME, WWW)]
    hops = [(HOME, "moved.test"), (WWW, "www.moved.test")]
    assert asked == [(ip, host, host, path) for ip, host in hops for path in ("/robots.txt", "/")]


def test_frames_are_capped_in_number_and_depth(result):
    framed = {name: len(result.paths(f"{name}.test")) - 2 for name in ("itself", "many", "deep")}
    assert framed == {"itself": 2, "many": MAX_FRAMES, "deep": MAX_FRAME_DEPTH}


def test_no_password_is_sent_and_no_cookie_to_another_domain(result):
    asked = [it for it in result.requests if it.host in ("userinfo.test", "other.example")]
    assert [it.header("cookie") or it.header("authorization") for it in asked] == [None] * 5
