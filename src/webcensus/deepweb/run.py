"""A deep-web survey from end to end. Its observations are kept by host, so another draw reuses them."""

from dataclasses import asdict, replace
from pathlib import Path

from webcensus.deepweb import sites
from webcensus.deepweb.archived import count_archived
from webcensus.errors import InputError
from webcensus.estimate.deep.sample import draw
from webcensus.estimate.deep.settings import DeepSettings, deep_settings
from webcensus.estimate.sample import u_sql
from webcensus.facts.core.registry import versions
from webcensus.names.clean import InvalidName, clean_suffix
from webcensus.observe.engine.retrying import repair
from webcensus.observe.engine.rounds import RunContext
from webcensus.observe.engine.workers import open_pool
from webcensus.observe.resolving.passes import resolve
from webcensus.options.commands import Design
from webcensus.progress import Progress
from webcensus.store.database import literal, scalar
from webcensus.store.folder import FOUND_HOSTS, Folder
from webcensus.store.manifest import Stage, now
from webcensus.store.tables import CRAWLS, DEEP_NAMES, DEEP_UNITS, FOUND_ANSWERS
from webcensus.store.views import discovered_sql
from webcensus.survey.settings import DeepKeywords, network_options, stored_options, warn_without_contact

_DRAWN = "SELECT host, unit, priority FROM deep_names"
# Only the hosts that drawn sites link to. Otherwise each resume would follow the found hosts' links as well.
_DRAWN_HEARD = """(
    SELECT discovered FROM deep_visits SEMI JOIN deep_names USING (host)
    UNION ALL SELECT discovered FROM crawls SEMI JOIN deep_names USING (host)
)"""


def deep_survey(path: Path, keywords: DeepKeywords, progress: Progress) -> None:
    with open_pool(keywords, path) as workers, Folder.claim(path, Folder.open(path).manifest) as folder:
        manifest = folder.manifest
        if manifest.command not in ("run", "import"):
            raise InputError(
                f"{path} was made by `{manifest.command}`: a deep survey starts from a run or an import"
            )
        repair(folder)
        if not all(map(manifest.is_done, Stage)):
            raise InputError(f"the {manifest.command} in {path} is not finished: repeat its command first")
        if manifest.command == "import":
            count_archived(folder, keywords, workers, progress)
            return
        context = RunContext(folder, network_options(keywords, stored_options(manifest)), workers, progress)
        settings = _adopt(context, keywords)
        warn_without_contact(context.options)
        progress("Sampling", 0, None)
        with folder.connect(writer=True) as db:
            draw(db, design=Design(settings.design), seed=settings.seed, budget=settings.budget)
            folder.write(db, DEEP_UNITS.name, "FROM drawn_units")
            folder.write(db, DEEP_NAMES.name, "FROM drawn_names")
        fronts = sites.crawl(context, settings, _DRAWN)
        _resolve_found(context)
        if settings.design == Design.HOST_IP:
            fronts = sites.crawl(
                context, settings, f"{_DRAWN} UNION ALL ({_found_in_scope(folder, settings)})"
            )
        if settings.sizes:
            sites.size(context, fronts)
        sites.derive_sites(folder, fronts, settings.design)
        manifest.deep = (manifest.deep or {}) | {"finished": now()}
        folder.save()


def _adopt(context: RunContext, keywords: DeepKeywords) -> DeepSettings:
    """Record the settings. One that is not given keeps its earlier value, except `sizes`, which queries forms."""
    manifest = context.folder.manifest
    old = manifest.deep or {}
    settings = deep_settings(old | {"sizes": False, **keywords, "seed": manifest.settings["seed"]})
    if manifest.list_share < 1 and settings.design == Design.HOST_IP:
        raise InputError("--design host-ip draws whole addresses, which a run with --sample does not have")
    for name in ("depth", "pages"):
        if context.folder.files(CRAWLS) and old[name] != getattr(settings, name):
            raise InputError(f"{context.folder.path} was crawled with --{name} {old[name]}: keep to that")
    try:
        settings = replace(settings, suffix=settings.suffix and clean_suffix(settings.suffix))
    except InvalidName:
        raise InputError(f"--suffix takes a suffix such as ru, not {settings.suffix!r}") from None
    same_draw = all(old.get(name) == getattr(settings, name) for name in ("design", "budget"))
    sized = settings.sizes or bool(same_draw and old.get("finished") and old["sizes"])
    stored = asdict(settings) | {"sizes": sized, "finished": None}
    del stored["audit_labels"], stored["audit_places"]  # only `audit --labels` and `forget` store them
    manifest.deep = {"versions": versions(), "started": now()} | old | stored
    manifest.network = asdict(
        stored_options(manifest).excluding(context.options.excluded_names, context.options.excluded_ranges)
    )
    context.folder.save()
    return settings


def _resolve_found(context: RunContext) -> None:
    """List the live found hosts for the next run. Their chance of being found is unknown, so they get no weight."""
    found = discovered_sql(_DRAWN_HEARD)
    resolve(context, f"SELECT host, NULL AS domain FROM ({found})", FOUND_ANSWERS)
    with context.folder.connect(writer=True) as db:
        live = (
            f"SELECT host FROM found_answers SEMI JOIN ({found}) USING (host) WHERE ip NOTNULL ORDER BY host"
        )
        context.folder.write_list(db, FOUND_HOSTS, live)


def _found_in_scope(folder: Folder, settings: DeepSettings) -> str:
    """SQL for the found hosts that the published design crawls: those on a drawn address or in the studied suffix."""
    with folder.connect(writer=True) as db:
        suffix = settings.suffix or scalar(
            db, "SELECT mode(string_split(suffix, '.')[-1] ORDER BY suffix) FROM names"
        )
    return f"""
        SELECT host, NULL AS unit, {u_sql(settings.seed, "found", "host")} AS priority
        FROM found_answers SEMI JOIN ({discovered_sql(_DRAWN_HEARD)}) USING (host)
        WHERE ip IN (SELECT ip FROM deep_units) OR (ip NOTNULL AND ends_with(host, {literal(f".{suffix}")}))
        ORDER BY priority LIMIT {settings.budget:d}
    """
