"""What one command leaves to the next: a survey's rules, its reports' options, and the results that are stale."""

import shutil
from types import SimpleNamespace

import pytest

import webcensus
from harness.explorer import serving
from tests.analysis.webs import PHRASE
from tests.scenarios import FAST, write_list
from tests.survey.test_holdings import contents
from tests.web.visitors import Visitor, settings
from webcensus import InputError
from webcensus.lab import Lab, Page, Response, Site, World

STALE = "its figures are stale"
ASLEEP = "<title>Dit adres slaapt nog</title>"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder, world = tmp_path_factory.mktemp("orders"), World()
    names = [f"firm{number}.test" for number in range(12)]
    for number, name in enumerate(names):
        world.add(name, "127.200.0.1", Site(Page(number, f"Firm {number}")))
    world.add("asleep.test", "127.201.0.1", Site(Response(200, ASLEEP + Page(99).html())))
    listed = write_list(folder, [*names, "asleep.test"])
    (folder / "rules").mkdir()
    (folder / "rules/wording.tsv").write_text(PHRASE)
    with Lab(world) as lab:
        options = FAST | lab.options | {"workers": 1, "report": False}

        def run(out, **more):
            return webcensus.run(listed, out, **options | {"max_per_address": 4} | more)

        run(folder / "survey", rules=folder / "rules")
        shutil.rmtree(folder / "rules")
        yield SimpleNamespace(path=folder / "survey", run=run, options=options, lab=lab)


@pytest.fixture
def folder(made, tmp_path):
    return shutil.copytree(made.path, tmp_path / "survey")


def category(folder, table="hosts"):
    select = f"SELECT category FROM {table} WHERE host = 'asleep.test'"
    return webcensus.open_survey(folder).query(select)[0][0].as_py()


def test_a_dry_run_or_a_refusal_leaves_every_byte_and_the_plan_is_that_of_the_options(made, folder, tmp_path):
    (tmp_path / "more.txt").write_text("firm7.test\n")
    before, requests = contents(folder), len(made.lab.log.requests)
    others = {"retry": True, "ask": "dns", "date": "2020-01-01", "exclude": tmp_path / "more.txt"}
    survey = made.run(folder, dry_run=True, method="census", visit=tmp_path / "more.txt", **others)
    assert (survey.plan().visits, webcensus.open_survey(folder).plan().visits) == (13, 5)
    with pytest.raises(InputError, match=f"^{folder} was begun with --seed"):
        made.run(folder, dry_run=True, seed="another")
    assert (contents(folder), len(made.lab.log.requests)) == (before, requests)
    (folder / "sample.parquet").write_text("torn")
    before = contents(folder)
    with pytest.raises(InputError, match="was begun with --seed"):
        made.run(folder, seed="another")
    assert contents(folder) == before


def test_plain_analyse_and_the_explorers_look_up_have_the_rules_that_the_folder_keeps(made, folder):
    webcensus.analyse(folder, workers=1, report=False)
    assert category(folder) == "parked"
    with serving(settings(folder, made.lab)) as url:
        found = Visitor(url).post("/api/lookup", name="asleep.test").json
    assert found["facts"]["category"] == "parked"


def test_a_part_counts_once_whether_it_is_copied_or_put_back_after_a_repair(made, folder):
    rows = webcensus.open_survey(folder).query("SELECT host FROM visits ORDER BY host")
    lost = (folder / "visits/000001.parquet").read_bytes()
    shutil.copy(folder / "answers/000001.parquet", folder / "visits/000001.parquet")
    with pytest.raises(InputError, match=r"visits/000001\.parquet is damaged"):
        webcensus.prune(folder)
    survey = made.run(folder)
    (folder / "visits/000001.parquet").write_bytes(lost)
    assert survey.query("SELECT host FROM visits ORDER BY host") == rows
    assert category(folder) == "parked"


@pytest.mark.long
def test_rules_last_until_they_are_dropped_and_then_the_deep_web_is_stale_until_it_is_renewed(made, folder):
    def is_stale(survey):
        return any("stale" in warning for warning in survey.summary()["deep"]["warnings"])

    webcensus.deep(folder, depth=0, **made.options)
    survey = webcensus.analyse(folder, workers=1, report=False)
    assert (category(folder), category(folder, "deep_visits"), is_stale(survey)) == (
        "parked",
        "parked",
        False,
    )
    webcensus.analyse(folder, workers=1, report=False, own_rules=False)
    assert (category(folder), is_stale(survey)) == ("content", True)
    webcensus.deep(folder, **made.options)
    assert (category(folder, "deep_visits"), is_stale(survey)) == ("content", False)


def test_the_reports_in_a_folder_say_that_they_are_stale_and_are_renewed_as_they_were(made, folder):
    style = {"publisher": "The Registry", "sections": ["counts", "parts"], "where": "host <> 'firm1.test'"}
    webcensus.write_report(folder, folder / "report.html", list_sites=True, csv=folder / "tables", **style)
    webcensus.write_report(folder, folder / "board.html", title="For the board", sections="counts")
    pages = [folder / "report.html", folder / "board.html"]
    assert (folder / "tables/sites.csv").exists()
    made.run(folder, method="census")
    assert all(STALE in page.read_text() for page in pages)
    made.run(folder, method="census", report=True)
    clean = folder.parent / "clean"
    webcensus.write_report(folder, clean / "report.html", csv=clean / "tables", **style)
    assert pages[0].read_text() == (clean / "report.html").read_text()
    assert contents(folder / "tables") == contents(clean / "tables")
    assert ("For the board" in pages[1].read_text(), STALE in pages[1].read_text()) == (True, False)
