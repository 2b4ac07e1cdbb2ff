"""URLs as a browser reads and writes them (the WHATWG standards), limited to those a survey can fetch."""

import re
from collections.abc import Iterable
from functools import cache
from itertools import islice, product
from urllib.parse import quote, unquote_to_bytes

from ada_url import URL, join_url

from webcensus.page.tree import decode, encoding_named

UTF_8 = "UTF-8"

_NEVER_SENT = frozenset({"UTF-16LE", "UTF-16BE", "replacement"})
# The first bytes of the two-byte sequences that an encoder writes. The decoders read some more.
_LEADS = {
    "Shift_JIS": [*range(0x81, 0xA0), *range(0xE0, 0xEB), *range(0xFA, 0xFD)],
    "EUC-JP": [0x8E, *range(0xA1, 0xFF)],
    "EUC-KR": [*range(0x81, 0xFF)],
    "GBK": [*range(0x81, 0xFF)],
    "gb18030": [*range(0x81, 0xFF)],
    "Big5": [*range(0xA1, 0xFF)],
}
_BIG5_TAKES_LAST = "═╞╡╪十卅"  # of two sequences for one character, the first counts everywhere else
_JAPANESE_STAND_INS = {"¥": "\\", "‾": "~", "−": "－"}


def output_encoding(label: str | None) -> str:
    """The name of the encoding in which a page or form with this label sends its queries."""
    name = encoding_named(label) if label else None
    return UTF_8 if name is None or name in _NEVER_SENT else name


def encode(text: str, encoding: str, lacking: str = "&#{};") -> bytes:
    """`encoding` comes from `output_encoding`. A character that it lacks is written as `lacking`, with its number."""
    if encoding == UTF_8 or text.isascii():
        return text.encode(errors="replace")
    if encoding == "ISO-2022-JP":  # which has states, and so no table
        known = (char if char.encode(encoding, "ignore") else lacking.format(ord(char)) for char in text)
        return "".join(known).encode(encoding)
    table = _table(encoding)
    if encoding == "gb18030":  # which has four bytes for all other characters
        return b"".join(table.get(char) or char.encode(encoding, "replace") for char in text)
    return b"".join(table.get(char) or lacking.format(ord(char)).encode() for char in text)


def readable(path: str, encoding: str) -> str:
    """A URL's path and query without their escapes. Only the query is in the page's encoding."""
    if "%" not in path:
        return path
    folders, mark, query = path.partition("?")
    return decode(unquote_to_bytes(folders), UTF_8) + mark + decode(unquote_to_bytes(query), encoding)


@cache
def _table(encoding: str) -> dict[str, bytes]:
    """An encoder, made by turning the HTML parser's decoder round, so that a page's bytes go back as they came.

    Python's codecs differ from the Encoding standard in their labels and tables: its `shift_jis` has no `①`.
    """
    singles = ([byte] for byte in range(0x80 if encoding == "gb18030" else 0x100))
    table: dict[str, bytes] = {}
    for sequence in map(bytes, (*singles, *product(_LEADS.get(encoding, ()), range(0x40, 0xFF)))):
        character = decode(sequence, encoding)
        is_new = character not in table or (encoding == "Big5" and character in _BIG5_TAKES_LAST)
        if is_new and len(character) == 1 and character != "\ufffd":
            table[character] = sequence
    if encoding in ("Shift_JIS", "EUC-JP"):
        table |= {character: table[other] for character, other in _JAPANESE_STAND_INS.items()}
    return table


MAX_LINKED_HOSTS = 100
_MAX_HOST_LENGTH = 253

# In a serialized URL the first "/" ends the authority, and "@" and "#" are escaped wherever they are data.
_SERIALIZED = re.compile(r"(https?://)(?:[^/@]*@)?([^#]*)")
# References are joined by NUL, which the HTML parser never leaves in an attribute.
_AUTHORITY = re.compile(r"\0[\x01-\x20]*+(?:[Hh][Tt][Tt][Pp][Ss]?+:|)[/\\]{2,}+([^/\\?#\0]++)")
# A host that the URL parser would only lower-case. One that ends in a number may be an IPv4 address.
_PLAIN_HOST = re.compile(r"(?:[A-Za-z0-9_-]++\.)++[A-Za-z]++")
_PLAIN_URL = re.compile(rf"https?://({_PLAIN_HOST.pattern})(?::[0-5]?[0-9]{{1,4}})?/")
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]+")
_PLAIN_IN_QUERY = "!$%&()*+,/:;=?@[\\]^`{|}"


def resolve_url(base: str, reference: str, encoding: str = UTF_8) -> str | None:
    """The absolute http(s) URL that `reference` means on the page `base`, without fragment or credentials.

    None if it does not parse or has another scheme. The query is sent in the page's `encoding`, and the path in UTF-8.
    """
    if encoding != UTF_8 and not reference.isascii():
        path, mark, query = reference.partition("#")[0].partition("?")
        reference = path + mark + _BEYOND_ASCII.sub(lambda run: _escaped(run[0], encoding), query)
    try:
        match = _SERIALIZED.match(join_url(base, reference))
    except ValueError:
        return None
    return match[1] + match[2] if match else None


def _escaped(text: str, encoding: str) -> str:
    return quote(encode(text, encoding, lacking="%26%23{}%3B"), safe=_PLAIN_IN_QUERY)


def other_hosts(url: str, references: Iterable[str]) -> tuple[str, ...]:
    """The distinct hosts, other than that of `url`, that the references spell out, in order.

    A page has hundreds of links to a few hosts, so one scan finds the authorities, and only the
    unusual ones (Unicode, a port, credentials, an address) reach the URL parser.
    """
    authorities = dict.fromkeys(_AUTHORITY.findall("\0" + "\0".join(references)))
    if not authorities:
        return ()
    own = host_of(url)
    hosts = dict.fromkeys(
        text.lower() if _PLAIN_HOST.fullmatch(text) else host_of(f"http://{text}") for text in authorities
    )
    others = (host for host in hosts if host and host != own and len(host) <= _MAX_HOST_LENGTH)
    return tuple(islice(others, MAX_LINKED_HOSTS))


def host_of(url: str) -> str | None:
    if (plain := _PLAIN_URL.match(url)) and "--" not in plain[1]:  # an xn-- label may be invalid
        return plain[1].lower()
    try:
        return URL(url).hostname.removesuffix(".")
    except ValueError:
        return None


# Refresh directives, by the HTML standard's "shared declarative refresh steps".

# "We have moved" notices wait up to half a minute. A longer wait is a page that is there to be read,
# and then reloads or times a session out.
MAX_DELAY_SECONDS = 30
# A challenge reloads within seconds. A page that waits longer shows something that changes, such as a webcam.
MAX_RELOAD_SECONDS = 10

_SPACE = r"[\t\n\f\r ]"
_DIRECTIVE = re.compile(
    rf"{_SPACE}*+(?=[0-9.])(?P<delay>[0-9]*+)[0-9.]*+(?=\Z|[;,]|{_SPACE})"
    rf"{_SPACE}*[;,]?{_SPACE}*(?:url{_SPACE}*={_SPACE}*)?(?P<target>.*)",
    re.IGNORECASE | re.DOTALL,
)


def refresh_target(url: str, directives: Iterable[tuple[str, str, str]]) -> str | None:
    """Where the page at `url` soon sends a browser, given each directive with its base URL and encoding, in order.

    The first directive that parses decides, even if it waits too long.
    """
    for directive, base, encoding in directives:
        match = _DIRECTIVE.match(directive)
        if match is None:
            continue
        reference = _unquoted(match["target"])
        # float() reads any number of digits, where int() has a limit.
        if (delay := float(match["delay"] or 0)) > MAX_DELAY_SECONDS:
            return None
        if target := resolve_url(base if reference else url, reference, encoding):
            return None if delay > MAX_RELOAD_SECONDS and target == resolve_url(url, "") else target
    return None


def _unquoted(text: str) -> str:
    return text[1:].partition(text[0])[0] if text.startswith(("'", '"')) else text
