"""A visit that goes on to `www.` where a registered domain shows no content of its own.

A zone file lists only domains, and many of them have their site under `www.` at another hoster. The name stays the
unit of the sample, with its home address and its weight: only the place where its page is read changes.
"""

from webcensus.facts.category.categories import Category
from webcensus.facts.core.registry import Registry
from webcensus.names.clean import registrable_domain
from webcensus.net.addresses import parse_address
from webcensus.net.options import NetworkOptions
from webcensus.observe.browser import Browser, Web
from webcensus.observe.findings import Findings
from webcensus.observe.journal import Journal
from webcensus.observe.visit import Visited, visit
from webcensus.outcomes import Outcome

_TRIED = "www"  # in a journal's notes
_DELIBERATE = (Category.CONTENT, Category.REDIRECT)
# We were told to stay away, and `www.` must not be a way around that.
_KEEP_OUT = (Outcome.EXCLUDED, Outcome.ROBOTS_DISALLOWED, Outcome.THROTTLED, Outcome.BOT_WALL)


def tried_www(journal: Journal) -> bool:
    return _TRIED in journal.notes


async def visit_with_www(
    host: str, options: NetworkOptions, web: Web, journal: Journal, registry: Registry, *, try_www: bool
) -> Visited:
    """`try_www` is false where `www.` is listed, and so has a visit of its own."""
    own, www = await visit(host, Browser(options, web, journal), registry), f"www.{host}"
    if not (try_www and _lacks_content(own.findings, www) and _is_domain(host)):
        return own
    journal.notes[_TRIED] = True
    if www not in journal.answers:
        journal.answers[www] = await web.look_up(www)
    if not set(journal.answers[www].addresses).isdisjoint(journal.answers[host].addresses):
        return own
    other = await visit(www, Browser(options, web, journal), registry)
    return Visited(_standing(host, own.findings, other.findings), own.worth_retrying or other.worth_retrying)


def _is_domain(host: str) -> bool:
    return host == registrable_domain(host) and not parse_address(host)


def _lacks_content(own: Findings, www: str) -> bool:
    return own.category not in _DELIBERATE and own.outcome not in _KEEP_OUT and own.final_host != www


def _standing(host: str, own: Findings, other: Findings) -> Findings:
    """What counts for the name, of its own visit and that to its `www.`."""
    www = f"www.{host}"
    if other.outcome is Outcome.NOT_ARCHIVED or other.final_host == host:
        return own
    if own.outcome.could_not_tell and other.category is not Category.CONTENT:
        return own
    if other.headers is None and other.outcome.could_not_tell:
        doubt = f"at {www}: {other.outcome.meaning}"
        return own._replace(
            outcome=other.outcome, category=None, structure=None, content=None, evidence=doubt
        )
    says_more = own.headers is None or other.category in _DELIBERATE or other.outcome.could_not_tell
    return other._replace(found_at=www) if other.headers is not None and says_more else own
