"""Addresses to networks and countries, from any number of address databases."""

import csv
import ipaddress
import os
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

import maxminddb
import numpy as np

from webcensus.errors import InputError
from webcensus.facts.core.observation import Location
from webcensus.facts.network import ranges
from webcensus.facts.network.places import NOWHERE, DatabaseFault, Place, is_country, number, read_place
from webcensus.facts.network.ranges import NOT_A_DATABASE
from webcensus.unpacking import UnpackFault, copy, unpack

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


def look_up(path: Path, addresses: Sequence[str]) -> list[Place]:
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
            for file in [file for file in files if not file.match(ranges.LOCATIONS)] or files:
                if is_mmdb(file):
                    yield look_up(file, addresses)
                else:
                    yield ranges.look_up(file, numbers, beside)
    except UnpackFault as fault:
        raise DatabaseFault(str(fault)) from None
    except csv.Error:
        raise DatabaseFault(NOT_A_DATABASE) from None
    except OSError as error:
        raise DatabaseFault(
            f"cannot be read ({error.strerror}): check the file and the free disk space"
        ) from None
