"""A whole visit's category: from where its redirects ended, and from the pages in its frames."""

from collections.abc import Sequence
from typing import NamedTuple

from webcensus.facts.category.categories import Category
from webcensus.facts.category.parking import marketplace_at
from webcensus.facts.category.read import Page, structure_of
from webcensus.facts.category.templates import LABELLED, template_labels, template_of
from webcensus.names.clean import split_name
from webcensus.outcomes import Outcome
from webcensus.page.content import Wording
from webcensus.page.look import joined
from webcensus.page.urls import host_of

_BANS = (
    Outcome.ROBOTS_DISALLOWED,
    Outcome.ROBOTS_UNREAD,
    Outcome.ROBOTS_ERROR,
    Outcome.THROTTLED,
    Outcome.BOT_WALL,
)


class Framed(NamedTuple):
    host: str
    page: Page


class VisitVerdict(NamedTuple):
    """The fields are columns of `visits`."""

    outcome: Outcome
    category: Category | None = None
    evidence: str | None = None
    structure: str | None = None
    content: str | None = None
    destination: str | None = None


def without_page(host: str, last_url: str, failure: Outcome | None, evidence: str | None) -> VisitVerdict:
    """With no failure, the redirects left the domain for `last_url`."""
    if failure is None:
        here, there = split_name(host), split_name(host_of(last_url) or "")
        # A marketplace's own names, such as one for each country, redirect to it too.
        if (service := marketplace_at(last_url)) and here.key != there.key:
            return VisitVerdict(
                Outcome.OK, Category.PARKED, f"it redirects to {service}, which parks or sells names"
            )
        where = "same_suffix" if here.suffix == there.suffix else "elsewhere"
        return VisitVerdict(
            Outcome.OK, Category.REDIRECT, "it redirects out of its domain", destination=where
        )
    if failure in _BANS:
        return VisitVerdict(failure, Category.BLOCKED, evidence or failure.meaning)
    return (
        VisitVerdict(failure)
        if failure.could_not_tell
        else VisitVerdict(failure, Category.ERROR, failure.meaning)
    )


def categorise(host: str, page: Page, framed: Sequence[Framed], frame_doubt: Outcome | None) -> VisitVerdict:
    """The verdict on a page that came with success. `frame_doubt` is why a frame's page could not be told."""
    structure = (
        structure_of([page.elements, *(it.page.elements for it in framed)]) if framed else page.structure
    )
    verdict = VisitVerdict(Outcome.OK, page.category, page.evidence, structure, page.content)
    if framed and page.category is Category.CONTENT:
        verdict = _through_frames(host, framed)._replace(structure=structure)
    labels = template_labels()
    if labels and (label := labels.get(template_of([page, *(it.page for it in framed)]))):
        content = (verdict.content or page.wording.fingerprint()) if label is Category.CONTENT else None
        verdict = verdict._replace(category=label, evidence=LABELLED, content=content)
    if verdict.category is Category.BLOCKED:
        return verdict._replace(outcome=Outcome.BOT_WALL, structure=None)
    if frame_doubt and not framed:  # or all framesets over unseen pages would be one site
        blocked = Category.BLOCKED if frame_doubt in _BANS else None
        return VisitVerdict(frame_doubt, blocked, f"in a frame: {frame_doubt.meaning}")
    return verdict


def _through_frames(host: str, framed: Sequence[Framed]) -> VisitVerdict:
    """One frame with content makes a site; else the first that shows anything decides."""
    shown = [it for it in framed if not it.page.frames] or framed
    contents = [it for it in shown if it.page.category is Category.CONTENT]
    first = min(contents or shown, key=lambda it: it.page.category is Category.BLANK).page
    hosts = dict.fromkeys([*(it.host for it in contents), host])
    content = Wording(joined([it.page.look for it in contents]), hosts).fingerprint() if contents else None
    return VisitVerdict(Outcome.OK, first.category, f"in a frame: {first.evidence}", content=content)
