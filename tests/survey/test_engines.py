"""A database engine that is used again keeps nothing of its last work."""

import itertools

import duckdb
import pytest

from webcensus.errors import InputError
from webcensus.estimators.columns import parse
from webcensus.store.database import empty_database, scalar
from webcensus.store.user_sql import one_select, read_only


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


WRITING = [
    "COPY t TO '{file}'",
    "WITH w AS (COPY t TO '{file}') FROM w",
    "WITH w AS (INSERT INTO t VALUES (2) RETURNING *) FROM w",
    "WITH w AS (DELETE FROM t RETURNING *) FROM w",
    "WITH w AS (UPDATE t SET a = 2 RETURNING *) FROM w",
    "FROM query('WITH w AS (COPY t TO ''{file}'') FROM w')",
    "FROM json_execute_serialized_sql(json_serialize_sql('WITH w AS (COPY t TO ''{file}'') FROM w'))",
    "FROM system.main.\"Enable_Logging\"(storage = 'file', storage_path = '{file}')",
    "FROM enable_profiling(save_location = '{file}')",
    "FROM checkpoint()",
    "SELECT ('x').write_log()",
    "SELECT json_serialize_plan('FROM enable_logging()')",
    "ATTACH '{file}.db' AS other",
    "EXPORT DATABASE '{file}.d'",
    "SET VARIABLE a = 1",
    "PRAGMA enable_profiling",
    "CALL checkpoint()",
    "EXPLAIN ANALYZE COPY t TO '{file}'",
]
PLACES = [
    "{}",
    "SELECT 1; {}",
    "SUMMARIZE {}",
    "SELECT 1 UNION ALL ({})",
    "FROM t, LATERAL ({}) ORDER BY 1",
    "FROM range((SELECT count(*) FROM ({})))",
    "SELECT [a FOR a IN [1]] FROM t LIMIT (SELECT count(*) FROM ({}))",
]
READING = [
    "DESCRIBE t",
    "SUMMARIZE t",
    "SHOW TABLES",
    "PIVOT t ON a IN (1);",
    "WITH RECURSIVE r(n) AS (SELECT 1 UNION SELECT n + 1 FROM r WHERE n < 3) FROM r EXCEPT FROM t",
    "SELECT 'COPY' AS cte_map, {{'type': 'TABLE_FUNCTION'}} FROM t, unnest([1]), range(2) ORDER BY random()",
    "FROM read_csv('{file}')",
]


def test_no_query_writes_at_any_depth(tmp_path):
    (file := tmp_path / "a.csv").write_text("a\n7\n")
    with empty_database(tmp_path / "spill") as db:
        db.execute("CREATE TABLE t AS SELECT 1 AS a")
        for place, sql in itertools.product(PLACES, WRITING):
            with pytest.raises((InputError, duckdb.ParserException)):
                one_select(db, place.format(sql.format(file=file)))
        with (
            pytest.raises(InputError, match="COPY is refused"),
            read_only(db, tmp_path, WRITING[1].format(file=file)) as rows,
        ):
            rows.read_all()
    assert [(path, path.read_text()) for path in tmp_path.iterdir()] == [(file, "a\n7\n")]


def test_no_expression_holds_what_writes(tmp_path):
    with empty_database(tmp_path) as db:
        for sql in WRITING:
            for expression in (f"({sql}) ISNULL", f"1; {sql}", f"1 UNION ({sql})"):
                with pytest.raises(InputError):
                    parse(db, expression)
        for expression in ("title.write_log()", "json_serialize_plan(title)"):
            with pytest.raises(InputError, match="may not call"):
                parse(db, expression)


@pytest.mark.parametrize("sql", READING)
def test_what_only_reads_is_answered(tmp_path, sql):
    (file := tmp_path / "a.csv").write_text("a\n7\n")
    with empty_database(tmp_path / "spill") as db:
        db.execute("CREATE TABLE t AS SELECT 1 AS a")
        with read_only(db, tmp_path, sql.format(file=file)) as rows:
            assert rows.read_all().num_rows
