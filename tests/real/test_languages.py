import webcensus
from tests.docs.cited import assert_cited
from training.fronts import languages
from webcensus.facts.language import language


def detected(front):
    page = webcensus.read_page(front.body, front.url, status=front.status)
    return language(webcensus.Observation(text=page.visible.text, pages=[page])).language


def test_the_language_of_pages_that_were_held_out(data):
    pages = [page for page in languages(data) if page.held_out and page.language]
    right = [page for page in pages if detected(page) == page.language]
    sites, right_sites = (sum(page.label == "content" for page in some) for some in (pages, right))
    assert right_sites >= 0.98 * sites
    assert_cited(f"{right_sites} of {sites} real sites ({right_sites / sites:.1%})")
    assert_cited(f"{len(right)} of {len(pages)} ({len(right) / len(pages):.1%})")
