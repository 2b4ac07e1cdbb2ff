"""A run's names: storing them, or making sure that a run which goes on has the same ones."""

from collections.abc import Sequence

import duckdb

from webcensus.errors import InputError
from webcensus.names.lists import Entry, read_list
from webcensus.progress import Progress, log
from webcensus.store.database import scalar, sql_words, stream
from webcensus.store.folder import Folder
from webcensus.store.manifest import Stage
from webcensus.store.tables import FIRST_COLUMNS, INVALID, MUST_VISIT, ZONE_RECORDS
from webcensus.survey import listing
from webcensus.survey.listing import ListSample
from webcensus.survey.settings import RunSettings
from webcensus.www import with_www, without_www, without_www_sql

MOST_WANTED = 2_000_000


def read_names(
    folder: Folder, lists: Sequence[str], visit: Sequence[str], settings: RunSettings, progress: Progress
) -> None:
    """A larger `--sample`, or more names to `visit`, adds to a run that has begun."""
    manifest, inputs = folder.manifest, [listing.describe_input(path) for path in lists]
    kept = sql_words(settings.keep, FIRST_COLUMNS, "list")
    hashes, resumed = [each["sha256"] for each in inputs], manifest.is_done(Stage.NAMES)
    if resumed:
        _check_settings(folder, kept, settings)
    with folder.connect(writer=True) as db:
        given, before = _names_in(visit), set(stream(db, f"FROM {MUST_VISIT.name}"))
        wanted = before | given | {with_www(it) for it in given} | {without_www(it) for it in given}
        grows = settings.sample > manifest.list_share or (settings.sample < 1 and wanted != before)
        same_files = all(hashes) and hashes == [each["sha256"] for each in manifest.inputs]
        same_cells = all(getattr(settings, it) == manifest.settings.get(it) for it in ("column", "sheet"))
        same_reading = resumed and same_files and same_cells
        if grows or not same_reading:
            sample = ListSample(settings.seed, settings.sample, wanted) if settings.sample < 1 else None
            size = listing.read_lists(
                db,
                folder.work,
                lists,
                column=settings.column,
                keep=settings.keep,
                sheet=settings.sheet,
                sample=sample,
                progress=progress,
            )
            digest = listing.listed_digest(db)
            holds_all = grows and not scalar(db, "SELECT EXISTS (FROM names ANTI JOIN listed USING (host))")
            if manifest.names_digest not in (None, digest) and not (
                holds_all and (same_files or not all(hashes))
            ):
                raise InputError(
                    f"{folder.path} was begun with another list: give that list, or another --out"
                )
            if grows or not resumed:
                manifest.reopen(Stage.NAMES)
                manifest.names_digest, manifest.list_size = None if resumed else manifest.names_digest, size
                folder.save()
                _store(folder, db)
                manifest.inputs, manifest.names_digest, manifest.kept_columns = inputs, digest, kept
                manifest.settings["sample"], manifest.settings["seed"] = settings.sample, settings.seed
    if wanted != before:
        _want(folder, wanted, given)
    folder.finish(Stage.NAMES)


def _check_settings(folder: Folder, kept: list[str], settings: RunSettings) -> None:
    manifest, share = folder.manifest, f"--sample {100 * folder.manifest.list_share:g}%"
    if kept != manifest.kept_columns:
        before = ", ".join(manifest.kept_columns) or "no column"
        raise InputError(f"{folder.path} was begun keeping {before}: give the same --keep, or another --out")
    if settings.sample < manifest.list_share:
        raise InputError(f"{folder.path} was begun with {share}: give that or more, or another --out")
    if manifest.list_share < 1 and settings.seed != manifest.settings["seed"]:
        raise InputError(
            f"{folder.path} drew its list under another --seed: keep to that, or give another --out"
        )
    if manifest.deep and settings.sample > manifest.list_share:
        raise InputError(
            f"{folder.path} has a deep survey of its {share}: keep to that, or give another --out"
        )


def _names_in(paths: Sequence[str]) -> set[str]:
    names = set()
    for path in paths:
        for record in read_list(path, lacks=lambda *_: None):
            if isinstance(record, Entry):
                names.add(record.name)
            else:
                log.warning(f"{path}, line {record.line}: {record.reason}: it is left out of --visit")
            if len(names) > MOST_WANTED:
                raise InputError(
                    f"--visit takes up to {MOST_WANTED:,} names: survey those as a list of their own"
                )
    return names


def _store(folder: Folder, db: duckdb.DuckDBPyConnection) -> None:
    if not scalar(db, "SELECT EXISTS (FROM listed)"):
        raise InputError("--sample drew no name of the list: give a larger share")
    listing.store_names(folder, db)
    folder.write(db, INVALID.name, "FROM unusable")
    if scalar(db, "SELECT EXISTS (FROM of_zones)"):
        folder.write(db, ZONE_RECORDS.name, "FROM of_zones")
    if invalid := scalar(db, "SELECT count(*) FROM unusable"):
        log.warning(
            f"{invalid:,} invalid lines were left out; see: webcensus query {folder.path} 'FROM invalid'"
        )


def _want(folder: Folder, wanted: set[str], given: set[str]) -> None:
    if folder.manifest.is_done(Stage.SAMPLE):
        folder.manifest.reopen(Stage.SAMPLE)
        folder.save()
    with folder.connect(writer=True) as db:
        for name, hosts in (("all_wanted", wanted), ("given", given)):
            db.from_arrow(MUST_VISIT.batch([(it,) for it in hosts])).create(name)
        folder.write(db, MUST_VISIT.name, "FROM all_wanted ORDER BY host")
        bare = without_www_sql("host")
        unlisted = f"SELECT count(*), min(host) FROM given WHERE {bare} NOT IN (SELECT {bare} FROM names)"
        [(count, first)] = db.execute(unlisted).fetchall()
    if count:
        log.warning(f"{count:,} names of --visit, such as {first}, are not on the list, and are not visited")
