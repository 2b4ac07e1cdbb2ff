"""The places of one page in which a rule may find its sign."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from itertools import chain

from webcensus.facts.category.read import Page
from webcensus.facts.core.observation import Headers
from webcensus.facts.sieve import Hit, longest_match
from webcensus.facts.technologies.rules import BESIDE, RulePlace, TechnologyRule, regex
from webcensus.names.clean import NameParts, registrable_domain, split_name
from webcensus.page.parsed import parse
from webcensus.page.tree import Tree
from webcensus.page.urls import host_of

# Whose a file is that a page loads: the site's own, its CDN's, or another site's.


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


# What stands at an offset of a page's source: a tag, code, a comment or prose.
# The parser keeps no offsets, and a second pass over each page would cost more than all the rules. So this looks back
# from the few places where a sign was found.


class Context(Enum):
    LIVE = auto()  # a tag, a script or a style
    COMMENT = auto()  # of HTML
    INERT = auto()  # prose, a code sample, a link, or a comment in a script


LIVE, COMMENT, INERT = Context  # in Python 3.11, each look-up in an enum is a call

_LONGEST_TAG, _LONGEST_COMMENT, _LONGEST_SAMPLE = 20_000, 20_000, 1000
# A tag that is still open where the text ends, and the attribute in whose value it ends.
_OPEN_TAG = re.compile(
    rb"""<([a-z][\w:-]*+)(?:[^>=]++|=\s*+(?:"[^"]*+"|'[^']*+'|(?!["'])))*+(=\s*+["'].*)?\Z""",
    re.I | re.DOTALL,
)
_PROSE_ATTRIBUTE = re.compile(rb"\s(?:alt|title|content|placeholder|aria-label|value|(href))\s*\Z", re.I)
_PROSE_SCRIPT = re.compile(rb"[^>]{0,200}ld\+json", re.I)
_END_TAGS = {name: re.compile(b"</" + name, re.I) for name in (b"script", b"style", b"textarea")}
_OPENS_BLOCK = re.compile(rb"[\s;{}>]/\*")
_LINE_COMMENT = re.compile(rb"""[^"'`/]*//""")


def context_at(body: bytes, at: int) -> Context:
    script = _open_element(body, b"script", at)
    start = at if script < 0 else script
    if _is_commented(body, start):
        return COMMENT
    if script >= 0:
        is_inert = _PROSE_SCRIPT.match(body, script) or _in_code_comment(body, script, at)
        return INERT if is_inert or _is_sample(body, script) else LIVE
    tag = _OPEN_TAG.match(body, max(0, body.rfind(b"<", max(0, at - _LONGEST_TAG), at)), at)
    if tag is None:
        return INERT if _open_element(body, b"style", at) < 0 else LIVE
    attribute = tag[2] and _PROSE_ATTRIBUTE.search(body, max(0, tag.start(2) - 20), tag.start(2))
    is_prose = attribute and (not attribute[1] or tag[1].lower() == b"a")
    return INERT if is_prose or _is_sample(body, at) else LIVE


def _is_sample(body: bytes, at: int) -> bool:
    """A snippet that is there to be copied needs no escapes in a text area."""
    return _open_element(body, b"textarea", at, max(0, at - _LONGEST_SAMPLE)) >= 0


def _open_element(body: bytes, name: bytes, at: int, earliest: int = 0) -> int:
    """Where the element of raw text starts that holds this offset, or else -1."""
    start = body.rfind(b"<" + name, earliest, at + len(name))
    start = max(start, body.rfind(b"<" + name.upper(), max(start, earliest), at + len(name)))
    return -1 if start < 0 or _END_TAGS[name].search(body, start, at) else start


def _is_commented(body: bytes, at: int) -> bool:
    """Inside a script, `<!--` opens no comment."""
    start = body.rfind(b"<!--", max(0, at - _LONGEST_COMMENT), at + 3)
    if start < 0 or body.find(b"-->", start + 2, at) >= 0:
        return False
    script = _open_element(body, b"script", start)
    return script < 0 or body.find(b"-->", script, start) >= 0


def _in_code_comment(body: bytes, script: int, at: int) -> bool:
    line = max(body.rfind(b"\n", script, at), body.find(b">", script, at))
    if line < 0:  # in the script's own tag
        return False
    block = body.rfind(b"/*", script, at)
    if block > 0 and _OPENS_BLOCK.match(body, block - 1) and body.find(b"*/", block, at) < 0:
        return True
    return bool(_LINE_COMMENT.match(body, line, min(at, line + 200)))


# The places themselves.

# A pattern is tried on short texts only, so that no page can make it slow.
_LONGEST, _REACH, _MARGIN, _MOST_TRIES = 1000, 700, 20, 40
_MOST_LOOKED_BACK = 50_000_000  # bytes, for all the signs in one page
_COOKIE = re.compile(r"((?:__secure-|__host-)?([^=;\s]*))\s*=?([^;]*)", re.IGNORECASE)
_CONTEXTS = {RulePlace.TAG: Context.LIVE, RulePlace.COMMENT: Context.COMMENT}

Sign = tuple[re.Match[str], Standing]
_Named = list[tuple[str, str, Standing]]


class Places:
    def __init__(self, page: Page, headers: Headers | None = None, redirects: Sequence[Headers] = ()) -> None:
        self._page = page
        self.body, self._url, self._fields = page.response
        self._responses = [] if headers is None else [(headers.text, OWN)]
        self._responses += [(redirect.text, REDIRECT) for redirect in reversed(redirects)]
        self._files = [*page.marks.scripts, *page.marks.sheets]
        self._file_lines = "\0".join([*self._files, ""]).encode(errors="replace").lower()
        self._assets = Assets(self._url, self._files)
        self._contexts: dict[int, Context] = {}
        self._looked_back = 0

    def outline(self) -> bytes:
        """All but the body, for the sieve. The files come first, so that a hit's offset is one in their list."""
        rest = [*map(": ".join, self._page.marks.metas), *(text for text, _ in self._responses), self._url]
        return self._file_lines + "\n".join(["", *rest]).encode(errors="replace")

    def in_files(self, rule: TechnologyRule, hits: Sequence[Hit]) -> Iterator[Sign]:
        """Only the URLs that hold a needle are tried."""
        search, lines = regex(rule.pattern).search, self._file_lines
        files = self._page.marks.scripts if rule.place == "script" else self._files
        tried = set()
        for needle, end in hits or [(b"", 0)]:
            at = end - len(needle)
            number = counted = 0
            while 0 <= at < len(lines) and (number := number + lines.count(b"\0", counted, at)) < len(files):
                if number not in tried and (sign := search(files[number], 0, _LONGEST)):
                    yield sign, OWN
                tried.add(number)
                counted, at = at, lines.find(needle, lines.find(b"\0", at) + 1)

    def in_assets(self, rule: TechnologyRule, hits: Sequence[Hit]) -> Iterator[Sign]:
        is_known = False
        for sign, _ in self.in_files(rule, hits):
            standing = self._assets.standing(sign)
            if standing is OWN or (standing and not is_known):
                is_known = True
                yield sign, standing

    def in_source(self, rule: TechnologyRule, hits: Sequence[Hit]) -> Iterator[Sign]:
        pattern, wanted = regex(rule.pattern), _CONTEXTS.get(rule.place)
        reach = min(_REACH, longest_match(rule.pattern) + _MARGIN) if hits else _REACH
        # The first of each needle is known, and mostly enough.
        later = (end for needle, first in hits for end in _ends(self._lowered_body, needle, first))
        for end in chain([end for _, end in hits] or [_REACH], later):
            start = max(0, end - reach)
            text = self.body[start : end + reach].decode(errors="surrogateescape")
            for sign in pattern.finditer(text):
                at = start + len(text[: sign.start()].encode(errors="surrogateescape"))
                # A pattern may start with the `<` of its tag, or with the blank before its word.
                if wanted is None or self._context_at(at + 2) is wanted:
                    yield sign, OWN

    def in_metas(self, rule: TechnologyRule, _hits: Sequence[Hit]) -> Iterator[Sign]:
        search, key = regex(rule.pattern).search, rule.key
        for name, content in self._page.marks.metas:
            is_named = name == key or ("*" in key and fnmatchcase(name, key))
            if is_named and (sign := search(content[:_LONGEST].strip())):
                yield sign, OWN

    def in_headers(self, rule: TechnologyRule, _hits: Sequence[Hit]) -> Iterator[Sign]:
        search = regex(rule.pattern).search
        for value, standing in _under(rule.key, self._headers):
            # A proxy joins the lines of a header with commas.
            items = [value] if rule.is_converted else [value, *map(str.strip, value.split(","))]
            if sign := next(filter(None, map(search, items)), None):
                yield sign, standing

    def in_cookies(self, rule: TechnologyRule, _hits: Sequence[Hit]) -> Iterator[Sign]:
        *others, key = rule.key.split(BESIDE)
        if all(_under(other, self._cookies) for other in others):
            for value, standing in _under(key, self._cookies):
                if sign := regex(rule.pattern).search(value):
                    yield sign, standing

    def in_texts(self, rule: TechnologyRule, hits: Sequence[Hit]) -> Iterator[Sign]:
        for sign in filter(None, map(regex(rule.pattern).search, self._texts(rule, hits))):
            yield sign, OWN

    def _context_at(self, at: int) -> Context | None:
        if at not in self._contexts and self._looked_back < _MOST_LOOKED_BACK:
            self._looked_back += at
            self._contexts[at] = context_at(self.body, at)
        return self._contexts.get(at)

    def _texts(self, rule: TechnologyRule, hits: Sequence[Hit]) -> Iterator[str]:
        if rule.place is RulePlace.URL:
            yield self._url[:_LONGEST]
        elif rule.place is RulePlace.ELEMENT:
            for value in self._tree.values(rule.key, rule.attribute, with_text=bool(rule.pattern)):
                if len(value) <= _LONGEST:
                    yield value
                else:
                    yield from _around(value.encode(errors="replace").lower(), hits)
        else:
            yield from _around(self._code if rule.place is RulePlace.CODE else self._text, hits)

    @cached_property
    def _headers(self) -> _Named:
        return [
            (name, value[:_LONGEST], standing)
            for text, standing in self._responses
            for name, _, value in (line.partition(": ") for line in text.split("\n"))
        ]

    @cached_property
    def _cookies(self) -> _Named:
        """One with a prefix that asks for HTTPS is also there without it."""
        return [
            (name.lower(), cookie[3], standing)
            for line, standing in _under("set-cookie", self._headers)
            if (cookie := _COOKIE.match(line))
            for name in dict.fromkeys(cookie.group(1, 2))
        ]

    @cached_property
    def _lowered_body(self) -> bytes:
        return self.body.lower()

    @cached_property
    def _tree(self) -> Tree:
        """The visit's own tree has lost its scripts. No built-in rule needs this second parse."""
        return parse(self.body, self._url, self._fields).tree

    @cached_property
    def _code(self) -> bytes:
        return "\n".join(self._tree.values("script", "", with_text=True)).encode(errors="replace").lower()

    @cached_property
    def _text(self) -> bytes:
        return self._page.visible.text.encode(errors="replace").lower()


SEARCHES = dict.fromkeys(RulePlace, Places.in_texts) | {
    RulePlace.META: Places.in_metas,
    RulePlace.HEADER: Places.in_headers,
    RulePlace.COOKIE: Places.in_cookies,
    RulePlace.ASSET: Places.in_assets,
    RulePlace.SCRIPT: Places.in_files,
    RulePlace.FILE: Places.in_files,
    RulePlace.TAG: Places.in_source,
    RulePlace.COMMENT: Places.in_source,
    RulePlace.MARKUP: Places.in_source,
}
"""For each place, what gives the matches of a rule that count for the site."""


def _under(key: str, named: _Named) -> list[tuple[str, Standing]]:
    has_star = "*" in key
    return [
        (value, standing)
        for name, value, standing in named
        if name == key or (has_star and fnmatchcase(name, key))
    ]


def _ends(text: bytes, needle: bytes, start: int = 0) -> Iterator[int]:
    for _ in range(_MOST_TRIES):
        if (at := text.find(needle, start)) < 0:
            return
        yield (start := at + len(needle))


def _around(text: bytes, hits: Sequence[Hit]) -> Iterator[str]:
    """A short text whole. Of a long one, in lower case, the parts around the needles, or else its start."""
    is_short = len(text) <= 2 * _REACH or not hits
    for end in [_REACH] if is_short else (end for needle, _ in hits for end in _ends(text, needle)):
        yield text[max(0, end - _REACH) : end + _REACH].decode(errors="replace")
