"""What one site is running, now: the visit of a survey, with nothing stored."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Unpack

from webcensus.errors import InputError
from webcensus.facts.category.categories import Category
from webcensus.facts.software.read import read_software
from webcensus.facts.system.verdict import judge_system
from webcensus.names.clean import InvalidName, clean_name
from webcensus.names.domains import registrable_domain
from webcensus.net.client import Client, Line, open_client
from webcensus.net.loop import complete
from webcensus.net.messages import Answer, Origin, Purpose, Reply, Request
from webcensus.net.synacks import WITHOUT_CAPTURE, can_capture
from webcensus.observe.browser import Browser
from webcensus.observe.journal import Journal
from webcensus.observe.resolving.www_fallback import look_up_with_www
from webcensus.observe.tasks import ATTEMPTS
from webcensus.observe.visit import Findings, Visit
from webcensus.outcomes import Outcome
from webcensus.progress import Progress, log, unwatched
from webcensus.survey import networks
from webcensus.survey.settings import (
    NetworkKeywords,
    Paths,
    given,
    network_options,
    several,
    warn_without_contact,
)
from webcensus.survey.site.certificate import Certificate, certificate_of
from webcensus.survey.site.mix import MAX_SAMPLES, Mix, sample_mix


@dataclass(frozen=True, slots=True)
class Hop:
    url: str
    ip: str
    status: int | None
    server: str | None


@dataclass(frozen=True, slots=True)
class SiteFacts:
    """Fields that are also columns of `hosts` mean what those do. `dataclasses.asdict` gives the JSON."""

    host: str
    outcome: Outcome
    could_not_tell: bool
    site: bool = False
    resolved_as: str | None = None
    ip: str | None = None
    addresses: tuple[str, ...] = ()
    cnames: tuple[str, ...] = ()
    asn: int | None = None
    network: str | None = None
    country: str | None = None
    chain: tuple[Hop, ...] = ()
    status: int | None = None
    final_url: str | None = None
    title: str | None = None
    category: Category | None = None
    evidence: str | None = None
    structure: str | None = None
    server: str | None = None
    vendor: str | None = None
    product: str | None = None
    version: str | None = None
    front: str | None = None
    origin: str | None = None
    software_evidence: str | None = None
    os: str | None = None
    os_version: str | None = None
    os_source: str | None = None
    os_confidence: str | None = None
    stack_os: str | None = None
    banner_os: str | None = None
    tcp_signature: str | None = None
    certificate: Certificate | None = None
    mix: Mix | None = None


class _DirectWeb:
    """A new connection for each request, so that each reply has its own SYN-ACK and certificate."""

    def __init__(self, client: Client) -> None:
        self._client = client

    async def look_up(self, host: str) -> Answer:
        return await self._client.resolver.look_up(host)

    async def get(self, request: Request, delay: float) -> Reply:
        line = Line(self._client)
        try:
            return await line.get(request, delay=delay)
        finally:
            line.hang_up()


def look_up_site(
    name: str,
    *,
    samples: int = 0,
    ip_db: Paths = (),
    progress: Progress = unwatched,
    **options: Unpack[NetworkKeywords],
) -> SiteFacts:
    """Visit one name, and with `samples` repeat the request that often to find the mix behind a balancer.

    The options are the network's flags, with underscores. A dead or refused name is a result like any other.
    """
    _checked_host(name, samples)
    network = network_options(given(options, NetworkKeywords.__optional_keys__))
    networks.databases(several(ip_db))
    warn_without_contact(network)
    if not can_capture():
        log.warning(WITHOUT_CAPTURE)

    async def examine() -> SiteFacts:
        async with open_client(network, inspect=True) as client:
            return await examine_site(client, name, samples=samples, ip_db=several(ip_db), progress=progress)

    return complete(examine())


async def examine_site(
    client: Client, name: str, *, samples: int = 0, ip_db: Sequence[str] = (), progress: Progress = unwatched
) -> SiteFacts:
    """`look_up_site` on a client that others may share. Open it with `inspect=True` to read certificates."""
    host = _checked_host(name, samples)
    progress("Visiting", 0, None)
    answer, resolved_as = await look_up_with_www(client.resolver, host, host == registrable_domain(host))
    facts = SiteFacts(
        host, answer.outcome, answer.outcome.could_not_tell, resolved_as=resolved_as, cnames=answer.cnames
    )
    if answer.outcome is not Outcome.OK:
        return facts
    start, home, web = resolved_as or host, answer.addresses[0], _DirectWeb(client)
    journal = Journal({start: answer})
    findings = await _visit(start, client, web, journal)
    facts = _with_findings(replace(facts, ip=home, addresses=answer.addresses), findings, journal)
    if findings.certificate:
        facts = replace(facts, certificate=await certificate_of(start, findings.certificate, journal, web))
    if samples and facts.chain and facts.outcome is not Outcome.THROTTLED:
        # The last page on the name's own host: its redirects may come from the balancer itself.
        url = [hop.url for hop in facts.chain if Origin.of(hop.url).host == start][-1]
        # Addresses that we may not dial would only use up samples.
        allowed = [ip for ip in answer.addresses if not client.guard.against_address(ip)]
        facts = replace(facts, mix=await sample_mix(url, allowed, samples, client.options, web, progress))
    place = (await asyncio.to_thread(networks.look_up, [home], ip_db))[home]
    return replace(facts, asn=place.asn, network=place.network, country=place.country)


def _checked_host(name: str, samples: int) -> str:
    if not 0 <= samples <= MAX_SAMPLES:
        raise InputError(f"--samples must be from 0 to {MAX_SAMPLES}, not {samples}")
    try:
        return clean_name(name)
    except InvalidName as fault:
        raise InputError(
            f"{name[:80]!r} is no host name ({fault.reason}): give one such as example.org"
        ) from None


async def _visit(host: str, client: Client, web: _DirectWeb, journal: Journal) -> Findings:
    for attempt in range(ATTEMPTS):
        if attempt:
            journal.forget_passing_failures()
        browser = Browser(client.options, web, journal)
        visit = Visit(browser)
        findings = await visit.findings(host, await browser.open(host))
        if not visit.worth_retrying:
            break
    return findings


def _with_findings(facts: SiteFacts, findings: Findings, journal: Journal) -> SiteFacts:
    facts = replace(facts, outcome=findings.outcome, could_not_tell=findings.outcome.could_not_tell)
    if findings.headers is None:
        return facts
    headers = _pairs(findings.headers)
    software = read_software(headers)
    # The system is that of the home address, so of the name's own first response, wherever that led.
    signatures = (reply.signature for request, reply in journal.replies.items() if request.ip == facts.ip)
    signature = max(filter(None, signatures), key=len, default=None)
    system = judge_system(signature, read_software(_pairs(findings.first_headers or findings.headers)))
    return replace(
        facts,
        site=True,
        chain=tuple(
            Hop(request.url, request.ip, reply.status, reply.header("server"))
            for request, reply in journal.replies.items()
            if request.purpose is Purpose.PAGE and reply.answered
        ),
        status=findings.status,
        final_url=findings.final_url,
        title=findings.title,
        category=findings.category,
        evidence=findings.evidence,
        structure=findings.structure,
        server=next((value for name, value in headers if name == "server"), None),
        vendor=software.vendor,
        product=software.product,
        version=software.version,
        front=software.front,
        origin=software.origin,
        software_evidence=software.evidence,
        tcp_signature=signature,
        **system._asdict(),
    )


def _pairs(headers: str) -> list[tuple[str, str]]:
    return [(name, value) for name, _, value in (line.partition(": ") for line in headers.split("\n"))]
