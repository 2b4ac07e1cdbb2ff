"""`analyse`: every fact again from what a survey has stored, with no network.

The visits are made again on their stored pages, into a table of their own that a stopped analysis goes on with.
Only when all are done do `readings` and then `hosts` change, each by one rename.
"""

import math
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from webcensus.errors import InputError
from webcensus.facts.core.declaration import Declaration
from webcensus.facts.core.registry import Registry
from webcensus.observe.archives.replaying import Archives, index, replay
from webcensus.observe.archives.shards import StoredShard, replay_shard
from webcensus.observe.archives.sources import Source
from webcensus.observe.engine.retrying import surviving
from webcensus.observe.engine.workers import Pool, open_pool
from webcensus.outcomes import DOUBTED
from webcensus.progress import Progress, log
from webcensus.rulefiles import digest_of
from webcensus.store.commits import Appender
from webcensus.store.damage import damage_named, is_readable
from webcensus.store.database import Cut, by_slices, literals, scalar, stream
from webcensus.store.folder import ARCHIVE, PAGES, Folder
from webcensus.store.pages import PackedVisit, read_visits
from webcensus.store.stamps import Stamp, together
from webcensus.store.tables import ANALYSIS_CAPTURES, ANALYSIS_VISITS, READINGS, VISITS, Findings, VisitState
from webcensus.survey import networks
from webcensus.survey.derive.hosts import derive
from webcensus.survey.importing import changed_archive
from webcensus.survey.settings import AnalyseKeywords, registry_of, several

_SHARD_VISITS, _LEAST_SHARD_VISITS, _SHARD_BYTES = 2000, 200, 32 * 2**20
_READ = ANALYSIS_VISITS.name
_SITES = f"(FROM visits WHERE state = '{VisitState.DONE}' AND headers NOTNULL AND final_url NOTNULL)"


def analyse_survey(path: Path, keywords: AnalyseKeywords, progress: Progress) -> None:
    databases, registry = networks.databases(several(keywords.get("ip_db", ()))), registry_of(keywords)
    opened = Folder.open_finished(path)
    with (
        open_pool(keywords, path) as workers,
        Folder.claim(path, opened.manifest) as folder,
        damage_named(folder),
    ):
        manifest = folder.manifest
        for file in folder.files(READINGS):
            if not is_readable(file):
                file.unlink()
        carried = _facts_to_carry(folder, registry, several(keywords.get("without", ())))
        if dropped := sorted({*manifest.rules} - registry.rules.rows.keys()):
            log.warning(
                f"{path} was read with your {'.tsv, '.join(dropped)}.tsv, which this analysis lacks: give --rules"
            )
        basis = digest_of([registry.declared(in_visit=True), len(folder.files(VISITS))])
        if manifest.analysis != basis:
            _forget_progress(folder, basis)
        _visit_again(folder, registry, workers, progress)
        all_read = _write_readings(folder, registry)
        networks.locate(folder, databases, progress)
        manifest.rules = sorted({*registry.rules.rows, *([] if all_read else manifest.rules)})
        manifest.facts = [fact.name for fact in (*(it.declaration for it in registry.own), *carried)]
        derive(folder, registry, progress, carried)
        _forget_progress(folder, None)


def _facts_to_carry(folder: Folder, registry: Registry, without: tuple[str, ...]) -> list[Declaration]:
    """A user's facts whose code is not given keep their values, since a folder never names code to load."""
    given = {fact.declaration.name for fact in registry.facts}
    others = {fact.name: fact for fact in folder.hosts().facts if fact.name not in given}
    if unknown := sorted({*without} - others.keys()):
        raise InputError(
            f"--without {unknown[0]}: the facts that can be dropped are {', '.join(others) or 'none'}"
        )
    carried = [fact for name, fact in others.items() if name not in without]
    for fact in carried:
        log.warning(
            f"the fact {fact.name} keeps its values: give its --facts, or drop it with --without {fact.name}"
        )
    return carried


def _forget_progress(folder: Folder, basis: str | None) -> None:
    folder.manifest.analysis = None
    folder.save()
    for table in (ANALYSIS_VISITS, ANALYSIS_CAPTURES):
        shutil.rmtree(folder.path / table.name, ignore_errors=True)
    folder.manifest.analysis = basis
    folder.save()


def _visit_again(folder: Folder, registry: Registry, workers: Pool, progress: Progress) -> None:
    if folder.manifest.command == "import":
        progress("Hashing", 0, None)
        if fault := changed_archive(folder):
            log.warning(fault)
        else:
            replay(Archives.imported(folder, ANALYSIS_VISITS), registry, workers, progress)
    elif (folder.path / ARCHIVE).exists():
        archives = Archives(folder, [Source(str(folder.path / ARCHIVE))], ANALYSIS_CAPTURES, ANALYSIS_VISITS)
        index(archives, workers, progress)
        replay(archives, registry, workers, progress)
    elif (folder.path / PAGES).exists():
        _read_store(folder, registry, workers, progress)


def _read_store(folder: Folder, registry: Registry, workers: Pool, progress: Progress) -> None:
    while True:
        with (
            surviving(folder, ANALYSIS_VISITS),
            folder.connect(writer=True) as db,
            Appender(folder, ANALYSIS_VISITS) as table,
        ):
            db.execute(f"CREATE TABLE todo AS SELECT host, step FROM {_SITES} ANTI JOIN {_READ} USING (host)")
            left, done = (scalar(db, f"SELECT count(*) FROM {name}") for name in ("todo", _READ))
            total, share = left + done, math.ceil(left / workers.count)
            progress("Reading pages", done, total)
            wanted = ((it["host"], it["step"]) for it in stream(db, "SELECT todo FROM todo"))
            stored, size = read_visits(folder, wanted), min(_SHARD_VISITS, max(_LEAST_SHARD_VISITS, share))
            for results in workers.run(replay_shard, _shards(stored, registry, size)):
                table.add(results.rows)
                done += results.rows.num_rows
                progress("Reading pages", done, total)
            return


def _shards(visits: Iterable[PackedVisit], registry: Registry, most: int) -> Iterator[StoredShard]:
    held, size = [], 0
    for visit in visits:
        held.append(visit)
        size += sum(map(len, visit.contents.values()))
        if len(held) >= most or size >= _SHARD_BYTES:
            yield StoredShard(registry, held)
            held, size = [], 0
    if held:
        yield StoredShard(registry, held)


def _write_readings(folder: Folder, registry: Registry) -> bool:
    """Put the new findings in place of the old. A site whose pages are not stored keeps its own.

    It gives whether every site was read again.
    """
    with folder.connect(writer=True) as db:
        db.execute(f"""
            CREATE VIEW fresh AS SELECT host, {", ".join(Findings._fields)} FROM {_READ}
            WHERE state = '{VisitState.DONE}' AND headers NOTNULL
        """)
        sites, unread = (
            scalar(db, f"SELECT count(*) FROM {_SITES} {it}") for it in ("", "ANTI JOIN fresh USING (host)")
        )
        if unread:
            log.warning(
                f"{folder.path} has no pages for {unread:,} of its {sites:,} sites: they keep their categories, and "
                "get only the facts that DNS and headers give"
            )
        if unread == sites:
            return not unread
        select = f"""
            WITH read AS (
                FROM some_old SEMI JOIN some_fresh USING (host)
                WHERE state = '{VisitState.DONE}' AND outcome NOT IN {literals(DOUBTED)}
            )
            FROM some_old ANTI JOIN read USING (host)
            UNION ALL BY NAME
            -- The values of a user's facts whose code is not given stay beside the new ones.
            SELECT read.* EXCLUDE ({", ".join(Findings._fields)}), some_fresh.* EXCLUDE (host, facts),
                   json_merge_patch(read.facts, coalesce(some_fresh.facts, '{{}}'))::TEXT AS facts
            FROM read JOIN some_fresh USING (host)
        """
        cuts = {"some_old": Cut("visits", "host"), "some_fresh": Cut("fresh", "host")}
        source = by_slices(db, folder.rows(VISITS), lambda: select, **cuts)
        fresh = {fact.name: fact for fact in registry.declared(in_visit=True)}
        facts = together(
            [*(it for it in folder.facts_of_visits() if unread or it.name not in fresh), *fresh.values()]
        )
        stamp = Stamp(tuple(facts), last_part=int(folder.files(VISITS)[-1].stem))
        folder.write(db, READINGS.name, f"FROM {source}", stamp)
    return not unread
