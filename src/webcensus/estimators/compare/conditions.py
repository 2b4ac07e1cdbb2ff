"""What differs between two surveys other than the web, so that an upgrade is never published as a trend."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection

from webcensus.estimators.compare.change import Difference
from webcensus.estimators.dimensions import NOT_RECORDED, STANDARD_COLUMNS, Dimension
from webcensus.estimators.measures import Measure
from webcensus.facts.category.categories import Category
from webcensus.facts.category.rulebook import DELEGATED
from webcensus.facts.core.declaration import Base, Declaration
from webcensus.facts.core.registry import ASKS_NS_AND_MX, ROOTS
from webcensus.facts.use import ROWS, UseClass
from webcensus.options.commands import Ask, DeepSampleKeywords, RunKeywords
from webcensus.options.declaring import EVERY_TABLE, stored_options_of
from webcensus.store.database import literal, scalar
from webcensus.store.derived import PARKING
from webcensus.store.folder import Folder
from webcensus.store.manifest import Manifest, hashes_of

_DEEP = ("deep",)
_ALL = ("sites", *STANDARD_COLUMNS, "switches", *_DEEP)
# The suffix list decides which redirects are followed, and the families.
_VERSIONS = {"webcensus": "program", "suffix_list": "suffix list"}
_OF_CERTIFICATES = ("certificate", "https", "issuer", "hsts", "secure_sites")
_COUNTING = "way of counting"
_OF_FACT = "the fact "
_LACKING_NAMED_APART = 2

_ASK_HTTP = "--ask http"
_NAME_SERVERS, _OF_NS = "name servers", "dns_operator"
# A domain with no site is in one of these rows of use, by whether it has mail.
_WITHOUT_SITE = ("no_address", "no_server", "mail_only")

CATEGORY = "category"

# What may differ, its old and its new value, and the tables that it may move.
_Conditions = Iterator[tuple[str, object, object, Sequence[str]]]


class Compared(NamedTuple):
    """One of two surveys. `source` is SQL with the columns of `hosts`."""

    source: str
    manifest: Manifest
    facts: Sequence[Declaration]

    @classmethod
    def of(cls, folder: Folder) -> "Compared":
        hosts = folder.hosts()
        manifest = replace(folder.manifest, ip_dbs=list(hosts.stamp.ip_dbs))
        return cls(hosts.source(), manifest, hosts.facts)


def unlike_facts(db: DuckDBPyConnection, old: Compared, new: Compared) -> dict[str, Difference]:
    """By name, the facts whose values cannot be set against each other."""
    before, after = _recorded(old), _recorded(new)
    found = {}
    parks_more = _parks_more(db, old, new) or _parks_more(db, new, old)
    for name, fact in (before | after).items():
        is_alike = name in before and name in after and before[name].is_like(after[name])
        if is_alike and not (parks_more and name in (CATEGORY, PARKING)):
            continue
        moved = [fact]
        if name == CATEGORY:  # it decides which sites the tables of content sites count
            moved += [other for other in after.values() if other.among is Base.CONTENT_SITES]
        tables = [column.name for source in moved for column in source.columns if column.heading]
        found[name] = Difference(
            what=_OF_FACT + name,
            old=str(before[name].version) if name in before else NOT_RECORDED,
            new=str(after[name].version) if name in after else NOT_RECORDED,
            tables=[*tables, "use"] if name == CATEGORY and "use" in after else tables,
        )
        if is_alike:
            old_state, new_state = (
                "known" if _knows(survey, _OF_NS) else "not known" for survey in (old, new)
            )
            found[name] |= {"what": _NAME_SERVERS, "old": old_state, "new": new_state}
    return found


def _knows(survey: Compared, fact: str) -> bool:
    """Whether a survey has the records of this fact, at least for the domains without content."""
    return fact in _recorded(survey) or ASKS_NS_AND_MX in survey.manifest.versions


def _are_runs(old: Compared, new: Compared) -> bool:
    return old.manifest.command == new.manifest.command == "run"


def mail_differs(old: Compared, new: Compared) -> bool:
    """Whether only one of two runs can tell "Mail only" from an error."""
    return _are_runs(old, new) and _knows(old, "mail") != _knows(new, "mail")


def _parks_more(db: DuckDBPyConnection, survey: Compared, other: Compared) -> bool:
    """Whether a survey has names that are parked by their name servers, which the other could not see."""
    if not (_are_runs(survey, other) and _knows(survey, _OF_NS)) or _knows(other, _OF_NS):
        return False
    delegated = f"SELECT host FROM {survey.source} WHERE evidence LIKE {literal(DELEGATED.format('%'))}"
    parked = f"SELECT host FROM {other.source} WHERE category = '{Category.PARKED}'"
    return bool(scalar(db, f"SELECT EXISTS ({delegated} EXCEPT {parked})"))


class Breaks:
    """What two surveys did not read alike. No change is given across such a break."""

    def __init__(self, db: DuckDBPyConnection, old: Compared, new: Compared) -> None:
        self.facts = list(unlike_facts(db, old, new))
        are_runs = _are_runs(old, new)
        if are_runs and _asks_http(old.manifest) != _asks_http(new.manifest) and "https" not in self.facts:
            self.facts.append("https")  # only that request shows whether HTTPS is forced
        self._broken = {*self.facts, "use"} if CATEGORY in self.facts else set(self.facts)
        self._is_use_partial = mail_differs(old, new) and "use" not in self._broken

    def breaks_measure(self, measure: Measure) -> bool:
        return measure is Measure.CONTENT_SITES and CATEGORY in self.facts

    def breaks_column(self, column: Dimension, *, wholly: bool = False) -> bool:
        """With `wholly`, it is false for one of which some rows can be compared."""
        if column.fact and column.fact.name in self._broken:
            return True
        return not wholly and bool(self.rows_of(column))

    def rows_of(self, column: Dimension) -> set[str]:
        """The keys of the rows that cannot be compared, in a table whose others can."""
        if self._is_use_partial and column.fact and column.fact.name == "use":
            return {*_WITHOUT_SITE, *(ROWS[detail][0] for detail in _WITHOUT_SITE)}
        return set()

    def warnings(self) -> Iterator[str]:
        if self._is_use_partial:
            yield (
                "The surveys did not read mail alike, so the table of use leaves out "
                f"“{UseClass.ERROR}” and “{UseClass.MAIL}”."
            )


def _recorded(survey: Compared) -> dict[str, Declaration]:
    return {fact.name: fact for fact in survey.facts if fact.version}


def differences(db: DuckDBPyConnection, old: Compared, new: Compared) -> list[Difference]:
    captures = _capture(db, old), _capture(db, new)
    found = [
        Difference(what=what, old=str(before), new=str(after), tables=list(tables))
        for what, before, after, tables in _conditions(old.manifest, new.manifest, captures)
        if before != after
    ]
    return [*found, *unlike_facts(db, old, new).values()]


def _capture(db: DuckDBPyConnection, survey: Compared) -> str | None:
    """Whether the survey read whole SYN-ACKs. It is None where it met no server."""
    has_packets = scalar(db, f"SELECT bool_or(contains(tcp_signature, 'ttl=')) FROM {survey.source}")
    return {True: "packets", False: "no packets"}.get(has_packets)


def warnings_of(unlike: Sequence[Difference]) -> list[str]:
    """The facts that only one survey has share a warning, since an older survey lacks many."""
    lacking = list(filter(_is_lacking, unlike))
    if len(lacking) <= _LACKING_NAMED_APART:
        return list(map(_describe, unlike))
    names = ", ".join(difference["what"].removeprefix(_OF_FACT) for difference in lacking)
    shared = (
        f"Only one survey has the facts {names}, so no trend is given for them. Run analyse on both surveys with "
        "the same rules and facts. Those of DNS and mail need --ask dns or a zone file."
    )
    return [*(_describe(difference) for difference in unlike if difference not in lacking), shared]


def _is_lacking(difference: Difference) -> bool:
    return difference["what"].startswith(_OF_FACT) and NOT_RECORDED in (difference["old"], difference["new"])


def _describe(difference: Difference) -> str:
    what, tables = difference["what"], ", ".join(difference["tables"])
    values = f"({difference['old']}, then {difference['new']})"
    if what.startswith(_OF_FACT):
        cause = (
            f"Only one survey has {what}"
            if _is_lacking(difference)
            else f"The rules of {what} differ {values}"
        )
        return (
            f"{cause}, so no trend is given for {tables or 'it'}. "
            "Run analyse on both surveys with the same rules and facts."
        )
    if what == _ASK_HTTP:
        return f"Only one survey was run with {what}, so no trend is given for {tables}."
    if what == _NAME_SERVERS:
        return f"Only one survey knows the {what} that make a name parked, so no trend is given for {tables}."
    if what == _COUNTING:
        return (
            "The two surveys count differently. One was made without controls, as by webcensus 0.1.0, so it takes "
            "names behind a ban or an outage for dead, forbidden or parked, and it does not try www. for a domain "
            f"that shows nothing. That alone may move: {tables}."
        )
    return f"The surveys differ in {what} {values}. That alone may move: {tables}."


def _conditions(old: Manifest, new: Manifest, captures: tuple[str | None, str | None]) -> _Conditions:
    yield "command", old.command, new.command, _ALL
    for name, what in _VERSIONS.items():
        yield what, old.versions.get(name), new.versions.get(name), _ALL
    yield "address database", _databases(old), _databases(new), ("network", "country", "switches")
    if old.command == new.command == "run":
        yield _COUNTING, old.versions.get("counting"), new.versions.get("counting"), _ALL
        if all(captures):
            yield "OS capture", *captures, ("os",)
        if _roots(old) and _roots(new):
            yield "root certificates", _roots(old), _roots(new), _OF_CERTIFICATES
        yield from _of_options(RunKeywords, old.settings | old.network, new.settings | new.network)
        yield _ASK_HTTP, _asks_http(old), _asks_http(new), ("https",)
    if old.deep and new.deep:
        yield from _of_options(DeepSampleKeywords, old.deep, new.deep, "deep ")
        # `deep` can be run long after its run, by another program.
        yield "the program, rules or model of deep", _versions(old.deep), _versions(new.deep), _DEEP


def _versions(deep: Mapping[str, Any]) -> str:
    """A crawl reads a site whatever its certificate is."""
    return " ".join(version for name, version in deep.get("versions", {}).items() if name != ROOTS)


def _roots(manifest: Manifest) -> str | None:
    """Those that a run trusted. Older releases did not record them."""
    return "--ca-file" if manifest.network.get("ca_file") else manifest.versions.get(ROOTS)


def _of_options(
    record: type, old: Mapping[str, object], new: Mapping[str, object], command: str = ""
) -> _Conditions:
    for option, stored in stored_options_of(record):
        if stored.affects:
            before = option.shown(old.get(option.keyword, option.default))
            after = option.shown(new.get(option.keyword, option.default))
            tables = _ALL if stored.affects == EVERY_TABLE else stored.affects
            yield command + option.name, before, after, tables


def _asks_http(manifest: Manifest) -> str:
    return "given" if Ask.HTTP in manifest.settings.get("ask", ()) else "not given"


def _databases(manifest: Manifest) -> str:
    return " ".join((digest or "stream")[:12] for digest in hashes_of(manifest.ip_dbs)) or "none"
