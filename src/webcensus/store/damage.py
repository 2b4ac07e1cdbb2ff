"""Finding the files of a survey that cannot be read, and reopening the stages that make them again."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from webcensus.errors import InputError
from webcensus.progress import log
from webcensus.store.folder import Folder
from webcensus.store.manifest import Stage
from webcensus.store.stages import STAGES, TABLES, stage_of
from webcensus.store.tables import READINGS, VISITS, Table


def damaged(folder: Folder) -> Iterator[tuple[Table, Path, Stage | None]]:
    """The files that are unreadable, or missing although their stage is done. Each comes with that stage."""
    manifest = folder.manifest
    done = [plan for plan in STAGES.values() if manifest.is_done(plan.milestone)]
    for table in TABLES:
        files = folder.files(table)
        stage = stage_of(table)
        yield from ((table, path, stage) for path in files if not is_readable(path))
        if len(files) < manifest.parts.get(table.name, 0):
            yield table, folder.path / table.name / "*.parquet", stage
        if not (files or table.appended) and any(table in plan.writes for plan in done):
            yield table, folder.file(table.name), stage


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
        if isinstance(error, InputError) and "parquet" not in str(error).lower():
            raise  # a query's own fault
        for _, path, stage in damaged(folder):
            raise _refusal(folder, path, stage) from None
        raise


def _refusal(folder: Folder, path: Path, stage: Stage | None) -> InputError:
    mend = "delete it, and import the labels again"
    if stage:
        mend = (
            f"repeat the `{STAGES[stage].command or folder.manifest.command}` command, which makes it again"
        )
    return InputError(f"{path} is damaged or missing: {mend}")


def repair(folder: Folder) -> None:
    """Set the damaged files aside and reopen their stages. A person's labels are not ours to make again."""
    found = [(table, path, stage) for table, path, stage in damaged(folder) if stage]
    tables = {table.name for table, _, _ in found}
    if tables == {READINGS.name} and folder.manifest.is_done(Stage.DERIVE):
        raise _refusal(folder, folder.file(READINGS.name), Stage.REREAD)
    if VISITS.name in tables:  # the parts that are made again take the lost ones' numbers
        found += [(READINGS, path, Stage.REREAD) for path in folder.files(READINGS)]
    for stage in {stage for _, _, stage in found}:
        # An import fills the tables before its visits all at once.
        is_early = folder.manifest.command == "import" and stage in (Stage.RESOLVE, Stage.SAMPLE, Stage.VISIT)
        folder.reopen(Stage.NAMES if is_early else stage)
    for table, path, _ in found:
        if path.exists():
            path.replace(path.with_suffix(".damaged"))
        folder.manifest.parts.pop(table.name, None)
        if table is READINGS:
            log.warning(f"{path} is set aside, which undoes what `analyse` found: run it again afterwards")
        else:
            log.warning(f"{path} is damaged or missing, and is made again")
    folder.save()
