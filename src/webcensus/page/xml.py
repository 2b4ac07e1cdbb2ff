"""An XML document as the HTML that shows the same, so that one tree serves both.

Expat reads it, since a browser shows a document up to its first error, and the HTML parser's own XML mode gives
nothing of such a one. Expat loads no outside entity.
"""

import re
from contextlib import suppress
from html import escape
from html.entities import html5
from xml.parsers import expat

_MAX_LENGTH = 8_000_000  # characters, which entities could otherwise multiply
_XHTML, _SVG = "http://www.w3.org/1999/xhtml", "http://www.w3.org/2000/svg"
_KNOWN = (_XHTML, _SVG, "http://www.w3.org/1998/Math/MathML")
_PREFIXES = {"": "", "http://www.w3.org/XML/1998/namespace": "xml:", "http://www.w3.org/1999/xlink": "xlink:"}
_RAW_TEXT = frozenset({"script", "style"})
_DECLARATION = re.compile(rb"""<\?xml[^>]{0,100}?encoding\s*=\s*["']([\w.:-]{1,40})""")
_HAS_HTML_ENTITIES = re.compile(
    r"""<!DOCTYPE\s+\S+\s+PUBLIC\s+["']-//(?:W3C|WAPFORUM)//DTD (?:XHTML|MathML)"""
)
_ENTITY = re.compile(r"<!\[CDATA\[.*?(?:\]\]>|\Z)|&(\w{2,32};)", re.DOTALL)


def declared_encoding(body: bytes) -> str | None:
    return found[1].decode() if (found := _DECLARATION.match(body)) else None


def as_html(text: str) -> str:
    if _HAS_HTML_ENTITIES.search(text, 0, 2000):
        text = _ENTITY.sub(_numbered, text)
    writer = _HtmlWriter()
    parser = expat.ParserCreate(namespace_separator=" ")
    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = writer.start, writer.end
    parser.CharacterDataHandler = writer.text
    with suppress(expat.ExpatError):
        parser.Parse(text, True)
    return "".join(writer.parts)


def _numbered(entity: re.Match[str]) -> str:
    return "".join(f"&#{ord(character)};" for character in html5.get(entity[1], "")) or entity[0]


class _HtmlWriter:
    def __init__(self) -> None:
        self.parts = ["<!doctype html>"]
        self._open: list[str] = []
        self._length = 0

    def start(self, name: str, attributes: dict[str, str]) -> None:
        space, _, tag = name.rpartition(" ")
        if space not in _KNOWN:  # a feed's <title> or <link> is not HTML's
            tag, attributes = f"xml:{tag}", {}
        elif (space, tag, self._open) == (_SVG, "title", ["svg"]):  # a picture's title is the document's
            self._write("</svg>")
        named = ((*key.rpartition(" ")[::2], value) for key, value in attributes.items())
        written = (f' {_PREFIXES[of]}{key}="{escape(value)}"' for of, key, value in named if of in _PREFIXES)
        self._write(f"<{tag}{''.join(written)}>")
        self._open.append(tag)

    def end(self, _name: str) -> None:
        tag = self._open.pop()
        if tag != "br":  # HTML takes </br> for another, and ignores the end tags of its other empty elements
            self._write(f"</{tag}>")
        if (tag, self._open) == ("title", ["svg"]):
            self._write("<svg>")

    def text(self, text: str) -> None:
        is_raw = self._open[-1] in _RAW_TEXT and "svg" not in self._open[:50]
        self._write(text.replace("</", r"<\/") if is_raw else escape(text, quote=False))

    def _write(self, part: str) -> None:
        self._length += len(part)
        if self._length > _MAX_LENGTH:
            raise expat.ExpatError
        self.parts.append(part)
