import pytest
from ada_url import URL
from hypothesis import given
from hypothesis import strategies as st

from webcensus.page.urls import MAX_LINKED_HOSTS, host_of, other_hosts, resolve_url

BASE = "http://a.test/dir/page?q"


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        ("", BASE),
        ("#top", BASE),
        ("../x y", "http://a.test/x%20y"),
        (" HTTPS://B.test:443\\x\n", "https://b.test/x"),
        ("//user:p@ss@b.test:81/a@b?c@d#e", "http://b.test:81/a@b?c@d"),
        ("http://faß.test", "http://xn--fa-hia.test/"),
        ("http://0x7f.1/", "http://127.0.0.1/"),
        ("javascript:go()", None),
        ("ftp://b.test/", None),
        ("http://[", None),
        ("http://b.test:99999/", None),
        ("/\udcff", None),
    ],
)
def test_resolve_url(reference, expected):
    assert resolve_url(BASE, reference) == expected


def test_other_hosts_are_distinct_ascii_and_in_order():
    links = [
        "/x//y.test",
        "HTTP://B.test/1",
        "//b.test.",
        " https://u@c.test:8/",
        "//a.test",
        "//пример.test",
    ]
    links += ["mailto:x@d.test", "ftp://e.test", "http://", "http://bad host/", "?u=http://f.test"]
    assert other_hosts(BASE, links) == ("b.test", "c.test", "xn--e1afmkfd.test")


def test_other_hosts_are_capped():
    assert len(other_hosts(BASE, [f"//h{n}.test" for n in range(500)])) == MAX_LINKED_HOSTS


@given(st.text("aB1.-_:@/\\?#é", max_size=12))
def test_the_scan_agrees_with_the_url_parser(text):
    link = f"http://b{text}.test/"
    url = resolve_url(BASE, link)
    host = url and URL(url).hostname.removesuffix(".")
    assert other_hosts(BASE, [link]) == ((host,) if host else ())


@pytest.mark.parametrize(
    ("url", "host"),
    [
        ("https://WWW.B.test:8443/x", "www.b.test"),
        ("http://b.test:65535/", "b.test"),
        ("http://b.test:65536/", None),
        ("http://b.test:1@c.test/", "c.test"),
        ("http://b.test./", "b.test"),
        ("http://0x7f.1/", "127.0.0.1"),
    ],
)
def test_host_of(url, host):
    assert host_of(url) == host
