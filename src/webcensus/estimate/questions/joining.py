"""A user's own columns: a table joined to `hosts`, and whether a column holds numbers, dates or plain text."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from duckdb import DuckDBPyConnection

from webcensus.errors import InputError
from webcensus.names.clean import registrable_domain
from webcensus.names.lists import Entry, read_keyed
from webcensus.progress import log
from webcensus.store.database import identifier, scalar, sql_words
from webcensus.store.spellings import warn_of_spellings
from webcensus.store.tables import TEXT, TEXTS, Table, schema
from webcensus.www import NAMES_ITS_DOMAIN

_ROWS = Table("joined_rows", schema(host=TEXT, domain=TEXT, place=pa.int64(), cells=TEXTS))
_BATCH = 65_536


class KeyedTable(NamedTuple):
    """A file, and where in it the names are, if that is not evident."""

    path: Path
    column: str | None = None
    sheet: str | None = None


class Joined(NamedTuple):
    source: str
    columns: Sequence[str]
    keys: int
    matched: int


def join(db: DuckDBPyConnection, source: str, table: KeyedTable) -> Joined:
    """A row for a domain, or for its `www.`, holds for each of its names that has no row of its own."""
    path = table.path
    titles, invalid = _load(db, table)
    columns = sql_words(titles, db.sql(f"FROM {source}").columns, "joined")
    places = range(1, len(columns) + 1)
    cells = ", ".join(f"arg_min(cells[{at}], place) AS cell_{at}" for at in places)
    differ = " OR ".join(f"min(cells[{at}]) <> max(cells[{at}])" for at in places)
    db.execute(f"""
        CREATE TABLE joined AS SELECT host, domain, {cells}, {differ} AS differ FROM {_ROWS.name} GROUP BY ALL;
        DROP TABLE {_ROWS.name};
        CREATE VIEW joined_domains AS
        FROM joined WHERE {NAMES_ITS_DOMAIN} AND (host = domain OR domain NOT IN (SELECT host FROM joined));
    """)
    matched = scalar(
        db,
        f"""SELECT count(*) FROM joined WHERE CASE WHEN {NAMES_ITS_DOMAIN}
            THEN domain IN (SELECT domain FROM {source}) ELSE host IN (SELECT host FROM {source}) END""",
    )
    [(keys, differing)] = db.execute("SELECT count(*), count_if(differ) FROM joined").fetchall()
    if not matched:
        raise InputError(f"{path}: none of its {keys:,} names is in the survey")
    if invalid:
        log.warning(f"{path}: {invalid:,} rows have no valid name, and were left out")
    if differing:
        log.warning(
            f"{path}: {differing:,} names have rows that disagree, and keep the first value of each column"
        )
    for at, title in zip(places, titles, strict=True):
        warn_of_spellings(db, "joined", f"cell_{at}", title)
    values = ", ".join(
        f"if(own.host NOTNULL, own.cell_{at}, shared.cell_{at}) AS {identifier(name)}"
        for at, name in zip(places, columns, strict=True)
    )
    select = f"""
        SELECT listed.*, {values} FROM (FROM {source}) AS listed
        LEFT JOIN joined_domains AS shared ON shared.domain = listed.domain
        LEFT JOIN (FROM joined WHERE host <> domain) AS own ON own.host = listed.host
    """
    return Joined(f"({select})", columns, keys, matched)


def _load(db: DuckDBPyConnection, table: KeyedTable) -> tuple[list[str], int]:
    """It gives the titles of the other columns, and the number of invalid rows."""
    titles: list[str] = []
    invalid = 0
    db.from_arrow(_ROWS.batch([])).create(_ROWS.name)
    records = enumerate(read_keyed(table.path, titles.extend, table.column, table.sheet))
    while chunk := list(islice(records, _BATCH)):
        rows = [
            (entry.name, registrable_domain(entry.name), place, entry.kept)
            for place, entry in chunk
            if isinstance(entry, Entry)
        ]
        db.from_arrow(_ROWS.batch(rows)).insert_into(_ROWS.name)
        invalid += len(chunk) - len(rows)
    return titles, invalid


# What a column of a user's table holds. It is stored as text, and may be numbers or dates.

_READ = 50_000  # values that decide it
_MOSTLY = 0.95
MANY_NUMBERS = 50
MANY_DATES = 12

# A number with a 0 in front is a code. We take a dot before three digits to mark decimals, not thousands.
_WHOLE = r"""CASE WHEN regexp_full_match({0}, '-?(0|[1-9]\d*|[1-9]\d{{0,2}}([, \x{{a0}}]\d{{3}})+)')
                  THEN try_cast(regexp_replace({0}, '[^\d-]', '', 'g') AS BIGINT) END"""
_DECIMAL = r"""CASE WHEN regexp_full_match({0}, '-?(0|[1-9]\d*)([.,]\d+)?')
                    THEN try_cast(replace({0}, ',', '.') AS DOUBLE) END"""
_DAY = r"regexp_extract({0}, '^(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ]\w+[-/. ]\d{{4}})([T ]|$)', 1)"
_DATES = {
    "year first": "['%Y-%m-%d', '%Y/%m/%d', '%Y.%m.%d', '%d.%m.%Y', '%d-%b-%Y', '%d %b %Y', '%d %B %Y']",
    "day first": "['%d/%m/%Y', '%d-%m-%Y']",
    "month first": "['%m/%d/%Y', '%m-%d-%Y']",
}


class KeptType(NamedTuple):
    """SQL for one column."""

    order: str
    """Its value as a number or a date, by which its rows are sorted."""
    value: str | None
    """The same for an expression. It is None for dates whose day and month cannot be told apart."""
    band: str | None
    """The text of its row in a table, where it has too many values to give each a row."""


def type_of(db: DuckDBPyConnection, source: str, column: str) -> KeptType | None:
    """None for plain text. A few cells such as "n/a" do not make it that, and count as empty."""
    name = identifier(column)
    readings = {"whole": _WHOLE.format(name), "decimal": _DECIMAL.format(name)}
    readings |= {
        order: f"try_strptime({_DAY.format(name)}, {formats})::DATE" for order, formats in _DATES.items()
    }
    first = f"(SELECT {name} FROM {source} WHERE {name} NOTNULL LIMIT {_READ})"
    readable = ", ".join(f"coalesce(sum(n) FILTER (({reading}) NOTNULL), 0)" for reading in readings.values())
    [(cells, distinct, *read)] = db.execute(f"""
        SELECT sum(n), count(*), {readable}
        FROM (SELECT {name}, count(*) AS n FROM {first} GROUP BY 1)
    """).fetchall()
    counts = dict(zip(readings, read, strict=True))
    best = max(counts, key=counts.__getitem__)
    if not cells or counts[best] < _MOSTLY * cells:
        return None
    value = f"({readings[best]})"
    if best in _DATES:
        is_ambiguous = counts["day first"] == counts["month first"] == counts[best]
        return KeptType(
            value, None if is_ambiguous else value, f"year({value})::TEXT" if distinct > MANY_DATES else None
        )
    top = f"(10 ** greatest(1, ceil(log10(greatest({value}, 1)))))::HUGEINT"
    start = f"({top} // 10 + ({top} > 10)::INTEGER)" if best == "whole" else f"({top} // 10)"
    band = f"CASE WHEN {value} < 1 THEN 'under 1' WHEN {value} < 1e30 THEN {start} || '-' || {top} END"
    return KeptType(value, value, band if distinct > MANY_NUMBERS else None)
