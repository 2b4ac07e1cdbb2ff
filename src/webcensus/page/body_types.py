"""What a browser takes a response's body for, by the Fetch and MIME Sniffing standards. Nothing else decides that."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from functools import lru_cache

from webcensus.page.tree import encoding_named


class BodyType(Enum):
    HTML = auto()
    XML = auto()  # with XHTML and SVG
    TEXT = auto()  # with JSON, scripts and style sheets
    MEDIA = auto()  # a picture, a film, a sound or a PDF, which is shown but has no text for us
    DOWNLOAD = auto()


# The first that matches a whole type counts. Where the standards leave it to the browser, this is Chromium's way.
_BY_NAME = (
    (BodyType.HTML, r"text/html"),
    (BodyType.XML, r"(?:text|application)/xml|application/xhtml\+xml|image/svg\+xml"),
    (BodyType.MEDIA, r"(?:image|audio|video)/.+|(?:application|text)/pdf"),
    (BodyType.DOWNLOAD, r"text/(?:(?:x-)?(?:csv|v?calendar|vcard|vcf)|rtf|tsv|.+-separated-values)"),
    (BodyType.TEXT, r"text/.+|application/(?:(?:rss|atom)\+xml|(?:.+\+)?json|(?:x-)?(?:java|ecma)script)"),
)
_UNKNOWN = frozenset({"", "unknown/unknown", "application/unknown"})
_LISTED = re.compile(r'(?:[^,"]|"[^"]*"?)+')
_NAME = re.compile(r"\s*([\w!#$%&'*+.^`|~-]+/[\w!#$%&'*+.^`|~-]+)(?![^\s;(])", re.ASCII)
_CHARSET = re.compile(r""";\s*charset=["']?([\w.:-]{1,40})""", re.IGNORECASE | re.ASCII)

_SNIFFED_BYTES = 1445
_HTML_START = re.compile(
    rb"\s*<(?:!--|(?:!doctype html|html|head|script|iframe|h1|div|font|table|a|style|title|b|body|br|p)[\s>])",
    re.IGNORECASE,
)
_XML_START = re.compile(rb"\s*<\?xml")
# Only those that need not have a binary byte after them.
_MEDIA_START = re.compile(rb"%PDF-|GIF8[79]a|\x89PNG|\xff\xd8\xff|RIFF|ID3|OggS")
_BYTE_ORDER_MARKS = (b"\xef\xbb\xbf", b"\xfe\xff", b"\xff\xfe")
_BINARY_BYTE = re.compile(rb"[\0-\x08\x0b\x0e-\x1a\x1c-\x1f]")


def type_of(body: bytes, headers: Sequence[tuple[str, str]]) -> tuple[BodyType, str | None]:
    """The type, and the charset that the headers give. A body that comes with no headers at all is a saved page."""
    types, may_sniff, is_attachment = [], True, False
    for name, value in headers:
        match name.lower():
            case "content-type":
                types.append(value)
            case "x-content-type-options":
                may_sniff = not value.strip().lower().startswith("nosniff")
            case "content-disposition":
                is_attachment = value.strip().lower().startswith("attachment")
    declared, charset = _declared(",".join(types))
    if is_attachment:
        return BodyType.DOWNLOAD, None
    start = body[:_SNIFFED_BYTES]
    if declared is None:
        return _sniffed(start, may_be_markup=may_sniff, is_saved=not headers), charset
    # Servers call any file that they do not know plain text.
    if declared is BodyType.TEXT and may_sniff and _is_binary(start):
        return (declared if (charset or "").lower().startswith("utf-16") else BodyType.DOWNLOAD), charset
    return declared, charset


@lru_cache(maxsize=256)
def _declared(content_types: str) -> tuple[BodyType | None, str | None]:
    """Of several types the last counts. It keeps the charset of those before it that have its name."""
    name, charset = "", None
    for listed in _LISTED.findall(content_types):
        if (found := _NAME.match(listed)) and found[1] != "*/*":
            if found[1].lower() != name:
                name, charset = found[1].lower(), None
            if (label := _CHARSET.search(listed)) and encoding_named(label[1]):
                charset = label[1]
    if name in _UNKNOWN:
        return None, charset
    return next((kind for kind, names in _BY_NAME if re.fullmatch(names, name)), BodyType.DOWNLOAD), charset


def _sniffed(start: bytes, *, may_be_markup: bool, is_saved: bool) -> BodyType:
    if may_be_markup and _HTML_START.match(start):
        return BodyType.HTML
    if _MEDIA_START.match(start):
        return BodyType.MEDIA
    if _is_binary(start):
        return BodyType.DOWNLOAD
    if is_saved:
        return BodyType.HTML
    return BodyType.XML if may_be_markup and _XML_START.match(start) else BodyType.TEXT


def _is_binary(start: bytes) -> bool:
    return not start.startswith(_BYTE_ORDER_MARKS) and _BINARY_BYTE.search(start) is not None
