"""A survey that has lost a file is refused, by that file's name, and stays as it is."""

import json
import shutil
from pathlib import Path

import pytest

import webcensus
from tests.scenarios import cli
from webcensus import InputError
from webcensus.store.folder import Folder
from webcensus.store.opening import open_to_write

RELEASED = Path(__file__).parents[1] / "release"


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def released(name, tmp_path):
    return shutil.copytree(RELEASED / name, tmp_path / name)


def opened(folder):
    with open_to_write(folder):
        pass


def edit_manifest(folder, **entries):
    manifest = json.loads((folder / "survey.json").read_text()) | entries
    kept = {key: value for key, value in manifest.items() if value is not None}
    (folder / "survey.json").write_text(json.dumps(kept))


@pytest.mark.parametrize("name", ["format-1-kept", "format-2", "format-2-full"])
def test_each_file_that_is_missing_or_cut_short_is_named_before_anything_is_written(name, tmp_path):
    folder = released(name, tmp_path)
    opened(folder)  # from now on it has a record of its files
    whole = contents(folder)
    for file in (file for file in whole if file.suffix in (".parquet", ".sqlite", ".gz")):
        for harmed in (whole[file][: len(whole[file]) // 2], None):
            (folder / file).unlink()
            if harmed:
                (folder / file).write_bytes(harmed)
            before = contents(folder)
            with pytest.raises(InputError, match=f"{folder / file} is "):
                opened(folder)
            assert contents(folder) == before
        (folder / file).write_bytes(whole[file])
    opened(folder)
    assert contents(folder) == whole


@pytest.mark.parametrize(
    "lost", ["sample", "visits/000001", "controls/000003", "must_visit", "category_labels", "networks"]
)
def test_every_writer_refuses_half_a_folder_of_an_earlier_release(lost, tmp_path):
    folder = released("format-2-full", tmp_path)
    (folder / f"{lost}.parquet").unlink()
    before = contents(folder)
    for command in (
        lambda: webcensus.analyse(folder, workers=1),
        lambda: webcensus.deep(folder, resolver="127.0.0.1:9", within="127.0.0.0/8", workers=1),
        lambda: webcensus.run(
            "unread.txt", folder, dry_run=True, resolver="127.0.0.1:9", within="127.0.0.0/8"
        ),
        lambda: webcensus.prune(folder),
        lambda: webcensus.forget(folder, "any.test"),
        lambda: webcensus.write_report(folder, folder / "report.html"),
    ):
        with pytest.raises(InputError, match=f"{lost}.parquet is damaged or missing"):
            command()
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("lost", "made_up_by", "parts"), [(1, 3, {"visits": 2}), (1, None, None), (2, None, None)]
)
def test_an_earlier_format_shows_a_lost_part_by_its_numbers_or_by_hosts(lost, made_up_by, parts, tmp_path):
    folder = released("format-1", tmp_path)
    edit_manifest(folder, parts=parts)
    assert len(Folder.open(folder).visit_files()) == 2
    (folder / f"visits/{lost:06}.parquet").unlink()
    if made_up_by:
        shutil.copy(folder / "visits/000002.parquet", folder / f"visits/{made_up_by:06}.parquet")
    with pytest.raises(InputError, match=f"visits/{lost:06}.parquet is damaged or missing"):
        opened(folder)


def test_the_gap_that_an_earlier_repair_left_is_no_loss(tmp_path):
    folder = released("format-1", tmp_path)
    (folder / "visits/000001.parquet").rename(folder / "visits/000003.parquet")
    opened(folder)
    assert [part.name for part in Folder.open(folder).visit_files()] == ["000002.parquet", "000003.parquet"]


def test_a_reader_refuses_only_where_it_needs_what_is_lost_and_that_can_be_given_up(tmp_path):
    folder = released("format-2-full", tmp_path)
    survey = webcensus.open_survey(folder)
    (folder / "controls/000003.parquet").unlink()
    assert survey.query("FROM hosts").num_rows > 0
    with pytest.raises(InputError, match=r"controls/000003\.parquet is damaged or missing.*--lost"):
        survey.query("FROM requests")
    (folder / "category_labels.parquet").unlink()
    with pytest.raises(InputError, match=r"category_labels\.parquet is damaged or missing"):
        survey.estimate("category")
    assert cli("prune", folder, "--lost").returncode == 0
    assert survey.query("FROM requests").num_rows > 0
    assert (folder / "pages.sqlite").exists()
    opened(folder)


def test_what_an_earlier_release_read_with_a_users_rules_is_not_dropped_in_silence(tmp_path):
    folder = released("format-2", tmp_path)
    aside = (folder / "readings.parquet").rename(tmp_path / "aside")
    with pytest.raises(InputError, match=r"readings\.parquet is damaged or missing"):
        opened(folder)
    aside.rename(folder / "readings.parquet")
    before = contents(folder)
    with pytest.raises(InputError, match=r"--rules \(wording\.tsv\), and has no copy"):
        webcensus.analyse(folder, workers=1)
    assert contents(folder) == before
