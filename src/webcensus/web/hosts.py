"""Quick reading of one survey's table `hosts`. Whatever a visitor gave reaches SQL as a parameter."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypedDict, cast

from duckdb import DuckDBPyConnection

from webcensus.report.rows import Figures, Fit
from webcensus.stats.tally import UNKNOWN, tally
from webcensus.store.database import identifier, parquet
from webcensus.store.tables import HOSTS
from webcensus.web.catalogue import Month

PAGE = 50
_TALLIED = """host, domain, ip, family, site, visited, could_not_tell, heads_domain, structure, weight,
              families, sampled_families, structure_families, content_families"""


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


class Part(TypedDict):
    key: str | None
    seen: int
    estimate: float


class Place(TypedDict):
    names: int
    families: int | None
    sampled_families: int | None
    network: str | None
    country: str | None


@dataclass(frozen=True, slots=True)
class Selection:
    """Some names of a survey."""

    db: DuckDBPyConnection
    month: Month
    conditions: tuple[str, ...] = ("true",)
    values: tuple[object, ...] = ()

    def where(self, condition: str, *values: object) -> Self:
        return replace(self, conditions=(*self.conditions, f"({condition})"), values=self.values + values)

    def having(self, column: str, key: str | None) -> Self:
        """Those in a row of a breakdown by the column."""
        if key is None:
            return self
        name = identifier(column)
        return self.where(f"coalesce({name}, '') IN ('', ?)" if key == UNKNOWN else f"{name} = ?", key)

    def under(self, domain: str | None) -> Self:
        return self.where("host = ? OR ends_with(host, ?)", domain, f".{domain}") if domain else self

    def rows(self, select: str, *values: object, then: str = "") -> list[dict[str, Any]]:
        """`values` are for the placeholders in `select`."""
        with self.db.cursor() as cursor:
            cursor.execute(f"SELECT {select} FROM {self._source} {then}", [*values, *self.values])
            names = [column[0] for column in cursor.description]
            return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

    def page(self, *, after: str | None = None, before: str | None = None, size: int = PAGE) -> Listing:
        """In order of name. The bounds are names and not numbers, so that the last page is as quick as the first."""
        nearest, beyond, bound = ("max", "host < ?", before) if before else ("min", "host > ?", after or "")
        select = f"""count(*) AS total, count(*) FILTER ({beyond}) AS ahead,
                     {nearest}(host, {size:d}) FILTER ({beyond}) AS hosts"""
        [found] = self.rows(select, bound, bound)
        hosts, total = sorted(found["hosts"] or []), found["total"]
        offset = found["ahead"] - len(hosts) if before else total - found["ahead"]
        return Listing(
            total=total,
            offset=offset,
            rows=self._listed(hosts) if hosts else [],
            previous=hosts[0] if hosts and offset else None,
            next=hosts[-1] if hosts and offset + len(hosts) < total else None,
        )

    def parts(self, columns: Sequence[str]) -> dict[str, list[Part]]:
        """The sites by each column, the largest first."""
        names = ", ".join(map(identifier, columns))
        sums = f"{names}, grouping({names}) AS others, count(*) AS seen, sum(weight) AS estimate"
        found: dict[str, defaultdict[str, list[float]]] = {each: defaultdict(lambda: [0, 0.0]) for each in columns}
        for row in self.where("site").rows(sums, then=f"GROUP BY GROUPING SETS ({names})"):
            column = columns[f"{row['others']:0{len(columns)}b}".index("0")]
            part = found[column][row[column] or UNKNOWN]
            part[:] = part[0] + row["seen"], part[1] + row["estimate"]
        return {
            column: [
                Part(key=key, seen=int(seen), estimate=estimate)
                for key, (seen, estimate) in sorted(parts.items(), key=lambda it: (-it[1][1], it[0]))
            ]
            for column, parts in found.items()
        }

    def figures(self) -> tuple[Place, Figures]:
        """For the names of one address."""
        [counts] = self.rows(
            """count(*) AS names, count(*) FILTER (heads_domain) AS domains, max(families) AS families,
               max(sampled_families) AS sampled_families, max(network) AS network, max(country) AS country"""
        )
        # The names that were not drawn add nothing to a tally, and a parking address has millions.
        drawn = self.where("sampled")
        with self.db.cursor() as cursor:
            cursor.execute(f"CREATE TEMP TABLE drawn AS SELECT {_TALLIED} FROM {drawn._source}", drawn.values)
            whole, _ = tally(cursor, "drawn")
        fit = Fit.of(whole, names=counts["names"], domains=counts.pop("domains"))
        return cast(Place, counts), fit.figures(whole)

    def _listed(self, hosts: list[str]) -> list[Listed]:
        named = Selection(self.db, self.month).where(f"host IN ({', '.join('?' * len(hosts))})", *hosts)
        return cast(list[Listed], named.rows(", ".join(Listed.__annotations__), then="ORDER BY host"))

    @property
    def _source(self) -> str:
        return f"{parquet([self.month.folder.file(HOSTS)])} WHERE {' AND '.join(self.conditions)}"
