"""Two people say what the lab's deep-web sites are about."""

from collections import Counter

from playwright.sync_api import expect

import webcensus
from harness.explorer import serving
from tests.scenarios import FAST, run_in
from tests.web.visitors import MARKUP, Visitor, settings
from webcensus.lab import Lab, build_world


def subjects_of(seeded):
    """By each name of a deep-web site, the topic of its first database. It also gives the sites of each topic."""
    forms = [form for form in seeded.deep_truth().planted_forms if form.database]
    topics = {form.host: form.database.topic.path for form in reversed(forms)}
    portals = (portal for portal in seeded.portals if portal.hosts[0] in topics)
    return {name: topics[portal.hosts[0]] for portal in portals for name in portal.hosts}, Counter(
        topics.values()
    )


def test_two_people_label_subjects_at_once(browser, tmp_path):
    seeded = build_world(300, seed=1)
    subjects, truth = subjects_of(seeded)
    choices = [*truth, MARKUP]
    with Lab(seeded.world) as lab:
        survey = run_in(lab, tmp_path, seeded.names, workers=1, report=True).survey.path
        webcensus.deep(survey, **(FAST | lab.options | {"workers": 1}))
        asked = webcensus.audit(survey, of="subject", choices=choices, labels=truth.total() + 4).sites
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
