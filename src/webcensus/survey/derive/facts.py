"""The facts of each name in a slice of the addresses, as a table."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import repeat
from typing import Any

import duckdb
import pyarrow as pa

from webcensus.facts.core.declaration import Declaration, Need, ValueType
from webcensus.facts.core.observation import Location
from webcensus.facts.core.registry import Reading, Registry, built_in
from webcensus.observe.visit.reading import Known, read_domain, read_name
from webcensus.progress import log
from webcensus.store.database import batches
from webcensus.store.tables import COUNT, FLAG, TEXT, TEXTS, Findings, Table

_ARROW_TYPES = dict(zip(ValueType, (FLAG, COUNT, pa.float64(), TEXT, TEXTS), strict=True))
_FINDINGS = "first_status, first_headers, status, headers, final_url, certificate, secure, facts, found_at"


def known_sql(names: str, visits: str, sites: str, networks: str, signatures: str) -> str:
    """What the facts are read from, for each of `names`. Only the `sites` among them have findings."""
    return f"""(
        WITH located AS (
            SELECT host, addresses, asn, network, country, redirects_inward, ip, domain, records
            FROM {names} LEFT JOIN {networks} USING (ip)
        )
        SELECT located.* EXCLUDE (ip), true AS has_home, tcp_signature, {_FINDINGS}, judged.outcome, connection_in_doubt
        FROM {visits} JOIN (SELECT host, outcome, connection_in_doubt FROM {sites}) AS judged USING (host)
        JOIN located USING (host) LEFT JOIN {signatures} AS signatures ON signatures.ip = located.ip
        UNION ALL BY NAME
        SELECT * EXCLUDE (ip), ip NOTNULL AS has_home FROM located ANTI JOIN {sites} USING (host)
    )"""


def rests_on_text(fact: Declaration) -> bool:
    """Whether it is read from the tables, and from what `forget` erases there. An address stays."""
    unread = (built.declaration.name for built in built_in() if built.function is None)
    return not fact.needs.in_visit and fact.name not in ("network", "ipv6", *unread)


class FactReader:
    """It reads the registry's facts, and takes those that were read in the visits as they are."""

    def __init__(
        self,
        registry: Registry,
        of_visits: Sequence[Declaration],
        kinds: Sequence[str],
        last_readings: Mapping[str, Mapping[str, Reading]],
    ) -> None:
        """`kinds` are those of the DNS records that the survey has. `last_readings` are the manifest's."""
        self._last_readings = last_readings
        self._registry, self._of_visits = registry, of_visits
        with registry.rules.in_force():
            self._of_domains = registry.of_domains(kinds)
        unrecorded = [
            fact.declaration for fact in registry.needing(Need.DOMAIN) if fact not in self._of_domains
        ]
        self._facts = [fact for fact in registry.declared(in_visit=False) if fact not in unrecorded]
        self._facts += of_visits
        self._failures: Counter[str] = Counter()
        self._first_failures: dict[str, str] = {}
        # The columns go by their places, so that no name that a user chose can clash with one of ours.
        self.aliases: dict[tuple[str, str], str] = {}
        types = {"host": TEXT}
        for fact in self._facts:
            if fact.name not in registry.without_function:
                for column in fact.columns:
                    alias = self.aliases[fact.name, column.field] = f"fact_{len(self.aliases)}"
                    types[alias] = _ARROW_TYPES[column.type]
        self._table = Table("fact_values", pa.schema(types | {"not_told": TEXTS}))

    def declarations(self) -> list[Declaration]:
        return [replace(fact, failures=self._failures[fact.name]) for fact in self._facts]

    def warn_of_failures(self) -> None:
        for name, first in self._first_failures.items():
            log.warning(f"the fact {name} failed for {self._failures[name]:,} of the names, such as {first}")

    def read(self, db: duckdb.DuckDBPyConnection, known: str) -> str:
        """A table of `host`, the `aliases` and `not_told`, for those names of `known` that can have a fact."""
        table = self._table
        db.execute(f"DROP TABLE IF EXISTS {table.name}")
        db.from_arrow(table.batch([])).create(table.name)
        select = f"FROM {known}" if self._of_domains else f"FROM {known} WHERE has_home"
        # A connection of its own, since a write on `db` would end the stream.
        with db.cursor() as reader, self._registry.rules.in_force():
            for batch in batches(reader.sql(select)):
                columns = batch.to_pydict()
                rows = map(
                    self._row, _known(columns), columns["has_home"], columns["domain"], columns["records"]
                )
                db.from_arrow(table.batch(list(rows))).insert_into(table.name)
        return table.name

    def _row(
        self, known: Known, has_home: bool, domain: str, records: Mapping[str, list[str] | None] | None
    ) -> list[object]:
        readings = read_name(self._registry, self._of_visits, known) if has_home else {}
        if self._of_domains:
            readings |= read_domain(self._of_domains, domain, records or {})
        if (last := self._last_readings.get(known.host)) is not None:
            erased = (fact for fact in self._facts if rests_on_text(fact) and fact.key in readings)
            readings |= {fact.key: last.get(fact.versioned_key) for fact in erased}
        row: list[object] = [known.host]
        not_told = []
        for fact in self._facts:
            reading = readings.get(fact.key)
            if isinstance(reading, list):
                row += reading
                continue
            if fact.name not in self._registry.without_function:
                row += [None] * len(fact.columns)
            if fact.key in readings:
                not_told.append(fact.name)
            if reading:
                self._failures[fact.name] += 1
                self._first_failures.setdefault(fact.name, f"{known.host}: {reading}")
        return [*row, not_told]


def _known(columns: Mapping[str, list[Any]]) -> Iterator[Known]:
    locations = map(Location, *(columns[name] for name in Location._fields))
    visits = map(Findings, *(columns.get(name, repeat(None)) for name in Findings._fields))
    findings = (visit if visit.outcome else None for visit in visits)
    return map(
        Known,
        columns["host"],
        columns["addresses"],
        locations,
        findings,
        columns["tcp_signature"],
        columns["redirects_inward"],
        columns["connection_in_doubt"],
    )
