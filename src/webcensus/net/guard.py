"""Which names and addresses may be contacted. The HTTP client asks before it opens any socket."""

import ipaddress
from collections.abc import Iterable

from webcensus.erasures import and_parents, is_stand_in
from webcensus.names.stand_ins import Eraser
from webcensus.net.addresses import pack
from webcensus.net.options import NetworkOptions
from webcensus.outcomes import Outcome


class Ranges:
    """A set of CIDR ranges, searched with one look-up for each distinct prefix length."""

    def __init__(self, cidrs: Iterable[str]) -> None:
        self._prefixes: dict[int, dict[int, set[int]]] = {4: {}, 16: {}}
        for cidr in cidrs:
            network = ipaddress.ip_network(cidr, strict=False)
            first = pack(str(network.network_address))
            spare_bits = network.max_prefixlen - network.prefixlen
            self._prefixes[len(first)].setdefault(spare_bits, set()).add(int.from_bytes(first) >> spare_bits)

    def __contains__(self, packed: bytes) -> bool:
        number = int.from_bytes(packed)
        return any(number >> spare in prefixes for spare, prefixes in self._prefixes[len(packed)].items())


# `ipaddress.is_global` differs between Python's patch releases and accepts multicast.
_UNICAST = Ranges(["0.0.0.0/0", "2000::/3"])
_SPECIAL = Ranges(
    [
        "0.0.0.0/8",  # this network; Linux dials 0.0.0.0 as loopback
        "10.0.0.0/8",
        "100.64.0.0/10",  # carrier-grade NAT
        "127.0.0.0/8",
        "169.254.0.0/16",  # link-local, where clouds keep their metadata
        "172.16.0.0/12",
        "192.0.0.0/24",  # protocol assignments
        "192.0.2.0/24",
        "192.88.99.0/24",  # 6to4 relays
        "192.168.0.0/16",
        "198.18.0.0/15",  # benchmarking
        "198.51.100.0/24",
        "203.0.113.0/24",
        "224.0.0.0/3",  # multicast, reserved and broadcast
        "2001::/23",  # protocol assignments, with Teredo, which wraps any IPv4 address
        "2001:db8::/32",
        "2002::/16",  # 6to4, which wraps any IPv4 address
        "3fff::/20",
        # These look public, but lead to a cloud's own services, and only from the machines inside it.
        "168.63.129.16/32",  # Azure's host agent
        "161.26.0.0/16",  # IBM Cloud's infrastructure services
        "166.8.0.0/14",  # IBM Cloud's private service endpoints
        "199.36.153.4/30",  # restricted.googleapis.com
        "199.36.153.8/30",  # private.googleapis.com
        "2600:2d00:2:1000::/56",  # the same two in IPv6
        "2600:2d00:2:2000::/56",
    ]
)


class Guard:
    """Each method gives the reason not to make contact, or None."""

    def __init__(self, options: NetworkOptions) -> None:
        self._within = Ranges(options.within) if options.within else None
        self.exclude(options.excluded_names, options.excluded_ranges, options.forgotten)

    def exclude(self, names: Iterable[str], ranges: Iterable[str], forgotten: Iterable[str]) -> None:
        """From now on these are the exclusions."""
        self._names, self._ranges = frozenset(names), Ranges(ranges)
        self.eraser = Eraser(forgotten)

    def against_address(self, ip: str) -> Outcome | None:
        packed = pack(ip)
        if packed in self._ranges:
            return Outcome.EXCLUDED
        if self._within is not None:
            return None if packed in self._within else Outcome.OUT_OF_RANGE
        return None if packed in _UNICAST and packed not in _SPECIAL else Outcome.PRIVATE_ADDRESS

    def against_name(self, host: str) -> Outcome | None:
        """Excluding a name also excludes every name under it."""
        if is_stand_in(host) or self.eraser.erasures.of(host):
            return Outcome.EXCLUDED
        return Outcome.EXCLUDED if self._names and not self._names.isdisjoint(and_parents(host)) else None
