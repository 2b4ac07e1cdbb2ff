"""A survey's figures, from the view `hosts`: what `summary --json` prints."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict

from duckdb import DuckDBPyConnection

from webcensus.errors import InputError
from webcensus.stats.estimate import Estimate, fitting_scale
from webcensus.stats.tally import UNKNOWN, Breakdown, Measure, Tally, tally

FORMAT = 1
STANDARD_COLUMNS = ("vendor", "product", "os", "network", "country", "category", "suffix")
WIDE_ADDRESSES = 5

_SAMPLED_ADDRESS = "CASE WHEN sampled_families < families THEN ip END"


class Figures(TypedDict):
    sites: Estimate
    domains: Estimate
    active_sites: Estimate
    content_sites: Estimate


class Row(Figures):
    key: str


class WideAddress(TypedDict):
    """An address that was only sampled, and its active sites."""

    ip: str
    names: int
    families: int
    sampled_families: int
    could_not_tell: int
    estimate: float
    floor: float
    ceiling: float


class Summary(Figures):
    format: int
    date: str
    complete: bool
    domain: str | None
    """The suffix to which the figures are narrowed."""
    names: int
    invalid: int
    resolved: int
    addresses: int
    visited: int
    could_not_tell: int
    could_not_tell_sites: int
    """Those of `could_not_tell` that answered, but showed us no front page."""
    could_not_tell_by_reason: dict[str, int]
    wide_addresses: list[WideAddress]
    by: dict[str, list[Row]]
    deep: None


@dataclass(frozen=True, slots=True)
class _Scope:
    """The names that a summary is about."""

    source: str
    parameters: dict[str, str]


def summarise(
    db: DuckDBPyConnection,
    *,
    date: str,
    complete: bool,
    invalid: int,
    domain: str | None = None,
    by: Sequence[str] = (),
) -> Summary:
    """The figures of the names in `hosts`, or of the clean name `domain` and those under it.

    `by` names columns of `hosts` to break the figures down by, beside the standard ones.
    """
    columns = list(dict.fromkeys([*STANDARD_COLUMNS, *_columns_named(db, by)]))
    scope = _scope(domain)
    [(names, domains, resolved, addresses, visited, untold_sites)] = db.execute(
        f"""SELECT count(*), count(*) FILTER (heads_domain), count(ip), count(DISTINCT ip),
                   count(*) FILTER (visited), count(*) FILTER (site AND could_not_tell)
            FROM {scope.source}""",
        scope.parameters,
    ).fetchall()
    reasons = _reasons(db, scope)
    breakdowns = [Breakdown(_SAMPLED_ADDRESS, _SAMPLED_ADDRESS), *map(_breakdown, columns)]
    whole, (by_address, *tables) = tally(db, scope.source, breakdowns, scope.parameters)
    fit = _Fit.of(whole, names=names, domains=domains)
    return {
        "format": FORMAT,
        "date": date,
        "complete": complete,
        "domain": domain,
        "names": names,
        "invalid": invalid,
        "resolved": resolved,
        "addresses": addresses,
        "visited": visited,
        "could_not_tell": sum(reasons.values()),
        "could_not_tell_sites": untold_sites,
        "could_not_tell_by_reason": reasons,
        **fit.figures(whole),
        "wide_addresses": _wide_addresses(db, scope, by_address),
        "by": {column: _rows(table, fit) for column, table in zip(columns, tables, strict=True)},
        "deep": None,
    }


def _scope(domain: str | None) -> _Scope:
    if domain is None:
        return _Scope("hosts", {})
    return _Scope("(FROM hosts WHERE ends_with('.' || host, $suffix))", {"suffix": f".{domain}"})


def _columns_named(db: DuckDBPyConnection, wanted: Sequence[str]) -> list[str]:
    """The columns of `hosts` that a user means, in the view's own spelling."""
    columns = {column.casefold(): column for column in db.sql("FROM hosts").columns}
    for name in wanted:
        if name.casefold() not in columns:
            choices = ", ".join(sorted(columns.values()))
            raise InputError(
                f"there is no column {name!r} to break the figures down by; choose from {choices}"
            )
    return [columns[name.casefold()] for name in wanted]


def _breakdown(column: str) -> Breakdown:
    quoted = '"' + column.replace('"', '""') + '"'
    # `blocked` says that we did not see the page, not what the page is: it may belong in any category.
    return Breakdown(quoted, untold_key="NULL" if column == "category" else quoted)


def _reasons(db: DuckDBPyConnection, scope: _Scope) -> dict[str, int]:
    query = f"""SELECT coalesce(outcome::VARCHAR, '{UNKNOWN}'), count(*) FROM {scope.source}
                WHERE could_not_tell GROUP BY 1 ORDER BY 2 DESC, 1"""
    return dict(db.execute(query, scope.parameters).fetchall())


@dataclass(frozen=True, slots=True)
class _Fit:
    """Keeps figures within the size of the list. All rows shrink alike, so they still add up to the whole."""

    limits: Mapping[Measure, int]
    scales: Mapping[Measure, float]

    @classmethod
    def of(cls, whole: Tally, *, names: int, domains: int) -> "_Fit":
        limits = dict.fromkeys(Measure, names) | {Measure.DOMAINS: domains}
        return cls(limits, {each: fitting_scale(whole.bands[each], limits[each]) for each in Measure})

    def figures(self, row: Tally, unplaced: Tally | None = None) -> Figures:
        """The figures of `row`, to which the untold names of `unplaced` may belong too."""

        def estimate(measure: Measure) -> Estimate:
            also = unplaced.untold[measure] if unplaced else 0.0
            return row.estimate(
                measure, limit=self.limits[measure], scale=self.scales[measure], also_untold=also
            )

        return Figures(
            sites=estimate(Measure.SITES),
            domains=estimate(Measure.DOMAINS),
            active_sites=estimate(Measure.ACTIVE_SITES),
            content_sites=estimate(Measure.CONTENT_SITES),
        )


def _rows(table: Mapping[str, Tally], fit: _Fit) -> list[Row]:
    rows: list[Row] = [
        {"key": key, **fit.figures(row, None if key == UNKNOWN else table.get(UNKNOWN))}
        for key, row in table.items()
        if row.seen(Measure.SITES)
    ]
    return sorted(rows, key=lambda row: (-row["sites"]["estimate"], row["key"]))


def _wide_addresses(db: DuckDBPyConnection, scope: _Scope, table: Mapping[str, Tally]) -> list[WideAddress]:
    query = f"""SELECT ip, count(*), families, sampled_families, count(*) FILTER (could_not_tell)
                FROM {scope.source} WHERE sampled_families < families GROUP BY ALL"""
    wide = []
    for ip, names, families, sampled_families, untold in db.execute(query, scope.parameters).fetchall():
        # Under a suffix, an address may have names of which none was drawn.
        row = table.get(ip) or Tally.undrawn(reach=families / sampled_families - 1)
        scale = fitting_scale(row.bands[Measure.ACTIVE_SITES], names)
        active = row.estimate(Measure.ACTIVE_SITES, limit=names, scale=scale)
        if active["high"] - active["low"] >= 1:
            wide.append(
                WideAddress(
                    ip=ip,
                    names=names,
                    families=families,
                    sampled_families=sampled_families,
                    could_not_tell=untold,
                    estimate=active["estimate"],
                    floor=active["low"],
                    ceiling=active["high"],
                )
            )
    wide.sort(key=lambda address: (address["floor"] - address["ceiling"], address["ip"]))
    return wide[:WIDE_ADDRESSES]
