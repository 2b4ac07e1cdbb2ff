"""Finding the files of a survey that cannot be read, and reopening the stages that make them again."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from webcensus.errors import InputError
from webcensus.progress import log
from webcensus.store.folder import Folder
from webcensus.store.manifest import Stage
from webcensus.store.stages import STAGES
from webcensus.store.tables import AUDIT, AUDIT_CHANCES, CATEGORY_LABELS, READINGS, VISITS, Table

_LABELS = (AUDIT, AUDIT_CHANCES, CATEGORY_LABELS)


class Damage(NamedTuple):
    table: Table
    path: Path
    stage: Stage | None
    """The one that makes it. A person's labels have none."""


def damaged(folder: Folder) -> Iterator[Damage]:
    """The files that are unreadable, or missing although their stage is done."""
    manifest, checked = folder.manifest, set()
    outputs = [(table, stage) for stage, plan in STAGES.items() for table in plan.outputs]
    for table, stage in (*outputs, *((table, None) for table in _LABELS)):
        if table.name in checked:
            continue
        checked.add(table.name)
        files = folder.files(table)
        yield from (Damage(table, path, stage) for path in files if not is_readable(path))
        if len(files) < manifest.parts.get(table.name, 0):
            yield Damage(table, folder.path / table.name / "*.parquet", stage)
        is_due = stage and table in STAGES[stage].writes and manifest.is_done(STAGES[stage].milestone)
        if is_due and not (files or table.appended):
            yield Damage(table, folder.file(table.name), stage)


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
        if damage := next(damaged(folder), None):
            raise _refusal(folder, damage) from None
        raise


def _refusal(folder: Folder, damage: Damage) -> InputError:
    mend = "delete it, and import the labels again"
    if damage.stage:
        mend = f"repeat the `{STAGES[damage.stage].command or folder.manifest.command}` command, which makes it again"
    return InputError(f"{damage.path} is damaged or missing: {mend}")


def repair(folder: Folder) -> None:
    """Set the damaged files aside and reopen their stages. A person's labels are not ours to make again."""
    found = [damage for damage in damaged(folder) if damage.stage]
    tables = {damage.table.name for damage in found}
    if tables == {READINGS.name} and folder.manifest.is_done(Stage.DERIVE):
        raise _refusal(folder, found[0])
    if VISITS.name in tables:  # the parts that are made again take the lost ones' numbers
        found += [Damage(READINGS, path, Stage.REREAD) for path in folder.files(READINGS)]
    for stage in {damage.stage for damage in found if damage.stage}:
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
