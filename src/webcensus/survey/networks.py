"""The table `networks`: the network and country of each home address."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from webcensus.errors import InputError
from webcensus.identify.ipdb import Location, find_locations, find_places
from webcensus.store.database import scalar, stream
from webcensus.store.folder import Folder
from webcensus.store.manifest import Stage
from webcensus.store.tables import NETWORKS
from webcensus.survey.listing import describe_input
from webcensus.survey.network_cache import cached_table
from webcensus.survey.progress import Progress, log

NO_DATABASE = (
    "no address database, so networks are address blocks and countries unknown: "
    "run `webcensus ip-db update`, or give --ip-db FILE"
)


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
    return _locations(addresses, _choose(paths))


def locate(folder: Folder, databases: Databases, progress: Progress) -> None:
    """Write the table, unless the survey has it from these databases, or has it and is given none."""
    manifest = folder.manifest
    located = bool(folder.files(NETWORKS)) and (manifest.is_done(Stage.DERIVE) or _has_every_address(folder))
    if manifest.ip_dbs and not databases.given:
        if located:
            return
        databases = _choose([each["path"] for each in manifest.ip_dbs])  # a retry has found more addresses
    inputs = [describe_input(str(path)) for path in databases.paths]
    if located and [each["sha256"] for each in inputs] == [each["sha256"] for each in manifest.ip_dbs]:
        return
    progress("Locating", 0, None)
    with folder.connect(writer=True) as db:
        found = _locations(stream(db, "SELECT DISTINCT ip FROM answers WHERE ip IS NOT NULL"), databases)
        columns = [
            list(found),
            *([each[at] for each in found.values()] for at in range(len(Location._fields))),
        ]
        db.register("found", pa.table(columns, schema=NETWORKS.schema))
        # In this order, a run that is killed never leaves a table under the hashes of other files.
        folder.file(NETWORKS.name).unlink(missing_ok=True)
        finished = manifest.finished
        manifest.reopen(Stage.DERIVE)
        manifest.ip_dbs, manifest.finished = inputs, finished
        folder.save()
        folder.write(db, NETWORKS.name, "FROM found")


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


def _locations(addresses: Iterable[str], databases: Databases) -> dict[str, Location]:
    if not databases.paths:
        log.warning(NO_DATABASE)
    return find_locations(addresses, databases.paths)
