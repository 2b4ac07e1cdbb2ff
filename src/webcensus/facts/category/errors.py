"""The classifier's error rates, as measured on real pages that its rules had not seen.

They decide no page's category, so they are no part of the fact's version.
"""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from webcensus.rulefiles import read_rows

ERRORS_FILE = Path(__file__).with_name("errors.tsv")

MISSED = "missed"  # templates taken for content, of the placeholders' templates that come with a 2xx status
LOST = "lost"  # real sites taken for something else, of all real sites
CONFUSED = "confused"  # templates given another kind of placeholder, of those that were not missed
# With a category after it: the templates that truly had it, of those that were missed.
MISSED_AS = "missed_as_"


class ErrorRate(NamedTuple):
    rate: str
    set: str
    """The labelled pages on which it was measured."""
    errors: float
    """A template counts by the share of its pages that were misjudged."""
    cases: float
    note: str

    @property
    def counted(self) -> float:
        """With half an error more, so that a rate of which none was seen is not taken to be 0."""
        return self.errors + 0.5

    @property
    def chance(self) -> float:
        return self.counted / (self.cases + 1)

    @property
    def odds(self) -> float:
        return self.chance / (1 - self.chance)


@cache
def error_rates() -> tuple[ErrorRate, ...]:
    return tuple(
        ErrorRate(row["rate"], row["set"], float(row["errors"]), float(row["cases"]), row["note"])
        for row in read_rows(ERRORS_FILE)
    )


def pooled(rate: str, rows: Iterable[ErrorRate] | None = None) -> ErrorRate:
    """A rate over all the sets that measured it, or over those of some `rows`."""
    sets = [row for row in rows or error_rates() if row.rate == rate]
    return ErrorRate(rate, "all", sum(row.errors for row in sets), sum(row.cases for row in sets), "")
