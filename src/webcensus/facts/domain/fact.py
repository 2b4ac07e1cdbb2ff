"""The facts of a registered domain: its DNS and its mail."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from webcensus.facts.core.fact import fact, ruled_by, with_labels
from webcensus.facts.core.observation import Observation
from webcensus.names.clean import registrable_domain
from webcensus.rulefiles import Row, RuleFile, compiled, required

# What a domain asks of receivers for mail in its name that fails the checks (RFC 7489).


@fact(needs="domain", label="DMARC", version="1")
def dmarc(site: Observation) -> str:
    """Receivers apply no policy where there are two records, or one with neither a policy nor a place for reports."""
    records = site.records["dmarc"]
    if len(records) != 1:
        return "absent"
    tags = dict(tag.partition("=")[::2] for tag in "".join(records[0].lower().split()).split(";"))
    if (policy := tags.get("p", "")) in ("none", "quarantine", "reject"):
        return policy
    return "none" if tags.get("rua") else "absent"


# Who runs a name server or a mail host.

_HOST = re.compile(r"(?:[a-z0-9_-]+\.)+[a-z][a-z0-9-]*")


def _operator(row: Row) -> tuple[str, str]:
    """A pattern for the host and all under it. `*` stands for any part of a label, or for a suffix at the end."""
    host = required(row, "host").lower().strip(".").removeprefix("*.")
    if not re.fullmatch(r"[a-z0-9*-]+(?:\.[a-z0-9*-]+)+", host):
        raise ValueError(f"{host!r} is no host name")
    pattern = re.escape(host).replace(r"\*", "[^.]*")
    return pattern + r"(?:\.[^.]+)?" * host.endswith(".*"), required(row, "operator")


OPERATORS = RuleFile(Path(__file__).with_name("operators.tsv"), _operator)


def is_host(text: str) -> bool:
    return bool(_HOST.fullmatch(text))


def main_operator(hosts: Iterable[str]) -> str | None:
    """The one with the most of these hosts, and of equals the first by name."""
    counts = Counter(map(_operator_of(), filter(is_host, hosts)))
    return min(counts, key=lambda name: (-counts[name], name), default=None)


@compiled
def _operator_of() -> Callable[[str], str]:
    rules = [(re.compile(rf"(?:.*\.)?{pattern}"), name) for pattern, name in OPERATORS.rules()]
    any_rule = re.compile("|".join(pattern for pattern, _ in OPERATORS.rules()))

    @lru_cache(maxsize=2**16)
    def operator_of(host: str) -> str:
        named = (
            (name for pattern, name in rules if pattern.fullmatch(host))
            if any_rule.search(host)
            else iter(())
        )
        return next(named, None) or registrable_domain(host)

    return operator_of


# Who runs a domain's name servers.


@ruled_by(OPERATORS)
@fact(needs="domain", label="DNS operator", none="(none)", version="1")
def dns_operator(site: Observation) -> str | None:
    return main_operator(site.records["ns"])


# Whether a domain's delegation is signed. We do not check that its signatures are valid.


@fact(needs="domain", label="DNSSEC", version="1")
def dnssec(site: Observation) -> bool:
    return bool(site.records["ds"])


# Whether a domain takes mail, and at whom.

_NOWHERE = (".invalid", ".localhost", ".localdomain")


class Mail(NamedTuple):
    mail: bool
    mail_provider: str | None


@ruled_by(OPERATORS)
@fact(needs="domain", label={"mail": "Mail", "mail_provider": "Mail provider"}, none="(none)", version="1")
def mail(site: Observation) -> Mail:
    """A null MX (RFC 7505) names no host. The provider is that of the hosts which senders try first."""
    records = (it.partition(" ")[::2] for it in site.records["mx"])
    hosts = [(int(order), host) for order, host in records if is_host(host) and not host.endswith(_NOWHERE)]
    first = min((order for order, _ in hosts), default=None)
    return Mail(bool(hosts), main_operator(host for order, host in hosts if order == first))


# What a domain asks of receivers for mail from a server that it has not named (RFC 7208).

_POLICIES = {"-all": "fail", "~all": "softfail", "?all": "neutral", "+all": "pass", "all": "pass"}


@with_labels(
    spf={
        "fail": "fail (-all)",
        "softfail": "softfail (~all)",
        "neutral": "neutral (?all)",
        "pass": "pass (+all)",
    }
)
@fact(needs="domain", label="SPF", version="1")
def spf(site: Observation) -> str:
    """Another domain's record is not fetched, so a policy that lies there is `redirect`."""
    records = site.records["spf"]
    if len(records) != 1:
        return "invalid" if records else "absent"
    terms = records[0].lower().split()
    otherwise = "redirect" if any(it.startswith("redirect=") for it in terms) else "neutral"
    return next((_POLICIES[it] for it in terms if it in _POLICIES), otherwise)


# The facts of a registered domain, which the registry finds here.

FACTS = (dns_operator, dnssec, mail, spf, dmarc)
