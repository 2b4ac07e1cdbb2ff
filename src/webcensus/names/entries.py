"""What the list readers yield, how a cell or a line becomes that, and when a file is no list at all."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from webcensus.names.clean import InvalidName, clean_name, is_listed_tld

_MAX_TEXT = 300


class Entry(NamedTuple):
    """A clean name and the cells of the kept columns, None where a cell is empty."""

    name: str
    kept: tuple[str | None, ...]


class Names(NamedTuple):
    """Clean names in a row with no cells to keep. An Entry for each would cost more than cleaning it."""

    names: list[str]


class ZoneRecord(NamedTuple):
    """A record that a zone has for one of its delegated names."""

    name: str
    type: str
    value: str


class Invalid(NamedTuple):
    """A line that should have named a host and does not. Lines count from 1."""

    line: int
    text: str
    reason: str


Record = Entry | Names | Invalid


class ListFault(Exception):
    """Why a list cannot be read, and what to do about it. `read_list` adds the file's name."""


def invalid(line: int, text: str, reason: str) -> Invalid:
    """Make an Invalid whose text is short and can be stored as UTF-8."""
    storable = text[:_MAX_TEXT].encode(errors="surrogateescape").decode(errors="replace")
    return Invalid(line, storable, reason)


# The names in one cell or line, which may hold several.

# Names on private and trial networks end in these.
_PRIVATE_TLDS = frozenset({"test", "example", "invalid", "localhost", "local", "internal", "lan", "corp"})

# The commas and semicolons of Chinese, Japanese and Arabic text. They stand between names, and never between cells.
WIDE_MARKS = "\uff0c\u3001\uff64\uff1b\uff5c\u060c\u061b"
_MARKS = f",;|{WIDE_MARKS}"

may_hold_several = re.compile(rf"[\s{_MARKS}\[{{]").search
# A URL's path may have commas and the like. It ends at white space, or where another URL begins.
_find_parts = re.compile(
    rf"[^\s{_MARKS}/]*+(?:/(?:(?![,;|]+(?:https?://|www\.|\s|$))[^\s{WIDE_MARKS}])*+)?"
).findall
_WRAPPING = "[]{}()<>\"'"
_JOINERS = frozenset({"", "/", "&", "+", "-"})
# It is loose, so that `*.example.org` among names counts as one of them, and is then reported as invalid.
_split_host = re.compile(r"(?:[a-zA-Z]+://)?[^\s/:@]+\.([^\s/:@.?#]+)\.?(?::\d*)?(?:[/?#]|$)").match


def is_tld(label: str) -> bool:
    return is_listed_tld(label) or label in _PRIVATE_TLDS


def is_name_like(text: str) -> bool:
    """Say whether a word has the form of a name or URL, and a real top-level domain."""
    if not (parts := _split_host(text)):
        return False
    try:
        return is_tld(clean_name(f"x.{parts[1]}").removeprefix("x."))
    except InvalidName:
        return False


def split_cell(cell: str) -> list[str]:
    """The cell's parts, if most of them are names. A slip such as `example,co.uk` stays whole, and invalid."""
    if not may_hold_several(cell := cell.strip()):
        return [cell]
    stripped = (part.strip(_WRAPPING).removeprefix("DNS:") for part in _find_parts(cell))
    parts = [part for part in stripped if part not in _JOINERS]
    names = sum(map(is_name_like, parts))
    return parts if names * 2 > len(parts) or (names > 1 and names * 2 == len(parts)) else [cell]


def likely_name(cell: str) -> str | None:
    """Return the cell's name, as written, if it reads as one in either direction.

    Stricter than clean_name, which has no ground to refuse a number such as `3.5E7`.
    """
    if cell.isascii() and "." not in cell:
        return None
    try:
        name = clean_name(cell)
    except InvalidName as error:
        if error.reason != "numeric last label":
            return None
        name = cell.strip().lower()
    labels = name.split(".")
    return name if labels[-1][:1].isalpha() or is_tld(labels[0]) else None


def likely_names(cell: str) -> list[str]:
    if cell.isascii() and "." not in cell:
        return []
    return [name for part in split_cell(cell) if (name := likely_name(part))]


# The hosts that a blocklist blocks whole, in the syntax of Adblock Plus, dnsmasq or a response policy zone.
#
# A hosts file and Unbound's `local-zone` lines are tables by spaces, and need no reader of their own.

_RULES = (
    r"\|\|([^\s^/$|]+)(?:[\^/]\|?)?(?:\$(?!.*\bbadfilter)\S*)?",
    r"(?:address|server|local)=/(\S+)/[^\s/]*",
    r"(?i:(\S*[^\s.])\s+(?:\d+\s+)?(?:IN\s+)?CNAME\s+(?:\*?\.|rpz-drop\.))",
)
_match_rule = re.compile(rf"(?:{'|'.join(_RULES)})(?:\s+[#;!].*)?").fullmatch
_is_filter = re.compile(r"\|\||@@|[\w.,~*-]*#[@?$%]*#[^\s#]").match
_is_comment = re.compile(r"[!;\[]|#(?![@?$%]*#[^\s#])|\$(?:TTL|ORIGIN)\b|$").match


def is_blocklist(head: Sequence[str]) -> bool:
    lines = [line for line in map(str.strip, head) if not _is_comment(line)]
    rules = sum(bool(_match_rule(line) or _is_filter(line)) for line in lines)
    declared = bool(head) and head[0].lower().startswith(("[adblock", "[ublock", "[adguard"))
    # A table by pipes whose first two cells are empty is none.
    return declared or (rules * 5 > len(lines) and any(map(_match_rule, lines)))


def read_blocklist(lines: Iterable[str]) -> Iterator[Entry | Invalid]:
    for number, line in enumerate(map(str.strip, lines), 1):
        if _is_comment(line):
            continue
        if rule := _match_rule(line):
            hosts = rule[rule.lastindex or 0].split("/")
        elif is_name_like(line) and not re.search(r"[/#$]", line):
            hosts = [line]
        else:
            yield invalid(number, line, "no rule that blocks a whole host")
            continue
        for host in hosts:
            try:
                yield Entry(clean_name(host.removeprefix(".")), ())
            except InvalidName as error:
                yield invalid(number, line, error.reason)


# The index of a web archive, in CDX. Each line starts with a URL in SURT form, such as `org,example)/about`.

SURT = r"(?:https?://)?\(?([\w-]++(?:,[\w-]++)++),?(?::\d+)?\)"
_match_surt = re.compile(SURT).match


def from_surt(key: str) -> str:
    """The host of such a key. Any other text stays as it is."""
    return ".".join(reversed(found[1].split(","))) if (found := _match_surt(key)) else key


def is_index(head: Sequence[str]) -> bool:
    keys = sum(")" in line and bool(_match_surt(line)) for line in head)
    return keys > 0 and keys * 2 >= len(head)


def read_index(lines: Iterable[str]) -> Iterator[Entry | Invalid]:
    """A line's URL comes before its key, which has lost any `www.`."""
    for number, line in enumerate(lines, 1):
        if (words := line.split()) and words[0] != "CDX" and not _is_comment(words[0]):
            url = words[2] if words[2:] and words[2].startswith(("http://", "https://")) else None
            try:
                yield Entry(clean_name(url or from_surt(words[0])), ())
            except InvalidName as error:
                yield invalid(number, line, error.reason)


# Refuses a file in which nothing, or nearly nothing, is a name.

_LEAST_SHARE, _LEAST_ROWS = 0.1, 20

_OTHER_FORMATS = (
    (r"(?i)<!doctype html|<(?:html|head|body|div)\b", "a web page"),
    (r"\A\s*<", "XML"),
    (r'(?m)^\s*[\[{]*"[^"\n]+": ', "JSON with other text before it"),
    (r"(?m)^(?:Received|Message-ID|MIME-Version): ", "mail"),
    (r"\bfunction\b.*[({]|\b(?:def|var|const) \w+ ?[(=]|#include", "a program"),
)
_BY_REASON = {
    "IP address": "a list of addresses",
    "e-mail address": "a list of e-mail addresses",
    "single label": "a list of words",
    "white space": "running text",
}


def plausible(records: Iterator[Record], head: Sequence[str], mend: str, *, sparse: bool) -> Iterator[Record]:
    """Pass the records on, and raise ListFault after the last. With `sparse`, one name is enough."""
    reasons: Counter[str] = Counter()
    examples: dict[str, Invalid] = {}
    names = 0
    for record in records:
        yield record
        if isinstance(record, Entry):
            names += 1
        elif isinstance(record, Names):
            names += len(record.names)
        else:
            reasons[record.reason] += 1
            examples.setdefault(record.reason, record)
    rows = names + reasons.total()
    if names and (sparse or rows < _LEAST_ROWS or names >= _LEAST_SHARE * rows):
        return
    if not reasons:
        raise ListFault(f"no usable name: it has no entries; {mend}")
    [(reason, _)] = reasons.most_common(1)
    line, text, _ = examples[reason]
    start = "\n".join(written[:200] for written in head[:200])
    formats = (what for pattern, what in _OTHER_FORMATS if re.search(pattern, start))
    seems = next(formats, _BY_REASON.get(reason))
    found = f"only {names:,} names" if names else "no usable name"
    guess = f", so it seems to be {seems}" if seems else ""
    raise ListFault(
        f"{found}: {reasons.total():,} invalid, most often for the reason '{reason}' "
        f"(line {line}: {text[:60]!r}){guess}; {mend}"
    )
