"""Labelling in the explorer: going back, other people, other keyboards, and servers that are closed."""

import html
import re
import shutil
import signal
import subprocess

import pytest
from playwright.sync_api import expect

import webcensus
from harness.explorer import serving
from tests.report.deep_surveys import audit_sample
from tests.scenarios import command, run_in, survey_of
from tests.survey.audited_web import audited_web
from tests.web.visitors import Visitor, settings
from webcensus.lab import Lab
from webcensus.present.figures import day

WORLD, TRUTH = audited_web(real=2)
LOT, GATE, FIRM = "lotkkk.test", "gatekkk.test", "firmkkk.test"
STALE = "Labels were given after this report was written"


@pytest.fixture(scope="module")
def first_month(tmp_path_factory):
    return survey_of(WORLD, tmp_path_factory.mktemp("first"), TRUTH, report=True).survey.path


@pytest.fixture
def survey(first_month, tmp_path):
    return shutil.copytree(first_month, tmp_path / "first")


def press(tab, key, then):
    tab.keyboard.press(key)
    expect(tab.locator("h1")).to_have_text(then, timeout=30_000)
    tab.wait_for_load_state()


def test_a_label_is_corrected_after_back_and_reaches_next_month_s_run(browser, survey, lab, tmp_path):
    tab, requests = browser.new_page(), []
    tab.on("request", lambda it: requests.append(it.url))
    with serving(settings(survey, lab)) as url:
        tab.goto(f"{url}/audit/category")
        expect(tab.locator(".lead")).to_contain_text("15 sites")
        expect(tab.locator(".stored")).to_contain_text("about this <b>plot</b>")
        assert tab.locator(".stored :is(img, script, b)").count() == 0
        press(tab, "3", GATE)
        tab.go_back()
        expect(tab.locator("#label .notice")).to_contain_text("“default”")
        expect(tab.locator("h1")).to_have_text(LOT)
        press(tab, "2", GATE)
        # On a Russian layout, the key that is S elsewhere.
        tab.evaluate("dispatchEvent(new KeyboardEvent('keydown', {key: 'ы', code: 'KeyS'}))")
        expect(tab.locator("h1")).to_have_text(FIRM, timeout=30_000)
    with serving(settings(survey, lab)) as url:
        tab.goto(f"{url}/audit/category")
        press(tab, "l", "Labels given")
        expect(tab.locator("tbody td:nth-child(2)")).to_have_text(["skip", "parked"])
        tab.click(f"text={LOT}")
        expect(tab.locator("#label .notice")).to_contain_text("“parked”")
    assert all(it.startswith("http://127.0.0.1:") for it in requests)
    with Lab(WORLD) as later:
        result = run_in(later, tmp_path, TRUTH, rules=[survey / "audit-rules"])
    found = {result.facts(name, "category", "evidence") for name in TRUTH if name.startswith("lot")}
    assert found == {("parked", "a person labelled its template")}


def test_nobody_overwrites_a_label_that_they_have_not_seen(survey, owner, lab):
    with serving(settings(survey, lab)) as url:
        visitor = Visitor(url)
        for said, status in [("parked", 200), ("parked", 200), ("default", 409)]:
            answer = visitor.post("/api/audit/category", name=LOT, category=said, was="none")
            assert answer.status == status
        assert f"labelled {LOT} “parked”" in answer.json["error"]
        assert (
            visitor.post("/api/audit/category", name=LOT, category="error", was="parked").json["next"] == GATE
        )
        assert [it["label"] for it in visitor.api("/audit/labels", of="category")["labels"]] == ["error"]
        assert len(visitor.hosts(category="error")) == 15
    statuses = [
        owner.post("/api/audit", name="shop.test", deep=it, was="none").status for it in ("yes", "no")
    ]
    assert (statuses, [it["label"] for it in owner.api("/audit/labels")["labels"]]) == ([200, 409], ["yes"])


def test_two_people_get_sites_of_their_own_and_no_change_is_silent(browser, surveyed, lab, tmp_path):
    survey = shutil.copytree(surveyed / "2026-02", tmp_path / "deep")
    first, second, third, fourth, *_ = (site.host for site in audit_sample(survey))
    with serving(settings(survey, lab)) as url:
        ann, bob = browser.new_page(), browser.new_page()
        for tab, host in ((ann, first), (bob, second), (ann, first)):
            tab.goto(f"{url}/audit")
            expect(tab.locator("h1")).to_have_text(host)
        press(ann, "1", third)
        press(bob, "n", fourth)
        press(bob, "b", second)
        press(ann, "b", first)
        bob.goto(f"{url}/audit?name={first}")
        press(ann, "5", third)
        bob.keyboard.press("2")
        expect(bob.locator("#label .notice")).to_contain_text("“yes, 5”, so your “yes, 2” was not stored")
        bob.wait_for_load_state()
        press(bob, "g", fourth)
    assert audit_sample(survey)[0].label == ("yes", 5)
    (sheet := tmp_path / "late.csv").write_text(f"host,deep,databases\n{first},yes,2\n")
    assert webcensus.audit(survey, sheet).replaced == {first: "yes, 5"}


def test_an_audit_of_mostly_skips_says_that_it_corrects_nothing(lab, tmp_path):
    world, truth = audited_web(real=8)
    survey = survey_of(world, tmp_path, truth).survey.path
    own = [host for host in truth if host.startswith("own")]
    labels = {host: truth[host] for host in (LOT, GATE, FIRM, *own[:2])} | dict.fromkeys(own[2:], "skip")
    (sheet := tmp_path / "labels.csv").write_text(
        "host,category\n" + "\n".join(map(",".join, labels.items()))
    )
    webcensus.audit(survey, sheet, of="category")
    with serving(settings(survey, lab)) as url:
        visitor = Visitor(url)
        page = visitor.get("/audit/category").text
        assert ("correct nothing" in page, "corrected figures" in page) == (True, False)
        link = html.unescape(re.search(r'href="([^"]*)">Label the skipped sites', page)[1])
        assert sorted(re.findall(r">(\w+\.test)</a>", visitor.send("GET", link).text)) == own[2:]
        for host in own[2:]:
            visitor.post("/api/audit/category", name=host, category=truth[host])
        assert "corrected figures" in visitor.get("/audit/category").text


def test_pages_name_the_month_keep_the_suffix_and_find_a_label(browser, survey, lab):
    tab = browser.new_page()
    with serving(settings(survey, lab)) as url:
        month = day(Visitor(url).api("/summary")["date"])
        tab.goto(f"{url}/audit/category?domain=test")
        for key, then in (("2", GATE), ("3", FIRM), ("b", GATE), ("l", "Labels given")):
            assert not {"O", "0"} <= set(tab.locator("kbd").all_text_contents())
            press(tab, key, then)
            expect(tab.locator(".kicker")).to_contain_text(month)
            expect(tab.locator("#narrowed")).to_contain_text(".test")
        tab.fill("[name=q]", "QUIET lot")
        tab.keyboard.press("Enter")
        expect(tab.locator("tbody th a")).to_have_text([LOT])
        expect(tab.locator("#narrowed")).to_contain_text(".test")
        tab.goto(f"{url}/site/lotkkl.test")
        expect(tab.locator("#labels dd")).to_have_text(["parked"])
    with serving(settings(survey, lab, public=True, list_sites=True)) as url:
        assert Visitor(url).api(f"/site/{LOT}")["labels"] == {}


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
def test_the_report_never_leaves_a_label_out_in_silence(survey, lab, ending):
    report = survey / "report.html"
    arguments = command("serve", survey, "--port", 0, "--lookups", 0, *lab.arguments)
    heeding = ["env", "--default-signal=HUP", *arguments]  # the tests may run under nohup
    with subprocess.Popen(heeding, stdout=subprocess.PIPE, text=True) as process:
        try:
            visitor = Visitor(process.stdout.readline().split()[-1])
            assert visitor.post("/api/audit/category", name=LOT, category="parked").status == 200
        finally:
            process.send_signal(ending)
    if ending is signal.SIGKILL:
        assert STALE in report.read_text()
        with serving(settings(survey, lab)):
            pass
    assert STALE not in report.read_text()
    assert "which settles 15 sites" in report.read_text()
    assert webcensus.open_survey(survey).summary()["category_audit"]["templates"]["labelled"] == 1
