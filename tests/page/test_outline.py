import random

import pytest

from webcensus.page.forms.form import Form
from webcensus.page.outline import MAX_LINKS, Link, read_outline

URL = "http://a.test/"


def test_links():
    body = b"""<base href=/b/><a href=x#1 rel=nofollow>One</a><a href=x#2><img alt=Two></a>
        <map><area href=//b.test alt=Map rel='ugc NoFollow'></map><a href=mailto:a@a.test>m</a><a>n</a>
        <template><a href=t>t</a></template>"""
    assert read_outline(body, URL).links == (
        Link("http://a.test/b/x", "One Two", False),
        Link("http://b.test/", "Map", True),
    )


GO = "<script>function go(to) { location.href = '/' + to }</script>"


@pytest.mark.parametrize(
    ("html", "links"),
    [
        ("""<div onclick="window.location='/c'">Books</div>""", {"c": "Books"}),
        (
            """<input type=button value=Books onClick="self.location.assign('c'); return false">""",
            {"c": "Books"},
        ),
        ("""<b onmousedown="if (a) top.location.href = 'c?' + 'd'">Books</b>""", {"c?d": "Books"}),
        ("""<a href="JavaScript:void(window.open('c', 'new'))">Books</a>""", {"c": "Books"}),
        (
            f"""{GO}<b onclick="go('c')">Books</b><a href="javascript:go('d')">Maps</a>""",
            {"c": "Books", "d": "Maps"},
        ),
        ("""<b data-to-page=c onclick="location = this.dataset.toPage">Books</b>""", {"c": "Books"}),
        ("""<b data-to=c onclick="location = this.getAttribute('data-to')">Books</b>""", {"c": "Books"}),
        ("<table><tr data-href=c><td>Books", {"c": "Books"}),
        ("<select onchange=jump(this)><option value=0>Go<option value=/c>Books", {"c": "Books"}),
        ("<script>b.onclick = function () { location = 'c' }</script>", {"c": ""}),
        ("<script>b.addEventListener('click', () => { location = 'c' })</script>", {"c": ""}),
        ("<script>$(function () { $('b').click(function () { location = 'c' }) })</script>", {"c": ""}),
        ("""<b onclick="if (confirm('Sure?')) location = '/drop'">x</b>""", {}),
        ("""<b data-href=/drop data-method=post>x</b><b onclick="track('/c'); location = next">x</b>""", {}),
        ("""<b onclick="this.form.submit()">x</b><b onclick="location = '#top'">x</b>""", {}),
        ("<select onchange=form.submit()><option value=/c>Books", {}),
        (
            f"""<b onclick="{"(" * 500}location = 'c'{")" * 500}">x</b><b onclick="location = 'd'">y</b>""",
            {"d": "y"},
        ),
    ],
    ids=lambda value: str(value)[:40],
)
def test_links_that_scripts_make(html, links):
    found = read_outline(html.encode(), URL).links
    assert {link.url.removeprefix(URL): link.text for link in found} == links


def test_a_scripts_link_is_not_followed_where_the_page_forbids_it():
    body = b"""<meta name=robots content=nofollow><b onclick="location='c'"></b><script>open('d')</script>"""
    assert [link.nofollow for link in read_outline(body, URL).links] == [True, True]


@pytest.mark.parametrize(
    ("meta", "header", "nofollow"),
    [
        ("name=ROBOTS content='noindex,NOFOLLOW'", "", True),
        ("name=webcensus content=none", "", True),
        ("name=otherbot content=nofollow", "", False),
        ("name=robots content='noindex, max-image-preview: none'", "", False),
        ("", "none", True),
        ("", "otherbot: noindex, nofollow", False),
        ("", "otherbot: noindex, WebCensus: nofollow", True),
        ("", "max-snippet: 5, nofollow", True),
    ],
)
def test_a_page_forbids_following(meta, header, nofollow):
    outline = read_outline(
        f"<html><meta {meta}><a href=x>x</a>".encode(), URL, headers=[("X-Robots-Tag", header)]
    )
    assert outline.links[0].nofollow is nofollow


@pytest.mark.parametrize(
    ("body", "only"),
    [
        (b"<frameset><frame src=f><frame src=f><frame src=/></frameset>", True),
        (b"<iframe src=f></iframe>", True),
        (b"Text<iframe src=f></iframe><iframe src=tracker width=0></iframe>", False),
    ],
)
def test_frames(body, only):
    outline = read_outline(body, URL)
    assert (outline.frames, outline.frames_only) == ((URL + "f",), only)


def test_refresh():
    assert read_outline(b"<meta http-equiv=refresh content='0;url=n'>", URL).refresh == URL + "n"
    assert read_outline(b"", URL, headers={"Refresh": "0;url=h"}).refresh == URL + "h"


def test_links_are_capped():
    body = "".join(f"<a href={n}>x</a>" for n in range(MAX_LINKS + 5)).encode()
    assert len(read_outline(body, URL).links) == MAX_LINKS


def test_any_bytes_are_a_page():
    pieces = b"""<form> </form> <table> <td> <input> <select> <option> <label> <svg> <template> </template> \xff \0
        <button> <a/href=//[> <form/action=//[> <form/action=/%ff?%=> <input/name/value/form> <frameset> x""".split()
    draw = random.Random(1)
    for _ in range(300):
        for form in read_outline(b"".join(draw.choices(pieces, k=25)), URL).forms:
            assert Form.from_json(form.to_json()) == form
