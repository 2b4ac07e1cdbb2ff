"""The operating systems that a survey tells apart."""

from enum import StrEnum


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
