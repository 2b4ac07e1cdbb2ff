"""Finding the files of a survey that cannot be read, and reopening the stages that make them again."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from webcensus.errors import InputError
from webcensus.store.folder import Folder
from webcensus.store.manifest import Stage
from webcensus.store.tables import (
    ANSWERS,
    AUDIT,
    CAPTURES,
    CATEGORY_LABELS,
    DEEP_TABLES,
    DOMAIN_ANSWERS,
    HOSTS,
    INVALID,
    NAMES,
    NETWORKS,
    OBSERVED,
    READINGS,
    SAMPLE,
    VISITS,
    ZONE_RECORDS,
)

_ANALYSE_AGAIN = "repeat the `analyse` command, which makes it again"
_LABELS = (AUDIT.name, CATEGORY_LABELS.name)
_MADE_BY = {
    NAMES.name: Stage.NAMES,
    INVALID.name: Stage.NAMES,
    ZONE_RECORDS.name: Stage.NAMES,
    CAPTURES.name: Stage.NAMES,
    ANSWERS.name: Stage.RESOLVE,
    SAMPLE.name: Stage.SAMPLE,
    VISITS.name: Stage.VISIT,
    DOMAIN_ANSWERS.name: Stage.DERIVE,
    NETWORKS.name: Stage.DERIVE,
    HOSTS: Stage.DERIVE,
}


def damaged(folder: Folder) -> Iterator[tuple[str, Path]]:
    """Each table's name with its files that are unreadable, or missing although their stage is done."""
    for table in (*OBSERVED, *DEEP_TABLES, CATEGORY_LABELS):
        files = folder.files(table)
        yield from ((table.name, path) for path in files if not is_readable(path))
        if len(files) < folder.manifest.parts.get(table.name, 0):
            yield table.name, folder.path / table.name / "*.parquet"
        stage = _MADE_BY.get(table.name)
        if (
            stage
            and folder.manifest.is_done(stage)
            and not (files or table.appended or table is ZONE_RECORDS)
        ):
            yield table.name, folder.file(table.name)
    if folder.manifest.is_done(Stage.DERIVE) and not is_readable(folder.file(HOSTS)):
        yield HOSTS, folder.file(HOSTS)


def is_readable(path: Path) -> bool:
    try:
        with pq.ParquetFile(path, pre_buffer=False) as file:  # or it keeps all that it has read
            for _ in file.iter_batches(batch_size=8192, use_threads=False):
                pass
    except (OSError, ValueError, pa.ArrowException):
        return False
    return True


@contextlib.contextmanager
def damage_named(folder: Folder) -> Iterator[None]:
    """Where reading a survey fails because of a damaged file, say which, and how to get it back."""
    try:
        yield
    except (duckdb.Error, pa.ArrowException, OSError, InputError) as error:
        ours = isinstance(error, InputError) and "parquet" not in str(error).lower()  # a query's own fault
        for name, path in () if ours else damaged(folder):
            command = "deep" if name in {table.name for table in DEEP_TABLES} else folder.manifest.command
            mend = f"repeat the `{command}` command, which makes it again"
            if name in _LABELS:
                mend = "delete it, and import the labels again"
            elif name == READINGS.name:
                mend = _ANALYSE_AGAIN
            raise InputError(f"{path} is damaged or missing: {mend}") from None
        raise


def set_aside(folder: Folder) -> list[Path]:
    """Rename the damaged files and reopen their stages. A person's labels are not ours to make again."""
    found = [(name, path) for name, path in damaged(folder) if name not in _LABELS]
    tables = {name for name, _ in found}
    if tables == {READINGS.name} and folder.manifest.is_done(Stage.DERIVE):
        raise InputError(f"{found[0][1]} is damaged: {_ANALYSE_AGAIN}")
    if VISITS.name in tables:  # the parts that are made again take the lost ones' numbers
        found += [(READINGS.name, path) for path in folder.files(READINGS)]
    manifest = folder.manifest
    for name, _ in found:
        if name == READINGS.name:
            manifest.reopen(Stage.DERIVE)
        elif name in _MADE_BY:
            # An import fills the tables before its visits all at once.
            early = manifest.command != "run" and _MADE_BY[name] is not Stage.DERIVE
            manifest.reopen(Stage.NAMES if early else _MADE_BY[name])
        elif manifest.deep:
            manifest.deep["finished"] = None
    folder.save()
    for name, path in found:
        if path.exists():
            path.replace(path.with_suffix(".damaged"))
        manifest.parts.pop(name, None)
    folder.save()
    return [path for _, path in found]
