"""A response's category, and the evidence for it.

The same words mean more in a title than in the text, and more the less else a page has to show.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from webcensus.facts.category.categories import Category
from webcensus.facts.category.notices import MAX_OWN_LINKS, RICH, PageSize, as_notice, code_of, size_of
from webcensus.facts.category.rulebook import (
    PRECEDENCE,
    MarkerPlace,
    Phrase,
    Strength,
    gateway_rule,
    markers,
    markers_in,
    phrases_in,
    plain_words,
)
from webcensus.page.parsed import MAX_SEARCHED, VisibleContent
from webcensus.www import without_www


class Judgement(NamedTuple):
    category: Category
    evidence: str


_REFUSALS = frozenset({401, 403, 405, 406, 412, 418, 429, 503})
_HOST_NAME = re.compile(r"[a-z0-9-]+(?:\.[a-z0-9-]+)+")
_CLAUSE_END = re.compile(r"[\n|!?:,…•·–—｜。！，、]|\s-\s|\.(?!\w)")
_SCRIPT_FAULT = re.compile(
    r"\W*(?:warning|notice|deprecated|strict standards|(?:fatal|parse) error)\s*:.{0,600} on line\s+\d",
    re.I | re.S,
)
# A wall is a small page. One with more than this has a wall's script among its own.
_WALL_ELEMENTS, _WALL_FILES, _STUB_ELEMENTS, _STUB_FILES = 100, 8, 30, 3


def judge(
    visible: VisibleContent, body: bytes, url: str, host: str, status: int, headers: Sequence[tuple[str, str]]
) -> Judgement:
    gateway = gateway_rule(status, headers, body)
    # A firewall's page about a broken site has the name and the scripts of its walls.
    if gateway and gateway.category is not Category.BLOCKED:
        return Judgement(gateway.category, gateway.evidence)
    size = size_of(visible, host)
    for verdict in _verdicts(visible, size, body, url, host, status, headers):
        if _goes_with(verdict.category, status):
            return verdict
    if gateway:  # only now, since a hoster's notice of a suspension may come through it with the same status
        return Judgement(gateway.category, gateway.evidence)
    if not 200 <= status < 300:
        other = Category.REDIRECT if 300 <= status < 400 else Category.ERROR
        return Judgement(Category.BLOCKED if status == 429 else other, f"status {status}")
    if notice := as_notice(visible, size, host, body):
        return Judgement(*notice)
    if visible.text and not visible.text.isspace():
        return Judgement(Category.CONTENT, "text, and no sign of a placeholder")
    if visible.shows_more:
        return Judgement(Category.CONTENT, "no text, but scripts, images or frames")
    return Judgement(Category.BLANK, "no text, script, image or frame")


def wall_at(url: str, host: str) -> str | None:
    """The evidence that a URL is a wall's, by a marker of its `url` or one that names its host."""
    path = url.partition("?")[0].split("/", 3)[-1].lower()
    for place, rows in markers().items():
        for marker in (marker for marker, category in rows if category is Category.BLOCKED):
            if _HOST_NAME.fullmatch(marker):  # or a file's, as in captcha.php
                is_file = place is MarkerPlace.URL and f"/{path}".endswith(f"/{marker}")
                found = is_file or f".{host}".endswith(f".{marker}")
            else:
                found = place is MarkerPlace.URL and marker in url.lower()
            if found:
                return f'it redirects to a url with "{marker}"'
    return None


def _goes_with(category: Category, status: int) -> bool:
    if 200 <= status < 300 or category in (Category.BLOCKED, Category.SUSPENDED):
        return True
    # The test page of Red Hat's family comes with 403.
    return (category, status) in {
        (Category.CONSTRUCTION, 503),
        (Category.DEFAULT, 403),
        (Category.PARKED, 403),
        (Category.PARKED, 410),
    }


def _verdicts(
    visible: VisibleContent,
    size: PageSize,
    body: bytes,
    url: str,
    host: str,
    status: int,
    headers: Sequence[tuple[str, str]],
) -> Iterator[Judgement]:
    """All that speaks against content, the strongest first."""
    title = visible.title.lower()
    for marker, category in markers()[MarkerPlace.TITLE]:
        if title.startswith(marker):
            yield Judgement(category, f'title starts with "{marker}"')
    if size is RICH and status < 300:
        # A registrar's or a marketplace's page has all their menus, but is titled with this very name.
        if without_www(host) in title:
            yield from _of_its_name(visible, sure=0.6, words=30)
        return
    yield from _marked(MarkerPlace.HEADER, "\n".join(map(": ".join, headers)).lower())
    locations = [value for name, value in headers if name.lower() == "location"]
    yield from _marked(MarkerPlace.URL, " ".join([url, *locations]).lower())
    code = ""
    if size.within(1500, 6):
        code = " ".join([code_of(body), *map(str.lower, visible.code)])
    marked = _marked(MarkerPlace.CODE, code)
    files = sum(map(bool, visible.scripts))
    if status >= 300 or (visible.elements <= _WALL_ELEMENTS and files <= _WALL_FILES):
        yield from (verdict for verdict in marked if verdict.category is Category.BLOCKED)
    if size.within(0, 0) and visible.elements <= _STUB_ELEMENTS and files <= _STUB_FILES:
        yield from _marked(MarkerPlace.STUB, code)
    worded = list(_wording(visible, size, status))
    # Walls and suspensions are often titled like plain errors.
    yield from (verdict for verdict in worded if verdict.category is not Category.ERROR)
    yield from (verdict for verdict in marked if verdict.category is not Category.BLOCKED)
    if status in _REFUSALS and status != 401 and size.within(600, 3):
        yield from _marked(MarkerPlace.REFUSAL, code)
    yield from worded
    if without_www(host) in title:
        yield from _of_its_name(visible, sure=0, words=1000)
    if not visible.title and not size.own_links and _SCRIPT_FAULT.match(visible.text):
        yield Judgement(Category.ERROR, "text is a script's error message")


def _of_its_name(visible: VisibleContent, *, sure: float, words: int) -> Iterator[Judgement]:
    """What a page that is titled with its host's name says of that name. Its many links are advertisements."""
    lines = visible.text[: words * 40].splitlines()
    opening = "\n".join(" ".join(line.split()) for line in lines if line.strip())
    places = [("title", visible.title), *(("heading", heading) for heading in visible.headings)]
    for place, text in (*places, ("text", " ".join(opening.split(" ")[:words]))):
        wanted = (Category.PARKED,) if place == "text" else (Category.PARKED, Category.DEFAULT)
        yield from (verdict for verdict in _said(place, text, sure=sure) if verdict.category in wanted)


def _wording(visible: VisibleContent, size: PageSize, status: int) -> Iterator[Judgement]:
    if status >= 400 and size.letters <= MAX_SEARCHED:
        # The status already says that this is not the site, whatever menus stand around the notice.
        size = PageSize(min(size.letters, 700), 0)
    if not size.within(MAX_SEARCHED, MAX_OWN_LINKS):
        return
    sparse, small, tiny = size.within(1300, 4), size.within(700, 3), size.within(250, 2)
    bare = size.within(50, 1)
    title_hint: float | None
    if sparse:
        sure = 0.0
        title_hint = 0 if size.within(120, 1) else 0.65
    else:
        sure = 0.25 if size.own_links <= 1 else 0.5
        title_hint = 0.9 if size.letters <= 1300 else None
    yield from _said("title", visible.title, sure=sure, hint=title_hint, whole=small)
    for heading in visible.headings:
        yield from _said("heading", heading, sure=sure, hint=0.65 if small else None, whole=tiny)
    if sparse:
        yield from _said("text", visible.text, sure=0, hint=0.65 if tiny else None, whole=bare)
    elif size.own_links <= 4:
        yield from _said("text", " ".join(visible.text.split(None, 40)[:40])[:300], sure=0.3)
    if size.letters <= 1500:
        yield from _said("text", visible.text, sure=None, sample=True)


def _said(
    place: str,
    text: str,
    *,
    sure: float | None,
    hint: float | None = None,
    whole: bool = False,
    sample: bool = False,
) -> Iterator[Judgement]:
    """The phrases in `text` that make up at least the given share of one of its clauses."""
    words = plain_words(text)
    for phrase in sorted(phrases_in(words), key=_rank):
        if phrase.strength is Strength.WHOLE:
            counts = whole and _is_all_of(phrase, words)
        elif phrase.strength is Strength.SAMPLE:
            counts = sample
        else:
            share = sure if phrase.strength is Strength.SURE else hint
            counts = share is not None and (share == 0 or _share(phrase, text) >= share)
        if counts:
            yield Judgement(phrase.category, f'{place} says "{phrase.text}"')


def _rank(phrase: Phrase) -> tuple[bool, bool, int, int]:
    return (
        phrase.built_in,
        phrase.strength is not Strength.SURE,
        PRECEDENCE.index(phrase.category),
        -len(phrase.text),
    )


def _is_all_of(phrase: Phrase, words: str) -> bool:
    """Leaving aside the host's name and a version number."""
    return words.startswith((phrase.text, "hostname")) and all(
        word == "hostname" or word.isdigit() for word in words.replace(phrase.text, "", 1).split()
    )


def _share(phrase: Phrase, text: str) -> float:
    clauses = [plain_words(clause) for clause in (text, *_CLAUSE_END.split(text)) if clause]
    return max((len(phrase.text) / len(clause) for clause in clauses if phrase.text in clause), default=0)


def _marked(place: MarkerPlace, text: str) -> list[Judgement]:
    """`text` is in lower case."""
    shown = MarkerPlace.CODE if place in (MarkerPlace.REFUSAL, MarkerPlace.STUB) else place
    return [Judgement(kind, f'{shown} has "{mark}"') for mark, kind in markers_in(place, text)]
