"""One response to what a crawler needs of it: where it leads, and its forms."""

import re
from dataclasses import dataclass, replace
from itertools import chain, islice

from webcensus.page.forms.form import Form
from webcensus.page.forms.markup import MAX_LABEL_LENGTH, attributes, shown_text
from webcensus.page.forms.read import read_forms
from webcensus.page.parsed import Headers, Parsed, parse
from webcensus.page.scripts import MAX_NOTICE_LINKS, onward_of, scripted_links
from webcensus.page.tree import Tree, is_hidden
from webcensus.page.urls import resolve_url

MAX_LINKS = 2000
MAX_FRAMES = 50
MAX_URL_LENGTH = 2000

_ROBOT = "webcensus"
# These take a value after a colon, where any other word before one names a robot.
_VALUED = frozenset({"max-snippet", "max-image-preview", "max-video-preview", "unavailable_after"})
_ROBOT_NAME = re.compile(r"\s*+([\w-]++)\s*+:")


@dataclass(frozen=True, slots=True)
class Link:
    url: str
    """Absolute, http(s), without fragment."""
    text: str
    """With its title and its images' alt and title; of all the page's links to this URL."""
    nofollow: bool
    """The page forbids following its links, or every link to this URL says so."""


@dataclass(frozen=True, slots=True)
class Outline:
    title: str
    links: tuple[Link, ...]
    frames: tuple[str, ...]
    """The other pages that its frames and visible iframes show."""
    frames_only: bool
    """It is a frameset, or nothing but iframes."""
    refresh: str | None
    forms: tuple[Form, ...]
    encoding: str
    """That of the queries in its links."""


def read_outline(body: bytes, url: str, *, headers: Headers = ()) -> Outline:
    """Read the response that `url` gave. Any bytes are a page: this does not raise on them."""
    page = parse(body, url, headers)
    outline = Outline(
        title=page.tree.title() or "",
        links=_links(page, url, _forbids_following(page.tree, page.headers)),
        frames=_frames(page, url),
        frames_only=bool(page.tree.frame_sources()),
        refresh=page.refresh,
        forms=read_forms(page, page.tree.source, url),
        encoding=page.encoding,
    )
    if outline.refresh or outline.frames_only or len(links := page.tree.link_hrefs()) > MAX_NOTICE_LINKS:
        return outline
    # Reading the text takes the tree apart, so it comes last.
    return replace(outline, refresh=onward_of(page, url, page.tree.visible_text(), links).target)


def _links(page: Parsed, page_url: str, forbidden: bool) -> tuple[Link, ...]:
    links: dict[str, Link] = {}
    anchors = (
        (anchor, anchor.attr("href") or "") for anchor in page.tree.document.select("a[href], area[href]")
    )
    own = resolve_url(page_url, "")
    for anchor, reference in chain(anchors, scripted_links(page.tree, own) if own else ()):
        url = page.resolve(reference)
        if url is None or len(url) > MAX_URL_LENGTH or (url not in links and len(links) == MAX_LINKS):
            continue
        if anchor is None:
            links.setdefault(url, Link(url, "", forbidden))
            continue
        captions = ("value",) if anchor.tag == "input" else ()
        text = f"{shown_text(anchor)} {attributes(anchor, *captions, 'alt', 'title', 'aria-label')}".strip()
        nofollow = forbidden or "nofollow" in _tokens(anchor.attr("rel") or "")
        if earlier := links.get(url):
            text = earlier.text if text in earlier.text else f"{earlier.text} {text}".strip()
            nofollow = nofollow and earlier.nofollow
        links[url] = Link(url, text[:MAX_LABEL_LENGTH], nofollow)
    return tuple(links.values())


def _frames(page: Parsed, url: str) -> tuple[str, ...]:
    frames = page.tree.document.select("frame, iframe")
    shown = (frame for frame in frames if frame.tag == "frame" or not is_hidden(frame))
    sources = (source for frame in shown if (source := (frame.attr("src") or "").strip()))
    own = resolve_url(url, "")
    targets = dict.fromkeys(map(page.resolve, sources))
    others = (target for target in targets if target and target != own and len(target) <= MAX_URL_LENGTH)
    return tuple(islice(others, MAX_FRAMES))


def _forbids_following(tree: Tree, headers: list[tuple[str, str]]) -> bool:
    metas = tree.document.select(f"meta[name=robots i], meta[name={_ROBOT} i]")
    rules = [meta.attr("content") or "" for meta in metas]
    for name, value in headers:
        if name.lower() == "x-robots-tag":
            rules.append(value)
    return any({"nofollow", "none"} & _our_directives(rule) for rule in rules)


def _our_directives(rule: str) -> set[str]:
    """In `otherbot: noindex, nofollow`, a robot's name holds until the next one."""
    directives: set[str] = set()
    is_ours = True
    for part in rule.lower().split(","):
        if named := _ROBOT_NAME.match(part):
            if named[1] in _VALUED:
                continue
            is_ours = named[1] == _ROBOT
            part = part[named.end() :]
        if is_ours:
            directives |= _tokens(part)
    return directives


def _tokens(text: str) -> set[str]:
    return set(re.split(r"[\s,;]+", text.lower()))
