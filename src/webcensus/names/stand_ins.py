"""The made-up names that take the place of forgotten ones, and putting them into text, pages and certificates."""

import base64
import codecs
import contextlib
import hmac
import html
import json
import re
import ssl
import threading
from collections.abc import Collection, Iterable
from functools import lru_cache
from html.entities import codepoint2name
from urllib.parse import quote, unquote

import hyperscan

from webcensus.erasures import MARK, Erasure, and_parents, erasures_of
from webcensus.names.clean import InvalidName, clean_name, public_suffix, readable, registrable_domain
from webcensus.names.entries import is_tld

_CERTIFICATE = re.compile(
    r"-----BEGIN CERTIFICATE-----\s((?:[A-Za-z0-9+/=]{4}\s*)+)-----END CERTIFICATE-----\n?"
)
_DOTS = (".", "\\.", "%2e", "%252e", "&#46;")
_DOT = f"(?:{'|'.join(map(re.escape, _DOTS))})"
# Scripts that have no spaces put a name right between words, so their letters are not among these.
_LETTER = "a-z0-9\u00c0-\u052f"
# A label begins where no other goes on, or after an escape of a URL, of a URL within a URL, or of JSON.
_START = (
    rf"(?:(?<![{_LETTER}])(?<![{_LETTER}]-)"
    r"|(?<=%[0-9a-f]{2})|(?<=%25[0-9a-f]{2})|(?<=\\[nrt])|(?<=\\u00[0-9a-f]{2}))"
)
_BEFORE = re.compile(
    rf"{_START}(?:[a-z0-9._+-]{{1,64}}@)?(?P<under>(?:[a-z0-9-]{{1,63}}\.){{0,20}})\Z", re.IGNORECASE
)
_AFTER = re.compile(
    rf"""(?![{_LETTER}])(?:(?P<root>(?::\d+)?(?:\\?/|%(?:25)?2f))(?:\\/|[^\s"'\\<>)])*)?""", re.IGNORECASE
)
_LABELS = re.compile(r"(?:[.-]+[a-z0-9]+){1,20}", re.IGNORECASE)
OLDER_ENCODINGS = ("cp1252", "cp1251", "cp1250", "iso8859-2", "koi8-r", "gbk", "shift_jis", "euc-kr")
_LONGEST_BEFORE = 64 + 253


def _spellings(name: str) -> set[str]:
    """A name in another script is also written with the escapes of URLs, HTML and JSON, and in older encodings."""
    shown = readable(name)
    if shown.isascii():
        return {name}
    named = "".join(
        f"&{codepoint2name[ord(char)]};" if ord(char) in codepoint2name else char for char in shown
    )
    found = {name, shown, named, quote(shown), json.dumps(shown)[1:-1]}
    found.add(shown.encode("ascii", "xmlcharrefreplace").decode())
    found.add("".join(char if char.isascii() else f"&#x{ord(char):x};" for char in shown))
    for encoding in OLDER_ENCODINGS:
        with contextlib.suppress(UnicodeError):
            found.add(shown.encode(encoding).decode(errors="surrogateescape"))
    return {spelling.lower() for spelling in found}


class StandIns:
    """A name stands for itself and all under it, and is matched by whole labels. One `key` gives it one stand-in."""

    def __init__(
        self, names: Collection[str], key: str, spared: Collection[str] = (), aliases: Collection[str] = ()
    ) -> None:
        """`spared` are other listed names that begin with a forgotten one, as `shop.example.cdn.example` does.

        `aliases` are hosts that only the forgotten names lead to. A hoster's certificate may have them too.
        """
        self._spared = frozenset(spared)
        self.names = frozenset(names)
        self.key = key
        self._spelt = {spelling: name for name in names for spelling in _spellings(name)}
        # One pattern for a thousand names would take hours on a large survey. So plain strings are found first.
        needles = {
            cased.replace(".", dot).encode(errors=errors): spelling
            for spelling in (*self._spelt, *aliases)
            for cased in (spelling, spelling.upper(), spelling.title(), spelling.capitalize())
            if cased == spelling or not spelling.isascii()
            for dot in _DOTS
            for errors in ("surrogateescape", "backslashreplace")  # as in a page, and as `text` has it
        }
        self._spelling_of = list(needles.values())
        self._scanner = hyperscan.Database()
        self._scanner.compile(
            list(needles), ids=list(range(len(needles))), flags=hyperscan.HS_FLAG_CASELESS, literal=True
        )
        self._lock = threading.Lock()  # the scanner has room for one scan at a time

    def hits(self, content: bytes) -> list[tuple[str, int]]:
        """Each spelling of a name or alias that is there, with the place of its end. It may be part of a longer one."""
        found: list[tuple[str, int]] = []

        def note(number: int, _start: int, end: int, _flags: int, _context: object) -> None:
            found.append((self._spelling_of[number], end))

        with self._lock:
            self._scanner.scan(content, note)
        return found

    def covers(self, host: str) -> bool:
        return not self.names.isdisjoint(and_parents(host))

    def of(self, name: str) -> str:
        """The suffix stays, and so does the registered domain of a name that is under one."""
        label, _, rest = name.partition(".")
        return f"{self.label(label)}.{rest}"

    def of_other(self, host: str) -> str:
        """For a host that a forgotten name pointed to, and that may be made of the same person's name."""
        return host if host.startswith(MARK) else f"{self.label(host)}.{public_suffix(host)}"

    def made_up(self, value: str) -> str:
        """For any other text that must go, and yet stay apart from other values."""
        return value if value.startswith(MARK) else self.label(value)

    def label(self, text: str) -> str:
        digest = self._digest(text)
        return MARK + digest[:11] + "234567"[ord(digest[11]) % 6]  # `is_stand_in` wants a digit

    def text(self, text: str) -> str:
        """With stand-ins for the names. A URL of theirs loses its path, and an e-mail address its mailbox."""
        hits = self.hits(text.encode(errors="backslashreplace"))
        if not (spellings := frozenset(spelling for spelling, _ in hits if spelling in self._spelt)):
            return text
        pieces: list[str] = []
        done = place = 0
        while found := _pattern_of(spellings).search(text, place):
            before = _BEFORE.search(text, max(done, found.start() - _LONGEST_BEFORE), found.start())
            after = _AFTER.match(text, found.end())
            if before and after and not self._is_another(before["under"], found):
                stand_in = self._of_host(before["under"], found[0])
                pieces += [text[done : before.start()], stand_in, after["root"] or ""]
                done = after.end()
            place = max(done, found.start() + 1)
        return "".join([*pieces, text[done:]])

    def content(self, content: bytes) -> bytes:
        """`text` for a page or a header. All bytes but those of the names stay as they are."""
        if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            text = content.decode("utf-16", "replace")
            return content if (changed := self.text(text)) == text else changed.encode("utf-16")
        if not self.hits(content):
            return content
        return self.text(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def certificates(self, chain: str) -> str:
        """PEM with dashes over the names. It can still be read, and nothing checks a stored one's signature."""

        def struck_out(pem: re.Match[str]) -> str:
            changed = encoded = base64.b64decode(f"{pem[1]}==")
            for name, end in self.hits(encoded):
                start = end - len(name)
                # In a certificate, a name follows its length.
                if encoded[start - 1] == len(name) or not re.match(rb"[\w-]", encoded[start - 1 : start]):
                    changed = changed[:start] + b"-" * len(name) + changed[end:]
            return pem[0] if changed == encoded else ssl.DER_cert_to_PEM_cert(changed)

        return _CERTIFICATE.sub(struck_out, chain)

    def is_in(self, content: bytes) -> bool:
        """Whether stored bytes mention a name, as text or in a certificate."""
        if self.content(content) != content:
            return True
        if b"-----BEGIN" not in content:
            return False
        chains = re.sub(r"\\+n", "\n", content.decode("latin-1"))  # a WARC has them within JSON
        return self.certificates(chains) != chains

    def _of_host(self, under: str, spelt: str) -> str:
        name = self._spelt.get(re.sub(_DOT, ".", spelt.lower()), spelt)
        # Which name of a domain speaks for it depends on `www.` and on their lengths.
        labels = (
            label if label in ("www", "") else self._digest(label + name)[: len(label)]
            for label in under.lower().split(".")
        )
        return ".".join(labels) + self.of(name)

    def _is_another(self, under: str, found: re.Match[str]) -> bool:
        """Whether it is only the start of another domain, as `shop.com` is of `shop.com.au`."""
        if not (more := _LABELS.match(found.string, found.end())):
            return False
        rest = more[0].lower()
        whole = f"{under}{found[0]}{rest}".lower()
        if not self._spared.isdisjoint(and_parents(whole)):
            return True
        is_host = "." in rest and is_tld(rest.rpartition(".")[2])
        return is_host and not rest.endswith(f".{registrable_domain(whole)}") and not self.covers(whole)

    def _digest(self, text: str) -> str:
        digest = hmac.digest(self.key.encode(), text.encode(errors="replace"), "sha512")
        return base64.b32encode(digest).decode().lower()


@lru_cache(maxsize=4096)
def _pattern_of(spellings: frozenset[str]) -> re.Pattern[str]:
    longest_first = sorted(spellings, key=len, reverse=True)
    return re.compile(
        "|".join(_DOT.join(map(re.escape, name.split("."))) for name in longest_first), re.IGNORECASE
    )


# Keeps forgotten names out of a survey, by putting their stand-ins into all that comes from outside.
# A survey has only their hashes. So each word that is spelt like a host is hashed, and one that matches is the name.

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
