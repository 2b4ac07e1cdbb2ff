"""What a survey keeps of each forgotten name: a keyed hash, by which it knows the name if that comes again."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

MARK = "forgotten-"  # a stand-in begins so
_HASH_DIGITS = 32
# A stand-in has a digit, which tells it from a real name such as `forgotten-masterpieces.example`.
_STAND_IN, _WORDS = rf"(?:^|\.){MARK}[a-z2-7]{{12}}\.", rf"(?:^|\.){MARK}[a-z]{{12}}\."


class Erasure(NamedTuple):
    name: str
    key: str
    """Its stand-in is made with this."""

    @property
    def entry(self) -> str:
        """As the manifest has it."""
        return f"{self.key}:{_hash(self.key, self.name)}"


class Erasures:
    """Each stands for a name and all under it."""

    def __init__(self, entries: Iterable[str]) -> None:
        self._hashes: dict[str, set[str]] = defaultdict(set)
        for entry in entries:
            key, _, digest = entry.partition(":")
            self._hashes[key].add(digest)

    def __bool__(self) -> bool:
        return bool(self._hashes)

    @property
    def keys(self) -> list[str]:
        return list(self._hashes)

    def of(self, host: str) -> Erasure | None:
        """That of the forgotten name which `host` is, or is under."""
        for key, hashes in self._hashes.items():
            for name in and_parents(host):
                if _hash(key, name) in hashes:
                    return Erasure(name, key)
        return None

    def covers_sql(self, host: str) -> str:
        """The condition that `of` finds one, for a column of names."""
        labels = f"string_split({host}, '.')"
        name = f"array_to_string({labels}[place:], '.')"
        found = [
            f"left(sha256('{key}' || {name}), {_HASH_DIGITS}) IN {(*sorted(hashes), '')}"
            for key, hashes in self._hashes.items()
        ]
        return f"list_filter(range(1, len({labels})), lambda place: {' OR '.join(found) or 'false'}) <> []"


@lru_cache(maxsize=4)
def erasures_of(entries: frozenset[str] | tuple[str, ...]) -> Erasures:
    return Erasures(entries)


def is_stand_in(host: str) -> bool:
    """Or a name under one. A stranger could register it, so nobody is ever sent there."""
    return MARK in host and bool(re.search(_STAND_IN, host)) and not re.search(_WORDS, host)


def is_stand_in_sql(host: str) -> str:
    return f"(regexp_matches({host}, '{_STAND_IN}') AND NOT regexp_matches({host}, '{_WORDS}'))"


def and_parents(host: str) -> Iterator[str]:
    """`a.b.example`, `b.example` and `example`."""
    while host:
        yield host
        host = host.partition(".")[2]


def _hash(key: str, name: str) -> str:
    return hashlib.sha256(f"{key}{name}".encode(errors="replace")).hexdigest()[:_HASH_DIGITS]
