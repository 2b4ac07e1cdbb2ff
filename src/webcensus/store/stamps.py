"""What a table's file says about how its values were derived. It is in the file, so the two change together."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace

import pyarrow.parquet as pq

from webcensus.facts.core.declaration import MIXED, Declaration
from webcensus.facts.core.registry import built_in
from webcensus.store.manifest import Input, Manifest, hashes_of

STAMP_KEY = "webcensus.stamp"

# Format 1 has no stamps, and one hash for all rules. These are the versions that its rules have as facts.
_RULES_OF_FORMAT_1 = "6dce0825036afe2a"
FACTS_OF_FORMAT_1 = {
    "category": "254890994c",
    "network": "f98feac56c",
    "software": "3673f26f1c",
    "system": "21aae02a50",
}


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


def read_stamp(footer: pq.FileMetaData, manifest: Manifest) -> Stamp:
    if text := (footer.metadata or {}).get(STAMP_KEY.encode()):
        stored = json.loads(text)
        return Stamp(
            tuple(map(Declaration.from_json, stored["facts"])), tuple(stored["ip_dbs"]), stored["last_part"]
        )
    rules = manifest.versions.get("rules")
    facts = (
        replace(fact.declaration, version=version if rules == _RULES_OF_FORMAT_1 else f"format-1-{rules}")
        for fact in built_in()
        if (version := FACTS_OF_FORMAT_1.get(fact.declaration.name))
    )
    return Stamp(tuple(facts), tuple(manifest.ip_dbs))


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
