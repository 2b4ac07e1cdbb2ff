"""The labels given so far, from which a person goes back to one."""

from dataclasses import dataclass
from typing import Annotated, TypedDict

from webcensus.deepweb.audit.labels import audit_sample
from webcensus.store.hosts import Labelled
from webcensus.web.endpoint import Survey, one_of
from webcensus.web.explorer import Context
from webcensus.web.views.audit import categories, deep


class GivenLabel(TypedDict):
    order: int
    host: str
    title: str | None
    label: str
    settles: int | None
    """For a template, the sites that show it."""


class GivenLabels(TypedDict):
    survey: str
    of: str
    wanted: int
    labels: list[GivenLabel]


@dataclass(frozen=True, slots=True)
class Subject:
    survey: Survey = None
    of: Annotated[str, one_of("deep", "category"), "Which audit. Default: `deep`."] = "deep"


def labels(context: Context, query: Subject) -> GivenLabels:
    """The labels of an audit, in its order."""
    settles: dict[str, int] = {}
    if query.of == "deep":
        month = deep.audited(context, query.survey)
        sample = audit_sample(month.folder.path)
        words, titles = deep.words_of(sample), {it.host: it.title for it in sample}
    else:
        month = context.shelf.month(query.survey)
        asked, words = categories.asked_in(context, month)
        titles = {it.host: it.title for it in asked}
        settles = {it.host: round(it.sites) for it in asked if it.kind is Labelled.TEMPLATE}
    given = [
        GivenLabel(order=order, host=host, title=titles[host], label=word, settles=settles.get(host))
        for order, (host, word) in enumerate(words.items(), 1)
        if word
    ]
    return GivenLabels(survey=month.id, of=query.of, wanted=len(words), labels=given)
