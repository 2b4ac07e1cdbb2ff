"""Look-ups in a MaxMind DB file, the format of MaxMind, IPinfo and DB-IP."""

import os
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import maxminddb

from webcensus.facts.network.places import NOWHERE, DatabaseFault, Place, is_country, number, read_place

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
_PATHS = [[key.partition(".")[::2] for key in keys] for keys in (_ASN, _NAME, _COUNTRY)]


def is_mmdb(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _METADATA_BYTES))
        return _MARKER in file.read()


def look_up(path: Path, addresses: Sequence[str]) -> list[Place]:
    """The place of each address. In sorted order, those of one prefix cost one look-up."""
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
    asns, names, countries = (_values(record, paths) for paths in _PATHS)
    return read_place(asns[0], names[0], next(filter(is_country, countries), ""))


def _values(record: dict[str, Any], paths: Sequence[tuple[str, str]]) -> list[str]:
    """The values that the record has, then an empty one."""
    values = []
    for outer, inner in paths:
        if outer in record:
            value = record[outer]
            if inner:
                value = value.get(inner) if isinstance(value, dict) else None
            if value and isinstance(value, str | int):
                values.append(str(value))
    return [*values, ""]
