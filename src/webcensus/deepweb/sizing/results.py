"""Reading a page of search results: the records that it lists and the total that it states."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit

from turbohtml import Element, Text

from webcensus.deepweb.sizing.totals import StatedTotal, stated_total
from webcensus.page.look import Parsed, parse

MAX_RECORDS = 200
MIN_RECORDS = 3  # fewer siblings of one shape are as likely the parts of one record
_MAX_ELEMENTS = 20_000
_MAX_WORDS = 40

_UNSHOWN = "script, style, noscript, select, textarea, button, [hidden]"
_NAVIGATION = "nav, body > header, footer, aside, thead, [role=navigation], [role=menu]"
_ITEMS = "li, tr, div, article, section, dt, p, h2, h3, h4"
_INLINE = frozenset({"b", "strong", "em", "i", "mark", "span", "font", "small", "u", "bdi"})
_WORD = re.compile(r"[^\W\d_]{3,30}")
_RANK = re.compile(r"^\d{1,4}[.)]? ")


class ListedRecord(NamedTuple):
    """One record may show under several addresses or several titles, so both are kept."""

    address: str
    title: str
    words: list[str]


class ResultsPage(NamedTuple):
    total: StatedTotal | None
    records: list[ListedRecord]
    words: list[str]  # of the rest of the page


def words_of(text: str) -> list[str]:
    return list(dict.fromkeys(_WORD.findall(text.lower())))


def read_results(body: bytes, url: str, *, headers: Iterable[tuple[str, str]] = ()) -> ResultsPage:
    """Records are the siblings of one shape that hold the most text, outside the page's navigation."""
    parsed = parse(body, url, headers)
    page = parsed.tree.document.select_one("body")
    if page is None:
        return ResultsPage(None, [], [])
    for element in page.select(_UNSHOWN):
        element.extract()
    listed = _listed(page, url, parsed)
    for element, _ in listed:
        element.extract()  # a title such as "100 results" is not the page's total
    words = words_of(" ".join(page.stripped_strings))[: _MAX_WORDS * 2]
    return ResultsPage(stated_total(_lines(page)), [record for _, record in listed[:MAX_RECORDS]], words)


def _listed(page: Element, url: str, parsed: Parsed) -> list[tuple[Element, ListedRecord]]:
    navigation: set[Element] = set()
    for part in page.select(_NAVIGATION):
        if part not in navigation:
            navigation.update(part.select("*"))
    groups: defaultdict[object, list[Element]] = defaultdict(list)
    for item in page.select(_ITEMS)[:_MAX_ELEMENTS]:
        if item not in navigation:
            groups[item.parent, item.tag, _shape(item)].append(item)
    lists = (
        [(item, record) for item in items if (record := _record(item, url, parsed))]
        for items in islice((items for items in groups.values() if len(items) >= MIN_RECORDS), 200)
    )
    # A menu's entries are a link and no more, where records say something about themselves.
    return max(
        (each for each in lists if len(each) >= MIN_RECORDS),
        key=lambda each: sum(len(record.words) ** 1.5 for _, record in each),
        default=[],
    )


def _shape(item: Element) -> tuple[str, ...]:
    inside = (each.tag for each in islice(item.descendants, 30) if isinstance(each, Element))
    return tuple(islice((tag for tag in inside if tag not in _INLINE), 2))


def _record(item: Element, url: str, parsed: Parsed) -> ListedRecord | None:
    text = _RANK.sub("", " ".join(islice(item.stripped_strings, 100)))
    words = words_of(text[:2000])[:_MAX_WORDS]
    anchors = item.select("a[href]")
    if not anchors:
        is_row = item.tag == "tr" and len(item.select("td")) > 1
        return ListedRecord(text[:200], text[:200], words) if is_row and words else None
    for anchor in anchors[:5]:
        title = " ".join(anchor.text.split())[:200]
        target = parsed.resolve(anchor.attr("href") or "") if _WORD.search(title) else None
        if target and (address := _record_address(target, url)):
            return ListedRecord(address, title, words)
    return None


def _record_address(target: str, url: str) -> str | None:
    """A link's target, less the search's own parameters. None for another page, order or facet of the search."""
    here, there = urlsplit(url), urlsplit(target)
    # Latin-1 keeps the bytes of any encoding apart.
    asked, given = (dict(parse_qsl(each.query, True, encoding="latin-1")) for each in (here, there))
    filled = {name for name, value in asked.items() if value}
    if there.path == here.path and (filled <= given.keys() if filled else not given or asked.keys() & given):
        return None
    own = {name: value for name, value in given.items() if asked.get(name) != value}
    return f"{there.path}?{urlencode(own, encoding='latin-1')}"[:300]


def _lines(page: Element) -> list[str]:
    """The text outside links, broken wherever an element other than an inline one starts or ends."""
    parts: list[str] = []
    pending: list[object] = [page]
    while pending:
        node = pending.pop()
        if isinstance(node, Text):
            parts.append(node.data.replace("\n", " "))
        elif isinstance(node, str):
            parts.append(node)
        elif isinstance(node, Element):
            edge = " " if node.tag in _INLINE else "\n"
            parts.append(edge)
            pending += [edge, *(() if node.tag == "a" else reversed(node.children))]
    return "".join(parts).split("\n")
