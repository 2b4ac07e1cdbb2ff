"""A survey's folder. Any number may read it; one process, which holds its lock, writes."""

import contextlib
import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import duckdb
import pyarrow.parquet as pq

from webcensus.errors import InputError, RunError
from webcensus.facts.core.declaration import Declaration
from webcensus.progress import log
from webcensus.store import holdings, old_formats
from webcensus.store.database import empty_database, literal, parquet, stream
from webcensus.store.drafts import drafting, sync
from webcensus.store.holdings import ARCHIVE as ARCHIVE
from webcensus.store.holdings import AUDIT_RULES as AUDIT_RULES
from webcensus.store.holdings import PAGES as PAGES
from webcensus.store.holdings import REPORT_OPTIONS as REPORT_OPTIONS
from webcensus.store.holdings import RULES, Loss, Refusal
from webcensus.store.hosts import Hosts, read_labels
from webcensus.store.manifest import FORMAT, Manifest, Stage
from webcensus.store.stages import HOSTS_FILE, STAGES, TABLES, mark_pending
from webcensus.store.stale import REPORT as REPORT
from webcensus.store.stale import UNDER_A_REPORT, mark_reports_stale
from webcensus.store.tables import (
    ANALYSIS_CAPTURES,
    ANALYSIS_VISITS,
    ANSWERS,
    CAPTURES,
    CATEGORY_LABELS,
    HOSTS,
    READINGS,
    RENDERS,
    STAMP_KEY,
    VISITS,
    Stamp,
    Table,
    read_stamp,
    with_all_versions,
)
from webcensus.store.views import create_views, joining_views, rows_in, table_views

MANIFEST = "survey.json"
DISCOVERED = "discovered.txt"
FOUND_HOSTS = "deep-discovered.txt"
WORK = "work"
_WRITING = "COMPRESSION zstd, COMPRESSION_LEVEL 1, ROW_GROUP_SIZE 32768"  # each thread holds a row group
_LOCK_TRIES, _LOCK_PAUSE = 20, 0.05  # seconds
DECIDED = ".replacing"


class Folder:
    def __init__(self, path: Path, manifest: Manifest) -> None:
        self.path = path.absolute()
        self.manifest = old_formats.completed(manifest)
        if manifest.files is None:
            old_formats.infer_holdings(self.path, manifest)
        # The rest is of the writer alone.
        self.being_made_again: set[str] = set()  # tables
        self.has_committed = False  # any file but the manifest
        self.last_saved: str | None = None
        self.undoing = contextlib.ExitStack()  # what takes a repair back

    @property
    def work(self) -> Path:
        """The writer's scratch space: nothing in it counts as done. It is made on use, since the disk may be full."""
        (self.path / WORK).mkdir(exist_ok=True)
        return self.path / WORK

    @classmethod
    def open(cls, path: Path) -> "Folder":
        if not (path / MANIFEST).is_file():
            raise InputError(
                f"{path} is not a survey folder (no {MANIFEST}): give the --out of a run or import"
            )
        _finish_replacing(path)
        return cls(path, Manifest.read(path / MANIFEST))

    @classmethod
    @contextlib.contextmanager
    def claim(cls, path: Path, fresh: Manifest) -> Iterator["Folder"]:
        """Lock the folder. It takes the manifest `fresh` unless work is committed in it. See `open_to_write`."""
        made = not path.exists()
        with locked(path):
            folder = cls(path, _take(path, fresh))
            if folder.manifest is fresh:
                folder.save()
            shutil.rmtree(path / WORK, ignore_errors=True)
            try:
                yield folder
            except InputError:
                # Bad input leaves nothing in the way of good.
                if not (folder.manifest.is_done(Stage.NAMES) or folder.last_part(ANSWERS)):
                    shutil.rmtree(path if made else path / CAPTURES.name, ignore_errors=True)
                    if not made and folder.manifest.parts.pop(CAPTURES.name, 0):
                        folder.save()
                raise
            finally:
                shutil.rmtree(path / WORK, ignore_errors=True)

    @classmethod
    def open_finished(cls, path: Path) -> "Folder":
        """Open a folder that holds the figures of a run or an import."""
        folder = cls.open(path)
        folder.require_finished()
        return folder

    def require_finished(self) -> None:
        manifest = self.manifest
        if manifest.command not in ("run", "import"):
            raise InputError(f"{self.path} was made by `{manifest.command}`: this takes runs and imports")
        if not manifest.is_done(Stage.DERIVE):
            raise InputError(f"{self.path} is not finished: run its command again, or wait for it")

    def save(self) -> None:
        holdings.record(self.path, self.manifest)
        manifest = self.manifest
        if manifest.forgotten or manifest.lost_parts or manifest.questions or RULES in (manifest.files or ()):
            manifest.format = FORMAT  # older code would pass over these
        self.write_manifest(self.manifest.to_json())

    def write_manifest(self, text: str) -> None:
        file = self.path / MANIFEST
        if not file.exists() or file.read_bytes() != text.encode():
            with self.writing(file) as draft:
                draft.write_text(text, encoding="utf-8")
        self.last_saved = text

    def disown(self, name: str) -> None:
        """The survey need no longer hold this file, which the caller deletes before it saves the manifest."""
        self.manifest.files = [held for held in self.manifest.files or () if held != name]

    def upgrade(self) -> None:
        """Call it before writing anything with a stamp, which the code of format 1 would misread."""
        if self.manifest.format < FORMAT:
            self.manifest.format = FORMAT
            self.save()

    def has_begun(self, stage: Stage) -> bool:
        """Whether it has committed any work."""
        growing = [table for table in STAGES[stage].writes if table.appended]
        return any(map(self.files, growing)) if growing else self.manifest.is_done(STAGES[stage].milestone)

    def reopen(self, stage: Stage) -> None:
        mark_pending(self.manifest, stage)
        self.save()

    def finish(self, *stages: Stage) -> None:
        self.manifest.stages.update(dict.fromkeys(stages, "done"))
        self.save()

    def drop_analysis(self) -> None:
        """Delete what an unfinished `analyse` has done."""
        self.manifest.analysis = None
        self.save()
        for table in (ANALYSIS_VISITS, ANALYSIS_CAPTURES):
            shutil.rmtree(self.path / table.name, ignore_errors=True)

    @contextlib.contextmanager
    def writing(self, path: Path) -> Iterator[Path]:
        """Give a draft to write, then make it `path`: whole or not at all, also after a power cut."""
        with drafting(path) as draft:
            yield draft
            self.has_committed |= path.name != MANIFEST

    def file(self, name: str) -> Path:
        return self.path / f"{name}.parquet"

    def files(self, table: Table) -> list[Path]:
        """It refuses a table that has lost a file, so that nobody reads half of one."""
        found, missing = holdings.files_of(self.path, self.manifest, table)
        if missing and table.name not in self.being_made_again:
            raise Loss.of_table(table, missing[0]).refusal(self.manifest)
        return found

    def last_part(self, table: Table) -> int:
        return holdings.last_part(self.path, self.manifest, table)

    def rows(self, table: Table) -> int:
        """How many a table has, replaced ones too."""
        return sum(pq.read_metadata(path).num_rows for path in self.files(table))

    def hosts(self) -> Hosts:
        self.files(HOSTS_FILE)
        self.files(CATEGORY_LABELS)
        hosts = Hosts.read(self.file(HOSTS), self.manifest, read_labels(self.file(CATEGORY_LABELS.name)))
        if (self.manifest.render or {}).get("finished") and hosts.template_column:
            return replace(hosts, renders=rows_in(RENDERS, self.files(RENDERS)))
        return hosts

    def stamp(self, path: Path) -> Stamp:
        return read_stamp(pq.read_metadata(path).metadata) or old_formats.stamp_of(self.manifest)

    def visit_files(self) -> list[Path]:
        """The files that hold the visits in force: what `analyse` last made of them, and the parts since."""
        readings = self.files(READINGS)
        last = self.stamp(readings[0]).last_part if readings else 0
        return [*readings, *(part for part in self.files(VISITS) if int(part.stem) > last)]

    def facts_of_visits(self) -> list[Declaration]:
        """The facts that were read with the pages at hand, with the versions that they were read by."""
        return with_all_versions(
            fact for path in self.visit_files() for fact in self.stamp(path).facts if fact.needs.in_visit
        )

    def write(
        self, db: duckdb.DuckDBPyConnection, name: str, select: str, stamp: Stamp | None = None
    ) -> None:
        """Replace a table with the result of a query."""
        if stamp:
            self.upgrade()
        stamped = f", KV_METADATA {{{literal(STAMP_KEY)}: {literal(stamp.to_json())}}}" if stamp else ""
        with self.writing(self.file(name)) as draft:
            db.execute(f"COPY ({select}) TO {literal(draft)} (FORMAT parquet, {_WRITING}{stamped})")
            if name in UNDER_A_REPORT:
                mark_reports_stale(self, UNDER_A_REPORT[name])

    def write_list(self, db: duckdb.DuckDBPyConnection, name: str, select: str) -> None:
        """Replace a host list with the one column of a query."""
        with self.writing(self.path / name) as draft, draft.open("w") as file:
            file.writelines(f"{host}\n" for host in stream(db, select))

    @contextlib.contextmanager
    def connect(self, *, writer: bool = False) -> Iterator[duckdb.DuckDBPyConnection]:
        """A database with a view of each table as it is committed now."""
        with (
            tempfile.TemporaryDirectory(prefix="webcensus-", dir=self.work if writer else None) as spill,
            empty_database(Path(spill)) as db,
        ):
            refusals: dict[Path, Refusal] = {}
            create_views(db, self._views(refusals, writer=writer))
            try:
                yield db
            except duckdb.OutOfMemoryException:
                raise RunError("the tables do not fit in the memory budget: give a higher --memory") from None
            except (duckdb.Error, InputError) as error:
                for path, refusal in refusals.items():
                    if path.name in str(error):
                        raise refusal from None
                raise

    def _views(self, refusals: dict[Path, Refusal], *, writer: bool) -> Iterator[tuple[str, str]]:
        """A table that has lost a file fails only the queries that need it: its views read a path of `refusals`."""
        for table in (*TABLES, ANALYSIS_VISITS, ANALYSIS_CAPTURES) if writer else TABLES:
            if table.name in (READINGS.name, HOSTS):  # the first shows through `visits`
                continue
            try:
                in_force = self.visit_files() if table is VISITS and self.files(READINGS) else None
                yield from table_views(table, self.files(table), in_force)
            except Refusal as refusal:
                refusals[nowhere := self.path / f"lost-{table.name}"] = refusal
                for view, _ in table_views(table, [], None):
                    yield view, f"FROM {parquet([nowhere])}"
        yield from joining_views(TABLES)
        if self.manifest.is_done(Stage.DERIVE):
            hosts = self.hosts().unlabelled() if writer else self.hosts()  # labels stay out of the files
            yield HOSTS, f"FROM {hosts.source()}"


def surveys_in(path: Path) -> list[Path]:
    """Those in a folder of surveys. A survey's own folder has none."""
    return [] if (path / MANIFEST).exists() else sorted(file.parent for file in path.glob(f"*/{MANIFEST}"))


def finished_surveys(paths: Iterable[Path]) -> list[Folder]:
    """By date. A folder of surveys stands for those in it that are finished and not held back."""
    folders = []
    for path in paths:
        inner = surveys_in(path)
        if not inner:
            folders.append(Folder.open_finished(path))
        for survey in inner:
            try:
                if (folder := Folder.open_finished(survey)).manifest.published is False:
                    raise InputError(f"`monthly` has held back or replaced {survey}")
                folders.append(folder)
            except InputError as error:
                log.warning(f"A survey is left out: {error}")
    if not folders:
        raise InputError("this needs a survey that is finished: give the --out of a run or import")
    return by_date(folders)


def by_date(folders: Iterable[Folder]) -> list[Folder]:
    distinct = {folder.path.resolve(): folder for folder in folders}
    return sorted(distinct.values(), key=lambda folder: (folder.manifest.date, folder.manifest.started))


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Make a folder if need be, and keep other commands from writing in it."""
    try:
        path.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_RDONLY)
    except OSError as error:
        raise InputError(f"cannot use {path} as the survey folder: {error.strerror}") from None
    try:
        _lock(path, descriptor)
        yield
    finally:
        os.close(descriptor)


def _lock(path: Path, descriptor: int) -> None:
    """A report holds the lock for a moment, which is worth waiting for."""
    for _ in range(_LOCK_TRIES):
        with contextlib.suppress(BlockingIOError):
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(_LOCK_PAUSE)
    raise InputError(f"another webcensus is working in {path}: wait for it, or give another --out")


def _take(path: Path, fresh: Manifest) -> Manifest:
    if (path / MANIFEST).exists():
        _finish_replacing(path)
        found = Manifest.read(path / MANIFEST)
        begun = Folder(path, found)
        has_parts = any(begun.last_part(table) for table in TABLES if table.appended)
        if has_parts or found.is_done(Stage.NAMES):
            return found
        fresh.forgotten = sorted({*fresh.forgotten, *found.forgotten})  # an erasure outlasts a false start
        return fresh
    ours = {WORK, ARCHIVE, PAGES, RULES, DISCOVERED, REPORT, REPORT_OPTIONS}
    ours |= {table.name if table.appended else f"{table.name}.parquet" for table in TABLES}
    for entry in path.iterdir():
        if entry.name in ours:
            raise InputError(
                f"{path} is no survey folder, and a survey would overwrite its {entry.name}: give another --out"
            )
    return fresh


def replace_files(folder: Path, staged: Path) -> None:
    """Put all the files of `staged` in place as one step.

    One rename decides that they count, and whoever opens the survey next moves those that are not in place yet.
    """
    for path in [*staged.rglob("*"), staged]:
        sync(path)
    staged.rename(folder / DECIDED)
    sync(folder)
    _finish_replacing(folder)


def _finish_replacing(folder: Path) -> None:
    """Several processes may do this at once."""
    if not (decided := folder / DECIDED).exists():
        return
    for parent, _, names in os.walk(decided, topdown=False):
        with contextlib.suppress(FileNotFoundError):
            for name in names:
                with contextlib.suppress(FileNotFoundError):
                    Path(parent, name).replace(folder / Path(parent, name).relative_to(decided))
            sync(folder / Path(parent).relative_to(decided))
            Path(parent).rmdir()
