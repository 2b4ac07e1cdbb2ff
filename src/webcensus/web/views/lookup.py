"""What's that site running? And putting it on the list."""

from dataclasses import asdict, dataclass
from http import HTTPStatus
from typing import Annotated, TypedDict

from starlette.concurrency import run_in_threadpool

from webcensus.net.guard import Guard
from webcensus.present.site import Labelled, labelled
from webcensus.progress import log
from webcensus.survey.site.records import SiteFacts, later_facts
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
    found = await explorer.live.look_up(query.name)
    return LookedUp(facts=found, history=seen, labelled=labelled(later_facts(found), asdict(found)))


async def add(context: Context, query: Target) -> Added:
    """Put a name on the list for future surveys. The answer is the same if it was there."""
    settings = context.explorer.settings
    context.explorer.additions.spend(context.visitor)
    if Guard(settings.network).against_name(query.name):
        raise Refusal(HTTPStatus.FORBIDDEN, f"{query.name} is excluded from surveys.")
    try:
        await run_in_threadpool(add_name, settings.added, query.name)
    except OSError as error:
        log.warning(f"cannot write {settings.added} ({error.strerror}): give another --added")
        message = "The list cannot be written: the explorer's log has the cause."
        raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, message) from None
    return Added(host=query.name)
