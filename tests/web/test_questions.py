"""Two people say what the lab's deep-web sites are about."""

from collections import Counter

import pytest
from playwright.sync_api import expect

import webcensus
from harness.explorer import serving
from tests.scenarios import FAST, run_in
from tests.web.visitors import MARKUP, Visitor, settings
from webcensus.lab import Lab
from webcensus.lab.deep.truth import add_up_deep
from webcensus.lab.populations import Builder, deep_site, plain_site


def subjects_of(portals):
    """By each name of a deep-web site, the topic of its first database. It also gives the sites of each topic."""
    forms = [form for form in add_up_deep(portals, 3).planted_forms if form.database]
    topics = {form.host: form.database.topic.path for form in reversed(forms)}
    deep = (portal for portal in portals if portal.hosts[0] in topics)
    return {name: topics[portal.hosts[0]] for portal in deep for name in portal.hosts}, Counter(
        topics.values()
    )


def test_two_people_label_subjects_at_once(browser, tmp_path):
    seeded = Builder(30, "subjects")
    for plant in [deep_site] * 7 + [plain_site] * 12:
        plant(seeded)
    subjects, truth = subjects_of(seeded.portals)
    choices = [*truth, MARKUP]
    with Lab(seeded.world) as lab:
        survey = run_in(
            lab, tmp_path, [host.name for host in seeded.planted], workers=1, report=True
        ).survey.path
        webcensus.deep(survey, **(FAST | lab.options | {"workers": 1}))
        asked = webcensus.audit(survey, of="subject", choices=choices, labels=truth.total() + 5).sites
        assert "stale" not in (survey / "report.html").read_text()
        with serving(settings(survey, lab)) as url:
            tabs = [browser.new_page(), browser.new_page()]
            for tab in tabs:
                tab.goto(f"{url}/audit/category")
                tab.click("text=Subject")
                expect(tab.locator("#label")).to_contain_text(MARKUP)
                assert tab.locator("img").count() == 0
            seen = []
            for _ in range(asked // 2):
                hosts = [tab.locator("h1").inner_text() for tab in tabs]
                seen += hosts
                for tab, host in zip(tabs, hosts, strict=True):
                    tab.keyboard.press(str(choices.index(subjects.get(host, MARKUP)) + 1))
                for tab, host in zip(tabs, hosts, strict=True):
                    expect(tab.locator("h1")).not_to_have_text(host, timeout=30_000)
                    tab.wait_for_load_state()
            assert len(set(seen)) == len(seen)
            visitor = Visitor(url)
            if last := visitor.api("/audit/question", of="subject")["site"]:
                visitor.post(
                    "/api/audit/question",
                    of="subject",
                    name=last["host"],
                    answer=subjects.get(last["host"], MARKUP),
                )
            assert visitor.api("/audit/question", of="subject")["counts"]
            assert (
                visitor.post("/api/audit/question", of="subject", name=seen[0], answer="else").status == 400
            )
            assert visitor.get("/audit/question", of="sector").status == 404
    rows = webcensus.estimate(survey, "subject", count="deep_sites").to_pylist()
    assert {row["subject"]: row["estimate"] for row in rows if row["estimate"]} == pytest.approx(truth)
    assert all(row["low"] <= truth[row["subject"]] <= row["high"] for row in rows)
