"""A survey's figures, from the view `hosts`: all that `summary --json` prints but the deep web."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypedDict

from duckdb import DuckDBPyConnection

from webcensus.estimate.addresses import Addresses, AddressTables
from webcensus.estimate.cells.keys import Key, Question
from webcensus.estimate.dimensions import EMPTY_LIST, ITS_OWN, UNKNOWN, Dimension, bases
from webcensus.estimate.inconclusive import ShutOut, read_inconclusive, read_shut_out, shut_out_warnings
from webcensus.estimate.intervals import Estimate, with_share
from webcensus.estimate.measures import Measure
from webcensus.estimate.questions.columns import Columns
from webcensus.estimate.rows import Row, Share, SiteCounts, hides_most, read_breakdowns, rows_of, share_in
from webcensus.facts.core.declaration import MIXED, Base, Declaration
from webcensus.outcomes import DOUBTED, Outcome
from webcensus.store.database import literals
from webcensus.store.manifest import Manifest

FORMAT = 1
_MARKETS = ("network", "dns_operator", "mail_provider")


class NetworkSystems(TypedDict):
    """One of the largest networks, by operating system."""

    key: str
    os: list[Row]


class Concentration(TypedDict):
    """How much of a market its largest hosters, DNS operators or mail providers have."""

    column: str
    among: str
    """`sites`, or the `registrations` that have such a provider."""
    top_1: Share
    top_3: Share
    top_10: Share


class SiteSummary(SiteCounts, AddressTables):
    format: int
    date: str
    complete: bool
    domain: str | None
    """The suffix to which the figures are narrowed."""
    where: list[str]
    """The conditions to which they are narrowed."""
    names: int
    registrations: int
    """The list's registered domains, with a site or not."""
    invalid: int
    resolved: int
    addresses: int
    visited: int
    could_not_tell: int
    could_not_tell_sites: int
    """Those of `could_not_tell` that answered, but showed us no front page."""
    could_not_tell_by_reason: dict[str, int]
    could_not_tell_share: float
    """Of the list, with a drawn name counting for all that it stands for."""
    shut_out: list[ShutOut]
    warnings: list[str]
    networks_by_os: list[NetworkSystems]
    by: dict[str, list[Row]]
    headings: dict[str, str]
    """Of those tables in `by` that show a fact."""
    among: dict[str, str]
    """What a table of `by` counts, where that is `content_sites` or `registrations` and not `sites`."""
    concentration: list[Concentration]
    overlapping: list[str]
    """The tables of `by` in which a site may count in several rows."""
    facts: dict[str, str | None]
    """The version of each fact, or null where the survey has not recorded it."""


def summarise(
    db: DuckDBPyConnection,
    *,
    date: str,
    complete: bool,
    invalid: int,
    domain: str | None = None,
    by: Sequence[str] = (),
    facts: Sequence[Declaration] = (),
    kept: Sequence[str] = (),
    where: Sequence[str] = (),
    size: Mapping[str, int] | None = None,
    smallest_group: int = 1,
) -> SiteSummary:
    """The figures of the names in `hosts`, or of the clean name `domain` and those under it.

    `by` names columns of `hosts` to break the figures down by, beside those of its `facts`.
    """
    columns = Columns(db, "hosts", facts, kept, smallest_group, size)
    tables = {dimension.column: dimension for dimension in columns.dimensions(by)}
    population = columns.population(domain, where)
    addresses = Addresses.read(db, population.scope)
    large_networks = Key(
        f"if(network IN {literals([*addresses.networks, ''])}, network, NULL)",
        unknown=tables["network"].unknown,
    )
    of_addresses = Question(population, (addresses.key,), (Measure.ACTIVE_SITES,))
    of_systems = Question(population, (large_networks, tables["os"].key))
    found = read_breakdowns(db, population, tables, [of_addresses, of_systems])

    rows = found.by
    for name, dimension in tables.items():
        columns.sort_by_value(dimension, rows[name])
    rows["redirect"] = [row for row in rows["redirect"] if row["key"] != UNKNOWN]
    for row in rows["network"] + rows["country"]:
        row["active_share"] = share_in(with_share(row["active_sites"], row["sites"]))
    systems = []
    for network in addresses.networks:
        cells = {keys: cell for keys, cell in found.answers[of_systems].items() if keys[0] == network}
        systems.append(NetworkSystems(key=network, os=rows_of(cells, found.whole, tables["os"])))
    inconclusive = read_inconclusive(db, population.scope, found.listed(Measure.NAMES))
    shut_out = read_shut_out(db, population.scope) if inconclusive.names.keys() & DOUBTED else []
    return {
        "format": FORMAT,
        "date": date,
        "complete": complete,
        "domain": domain,
        "where": list(where),
        "names": found.listed(Measure.NAMES),
        "registrations": found.listed(Measure.REGISTRATIONS),
        "invalid": invalid,
        "resolved": addresses.resolved,
        "addresses": addresses.count,
        "visited": addresses.visited,
        "could_not_tell": sum(inconclusive.names.values()),
        "could_not_tell_sites": found.inconclusive_sites,
        "could_not_tell_by_reason": inconclusive.names,
        "could_not_tell_share": round(inconclusive.share, 6),
        "shut_out": shut_out,
        "warnings": [
            *(inconclusive.warnings() if complete else []),
            *shut_out_warnings(shut_out),
            *_outage_warnings(inconclusive.names),
            *_fact_warnings(facts),
        ],
        **found.counts,
        "by": rows,
        "headings": {name: table.heading for name, table in tables.items() if table.heading},
        "among": bases(tables.values()),
        "concentration": list(_concentration(tables.values(), rows)),
        "overlapping": [name for name, table in tables.items() if table.is_list],
        "facts": {fact.name: fact.version for fact in facts},
        "networks_by_os": systems,
        **addresses.tables(found.answers[of_addresses]),
    }


def is_mostly_inconclusive(summary: SiteSummary) -> bool:
    return hides_most(summary["could_not_tell_sites"], summary)


def _concentration(tables: Iterable[Dimension], by: Mapping[str, Sequence[Row]]) -> Iterator[Concentration]:
    for table in tables:
        if table.field not in _MARKETS or not table.is_recorded:
            continue
        figures = {row["key"]: row.get("registrations", row["sites"]) for row in by[table.column]}
        unknown = figures.pop(UNKNOWN, None)
        figures.pop(EMPTY_LIST, None)
        whole = sum(figure["estimate"] for figure in figures.values())
        if table.field == "network":
            # Without an address database, a network is a block of addresses and no hoster.
            providers = [figure for key, figure in figures.items() if key.startswith("AS")]
        else:
            providers = [figure for key, figure in figures.items() if key != ITS_OWN]
        if providers and whole:
            hidden = unknown["estimate"] if unknown else 0
            yield Concentration(
                column=table.column,
                among=table.among.value,
                top_1=_top(providers, 1, whole, hidden, table.among),
                top_3=_top(providers, 3, whole, hidden, table.among),
                top_10=_top(providers, 10, whole, hidden, table.among),
            )


def _top(providers: Sequence[Estimate], top: int, whole: float, hidden: float, among: Base) -> Share:
    """The bounds give what we could not tell to none of the largest, and to them alone."""

    def of_largest(counts: Iterable[float]) -> float:
        return sum(sorted(counts, reverse=True)[:top])

    estimate = of_largest(provider["estimate"] for provider in providers)
    low = of_largest(provider["low"] for provider in providers)
    high = of_largest(provider["high"] for provider in providers)
    if among is Base.REGISTRATIONS:  # whose rows each allow for all that is hidden
        high = estimate
    return Share(
        estimate=estimate / whole,
        low=low / (whole + hidden),
        high=min(1.0, (high + hidden) / (whole + hidden)),
    )


def _outage_warnings(reasons: Mapping[str, int]) -> Iterator[str]:
    if names := reasons.get(Outcome.OUTAGE):
        yield (
            f"Our own link, or one IP version of it, was down for {names:,} of the visits. "
            "Mend it, then use run --retry."
        )


def _fact_warnings(facts: Sequence[Declaration]) -> Iterator[str]:
    for fact in facts:
        if fact.failures:
            yield f"The fact {fact.name} failed for {fact.failures:,} of the names, so we could not tell it for them."
        if MIXED in (fact.version or ""):
            yield f"The rules of {fact.name} were not the same for all sites: analyse applies one set to all."


def wildcard_warnings(manifest: Manifest) -> list[str]:
    return [
        f"A made-up name under .{wildcard['suffix']} resolves, to {', '.join(wildcard['addresses'])}, so its zone "
        "or the resolver has a wildcard: names that do not exist may count as sites. "
        f"Listed names at that address: {wildcard['names']:,}."
        for wildcard in manifest.wildcards
    ]
