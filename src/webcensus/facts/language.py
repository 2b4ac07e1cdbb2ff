"""The language that a site is written in, and the one that it declares."""

import re
from typing import NamedTuple

import pycld2

from webcensus.facts.core.fact import fact, titled
from webcensus.facts.core.observation import Observation

UNKNOWN = "unknown"
_READ = 2000  # characters
_LEAST_BYTES = 50  # of letters in the one language
_TAG = re.compile(r"\s*([a-z]{2})(?![a-z])")
_ISO_CODES = {"iw": "he", "jw": "jv", "zh-Hant": "zh"}  # where the library has codes of its own
CODES = frozenset(_ISO_CODES.get(code, code) for _, code in pycld2.LANGUAGES)


class Language(NamedTuple):
    language: str
    declared_language: str | None


@titled(declared_language="Declared language")
@fact(needs="page", label={"language": "Language"}, among="content_sites", version=f"1 {pycld2.__version__}")
def language(site: Observation) -> Language:
    """The declared one decides nothing, since themes leave their own in place."""
    declared = _TAG.match(site.pages[0].marks.language.lower())
    return Language(language_of(site.text), declared[1] if declared else None)


def language_of(text: str) -> str:
    """A long page is read in its middle, since menus and consent notices stand at its ends."""
    text = _middle(text)
    if not text.isprintable():  # the library refuses control characters
        text = "".join(filter(str.isprintable, text))
    _, letters, guesses = pycld2.detect(text, isPlainText=True, bestEffort=True)
    _, code, share, _ = guesses[0]
    code = _ISO_CODES.get(code, code)
    return code if letters * share / 100 >= _LEAST_BYTES and len(code) == 2 and code != "un" else UNKNOWN


def _middle(text: str) -> str:
    """Most of a long text is never looked at, unless its middle is mostly white space."""
    for reach in (2 * _READ, len(text)):
        words = " ".join(text[max(0, len(text) // 2 - reach) : len(text) // 2 + reach].split())
        if len(words) >= _READ or 2 * reach >= len(text):
            break
    start = max(0, (len(words) - _READ) // 2)
    return words[start : start + _READ]
