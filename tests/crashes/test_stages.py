"""In each stage of the table a worker is killed, and then the command itself. The tables end as a clean run's do."""

import shutil

import pytest

import webcensus
from tests.crashes import doomed
from tests.scenarios import FAST, write_list
from webcensus.lab import LabProcess, build_world
from webcensus.store.manifest import Stage
from webcensus.store.stages import STAGES, made_stale_by

OF_AN_IMPORT = (Stage.INDEX, Stage.REPLAY, Stage.ARCHIVED_FORMS)
VIEWS = ("names", "sample", "networks", "domain_records", "hosts", "deep_sites", "forms", "databases")


def tables(path):
    survey = webcensus.open_survey(path)
    columns = "COLUMNS(lambda name: name NOT IN ('form', 'score'))"  # these follow a form's random token
    return {view: survey.query(f"SELECT {columns} FROM {view} ORDER BY ALL").to_pylist() for view in VIEWS}


@pytest.fixture(scope="module")
def world():
    seeded = build_world(300)
    with LabProcess(seeded.world) as lab:
        yield seeded, FAST | lab.options | {"workers": 1, "per_ip_rate": 2000}


@pytest.mark.long
def test_each_stage_outlives_a_worker_and_is_resumed_after_a_kill(world, tmp_path):
    seeded, network = world
    listed, warc = write_list(tmp_path, seeded.names), tmp_path / "crawl.warc.gz"
    run = network | {"ask": "dns", "method": "census", "date": "2026-12-01"}
    shutil.copy(
        webcensus.run(listed, tmp_path / "warc", warc=True, report=False, **run).path / "responses.warc.gz",
        warc,
    )
    # By the command of the table of stages: the function, its first arguments and its options.
    calls = {
        ("run", None): ("run", [listed], run),
        ("run", "analyse"): ("analyse", [], {"workers": 1}),
        ("run", "deep"): ("deep", [], network | {"pages": 6, "sizes": True}),
        ("run", "render"): ("render", [], network | {"budget": 3, "sandbox": False}),
        ("import", None): ("import_archives", [warc], {"workers": 1}),
        ("import", "deep"): ("deep", [], {"workers": 1}),
    }
    killed = []
    for (made_by, command), (function, arguments, options) in calls.items():
        clean, cut = tmp_path / f"clean-{made_by}", tmp_path / f"cut-{made_by}"
        for stage, plan in STAGES.items():
            if plan.command == command and (stage in OF_AN_IMPORT) == (made_by == "import"):
                lost_a_worker = doomed.call_in_stage(function, [*arguments, cut], options, plan.label)
                has_workers = stage is Stage.REREAD or any(table.appended for table in plan.writes)
                assert lost_a_worker == has_workers, stage
                killed.append(stage)
        for folder in (clean, cut):
            getattr(webcensus, function)(*arguments, folder, report=False, **options)
        assert tables(cut) == tables(clean), (made_by, command)
        assert command != "deep" or tables(clean)["forms"]
    assert sorted(killed) == sorted(Stage)


def test_a_stage_comes_after_those_that_it_reads_from():
    written = set()
    for stage, plan in STAGES.items():
        assert {table.name for table in plan.reads} <= written, stage
        written |= {table.name for table in plan.outputs}


def test_a_new_sample_makes_the_visits_and_the_counts_stale_and_no_address():
    assert made_stale_by(Stage.SAMPLE) == [
        Stage.SAMPLE,
        Stage.VISIT,
        Stage.RECORDS,
        Stage.REREAD,
        Stage.DERIVE,
    ]
