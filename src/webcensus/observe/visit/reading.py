"""From what was observed of one name to its facts. Runs, imports, analyses and look-ups all come here.

A fact that needs the certificate or the page is read in the visit, by the worker that has them. The others are
read afterwards from the tables, so that they can be added to a survey that has kept no page.

The column `facts` of a visit is a JSON object: for each fact's key, its reading, which lists its columns' values.
A visit that an analysis could not read again also has, under `READ_BY`, the versions that its readings are of.
One has `ERASED` if `forget` has taken its page or one of its frames, so that it is not read again.
Under `HSTS` are the observation's `hsts_headers`, since the other columns have only the first and the last response.
"""

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from webcensus.facts.category.rulebook import LABELLED
from webcensus.facts.core.declaration import Declaration, Need
from webcensus.facts.core.fact import Fact
from webcensus.facts.core.observation import Connection, Headers, Location, Records, read_certificate
from webcensus.facts.core.registry import Reading, Registry, read_between_requests, read_facts
from webcensus.facts.domain import OF_RECORDS
from webcensus.names.clean import is_tenant
from webcensus.net.messages import Origin
from webcensus.observe.visit.journal import ANYWHERE, Journal
from webcensus.outcomes import INCONCLUSIVE_OUTCOMES, Outcome
from webcensus.store.tables import Findings

if TYPE_CHECKING:
    from webcensus.facts.category.read import Page


# An address's signature is the fullest that its connections gave: one from a packet, else one with a window.
SIGNATURE_MARKS = ("ttl=", "win=")


READ_BY, ERASED, HSTS = "_read_by", "_erased", "_hsts"
HSTS_HEADER = "strict-transport-security"


class Known(NamedTuple):
    """What a survey's tables hold about one name."""

    host: str
    addresses: Sequence[str] | None  # None where an archive does not say
    location: Location
    findings: Findings | None  # None for a name that is no site
    signature: str | None = None
    redirects_inward: bool = False  # its page counts for another name, which makes this one a redirect
    connection_in_doubt: bool = False  # a port or a certificate failed by our own fault


async def read_in_visit(
    registry: Registry,
    host: str,
    journal: Journal,
    findings: Findings,
    connection: Connection,
    pages: Sequence["Page"],
    body: bytes,
    redirects: Sequence[Headers] = (),
) -> dict[str, Reading]:
    """The readings of a site's visit. `pages` are its front page and frames, if it showed them."""
    of_tls = registry.needing(Need.TLS)
    of_page = registry.needing(Need.PAGE)
    observed = {"host": host, "connection": connection} | _responses(findings, redirects_inward=False)
    pem = certificate_shown(host, journal)
    validity = findings.certificate
    if (answer := journal.answers.get(host, ANYWHERE)) != ANYWHERE:
        observed["addresses"] = answer.addresses
    if pem or validity != "valid":  # a valid certificate always comes, but not every archive has kept it
        observed["certificate"] = read_certificate(validity, pem) if validity else None
    readings = await read_between_requests(of_tls, observed)
    if pages:
        text = "\n".join(page.visible.text for page in pages)
        observed |= {
            "title": pages[0].title,
            "text": text,
            "body": body,
            "pages": pages,
            "redirects": redirects,
        }
        readings |= await read_between_requests(of_page, observed)
    else:
        readings |= {fact.declaration.key: [None] * len(fact.declaration.columns) for fact in of_page}
    return readings


def read_name(registry: Registry, of_visits: Sequence[Declaration], known: Known) -> dict[str, Reading]:
    """The readings of all facts, by their keys. A fact that does not apply to the name is left out.

    `of_visits` are the facts that the survey's visits were read with.
    """
    readings = read_facts(registry.needing(Need.DNS), seen_in_dns(known))
    if known.findings is None:
        return readings
    stored = json.loads(known.findings.facts or "{}")
    readings |= read_facts(registry.needing(Need.HEADERS), seen_in_headers(known, stored.get(HSTS)))
    for fact in of_visits:
        is_sound = is_reading_sound(fact, known, stored.get(READ_BY, {}))
        if is_sound is False:
            readings[fact.key] = None
        elif is_sound and fact.name not in registry.without_function:
            readings[fact.key] = stored.get(fact.key)
    return readings


def seen_in_dns(known: Known) -> dict[str, object]:
    observed: dict[str, object] = {"host": known.host, "location": known.location}
    if known.addresses is not None:
        observed["addresses"] = tuple(known.addresses)
    return observed


def seen_in_headers(known: Known, hsts: list[tuple[str, str]] | None) -> dict[str, object]:
    """Of a site. `hsts` is what its visit has stored under HSTS."""
    assert known.findings
    observed = seen_in_dns(known) | _responses(known.findings, redirects_inward=known.redirects_inward)
    observed["signature"] = known.signature
    if known.connection_in_doubt:
        observed.pop("secure", None)
    else:
        observed |= _of_hsts(known, known.findings, hsts)
    return observed


def is_reading_sound(fact: Declaration, known: Known, read_by: Mapping[str, Sequence[str]]) -> bool | None:
    """Whether what a site's visit has stored for a fact counts. None where the fact does not apply to the name."""
    assert known.findings
    needs_page = fact.needs is Need.PAGE
    if needs_page and known.redirects_inward:
        return None
    is_unseen = known.findings.outcome in INCONCLUSIVE_OUTCOMES and known.findings.evidence != LABELLED
    in_doubt = is_unseen if needs_page else known.connection_in_doubt
    return not in_doubt and {*read_by.get(fact.name, ())} <= {*fact.versions}


def is_outdated_sql(fact: Declaration) -> str:
    """SQL for whether a visit was read by another version of a fact than the survey's."""
    read_by = f"(facts -> '$.{READ_BY}.{fact.name}')::TEXT[]"
    return (
        f"""if(contains(facts, '"{READ_BY}"'), NOT list_has_all({fact.versions}, {read_by}), false) IS TRUE"""
    )


def read_domain(
    facts: Sequence[Fact], domain: str, records: Mapping[str, Sequence[str] | None]
) -> dict[str, Reading]:
    if is_tenant(domain):  # an older survey has asked for its records
        facts, records = [fact for fact in facts if fact.declaration.name not in OF_RECORDS], {}
    return read_facts(facts, {"domain": domain, "records": Records(records)})


def certificate_shown(host: str, journal: Journal) -> str | None:
    """The host's own certificate, in PEM. Where one address showed a bad one, it is that one."""
    own = [(key.ip, reply) for key, reply in journal.replies.items() if Origin.of(key.url).host == host]
    refused = next((ip for ip, reply in own if reply.failure is Outcome.BAD_CERTIFICATE), None)
    return next((reply.certificate for ip, reply in own if reply.certificate and refused in (None, ip)), None)


def _of_hsts(known: Known, findings: Findings, sent: list[tuple[str, str]] | None) -> dict[str, object]:
    own = last = findings.found_at or known.host
    if findings.first_headers is not None and findings.final_url:
        last = Origin.of(findings.final_url).host
    if sent is None:  # as in a visit of an earlier release
        if not findings.final_url:
            return {}
        first = findings.first_headers or findings.headers
        kept = ((own, first, findings.certificate == "valid"), (last, findings.headers, findings.secure))
        sent = [(host, Headers(text or "").get(HSTS_HEADER, "")) for host, text, secure in kept if secure]
    return {"hsts_headers": sent, "page_host": own if known.redirects_inward else last}


def _responses(findings: Findings, *, redirects_inward: bool) -> dict[str, object]:
    """A name whose page counts for another is known by its own first response."""
    first = Headers(findings.first_headers or findings.headers or "")
    last = findings.first_headers is not None and not redirects_inward
    observed: dict[str, object] = {
        "headers": Headers(findings.headers or "") if last else first,
        "first_headers": first,
    }
    if url := findings.final_url:  # an archive that lacks the front page has the headers of some other
        secure = bool(findings.secure) if last else findings.certificate == "valid"
        observed |= {
            "url": url,
            "status": findings.status if last else findings.first_status or findings.status,
            "secure": secure,
        }
    return observed
