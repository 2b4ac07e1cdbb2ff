"""What a folder must hold if its release kept no record of that. It follows from the manifest and from `hosts`."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from webcensus.facts.core.declaration import MIXED
from webcensus.store.database import parquet, scalar
from webcensus.store.holdings import AUDIT_RULES, PAGES, files_of, part_name, part_numbers
from webcensus.store.manifest import Manifest, Stage
from webcensus.store.stages import STAGES, TABLES
from webcensus.store.tables import (
    ANSWERS,
    CATEGORY_LABELS,
    HOSTS,
    MUST_VISIT,
    READINGS,
    VISITS,
    ZONE_RECORDS,
    Table,
    VisitState,
    read_stamp,
)

# Of the names in `hosts`, those that have a row in a table. Then the rows that count.
_RESTING = {ANSWERS.name: ("true", "true"), VISITS.name: ("visited", f"state = '{VisitState.DONE}'")}


def infer(path: Path, manifest: Manifest) -> None:
    """Give a manifest from before `files` the record that follows from its other entries."""
    plans = STAGES.values() if manifest.command in ("run", "import") else ()
    written = [table for plan in plans if manifest.is_done(plan.milestone) for table in plan.writes]
    written += _optional_tables(path, manifest)
    manifest.files = sorted({f"{table.name}.parquet" for table in written if not table.appended})
    if (path / PAGES).exists() and (path / PAGES).stat().st_size:
        manifest.files.append(PAGES)
    for table in TABLES:
        if table.appended:
            _infer_parts(path, manifest, table)


def _optional_tables(path: Path, manifest: Manifest) -> Iterator[Table]:
    if manifest.settings.get("visits_wanted"):
        yield MUST_VISIT
    if any((path / AUDIT_RULES).glob("*.tsv")):
        yield CATEGORY_LABELS
    if not manifest.is_done(Stage.DERIVE):
        return
    of_hosts = _versions(path / f"{HOSTS}.parquet")
    if "dns_operator" in of_hosts and "dns" not in manifest.settings.get("ask", ()):
        yield ZONE_RECORDS
    # Only `analyse` gives `hosts` other categories than those that the visits were read with.
    of_parts = (_versions(part).get("category") for part in reversed(files_of(path, manifest, VISITS)[0]))
    if (of_visits := next(filter(None, of_parts), None)) and not of_visits <= of_hosts.get(
        "category", of_visits
    ):
        yield READINGS


def _versions(file: Path) -> dict[str, set[str]]:
    """Of the facts that a file has recorded."""
    with contextlib.suppress(OSError, ValueError, pa.ArrowException):
        if stamp := read_stamp(pq.read_metadata(file).metadata):
            return {fact.name: {*fact.version.split(MIXED)} for fact in stamp.facts if fact.version}
    return {}


def _infer_parts(path: Path, manifest: Manifest, table: Table) -> None:
    """Such a manifest counts the parts, if it does that much, and a repair could leave a gap in their numbers."""
    numbers, count = part_numbers(path, table), manifest.parts.get(table.name)
    last = max(numbers, default=0)
    gaps = [part_name(table, number) for number in {*range(1, last)}.difference(numbers)]
    if count is None:
        if not gaps and _holds_all_of_hosts(path, manifest, table) is False:
            manifest.parts[table.name] = last + 1
    elif gaps and len(numbers) >= count:
        were_set_aside = all((path / name).with_suffix(".damaged").exists() for name in gaps)
        if were_set_aside or _holds_all_of_hosts(path, manifest, table):
            manifest.lost_parts |= dict.fromkeys(gaps, 0)


def _holds_all_of_hosts(path: Path, manifest: Manifest, table: Table) -> bool | None:
    """Whether a table has a row for each name that `hosts` has from it. None where that cannot be told."""
    if table.name not in _RESTING or not manifest.is_done(Stage.DERIVE):
        return None
    of_hosts, of_rows = _RESTING[table.name]
    lacking = f"SELECT host FROM {parquet([path / f'{HOSTS}.parquet'])} WHERE {of_hosts}"
    if parts := files_of(path, manifest, table)[0]:
        lacking += f" EXCEPT SELECT host FROM {parquet(parts)} WHERE {of_rows}"
    with contextlib.suppress(duckdb.Error), duckdb.connect() as db:
        return not scalar(db, f"SELECT EXISTS ({lacking})")
    return None
