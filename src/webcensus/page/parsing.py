"""One response, parsed as a browser would. Visits, imports, crawls and sizing all begin here."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from webcensus.page.refresh import refresh_target
from webcensus.page.tree import Tree, is_encoding_label
from webcensus.page.urls import resolve_url

Headers = Iterable[tuple[str, str]] | Mapping[str, str]

_CHARSET = re.compile(r""";\s*charset=["']?([\w.:-]{1,40})""", re.IGNORECASE | re.ASCII)


class Parsed(NamedTuple):
    tree: Tree
    headers: list[tuple[str, str]]
    base: str
    """What its links are relative to."""
    refresh: str | None


def parse(body: bytes, url: str, headers: Headers) -> Parsed:
    """Any bytes are a page: this does not raise on them."""
    fields = list(headers.items() if isinstance(headers, Mapping) else headers)
    charset, directives = None, []
    for name, value in fields:
        match name.lower():
            case "content-type" if (found := _CHARSET.search(value)) and is_encoding_label(found[1]):
                charset = found[1]  # the last one counts
            case "refresh":  # acted on before the document, and so before its <base>, has arrived
                directives.append((value, url))
    tree = Tree(body, charset)
    base = base_url(tree, url)
    directives += [(text, base) for text in tree.refresh_directives()]
    return Parsed(tree, fields, base, refresh_target(url, directives))


def base_url(tree: Tree, url: str) -> str:
    href = tree.base_href()
    return (href and resolve_url(url, href)) or url
