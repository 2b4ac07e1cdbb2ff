"""The explorer in real Chromium. Each test fails on a console error, a dialog, or a request to another host."""

import shutil

import pytest
from playwright.sync_api import expect

import webcensus
from tests.report.deep_surveys import audit_sample
from tests.scenarios import write_list
from tests.web.visitors import BANNER, MARKUP, survey_options


@pytest.fixture(scope="module")
def watched(browser, owner):
    tab, faults = browser.new_page(base_url=owner.url, viewport={"width": 360, "height": 640}), []
    expect.set_options(timeout=30_000)
    tab.on("console", lambda message: faults.append(message.text))
    tab.on("pageerror", lambda error: faults.append(error))
    tab.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    tab.on("request", lambda it: it.url.startswith(f"{owner.url}/") or faults.append(it.url))
    return tab, faults


@pytest.fixture
def tab(watched):
    tab, faults = watched
    faults.clear()
    yield tab
    assert faults == []


def test_from_the_report_to_a_vendor_to_a_site(tab):
    tab.goto("/")
    tab.click("#software a:text-is('Apache')")
    expect(tab.locator("h1")).to_have_text("Apache")
    expect(tab.locator("#own tbody th a")).to_have_text(["www.apache.org"])
    tab.click("#sites a:text-is('shop.test')")
    expect(tab.locator(".lead")).to_contain_text("It ran Apache httpd 2.4.62")
    expect(tab.locator("#history tbody td:nth-child(3)")).to_have_text(["Apache httpd 2.4.62", "nginx"])
    expect(tab.locator("#history .changed")).to_have_text(["Apache httpd 2.4.62"])


def test_a_site_is_looked_up_added_and_found_in_the_next_run(tab, lab, root, tmp_path):
    tab.goto("/lookup")
    tab.fill("[name=name]", "https://Fresh.test/about")
    tab.keyboard.press("Enter")
    expect(tab.locator(".lead")).to_contain_text("It runs Caddy")
    tab.click("text=Add to future surveys")
    expect(tab.locator(".lead")).to_have_text("It is on the list for future surveys.")
    lists = [write_list(tmp_path, ["shop.test"]), root / "added.txt"]
    webcensus.run(lists, root / "next", date="2026-03-01", **survey_options(lab))
    try:
        tab.goto("/sites")
        tab.fill("[name=q]", "newly")
        tab.keyboard.press("Enter")
        expect(tab.locator("tbody th a")).to_have_text(["fresh.test"])
    finally:
        shutil.rmtree(root / "next")


def test_the_audit_takes_one_keystroke_a_site(tab, root):
    first, second, third, fourth, fifth, *_ = (site.host for site in audit_sample(root / "2026-02"))
    tab.goto("/audit")
    for key, then in (("y", second), ("3", third), ("y", fourth), ("b", third), ("n", fourth), ("s", fifth)):
        tab.keyboard.press(key)
        expect(tab.locator("h1")).to_have_text(then)
        tab.wait_for_load_state()
    labels = {site.host: site.label for site in audit_sample(root / "2026-02") if site.label}
    assert labels == {first: ("yes", None), second: ("yes", 3), third: ("no", None), fourth: ("skip", None)}


def test_hostile_text_stays_text_and_no_page_is_wider_than_a_phone(tab, owner):
    facts = owner.api("/site/hostile.test")["facts"]
    assert facts["server"] == BANNER

    def check():
        shown = tab.locator("body").text_content()
        assert MARKUP[:4] in shown, tab.url
        assert "\x1b" not in shown
        assert tab.locator("img, #planted, script:not([src^='/static/'])").count() == 0
        assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth"), tab.url

    for path in ("/", "/networks", "/sites", "/address/127.2.0.1", "/audit?name=hostile.test"):
        tab.goto(path)
        check()
    for link in ("/vendor", "/network"):
        tab.goto("/site/hostile.test")
        tab.click(f".facts a[href^='{link}?']")
        expect(tab.locator("#sites")).to_contain_text("hostile.test")
        check()
    tab.goto("/site/hostile.test")
    check()
    tab.click("text=What is it running now?")
    expect(tab.locator(".kicker")).to_have_text("Live look-up")
    expect(tab.locator(".facts").first).to_contain_text("<script>alert(1)</script>")
    check()
