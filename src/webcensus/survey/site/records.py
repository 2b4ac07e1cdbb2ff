"""What a look-up gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, make_dataclass
from functools import cache
from typing import Any

from webcensus.facts.category.categories import Category
from webcensus.facts.core.certificate import Certificate
from webcensus.facts.core.declaration import Declaration
from webcensus.outcomes import Outcome
from webcensus.survey.site.mix import Mix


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


def site_facts(declared: tuple[Declaration, ...], values: Mapping[str, Any]) -> SiteFacts:
    return _with_fields_for(declared)(**values)


def later_facts(site: SiteFacts) -> Sequence[Declaration]:
    return list(dict.fromkeys(each.metadata["fact"] for each in fields(site) if each.metadata))


@cache
def _with_fields_for(declared: tuple[Declaration, ...]) -> type[SiteFacts]:
    def pickled(site: SiteFacts) -> tuple[Any, ...]:
        return site_facts, (declared, {each.name: getattr(site, each.name) for each in fields(site)})

    added = [
        (it.name, Any, field(default=None, hash=False, metadata={"fact": fact}))
        for fact in declared
        for it in fact.columns
    ]
    return make_dataclass(
        "SiteFacts", added, bases=(SiteFacts,), frozen=True, namespace={"__reduce__": pickled}
    )
