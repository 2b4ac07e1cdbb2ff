"""Addresses to networks and countries, from any number of address databases."""

import csv
import ipaddress
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from webcensus.errors import InputError
from webcensus.facts.core.observation import Location
from webcensus.facts.network import mmdb
from webcensus.facts.network.packing import MAX_UNPACKED, database_files
from webcensus.facts.network.places import NOWHERE, DatabaseFault, Place, number
from webcensus.facts.network.ranges import table
from webcensus.facts.network.ranges.layout import NOT_A_DATABASE
from webcensus.unpacking import UnpackFault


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
    return {
        place: Location(
            place.asn,
            f"AS{place.asn} {names.get(place.asn, '')}".strip() if place.asn else None,
            place.country,
        )
        for place in counts
    }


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
            for file in [file for file in files if not file.match(table.LOCATIONS)] or files:
                if mmdb.is_mmdb(file):
                    yield mmdb.look_up(file, addresses)
                else:
                    yield table.look_up(file, numbers, beside)
    except UnpackFault as fault:
        raise DatabaseFault(str(fault)) from None
    except csv.Error:
        raise DatabaseFault(NOT_A_DATABASE) from None
    except OSError as error:
        raise DatabaseFault(
            f"cannot be read ({error.strerror}): check the file and the free disk space"
        ) from None
