"""Single sites: the search, one site through the months, a look-up, and adding a name to the list."""

from dataclasses import asdict, replace
from http import HTTPStatus
from typing import Annotated, TypedDict, cast

from starlette.concurrency import run_in_threadpool

from webcensus.audits.descriptions import labels_of
from webcensus.estimators.intervals import Estimate
from webcensus.estimators.measures import Measure
from webcensus.names.clean import InvalidName, clean_name, registrable_domain
from webcensus.outcomes import Outcome
from webcensus.present.headings import FactInWords, labelled
from webcensus.present.redaction import any_name, redacted, without_opt_outs
from webcensus.present.sections.overview import is_audited
from webcensus.progress import log
from webcensus.store.database import identifier, users_expressions
from webcensus.store.tables import FIRST_COLUMNS, NOT_TOLD
from webcensus.survey.site import SiteFacts, later_facts
from webcensus.web.catalogue import SurveyMonth
from webcensus.web.endpoint import (
    ADDRESS,
    FILTERS,
    HOST,
    SUFFIX,
    TEXT,
    Domain,
    Only,
    Refusal,
    Survey,
    Where,
    number,
    one_of,
)
from webcensus.web.explorer import Context, add_name
from webcensus.web.figures import FormQuestion, tables_of
from webcensus.web.hosts import CHOICES, PAGE, Listing
from webcensus.web.views.groups import owned_by
from webcensus.www import with_www

Key = Annotated[str | None, TEXT, "A `key` of the summary's breakdown of this name."]
Target = Annotated[str, HOST, "A host name, or a URL whose host is meant."]

_MATCHING = "contains(host, ?) OR contains(lower(title), lower(?)) OR host IN (SELECT unnest(?::TEXT[]))"


class Behind(TypedDict):
    """The figure of which a list has the names that were seen."""

    count: str
    figure: Estimate
    sampled: bool
    """Whether the survey left any names unvisited."""
    audited: bool
    has_opt_outs: bool


class Found(Listing):
    choices: dict[str, list[str]]
    behind: Behind | None
    """With `count`, unless `q` or `own` narrows the list further."""


class Observed(TypedDict):
    """Columns of `hosts`."""

    host: str
    outcome: str
    site: bool
    could_not_tell: bool
    status: int | None
    final_url: str | None
    title: str | None
    category: str | None
    evidence: str | None
    certificate: str | None
    server: str | None
    vendor: str | None
    product: str | None
    version: str | None
    front: str | None
    origin: str | None
    os: str | None
    os_version: str | None
    os_source: str | None
    os_confidence: str | None
    stack_os: str | None
    banner_os: str | None
    ip: str | None
    network: str | None
    country: str | None


class Sighting(Observed):
    """It also has a key for each column of a later fact, such as `hsts`."""

    survey: str
    date: str
    not_recorded: list[str]
    """The facts that this survey lacks."""
    _inconclusive_facts: list[str]


class SiteHistory(TypedDict):
    facts: Sighting
    history: list[Sighting]
    labelled: list[FactInWords]
    """The later facts of `facts`, in words."""
    labels: dict[str, str]
    """By audit, what people have said of it. A public explorer gives none."""
    left_by: str | None
    """If the name has left the list, the date of the first survey that no longer had it."""


def sites(
    context: Context,
    survey: Survey = None,
    domain: Domain = None,
    q: Annotated[str | None, TEXT, "Text that the name or the title holds."] = None,
    show: Annotated[str, one_of("sites", "names"), "`sites`, the default, or all `names`."] = "sites",
    vendor: Key = None,
    product: Key = None,
    os: Key = None,
    category: Key = None,
    network: Key = None,
    country: Key = None,
    ip: Annotated[str | None, ADDRESS, "The home address."] = None,
    own: Annotated[str | None, TEXT, "A vendor, for the sites under its own domains."] = None,
    column: Annotated[
        str | None, TEXT, "`redirect`, a later fact or a kept column, to filter by `value`."
    ] = None,
    value: Annotated[str | None, TEXT, "A `key` of the breakdown by `column`."] = None,
    after: Annotated[str | None, TEXT, "The `next` of the page before."] = None,
    before: Annotated[str | None, TEXT, "The `previous` of the page after."] = None,
    limit: Annotated[int, number(1, 1000), f"Rows on a page. Default: {PAGE}."] = PAGE,
    count: Annotated[
        str | None, one_of(*map(str, Measure)), "In place of `show`: the names that were seen of this count."
    ] = None,
    then: Only = None,
    only: Only = None,
    where: Where = None,
) -> Found:
    """The sites that pass all filters, in order of name, and the commonest `choices` for each filter."""
    month = context.snapshot.month(survey)
    context.check_sql(where)
    keys = {
        "vendor": vendor,
        "product": product,
        "os": os,
        "category": category,
        "network": network,
        "country": country,
        "ip": ip,
    }
    having = [(name, key) for name, key in keys.items() if key]
    if column or value:
        having.append(_filter(month, column, value))
    having += [_filter(month, *text.partition("=")[::2]) for text in (then, only) if text]
    question = FormQuestion((), Measure(count or show), domain, tuple(having), where)
    names = context.explorer.names(month)
    if own:
        names = owned_by(names, own)
    if text := (q or "").strip():
        names = names.where(_MATCHING, _as_name(text), text, context.figures.spelt_with(month, text))
    with users_expressions(where or having):
        names = names.of(question, context.settings.report_options.smallest_group, seen_only=bool(count))
        listing = context.figures.withheld(names.page(after=after, before=before, size=limit))
    by = context.figures.counts(month)["by"]
    return Found(
        **listing,
        choices={name: [row["key"] for row in by[name][:CHOICES]] for name in FILTERS},
        behind=_behind(context, month, question) if count and not (own or text) else None,
    )


def _filter(month: SurveyMonth, column: str | None, value: str | None) -> tuple[str, str]:
    columns = [table.column for table in tables_of(month)]
    if not (column and value) or column not in columns:
        others = [name for name in columns if name not in (*FILTERS, "product", "suffix")]
        message = f"Give a “value”, and as its “column” one of: {', '.join(others)}."
        raise Refusal(HTTPStatus.BAD_REQUEST, message)
    return column, value


def _behind(context: Context, month: SurveyMonth, question: FormQuestion) -> Behind:
    counts = context.figures.counts(month)
    is_crowded = any(band["sampled_addresses"] for band in counts["addresses_by_names"])
    return Behind(
        count=question.measure.value,
        figure=context.figures.total(month, question),
        sampled=is_crowded or month.folder.manifest.list_share < 1,
        audited=is_audited(counts) or "rendering" in counts,
        has_opt_outs=any(context.snapshot.opt_outs),
    )


def site(
    context: Context,
    name: Annotated[str, HOST, "The host name."],
    survey: Survey = None,
    domain: Annotated[str | None, SUFFIX, "A suffix, which the page's links keep to."] = None,
) -> SiteHistory:
    """What a survey found of one name, and what each survey did, the latest first."""
    wanted = context.snapshot.month(survey)
    seen = history(context, name)
    if not seen:
        raise Refusal(HTTPStatus.NOT_FOUND, f"No survey here has the name {name}.")
    shown = next((sighting for sighting in seen if sighting["survey"] == wanted.id), seen[0])
    month = context.snapshot.month(shown["survey"])
    labels = {} if context.settings.public else labels_of(month.folder, name)
    # A survey of a part of the list may lack a name that is still on it.
    months = context.snapshot.months
    later = months[months.index(context.snapshot.month(seen[0]["survey"])) + 1 :]
    left_by = next((each.date for each in later if not each.folder.manifest.lacks_listed_names), None)
    in_words = labelled(month.hosts.facts, shown)
    return SiteHistory(facts=shown, history=seen, labelled=in_words, labels=labels, left_by=left_by)


def history(context: Context, host: str) -> list[Sighting]:
    found = []
    for month in reversed(context.snapshot.months):
        facts = month.hosts.facts
        names = context.explorer.index.named(context.explorer.names(month), host)
        later = [column.name for fact in facts for column in fact.columns if column.name not in FIRST_COLUMNS]
        about = {
            "survey": month.id,
            "date": month.date,
            "not_recorded": [fact.name for fact in facts if not fact.version],
        }
        rows = names.rows(", ".join(map(identifier, [*Observed.__annotations__, *later, NOT_TOLD])))
        found += [cast(Sighting, row | about) for row in rows]
    return context.figures.withheld(found)


def _as_name(text: str) -> str:
    """A pasted URL finds its host, and a name in another script its ASCII form."""
    try:
        return clean_name(text)
    except InvalidName:
        return text.lower()


# What's that site running? And putting it on the list.


class LookedUp(TypedDict):
    facts: SiteFacts
    history: list[Sighting]
    labelled: list[FactInWords]


class Added(TypedDict):
    host: str


def form(
    context: Context, name: Annotated[str | None, TEXT, "What the form's field starts with."] = None
) -> None:
    """A link can fill the form in, but never makes the explorer dial out."""


async def look_up(context: Context, name: Target) -> LookedUp:
    """Visit a site now. `facts` is what `webcensus site --json` prints."""
    explorer = context.explorer
    explorer.lookups.spend(context.visitor)
    seen = await run_in_threadpool(history, context, name) if context.settings.names_sites else []
    found = await explorer.live.look_up(name, context.snapshot)
    if context.settings.public:
        found = _for_strangers(found)
    else:  # an opt-out that came during the visit counts too
        opt_outs = (await run_in_threadpool(explorer.catalogue.snapshot)).opt_outs
        found = without_opt_outs(found, opt_outs, public=[found.host])
    return LookedUp(facts=found, history=seen, labelled=labelled(later_facts(found), asdict(found)))


def _for_strangers(found: SiteFacts) -> SiteFacts:
    """What is left out does not depend on our lists, or a stranger's own server could be used to test them."""
    if not found.site:  # so an opt-out looks like any other failure
        return SiteFacts(found.host, Outcome.NOT_SHOWN, could_not_tell=True)
    if found.outcome.stage in ("dns", "guard"):
        found = replace(found, outcome=Outcome.NOT_SHOWN, could_not_tell=True, evidence=None)
    own = {found.host, registrable_domain(found.host)}
    own |= {with_www(name) for name in own}
    if found.certificate:
        names = tuple(name for name in found.certificate.names if name.removeprefix("*.") in own)
        found = replace(found, certificate=replace(found.certificate, names=names))
    # These come from our own rules, and some are spelt like a host, as ASP.NET is.
    ours = {name: getattr(found, name) for name in ("technologies", "cms", "shop") if hasattr(found, name)}
    return replace(redacted(found, any_name, public=own), **ours)


async def add(context: Context, name: Target) -> Added:
    """Put a name on the list for future surveys. The answer is the same if it was there."""
    settings = context.settings
    context.explorer.additions.spend(context.visitor)
    if context.snapshot.opt_outs.has_name(name):
        if settings.public:  # who has opted out is no stranger's business
            return Added(host=name)
        raise Refusal(HTTPStatus.FORBIDDEN, f"{name} is excluded from surveys.")
    try:
        await run_in_threadpool(add_name, settings.added, name)
    except OSError as error:
        log.warning(f"cannot write {settings.added} ({error.strerror}): give another --added")
        message = "The list cannot be written: the explorer's log has the cause."
        raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, message) from None
    return Added(host=name)
