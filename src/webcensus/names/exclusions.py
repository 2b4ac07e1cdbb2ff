"""--exclude files, as people write and save them. Each entry is somebody's opt-out, so an unclear line is a fault.

A plain line has entries, and may go on with columns of remarks. Under a header, the titles say which columns count.
"""

import ipaddress
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from webcensus.names.clean import clean_name, clean_suffix, public_suffix
from webcensus.names.entries import ListFault, is_name_like, is_tld
from webcensus.names.layout import Separator, split_rows, title_strength
from webcensus.names.source import read_lines
from webcensus.www import without_www

_Network = ipaddress.IPv4Network | ipaddress.IPv6Network

_V4 = r"\d{1,3}(?:\.\d{1,3}){3}"
# What belongs together though spaces part it: an address and its mask, and the two ends of a range.
_MASK = re.compile(rf"""({_V4})[\s,;"'/]+(?:(?:net)?mask\s+)?((?:255|0)(?:\.\d{{1,3}}){{3}})(?![\d./])""")
_PREFIX = re.compile(r"(?<=[\d:])\s+/\s*(?=\d)")
_DASH = re.compile(rf"({_V4}|:[\da-fA-F]{{0,4}})\s*[-\u2013\u2014]\s*(?={_V4}|[\da-fA-F]{{1,4}}:|\d{{1,3}}$)")
_BETWEEN_CELLS = re.compile(r"[,;\t|]")
_WORD = re.compile(r"""[^\s,;"'<>\ufeff]+""")
_URL = re.compile(r"(?:[a-zA-Z][\w+-]*:)?//(?:[^/?]*@)?([^/?]*).*|([^/]*\.[^\W\d][^/]*)/.*")
_ADDRESS = re.compile(
    r"\[(?P<bracketed>[\da-fA-F:.]+)\](?::\d+|(?P<prefix>/\d+))?"
    rf"|(?P<with_port>{_V4}):\d+|\d[\d./*-]*|[\da-fA-F]*:[\da-fA-F]*:.*"
)
_WILDCARD = re.compile(r"((?:\d+\.){1,3})\*(?:\.\*)*")
_HAS_ADDRESS = re.compile(r"\d\.\d+\.\d+\.[\d*]|\d\.\*|::|(?:[\da-fA-F]+:){4}")
_ADDRESS_TITLE = re.compile(
    r"(?i)(?:ip(?:v[46])?s?|cidrs?|ranges?|subnets?|(?:net)?mask|prefix)(?:[ _-]?(?:address|range)e?s?)?"
)
_SEPARATOR_LINE = re.compile(r"sep=.")  # which Excel writes


@dataclass
class Exclusions:
    names: set[str] = field(default_factory=set)
    """Each stands for all under it too."""
    ranges: set[str] = field(default_factory=set)
    faults: list[str] = field(default_factory=list)
    """One for each file or line that could not be read. All others are read all the same."""


class _Header(NamedTuple):
    titles: list[str]
    separator: Separator
    counting: list[int]
    """The columns that have the entries."""


class _Unclear(Exception):
    pass


def read_exclusions(paths: Iterable[str]) -> Exclusions:
    found = Exclusions()
    for path in paths:
        try:
            _read(list(read_lines(path)), f"--exclude {path}", found)
        except ListFault as fault:
            found.faults.append(f"--exclude {path}: {fault}")
    return found


def _read(lines: Sequence[str], file: str, found: Exclusions) -> None:
    start, header = _find_header(lines)
    if header:
        rows = split_rows(lines[start:], header.separator)
    else:
        rows = ((number, [line]) for number, line in enumerate(lines, 1))
    for number, cells in rows:
        try:
            for entry in _of_row(cells, header) if header else _of_line(cells[0]):
                (found.names if isinstance(entry, str) else found.ranges).add(str(entry))
        except _Unclear as fault:
            found.faults.append(f"{file}, line {start + number}: {fault}")


def _find_header(lines: Sequence[str]) -> tuple[int, _Header | None]:
    """The last one before any entry, and its line's number. What stands above it is a title."""
    best: tuple[int, _Header | None] = 0, None
    for number, line in enumerate(map(_without_comment, lines), 1):
        if any(map(_seems_entry, _WORD.findall(line))):
            break
        separator = max(
            (Separator.COMMA, Separator.SEMICOLON, Separator.TAB), key=lambda one: line.count(one.value)
        )
        titles = [title.strip(" \"'") for title in line.split(separator.value)]
        strengths = [2 if _ADDRESS_TITLE.fullmatch(title) else title_strength(title) for title in titles]
        if strongest := max(strengths):
            counting = [at for at, strength in enumerate(strengths) if strength == strongest]
            best = number, _Header(titles, separator, counting)
        elif is_tld(line.strip().lower()):  # no title: it may be meant as a suffix
            break
    return best


def _of_row(cells: list[str], header: _Header) -> Iterator[str | _Network]:
    if [cell.strip() for cell in cells] == header.titles:  # files that were joined end to end repeat it
        return
    counting = [_without_comment(cell) for at, cell in enumerate(cells) if at in header.counting]
    others = [cell.strip() for at, cell in enumerate(cells) if at not in header.counting and cell.strip()]
    words = _words(" ".join(counting))
    yield from _entries(words)
    for cell in others:
        if not words or all(map(_seems_entry, _words(cell) or [""])):
            raise _Unclear(
                f"{cell[:80]!r} is not in the column {header.titles[header.counting[0]]!r}: move it there, or delete it"
            )


def _of_line(line: str) -> Iterator[str | _Network]:
    if _SEPARATOR_LINE.fullmatch(line.strip()):
        return
    cells = filter(None, map(_words, _BETWEEN_CELLS.split(_MASK.sub(r"\1/\2", _without_comment(line)))))
    for place, words in enumerate(cells):
        if not (place and _is_remark(words)):
            yield from _entries(words)


def _without_comment(line: str) -> str:
    return line.partition("#")[0]


def _words(cell: str) -> list[str]:
    return _WORD.findall(_DASH.sub(r"\1-", _PREFIX.sub("/", _MASK.sub(r"\1/\2", cell.strip()))))


def _seems_entry(word: str) -> bool:
    return (
        is_name_like(word) or word.startswith((".", "*.")) or "://" in word or bool(_HAS_ADDRESS.search(word))
    )


def _is_remark(words: list[str]) -> bool:
    """A date, an e-mail address, a country's code or a note. Not `mil`, `24` or `shop.exampel`, which may count."""
    if len(words) == 1 and (is_tld(words[0]) or re.fullmatch(r"/?\d{1,3}|[^@]*\.[^\W\d][^@]+", words[0])):
        return False
    return not any(map(_seems_entry, words))


def _entries(words: Iterable[str]) -> Iterator[str | _Network]:
    for word in words:
        try:
            url = _URL.fullmatch(word)
            host = (url[1] or url[2] or "") if url else word
            if address := _ADDRESS.fullmatch(host):
                yield from _networks(address)
            else:
                yield _site_of(host) if url else _name_or_suffix(host)
        except (ValueError, TypeError):  # the latter for a range from one IP version to the other
            raise _Unclear(f"{word[:80]!r} {_what_is_wrong(word)}") from None


def _networks(address: re.Match[str]) -> Iterable[_Network]:
    text = address["with_port"] or address[0]
    if address["bracketed"]:
        text = address["bracketed"] + (address["prefix"] or "")
    if wildcard := _WILDCARD.fullmatch(text):
        octets = wildcard[1].count(".")
        text = f"{wildcard[1]}{'.'.join('0' * (4 - octets))}/{8 * octets}"
    first, dash, last = text.partition("-")
    if not dash:
        return [ipaddress.ip_network(text, strict=False)]
    if last.isdecimal():  # as in 192.0.2.10-20
        last = f"{first.rpartition('.')[0]}.{last}"
    return ipaddress.summarize_address_range(ipaddress.ip_address(first), ipaddress.ip_address(last))


def _site_of(host: str) -> str:
    """Whoever gives a URL means the site, with and without `www.`. But `www.gov.uk` does not speak for `gov.uk`."""
    name = clean_name(host.removeprefix("*."))
    bare = without_www(name)
    return name if public_suffix(f"x.{bare}") == bare else bare


def _name_or_suffix(word: str) -> str:
    """A top-level domain needs its dot, since `host`, `email` and `NL` are some too."""
    return clean_suffix(word) if word.startswith((".", "*.")) else clean_name(word)


def _what_is_wrong(word: str) -> str:
    if "@" in word:
        return "is an e-mail address: give the name of the site that opted out"
    if is_tld(label := word.lower().rstrip(".")):
        return f"is a bare word: write .{label} for that whole top-level domain, or put # before a remark"
    return "is no name, suffix (such as .mil), address or range; put # before a remark"
