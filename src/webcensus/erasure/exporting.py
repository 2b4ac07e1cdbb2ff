"""`export`: a survey's rows and weights with no name, title, URL or address, for sharing with a paper."""

import hashlib
import re
import secrets
from collections.abc import Iterator, Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection

from webcensus.errors import InputError
from webcensus.estimators.columns import Columns
from webcensus.estimators.dimensions import Dimension
from webcensus.estimators.safe_values import held_by, is_built_in
from webcensus.facts.core.declaration import ValueType
from webcensus.present.plain_text import Format, print_rows
from webcensus.present.redaction import Lists, redacted, secrets_of
from webcensus.store.damage import damage_named
from webcensus.store.database import batches, identifier, stream
from webcensus.store.drafts import users_file
from webcensus.store.folder import Folder
from webcensus.store.kept_rules import kept_rules
from webcensus.store.opt_outs import OptOuts
from webcensus.store.personal import Holds
from webcensus.store.tables import HOSTS, LIST_WEIGHT, NOT_TOLD

_NUMBERED = {"domain": "domain_id", "family": "family_id", "ip": "address_id"}
# This is only their order. The declarations say which columns are exported.
_FIRST = (
    *("suffix", "heads_domain", "sampled", "weight", "families", "sampled_families", "visited", "outcome"),
    *("site", "could_not_tell", "status", "complete", "certificate", "category", "redirect"),
    *("structure_families", "content_families", "vendor", "product", "version", "front", "origin"),
    *("os", "os_version", "os_source", "os_confidence", "asn", "country"),
)
# No figure rests on these, and a search of public scans or of the certificate logs would lead from them to a site.
_TRACEABLE = ("server", "tcp_signature", "certificate_expires")
_ADDRESS = re.compile(
    r"(?<![\d.])\d{1,3}(?:\.\d{1,3}){3}(?![\d.])|(?:[0-9a-f]{1,4}:){2,}[0-9a-f:]+", re.IGNORECASE
)


def export_survey(path: Path, out: Path, smallest_group: int, key: str | None) -> int:
    """It gives the number of rows. Their order and all numbering follow from the `key`, or else from chance."""
    folder = Folder.open_finished(path)
    if out.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"--out takes a file that ends in .csv or .parquet, not {out}")
    if folder.path.resolve() in out.resolve().parents:
        raise InputError(f"{out} is inside the survey: give another --out")
    if key is not None and not key.strip():
        raise InputError("--key is empty: give a long secret text, or leave it out for a random order")
    salt = hashlib.sha256((key or secrets.token_hex()).encode(errors="surrogatepass")).hexdigest()
    with damage_named(folder), folder.connect() as db:
        with kept_rules(folder).in_force():  # their words are labels too
            columns = [*_numbers(salt), *_columns(db, folder, smallest_group)]
        select = ", ".join(f"{sql} AS {identifier(name)}" for name, sql in columns)
        # The order of the rows must say nothing of the names either.
        db.execute(
            f"CREATE TABLE shared AS SELECT {select}, {_shuffled('host', salt)} AS _place FROM {HOSTS}"
        )
        _withhold(db, folder, salt)
        rows = batches(db.sql("SELECT * EXCLUDE (_place) FROM shared ORDER BY _place"))
        with users_file(out) as draft:
            _write(rows, draft, out.suffix.lower())
    return folder.hosts().rows


def _shuffled(column: str, salt: str) -> str:
    """SQL to order by. Each column has an order of its own, or a row's place would tell whether it is a `www.`."""
    return f"md5_number('{salt} {column} ' || {column})"


def _numbers(salt: str) -> Iterator[tuple[str, str]]:
    for column, name in _NUMBERED.items():
        yield name, f"if({column} NOTNULL, dense_rank() OVER (ORDER BY {_shuffled(column, salt)}), NULL)"


def _columns(db: DuckDBPyConnection, folder: Folder, smallest_group: int) -> Iterator[tuple[str, str]]:
    """The name and SQL of each column that its declaration lets out. Those that tables are made of come first."""
    facts = folder.hosts().facts
    kept = folder.manifest.kept_columns
    # A user's numbers and dates are put in bands, as those of the list are.
    theirs = [
        column.name
        for fact in facts
        for column in fact.columns
        if not is_built_in(fact) and column.type is not ValueType.TEXTS
    ]
    columns = Columns(db, HOSTS, facts, [*kept, *theirs], smallest_group)
    uses = [column.name for fact in facts if fact.name == "use" for column in fact.columns]
    tabled = [table.column for table in columns.dimensions([*uses, *kept])]
    rest = [name for name in columns.names if not name.startswith("_")]
    dimensions = {table.column: table for table in columns.dimensions(rest)}
    yield "list_weight", LIST_WEIGHT
    for name in dict.fromkeys([*_FIRST, *tabled, NOT_TOLD, *rest]):
        if name == NOT_TOLD:
            yield "inconclusive_facts", name
        elif sql := _exported(dimensions[name]):
            yield name, sql


def _exported(column: Dimension) -> str | None:
    if column.is_kept:
        return column.value
    if not column.is_recorded or (column.field or column.column) in _TRACEABLE:
        return None
    if column.field == "network" and not column.is_list:  # without a database, it is a block of addresses
        return "if(asn NOTNULL, network, NULL)"
    match held_by(column.column, column.fact):
        case Holds.VALUE:
            return column.cell
        case Holds.LABEL:
            return identifier(column.column)
        case Holds.ADDRESS if column.fact:  # what a database says of the address, and not the address
            return identifier(column.column)
    return None


def _withhold(db: DuckDBPyConnection, folder: Folder, salt: str) -> None:
    """A common value or a network's name can hold a listed name or an address."""
    table = db.sql("FROM shared")
    types = dict(zip(table.columns, map(str, table.types), strict=True))
    values = {}
    for name, kind in types.items():
        if kind in (ValueType.TEXT, ValueType.TEXTS):
            texts = f"unnest({identifier(name)})" if kind == ValueType.TEXTS else identifier(name)
            distinct = f"SELECT DISTINCT text FROM (SELECT {texts} AS text FROM shared) WHERE text NOTNULL"
            # Withheld names are numbered in this order.
            values[name] = list(stream(db, f"FROM ({distinct}) ORDER BY {_shuffled('text', salt)}"))
    secret = secrets_of(db, Lists.of([folder]), OptOuts().with_those_of([folder.manifest]))
    for name, shown in redacted(values, secret, public=values["suffix"]).items():
        if not name.endswith(("version", "versions")):  # one such as 1.25.3.1 has the form of an address
            shown = [_ADDRESS.sub("[address]", text) for text in shown]
        changes = {old: new for old, new in zip(values[name], shown, strict=True) if old != new}
        if changes:
            _replace(db, identifier(name), changes, is_list=types[name] == ValueType.TEXTS)


def _replace(db: DuckDBPyConnection, column: str, changes: Mapping[str, str], *, is_list: bool) -> None:
    if is_list:
        # Sorted anew, or its place in the list would tell how a withheld name begins.
        items = f"list_transform({column}, lambda item: coalesce($2[list_position($1, item)], item))"
        update = f"SET {column} = list_sort({items}) WHERE list_has_any({column}, $1)"
    else:
        pairs = "(SELECT unnest($1::TEXT[]) AS _old, unnest($2::TEXT[]) AS _new)"
        update = f"SET {column} = _new FROM {pairs} WHERE {column} = _old"
    db.execute(f"UPDATE shared {update}", [[*changes], [*changes.values()]])


def _write(rows: pa.RecordBatchReader, path: Path, suffix: str) -> None:
    if suffix == ".csv":
        with path.open("w", encoding="utf-8", newline="") as file:
            print_rows(rows, Format.CSV, file)
        return
    with pq.ParquetWriter(path, rows.schema, compression="zstd") as writer:
        for batch in rows:
            writer.write_batch(batch)
