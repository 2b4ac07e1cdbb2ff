"""Folders that releases wrote. `format-N` is never made again or edited: later code must go on reading it.

`format-1` is a lab of 300 names with an address database, a kept column, a deep survey with sizes, and an audit.
`format-1.json` is what it gave when it was written.
"""

import json
import shutil
from pathlib import Path

import pytest

import webcensus
from tests.scenarios import cli
from webcensus.store.manifest import FORMAT

HERE = Path(__file__).parent
FORMATS = range(1, FORMAT + 1)


@pytest.fixture(params=FORMATS)
def kept(request, tmp_path):
    expected = json.loads((HERE / f"format-{request.param}.json").read_text())
    return shutil.copytree(HERE / f"format-{request.param}", tmp_path / "survey"), expected


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_holds(found, expected):
    """Later releases may add keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(found[key], value)
    elif isinstance(expected, list):
        for each, value in zip(found, expected, strict=True):
            assert_holds(each, value)
    else:
        assert found == pytest.approx(expected)


def test_it_gives_the_figures_and_the_tables_that_it_gave(kept):
    folder, expected = kept
    before, survey = contents(folder), webcensus.open_survey(folder)
    assert_holds(survey.summary(by="registrar"), expected["summary"])
    for view, (rows, columns) in expected["views"].items():
        table = survey.query(f"FROM {view}")
        assert (table.num_rows, set(columns.split()) - set(table.column_names)) == (rows, set()), view
    assert contents(folder) == before


def test_it_can_be_reported_and_compared(kept, tmp_path):
    folder, expected = kept
    webcensus.write_report(folder, tmp_path / "report.html")
    assert "The deep web" in (tmp_path / "report.html").read_text()
    changes = webcensus.compare(folder, folder)
    assert changes["sites"]["new"] == pytest.approx(expected["summary"]["sites"]["estimate"], rel=0.05)
    assert (changes["sites"]["change"], changes["deep"]["sites"]["change"]) == (0, 0)


def test_its_observations_still_give_its_figures(kept):
    folder, expected = kept
    manifest = json.loads((folder / "survey.json").read_text())
    manifest["stages"]["derive"] = "pending"
    (folder / "survey.json").write_text(json.dumps(manifest))
    (folder / "hosts.parquet").unlink()
    figures = {key: expected["summary"][key] for key in ("sites", "domains", "active_sites", "content_sites")}
    assert_holds(webcensus.open_survey(folder).summary(), figures)


@pytest.mark.parametrize(
    "command",
    [
        "summary survey",
        "compare survey survey",
        "report survey --out report.html",
        "run names.txt --out survey --resolver 127.0.0.1:9 --within 127.0.0.0/8",
        "deep survey --resolver 127.0.0.1:9 --within 127.0.0.0/8",
    ],
)
def test_a_newer_format_is_refused_and_left_alone(tmp_path, command):
    folder = shutil.copytree(HERE / f"format-{FORMAT}", tmp_path / "survey")
    (folder / "survey.json").write_text(json.dumps({"format": FORMAT + 1, "all": "is different"}))
    (tmp_path / "names.txt").write_text("a.test\n")
    before, done = contents(folder), cli(*command.split(), cwd=tmp_path)
    message = f"error: survey is a survey of format {FORMAT + 1}, and this webcensus reads up to {FORMAT}: upgrade it\n"
    assert (done.returncode, done.stderr, contents(folder)) == (2, message, before)
