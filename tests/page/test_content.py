import random
import string

import pytest

from webcensus.facts.category.read import read_page
from webcensus.page.content import Wording
from webcensus.page.duplicates import fingerprint_parts, representatives
from webcensus.page.parsed import VisibleContent


def are_near_duplicates(one, other):
    return len(set(representatives([one, other]).values())) == 1


def prose(seed, words):
    draw = random.Random(seed)
    return " ".join("".join(draw.choices(string.ascii_lowercase, k=6)) for _ in range(words))


def content(html, host="acme.test"):
    return read_page(html.encode(), f"http://{host}/").content


def themed(text, title="Home"):
    return f"<title>{title}</title><nav>{prose('menu', 40)}</nav><p>{text}</p>"


def shell(bundle, token):
    return f'<title>App</title><script nonce={token} src="/{bundle}.js?v={token}"></script>'


@pytest.mark.parametrize("words", [5, 400])
def test_a_host_s_own_name_makes_no_difference(words):
    def template(label):
        page = f"<title>{label.title()}</title><h1>{label.upper()}</h1>www.{label}.test {prose(1, words)}"
        return content(page, f"{label}.test")

    assert are_near_duplicates(template("acme"), template("globex"))
    branded = f"<title>Acme</title><h1>Acme</h1>{prose(1, words)}"
    assert are_near_duplicates(content(branded), content(branded, "alias.test"))


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (
            "<p>Hi. Monday, 3 March 2025 9:15 pm, visitor 17",
            "<p>Hi. Friday, 14 June 2026 10:02 am, visitor 9",
            True,
        ),
        (themed(prose(1, 80) + prose(2, 12)), themed(prose(1, 80) + prose(3, 12)), True),
        (themed(prose(1, 60)), themed(prose(2, 60)), False),
        (themed("Welcome", "Welcome to shop 12"), themed("Welcome", "Welcome to shop 13"), False),
        (shell("main.3f2a", 111), shell("main.3f2a", 222), True),
        (shell("main.3f2a", 111), shell("main.9c1b", 111), False),
        ('<img src="cats.jpg">', '<img src="boats.jpg">', False),
    ],
    ids=["clock", "rotating", "theme", "numbered", "token", "bundle", "picture"],
)
def test_pairs(one, other, same):
    assert are_near_duplicates(content(one), content(other)) is same


def test_many_pages_of_one_title_fall_into_their_sites_in_any_order():
    pages = [
        content(themed(prose(site, 80) + prose(f"{site}.{n}", 8))) for site in range(100) for n in range(3)
    ]
    chosen = representatives(pages)
    assert len(set(chosen.values())) == 100
    assert representatives(reversed(pages)) == chosen


@pytest.mark.parametrize("letters", [16, 300, 5000, 90_000])
def test_the_size_of_a_text_is_about_its_distinct_shingles(letters):
    text = "".join(random.Random(letters).choices(string.ascii_lowercase, k=letters))
    [reading, _] = fingerprint_parts(Wording(VisibleContent("", (), text, ()), []).fingerprint())
    assert reading.size == pytest.approx(letters - 15, rel=0.015)
