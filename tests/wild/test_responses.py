"""Sloppy, broken and oversized responses. Chromium shows the page of each in AS_IN_CHROMIUM."""

import gzip
import hashlib
import shutil
import zlib

import pytest
from playwright.sync_api import sync_playwright

import webcensus
from tests.scenarios import Result
from tests.wild.cases import OK, PAGE, SHOWN, Cases, with_headers
from webcensus.lab import Drip, Endless, Hang, Lab, Raw, Reset, Response, Site, World
from webcensus.net.messages import MAX_HEAD

LENGTH, CHUNKED = b"Content-Length: %d\r\n" % len(PAGE), b"Transfer-Encoding: chunked\r\n"
CHUNK, LAST_CHUNK = b"%x\r\n%s\r\n" % (len(PAGE), PAGE), b"0\r\n\r\n"
GZIP, ZIPPED = b"Content-Encoding: gzip\r\n", gzip.compress(PAGE)
# A Brotli stream of one uncompressed block, then the empty last one.
BROTLI = ((len(PAGE) - 1) << 4 | 1 << 20).to_bytes(3, "little") + PAGE + b"\x03"
ZSTD = b"\x28\xb5\x2f\xfd\x20" + bytes([len(PAGE)]) + (len(PAGE) << 3 | 1).to_bytes(3, "little") + PAGE


def with_status(line):
    return Raw(line + b"\r\nServer: nginx\r\nContent-Type: text/html\r\n\r\n" + PAGE)


AS_IN_CHROMIUM = {
    "two-servers": with_headers(b"X-First: 1\r\nServer: Apache\r\n"),
    "bare-lf": Raw(OK.replace(b"\r", b"") + b"\n" + PAGE),
    "two-crs": Raw(OK.replace(b"\r", b"\r\r") + b"\r\n" + PAGE),
    "folded": with_headers(b"X-Long: one\r\n two\r\n"),
    "not-utf8": with_headers(b"X-Town: K\xf6ln\r\n"),
    "header-34k": with_headers(b"X-Policy: " + b"a" * 34_000 + b"\r\n"),
    "header-150k": with_headers(b"X-Policy: " + b"a" * 150_000 + b"\r\n"),
    "6000-headers": with_headers(b"X: a\r\n" * 6000),
    "no-colon": with_headers(b"a stray line\r\nX-After: 1\r\n"),
    "cr-inside": with_headers(b"X-A: a\rb\r\n"),
    "two-status-lines": with_headers(b"HTTP/1.1 404 Not Found\r\n"),
    "no-reason": with_status(b"HTTP/1.1 200"),
    "two-spaces": with_status(b"HTTP/1.1  200 OK"),
    "no-code": with_status(b"HTTP/1.1 OK"),
    "no-version": with_status(b"HTTP 200 OK"),
    "version-1-2": with_status(b"HTTP/1.2 200 OK"),
    "blank-line-first": with_status(b"\r\nHTTP/1.1 200 OK"),
    "bom-first": with_status(b"\xef\xbb\xbfHTTP/1.1 200 OK"),
    "early-hints": Raw(b"HTTP/1.1 103 Early Hints\r\nServer: Caddy\r\n\r\n" + with_headers(LENGTH).data),
    "http-0-9": Raw(PAGE),
    "length-in-words": with_headers(b"Content-Length: many\r\n"),
    "length-negative": with_headers(b"Content-Length: -1\r\n"),
    "length-twice": with_headers(LENGTH * 2),
    "unknown-transfer": with_headers(b"Transfer-Encoding: 8bit\r\n"),
    "chunks-and-length": with_headers(CHUNKED + LENGTH, CHUNK + LAST_CHUNK),
    "chunks-bare-lf": with_headers(CHUNKED, (CHUNK + LAST_CHUNK).replace(b"\r", b"")),
    "chunks-in-1-0": Raw(OK.replace(b"1.1", b"1.0") + CHUNKED + b"\r\n" + PAGE),
    "status-in-trailer": with_headers(CHUNKED, CHUNK + b"0\r\nHTTP/1.1 500 x: y\r\n\r\n"),
    "gzip-twice": with_headers(GZIP * 2, gzip.compress(ZIPPED)),
    "gzip-bad-sum": with_headers(GZIP, ZIPPED[:-8] + bytes(8)),
    "gzip-no-sum": with_headers(GZIP, ZIPPED[:-8]),
    "gzip-then-junk": with_headers(GZIP, ZIPPED + b"<!-- cached -->"),
    "zlib": with_headers(b"Content-Encoding: deflate\r\n", zlib.compress(PAGE)),
    "no-type": Raw(b"HTTP/1.1 200 OK\r\n\r\n" + PAGE),
    "utf-16": with_headers(b"", PAGE.decode().encode("utf-16")),
    "bom-over-label": with_headers(b"Content-Type: text/html; charset=utf-16\r\n", b"\xef\xbb\xbf" + PAGE),
    "meta-utf-16": with_headers(b"", b"<meta charset=utf-16>" + PAGE),
    "unknown-charset": with_headers(b"Content-Type: text/html; charset=klingon\r\n"),
}

CASES = Cases()
for label, route in AS_IN_CHROMIUM.items():
    CASES.add(label, route)
CASES.add("brotli", with_headers(b"Content-Encoding: br\r\n", BROTLI))
CASES.add("zstd", with_headers(b"Content-Encoding: zstd\r\n", ZSTD))
CASES.add("wrong-type", Response(200, PAGE, [("Content-Type", "text/plain")]), outcome="ok", title=None)
CASES.add("nul", with_headers(b"X-A: a\0b\r\n"))
CASES.add("all-sloppy", Site(Raw(b"\n" + with_headers(b"stray\r\n").data), robots=with_headers(b"stray\r\n")))
CASES.add(
    "refused-chunks",
    with_headers(b"stray\r\n" + CHUNKED + GZIP, b"%x\r\n%s\r\n0\r\n\r\n" % (len(ZIPPED), ZIPPED)),
)
CASES.add("huge-chunk", with_headers(b"stray\r\n" + CHUNKED, b"fffffffffff\r\n" + PAGE))

PART = SHOWN | {"status": 200, "complete": False}
CASES.add("short", with_headers(b"Content-Length: 5000\r\n"), **PART)
CASES.add("no-last-chunk", with_headers(CHUNKED, CHUNK), **PART)
CASES.add("bad-chunk", with_headers(CHUNKED, CHUNK + b"zz\r\n"), **PART)
CASES.add("reset", Reset(OK + b"\r\n" + PAGE), **PART)
CASES.add("drips", Drip(0.2, OK + b"\r\n" + PAGE), **PART)
CASES.add("refused-drips", Drip(0.2, OK + b"stray\r\n\r\n" + PAGE), **PART)
CASES.add("refused-endless", Endless(b" " * 2**16, OK + b"stray\r\n\r\n" + PAGE), **PART)
CASES.add("inflates", with_headers(GZIP * 2, gzip.compress(gzip.compress(PAGE + b" " * 2**25, 1))), **PART)
reopening = b"".join(b"<b id=%d>" % n for n in range(500)) + b"<p>x" * 100_000
CASES.add("tree-inflates", with_headers(b"", PAGE + reopening))

BANNER_ONLY = {
    "outcome": "no_body",
    "status": 200,
    "vendor": "nginx",
    "complete": False,
    "could_not_tell": True,
}
CASES.add("cut-in-head", Raw(OK + b"X-"), **BANNER_ONLY)
CASES.add("head-then-silence", Hang(OK + b"\r\n"), **BANNER_ONLY)
CASES.add("head-too-large", with_headers(b"X: " + b"a" * MAX_HEAD + b"\r\n"), **BANNER_ONLY)
CASES.add("endless-head", Endless(b"X-More: and more\r\n" * 1000, OK), **BANNER_ONLY)
CASES.add("only-hints", Raw(b"HTTP/1.1 103 Early Hints\r\n\r\n"), outcome="no_response", status=None)
CASES.add("status-2000", with_status(b"HTTP/1.1 2000 OK"), status=2000, category="error")

TITLES = {
    "windows-1251": "Пекарня у реки",
    "koi8-r": "Пекарня у реки",
    "shift_jis": "川のそばのパン屋です",
    "gbk": "我们是河边的面包店",
}
for charset, title in TITLES.items():
    text = f"<title>{title}</title>" + f"<p>{title}" * 9
    CASES.add(f"bare-{charset.replace('_', '-')}", Response(200, text.encode(charset)), title=title)

LARGE = b"".join(b"<%s>%d</%s>" % (tag, n, tag) for n in range(40_000) for tag in [b"p" if n % 7 else b"div"])
CASES.add("large", Response(200, LARGE), complete=True)


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return CASES.run(tmp_path_factory, warc=True)


@pytest.mark.parametrize("name", CASES.expected)
def test_case(result, name):
    CASES.check(result, name)


def test_all_headers_are_kept_in_order(result):
    heads = {row["host"]: row["headers"] for row in result.survey.query("FROM visits").to_pylist()}
    start = "server: nginx\ncontent-type: text/html\n"
    assert heads["two-servers.test"] == start + "x-first: 1\nserver: Apache"
    assert heads["folded.test"] == start + "x-long: one two"
    assert heads["no-colon.test"] == start + "x-after: 1"
    assert heads["early-hints.test"].startswith(start)


def test_no_status_is_one_that_the_server_did_not_send(result):
    labels = ("http-0-9", "no-code", "two-status-lines", "status-in-trailer", "early-hints")
    assert [result.hosts[f"{label}.test"]["status"] for label in labels] == [None, None, 200, 200, 200]


def test_a_refused_response_is_asked_for_once_more_under_our_name(result):
    asked = [request for request in result.requests if request.host == "no-colon.test"]
    assert [request.path for request in asked] == ["/robots.txt", "/", "/"]
    assert (
        len({(request.sni, request.header("host"), request.header("user-agent")) for request in asked}) == 1
    )
    assert result.survey.query("FROM requests WHERE host = 'no-colon.test'").num_rows == 3


def test_a_body_that_waited_on_disk_is_whole(result):
    elements = " ".join(["html head body", *("p" if n % 7 else "div" for n in range(40_000))])
    assert result.hosts["large.test"]["structure"] == hashlib.md5(elements.encode()).hexdigest()


def test_the_archive_of_all_this_gives_the_same_facts(result, tmp_path):
    archive = result.survey.path / "responses.warc.gz"
    imported = Result(webcensus.import_archives(archive, tmp_path / "in", workers=1, report=False), None)
    columns = ("outcome", "status", "title", "structure", "complete")
    for name in CASES.expected:
        assert imported.facts(name, *columns) == result.facts(name, *columns)


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_chromium_shows_these_pages():
    world = World()
    world.add("all.test", "127.1.0.1", Site(routes={f"/{label}": it for label, it in AS_IN_CHROMIUM.items()}))
    with Lab(world) as lab, sync_playwright() as playwright:
        rules = f"--host-resolver-rules=MAP all.test 127.1.0.1:{lab.endpoints.http_port}, MAP * ~NOTFOUND"
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[rules, "--no-proxy-server"]
        )
        tab, titles = browser.new_page(), {}
        for label in AS_IN_CHROMIUM:
            tab.goto(f"http://all.test/{label}")
            titles[label] = tab.title()
    assert titles == dict.fromkeys(AS_IN_CHROMIUM, "Shown")
