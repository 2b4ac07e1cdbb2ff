import os
import signal
from pathlib import Path

import pytest

import webcensus
from tests.crashes.pairs import NAMES, is_whole, start, wait_for
from tests.scenarios import run_in

BROKEN_PARSER = """
import os, signal
from webcensus.facts.category import read

def read_page(body, url, read_page=read.read_page, **more):
    if "//n7.test" in url:
        os.kill(os.getpid(), signal.SIGSEGV)
    if "//n8.test" in url:
        raise RecursionError
    return read_page(body, url, **more)

read.read_page = read_page
"""

BROKEN_OUTLINE = """
import os, signal
from webcensus.page import outline

outline.read_outline = lambda *_, **__: os.kill(os.getpid(), signal.SIGSEGV)
"""

pytestmark = pytest.mark.real_workers


def workers_of(process):
    return [int(pid) for pid in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()]


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except OSError:
        return True


@pytest.mark.long
def test_a_killed_worker_costs_no_name(lab, tmp_path):
    with start(lab, tmp_path, rate=60) as process:
        wait_for(lambda: len(lab.log.requests) > 20)
        os.kill(workers_of(process)[0], signal.SIGKILL)
        errors = process.communicate()[1]
    assert (process.returncode, "a worker died" in errors) == (0, True)
    assert is_whole(webcensus.open_survey(tmp_path / "survey"))


def test_no_worker_outlives_its_parent(lab, tmp_path):
    with start(lab, tmp_path, rate=1) as process:
        try:
            wait_for(lambda: lab.log.requests)
            workers = workers_of(process)
        finally:
            process.kill()
    assert workers
    wait_for(lambda: all(map(is_gone, workers)))


@pytest.mark.long
def test_a_page_that_crashes_the_parser_costs_that_page_alone(lab, tmp_path, monkeypatch):
    archive = run_in(lab, tmp_path, NAMES, warc=True).survey.path / "responses.warc.gz"
    (tmp_path / "sitecustomize.py").write_text(BROKEN_PARSER)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    (tmp_path / "again").mkdir()
    for survey in (
        run_in(lab, tmp_path / "again", NAMES).survey,
        webcensus.import_archives(archive, tmp_path / "imported", report=False),
    ):
        lost = survey.query(
            "SELECT host, outcome, could_not_tell FROM hosts WHERE outcome <> 'ok' ORDER BY 1"
        )
        assert [tuple(row.values()) for row in lost.to_pylist()] == [
            ("n7.test", "unreadable", True),
            ("n8.test", "unreadable", True),
        ]
        assert survey.summary()["sites"]["high"] == 100


def test_an_archived_page_that_crashes_the_reader_of_forms_is_named_at_once(
    lab, tmp_path, monkeypatch, caplog
):
    archive = run_in(lab, tmp_path, NAMES[:1], warc=True).survey.path / "responses.warc.gz"
    imported = webcensus.import_archives(archive, tmp_path / "imported", report=False)
    (tmp_path / "sitecustomize.py").write_text(BROKEN_OUTLINE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with pytest.raises(webcensus.RunError, match=f"a page of {NAMES[0]} crashes the parser"):
        webcensus.deep(imported.path, report=False)
    assert caplog.text.count("a worker crashed") == 1
