"""Who must be left alone: the names and addresses that have opted out, and the names that were forgotten."""

import ipaddress
import re
from collections.abc import Iterable
from typing import NamedTuple, Self

from duckdb import DuckDBPyConnection

from webcensus.erasures import and_parents, erasures_of, is_stand_in, is_stand_in_sql
from webcensus.outcomes import Outcome
from webcensus.store.database import literal, literals, stream
from webcensus.store.manifest import Manifest


class OptOuts(NamedTuple):
    """They are not contacted. Nor are they shown, once visited, and neither is a stand-in."""

    names: frozenset[str] = frozenset()
    """Each stands for all under it too."""
    ranges: frozenset[str] = frozenset()
    forgotten: frozenset[str] = frozenset()
    """The entries of `Erasures`."""

    def with_those_of(self, manifests: Iterable[Manifest]) -> Self:
        names, ranges, forgotten = map(set, self)
        for manifest in manifests:
            names.update(manifest.network.get("excluded_names", ()))
            ranges.update(manifest.network.get("excluded_ranges", ()))
            forgotten.update(manifest.forgotten)
        return type(self)(frozenset(names), frozenset(ranges), frozenset(forgotten))

    @property
    def has_any_name(self) -> bool:
        return bool(self.names or self.forgotten)

    def has_name(self, host: str) -> bool:
        is_excluded = not self.names.isdisjoint(and_parents(host))
        return is_excluded or is_stand_in(host) or erasures_of(self.forgotten).of(host) is not None

    def shown_sql(self, db: DuckDBPyConnection, source: str) -> str:
        """The condition for the rows of a source like `hosts` that may be named.

        With ranges or erasures this reads the source, so that the condition itself is cheap.
        """
        conditions = [f"outcome <> '{Outcome.EXCLUDED}'", f"NOT {is_stand_in_sql('host')}"]
        if self.names:
            pattern = rf"(^|\.)({'|'.join(map(re.escape, sorted(self.names)))})$"
            conditions.append(f"NOT regexp_matches(host, {literal(pattern)})")
        if self.forgotten:  # in another survey, while this one still has them
            covered = f"SELECT host FROM {source} WHERE {erasures_of(self.forgotten).covers_sql('host')}"
            conditions.append(f"host NOT IN {literals(['-', *stream(db, covered)])}")
        if networks := list(map(ipaddress.ip_network, self.ranges)):
            every = map(
                ipaddress.ip_address, stream(db, f"SELECT DISTINCT ip FROM {source} WHERE ip NOTNULL")
            )
            inside = [str(ip) for ip in every if any(ip in network for network in networks)]
            conditions.append(f"coalesce(ip, '') NOT IN {literals(['-', *inside])}")
        return " AND ".join(conditions)
