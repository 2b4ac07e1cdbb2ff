"""Sites that have something in common: a vendor, a network or an address."""

from dataclasses import dataclass
from functools import cache
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, TypedDict

from webcensus.estimate.intervals import NOTHING, Estimate, Figure
from webcensus.estimate.rows import Row, RowFigures, Share, share_in
from webcensus.estimate.summary import is_mostly_inconclusive
from webcensus.present.headings import label
from webcensus.present.redaction import WITHHELD
from webcensus.results import Summary
from webcensus.rulefiles import read_rows
from webcensus.web.endpoint import ADDRESS, TEXT, Domain, Refusal, Scoped, Survey, number
from webcensus.web.explorer import Context
from webcensus.web.figures import Makeup
from webcensus.web.hosts import PAGE, AddressCounts, Listing, Selection

FIRST_SITES = 15
_PARTS = {
    "vendor": ("category", "network", "product", "os"),
    "network": ("vendor", "category", "ip", "os"),
    "ip": ("vendor", "category"),
}


class Directory(TypedDict):
    column: str
    sites: Estimate
    blind: bool
    total: int
    offset: int
    rows: list[Row]


class Members(Makeup):
    first: Listing | None


class Standing(TypedDict):
    survey: str
    date: str
    sites: Figure
    share: Share


class Group(Members):
    column: str
    key: str
    share: Share
    history: list[Standing]
    own_domains: list[str]
    own: Listing | None


class Address(Members, AddressCounts):
    ip: str


@dataclass(frozen=True, slots=True)
class Browse(Scoped):
    q: Annotated[str | None, TEXT, "Text that the name holds."] = None
    offset: Annotated[int, number(0, 10**9), f"Rows to pass over. A page has {PAGE}."] = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Keyed(Scoped):
    key: Annotated[str, TEXT, "Its `key` in the directory."]


@dataclass(frozen=True, slots=True)
class AtAddress:
    ip: Annotated[str, ADDRESS, "The address."]
    survey: Survey = None
    domain: Domain = None


@cache
def vendor_domains() -> dict[str, list[str]]:
    """For the old question of what the makers of servers run themselves."""
    rows = read_rows(Path(__file__).with_name("vendor_domains.tsv"))
    return {row["vendor"]: row["domains"].split() for row in rows}


def owned_by(names: Selection, vendor: str) -> Selection:
    domains = vendor_domains().get(vendor, [])
    return names.where(f"domain IN ({', '.join('?' * len(domains))})" if domains else "false", *domains)


def vendors(context: Context, query: Browse) -> Directory:
    """The vendors of server software, the largest first."""
    return _directory(context, query, "vendor")


def networks(context: Context, query: Browse) -> Directory:
    """The networks that host sites, the largest first."""
    return _directory(context, query, "network")


def vendor(context: Context, query: Keyed) -> Group:
    """One vendor: its figures and history, its first sites, and those under its `own` domains."""
    group = _group(context, query, "vendor")
    if context.explorer.settings.names_sites and query.key in vendor_domains():
        sites = context.explorer.names(context.snapshot.month(query.survey)).under(query.domain).where("site")
        group["own_domains"] = vendor_domains()[query.key]
        group["own"] = context.explorer.figures.withheld(owned_by(sites, query.key).page(size=FIRST_SITES))
    return group


def network(context: Context, query: Keyed) -> Group:
    """One network: its figures and history, what it runs, and its first sites."""
    return _group(context, query, "network")


def address(context: Context, query: AtAddress) -> Address:
    """The names whose home is one address: their figures, what they run, and the first sites."""
    names = (
        context.explorer.names(context.snapshot.month(query.survey))
        .having("ip", query.ip)
        .under(query.domain)
    )
    if not (place := names.address())["names"]:
        raise Refusal(
            HTTPStatus.NOT_FOUND,
            f"No name {f'under .{query.domain}' if query.domain else 'of this survey'} has its home at {query.ip}.",
        )
    makeup = context.explorer.figures.makeup(names.month, query.domain, "ip", query.ip, _PARTS["ip"])
    found = Address(**place, **makeup, ip=query.ip, first=names.where("site").page(size=FIRST_SITES))
    return context.explorer.figures.withheld(found)


def _directory(context: Context, query: Browse, column: str) -> Directory:
    counts = context.explorer.figures.counts(context.snapshot.month(query.survey), query.domain)
    wanted = (query.q or "").strip().casefold()
    rows = [
        row
        for row in counts["by"][column]
        if wanted in f"{row['key']} {label(column, row['key'])}".casefold()
    ]
    return Directory(
        column=column,
        sites=counts["sites"],
        blind=is_mostly_inconclusive(counts),
        total=len(rows),
        offset=query.offset,
        rows=rows[query.offset : query.offset + PAGE],
    )


def _group(context: Context, query: Keyed, column: str) -> Group:
    explorer = context.explorer
    month = context.snapshot.month(query.survey)
    counts = explorer.figures.counts(month, query.domain)
    row = _row(counts, column, query.key)
    history = _history(context, query, column)
    if row is None and any(standing["sites"]["seen"] for standing in history):
        # One that has left keeps its page.
        row = Row(key=query.key, sites=NOTHING, domains=NOTHING, active_sites=NOTHING, content_sites=NOTHING)
    if row is None or WITHHELD in query.key:
        raise Refusal(HTTPStatus.NOT_FOUND, f"No site here has the {column} “{query.key[:80]}”.")
    names = explorer.names(month).under(query.domain).having(column, query.key)
    return Group(
        column=column,
        key=query.key,
        figures=RowFigures(
            sites=row["sites"],
            domains=row["domains"],
            active_sites=row["active_sites"],
            content_sites=row["content_sites"],
        ),
        blind=is_mostly_inconclusive(counts),
        share=share_in(row["sites"]),
        parts=explorer.figures.makeup(month, query.domain, column, query.key, _PARTS[column])["parts"],
        history=history,
        first=explorer.figures.withheld(names.where("site").page(size=FIRST_SITES))
        if explorer.settings.names_sites
        else None,
        own_domains=[],
        own=None,
    )


def _history(context: Context, query: Keyed, column: str) -> list[Standing]:
    """The latest first. A large survey that has not been counted yet is left out, and not waited for."""
    figures = context.explorer.figures
    history = []
    for month in reversed(context.snapshot.months):
        if figures.is_at_hand(month, query.domain):
            counts = figures.counts(month, query.domain)
            row = _row(counts, column, query.key)
            sites = row["sites"] if row else NOTHING
            share = share_in(sites)
            history.append(Standing(survey=month.id, date=month.date, sites=sites, share=share))
    return history


def _row(counts: Summary, column: str, key: str) -> Row | None:
    return next((row for row in counts["by"][column] if row["key"] == key), None)
