"""The cookie jar, by RFC 6265bis."""

import asyncio

import pytest

from webcensus.facts.core.registry import Registry
from webcensus.net.messages import Reply, Request
from webcensus.net.options import NetworkOptions, RobotsMode
from webcensus.observe.archives.shards import _replay_own
from webcensus.observe.visit.cookies import MAX_COOKIES, CookieJar
from webcensus.observe.visit.journal import ANYWHERE, Journal, RecordedVisit

URL, NOW = "https://www.shop.co.uk/in/page?a/b", 1_800_000_000


def reply(*cookies, time=NOW, more=""):
    head = "HTTP/1.1 200 OK" + more + "".join(f"\r\nSet-Cookie: {cookie}" for cookie in cookies)
    return Reply(None, head.encode("latin-1"), time=time)


def jar_of(*cookies, url=URL, **more):
    jar = CookieJar()
    jar.keep(url, reply(*cookies, **more))
    return jar


@pytest.mark.parametrize(
    ("cookies", "sent"),
    [
        ([' a = "b c"=d ; x'], 'a="b c"=d'),
        (["a=\xc3\xa0", "b="], "a=\xc3\xa0; b="),
        (["=x", "", "=", "a=\x01", "b=" + "x" * 4096], "x"),
        (["a=1", "b=1", "a=2"], "a=2; b=1"),
        (["a=1; Path=/", "a=2; PATH=/in/page", "b=3; Path=/i", "c=4; Path=x"], "a=2; c=4; a=1"),
        (["a=1", "a=; Max-Age=0", "b=1; Max-Age=x", "c=1; Max-Age=-1"], "b=1"),
        (["a=1; expires=Thu, 01-Jan-70 00:00:01 GMT", "b=1; Expires=Sun Nov 6 08:49:37 2044"], "b=1"),
        (["a=1; Max-Age=9; Expires=1 Jan 2001 0:0:0", "b=1; Expires=31 Feb 2001 0:0:0"], "a=1; b=1"),
        (
            ["a=1; Domain=.SHOP.co.uk", "b=1; Domain=co.uk", "c=1; Domain=hop.co.uk", "d=1; Domain="],
            "a=1; d=1",
        ),
        (["__Host-a=1; Secure; Path=/", "__host-b=1; Secure", "__Secure-c=1"], "__Host-a=1"),
        (["a=1; SameSite=None", "b=1; SameSite=None; Secure", "c=1; SameSite=Strict"], "b=1; c=1"),
    ],
)
def test_what_comes_back(cookies, sent):
    assert jar_of(*cookies).header(URL) == sent


@pytest.mark.parametrize(
    ("url", "sent"),
    [
        ("https://www.shop.co.uk:8443/in", "own=1; all=1; safe=1"),
        ("http://www.shop.co.uk/in/", "own=1; all=1"),
        ("https://a.www.shop.co.uk/in/", "all=1"),
        ("https://www.shop.co.uk/inn", ""),
        ("https://myshop.co.uk/in/", ""),
    ],
)
def test_where_it_goes(url, sent):
    assert jar_of("own=1", "all=1; Domain=shop.co.uk", "safe=1; Secure").header(url) == sent


def test_a_public_suffix_and_an_address_keep_their_cookies_to_themselves():
    jar = jar_of("a=1; Domain=gov.uk", url="https://gov.uk/")
    jar.keep("https://www.gov.uk/", reply("b=1; Domain=gov.uk"))
    jar.keep("https://127.0.0.1/", reply("c=1; Domain=0.0.1", "d=1; Domain=127.0.0.1"))
    assert [jar.header(f"https://{host}/") for host in ("gov.uk", "a.gov.uk", "127.0.0.1")] == [
        "a=1",
        "",
        "d=1",
    ]


def test_plain_http_neither_sets_nor_replaces_a_secure_cookie():
    jar = jar_of("a=1; Secure")
    jar.keep(URL.replace("https", "http"), reply("a=2", "b=2; Secure"))
    assert jar.header(URL) == "a=1"


def test_time_is_that_of_the_replies_and_of_the_server():
    jar = jar_of(
        "a=1; Max-Age=5", "b=1; Expires=1 Jan 2001 01:00:00", more="\r\nDate: 1 Jan 2001 00:00:00 GMT"
    )
    assert jar.header(URL) == "a=1; b=1"
    jar.keep(URL, reply(time=NOW + 6))
    assert jar.header(URL) == "b=1"


def test_a_full_jar_drops_its_oldest():
    sent = jar_of(*(f"c{n}=1" for n in range(MAX_COOKIES + 5))).header(URL).split("; ")
    assert (len(sent), sent[0]) == (MAX_COOKIES, "c5=1")


def test_a_stored_visit_that_sent_other_cookies_is_still_read():
    moved = Reply(None, b"HTTP/1.1 302 Found\r\nLocation: //www.a.test/\r\nSet-Cookie: own=1")
    replies = {
        Request("https://a.test/", "0.0.0.0"): moved,
        Request("https://www.a.test/", "0.0.0.0", cookie="own=1"): reply()._replace(
            body=b"<title>Shown</title>Hi"
        ),
    }
    heard = RecordedVisit(
        "a.test", NetworkOptions(robots=RobotsMode.CRAWL), Journal({"a.test": ANYWHERE}, replies)
    )
    assert asyncio.run(_replay_own(heard, Registry())).title == "Shown"
