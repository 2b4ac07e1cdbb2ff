"""The table `networks`: the network and country of each home address."""

import os
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

import duckdb
import pyarrow as pa

from webcensus.errors import InputError, RunError
from webcensus.facts.core.observation import Location
from webcensus.facts.ipdb import (
    DatabaseFault,
    Place,
    block_of,
    check,
    find_locations,
    find_places,
    name_networks,
)
from webcensus.net.download import download
from webcensus.progress import Progress, log
from webcensus.store import memory
from webcensus.store.database import scalar, stream
from webcensus.store.folder import Folder
from webcensus.store.manifest import Manifest, Stage, describe_input, hashes_of
from webcensus.store.stages import label
from webcensus.store.tables import COUNT, NETWORKS, TEXT, Stamp, Table, schema

NO_DATABASE = (
    "no address database, so networks are address blocks and countries unknown: "
    "run `webcensus ip-db update`, or give --ip-db FILE"
)
_ADDRESSES_A_ROW = 4  # that take as much memory as one row of a slice
_PLACES = Table("places", schema(place=COUNT, asn=COUNT, network=TEXT, country=TEXT))
_TABLE_HOLDS = timedelta(days=365)
MAX_DOWNLOAD = 256 << 20
_MAX_UNPACKED = 1 << 30


def cached_table() -> Path:
    """The address table in the user's cache, which a survey uses when it is given none."""
    home = Path(os.environ.get("XDG_CACHE_HOME", ""))
    # The XDG specification has a relative path ignored.
    return (home if home.is_absolute() else Path.home() / ".cache") / "webcensus" / "ip2asn-combined.tsv.gz"


def update(url: str, seconds: float, max_bytes: int = MAX_DOWNLOAD) -> Path:
    """Replace the table with the one at `url`, once that has been read through without a fault."""
    table = cached_table()
    try:
        table.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".update-", dir=table.parent) as scratch:
            draft = Path(scratch) / table.name
            with draft.open("wb") as file:
                download(url, file, max_bytes=max_bytes, seconds=seconds)
                file.flush()
                os.fsync(file.fileno())
            check(draft, _MAX_UNPACKED)
            draft.replace(table)
    except DatabaseFault as fault:
        raise RunError(f"the cache is unchanged, because {url} {fault}") from None
    except OSError as error:
        raise RunError(
            f"cannot write in {table.parent} ({error.strerror}): set XDG_CACHE_HOME to another folder"
        ) from None
    return table


class Databases(NamedTuple):
    paths: list[Path]
    given: bool
    """False for the cached table, which never replaces what a survey already has."""


def databases(paths: Sequence[str]) -> Databases:
    """The files given, else the cached table. A bad one is refused now, before any network work."""
    chosen = _choose(paths)
    try:
        find_places([], chosen.paths)
    except InputError as error:
        if chosen.given:
            raise
        raise InputError(f"the cached table is unusable, so run `webcensus ip-db update`: {error}") from None
    return chosen


def look_up(addresses: Iterable[str], paths: Sequence[str] = ()) -> dict[str, Location]:
    """The location of each address, outside a survey: by the files given, else by the cached table."""
    chosen = _choose(paths)
    if not chosen.paths:
        log.warning(NO_DATABASE)
    _warn_if_outdated(chosen.paths, str(date.today()))
    return find_locations(addresses, chosen.paths)


def locate(folder: Folder, databases: Databases, progress: Progress) -> None:
    """Write the table, unless the survey has it from these databases, or has it and is given none."""
    files = folder.files(NETWORKS)
    before = folder.stamp(files[0]).ip_dbs if files else folder.manifest.ip_dbs
    located = bool(files) and (folder.manifest.is_done(Stage.DERIVE) or _has_every_address(folder))
    if before and not databases.given:
        if located:
            return
        databases = _choose([file["path"] for file in before])  # a retry has found more addresses
    elif not databases.given and (too_old := _too_old_for(folder.manifest, databases.paths)):
        log.warning(too_old)
        databases = Databases([], given=True)
    inputs = [describe_input(str(path)) for path in databases.paths]
    if located and hashes_of(inputs) == hashes_of(before):
        return
    progress(label(Stage.LOCATE), 0, None)
    if not databases.paths and not databases.given:
        log.warning(NO_DATABASE)
    _warn_if_outdated(databases.paths, _first_day(folder.manifest))
    with folder.connect(writer=True) as db:
        folder.write(db, NETWORKS.name, _networks_sql(db, databases.paths), Stamp(ip_dbs=tuple(inputs)))


def _first_day(manifest: Manifest) -> str:
    return (manifest.captured or [manifest.started])[0][:10]


def _warn_if_outdated(paths: Sequence[Path], observed: str) -> None:
    for path in paths:
        written = date.fromtimestamp(path.stat().st_mtime)
        if str(written + _TABLE_HOLDS) < observed:
            log.warning(
                f"the address table {path} dates from {written}, so it may name hosters of long ago: "
                "run `webcensus ip-db update`, or give a newer --ip-db"
            )


def _too_old_for(manifest: Manifest, cached: Sequence[Path]) -> str | None:
    """Addresses change hands, so today's table would name today's hosters for an old archive."""
    observed = _first_day(manifest)
    if cached and observed < str(date.fromtimestamp(cached[0].stat().st_mtime) - _TABLE_HOLDS):
        return (
            f"the responses begin on {observed}, over a year before the cached address table, so networks are "
            "address blocks and countries unknown: give --ip-db with a table of that time"
        )
    return None


def _networks_sql(db: duckdb.DuckDBPyConnection, paths: Sequence[Path]) -> str:
    """The rows of `networks`. The databases are read through once for each slice of the addresses."""
    db.execute("""
        CREATE TABLE homes AS SELECT DISTINCT ip FROM answers WHERE ip NOTNULL;
        CREATE TABLE placed (ip TEXT, place BIGINT, block TEXT);
    """)
    numbers: dict[Place, int] = {}
    counts: Counter[Place] = Counter()
    size = _ADDRESSES_A_ROW * memory.slice_rows()
    for first in range(0, scalar(db, "SELECT count(*) FROM homes"), size):
        places = find_places(
            stream(db, f"FROM homes WHERE rowid BETWEEN {first} AND {first + size - 1}"), paths
        )
        counts.update(places.values())
        numbered = [numbers.setdefault(place, len(numbers)) for place in places.values()]
        db.from_arrow(
            pa.table([list(places), numbered, list(map(block_of, places))], names=["a", "b", "c"])
        ).insert_into("placed")
    named = name_networks(counts)
    rows = [(number, *named.get(place, (None, None, place.country))) for place, number in numbers.items()]
    db.from_arrow(_PLACES.batch(rows)).create(_PLACES.name)
    return f"""
        SELECT ip, asn, {"network" if named else "block"} AS network, country
        FROM placed JOIN places USING (place)
    """


def _has_every_address(folder: Folder) -> bool:
    with folder.connect(writer=True) as db:
        return not scalar(db, "SELECT EXISTS (FROM answers ANTI JOIN networks USING (ip) WHERE ip NOTNULL)")


def _choose(paths: Sequence[str]) -> Databases:
    for path in paths:
        if not Path(path).is_file():
            raise InputError(f"--ip-db {path} is not a file: check the path")
    if paths:
        return Databases([Path(path) for path in paths], given=True)
    return Databases([path for path in [cached_table()] if path.is_file()], given=False)
