"""What's that site running? And putting it on the list."""

from dataclasses import asdict, dataclass, replace
from http import HTTPStatus
from typing import Annotated, TypedDict

from starlette.concurrency import run_in_threadpool

from webcensus.names.clean import registrable_domain
from webcensus.outcomes import Outcome
from webcensus.present.redaction import any_name, redacted
from webcensus.present.site import Labelled, labelled
from webcensus.progress import log
from webcensus.survey.site import SiteFacts, later_facts
from webcensus.web.added import add_name
from webcensus.web.explorer import Context
from webcensus.web.queries import HOST, TEXT
from webcensus.web.refusal import Refusal
from webcensus.web.views.sites import Sighting, history


class LookedUp(TypedDict):
    facts: SiteFacts
    history: list[Sighting]
    labelled: list[Labelled]


class Added(TypedDict):
    host: str


@dataclass(frozen=True, slots=True)
class Draft:
    name: Annotated[str | None, TEXT, "What the form's field starts with."] = None


@dataclass(frozen=True, slots=True)
class Target:
    name: Annotated[str, HOST, "A host name, or a URL whose host is meant."]


def form(context: Context, query: Draft) -> None:
    """A link can fill the form in, but never makes the explorer dial out."""


async def look_up(context: Context, query: Target) -> LookedUp:
    """Visit a site now. `facts` is what `webcensus site --json` prints."""
    explorer = context.explorer
    explorer.lookups.spend(context.visitor)
    seen = await run_in_threadpool(history, context, query.name) if explorer.settings.names_sites else []
    found = await explorer.live.look_up(query.name, context.shelf.opt_outs)
    found = _for_strangers(found) if explorer.settings.public else found
    return LookedUp(facts=found, history=seen, labelled=labelled(later_facts(found), asdict(found)))


def _for_strangers(found: SiteFacts) -> SiteFacts:
    """What is left out does not depend on our lists, or a stranger's own server could be used to test them."""
    if not found.site:  # so an opt-out looks like any other failure
        return SiteFacts(found.host, Outcome.NOT_SHOWN, could_not_tell=True)
    if found.outcome.stage in ("dns", "guard"):
        found = replace(found, outcome=Outcome.NOT_SHOWN, could_not_tell=True, evidence=None)
    own = {found.host, registrable_domain(found.host)}
    own |= {f"www.{name}" for name in own}
    if found.certificate:
        names = tuple(name for name in found.certificate.names if name.removeprefix("*.") in own)
        found = replace(found, certificate=replace(found.certificate, names=names))
    # These come from our own rules, and some are spelt like a host, as ASP.NET is.
    ours = {it: getattr(found, it) for it in ("technologies", "cms", "shop") if hasattr(found, it)}
    return replace(redacted(found, any_name, public=own), **ours)


async def add(context: Context, query: Target) -> Added:
    """Put a name on the list for future surveys. The answer is the same if it was there."""
    settings = context.explorer.settings
    context.explorer.additions.spend(context.visitor)
    if context.shelf.opt_outs.has_name(query.name):
        if settings.public:  # who has opted out is no stranger's business
            return Added(host=query.name)
        raise Refusal(HTTPStatus.FORBIDDEN, f"{query.name} is excluded from surveys.")
    try:
        await run_in_threadpool(add_name, settings.added, query.name)
    except OSError as error:
        log.warning(f"cannot write {settings.added} ({error.strerror}): give another --added")
        message = "The list cannot be written: the explorer's log has the cause."
        raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, message) from None
    return Added(host=query.name)
