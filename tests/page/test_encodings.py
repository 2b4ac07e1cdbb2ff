"""Queries go out in the encoding that a browser uses."""

from dataclasses import replace

import pytest

from tests.deep.test_sizes import size
from webcensus.deepweb.crawl import promise
from webcensus.deepweb.sizing.records import Queries
from webcensus.deepweb.sizing.results import read_results
from webcensus.facts.category.read import read_page
from webcensus.lab import Response, Site
from webcensus.page.forms.form import FormKind
from webcensus.page.outline import read_outline

URL = "http://a.test/"


def html_in(label, html):
    return f"<meta charset={label}>{html}".encode("ascii", "xmlcharrefreplace")


@pytest.mark.parametrize(
    ("label", "text", "sent"),
    [
        ("windows-1251", "книги", "%EA%ED%E8%E3%E8"),
        ("x-mac-cyrillic", "я", "%DF"),
        ("latin1", "€ж", "%80%26%231078%3B"),
        ("tis-620", "ก…", "%A1%85"),
        ("shift_jis", "①髙～", "%87@%FB%FC%81`"),
        ("euc-jp", "①ｱ", "%AD%A1%8E%B1"),
        ("iso-2022-jp", "あ", "%1B$B$%22%1B(B"),
        ("gb2312", "镕€", "%E9F%80"),
        ("gb18030", "€😀", "%A2%E3%949%FC6"),
        ("big5", "十", "%A4Q"),
        ("ks_c_5601-1987", "똠", "%8Cc"),
        ("utf-16", "é", "%C3%A9"),
    ],
)
def test_the_query_is_in_the_encoding_of_the_page_and_the_path_in_utf_8(label, text, sent):
    reference, expected = f"/é?a=%FF&q={text}#{text}", f"{URL}%C3%A9?a=%FF&q={sent}"
    assert read_outline(html_in(label, f"<a href='{reference}'>"), URL).links[0].url == expected
    assert read_page(html_in(label, f"<iframe src='{reference}'></iframe>"), URL).frames == (expected,)


@pytest.mark.parametrize(
    ("label", "accepted", "sent"),
    [
        ("koi8-r", "", "%D1&_charset_=KOI8-R"),
        ("koi8-r", "unknown", "%D1&_charset_=KOI8-R"),
        ("koi8-r", "utf-16", "%D1%8F&_charset_=UTF-8"),
        ("utf-8", "unknown,cp1251 utf-8", "%FF&_charset_=windows-1251"),
        ("tis-620", "", "%26%231103%3B&_charset_=windows-874"),
    ],
)
def test_a_form_is_sent_in_the_first_encoding_that_it_accepts(label, accepted, sent):
    html = f"<form accept-charset='{accepted}'><input name=q><input type=hidden name=_charset_></form>"
    [form] = read_outline(html_in(label, html), URL).forms
    assert Queries(form, URL).url("q", "я") == f"{URL}?q={sent}"


def test_a_database_in_thai_is_asked_in_its_own_bytes():
    html = "<form action=/search><input name=q><input type=hidden name=in value=ไทย></form>"
    [form] = read_outline(b"<meta charset=tis-620>" + html.encode("tis-620"), URL).forms
    site = Site(routes={"/search?q=&in=%E4%B7%C2": Response(200, "<p>1,234 results")})
    _, _, [(_, _, evidence, records, _)], _ = size(site, replace(form, kind=FormKind.DATABASE))
    assert (evidence, records) == ("reported", 1234)


def test_words_in_an_encoded_query_are_still_told_apart():
    items = "".join(f"<li><a href='/book?t={word}'>A book</a> by somebody" for word in ("аб", "вг", "де"))
    records = read_results(html_in("cp1251", f"<ul>{items}</ul>"), f"{URL}search?q=a").records
    assert [it.address for it in records] == ["/book?t=%E0%E1", "/book?t=%E2%E3", "/book?t=%E4%E5"]
    assert promise(f"{URL}?p=%EF%EE%E8%F1%EA", "", "windows-1251") == promise(f"{URL}search", "")
