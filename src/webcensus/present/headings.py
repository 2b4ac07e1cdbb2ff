"""What a breakdown's column and its values are called."""

from collections.abc import Mapping
from typing import Any, Literal

from webcensus.facts.use import ROWS
from webcensus.names.clean import readable

Medium = Literal["terminal", "report", "explorer"]

_HEADINGS = {
    "vendor": "Vendor",
    "product": "Product",
    "os": "Operating system",
    "network": "Network",
    "country": "Country",
    "category": "Category",
    "suffix": "Suffix",
    "redirect": "Destination",
    "ip": "Address",
    "use": "Use",
}
BASES = {"sites": "Sites", "content_sites": "Content sites", "registrations": "Registered domains"}
# A terminal has little room and names what `--by` takes. The report uses a lay reader's word.
_OWN_WORDS = {("terminal", "os"): "OS", ("terminal", "redirect"): "Redirect", ("report", "network"): "Hoster"}
_LABELS = {
    **{column: {"(none)": "(no banner)"} for column in ("vendor", "product")},
    "category": {key: label for key, (_, label) in ROWS.items()}
    | {"redirect": "Redirect", "unknown": "Could not tell"},
    "redirect": {
        "same_domain": "Within the domain",
        "same_suffix": "Another domain, same suffix",
        "elsewhere": "Another suffix",
    },
    "cms": {"(none)": "(none found)"},
    "shop": {"(none)": "(none found)"},
    "https": {
        "forced": "Forced",
        "offered": "Offered",
        "bad_certificate": "Bad certificate",
        "none": "Not offered",
    },
    "spf": {
        "fail": "fail (-all)",
        "softfail": "softfail (~all)",
        "neutral": "neutral (?all)",
        "pass": "pass (+all)",
    },
}
_OF_FLAGS, _FLAGS = ("hsts", "ipv6", "shell", "dnssec", "mail"), {"true": "Yes", "false": "No"}


def label(column: str, key: str) -> str:
    """What a page shows for a value of a column. JSON and CSV have the value itself."""
    if column in ("host", "suffix"):
        return readable(key)
    return _LABELS.get(column, _FLAGS if column in _OF_FLAGS else {}).get(key, key)


def heading(column: str, headings: Mapping[str, str] | None = None, medium: Medium = "explorer") -> str:
    """`headings` are those that came with the figures. A column that nothing names goes by its own name."""
    text = _OWN_WORDS.get((medium, column)) or (headings or {}).get(column) or _HEADINGS.get(column, column)
    return text[:1].upper() + text[1:] if medium == "terminal" else text


def headings_of(figures: Mapping[str, Any]) -> Mapping[str, str]:
    """Those of a summary or a comparison."""
    return dict(figures.get("headings", {}))


def base_of(figures: Mapping[str, Any], column: str) -> str:
    """The key of `BASES` for a table of a summary or a comparison."""
    return str(figures.get("among", {}).get(column, "sites"))


def in_sentence(text: str) -> str:
    """A heading without its capital, unless it starts with an abbreviation such as IPv6."""
    return text[:1].lower() + text[1:] if text[1:2].islower() else text
