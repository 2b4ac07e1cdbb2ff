"""The audits, a site at a time. Each has its own records, since their keys differ, and all else is shared."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Annotated, Any, NamedTuple, TypedDict

from webcensus.audits.descriptions import (
    AUDITS,
    YES,
    AuditOfCategories,
    AuditOfDeepWeb,
    AuditOfQuestion,
    open_audit,
)
from webcensus.audits.sheet import SKIP, Label, RowFault
from webcensus.audits.workflow import AskedSite, Audit, keep
from webcensus.names.clean import readable
from webcensus.web.catalogue import SurveyMonth
from webcensus.web.endpoint import HOST, TEXT, Links, Refusal, Survey, number, one_of
from webcensus.web.explorer import Context

DEEP_PAGE = "/audit"
CATEGORY_PAGE = "/audit/category"
QUESTION_PAGE = "/audit/question"

Name = Annotated[str, HOST, "A site of the audit."]
Position = Annotated[
    str | None, HOST, "A site of the audit. Default: the first that has no label and is nobody's."
]
Was = Annotated[
    str | None,
    TEXT,
    "The label that you saw, as in `yes, 5`, or `none`. If it has since become another, yours is refused with 409.",
]
Refused = Annotated[str | None, TEXT, "A label that was not stored, for the page to tell of."]


class Standing(TypedDict):
    survey: str
    labelled: int
    counts: bool | None
    """Whether the labels are a fair sample. It is null, and there are no warnings, on the page of a site."""
    warnings: list[str]


class _Turn(NamedTuple):
    """Where a person is in an audit."""

    site: AskedSite | None
    """None once all are labelled."""
    text: str | None
    previous: AskedSite | None
    standing: Standing


def _open(context: Context, month: SurveyMonth, of: str) -> Audit:
    if of == AuditOfDeepWeb.of and not month.has_deep:
        message = "This survey has no deep-web sample to audit: run `webcensus deep` on it first."
        raise Refusal(HTTPStatus.NOT_FOUND, message)
    if of not in (*AUDITS, *month.folder.manifest.questions):
        raise Refusal(HTTPStatus.NOT_FOUND, f"This survey has no audit of “{of[:80]}”.")
    opened = open_audit(month.folder, of, context.snapshot.opt_outs)
    if isinstance(opened, AuditOfCategories):
        opened.plan = context.figures.of_audit(month, "plan", lambda: opened.plan)
    elif isinstance(opened, AuditOfQuestion):
        opened.plan = context.figures.of_audit(month, (of, month.sites_state), lambda: opened.plan)
    return opened


def _place(opened: Audit, host: str) -> AskedSite:
    for site in opened.asked:
        if site.host == host:
            return site
    raise Refusal(HTTPStatus.NOT_FOUND, f"{host} is no site of this audit's sample.")


def _turn(context: Context, month: SurveyMonth, opened: Audit, host: str | None) -> _Turn:
    """With no host, it is that of the person's next site."""
    sites = {site.host: site for site in opened.asked}
    unlabelled = [site.host for site in opened.asked if site.label is None]
    if opened.passed_over and not unlabelled:  # no further label would store that those are skipped
        with context.explorer.labelling:
            keep(opened, {})
        opened = opened.afresh()
    desks, audit = context.explorer.desks, (month.id, opened.of)
    host = desks.take(audit, context.auditor, unlabelled, host and _place(opened, host).host)
    behind = (
        [own for own in desks.done(audit, context.auditor) if own in sites] if context.auditor else [*sites]
    )
    behind = behind[: behind.index(host)] if host in behind else behind
    standing = Standing(survey=month.id, labelled=len(sites) - len(unlabelled), counts=None, warnings=[])
    text = None
    if host:
        # All pages of the audit are read at once, since a run's own WARC has no index.
        key = ("texts", tuple(sites), opened.opt_outs, repr(month.folder.manifest.render))
        text = context.figures.of_audit(month, key, opened.texts).get(host)
    elif sites:
        sample = opened.sample()
        standing |= {"counts": sample.representative, "warnings": list(sample.warnings())}
    return _Turn(sites[host] if host else None, text, sites[behind[-1]] if behind else None, standing)


def _store(
    context: Context, month: SurveyMonth, of: str, host: str, new: Label, was: str | None
) -> str | None:
    """Store a label that nobody else has changed. It gives the person's next site."""
    with context.explorer.labelling:
        # The request may have waited here for another label, which its own snapshot lacks.
        month = context.explorer.catalogue.snapshot().month(month.id)
        opened = _open(context, month, of)
        labels = {site.host: site.label for site in opened.asked}
        now = labels.get(host) if of == AuditOfDeepWeb.of else _place(opened, host).label
        if was is not None and now not in (None, new) and str(now) != was:
            message = f"Someone else has just labelled {host} “{now}”, so your “{new}” was not stored."
            page = {AuditOfDeepWeb.of: DEEP_PAGE, AuditOfCategories.of: CATEGORY_PAGE}.get(of, QUESTION_PAGE)
            links = Links(month.id, context.domain, names_sites=True)
            url = links.to(page, of=None if of in AUDITS else of, name=host, refused=str(new))
            raise Refusal(HTTPStatus.CONFLICT, message, explained_at=url)
        keep(opened, {host: new})
        context.explorer.desks.finish((month.id, of), context.auditor, host)
        unlabelled = [other for other, label in labels.items() if label is None and other != host]
        return context.explorer.desks.take((month.id, of), context.auditor, unlabelled)


def next_url(context: Context, page: str, stored: Mapping[str, Any]) -> str:
    """Each site has a URL of its own, so that the browser's Back leads to it."""
    links = Links(stored["survey"], context.domain, names_sites=True)
    return links.to(page, of=stored.get("of"), name=stored["next"])


def _forms(site: AskedSite) -> list["FormSeen"]:
    return [FormSeen(page=page, action=action) for page, action in site.forms]


# The deep web.


class FormSeen(TypedDict):
    page: str
    action: str | None


class LabelledSite(TypedDict):
    host: str
    deep: str | None
    databases: int | None


class SiteToLabel(LabelledSite):
    url: str | None
    title: str | None
    text: str | None
    forms: list[FormSeen]


class DeepAuditPage(Standing):
    sites: int
    site: SiteToLabel | None
    previous: LabelledSite | None


class StoredLabel(LabelledSite):
    survey: str
    next: str | None
    """The first site that has no label and is nobody else's."""


Deep = Annotated[
    str,
    one_of(*AuditOfDeepWeb.choices, SKIP),
    "`yes`, `no` or `skip`: does a form search a database of records?",
]
Databases = Annotated[int | None, number(1, 1000), "How many. It counts with `yes` only."]


def audit(
    context: Context, survey: Survey = None, name: Position = None, refused: Refused = None
) -> DeepAuditPage:
    """The next site to label, and how far the audit is. The classifier's verdict is not shown."""
    month = context.snapshot.month(survey)
    opened = _open(context, month, AuditOfDeepWeb.of)
    site, text, previous, standing = _turn(context, month, opened, name)
    shown = None
    if site:
        shown = SiteToLabel(
            **_labelled_site(site), url=site.url, title=site.title, text=text, forms=_forms(site)
        )
    before = _labelled_site(previous) if previous else None
    return DeepAuditPage(**standing, sites=len(opened.asked), site=shown, previous=before)


def _labelled_site(site: AskedSite) -> LabelledSite:
    return LabelledSite(host=site.host, deep=site.word, databases=site.label.number if site.label else None)


def label(
    context: Context,
    name: Name,
    deep: Deep,
    databases: Databases = None,
    survey: Survey = None,
    was: Was = None,
) -> StoredLabel:
    """Store a site's label, in place of any earlier one."""
    month = context.snapshot.month(survey)
    new = Label(deep, databases if deep == YES else None)
    following = _store(context, month, AuditOfDeepWeb.of, name, new, was)
    return StoredLabel(survey=month.id, host=name, deep=new.word, databases=new.number, next=following)


# Categories.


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


class CategoryAuditPage(Standing):
    pages: int
    templates: int
    page: PageToLabel | None
    previous: LabelledPage | None
    meanings: dict[str, str]


class StoredCategory(LabelledPage):
    survey: str
    next: str | None


Category = Annotated[
    str, one_of(*map(str, AuditOfCategories.choices), SKIP), "What the page is, or `skip` if you cannot tell."
]


def category_audit(
    context: Context, survey: Survey = None, name: Position = None, refused: Refused = None
) -> CategoryAuditPage:
    """The next page to label, as text. The classifier's verdict is not shown."""
    month = context.snapshot.month(survey)
    opened = _open(context, month, AuditOfCategories.of)
    site, text, previous, standing = _turn(context, month, opened, name)
    shown = None
    if site:
        shown = PageToLabel(
            host=site.host,
            category=site.word,
            url=site.url or "",
            title=site.title,
            text=text,
            template=site.template,
            sites=round(site.sites),
        )
    return CategoryAuditPage(
        **standing,
        pages=len(opened.asked),
        templates=sum(other.template is not None for other in opened.asked),
        page=shown,
        previous=LabelledPage(host=previous.host, category=previous.word) if previous else None,
        meanings={str(word): meaning for word, meaning in AuditOfCategories.choices.items()},
    )


def label_category(
    context: Context,
    name: Name,
    category: Category,
    survey: Survey = None,
    was: Was = None,
) -> StoredCategory:
    """Store a page's label, in place of any earlier one. That of a template counts for all sites that show it."""
    month = context.snapshot.month(survey)
    following = _store(context, month, AuditOfCategories.of, name, Label(category), was)
    return StoredCategory(survey=month.id, host=name, category=category, next=following)


# A question of one's own.


class AnsweredSite(TypedDict):
    host: str
    answer: str | None


class SiteToAnswer(AnsweredSite):
    url: str | None
    title: str | None
    text: str | None
    forms: list[FormSeen]


class QuestionPage(Standing):
    of: str
    choices: list[str]
    sites: int
    site: SiteToAnswer | None
    previous: AnsweredSite | None


class StoredAnswer(AnsweredSite):
    survey: str
    of: str
    next: str | None


Question = Annotated[str, TEXT, "The name that the question was given with `audit --of`."]


def _question(context: Context, month: SurveyMonth, of: str) -> Audit:
    if of in AUDITS:
        raise Refusal(HTTPStatus.NOT_FOUND, f"The audit of “{of}” has a page of its own.")
    return _open(context, month, of)


def question_audit(
    context: Context, of: Question, survey: Survey = None, name: Position = None, refused: Refused = None
) -> QuestionPage:
    """The next site of which a question of your own is asked."""
    month = context.snapshot.month(survey)
    opened = _question(context, month, of)
    site, text, previous, standing = _turn(context, month, opened, name)
    shown = None
    if site:
        shown = SiteToAnswer(
            host=site.host, answer=site.word, url=site.url, title=site.title, text=text, forms=_forms(site)
        )
    before = AnsweredSite(host=previous.host, answer=previous.word) if previous else None
    return QuestionPage(
        **standing, of=of, choices=[*opened.choices], sites=len(opened.asked), site=shown, previous=before
    )


def answer_question(
    context: Context,
    of: Question,
    name: Name,
    answer: Annotated[str, TEXT, "One of the question's choices, or `skip` if you cannot tell."],
    survey: Survey = None,
    was: Was = None,
) -> StoredAnswer:
    """Store a site's answer, in place of any earlier one."""
    month = context.snapshot.month(survey)
    try:
        new = _question(context, month, of).read_label(answer)
    except RowFault as fault:
        raise Refusal(HTTPStatus.BAD_REQUEST, f"Nothing was stored, since {fault}.") from None
    following = _store(context, month, of, name, new, was)
    return StoredAnswer(survey=month.id, of=of, host=name, answer=new.word, next=following)


# The labels given so far, from which a person goes back to one.


class GivenLabel(TypedDict):
    order: int
    host: str
    title: str | None
    label: str
    databases: int | None
    settles: int | None
    """For a template, the sites that show it."""


class GivenLabels(TypedDict):
    survey: str
    of: str
    wanted: int
    labelled: int
    labels: list[GivenLabel]


def labels(
    context: Context,
    survey: Survey = None,
    of: Annotated[str, TEXT, "`deep`, `category` or a question's name. Default: `deep`."] = AuditOfDeepWeb.of,
    q: Annotated[str, TEXT, "Only the sites with this in their name, title or label."] = "",
    label: Annotated[str | None, TEXT, "Only the sites with this label, such as `skip`."] = None,
) -> GivenLabels:
    """The labels of an audit, in its order."""
    month = context.snapshot.month(survey)
    asked = _open(context, month, of).asked
    given = [
        GivenLabel(
            order=order,
            host=site.host,
            title=site.title,
            label=site.label.word,
            databases=site.label.number,
            settles=site.settles,
        )
        for order, site in enumerate(asked, 1)
        if site.label
        and label in (None, site.word)
        and q.strip().casefold()
        in f"{site.host} {readable(site.host)} {site.title or ''} {site.label}".casefold()
    ]
    labelled = sum(site.label is not None for site in asked)
    return GivenLabels(survey=month.id, of=of, wanted=len(asked), labelled=labelled, labels=given)
