"""One operating system for an address, from its TCP/IP stack and its banner."""

from enum import StrEnum
from typing import NamedTuple

from webcensus.facts.software.read import Software
from webcensus.facts.software.systems import System
from webcensus.facts.system.stacks import Confidence, Stack, stack_of


class Source(StrEnum):
    SYN_ACK = "syn_ack"
    TCP_INFO = "tcp_info"
    BANNER = "banner"


class Claim(NamedTuple):
    """What a response's headers say of a system."""

    os: System = System.UNKNOWN
    version: str | None = None
    relayed: bool = False  # through a CDN or proxy, so that it may be another machine's

    @classmethod
    def of(cls, software: Software) -> "Claim":
        return cls(software.os, software.os_version, software.front is not None)


class SystemVerdict(NamedTuple):
    """The fields are columns of `hosts`."""

    os: System
    os_version: str | None
    os_source: Source | None
    os_confidence: Confidence | None
    stack_os: System
    banner_os: System


def judge_system(signature: str | None, software: Software | None = None) -> SystemVerdict:
    """The system of the machine that sent this signature and these headers."""
    stack = stack_of(signature) if signature else None
    return weigh(stack, Claim.of(software) if software else Claim())


def weigh(stack: Stack | None, claim: Claim) -> SystemVerdict:
    """A confident stack comes first, since it is that of whatever answered; then the banner; then a weak stack."""
    both = (stack.os if stack else System.UNKNOWN, claim.os)
    claimed = System.UNKNOWN if claim.relayed else claim.os
    if stack is None or (stack.confidence is Confidence.LOW and claimed not in (System.UNKNOWN, stack.os)):
        if claimed is System.UNKNOWN:
            return SystemVerdict(System.UNKNOWN, None, None, None, *both)
        confidence = Confidence.LOW if stack else Confidence.MEDIUM
        return SystemVerdict(claimed, claim.version, Source.BANNER, confidence, *both)

    source = Source.SYN_ACK if stack.captured else Source.TCP_INFO
    version = stack.name if stack.os is System.OTHER else stack.version
    if claimed is not stack.os or stack.os is System.OTHER:
        return SystemVerdict(stack.os, version, source, stack.confidence, *both)
    confidence = Confidence.MEDIUM if stack.confidence is Confidence.LOW else Confidence.HIGH
    return SystemVerdict(stack.os, claim.version or version, source, confidence, *both)
