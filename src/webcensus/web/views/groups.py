"""Sites that have something in common: a vendor, a network or an address."""

from functools import cache
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, TypedDict, cast

from webcensus.estimators.dimensions import OTHERS, dimensions, matched
from webcensus.estimators.intervals import NOTHING, Estimate, Figure, Share, share_in
from webcensus.estimators.measures import OF_SITES, Measure
from webcensus.estimators.rows import Row, RowFigures
from webcensus.estimators.summary import is_mostly_inconclusive
from webcensus.present.headings import label
from webcensus.present.redaction import WITHHELD
from webcensus.rulefiles import read_rows
from webcensus.web.catalogue import SurveyMonth
from webcensus.web.endpoint import ADDRESS, TEXT, Domain, Refusal, Survey, number
from webcensus.web.explorer import Context
from webcensus.web.figures import FormQuestion, Makeup
from webcensus.web.hosts import PAGE, AddressCounts, Listing, Selection

Text = Annotated[str | None, TEXT, "Text that the name holds."]
Offset = Annotated[int, number(0, 10**9), f"Rows to pass over. A page has {PAGE}."]
Key = Annotated[str, TEXT, "Its `key` in the directory."]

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
    active_sites: Estimate


class Members(Makeup):
    first: Listing | None


class Standing(TypedDict):
    survey: str
    date: str
    sites: Figure
    share: Share
    broken: bool
    """Whether the survey before it read this column by other rules, so that the step is no change of the web."""


class Group(Members):
    column: str
    key: str
    share: Share
    history: list[Standing]
    own_domains: list[str]
    own: Listing | None


class Address(Members, AddressCounts):
    ip: str


@cache
def vendor_domains() -> dict[str, list[str]]:
    """For the old question of what the makers of servers run themselves."""
    rows = read_rows(Path(__file__).with_name("vendor_domains.tsv"))
    return {row["vendor"]: row["domains"].split() for row in rows}


def owned_by(names: Selection, vendor: str) -> Selection:
    domains = vendor_domains().get(vendor, [])
    return names.where(f"domain IN ({', '.join('?' * len(domains))})" if domains else "false", *domains)


def vendors(
    context: Context,
    survey: Survey = None,
    domain: Domain = None,
    q: Text = None,
    offset: Offset = 0,
) -> Directory:
    """The vendors of server software, the largest first."""
    return _directory(context, "vendor", survey, domain, q, offset)


def networks(
    context: Context,
    survey: Survey = None,
    domain: Domain = None,
    q: Text = None,
    offset: Offset = 0,
) -> Directory:
    """The networks that host sites, the largest first."""
    return _directory(context, "network", survey, domain, q, offset)


def vendor(context: Context, key: Key, survey: Survey = None, domain: Domain = None) -> Group:
    """One vendor: its figures and history, its first sites, and those under its `own` domains."""
    return _group(context, "vendor", key, survey, domain)


def network(context: Context, key: Key, survey: Survey = None, domain: Domain = None) -> Group:
    """One network: its figures and history, what it runs, and its first sites."""
    return _group(context, "network", key, survey, domain)


def address(
    context: Context,
    ip: Annotated[str, ADDRESS, "The address."],
    survey: Survey = None,
    domain: Domain = None,
) -> Address:
    """The names whose home is one address: their figures, what they run, and the first sites."""
    names = context.explorer.names(context.snapshot.month(survey)).where("ip = ?", ip).under(domain)
    if not (place := names.address())["names"]:
        among = f"under .{domain}" if domain else "of this survey"
        raise Refusal(HTTPStatus.NOT_FOUND, f"No name {among} has its home at {ip}.")
    makeup = context.figures.makeup(names.month, domain, "ip", ip, _PARTS["ip"])
    found = Address(**place, **makeup, ip=ip, first=names.where("site").page(size=FIRST_SITES))
    return context.figures.withheld(found)


def _directory(
    context: Context, column: str, survey: Survey, domain: Domain, q: Text, offset: Offset
) -> Directory:
    counts = context.figures.counts(context.snapshot.month(survey), domain)
    wanted = (q or "").strip().casefold()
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
        offset=offset,
        rows=rows[offset : offset + PAGE],
        active_sites=counts["active_sites"],
    )


def _group(context: Context, column: str, key: Key, survey: Survey, domain: Domain) -> Group:
    month = context.snapshot.month(survey)
    counts = context.figures.counts(month, domain)
    missing = Refusal(HTTPStatus.NOT_FOUND, f"No site here has the {column} “{key[:80]}”.")
    if WITHHELD in key or not _may_show(context, month, column, key):
        raise missing
    row = _row(context, month, domain, column, key)
    history = _history(context, column, key, domain)
    if row is None and any(standing["sites"]["seen"] for standing in history):
        # One that has left keeps its page.
        row = Row(key=key, sites=NOTHING, domains=NOTHING, active_sites=NOTHING, content_sites=NOTHING)
    if row is None:
        raise missing
    group = Group(
        column=column,
        key=key,
        figures=cast(RowFigures, {name: figure for name, figure in row.items() if name in OF_SITES}),
        blind=is_mostly_inconclusive(counts),
        share=share_in(row["sites"]),
        parts=context.figures.makeup(month, domain, column, key, _PARTS[column])["parts"],
        history=history,
        first=None,
        own_domains=[],
        own=None,
    )
    if context.settings.names_sites:
        sites = context.explorer.names(month).under(domain).where("site")
        question = FormQuestion((), Measure.SITES, domain, ((column, key),), None)
        members = sites.of(question, context.settings.report_options.smallest_group)
        group["first"] = context.figures.withheld(members.page(size=FIRST_SITES))
        if column == "vendor" and key in vendor_domains():
            group["own_domains"] = vendor_domains()[key]
            group["own"] = context.figures.withheld(owned_by(sites, key).page(size=FIRST_SITES))
    return group


def _history(context: Context, column: str, key: Key, domain: Domain) -> list[Standing]:
    """The latest first. A large survey that has not been counted yet is left out, and not waited for."""
    history = []
    months = context.snapshot.months
    for before, month in zip([None, *months], months, strict=False):
        if context.figures.is_at_hand(month, domain):
            row = _row(context, month, domain, column, key)
            sites = row["sites"] if row else NOTHING
            broken = before is not None and not _read_alike(before, month, column)
            history.append(
                Standing(survey=month.id, date=month.date, sites=sites, share=share_in(sites), broken=broken)
            )
    return history[::-1]


def _read_alike(old: SurveyMonth, new: SurveyMonth, column: str) -> bool:
    return any(
        matched(old.hosts.facts, [table for table in dimensions(new.hosts.facts) if table.column == column])
    )


def _may_show(context: Context, wanted: SurveyMonth, column: str, key: str) -> bool:
    """Else a stranger could confirm a rare value by asking for its page."""
    figures = context.figures
    months = (month for month in context.snapshot.months if month == wanted or figures.is_at_hand(month))
    rows = (row for month in months for row in figures.counts(month)["by"][column])
    return context.settings.names_sites or any(row["key"] == key for row in rows)


def _row(context: Context, month: SurveyMonth, domain: str | None, column: str, key: str) -> Row | None:
    """A value that is rare in this survey has its own figures too, so that its history is true."""
    rows = context.figures.counts(month, domain)["by"][column]
    keys = {row["key"] for row in rows}
    if key not in keys and OTHERS in keys:
        rows = context.figures.unmerged(month, domain, column)
    return next((row for row in rows if row["key"] == key), None)
