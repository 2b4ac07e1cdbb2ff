"""What a column of `hosts` and its values are called, and what the report says of it to a layman."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, TypedDict

from webcensus.estimators.dimensions import NOT_RECORDED
from webcensus.estimators.measures import Measure
from webcensus.facts.core.declaration import Declaration, ValueType
from webcensus.facts.core.registry import built_in
from webcensus.names.clean import readable
from webcensus.present.blocks import Cell, words
from webcensus.present.figures import in_sentence
from webcensus.store.tables import FIRST_COLUMNS, NOT_TOLD

_OF_NO_FACT = {"suffix": "Suffix", "ip": "Address"}
_FOR_QUERIES = ("cms_version", "technology_kinds", "use_detail", "use_template", "shows_own_name")
_WITH_CODES = ("country", "dns_operator_country", "mail_provider_country", "language", "declared_language")
# An address database puts the network's handle before its owner, as in "AS13335 CLOUDFLARENET - Cloudflare, Inc."
_NETWORK = re.compile(r"AS(\d+)(?: (?:[A-Z0-9_-]+ - |[A-Z0-9]+(?:-[A-Z0-9]+)+ (?=.*[a-z]))?(.+))?")
_PLAIN = {
    "Network": "Hoster",
    "Vendor": "Server software",
    "Category": "Kind of page",
    "CMS": "Content management system",
}
ABOUT = {
    "redirect": "A redirect sends the visitor on to another name. The shares are of all sites.",
    "suffix": "The suffix is the ending under which a domain is registered.",
    "cms": "A content management system is the program with which the owner of a site edits it.",
    "hsts": "With HSTS, a site tells browsers always to encrypt their visits to it.",
    "issuer": "A certificate authority vouches for a site's identity when a visit is encrypted.",
    "tls_version": "TLS is the encryption in HTTPS. Versions before 1.2 are out of date.",
    "http_version": "HTTP is the protocol in which pages are sent. HTTP/3 counts where a site says that it has it.",
    "ipv6": "IPv6 is the newer kind of Internet address.",
    "parking": "A parked domain shows only advertisements, an offer of sale or its registrar's notice.",
    "shell": "A script shell is an empty page that a program fills once it is in the visitor's browser.",
    "dns_operator": "The DNS operator runs the servers that tell the Internet where a domain's site and mail are.",
    "dns_operator_country": "The country is where the company is based. We know that only of well-known ones.",
    "mail_provider_country": "The country is where the company is based. We know that only of well-known ones.",
    "dnssec": "DNSSEC signs a domain's entries in the DNS, so that they cannot be forged.",
    "mail": "A domain with mail has named a server that receives mail for it.",
    "spf": "With SPF, a domain names the servers that may send its mail. The row is its verdict on all others: "
    "“fail” is the strictest, and “absent” means no SPF.",
    "dmarc": "With DMARC, a domain says what to do with mail that forges its name: reject it, put it in quarantine, "
    "or nothing (“none”). “absent” means no DMARC.",
}


def heading(column: str, headings: Mapping[str, str | None] | None = None) -> str:
    """`headings` are those that came with the figures. A column that nothing names goes by its own name."""
    return (headings or {}).get(column) or _headings().get(column, column)


def in_plain_words(heading: str) -> str:
    """What the report calls it, for readers who do not know the field."""
    return _PLAIN.get(heading, heading)


def label(column: str | None, key: str) -> str:
    """What a page shows for a value of a column. A terminal, JSON and CSV have the value itself."""
    column = re.sub("^(joined|site)_", "", column or "")  # a fact's name, where another column had taken it
    if column in ("host", "suffix"):
        return readable(key)
    if column in _WITH_CODES:
        return _names_of_codes().get(key, key)
    if column == "network" and (network := _NETWORK.fullmatch(key)):
        return network[2] or f"Unnamed hoster (network {network[1]})"
    return _labels().get(column, {}).get(key, key)


def labels(column: str | None, keys: Collection[str]) -> dict[str, str]:
    """For rows that stand together. A hoster may have several networks, which only their numbers tell apart."""
    found = {key: label(column, key) for key in keys}
    times = Counter(found.values())
    return {
        key: f"{text} (network {network[1]})"
        if times[text] > 1 and (network := _NETWORK.fullmatch(key))
        else text
        for key, text in found.items()
    }


def named(column: str) -> Callable[[str | None], Cell]:
    """Makes the cells of a column's values, with no link."""
    return lambda text: words(text, label=label(column, text or ""))


def with_named_hosters(sentence: str) -> str:
    return re.sub(r"\bAS\d+ (?!\()", "", sentence)


def base_of(figures: Mapping[str, Any], column: str) -> Measure:
    """What a table of a summary or a comparison counts."""
    return Measure(figures["among"].get(column, "sites"))


@cache
def _headings() -> dict[str, str]:
    headings = dict(_OF_NO_FACT)
    for fact in built_in():
        headings |= fact.titles
        headings |= {column.name: column.heading for column in fact.declaration.columns if column.heading}
    return headings


@cache
def _labels() -> dict[str, Mapping[str, str]]:
    found = {}
    for fact in built_in():
        for column in fact.declaration.columns:
            found[column.name] = fact.labels.get(column.name, {})
            if column.type is ValueType.FLAG:
                name = in_sentence(heading(column.name))
                found[column.name] = {"true": f"With {name}", "false": f"Without {name}"}
    return found


@cache
def _names_of_codes() -> dict[str, str]:
    lines = Path(__file__).with_name("codes.tsv").read_text(encoding="utf-8").splitlines()
    return dict(line.split("\t") for line in lines if not line.startswith("#"))


class FactInWords(TypedDict):
    label: str
    text: str


def labelled(facts: Iterable[Declaration], site: Mapping[str, Any]) -> list[FactInWords]:
    """One site's facts in words, but for the first four, which have their own places, and those that do not apply."""
    return [
        FactInWords(label=column.heading or heading(column.name), text=text)
        for fact in facts
        for column in fact.columns
        if column.name not in (*FIRST_COLUMNS, *_FOR_QUERIES)
        and (column.heading or site[column.name] is not None or len(fact.columns) == 1)
        and (text := _text(fact, column.name, site[column.name], site[NOT_TOLD]))
    ]


def _text(fact: Declaration, column: str, value: object, not_told: Iterable[str]) -> str | None:
    if fact.version is None:
        return NOT_RECORDED
    if fact.name in not_told:
        return "could not tell"
    match value:
        case bool():
            return "yes" if value else "no"
        case list():
            return ", ".join(value) or "none"
        case str() if column in _WITH_CODES:
            return label(column, value)
    return None if value is None else str(value)
