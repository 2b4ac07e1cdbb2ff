"""Look-ups in a text table of address ranges. Its header, or else its values, tell which column holds what."""

import csv
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple, TextIO

from webcensus.facts.network.places import (
    NOWHERE,
    DatabaseFault,
    Place,
    has_value,
    is_country,
    is_origin,
    read_place,
    span_between,
    span_of_prefix,
)

LOCATIONS = "*-Locations-*.csv"
MAX_LINE = 8192
NOT_A_DATABASE = (
    "is no address database: give a .mmdb file, or a UTF-8 table of ranges with AS numbers or countries"
)

_SAMPLE_LINES = 200
_MEND = "mend that line, or download the file again"
_DELIMITERS = ("\t", ",", ";", "|", " ")
_CONTINENTS = frozenset({"AF", "AN", "AS", "EU", "NA", "OC", "SA", "ZZ"})

# Titles without case or punctuation, the best first.
_ASN_TITLES = ("asn", "autonomoussystemnumber", "asnumber", "asnum", "originas", "origin", "as")
_NAME_TITLES = (
    *("asname", "autonomoussystemorganization", "asorganization", "asorg", "asdescription", "asnname"),
    *("organization", "organisation", "org", "name", "description", "isp", "as"),
)
_COUNTRY_TITLES = ("countrycode", "countryisocode", "isocode", "cc", "country")
_GEONAME_TITLES = ("geonameid", "registeredcountrygeonameid")


class Notation(NamedTuple):
    """A way to write a range in `width` cells, from cell number `at` on."""

    width: int
    span: Callable[[Sequence[str], int], tuple[int, int]]


def _cidr(cells: Sequence[str], at: int) -> tuple[int, int]:
    """A single address may stand without its length."""
    address, slash, length = cells[at].strip().partition("/")
    if not slash:
        length = "128" if ":" in address else "32"
    return span_of_prefix(address, length)


PFX2AS = Notation(2, lambda cells, at: span_of_prefix(cells[at].strip(), cells[at + 1].strip()))
_CIDR = Notation(1, _cidr)
_NOTATIONS = (
    Notation(2, lambda cells, at: span_between(cells[at].strip(), cells[at + 1].strip())),
    PFX2AS,
    _CIDR,
)
BAD_RANGE = (ValueError, OSError, IndexError, csv.Error)


@dataclass(frozen=True, slots=True)
class RangeLayout:
    delimiter: str
    first_row: int
    """How many lines stand above the first range."""
    notation: Notation
    at: int
    header: list[str]
    asn: int | None
    name: int | None
    country: int | None
    geonames: tuple[int, ...] = ()
    """MaxMind's CSV gives a country as a key into a second file."""


class _FoundRange(NamedTuple):
    row: int
    delimiter: str
    notation: Notation
    at: int


def split(line: str, delimiter: str) -> list[str]:
    # iptoasn quotes nothing, so a quote that is not CSV's is part of a name, and swallows no further row.
    if '"' in line:
        with suppress(csv.Error):
            return next(csv.reader([line.rstrip()], delimiter=delimiter, skipinitialspace=True, strict=True))
        if delimiter != "\t":
            return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return line.split() if delimiter == " " else line.rstrip("\n").split(delimiter)


def find_layout(lines: Sequence[str]) -> RangeLayout:
    """The layout of the table that begins with `lines`."""
    found = [
        _FoundRange(row, delimiter, *where)
        for row, line in enumerate(lines)
        for delimiter in _DELIMITERS
        if not line.startswith("#") and (where := _find_range(line, delimiter))
    ]
    if not found:
        raise DatabaseFault(NOT_A_DATABASE)
    # A lone address may be half of a spoilt range, so the first row that has more says how ranges are written.
    for row, delimiter, notation, at in found:
        if notation != _CIDR or "/" in split(lines[row], delimiter)[at]:
            break
    else:
        _, delimiter, notation, at = found[0]
    first_row = next(other.row for other in found if other.delimiter == delimiter and other.at == at)
    return _layout(lines, first_row, delimiter, notation, at)


def _find_range(line: str, delimiter: str) -> tuple[Notation, int] | None:
    with suppress(csv.Error):
        cells = split(line, delimiter)
        # Two integers may be anything, such as a row number and an AS number, so they are tried last.
        for at in sorted(range(len(cells)), key=lambda at: cells[at].strip().isdigit()):
            for notation in _NOTATIONS:
                with suppress(*BAD_RANGE):
                    notation.span(cells, at)
                    return notation, at
    return None


def _layout(lines: Sequence[str], first_row: int, delimiter: str, notation: Notation, at: int) -> RangeLayout:
    above = [split(line, delimiter) for line in lines[:first_row] if line.strip(delimiter + ' "\n')]
    header = above[-1] if above else []
    rows = [split(line, delimiter) for line in lines[first_row:] if _find_range(line, delimiter)]
    columns = {
        place: [cell for row in rows if place < len(row) and has_value(cell := row[place].strip())]
        for place in range(max(map(len, rows)))
        if not at <= place < at + notation.width
    }
    titles = {re.sub("[^a-z]", "", title.lower()): place for place, title in enumerate(header)}

    def titled(wanted: Sequence[str]) -> list[int]:
        return [titles[title] for title in wanted if titles.get(title) in columns]

    asns = titled(_ASN_TITLES)
    names = [place for place in titled(_NAME_TITLES) if place not in asns[:1]]
    countries = [place for place in titled(_COUNTRY_TITLES) if _mostly(is_country, columns[place] or ["ZZ"])]
    geonames = () if countries else tuple(titled(_GEONAME_TITLES))
    if not (asns or countries or geonames):
        asns, names, countries = _by_values(columns)
    elif not asns and any(title.startswith("as") for title in titles):
        asns, _, _ = _by_values(columns)
    elif not (countries or geonames):
        _, _, countries = _by_values(columns)
    if not (asns or countries or geonames):
        raise DatabaseFault(
            "has ranges, but no AS numbers or two-letter country codes: title those columns asn and country"
        )
    asn = asns[0] if asns else None
    name = names[0] if names else None
    country = countries[0] if countries else None
    return RangeLayout(delimiter, first_row, notation, at, header, asn, name, country, geonames)


def _mostly(fits: Callable[[str], bool], values: Sequence[str]) -> bool:
    """A bad cell must be reported with its line, and not make its column pass for something else."""
    return 2 * sum(map(fits, values)) > len(values)


def _is_numeric(text: str) -> bool:
    """Also as a spreadsheet spoils a number, so that such a column is refused and not passed over."""
    return is_origin(text) or re.fullmatch(r"\d[\d\s.,'eE+]*", text) is not None


def _by_values(columns: dict[int, list[str]]) -> tuple[list[int], list[int], list[int]]:
    """The columns that may be the AS number, its name and the country."""
    countries = [place for place, values in columns.items() if _mostly(is_country, values)]
    if len(countries) > 1 and _CONTINENTS.issuperset(columns[countries[0]]):
        del countries[0]  # DB-IP's city table
    # Numbers after a country are postcodes, and two side by side are the range again, as integers.
    numeric = [
        place
        for place, values in columns.items()
        if (_mostly(is_origin, values) and not (countries and place > countries[0] + 1))
        or (_mostly(_is_numeric, values) and not (countries and place > countries[0]))
    ]
    asns = [place for place in numeric if place - 1 not in numeric and place + 1 not in numeric]
    names = [place for place in columns if asns and place > asns[0] and place not in countries]
    return asns, names, countries


def look_up(path: Path, numbers: Sequence[int], beside: Path) -> list[Place]:
    """The place of each of the sorted `numbers`. `beside` is where MaxMind's file of locations would be.

    The table streams past the addresses, so it needs no order, and only the ranges that hold one are kept.
    """
    hits = []
    for first, last, place in _ranges(path, beside):
        start = bisect_left(numbers, first)
        if start < len(numbers) and numbers[start] <= last:
            hits.append((last - first, start, bisect_right(numbers, last, start), place))
    places = [NOWHERE] * len(numbers)
    # The narrowest range is painted last, and of equal ones the earliest.
    hits.sort(key=itemgetter(0))
    for _, start, end, place in reversed(hits):
        places[start:end] = [place] * (end - start)
    return places


def _open(path: Path) -> TextIO:
    return path.open(encoding="utf-8-sig", errors="replace")


def _lines(file: TextIO) -> Iterator[str]:
    for count, line in enumerate(iter(partial(file.readline, MAX_LINE + 2), ""), 1):
        if len(line) > MAX_LINE + 1:
            raise DatabaseFault(f"{NOT_A_DATABASE} (line {count} is longer than {MAX_LINE:,} characters)")
        yield line


def _ranges(path: Path, beside: Path) -> Iterator[tuple[int, int, Place]]:
    with _open(path) as file:
        lines = _lines(file)
        head = list(islice(lines, _SAMPLE_LINES))
        layout = find_layout(head)
        place_of = _place_reader(layout, beside)
        delimiter, span, at = layout.delimiter, layout.notation.span, layout.at
        for count, line in enumerate(chain(head[layout.first_row :], lines), layout.first_row + 1):
            cells = []
            try:
                cells = split(line, delimiter)
                first, last = span(cells, at)
            except BAD_RANGE:
                # An IPv4 and an IPv6 file that were joined have the header twice.
                if line.startswith("#") or not line.strip(delimiter + ' "\n\x1a') or cells == layout.header:
                    continue
                raise DatabaseFault(
                    f"line {count} has no address range ({line.strip()[:80]!r}): {_MEND}"
                ) from None
            try:
                yield first, last, place_of(cells)
            except ValueError as error:
                raise DatabaseFault(f"line {count}: {error}: {_MEND}") from None


def _place_reader(layout: RangeLayout, beside: Path) -> Callable[[list[str]], Place]:
    columns = [layout.asn, layout.name, layout.country, *layout.geonames]
    # Cells that a row lacks, and columns that the table lacks, are read from the padding.
    padding = [""] * (2 + max(place or 0 for place in columns))
    pick = itemgetter(*(-1 if place is None else place for place in columns))
    countries = _countries(beside) if layout.geonames else {}

    @cache
    def place(asn: str, name: str, country: str, *geonames: str) -> Place:
        if layout.notation != PFX2AS and re.fullmatch(r"\d{1,3}(,\d{3})+", asn.strip()):
            raise ValueError(f"{asn!r} may be one AS number or several")
        return read_place(asn, name, next(filter(None, map(countries.get, geonames)), country))

    return lambda cells: place(*pick(cells + padding))


def _countries(folder: Path) -> dict[str, str]:
    countries = {}
    # Each language's file has the same codes.
    for path in sorted(folder.glob("*-Locations-en.csv")):
        with _open(path) as file:
            for row in csv.DictReader(file):
                if row.get("country_iso_code") and row.get("geoname_id"):
                    countries[row["geoname_id"]] = row["country_iso_code"]
    if not countries:
        raise DatabaseFault(
            "gives countries as geoname ids: put MaxMind's -Locations-en.csv beside it, or give the whole zip"
        )
    return countries
