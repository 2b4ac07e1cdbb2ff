"""Work that is killed at random moments, and resumed, ends as unbroken work does."""

import random
import shutil

import pytest

import webcensus
from tests.crashes import doomed
from tests.scenarios import FAST, write_list
from webcensus.lab import LabProcess, build_world
from webcensus.observe.archives.reading import scan
from webcensus.observe.archives.sources import Source

FACTS = "SELECT host, ip, outcome, status, vendor, category, structure, weight FROM hosts ORDER BY host"


class Unbroken:
    def __init__(self, lab, seeded, folder):
        self.listed = write_list(folder, seeded.names)
        self.options = FAST | lab.options | {"warc": True, "date": "2026-12-01", "workers": 1}
        self.survey = webcensus.run(self.listed, folder / "survey", report=False, **self.options)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    seeded = build_world(400, "kills")
    with LabProcess(seeded.world) as lab:
        yield Unbroken(lab, seeded, tmp_path_factory.mktemp("unbroken"))


def kill_during(tasks, function, arguments, options):
    """Each of `tasks` is a task and the most words of progress to let it give. Gives the number of kills."""
    moments = random.Random(function)
    return sum(
        doomed.call(function, arguments, options, task, moments.randint(1, most), moments.uniform(0, 0.02))
        for task, most in tasks
    )


@pytest.mark.long
def test_a_dozen_kills_of_a_run(unbroken, tmp_path):
    # A slow pace, or the visits would be over before the kills.
    options = unbroken.options | {"per_ip_rate": 10}
    tasks = [("Reading", 1), ("Resolving", 1), ("Resolving", 2), ("Sampling", 1), *[("Visiting", 5)] * 7]
    assert kill_during(tasks, "run", [unbroken.listed, tmp_path], options) == 11
    assert 0 < webcensus.open_survey(tmp_path).summary()["visited"] < unbroken.survey.summary()["visited"]
    assert kill_during([("Counting", 1)], "run", [unbroken.listed, tmp_path], unbroken.options) == 1

    survey = webcensus.run(unbroken.listed, tmp_path, report=False, **unbroken.options)
    assert survey.summary() == unbroken.survey.summary()
    assert survey.query(FACTS) == unbroken.survey.query(FACTS)
    assert survey.query("SELECT host FROM visits_log GROUP BY host, step HAVING count(*) > 1").num_rows == 0
    assert not list(tmp_path.rglob("*.draft"))
    archived = list(scan(Source(str(tmp_path / "responses.warc.gz"))))
    visits = [each.host for each in archived if each.kind == "visit"]
    assert len(visits) == len(set(visits)) > 250
    assert [each for each in archived if each.kind == "fault"] == []


@pytest.mark.long
def test_a_killed_run_has_the_page_of_every_site(unbroken, tmp_path, caplog):
    options = unbroken.options | {"warc": False}
    slowly = options | {"per_ip_rate": 10}
    assert kill_during([("Visiting", 5)] * 2, "run", [unbroken.listed, tmp_path], slowly) == 2
    webcensus.run(unbroken.listed, tmp_path, report=False, **options)
    assert webcensus.analyse(tmp_path, report=False).query(FACTS) == unbroken.survey.query(FACTS)
    assert "has no pages" not in caplog.text


@pytest.mark.long
def test_kills_of_an_import(unbroken, tmp_path):
    census = unbroken.options | {"method": "census", "report": False}
    listed = write_list(tmp_path, unbroken.listed.read_text().split()[:150])
    archive = webcensus.run(listed, tmp_path / "census", **census).path / "responses.warc.gz"
    whole = webcensus.import_archives(archive, tmp_path / "whole", report=False)
    tasks = [("Indexing", 2), ("Reading pages", 2), ("Counting", 1)]
    assert kill_during(tasks, "import_archives", [archive, tmp_path / "cut"], {}) == 3
    resumed = webcensus.import_archives(archive, tmp_path / "cut", report=False)
    assert resumed.summary() == whole.summary()
    assert resumed.query(FACTS) == whole.query(FACTS)


@pytest.mark.long
def test_kills_of_a_deep_survey(unbroken, tmp_path):
    whole, cut = (shutil.copytree(unbroken.survey.path, tmp_path / name) for name in ("whole", "cut"))
    options = {"budget": 150, "pages": 6}
    expected = webcensus.deep(whole, report=False, **options).summary()
    tasks = [("Sampling", 1), ("Front pages", 2), ("Crawling", 3)]
    assert kill_during(tasks, "deep", [cut], options) == 3
    assert webcensus.deep(cut, report=False, **options).summary() == expected
    assert expected["deep"]["sites"]["seen"] > 0
