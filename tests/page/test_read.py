import gzip
import hashlib
import json
import subprocess
import sys
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from selectolax.lexbor import LexborHTMLParser

import webcensus
from webcensus.facts.category.read import MAX_FRAMES, MAX_TITLE_LENGTH, read_page, structure_of
from webcensus.page.tree import MAX_COPIED, MAX_REOPENED, STEP_TAGS, steps

URL = "http://a.test/dir/"


def read(html, **options):
    return read_page(html.encode(), URL, **options)


def test_elements_leave_out_attributes_text_comments_and_template_contents():
    page = read(
        "<!doctype html><P class=x>hi<!-- <i> --><template><b><template><u></template></b></template>"
        "<svg><foreignObject/></svg><div><template shadowrootmode=open><i></i></template></div>"
    )
    assert page.elements == "html head body p template svg foreignobject div i"
    assert page.structure == hashlib.md5(page.elements.encode()).hexdigest()


def test_template_contents_give_no_facts():
    page = read(
        "<template><title>t</title><a href=//b.test></a><meta http-equiv=refresh content='0;x'></template>"
    )
    assert (page.title, page.linked_hosts, page.refresh) == (None, (), None)


def test_pages_that_differ_only_in_text_share_a_structure():
    template = "<title>{0}</title><h1 id={0}>{0} is for sale</h1><a href='/buy?{0}'>Buy</a>"
    one, two = (read(template.format(name)).structure for name in ("one", "two"))
    assert one == two != read(template + "<br>").structure


def test_framed_pages_follow_the_frameset():
    assert structure_of(["html head", "html p"]) == hashlib.md5(b"html head html p").hexdigest()


def test_real_pages_give_the_elements_of_another_parser(data):
    with gzip.open(data / "pages" / "pages.jsonl.gz") as lines:
        pages = [json.loads(line) for line in lines]
    assert len(pages) == 181
    for real in pages:
        page = read_page(
            real["html"].encode(), real["url"], headers={"Content-Type": "text/html; charset=utf-8"}
        )
        expected = [node.tag.lower() for node in LexborHTMLParser(real["html"]).css("*")]
        assert page.elements.split(" ") == expected, real["url"]
        assert (page.frames, page.refresh) == ((), None), real["url"]


@pytest.mark.parametrize(
    ("status", "category"),
    [(200, "content"), (299, "content"), (301, "redirect"), (404, "error"), (101, "error")],
)
def test_category_follows_the_status(status, category):
    assert read("<p>hi", status=status).category == category


@pytest.mark.parametrize(
    ("html", "title"),
    [
        ("<title>\n a \t&amp;&nbsp;<b> </title><title>second</title>", "a &\xa0<b>"),
        ("<svg><title>icon</title></svg><title>late</title>", "late"),
        ("<svg><title>icon</title></svg>", None),
        ("<title> </title>", None),
        ("<title>" + "x" * 9999, "x" * MAX_TITLE_LENGTH),
    ],
    ids=["collapsed", "after-svg", "svg-only", "empty", "long"],
)
def test_title(html, title):
    assert read(html).title == title


RUSSIAN = "Официальный сайт администрации городского округа, новости и документы"
TEXTS = {
    "windows-1251": RUSSIAN,
    "koi8-r": RUSSIAN,
    "shift_jis": "ようこそ、私たちの会社のホームページへ。最新のお知らせをご覧ください",
    "gbk": "欢迎访问我们公司的官方网站，这里有最新的新闻和产品信息",
    "utf-8": RUSSIAN,
}


@pytest.mark.parametrize("charset", TEXTS)
@pytest.mark.parametrize("declared", ["header", "meta", "nowhere", "unknown"])
def test_legacy_encodings(charset, declared):
    meta = f"<meta charset={charset}>" if declared == "meta" else ""
    parameter = {"header": f'; Charset="{charset}"', "unknown": "; charset=klingon"}.get(declared, "")
    body = f"{meta}<title>{TEXTS[charset]}</title>".encode(charset)
    assert read_page(body, URL, headers=[("content-TYPE", f"text/html{parameter}")]).title == TEXTS[charset]


def test_the_header_outranks_the_meta_charset():
    body = "<meta charset=windows-1251><title>Мир</title>".encode("koi8-r")
    assert read_page(body, URL, headers={"Content-Type": "text/html;charset=koi8-r"}).title == "Мир"


@pytest.mark.parametrize(
    ("content", "target"),
    [
        ("0;url=next", URL + "next"),
        (" 5 , URL = 'a b'c", URL + "a%20b"),
        ("0; //b.test", "http://b.test/"),
        (".5 url='next", URL + "next"),
        ("0;urgent", URL + "urgent"),
        ("30.9;url=next", URL + "next"),
        ("31;url=next", None),
        pytest.param("9" * 5000 + ";url=next", None, id="huge-delay"),
        ("0", None),
        ("0;url=", None),
        ("0;url=./#top", None),
        ("url=next", None),
        ("-1;url=next", None),
        ("0url=next", None),
        ("0;url=javascript:go()", None),
        ("0;url=http://[", None),
    ],
)
def test_refresh(content, target):
    assert read(f'<META content="{content}" HTTP-EQUIV=Refresh>').refresh == target
    assert read("", headers={"Refresh": content}).refresh == target


def meta(content):
    return f"<meta http-equiv=refresh content='{content}'>"


@pytest.mark.parametrize(
    ("html", "target"),
    [
        ("<base target=_top><base href=//b.test/x/>" + meta("0;next"), "http://b.test/x/next"),
        ("<base href=//b.test/>" + meta("0"), None),
        ("<base href=http://[>" + meta("0;next"), URL + "next"),
        (meta("soon") + meta("0;one") + meta("0;two"), URL + "one"),
        (f"<noscript>{meta('0;nojs')}</noscript>", None),
        (f"<head><noscript><p>Turn scripts on</p>{meta('0;nojs')}</noscript>", None),
        (f"<noscript>{meta('0;nojs')}</noscript>{meta('0;next')}", URL + "next"),
    ],
)
def test_which_meta_refresh_counts(html, target):
    assert read(html).refresh == target


def test_a_refresh_header_comes_first_and_ignores_base():
    page = read("<base href=//b.test>" + meta("0;meta"), headers=[("refresh", "0;header")])
    assert page.refresh == URL + "header"


@pytest.mark.parametrize(
    ("html", "frames"),
    [
        ("<frameset><frame src=a><frameset><frame src=b#x></frameset><frame src=c>", ["a", "b", "c"]),
        ("<frameset><frame><frame src=''><frame src=about:blank><frame src=.><frame src=a>", ["a"]),
        ("<base href=sub/><frameset><frame src=a><noframes><p>Sorry</noframes>", ["sub/a"]),
        ("<title>t</title><div> <iframe src=a>Sorry</iframe></div><script>go()</script><!-- c -->", ["a"]),
        ("<body><noscript><iframe src=tracker></iframe></noscript><iframe src=a></iframe>", ["a"]),
        ("<head><noscript><iframe src=tracker></iframe></noscript></head><div id=app></div>", []),
        ("<div id=app></div><iframe src=tracker style='display: none'></iframe>", []),
        ("<iframe src=tracker width=0></iframe><iframe src=tracker hidden></iframe>", []),
        ("<p>Our film:<iframe src=a></iframe>", []),
        ("<img src=logo><iframe src=a></iframe>", []),
        ("<p><frame src=a>", []),
    ],
)
def test_frames(html, frames):
    assert read(html).frames == tuple(URL + frame for frame in frames)


def test_frames_are_capped():
    page = read("<frameset>" + "".join(f"<frame src={n}>" for n in range(500)))
    assert page.frames == tuple(f"{URL}{n}" for n in range(MAX_FRAMES))


def test_linked_hosts_come_from_links_only():
    page = read("<a href=//B.test>b</a><a href>e</a><img src=//c.test/i><a href=https://a.test/>own</a>")
    assert page.linked_hosts == ("b.test",)


@pytest.mark.parametrize("body", [b"", b"\0" * 1000, b'{"a": 1}', b"\x89PNG\r\n\x1a\n\0\xff\xfe"], ids=len)
def test_a_body_that_is_no_html_is_an_empty_document(body):
    assert read_page(body, URL).elements == "html head body"


@pytest.mark.parametrize(
    "tag", ["div", "b", "template", "svg", "table", "frameset", "noscript", "a href=//b"]
)
def test_deep_nesting_ends_soon(tag):
    started = time.process_time()
    page = read(f"<{tag}>" * 100_000 + "<iframe src=a></iframe>" + meta("0;x"))
    assert tag.split()[0] in page.elements.split()
    assert time.process_time() - started < 5


PIECES = [b"<title>", b"<frameset>", b"<frame src=", b"<iframe src=", b"<base href=", b"<a href=//", b">"]
PIECES += [b"<meta http-equiv=refresh content=0;", b"<meta charset=", b"&#xD800;", b"\xff\xfe", b"<template>"]


@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=6)), st.text(), st.sampled_from([URL, "", "x"]))
def test_any_response_is_a_page(pieces, value, url):
    headers = [("Content-Type", f"text/html; charset={value}"), ("Refresh", value)]
    assert read_page(b"".join(pieces), url, headers=headers).elements.startswith("html head")


def test_forms_are_read_in_the_charset_of_the_response():
    body = '<form action="/find"><input name="поиск"><input type=submit></form>'.encode("koi8-r")
    page = webcensus.read_page(body, URL, headers=iter([("Content-Type", "text/html; charset=koi8-r")]))
    (form,) = page.forms
    assert (form.action, form.method, form.fields[0].name) == ("http://a.test/find", "get", "поиск")
    assert page.forms is page.forms
    assert read("<p>None here").forms == ()


def test_reading_a_page_loads_nothing_for_its_forms():
    code = (
        "import sys, webcensus; webcensus.read_page(b'<form><input name=q></form>', 'http://a.test/');"
        "print([name for name in sys.modules if name.startswith('webcensus.page.forms')])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True, timeout=60) == "[]\n"


@pytest.mark.parametrize("tag", ["<b id=%d>", "<I\tid=%d>", "<U/id=%d>", "<font id=%d>", "<sMaLL id=%d>"])
def test_unclosed_formatting_cannot_multiply_a_tree(tag):
    body = "<p>" + "".join(tag % n for n in range(600)) + "<p>x" * 5000
    assert [len(start) for start in steps(body.encode())] == [body.index("<p>x") + 4 * (2000 - 601)]


def test_many_closed_formatting_tags_leave_a_page_whole():
    body = b"<p><b>x</b>" * 5000
    assert list(steps(body)) == [body]


@pytest.mark.parametrize("nested", ["<div>", "<div><!--</div>-->", "<div></q>", "<template>", "<table><td>"])
@pytest.mark.parametrize("flat", [0, 20_000])
def test_a_long_page_ends_at_the_step_in_which_it_nests_too_deep(nested, flat):
    body = "<br>" * flat + nested * 20_000 + "</p>" * 60_000 + "</template>" * 20_000 + "End"
    page = read(body)
    assert page.elements.count(" br") == flat
    assert page.visible.text == ""


def test_a_long_page_of_usual_depth_and_a_short_deep_one_are_read_whole():
    assert read("<div>" * 100 + "<br>" * 3 * STEP_TAGS + "End").visible.text == "End"
    assert read("<div>" * 5000 + "End").visible.text == "End"


def test_end_tags_in_comments_do_not_hide_that_a_tree_multiplies():
    body = "<p>" + "".join(f"<b id={n}><!--</b>-->" for n in range(40)) + "<p>x" * 100_000
    assert read(body).elements.count(" ") < MAX_REOPENED + 41 * STEP_TAGS


def test_a_long_link_that_is_opened_anew_is_not_read_without_end():
    links = read(f'<p><a href="/{"x" * 100_000}">' + "<p>x" * 5000).visible.links
    assert MAX_COPIED < sum(map(len, links)) < 2 * MAX_COPIED
