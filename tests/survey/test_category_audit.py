import csv
import shutil
from collections import Counter
from enum import IntEnum

import pytest

import webcensus
from harness.category_audit import figures
from tests.scenarios import Result, cli, run_in, survey_of
from tests.survey.audited_web import audited_web, drop_chances, page, spelt
from webcensus import audit
from webcensus.errors import InputError
from webcensus.estimators.audit import categories as audit_of_categories
from webcensus.facts.category.rulebook import COLUMNS
from webcensus.lab import Lab, World
from webcensus.store.folder import Folder

WORLD, TRUTH = audited_web()
CATEGORY = "category"


@pytest.fixture(scope="module")
def surveyed(tmp_path_factory):
    return survey_of(WORLD, tmp_path_factory.mktemp("audited"), TRUTH, report=True).survey.path


@pytest.fixture
def survey(surveyed, tmp_path):
    return shutil.copytree(surveyed, tmp_path / "copy")


def handed_out(survey, **options):
    audit(survey, of=CATEGORY, **options)
    return list(csv.DictReader((survey / "audit-category.csv").read_text("utf-8-sig").splitlines()))


def sheet_of(survey, labels):
    sheet = survey.parent / "labels.csv"
    sheet.write_text(
        "Checked\n\nCategory;HOST\n" + "".join(f"{word.title()};{host}\n" for host, word in labels.items())
    )
    return sheet


def give(survey, labels):
    audit(survey, sheet_of(survey, labels), of=CATEGORY)
    return webcensus.open_survey(survey).summary()


def sites_by_category(summary):
    return {row["key"]: row["sites"] for row in summary["by"]["category"]}


def test_the_heaviest_templates_come_first_each_once_and_as_text(survey):
    rows = handed_out(survey)
    assert [(row["host"][:3], row["settles"]) for row in rows[:4]] == [
        ("lot", "15"),
        ("gat", "6"),
        ("fir", "3"),
        ("own", ""),
    ]
    assert len(rows) == 43
    assert rows[0]["text"].endswith("Quiet lot Ask the keeper about this <b>plot</b>.")
    assert "allow for its mistakes" in (survey / "report.html").read_text()


@pytest.mark.long
def test_a_template_s_label_settles_its_names_here_and_in_the_next_run(survey, tmp_path):
    rows = handed_out(survey)
    give(survey, {rows[0]["host"]: "default"})
    sheet = sheet_of(survey, {row["host"]: TRUTH[row["host"]] for row in rows[:3]})
    printed = cli("audit", survey, sheet, "--of", "Category").stdout
    summary = webcensus.open_survey(survey).summary()
    assert f"replace other labels for {rows[0]['host']} (was default)" in " ".join(printed.split())
    assert (summary["category_audit"]["audited"], summary["category_audit"]["settled_sites"]) == (False, 24)
    assert (summary["content_sites"]["estimate"], summary["could_not_tell_by_reason"]) == (
        43,
        {"bot_wall": 6},
    )
    with Lab(WORLD) as lab:
        later = run_in(lab, tmp_path, TRUTH, rules=[survey / "audit-rules"])
    now = Result(webcensus.open_survey(survey), None)
    for host in TRUTH:
        columns = ("category", "evidence", "outcome", "could_not_tell", "structure", "content_families")
        assert later.facts(host, *columns) == now.facts(host, *columns), host
    assert [row["settles"] for row in handed_out(later.survey.path)] == [""] * 40


@pytest.mark.parametrize("truth", ["content", pytest.param("parked", marks=pytest.mark.long)])
def test_a_template_labelled_blocked_can_be_corrected_after_analyse(survey, tmp_path, truth):
    give(survey, {"gatekkk.test": "blocked"})
    plain = shutil.copytree(survey, tmp_path / "plain")
    webcensus.analyse(survey, rules=[survey / "audit-rules"], workers=1, report=False)
    later = shutil.copytree(survey, tmp_path / "later")  # as a run with those rules
    folder = Folder.open(later)
    folder.disown("category_labels.parquet")
    folder.file("category_labels").unlink()
    folder.save()
    compared = webcensus.compare(survey, later)
    assert (compared["second_look"], compared["warnings"]) == (None, [])
    assert [(row["settles"], row["category"]) for row in handed_out(survey)][1] == ("6", "blocked")
    corrected, wanted = (give(each, {"gatekkk.test": truth}) for each in (survey, plain))
    for figure in ("sites", "active_sites", "content_sites", "could_not_tell_by_reason"):
        assert corrected[figure] == wanted[figure]
    select = "SELECT * EXCLUDE (structure, content, _stratum) FROM hosts ORDER BY host"
    assert (
        webcensus.open_survey(survey).query(select).to_pylist()
        == webcensus.open_survey(plain).query(select).to_pylist()
    )


def test_labels_for_all_give_the_truth_in_every_table(survey):
    summary = give(survey, {row["host"]: TRUTH[row["host"]] for row in handed_out(survey)})
    truth = Counter(TRUTH.values())
    assert {key: sites["estimate"] for key, sites in sites_by_category(summary).items()} == truth
    assert [summary["content_sites"][end] for end in ("low", "estimate", "high")] == [38, 38, 44]
    report = (survey / "report.html").read_text()
    assert f"{38 / 64:.1%} show content of their own" in report
    assert "corrects every table" in report


def test_a_wall_that_only_the_sample_shows_is_no_active_site(survey):
    labels = {row["host"]: TRUTH[row["host"]] for row in handed_out(survey)}
    alone = "SELECT min(host) AS host FROM hosts WHERE starts_with(host, 'own') AND structure_families = 1"
    [host] = webcensus.open_survey(survey).query(alone)["host"].to_pylist()
    before, after = (give(survey, labels | {host: label})["active_sites"] for label in ("content", "blocked"))
    assert (after["estimate"], after["high"]) == (before["estimate"] - 1, before["high"])


def test_a_sample_gives_bounds_and_a_skipped_template_widens_them(survey):
    rows = handed_out(survey, labels=32)
    labels = {row["host"]: TRUTH[row["host"]].replace("blocked", "default") for row in rows}
    content = sites_by_category(give(survey, labels))["content"]
    assert content["low"] <= 38 <= content["high"]
    assert content["low"] < content["estimate"] < content["high"]
    doubtful = sites_by_category(give(survey, {rows[0]["host"]: "skip"}))["content"]
    assert [doubtful["low"], doubtful["high"]] == pytest.approx([content["low"], content["high"] + 15])


@pytest.mark.parametrize("has_chances", [True, False])  # as 0.2.0 left it, it has none
@pytest.mark.long
def test_a_finished_audit_outlives_rules_that_move_its_pages_and_can_still_grow(
    survey, tmp_path, has_chances
):
    def chances():
        return webcensus.open_survey(survey).query("FROM audit_chances").to_pylist()

    def label_all(**numbers):
        sheet = audit(survey, out=tmp_path / f"{numbers['labels']}.csv", of=CATEGORY, **numbers).sheet
        hosts = [row["host"] for row in csv.DictReader(sheet.read_text("utf-8-sig").splitlines())]
        return hosts, give(survey, {host: TRUTH[host] for host in hosts})

    first, before = label_all(labels=20, templates=2)
    stored = chances()
    assert (len(stored), before["category_audit"]["audited"]) == (22, True)
    if not has_chances:
        drop_chances(survey)
    # Every other page of its own becomes parked, and so does the heaviest template.
    moved = "SELECT DISTINCT template FROM hosts WHERE regexp_matches(host, '^(own..[kmoqs]|lot)')"
    templates = webcensus.open_survey(survey).query(moved)["template"].to_pylist()
    (tmp_path / "rules").mkdir()
    rules = "".join(f"{template}\tparked\t\n" for template in templates)
    (tmp_path / "rules" / "templates.tsv").write_text("\t".join(COLUMNS) + "\n" + rules)
    after = webcensus.analyse(survey, rules=tmp_path / "rules", report=False).summary()
    assert after["category_audit"]["uncorrected_content_sites"]["estimate"] == 20
    for key in ("audited", "templates", "sample"):
        assert after["category_audit"][key] == before["category_audit"][key]
    assert chances() == stored
    hosts, grown = label_all(labels=100)
    assert (len(hosts), grown["category_audit"]["audited"]) == (25, True)
    assert set(hosts) - set(first)
    assert grown["content_sites"]["estimate"] == 23


def test_a_finished_audit_keeps_its_figures_under_other_tiers(survey, monkeypatch):
    before = give(
        survey, {row["host"]: TRUTH[row["host"]] for row in handed_out(survey, labels=20, templates=1)}
    )
    tiers = IntEnum("Other", {"PLACEHOLDER": 30, "CONTENT": 5, "SHARED_CONTENT": 1})
    monkeypatch.setattr(audit_of_categories, "CategoryTier", tiers)
    assert (before["category_audit"]["audited"], webcensus.open_survey(survey).summary()) == (True, before)


def test_the_redirects_that_labels_find_are_in_the_table_of_destinations(survey):
    rows = handed_out(survey, labels=20, templates=1)
    summary = give(survey, {row["host"]: "content" if n % 3 else "redirect" for n, row in enumerate(rows)})
    [destination] = summary["by"]["redirect"]
    assert destination["key"] == "not_followed"
    assert destination["sites"]["estimate"] == sites_by_category(summary)["redirect"]["estimate"] > 15


def test_a_sample_that_is_mostly_skipped_corrects_nothing(survey):
    rows = handed_out(survey, templates=0)
    summary = give(survey, {row["host"]: "skip" if n % 3 else "parked" for n, row in enumerate(rows)})
    assert (summary["category_audit"]["audited"], summary["content_sites"]["estimate"]) == (False, 61)
    assert "no fair sample" in summary["warnings"][0]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("lotkkk.test,spam", "line 2: the label 'spam' is unclear"),
        ("x.test,parked", "line 2: 'x.test' is no site"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_stored(survey, tmp_path, row, message):
    (tmp_path / "a.csv").write_text(f"host,category\n{row}\ngatekkk.test,blocked\n")
    with pytest.raises(InputError, match=message):
        audit(survey, tmp_path / "a.csv", of=CATEGORY)
    assert webcensus.open_survey(survey).summary()["category_audit"] is None


@pytest.mark.parametrize(
    "columns", [("host", "category", "settles"), pytest.param(("host", "category"), marks=pytest.mark.long)]
)
def test_every_row_comes_back_after_the_sample_has_moved(survey, tmp_path, monkeypatch, caplog, columns):
    (survey / "report.html").unlink()  # which each step would write again
    rows = handed_out(survey, labels=20, templates=2)
    sheet = tmp_path / "filled.csv"
    with sheet.open("w") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(row | {"category": TRUTH[row["host"]]} for row in rows)
    # As after a census: another site stands for each template, and the sample is another.
    heavy = audit_of_categories._heavy_templates
    last = {name[:3]: name for name in TRUTH}
    monkeypatch.setattr(
        audit_of_categories,
        "_heavy_templates",
        lambda *given: [asked._replace(host=last[asked.host[:3]]) for asked in heavy(*given)],
    )
    webcensus.forget(survey, [rows[-1]["host"]])
    done = audit(survey, sheet, of=CATEGORY, labels=3)
    assert (done.stored, "forgotten names, which are left out: line 23" in caplog.text) == (21, True)
    state = webcensus.open_survey(survey).summary()["category_audit"]
    assert (state["settled_sites"], state["templates"]["labelled"], state["audited"]) == (21, 2, True)
    assert rows[-1]["host"] not in caplog.text


def test_a_sampled_site_s_label_does_not_become_that_of_its_template(survey, tmp_path, caplog):
    (survey / "report.html").unlink()
    (tmp_path / "a.csv").write_text("host,category,settles\nlotkkm.test,parked,\nfirmkkm.test,content,3\n")
    audit(survey, tmp_path / "a.csv", of=CATEGORY, templates=1)
    labels = webcensus.open_survey(survey).query("SELECT kind, category FROM category_labels").to_pylist()
    assert [tuple(row.values()) for row in labels] == [("host", "parked"), ("template", "content")]
    assert "lacks lotkkm.test." in caplog.text


def test_pages_are_shown_from_a_warc_and_from_an_import(tmp_path):
    names = [name for name in TRUTH if name.startswith("lot")][:3]
    run = survey_of(WORLD, tmp_path, names, warc=True).survey.path
    imported = webcensus.import_archives(
        [run / "responses.warc.gz"], tmp_path / "imported", report=False
    ).path
    for survey in (run, imported):
        assert ["Ask the keeper" in row["text"] for row in handed_out(survey)] == [True]


@pytest.mark.long
def test_a_sheet_of_a_sampled_run_is_taken_after_its_census(tmp_path):
    world = World()
    for n in range(400):
        site = (
            page(f"Lot {spelt(n % 3)}", "Ask the keeper.")
            if n % 2
            else page(f"House {n}", f"We are {spelt(n)}.")
        )
        world.add(f"{'x' * (n % 7)}{spelt(n)}.test", "127.1.0.1", site)
    with Lab(world) as lab:
        survey = run_in(lab, tmp_path, list(world.hosts), scheme="http").survey.path
        rows = handed_out(survey, labels=30)
        run_in(lab, tmp_path, list(world.hosts), scheme="http", method="census")
    summary = give(survey, {row["host"]: "parked" if row["settles"] else "content" for row in rows})
    assert summary["category_audit"]["settled_sites"] == 200
    assert webcensus.open_survey(survey).query("FROM category_labels").num_rows == len(rows) == 33
    later = audit(survey, out=tmp_path / "later.csv", of=CATEGORY)
    left = {
        row["host"]: "content"
        for row in csv.DictReader(later.sheet.read_text("utf-8-sig").splitlines())
        if not row["category"]
    }
    summary = give(survey, left)
    assert (summary["category_audit"]["audited"], summary["content_sites"]["estimate"]) == (True, 200)


@pytest.mark.long
def test_in_simulation_the_audit_brings_the_share_of_content_within_two_points():
    found = figures(runs=20, sites=20_000)
    assert found["runs within 2 points"] >= 90
    assert found["runs whose bounds hold"] >= 90
