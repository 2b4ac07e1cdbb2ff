"""A question of one's own: its definition, its sheet, and the chances of its sample."""

import csv
import shutil
from pathlib import Path

import pytest

import webcensus
from tests.scenarios import cli
from webcensus.audits.descriptions import open_audit
from webcensus.audits.sheet import Label
from webcensus.audits.workflow import keep
from webcensus.errors import InputError
from webcensus.estimators.audit.questions import read_question
from webcensus.store.folder import Folder
from webcensus.store.stale import is_stale

FULL = Path(__file__).parents[1] / "release" / "format-2-full"
CHOICES = ["Shop", "=1+1", 'it\'s <b>"odd"</b>; [red]', "none", "Новости"]


@pytest.fixture
def survey(tmp_path):
    return shutil.copytree(FULL, tmp_path / "survey")


def handed_out(survey, of="sector", **options):
    (survey / f"audit-{of}.csv").unlink(missing_ok=True)
    sheet = webcensus.audit(survey, of=of, **options).sheet
    return list(csv.DictReader(sheet.read_text("utf-8-sig").splitlines()))


def hosts_of(rows):
    return [row["host"] for row in rows]


def give(survey, answers, of="sector"):
    with (sheet := survey.parent / "answers.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("host", of), *answers.items()])
    return webcensus.audit(survey, sheet, of=of)


def selected(survey, select):
    return set(webcensus.open_survey(survey).query(select)["host"].to_pylist())


def question(survey, name="sector"):
    return read_question(Folder.open(survey), name)


def test_choices_stay_text_from_the_command_to_the_sheet_and_back(survey):
    printed = cli("audit", survey, "--of", "Sector", "--choices", ", ".join(CHOICES), "--labels", 5).stdout
    assert all(choice in printed for choice in CHOICES)
    hosts = hosts_of(handed_out(survey))
    give(survey, dict(zip(hosts, map(str.upper, CHOICES), strict=True)))
    assert question(survey).answers == dict(zip(hosts, CHOICES, strict=True))
    assert handed_out(survey)[1]["sector"] == "'=1+1"
    printed = cli("audit", survey, survey / "audit-sector.csv", "--of", "sector").stdout
    assert ("Still to label: 0" in printed, "replace" in printed) == (True, False)
    handed_out(survey, "size", choices=["big", "small"], labels=5)
    assert give(survey, {hosts[0]: "big"}, "size").replaced == {}
    assert give(survey, {hosts[0]: "none"}).replaced == {hosts[0]: "Shop"}
    with pytest.raises(InputError, match="line 2: the label 'big' is unclear: write Shop, "):
        give(survey, {hosts[0]: "big"})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"of": "sectro", "choices": None}, "takes deep, category, or a new name with --choices"),
        ({"of": "Vendor"}, "name of a column"),
        ({"of": "text"}, "name of a column"),
        ({"of": "group"}, "word of SQL"),
        ({"of": "../x"}, "takes a word"),
        ({"of": "category"}, "its own choices"),
        ({"choices": "a"}, "needs 2 to"),
        ({"choices": None, "where": "true"}, "needs 2 to"),
        ({"choices": "a,A"}, "twice"),
        ({"choices": "a,Skip"}, "cannot be a choice"),
        ({"choices": "a,\x1b[2J"}, "printable"),
        ({"choices": "a,\udcff"}, "printable"),
        ({"templates": 5}, "--templates is for"),
        ({"where": "nothing = 1"}, "cannot use"),
        ({"where": "host"}, "takes a condition"),
        ({"where": "host::INTEGER > 1"}, "cannot use"),
        ({"where": "host IN (FROM 'x.csv')"}, "may not hold"),
        ({"where": "false"}, "no site to ask about"),
    ],
)
def test_a_bad_question_is_refused_and_not_kept(survey, options, message):
    with pytest.raises(InputError, match=message):
        webcensus.audit(survey, **{"of": "sector", "choices": "a,b"} | options)
    assert Folder.open(survey).manifest.questions == {}


def test_a_question_can_change_only_until_it_has_answers(survey):
    handed_out(survey, choices="a,b")
    first, *_ = hosts_of(handed_out(survey, choices="a,b,c", where="deep_site"))
    give(survey, {first: "c"})
    assert handed_out(survey, choices="c,b,a", where="deep_site")[0]["sector"] == "c"
    for change, message in (
        ({"choices": "a,b"}, "--choices stay c, b, a"),
        ({"where": ""}, "--where cannot"),
    ):
        with pytest.raises(InputError, match=message):
            handed_out(survey, **change)


def test_the_sample_leans_to_the_deep_web_and_its_chances_allow_for_skips(survey):
    deep = selected(
        survey, "FROM deep_sites LEFT JOIN audit USING (host) WHERE deep_sites.databases > 0 OR deep"
    )
    frame = deep | selected(survey, "FROM hosts WHERE category = 'content'")
    assert set(hosts_of(handed_out(survey, "subject", choices="a,b", where="deep_site"))) == deep
    assert set(hosts_of(handed_out(survey, "all_sites", choices="a,b", labels=10_000))) == frame
    hosts = hosts_of(handed_out(survey, choices="a,b", labels=40))
    assert deep < set(hosts) < frame
    others = [host for host in hosts if host not in deep]
    give(survey, dict.fromkeys(hosts[:20], "a"))
    assert (question(survey).is_complete, len(question(survey).answered)) == (False, 20)
    give(survey, dict.fromkeys(hosts, "a") | dict.fromkeys(others[:7], "skip"))
    asked = question(survey)
    assert (asked.is_complete, len(asked.answered)) == (True, 33)
    assert {site.chance for site in asked.answered if site.host in deep} == {1}
    drawn = dict(zip(asked.hosts, asked.sample.chance, strict=True))
    made_up = [site.chance / drawn[site.host] for site in asked.answered if site.host not in deep]
    assert made_up == pytest.approx([1 - 7 / len(others)] * len(made_up))
    assert hosts_of(handed_out(survey, labels=50))[:40] == hosts
    assert not question(survey).is_complete


def test_the_chances_add_up_to_the_frame_on_average(survey, monkeypatch):
    handed_out(survey, choices="a,b", labels=60)
    folder, answers, totals = Folder.open(survey), {}, []
    monkeypatch.setattr("webcensus.estimators.audit.questions.answers_to", lambda *_: answers)
    for seed in range(12):
        folder.manifest.settings["seed"] = str(seed)
        answers.clear()
        drawn = read_question(folder, "sector")
        answers |= {drawn.hosts[place]: "a" for place in drawn.sample.asked}
        totals.append(sum(1 / site.chance for site in read_question(folder, "sector").answered))
    frame = selected(
        survey,
        "FROM hosts WHERE category = 'content' OR host IN (SELECT host FROM deep_sites WHERE databases > 0)",
    )
    assert sum(totals) / len(totals) == pytest.approx(len(frame), rel=0.1)


def test_a_site_that_enters_the_frame_later_is_asked_about(survey, tmp_path):
    hosts = hosts_of(handed_out(survey, choices="a,b", where="deep_site"))
    give(survey, dict.fromkeys(hosts, "a"))
    assert question(survey).is_complete
    missed = min(selected(survey, "FROM deep_sites WHERE distinct_site AND unit NOTNULL") - set(hosts))
    give(survey, {missed: "yes"}, "deep")
    assert not question(survey).is_complete
    assert hosts_of(handed_out(survey)) == [*hosts, missed]


def test_an_answer_makes_the_report_stale_and_a_new_question_does_not(survey):
    report = survey / "report.html"
    report.write_text("<body>")
    first, *_ = hosts_of(handed_out(survey, choices="a,b", labels=5))
    assert not is_stale(report)
    keep(open_audit(Folder.open(survey), "sector"), {first: Label("a")})
    assert is_stale(report)


def test_forget_keeps_the_answers_and_their_chances_and_not_the_name(survey):
    hosts = hosts_of(handed_out(survey, choices="a,b", labels=30))
    give(survey, {host: "ab"[place % 2] for place, host in enumerate(hosts[:20])})
    before = sorted(site[1:] for site in question(survey).answered)
    webcensus.forget(survey, [hosts[3]])
    assert sorted(site[1:] for site in question(survey).answered) == before
    assert hosts[3] not in question(survey).answers
    assert hosts[3] not in (survey / "audit-sector.csv").read_text("utf-8")
    assert give(survey, dict.fromkeys(hosts[20:], "a")).unlabelled == 0
    assert question(survey).is_complete
