"""What a kept or joined column holds. It is decided once, from all its cells, for every table and expression."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from duckdb import DuckDBPyConnection

from webcensus.estimators.kept.dates import as_dates, without_time
from webcensus.estimators.kept.numbers import as_numbers
from webcensus.estimators.kept.reading import Kind, Reading, quoted
from webcensus.estimators.kept.texts import is_yes, kind_of, says_nothing, spelling_of
from webcensus.progress import log
from webcensus.store.database import holding, identifier, scalar

_MOSTLY = 0.95
_MOST_ROWS = {Kind.NUMBERS: 50, Kind.DATES: 12}  # a column with more values is put in bands
_BANDS_IN_ORDER = "ORDER BY try_cast(split_part(band, '-', 1) AS HUGEINT) NULLS FIRST"


@dataclass(frozen=True, eq=False)
class KeptType:
    kind: Kind
    read: Callable[[str], str]
    """From SQL for a cell to SQL for its value."""
    row: str
    """SQL for the text of a name's row in a table."""
    holds: str
    """What the column holds, in words that follow its name. For text, that is why it is no number or date."""
    is_banded: bool = False
    places: Mapping[str, int] = field(default_factory=dict)
    """The order of the rows of numbers or dates."""
    unread: str = "false"
    """SQL for whether a name's cell has a value that we could not read."""
    is_ambiguous: bool = False
    """Whether it is text only because its numbers or dates can be read in two ways."""


def type_of(db: DuckDBPyConnection, source: str, column: str) -> KeptType:
    """Several months have one type and spelling where `source` has them all."""
    name = f"{identifier(column)}::TEXT"
    texts = f"SELECT {name} AS cell FROM {source}"
    counted = f"(SELECT cell, count(*) AS times FROM ({texts}) WHERE cell NOTNULL GROUP BY 1)"
    # A rank or a time of day may differ for each of millions of names. Their digits decide nothing.
    shortened = rf"""CASE WHEN regexp_full_match(cell, '[1-9]\d{{3,6}}') THEN cell[:3] || repeat('0', strlen(cell) - 3)
                          ELSE {without_time("cell")} END"""
    select = f"""
        FROM (SELECT {shortened} AS cell, count(*) AS times FROM ({texts}) GROUP BY 1) WHERE NOT {says_nothing("cell")}
    """
    with holding(db, 0, select) as cells:
        total = scalar(db, f"SELECT coalesce(sum(times), 0) FROM {cells}")
        best = max(as_dates(db, cells), as_numbers(db, cells), key=lambda reading: reading.cells)
        is_stray = f"{best.value('cell')} ISNULL" if best.cells else "true"
        unread = f"SELECT arg_min(cell, (-times, cell)) FROM {cells} WHERE {is_stray}"
        stray = quoted(scalar(db, unread)) if best.cells < total else None
        is_typed = total > 0 and best.cells >= _MOSTLY * total
        if is_typed and not best.doubt:
            typed = _typed(db, best, counted, cells, name)
            if not stray:
                return typed
            log.warning(
                f"the column {column} holds {best.kind}, but {total - best.cells:,} of its cells, such as {stray}, "
                "cannot be read so: they count as unknown"
            )
            return replace(typed, unread=f"(({typed.row} ISNULL AND NOT {says_nothing(name)}) IS TRUE)")
        text = _text(db, kind_of(db, cells), counted, name)
        if is_typed and best.kind is Kind.DATES:  # the year is sure in either order of day and month
            years = _typed(db, best, counted, cells, name)
            text = (
                replace(text, row=years.row, is_banded=True, places=years.places) if years.is_banded else text
            )
    if is_typed:
        return replace(text, holds=str(best.doubt), is_ambiguous=True)
    return replace(text, holds=f"holds {text.kind}, such as {stray}") if stray else text


def _typed(db: DuckDBPyConnection, reading: Reading, counted: str, cells: str, name: str) -> KeptType:
    """`counted` has the column's distinct cells, and `cells` has them shortened."""
    most = _MOST_ROWS[reading.kind]
    value = reading.value("cell")
    for source in (cells, counted):  # the shortened ones are quicker, and have no more values
        values = db.execute(f"""
            SELECT value::TEXT FROM (SELECT DISTINCT {value} AS value FROM {source}) AS found
            WHERE value NOTNULL ORDER BY found.value LIMIT {most + 1}
        """).fetchall()
        if len(values) > most:
            break
    row = f"{reading.value(name)}::TEXT"
    if is_banded := len(values) > most:
        row = reading.band(reading.value(name))
        # Shortening may move a number to the edge of the band below, so each cell also stands for the next number.
        near = (
            f"SELECT DISTINCT unnest([value, value + 1]) AS value FROM (SELECT {value} AS value FROM {cells})"
        )
        bands = f"SELECT DISTINCT {reading.band('value')} AS band FROM ({near}) WHERE band NOTNULL"
        values = db.execute(f"FROM ({bands}) {_BANDS_IN_ORDER}").fetchall()
    places = {key: place for place, (key,) in enumerate(values)}
    return KeptType(reading.kind, reading.value, row, f"holds {reading.kind}", is_banded, places)


def _text(db: DuckDBPyConnection, kind: Kind, counted: str, name: str) -> KeptType:
    spelled = spelling_of(db, counted, kind)
    read = (lambda cell: is_yes(spelled(cell))) if kind is Kind.FLAGS else spelled
    return KeptType(kind, read, spelled(name), f"holds {kind}")
