"""The first stage: host lists to the tables `names` and `invalid`, deduplicated on disk."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from webcensus.errors import InputError
from webcensus.estimators.sample import LARGEST_FAMILY, LIST, NO_PLACES, Places, families_sql, u, u_sql
from webcensus.names.clean import NameParts, split_name
from webcensus.names.entries import Entry, Invalid, Names, Record, ZoneRecord
from webcensus.names.lists import read_records
from webcensus.progress import Progress, log
from webcensus.store import memory
from webcensus.store.database import Cut, batches, by_slices, parquet, scalar, stream
from webcensus.store.folder import Folder
from webcensus.store.manifest import Stage
from webcensus.store.stages import label
from webcensus.store.tables import COUNT, INVALID, MUST_VISIT, NAMES, TEXT, TEXTS, ZONE_RECORDS, Table, schema
from webcensus.www import NAMES_ITS_DOMAIN, with_www, without_www_sql

Kept = Sequence[str | None]

_BATCH = 65_536
_LEAST_SORT_BYTES = 200 * 10**6
_INVALID, _OF_ZONES = "invalid.parquet", "of_zones.parquet"
_ENTRIES = Table("entries", schema(host=TEXT, domain=TEXT, suffix=TEXT, key=TEXT, kept=TEXTS, place=COUNT))
# Of every line, so that a list is counted although only a sample of it is kept.
_HASHES = Table("hashes", schema(names=COUNT, registrations=COUNT))
_LABEL = "split_part(domain, '.', 1)"
_IS_SUBDOMAIN = f"NOT ({NAMES_ITS_DOMAIN})"


def heads_sql(seed: str, share: float, places: Places = NO_PLACES) -> str:
    """SQL for whether a name's registered domain is in the sample. Without that, a sub-domain heads nothing."""
    return f"{u_sql(seed, LIST, _LABEL, places.get(LIST))} < {share!r}" if share < 1 else "true"


@dataclass(frozen=True, slots=True)
class ListSample:
    """`--sample` draws before any look-up. docs/method/estimates.md says what is drawn together."""

    seed: str
    share: float
    wanted: Collection[str] = frozenset()
    """The names that are kept whatever the draw."""

    def may_hold(self, name: str, domain: str, key: str) -> bool:
        """It decides for a domain and its `www.`. A sub-domain's fate depends on how many its domain has."""
        if (name != domain and name != with_www(domain)) or u(self.seed, LIST, key) < self.share:
            return True
        return name in self.wanted

    def drawn_sql(self, source: str) -> str:
        """The rows of `source` (`host`, `domain`, `key`) that are in the sample. The table `wanted_names` must exist.

        The sub-domains of a crowded domain, as a free host's are, are drawn one by one. Its shortest goes with the
        domain, so that a drawn domain always has a name.
        """
        own = without_www_sql("host")
        return f"""
            SELECT * EXCLUDE (stands_alone) REPLACE (if(stands_alone, NULL, key) AS key)
            FROM (
                SELECT listed.*, ({_IS_SUBDOMAIN} AND {own} <> shortest) IS TRUE AS stands_alone
                FROM {source} AS listed LEFT JOIN (
                    SELECT domain, arg_min({own}, (length(host), host)) AS shortest FROM {source}
                    WHERE {_IS_SUBDOMAIN} GROUP BY domain HAVING count(*) > {LARGEST_FAMILY}
                ) USING (domain)
            )
            WHERE {u_sql(self.seed, LIST, f"if(stands_alone, {own}, {_LABEL})")} < {self.share!r}
               OR host IN (FROM wanted_names)
        """


class WholeList(NamedTuple):
    """What a survey remembers of a list that it does not keep whole."""

    size: dict[str, int]
    """The numbers of names and registrations, where a sample is drawn."""
    tlds: list[str]


def read_lists(
    db: duckdb.DuckDBPyConnection,
    scratch: Path,
    lists: Sequence[str],
    cells: Mapping[str, Any],
    *,
    sample: ListSample | None = None,
    progress: Progress,
) -> WholeList:
    """Give `db` the views `listed`, with each distinct name; `unusable`, with the invalid lines; and `of_zones`.

    `cells` has the options `column`, `sheet` and `keep`. With a `sample` the views hold only what is drawn.
    """
    keep = cells.get("keep", ())
    entries, hashes = scratch / "entries.parquet", scratch / "hashes.parquet"
    suffixes: set[str] = set()
    read = 0
    with _writer(entries, _ENTRIES) as good, _writer(hashes, _HASHES) as counted:
        for hosts, kept in _read(db, scratch, lists, cells, progress):
            batch = _entries(hosts, kept, read)
            suffixes.update(batch["suffix"].unique().to_pylist())
            if sample:
                domains, keys = batch["domain"].to_pylist(), batch["key"].to_pylist()
                hashed = [list(map(hash, unit)) for unit in (hosts, domains)]
                counted.write_batch(pa.record_batch(hashed, _HASHES.schema))
                batch = batch.filter(pa.array(map(sample.may_hold, hosts, domains, keys), pa.bool_()))
            good.write_batch(batch)
            read += len(hosts)
    _add_distinct_view(db, entries, keep, sample)
    of_drawn = "SEMI JOIN listed USING (host)" if sample else ""
    db.execute(f"CREATE VIEW of_zones AS FROM {parquet([scratch / _OF_ZONES])} {of_drawn}")
    size = {
        unit: scalar(db, f"SELECT count(*) FROM (SELECT DISTINCT {unit} FROM {parquet([hashes])})")
        for unit in _HASHES.schema.names
        if sample
    }
    return WholeList(size, sorted({suffix.rpartition(".")[2] for suffix in suffixes}))


def sorted_names(
    db: duckdb.DuckDBPyConnection,
    scratch: Path,
    lists: Sequence[str],
    cells: Mapping[str, Any],
    progress: Progress,
) -> Iterator[list[str]]:
    """Read the lists now, and give their distinct names in batches. `db` gets the view `unusable`."""
    file = scratch / "hosts.parquet"
    with _writer(file, MUST_VISIT) as writer:
        for hosts, _ in _read(db, scratch, lists, cells, progress):
            writer.write_batch(pa.record_batch([hosts], MUST_VISIT.schema))
    # A sort fills all the memory that it may have, and is hardly slower for spilling sooner.
    db.execute(f"SET memory_limit = '{max(memory.database_bytes() // 2, _LEAST_SORT_BYTES)}B'")
    return _without_repeats(batches(db.sql(f"FROM {parquet([file])} ORDER BY host")))


def _without_repeats(in_order: Iterable[pa.RecordBatch]) -> Iterator[list[str]]:
    last = None
    for batch in in_order:
        if hosts := batch.column(0).unique().to_pylist():
            yield hosts[1:] if hosts[0] == last else hosts
            last = hosts[-1]


def _read(
    db: duckdb.DuckDBPyConnection,
    scratch: Path,
    lists: Sequence[str],
    cells: Mapping[str, Any],
    progress: Progress,
) -> Iterator[tuple[list[str], list[Kept]]]:
    """Batches of names, with their kept cells if there are any. After the last, `db` has the view `unusable`."""
    options = {"column": cells.get("column"), "sheet": cells.get("sheet"), "keep": cells.get("keep", ())}
    noted: list[ZoneRecord] = []
    lacking: dict[str | None, list[str]] = defaultdict(list)
    lacks = (lambda wanted, fault: lacking[wanted].append(fault)) if lists[1:] else None
    read = 0
    with _writer(scratch / _INVALID, INVALID) as bad, _writer(scratch / _OF_ZONES, ZONE_RECORDS) as zones:
        for path in lists:
            records = read_records(path, **options, note=noted.append, lacks=lacks)
            for hosts, kept, faults in _in_batches(records):
                bad.write_batch(INVALID.batch([(storable(path), *fault) for fault in faults]))
                zones.write_batch(ZONE_RECORDS.batch(noted))
                noted.clear()
                yield hosts, kept
                read += len(hosts) + len(faults)
                progress(label(Stage.NAMES), read, None)
    _say_what_lacks(lacking, len(lists))
    db.execute(f"CREATE VIEW unusable AS FROM {parquet([scratch / _INVALID])}")


def _in_batches(records: Iterable[Record]) -> Iterator[tuple[list[str], list[Kept], list[Invalid]]]:
    """Either all names of a list have cells to keep, or none has."""
    hosts: list[str] = []
    kept: list[Kept] = []
    faults: list[Invalid] = []
    for record in records:
        if isinstance(record, Entry):
            hosts.append(record.name)
            if record.kept:
                kept.append(record.kept)
        elif isinstance(record, Names):
            hosts += record.names
        else:
            faults.append(record)
        if len(hosts) + len(faults) >= _BATCH:
            yield hosts, kept, faults
            hosts, kept, faults = [], [], []
    yield hosts, kept, faults


def _writer(file: Path, table: Table) -> pq.ParquetWriter:
    """For a file that is read once, from front to back."""
    return pq.ParquetWriter(file, table.schema, use_dictionary=["suffix"], write_statistics=False)


def _entries(hosts: Sequence[str], kept: Sequence[Kept | None], first: int) -> pa.RecordBatch:
    # In one flat list, since a tuple that is held for each name keeps the garbage collector busy.
    parts, width = list(chain.from_iterable(map(split_name, hosts))), len(NameParts._fields)
    split = (parts[at::width] for at in range(width))
    places = np.arange(first, first + len(hosts))
    return pa.record_batch([hosts, *split, kept or pa.nulls(len(hosts), TEXTS), places], _ENTRIES.schema)


def _say_what_lacks(lacking: Mapping[str | None, Sequence[str]], lists: int) -> None:
    """Some lists may be empty, or lack a column, but not all. The key None has the empty ones."""
    empty = len(lacking.get(None, ()))
    for wanted, faults in lacking.items():
        if len(faults) == lists - (0 if wanted is None else empty):
            raise InputError(faults[0])
    for wanted in filter(None, lacking):
        for fault in lacking[wanted]:
            log.warning(f"{fault.partition(';')[0]}, so it is read without {wanted!r}")


def list_hosts(db: duckdb.DuckDBPyConnection, scratch: Path, select: str, keep: Sequence[str]) -> None:
    """Give `db` the view `listed` for the rows of a query, which has `host` and `kept`."""
    entries = scratch / "entries.parquet"
    found = stream(db, f"SELECT row FROM ({select}) AS row")
    with _writer(entries, _ENTRIES) as writer:
        while rows := list(islice(found, _BATCH)):
            hosts, kept = ([row[column] for row in rows] for column in ("host", "kept"))
            writer.write_batch(_entries(hosts, kept, 0))
    _add_distinct_view(db, entries, keep)


def _add_distinct_view(
    db: duckdb.DuckDBPyConnection, entries: Path, keep: Sequence[str] = (), sample: ListSample | None = None
) -> None:
    """A name that is listed twice keeps, of each column, the first value that is not empty."""
    places = range(1, len(keep) + 1)
    kept = f"[{', '.join(f'arg_min(kept[{at}], place)' for at in places)}]" if keep else "NULL::TEXT[]"
    differ = " OR ".join(f"min(kept[{at}]) <> max(kept[{at}])" for at in places) or "false"
    distinct = (
        f"SELECT host, domain, suffix, key, {kept} AS kept, {differ} AS differ FROM some_entries GROUP BY ALL"
    )
    drawn = sample.drawn_sql("distinct_names") if sample else "FROM distinct_names"
    db.from_arrow(MUST_VISIT.batch([(host,) for host in sample.wanted] if sample else [])).create(
        "wanted_names"
    )
    listed = by_slices(
        db,
        pq.read_metadata(entries).num_rows,
        lambda: (
            f"WITH distinct_names AS ({distinct}), drawn_names AS ({drawn}) {families_sql('drawn_names')}"
        ),
        some_entries=Cut(parquet([entries]), "coalesce(key, host)"),
    )
    db.execute(f"CREATE VIEW listed AS FROM {listed}")
    [(count, first)] = db.execute(
        f"SELECT count(*), min(host) FROM listed WHERE differ AND {bool(keep)}"
    ).fetchall()
    if count:
        log.warning(
            f"{count:,} names, such as {first}, are listed more than once with different values to keep: "
            "each column has the first that is not empty"
        )


def storable(path: str) -> str:
    return path.encode(errors="replace").decode()


def listed_digest(db: duckdb.DuckDBPyConnection, rows: str = "listed") -> str:
    """Equal for two lists with the same names and kept values, in whatever order and shape."""
    return str(scalar(db, f"SELECT bit_xor(md5_number(concat(host, kept::TEXT))) FROM {rows}"))


def store_names(folder: Folder, db: duckdb.DuckDBPyConnection) -> None:
    columns = ", ".join(NAMES.schema.names)
    folder.write(db, NAMES.name, f"SELECT {columns} FROM listed")
