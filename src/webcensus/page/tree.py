"""The parsed page. This is the only module that has the HTML parser build a tree."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import turbohtml
import turbohtml.detect
from numpy.typing import NDArray
from turbohtml import Document, DocumentFragment, Element, Namespace, Node, Text

MAX_TAGS = 200_000
# The standard has each paragraph open anew all the <b>, <font> and the like that were left unclosed.
MAX_REOPENED = 1_000_000
# The standard has many a tag search all the open elements, so deep nesting takes quadratic time.
MAX_DEPTH, STEP_TAGS = 256, 16_000
_HARMLESS_TAGS = 2000  # half of them unclosed and half paragraphs make MAX_REOPENED
MAX_COPIED = 10_000_000  # characters in the attributes of tags that are opened anew
_HARMLESS_COPIES = 300_000_000  # if each element had the whole page for its attributes
_ALIKE = 3  # of tags that are the same in name and attributes, the standard opens this many anew

_NAMES = rb"b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u"
_FORMATTING = re.compile(rb"<(/?)(%b)(?=[\s/>])([^<>]*+)" % _NAMES, re.IGNORECASE)
# By the two bytes after a "<", each with the bit set that makes a letter lower case.
_MAY_BE_FORMATTING = np.zeros((256, 256), bool)
for _name in _NAMES.split(b"|"):
    _MAY_BE_FORMATTING[_name[0], [byte | 0x20 for byte in _name[1:2] or b"\t\n\v\f\r />"]] = True


_IS_OVERGROWN = turbohtml.XPath(f"{'/node()' * MAX_DEPTH}/* or count(//*) > {MAX_REOPENED}")


def steps(body: bytes) -> Iterator[bytes]:
    """Ever longer starts of a page, to be parsed until a tree is overgrown. Nearly every page is one step.

    The parser has no limit of its own, and only its tree tells for sure which tags it has left open.
    """
    data = np.frombuffer(body, np.uint8)
    opens = data == ord("<")
    tags = int(np.count_nonzero(opens))  # a fifth of the cost of body.count()
    most = min(tags, MAX_TAGS)
    if tags > _HARMLESS_TAGS and _formatting_at_most(data, opens) * most > MAX_REOPENED:
        unclosed = _most_unclosed(body[: np.flatnonzero(opens)[most - 1]])
        most = min(most, max(_HARMLESS_TAGS, MAX_REOPENED // max(unclosed, 1)))
    if tags > min(most, STEP_TAGS):
        starts = np.append(np.flatnonzero(opens), len(body))
        yield from (body[:end] for end in starts[STEP_TAGS:most:STEP_TAGS])
        body = body[: starts[most]]
    yield body


def _formatting_at_most(data: NDArray[np.uint8], opens: NDArray[np.bool_]) -> int:
    """A quick upper bound of `_most_unclosed`."""
    at = np.flatnonzero(opens[:-2])
    return int(np.count_nonzero(_MAY_BE_FORMATTING[data[at + 1] | 0x20, data[at + 2] | 0x20]))


def _most_unclosed(body: bytes) -> int:
    """An estimate from the tags alone: it knows nothing of comments, scripts or table cells."""
    open_tags: defaultdict[bytes, list[bytes]] = defaultdict(list)
    alike: Counter[bytes] = Counter()
    unclosed = most = 0
    for closing, name, attributes in _FORMATTING.findall(body):
        stack = open_tags[name.lower()]
        if not closing:
            stack.append(name + attributes)
            alike[stack[-1]] += 1
            unclosed += alike[stack[-1]] <= _ALIKE
            most = max(most, unclosed)
        elif stack:
            unclosed -= alike[stack[-1]] <= _ALIKE
            alike[stack.pop()] -= 1
    return most


_REFRESH = "meta[http-equiv=refresh i][content]"
# What may stand around an iframe without showing anything itself.
_WRAPPERS = frozenset(
    {"div", "span", "p", "br", "center", "main", "section", "table", "tbody", "tr", "td", "meta", "link"}
)
_NOT_SHOWN = frozenset({"script", "style", "noscript", "noframes", "template", "title"})
_MEDIA = (
    "img, picture, svg, canvas, video, audio, object, embed, iframe, frame, input, [background], [style*=url]"
)
_JAVASCRIPT = re.compile(r"|module|(?:text|application)/(?:x-)?(?:java|ecma|j)script.*")
_DIALOGS = "dialog:not([open]), [role$=dialog], [class*=modal i], [id*=modal i], [class*=popup i], [hidden]"
_NOTICES = ("cookie", "consent", "gdpr", "onetrust", "cmplz", "cybot", "didomi", "usercentrics")
_NOT_OWN_WORDS = ", ".join(
    [
        _DIALOGS,
        "dialog, select, datalist, [role=listbox], [aria-modal=true], [aria-hidden=true], .hidden, .d-none",
        *(f"[style*='{rule}' i]" for rule in ("display:none", "display: none", "y:hidden", "y: hidden")),
        *(f"[{attribute}*={name} i]" for name in _NOTICES for attribute in ("id", "class")),
    ]
)
_SCRIPT_FILES = "script:is([src], :empty, [data-src])"
_LINKED_FILES = "link:is([rel~=stylesheet i], [rel~=preload i], [rel~=modulepreload i])"
_NO_TEXT = "script, style, noscript, noframes, noembed, datalist, title, iframe"


class Marks(NamedTuple):
    """What a page says of how it was made."""

    scripts: list[str]
    sheets: list[str]
    """The URLs of its style sheets, and of the other files that it has loaded early."""
    metas: list[tuple[str, str]]
    """Each name, in lower case, and its content."""
    language: str


class Tree:
    """One document, with its shadow trees and no other templates, and the questions that a survey asks of it."""

    def __init__(self, body: bytes, charset: str | None, *, scripting: bool = False) -> None:
        self.source = body
        self._charset = charset
        # Kept by `visible_text`, which takes them out of the tree.
        self._iframes: list[Element] = []
        self._scripts: list[Element] | None = None
        for start in steps(body):
            self.document: Document = turbohtml.parse(
                start,
                encoding=charset,
                detect_encoding=True,
                positions=False,
                scripting=scripting,
                allow_declarative_shadow_roots=False,
            )
            if len(start) < len(body) and _IS_OVERGROWN(self.document):
                break
        if len(body) ** 2 > _HARMLESS_COPIES * len("<p>x"):
            self.select_bounded("a")
        settle_templates(self.document)

    def select_bounded(self, selector: str) -> list[Element]:
        """Those past MAX_COPIED lose their attributes. A tag that is opened anew has them all again, however long."""
        found = self.document.select(selector)
        if len(found) * len(self.source) > _HARMLESS_COPIES:
            left = len(self.source) + MAX_COPIED
            for element in found:
                if left > 0:
                    left -= sum(len(element.attr(name) or "") for name in element.attrs)
                else:
                    element.attrs.clear()
        return found

    def elements(self) -> str:
        # select() builds its list in C, and is the quickest of the parser's walks. SVG has camelCase names.
        return " ".join([element.tag for element in self.document.select("*")]).lower()

    def title(self) -> str | None:
        title = self._first("title")
        return None if title is None else title.text

    def base_href(self) -> str | None:
        base = self._first("base[href]")
        return None if base is None else base.attr("href")

    def link_hrefs(self) -> list[str]:
        return [link.attr("href") or "" for link in self.document.select("a[href]")]

    def marks(self) -> Marks:
        """Ask before `visible_text`."""
        select = self.document.select
        scripts, sheets = _files(select(_SCRIPT_FILES), "src"), _files(select(_LINKED_FILES), "href")
        metas = [
            (name.lower(), meta.attr("content") or "")
            for meta in select("meta")
            if (name := meta.attr("name") or meta.attr("property"))
        ]
        root = self.document.select_one("html")
        language = "" if root is None else root.attr("lang") or root.attr("xml:lang") or ""
        return Marks(scripts, sheets, metas, language)

    def values(self, selector: str, attribute: str, *, with_text: bool) -> list[str]:
        """For each element that a selector finds, an attribute that it has, or else its text if that is wanted."""
        found = self.document.select(selector)
        if attribute:
            return [element.attr(attribute) or "" for element in found if attribute in element.attrs]
        return [element.text if with_text else "" for element in found]

    def refresh_directives(self) -> list[str]:
        """The contents of the meta refresh elements that a browser with scripts would see."""
        if self.document.select_one(_REFRESH) is None:
            return []
        return [meta.attr("content") or "" for meta in self._with_scripting().document.select(_REFRESH)]

    def frame_sources(self) -> list[str]:
        """The `src` of a frameset's frames, or of the iframes of a page that shows nothing else."""
        frames = self.document.select("frameset > frame")
        if not frames and self._lone_iframes():
            frames = self._with_scripting()._lone_iframes()
        return [source for frame in frames if (source := (frame.attr("src") or "").strip())]

    def script_sources(self) -> list[str]:
        """The `src` of each script, which is empty for an inline one."""
        return [script.attr("src") or "" for script in self._script_elements()]

    def inline_scripts(self) -> list[str]:
        """The code that a browser runs as the page loads: each inline script, and then the body's `onload`."""
        code = [
            script.text
            for script in self._script_elements()
            if "src" not in script.attrs
            and _JAVASCRIPT.fullmatch((script.attr("type") or "").strip().lower())
        ]
        body = self.document.select_one("body[onload]")
        return code if body is None else [*code, body.attr("onload") or ""]

    def visible_text(self, *, in_lines: bool = True) -> str:
        """The text of the body. What holds no such text is removed from the tree for good."""
        self._script_elements()
        body = self.document.select_one("body")
        if body is None:
            return ""
        self._iframes = self._body_iframes(body)
        body.remove(_NO_TEXT)
        return "\n".join(body.stripped_strings) if in_lines else body.text

    def drop_dialogs(self) -> bool:
        """Remove what waits for a script to show it, and give whether there was any."""
        body = self.document.select_one("body")
        if body is None or body.select_one(_DIALOGS) is None:
            return False
        body.remove(_DIALOGS)
        return True

    def own_text(self) -> str:
        """The visible text without what is hidden, dialogs, consent notices and menus of options."""
        if (body := self.document.select_one("body")) is not None:
            # The wrapper of a whole page may be hidden until it has loaded, or be marked while a dialog is open.
            body.remove(f":is({_NOT_OWN_WORDS}):not(:has(main, nav))")
        return self.visible_text()

    def headings(self, most: int) -> tuple[str, ...]:
        # After a change to the tree, select() would index it all again.
        found = self.document.find_all("h1", limit=most) or self.document.find_all("h2", limit=1)
        return tuple(" ".join(heading.stripped_strings)[:300] for heading in found)

    def identity(self) -> list[str]:
        """What the head says of which site this is: its bundles, style sheets and description."""
        links = "link[rel=stylesheet i], link[rel=modulepreload i], link[rel=manifest i]"
        metas = "meta[name=description i], meta[name=application-name i], meta[property='og:title']"
        found = self.document.select(f"{links}, {metas}")
        return [element.attr("href") or element.attr("content") or "" for element in found]

    def media_sources(self) -> tuple[str, ...]:
        media = [*self.document.select("img, video, source, embed, object, frame"), *self._iframes]
        return tuple(tag.attr("src") or tag.attr("data") or "" for tag in media if not is_hidden(tag))

    def has_media(self) -> bool:
        if self._iframes or self.document.select_one(_MEDIA):
            return True
        return any("url(" in style.text for style in self.document.select("style"))

    def _script_elements(self) -> list[Element]:
        if self._scripts is None:
            self._scripts = self.document.select("script")
        return self._scripts

    def _with_scripting(self) -> "Tree":
        # Without scripting, a <noscript> in the head ends at its first <img>, <p> or <iframe>, and the rest
        # spills into the body. Only a second parse tells what was inside it; few pages get this far.
        if self.document.select_one("noscript") is None:
            return self
        return Tree(self.source, self._charset, scripting=True)

    def _lone_iframes(self) -> list[Element]:
        body = self.document.select_one("body")
        if body is None or not self._body_iframes(body):
            return []
        iframes = []
        pending = list(reversed(body.children))
        while pending:
            node = pending.pop()
            if isinstance(node, Text) and node.data.strip():
                return []
            if not isinstance(node, Element) or node.tag in _NOT_SHOWN:
                continue
            if node.tag == "iframe":
                iframes.append(node)
            elif node.tag in _WRAPPERS:
                pending.extend(reversed(node.children))
            else:
                return []
        return [iframe for iframe in iframes if not is_hidden(iframe)]

    def _body_iframes(self, body: Element) -> list[Element]:
        # The document answers from an index of its tags, where an element walks all below it.
        return [] if self.document.select_one("iframe") is None else body.select("iframe")

    def _first(self, selector: str) -> Element | None:
        return next((tag for tag in self.document.select(selector) if tag.namespace is Namespace.HTML), None)


def _files(elements: list[Element], attribute: str) -> list[str]:
    """A file that waits for consent, or is loaded late, has its URL in an attribute such as `data-rocket-src`."""
    urls = []
    for element in elements:
        url = element.attr(attribute)
        if not url or url[:5] == "data:":
            names = (name for name in element.attrs if name.endswith(attribute) or "lazy" in name)
            values = (element.attr(name) or "" for name in names if name != attribute)
            url = next((value for value in values if "." in value or "/" in value), None)
        if url:
            urls.append(url)
    return urls


def check_selector(selector: str) -> None:
    """Raise ValueError for one that is not CSS."""
    turbohtml.parse(b"").select_one(selector)


@lru_cache(maxsize=256)
def encoding_named(label: str) -> str | None:
    """The Encoding standard's name for a label. The parser refuses unknown ones, where a browser skips them."""
    try:
        return turbohtml.parse(b"", encoding=label).encoding
    except (LookupError, ValueError):
        return None


def decode(data: bytes, encoding: str) -> str:
    """Decode as the Encoding standard does. Importing `turbohtml.detect` registers these codecs."""
    return data.decode(f"whatwg-{encoding}")


def decoded(body: bytes, charset: str | None) -> tuple[str, str]:
    """A text that is not HTML, and its encoding: by its byte order mark, or else the charset, or else a guess."""
    without_tags = body.replace(b"<", b" ")  # or a <meta> that it quotes would count
    encoding = turbohtml.parse(without_tags, encoding=charset, detect_encoding=True).encoding or "UTF-8"
    return decode(body, encoding).removeprefix("\ufeff"), encoding


def is_hidden(iframe: Element) -> bool:
    """A tracker's iframe in an empty script shell does not make that page a frame."""
    style = (iframe.attr("style") or "").replace(" ", "").lower()
    tiny = iframe.attr("width") in ("0", "1") or iframe.attr("height") in ("0", "1")
    return tiny or "hidden" in iframe.attrs or "display:none" in style


# Declarative shadow DOM: a template that is shown in its parent, with the parent's children in its slots.
# The parser can attach shadow roots itself, but its searches do not enter them, and it hides the closed ones.

MAX_SHADOW_ROOTS = 2000
_MAX_NESTING = 20  # each tree is walked once for each that it lies in

_HOSTS = frozenset(
    {
        "article",
        "aside",
        "blockquote",
        "body",
        "div",
        "footer",
        "header",
        "main",
        "nav",
        "p",
        "section",
        "span",
    }
    | {"h1", "h2", "h3", "h4", "h5", "h6"}
)
_OF_THE_DOCUMENT = ("title", "base", "meta")  # these have no effect in a shadow tree
_ACT_UNSEEN = frozenset({*_OF_THE_DOCUMENT, "script", "link"})


def settle_templates(document: Document) -> None:
    """Put each shadow tree where it is shown, and empty all other templates."""
    roots: dict[Element, Element] = {}
    inert = []
    for template in document.select("template"):
        if template.namespace is not Namespace.HTML:
            continue
        host = template.parent
        if (
            (template.attr("shadowrootmode") or "").lower() in ("open", "closed")
            and isinstance(host, Element)
            and (host.tag in _HOSTS or "-" in host.tag)
            and host not in roots
            and len(roots) < MAX_SHADOW_ROOTS
            and sum(isinstance(above, DocumentFragment) for above in template.ancestors) < _MAX_NESTING
        ):
            roots[host] = template
        else:
            inert.append(template)
    for template in inert:
        template.clear()
    # From the inside out, so that the slots that a tree still has are its own.
    for host, template in reversed(roots.items()):
        _flatten(host, template)


def _flatten(host: Element, template: Element) -> None:
    template.extract()
    slots = []
    for element in list(template.iter_elements(("slot", *_OF_THE_DOCUMENT))):
        if element.tag == "slot":
            slots.append(element)
        elif element.namespace is Namespace.HTML:
            element.extract()
    assigned: dict[str, list[Node]] = {}
    for child in host.children:
        if isinstance(child, Element) and child.tag in _ACT_UNSEEN:
            continue
        child.extract()
        if isinstance(child, Element | Text):
            name = child.attr("slot") if isinstance(child, Element) else None
            assigned.setdefault(name or "", []).append(child)
    for slot in slots:
        if nodes := assigned.pop(slot.attr("name") or "", None):
            slot.clear()
            slot.extend(nodes)
        if slot.parent is not None:  # it may have been the fallback of another
            slot.unwrap()
    for content in template.children:
        host.extend(content.children)
