"""IP addresses: their one spelling, their order, the blocks that pacing goes by, and a socket to reach one."""

import socket
import sys
import zlib
from collections.abc import Iterable

_MAPPED = bytes(10) + b"\xff\xff"


def pack(ip: str) -> bytes:
    """4 or 16 bytes; an IPv4 address mapped into IPv6 gives its 4. Raises OSError on anything else."""
    if ":" not in ip:
        return socket.inet_pton(socket.AF_INET, ip)
    packed = socket.inet_pton(socket.AF_INET6, ip)
    return packed[12:] if packed.startswith(_MAPPED) else packed


def _spell(packed: bytes) -> str:
    return socket.inet_ntop(socket.AF_INET if len(packed) == 4 else socket.AF_INET6, packed)


def parse_address(text: str) -> str | None:
    """The canonical spelling of an address, bracketed or not, or None if the text is no address."""
    try:
        return _spell(pack(text.strip("[]")))
    except (OSError, ValueError):
        return None


def in_order(addresses: Iterable[str]) -> tuple[str, ...]:
    """Distinct addresses, IPv4 before IPv6 and lowest first, so that the first is the home address."""
    return tuple(map(_spell, sorted(set(map(pack, addresses)), key=lambda packed: (len(packed), packed))))


def block_key(ip: str) -> bytes:
    """What the addresses of one /24, or one IPv6 /48, have in common."""
    packed = pack(ip)
    return packed[: 3 if len(packed) == 4 else 6]


def owner_key(ip: str) -> int:
    """Of n shards, number `owner_key(ip) % n` owns the address and the rest of its block."""
    return zlib.crc32(block_key(ip))


def outgoing_socket(ip: str, sources: Iterable[str]) -> socket.socket:
    """A socket to connect to `ip` with, bound to the source address of its IP version if there is one.

    The caller asks the guard first. Raises OSError.
    """
    ours = socket.socket(socket.AF_INET6 if ":" in ip else socket.AF_INET)
    try:
        for source in sources:
            if (":" in source) == (":" in ip):
                if sys.platform == "linux":
                    # A port that bind chooses serves no other connection until its TIME_WAIT is over. One that
                    # connect chooses is shared among all servers. libcurl sets this only where it binds itself.
                    ours.setsockopt(socket.IPPROTO_IP, socket.IP_BIND_ADDRESS_NO_PORT, 1)
                ours.bind((source, 0))
    except OSError:
        ours.close()
        raise
    return ours
