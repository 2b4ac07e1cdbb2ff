"""The rows of servers.tsv, headers.tsv and systems.tsv. docs/reference/hosting.md explains their columns."""

import re
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from webcensus.rulefiles import Row, RuleFile, choice, compiled, required


class System(StrEnum):
    """`OTHER` is a system we recognised but do not list; `UNKNOWN` is no evidence at all."""

    LINUX = "Linux"
    WINDOWS = "Windows"
    FREEBSD = "FreeBSD"
    OPENBSD = "OpenBSD"
    NETBSD = "NetBSD"
    MACOS = "macOS"
    SOLARIS = "Solaris"
    OTHER = "other"
    UNKNOWN = "unknown"


class Role(StrEnum):
    CDN = "cdn"
    PROXY = "proxy"
    SERVER = "server"
    PLATFORM = "platform"  # A hosted service, which may be built from any server.
    PART = "part"  # A library, runtime or protocol that is listed beside the server.


@dataclass(frozen=True, slots=True)
class SoftwareRule:
    vendor: str
    product: str
    role: Role
    os: System
    versioned: bool = True


@dataclass(frozen=True, slots=True)
class HeaderRule:
    header: str
    value: re.Pattern[str] | None
    rule: SoftwareRule
    names_product: bool


@dataclass(frozen=True, slots=True)
class SystemRule:
    pattern: re.Pattern[str]
    os: System
    release: str


def name_words(name: str) -> list[str]:
    """Vendors spell one name `IBM_HTTP_Server`, `IBM-HTTP-Server` and `IBM HTTP Server`."""
    return name.lower().replace("_", " ").replace("-", " ").split()


def _product(row: Row) -> SoftwareRule:
    role = choice(row, "role", Role)
    os = choice(row, "os", System, System.UNKNOWN)
    if role is not Role.PART:
        required(row, "product")
    return SoftwareRule(row["vendor"], row["product"], role, os, row.get("version", "").lower() != "ignore")


def _server(row: Row) -> dict[str, SoftwareRule]:
    rule = _product(row)
    if rule.role is not Role.PART:
        required(row, "vendor")
    return {" ".join(name_words(name)): rule for name in required(row, "names").split("|")}


def _header(row: Row) -> list[HeaderRule]:
    value = re.compile(row["value"], re.IGNORECASE) if row["value"] else None
    alone = choice(row, "alone", ["yes", "no"], "no") == "yes"
    names = required(row, "headers").lower().split("|")
    return [HeaderRule(name.strip(), value, _product(row), alone) for name in names]


def _system(row: Row) -> SystemRule:
    # Letters on neither side, so that `aix` is not found in `Caixa`. Digits may touch: `2ubuntu6`.
    pattern = re.compile(f"(?<![a-z])(?:{required(row, 'pattern')})(?![a-z])", re.IGNORECASE | re.ASCII)
    try:
        pattern.sub(row["release"], "")
    except IndexError as error:
        raise ValueError(f"release has an {error}") from None
    return SystemRule(pattern, choice(row, "os", System), row["release"])


_SERVERS = RuleFile(Path(__file__).with_name("servers.tsv"), _server)
_HEADERS = RuleFile(Path(__file__).with_name("headers.tsv"), _header)
_SYSTEMS = RuleFile(Path(__file__).with_name("systems.tsv"), _system)
RULE_FILES = (_SERVERS, _HEADERS, _SYSTEMS)


class Rules(NamedTuple):
    servers: dict[str, SoftwareRule]
    most_words: int
    headers: list[HeaderRule]
    systems: list[SystemRule]
    telling: dict[str, bool]
    """Each header that the rules look at, and whether its value matters or only its presence."""


@compiled
def rules() -> Rules:
    servers = {name: rule for row in reversed(_SERVERS.rules()) for name, rule in row.items()}
    headers = [rule for row in _HEADERS.rules() for rule in row]
    by_value = ["server", "x-powered-by", *(rule.header for rule in headers if rule.value)]
    telling = {rule.header: False for rule in headers} | dict.fromkeys(by_value, True)
    return Rules(servers, max(len(name.split()) for name in servers), headers, _SYSTEMS.rules(), telling)
