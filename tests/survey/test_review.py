"""What a review reads from the notes of replies, with no network."""

import pyarrow as pa
import pytest

from harness import synthetic
from webcensus.observe.controls.checks import Level
from webcensus.observe.controls.replies import Slowings, gather
from webcensus.observe.controls.runs import unlikely_runs
from webcensus.observe.controls.signatures import LARGE_PAGE, NoteKind
from webcensus.store.commits import Appender
from webcensus.store.tables import VISITS, ReplyNote

HOME = "127.0.9.1"


@pytest.fixture
def folder(tmp_path):
    return synthetic.observe(tmp_path / "survey", 10)


def add(folder, *notes):
    rows = [
        {
            "host": note.url.split("/")[2],
            "step": 1,
            "state": "done",
            "outcome": "ok",
            "looks": [note._asdict()],
        }
        for note in notes
    ]
    with Appender(folder, VISITS) as table:
        table.add(pa.RecordBatch.from_pylist(rows, VISITS.schema))


def runs_of(folder, replies):
    """`replies` are addresses and signatures, in the order of their times."""
    notes = (
        ReplyNote(NoteKind.ANSWER, ip, f"http://n{at}.test/", look, at)
        for at, (ip, look) in enumerate(replies)
    )
    add(folder, *notes)
    with folder.connect() as db:
        found = unlikely_runs(db, gather(db, VISITS, "(SELECT '' AS ip LIMIT 0)"), weak=0)
    return {(run.level, run.signature): run for run in found}


def test_of_two_pages_only_the_earlier_is_a_control_for_the_other(folder):
    looks = ["200 first"] + ["200 notice"] * 30 + ["200 later"] * 30
    runs = runs_of(folder, [(HOME, look) for look in looks])
    assert [control.url for control in runs[Level.ADDRESS, "200 notice"].controls] == ["http://n0.test/"]
    assert len(runs[Level.ADDRESS, "200 later"].controls) == 2


def test_a_networks_controls_are_of_several_blocks_and_first_of_addresses_that_the_run_spared(folder):
    spared = [*(f"127.0.1.{n}" for n in range(1, 30)), "127.0.2.1"]
    banned = [f"127.0.{block}.{n}" for block in (1, 3) for n in range(100, 110)]
    before = [(ip, LARGE_PAGE) for ip in ("127.9.0.1", *spared, *banned)]
    run = runs_of(folder, [*before, *((ip, "403") for ip in banned)])[Level.NETWORK, "403"]
    assert [control.ip in spared for control in run.controls] == [True, True, False, True]
    assert {control.ip.split(".")[2] for control in run.controls[:3]} == {"1", "2", "3"}


def test_an_address_keeps_its_latest_interval_over_parts_and_rounds(folder):
    slowings = Slowings(folder)
    for at, (time, delay, expected) in enumerate([(5, 1.0, 1.0), (9, 0.5, 0.5), (7, 4.0, 0.5)]):
        add(folder, ReplyNote(NoteKind.SLOWING, HOME, f"http://n{at}.test/", "429", time, delay=delay))
        with folder.connect() as db:
            assert slowings.intervals(db) == {HOME: expected}
