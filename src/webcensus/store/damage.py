"""Finding the files of a survey that cannot be read, and reopening the stages that make them again."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from webcensus.errors import InputError, RunError, require_damage
from webcensus.progress import log
from webcensus.store import holdings
from webcensus.store.database import cause_of
from webcensus.store.folder import Folder
from webcensus.store.holdings import Loss, Refusal
from webcensus.store.manifest import Stage
from webcensus.store.stages import TABLES, mark_pending


def damaged(folder: Folder, read_whole: Callable[[Loss], bool] = lambda _: True) -> list[Loss]:
    """The files that are missing or cut short, and those with a damaged row among the ones to `read_whole`."""
    losses = list(holdings.losses(folder.path, folder.manifest))
    for table in TABLES:
        for path in holdings.files_of(folder.path, folder.manifest, table)[0]:
            loss = Loss.of_table(table, path)
            if read_whole(loss) and loss not in losses and not is_readable(path):
                losses.append(loss)
    return losses


def is_readable(path: Path) -> bool:
    try:
        with pq.ParquetFile(path, pre_buffer=False) as file:  # or it keeps all that it has read
            for _ in file.iter_batches(batch_size=8192, use_threads=False):
                pass
    except (OSError, ValueError, pa.ArrowException) as error:
        require_damage(path, error)
        return False
    return True


@contextlib.contextmanager
def damage_named(folder: Folder) -> Iterator[None]:
    """Where reading a survey fails because of a damaged file, say which, and how to get it back."""
    began = time.time()
    try:
        yield
    except BrokenPipeError:
        raise
    except (duckdb.Error, pa.ArrowException, OSError, InputError) as error:
        if isinstance(error, Refusal) or (
            isinstance(error, InputError) and "parquet" not in str(error).lower()
        ):
            raise  # it is named already, or it is a query's own fault
        losses = [loss for loss in damaged(folder) if loss.table]
        if losses := [loss for loss in losses if str(loss.path) in str(error)] or losses:
            raise losses[0].refusal(folder.manifest) from None
        if not folder.has_committed and _has_changed(folder, began):
            raise RunError(f"another command changed {folder.path} while it was read: try again") from None
        if isinstance(error, duckdb.IOException):
            raise RunError(
                f"cannot go on in {folder.path} ({cause_of(error)}): mend that, and repeat the command"
            ) from None
        raise


def _has_changed(folder: Folder, since: float) -> bool:
    """DuckDB opens a file anew for each query, and so may read a new one by the old one's footer."""
    files = (path for table in TABLES for path in folder.files(table))
    return any(path.stat().st_ctime > since for path in files)


def repair(folder: Folder, losses: Sequence[Loss]) -> None:
    """Set the damaged files aside and reopen their stages. A table of one file stays missing until it is written."""
    manifest = folder.manifest
    for loss in losses:
        assert loss.stage and loss.table
        log.warning(f"{loss.path} is damaged or missing, and is made again")
        # An import fills the tables before its visits all at once.
        is_early = manifest.command == "import" and loss.stage in (Stage.RESOLVE, Stage.SAMPLE, Stage.VISIT)
        if loss.stage is not Stage.REREAD:  # `analyse` does all its stages anyway
            mark_pending(manifest, Stage.NAMES if is_early else loss.stage)
        if loss.table.appended:
            _give_up_part(folder, loss)
        folder.being_made_again.add(loss.table.name)
        _set_aside(folder, loss.path)
    folder.save()


def give_up(folder: Folder, losses: Sequence[Loss]) -> None:
    """Go on without files that nothing can make again."""
    for loss in losses:
        log.warning(f"{loss.path} is given up")
        if loss.table and loss.table.appended:
            _give_up_part(folder, loss)
        folder.disown(loss.path.name)
        _set_aside(folder, loss.path)
    folder.save()


def _give_up_part(folder: Folder, loss: Loss) -> None:
    assert loss.table
    name = loss.path.relative_to(folder.path).as_posix()
    folder.manifest.lost_parts[name] = folder.last_part(loss.table)


def _set_aside(folder: Folder, path: Path) -> None:
    if path.exists():
        aside = path.replace(path.with_suffix(".damaged"))
        folder.undoing.callback(aside.replace, path)
