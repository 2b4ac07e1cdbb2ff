"""The settings of every command that uses the network."""

import ipaddress
import socket
import ssl
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Self

from webcensus.errors import InputError
from webcensus.net.addresses import pack, parse_address
from webcensus.version import __version__

ROBOTS_NAME = "webcensus"
LEAST_PATIENCE = 30.0  # seconds


class Scheme(StrEnum):
    AUTO = "auto"
    HTTP = "http"
    HTTPS = "https"


class RobotsMode(StrEnum):
    ALWAYS = "always"
    CRAWL = "crawl"


@dataclass(frozen=True, slots=True)
class NetworkOptions:
    """The values are checked once, and are all plain so that they can go to any worker and into a manifest."""

    resolver: tuple[str, ...] = ()
    within: tuple[str, ...] = ()
    excluded_names: tuple[str, ...] = ()
    excluded_ranges: tuple[str, ...] = ()
    forgotten: tuple[str, ...] = ()  # the entries of `Erasures`, which a manifest has apart
    contact: str | None = None
    per_ip_rate: float = 2.0
    agreed_rate: tuple[str, ...] = ()  # each CIDR=RATE
    source_address: tuple[str, ...] = ()
    robots: RobotsMode = RobotsMode.ALWAYS
    scheme: Scheme = Scheme.AUTO
    http_port: int = 80
    https_port: int = 443
    ca_file: str | None = None
    timeout: float = 20.0
    concurrency: int = 2000
    patience: float | None = None

    @property
    def user_agent(self) -> str:
        return f"{ROBOTS_NAME}/{__version__}" + (f" (+{self.contact})" if self.contact else "")

    @property
    def agreed_rates(self) -> list[tuple[str, float]]:
        """The ranges that have a rate of their own, the narrowest first."""
        try:
            pairs = [text.split("=") for text in self.agreed_rate]
            agreed = sorted(
                ((ipaddress.ip_network(cidr.strip(), strict=False), float(rate)) for cidr, rate in pairs),
                key=lambda pair: pair[0].num_addresses,
            )
        except ValueError:
            raise InputError("--agreed-rate takes a range and a rate, as in 192.0.2.0/24=20") from None
        return [(str(network), rate) for network, rate in agreed]

    def rate_of(self, ip: str) -> float:
        address = ipaddress.ip_address(ip)
        return next(
            (rate for cidr, rate in self.agreed_rates if address in ipaddress.ip_network(cidr)),
            self.per_ip_rate,
        )

    @property
    def seconds_to_wait(self) -> float:
        """For a ban or an outage to pass."""
        return max(LEAST_PATIENCE, 3 * self.timeout) if self.patience is None else self.patience

    @property
    def least_rate(self) -> float:
        return min([self.per_ip_rate, *(rate for _, rate in self.agreed_rates)])

    def excluding(self, names: Iterable[str], ranges: Iterable[str]) -> Self:
        return replace(
            self,
            excluded_names=tuple(sorted({*self.excluded_names, *names})),
            excluded_ranges=tuple(sorted({*self.excluded_ranges, *ranges})),
        )

    def check(self) -> None:
        """Raise InputError for the first value that cannot work on this machine."""
        for flag, number in (
            ("--per-ip-rate", self.per_ip_rate),
            *(("--agreed-rate", rate) for _, rate in self.agreed_rates),
            ("--timeout", self.timeout),
            ("--concurrency", self.concurrency),
        ):
            if not 0 < number <= 1e6:
                raise InputError(f"{flag} must be above 0 and at most a million, not {number}")
        if not 0 <= self.seconds_to_wait <= 1e7:
            raise InputError(f"--patience must be from 0 to ten million seconds, not {self.patience}")
        if self.contact and not (self.contact.isascii() and self.contact.isprintable()):
            raise InputError("--contact goes into a header: write it in plain ASCII, on one line")
        for resolver in self.resolver:
            _check_resolver(resolver)
        for cidr in self.within:
            try:
                ipaddress.ip_network(cidr, strict=False)
            except ValueError:
                raise InputError(f"--within takes a range such as 192.0.2.0/24, not {cidr!r}") from None
        _check_sources(self.source_address)
        if self.ca_file:
            try:
                ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(self.ca_file)
            except OSError:
                raise InputError(
                    f"--ca-file {self.ca_file} is not a readable file of PEM certificates"
                ) from None


def _check_resolver(resolver: str) -> None:
    ip, _, port = resolver.rpartition(":")
    with_port = port.isdecimal() and 0 < int(port) < 65536 and (":" not in ip or ip.startswith("["))
    if not parse_address(ip if with_port else resolver):
        raise InputError(f"--resolver takes IP, IP:PORT or [IPv6]:PORT, not {resolver!r}")


def _check_sources(sources: tuple[str, ...]) -> None:
    if len({":" in source for source in sources}) < len(sources):
        raise InputError("--source-address takes one address for each IP version")
    for source in sources:
        try:
            pack(source)  # bind would look a name up
            with socket.socket(socket.AF_INET6 if ":" in source else socket.AF_INET) as trial:
                trial.bind((source, 0))
        except OSError:
            raise InputError(f"--source-address {source} is not an address of this machine") from None
