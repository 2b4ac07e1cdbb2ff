"""The facts of a registered domain: its DNS and its mail."""

import ipaddress
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from webcensus.facts.core.declaration import Base, Column, Declaration, Need, ValueType
from webcensus.facts.core.fact import Fact, fact, ruled_by, with_labels
from webcensus.facts.core.observation import Observation
from webcensus.names.clean import has_tenants, registrable_domain, split_name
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


# What a mail receiver makes of a domain's SPF and DMARC records, with no further look-up.

# The grammar of RFC 7208, section 12, in lower case. The macros c, r and t may stand only in an explanation (7.2).
_MACRO = r"%(?:\{[slodiphv](?:0*[1-9][0-9]*)?r?[-.+,/_=]*\}|[%_-])"
_MACRO_STRING = rf"(?:{_MACRO}|[!-$&-~])*"
_TOP_LABEL = r"(?!-)(?=[0-9]*[a-z-])[a-z0-9-]++(?<!-)"
_DOMAIN = rf"{_MACRO_STRING}(?:\.{_TOP_LABEL}\.?|{_MACRO})"
_IP4_LENGTH, _IP6_LENGTH = "/(?:[12]?[0-9]|3[0-2])", "/(?:[1-9]?[0-9]|1[01][0-9]|12[0-8])"
_MECHANISMS = {
    "all": "",
    "include": f":{_DOMAIN}",
    "exists": f":{_DOMAIN}",
    "ptr": f"(?::{_DOMAIN})?",
    **dict.fromkeys(("a", "mx"), f"(?::{_DOMAIN})?(?:{_IP4_LENGTH})?(?:/{_IP6_LENGTH})?"),
    "ip4": f":[0-9.]+(?:{_IP4_LENGTH})?",
    "ip6": f":[0-9a-f:.]+(?:{_IP6_LENGTH})?",
}
_MODIFIERS = ("redirect", "exp")
_TERM = re.compile(r"([-+~?]?)([a-z][a-z0-9_.-]*)(.*)")
_RESULTS = {"-": "fail", "~": "softfail", "?": "neutral", "+": "pass", "": "pass"}
_LOOKING_UP = ("include", "a", "mx", "ptr", "exists", "redirect")
_MOST_LOOK_UPS = 10  # 4.6.4
_NAME = re.compile(r"(?:[^.]{1,63}\.)+[^.]{1,63}")

_DMARC_VERSION = re.compile(r"[vV][ \t]*=[ \t]*DMARC1[ \t]*(?:;|\Z)")
_URI = re.compile(r"[a-z][a-z0-9+.-]*:[!-~]+")
_ONE_LEVEL_DOWN = {"reject": "quarantine", "quarantine": "none", "none": "none"}


def spf_policy(records: Sequence[str], domain: str) -> str:
    """The result for a sender that no term names. `invalid` is the RFC's permerror."""
    if len(records) != 1 or not records[0].isascii():
        return "invalid" if records else "absent"
    # A fault of syntax spoils the record wherever it stands, even after `all` (4.6).
    matches = [_TERM.fullmatch(term) for term in records[0].lower().split(" ")[1:] if term]
    terms = [match.groups() for match in matches if match and _is_valid(*match.groups())]
    names = [name for _, name, _ in terms]
    if len(terms) < len(matches) or any(names.count(modifier) > 1 for modifier in _MODIFIERS):
        return "invalid"
    mechanisms = [term for term in terms if not term[2].startswith("=")]
    redirect = [term for term in terms if term[1] == "redirect"]
    look_ups = 0
    for qualifier, name, rest in mechanisms + redirect:
        if name == "all":
            return _RESULTS[qualifier]
        look_ups += name in _LOOKING_UP
        if look_ups > _MOST_LOOK_UPS or (
            name in ("include", "redirect") and _leads_nowhere(rest[1:], domain)
        ):
            return "invalid"
    return "redirect" if redirect else "neutral"


def _is_valid(qualifier: str, name: str, rest: str) -> bool:
    if rest.startswith("="):
        return not qualifier and bool(
            re.fullmatch(_DOMAIN if name in _MODIFIERS else _MACRO_STRING, rest[1:])
        )
    if name not in _MECHANISMS or not re.fullmatch(_MECHANISMS[name], rest):
        return False
    try:
        return (
            name not in ("ip4", "ip6") or name == f"ip{ipaddress.ip_address(rest[1:].split('/')[0]).version}"
        )
    except ValueError:
        return False


def _leads_nowhere(target: str, domain: str) -> bool:
    """Whether it is the record's own domain, which makes a loop, or a name that DNS cannot hold (4.3)."""
    target = target.removesuffix(".")
    return target in (domain, "%{d}") or ("%" not in target and not _NAME.fullmatch(target))


def dmarc_policy(records: Sequence[str]) -> str:
    """The policy that is applied to the domain's own mail, by RFC 9989 and the `pct` of RFC 7489."""
    records = list(filter(_DMARC_VERSION.match, records))
    if len(records) != 1:
        return "absent"
    tags = defaultdict(set)
    for tag in records[0].lower().split(";"):
        name, equals, value = tag.partition("=")
        if equals:
            tags[name.strip(" \t")].add(value.strip(" \t"))
    # A policy that is given twice, and differently, is no valid one.
    policies = [tags["p"], *filter(None, (tags["sp"], tags["np"]))]
    if not all(len(values) == 1 and values <= _ONE_LEVEL_DOWN.keys() for values in policies):
        uris = (uri.strip(" \t") for value in tags["rua"] for uri in value.split(","))
        return "none" if any(map(_URI.fullmatch, uris)) else "absent"
    [policy] = tags["p"]
    is_test = tags["t"] == {"y"} or any(re.fullmatch("0{1,3}", share) for share in tags["pct"])
    return _ONE_LEVEL_DOWN[policy] if is_test else policy


# Where the companies are based that run a domain's DNS and its mail. `store/derived.py` fills the columns.


def _country(row: Row) -> tuple[str, str]:
    code = required(row, "country").upper()
    if not re.fullmatch("[A-Z]{2}", code):
        raise ValueError(f"country must be a code of two letters, such as DE, not {row['country']!r}")
    return required(row, "operator").lower(), "GB" if code == "UK" else code


COUNTRIES = RuleFile(Path(__file__).with_name("operator_countries.tsv"), _country)


def _fact(name: str, heading: str) -> Fact:
    column = Column(name, name, ValueType.TEXT, heading)
    declaration = Declaration(name, Need.DOMAIN, (column,), "1", among=Base.REGISTRATIONS, none="(none)")
    return Fact(declaration, None, [COUNTRIES])


dns_operator_country = _fact("dns_operator_country", "Country of the DNS operator")
mail_provider_country = _fact("mail_provider_country", "Country of the mail provider")
