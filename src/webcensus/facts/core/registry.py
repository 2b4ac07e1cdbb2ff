"""The facts of a survey: the built-in ones, and then a user's."""

import asyncio
import contextlib
import hashlib
import pickle
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import certifi

from webcensus.facts.category.errors import ERRORS_FILE
from webcensus.facts.core import limits
from webcensus.facts.core.declaration import Declaration, Need
from webcensus.facts.core.fact import Fact, Value, checked
from webcensus.facts.core.observation import NotObserved, Observation, Records
from webcensus.names.clean import suffix_list_version
from webcensus.rulefiles import OwnRules
from webcensus.version import __version__

Reading = list[Value] | str | None
"""The values of a fact's columns; or the error that it raised; or None where we could not tell."""

_FIRST_SEEN_WITH = {
    **dict.fromkeys(["host", "addresses"], Need.DNS),
    **dict.fromkeys(["url", "status", "headers", "secure"], Need.HEADERS),
    "certificate": Need.TLS,
    **dict.fromkeys(["title", "text", "body"], Need.PAGE),
}


@cache
def built_in() -> tuple[Fact, ...]:
    """In the order of their columns. They are imported here, since some load the HTML parser or a model."""
    from webcensus.facts import addresses, domain, https, language, template, use
    from webcensus.facts.category.parking import parking
    from webcensus.facts.category.read import category
    from webcensus.facts.software.read import software
    from webcensus.facts.software.system import system
    from webcensus.facts.technologies.fact import technologies

    return (
        *(category, domain.dns_operator_country, domain.mail_provider_country, domain.dns_operator),
        *(domain.dnssec, domain.mail, domain.spf, domain.dmarc, https.hsts, https.https, https.http_version),
        *(addresses.ipv6, https.issuer, language.language, addresses.network, parking, software, system),
        *(technologies, template.template, https.tls_version, use.use),
    )


@dataclass(frozen=True)
class Registry:
    own: tuple[Fact, ...] = ()
    rules: OwnRules = field(default_factory=OwnRules)

    @cached_property
    def facts(self) -> list[Fact]:
        """All facts, each with the version that it has under these rules."""
        with self.rules.in_force():
            return [
                *(Fact(fact.stamped(), fact.function, trusted=True) for fact in built_in()),
                *(Fact(fact.stamped(), fact.function, registry=lambda: self._pickled) for fact in self.own),
            ]

    @cached_property
    def _pickled(self) -> bytes:
        return pickle.dumps(self)

    def declared(self, *, in_visit: bool) -> list[Declaration]:
        return [fact.declaration for fact in self.facts if fact.declaration.needs.in_visit is in_visit]

    def needing(self, need: Need) -> list[Fact]:
        return self._by_need[need]

    @cached_property
    def without_function(self) -> set[str]:
        """The names of the facts that have no reading, since a visit or the whole survey decides them."""
        return {fact.declaration.name for fact in self.facts if fact.function is None}

    def of_domains(self, kinds: Collection[str]) -> list[Fact]:
        """The facts of a domain that ask for no records but these kinds."""
        records = Records(dict.fromkeys(kinds, ()))
        readings = read_facts(self.needing(Need.DOMAIN), {"domain": "example.org", "records": records})
        return [fact for fact in self.needing(Need.DOMAIN) if readings[fact.declaration.key] is not None]

    @cached_property
    def _by_need(self) -> dict[Need, list[Fact]]:
        return {
            need: [fact for fact in self.facts if fact.function and fact.declaration.needs is need]
            for need in Need
        }

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker gets the rules, and the code of those facts that it reads."""
        if not self.own:
            return Registry, ((), self.rules)
        from webcensus.facts.core.own import pack, unpack

        return unpack, (pack([fact for fact in self.own if fact.declaration.needs.in_visit]), self.rules)


def read_facts(facts: Iterable[Fact], observed: Mapping[str, object]) -> dict[str, Reading]:
    """Each fact's reading of one observation, by the key of its declaration."""
    site = Observation(**observed)
    return {fact.declaration.key: (read_here if fact.trusted else _read_own)(fact, site) for fact in facts}


async def read_between_requests(facts: Sequence[Fact], observed: Mapping[str, object]) -> dict[str, Reading]:
    """As `read_facts`, but other visits go on while a user's facts, which come last, are read."""
    if not facts or facts[-1].trusted:
        return read_facts(facts, observed)
    readings = read_facts([fact for fact in facts if fact.trusted], observed)
    return readings | await asyncio.to_thread(read_facts, facts[len(readings) :], observed)


def _read_own(fact: Fact, site: Observation) -> Reading:
    if fact.registry and fact.declaration.needs.in_visit:
        return limits.read_apart(fact.registry(), fact.declaration.name, vars(site))
    try:
        with limits.interrupted_when_overdue(fact.declaration.key):
            return read_here(fact, site)
    except limits.Overdue as fault:
        return str(fault)


def read_here(fact: Fact, site: Observation) -> Reading:
    try:
        if not fact.trusted:
            with contextlib.redirect_stdout(sys.stderr):  # what it prints must not get into a command's JSON
                return checked(fact.declaration.columns, fact(site))
        result = fact(site)
        if result is None:
            return [None] * len(fact.declaration.columns)
        return list(result) if isinstance(result, tuple) else [result]
    except NotObserved as error:
        need = _FIRST_SEEN_WITH.get(error.name or "", Need.DOMAIN)
        order = list(Need)
        lacks_domain = error.name in ("domain", "records") and fact.declaration.needs is not need
        if lacks_domain or order.index(need) > order.index(fact.declaration.needs):
            return f'it reads {error.name}, for which it must be declared with needs="{need}"'
        return None
    except (Exception, SystemExit) as error:  # a user's fault costs this fact for this name, and nothing else
        return f"{type(error).__name__}: {error}"[:300]


# The versions of all that decides a survey's results, so that an upgrade is never taken for a trend.

# Raised when the line between a verdict and could not tell moves. A survey that does not record it has 1.
COUNTING = "2"
# A run has this among its versions if it asks the domains without content for NS and MX. Those of 0.2.0 do not.
ASKS_NS_AND_MX = "ns_and_mx"


ROOTS = "root_certificates"


def versions() -> dict[str, str]:
    # A distribution may point certifi at its own file, so the version alone does not tell.
    roots = hashlib.sha256(Path(certifi.where()).read_bytes())
    rules = hashlib.sha256()
    for file in sorted(Path(__file__).parents[2].glob("[fp]*/**/*.tsv")):
        if file != ERRORS_FILE:
            rules.update(file.read_bytes())
    return {
        "webcensus": __version__,
        "counting": COUNTING,
        "rules": rules.hexdigest()[:16],
        "suffix_list": suffix_list_version(),
        "html_parser": f"turbohtml {version('turbohtml')}",
        ROOTS: f"certifi {version('certifi')} ({roots.hexdigest()[:8]})",
    }
