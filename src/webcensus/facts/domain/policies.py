"""What a mail receiver makes of a domain's SPF and DMARC records, with no further look-up."""

import ipaddress
import re
from collections import defaultdict
from collections.abc import Sequence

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
