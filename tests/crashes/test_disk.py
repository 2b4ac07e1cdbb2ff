import os
import re
import shutil
import subprocess
from itertools import pairwise
from pathlib import Path

import pytest

import webcensus
from tests.crashes.pairs import NAMES, is_whole
from tests.scenarios import FAST, command, run_in, write_list
from webcensus import InputError
from webcensus.observe.controls.runs import MOST_ASKED
from webcensus.store.folder import Folder

# The disk grows a little after each failure, so that it fills up at many different writes.
GROWING_DISK = """
    mount -t tmpfs -o size=8k tmpfs disk
    for size in 20k 40k 80k 150k 8m 8m; do
        "$@" >/dev/null 2>>errors && break
        echo "exit $?" >>errors
        mount -o remount,size=$size disk
    done
    cp -r disk/survey survey
    cat /dev/zero >disk/filler 2>/dev/null
    $PRUNE && exec cp -r disk/survey pruned-survey
"""


@pytest.mark.long
def test_a_full_disk_stops_the_run_with_one_line_loses_nothing_and_can_be_pruned(lab, tmp_path):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("needs the right to make a mount namespace")
    (tmp_path / "disk").mkdir()
    arguments = ["run", write_list(tmp_path, NAMES), "--out", "disk/survey", "--per-ip-rate", 500, "--warc"]
    script = ["unshare", "-rm", "sh", "-c", GROWING_DISK, "sh", *command(*arguments, *lab.arguments)]
    prune = " ".join(command("prune", "disk/survey", "--warc"))
    subprocess.run(script, cwd=tmp_path, env=os.environ | {"PRUNE": prune}, timeout=200, check=True)
    pruned = Folder.open(tmp_path / "pruned-survey")
    assert (pruned.manifest.archive_pruned, list(pruned.path.glob("*.warc.gz"))) == (True, [])
    lines = (tmp_path / "errors").read_text().splitlines()
    endings = [(line, before) for before, line in pairwise(lines) if line.startswith("exit")]
    assert len(endings) >= 3
    assert all(line == "exit 1" and "No space left" in before for line, before in endings), endings
    assert not any("Traceback" in line for line in lines)
    assert is_whole(webcensus.open_survey(tmp_path / "survey"))
    assert is_whole(
        webcensus.import_archives(tmp_path / "survey/responses.warc.gz", tmp_path / "in", report=False)
    )


@pytest.mark.parametrize(
    "harm",
    [
        pytest.param(Path.unlink, marks=pytest.mark.long),
        lambda path: path.write_bytes(path.read_bytes()[:-20]),
    ],
)
@pytest.mark.long
def test_a_missing_or_damaged_table_is_named_and_made_again(lab, tmp_path, caplog, harm):
    survey = run_in(lab, tmp_path, NAMES).survey
    for tables in (["hosts"], ["networks", "invalid"], ["sample", "names", "answers/0*"], ["visits/0*"]):
        for table in tables:
            harm(max(survey.path.glob(f"{table}.parquet")))
        before = len(lab.log.requests)
        caplog.clear()
        assert is_whole(run_in(lab, tmp_path, NAMES).survey)
        assert all(
            re.search(f"/{it.partition('/')[0]}.* is damaged or missing", caplog.text) for it in tables
        )
        is_visited_again = (
            len(lab.log.requests) - before > 2 * MOST_ASKED + 2
        )  # more than a check of the shared pages
        assert is_visited_again == (tables == ["visits/0*"])
    caplog.clear()
    run_in(lab, tmp_path, NAMES)
    assert "damaged or missing" not in caplog.text


@pytest.mark.long
def test_every_reader_names_a_damaged_table(lab, tmp_path):
    survey = run_in(lab, tmp_path, NAMES[:4]).survey
    (survey.path / "hosts.parquet").write_text("torn")
    for read in (
        lambda: survey.query("FROM hosts"),
        lambda: webcensus.compare(survey.path, survey.path),
        lambda: webcensus.write_report(survey.path, tmp_path / "report.html"),
        lambda: webcensus.deep(survey.path, **FAST, **lab.options),
    ):
        with pytest.raises(InputError, match=r"hosts\.parquet is damaged"):
            read()
