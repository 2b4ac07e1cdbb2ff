"""One response, parsed as a browser would, and what a visitor sees of it.

Visits, imports, crawls and sizing all begin with `parse`.
"""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import NamedTuple

from webcensus.page import xml
from webcensus.page.body_types import BodyType, type_of
from webcensus.page.tree import Tree, decoded, encoding_named
from webcensus.page.urls import UTF_8, output_encoding, refresh_target, resolve_url

MAX_TEXT = 100_000
# More than this, white space aside, and no placeholder rule reads the text.
MAX_SEARCHED = 6000

Headers = Iterable[tuple[str, str]] | Mapping[str, str]

_INVISIBLE = re.compile("[\ufeff\u200b]|ï»¿")  # a byte order mark from an included file, also as Latin-1
_MARKDOWN_LINK = re.compile(r"\]\(([^()\n]{0,2000})\)")
_MARKDOWN_HEADING = re.compile(r"^# +(.+)|^(.+)\n={3,}$", re.MULTILINE)
_MARKDOWN_MARKS = re.compile(r"[\[*#]+|[=-]{3,}")


class Parsed(NamedTuple):
    tree: Tree
    headers: list[tuple[str, str]]
    base: str
    """What its links are relative to."""
    encoding: str
    """That of the queries in its links."""
    refresh: str | None
    """The other URL to which a refresh soon leads."""
    reloads: bool
    """Whether a refresh soon leads to the page itself."""
    markup: bytes
    """The body if it is HTML or XML, and else nothing: code that a text only quotes is not the page's."""
    file: str | None
    """The digest of a body that is no text, such as a PDF or a picture."""

    def resolve(self, reference: str) -> str | None:
        return resolve_url(self.base, reference, self.encoding)


def parse(body: bytes, url: str, headers: Headers) -> Parsed:
    """Any bytes are a page: this does not raise on them."""
    fields = list(headers.items() if isinstance(headers, Mapping) else headers)
    body_type, charset = type_of(body, fields)
    tree, encoding = _document(body, body_type, charset)
    encoding = output_encoding(encoding)
    # These are acted on before the document, and so before its <base>, has arrived.
    refreshes = (value for name, value in fields if name.lower() == "refresh")
    directives = [(value, url, UTF_8) for value in refreshes if body_type is not BodyType.DOWNLOAD]
    href = tree.base_href()
    base = (href and resolve_url(url, href, encoding)) or url
    directives += [(text, base, encoding) for text in tree.refresh_directives()]
    target = refresh_target(url, directives)
    reloads = target is not None and target == resolve_url(url, "")
    markup = body if body_type in (BodyType.HTML, BodyType.XML) else b""
    is_file = body and body_type in (BodyType.MEDIA, BodyType.DOWNLOAD)
    file = hashlib.blake2b(body, digest_size=16).hexdigest() if is_file else None
    return Parsed(tree, fields, base, encoding, None if reloads else target, reloads, markup, file)


def _document(body: bytes, body_type: BodyType, charset: str | None) -> tuple[Tree, str | None]:
    """The tree, and the encoding of the body. Plain text gives a tree of nothing but text, and a file an empty one."""
    match body_type:
        case BodyType.HTML:
            tree = Tree(body, charset)
            return tree, tree.document.encoding
        case BodyType.XML:
            declared = encoding_named(xml.declared_encoding(body) or UTF_8)
            text, encoding = decoded(body, charset or output_encoding(declared))
            source = xml.as_html(text)
        case BodyType.TEXT:
            text, encoding = decoded(body, charset)
            source = escape(text[: MAX_TEXT * 2], quote=False)
        case _:
            source, encoding = "", UTF_8
    return Tree(source.encode(), UTF_8), encoding


class VisibleContent(NamedTuple):
    """The input of both a page's category and its content fingerprint."""

    title: str
    headings: tuple[str, ...]
    """Those of the highest rank that the page has."""
    text: str
    links: Sequence[str]
    code: tuple[str, ...] = ()
    """The URLs of scripts and style sheets, and the description. Read only where there is little text."""
    media: tuple[str, ...] = ()
    """The URLs of images, frames and the like, on the same terms."""
    shows_more: bool = True
    """Whether anything but text may appear."""
    scripts: tuple[str, ...] = ()
    """The `src` of each script, which is empty for an inline one. Read only where there is little text."""
    elements: int = 0


def visible_content(
    page: Parsed, title: str, links: list[str], *, elements: int, is_markup: bool
) -> VisibleContent:
    """This takes the tree apart, so it is the last question to ask of it."""
    if page.file:  # only its bytes tell it from another
        return VisibleContent("", (), "", (), media=(page.file,))
    tree = page.tree
    if not is_markup:
        return _plain_content(tree.visible_text()[:MAX_TEXT])
    # Lines cost more than bare text, and matter only where phrases are looked for.
    many_links = len(links) > 30
    text = tree.visible_text(in_lines=not many_links)[:MAX_TEXT]
    headings = tree.headings(1 if many_links else 3)
    if len(text.split(None, 60)) > 60:
        return VisibleContent(title, headings, text, links, elements=elements)
    scripts = tree.script_sources()
    return VisibleContent(
        title,
        headings,
        _INVISIBLE.sub("", text).strip(),
        links,
        code=(*filter(None, scripts), *tree.identity()),
        media=tree.media_sources(),
        shows_more=bool(scripts) or tree.has_media(),
        scripts=tuple(scripts),
        elements=elements,
    )


def joined(frames: Sequence[VisibleContent]) -> VisibleContent:
    """Several frames as the one page that they make."""
    return VisibleContent(
        " ".join(visible.title for visible in frames),
        tuple(heading for visible in frames for heading in visible.headings),
        "\n".join(visible.text for visible in frames),
        (),
        tuple(source for visible in frames for source in visible.code),
        tuple(source for visible in frames for source in visible.media),
    )


def _plain_content(source: str) -> VisibleContent:
    """Plain text or Markdown, whose first line serves as a title."""
    text = _MARKDOWN_LINK.sub(" ", source)
    headings = tuple(marked or underlined for marked, underlined in _MARKDOWN_HEADING.findall(text)[:3])
    text = _MARKDOWN_MARKS.sub("", re.sub(r"!\[[^\[\n]{0,200}", " ", text)).strip()
    links = re.findall(r"(?<!!)\[[^\[\]]{0,200}\]\(([^()\s]{0,2000})", source)
    first_line = text.partition("\n")[0]
    title = first_line if len(first_line) <= 120 else ""
    return VisibleContent(title, headings, text, links, shows_more="![" in source)
