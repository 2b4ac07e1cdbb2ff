"""A survey's figures, from the view `hosts`: all that `summary --json` prints but the deep web."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypedDict

from duckdb import DuckDBPyConnection

from webcensus.estimate.addresses import Addresses, AddressTables, gather
from webcensus.estimate.cells.estimator import Cell, Estimator, ListSize
from webcensus.estimate.cells.keys import Key
from webcensus.estimate.cells.sums import Values
from webcensus.estimate.dimensions import EMPTY_LIST, ITS_OWN, UNKNOWN, Dimension, bases
from webcensus.estimate.inconclusive import ShutOut, read_inconclusive, read_shut_out, shut_out_warnings
from webcensus.estimate.intervals import Estimate
from webcensus.estimate.measures import UNITS
from webcensus.estimate.questions.columns import Columns
from webcensus.estimate.rows import Figures, Row, Share, active_share, figures_of, rows_of
from webcensus.facts.core.declaration import MIXED, Base, Declaration
from webcensus.outcomes import DOUBTED, Outcome
from webcensus.store.database import literals
from webcensus.store.manifest import Manifest

# The largest networks, each by operating system.

TOP_NETWORKS = 20


class NetworkSystems(TypedDict):
    key: str
    os: list[Row]


def largest(db: DuckDBPyConnection) -> list[str]:
    """The networks with the most sites, from the table `by_address`."""
    query = f"""SELECT network FROM by_address WHERE network <> '' AND sites > 0
                GROUP BY network ORDER BY round(sum(sites), 6) DESC, network LIMIT {TOP_NETWORKS}"""
    return [network for (network,) in db.execute(query).fetchall()]


def key(networks: Sequence[str], network: Dimension) -> Key:
    return Key(f"if(network IN {literals([*networks, ''])}, network, NULL)", unknown=network.unknown)


def by_system(
    networks: Sequence[str], cells: Mapping[Values, Cell], wholes: Mapping[Values, Cell], system: Dimension
) -> list[NetworkSystems]:
    """`cells` are by `key` and by the system."""
    return [
        NetworkSystems(
            key=name,
            os=rows_of({it: cell for it, cell in cells.items() if it[0] == name}, wholes[name,], system),
        )
        for name in networks
    ]


# How much of a market its largest hosters, DNS operators and mail providers have.

TOPS = (1, 3, 10)
_MARKETS = ("network", "dns_operator", "mail_provider")


class Concentration(TypedDict):
    column: str
    among: str
    """`sites`, or the `registrations` that have such a provider."""
    top_1: Share
    top_3: Share
    top_10: Share


def concentration(columns: Sequence[Dimension], by: Mapping[str, Sequence[Row]]) -> Iterator[Concentration]:
    for it in columns:
        field = (
            next((each.field for each in it.fact.columns if each.name == it.column), "") if it.fact else ""
        )
        if field not in _MARKETS or not it.is_recorded:
            continue
        figures = {row["key"]: row.get("registrations", row["sites"]) for row in by[it.column]}
        doubt = figures.pop(UNKNOWN, None)
        figures.pop(EMPTY_LIST, None)
        whole = sum(each["estimate"] for each in figures.values())
        # Without an address database, a network is a block of addresses and no hoster.
        providers = [
            each
            for key, each in figures.items()
            if (key.startswith("AS") if field == "network" else key != ITS_OWN)
        ]
        if providers and whole:
            hidden = doubt["estimate"] if doubt else 0
            one, three, ten = (_top(providers, top, whole, hidden, it.among) for top in TOPS)
            yield Concentration(column=it.column, among=it.among.value, top_1=one, top_3=three, top_10=ten)


def _top(providers: Sequence[Estimate], top: int, whole: float, hidden: float, among: Base) -> Share:
    """The bounds give what we could not tell to none of the largest, and to them alone."""
    estimate, low, high = (
        sum(sorted(values, reverse=True)[:top])
        for values in zip(*((it["estimate"], it["low"], it["high"]) for it in providers), strict=True)
    )
    high = estimate if among is Base.REGISTRATIONS else high  # whose rows each allow for all that is hidden
    return Share(
        estimate=estimate / whole,
        low=low / (whole + hidden),
        high=min(1.0, (high + hidden) / (whole + hidden)),
    )


FORMAT = 1


class SiteSummary(Figures, AddressTables):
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
    size: ListSize | None = None,
    smallest_group: int = 1,
) -> SiteSummary:
    """The figures of the names in `hosts`, or of the clean name `domain` and those under it.

    `by` names columns of `hosts` to break the figures down by, beside those of its `facts`.
    """
    known = Columns(db, "hosts", facts, kept, smallest_group)
    columns, scope = {each.column: each for each in known.dimensions(by)}, known.scope(domain, where)
    gather(db, scope)
    [counts] = db.execute("""
        SELECT sum(names) FILTER (ip IS NOT NULL), count(ip), sum(visited), sum(inconclusive_sites) FROM by_address
    """).fetchall()
    resolved, address_count, visited, inconclusive_sites = (count or 0 for count in counts)
    addresses, networks = Addresses.choose(db), largest(db)
    large = key(networks, columns["network"])
    estimator = Estimator(
        db, "hosts", scope, [addresses.key, large, *(it.key for it in columns.values())], size
    )
    whole = estimator.whole()
    names, domains = (round(whole[it]["estimate"]) for it in UNITS)
    inconclusive = read_inconclusive(db, scope, names)
    shut_out = read_shut_out(db, scope) if inconclusive.names.keys() & DOUBTED else []
    rows = {
        name: rows_of(estimator.cells(it.key), whole, it, known.places(it)) for name, it in columns.items()
    }
    rows["redirect"] = [row for row in rows["redirect"] if row["key"] != UNKNOWN]
    systems = by_system(
        networks, estimator.cells(large, columns["os"].key), estimator.cells(large), columns["os"]
    )
    for row in rows["network"] + rows["country"]:
        row["active_share"] = active_share(row)
    return {
        "format": FORMAT,
        "date": date,
        "complete": complete,
        "domain": domain,
        "where": list(where),
        "names": names,
        "registrations": domains,
        "invalid": invalid,
        "resolved": resolved,
        "addresses": address_count,
        "visited": visited,
        "could_not_tell": sum(inconclusive.names.values()),
        "could_not_tell_sites": inconclusive_sites,
        "could_not_tell_by_reason": inconclusive.names,
        "could_not_tell_share": round(inconclusive.share, 6),
        "shut_out": shut_out,
        "warnings": [
            *(inconclusive.warnings() if complete else []),
            *shut_out_warnings(shut_out),
            *_outage_warnings(inconclusive.names),
            *_fact_warnings(facts),
        ],
        **figures_of(whole),
        "by": rows,
        "headings": {column: each.heading for column, each in columns.items() if each.heading},
        "among": bases(columns.values()),
        "concentration": list(concentration(list(columns.values()), rows)),
        "overlapping": [column for column, each in columns.items() if each.is_list],
        "facts": {fact.name: fact.version for fact in facts},
        "networks_by_os": systems,
        **addresses.tables(estimator.cells(addresses.key)),
    }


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


def is_mostly_inconclusive(summary: SiteSummary) -> bool:
    return hides_most(summary["could_not_tell_sites"], summary)


def hides_most(inconclusive_sites: int, figures: Figures) -> bool:
    """Whether most sites showed no front page, so that an estimate of active sites would mislead."""
    return inconclusive_sites * 2 > figures["sites"]["seen"]


# What a summary says of suffixes under which every name resolves.


def wildcard_warnings(manifest: Manifest) -> list[str]:
    return [
        f"A made-up name under .{it['suffix']} resolves, to {', '.join(it['addresses'])}, so its zone or the resolver "
        f"has a wildcard: names that do not exist may count as sites. Listed names at that address: {it['names']:,}."
        for it in manifest.wildcards
    ]
