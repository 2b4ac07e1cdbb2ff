"""`export`: a survey's rows and weights with no name, title, URL or address, for sharing with a paper."""

import re
import secrets
from collections.abc import Iterator, Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection

from webcensus.errors import InputError
from webcensus.estimators.columns import Columns
from webcensus.estimators.dimensions import ITS_OWN
from webcensus.facts.core.declaration import Base
from webcensus.facts.core.registry import built_in
from webcensus.present.plain_text import Format, print_rows
from webcensus.present.redaction import redacted, secrets_of
from webcensus.store.damage import damage_named
from webcensus.store.database import batches, identifier, literal, stream
from webcensus.store.folder import Folder
from webcensus.store.opt_outs import OptOuts
from webcensus.store.tables import HOSTS, LIST_WEIGHT, NOT_TOLD

# A column is exported only if it is here, or is one that tables are made of.
_FIRST = (
    *("suffix", "heads_domain", "sampled", "weight", "families", "sampled_families", "visited", "outcome"),
    *("site", "could_not_tell", "status", "complete", "certificate", "category", "redirect"),
    *("structure_families", "content_families", "vendor", "product", "version", "front", "origin"),
    *("os", "os_version", "os_source", "os_confidence", "asn", "country"),
)
_NUMBERED = {"domain": "domain_id", "family": "family_id", "ip": "address_id"}
_ADDRESS = re.compile(
    r"(?<![\d.])\d{1,3}(?:\.\d{1,3}){3}(?![\d.])|(?:[0-9a-f]{1,4}:){2,}[0-9a-f:]+", re.IGNORECASE
)


def export_survey(path: Path, out: Path, smallest_group: int) -> int:
    """It gives the number of rows."""
    folder = Folder.open_finished(path)
    if out.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"--out takes a file that ends in .csv or .parquet, not {out}")
    if folder.path.resolve() in out.resolve().parents:
        raise InputError(f"{out} is inside the survey: give another --out")
    with damage_named(folder), folder.connect() as db:
        select = ", ".join(
            f"{sql} AS {identifier(name)}" for name, sql in _columns(db, folder, smallest_group)
        )
        # The order of the rows must say nothing of the names either.
        db.execute(f"CREATE TABLE shared AS SELECT {select} FROM hosts ORDER BY random()")
        _withhold(db, folder)
        rows = batches(db.sql("FROM shared"))
        try:
            with folder.writing(out.absolute()) as draft:
                _write(rows, draft, out.suffix.lower())
        except OSError as error:
            raise InputError(f"cannot write {out} ({error.strerror}): give another place") from None
    return folder.hosts().rows


def _columns(db: DuckDBPyConnection, folder: Folder, smallest_group: int) -> Iterator[tuple[str, str]]:
    """Each exported column's name and SQL."""
    facts = folder.hosts().facts
    kept = folder.manifest.kept_columns
    salt = literal(secrets.token_hex(16))
    for column, name in _NUMBERED.items():
        yield name, f"if({column} NOTNULL, dense_rank() OVER (ORDER BY md5_number({salt} || {column})), NULL)"
    yield "list_weight", LIST_WEIGHT
    yield from ((name, name) for name in _FIRST)
    yield "network", "if(asn NOTNULL, network, NULL)"  # without a database, it is a block of addresses
    ours = {fact.declaration.name for fact in built_in()}
    theirs = [
        column.name for fact in facts if fact.name not in ours for column in fact.columns if column.heading
    ]
    uses = [
        column.name for fact in facts if fact.name == "use" and fact.version for column in fact.columns[:2]
    ]
    # A user's fact may be as personal as a kept column.
    for dimension in Columns(db, HOSTS, facts, [*kept, *theirs], smallest_group).dimensions([*uses, *kept]):
        column, name = dimension.column, identifier(dimension.column)
        if dimension.is_kept and not dimension.is_list:
            yield column, dimension.value
        elif column not in (*_FIRST, "network") and not dimension.is_kept:
            is_text = db.sql(f"SELECT {name} FROM hosts").types == ["VARCHAR"]
            if (
                is_text and dimension.among is Base.REGISTRATIONS
            ):  # a provider, which may be the domain itself
                name = f"if({name} = domain, '{ITS_OWN}', {name})"
            yield column, name
    yield "inconclusive_facts", NOT_TOLD


def _withhold(db: DuckDBPyConnection, folder: Folder) -> None:
    """A banner or a network's name can hold a listed name or an address."""
    table = db.sql("FROM shared")
    texts = [name for name, kind in zip(table.columns, table.types, strict=True) if kind == "VARCHAR"]
    values = {name: list(stream(db, f"SELECT DISTINCT {identifier(name)} FROM shared")) for name in texts}
    secret = secrets_of(db, [folder.file(HOSTS)], OptOuts().with_those_of([folder.manifest]))
    for name, shown in redacted(values, secret, public=values["suffix"]).items():
        if not name.endswith("version"):  # one such as 1.25.3.1 has the form of an address
            shown = [text and _ADDRESS.sub("[address]", text) for text in shown]
        changes = {old: new for old, new in zip(values[name], shown, strict=True) if old != new}
        _replace(db, identifier(name), changes)


def _replace(db: DuckDBPyConnection, column: str, changes: Mapping[str, str]) -> None:
    if changes:
        pairs = "(SELECT unnest($1::TEXT[]) AS _old, unnest($2::TEXT[]) AS _new)"
        db.execute(
            f"UPDATE shared SET {column} = _new FROM {pairs} WHERE {column} = _old",
            [[*changes], [*changes.values()]],
        )


def _write(rows: pa.RecordBatchReader, path: Path, suffix: str) -> None:
    if suffix == ".csv":
        with path.open("w", encoding="utf-8", newline="") as file:
            print_rows(rows, Format.CSV, file)
        return
    with pq.ParquetWriter(path, rows.schema, compression="zstd") as writer:
        for batch in rows:
            writer.write_batch(batch)
