"""The audits, a site at a time. Each has its own records, since their keys differ, and all else is shared."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Annotated, Any, NamedTuple, TypedDict

from webcensus.audits.descriptions import AUDITS, YES, AuditOfCategories, AuditOfDeepWeb
from webcensus.audits.sheet import SKIP, Label
from webcensus.audits.workflow import AskedSite, Audit, keep
from webcensus.web.catalogue import SurveyMonth
from webcensus.web.endpoint import HOST, TEXT, Links, Refusal, Survey, number, one_of
from webcensus.web.explorer import Context

DEEP_PAGE = "/audit"
CATEGORY_PAGE = "/audit/category"

Name = Annotated[str, HOST, "A site of the audit."]
Position = Annotated[str | None, HOST, "A site of the audit. Default: the first without a label."]
Was = Annotated[
    str | None,
    TEXT,
    "The label that you saw, or `none`. If someone has since given another, yours is refused with 409.",
]


class _Turn(NamedTuple):
    """Where a person is in an audit."""

    site: AskedSite | None
    """None once all are labelled."""
    previous: AskedSite | None
    labelled: int


def _open(context: Context, month: SurveyMonth, of: str) -> Audit:
    if of == AuditOfDeepWeb.of and not month.has_deep:
        message = "This survey has no deep-web sample to audit: run `webcensus deep` on it first."
        raise Refusal(HTTPStatus.NOT_FOUND, message)
    if of == AuditOfCategories.of:
        return _categories(context, month)
    return AUDITS[of](month.folder, context.snapshot.opt_outs)


def _categories(context: Context, month: SurveyMonth) -> AuditOfCategories:
    opened = AuditOfCategories(month.folder, context.snapshot.opt_outs)
    opened.plan = context.figures.of_audit(month, "plan", lambda: opened.plan)
    return opened


def _asked(context: Context, opened: Audit) -> list[AskedSite]:
    """Where only sites that have opted out are left, no further label would store that they are skipped."""
    if opened.passed_over and all(site.label for site in opened.asked):
        with context.explorer.labelling:
            keep(opened, {})
    return opened.asked


def _turn(asked: list[AskedSite], host: str | None) -> _Turn:
    """With no host, it is that of the first site without a label."""
    hosts = [site.host for site in asked]
    unlabelled = [site.host for site in asked if site.label is None]
    if host is None:
        place = hosts.index(unlabelled[0]) if unlabelled else len(asked)
    elif host in hosts:
        place = hosts.index(host)
    else:
        raise Refusal(HTTPStatus.NOT_FOUND, f"{host} is no site of this audit's sample.")
    return _Turn(
        site=asked[place] if place < len(asked) else None,
        previous=asked[place - 1] if place else None,
        labelled=len(asked) - len(unlabelled),
    )


def _store(opened: Audit, host: str, new: Label, was: str | None, page: str) -> str | None:
    """Store a label that nobody else has changed. It gives the first site that is still without one."""
    words = {site.host: site.word for site in opened.asked}
    now = words.get(host)
    if was is not None and now not in (None, was, new.word):
        message = f"Someone else has just labelled {host} “{now}”, so your “{new.word}” was not stored."
        raise Refusal(
            HTTPStatus.CONFLICT, message, link=(page, f"See {host} again, to keep or replace that label")
        )
    keep(opened, {host: new})
    return next((other for other, word in words.items() if word is None and other != host), None)


def _url(page: str, survey: str, host: str | None) -> str:
    """Each site has a URL of its own, so that the browser's Back leads to it."""
    return Links(survey, None, names_sites=True).to(page, name=host)


def next_url(page: str, stored: Mapping[str, Any]) -> str:
    return _url(page, stored["survey"], stored["next"])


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
    forms: list[FormSeen]


class DeepAuditPage(TypedDict):
    survey: str
    sites: int
    labelled: int
    site: SiteToLabel | None
    previous: LabelledSite | None


class StoredLabel(LabelledSite):
    survey: str
    next: str | None
    """The first site that is still without a label."""


Deep = Annotated[
    str,
    one_of(*AuditOfDeepWeb.choices, SKIP),
    "`yes`, `no` or `skip`: does a form search a database of records?",
]
Databases = Annotated[int | None, number(1, 1000), "How many. It counts with `yes` only."]


def audit(context: Context, survey: Survey = None, name: Position = None) -> DeepAuditPage:
    """The next site to label, and how far the audit is. The classifier's verdict is not shown."""
    month = context.snapshot.month(survey)
    asked = _asked(context, _open(context, month, AuditOfDeepWeb.of))
    site, previous, labelled = _turn(asked, name)
    shown = None
    if site:
        forms = [FormSeen(page=page, action=action) for page, action in site.forms]
        shown = SiteToLabel(**_labelled_site(site), url=site.url, title=site.title, forms=forms)
    return DeepAuditPage(
        survey=month.id,
        sites=len(asked),
        labelled=labelled,
        site=shown,
        previous=_labelled_site(previous) if previous else None,
    )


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
    with context.explorer.labelling:
        opened = _open(context, month, AuditOfDeepWeb.of)
        following = _store(opened, name, new, was, _url(DEEP_PAGE, month.id, name))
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


Category = Annotated[
    str, one_of(*map(str, AuditOfCategories.choices), SKIP), "What the page is, or `skip` if you cannot tell."
]


def category_audit(context: Context, survey: Survey = None, name: Position = None) -> CategoryAuditPage:
    """The next page to label, as text. The classifier's verdict is not shown."""
    month = context.snapshot.month(survey)
    opened = _categories(context, month)
    asked = _asked(context, opened)
    site, previous, labelled = _turn(asked, name)
    shown = None
    if site:
        # All pages of the audit are read at once, since a run's own WARC has no index.
        texts = context.figures.of_audit(month, ("texts", len(asked), opened.opt_outs), opened.texts)
        shown = PageToLabel(
            host=site.host,
            category=site.word,
            url=site.url or "",
            title=site.title,
            text=texts.get(site.host),
            template=site.template,
            sites=round(site.sites),
        )
    return CategoryAuditPage(
        survey=month.id,
        pages=len(asked),
        templates=sum(other.template is not None for other in asked),
        labelled=labelled,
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
    with context.explorer.labelling:
        opened = _categories(context, month)
        _turn(opened.asked, name)  # which refuses a site that is not asked about
        page = _url(CATEGORY_PAGE, month.id, name)
        following = _store(opened, name, Label(category), was, page)
    return StoredCategory(survey=month.id, host=name, category=category, next=following)


# The labels given so far, from which a person goes back to one.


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


def labels(
    context: Context,
    survey: Survey = None,
    of: Annotated[str, one_of(*AUDITS), "Which audit. Default: `deep`."] = AuditOfDeepWeb.of,
) -> GivenLabels:
    """The labels of an audit, in its order."""
    month = context.snapshot.month(survey)
    asked = _open(context, month, of).asked
    given = [
        GivenLabel(order=order, host=site.host, title=site.title, label=site.word, settles=site.settles)
        for order, site in enumerate(asked, 1)
        if site.word
    ]
    return GivenLabels(survey=month.id, of=of, wanted=len(asked), labels=given)
