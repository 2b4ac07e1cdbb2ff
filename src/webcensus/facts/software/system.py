"""The fact `system`: an address's operating system, from its TCP/IP stack and its banner."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from webcensus.facts.core.fact import fact, ruled_by
from webcensus.facts.core.observation import Observation
from webcensus.facts.software.read import NO_BANNER, Software, software_of
from webcensus.facts.software.rules import RULE_FILES, System
from webcensus.rulefiles import Row, RuleFile, choice, compiled, required
from webcensus.signature import Signature

_NO_SOFTWARE = Software(NO_BANNER, NO_BANNER)
_INITIAL_TTLS = (32, 64, 128, 255)
_TIMESTAMPS_SIZE = 12
# A firewall that strips an option keeps the header's length, by writing a no-op over each of the option's bytes.
_OR_BLANKED = str.maketrans({"S": "(?:S|N{2})", "W": "(?:W|N{3})", "T": "(?:T|N{10})"})
_MARKS: Mapping[str, Callable[[Signature], bool]] = {
    # IPv6 has no ID and no DF, so it contradicts none of these three.
    "id0": lambda signature: signature.zero_id is not False,
    "id": lambda signature: signature.zero_id is not True,
    "df": lambda signature: signature.df is not False,
    "clock0": lambda signature: signature.value("T") == 0,
    "clock1": lambda signature: signature.value("T") == 1,
}


class Confidence(StrEnum):
    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"


_LESS = {Confidence.HIGH: Confidence.MEDIUM, Confidence.MEDIUM: Confidence.LOW}


@dataclass(frozen=True, slots=True)
class Stack:
    os: System
    name: str  # the system, or for `other` the product
    version: str | None
    confidence: Confidence
    captured: bool  # judged by the packet itself, and not by TCP_INFO


@dataclass(frozen=True, slots=True)
class _Rule:
    """An empty set matches anything."""

    stack: Stack
    layouts: frozenset[str]
    ttls: frozenset[str]
    windows: frozenset[str]
    scales: frozenset[str]
    marks: tuple[Callable[[Signature], bool], ...]
    answers: frozenset[str]  # options that the stack sends whenever they are offered


def _alternatives(cell: str) -> frozenset[str]:
    return frozenset(cell.split("|") if cell else ())


def _rule(row: Row) -> _Rule:
    layouts, ttls = _alternatives(row["layouts"]), _alternatives(row["ttl"])
    windows, scales = _alternatives(row["window"]), _alternatives(row["scale"])
    if not (layouts or ttls or windows or scales):
        raise ValueError("it would match every stack: give layouts, ttl, window or scale")
    os = choice(row, "os", System)
    confidence = choice(row, "confidence", Confidence)
    captured = not row["layouts"].startswith("{")
    stack = Stack(os, required(row, "stack"), row["version"] or None, confidence, captured)
    marks = tuple(_MARKS[choice({"marks": mark}, "marks", _MARKS)] for mark in row["marks"].split())
    return _Rule(stack, layouts, ttls, windows, scales, marks, frozenset(row["answers"]))


STACKS = RuleFile(Path(__file__).with_name("stacks.tsv"), _rule)
_rules = compiled(STACKS.rules)


@compiled
def _stack_reader() -> Callable[[str], Stack | None]:
    """`read_stack` for the text that a survey stores, which all the sites of an address share."""
    return lru_cache(maxsize=2**14)(lambda text: read_stack(Signature.parse(text)))


def read_stack(signature: Signature) -> Stack | None:
    """The stack that sends such a SYN-ACK, or None where no rule knows one."""
    layout = _layout(signature)
    return _first_match(signature, {layout}) or _first_match(signature, _before_blanking(layout))


def _before_blanking(layout: str) -> set[str]:
    """The layouts in the rules that become this one when some of their options are blanked."""
    known = {whole for rule in _rules() for whole in rule.layouts} if "NN" in layout else ()
    return {whole for whole in known if re.fullmatch(re.escape(whole).translate(_OR_BLANKED), layout)}


def _first_match(signature: Signature, layouts: set[str]) -> Stack | None:
    windows = _window_forms(signature)
    scale = signature.value("W")
    ttl = next((str(start) for start in _INITIAL_TTLS if signature.ttl and signature.ttl <= start), "")
    declined = set(signature.offered or "") - set("".join(layouts))
    for rule in _rules():
        if (
            (not rule.layouts or layouts & rule.layouts)
            and (not rule.ttls or ttl in rule.ttls)
            and (not rule.windows or windows & rule.windows)
            and (not rule.scales or ("" if scale is None else str(scale)) in rule.scales)
            and all(mark(signature) for mark in rule.marks)
        ):
            if not declined & rule.answers:
                return rule.stack
            # The short layout fits, but this stack would have sent the long one unless someone changed it.
            if less := _LESS.get(rule.stack.confidence):
                return replace(rule.stack, confidence=less)
    return None


def _layout(signature: Signature) -> str:
    """The options' letters. Those of other kinds, as of MPTCP and Fast Open, come last and tell nothing."""
    layout, other, _ = "".join(option[0] for option in signature.options).partition("X")
    if other:
        layout = layout.rstrip("N")
    return layout if signature.captured else f"{{{layout}}}"


def _window_forms(signature: Signature) -> set[str]:
    """The ways in which a rule may spell this window: `14600`, `10*mss`, `n*mss`."""
    window, mss = signature.window, signature.value("M") or 0
    if not window:
        return set()
    forms = {str(window)}
    for segment in (mss, mss - _TIMESTAMPS_SIZE):
        if segment > 0 and window % segment == 0:
            forms |= {f"{window // segment}*mss", "n*mss"}
    return forms


class OsSource(StrEnum):
    SYN_ACK = "syn_ack"
    TCP_INFO = "tcp_info"
    BANNER = "banner"


class SystemVerdict(NamedTuple):
    """The fields are columns of `hosts`."""

    os: System
    os_version: str | None
    os_source: OsSource | None
    os_confidence: Confidence | None
    stack_os: System
    banner_os: System


def judge_system(signature: str | None, software: Software | None = None) -> SystemVerdict:
    """The system of the machine that sent this signature and these headers.

    A confident stack comes first, since it is that of whatever answered; then the banner; then a weak stack.
    """
    stack = _stack_reader()(signature) if signature else None
    software = software or _NO_SOFTWARE
    both = (stack.os if stack else System.UNKNOWN, software.os)
    # Through a CDN or a proxy, the headers may be another machine's.
    claimed = software.os if software.front is None else System.UNKNOWN
    if stack is None or (stack.confidence is Confidence.LOW and claimed not in (System.UNKNOWN, stack.os)):
        if claimed is System.UNKNOWN:
            return SystemVerdict(System.UNKNOWN, None, None, None, *both)
        confidence = Confidence.LOW if stack else Confidence.MEDIUM
        return SystemVerdict(claimed, software.os_version, OsSource.BANNER, confidence, *both)

    source = OsSource.SYN_ACK if stack.captured else OsSource.TCP_INFO
    version = stack.name if stack.os is System.OTHER else stack.version
    if claimed is not stack.os or stack.os is System.OTHER:
        return SystemVerdict(stack.os, version, source, stack.confidence, *both)
    confidence = Confidence.MEDIUM if stack.confidence is Confidence.LOW else Confidence.HIGH
    return SystemVerdict(stack.os, software.os_version or version, source, confidence, *both)


@ruled_by(STACKS, *RULE_FILES)
@fact(needs="headers", label={"os": "Operating system"}, version="2")
def system(site: Observation) -> SystemVerdict:
    """The system is that of the home address, so the name's own first response counts, wherever it led."""
    return judge_system(site.signature, software_of(site.first_headers))
