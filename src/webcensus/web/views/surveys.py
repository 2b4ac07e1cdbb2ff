"""Whole surveys: the archive, a survey's figures and report, and what changed."""

from dataclasses import dataclass, replace
from http import HTTPStatus
from typing import Annotated, TypedDict

from markupsafe import Markup

from webcensus.estimate.compare.change import Comparison
from webcensus.estimate.domain_usage import UsageRow
from webcensus.estimate.intervals import Estimate
from webcensus.estimate.rows import Share
from webcensus.estimate.summary import is_mostly_inconclusive
from webcensus.present.report import method_box
from webcensus.present.report.data import Point
from webcensus.results import Summary
from webcensus.web.catalogue import Month, Unusable
from webcensus.web.explorer import Context
from webcensus.web.figures import MENU, Figures
from webcensus.web.queries import TEXT, Domain, Scoped
from webcensus.web.refusal import Refusal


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
class Span(Scoped):
    since: Annotated[str | None, TEXT, "The earlier survey's `id`. Default: the one before."] = None


@dataclass(frozen=True, slots=True)
class Narrowed:
    domain: Domain = None


def surveys(context: Context, query: Narrowed) -> Archive:
    """The surveys, the latest first. `sites` is null until a large one has been counted."""
    months = reversed(context.shelf.months)
    return Archive(
        surveys=[_archived(context.explorer.figures, month, query.domain) for month in months],
        unusable=context.explorer.figures.withheld(
            [replace(it, reason=context.explorer.local(it.reason)) for it in context.shelf.unusable]
        ),
    )


def summary(context: Context, query: Scoped) -> Summary:
    """A survey's figures, as `webcensus summary --json` prints them."""
    return context.explorer.figures.summary(context.shelf.month(query.survey), query.domain)


def report(context: Context, query: Scoped) -> Report:
    """What the report is made of: the figures, the use of the domains, the trend and the method."""
    months = context.shelf.until(context.shelf.month(query.survey))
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
    months = context.shelf.until(context.shelf.month(query.survey))
    before, _, after = context.explorer.figures.report(months, query.domain).partition(MENU)
    return Markup(before), Markup(after)


def changes(context: Context, query: Span) -> Comparison:
    """What changed since an earlier survey, as `webcensus compare --json` prints it."""
    new = context.shelf.month(query.survey)
    earlier = context.shelf.until(new)[:-1]
    if not (query.since or earlier):
        raise Refusal(HTTPStatus.NOT_FOUND, "This is the first survey, so there is none to compare it with.")
    old = context.shelf.month(query.since) if query.since else earlier[-1]
    return context.explorer.figures.changes(old, new, query.domain)


def _archived(figures: Figures, month: Month, domain: str | None) -> Archived:
    counts = figures.counts(month, domain) if figures.is_at_hand(month, domain) else None
    return Archived(
        id=month.id,
        date=month.date,
        names=counts["names"] if counts else None if domain else month.names,
        sites=counts["sites"] if counts else None,
        active_sites=counts["active_sites"] if counts else None,
        blind=bool(counts and is_mostly_inconclusive(counts)),
        deep=month.has_deep,
    )


def _use(entry: UsageRow) -> Use:
    return Use(label=entry.label, domains=entry.domains, per_mille=entry.per_mille)
