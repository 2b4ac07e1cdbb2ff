"""The delegated names of a DNS zone file (RFC 1035, section 5)."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import NamedTuple

from webcensus.names.clean import InvalidName, clean_name
from webcensus.names.entries import Entry, Invalid, ListFault, ZoneRecord, invalid

_TYPE_NAMES = """
    A A6 AAAA AFSDB ALIAS AMTRELAY APL CAA CDNSKEY CDS CERT CNAME CSYNC DHCID DLV DNAME DNSKEY DS DSYNC
    EUI48 EUI64 HINFO HIP HTTPS IPSECKEY KEY KX LOC MX NAPTR NS NSEC NSEC3 NSEC3PARAM NXT OPENPGPKEY PTR
    RESINFO RP RRSIG SIG SMIMEA SOA SPF SRV SSHFP SVCB TLSA TSIG TXT URI WALLET WKS ZONEMD
"""
_TYPES = frozenset(_TYPE_NAMES.split())
_CLASSES = frozenset({"IN", "CH", "HS", "CLASS1"})
_DIRECTIVES = ("$ORIGIN", "$TTL", "$INCLUDE", "$GENERATE")
# Owner, TTL, class, type and the first word of the data: nothing later matters here.
_WORDS = 5
_LOOK_AHEAD = 1000

# What dig and kdig print before a transfer, and when one fails.
_marks_transfer = re.compile(
    r"(?i);+ *(?:<<>> DiG .*\b[ai]xfr\b|[ai]xfr for |communications error|transfer failed|connection (?:to|timed)"
    r"|no servers could|(?:error|warning): (?:can't|failed|.*timeout))"
).match
_TRANSFER_MARK = ";"
_has_syntax = re.compile(r'[;()"\\]').search
_find_tokens = re.compile(r'"(?:[^"\\]|\\.)*+"?|;.*|[()]|(?:[^\s;()"\\]|\\.?)++').findall
# Legal in an owner, but clean_name would take them for parts of a URL and cut the name short.
_has_url_syntax = re.compile(r"[/\\?#:]").search


class _ZoneRecord(NamedTuple):
    line: int
    owner: str
    """The absolute name without its last dot or, if the type is unknown, the text of the whole line."""
    type: str | None
    origin: str | None
    target: str = ""
    """The name server of an NS record, or the key tag of a DS record."""


def is_zone(head: Sequence[str]) -> bool:
    """Say whether a file that starts with these lines is a zone, or a part of one."""
    lines = [line for line in head if line.strip() and not line.lstrip().startswith((";", "#"))]
    types = []
    has_class = False
    for line in lines:
        words = line.upper().split()
        if words[0] in _DIRECTIVES:
            return True
        kind = None if "," in words[0] else _record_type(words if line[0].isspace() else words[1:])
        has_class |= kind in ("SOA", "NS") and "IN" in words[:4]
        types.append(kind)
    # Without a class, many lines must be records, since a table may have NS in a cell. With one, few need be,
    # since a signed zone may consist mostly of the continued lines of keys.
    least_share = 0.05 if has_class else 0.5
    records = len(types) - types.count(None)
    return ("SOA" in types or "NS" in types) and records > least_share * len(types)


def read_zone(lines: Iterable[str], note: Callable[[ZoneRecord], None] | None) -> Iterator[Entry | Invalid]:
    """Yield the owner of each run of NS records, other than the apex. `note` is given those, and each DS."""
    records = _whole_transfers(_records(lines))
    # Look ahead for the SOA, which a sorted zone has after the apex's NS records. Without one, use the origin.
    first = list(islice(records, _LOOK_AHEAD))
    origin = first[0].origin if first else None
    apex = next((record.owner for record in first if record.type == "SOA"), origin)
    previous, delegation = None, None
    for line, owner, kind, _, target in chain(first, records):
        if kind == "NS" and owner != apex:
            if owner != previous:
                previous = owner
                delegation = _delegation(line, owner)
                yield delegation
            if note and target.isascii() and isinstance(delegation, Entry):
                note(ZoneRecord(delegation.name, kind, target))
        elif kind == "DS" and note and isinstance(signed := _delegation(line, owner), Entry):
            note(ZoneRecord(signed.name, kind, target))
        elif kind == "SOA":
            apex = owner
        elif kind is None:
            yield invalid(line, owner, "not a DNS record")


def _whole_transfers(records: Iterator[_ZoneRecord]) -> Iterator[_ZoneRecord]:
    """In the output of `dig axfr`, a transfer begins with its SOA and ends with it again (RFC 5936, 2.2)."""
    unfinished: dict[str, int] = {}
    running, marked = None, False
    for record in records:
        if record.type == _TRANSFER_MARK:
            running, marked = None, True  # after an error, dig may start again from the top
            continue
        if record.type == "SOA" and record.owner == running:
            running = None
            del unfinished[record.owner]
        elif record.type == "SOA":
            running = record.owner
            unfinished[running] = record.line
        yield record
    if marked and unfinished:
        zone, line = unfinished.popitem()
        raise ListFault(
            f"the transfer of {zone or '.'} from line {line} broke off, since it does not end with its SOA record; "
            "repeat it, or delete the lines that start with ; to read the part that came"
        )


def _delegation(line: int, owner: str) -> Entry | Invalid:
    if _has_url_syntax(owner):
        return invalid(line, owner, "forbidden character")
    try:
        return Entry(clean_name(owner), ())
    except InvalidName as error:
        return invalid(line, owner, error.reason)


def _records(lines: Iterable[str]) -> Iterator[_ZoneRecord]:
    """Yield the NS, DS and SOA records, and the lines that are no record."""
    origin: str | None = None
    owner: str | None = None
    owner_origin: str | None = None
    for line, indented, words in _statements(lines):
        if words[0] == _TRANSFER_MARK:
            yield _ZoneRecord(line, "", _TRANSFER_MARK, origin)
            continue
        if words[0][0] == "$":
            origin = _obey(line, words, origin)
            continue
        kind = _record_type(words if indented else words[1:])
        if not indented:
            # A record that omits its owner has the previous record's, even after a new $ORIGIN.
            owner, owner_origin = words[0], origin
        if kind is None:
            yield _ZoneRecord(line, " ".join(words), None, origin)
        elif kind in ("NS", "DS", "SOA"):
            name = _absolute(line, owner, owner_origin) if owner else _absolute(line, "@", origin)
            target = _key_tag(words) if kind == "DS" else _absolute(line, words[-1], origin or "")
            yield _ZoneRecord(line, name, kind, origin, target)


def _key_tag(words: list[str]) -> str:
    """It is empty where the record is written by its number."""
    after = (
        tag for word, tag in pairwise(words) if word.upper() == "DS" and tag.isascii() and tag.isdecimal()
    )
    return next(after, "")


def _obey(line: int, words: list[str], origin: str | None) -> str | None:
    """Return the origin that holds after a directive."""
    directive = words[0].upper()
    if directive == "$TTL":
        return origin
    if directive != "$ORIGIN":
        raise ListFault(
            f"line {line} has the directive {words[0][:40]!r}, which is not followed; "
            "expand the zone into one plain file, for instance with named-compilezone"
        )
    if len(words) < 2:
        raise ListFault(f"line {line} has $ORIGIN with no name; write it as '$ORIGIN example.'")
    return _absolute(line, words[1], "" if origin is None and words[1] != "@" else origin)


def _absolute(line: int, name: str, origin: str | None) -> str:
    if name[-1] == ".":
        return name[:-1].lower()
    if origin is None:
        raise ListFault(
            f"line {line} has the relative name {name[:80]!r} and the zone has no origin; "
            "add a first line such as '$ORIGIN example.' ('$ORIGIN .' if the names are whole)"
        )
    if name == "@":
        return origin
    return f"{name.lower()}.{origin}" if origin else name.lower()


def _record_type(words: list[str]) -> str | None:
    """Find the type after the optional TTL and class, which come in either order. Data must follow."""
    for word in words[:-1][:3]:
        if word[0].isdigit():
            continue
        word = word.upper()
        if word in _TYPES:
            return word
        if word not in _CLASSES:
            # RFC 3597 lets any type be written by its number.
            numbered = word.startswith("TYPE") and word[4:].isdigit()
            return {"TYPE2": "NS", "TYPE6": "SOA", "TYPE43": "DS"}.get(word, word) if numbered else None
    return None


def _statements(lines: Iterable[str]) -> Iterator[tuple[int, bool, list[str]]]:
    """Yield each record or directive: its first line's number, whether that is indented, its first words."""
    numbered = enumerate(lines, 1)
    for number, line in numbered:
        if line.startswith("#"):
            continue
        if line.startswith(";") and _marks_transfer(line):
            yield number, False, [_TRANSFER_MARK]
        words = _tokenize(number, line, numbered) if _has_syntax(line) else line.split(None, _WORDS)
        if words:
            yield number, line[0].isspace(), words


def _tokenize(number: int, line: str, more: Iterator[tuple[int, str]]) -> list[str]:
    """Return a statement's first words, reading on while a parenthesis is open."""
    words: list[str] = []
    depth = 0
    for _, text in chain([(number, line)], more):
        for token in _find_tokens(text):
            if token == "(":
                depth += 1
            elif token == ")":
                depth -= 1
            elif token[0] != ";" and len(words) < _WORDS:
                words.append(token)
        if depth <= 0:
            return words
    raise ListFault(
        f"the parenthesis of line {number} is never closed; mend it, or copy the whole file again"
    )
