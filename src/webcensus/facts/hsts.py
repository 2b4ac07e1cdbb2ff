"""Whether a site tells browsers to come back over HTTPS alone (RFC 6797)."""

import re
from functools import lru_cache
from typing import NamedTuple

from webcensus.facts.core.fact import fact
from webcensus.facts.core.observation import Observation
from webcensus.www import with_www

_TOKEN = r"[\w!#$%&'*+.^`|~-]+"
_DIRECTIVE = re.compile(rf'({_TOKEN})(?:[ \t]*=[ \t]*({_TOKEN}|"(?:[^"\\]|\\.)*"))?', re.ASCII)
_HEADER = re.compile(rf"(?:[ \t;]*+{_DIRECTIVE.pattern}[ \t]*+(?:;|$))*+[ \t;]*", re.ASCII)
_QUOTING = re.compile(r'^"|"$|\\(.)')
_ADDRESS = re.compile(r"[\d.]+|.*:.*")


class _Policy(NamedTuple):
    lasts: bool
    covers_subdomains: bool


@lru_cache(maxsize=256)  # most sites send one of a few
def _policy_in(header: str) -> _Policy | None:
    """None for a header that browsers ignore: one fault of syntax, or a known directive twice, spoils all of it."""
    directives = _DIRECTIVE.findall(header) if _HEADER.fullmatch(header) else []
    ages = [_QUOTING.sub(r"\1", value) for name, value in directives if name.lower() == "max-age"]
    subdomains = [value for name, value in directives if name.lower() == "includesubdomains"]
    if len(ages) != 1 or not re.fullmatch("[0-9]+", ages[0]) or subdomains not in ([], [""]):
        return None
    return _Policy(bool(ages[0].strip("0")), bool(subdomains))


@fact(needs="headers", label="HSTS", version="2")
def hsts(site: Observation) -> bool:
    """Whether a browser that made this visit now holds a policy for the name, its `www.` or the host of its page.

    A redirect sets one too. A host's last sound header counts, and a max-age of 0 withdraws its policy.
    """
    policies = {host: policy for host, header in site.hsts_headers if (policy := _policy_in(header))}
    return any(
        own == host or (policy.covers_subdomains and own.endswith(f".{host}"))
        for host, policy in policies.items()
        if policy.lasts and not _ADDRESS.fullmatch(host)
        for own in (site.host, with_www(site.host), site.page_host)
    )
