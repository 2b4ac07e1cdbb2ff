"""The terminal, the report and the explorer show the same figures alike, whatever columns they come in."""

import json
import shutil
from pathlib import Path

import pytest

import webcensus
from tests.report.pages import Report
from tests.report.test_figures import cells, printed, shown
from webcensus.facts.category.rulebook import COLUMNS
from webcensus.present.report.data import gather
from webcensus.present.report.options import USUAL
from webcensus.present.report.publish import render_report, write_own_report
from webcensus.present.sections import changes
from webcensus.store.folder import REPORT_OPTIONS, Folder
from webcensus.web.figures import Figures

HEADING = "IPv6 <b>reach"


@pytest.fixture
def comparison(root):
    found = webcensus.compare(root / "2026-01", root / "2026-02")
    [row] = (it for it in found["by"]["vendor"] if it["key"] == "Apache")
    row.update(new=12, change=4.8, low=0.4, high=9.2, news=True)
    return found


@pytest.fixture
def outputs(owner, monkeypatch):
    def show(found):
        monkeypatch.setattr(Figures, "changes", lambda *_: found)
        return cells(printed(changes.comparison(found), 120)), Report(owner.get("/changes").text)

    return show


def test_a_change_has_one_interval(comparison, outputs):
    terminal, explorer = outputs(comparison)
    assert ["Apache", "12", "+5*", "+1 to +10"] in [row[:4] for row in terminal]
    assert explorer.texts("#by-vendor .gain .bounds") == ["+1 to +10"]


def test_a_count_has_one_interval(root, owner, monkeypatch):
    survey = webcensus.open_survey(root / "2026-01")
    summary = survey.summary()
    summary["active_sites"].update(estimate=4.8, low=1.9, high=9.2, ci_low=3.9, ci_high=8.9)
    monkeypatch.setattr(Figures, "counts", lambda *_: summary)
    assert ["Active sites", "5", "1 to 10"] in [row[:3] for row in cells(shown(summary))]
    report = Report(
        render_report(gather([Folder.open(survey.path)], None, None, USUAL, summary=summary), USUAL)[0]
    )
    assert "full bounds 1 to 10" in report.texts(".figures .within")
    assert "1–10" in report.texts("#steps .bounds")
    assert "3–9" in Report(owner.get("/surveys").text).texts(".cards .bounds")


def test_a_further_column_of_a_comparison_is_shown_and_an_empty_one_is_not(comparison, outputs):
    [row] = (it for it in comparison["by"]["vendor"] if it["key"] == "Apache")
    comparison["by"] |= {"ipv6": [row | {"key": "true"}], "vendor": []}
    comparison["headings"] = {"ipv6": HEADING}
    comparison["swings"] = [
        {"table": table, "key": key, "change": 4.8, "networks": []}
        for table, key in (("ipv6", "true"), ("vendor", "Apache"))
    ]
    terminal, explorer = outputs(comparison)
    keys = {row[0] for row in terminal}
    assert {HEADING, "true", f"Sites with {HEADING} rose by 5."} <= keys
    assert "By vendor" not in keys
    assert explorer.texts("#by-ipv6 figcaption span, #by-vendor") == [f"By {HEADING}"]
    assert explorer.texts("#swings li") == [f"Sites with {HEADING} rose by 5."]


def test_a_fact_has_a_trend_which_is_broken_where_its_rules_changed(root, tmp_path):
    def analysed(month, version):
        @webcensus.fact(needs="dns", label=HEADING, version="1")
        def reach(site) -> bool:
            return True

        @webcensus.fact(needs="dns", version=version)
        def only_now(site) -> bool:
            return True

        return webcensus.analyse(
            shutil.copytree(root / month, tmp_path / month), facts=[reach, only_now], report=False
        )

    old, new = analysed("2026-01", "1"), analysed("2026-02", "2")
    assert {HEADING, "Only now", "true"} <= {row[0] for row in cells(shown(new.summary()))}
    report = Report.of(old, new)
    assert report.texts("#facts figcaption span")[-2:] == [f"Sites by {it}" for it in (HEADING, "only now")]
    assert [(row["reach"], row["sites_percent"]) for row in report.rows("fact-reach")] == [("true", "100.0")]
    assert [row["true_percent"] for row in report.rows("trend-fact-reach")] == ["100.0", "100.0"]
    assert [row["broken"] for row in report.rows("trend-fact-reach")] == ["", ""]
    assert [row["broken"] for row in report.rows("trend-fact-only_now")] == ["", "rules changed"]
    assert "The trend is broken" in report.texts("#trend-fact-only_now .note")[0]


def test_no_line_crosses_a_change_in_the_rules_of_categories(root, tmp_path):
    old, new = (webcensus.open_survey(root / month) for month in ("2026-01", "2026-02"))
    template = new.query("SELECT min(template) FROM hosts")[0][0]
    (tmp_path / "rules").mkdir()
    (tmp_path / "rules/templates.tsv").write_text("\t".join(COLUMNS) + f"\n{template}\tparked\t\n")
    ruled = webcensus.analyse(
        shutil.copytree(new.path, tmp_path / "new"), rules=tmp_path / "rules", report=False
    )

    def stretches(report):
        return [len(chart.css(".band")) for chart in report.tree.css("#trends .chart")]

    (counts, uses, vendors), broken = stretches(Report.of(old, new)), Report.of(old, ruled)
    assert stretches(broken) == [counts + 1, 2 * uses, vendors]
    for table, mark in (("trend", "rules changed"), ("trend-use", "rules changed"), ("trend-vendor", "")):
        assert broken.rows(table)[-1]["broken"] == mark


def test_no_csv_of_changes_or_trends_is_cut_to_what_the_page_shows(registry_root):
    report = Report.of(*map(webcensus.open_survey, registry_root.glob("2026-*")), list_sites=True)
    for table in ("by-vendor", "switched-vendor"):
        assert len(report.rows(table)) >= 45 > len(report.tree.css(f"#{table} tbody tr"))
    last = report.rows("trend-vendor")[-1]
    assert len(report.rows("vendor")) > 45 > len(report.tree.css("#trend-vendor thead th"))
    for row in report.rows("vendor"):
        for end in ("", "_low", "_high", "_ci_low", "_ci_high"):
            assert last[f"{row['vendor']}_percent{end}"] == row[f"sites_percent{end}"]


def test_a_folder_remembers_options_that_are_set_back_to_their_defaults(root, tmp_path):
    folder = Folder.open(shutil.copytree(root / "2026-01", tmp_path / "survey"))
    for smallest in (1, USUAL.smallest_group):
        write_own_report(folder, {"smallest_group": smallest})
        assert json.loads((folder.path / REPORT_OPTIONS).read_text())["smallest_group"] == smallest


@pytest.mark.parametrize("text", ["{", "[]", '{"sections": 5}', '{"smallest_group": "ten"}'])
def test_damaged_options_of_a_report_are_named(root, tmp_path, text):
    folder = Folder.open(shutil.copytree(root / "2026-01", tmp_path / "survey"))
    (folder.path / REPORT_OPTIONS).write_text(text)
    with pytest.raises(webcensus.InputError, match=f"{REPORT_OPTIONS} is damaged"):
        write_own_report(folder, {})


def test_a_kept_column_is_not_titled_as_the_fact_of_its_name(tmp_path):
    survey = shutil.copytree(Path(__file__).parents[1] / "release/format-1-kept", tmp_path / "survey")
    report = Report.of(webcensus.open_survey(survey))
    assert report.texts("#kept-1-hsts figcaption span") == ["Sites by hsts"]
