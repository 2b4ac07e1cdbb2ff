"""What a public explorer and a report give away, and the explorer of a registry in real Chromium."""

import base64
import csv
import json
import re
import shutil
from http.client import HTTPConnection
from urllib.parse import parse_qsl, unquote, urlsplit

import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect
from selectolax.lexbor import LexborHTMLParser

import webcensus
from harness.explorer import serving
from harness.servers import find_program, free_port, nginx_proxy
from tests.report.pages import Report
from tests.report.surveys import changed
from tests.scenarios import cli
from tests.web import registry
from tests.web.registry import COUNTRIES, HOLDER, IDN, LISTED, ONLY_LATER, OPTED_OUT, SHOPS
from tests.web.visitors import Visitor, settings
from webcensus.lab import Ban, Lab, Port
from webcensus.present.headings import label
from webcensus.web import routes
from webcensus.web.security import PROXY_LINE

SECRETS = [*LISTED, "müller", "пример", HOLDER.lower()]


def leaks(text):
    files = (base64.b64decode(it).decode() for it in re.findall(r"text/csv[^,]*,([\w+/=]+)", text))
    everything = unquote(unquote("\n".join([text, *files]))).lower()
    return [it for it in SECRETS if it in everything]


@pytest.fixture(scope="module")
def web():
    with Lab(registry.world(later=True)) as lab:
        yield lab


@pytest.fixture(scope="module")
def stranger(registry_root, web):
    with serving(settings(registry_root, web, public=True)) as url:
        yield Visitor(url)


@pytest.fixture(scope="module")
def analyst(registry_root, web):
    with serving(settings(registry_root, web, {"timeout": 1})) as url:
        yield Visitor(url)


@pytest.fixture
def tab(browser, analyst):
    page = browser.new_page(base_url=analyst.url, viewport={"width": 360, "height": 640})
    expect.set_options(timeout=30_000)
    yield page
    page.close()


@pytest.mark.long
def test_no_page_or_call_of_a_public_explorer_has_a_listed_name(stranger):
    paths = {it.page for it in (*routes.PAGES, *routes.API) if it.method == "GET" and "{" not in it.page}
    waiting = [f"{path}?survey={month}" for path in paths for month in ("2026-11", "2026-12")]
    waiting += [
        "/estimate?survey=2026-11&by=holder&then=network",
        "/estimate?by=product",
        f"/site/{'x' * 9}.test",
    ]
    seen, answered = set(), set()
    while waiting:
        url = urlsplit(waiting.pop())
        query = dict(parse_qsl(url.query))
        # The 45 countries' hosters and vendors are all alike, and so are the suffixes but one.
        alike = (
            re.match(r"AS650(?!00)|Make(?!0$)", query.get("key", "")) or query.get("domain", "test") != "test"
        )
        if alike or (key := (url.path, *sorted(query.items()))) in seen:
            continue
        seen.add(key)
        for path in {url.path, f"/api{url.path}".replace("/api/api", "/api")}:
            answer = stranger.get(path, **query)
            assert leaks(Report(answer.text).everything) == [], (path, query)
            assert answer.status < 500
            answered |= {path} if answer.status == 200 else set()
            links = (it.attributes["href"] for it in LexborHTMLParser(answer.text).css("a[href^='/']"))
            waiting += [] if "domain" in query else [it for it in links if not it.startswith("/api/")]
    assert answered >= {
        at + it for it in ("/report", "/changes", "/vendor", "/network", "/estimate") for at in ("", "/api")
    }
    assert "[name " in stranger.get("/networks", survey="2026-11").text
    assert stranger.api("/networks", q="newhoster")["rows"] == []
    assert stranger.get("/api/estimate", where="host = 'a'").status == 403
    assert stranger.get("/api/estimate", by="host").status == 400
    assert stranger.get("/api/estimate", only=f"holder={HOLDER}").status == 404


def test_a_public_look_up_shows_no_other_name_and_no_opt_out(stranger, web, registry_root):
    for path in ("/lookup", "/api/lookup"):
        found = stranger.post(path, name="stranger.test").text
        assert (leaks(found), "stranger.test" in found) == ([], True)
        answers = {stranger.post(path, name=it).text.replace(it, "") for it in (OPTED_OUT, "nowhere.test")}
        assert len(answers) == 1
    assert stranger.post("/api/add", name=OPTED_OUT).status == 200
    assert OPTED_OUT not in (registry_root / "added.txt").read_text()
    assert OPTED_OUT not in {request.host for request in web.log.requests}


def test_a_name_that_opted_out_after_its_visit_is_neither_fetched_nor_shown(
    analyst, web, registry_root, tmp_path
):
    assert analyst.post("/api/lookup", name=f"www.{OPTED_OUT}").json["facts"]["outcome"] == "excluded"
    assert analyst.post("/api/add", name=OPTED_OUT).status == 403
    assert analyst.get(f"/site/{OPTED_OUT}", survey="2026-11").status == 404
    for path in ("/report", "/sites", "/api/address/127.1.0.1", "/vendors", f"/site/{SHOPS[2]}"):
        assert OPTED_OUT not in analyst.get(path, survey="2026-11").text
    assert SHOPS[0] in analyst.hosts(survey="2026-11", q="shop")
    webcensus.write_report(registry_root / "2026-12", tmp_path / "report.html", list_sites=True)
    assert OPTED_OUT not in Report((tmp_path / "report.html").read_text()).everything


def test_a_registry_s_report(registry_root, tmp_path):
    (tmp_path / "logo.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg"/>')
    (config := tmp_path / "report.toml").write_text(
        'title = "The <b>.test</b> web"\npublisher = "Test NIC"\nlogo = "logo.svg"\nper-ip-rate = 2\n'
        'sections = ["changes", "trends", "hosting,addresses", "parts"]'
    )
    cli("report", *sorted(registry_root.glob("2026-*")), "--out", tmp_path / "out.html", "--config", config)
    report = Report((tmp_path / "out.html").read_text())
    assert leaks(report.html) == []
    assert (report.texts("h1"), report.texts(".publisher")) == (["The <b>.test</b> web"], ["Test NIC"])
    assert report.tree.css_first(".publisher img").attributes["src"].startswith("data:image/svg+xml;base64,")
    assert [it.id for it in report.tree.css("section")] == [
        "changes",
        "trends",
        "hosting",
        "sharing",
        "parts",
        "more-trends",
    ]
    assert "nginx lost the most sites, 45" in report.texts("#news")[0]
    assert {row["holder"]: row["names"] for row in report.rows("kept-1-holder")}["others"] == "2.0"
    assert "fewer than 10 unrelated domains" in report.html
    assert {row["band"]: row["addresses"] for row in report.rows("addresses-by-names")} == {
        "1": "47",
        "10-99": "1",
    }
    assert {"trend-use.csv", "hosters-by-system.csv", "addresses-by-active-sites.csv"} <= report.files.keys()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_an_export_has_the_weights_and_nothing_that_names_a_site(registry_root, tmp_path, suffix):
    webcensus.export(registry_root / "2026-12", out := tmp_path / f"rows.{suffix}")
    rows = (
        pq.read_table(out).to_pylist()
        if suffix == "parquet"
        else list(csv.DictReader(out.read_text().splitlines()))
    )
    text = json.dumps(rows, default=str, ensure_ascii=False)
    assert (leaks(text), re.findall(r"127\.\d|Bakery|https?://[a-z]", text)) == ([], [])
    sites = webcensus.open_survey(registry_root / "2026-12").summary()["sites"]["estimate"]
    assert sum(float(it["weight"]) for it in rows if str(it["site"]).lower() == "true") == sites
    assert (len(rows), len({it["address_id"] for it in rows if it["address_id"]})) == (len(LISTED), 48)


@pytest.mark.parametrize(
    ("lines", "trust", "statuses"),
    [(PROXY_LINE, True, [200, 429, 200]), ("", True, [200, 429, 429]), (PROXY_LINE, False, [200, 429, 429])],
)
def test_behind_real_nginx_each_visitor_has_one_limit(tmp_path, web, caplog, lines, trust, statuses):
    if not find_program("nginx"):
        pytest.skip("nginx is not installed")

    def add(source, **headers):
        connection = HTTPConnection("127.0.0.1", port, source_address=(source, 0))
        connection.request("POST", "/api/add", '{"name": "a.test"}', headers)
        return connection.getresponse().status

    port, forged = free_port(["127.0.0.1"]), {"X-Forwarded-For": "192.0.2.7"}
    chosen = settings(tmp_path, web, public=True, lookups=1, trust_proxy=trust)
    with serving(chosen) as url, nginx_proxy(port, url, lines):
        assert [add("127.5.0.1"), add("127.5.0.1", **forged), add("127.5.0.2")] == statuses
    assert (PROXY_LINE in caplog.text) == (not lines)


def test_a_suffix_is_carried_to_an_address_and_a_site_and_shown(tab):
    tab.goto("/networks?domain=example")
    tab.click("tbody a:has-text('Hosting')")
    tab.click("a:text-is('127.1.0.1')")
    expect(tab.locator(".lead")).to_contain_text("1 name under .example")
    tab.click("a:text-is('other.example')")
    expect(tab.locator("#narrowed")).to_contain_text(".example")
    tab.click("nav >> text=Surveys")
    expect(tab.locator("tbody td").first).to_have_text("46")
    tab.click("#narrowed a")
    expect(tab.locator("tbody td").first).to_have_text(str(len(LISTED)))


def test_names_are_shown_and_found_in_their_own_script(tab):
    for text, name in ((".рф", "пример.рф"), ("MÜLLER", "müller.test")):
        tab.goto("/sites")
        tab.fill("[name=q]", text)
        tab.keyboard.press("Enter")
        expect(tab.locator("tbody th a")).to_have_text([name])
    tab.click("tbody th a")
    expect(tab.locator("h1")).to_have_text("müller.test")
    expect(tab.locator("main")).to_contain_text(IDN)


def test_a_filter_has_every_value_and_agrees_with_the_rows_after_back(tab):
    tab.goto("/sites")
    assert set(tab.locator("[name=country] option").all_inner_texts()) >= {
        label("country", code) for code in COUNTRIES.values()
    }
    assert "(none)" not in tab.locator("body").inner_text()
    tab.select_option("[name=vendor]", label="(gives no name)")
    tab.click("button:text-is('Search')")
    expect(tab.locator(".found")).to_contain_text("3 sites")
    tab.go_back()
    expect(tab.locator(".found")).to_contain_text("63 sites")
    expect(tab.locator("[name=vendor]")).to_have_value("")


@pytest.mark.long
def test_changes_add_up_and_a_hoster_that_left_keeps_its_page(tab, analyst):
    tab.goto("/changes")
    expect(tab.locator("#by-vendor tbody th").last).to_contain_text("others")
    for link in set(
        tab.locator("main a:not([download])").evaluate_all("all => all.map(a => a.getAttribute('href'))")
    ):
        assert "Make" in link or "AS650" in link or analyst.send("GET", link).status == 200, link
    tab.goto("/network?key=AS64513+Leaving+Ltd")
    expect(tab.locator(".notice")).to_contain_text("no site in this survey")


def test_a_logo_has_paper_in_the_dark_and_a_printed_table_its_title(browser, registry_root, tmp_path):
    (logo := tmp_path / "logo.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg"/>')
    table = {"title": "Makers", "by": "vendor"}
    options = {"logo": logo, "table": table, "sections": "use", "smallest_group": 1}
    webcensus.write_report(registry_root / "2026-12", tmp_path / "report.html", **options)
    with browser.new_page(color_scheme="dark") as page:
        page.set_content((tmp_path / "report.html").read_text())
        expect(page.locator(".publisher img")).to_have_css("background-color", "rgb(253, 252, 250)")
        expect(page.locator("#own-1-makers thead [data-title]")).to_be_hidden()
        page.emulate_media(media="print")
        expect(page.locator("#domains")).to_have_css("break-inside", "avoid")
        expect(page.locator("#own-1-makers thead [data-title='Sites by server software']")).to_be_visible()


def test_a_site_that_has_left_the_list_says_so(registry_root, web, tmp_path):
    shutil.copytree(registry_root / "2026-11", tmp_path / "2026-11")
    changed(registry_root / "2026-12", tmp_path, "2026-10-01")
    with serving(settings(tmp_path, web)) as url:
        visitor = Visitor(url)
        for survey in ({}, {"survey": "2026-10-01"}):
            [notice] = Report(visitor.get(f"/site/{ONLY_LATER}", **survey).text).texts("#left")
            assert notice.startswith("This name has left the list. The survey of 1 October 2026 was the last")
        assert Report(visitor.get("/site/shop1.test").text).texts("#left") == []


def test_a_bad_suffix_or_name_can_be_mended_on_the_page(tab):
    tab.goto("/sites?q=shop&domain=te+st")
    tab.fill("[name=domain]", "test")
    tab.keyboard.press("Enter")
    expect(tab.locator(".found")).to_contain_text("12 sites")
    tab.goto("/lookup")
    for name, said in (("windows test", "takes a host name"), ("windows.test", "on Windows by its banner")):
        tab.fill("[name=name]", name)
        tab.keyboard.press("Enter")
        expect(tab.locator(".lead")).to_contain_text(said)
    expect(tab.locator("main")).to_contain_text("the stack says Linux, and the banner Windows")


def test_a_repeated_look_up_dials_again(tab, web):
    def look_up():
        tab.goto("/lookup?name=moving.test")
        tab.click("button:text-is('Look up')")
        return tab.locator("dt:text-is('Outcome') + dd")

    ban = web.impose(Ban(["127.1.0.2"], Port.SILENT))
    expect(look_up()).to_contain_text("connect timeout")
    web.lift(ban)
    expect(look_up()).to_contain_text("ok")


def test_a_damaged_newest_month_is_named_and_its_list_still_withheld(browser, registry_root, web, tmp_path):
    root = shutil.copytree(registry_root, tmp_path / "root")
    (root / "2026-12" / "hosts.parquet").write_bytes(b"damaged")
    with serving(settings(root, web, public=True)) as url, browser.new_page() as page:
        page.goto(f"{url}/networks")
        expect(page.locator("#damaged")).to_contain_text("2026-12")
        assert leaks(page.content()) == []


def test_a_table_of_two_columns_with_a_filter_a_chart_and_its_csv(tab, registry_root):
    tab.goto("/estimate")
    for name, value in {"by": "holder", "then": "country", "only": "suffix=test", "count": "names"}.items():
        tab.select_option(f"[name={name}]", value)
    tab.click("button:text-is('Show')")
    expect(tab.locator("#estimate figcaption")).to_contain_text("Names by holder and country")
    expect(tab.locator(".chart svg")).to_contain_text("Acme · Netherlands")
    assert tab.evaluate(
        "[...document.querySelectorAll('html, .scroll')].every(it => it.scrollWidth <= it.clientWidth)"
    )
    with tab.expect_download() as download:
        tab.click("a[download]")
    rows = list(csv.reader(download.value.path().read_text().splitlines()))[1:]
    survey = webcensus.open_survey(registry_root / "2026-12")
    wanted = survey.estimate(["holder", "country"], where="suffix = 'test'", count="names").to_pylist()
    assert [[*it[:2], *map(float, it[2:5])] for it in rows] == [
        [it["holder"], it["country"] or "unknown", it["estimate"], it["low"], it["high"]] for it in wanted
    ]
