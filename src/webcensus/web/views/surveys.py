"""Whole surveys: the archive, a survey's figures and report, and what changed."""

from dataclasses import dataclass, replace
from http import HTTPStatus
from typing import Annotated, TypedDict

from markupsafe import Markup

from webcensus.estimate.compare.change import Comparison
from webcensus.estimate.dimensions import dimensions
from webcensus.estimate.domain_usage import UsageRow
from webcensus.estimate.intervals import Estimate
from webcensus.estimate.measures import Measure
from webcensus.estimate.rows import Share
from webcensus.estimate.summary import is_mostly_inconclusive
from webcensus.facts.use import UseClass
from webcensus.present.redaction import WITHHELD
from webcensus.present.report import method_box
from webcensus.present.report.data import Point
from webcensus.results import Summary
from webcensus.web.catalogue import Month, Unusable
from webcensus.web.endpoint import TEXT, Domain, Refusal, Scoped, one_of
from webcensus.web.explorer import Context
from webcensus.web.figures import MENU, CrossedRow, Figures, FormQuestion, columns_of


class Archived(TypedDict):
    id: str
    date: str
    names: int | None
    """Under a suffix, it is null until the survey has been counted."""
    sites: Estimate | None
    active_sites: Estimate | None
    blind: bool
    deep: bool


class Archive(TypedDict):
    surveys: list[Archived]
    unusable: list[Unusable]


class Use(TypedDict):
    label: str
    domains: Share
    per_mille: int


class UseWithParts(Use):
    parts: list[Use]


class Report(TypedDict):
    summary: Summary
    use: list[UseWithParts]
    trend: list[Point]
    method: dict[str, list[str]]
    commands: list[str]


@dataclass(frozen=True, slots=True)
class Period(Scoped):
    since: Annotated[str | None, TEXT, "The earlier survey's `id`. Default: the one before."] = None


@dataclass(frozen=True, slots=True)
class Narrowed:
    domain: Domain = None


def surveys(context: Context, query: Narrowed) -> Archive:
    """The surveys, the latest first. `sites` is null until a large one has been counted."""
    months = reversed(context.snapshot.months)
    return Archive(
        surveys=[_archived(context.explorer.figures, month, query.domain) for month in months],
        unusable=context.explorer.figures.withheld(
            [
                replace(survey, reason=context.explorer.local(survey.reason))
                for survey in context.snapshot.unusable
            ]
        ),
    )


def summary(context: Context, query: Scoped) -> Summary:
    """A survey's figures, as `webcensus summary --json` prints them."""
    return context.explorer.figures.summary(context.snapshot.month(query.survey), query.domain)


def report(context: Context, query: Scoped) -> Report:
    """What the report is made of: the figures, the use of the domains, the trend and the method."""
    months = context.snapshot.until(context.snapshot.month(query.survey))
    evidence = context.explorer.figures.evidence(months, query.domain)
    usage = evidence.usage
    return Report(
        summary=evidence.summary,
        use=[
            UseWithParts(**_use(entry), parts=[_use(part) for part in usage.parts[kind]])
            for kind, entry in usage.classes.items()
        ],
        trend=evidence.points,
        method=dict(method_box.facts(evidence.manifest, evidence.summary)),
        commands=method_box.commands(evidence.manifest, query.domain),
    )


def report_page(context: Context, query: Scoped) -> tuple[Markup, Markup]:
    """The report's HTML before and after the menu."""
    months = context.snapshot.until(context.snapshot.month(query.survey))
    before, _, after = context.explorer.figures.report(months, query.domain).partition(MENU)
    return Markup(before), Markup(after)


def changes(context: Context, query: Period) -> Comparison:
    """What changed since an earlier survey, as `webcensus compare --json` prints it."""
    new = context.snapshot.month(query.survey)
    earlier = context.snapshot.until(new)[:-1]
    if not (query.since or earlier):
        raise Refusal(HTTPStatus.NOT_FOUND, "This is the first survey, so there is none to compare it with.")
    old = context.snapshot.month(query.since) if query.since else earlier[-1]
    return context.explorer.figures.changes(old, new, query.domain)


def _archived(figures: Figures, month: Month, domain: str | None) -> Archived:
    counts = figures.counts(month, domain) if figures.is_at_hand(month, domain) else None
    names = None if domain else month.names
    return Archived(
        id=month.id,
        date=month.date,
        names=counts["names"] if counts else names,
        sites=counts["sites"] if counts else None,
        active_sites=counts["active_sites"] if counts else None,
        blind=bool(counts and is_mostly_inconclusive(counts)),
        deep=month.has_deep,
    )


def _use(entry: UsageRow) -> Use:
    return Use(label=entry.label, domains=entry.domains, per_mille=entry.per_mille)


# Any table of one or two columns, with bounds.

MOST_CHOICES = 300


class Crossed(TypedDict):
    by: list[str]
    count: str
    rows: list[CrossedRow]
    headings: dict[str, str | None]
    """The columns that can be chosen."""
    choices: dict[str, list[str]]
    """The commonest values of each, for a filter."""


@dataclass(frozen=True, slots=True)
class Asked(Scoped):
    by: Annotated[str, TEXT, "The column of the rows. Default: `category`."] = "category"
    then: Annotated[str | None, TEXT, "A second column, to cross it with."] = None
    count: Annotated[str, one_of(*map(str, Measure)), "What to count. Default: `sites`."] = "sites"
    only: Annotated[str | None, TEXT, "A filter: a column, `=`, and a `key` of its breakdown."] = None
    where: Annotated[str | None, TEXT, "A condition in SQL. A public explorer refuses it."] = None


def estimate(context: Context, query: Asked) -> Crossed:
    """A table by one or two columns with its bounds, as `webcensus estimate` gives it."""
    figures = context.explorer.figures
    month = context.snapshot.month(query.survey)
    if query.where and context.explorer.settings.public:
        raise Refusal(HTTPStatus.FORBIDDEN, "A public explorer takes no SQL: filter with “only”.")
    columns = columns_of(month)
    by = list(dict.fromkeys(filter(None, (query.by, query.then))))
    column, _, value = (query.only or "").partition("=")
    if unknown := [name for name in (*by, column) if name and name not in columns]:
        raise Refusal(
            HTTPStatus.BAD_REQUEST,
            f"There is no column “{unknown[0][:80]}”. Choose from: {', '.join(columns)}.",
        )
    rows = figures.counts(month, query.domain)["by"]
    values = {}
    for name in columns:
        # The one column that the summary has no table for is the use of a domain.
        keys = [row["key"] for row in rows[name]] if name in rows else list(map(str, UseClass))
        values[name] = [key for key in keys if WITHHELD not in key]
    if query.only and value not in values.get(column, ()):
        raise Refusal(
            HTTPStatus.NOT_FOUND,
            f"Nothing here has “{query.only[:80]}”: give a column, =, and one of its values.",
        )
    question = FormQuestion(tuple(by), Measure(query.count), query.domain, column, value, query.where)
    return Crossed(
        by=by,
        count=query.count,
        rows=figures.estimate(month, question),
        headings={table.column: table.heading for table in dimensions(month.hosts.facts, columns)},
        choices={name: keys[:MOST_CHOICES] for name, keys in values.items()},
    )
