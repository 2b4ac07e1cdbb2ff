"""The audit of the deep-web sample, a site at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Annotated, TypedDict

from webcensus.deepweb.audit.labels import AuditSite, Label, audit_sample, save_labels
from webcensus.deepweb.audit.sheet import WORDS, YES
from webcensus.web.catalogue import Month
from webcensus.web.endpoint import Refusal, Survey, number, one_of
from webcensus.web.explorer import Context
from webcensus.web.views.audit.labelling import (
    Name,
    ShownName,
    Was,
    Words,
    check_unchanged,
    labelling,
    next_after,
    page_of,
    place_of,
)

PAGE = "/audit"
_MEANINGS = {word: meaning for meaning, word in WORDS.items()}


class Form(TypedDict):
    page: str
    action: str | None


class Labelled(TypedDict):
    host: str
    deep: str | None
    databases: int | None


class Candidate(Labelled):
    url: str | None
    title: str | None
    forms: list[Form]


class Audit(TypedDict):
    survey: str
    sites: int
    labelled: int
    site: Candidate | None
    previous: Labelled | None


class Stored(Labelled):
    survey: str
    next: str | None
    """The first site that is still without a label."""


@dataclass(frozen=True, slots=True)
class Position:
    survey: Survey = None
    name: ShownName = None


@dataclass(frozen=True, slots=True)
class NewLabel:
    name: Name
    deep: Annotated[
        str, one_of(*_MEANINGS), "`yes`, `no` or `skip`: does a form search a database of records?"
    ]
    databases: Annotated[int | None, number(1, 1000), "How many. It counts with `yes` only."] = None
    survey: Survey = None
    was: Was = None


def audit(context: Context, query: Position) -> Audit:
    """The next site to label, and how far the audit is. The classifier's verdict is not shown."""
    month = audited(context, query.survey)
    sample = audit_sample(month.folder.path)
    place = place_of(words_of(sample), query.name)
    return Audit(
        survey=month.id,
        sites=len(sample),
        labelled=sum(site.label is not None for site in sample),
        site=_candidate(sample[place]) if place < len(sample) else None,
        previous=_labelled(sample[place - 1]) if place else None,
    )


def label(context: Context, query: NewLabel) -> Stored:
    """Store a site's label, in place of any earlier one."""
    month = audited(context, query.survey)
    databases = query.databases if query.deep == YES else None
    with labelling(context, month):
        words, page = words_of(audit_sample(month.folder.path)), page_of(PAGE, month.id, query.name)
        check_unchanged(query.name, words.get(query.name), query.was, query.deep, page)
        save_labels(month.folder.path, [Label(query.name, _MEANINGS[query.deep], databases)])
    return Stored(
        survey=month.id,
        host=query.name,
        deep=query.deep,
        databases=databases,
        next=next_after(words, query.name),
    )


def next_site(stored: Stored) -> str:
    return page_of(PAGE, stored["survey"], stored["next"])


def audited(context: Context, survey: str | None) -> Month:
    month = context.shelf.month(survey)
    if not month.has_deep:
        message = "This survey has no deep-web sample to audit: run `webcensus deep` on it first."
        raise Refusal(HTTPStatus.NOT_FOUND, message)
    return month


def words_of(sample: Sequence[AuditSite]) -> Words:
    return {site.host: WORDS[site.label.deep] if site.label else None for site in sample}


def _labelled(site: AuditSite) -> Labelled:
    if site.label is None:
        return Labelled(host=site.host, deep=None, databases=None)
    return Labelled(host=site.host, deep=WORDS[site.label.deep], databases=site.label.databases)


def _candidate(site: AuditSite) -> Candidate:
    forms = [Form(page=page, action=action) for page, action in site.forms]
    return Candidate(**_labelled(site), url=site.url, title=site.title, forms=forms)
