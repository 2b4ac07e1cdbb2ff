"""The audit of categories: the heaviest templates, and then a sample of the other sites."""

from dataclasses import dataclass
from typing import Annotated, TypedDict

from webcensus.audit.categories import (
    MEANINGS,
    category_named,
    questions,
    save_labels,
    stored_labels,
    word_for,
)
from webcensus.audit.sheet import SKIP
from webcensus.estimate.audit.plan import Question
from webcensus.store.hosts import Labelled
from webcensus.web.catalogue import Month
from webcensus.web.endpoint import Survey, one_of
from webcensus.web.explorer import Context
from webcensus.web.views.audit.deep import Position
from webcensus.web.views.audit.labelling import (
    Name,
    Was,
    Words,
    check_unchanged,
    labelling,
    next_after,
    page_of,
    place_of,
)

PAGE = "/audit/category"


class LabelledPage(TypedDict):
    host: str
    category: str | None


class PageToLabel(LabelledPage):
    url: str
    title: str | None
    text: str | None
    """Null where the survey does not hold the page."""
    template: str | None
    """Null for a site of the sample, whose label counts for no other."""
    sites: int


class CategoryAuditPage(TypedDict):
    survey: str
    pages: int
    templates: int
    labelled: int
    page: PageToLabel | None
    previous: LabelledPage | None
    meanings: dict[str, str]


class StoredCategory(LabelledPage):
    survey: str
    next: str | None


@dataclass(frozen=True, slots=True)
class NewCategory:
    name: Name
    category: Annotated[
        str, one_of(*map(str, MEANINGS), SKIP), "What the page is, or `skip` if you cannot tell."
    ]
    survey: Survey = None
    was: Was = None


def category_audit(context: Context, query: Position) -> CategoryAuditPage:
    """The next page to label, as text. The classifier's verdict is not shown."""
    month = context.shelf.month(query.survey)
    asked, words = asked_in(context, month)
    place = place_of(words, query.name)
    before = asked[place - 1].host if place else None
    return CategoryAuditPage(
        survey=month.id,
        pages=len(asked),
        templates=sum(it.kind is Labelled.TEMPLATE for it in asked),
        labelled=sum(word is not None for word in words.values()),
        page=_page(context, month, asked[place], words) if place < len(asked) else None,
        previous=LabelledPage(host=before, category=words[before]) if before else None,
        meanings={str(word): meaning for word, meaning in MEANINGS.items()},
    )


def label_category(context: Context, query: NewCategory) -> StoredCategory:
    """Store a page's label, in place of any earlier one. That of a template counts for all sites that show it."""
    month = context.shelf.month(query.survey)
    with labelling(context, month):
        asked, words = asked_in(context, month)
        question = asked[place_of(words, query.name)]
        page = page_of(PAGE, month.id, query.name)
        check_unchanged(query.name, words[query.name], query.was, query.category, page)
        save_labels(month.folder, {question: category_named(query.category)})
    return StoredCategory(
        survey=month.id, host=query.name, category=query.category, next=next_after(words, query.name)
    )


def next_page(stored: StoredCategory) -> str:
    return page_of(PAGE, stored["survey"], stored["next"])


def asked_in(context: Context, month: Month) -> tuple[list[Question], Words]:
    answers = stored_labels(month.folder)
    asked = questions(context.explorer.figures.audit_plan(month), answers)
    return asked, {it.host: word_for(it, answers) for it in asked}


def _page(context: Context, month: Month, question: Question, words: Words) -> PageToLabel:
    return PageToLabel(
        host=question.host,
        category=words[question.host],
        url=question.url,
        title=question.title,
        text=context.explorer.figures.audit_texts(month).get(question.host),
        template=question.key if question.kind is Labelled.TEMPLATE else None,
        sites=round(question.sites),
    )
