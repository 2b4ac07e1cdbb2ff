"""What a table's file says about how its values were derived. It is in the file, so the two change together."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace

import pyarrow.parquet as pq

from webcensus.facts.core.declaration import MIXED, Declaration
from webcensus.store.manifest import Input, hashes_of

STAMP_KEY = "webcensus.stamp"


@dataclass(frozen=True, slots=True)
class Stamp:
    facts: tuple[Declaration, ...] = ()
    ip_dbs: tuple[Input, ...] = ()
    last_part: int = 0
    """For `readings`, the number of the last part of `visits` that it stands in for."""

    @property
    def hashes(self) -> list[str | None]:
        return hashes_of(self.ip_dbs)

    def to_json(self) -> str:
        return json.dumps(asdict(self))


def read_stamp(footer: pq.FileMetaData) -> Stamp | None:
    if not (text := (footer.metadata or {}).get(STAMP_KEY.encode())):
        return None
    stored = json.loads(text)
    facts = tuple(map(Declaration.from_json, stored["facts"]))
    return Stamp(facts, tuple(stored["ip_dbs"]), stored["last_part"])


def together(facts: Iterable[Declaration]) -> list[Declaration]:
    """The facts of rows that were read at several times, given in that order. Each has all its versions.

    Where a fact's columns have changed, only the last rows have values for it, so only their version counts.
    """
    last: dict[str, Declaration] = {}
    for fact in facts:
        if fact.name in last and last[fact.name].key == fact.key:
            versions = {*f"{last[fact.name].version}{MIXED}{fact.version}".split(MIXED)}
            fact = replace(fact, version=MIXED.join(sorted(versions)))
        last[fact.name] = fact
    return list(last.values())
