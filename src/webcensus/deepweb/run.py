"""A deep-web survey from end to end. Its observations are kept by host, so another draw reuses them."""

import math
from pathlib import Path

from webcensus.deepweb import sites
from webcensus.deepweb.archived import count_archived
from webcensus.deepweb.hints import first_phase
from webcensus.errors import InputError
from webcensus.estimators.deep.units import RATE_OF_LIST, keep_deep_chances
from webcensus.estimators.sample import u_sql
from webcensus.observe.engine.rounds import RunContext
from webcensus.observe.engine.workers import open_pool
from webcensus.observe.render.seal import Chromium, sealed_chromium
from webcensus.observe.resolving.passes import resolve
from webcensus.options.commands import DeepKeywords, DeepSampleKeywords, Design
from webcensus.progress import Progress, log
from webcensus.store.database import literal, scalar
from webcensus.store.folder import FOUND_HOSTS, Folder
from webcensus.store.kept_rules import lacks_its_rules
from webcensus.store.manifest import Stage, now
from webcensus.store.opening import open_to_write
from webcensus.store.stages import label
from webcensus.store.stale import DEEP_BASIS
from webcensus.store.views import discovered_sql
from webcensus.survey.settings import (
    network_options,
    remember_exclusions,
    resumed,
    stored_network,
    warn_without_contact,
)

_TWO_PHASE = "two_phase"  # in the manifest: whether the chances go by the front pages
_DRAWN = "SELECT host, unit, priority FROM deep_names"
# Only the hosts that drawn sites link to. Otherwise each resume would follow the found hosts' links as well.
_DRAWN_HEARD = """(
    SELECT discovered FROM deep_visits SEMI JOIN deep_names USING (host)
    UNION ALL SELECT discovered FROM crawls SEMI JOIN deep_names USING (host)
)"""


def deep_survey(path: Path, given: DeepKeywords, progress: Progress, deadline: float = math.inf) -> None:
    with open_pool(given, path) as workers, open_to_write(path, needs_pages=False, repairs="deep") as folder:
        manifest = folder.manifest
        if manifest.command not in ("run", "import"):
            raise InputError(
                f"{path} was made by `{manifest.command}`: a deep survey starts from a run or an import"
            )
        if not manifest.is_complete:
            raise InputError(f"the {manifest.command} in {path} is not finished: repeat its command first")
        is_import = manifest.command == "import"
        network = network_options({} if is_import else given, stored_network(manifest))
        # A refusal comes before any writing.
        renders = resumed(DeepSampleKeywords, given, manifest.deep or {}, folder)["render"]
        if renders and is_import:
            raise InputError(
                "--render fetches scripts, and an import is counted with no network: leave it out"
            )
        chromium = sealed_chromium(given) if renders else None
        if lacks_its_rules(folder) and not is_import:
            log.warning(
                f"{path} has no copy of its rules, so the crawl lacks them: `analyse --rules` gives it one"
            )
        if manifest.is_done(Stage.DEEP_SITES):
            manifest.pauses = {}
        keep_deep_chances(folder)  # before the draw or its strata can change
        if is_import:
            count_archived(folder, given, workers, progress)
        else:
            _crawl_sample(RunContext(folder, network, workers, progress, deadline), given, chromium)
        manifest.deep = (manifest.deep or {}) | {"finished": now()}
        manifest.deep.pop(DEEP_BASIS, None)
        folder.save()


def _crawl_sample(context: RunContext, given: DeepKeywords, chromium: Chromium | None) -> None:
    folder, manifest = context.folder, context.folder.manifest
    before = manifest.deep or {}
    settings = resumed(DeepSampleKeywords, given, before, folder)
    design = Design(settings["design"])
    if manifest.list_share < 1 and design is Design.HOST_IP:
        raise InputError("--design host-ip draws whole addresses, which a run with --sample does not have")
    same_draw = all(before.get(name) == settings.get(name) for name in ("design", "budget"))
    has_sizes = settings["sizes"] or bool(same_draw and before.get("finished") and before["sizes"])
    remember_exclusions(context.options, manifest)
    warn_without_contact(context.options)
    context.progress(label(Stage.DEEP_SAMPLE), 0, None)
    # A sample that an earlier release drew keeps its kind of chances, so that a higher budget only adds to it.
    is_older = before.get("design") == design and not before.get(_TWO_PHASE)
    two_phase = design is Design.FAMILIES and not is_older
    with folder.connect(writer=True) as db:
        stored = {**settings, "seed": manifest.settings["seed"], "sizes": has_sizes, RATE_OF_LIST: True}
        hints = first_phase(folder, context.progress) if two_phase else None
        sites.store_sample(folder, db, stored | {_TWO_PHASE: two_phase}, hints)
    fronts = sites.crawl(context, settings, _DRAWN, chromium)
    _resolve_found(context)
    if design is Design.HOST_IP:
        fronts = sites.crawl(
            context, settings, f"{_DRAWN} UNION ALL ({_found_in_scope(folder, settings)})", chromium
        )
    if settings["sizes"]:
        sites.size(context, fronts)
    sites.derive_sites(folder, fronts, design, context.progress)


def _resolve_found(context: RunContext) -> None:
    """List the live found hosts for the next run. Their chance of being found is unknown, so they get no weight."""
    found = discovered_sql(_DRAWN_HEARD)
    resolve(context, Stage.FOUND_HOSTS, f"SELECT host, NULL AS domain FROM ({found})")
    with context.folder.connect(writer=True) as db:
        live = (
            f"SELECT host FROM found_answers SEMI JOIN ({found}) USING (host) WHERE ip NOTNULL ORDER BY host"
        )
        context.folder.write_list(db, FOUND_HOSTS, live)


def _found_in_scope(folder: Folder, settings: DeepSampleKeywords) -> str:
    """SQL for the found hosts that the published design crawls: those on a drawn address or in the studied suffix."""
    with folder.connect(writer=True) as db:
        suffix = settings["suffix"] or scalar(
            db, "SELECT mode(string_split(suffix, '.')[-1] ORDER BY suffix) FROM names"
        )
    return f"""
        SELECT host, NULL AS unit, {u_sql(folder.manifest.settings["seed"], "found", "host")} AS priority
        FROM found_answers SEMI JOIN ({discovered_sql(_DRAWN_HEARD)}) USING (host)
        WHERE ip IN (SELECT ip FROM deep_units) OR (ip NOTNULL AND ends_with(host, {literal(f".{suffix}")}))
        ORDER BY priority LIMIT {settings["budget"]:d}
    """
