"""Whose a file is that a page loads: the site's own, its CDN's, or another site's."""

import re
from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto
from functools import cached_property, lru_cache

from webcensus.names.clean import NameParts, registrable_domain, split_name
from webcensus.page.urls import host_of


class Standing(Enum):
    """How far a sign speaks for the site."""

    OWN = auto()
    REDIRECT = auto()  # the site's own, but perhaps of another server than its page
    LIKELY = auto()  # from a host that seems to serve the site, though a widget's would look the same


OWN, REDIRECT, LIKELY = Standing  # in Python 3.11, each look-up in an enum is a call

_HOST = re.compile(r"\s*(?:https?:)?//([^/?#:]*)", re.IGNORECASE)
# Domains on which anyone can rent a host for their files.
_RENTED = re.compile(
    r"cdn|static|assets|cloudfront|amazonaws|azure|akamai|fastly|netdna|wpengine|kinsta|cachefly|digitalocean"
    r"|\b(?:googleapis\.com|wp\.com|windows\.net|r2\.dev|edgekey\.net|edgesuite\.net|jsdelivr\.net)$"
)
_BESIDE_A_NAME = re.compile(r"cdn|static|assets?|im(?:g|age)s?|media|files|content|[\d-]")
_FEWEST_FILES = 3  # a badge brings a script and a style sheet


class Assets:
    def __init__(self, url: str, files: Sequence[str]) -> None:
        self._url = url
        self._files = files

    def standing(self, sign: re.Match[str]) -> Standing | None:
        """That of a sign in a file's URL. None if the file is another site's."""
        url = sign.string
        host = _HOST.match(url)
        if host is None or self._url.startswith(f"//{host[1]}/", self._url.find("//")):
            return OWN
        # A platform's own host is not the site's, whatever the site is called.
        is_platforms = sign.start() < host.end()
        if not is_platforms and _is_named_for(self._site, host[1].lower()):
            return OWN
        if f"{self._site.domain}/" in url[host.end() : sign.start() + 1].lower().partition("?")[0]:
            return OWN  # a proxy, which has the site's name in its path
        domain = registrable_domain(host[1].lower())
        own = self._counts[self._site.domain]
        enough = own if is_platforms or _RENTED.search(domain) else _FEWEST_FILES + 2 * own
        return LIKELY if self._counts[domain] >= enough else None

    @cached_property
    def _site(self) -> NameParts:
        return split_name(host_of(self._url) or "")

    @cached_property
    def _counts(self) -> Counter[str]:
        """The number of files from each domain."""
        counts = Counter[str]()
        for host, count in Counter(host and host[1] for host in map(_HOST.match, self._files)).items():
            counts[registrable_domain(host.lower()) if host else self._site.domain] += count
        return counts


@lru_cache(maxsize=16)  # a page asks it of the same few hosts
def _is_named_for(site: NameParts, host: str) -> bool:
    """As `cdn.acme.com`, `acme.de`, `acme-static.net` and `acme.cdn.net` are for `acme.com`."""
    if f".{host}".endswith(f".{site.domain}"):
        return True
    name = _BESIDE_A_NAME.sub("", site.key)
    labels = host.removesuffix(f".{split_name(host).suffix}").split(".")
    return len(name) > 2 and any(_BESIDE_A_NAME.sub("", label) == name for label in labels)
