"""The facts of each name in a slice of the addresses, as a table."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import starmap

import duckdb
import pyarrow as pa

from webcensus.facts.core.declaration import Declaration, Need, ValueType
from webcensus.facts.core.observation import Location
from webcensus.facts.core.registry import Registry
from webcensus.observe.visit.reading import SIGNATURE_MARKS, Known, read_domain, read_name
from webcensus.progress import log
from webcensus.store.database import batches, literal
from webcensus.store.tables import COUNT, FLAG, TEXT, TEXTS, Findings, Table

_Records = dict[str, list[str] | None]

_ARROW_TYPES = dict(zip(ValueType, (FLAG, COUNT, pa.float64(), TEXT, TEXTS), strict=True))
_FULLNESS = ", ".join(f"contains(signature, {literal(mark)})" for mark in SIGNATURE_MARKS)
SIGNATURES = (
    f"SELECT ip, arg_max(signature, ({_FULLNESS}, signature)) AS tcp_signature FROM some_requests GROUP BY ip"
)

_FINDINGS = (
    "outcome",
    "first_status",
    "first_headers",
    "status",
    "headers",
    "final_url",
    "certificate",
    "secure",
    "facts",
)
_KNOWN = f"""
    WITH located AS (
        SELECT host, addresses, asn, network, country, yields, ip, domain, records
        FROM placed LEFT JOIN some_networks USING (ip)
    )
    SELECT domain, records, true AS has_home, host, addresses, asn, network, country, tcp_signature, yields,
           {", ".join(_FINDINGS)}
    FROM some_visits JOIN located USING (host) LEFT JOIN signatures ON signatures.ip = located.ip WHERE headers NOTNULL
    UNION ALL BY NAME
    SELECT * EXCLUDE (ip), ip NOTNULL AS has_home FROM located ANTI JOIN (FROM seen WHERE site) USING (host)
"""


class FactReader:
    """It reads the registry's facts, and takes those that were read in the visits as they are."""

    def __init__(self, registry: Registry, of_visits: Sequence[Declaration], kinds: Sequence[str]) -> None:
        """`kinds` are those of the DNS records that the survey has."""
        self._registry, self._of_visits = registry, of_visits
        with registry.rules.in_force():
            self._of_domains = registry.of_domains(kinds)
        unrecorded = [it.declaration for it in registry.needing(Need.DOMAIN) if it not in self._of_domains]
        self._facts = [*(it for it in registry.declared(in_visit=False) if it not in unrecorded), *of_visits]
        self._failures: Counter[str] = Counter()
        self._first_failures: dict[str, str] = {}
        # The columns go by their places, so that no name that a user chose can clash with one of ours.
        columns = [(fact.name, it) for fact in self._facts if fact.name != "category" for it in fact.columns]
        self.aliases = {(name, it.field): f"fact_{place}" for place, (name, it) in enumerate(columns)}
        types = {self.aliases[name, it.field]: _ARROW_TYPES[it.type] for name, it in columns}
        self._table = Table("fact_values", pa.schema({"host": TEXT, **types, "not_told": TEXTS}))

    def declarations(self) -> list[Declaration]:
        return [replace(fact, failures=self._failures[fact.name]) for fact in self._facts]

    def warn_of_failures(self) -> None:
        for name, first in self._first_failures.items():
            log.warning(f"the fact {name} failed for {self._failures[name]:,} of the names, such as {first}")

    def fill_table(self, db: duckdb.DuckDBPyConnection) -> None:
        """Make the table `fact_values` for those names of the table `placed` that can have a fact."""
        db.execute(f"DROP TABLE IF EXISTS {self._table.name}")
        db.from_arrow(self._table.batch([])).create(self._table.name)
        # A connection of its own, since a write on `db` would end the stream.
        with db.cursor() as reader, self._registry.rules.in_force():
            for batch in batches(reader.sql(_KNOWN + "WHERE has_home" * (not self._of_domains))):
                rows = list(starmap(self._row, _known(batch)))
                db.from_arrow(self._table.batch(rows)).insert_into(self._table.name)

    def _row(self, domain: str, records: _Records | None, has_home: bool, known: Known) -> list[object]:
        readings = read_name(self._registry, self._of_visits, known) if has_home else {}
        if self._of_domains:
            readings |= read_domain(self._of_domains, domain, records or {})
        row: list[object] = [known.host]
        not_told = []
        for fact in self._facts:
            reading = readings.get(fact.key)
            if isinstance(reading, list):
                row += reading
                continue
            if fact.name != "category":
                row += [None] * len(fact.columns)
            if fact.key in readings:
                not_told.append(fact.name)
            if reading:
                self._failures[fact.name] += 1
                self._first_failures.setdefault(fact.name, f"{known.host}: {reading}")
        return [*row, not_told]


def _known(batch: pa.RecordBatch) -> Iterator[tuple[str, _Records | None, bool, Known]]:
    rows = zip(*(column.to_pylist() for column in batch.columns), strict=True)
    for domain, records, has_home, host, addresses, asn, network, country, signature, yields, *found in rows:
        findings = Findings(**dict(zip(_FINDINGS, found, strict=True))) if found[0] else None
        known = Known(host, addresses, Location(asn, network, country), findings, signature, yields)
        yield domain, records, has_home, known
