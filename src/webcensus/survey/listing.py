"""The first stage: host lists to the tables `names` and `invalid`, deduplicated on disk."""

import contextlib
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from webcensus.errors import InputError
from webcensus.estimators.sample import LARGEST_FAMILY, LIST, NO_PLACES, Places, families_sql, u, u_sql
from webcensus.names.clean import split_name
from webcensus.names.entries import ZoneRecord
from webcensus.names.lists import Entry, read_list
from webcensus.progress import Progress, log
from webcensus.store.database import Cut, by_slices, parquet, scalar, stream
from webcensus.store.folder import Folder
from webcensus.store.manifest import Stage
from webcensus.store.stages import label
from webcensus.store.tables import COUNT, INVALID, MUST_VISIT, NAMES, TEXT, TEXTS, ZONE_RECORDS, Table, schema
from webcensus.www import NAMES_ITS_DOMAIN, with_www, without_www_sql

_BATCH = 65_536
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

    def may_hold(self, entry: Sequence[Any]) -> bool:
        """It decides for a domain and its `www.`. A sub-domain's fate depends on how many its domain has."""
        name, domain, _suffix, key, _kept, _place = entry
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
    column, sheet, keep = cells.get("column"), cells.get("sheet"), cells.get("keep", ())
    files = [scratch / f"{name}.parquet" for name in ("entries", "invalid", "of_zones", "hashes")]
    entries, invalid, of_zones, hashes = files
    noted: list[ZoneRecord] = []
    suffixes: set[Any] = set()
    lacking: dict[str | None, list[str]] = defaultdict(list)
    lacks = (lambda wanted, fault: lacking[wanted].append(fault)) if lists[1:] else None
    with contextlib.ExitStack() as stack:
        good, bad, zones, counted = (
            stack.enter_context(pq.ParquetWriter(file, table.schema, use_dictionary=table is not _HASHES))
            for file, table in zip(files, (_ENTRIES, INVALID, ZONE_RECORDS, _HASHES), strict=True)
        )
        read = 0
        for path in lists:
            records = read_list(path, column=column, keep=keep, sheet=sheet, note=noted.append, lacks=lacks)
            while chunk := list(islice(records, _BATCH)):
                rows = [
                    (record.name, *split_name(record.name), record.kept or None, place)
                    for place, record in enumerate(chunk, read)
                    if isinstance(record, Entry)
                ]
                if len(rows) < len(chunk):
                    faults = [(storable(path), *record) for record in chunk if not isinstance(record, Entry)]
                    bad.write_batch(INVALID.batch(faults))
                suffixes.update(map(itemgetter(_ENTRIES.schema.get_field_index("suffix")), rows))
                if sample:
                    counted.write_batch(_hashes_of(rows))
                    rows = list(filter(sample.may_hold, rows))
                good.write_batch(_ENTRIES.batch(rows))
                zones.write_batch(ZONE_RECORDS.batch(noted))
                noted.clear()
                read += len(chunk)
                progress(label(Stage.NAMES), read, None)
        zones.write_batch(ZONE_RECORDS.batch(noted))
    _say_what_lacks(lacking, len(lists))
    _add_distinct_view(db, entries, keep, sample)
    db.execute(f"CREATE VIEW unusable AS FROM {parquet([invalid])}")
    of_drawn = "SEMI JOIN listed USING (host)" if sample else ""
    db.execute(f"CREATE VIEW of_zones AS FROM {parquet([of_zones])} {of_drawn}")
    size = {
        unit: scalar(db, f"SELECT count(*) FROM (SELECT DISTINCT {unit} FROM {parquet([hashes])})")
        for unit in _HASHES.schema.names
        if sample
    }
    return WholeList(size, sorted({suffix.rpartition(".")[2] for suffix in suffixes}))


def _hashes_of(entries: Sequence[Sequence[Any]]) -> pa.RecordBatch:
    columns = (map(itemgetter(_ENTRIES.schema.get_field_index(name)), entries) for name in ("host", "domain"))
    return pa.record_batch([list(map(hash, column)) for column in columns], _HASHES.schema)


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
    rows = ((row["host"], *split_name(row["host"]), row["kept"], 0) for row in found)
    with pq.ParquetWriter(entries, _ENTRIES.schema) as writer:
        while chunk := list(islice(rows, _BATCH)):
            writer.write_batch(_ENTRIES.batch(chunk))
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
