"""The made-up names that take the place of forgotten ones."""

import base64
import contextlib
import hmac
import re
from collections.abc import Collection

from webcensus.names.clean import readable, registrable_domain

MARK = "forgotten-"
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----(.*?)-----END", re.DOTALL)
_DOT = r"(?:\.|%(?:25)?2e)"
# A name begins where a word does, or after an escape of a URL, of a URL within a URL, or of JSON.
_START = r"(?:(?<![^\W_])|(?<=%[0-9a-f]{2})|(?<=%25[0-9a-f]{2})|(?<=\\[nrt]))"


class StandIns:
    """A name stands for itself and all under it. One `key` gives a name one stand-in."""

    def __init__(self, names: Collection[str], key: str) -> None:
        self.names = frozenset(names)
        self.key = key
        self._spelt = {spelling: name for name in names for spelling in (name, readable(name))}
        longest_first = sorted(self._spelt, key=len, reverse=True)
        self.pattern = "|".join(_DOT.join(map(re.escape, name.split("."))) for name in longest_first)
        """It finds every mention, and also longer names. Python and RE2 read it alike."""
        self._find = re.compile(
            rf"{_START}((?:[a-z0-9-]{{1,63}}\.){{0,20}}?)({self.pattern})(?![^\W_])"
            r"""((?::\d+)?/[^\s"'\\<>]*)?""",
            re.IGNORECASE,
        )
        self._in_bytes = re.compile(self.pattern.encode(), re.IGNORECASE).search
        self.spared: set[str] = set()
        """Other listed names that hold a forgotten one, as `my-shop.example` holds `shop.example`."""

    def covers(self, host: str) -> bool:
        labels = host.split(".")
        return any(".".join(labels[at:]) in self.names for at in range(len(labels)))

    def of(self, name: str) -> str:
        """The suffix stays, and so does the registered domain of a name that is under one."""
        label, _, rest = name.partition(".")
        return f"{self.label(label)}.{rest}"

    def label(self, text: str) -> str:
        digest = self._digest(text)
        return MARK + digest[:11] + "234567"[ord(digest[11]) % 6]  # `is_stand_in` wants a digit

    def text(self, text: str) -> str:
        """With stand-ins for the names. A URL of theirs loses its path."""

        def replace(found: re.Match[str]) -> str:
            if self._is_spared(text, found):
                return found[0]
            name = self._spelt.get(re.sub(_DOT, ".", found[2].lower()), found[2])
            # Which name of a domain speaks for it depends on `www.` and on their lengths.
            under = (
                label if label in ("www", "") else self._digest(label + name)[: len(label)]
                for label in found[1].lower().split(".")
            )
            path = "/" if found[3] else ""
            return ".".join(under) + self.of(name) + path

        return self._find.sub(replace, text)

    def is_in(self, content: bytes) -> bool:
        """Whether stored bytes may mention a name, as text or in a certificate."""
        if self._in_bytes(content):
            return True
        for pem in _CERTIFICATE.findall(content):
            with contextlib.suppress(ValueError):
                if self._in_bytes(base64.b64decode(re.sub(rb"\\+[nr]", b"", pem))):
                    return True
        return False

    def _is_spared(self, text: str, found: re.Match[str]) -> bool:
        before = re.search(r"[\w.-]*\Z", text[max(0, found.start() - 253) : found.start()])
        after = re.match(r"[\w.-]*", text[found.end(2) :])
        assert before and after, "both may be empty"
        whole = f"{before[0]}{found[1]}{found[2]}{after[0]}".lower().strip(".")
        return not self.covers(whole) and (whole in self.spared or registrable_domain(whole) in self.spared)

    def _digest(self, text: str) -> str:
        return base64.b32encode(hmac.digest(self.key.encode(), text.encode(), "sha512")).decode().lower()
