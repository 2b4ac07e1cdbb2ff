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
    outline = read_outline(f"<meta {meta}><a href=x>x</a>".encode(), URL, headers=[("X-Robots-Tag", header)])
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
