"""SQL that a user gives. It is taken apart by DuckDB's parser, and runs only if each part is known to only read.

DuckDB's own guards do not do: it takes a COPY inside a WITH for a SELECT, and may write wherever it may read.
"""

import contextlib
import glob
import json
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from webcensus.errors import InputError
from webcensus.store.database import batches, cause_of, literal

Node = dict[str, Any]

_READING_QUERIES = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE"}
# The engine does not say which of its table functions act, or run a text as SQL. So any other is refused.
_READING_TABLES = re.compile(
    r"range|generate_series|unnest|repeat|repeat_row|json_each|json_tree|glob|sniff_csv"
    r"|read_(parquet|text|blob|csv|csv_auto|(nd)?json(_objects)?(_auto)?)|parquet_(scan|schema|\w*metadata)"
    r"|duckdb_(columns|tables|views|functions|keywords|settings|types)|pragma_(table_info|version)|pg_timezone_names"
)
_HARMLESS = {"error", "random", "gen_random_uuid", "uuid", "uuidv4", "uuidv7"}  # of the volatile functions
_BINDS_TEXT = "json_serialize_plan"  # and binding a table function can be enough to make it act


def syntax_tree(db: duckdb.DuckDBPyConnection, sql: str) -> Node:
    """It has either `statements`, which are all of the type SELECT, or an `error` with its `error_message`."""
    [(text,)] = db.execute("SELECT json_serialize_sql(?::TEXT)", [sql]).fetchall()
    return dict(json.loads(text))


def parts(tree: Any) -> Iterator[Node]:
    """At any depth, each before those within it."""
    waiting = [tree]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            yield value
            waiting += reversed(value.values())
        elif isinstance(value, list):
            waiting += reversed(value)


def require_reading(tree: Node) -> None:
    for part in parts(tree):
        kind = part.get("type")
        if "cte_map" in part and kind not in _READING_QUERIES:  # any query may have a WITH
            raise InputError(f"{str(kind).partition('_')[0]} is refused: a survey is read-only")
        if kind == "TABLE_FUNCTION":
            name = part["function"].get("function_name", "").lower()
            is_refused = not _READING_TABLES.fullmatch(name)
        else:
            name = part.get("function_name", "").lower()
            is_refused = name.isidentifier() and name in _acting_functions()
        if is_refused:
            raise InputError(f"SQL may not call {name}, which may do more than read: a survey is read-only")


@cache
def _acting_functions() -> frozenset[str]:
    with duckdb.connect() as db:
        rows = db.execute("SELECT function_name FROM duckdb_functions() WHERE has_side_effects").fetchall()
    return frozenset({name for (name,) in rows} - _HARMLESS | {_BINDS_TEXT})


@contextlib.contextmanager
def read_only(db: duckdb.DuckDBPyConnection, folder: Path, sql: str) -> Iterator[pa.RecordBatchReader]:
    """Run a user's query, which can change nothing and read no file outside `folder`. It locks `db` so."""
    readable = ", ".join(map(literal, {str(folder), glob.escape(str(folder))}))
    db.execute(f"SET allowed_directories = [{readable}]")
    db.execute("SET enable_external_access = false; SET lock_configuration = true")
    try:
        yield batches(db.sql(one_select(db, sql)))
    except BrokenPipeError:
        raise
    # An error that comes mid-stream is Arrow's.
    except (duckdb.Error, pa.ArrowException, OSError, OverflowError) as error:
        raise InputError(cause_of(error)) from None


def one_select(db: duckdb.DuckDBPyConnection, sql: str) -> duckdb.Statement:
    try:
        statements = db.extract_statements(sql)
        tree = syntax_tree(db, sql)
        if tree["error"] or len(statements) != 1:
            raise InputError("a query is one SELECT: a survey is read-only")
        require_reading(tree)
    except (RecursionError, TypeError, UnicodeError):
        raise InputError("cannot read the query: it is nested too deeply, or is not UTF-8") from None
    return statements[0]
