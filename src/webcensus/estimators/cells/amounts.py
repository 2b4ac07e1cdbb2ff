"""What each row adds to a population's figures, where that is not simply one name.

After an audit, a site is divided into a part for each category that it may be of. A number that is known of every name
multiplies its part. A number that only a visit shows divides the name once more: the share of the largest number that
it has counts, and the rest fails a condition. So every estimator that holds for counts holds for such totals too.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from duckdb import DuckDBPyConnection

from webcensus.estimators.cells.questions import Key, Population
from webcensus.estimators.measures import Measure
from webcensus.estimators.misjudged import BEHIND_WALL, PART
from webcensus.estimators.remembered import remembered

_WHOLE = "1::DOUBLE"


@dataclass(frozen=True, slots=True)
class Amounts:
    """`source`, `part` and `number` are SQL."""

    population: Population
    source: str
    rows: int
    """About how many `source` has."""
    part: str = _WHOLE
    number: str = "1::DOUBLE"
    scale: float = 1.0
    """What a figure is multiplied by at the end. It keeps the numbers near 1, as those of a count are."""
    is_corrected: bool = False

    @classmethod
    def of(cls, db: DuckDBPyConnection, population: Population, asked: Iterable[str]) -> Self:
        """`asked` is the SQL of the keys and measures, which decides whether an audit changes anything."""
        names = population.nearby
        [(rows,)] = remembered(db, f"SELECT count(*) FROM {names}", population.states)
        amounts = cls(population, names, rows)
        classifier = population.classifier
        if (
            classifier
            and classifier.look.is_audited
            and classifier.decides(" ".join([*asked, *population.terms]))
        ):
            source = classifier.corrected(names)
            amounts = replace(amounts, source=source, rows=2 * amounts.rows, part=PART, is_corrected=True)
        return amounts._totalling(db, population.number) if population.number else amounts

    @property
    def is_divided(self) -> bool:
        return self.part != _WHOLE

    def behind_a_wall(self, measure: Measure) -> str | None:
        """SQL for a part that a person would call a bot wall, and that may so hide one more of a measure."""
        classifier = self.population.classifier
        if classifier and self.is_corrected and classifier.decides(measure.counting.counts):
            return BEHIND_WALL
        return None

    def _totalling(self, db: DuckDBPyConnection, number: Key) -> Self:
        value = f"coalesce(({number.sql})::DOUBLE, 0)"
        [(mean, most, has_unknown)] = db.execute(
            f"SELECT avg(nullif({value}, 0)), max({value}), bool_or({number.unknown}) FROM {self.source}"
        ).fetchall()
        if not (most and (number.on_visit or has_unknown)):
            scale = 2.0 ** round(math.log2(mean or 1))  # which divides without a loss
            return replace(self, number=f"({value} / {scale!r}::DOUBLE)", scale=scale)
        share = f"{value} / {most!r}::DOUBLE"
        source = f"""(
            FROM (SELECT *, {self.part} * if(_counts, {share}, 1 - {share}) AS _share
                  FROM (SELECT *, unnest([true, false]) AS _counts FROM {self.source}))
            WHERE _share > 0
        )"""
        population = self.population.where(Key("_counts", on_visit=True, unknown=number.unknown))
        return replace(
            self,
            population=replace(population, number=None, near=None),
            source=source,
            rows=2 * self.rows,
            part="_share",
            scale=most,
        )
