"""Quick reading of one survey's table `hosts`. Whatever a visitor gave reaches SQL as a parameter or a literal."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypedDict, cast

from duckdb import DuckDBPyConnection

from webcensus.erasures import is_stand_in_sql
from webcensus.errors import InputError
from webcensus.estimators.misjudged import SecondLook
from webcensus.estimators.surveys import columns_of
from webcensus.store.database import literal, parquet
from webcensus.store.tables import LIST_WEIGHT
from webcensus.web.catalogue import SurveyMonth
from webcensus.web.figures import FormQuestion

PAGE = 50
CHOICES = 1000  # of a filter


class Listed(TypedDict):
    host: str
    outcome: str
    title: str | None
    category: str | None
    vendor: str | None
    network: str | None


class Listing(TypedDict):
    total: int
    offset: int
    """How many come before this page."""
    rows: list[Listed]
    previous: str | None
    """The `before` of the previous page."""
    next: str | None
    """The `after` of the next page."""


class AddressCounts(TypedDict):
    names: int
    domains: int
    families: int | None
    sampled_families: int | None
    network: str | None
    country: str | None


@dataclass(frozen=True, slots=True)
class Selection:
    """Some names of a survey."""

    db: DuckDBPyConnection
    month: SurveyMonth
    conditions: tuple[str, ...] = ("true",)
    values: tuple[object, ...] = ()

    def where(self, condition: str, *values: object) -> Self:
        return replace(self, conditions=(*self.conditions, f"({condition})"), values=self.values + values)

    def of(self, question: FormQuestion, smallest_group: int = 1, *, seen_only: bool = True) -> Self:
        """Those that make the `seen` of its figure. Without `seen_only`, also the names that were not drawn."""
        if question.measure.counting.is_deep:
            raise InputError(
                "the deep web has a sample of its own, whose sites are in the view deep_sites of `query`"
            )
        # An audit's sample corrects figures, and moves no name to another list.
        look = SecondLook(self.month.date, self.month.hosts.labels)
        with self.db.cursor() as cursor:
            columns = columns_of(cursor, self.month.folder, look, asked=(), smallest_group=smallest_group)
            scope = question.population(columns).scope
        counting = question.measure.counting
        names = self.where(scope.condition).where(f"({counting.counts})::INTEGER > 0")
        if counting.per_domain:
            names = names.where("heads_domain")
        if seen_only and scope.seen:
            names = names.where("(sampled_families < families AND NOT sampled) IS NOT TRUE")
        return names

    def under(self, domain: str | None) -> Self:
        return self.where("host = ? OR ends_with(host, ?)", domain, f".{domain}") if domain else self

    def at(self, places: Sequence[int]) -> Self:
        """Those in these rows of the file, which is then read only near them."""
        return self.where(f"file_row_number IN ({', '.join(map(str, places))})" if places else "false")

    def rows(self, select: str, *values: object, then: str = "") -> list[dict[str, Any]]:
        """`values` are for the placeholders in `select`."""
        with self.db.cursor() as cursor:
            cursor.execute(f"SELECT {select} FROM {self._source} {then}", [*values, *self.values])
            names = [column[0] for column in cursor.description]
            return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

    def page(self, *, after: str | None = None, before: str | None = None, size: int = PAGE) -> Listing:
        """In order of name. The bounds are names and not numbers, so that the last page is as quick as the first."""
        bound = before or after or ""
        beyond = "host < ?" if before else "host > ?"
        nearest = "max" if before else "min"
        select = f"""count(*) AS total, count(*) FILTER ({beyond}) AS ahead,
                     arg_{nearest}(file_row_number, host, {size:d}) FILTER ({beyond}) AS places"""
        [found] = self.rows(select, bound, bound)
        chosen = replace(self, conditions=("true",), values=()).at(found["places"] or [])
        rows = cast(list[Listed], chosen.rows(", ".join(Listed.__annotations__), then="ORDER BY host"))
        total = found["total"]
        offset = found["ahead"] - len(rows) if before else total - found["ahead"]
        return Listing(
            total=total,
            offset=offset,
            rows=rows,
            previous=rows[0]["host"] if rows and offset else None,
            next=rows[-1]["host"] if rows and offset + len(rows) < total else None,
        )

    def address(self) -> AddressCounts:
        """For the names of one address. A stand-in is in no list, but it counts as its name did."""
        shown, *others = self.conditions
        [place] = replace(self, conditions=(f"({shown} OR {is_stand_in_sql('host')})", *others)).rows(
            f"""coalesce(round(sum({LIST_WEIGHT})), 0)::BIGINT AS names,
                coalesce(round(sum({LIST_WEIGHT}) FILTER (heads_domain)), 0)::BIGINT AS domains,
                max(families) AS families, max(sampled_families) AS sampled_families,
                max(network) AS network, max(country) AS country"""
        )
        return cast(AddressCounts, place)

    @property
    def _source(self) -> str:
        return f"{self.month.hosts.source(numbered=True)} WHERE {' AND '.join(self.conditions)}"


# Where each name's row lies, so that a site's history does not read every name of every survey.


class NameIndex:
    """A scratch file for each survey, of hashed names in order. One thread builds, any may read."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._files: dict[object, Path] = {}

    def build(self, month: SurveyMonth) -> None:
        if month.file_state not in self._files and not month.is_small:
            file = self._scratch / f"index-{len(self._files)}.parquet"
            with month.folder.connect() as db:
                db.execute(f"""
                    COPY (SELECT hash(host) AS key, file_row_number AS place
                          FROM {month.hosts.source(numbered=True)} ORDER BY key)
                    TO {literal(file)} (FORMAT parquet)
                """)
            self._files[month.file_state] = file

    def named(self, names: Selection, host: str) -> Selection:
        """Until the survey has its index, this is as right but slower."""
        if file := self._files.get(names.month.file_state):
            with names.db.cursor() as cursor:
                query = f"SELECT place FROM {parquet([file])} WHERE key = hash(?::TEXT)"
                names = names.at([place for (place,) in cursor.execute(query, [host]).fetchall()])
        return names.where("host = ?", host)
