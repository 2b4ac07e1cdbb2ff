"""Reading a page of search results: the records that it lists and the total that it states."""

import re
from collections import defaultdict
from collections.abc import Iterable
from enum import StrEnum
from itertools import islice
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit

from turbohtml import Element, Text

from webcensus.page.parsed import Parsed, parse


class Precision(StrEnum):
    EXACT = "exact"
    ABOUT = "about"
    OR_MORE = "or_more"


class StatedTotal(NamedTuple):
    number: int
    precision: Precision
    of_matches: bool  # whether the wording refers to the search; "1,234 products" may be a slogan


_MAX_LINE = 300
_MAX_BARE_LINE = 60  # a longer one with "4,000 jobs" is prose
_MAX_LINES = 1000
_MAX_CANDIDATES = 60

_FOUND = (
    "found|matched|returned|найден[оаы]?|нашлось|нашли|знайдено|gefunden|trouvée?s?|encontrad[oa]s?|encontraron"
    "|trovat[ie]|gevonden|znaleziono|nalezeno|hittades|bulundu|ditemukan|tìm thấy|找到|搜索到"
)
_MATCHES = (
    r"results?|match(?:es)?|records?|результат\w*|запис\w+|совпаден\w+|treffer|(?:such)?ergebnis\w*"
    r"|résultats?|resultados?|risultat[io]|resultaten|resultat|wynik\w*|výsledk\w+|träffar|sonuç|hasil|kết quả"
    r"|نتيجة|نتائج|件|条|條|筆|个结果|個結果|건|개의 결과"
)
_THINGS = (
    r"hits?|items?|entries|products?|jobs?|vacancies|properties|listings?|books?|titles|documents?|articles?|companies"
    r"|товар\w*|ваканси\w+|объявлени\w+|документ\w*|книг\w*|предложени\w+|организаци\w+|einträge|artikel|produkte"
    r"|produits|annonces|offres|productos|produtos|registros|prodotti|producten|produktów"
)
_ABOUT = "about|approximately|around|около|примерно|etwa|ungefähr|ca\\.|environ|cerca de|aproximadamente|circa|約|约|약"
_MORE = "more than|over|at least|более|больше|свыше|mehr als|über|plus de|más de|mais de|oltre|più di|meer dan|ponad"
_SUM = "total|всего|insgesamt|gesamt|totale"
_OF = "of|out of|из|із|з|von|sur|de|di|van|z|ze|av|af|/"
_MONEY = r"[$€£¥₽₹%]|(?:руб|р\.|грн|usd|eur|rub|dollars?|pounds?|zł|kr)\w*|円|元"
_NOT_COUNTED = (
    r"years?|год\w*|г\.|лет|pages|страниц\w*|seiten|sec\w*|сек\w*|ms|k|m|тыс\w*|млн|million|thousand|万"
)
_PER_PAGE = (
    r"\w+ (?:per|a|on each|pro|par|por|na|на) (?:page|seite|página|pagina|stron\w+|страниц\w+)|\w+ ?/ ?page"
)

# Groups of three, India's groups of two, or no groups. The guards keep it from being part of a longer number.
_DIGITS = r"(?:\d{1,3}(?:[,. '’٬]\d{3})+|\d{1,2}(?:,\d\d)+,\d{3}|\d{1,10})"
_NUMBER = (
    rf"(?:(?P<about>{_ABOUT}) ?|(?P<more>{_MORE}) )?(?<![\d$€£¥₽₹#№])(?<![$€£¥₽₹#№] )(?<!\d[,.:/–-])"
    rf"(?P<number>(?>{_DIGITS}))(?P<plus>\+)?(?!\d|[,.:/–-]\d| [–-] \d| to \d| ?(?:{_MONEY})| ?(?:{_NOT_COUNTED})\b"
    rf"| {_PER_PAGE})"
)
_END = r"(?![a-zа-я])"
_START = r"(?<![a-zа-я])"
_NOUN = f"(?:{_MATCHES}|{_THINGS})"

# The first pattern that matches decides. Its flags say whether it refers to the search, and could match a year.
_WAYS = [
    (re.compile(pattern, re.IGNORECASE), of_matches, may_be_year)
    for pattern, of_matches, may_be_year in (
        (
            rf"\b(?!(?:19|20)\d\d ?[–-])\d+ ?(?:[–—-]|to|по|bis|à|a) ?\d+ (?:{_NOUN} )?(?:{_OF}) {_NUMBER}",
            True,
            False,
        ),
        (rf"(?:showing|показано|показаны) \d+ (?:{_NOUN} )?(?:{_OF}) {_NUMBER}", True, False),
        (rf"{_START}(?:{_FOUND})(?: {_NOUN})? ?:? ?{_NUMBER}", True, False),
        (rf"{_NUMBER} ?(?:\w+ )?{_NOUN} (?:were |was |wurden )?(?:{_FOUND}){_END}", True, False),
        (rf"{_START}(?:{_MATCHES}) ?[:：(] ?{_NUMBER}", True, False),
        (rf"{_NUMBER} ?(?:search |matching |total )?(?:{_MATCHES}){_END}", True, True),
        (rf"{_NUMBER} (?:{_THINGS}){_END}", False, True),
        (rf"{_START}(?:{_SUM})(?: {_NOUN})? ?: ?{_NUMBER}", False, False),
    )
]
_DIGIT = re.compile(r"\d")
_CUE = re.compile(rf"{_FOUND}|{_NOUN}|{_SUM}|\d (?:{_OF}) ", re.IGNORECASE)
_YEAR = re.compile(r"(?:19|20)\d\d")
_BEFORE_A_PART = re.compile(
    r"(?:top|first|last|latest|next|previous|show|up to|max\w*|первые|последние|по|ещ[её]) $", re.IGNORECASE
)
_AFTER_A_COUNT = re.compile(r"\W*$| (?:for|match|по|für|pour|para)", re.IGNORECASE)


def stated_total(lines: Iterable[str]) -> StatedTotal | None:
    """The total that the lines of a page state, in the clearest of the ways that any of them uses."""
    numbered = (" ".join(line.split()) for line in lines if len(line) <= _MAX_LINE and _DIGIT.search(line))
    candidates = list(islice(filter(_CUE.search, islice(numbered, _MAX_LINES)), _MAX_CANDIDATES))
    for way, of_matches, may_be_year in _WAYS:
        for line in candidates:
            for match in way.finditer(line):
                if (may_be_year and _is_no_total(match)) or (not of_matches and len(line) > _MAX_BARE_LINE):
                    continue
                precision = Precision.OR_MORE if match["more"] or match["plus"] else Precision.EXACT
                number = int(re.sub(r"\D", "", match["number"]))
                if number < 10**10:
                    return StatedTotal(number, Precision.ABOUT if match["about"] else precision, of_matches)
    return None


def _is_no_total(match: re.Match[str]) -> bool:
    """Whether the number is a part of the results or a year, as in "Top 10 results" and "Our 2019 results"."""
    before, after = match.string[: match.start()], match.string[match.end() :]
    if _YEAR.fullmatch(match["number"]):
        return bool(before) or not _AFTER_A_COUNT.match(after)
    return bool(_BEFORE_A_PART.search(before))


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
        (listed for listed in lists if len(listed) >= MIN_RECORDS),
        key=lambda listed: sum(len(record.words) ** 1.5 for _, record in listed),
        default=[],
    )


def _shape(item: Element) -> tuple[str, ...]:
    inside = (node.tag for node in islice(item.descendants, 30) if isinstance(node, Element))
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
    asked = dict(parse_qsl(here.query, True, encoding="latin-1"))
    given = dict(parse_qsl(there.query, True, encoding="latin-1"))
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
