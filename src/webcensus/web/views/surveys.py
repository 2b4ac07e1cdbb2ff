"""Whole surveys: the archive, a survey's figures and report, and what changed."""

from dataclasses import replace
from http import HTTPStatus
from typing import Annotated, TypedDict

from markupsafe import Markup

from webcensus.estimators.compare.change import Comparison
from webcensus.estimators.domain_usage import UsageRow
from webcensus.estimators.intervals import Estimate, Share, share_in
from webcensus.estimators.looks import is_named
from webcensus.estimators.measures import Measure
from webcensus.estimators.summary import is_mostly_inconclusive
from webcensus.facts.use import UseClass
from webcensus.present.redaction import WITHHELD
from webcensus.present.report.data import Point
from webcensus.present.sections import method
from webcensus.results import Summary
from webcensus.web.catalogue import SurveyMonth, Unusable
from webcensus.web.endpoint import TEXT, Domain, Only, Refusal, Survey, Where, one_of
from webcensus.web.explorer import Context
from webcensus.web.figures import CrossedRow, FormQuestion, tables_of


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
    share: Share


class UseWithParts(Use):
    parts: list[Use]


class Report(TypedDict):
    summary: Summary
    use: list[UseWithParts]
    trend: list[Point]
    method: dict[str, list[str]]
    commands: list[str]


def surveys(context: Context, domain: Domain = None) -> Archive:
    """The surveys, the latest first. `sites` is null until a large one has been counted."""
    unusable = [
        replace(survey, reason=context.explorer.local(survey.reason)) for survey in context.snapshot.unusable
    ]
    return Archive(
        surveys=[_archived(context, month, domain) for month in reversed(context.snapshot.months)],
        unusable=context.figures.withheld(unusable),
    )


def summary(context: Context, survey: Survey = None, domain: Domain = None) -> Summary:
    """A survey's figures, as `webcensus summary --json` prints them."""
    return context.figures.summary(context.snapshot.month(survey), domain)


def report(context: Context, survey: Survey = None, domain: Domain = None) -> Report:
    """What the report is made of: the figures, the use of the domains, the trend and the method."""
    months = context.snapshot.until(context.snapshot.month(survey))
    data = context.figures.report_data(months, domain)
    return Report(
        summary=data.summary,
        use=[
            UseWithParts(**_use(entry), parts=[_use(part) for part in data.usage.parts[kind]])
            for kind, entry in data.usage.classes.items()
        ],
        trend=data.points,
        method=method.facts(data.manifest, data.summary),
        commands=method.commands(data.manifest, domain),
    )


def report_page(context: Context, survey: Survey = None, domain: Domain = None) -> tuple[Markup, Markup]:
    """The report's HTML before and after the menu, which changes as surveys come and go."""
    months = context.snapshot.until(context.snapshot.month(survey))
    head, opening, body = context.figures.report(months, domain).partition("<body>")
    return Markup(head + opening), Markup(body)


def changes(
    context: Context,
    survey: Survey = None,
    domain: Domain = None,
    since: Annotated[str | None, TEXT, "The earlier survey's `id`. Default: the one before."] = None,
) -> Comparison:
    """What changed since an earlier survey, as `webcensus compare --json` prints it."""
    new = context.snapshot.month(survey)
    earlier = context.snapshot.until(new)[:-1]
    if not (since or earlier):
        raise Refusal(HTTPStatus.NOT_FOUND, "This is the first survey, so there is none to compare it with.")
    old = context.snapshot.month(since) if since else earlier[-1]
    return context.figures.changes(old, new, domain)


def _archived(context: Context, month: SurveyMonth, domain: str | None) -> Archived:
    counts = context.figures.counts(month, domain) if context.figures.is_at_hand(month, domain) else None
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
    return Use(
        label=entry.label, domains=entry.domains, per_mille=entry.per_mille, share=share_in(entry.figure)
    )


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
    whole: Estimate
    """The count with no keys."""
    has_lists: bool
    """Whether the sites of a row can be listed. Most of those in a question's row have no answer of their own."""


def estimate(
    context: Context,
    survey: Survey = None,
    domain: Domain = None,
    by: Annotated[str, TEXT, "The column of the rows. Default: `category`."] = "category",
    then: Annotated[str | None, TEXT, "A second column, to cross it with."] = None,
    count: Annotated[str, one_of(*map(str, Measure)), "What to count. Default: `sites`."] = "sites",
    only: Only = None,
    where: Where = None,
) -> Crossed:
    """A table by one or two columns with both intervals, as `webcensus estimate` gives it."""
    month = context.snapshot.month(survey)
    context.check_sql(where)
    headings = {table.column: table.heading for table in tables_of(month)}
    headings |= {name: name for name in month.folder.manifest.kept_columns}  # although a fact has that name
    questions = month.folder.manifest.questions
    headings |= {name: name for name in questions}
    columns = list(headings)
    axes = list(dict.fromkeys(filter(None, (by, then))))
    column, _, value = (only or "").partition("=")
    if unknown := [name for name in (*axes, column) if name and name not in columns]:
        message = f"There is no column “{unknown[0][:80]}”. Choose from: {', '.join(columns)}."
        raise Refusal(HTTPStatus.BAD_REQUEST, message)
    rows = context.figures.counts(month, domain)["by"]
    values = {}
    for name in columns:
        # The one column that the summary has no table for is the use of a domain.
        keys = [row["key"] for row in rows[name]] if name in rows else list(map(str, UseClass))
        keys = questions[name]["choices"] if name in questions else keys
        values[name] = [key for key in keys if WITHHELD not in key]
    if only and value not in values.get(column, ()):
        message = f"Nothing here has “{only[:80]}”: give a column, =, and one of its values."
        raise Refusal(HTTPStatus.NOT_FOUND, message)
    question = FormQuestion(tuple(axes), Measure(count), domain, ((column, value),) if only else (), where)
    return Crossed(
        by=axes,
        count=count,
        rows=context.figures.estimate(month, question),
        headings=headings,
        choices={name: keys[:MOST_CHOICES] for name, keys in values.items()},
        whole=context.figures.total(month, question),
        has_lists=not any(is_named(name, " ".join([*axes, column, where or ""])) for name in questions),
    )
