import webcensus
from tests.docs.cited import assert_cited
from training.fronts import languages
from webcensus.facts.language.fact import language


def detected(front):
    page = webcensus.read_page(front.body, front.url, status=front.status)
    return language(webcensus.Observation(text=page.visible.text, pages=[page])).language


def test_the_language_of_pages_that_were_held_out(data):
    right = [detected(page) == page.language for page in languages(data) if page.held_out and page.language]
    assert sum(right) >= 0.98 * len(right)
    assert_cited(f"{sum(right)} of {len(right)} ({sum(right) / len(right):.1%})")
