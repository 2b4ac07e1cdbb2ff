"""How often the form classifier errs, as measured on domains that it was not trained on."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from webcensus.rulefiles import read_rows

ERRORS_FILE = Path(__file__).with_name("errors.tsv")
SURE_SCORE = 0.8
"""A `database` form with a lower score is doubtful."""


class Verdicts(NamedTuple):
    """How many cases the classifier called a database surely, doubtfully, or not at all."""

    sure: int
    doubtful: int
    rejected: int


class Confusion(NamedTuple):
    """The verdicts on the cases that are, or have, a search of a database, and those on the others."""

    database: Verdicts
    other: Verdicts


class FormErrors(NamedTuple):
    sites: Confusion
    forms: Confusion


@cache
def shipped_errors() -> FormErrors:
    verdicts = {
        (row["counted"], row["truth"]): Verdicts._make(int(row[name]) for name in Verdicts._fields)
        for row in read_rows(ERRORS_FILE)
    }
    return FormErrors._make(
        Confusion._make(verdicts[counted, truth] for truth in Confusion._fields)
        for counted in FormErrors._fields
    )
