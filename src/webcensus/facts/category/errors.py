"""The classifier's error rates, as measured on real pages that its rules had not seen.

They decide no page's category, so they are no part of the fact's version.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from webcensus.rulefiles import read_rows

ERRORS_FILE = Path(__file__).with_name("errors.tsv")

MISSED = "missed"  # templates taken for content, of the placeholders' templates that come with a 2xx status
LOST = "lost"  # real sites taken for something else, of all real sites
MISSED_AS = (
    "missed_as_"  # with a category after it: the templates that truly had it, of those that were missed
)


class ErrorRate(NamedTuple):
    rate: str
    set: str
    """The labelled pages on which it was measured."""
    errors: float
    """A template counts by the share of its pages that were misjudged."""
    cases: float
    note: str


@cache
def error_rates() -> tuple[ErrorRate, ...]:
    return tuple(
        ErrorRate(row["rate"], row["set"], float(row["errors"]), float(row["cases"]), row["note"])
        for row in read_rows(ERRORS_FILE)
    )


def pooled(rate: str) -> float:
    """A rate over all the sets that measured it."""
    rows = [row for row in error_rates() if row.rate == rate]
    return sum(row.errors for row in rows) / sum(row.cases for row in rows)
