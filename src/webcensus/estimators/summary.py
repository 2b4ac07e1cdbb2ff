"""A survey's figures: all that `summary --json` prints but the deep web."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypedDict

from duckdb import DuckDBPyConnection

from webcensus.estimators.cells.questions import Key, Question
from webcensus.estimators.columns import Columns
from webcensus.estimators.dimensions import EMPTY_LIST, ITS_OWN, UNKNOWN, Dimension, TableNotes, notes_on
from webcensus.estimators.intervals import Estimate, Share, share_and_bounds
from webcensus.estimators.measures import Measure
from webcensus.estimators.rows import (
    Addresses,
    AddressTables,
    Row,
    SiteCounts,
    hides_most,
    read_breakdowns,
    rows_of,
)
from webcensus.facts.core.declaration import MIXED, Base, Declaration
from webcensus.outcomes import DOUBTED, Outcome
from webcensus.store.database import literals, scalar
from webcensus.store.hosts import column_of
from webcensus.store.manifest import Manifest
from webcensus.store.tables import NOT_TOLD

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


class ShutOut(TypedDict):
    network: str
    """Its name in the address database, else its address block."""
    asn: int | None
    reason: str
    """`banned`, or `all_forbidden` where no control could show a ban."""
    names: int
    """With a drawn name counting for all that it stands for."""
    addresses: int
    some_addresses: list[str]


class SiteSummary(SiteCounts, AddressTables, TableNotes):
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
    concentration: list[Concentration]
    facts: dict[str, str | None]
    """The version of each fact, or null where the survey has not recorded it."""


def summarise(
    db: DuckDBPyConnection,
    columns: Columns,
    *,
    date: str,
    complete: bool,
    invalid: int,
    domain: str | None = None,
    by: Sequence[str] = (),
    where: Sequence[str] = (),
) -> SiteSummary:
    """The figures of all names, or of the clean name `domain` and those under it. `by` adds to the usual tables."""
    tables = {dimension.column: dimension for dimension in columns.dimensions(by)}
    population = columns.population(domain, where)
    addresses = Addresses.read(db, population.rows)
    large_networks = Key(
        f"if(network IN {literals([*addresses.networks, ''])}, network, NULL)",
        unknown=tables["network"].unknown,
    )
    of_addresses = Question(population, (addresses.key,), (Measure.ACTIVE_SITES,))
    of_systems = Question(population, (large_networks, tables["os"].key))
    # A provider that is too small to be named may still be among the largest ten.
    of_markets = {
        table: Question(population, (table.unmerged.key,))
        for table in tables.values()
        if table.field in _MARKETS and table.is_recorded
    }
    found = read_breakdowns(db, population, tables, [of_addresses, of_systems, *of_markets.values()])
    markets = {
        table: rows_of(found.answers[question], found.whole, table) for table, question in of_markets.items()
    }

    rows = found.by
    for name, dimension in tables.items():
        columns.sort_by_value(dimension, rows[name])
    rows["redirect"] = [row for row in rows["redirect"] if row["key"] != UNKNOWN]
    for row in rows["network"] + rows["country"]:
        row["active_share"] = share_and_bounds(row["active_sites"], row["sites"])
    systems = []
    for network in addresses.networks:
        cells = {keys: cell for keys, cell in found.answers[of_systems].items() if keys[0] == network}
        systems.append(NetworkSystems(key=network, os=rows_of(cells, found.whole, tables["os"])))
    inconclusive = _read_inconclusive(db, population.rows, found.listed(Measure.NAMES))
    shut_out = _read_shut_out(db, population.rows) if inconclusive.names.keys() & DOUBTED else []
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
            *_shut_out_warnings(shut_out),
            *_outage_warnings(inconclusive.names),
            *(_connection_warnings(db, population.rows) if column_of(columns.facts, "hsts") else []),
            *_fact_warnings(columns.facts),
        ],
        **found.counts,
        "by": rows,
        **notes_on(tables.values()),
        "concentration": list(_concentration(markets)),
        "facts": {fact.name: fact.version for fact in columns.facts},
        "networks_by_os": systems,
        **addresses.tables(found.answers[of_addresses]),
    }


def is_mostly_inconclusive(summary: SiteSummary) -> bool:
    return hides_most(summary["could_not_tell_sites"], summary)


def _concentration(markets: Mapping[Dimension, Sequence[Row]]) -> Iterator[Concentration]:
    for table, rows in markets.items():
        figures = {row["key"]: row.get("registrations", row["sites"]) for row in rows}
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
        ci_low=low / whole,
        ci_high=min(1.0, high / whole),
    )


def _outage_warnings(reasons: Mapping[str, int]) -> Iterator[str]:
    if names := reasons.get(Outcome.OUTAGE):
        yield (
            f"Our own link, firewall or proxy was in the way of {names:,} of the visits. "
            "Mend it, then use run --retry."
        )


def _connection_warnings(db: DuckDBPyConnection, hosts: str) -> Iterator[str]:
    """HSTS is read from a site's headers, so only trouble of our own hides it where a page came."""
    untold = f"site AND NOT could_not_tell AND list_has_all({NOT_TOLD}, ['https', 'hsts'])"
    if sites := scalar(db, f"SELECT count(*) FROM {hosts} WHERE {untold}"):
        yield (
            f"We could not tell HTTPS for {_names(sites)}: a port was closed on our side, or we trusted no "
            "server's certificate. Check this machine's firewall, proxy and --ca-file, then use run --retry."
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
        "or the resolver has a wildcard: names that do not exist look like sites. "
        f"Listed names at that address: {wildcard['names']:,}."
        for wildcard in manifest.wildcards
    ]


# How much of a list we could not tell, why, and whether that is enough to doubt the figures.

# Shares of the list. Any real list has some bot walls and refusals, but few faults that pass.
DOUBTFUL_IN_ALL = 0.10
DOUBTFUL_IF_PASSING = 0.02
MEANINGS = {str(outcome): outcome.meaning.replace("`", "") for outcome in Outcome}
_LASTING = {
    Outcome.EXCLUDED,
    Outcome.OUT_OF_RANGE,
    Outcome.ROBOTS_DISALLOWED,
    Outcome.BOT_WALL,
    Outcome.ALL_FORBIDDEN,
    Outcome.NOT_ARCHIVED,
}


class _Inconclusive(NamedTuple):
    names: dict[str, int]
    """By reason, the commonest first."""
    shares: dict[str, float]
    """Of the list: a drawn name counts for all that it stands for."""

    @property
    def share(self) -> float:
        return min(1.0, sum(self.shares.values()))

    def warnings(self) -> list[str]:
        passing = sum(share for reason, share in self.shares.items() if reason not in _LASTING)
        if Outcome.NOT_ARCHIVED in self.shares:  # an archive cannot be asked again
            passing = 0
        if self.share < DOUBTFUL_IN_ALL and passing < DOUBTFUL_IF_PASSING:
            return []
        most = max(self.shares.values())
        commonest = (reason for reason, share in self.shares.items() if math.isclose(share, most))
        causes = " or, as often, because ".join(MEANINGS.get(reason, reason) for reason in commonest)
        warning = (
            f"We could not tell for {self.share:.1%} of the list, most often because {causes}. "
            "That is enough to doubt the estimates: go by the bounds."
        )
        if passing >= DOUBTFUL_IF_PASSING:
            warning += (
                f" For {min(1.0, passing):.1%} the fault may pass: run --retry tries those names again."
            )
        return [warning]


def _read_inconclusive(db: DuckDBPyConnection, hosts: str, names: int) -> _Inconclusive:
    query = f"""SELECT coalesce(outcome::VARCHAR, '{UNKNOWN}'), count(*), sum(coalesce(weight, 1))
                FROM {hosts} WHERE could_not_tell GROUP BY 1 ORDER BY 2 DESC, 1"""
    rows = db.execute(query).fetchall()
    return _Inconclusive(
        {reason: count for reason, count, _ in rows},
        {reason: weight / max(1, names) for reason, _, weight in rows},
    )


# The networks that shut us out, and how many names that hid, so that the operator can write to them.

_NAMED = 3  # networks in the warning
_SHOWN_ADDRESSES = 5


def _read_shut_out(db: DuckDBPyConnection, hosts: str) -> list[ShutOut]:
    """A ban is laid to the address that gave it, which need not be the name's home."""
    reasons = literals([Outcome.BANNED, Outcome.ALL_FORBIDDEN])
    rows = db.execute(
        rf"""
        WITH hidden AS (
            SELECT coalesce(next_ip, ip) AS ip, hidden.outcome, weight
            FROM (SELECT host, ip, outcome, weight FROM {hosts} WHERE outcome IN {reasons}) AS hidden
            LEFT JOIN (SELECT host, next_ip FROM visits WHERE outcome IN {reasons}) USING (host)
        ), placed AS (
            SELECT *, regexp_replace(ip, '\.\d+$', '.0/24') AS block FROM hidden
        ), neighbours AS (
            -- Only home addresses are located, so any other takes the network of its block.
            SELECT DISTINCT ON (block) regexp_replace(ip, '\.\d+$', '.0/24') AS block, network, asn
            FROM networks WHERE block IN (SELECT block FROM placed) ORDER BY ip
        )
        SELECT coalesce(own.network, neighbours.network, block), coalesce(own.asn, neighbours.asn), outcome,
               round(sum(coalesce(weight, 1)))::BIGINT, count(DISTINCT ip), min(DISTINCT ip, {_SHOWN_ADDRESSES})
        FROM placed LEFT JOIN networks AS own USING (ip) LEFT JOIN neighbours USING (block)
        GROUP BY ALL ORDER BY 4 DESC, 1, 3
        """
    ).fetchall()
    return [
        ShutOut(
            network=network, asn=asn, reason=reason, names=names, addresses=addresses, some_addresses=some
        )
        for network, asn, reason, names, addresses, some in rows
    ]


def _shut_out_warnings(rows: Sequence[ShutOut]) -> Iterator[str]:
    for reason, what in (
        (Outcome.BANNED, "We were shut out by"),
        (Outcome.ALL_FORBIDDEN, "Nearly every name was turned down, which may be a ban, on addresses of"),
    ):
        if found := [row for row in rows if row["reason"] == reason]:
            named = [f"{row['network']} ({_names(row['names'])})" for row in found[:_NAMED]]
            if rest := found[_NAMED:]:
                named.append(f"{len(rest):,} more ({_names(sum(row['names'] for row in rest))})")
            yield f"{what} {', '.join(named)}. Ask the operators to let the survey in, then use run --retry."


def _names(count: int) -> str:
    return "1 name" if count == 1 else f"{count:,} names"
