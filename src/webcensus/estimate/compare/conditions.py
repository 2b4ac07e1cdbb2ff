"""What differs between two surveys other than the web, so that an upgrade is never published as a trend."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from webcensus.estimate.compare.change import Difference
from webcensus.estimate.dimensions import NOT_RECORDED, STANDARD_COLUMNS
from webcensus.facts.core.declaration import Base, Declaration
from webcensus.options.commands import Ask, DeepSampleKeywords, RunKeywords
from webcensus.options.declaring import EVERY_TABLE, stored_options_of
from webcensus.store.database import scalar
from webcensus.store.folder import Folder
from webcensus.store.manifest import Manifest

_DEEP = ("deep",)
_ALL = ("sites", *STANDARD_COLUMNS, "switches", *_DEEP)
# The suffix list decides which redirects are followed, and the families.
_VERSIONS = {"webcensus": "program", "suffix_list": "suffix list"}
_COUNTING = "way of counting"
_LABELS = "the templates that a person labelled"
_OF_FACT = "the fact "
_LACKING_NAMED_APART = 2

CATEGORY = "category"


class Compared(NamedTuple):
    """One of two surveys. `source` is SQL with the columns of `hosts`."""

    source: str
    manifest: Manifest
    facts: Sequence[Declaration]
    labels: Mapping[str, str] = MappingProxyType({})
    """Those that a person gave its templates."""

    @classmethod
    def of(cls, folder: Folder) -> "Compared":
        hosts = folder.hosts()
        manifest = replace(folder.manifest, ip_dbs=list(hosts.stamp.ip_dbs))
        return cls(hosts.source(), manifest, hosts.facts, hosts.template_labels)


def unlike_facts(old: Compared, new: Compared) -> dict[str, Difference]:
    """By name, the facts whose values cannot be set against each other."""
    before, after = ({fact.name: fact for fact in each.facts if fact.version} for each in (old, new))
    found = {}
    for name, fact in (before | after).items():
        if not (name in before and name in after and before[name].is_like(after[name])):
            first, second = (
                str(each[name].version) if name in each else NOT_RECORDED for each in (before, after)
            )
            tables = [column.name for column in fact.columns if column.heading]
            if name == CATEGORY:
                of_content = (it for it in after.values() if it.among is Base.CONTENT_SITES)
                tables += [column.name for it in of_content for column in it.columns if column.heading]
            found[name] = Difference(what=_OF_FACT + name, old=first, new=second, tables=tables)
    return found


def differences(db: DuckDBPyConnection, old: Compared, new: Compared) -> list[Difference]:
    # Whether each survey read whole SYN-ACKs. It is null where a survey met no server.
    captured = [
        scalar(db, f"SELECT bool_or(contains(tcp_signature, 'ttl=')) FROM {it.source}") for it in (old, new)
    ]
    conditions = (
        Difference(what=what, old=str(before), new=str(after), tables=list(tables))
        for what, before, after, tables in _conditions(old.manifest, new.manifest, captured)
        if before != after
    )
    labels = Difference(what=_LABELS, old=str(len(old.labels)), new=str(len(new.labels)), tables=["category"])
    return [*conditions, *[labels] * (old.labels != new.labels), *unlike_facts(old, new).values()]


def warnings_of(unlike: Sequence[Difference]) -> list[str]:
    """The facts that only one survey has share a warning, since an older survey lacks many."""
    lacking = [
        it for it in unlike if it["what"].startswith(_OF_FACT) and NOT_RECORDED in (it["old"], it["new"])
    ]
    if len(lacking) <= _LACKING_NAMED_APART:
        return list(map(_describe, unlike))
    names = ", ".join(it["what"].removeprefix(_OF_FACT) for it in lacking)
    shared = (
        f"Only one survey has the facts {names}, so no trend is given for them. Run analyse on both surveys with "
        "the same rules and facts. Those of DNS and mail need --ask dns or a zone file."
    )
    return [*(_describe(it) for it in unlike if it not in lacking), shared]


def _describe(difference: Difference) -> str:
    what, old, new, tables = (
        difference["what"],
        difference["old"],
        difference["new"],
        ", ".join(difference["tables"]),
    )
    if what.startswith(_OF_FACT):
        cause = (
            f"Only one survey has {what}"
            if NOT_RECORDED in (old, new)
            else f"The rules of {what} differ ({old}, then {new})"
        )
        return (
            f"{cause}, so no trend is given for {tables or 'it'}. "
            "Run analyse on both surveys with the same rules and facts."
        )
    if what == _COUNTING:
        return (
            "The two surveys count differently. One was made without controls, as by webcensus 0.1.0, so it takes "
            "names behind a ban or an outage for dead, forbidden or parked, and it does not try www. for a domain "
            f"that shows nothing. That alone may move: {tables}."
        )
    return f"The surveys differ in {what} ({old}, then {new}). That alone may move: {tables}."


def _conditions(
    old: Manifest, new: Manifest, captured: Sequence[bool | None]
) -> Iterator[tuple[str, object, object, Sequence[str]]]:
    yield "command", old.command, new.command, _ALL
    for name, what in _VERSIONS.items():
        yield what, old.versions.get(name), new.versions.get(name), _ALL
    yield "address database", _databases(old), _databases(new), ("network", "country", "switches")
    if old.command == new.command == "run":
        yield _COUNTING, old.versions.get("counting", "1"), new.versions.get("counting", "1"), _ALL
        if None not in captured:
            before, after = ("packets" if each else "no packets" for each in captured)
            yield "OS capture", before, after, ("os",)
        yield from _of_options(RunKeywords, old.settings | old.network, new.settings | new.network)
        yield "--ask http", _asks_http(old), _asks_http(new), ("https",)
    if old.deep and new.deep:
        yield from _of_options(DeepSampleKeywords, old.deep, new.deep, "deep ")
        # `deep` can be run long after its run, by another program.
        before, after = (" ".join(each.get("versions", {}).values()) for each in (old.deep, new.deep))
        yield "the program, rules or model of deep", before, after, _DEEP


def _of_options(
    record: type, old: Mapping[str, object], new: Mapping[str, object], command: str = ""
) -> Iterator[tuple[str, object, object, Sequence[str]]]:
    for option, stored in stored_options_of(record):
        if stored.affects:
            before = option.shown(old.get(option.keyword, option.default))
            after = option.shown(new.get(option.keyword, option.default))
            yield (
                command + option.name,
                before,
                after,
                _ALL if stored.affects == EVERY_TABLE else stored.affects,
            )


def _asks_http(manifest: Manifest) -> str:
    return "given" if Ask.HTTP in manifest.settings.get("ask", ()) else "not given"


def _databases(manifest: Manifest) -> str:
    return " ".join((each["sha256"] or "stream")[:12] for each in manifest.ip_dbs) or "none"
