"""The names and addresses that surveys were told to leave alone. They are not shown either, once visited."""

import ipaddress
import re
from collections.abc import Iterable
from typing import NamedTuple, Self

from duckdb import DuckDBPyConnection

from webcensus.outcomes import Outcome
from webcensus.store.database import literal, literals, stream
from webcensus.store.manifest import Manifest


class OptOuts(NamedTuple):
    names: frozenset[str] = frozenset()
    """Each stands for all under it too."""
    ranges: frozenset[str] = frozenset()

    def with_those_of(self, manifests: Iterable[Manifest]) -> Self:
        settings = [manifest.network for manifest in manifests]
        return type(self)(
            self.names.union(*(network.get("excluded_names", ()) for network in settings)),
            self.ranges.union(*(network.get("excluded_ranges", ()) for network in settings)),
        )

    def has_name(self, host: str) -> bool:
        labels = host.split(".")
        return any(".".join(labels[at:]) in self.names for at in range(len(labels)))

    def shown_sql(self, db: DuckDBPyConnection, source: str) -> str:
        """The condition for the rows of a source like `hosts` that may be named."""
        conditions = [f"outcome <> '{Outcome.EXCLUDED}'"]
        if self.names:
            pattern = rf"(^|\.)({'|'.join(map(re.escape, sorted(self.names)))})$"
            conditions.append(f"NOT regexp_matches(host, {literal(pattern)})")
        if networks := list(map(ipaddress.ip_network, self.ranges)):
            every = map(
                ipaddress.ip_address, stream(db, f"SELECT DISTINCT ip FROM {source} WHERE ip NOTNULL")
            )
            inside = [str(ip) for ip in every if any(ip in network for network in networks)]
            conditions.append(f"coalesce(ip, '') NOT IN {literals(['-', *inside])}")
        return " AND ".join(conditions)
