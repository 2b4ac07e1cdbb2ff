"""What a survey's folder must hold, and what it has lost. No row is read for that.

The manifest names each single file that the survey has written, and the last part of each growing table. Parts are
numbered from 1, so a gap is a loss too.
"""

import json
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from webcensus.errors import InputError, require_damage
from webcensus.store.manifest import Manifest, Stage
from webcensus.store.stages import STAGES, TABLES, stage_of
from webcensus.store.tables import Table

ARCHIVE = "responses.warc.gz"
PAGES = "pages.sqlite"
RULES = "kept-rules.json"
REPORT_OPTIONS = "report-options.json"
AUDIT_RULES = "audit-rules"
PART_KEY = b"webcensus.part"  # a part says which it is, so that a copy of another cannot pass for it
_OPTIONS = (RULES, REPORT_OPTIONS)
_SINGLE_FILES = (*(f"{table.name}.parquet" for table in TABLES if not table.appended), *_OPTIONS)


class Refusal(InputError):
    """It names a file that is lost."""


class Loss(NamedTuple):
    """A file that is missing or damaged."""

    table: Table | None
    path: Path
    stage: Stage | None = None
    """The one that makes it again."""

    @classmethod
    def of_table(cls, table: Table, path: Path) -> "Loss":
        return cls(table, path, stage_of(table))

    def command(self, manifest: Manifest) -> str | None:
        return (STAGES[self.stage].command or manifest.command) if self.stage else None

    def refusal(self, manifest: Manifest) -> Refusal:
        if command := self.command(manifest):
            otherwise = f"repeat the `{command}` command, which makes it again"
        else:
            otherwise = (
                f"go on without it after `webcensus prune{'' if self.path.name == PAGES else ' --lost'}`"
            )
        return Refusal(f"{self.path} is damaged or missing: put it back, or {otherwise}")


def part_name(table: Table, number: int) -> str:
    return f"{table.name}/{number:06}.parquet"


def part_numbers(path: Path, table: Table) -> list[int]:
    return sorted(int(part.stem) for part in (path / table.name).glob("[0-9]" * 6 + ".parquet"))


def last_part(path: Path, manifest: Manifest, table: Table) -> int:
    """The highest number that was ever given."""
    return max([manifest.parts.get(table.name, 0), *part_numbers(path, table)])


def files_of(path: Path, manifest: Manifest, table: Table) -> tuple[list[Path], list[Path]]:
    """The files of a table that are there, and those that are missing."""
    if not table.appended:
        file = path / f"{table.name}.parquet"
        if file.exists():
            return [file], []
        return [], [file] if file.name in (manifest.files or ()) else []
    numbers = {*part_numbers(path, table)}
    last = max([manifest.parts.get(table.name, 0), *numbers])
    found, missing = [], []
    for number in range(1, last + 1):
        name = part_name(table, number)
        last_at_loss = manifest.lost_parts.get(name)
        # A lost part that is put back counts again, unless its work has been done again since.
        if number in numbers and last_at_loss in (None, last):
            found.append(path / name)
        elif last_at_loss is None:
            missing.append(path / name)
    return found, missing


def record(path: Path, manifest: Manifest) -> None:
    """Add to the manifest what the folder has gained."""
    held = {name for name in _SINGLE_FILES if (path / name).exists()}
    if _is_whole_store(path / PAGES) and not (path / f"{PAGES}-journal").exists():
        held.add(PAGES)
    manifest.files = sorted({*(manifest.files or ()), *held})
    for table in TABLES:
        if table.appended and (last := last_part(path, manifest, table)):
            manifest.parts[table.name] = last
        if table.appended and manifest.lost_parts:
            for part in files_of(path, manifest, table)[0]:
                manifest.lost_parts.pop(part_name(table, int(part.stem)), None)  # it was put back in time


def losses(path: Path, manifest: Manifest) -> Iterator[Loss]:
    """All but the WARC's, whose length `commits.py` knows."""
    for table in TABLES:
        found, missing = files_of(path, manifest, table)
        yield from (Loss.of_table(table, file) for file in missing)
        yield from (Loss.of_table(table, file) for file in found if not has_footer(file))
    files = manifest.files or ()
    for name in _OPTIONS:
        if (name in files or (path / name).exists()) and not _is_json(path / name):
            yield Loss(None, path / name)
    if PAGES in files and not _is_whole_store(path / PAGES):
        yield Loss(None, path / PAGES)


def has_footer(file: Path) -> bool:
    try:
        written_as = (pq.read_metadata(file).metadata or {}).get(PART_KEY)
    except (OSError, ValueError, pa.ArrowException) as error:
        require_damage(file, error)
        return False
    return written_as in (None, f"{file.parent.name}/{file.name}".encode())


def _is_json(file: Path) -> bool:
    try:
        return isinstance(json.loads(file.read_bytes()), dict)
    except (OSError, ValueError) as error:
        require_damage(file, error)
        return False


def _is_whole_store(file: Path) -> bool:
    """SQLite's header gives the file's length. After a kill, that is true only once the journal is rolled back."""
    try:
        with file.open("rb") as opened:
            magic, page_size, pages = struct.unpack(">16sH10xI", opened.read(32))
        is_cut = file.stat().st_size < page_size * pages and not file.with_name(f"{PAGES}-journal").exists()
    except (OSError, struct.error) as error:
        require_damage(file, error)
        return False
    return bool(magic == b"SQLite format 3\0") and not is_cut
