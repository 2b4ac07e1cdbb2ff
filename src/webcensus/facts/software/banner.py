"""The grammar of a Server header: products, versions and comments (RFC 9110, section 10.2.4)."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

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
    printable = "".join(c if c.isprintable() else " " for c in value.lstrip()[:MAX_LENGTH])
    return " ".join(printable.split())


def parse_banner(header: str) -> Banner:
    """Split any string into products and comments."""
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
    opener, depth, at = text[start], 0, start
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
