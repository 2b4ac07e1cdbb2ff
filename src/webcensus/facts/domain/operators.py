"""Who runs a name server or a mail host."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path

from webcensus.names.clean import registrable_domain
from webcensus.rulefiles import Row, RuleFile, compiled, required

_HOST = re.compile(r"(?:[a-z0-9_-]+\.)+[a-z][a-z0-9-]*")


def _operator(row: Row) -> tuple[str, str]:
    """A pattern for the host and all under it. `*` stands for any part of a label, or for a suffix at the end."""
    host = required(row, "host").lower().strip(".").removeprefix("*.")
    if not re.fullmatch(r"[a-z0-9*-]+(?:\.[a-z0-9*-]+)+", host):
        raise ValueError(f"{host!r} is no host name")
    pattern = re.escape(host).replace(r"\*", "[^.]*")
    return pattern + r"(?:\.[^.]+)?" * host.endswith(".*"), required(row, "operator")


OPERATORS = RuleFile(Path(__file__).with_name("operators.tsv"), _operator)


def is_host(text: str) -> bool:
    return bool(_HOST.fullmatch(text))


def main_operator(hosts: Iterable[str]) -> str | None:
    """The one with the most of these hosts, and of equals the first by name."""
    counts = Counter(map(_operator_of(), filter(is_host, hosts)))
    return min(counts, key=lambda name: (-counts[name], name), default=None)


@compiled
def _operator_of() -> Callable[[str], str]:
    rules = [(re.compile(rf"(?:.*\.)?{pattern}"), name) for pattern, name in OPERATORS.rules()]
    any_rule = re.compile("|".join(pattern for pattern, _ in OPERATORS.rules()))

    @lru_cache(maxsize=2**16)
    def operator_of(host: str) -> str:
        named = (
            (name for pattern, name in rules if pattern.fullmatch(host))
            if any_rule.search(host)
            else iter(())
        )
        return next(named, None) or registrable_domain(host)

    return operator_of
