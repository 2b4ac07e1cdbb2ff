"""What gives a folder of an earlier format today's shape as it is read. Its files are never rewritten for that.

Format 1 has no stamps, kept its pages only in a WARC, and made no controls. A column that a file is too old to
have needs nothing here: the views supply it as null.
"""

from dataclasses import replace
from pathlib import Path

import duckdb

from webcensus.facts.core.registry import built_in
from webcensus.outcomes import Outcome
from webcensus.progress import log
from webcensus.store.database import as_table, parquet, scalar
from webcensus.store.manifest import Manifest
from webcensus.store.tables import LIST_WEIGHT, NOT_TOLD, SAMPLE, STRATUM, Stamp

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
