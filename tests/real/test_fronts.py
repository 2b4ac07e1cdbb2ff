"""The categories of real front pages, in a survey and in cross-validation. The manual cites these figures."""

from collections import defaultdict
from statistics import mean

import pytest

from tests.docs.cited import assert_cited
from tests.scenarios import addresses, survey_of
from training import train_notices
from training.fronts import fronts
from webcensus.facts.category.categories import MISSED_TEMPLATES
from webcensus.facts.category.notices import shipped_weights
from webcensus.lab import Response, Site, World
from webcensus.page.urls import host_of


@pytest.fixture(scope="module")
def surveyed(data, tmp_path_factory):
    """Each page is alone on a loopback address, under its own name, which only the lab's resolver is asked for."""
    world, pages = World(), {host_of(it.url): it for it in fronts(data)}
    for (host, page), address in zip(pages.items(), addresses(), strict=False):
        world.add(host, address, Site(Response(page.status, page.body)))
    options = {"scheme": "http", "robots": "crawl", "pages": False, "timeout": 30, "concurrency": 200}
    hosts = survey_of(world, tmp_path_factory.mktemp("fronts"), pages, **options).hosts
    assert all(row["site"] for row in hosts.values())
    return [(page, hosts[host]) for host, page in pages.items()]


def test_placeholders_are_found_and_content_is_kept(surveyed):
    found = [row["category"] != "content" for page, row in surveyed if page.label != "content"]
    lost = [row["category"] != "content" for page, row in surveyed if page.label == "content"]
    assert mean(found) >= 0.95
    assert mean(lost) <= 0.005
    assert_cited(f"| {sum(found)} of {len(found)} ({mean(found):.1%}) |")
    assert_cited(f"| {sum(lost)} of {len(lost):,} ({mean(lost):.2%}) |")
    right = [row["category"] == page.label for page, row in surveyed if page.label != "content"]
    assert_cited(f"| {sum(right)} of {len(right)} ({mean(right):.1%}) |")


def test_templates_that_were_held_out_are_found(surveyed):
    templates = defaultdict(list)
    for page, row in surveyed:
        if page.held_out and page.label != "content":
            templates[page.template].append(row["category"] != "content")
    found = sum(map(mean, templates.values()))
    assert found >= 0.85 * len(templates)
    assert round(1 - found / len(templates), 2) == MISSED_TEMPLATES
    assert_cited(f"| {found:.1f} of {len(templates)} ({found / len(templates):.0%}) |")


def test_the_shipped_model_is_what_the_script_gives_and_it_helps(data):
    examples = train_notices.load(data)
    assert train_notices.train(examples) == pytest.approx(shipped_weights(), abs=0.005)
    ways = train_notices.cross_validate(examples)
    assert ways["both"][0] > ways["rules"][0]
    for way, (found, lost) in ways.items():
        assert_cited(f"| {way} | {found:.0f} | {lost} |")
