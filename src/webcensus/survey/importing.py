"""A survey from WARC files: index them, then make each host's visit on what they hold."""

import datetime
from collections.abc import Sequence
from pathlib import Path

import duckdb

from webcensus.errors import InputError
from webcensus.estimate.sample import DEFAULT_SEED, priority_sql
from webcensus.facts.core.versions import versions
from webcensus.observe.archives.reading import CaptureKind
from webcensus.observe.archives.replaying import WITH_FRONT_PAGE, Archives, index, replay
from webcensus.observe.retrying import repair
from webcensus.observe.scheduling.pools import open_pool
from webcensus.outcomes import Outcome
from webcensus.progress import Progress, log
from webcensus.store.commits import append_missing
from webcensus.store.database import literal, scalar, stream
from webcensus.store.folder import ARCHIVE, MANIFEST, Folder
from webcensus.store.manifest import Input, Manifest, Stage, now
from webcensus.store.tables import ALSO_LISTED, ANSWERS, INVALID, SAMPLE, VISITS, VisitState
from webcensus.survey import listing, networks
from webcensus.survey.finishing import adopt_registry, finish
from webcensus.survey.settings import ImportKeywords, registry_of, several, survey_date

_LEAST_CHANCE = 1e-6  # that a census has, by luck, an address whose priorities are all so low


def import_survey(paths: Sequence[str], out: Path, keywords: ImportKeywords, progress: Progress) -> None:
    date, databases = survey_date(keywords), networks.databases(several(keywords.get("ip_db", ())))
    registry = registry_of(keywords)
    for path in paths:
        if not Path(path).is_file():
            raise InputError(f"{path} is not a file: give WARC files, which an import reads more than once")
    inputs: list[Input] = []
    for path in paths:
        progress("Hashing", len(inputs), len(paths))
        inputs.append(listing.describe_input(path))
    fresh = Manifest("import", datetime.date.today().isoformat(), versions=versions(), inputs=inputs)
    with open_pool(keywords, out) as workers, Folder.claim(out, fresh) as folder:
        manifest = folder.manifest
        if manifest.command != fresh.command or [it["sha256"] for it in manifest.inputs] != [
            it["sha256"] for it in inputs
        ]:
            raise InputError(f"{out} holds a survey of other input: give that input, or another --out")
        manifest.inputs = inputs  # they may have moved
        repair(folder)
        adopt_registry(folder, registry, finished=all(map(manifest.is_done, Stage)))
        archives = Archives(folder, [each["path"] for each in inputs])
        if not manifest.is_done(Stage.NAMES):
            index(archives, workers, progress)
            _list_hosts(archives)
            folder.finish(Stage.NAMES, Stage.RESOLVE, Stage.SAMPLE)
        manifest.date = date or manifest.date
        folder.save()
        if not manifest.is_done(Stage.VISIT):
            replay(archives, registry, workers, progress)
            manifest.finished = now()
            folder.finish(Stage.VISIT)
        finish(folder, registry, databases, progress)


def _list_hosts(archives: Archives) -> None:
    """Fill the tables that a run makes before its visits, and those visits that need no front page."""
    folder = archives.folder
    with folder.connect(writer=True) as db:
        archives.choose(db)
        if not scalar(db, "SELECT count(*) FROM chosen"):
            raise InputError(
                "the archives hold no HTTP response: give WARC files with response records, not WAT or WET"
            )
        listing.list_hosts(db, folder.work, stream(db, "SELECT host FROM chosen"))
        _refuse_samples(db, archives.paths)
        listing.store_names(folder, db)
        paths = ", ".join(literal(listing.storable(each["path"])) for each in folder.manifest.inputs)
        faults = f"""
            SELECT [{paths}][file + 1] AS file, record + 1 AS line, url AS text, headers AS reason
            FROM captures WHERE kind = '{CaptureKind.FAULT}'
        """
        folder.write(db, INVALID.name, faults)
        for file, record, _, reason in db.execute(f"{faults} LIMIT 5").fetchall():
            log.warning(f"{file}, record {record}: {reason}")
        folder.write(
            db,
            ALSO_LISTED.name,
            f"SELECT DISTINCT host FROM captures WHERE kind = '{CaptureKind.ALSO_LISTED}'",
        )
        whole = "0::DOUBLE AS priority, true AS sampled, 1::BIGINT AS families, 1::BIGINT AS sampled_families"
        folder.write(db, SAMPLE.name, f"SELECT host, ip, {whole} FROM chosen")
        addresses = f"CASE WHEN kind = '{CaptureKind.VISIT}' THEN string_split(headers, ' ') END AS addresses"
        append_missing(
            folder,
            db,
            ANSWERS,
            f"SELECT host, 1 AS step, '{Outcome.OK}' AS outcome, ip, {addresses} FROM chosen",
        )
        append_missing(
            folder,
            db,
            VISITS,
            f"""
            SELECT host, 1 AS step, '{VisitState.DONE}' AS state, '{Outcome.NOT_ARCHIVED}' AS outcome, headers
            FROM chosen WHERE kind NOT IN {WITH_FRONT_PAGE}
            """,
        )
        latest = scalar(db, "SELECT max(try_cast(date[:10] AS DATE))::TEXT FROM chosen")
        folder.manifest.date = latest or folder.manifest.date


def _refuse_samples(db: duckdb.DuckDBPyConnection, paths: Sequence[str]) -> None:
    """The WARC of a sampled run holds the drawn names and not their weights, so its totals would be far too low."""
    marks = f"FROM captures WHERE kind = '{CaptureKind.LEFT_OUT}'"
    said = dict(db.execute(f"SELECT file, list(headers ORDER BY record) {marks} GROUP BY file").fetchall())
    for file in list(stream(db, f"SELECT DISTINCT file FROM chosen WHERE kind = '{CaptureKind.VISIT}'")):
        path = Path(paths[file])
        if said[file][-1] != "0" if file in said else _seems_sampled(db, file, path):
            raise InputError(
                f"{path} holds only a sample of its run's names, so an import would give totals that are too low: "
                "use `webcensus analyse` on that run's folder, which has the weights"
            )
        if len(said.get(file, ())) == 1:  # it has its opening record and not its closing one
            log.warning(f"{path} ends before its run did: the totals are only of the names that it holds")


def _seems_sampled(db: duckdb.DuckDBPyConnection, file: int, path: Path) -> bool:
    """A WARC of format 1 does not say. Its folder does, and so may its names: a sample has the lowest priorities."""
    if path.name == ARCHIVE and path.with_name(MANIFEST).exists():
        with Folder.open(path.parent).connect() as run:
            return bool(scalar(run, "SELECT EXISTS (FROM sample WHERE NOT sampled)"))
    chances = f"""
        SELECT max({priority_sql(DEFAULT_SEED)}) ** count(DISTINCT family) AS chance
        FROM listed JOIN chosen USING (host) WHERE file = {file} GROUP BY ip
    """
    if scalar(db, f"SELECT min(chance) < {_LEAST_CHANCE} / count(*) FROM ({chances})"):
        return True
    log.warning(f"{path} does not say whether its run drew a sample: if it did, the totals are too low")
    return False
