"""The facts of a registered domain: its DNS and its mail."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from webcensus.facts.core.fact import fact, ruled_by, with_labels
from webcensus.facts.core.observation import Observation
from webcensus.facts.domain.policies import dmarc_policy, spf_policy
from webcensus.names.clean import registrable_domain, split_name
from webcensus.names.tenants import has_tenants
from webcensus.rulefiles import Row, RuleFile, compiled, required

_NOWHERE = re.compile(r"\.(?:invalid|localhost|localdomain)$")
_HOST = re.compile(r"(?:[a-z0-9_-]+\.)+[a-z][a-z0-9-]*")
# Others resell their name servers, or add them to their own as secondaries.
_WHOLESALERS = ("Akamai", "Amazon", "Cloudflare", "ClouDNS", "DigiCert", "Google", "Microsoft", "NS1")

OF_RECORDS = ("dns_operator", "dnssec", "mail", "spf", "dmarc")
"""The facts of this module. A platform's tenant has none of them."""


def _operator(row: Row) -> tuple[str, str]:
    """A pattern for the host and all under it. `*` is any part of a label or, at the end, any public suffix."""
    host = required(row, "host").lower().strip(".").removeprefix("*.")
    if not re.fullmatch(r"[a-z0-9*-]+(?:\.[a-z0-9*-]+)+", host):
        raise ValueError(f"{host!r} is no host name")
    stem = host.removesuffix(".*")
    pattern = re.escape(stem).replace(r"\*", "[^.]*") + re.escape(host[len(stem) :])
    return pattern, required(row, "operator")


OPERATORS = RuleFile(Path(__file__).with_name("operators.tsv"), _operator)


def is_host(text: str) -> bool:
    return bool(_HOST.fullmatch(text))


def main_operator(hosts: Iterable[str], domain: str, wholesalers: Collection[str] = ()) -> str | None:
    """Who runs the most of these name servers or mail hosts.

    Of equals it is the one nearest to the domain's holder: the domain itself first, and a wholesaler last.
    """
    counts = Counter(map(_operator_of(), filter(is_host, hosts)))
    return min(
        counts, key=lambda name: (-counts[name], name != domain, name in wholesalers, name), default=None
    )


@compiled
def _operator_of() -> Callable[[str], str]:
    rules = [(re.compile(rf"(?:.*\.)?{pattern}"), name) for pattern, name in OPERATORS.rules()]
    any_rule = re.compile("|".join(pattern for pattern, _ in OPERATORS.rules()))

    @lru_cache(maxsize=2**16)
    def operator_of(host: str) -> str:
        suffix = split_name(host).suffix
        under_any_suffix = host if has_tenants(suffix) else f"{host.removesuffix(suffix)}*"
        if any_rule.search(f"{host} {under_any_suffix}"):
            for pattern, name in rules:
                if pattern.fullmatch(host) or pattern.fullmatch(under_any_suffix):
                    return name
        return registrable_domain(host)

    return operator_of


@ruled_by(OPERATORS)
@fact(needs="domain", label="DNS operator", none="(none)", version="2")
def dns_operator(site: Observation) -> str | None:
    return main_operator(site.records["ns"], site.domain, _WHOLESALERS)


@fact(needs="domain", label="DNSSEC", version="2")
def dnssec(site: Observation) -> bool:
    """Whether the delegation is signed. We do not check that its signatures are valid."""
    return bool(site.records["ds"])


class Mail(NamedTuple):
    mail: bool
    mail_provider: str | None


@ruled_by(OPERATORS)
@fact(needs="domain", label={"mail": "Mail", "mail_provider": "Mail provider"}, none="(none)", version="2")
def mail(site: Observation) -> Mail:
    """A null MX (RFC 7505) names no host. The provider is that of the hosts which senders try first."""
    records = (record.partition(" ")[::2] for record in site.records["mx"])
    hosts = [(int(order), host) for order, host in records if is_host(host) and not _NOWHERE.search(host)]
    first = min((order for order, _ in hosts), default=None)
    return Mail(bool(hosts), main_operator((host for order, host in hosts if order == first), site.domain))


def has_mail_sql(records: str) -> str:
    """The column `mail` in SQL, for a list of MX records."""
    is_usable = (
        rf"regexp_full_match(mx, '\d+ {_HOST.pattern}') AND NOT regexp_matches(mx, '{_NOWHERE.pattern}')"
    )
    return f"list_filter({records}, lambda mx: {is_usable}) <> []"


@with_labels(
    spf={
        "fail": "fail (-all)",
        "softfail": "softfail (~all)",
        "neutral": "neutral (?all)",
        "pass": "pass (+all)",
    }
)
@fact(needs="domain", label="SPF", version="2")
def spf(site: Observation) -> str:
    """What a domain asks of receivers for mail from a server that it has not named (RFC 7208).

    Another domain's record is not fetched, so a policy that lies there is `redirect`.
    """
    return spf_policy(site.records["spf"], site.domain)


@fact(needs="domain", label="DMARC", version="2")
def dmarc(site: Observation) -> str:
    """What a domain asks of receivers for mail in its name that fails the checks."""
    return dmarc_policy(site.records["dmarc"])
