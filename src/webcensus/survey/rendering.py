"""`render`: a sample of a survey's sites is visited again, and a browser runs their front pages' scripts."""

import contextlib
from pathlib import Path

import pyarrow as pa

from webcensus.erasures import is_stand_in_sql
from webcensus.errors import InputError
from webcensus.estimators.sample import u_sql
from webcensus.facts.core.registry import Registry
from webcensus.observe.archives.shards import replay_shard
from webcensus.observe.archives.stored import HAS_PAGE, stored_shards
from webcensus.observe.engine.retrying import visit_again
from webcensus.observe.engine.rounds import RunContext, run_rounds
from webcensus.observe.engine.workers import Pool, Workers
from webcensus.observe.render.seal import sealed_chromium
from webcensus.observe.render.task import RenderTask
from webcensus.observe.visit.reading import ERASED
from webcensus.observe.visit.task import visits_sql
from webcensus.options.commands import RenderKeywords, RenderSampleKeywords
from webcensus.outcomes import INCONCLUSIVE_OUTCOMES
from webcensus.progress import Progress
from webcensus.store.commits import append_missing
from webcensus.store.database import literals, stream
from webcensus.store.folder import PAGES, Folder
from webcensus.store.kept_rules import kept_rules, lacks_its_rules, without_its_rules
from webcensus.store.manifest import Stage, now
from webcensus.store.opening import open_to_write
from webcensus.store.pages import RENDERED_STEP, Packer, PageWriter, read_visits
from webcensus.store.rendered import IS_TOLD
from webcensus.store.stages import label
from webcensus.store.stale import mark_reports_stale
from webcensus.store.strata import Judged
from webcensus.store.tables import RENDER_SAMPLE, RENDERS, STRATUM, Findings
from webcensus.survey.settings import (
    network_options,
    remember_exclusions,
    resumed,
    stored_network,
    warn_without_contact,
)

# How strongly the sample leans to the pages that were judged in each way. What the whole survey judged is left out.
LEANINGS = {Judged.SHELL: 40, Judged.SHORT: 8, Judged.MODEL: 4, Judged.RULE: 1, Judged.LONG: 1}


def render_survey(path: Path, given: RenderKeywords, progress: Progress) -> None:
    chromium = sealed_chromium(given)
    with Workers(1) as workers, open_to_write(path, finished=True, repairs="render") as folder:
        manifest = folder.manifest
        if manifest.command != "run":
            raise InputError(f"{path} is an import: `render` visits the sites of a run again")
        if STRATUM not in folder.hosts().columns:
            raise InputError(f"{path} is of an earlier release: run `webcensus analyse` on it first")
        if lacks_its_rules(folder):
            raise without_its_rules(folder)
        network = network_options(given, stored_network(manifest))
        warn_without_contact(network)
        before = manifest.render or {}
        budget = resumed(RenderSampleKeywords, given, before, folder)["budget"]
        remember_exclusions(network, manifest)
        manifest.render = {"budget": budget, "finished": None}
        folder.upgrade()
        folder.save()
        mark_reports_stale(folder)
        with folder.connect(writer=True) as db:
            folder.write(db, RENDER_SAMPLE.name, sample_sql(folder, budget))
            if before.get("finished"):
                visit_again(folder, db, RENDERS, f"outcome IN {literals(INCONCLUSIVE_OUTCOMES)}")
        wanted = f"""
            SELECT host, priority, concat_ws(' ', category, detail) AS detail
            FROM ({visits_sql(f"FROM {RENDER_SAMPLE.name}")}) JOIN visits USING (host)
        """
        registry = Registry(rules=kept_rules(folder))
        task = RenderTask(
            registry, Packer() if manifest.settings.get("pages", True) else None, chromium=chromium
        )
        with contextlib.closing(PageWriter(folder)) as pages:
            context = RunContext(folder, network, workers, progress, pages=pages)
            run_rounds(context, task, wanted, label(Stage.RENDER), registry.declared(in_visit=True))
        manifest.render["finished"] = now()
        folder.save()


def sample_sql(folder: Folder, budget: int) -> str:
    """The first in the order of `u / size`. The next one's place gives their chances (priority sampling)."""
    leaning = " ".join(f"WHEN '{judged}' THEN {weight:d}" for judged, weight in LEANINGS.items())
    u = u_sql(folder.manifest.settings["seed"], "render", "host")
    return f"""
        WITH first AS (
            SELECT host, weight * CASE split_part({STRATUM}, ' ', 2) {leaning} END AS size, {u} / size AS priority
            FROM hosts WHERE {folder.hosts().template_column} NOTNULL AND NOT could_not_tell AND size NOTNULL
                         AND NOT {is_stand_in_sql("host")}
            ORDER BY priority, host LIMIT {budget + 1:d}
        ), placed AS (
            SELECT *, if(count(*) OVER () > {budget:d}, max(priority) OVER (), 'infinity') AS next FROM first
        )
        SELECT host, priority, least(1, size * next)::DOUBLE AS chance FROM placed WHERE priority < next ORDER BY host
    """


def read_again(folder: Folder, registry: Registry, workers: Pool) -> None:
    """For `analyse`. A site whose rendered page is not stored keeps what was found."""
    if not (folder.files(RENDERS) and (folder.path / PAGES).exists()):
        return
    with folder.connect(writer=True) as db:
        is_whole = f"""{HAS_PAGE} AND NOT contains(facts, '"{ERASED}"') AND {IS_TOLD}"""
        hosts = stream(db, f"SELECT host FROM {RENDERS.name} WHERE {is_whole}")
        shards = stored_shards(read_visits(folder, [(host, RENDERED_STEP) for host in hosts]), registry)
        rows = [results.rows for results in workers.run(replay_shard, shards)]
        db.register("again", pa.Table.from_batches(rows, RENDERS.schema))
        found = ", ".join(f"again.{name}" for name in Findings._fields)
        changed = f"""
            SELECT host, old.step + 1 AS step, old.attempt, old.state, old.looks, {found}
            FROM again JOIN {RENDERS.name} AS old USING (host)
            WHERE ({found}) IS DISTINCT FROM ({found.replace("again.", "old.")})
        """
        append_missing(folder, db, RENDERS, changed)
