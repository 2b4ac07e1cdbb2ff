"""What a run keeps of the pages, and what that may cost."""

import gzip
import io
import re
import resource
import shutil
import sqlite3
import threading
from contextlib import closing
from types import SimpleNamespace

import pytest

import webcensus
from tests.crashes.limits import limited
from tests.scenarios import FAST, cli, run_in, write_list
from webcensus.lab import Lab, Page, Site, World
from webcensus.net.responses import decode
from webcensus.store import commits
from webcensus.store import pages as page_file
from webcensus.store.folder import Folder
from webcensus.store.manifest import Manifest
from webcensus.store.pages import Packer, PageWriter, read_visits

NAMES = [f"n{n}.test" for n in range(40)]


@pytest.fixture(scope="module")
def lab():
    world = World()
    for n, name in enumerate(NAMES):
        world.add(name, "127.1.0.1", Site(Page(n % 2)))
    with Lab(world) as running:
        yield running


def test_equal_contents_are_stored_once_and_a_held_cursor_costs_no_page(lab, tmp_path, monkeypatch):
    monkeypatch.setattr(commits, "COMMIT_EVERY", 0)
    webcensus.run(write_list(tmp_path, NAMES), tmp_path / "survey", dry_run=True, **FAST, **lab.options)
    with closing(page_file.connect_writer(tmp_path / "survey/pages.sqlite")) as db:
        cursor = db.execute("SELECT * FROM sqlite_master")
        committed = []

        def release_at_the_end(task, done, total):
            if task == "Visiting" and done == total and not committed:
                committed.append(list(tmp_path.glob("survey/visits/*.parquet")))
                cursor.close()

        run_in(lab, tmp_path, NAMES, progress=release_at_the_end)
        counts = [
            db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in ("visits", "contents")
        ]
    assert committed == [[]]  # all visits were made meanwhile, and none counted without its page
    assert counts == [40, 6]  # two pages, the 404 of robots.txt, two certificates, and the empty content


@pytest.mark.parametrize("fault", ["nearly full", "cannot be written"])
def test_a_run_goes_on_without_pages_and_says_so(lab, tmp_path, monkeypatch, caplog, fault):
    options = FAST | lab.options | {"report": False}
    webcensus.run(write_list(tmp_path, NAMES), tmp_path / "survey", dry_run=True, **options)
    if fault == "nearly full":
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**7))
    else:
        (tmp_path / "survey/pages.sqlite").write_text("torn" * 1000)
    assert run_in(lab, tmp_path, NAMES).total("sites")["low"] == 40
    [warning] = [it for it in caplog.messages if "goes on without keeping pages" in it]
    assert fault in warning


def test_a_dry_run_prints_the_disk(lab, tmp_path):
    listed = write_list(tmp_path, NAMES)
    said = cli("run", listed, "--out", tmp_path / "out", "--dry-run", *lab.arguments).stdout
    assert re.search(r"Disk: about 1 MB for the tables and 1 MB for the pages\. Free: \d", said)
    for options, pages in (({}, 10**6), ({"warc": True}, 1_200_000), ({"pages": False}, 0)):
        plan = webcensus.run(listed, tmp_path / "out", dry_run=True, **options, **lab.options).plan()
        assert plan.disk[:2] == (40_000, pages)
    with pytest.raises(webcensus.InputError, match="give one of them"):
        webcensus.run(listed, tmp_path / "out", warc=True, pages=False, **lab.options)


def test_a_lock_is_waited_for_and_only_damage_is_called_so(tmp_path, monkeypatch, caplog):
    folder = Folder(tmp_path, Manifest("run", "2026-01-01"))
    path = tmp_path / "pages.sqlite"
    visits = [Packer().pack(name, 1, "note", [name.encode()]) for name in NAMES]
    wanted = [(name, 1) for name in NAMES]
    path.touch()  # as a run leaves it that was killed before its first commit
    assert (list(read_visits(folder, wanted)), path.stat().st_size) == ([], 0)

    monkeypatch.setattr(page_file, "_SILENT_WAIT", 0)
    with (
        closing(PageWriter(folder)) as writer,
        closing(sqlite3.connect(path, check_same_thread=False)) as other,
    ):
        writer.add(visits[:10])
        writer.commit()
        cursor = other.execute("SELECT * FROM visits")
        writer.add(visits[10:20])
        assert not writer.commit_unless_locked()
        threading.Timer(0.05, cursor.close).start()
        writer.commit()

        other.execute("BEGIN EXCLUSIVE")
        writer.add(visits[20:])
        with monkeypatch.context() as patch, pytest.raises(webcensus.RunError, match=r"keeps .* locked"):
            patch.setattr(page_file, "READERS_PATIENCE", 0)
            list(read_visits(folder, wanted))
        threading.Timer(0.05, other.rollback).start()
        assert list(read_visits(folder, wanted)) == visits[:20]
        assert writer.commit_unless_locked()
    assert list(read_visits(folder, wanted)) == visits
    assert set(caplog.messages) == {f"waiting for another program to release its lock on {path}"}
    assert list(tmp_path.iterdir()) == [path]

    with limited(resource.RLIMIT_NOFILE, 0), pytest.raises(webcensus.RunError, match="Too many open files"):
        list(read_visits(folder, wanted))


@pytest.mark.parametrize("name", ["", "jane-doe.html"])
def test_a_gzipped_body_is_stored_as_it_came_unless_its_header_has_a_name(name):
    body, sent = b"<p>one line of many</p>" * 200, io.BytesIO()
    with gzip.GzipFile(name, "wb", 1, sent) as packing:
        packing.write(body)
    packed = Packer().pack("a.test", 0, "note", [decode(sent.getvalue(), "gzip")])
    [stored] = packed.contents.values()
    assert packed.unpacked() == ("note", [body])
    assert (stored == sent.getvalue()) == (not name)
    assert b"jane" not in stored
