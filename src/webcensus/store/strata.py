"""The column of `hosts` that says how each page was judged. The classifier errs at other rates in each stratum."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple, Self

from duckdb import DuckDBPyConnection

from webcensus.facts.category.categories import Category
from webcensus.facts.category.notices import EVIDENCE
from webcensus.facts.category.rulebook import LABELLED
from webcensus.facts.core.declaration import Declaration
from webcensus.store.database import held, literal
from webcensus.store.hosts import column_of, own_page_sql
from webcensus.store.tables import STRATUM

SHORT_PAGE = 1000  # letters
COMMON_TEMPLATE = 10  # unrelated domains
LETTERS = "_letters"


class Judged(StrEnum):
    LONG = "long"
    SHORT = "short"
    SHELL = "shell"
    RULE = "rule"
    MODEL = "model"
    SURVEY = "survey"  # content by itself, and a placeholder by what other names show


class Spread(StrEnum):
    """How many unrelated domains show the page's template."""

    OWN = "own"
    RARE = "rare"
    COMMON = "common"


class Stratum(NamedTuple):
    category: Category
    judged: Judged
    spread: Spread

    def __str__(self) -> str:
        return " ".join(self)

    @classmethod
    def parse(cls, text: str) -> Self:
        category, judged, spread = text.split()
        return cls(Category(category), Judged(judged), Spread(spread))


def letters_sql(fingerprint: str) -> str:
    return f"try_cast(split_part({fingerprint}, ':', 3) AS INTEGER)"


def with_strata(db: DuckDBPyConnection, source: str, names: int, facts: Sequence[Declaration]) -> str:
    """`source` with STRATUM in place of LETTERS, which are those of a page that its visit took for content.

    It is null for a name with no page of its own to judge, and for a template that came labelled with the rules.
    """
    page = own_page_sql(facts)
    repeated = f"""SELECT {page} FROM {source} WHERE {page} NOTNULL
                   GROUP BY ALL HAVING min(hash(family)) <> max(hash(family))"""
    shared = f"""
        SELECT {page} AS _page, least(count(DISTINCT family), count(DISTINCT domain)) AS _domains
        FROM {source} WHERE {page} IN ({repeated}) GROUP BY ALL
    """
    judged = f"""
        CASE WHEN category = '{Category.CONTENT}' THEN
                 CASE WHEN {column_of(facts, "template", 1) or "false"} THEN '{Judged.SHELL}'
                      WHEN {LETTERS} >= {SHORT_PAGE} THEN '{Judged.LONG}' ELSE '{Judged.SHORT}' END
             WHEN {LETTERS} NOTNULL THEN '{Judged.SURVEY}'
             WHEN starts_with(evidence, {literal(EVIDENCE)}) THEN '{Judged.MODEL}' ELSE '{Judged.RULE}' END
    """
    spread = f"""CASE WHEN _domains >= {COMMON_TEMPLATE} THEN '{Spread.COMMON}'
                      WHEN _domains NOTNULL THEN '{Spread.RARE}' ELSE '{Spread.OWN}' END"""
    is_open = f"{page} NOTNULL AND category NOTNULL AND evidence IS DISTINCT FROM {literal(LABELLED)}"
    return f"""(
        SELECT * EXCLUDE ({LETTERS}, _page, _domains),
               if({is_open}, concat_ws(' ', category, {judged}, {spread}), NULL) AS {STRATUM}
        FROM (FROM {source}) LEFT JOIN {held(db, names // COMMON_TEMPLATE, shared)} ON _page = {page}
    )"""


def with_stratum(source: str, strata: str) -> str:
    """`source` with the STRATUM that `strata` has for each `host`."""
    return f"(FROM (SELECT * EXCLUDE ({STRATUM}) FROM {source}) LEFT JOIN {strata} USING (host))"
