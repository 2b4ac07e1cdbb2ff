"""What one site is running, now: the visit of a survey, with nothing stored."""

import asyncio
import json
import keyword
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, make_dataclass, replace
from functools import cache
from itertools import cycle, islice
from typing import Any

from webcensus.estimators.intervals import wilson
from webcensus.facts.category.categories import Category
from webcensus.facts.category.rulebook import DELEGATED, LABELLED, parking_service
from webcensus.facts.core.declaration import Declaration
from webcensus.facts.core.observation import RECORD_KINDS, Certificate, Headers, read_certificate
from webcensus.facts.core.registry import Reading, Registry
from webcensus.facts.software.read import read_software
from webcensus.facts.software.rules import System
from webcensus.facts.software.system import judge_system
from webcensus.facts.template import Template, template
from webcensus.facts.use import use
from webcensus.names.clean import given_name, registrable_domain
from webcensus.net.addresses import parse_address
from webcensus.net.client import Client, Requester, complete, open_client
from webcensus.net.handshakes import WITHOUT_CAPTURE, can_capture
from webcensus.net.messages import Answer, Origin, Purpose, Reply, Request
from webcensus.net.options import NetworkOptions, RobotsMode
from webcensus.observe.engine.tasks import ATTEMPTS
from webcensus.observe.resolving.shard import look_up_with_www
from webcensus.observe.visit.browser import Browser, Route, Web
from webcensus.observe.visit.front import ask_http, visit_with_www
from webcensus.observe.visit.journal import Journal
from webcensus.observe.visit.reading import SIGNATURE_MARKS, Known, certificate_shown, read_domain, read_name
from webcensus.options.commands import Ask, SiteKeywords
from webcensus.options.declaring import several
from webcensus.outcomes import Outcome
from webcensus.progress import Progress, log, unwatched
from webcensus.store.derived import derived_values
from webcensus.store.hosts import with_free_column_names
from webcensus.store.tables import FIRST_FACTS, NOT_TOLD, Findings
from webcensus.survey import networks
from webcensus.survey.settings import registry_of, warn_without_contact


@dataclass(frozen=True, slots=True)
class ServerShare:
    """One kind of server's share of the responses, with its 95% interval."""

    vendor: str
    product: str
    os: str
    stack_os: str
    responses: int
    share: float
    low: float
    high: float
    addresses: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Failure:
    ip: str
    outcome: Outcome
    samples: int


@dataclass(frozen=True, slots=True)
class Mix:
    """The servers behind one name, from asking for one page again and again."""

    url: str
    responses: int
    shares: tuple[ServerShare, ...]
    failures: tuple[Failure, ...]


async def sample_mix(
    url: str, addresses: Sequence[str], samples: int, options: NetworkOptions, web: Web, progress: Progress
) -> Mix:
    """Ask the addresses in turn. `web` must make a new connection each time, or a balancer may not choose anew."""
    # No browser asks a hundred times, so robots.txt holds here even with --robots crawl.
    journal = Journal()
    browser = Browser(replace(options, robots=RobotsMode.ALWAYS), web, journal)
    seen: dict[tuple[str, str, str, str], list[str]] = defaultdict(list)
    failures: Counter[tuple[str, Outcome]] = Counter()
    unverified: set[str] = set()
    for done, ip in enumerate(islice(cycle(addresses), samples)):
        progress("Sampling", done, samples)
        journal.replies.clear()  # or the browser would answer from it; it keeps the rules of robots.txt itself
        fetched = await browser.fetch(url, Purpose.PAGE, route=Route(ip, ip not in unverified))
        if fetched.failure is Outcome.BAD_CERTIFICATE:
            unverified.add(ip)
            fetched = await browser.fetch(url, Purpose.PAGE, route=Route(ip, False))
        failure = Outcome.THROTTLED if fetched.reply.status == 429 else fetched.failure
        if failure is None:
            seen[_kind(fetched.reply)].append(ip)
            continue
        failures[ip, failure] += 1
        if failure is Outcome.THROTTLED or failure.stage == "robots":
            break
    total = sum(map(len, seen.values()))
    shares = (
        ServerShare(*kind, len(ips), len(ips) / total, *wilson(len(ips), total), tuple(dict.fromkeys(ips)))
        for kind, ips in sorted(seen.items(), key=lambda pair: (-len(pair[1]), pair[0]))
    )
    return Mix(url, total, tuple(shares), tuple(Failure(*key, count) for key, count in failures.items()))


def _kind(reply: Reply) -> tuple[str, str, str, str]:
    software = read_software(reply.headers)
    system = judge_system(reply.signature, software)
    # The stack may be the balancer's, and the question is what stands behind it: here the banner comes first.
    os = system.os if system.banner_os is System.UNKNOWN else system.banner_os
    return software.vendor, software.product, os, system.stack_os


@dataclass(frozen=True, slots=True)
class Hop:
    url: str
    ip: str
    status: int | None
    server: str | None


@dataclass(frozen=True, slots=True)
class SiteFacts:
    """Fields that are also columns of `hosts` mean what those do. `dataclasses.asdict` gives the JSON.

    What a look-up gives also has a field for each column of a later fact, such as `hsts` or one of a user's.
    """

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
    redirect: str | None = None
    _inconclusive_facts: list[str] = field(default_factory=list, hash=False)


def _site_facts(declared: tuple[Declaration, ...], values: Mapping[str, Any]) -> SiteFacts:
    return _with_fields_for(declared)(**values)


def later_facts(site: SiteFacts) -> Sequence[Declaration]:
    return list(dict.fromkeys(column.metadata["fact"] for column in fields(site) if column.metadata))


@cache
def _with_fields_for(declared: tuple[Declaration, ...]) -> type[SiteFacts]:
    def pickled(site: SiteFacts) -> tuple[Any, ...]:
        return _site_facts, (declared, {column.name: getattr(site, column.name) for column in fields(site)})

    added = [
        (column.name, Any, field(default=None, hash=False, metadata={"fact": fact}))
        for fact in declared
        for column in fact.columns
    ]
    return make_dataclass(
        "SiteFacts", added, bases=(SiteFacts,), frozen=True, namespace={"__reduce__": pickled}
    )


class _DirectWeb:
    """A new connection for each request, so that each reply has its own SYN-ACK and certificate."""

    def __init__(self, client: Client) -> None:
        self._client = client

    async def look_up(self, host: str) -> Answer:
        return await self._client.resolver.look_up(host)

    async def get(self, request: Request, delay: float) -> Reply:
        requester = Requester(self._client)
        try:
            return await requester.get(request, delay=delay)
        finally:
            requester.hang_up()


def visit_site(name: str, given: SiteKeywords, network: NetworkOptions, progress: Progress) -> SiteFacts:
    """`examine_site` on a client of its own."""
    given_name(name)
    networks.databases(several(given.get("ip_db", ())))
    registry = registry_of(given)
    warn_without_contact(network)
    if not can_capture():
        log.warning(WITHOUT_CAPTURE)

    async def examine() -> SiteFacts:
        async with open_client(network, inspect=True) as client:
            return await examine_site(client, name, given, registry, progress)

    return complete(examine())


async def examine_site(
    client: Client, name: str, given: SiteKeywords, registry: Registry, progress: Progress = unwatched
) -> SiteFacts:
    """Visit one name, on a client that others may share. Open it with `inspect=True`."""
    host = given_name(name)
    samples = given.get("samples", 0)
    ask = given.get("ask", ())
    ip_db = several(given.get("ip_db", ()))
    progress("Visiting", 0, None)
    answer, resolved_as = await look_up_with_www(client.resolver, host, host == registrable_domain(host))
    facts = SiteFacts(
        host, answer.outcome, answer.outcome.could_not_tell, resolved_as=resolved_as, cnames=answer.cnames
    )
    of_domain = await _read_domain(client, registrable_domain(host), registry, ask)
    if answer.outcome is not Outcome.OK:
        return _with_facts(facts, registry, of_domain)
    start = resolved_as or host
    home = answer.addresses[0]
    web = _DirectWeb(client)
    journal = Journal({start: answer})
    if Ask.HTTP in ask:
        ask_http(journal)
    for _ in range(ATTEMPTS):
        journal.forget_passing_failures()
        findings, worth_retrying = await visit_with_www(
            start, client.options, web, journal, registry, try_www=True
        )
        if not worth_retrying:
            break
    findings = await _with_delegation(client, host, answer, findings, registry)
    facts = _with_findings(replace(facts, ip=home, addresses=answer.addresses), findings, journal)
    start = findings.found_at or start
    if findings.certificate:
        pem = certificate_shown(start, journal)
        facts = replace(facts, certificate=read_certificate(findings.certificate, pem))
    with registry.rules.in_force():
        if samples and facts.chain and facts.outcome is not Outcome.THROTTLED:
            # The last page on the name's own host: its redirects may come from the balancer itself.
            url = [hop.url for hop in facts.chain if Origin.of(hop.url).host == start][-1]
            # Addresses that we may not dial would only use up samples.
            allowed = [ip for ip in journal.answers[start].addresses if not client.guard.against_address(ip)]
            facts = replace(facts, mix=await sample_mix(url, allowed, samples, client.options, web, progress))
        place = (await asyncio.to_thread(networks.look_up, [home], ip_db))[home]
        known = Known(host, answer.addresses, place, findings if facts.site else None, facts.tcp_signature)
        readings = read_name(registry, registry.declared(in_visit=True), known)
        return _with_facts(facts, registry, readings | of_domain)


async def _with_delegation(
    client: Client, host: str, answer: Answer, findings: Findings, registry: Registry
) -> Findings:
    """As in a survey, a site that shows no content is parked if it is delegated to a parking service."""
    has_content = findings.category is Category.CONTENT and not _shows_shell(findings)
    if findings.headers is None or has_content or findings.category is Category.PARKED:
        return findings
    domain = registrable_domain(host)
    records = {} if parse_address(host) else await client.resolver.records_of(domain, ["ns"])
    with registry.rules.in_force():
        service = parking_service([*records.get("ns", ()), *answer.cnames], domain)
    if service is None or findings.evidence == LABELLED:
        return findings
    return findings._replace(
        outcome=Outcome.OK, category=Category.PARKED, evidence=DELEGATED.format(service), destination=None
    )


def _shows_shell(findings: Findings) -> bool:
    reading = json.loads(findings.facts or "{}").get(template.declaration.key)
    return isinstance(reading, list) and Template(*reading).shell


async def _read_domain(
    client: Client, domain: str, registry: Registry, ask: Sequence[str]
) -> dict[str, Reading]:
    kinds = RECORD_KINDS if Ask.DNS in ask else ()
    records = await client.resolver.records_of(domain, kinds)
    with registry.rules.in_force():
        return read_domain(registry.of_domains(kinds), domain, records)


def _with_findings(facts: SiteFacts, findings: Findings, journal: Journal) -> SiteFacts:
    facts = replace(facts, outcome=findings.outcome, could_not_tell=findings.outcome.could_not_tell)
    if findings.headers is None:
        return facts
    signatures = (reply.signature for request, reply in journal.replies.items() if request.ip == facts.ip)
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
        redirect=findings.destination,
        structure=findings.structure,
        server=Headers(findings.headers).get("server"),
        tcp_signature=max(
            filter(None, signatures),
            key=lambda signature: ([mark in signature for mark in SIGNATURE_MARKS], signature),
            default=None,
        ),
    )


def _with_facts(facts: SiteFacts, registry: Registry, readings: Mapping[str, Reading]) -> SiteFacts:
    values = {column.name: getattr(facts, column.name) for column in fields(facts)}
    of_one_name = [
        fact.declaration for fact in registry.facts if fact.declaration.name != use.declaration.name
    ]
    declared = with_free_column_names(of_one_name, [*values, *keyword.kwlist])
    for fact in declared:
        if isinstance(reading := readings.get(fact.key), list):
            values.update(zip((column.name for column in fact.columns), reading, strict=True))
        elif fact.key in readings:
            values[NOT_TOLD].append(fact.name)
            if reading:
                log.warning(f"the fact {fact.name} failed for {facts.host}: {reading}")
    with registry.rules.in_force():
        values |= derived_values(declared, values)
    return _site_facts(tuple(fact for fact in declared if fact.name not in FIRST_FACTS), values)
