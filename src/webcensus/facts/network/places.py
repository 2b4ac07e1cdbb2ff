"""What an address database says of an address, and the many ways in which publishers write it."""

import re
import socket
from typing import NamedTuple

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
