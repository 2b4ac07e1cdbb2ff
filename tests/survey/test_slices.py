"""Tables that are worked on in many slices give what one slice gives."""

import shutil

import duckdb
import pytest

import webcensus
from harness import synthetic
from tests.scenarios import FAST, write_list
from webcensus.facts.core.registry import Registry
from webcensus.lab import Lab, build_world
from webcensus.progress import unwatched
from webcensus.store import database, memory
from webcensus.store.folder import Folder
from webcensus.survey import networks
from webcensus.survey.derive import facts
from webcensus.survey.derive.hosts import derive

EXACT = "SELECT * EXCLUDE (final_url, tcp_signature) FROM hosts ORDER BY host"


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    seeded, folder = build_world(400, "slices"), tmp_path_factory.mktemp("slices")
    (folder / "ip2asn.tsv").write_text(seeded.address_table)
    listed = write_list(folder, seeded.names)
    with Lab(seeded.world) as lab, pytest.MonkeyPatch.context() as patch:
        options = (
            FAST | lab.options | {"ip_db": folder / "ip2asn.tsv", "max_per_address": 20, "report": False}
        )
        whole = webcensus.run(listed, folder / "whole", date="2026-12-01", **options)
        patch.setattr(memory, "slice_rows", lambda: 130)
        sliced = webcensus.run(listed, folder / "sliced", date="2026-12-01", **options)
    return whole, sliced


def test_a_run_in_slices_has_the_same_rows_and_figures(both):
    whole, sliced = both
    assert sliced.query(EXACT) == whole.query(EXACT)
    assert sliced.summary() == whole.summary()
    assert whole.query("FROM hosts WHERE weight > 1").num_rows > 0


@pytest.mark.long
def test_addresses_are_located_alike_in_slices(both, tmp_path, monkeypatch):
    whole, _ = both
    folder = Folder.open(shutil.copytree(whole.path, tmp_path / "copy"))
    folder.disown("networks.parquet")
    folder.file("networks").unlink()
    monkeypatch.setattr(memory, "slice_rows", lambda: 3)
    networks.locate(folder, networks.databases([str(whole.path.parent / "ip2asn.tsv")]), unwatched)
    with folder.connect() as db:
        found = db.sql("FROM networks ORDER BY ip").to_arrow_table()
    assert found == whole.query("FROM networks ORDER BY ip")
    assert found.num_rows > 36


def test_names_that_share_a_reading_get_what_each_would_get_alone(tmp_path, monkeypatch):
    def derived():
        derive(folder, Registry(), unwatched)
        return webcensus.open_survey(folder.path).query("FROM hosts ORDER BY host")

    folder = synthetic.observe(tmp_path / "survey", 2000, detailed=True)
    shared = derived()
    monkeypatch.setattr(facts, "LOOKING_AT_LESS", {})
    assert derived() == shared
    assert set(shared["hsts"].to_pylist()) == {True, False, None}
    assert len(set(shared["software_evidence"].to_pylist())) > 5


@pytest.mark.parametrize("by_slices", [database.by_slices, database.by_overlapping_slices])
def test_more_slices_than_open_files_lose_no_row(tmp_path, monkeypatch, by_slices):
    monkeypatch.setattr(memory, "slice_rows", lambda: 100)
    monkeypatch.setattr(database, "_OPEN_FILES", 3)
    with database.empty_database(tmp_path) as db:
        numbers = database.Cut("(SELECT range % 9 AS rest FROM range(900))", "rest")
        counts = by_slices(
            db, 900, lambda: "SELECT rest, count(*) FROM numbers GROUP BY rest", numbers=numbers
        )
        assert sorted(db.sql(f"FROM {counts}").fetchall()) == [(rest, 100) for rest in range(9)]


def test_slices_that_do_not_fit_beside_their_source_are_written_in_two_steps(tmp_path, monkeypatch):
    def copy(db, select, path, *layout):
        written = real(db, select, path, *layout)
        if "range(" in select and "PARTITION_BY" in str(layout):
            raise duckdb.OutOfMemoryException
        return written

    real = database._copy
    monkeypatch.setattr(database, "_copy", copy)
    monkeypatch.setattr(memory, "slice_rows", lambda: 100)
    with database.empty_database(tmp_path) as db:
        numbers = database.dealt(db, 300, database.Cut("range(300)", "range"))
        assert database.scalar(db, f"SELECT list(range ORDER BY range) FROM {numbers.source}") == [
            *range(300)
        ]
