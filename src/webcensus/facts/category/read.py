"""A response, or a whole visit, to its category and the other things that a survey keeps about it."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from webcensus.facts.category.categories import NOT_FOLLOWED, Category
from webcensus.facts.category.judge import judge
from webcensus.facts.category.notices import EVIDENCE
from webcensus.facts.category.rulebook import (
    GATEWAYS,
    LABELLED,
    MARKERS,
    PARKING,
    TEMPLATES,
    WORDING,
    marketplace_at,
    template_labels,
    template_of,
)
from webcensus.facts.core.declaration import Column, Declaration, Need, ValueType
from webcensus.facts.core.fact import Fact
from webcensus.facts.use import ROWS
from webcensus.names.clean import split_name
from webcensus.outcomes import Outcome
from webcensus.page.content import Wording
from webcensus.page.parsed import Headers, Parsed, VisibleContent, joined, parse, visible_content
from webcensus.page.scripts import Onward, onward_of
from webcensus.page.tree import Marks
from webcensus.page.urls import host_of, other_hosts, resolve_url

if TYPE_CHECKING:
    from webcensus.page.forms.form import Form

MAX_TITLE_LENGTH = 300
MAX_FRAMES = 8

# A browser collapses ASCII white space only: a no-break or ideographic space stays.
_WHITE_SPACE = re.compile(r"[\t\n\f\r ]+")
# The elements that the parser makes up, and those it makes of a plain text's <https://...> and <me@example.org>.
_NO_MARKUP = re.compile(r"html head body(?: https?:| [^ @]*@[^ ]*)*")
_FEW_ELEMENTS, _FEW_LETTERS = 100, 40
_SURER_THAN_A_CHALLENGE = (Category.BLOCKED, Category.PARKED, Category.SUSPENDED)


@dataclass(frozen=True)
class Page:
    """Public are `title`, `structure`, `category`, `evidence` and `forms`. The rest serves the survey itself."""

    title: str | None
    """As a browser's tab shows it; None if absent or empty."""
    elements: str
    """Lower-case element names in document order, joined by one space."""
    structure: str
    """The MD5 of `elements`, in hex."""
    category: Category
    evidence: str
    """What decided the category."""
    content: str | None
    """The fingerprint of a page of the category `content`, for `duplicates.representatives`."""
    refresh: str | None
    """Where a Refresh header, a meta refresh or a lone script sends a browser, if soon and to another URL."""
    frames: tuple[str, ...]
    """The other pages that a frameset, or a page that is nothing but an iframe, shows."""
    linked_hosts: tuple[str, ...]
    """The other hosts that its links name."""
    visible: VisibleContent = field(repr=False, compare=False)
    wording: Wording = field(repr=False, compare=False)
    script: Onward = field(repr=False, compare=False)
    marks: Marks = field(repr=False, compare=False)
    response: tuple[bytes, str, list[tuple[str, str]]] = field(repr=False, compare=False)
    """Its markup, URL and headers."""

    @cached_property
    def forms(self) -> "tuple[Form, ...]":
        """The page's forms. They are read at the first use, since a visit needs none."""
        from webcensus.page.outline import read_outline

        body, url, headers = self.response
        return read_outline(body, url, headers=headers).forms


def read_page(body: bytes, url: str, *, status: int = 200, headers: Headers = ()) -> Page:
    """Read the response that `url` gave. Any bytes are a page: this does not raise on them."""
    parsed = parse(body, url, headers)
    tree, fields, refresh = parsed.tree, parsed.headers, parsed.refresh
    elements = tree.elements()
    marks = tree.marks()
    frames = _framed_urls(url, parsed)
    title = _shown_title(tree.title())
    links = tree.link_hrefs()
    host = host_of(url) or ""
    is_markup = not _NO_MARKUP.fullmatch(elements)
    visible = visible_content(
        parsed, title or "", links, elements=elements.count(" ") + 1, is_markup=is_markup
    )
    if status < 400:  # a wall or a gateway may refuse in plain text or JSON
        body = parsed.markup
    category, evidence = judge(visible, body, url, host, status, fields)
    script = Onward() if frames else onward_of(parsed, url, visible.text, links)
    if category is not Category.CONTENT and visible.elements > _FEW_ELEMENTS and tree.drop_dialogs():
        # A real site may hold a notice ready, in a dialog that it does not show.
        rest = visible._replace(text=tree.visible_text(), headings=tree.headings(3))
        if len(rest.text) > _FEW_LETTERS:
            second = judge(rest, body, url, host, status, fields)
            if second.category is Category.CONTENT:
                category, evidence = second
    if evidence.startswith(EVIDENCE) and (refresh or script.target):  # the page that it leads to will tell
        category, evidence = Category.REDIRECT, "a notice that leads to another URL"
    if script.challenge and category not in _SURER_THAN_A_CHALLENGE:
        category, evidence = Category.BLOCKED, script.challenge
    elif refresh and category is Category.BLANK:
        category, evidence = Category.REDIRECT, "nothing but a refresh"
    elif script.target and category in (Category.CONTENT, Category.BLANK, Category.REDIRECT):
        category, evidence = Category.REDIRECT, "nothing but a script that goes to another URL"
        refresh = refresh or script.target
    wording = Wording(visible, [host])
    return Page(
        title=title,
        elements=elements,
        structure=structure_of([elements]),
        category=category,
        evidence=evidence,
        content=wording.fingerprint() if category is Category.CONTENT else None,
        refresh=refresh,
        frames=frames,
        linked_hosts=other_hosts(url, links),
        visible=visible,
        wording=wording,
        script=script,
        marks=marks,
        response=(parsed.markup, url, fields),
    )


def structure_of(parts: Iterable[str]) -> str:
    """The structure of a page's `elements` followed by those of the pages it frames."""
    return hashlib.md5(" ".join(parts).encode(), usedforsecurity=False).hexdigest()


def _shown_title(text: str | None) -> str | None:
    return _WHITE_SPACE.sub(" ", text or "").lstrip(" ")[:MAX_TITLE_LENGTH].rstrip(" ") or None


def _framed_urls(url: str, parsed: Parsed) -> tuple[str, ...]:
    sources = parsed.tree.frame_sources()
    if not sources:
        return ()
    own = resolve_url(url, "")  # A browser leaves a frame of the page itself empty.
    targets = map(parsed.resolve, sources)
    return tuple(islice((target for target in targets if target and target != own), MAX_FRAMES))


# A whole visit's category: from where its redirects ended, and from the pages in its frames.

_BANS = (
    Outcome.ROBOTS_DISALLOWED,
    Outcome.ROBOTS_UNREAD,
    Outcome.ROBOTS_ERROR,
    Outcome.THROTTLED,
    Outcome.BOT_WALL,
)


class Framed(NamedTuple):
    host: str
    page: Page


class VisitVerdict(NamedTuple):
    """The fields are columns of `visits`."""

    outcome: Outcome
    category: Category | None = None
    evidence: str | None = None
    structure: str | None = None
    content: str | None = None
    destination: str | None = None


def without_page(host: str, last_url: str, failure: Outcome | None, evidence: str | None) -> VisitVerdict:
    """With no failure, the redirects left the domain for `last_url`."""
    if failure is None:
        here, there = split_name(host), split_name(host_of(last_url) or "")
        # A marketplace's own names, such as one for each country, redirect to it too.
        if (service := marketplace_at(last_url)) and here.key != there.key:
            evidence = f"it redirects to {service}, which parks or sells names"
            return VisitVerdict(Outcome.OK, Category.PARKED, evidence)
        where = "same_suffix" if here.suffix == there.suffix else "elsewhere"
        return VisitVerdict(
            Outcome.OK, Category.REDIRECT, "it redirects out of its domain", destination=where
        )
    if failure in _BANS:
        return VisitVerdict(failure, Category.BLOCKED, evidence or failure.meaning)
    if failure.could_not_tell:
        return VisitVerdict(failure)
    return VisitVerdict(failure, Category.ERROR, failure.meaning)


def categorise(host: str, page: Page, framed: Sequence[Framed], frame_doubt: Outcome | None) -> VisitVerdict:
    """The verdict on a page that came with success. `frame_doubt` is why a frame's page could not be told."""
    pages = [page, *(frame.page for frame in framed)]
    structure = structure_of(shown.elements for shown in pages) if framed else page.structure
    verdict = VisitVerdict(Outcome.OK, page.category, page.evidence, structure, page.content)
    if framed and (page.category is Category.CONTENT or page.evidence.startswith(EVIDENCE)):
        verdict = _through_frames(host, framed)._replace(structure=structure)
    labels = template_labels()
    if labels and (label := labels.get(template_of(pages))):
        content = (verdict.content or page.wording.fingerprint()) if label is Category.CONTENT else None
        verdict = verdict._replace(category=label, evidence=LABELLED, content=content)
    if verdict.category is Category.BLOCKED:
        return verdict._replace(outcome=Outcome.BOT_WALL, structure=None)
    if frame_doubt and not framed:  # or all framesets over unseen pages would be one site
        blocked = Category.BLOCKED if frame_doubt in _BANS else None
        return VisitVerdict(frame_doubt, blocked, f"in a frame: {frame_doubt.meaning}")
    return verdict


def _through_frames(host: str, framed: Sequence[Framed]) -> VisitVerdict:
    """One frame with content makes a site; else the first that shows anything decides."""
    shown = [frame for frame in framed if not frame.page.frames] or framed
    contents = [frame for frame in shown if frame.page.category is Category.CONTENT]
    first = min(contents or shown, key=lambda frame: frame.page.category is Category.BLANK).page
    content = None
    if contents:
        hosts = dict.fromkeys([*(frame.host for frame in contents), host])
        content = Wording(joined([frame.page.visible for frame in contents]), hosts).fingerprint()
    return VisitVerdict(Outcome.OK, first.category, f"in a frame: {first.evidence}", content=content)


# The fact `category`. Each visit calls `categorise` for it.

_HEADINGS = {"category": "Category", "evidence": None, "redirect": "Destination"}
_COLUMNS = tuple(Column(name, name, ValueType.TEXT, heading) for name, heading in _HEADINGS.items())
_LABELS = {
    "category": {key: label for key, (_, label) in ROWS.items()}
    | {"redirect": "Redirect", "unknown": "Could not tell"},
    "redirect": {
        "same_domain": "Within the domain",
        "same_suffix": "Another domain, same suffix",
        "elsewhere": "Another suffix",
        NOT_FOLLOWED: "Not followed",
    },
}

category = Fact(
    Declaration("category", Need.PAGE, _COLUMNS, "4"),
    None,
    [WORDING, MARKERS, GATEWAYS, PARKING, TEMPLATES],
    labels=_LABELS,
)
