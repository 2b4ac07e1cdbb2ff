"""What differs between two surveys other than the web, so that an upgrade is never published as a trend."""

from collections.abc import Iterator, Sequence

from duckdb import DuckDBPyConnection

from webcensus.estimate.compare.records import Difference
from webcensus.estimate.summary import STANDARD_COLUMNS
from webcensus.store.database import scalar
from webcensus.store.manifest import Manifest

_DEEP = ("deep",)
_ALL = ("sites", *STANDARD_COLUMNS, "switches", *_DEEP)
_VERSIONS = {
    "webcensus": ("program", _ALL),
    "rules": ("rules or model", ("vendor", "product", "os", "category", "redirect", "switches", *_DEEP)),
    "suffix_list": ("suffix list", _ALL),  # it decides which redirects are followed, and the families
    "html_parser": ("HTML parser", ("category", "redirect", *_DEEP)),
}


def has_packets(db: DuckDBPyConnection, hosts: str) -> bool | None:
    """Whether a survey read whole SYN-ACKs; None where it met no server."""
    found: bool | None = scalar(db, f"SELECT bool_or(contains(tcp_signature, 'ttl=')) FROM {hosts}")
    return found


def differences(old: Manifest, new: Manifest, *, captured: Sequence[bool | None]) -> list[Difference]:
    """`captured` is `has_packets` of each."""
    return [
        Difference(what=what, old=str(before), new=str(after), tables=list(tables))
        for what, before, after, tables in _conditions(old, new, captured)
        if before != after
    ]


def describe(difference: Difference) -> str:
    return (
        f"The surveys differ in {difference['what']} ({difference['old']}, then {difference['new']}). "
        f"That alone may move: {', '.join(difference['tables'])}."
    )


def _conditions(
    old: Manifest, new: Manifest, captured: Sequence[bool | None]
) -> Iterator[tuple[str, object, object, Sequence[str]]]:
    yield "command", old.command, new.command, _ALL
    for name, (what, tables) in _VERSIONS.items():
        yield what, old.versions.get(name), new.versions.get(name), tables
    yield "address database", _databases(old), _databases(new), ("network", "country", "switches")
    if old.command == new.command == "run":
        if None not in captured:
            before, after = ("packets" if each else "no packets" for each in captured)
            yield "OS capture", before, after, ("os",)
        for flag in ("robots", "scheme"):
            yield f"--{flag}", old.network.get(flag), new.network.get(flag), _ALL
    if old.deep and new.deep:
        for flag in ("design", "depth", "pages"):
            yield f"deep --{flag}", old.deep.get(flag), new.deep.get(flag), _DEEP
        # `deep` can be run long after its run, by another program.
        if old.versions == new.versions:
            before, after = (" ".join(each.get("versions", {}).values()) for each in (old.deep, new.deep))
            yield "the program, rules or model of deep", before, after, _DEEP


def _databases(manifest: Manifest) -> str:
    return " ".join((each["sha256"] or "stream")[:12] for each in manifest.ip_dbs) or "none"
