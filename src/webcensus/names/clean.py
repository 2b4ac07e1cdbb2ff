"""A host, URL or Unicode name in the one spelling that a survey uses, and its registrable domain.

Domains go by the Public Suffix List, with its private section, from the `publicsuffixlist` package. The look-up is our
own, because it runs for every name of a zone, and one walk down a tree gives the domain, the suffix and the key.
"""

import contextlib
import re
import unicodedata
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple, TypeAlias

import idna
from publicsuffixlist import PSLFILE

from webcensus.erasures import and_parents
from webcensus.errors import InputError

MAX_NAME = 253
MAX_LABEL = 63

_LABEL = r"(?!-)[a-z0-9-]{1,63}+(?<!-)"
_is_clean = re.compile(rf"(?:{_LABEL}\.)++(?![0-9]+\Z){_LABEL}").fullmatch
# Browsers end the host at a backslash too. Credentials count only after a scheme, or an e-mail
# address would pass for its domain.
_split_url = re.compile(r"(?:(?:[a-zA-Z][a-zA-Z0-9+-]*:)?//(?:[^/\\?#\s]*@)?)?([^/\\?#]*)").match
_is_address = re.compile(r"[0-9]{1,3}(?:\.[0-9]{1,3}){3}|\[?[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*\]?").fullmatch
_PORT = re.compile(r":[0-9]{0,5}\Z")
# What decoding leaves of bytes that are not UTF-8.
_UNDECODED = re.compile("[\ufffd\udc80-\udcff]")
_EMOJI = re.compile("[\u2190-\u2bff\U0001f000-\U0001faff]")


class InvalidName(ValueError):
    """Text that names no host. `reason` is a short phrase that stays the same between releases."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


def clean_name(text: str) -> str:
    """Return the lower-case ASCII host name of a host, `host:port`, URL or Unicode name."""
    if _is_clean(text) and len(text) <= MAX_NAME:
        return text
    parts = _split_url(text.strip())
    assert parts, "every part of the pattern is optional"
    host = _PORT.sub("", parts[1]) if ":" in parts[1] else parts[1]
    name = (host.lower() if host.isascii() else _to_ascii(host)).removesuffix(".")
    if _is_clean(name) and len(name) <= MAX_NAME:
        return name
    raise InvalidName(_fault(name))


def given_name(name: str) -> str:
    """`clean_name` for a command's argument."""
    try:
        return clean_name(name)
    except InvalidName as fault:
        raise InputError(
            f"{name[:80]!r} is no host name ({fault.reason}): give one such as example.org"
        ) from None


def _to_ascii(host: str) -> str:
    if _UNDECODED.search(host):
        raise InvalidName("not UTF-8")
    try:
        mapped = idna.uts46_remap(host, std3_rules=False)
        if " " in mapped:
            raise InvalidName("white space")
        # Only the labels that need it are encoded, because registries hold xn-- labels that strict IDNA refuses.
        return ".".join(label if label.isascii() else _encode_label(label) for label in mapped.split("."))
    except idna.IDNAError:
        raise InvalidName("not a valid Unicode name") from None


def _encode_label(label: str) -> str:
    if len(label) > MAX_LABEL:  # checked first, as encoding takes quadratic time
        raise InvalidName("label too long")
    # Emoji are outside IDNA 2008, yet are registered and open in browsers, so they are checked as if
    # they were letters. Other symbols stay refused: curly quotes and dashes are a word processor's work.
    idna.check_label(_EMOJI.sub("a", label))
    return "xn--" + label.encode("punycode").decode("ascii")


def _fault(name: str) -> str:
    """Say why a name is not clean, by the cause that its owner would recognise first."""
    labels = name.split(".")
    if not name:
        return "empty"
    if _is_address(name):
        return "IP address"
    if re.search(r"\s", name):
        return "white space"
    if re.search(r".@.", name):
        return "e-mail address"
    if "*" in name:
        return "wildcard"
    if "_" in name:
        return "underscore"
    if re.search(r"[^a-z0-9.-]", name):
        return "forbidden character"
    if len(labels) == 1:
        return "single label"
    if "" in labels:
        return "empty label"
    if len(name) > MAX_NAME:
        return "name too long"
    if any(len(label) > MAX_LABEL for label in labels):
        return "label too long"
    if labels[-1].isdigit():
        return "numeric last label"
    return "hyphen at the edge of a label"


def clean_suffix(text: str) -> str:
    """Like `clean_name`, for a name that stands for all under it: `gov.uk`, `.uk`, `*.uk` or `uk`."""
    bare = text.strip().removeprefix("*").removeprefix(".")
    try:
        return clean_name(bare)
    except InvalidName:
        if not bare.rstrip(".").replace("-", "").isalnum():
            raise
        return clean_name(f"x.{bare}").removeprefix("x.")


def readable(name: str) -> str:
    """`xn--mller-kva.example` as `müller.example`. A label that is no plain word stays as it is."""
    return ".".join(map(_label, name.split("."))) if "xn--" in name else name


def _label(label: str) -> str:
    with contextlib.suppress(UnicodeError):
        if label.startswith("xn--"):
            word = label[4:].encode("ascii").decode("punycode")
            is_plain = all(char == "-" or unicodedata.category(char)[0] in "LMNS" for char in word)
            if is_plain and not word.isascii():
                return word
    return label


# Labels from the right. A rule ends at a node that holds _RULE, which no host's label can spell.
_Tree: TypeAlias = dict[str, "_Tree"]
_RULE = "."

# Skips the Python-level __new__ of a NamedTuple, which is a large part of the cost of a look-up.
_new = tuple.__new__


class NameParts(NamedTuple):
    """`www.example.co.uk` has the domain `example.co.uk`, the suffix `co.uk` and the key `example`."""

    domain: str
    suffix: str
    key: str


def split_name(name: str) -> NameParts:
    """Split a clean name at its public suffix.

    A name that is itself a public suffix is its own domain, under the suffix one label shorter. Its `www.`
    belongs to it, as `www.gov.uk` does to `gov.uk`. An IP literal or a single label is its own domain and key, and
    has the empty suffix.
    """
    labels = name.split(".")
    tld = labels[-1]
    if len(labels) < 2 or not tld or tld.isdigit() or ":" in name:
        return NameParts(name, "", name)
    if len(labels) == 2:
        return _new(NameParts, (name, tld, labels[0]))
    size = min(_suffix_size(labels), len(labels) - 1)
    if size > 1 and labels[-size - 1] == "www":
        size -= 1
    suffix = tld if size == 1 else ".".join(labels[-size:])
    key = labels[-size - 1]
    return _new(NameParts, (f"{key}.{suffix}", suffix, key))


def registrable_domain(name: str) -> str:
    """Return the public suffix of a clean name with one more label."""
    return split_name(name).domain


def public_suffix(name: str) -> str:
    """Return the public suffix of a clean name by the list alone. It may be the whole name."""
    labels = name.split(".")
    return ".".join(labels[-_suffix_size(labels) :])


def is_listed_tld(label: str) -> bool:
    """Say whether the list knows this lower-case ASCII label as a top-level domain."""
    return label in _rules()


@cache
def suffix_list_version() -> str:
    """Return the date stamp of the bundled list, such as `2026-12-17_07-21-38_UTC`."""
    with Path(PSLFILE).open(encoding="utf-8") as lines:
        stamps = (line.split()[-1] for line in lines if line.startswith("// VERSION:"))
        return next(stamps, "unknown")


def _suffix_size(labels: list[str]) -> int:
    """Count the labels of the public suffix."""
    node = _rules()
    size = 1
    for depth, label in enumerate(reversed(labels), 1):
        if "*" in node:
            if "!" + label in node:
                return depth - 1
            size = depth
        if label not in node:
            break
        node = node[label]
        # As in browsers, the parent of a wildcard rule is a public suffix too.
        if _RULE in node or "*" in node:
            size = depth
    return size


@cache
def _rules() -> _Tree:
    root: _Tree = {}
    leaf: _Tree = {}
    for line in Path(PSLFILE).read_text(encoding="utf-8").splitlines():
        if not line or line.startswith("//"):
            continue
        node = root
        for label in reversed(line.split()[0].split(".")):
            spelled = label if label.isascii() else "xn--" + label.encode("punycode").decode("ascii")
            node = node.setdefault(spelled, {})
        node[_RULE] = leaf
    return root


# The domains that a platform hands out under its own, such as `a.github.io`. They have no DNS or mail of their own.

# The private section of the Public Suffix List also has registries, which delegate their names as any other does.
# It does not say which they are. Each of these stands for all the suffixes of its owner.
_REGISTRIES = """
    bielsko.pl biz.ng co.ca co.com co.krd co.nl co.scot co.ua eu.org gda.pl gov.de gov.nl gov.ru gov.scot hk.com in.net
    it.com krakow.pl lodz.pl ltd.ua lublin.pl net.ru priv.at spb.ru torun.pl uk.com us.org v.ua za.net
"""


def is_tenant(domain: str) -> bool:
    return domain.count(".") > 1 and has_tenants(split_name(domain).suffix)


@lru_cache(maxsize=2**12)
def has_tenants(suffix: str) -> bool:
    return "." in suffix and not _platforms().isdisjoint(and_parents(suffix))


@cache
def _platforms() -> set[str]:
    private = Path(PSLFILE).read_text(encoding="utf-8").partition("===BEGIN PRIVATE DOMAINS===")[2]
    registries = set(_REGISTRIES.split())
    platforms: set[str] = set()
    for of_owner in private.split("\n\n"):
        rules = {line.removeprefix("*.") for line in of_owner.splitlines() if line and line[0] != "/"}
        if rules.isdisjoint(registries):
            platforms.update(rule if rule.isascii() else rule.encode("idna").decode() for rule in rules)
    return platforms
