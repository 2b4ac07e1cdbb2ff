"""The report, and the other outputs, of two surveys of a small web with hostile text and one crowded address."""

import csv
import io
import json
import re
import shutil
from decimal import Decimal

import pytest

import webcensus
from tests.report.pages import Report
from tests.report.test_figures import printed
from tests.scenarios import FAST, addresses, survey_of
from webcensus.lab import Lab, Page, Port, Response, Site, World, redirect
from webcensus.lab.placeholders import PARKED
from webcensus.present import charts
from webcensus.present.blocks import BarChart, Mark, exactly
from webcensus.present.plain_text import Format, print_rows
from webcensus.present.sections.changes import comparison
from webcensus.present.sections.summary import summary_blocks

MARKUP, FORMULA, ESCAPE = "<b>x</b>&amp;", "=1+cmd|'x'!A0", "[red]a\x1b[2Jb"
NETWORK = f"{MARKUP}[red]a"
COLUMN, KEPT = "<i>registrar", "i_registrar"
CROWD = [f"parked{n}.test" for n in range(160)]


def surveyed(folder, date, *, later):
    world, homes = World(), addresses()
    hostile = [MARKUP, FORMULA, ESCAPE]
    for n, text in enumerate(hostile):
        title = text.replace("&", "&amp;").replace("<", "&lt;")
        page = Response(body=f"<title>{title}</title><h1>Site {n}</h1><p>{f'words {n} ' * 80}")
        world.add(f"odd{n}.test", next(homes), Site(page, server=hostile[(n + later) % 3].replace("/", "")))
    world.add("secret.example", next(homes), Site(Page(5, "Secret " * 80), server="srv-secret.example"))
    world.add("away.test", next(homes), Site(redirect("https://secret.example/")))
    world.add("shy.test", next(homes), Site(robots="User-agent: *\nDisallow: /"))
    world.add("down.test", down := next(homes), Site(server="Caddy"))
    if later:
        world.set_ports(down, http=Port.CLOSED, https=Port.CLOSED)
    crowded = next(homes)
    for n, name in enumerate(CROWD):
        front = Response(body=PARKED.replace("$", name)) if n % 4 else Response(404)
        world.add(name, crowded, Site(front))
    kept = {"odd0.test": MARKUP, "odd1.test": FORMULA, "odd2.test": ESCAPE, "away.test": "secret.example"}
    with (folder / "list.csv").open("w") as file:
        names = [*world.hosts, "gone.test", "www.gone.test"]
        csv.writer(file).writerows([["domain", COLUMN], *([it, kept.get(it, "plain")] for it in names)])
    (folder / "ip2asn.tsv").write_text(f"127.0.0.0\t127.255.255.255\t64512\tNL\t{NETWORK}\n")
    with Lab(world) as lab:
        options = FAST | lab.options | {"workers": 1, "keep": COLUMN, "ip_db": folder / "ip2asn.tsv"}
        return webcensus.run(folder / "list.csv", folder / "survey", date=date, **options)


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return surveyed(tmp_path_factory.mktemp("old"), "2026-11-01", later=False)


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    return surveyed(tmp_path_factory.mktemp("new"), "2026-12-01", later=True)


@pytest.fixture(scope="module")
def report(old, new):
    return Report.of(new, old)


@pytest.fixture(scope="module")
def listing(new):
    return Report.of(new, list_sites=True)


def test_a_run_ends_with_a_report_of_its_own_figures_that_needs_no_network(new):
    written, summary = Report((new.path / "report.html").read_text()), new.summary()
    figures = [summary[it]["estimate"] for it in ("sites", "domains", "active_sites", "content_sites")]
    assert written.texts(".figures .value") == [f"{it:,.0f}" for it in (summary["names"], *figures)]
    assert written.tree.css("script, [src], #trends") == []
    assert {it.attributes["href"][:5] for it in written.tree.css("[href]")} == {"data:", "#meth"}
    assert len(written.files) == len(written.tree.css("table"))


def test_it_opens_with_shares_that_add_up_and_speaks_in_names(report):
    shares = re.findall(r"<?[\d.]+%", report.texts(".lead")[0])
    assert sum(Decimal(share[:-1]) for share in shares if share != "<1%") == 100
    assert report.texts(".masthead svg .figure") == shares
    [page] = report.texts("body")
    assert page.index("An estimate has a range") < page.index("full bounds")
    assert "Netherlands" in report.texts("#country th")
    assert re.findall(r"AS\d+|Network|[Vv]endor|classifier|High content", page) == []


def test_the_domain_table_adds_up_to_the_whole_list(report):
    rows = report.rows("domains")
    for level in ("class", "category", "total"):
        chosen = [row for row in rows if row["level"] == level]
        assert sum(int(row["domains"]) for row in chosen) == len(CROWD) + 8
        assert sum(float(row["percent"]) for row in chosen) == pytest.approx(100)
    by_use = {row["use"]: row for row in rows}
    counts = {
        use: int(by_use[use]["domains"]) for use in ("No address", "No web server", "Redirects", "Blocked")
    }
    assert set(counts.values()) == {1}
    assert float(by_use["No address"]["domains_low"]) == 1
    for use, true in (("Parked or for sale", 120), ("Error page", 40)):
        assert float(by_use[use]["domains_low"]) < true < float(by_use[use]["domains_high"])


def test_no_site_is_named_unless_asked(report, listing, new):
    names = new.query("SELECT host FROM hosts")["host"].to_pylist()
    assert [name for name in names if name in report.everything] == []
    assert "[name 1]" in " ".join(report.texts("#vendor th"))
    assert {"secret.example", "odd0.test"} <= {row["host"] for row in listing.rows("sites")}


def test_hostile_text_stays_text_in_the_page_and_its_charts(report, listing):
    for each in (report, listing):
        assert each.tree.css("b, table i, figcaption i") == []
        assert "\x1b" not in each.everything
    assert {MARKUP, FORMULA, r"[red]a\x1b[2Jb"} <= set(listing.texts("#sites td"))
    assert {MARKUP, FORMULA, r"[red]a\x1b[2Jb", KEPT} <= set(report.texts("#parts th"))
    assert NETWORK in report.texts("#hosting svg text")
    for selector in ("#software svg text", "#trends svg text", "#vendor th"):
        assert any("<b>x" in text for text in report.texts(selector)), selector


def test_no_cell_of_a_csv_is_a_formula(new, listing, tmp_path):
    webcensus.write_report(
        new.path, tmp_path / "report.html", list_sites=True, csv=tmp_path / "csv", smallest_group=1
    )
    assert {path.name: path.read_text() for path in (tmp_path / "csv").iterdir()} == listing.files
    found = {cell for text in listing.files.values() for row in csv.reader(io.StringIO(text)) for cell in row}
    assert f"'{FORMULA}" in found
    assert [cell for cell in found if cell.startswith(("=", "+", "-", "@"))] == []


def test_hostile_text_stays_text_in_the_terminal(old, new):
    table = io.StringIO()
    with new.query_batches("SELECT title FROM hosts") as batches:
        print_rows(batches, Format.TABLE, table)
    for text in (
        table.getvalue(),
        printed(summary_blocks(new.summary(by=KEPT), [KEPT]), 120),
        printed(comparison(webcensus.compare(old.path, new.path)), 120),
    ):
        assert "\x1b" not in text
        assert "<b>x" in text
        assert "[red]a" in text


@pytest.mark.long
def test_a_site_that_is_unreachable_in_one_month_is_no_switch(old, new):
    for first, second, moved in ((old, new, "gone"), (new, old, "new")):
        found = webcensus.compare(first.path, second.path)
        assert (found["turnover"][moved], found["turnover"]["switched"]) == (1, 3)
        assert "Caddy" not in json.dumps(found["switches"])


def test_trends_are_in_order_of_date_and_flag_an_upgrade_alone(report, old, new, tmp_path):
    sites = [round(each.summary()["sites"]["estimate"], 2) for each in (old, new)]
    trend = [(row["date"], float(row["sites"])) for row in report.rows("trend")]
    assert trend == list(zip(("2026-11-01", "2026-12-01"), sites, strict=True))
    assert report.tree.css("#trends .notice, #trends .break") == []
    (tmp_path / "servers.tsv").write_text("acme\tAcme\tAcme\tserver")
    upgraded = webcensus.analyse(shutil.copytree(old.path, tmp_path / "old"), rules=tmp_path, report=False)
    flagged = Report.of(upgraded, new)
    assert flagged.rows("trend")[1]["changed_method"] == "the fact software, the fact system"
    assert len(flagged.tree.css("#trends .break")) == len(flagged.tree.css("#trends svg")) > 0


def test_a_suffix_narrows_it_even_to_nothing(old, new):
    assert Report.of(new, domain=".Example").texts(".figures .value") == ["1"] * 5
    nothing = Report.of(old, new, domain="nowhere.test")
    assert nothing.texts(".lead") == ["The survey has no names under nowhere.test."]
    dead = Report.of(new, domain="gone.test")
    assert dead.texts(".lead") == [
        "Of the 1 registered domain in the list, 100.0% show an error or have no site."
    ]
    assert dead.tree.css("#software") == []


def test_a_list_without_a_site_has_a_report(tmp_path):
    (tmp_path / "names.txt").write_text("gone.test\n")
    world = World()
    world.add("unlisted.test", "127.1.0.1")
    with Lab(world) as lab:
        survey = webcensus.run(
            tmp_path / "names.txt", tmp_path / "out", **FAST | lab.options | {"workers": 1}
        )
    rows = Report((survey.path / "report.html").read_text()).rows("domains")
    assert [row["use"] for row in rows if row["domains"] == "1"] == ["Errors", "No address", "All domains"]


def test_a_real_archive_without_front_pages_gets_bounds_alone_and_a_warning(data, tmp_path):
    survey = webcensus.import_archives(data / "warc" / "cc-2025-51-robotstxt.warc.gz", tmp_path, workers=1)
    found = Report((tmp_path / "report.html").read_text())
    assert found.texts(".figures .value") == ["912", "911", "809", "1"]
    assert {row["active_sites"] for row in found.rows("vendor")} == {""}
    [warning] = found.texts(".masthead .notice")
    assert "99.9% of the hosts" in warning
    assert "--retry" not in warning
    public = {row["suffix"] for row in found.rows("suffix")}
    names = set(survey.query("SELECT unnest([host, domain]) FROM hosts")[0].to_pylist()) - public
    assert [name for name in names if name in found.everything] == []


def test_bad_input_is_refused_and_loses_nothing(new, tmp_path):
    damaged = shutil.copytree(new.path, tmp_path / "damaged")
    (damaged / "hosts.parquet").write_bytes(b"torn")
    for survey, out, options, cause in (
        (new.path, new.path / "survey.json", {}, "a file of the survey"),
        (new.path, tmp_path / "x.html", {"domain": "a b"}, "takes a suffix"),
        ([], tmp_path / "x.html", {}, "needs a survey"),
        (damaged, tmp_path / "x.html", {}, "hosts.parquet is damaged"),
        (new.path, tmp_path, {}, "cannot write"),
    ):
        with pytest.raises(webcensus.InputError, match=cause):
            webcensus.write_report(survey, out, **options)
    with pytest.raises(webcensus.InputError, match=r"hosts\.parquet is damaged"):
        webcensus.compare(new.path, damaged)
    assert new.summary()["complete"]


def test_a_whisker_spans_the_bounds_on_the_bars_scale():
    figure = {"estimate": 200, "low": 100, "high": 400}
    rows = [("doubtful", [Mark(figure, "200")]), ("exact", [Mark(exactly(400), "400")])]
    tree = Report(charts.svg(BarChart("", rows))).tree
    half, whole = (float(it.attributes["width"]) for it in tree.css(".series rect"))
    [whisker] = (it.attributes["d"] for it in tree.css(".whisker"))
    ends = [float(whisker[1:].split()[0]), float(whisker.partition("H")[2].partition("m")[0])]
    assert [half, *ends] == pytest.approx([whole / 2, whole / 4, whole], abs=0.2)


def test_the_share_of_a_class_is_not_the_sum_of_its_rounded_rows(tmp_path):
    """151 of 1,269 domains are 11.9%. Rounded so that all rows add up to 100%, these two would give 11.8%."""
    world, homes = World(), addresses()
    fronts = [Response(body=PARKED)] * 7 + [Response(body="")] * 144 + [Response(404)] * 2
    for n, front in enumerate([*fronts, Page(1, "Bakery"), Page(2, "Brewery")]):
        world.add(f"site{n}.test", next(homes), Site(front))
    names = [*world.hosts, *(f"gone{n}.test" for n in range(1114))]
    survey = survey_of(world, tmp_path, names).survey
    [low] = (
        row
        for row in survey.estimate("use", count="registrations").to_pylist()
        if row["use"] == "Low content"
    )
    assert (low["estimate"], f"{low['share']:.1%}") == (151, "11.9%")
    report = Report.of(survey)
    assert report.texts("#domains .group")[1].endswith("11.9%")
    assert "11.9% show a placeholder" in report.texts(".lead")[0]
    assert "11.9%" in report.texts(".masthead svg text")
    assert [row["percent"] for row in report.rows("domains") if row["use"] == "Low content"] == ["11.899"]
