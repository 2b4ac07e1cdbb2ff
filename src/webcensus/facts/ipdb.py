"""Addresses to networks and countries, from any number of address databases."""

import csv
import ipaddress
import os
import re
import socket
import tempfile
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, TextIO

import maxminddb
import numpy as np

from webcensus.errors import InputError
from webcensus.facts.core.observation import Location
from webcensus.unpacking import UnpackFault, copy, unpack

# What an address database says of an address, and the many ways in which publishers write it.

_IPV4 = 0xFFFF << 32  # IPv4 is numbered as IPv6 maps it, so that one order holds both
_NO_VALUE = frozenset({"", "-", "none", "null", "unknown", "n/a", "zz", "--"})
# CAIDA joins several origins with `_`, and the members of an AS set with `,`.
_ORIGINS = re.compile(r"(?:AS ?)?(\d{1,10}(?:[_,]\d{1,10})*)(?:\.0)?(?: +(\D.*))?", re.IGNORECASE | re.ASCII)


class DatabaseFault(Exception):
    """What is wrong with a database, and the mend. The caller adds the file's name."""


class Place(NamedTuple):
    asn: int | None = None
    name: str | None = None
    country: str | None = None
    other_origins: tuple[int, ...] = ()
    """Further systems that announce the address."""


NOWHERE = Place()


def has_value(text: str) -> bool:
    return text.lower() not in _NO_VALUE


def is_country(text: str) -> bool:
    return len(text) == 2 and text.isascii() and text.isalpha()


def is_origin(text: str) -> bool:
    return _ORIGINS.fullmatch(text) is not None


def read_place(origins: str, name: str, country: str) -> Place:
    """Raises ValueError, naming the value that is wrong."""
    origins, name, country = origins.strip(), " ".join(name.split()), country.strip()
    if has_value(country) and not is_country(country):
        raise ValueError(f"{country[:60]!r} is not a two-letter country code")
    code = country.upper() if has_value(country) else None
    if not has_value(origins):
        return Place(country=code)
    if not (match := _ORIGINS.fullmatch(origins)):
        raise ValueError(f"{origins[:60]!r} is not an AS number")
    asn, *others = map(int, match[1].replace(",", "_").split("_"))
    if asn >= 2**32:
        raise ValueError(f"{origins[:60]!r} is not an AS number")
    if not asn:  # "not routed"
        return Place(country=code)
    return Place(asn, name if has_value(name) else match[2], code, tuple(others))


def number(ip: str) -> int:
    """An address's position among all addresses. Raises OSError or ValueError on anything else."""
    if ":" in ip:
        return int.from_bytes(socket.inet_pton(socket.AF_INET6, ip))
    return _IPV4 | int.from_bytes(socket.inet_pton(socket.AF_INET, ip))


def span_between(first: str, last: str) -> tuple[int, int]:
    """The first and last `number` of a range whose ends are addresses or integers."""
    if first.isdigit():
        low, high = int(first), int(last)
        if high < 1 << 32:
            low, high = _IPV4 | low, _IPV4 | high
    else:
        low, high = number(first), number(last)
    if low > high:
        raise ValueError
    return low, high


def span_of_prefix(address: str, length: str) -> tuple[int, int]:
    if not length.isdigit():
        raise ValueError
    host_part = (1 << ((128 if ":" in address else 32) - int(length))) - 1
    low = number(address) & ~host_part
    return low, low | host_part


# Look-ups in a text table of address ranges. Its header, or else its values, tell which column holds what.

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


def _look_up_ranges(path: Path, numbers: Sequence[int], beside: Path) -> list[Place]:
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


# Look-ups in a .mmdb file, and in several databases at once.

MAX_UNPACKED = 4 << 30
_MARKER = b"\xab\xcd\xefMaxMind.com"
_METADATA_BYTES = 128 * 1024  # the format puts the marker within so many of the end
_SAMPLE_RECORDS = 1000

# Where each publisher puts a value, the best first.
_ASN = ("autonomous_system_number", "asn", "traits.autonomous_system_number", "asn.asn", "as_number")
_NAME = (
    *("autonomous_system_organization", "as_name", "traits.autonomous_system_organization"),
    *("asn.name", "as_organization", "name"),
)
_COUNTRY = ("country.iso_code", "country_code", "country", "registered_country.iso_code")


def is_mmdb(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _METADATA_BYTES))
        return _MARKER in file.read()


def _look_up_mmdb(path: Path, addresses: Sequence[str]) -> list[Place]:
    """By a .mmdb file, as MaxMind, IPinfo and DB-IP have. In sorted order, a prefix's addresses cost one look-up."""
    try:
        with maxminddb.open_database(path) as reader:
            if all(_place(record) == NOWHERE for _, record in islice(reader, _SAMPLE_RECORDS)):
                raise DatabaseFault("holds no AS numbers or countries: give an ASN, country or city database")
            has_ipv6 = reader.metadata().ip_version == 6
            places: list[Place] = []
            distinct: dict[Place, Place] = {}
            place, shift, prefix = NOWHERE, 0, -1
            for ip in addresses:
                if ":" in ip and not has_ipv6:
                    place, prefix = NOWHERE, -1
                elif (position := number(ip)) >> shift != prefix:
                    record, length = reader.get_with_prefix_len(ip)
                    place = _place(record)
                    place = distinct.setdefault(place, place)
                    shift = (128 if ":" in ip else 32) - length
                    prefix = position >> shift if record else -1
                places.append(place)
            return places
    except (maxminddb.InvalidDatabaseError, ValueError, TypeError):
        raise DatabaseFault("is a damaged .mmdb file: download it again") from None


def _place(record: Any) -> Place:
    if not isinstance(record, dict):
        return NOWHERE
    asn = next(_values(record, _ASN), "")
    name = next(_values(record, _NAME), "")
    country = next(filter(is_country, _values(record, _COUNTRY)), "")
    return read_place(asn, name, country)


def _values(record: dict[str, Any], keys: Sequence[str]) -> Iterator[str]:
    for key in keys:
        outer, _, inner = key.partition(".")
        value = record.get(outer)
        if inner:
            value = value.get(inner) if isinstance(value, dict) else None
        if value and isinstance(value, str | int):
            yield str(value)


def database_files(path: Path, scratch: Path, limit: int) -> list[Path]:
    """The plain files that `path` is or holds. Those that had to be unpacked are written into `scratch`."""
    paths = []
    with path.open("rb") as packed, unpack(packed, _databases, tars=True, limit=limit) as files:
        for file in files:
            if not file.layers:
                return [path]
            paths.append(scratch / (PurePosixPath(file.name).name or "plain"))
            with paths[-1].open("xb") as target:
                limit -= copy(file.stream, target, limit)
    return sorted(paths)


def _databases(names: list[str]) -> list[str]:
    if chosen := [name for name in names if name.lower().endswith((".mmdb", ".csv", ".tsv", ".pfx2as"))]:
        return chosen
    raise DatabaseFault("holds no .mmdb, .csv, .tsv or .pfx2as file: unpack it, or save it as CSV")


def check(path: Path, max_unpacked: int = MAX_UNPACKED) -> None:
    """Read a database through. Raises DatabaseFault."""
    list(_answers(path, [], [], max_unpacked))


def find_places(addresses: Iterable[str], paths: Sequence[Path]) -> dict[str, Place]:
    """What the databases say of each address. The first that knows a value gives it."""
    unordered = list(addresses)
    # Sorted as bytes in NumPy: a million 128-bit integers are slow to sort in Python.
    packed = np.array([number(ip).to_bytes(16) for ip in unordered], "S16")
    order = packed.argsort()
    ordered = np.array(unordered, object)[order].tolist()
    numbers = list(map(int.from_bytes, packed[order].view("V16").tolist()))
    places: list[Place] = []
    merge = cache(_merge)
    for path in paths:
        try:
            for answers in _answers(path, ordered, numbers, MAX_UNPACKED):
                places = list(map(merge, places, answers)) if places else answers
        except DatabaseFault as fault:
            raise InputError(f"{path} {fault}") from None
    return dict(zip(ordered, places or [NOWHERE] * len(ordered), strict=True))


def find_locations(addresses: Iterable[str], paths: Sequence[Path]) -> dict[str, Location]:
    places = find_places(addresses, paths)
    named = name_networks(Counter(places.values()))
    return {
        ip: named[place] if named else Location(None, block_of(ip), place.country)
        for ip, place in places.items()
    }


def name_networks(counts: Counter[Place]) -> dict[Place, Location]:
    """Each place's location. Empty where no network is known at all: addresses then go by `block_of`."""
    if not any(place.asn for place in counts):
        return {}
    # A system has one key, even where its ranges spell its name in several ways, or lack it.
    rarest_first = sorted(counts, key=lambda place: (counts[place], place.name or ""))
    names = {place.asn: place.name for place in rarest_first if place.name}
    locations = {}
    for place in counts:
        network = f"AS{place.asn} {names.get(place.asn, '')}".strip() if place.asn else None
        locations[place] = Location(place.asn, network, place.country)
    return locations


def block_of(ip: str) -> str:
    if ":" in ip:
        return str(ipaddress.IPv6Network((ip, 48), strict=False))
    return ip.rpartition(".")[0] + ".0/24"


def _merge(first: Place, second: Place) -> Place:
    system = first if first.asn else second
    name = system.name or (second.name if second.asn == system.asn else None)
    return system._replace(name=name, country=first.country or second.country)


def _answers(
    path: Path, addresses: Sequence[str], numbers: Sequence[int], max_unpacked: int
) -> Iterator[list[Place]]:
    """The addresses' places according to each database in a file."""
    try:
        with tempfile.TemporaryDirectory(prefix="webcensus-") as scratch:
            files = database_files(path, Path(scratch), max_unpacked)
            beside = Path(scratch) if len(files) > 1 else path.parent
            # MaxMind's locations are read with the table that refers to them.
            for file in [file for file in files if not file.match(LOCATIONS)] or files:
                if is_mmdb(file):
                    yield _look_up_mmdb(file, addresses)
                else:
                    yield _look_up_ranges(file, numbers, beside)
    except UnpackFault as fault:
        raise DatabaseFault(str(fault)) from None
    except csv.Error:
        raise DatabaseFault(NOT_A_DATABASE) from None
    except OSError as error:
        raise DatabaseFault(
            f"cannot be read ({error.strerror}): check the file and the free disk space"
        ) from None
