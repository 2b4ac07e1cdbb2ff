"""One way to read the cells of a column."""

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple


class Kind(StrEnum):
    """The values are what a message says that a column holds."""

    NUMBERS = "numbers"
    DATES = "dates"
    FLAGS = "yes and no"
    TEXT = "text"


class Reading(NamedTuple):
    """Each function takes SQL for a cell, and gives SQL."""

    kind: Kind
    value: Callable[[str], str]
    """It is null for a cell that cannot be read so."""
    cells: int
    """How many cells it reads."""
    band: Callable[[str], str]
    """The text of a value's row, for a column that has too many values to give each a row."""
    doubt: str | None = None
    """Why the values may be others than it reads, in words that follow the column's name."""


def quoted(cell: str) -> str:
    return repr(cell[:60])
