"""What follows from a body's type. `test_like_chromium` has the titles and texts."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.deep.test_crawl import CATALOGUE
from webcensus import read_page
from webcensus.facts.technologies.fact import Places, matcher
from webcensus.page.outline import read_outline
from webcensus.page.tree import MAX_SHADOW_ROOTS

URL = "http://a.test/"
XHTML = '<html xmlns="http://www.w3.org/1999/xhtml"><head><script src="a.js"/></head><body>{}</body></html>'
SHADOW = "<div><template shadowrootmode=open>"
QUOTED = f"""<html><meta http-equiv=refresh content="0;url=next"><meta name=generator content="WordPress 6.1">
<link rel=stylesheet href=/wp-content/themes/a/a.css><a href=//b.test>b</a>{CATALOGUE}""".encode()


def read(body, content_type, **headers):
    return read_page(body, URL, headers={"Content-Type": content_type, **headers})


@pytest.mark.parametrize(
    "content_type", ["text/html", "text/plain", "application/json", "application/pdf", "a/b"]
)
def test_only_markup_has_redirects_technologies_forms_and_links(content_type):
    page = read(QUOTED, content_type)
    links = read_outline(QUOTED, URL, headers={"Content-Type": content_type}).links
    found = (page.refresh, matcher().find([Places(page)]), page.forms, page.linked_hosts, links)
    assert list(map(bool, found)) == [content_type == "text/html"] * 5


def test_a_file_is_content_and_like_only_itself():
    one, same, other = (read(b"%PDF-1.4 coming soon " + end, "application/pdf") for end in (b"a", b"a", b"b"))
    assert (one.category, one.title, one.visible.text) == ("content", None, "")
    assert one.content == same.content != other.content
    assert read(b"", "application/pdf").category == "blank"


@pytest.mark.parametrize(("content_type", "target"), [("image/png", URL + "next"), ("application/zip", None)])
def test_a_refresh_header_acts_on_what_is_shown(content_type, target):
    assert read(b"x", content_type, Refresh="0;url=next").refresh == target


def test_xhtml_has_its_refresh_and_forms():
    body = '<meta http-equiv="refresh" content="0;next"/>'
    body += '<table><form><tr><td><input name="q"/></td></tr></form></table>'
    page = read(XHTML.format(body).encode(), "application/xhtml+xml")
    assert (page.refresh, [field.name for field in page.forms[0].fields]) == (URL + "next", ["q"])


def test_entities_neither_multiply_a_document_nor_open_a_file(tmp_path):
    (secret := tmp_path / "secret").write_text("secret")
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
    doctype = f'<!DOCTYPE a [<!ENTITY file SYSTEM "{secret.as_uri()}"><!ENTITY e0 "{"ha" * 500}">{entities}]>'
    assert set(read(f"{doctype}<a>&file;&e12;</a>".encode(), "text/xml").visible.text) == set("ha")


def test_a_page_inside_a_shadow_tree_is_content():
    page = read(
        f"{SHADOW}<meta http-equiv=refresh content=0;x><h1>Bakery</h1><p>We bake rye.".encode(),
        "text/html",
    )
    assert (page.category, page.refresh) == ("content", None)


def test_shadow_trees_are_capped():
    page = read(f"{SHADOW}x</template></div>".encode() * (MAX_SHADOW_ROOTS + 1), "text/html")
    assert page.visible.text.count("x") == MAX_SHADOW_ROOTS


PIECES = [
    SHADOW,
    "</template>",
    "</div>",
    "<slot>",
    "<slot name=a>",
    "</slot>",
    "<p slot=a>",
    "<title>",
    "<svg>",
]
PIECES += [
    "<body>",
    "<table>",
    "<form>",
    "<input>",
    XHTML[:44],
    "<a>",
    "</a>",
    "&a;",
    '<?xml version="1.0" encoding="',
]


@given(
    st.lists(st.sampled_from(PIECES).map(str.encode) | st.binary(max_size=3)),
    st.sampled_from(["text/html", "text/xml", "text/plain", "text/xml;charset=utf-16", ""]) | st.text(),
)
def test_any_body_of_any_type_is_a_page(pieces, content_type):
    page = read(b"".join(pieces), content_type)
    assert page.elements.startswith("html head")
    assert isinstance(page.forms, tuple)
