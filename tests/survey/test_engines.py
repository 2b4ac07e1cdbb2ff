"""A database engine that is used again keeps nothing of its last work."""

import duckdb
import pytest

from webcensus.store.database import empty_database, read_only, scalar


def test_nothing_is_left_and_cursors_share_the_new_tables(tmp_path):
    for number in range(3):
        with empty_database(tmp_path / str(number)) as db, db.cursor() as cursor:
            assert db.execute("SHOW ALL TABLES").fetchall() == []
            db.execute(
                f"CREATE TABLE a AS SELECT {number}; CREATE TEMP TABLE b (x INT); CREATE MACRO m() AS 1"
            )
            assert scalar(cursor, "FROM a") == number
            assert scalar(db, "SELECT current_setting('temp_directory')") == str(tmp_path / str(number))


def test_one_that_a_query_has_locked_is_not_used_again(tmp_path):
    (outside := tmp_path / "outside.csv").write_text("x\n1\n")
    with empty_database(tmp_path / "a") as db:
        with read_only(db, tmp_path / "survey", "SELECT 1") as rows:
            assert rows.read_all().num_rows == 1
        with pytest.raises(duckdb.PermissionException):
            db.execute(f"FROM '{outside}'")
    with empty_database(tmp_path / "b") as db:
        assert scalar(db, f"FROM '{outside}'") == 1


def test_two_at_once_are_apart(tmp_path):
    with empty_database(tmp_path / "a") as first, empty_database(tmp_path / "b") as second:
        first.execute("CREATE TABLE a (x INT)")
        assert second.execute("SHOW ALL TABLES").fetchall() == []
