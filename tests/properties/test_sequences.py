"""A few sequences of the state machine, and that each of its checks can fail. The benchmark plays hundreds."""

import contextlib
import gzip
import sqlite3

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import webcensus
from harness.sequences.checks import Broken, check_erased
from harness.sequences.commands import Analyse, Budget, Forget, HandOut, Run
from harness.sequences.contents import files_in
from harness.sequences.faults import Blow, Fault
from harness.sequences.machine import open_bench, play
from harness.sequences.processes import KILLED, Ending, give
from harness.sequences.world import NOVA
from webcensus.store.folder import Folder
from webcensus.store.manifest import Stage
from webcensus.unpacking import zstd


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench")
    with open_bench(folder, folder) as opened:
        yield opened


@pytest.mark.parametrize(("seed", "steps"), [(46, 1), pytest.param(201, 3, marks=pytest.mark.long), (300, 2)])
def test_a_survey_stays_whole_and_a_forgotten_name_stays_out(bench, tmp_path, seed, steps):
    sequence = play(bench, seed, tmp_path, steps)
    assert not sequence.failure, str(sequence)
    assert any(given.struck for given in sequence.given), f"choose a seed with a fault: {sequence}"


def test_a_run_that_has_its_visits_but_not_its_records_says_that_it_is_unfinished(bench, tmp_path):
    bench.subject("a killed run", survey := tmp_path / "disk/survey")
    Folder.open(survey).finish(Stage.VISIT)
    assert webcensus.open_survey(survey).summary()["complete"] is False


def test_a_secret_is_found_however_it_is_packed(tmp_path):
    secret = NOVA.secret("text").encode() * 20
    pq.write_table(pa.table({"visit": [{"journal": [zstd.compress(secret)]}]}), tmp_path / "table")
    pq.write_table(pa.table({"family": ["nova"]}), tmp_path / "family")
    (tmp_path / "archive").write_bytes(gzip.compress(b"a first record") + gzip.compress(secret))
    with contextlib.closing(sqlite3.connect(tmp_path / "deleted", isolation_level=None)) as db:
        db.executescript("PRAGMA secure_delete = off; CREATE TABLE contents (packed BLOB)")
        db.execute("INSERT INTO contents VALUES (?)", [zstd.compress(secret)])
        db.execute("DELETE FROM contents")
    for name, data in files_in(tmp_path).items():
        with pytest.raises(Broken, match=f"{name} has"):
            check_erased({name: data}, [NOVA])
    check_erased({"neighbour": b"casanova.test"}, [NOVA])


def other_rules(words, survey, bench):
    return give([*words, "--rules", bench.setting.inputs / "rules"])


def other_rules_and_a_kill(words, survey, bench):
    other_rules(words, survey, bench)
    return KILLED


def a_traceback(words, survey, bench):
    return Ending(1, "Traceback (most recent call last): KeyError")


def a_groundless_refusal(words, survey, bench):
    return Ending(2, "error: no")


def a_file_left_behind(words, survey, bench):
    (survey / "audit.csv").touch()
    return give(words)


def a_copy_left_behind(words, survey, bench):
    (survey / "copy").write_bytes((survey / "pages.sqlite").read_bytes())
    return give(words)


def a_holder_in_the_report(words, survey, bench):
    (survey / "report.html").write_text(NOVA.secret("holder"))
    return give(words)


def a_visit(words, survey, bench):
    give(["site", NOVA.domain, *bench.lab.arguments])
    return give(words)


def a_dropped_page(words, survey, bench):
    with contextlib.closing(sqlite3.connect(survey / "pages.sqlite")) as db, db:
        db.execute("DELETE FROM visits WHERE host = 'casanova.test'")
    return give(words)


@pytest.mark.long
@pytest.mark.parametrize(
    ("check", "commands", "misdeed"),
    [
        ("figures", [Analyse()], other_rules),
        ("figures, half way", [Analyse()], other_rules_and_a_kill),
        ("message", [Analyse()], a_traceback),
        ("refusal", [Analyse()], a_groundless_refusal),
        ("unchanged", [HandOut("deep")], a_file_left_behind),
        ("secrets", [Forget(NOVA)], a_copy_left_behind),
        ("published", [HandOut("category")], a_holder_in_the_report),
        ("requests", [Forget(NOVA), Run(Budget())], a_visit),
        ("pages", [HandOut("category")], a_dropped_page),
    ],
)
def test_each_check_fails_on_a_planted_fault(bench, tmp_path, check, commands, misdeed):
    class Planted(Fault):
        def give(self, words, survey):
            return Blow(misdeed(words, survey, bench))

    subject = bench.subject("a finished run", tmp_path / "disk/survey")
    for command in commands[:-1]:
        subject.step(command, Fault())
    with pytest.raises(Broken) as raised:
        subject.step(commands[-1], Planted())
    assert raised.value.check == check, raised.value
