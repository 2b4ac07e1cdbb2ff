"""What a response says about the software behind it. The rules are the tables beside this file."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from webcensus.facts.core.fact import fact, ruled_by, with_labels
from webcensus.facts.core.observation import Headers, Observation
from webcensus.facts.software.rules import RULE_FILES, Role, SoftwareRule, System, name_words, rules
from webcensus.rulefiles import compiled

NO_BANNER = "(none)"
# A banner that lists every Apache module is a few hundred characters. The cap bounds all later work.
MAX_LENGTH = 1024

# Commas and semicolons are not in the grammar, but UPnP stacks and joined header lines put them between
# products.
_WORD = re.compile(r"[^ ,;()\[\]]+")
# The letter is `v1.2`, or an embedded stack's `R6_1_0`.
_VERSION = re.compile(r"(?:[vV]\.?|(?=R[0-9]))(R?[0-9][\w.+~-]*)|([0-9][\w.+~-]*)", re.ASCII)
# Without a slash, a number must look like one: `IPCam 4K` and `mirror 1und1.de` have no version.
_LOOSE_VERSION = re.compile(r"[vV]?[0-9]+(?:\.[0-9]|$)")
# `Tomcat-5.0.28`. The dot is required, since `Sun-Web-Server-7` and `edge-12` are names.
_ATTACHED_VERSION = re.compile(r"(?<=[A-Za-z])[-_](?=[vV]?[0-9]+\.[0-9])")
_CLOSERS = {"(": ")", "[": "]"}


@dataclass(frozen=True, slots=True)
class Product:
    """One token. A name of several words is several tokens, and only the last has the version."""

    name: str
    version: str | None = None

    def __str__(self) -> str:
        return f"{self.name}/{self.version}" if self.version else self.name


@dataclass(frozen=True, slots=True)
class Banner:
    text: str
    products: tuple[Product, ...]
    comments: tuple[str, ...]


def clean(value: str) -> str:
    """A header value as one bounded line, without control characters or undecodable bytes."""
    printable = "".join(char if char.isprintable() else " " for char in value.lstrip()[:MAX_LENGTH])
    return " ".join(printable.split())


def parse_banner(header: str) -> Banner:
    """Split any string into products, versions and comments, as RFC 9110 has them in section 10.2.4."""
    text = clean(header)
    products: list[Product] = []
    comments: list[str] = []
    for piece, is_comment in _pieces(text):
        if is_comment:
            comments.append(piece)
        # `thin 1.2.4`, `Jetty(9.4.1)` and `devices /1.2` all give the product before them its version.
        loose = piece.removeprefix("/")
        if products and products[-1].version is None and _LOOSE_VERSION.match(loose):
            products[-1] = replace(products[-1], version=_version(loose))
        elif not is_comment and (product := _product(piece)).name:
            products.append(product)
    return Banner(text, tuple(products), tuple(comments))


def _pieces(text: str) -> Iterator[tuple[str, bool]]:
    """Each word and each outermost comment, and whether it is a comment."""
    at = 0
    while at < len(text):
        if text[at] in _CLOSERS:
            end = _comment_end(text, at)
            yield text[at + 1 : end].strip(), True
            at = end + 1
        elif word := _WORD.match(text, at):
            yield word[0], False
            at = word.end()
        else:
            at += 1


def _comment_end(text: str, start: int) -> int:
    """Where the comment closes. Comments nest, and one that is never closed runs to the end."""
    opener = text[start]
    depth = 0
    at = start
    while at < len(text):
        if text[at] == "\\":
            at += 1
        elif text[at] == opener:
            depth += 1
        elif text[at] == _CLOSERS[opener]:
            depth -= 1
            if depth == 0:
                return at
        at += 1
    return len(text)


def _product(word: str) -> Product:
    if "://" in word:  # Some operators put their URL in the banner.
        return Product(word)
    name, _, rest = word.partition("/")
    version = _version(rest.lstrip("/"))
    if version is None and (attached := _ATTACHED_VERSION.search(name)):
        name, version = name[: attached.start()], _version(name[attached.end() :])
    return Product(name.strip("\"'"), version)


def _version(text: str) -> str | None:
    """None where the slash is followed by something else, as in `Sucuri/Cloudproxy`."""
    found = _VERSION.match(text)
    return (found[1] or found[2]).rstrip(".-") if found else None


@dataclass(frozen=True, slots=True)
class Software:
    """The software of one response. `os` is that of the machine that wrote the headers, which may be
    behind `front`."""

    vendor: str
    product: str
    version: str | None = None
    os: System = System.UNKNOWN
    os_version: str | None = None
    modules: tuple[str, ...] = ()
    front: str | None = None
    origin: str | None = None
    known: bool = False
    evidence: str = ""


# Outermost first: a CDN stands before a site's own load balancer.
_FRONTS = (Role.CDN, Role.PROXY)


@dataclass(frozen=True, slots=True)
class _Mention:
    """A product in a banner, with the rule that knows it."""

    product: Product
    rule: SoftwareRule | None


@dataclass(frozen=True, slots=True)
class _Clue:
    """What a header other than the banner shows."""

    rule: SoftwareRule
    evidence: str
    names_product: bool = False


def read_server(header: str) -> Software:
    """The software that one Server header names. Any string gets an answer."""
    return read_software([("server", header)])


def software_of(headers: Headers) -> Software:
    """`read_software` for millions of sites, whose telling headers come down to a few sets."""
    return _remembering()(headers.text)


@compiled
def _remembering() -> Callable[[str], Software]:
    telling = rules().telling
    read = lru_cache(maxsize=2**14)(read_software)

    @lru_cache(maxsize=1)  # two facts ask it of one site
    def read_text(text: str) -> Software:
        fields = [line.partition(": ") for line in text.split("\n")]
        # Where only a header's presence matters, its value would spoil the cache.
        kept = [(name, value if telling[name] else "") for name, _, value in fields if name in telling]
        return read(tuple(kept))

    return read_text


def read_software(headers: Iterable[tuple[str, str]]) -> Software:
    """The software that a response's headers show. The first Server header is the banner."""
    values: dict[str, list[str]] = {}
    telling = rules().telling
    for name, value in headers:
        if name.lower() in telling:
            values.setdefault(name.lower(), []).append(value)
    banner, *later = [parse_banner(value) for value in values.get("server", [""])]
    clues = [*_banner_clues(later), *_header_clues(values)]

    software, rule = _from_banner(banner) if banner.text else _without_banner(clues)
    software = _with_layers(software, rule, clues)
    return _with_system(software, banner, values.get("x-powered-by", []), clues)


def _from_banner(banner: Banner) -> tuple[Software, SoftwareRule | None]:
    mentions = list(_mentions(banner.products))
    main = _main(mentions)
    if main is None or main.rule is None:
        return _unknown(banner), None
    rule = main.rule
    others = [mention for mention in mentions if mention is not main]
    software = Software(
        vendor=rule.vendor,
        product=rule.product,
        version=main.product.version if rule.versioned else None,
        os=rule.os,
        modules=tuple(str(other.product) for other in others if other.rule or other.product.version),
        known=True,
        evidence=f"banner names {main.product}",
    )
    return software, rule


def _mentions(tokens: Sequence[Product]) -> Iterator[_Mention]:
    """The banner's products, where a known name of several words is one product."""
    at = 0
    while at < len(tokens):
        phrase = _phrase(tokens[at : at + rules().most_words])
        length, rule = _longest_name(phrase)
        yield _Mention(_joined(phrase[:length]), rule)
        at += length


def _phrase(tokens: Sequence[Product]) -> Sequence[Product]:
    """The first tokens that could be one name: a version ends it."""
    return tokens[: next((n for n, token in enumerate(tokens, 1) if token.version), len(tokens))]


def _joined(tokens: Sequence[Product]) -> Product:
    return Product(" ".join(token.name for token in tokens), tokens[-1].version)


def _longest_name(phrase: Sequence[Product]) -> tuple[int, SoftwareRule | None]:
    """How many tokens the longest known name takes, and its rule. `name *` also matches `name-anything`."""
    best: tuple[int, SoftwareRule | None] = (1, None)
    words: list[str] = []
    for length, token in enumerate(phrase, 1):
        for word in name_words(token.name)[: rules().most_words]:
            words.append(word)
            if rule := rules().servers.get(" ".join(words) + " *"):
                best = (length, rule)
        if rule := rules().servers.get(" ".join(words)):
            best = (length, rule)
    return best


def _main(mentions: Sequence[_Mention]) -> _Mention | None:
    """The first known server, since products are listed by significance; else a banner's leading part."""
    after_stranger = False
    for mention in mentions:
        if mention.rule is None:
            after_stranger = True
        # In prose, such as `not Apache`, a known word names nothing unless it comes with a version.
        elif mention.rule.role is not Role.PART and (mention.product.version or not after_stranger):
            return mention
    # A part with no vendor is a protocol or a system, which only ever precedes the product.
    return next((mention for mention in mentions if mention.rule is None or mention.rule.vendor), None)


def _unknown(banner: Banner) -> Software:
    tokens = banner.products
    # Skip the preamble of `Linux UPnP/1.0 Acme/2`, but no word of a name such as `HTTP Server`.
    parts = next((n for n, token in enumerate(tokens) if not _is_part(token)), 0)
    start = max((n + 1 for n in range(parts) if tokens[n].version), default=0)
    phrase = _phrase(tokens[start:])
    # The name also ends where a module starts: `Acme mod_ssl/2.4`.
    length = next((n for n in range(1, len(phrase)) if _is_module(phrase[n])), len(phrase))
    product = _joined(phrase[:length]) if phrase else Product(banner.text)
    return Software(
        vendor=product.name,
        product=product.name,
        version=product.version,
        modules=tuple(str(token) for token in tokens[start + length :] if token.version),
        evidence="no rule knows the banner",
    )


def _is_part(token: Product) -> bool:
    _, rule = _longest_name([token])
    return rule is not None and rule.role is Role.PART


def _is_module(token: Product) -> bool:
    return token.version is not None and _is_part(token)


def _without_banner(clues: Sequence[_Clue]) -> tuple[Software, SoftwareRule | None]:
    clue = next((clue for clue in clues if clue.names_product), None)
    if clue is None:
        return Software(NO_BANNER, NO_BANNER, evidence="no banner"), None
    # Vendors' shares count banners alone, so that they can be set beside those of other surveys.
    evidence = f"no banner, product from {clue.evidence}"
    return Software(NO_BANNER, clue.rule.product, known=True, evidence=evidence), clue.rule


def _banner_clues(banners: Iterable[Banner]) -> Iterator[_Clue]:
    """Some proxies add their own Server header and pass the origin's on after it."""
    for banner in banners:
        _, rule = _from_banner(banner)
        if rule:
            yield _Clue(rule, "a later Server header")


def _header_clues(values: Mapping[str, Sequence[str]]) -> Iterator[_Clue]:
    for row in rules().headers:
        if row.header not in values:
            continue
        if row.value is None:
            yield _Clue(row.rule, row.header, row.names_product)
        elif found := next(filter(None, map(row.value.search, _with_items(values[row.header]))), None):
            yield _Clue(row.rule, f"{row.header}: {found[0]}", row.names_product)


def _with_items(values: Iterable[str]) -> Iterator[str]:
    """Each value, and its items: a proxy joins the lines of a header with commas."""
    for value in map(clean, values):
        yield value
        if "," in value:
            yield from map(str.strip, value.split(","))


def _with_layers(software: Software, rule: SoftwareRule | None, clues: Sequence[_Clue]) -> Software:
    """Tell what stands in front from the origin behind it."""
    own = [_Clue(rule, "")] if rule else []
    front = next((clue for role in _FRONTS for clue in [*own, *clues] if clue.rule.role is role), None)
    behind = next((clue for clue in clues if clue.rule.role in (Role.SERVER, Role.PLATFORM)), None)
    if rule and rule.role not in _FRONTS:
        # nginx that passes on another vendor's server header is acting as that server's proxy.
        if behind and rule.role is behind.rule.role is Role.SERVER and behind.rule.vendor != rule.vendor:
            front = front or own[0]
        else:
            behind = own[0]
    if front is None:
        return software

    origin = behind.rule.product if behind else None
    if origin is None and rule is None and software.product != NO_BANNER:
        origin = software.product
    notes = [
        f"{layer} from {clue.evidence}"
        for layer, clue in (("front", front), ("origin", behind))
        if clue and clue.evidence
    ]
    return _noted(replace(software, front=front.rule.product, origin=origin), *notes)


def _with_system(
    software: Software, banner: Banner, powered_by: Sequence[str], clues: Sequence[_Clue]
) -> Software:
    """The banner's own words come first, then what its product runs on, then the other headers."""
    if named := _named_system(software, banner.text, "the banner"):
        return named
    if software.os is not System.UNKNOWN:
        return _noted(software, "os from the product")
    if named := _named_system(software, clean(" ".join(powered_by)), "x-powered-by"):
        return named
    if clue := next((clue for clue in clues if clue.rule.os is not System.UNKNOWN), None):
        return _noted(replace(software, os=clue.rule.os), f"os from {clue.evidence}")
    return software


def _named_system(software: Software, text: str, source: str) -> Software | None:
    if not text:
        return None
    for row in rules().systems:
        if found := row.pattern.search(text):
            if row.os is System.UNKNOWN:
                return None
            release = found.expand(row.release).strip() or None
            return _noted(replace(software, os=row.os, os_version=release), f"os from {found[0]} in {source}")
    return None


def _noted(software: Software, *notes: str) -> Software:
    return replace(software, evidence="; ".join([software.evidence, *notes]))


class SoftwareColumns(NamedTuple):
    vendor: str
    product: str
    version: str | None
    front: str | None
    origin: str | None
    software_evidence: str


@ruled_by(*RULE_FILES)
@with_labels(vendor={"(none)": "(gives no name)"}, product={"(none)": "(gives no name)"})
@fact(needs="headers", label={"vendor": "Vendor", "product": "Product"}, version="2")
def software(site: Observation) -> SoftwareColumns:
    found = software_of(site.headers)
    return SoftwareColumns(
        found.vendor, found.product, found.version, found.front, found.origin, found.evidence
    )
