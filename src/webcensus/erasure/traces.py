"""Which rows of a survey belong to the names that it is to forget, and which of their values may stay."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection

from webcensus.estimators.safe_values import held_by, safe_values
from webcensus.facts.core.declaration import Declaration
from webcensus.facts.template import template
from webcensus.names.clean import registrable_domain
from webcensus.names.stand_ins import StandIns
from webcensus.store.database import batches, host_in, identifier, stream
from webcensus.store.folder import Folder
from webcensus.store.personal import Holds
from webcensus.store.tables import HOSTS, stored_value_sql

_VISITS = """(
    FROM visits_log UNION ALL BY NAME FROM visits UNION ALL BY NAME FROM deep_visits_log
    UNION ALL BY NAME FROM renders_log
)"""
_LINKS = f"""(
    SELECT host, unnest(hosts) AS found, is_link FROM (
        SELECT host, discovered AS hosts, true AS is_link FROM {_VISITS}
        UNION ALL SELECT host, discovered, true FROM crawls_log
        UNION ALL SELECT host, cnames, false FROM answers_log
    )
)"""
_IS_OWN = "host IN (FROM own)"
_MORE_THAN_ANY = 2**31


@dataclass(frozen=True)
class Traces:
    listed: Sequence[str] = ()
    """The names of the list that are to be forgotten."""
    spared: frozenset[str] = frozenset()
    """Other listed names that look alike."""
    own: frozenset[str] = frozenset()
    """All hosts whose rows are theirs: also unlisted ones, and stand-ins from an earlier `forget` of them."""
    found_through_them: frozenset[str] = frozenset()
    """Unlisted hosts that no other site names, as a person's profile elsewhere. They count as own."""
    showing: frozenset[str] = frozenset()
    """Other names whose redirects ended at a page of theirs."""
    framing: frozenset[str] = frozenset()
    """Other names whose visits fetched anything from them."""
    domains: frozenset[str] = frozenset()
    templates: frozenset[str] = frozenset()
    families: Mapping[str, str] = field(default_factory=dict)
    """The new key of each family that has no other names."""
    facts: Sequence[Declaration] = ()
    safe: Mapping[str, Collection[str]] = field(default_factory=dict)
    """By column of `hosts`, those of their values that are our labels, or that other names have too."""
    kept: Mapping[str, Collection[str]] = field(default_factory=dict)
    """By kept column, those of their values that stay."""

    @cached_property
    def keys(self) -> pa.Array:
        every = self.own | self.showing | self.framing | self.templates | self.families.keys()
        return pa.array(every, pa.string())

    @cached_property
    def fact_columns(self) -> dict[str, Holds]:
        columns = ((column.name, fact) for fact in self.facts for column in fact.columns)
        return {name: held_by(name, fact) for name, fact in columns}


def mentioning(values: pa.Array, stand_ins: StandIns) -> set[int]:
    """The rows that may hold a name, at any depth."""
    if pa.types.is_list(values.type):
        inner = sorted(mentioning(values.flatten(), stand_ins))
        return set(pc.list_parent_indices(values).take(inner).to_pylist()) if inner else set()
    if pa.types.is_struct(values.type):
        return set().union(*(mentioning(field, stand_ins) for field in values.flatten()))
    if values.type not in (pa.string(), pa.binary()) or values.null_count == len(values):
        return set()
    # Arrow has the texts end to end, so that one scan reads them all.
    _, offsets, texts = values.buffers()
    starts = np.frombuffer(offsets, np.int32)[values.offset : values.offset + len(values) + 1]
    ends = [starts[0] + end for _, end in stand_ins.hits(texts[starts[0] : starts[-1]].to_pybytes())]
    return set((np.searchsorted(starts, ends) - 1).tolist())


def find_traces(
    db: DuckDBPyConnection, folder: Folder, stand_ins: StandIns, clear: Collection[str], smallest_group: int
) -> Traces:
    """It leaves the tables `own` and `own_rows` in `db`."""
    earlier = StandIns(list(map(stand_ins.of, stand_ins.names)), stand_ins.key)

    def similar(select: str, to: StandIns) -> Iterator[dict[str, str]]:
        """The rows of a query whose first column has the text of a name in it."""
        for rows in batches(db.sql(select)):
            yield from rows.take(pa.array(mentioning(rows[0], to), pa.int64())).to_pylist()

    def theirs(select: str) -> set[str]:
        """Of the hosts in a query's one column."""
        hosts = f"FROM ({select}) AS _(host)"
        return {
            row["host"] for to in (stand_ins, earlier) for row in similar(hosts, to) if to.covers(row["host"])
        }

    alike = list(similar("SELECT host, domain FROM names", stand_ins))
    listed = [row["host"] for row in alike if stand_ins.covers(row["host"])]
    others = (name for row in alike if not stand_ins.covers(row["host"]) for name in row.values())
    tables = ("names", "all_answers", "domain_answers_log", "zone_records", "captures", "deep_visits_log")
    own = theirs(" UNION ALL ".join(f"SELECT host FROM {table}" for table in tables))
    contacted = (
        own | theirs(f"SELECT {host_in('url')} FROM requests") | theirs(f"SELECT final_host FROM {_VISITS}")
    )
    for name, hosts in (("own", own), ("contacted", contacted)):
        db.execute(f"CREATE OR REPLACE TABLE {name} AS SELECT unnest(?::TEXT[]) AS host", [sorted(hosts)])
    domains = frozenset(map(registrable_domain, own))
    showing = set(stream(db, f"SELECT host FROM {_VISITS} WHERE final_host IN (FROM contacted)")) - own
    framing = (
        f"SELECT DISTINCT host FROM requests WHERE {host_in('url')} IN (FROM contacted) AND host NOTNULL"
    )
    # A visit has the links of its frames too.
    is_theirs = f"({_IS_OWN} OR (is_link AND host IN ({framing})))"
    found_only = f"""
        SELECT found FROM {_LINKS} WHERE found IN (SELECT found FROM {_LINKS} WHERE {is_theirs})
        GROUP BY found HAVING bool_and({is_theirs}) AND found NOT IN (SELECT host FROM names)
    """
    found = {
        host
        for host in stream(db, found_only)
        if not (registrable_domain(host) in domains or stand_ins.covers(host))
    }
    alone = f"""
        SELECT family FROM names WHERE family IN (SELECT family FROM names WHERE {_IS_OWN})
        GROUP BY family HAVING bool_and({_IS_OWN})
    """
    templates = f"SELECT {stored_value_sql(template.declaration, 'template')} FROM {_VISITS} WHERE {_IS_OWN}"
    has_hosts = folder.file(HOSTS).exists()
    return Traces(
        listed=listed,
        spared=frozenset(name for name in others if stand_ins.hits(name.encode())),
        own=frozenset(own | found),
        found_through_them=frozenset(found),
        showing=frozenset(showing),
        framing=frozenset(stream(db, framing)) - own,
        domains=domains,
        templates=frozenset(filter(None, stream(db, templates))),
        # A key that is itself a name changes as that name does: an audit's `unit` may be either.
        families={family: stand_ins.made_up(family) for family in stream(db, alone) if family not in own},
        facts=folder.hosts().facts if has_hosts else folder.facts_of_visits(),
        safe=dict(_safe_facts(db, folder, own | showing)) if has_hosts else {},
        kept={
            name: frozenset() if name in clear else _common_cells(db, place, smallest_group)
            for place, name in enumerate(folder.manifest.kept_columns, 1)
        },
    )


def _safe_facts(
    db: DuckDBPyConnection, folder: Folder, own: set[str]
) -> Iterator[tuple[str, frozenset[str]]]:
    """To erase a value that another name's row keeps would hide nothing, and would change a figure."""
    hosts = folder.hosts()
    source = hosts.unlabelled().source()
    db.execute(
        f"CREATE OR REPLACE TABLE own_rows AS FROM {source} WHERE host IN (SELECT unnest(?::TEXT[]))",
        [[*own]],
    )
    columns = [("server", None), *((column.name, fact) for fact in hosts.facts for column in fact.columns)]
    for name, fact in columns:
        if held_by(name, fact) is Holds.VALUE:
            is_list = str(db.sql(f"SELECT {identifier(name)} FROM own_rows").types[0]).endswith("[]")
            values = f"unnest({identifier(name)})" if is_list else identifier(name)
            shared = f"""
                SELECT DISTINCT value FROM (SELECT {values} AS value FROM {source} ANTI JOIN own_rows USING (host))
                WHERE value IN (SELECT {values} FROM own_rows)
            """
            labels = safe_values(db, "own_rows", name, fact, _MORE_THAN_ANY)
            yield name, labels.union(map(str, stream(db, shared)))


def _common_cells(db: DuckDBPyConnection, place: int, smallest_group: int) -> frozenset[str]:
    """A value that only they have goes, however many their domains are."""
    cells = f"(SELECT host, domain, kept[{place}] AS cell, lower(trim(cell)) AS value FROM names)"
    alike = f"(FROM {cells} WHERE value IN (SELECT value FROM {cells} WHERE {_IS_OWN}))"
    common = safe_values(db, alike, "value", None, smallest_group)
    shared = f"SELECT DISTINCT cell, value FROM {alike} WHERE value IN (SELECT value FROM {alike} WHERE NOT {_IS_OWN})"
    return frozenset(cell for cell, value in db.execute(shared).fetchall() if value in common)
