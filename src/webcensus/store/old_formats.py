"""What gives a folder of an earlier format today's shape as it is read. Its files are never rewritten for that.

Format 1 has no stamps, kept its pages only in a WARC, and made no controls. A column that a file is too old to
have needs nothing here: the views supply it as null.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from webcensus.facts.core.declaration import MIXED
from webcensus.facts.core.registry import built_in
from webcensus.outcomes import Outcome
from webcensus.progress import log
from webcensus.store.database import as_table, parquet, scalar
from webcensus.store.holdings import AUDIT_RULES, PAGES, files_of, part_name, part_numbers
from webcensus.store.manifest import Manifest, Stage
from webcensus.store.stages import STAGES, TABLES
from webcensus.store.tables import (
    ANSWERS,
    CATEGORY_LABELS,
    HOSTS,
    LIST_WEIGHT,
    MUST_VISIT,
    NOT_TOLD,
    READINGS,
    SAMPLE,
    STRATUM,
    VISITS,
    ZONE_RECORDS,
    Stamp,
    Table,
    VisitState,
    read_stamp,
)

# Format 1 has one hash for all rules. These are the versions that those rules have as facts.
_RULES = "6dce0825036afe2a"
_VERSIONS = {
    "category": "254890994c",
    "network": "f98feac56c",
    "software": "3673f26f1c",
    "system": "21aae02a50",
}
_LEAST_CHANCE = 1e-6  # that a census has, by luck, an address whose priorities are all so low

# SQL for the columns that an older `hosts` lacks, beside those of facts.
HOSTS_COLUMNS = {
    NOT_TOLD: "CASE WHEN site AND could_not_tell THEN ['category'] ELSE [] END",
    LIST_WEIGHT: "1::DOUBLE",
    STRATUM: "NULL::TEXT",
}


def completed(manifest: Manifest) -> Manifest:
    """With the entries that its release did not write, where today's default would be untrue of it."""
    manifest.versions.setdefault("counting", "1")
    if manifest.command == "run" and "warc" in manifest.settings:
        manifest.settings.setdefault("pages", manifest.settings["warc"])
    return manifest


def stamp_of(manifest: Manifest) -> Stamp:
    """That of a file which has none."""
    rules = manifest.versions.get("rules")
    facts = []
    for fact in built_in():
        if version := _VERSIONS.get(fact.declaration.name):
            facts.append(
                replace(fact.declaration, version=version if rules == _RULES else f"format-1-{rules}")
            )
    return Stamp(tuple(facts), tuple(manifest.ip_dbs))


def visits_with_secure(db: duckdb.DuckDBPyConnection) -> str:
    """A source like the view `visits`. Format 1 did not record `secure`, but its requests show it."""
    if not scalar(db, "SELECT EXISTS (FROM visits WHERE final_url NOTNULL AND secure ISNULL)"):
        return "visits"
    failed = f"SELECT host || ' ' || split_part(url, '/', 3) FROM requests WHERE failure = '{Outcome.BAD_CERTIFICATE}'"
    refused = as_table(db, "refused_certificates", failed)
    shown = f"starts_with(final_url, 'https:') AND host || ' ' || split_part(final_url, '/', 3) NOT IN (FROM {refused})"
    return f"(SELECT * REPLACE (coalesce(secure, {shown}) AS secure) FROM visits)"


def warc_seems_sampled(db: duckdb.DuckDBPyConnection, warc: Path, priorities: str) -> bool:
    """A WARC of format 1 does not say. Its folder does, and so may its names: a sample has the lowest priorities.

    `priorities` is a SELECT of the `ip`, `family` and `priority` of each of its names.
    """
    if warc.name == "responses.warc.gz" and (sample := warc.with_name(f"{SAMPLE.name}.parquet")).exists():
        return bool(scalar(db, f"SELECT EXISTS (FROM {parquet([sample])} WHERE NOT sampled)"))
    chances = f"SELECT max(priority) ** count(DISTINCT family) AS chance FROM ({priorities}) GROUP BY ip"
    if scalar(db, f"SELECT min(chance) < {_LEAST_CHANCE} / count(*) FROM ({chances})"):
        return True
    log.warning(f"{warc} does not say whether its run drew a sample: if it did, the totals are too low")
    return False


# What a folder must hold if its release kept no record of that. It follows from the manifest and from `hosts`.

# Of the names in `hosts`, those that have a row in a table. Then the rows that count.
_RESTING = {ANSWERS.name: ("true", "true"), VISITS.name: ("visited", f"state = '{VisitState.DONE}'")}


def infer_holdings(path: Path, manifest: Manifest) -> None:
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
