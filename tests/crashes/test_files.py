"""A file that cannot be written is absent or as it was, and one that cannot be read is not thereby damaged."""

import errno
import os
import resource
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import webcensus
from tests.crashes.limits import limited
from webcensus.store.damage import is_readable
from webcensus.store.drafts import write_users_text
from webcensus.store.opening import open_to_write
from webcensus.store.opt_outs import OptOuts
from webcensus.web.catalogue import Catalogue
from webcensus.web.explorer import add_name

RELEASED = Path(__file__).parents[1] / "release/format-2-full"


@pytest.fixture
def survey(tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "survey")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("sheet.csv", lambda survey, out: webcensus.audit(survey, out=out)),
        ("older.csv", webcensus.export),
        ("older.parquet", webcensus.export),
        ("older.html", webcensus.write_report),
    ],
)
def test_a_write_that_fails_halfway_names_its_cause_and_leaves_all_as_it_was(survey, tmp_path, name, write):
    if name.startswith("older"):
        (tmp_path / name).write_text("older")
    before = contents(tmp_path)
    with pytest.raises(webcensus.InputError, match=r"\(File too large\)"), limited(resource.RLIMIT_FSIZE, 64):
        write(survey, tmp_path / name)
    assert contents(tmp_path) == before


def test_a_list_gains_a_whole_name_or_none(tmp_path):
    add_name(listed := tmp_path / "added.txt", "a.test")
    with pytest.raises(OSError, match="No space"), limited(resource.RLIMIT_FSIZE, 12):
        add_name(listed, "b.co.uk")
    assert listed.read_text() == "a.test\n"


def test_a_link_stays_a_link_and_a_private_file_private(tmp_path):
    (file := tmp_path / "file").touch(0o600)
    (link := tmp_path / "link").symlink_to(file)
    write_users_text(link, "new")
    assert (link.is_symlink(), file.read_text(), file.stat().st_mode & 0o777) == (True, "new", 0o600)


def test_a_sound_file_that_cannot_be_opened_is_not_set_aside(survey, monkeypatch):
    with pytest.raises(webcensus.RunError, match="Too many open files"), limited(resource.RLIMIT_NOFILE, 0):
        is_readable(survey / "hosts.parquet")

    def refuse(*_, **__):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))

    before = contents(survey)
    catalogue = Catalogue(survey, OptOuts)
    monkeypatch.setattr(pq, "read_metadata", refuse)  # tests may run as root, whom nothing is denied
    with pytest.raises(webcensus.RunError, match="Permission denied"), open_to_write(survey, repairs="run"):
        pass
    with pytest.raises(webcensus.RunError, match="Permission denied"):
        webcensus.open_survey(survey).summary()
    [unusable] = catalogue.snapshot().unusable
    assert (unusable.damaged, contents(survey)) == (False, before)
    monkeypatch.undo()
    assert len(catalogue.snapshot().months) == 1
