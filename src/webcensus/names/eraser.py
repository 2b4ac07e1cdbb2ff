"""Keeps forgotten names out of a survey, by putting their stand-ins into all that comes from outside.

A survey has only their hashes. So each word that is spelt like a host is hashed, and one that matches is the name.
"""

import base64
import contextlib
import html
import re
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import unquote

from webcensus.erasures import Erasure, erasures_of
from webcensus.names.clean import InvalidName, clean_name
from webcensus.names.entries import is_tld
from webcensus.names.stand_ins import OLDER_ENCODINGS, StandIns

_ESCAPED_DOT = re.compile(r"\\\.|%(?:25)?2[eE]|&#46;")
_OTHER_ESCAPE = re.compile(r"%(?:25)?[0-7][0-9a-fA-F]|\\u00[0-9a-fA-F]{2}|\\[nrt]|_")
_HAS_ESCAPED_LETTER = re.compile(r"%[c-eC-E]|&#?\w+;").search
_DOTTED = re.compile(r"(?<![\w-])[\w-]++(?:\.[\w-]++)++")
_ASCII_DOTTED = re.compile(_DOTTED.pattern, re.ASCII)
_PEM = re.compile(r"-----BEGIN CERTIFICATE-----(.*?)-----END", re.DOTALL)
# The byte after a name in a certificate is often a digit, and the one before it, its length, may be one too.
_IN_CERTIFICATE = re.compile(r"(?<![a-z0-9.-])[a-z0-9.-]{1,253}\.(?:xn--[a-z0-9-]+|[a-z]+)")


class Eraser:
    """It is false, and changes nothing, without erasures."""

    def __init__(self, entries: Iterable[str]) -> None:
        self.erasures = erasures_of(tuple(entries))

    def __bool__(self) -> bool:
        return bool(self.erasures)

    def host(self, host: str) -> str:
        erasure = self.erasures.of(host)
        return _stand_ins(erasure).text(host) if erasure else host

    def text(self, text: str) -> str:
        for stand_ins in self._mentioned(text):
            text = stand_ins.text(text)
        return text

    def content(self, content: bytes) -> bytes:
        """A page, or the head of a response."""
        is_utf16 = content.startswith((b"\xff\xfe", b"\xfe\xff"))
        text = content.decode("utf-16" if is_utf16 else "utf-8", "replace")
        if self and "\ufffd" in text:
            older = b" ".join(word for word in set(content.split()) if b"." in word and not word.isascii())
            text = " ".join([text, *(older.decode(encoding, "replace") for encoding in OLDER_ENCODINGS)])
        for stand_ins in self._mentioned(text):
            content = stand_ins.content(content)
        return content

    def certificates(self, chain: str) -> str:
        encoded = b" ".join(map(base64.b64decode, _PEM.findall(chain))).decode("latin-1")
        names = _IN_CERTIFICATE.findall(encoded)
        for stand_ins in self._among([*names, *(name[1:] for name in names)]):
            chain = stand_ins.certificates(chain)
        return chain

    def _mentioned(self, text: str) -> list[StandIns]:
        if not self:
            return []
        # Most of a page has no dot, and splitting is far quicker than searching.
        dotted = " ".join(word for word in set(_ESCAPED_DOT.sub(".", text).split()) if "." in word)
        dotted += " " + html.unescape(unquote(" ".join(filter(_HAS_ESCAPED_LETTER, dotted.split()))))
        names = set()
        for word in set(_DOTTED.findall(_OTHER_ESCAPE.sub(" ", dotted).lower())):
            if word.isascii():
                names.add(word.strip("-"))
                continue
            names.update(_ASCII_DOTTED.findall(word))  # a script without spaces puts it between its words
            with contextlib.suppress(InvalidName):
                names.add(clean_name(word))
        return self._among(names)

    def _among(self, names: Iterable[str]) -> list[StandIns]:
        found = {self.erasures.of(name) for name in names if is_tld(name.rpartition(".")[2])}
        return list(map(_stand_ins, sorted(filter(None, found))))


@lru_cache
def _stand_ins(erasure: Erasure) -> StandIns:
    return StandIns([erasure.name], erasure.key)
