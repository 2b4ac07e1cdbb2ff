import functools
import json
import signal
from collections import Counter

import pytest

import webcensus
from tests.analysis.webs import FACTS
from tests.crashes.pairs import NAMES, start, wait_for
from tests.scenarios import FAST, Result, exactly, run_in, write_list
from webcensus import InputError
from webcensus.store.commits import write_archive
from webcensus.store.folder import Folder


@pytest.mark.long
def test_a_killed_run_resumes_without_repeating_what_was_committed(lab, tmp_path):
    with start(lab, tmp_path) as process:
        try:
            wait_for(lambda: list((tmp_path / "survey" / "visits").glob("0*.parquet")))
            with pytest.raises(InputError, match="another webcensus is working"):
                run_in(lab, tmp_path, NAMES, warc=True)
        finally:
            process.kill()
    partial = Result(webcensus.open_survey(tmp_path / "survey"), lab.log)
    committed = [name for name, row in partial.hosts.items() if row["visited"]]
    assert 0 < len(committed) < 100
    assert (partial.survey.summary()["complete"], partial.total("sites")["high"]) == (False, 100)

    result = run_in(lab, tmp_path, NAMES, warc=True)
    assert (result.total("sites"), result.total("active_sites")) == (exactly(100), exactly(50))
    assert all(result.paths(name) == ["/robots.txt", "/"] for name in committed)
    imported = webcensus.import_archives(result.survey.path / "responses.warc.gz", tmp_path / "in")
    assert Counter(
        imported.query("SELECT host FROM captures WHERE kind = 'visit'")["host"].to_pylist()
    ) == Counter(NAMES)


def test_ctrl_c_commits_and_says_how_to_go_on(lab, tmp_path):
    with start(lab, tmp_path) as process:
        try:
            wait_for(lambda: len(lab.log.requests) > 60)
        finally:
            process.send_signal(signal.SIGINT)
        errors = process.communicate()[1]
    assert (process.returncode, "Traceback" in errors) == (1, False)
    assert "the same command resumes" in errors
    assert webcensus.open_survey(tmp_path / "survey").summary()["visited"] > 0


def test_a_finished_run_makes_no_request_again_and_refuses_other_input(lab, tmp_path):
    first = run_in(lab, tmp_path, NAMES[:5]).survey.summary()
    traffic = len(lab.log.requests), len(lab.log.queries)
    assert run_in(lab, tmp_path, NAMES[4::-1]).survey.summary() == first
    with pytest.raises(InputError, match="another list"):
        run_in(lab, tmp_path, NAMES[:6])
    for change, message in (
        ({"seed": "x"}, "--seed webcensus"),
        ({"warc": True}, "without --warc"),
        ({"max_per_address": 3}, "999"),
    ):
        with pytest.raises(InputError, match=message):
            run_in(lab, tmp_path, NAMES[:5], **change)
    assert (len(lab.log.requests), len(lab.log.queries)) == traffic
    assert webcensus.open_survey(tmp_path / "survey").summary() == first


def test_a_finished_run_stays_finished_when_more_is_asked_without_its_facts(lab, tmp_path):
    (facts := tmp_path / "facts.py").write_text(FACTS)
    (wanted := tmp_path / "wanted.txt").write_text(NAMES[0])
    run = functools.partial(run_in, lab, tmp_path, NAMES[:20], workers=1)
    manifest = run(facts=facts, sample=0.5).survey.path / "survey.json"
    before = manifest.read_text()
    for more in ({"ask": "dns"}, {"max_per_address": 2000}, {"sample": 0.9}, {"visit": wanted}):
        with pytest.raises(InputError, match="was read with --facts"):
            run(**more)
        assert manifest.read_text() == before, more


def test_a_run_does_not_go_on_with_an_archive_that_has_lost_visits(lab, tmp_path):
    run = functools.partial(run_in, lab, tmp_path, NAMES[:9], warc=True, workers=1)
    folder = Folder.open(run(max_per_address=6).survey.path)
    archive, traffic = folder.path / "responses.warc.gz", len(lab.log.requests)
    whole = archive.read_bytes()
    archive.write_bytes(half := whole[: len(whole) // 2])
    with pytest.raises(InputError, match=r"responses\.warc\.gz is cut to"):
        run()
    with pytest.raises(InputError, match="is cut to"):  # as when it is cut during a run
        write_archive(folder, None, b"more")
    assert archive.read_bytes() == half
    archive.unlink()
    with pytest.raises(InputError, match=r"is gone.*prune --warc"):
        run()
    assert len(lab.log.requests) == traffic


def test_a_dry_run_can_be_planned_again_and_then_run(lab, tmp_path):
    assert run_in(lab, tmp_path, NAMES, dry_run=True, max_per_address=10).survey.plan().visits == 10
    queries = len(lab.log.queries)
    assert run_in(lab, tmp_path, NAMES, max_per_address=5, seed="another").survey.summary()["visited"] == 5
    assert len(lab.log.queries) == queries


def test_the_manifest_says_what_the_survey_was_made_from(lab, tmp_path):
    survey = run_in(lab, tmp_path, NAMES[:2], date="2026-12").survey
    manifest = json.loads((survey.path / "survey.json").read_text())
    assert (manifest["format"], manifest["date"], set(manifest["stages"].values())) == (
        3,
        "2026-12-01",
        {"done"},
    )
    assert len(manifest["inputs"][0]["sha256"]) == 64
    assert manifest["started"] <= manifest["finished"]
    (survey.path / "survey.json").write_text(json.dumps(manifest | {"format": 4}))
    with pytest.raises(InputError, match=r"format 4.*upgrade"):
        webcensus.open_survey(survey.path)


def test_bad_input_leaves_no_folder_and_other_peoples_files_are_kept(lab, tmp_path):
    with pytest.raises(InputError, match="no usable"):
        run_in(lab, tmp_path, ["not a name"])
    assert not (tmp_path / "survey").exists()
    (tmp_path / "work").mkdir()
    with pytest.raises(InputError, match="overwrite its work"):
        webcensus.run(write_list(tmp_path, NAMES), tmp_path, **FAST, **lab.options)


@pytest.mark.long
def test_a_resolver_that_never_answers_stops_the_run_and_kills_no_name(lab, tmp_path):
    lab.dns.outage = True
    with pytest.raises(webcensus.RunError, match="does not answer"):
        run_in(lab, tmp_path, NAMES)
    lab.dns.outage = False
    assert run_in(lab, tmp_path, NAMES).total("sites") == exactly(100)
