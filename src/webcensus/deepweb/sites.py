"""From drawn names to the table `deep_sites`: front pages, crawls and sizes."""

import contextlib
from collections.abc import Mapping
from typing import Any

from duckdb import DuckDBPyConnection

from webcensus.deepweb.crawl import CrawlTask
from webcensus.deepweb.fronts import sort_fronts
from webcensus.deepweb.sizing.task import SizingTask
from webcensus.estimators.deep.sample import FirstPhase, draw
from webcensus.facts.core.registry import Registry, versions
from webcensus.observe.engine.retrying import visit_again
from webcensus.observe.engine.rounds import RunContext, run_rounds
from webcensus.observe.engine.workers import Workers
from webcensus.observe.render.seal import Chromium
from webcensus.observe.visit.task import VisitTask, visits_sql
from webcensus.options.commands import CrawlKeywords, Design
from webcensus.outcomes import DOUBTED, INCONCLUSIVE_OUTCOMES, Outcome
from webcensus.page.forms.form import FormKind
from webcensus.progress import Progress
from webcensus.store.commits import append_missing
from webcensus.store.database import literals, parquet
from webcensus.store.folder import Folder
from webcensus.store.kept_rules import kept_rules
from webcensus.store.manifest import Stage, now
from webcensus.store.stages import label
from webcensus.store.stale import DEEP_BASIS
from webcensus.store.tables import (
    CRAWLS,
    DEEP_NAMES,
    DEEP_SITES,
    DEEP_UNITS,
    DEEP_VISITS,
    SIZES,
    Table,
    VisitState,
)

_SEARCH_FORMS = f"list_filter(crawls.forms, lambda found: found.kind = '{FormKind.DATABASE}')"
_DATABASES = f"coalesce(len(list_distinct([found.database FOR found IN {_SEARCH_FORMS}])), 0)"
_RECORDS = "list_sum([sized.records FOR sized IN sizes.databases])::BIGINT"
_INCONCLUSIVE = literals(INCONCLUSIVE_OUTCOMES)

# In the manifest: how many parts each table had when the last `deep` finished.
_EARLIER_PARTS = "earlier_parts"
# A front page with content is fetched again only where the run's page can vouch for the new one.
_UNTOLD_FRONTS = f"""
    outcome IN {_INCONCLUSIVE} OR host IN (
        SELECT host FROM deep_sites
        WHERE NOT told AND (crawled_as ISNULL OR host IN (SELECT host FROM hosts WHERE content NOTNULL))
    )
"""
# A front page that was read by other rules than the survey now has.
_JUDGED_OTHERWISE = """
    host IN (SELECT host FROM hosts JOIN deep_visits USING (host) WHERE hosts.category <> deep_visits.category)
"""
# An earlier release did not count them.
_UNRENDERED = f"coalesce(unrendered > 0, outcome = '{Outcome.OK}')"
# Its crawl has found more databases since it was sized, as `--render` may.
_FOUND_SINCE = f"""host IN (
    SELECT host FROM crawls JOIN sizes USING (host)
    WHERE {_DATABASES} > coalesce(len(sizes.databases), 0)
      AND list_max([sent.time FOR sent IN crawls.requests]) > list_max([sent.time FOR sent IN sizes.requests])
)"""
_CUT_SHORT = f"""
    outcome <> '{Outcome.OK}' OR host IN (SELECT host FROM deep_sites WHERE outcome IN {_INCONCLUSIVE})
"""


def store_sample(
    folder: Folder, db: DuckDBPyConnection, settings: Mapping[str, Any], first_phase: FirstPhase | None = None
) -> None:
    """Store the settings of a deep survey that is not finished, and the sample that they draw."""
    before = folder.manifest.deep or {}
    if before.get("finished"):
        parts = {table.name: len(folder.files(table)) for table in (DEEP_VISITS, CRAWLS, SIZES)}
        before = {**before, _EARLIER_PARTS: parts}
    folder.manifest.deep = {"versions": versions(), "started": now(), **before, **settings, "finished": None}
    folder.save()
    draw(
        db,
        design=Design(settings["design"]),
        seed=settings["seed"],
        budget=settings["budget"],
        places=folder.manifest.places,
        first_phase=first_phase,
        earlier=DEEP_UNITS.name if "hint" in db.sql(f"FROM {DEEP_UNITS.name}").columns else None,
    )
    folder.write(db, DEEP_UNITS.name, "FROM drawn_units")
    folder.write(db, DEEP_NAMES.name, "FROM drawn_names")


def crawl(context: RunContext, settings: CrawlKeywords, names: str, chromium: Chromium | None = None) -> str:
    """Fetch the front pages of `names` afresh and crawl each distinct site once. Gives the fronts' table."""
    folder = context.folder
    is_stale = DEEP_BASIS in (folder.manifest.deep or {})
    _try_again(
        folder, DEEP_VISITS, names, f"{_UNTOLD_FRONTS} OR {_JUDGED_OTHERWISE}" if is_stale else _UNTOLD_FRONTS
    )
    task = VisitTask(DEEP_VISITS, Registry(rules=kept_rules(folder)))
    run_rounds(context, task, visits_sql(names), label(Stage.FRONT_PAGES))
    fronts = sort_fronts(folder, names)
    sites = f"""
        SELECT host, priority, json_object('url', url, 'content', coalesce(content_in_run, content)) AS detail
        FROM {fronts} WHERE crawled_as = host
    """
    _try_again(folder, CRAWLS, sites, _CUT_SHORT)
    crawling = CrawlTask(settings["depth"], settings["pages"], chromium=chromium)
    if chromium:
        with folder.connect(writer=True) as db:
            visit_again(folder, db, CRAWLS, f"{_UNRENDERED} AND host IN (SELECT host FROM ({sites}))")
    with Workers(1) if chromium else contextlib.nullcontext(context.workers) as workers:
        run_rounds(context._replace(workers=workers), crawling, sites, label(Stage.CRAWL))
    _keep_findings(folder, CRAWLS, _DATABASES, "url, pages, pages_seen, forms, discovered, unrendered")
    return fronts


def size(context: RunContext, fronts: str) -> None:
    # A site that has just shut the crawl out is sent no queries.
    shut_out = literals([*DOUBTED, Outcome.THROTTLED])
    sites = f"""
        SELECT host, priority,
               json_object('url', crawls.url, 'title', title, 'forms', [found.form FOR found IN {_SEARCH_FORMS}])
                   AS detail
        FROM {fronts} AS fronts JOIN crawls USING (host)
        WHERE crawled_as = host AND unit NOTNULL
          AND (crawls.outcome = '{Outcome.OK}' OR ({_DATABASES} > 0 AND crawls.outcome NOT IN {shut_out}))
    """
    _try_again(context.folder, SIZES, sites, f"{_CUT_SHORT} OR {_FOUND_SINCE}")
    run_rounds(context, SizingTask(), sites, label(Stage.SIZE))
    _keep_findings(context.folder, SIZES, f"coalesce({_RECORDS}, 0)", "sitemap_pages, databases")


def _try_again(folder: Folder, table: Table, wanted: str, untold: str) -> None:
    """Reopen the wanted tasks that an earlier `deep` left `untold`. A command that resumes does not repeat its own."""
    parts = (folder.manifest.deep or {}).get(_EARLIER_PARTS, {}).get(table.name, 0)
    if earlier := folder.files(table)[:parts]:
        condition = f"""
            ({untold}) AND host IN (SELECT host FROM ({wanted}))
            AND (host, step) IN (SELECT (host, step) FROM {parquet(earlier)})
        """
        with folder.connect(writer=True) as db:
            visit_again(folder, db, table, condition)


def _keep_findings(folder: Folder, table: Table, amount: str, columns: str) -> None:
    """Where a later try or a control left a task with less than it had found, give it those `columns` back."""
    name = table.name
    restored = f"""
        WITH best AS (
            SELECT host, {amount} AS amount, {columns} FROM {name}_log AS {name} WHERE {amount} > 0
            QUALIFY row_number() OVER (PARTITION BY host ORDER BY amount DESC, step DESC) = 1
        ), latest AS (
            SELECT host, step + 1 AS step, attempt, state, outcome, looks, {amount} AS amount
            FROM {name} WHERE state = '{VisitState.DONE}'
        )
        SELECT * EXCLUDE (amount) FROM latest JOIN best USING (host)
        WHERE latest.amount < best.amount AND (outcome <> '{Outcome.OK}' OR latest.amount = 0)
    """
    if folder.files(table):
        with folder.connect(writer=True) as db:
            append_missing(folder, db, table, restored)


def derive_sites(folder: Folder, fronts: str, design: Design, progress: Progress) -> None:
    progress(label(Stage.DEEP_SITES), 0, None)
    # Only where the run visited all of an address does it know how many families there serve one content.
    # In host-ip a family is a unit on each of its addresses, so its aliases there are copies too.
    units = "count(DISTINCT ip) OVER (PARTITION BY family, content)" if design == Design.HOST_IP else "1"
    # The front page had content, so no failure of its crawl is a verdict.
    outcome = f"""
        CASE WHEN crawls.outcome ISNULL THEN fronts.outcome
             WHEN crawls.outcome = '{Outcome.OK}' OR crawls.outcome IN {_INCONCLUSIVE} THEN crawls.outcome
             ELSE '{Outcome.CRAWL_BROKE_OFF}' END
    """
    select = f"""
        WITH near AS (
            SELECT ip, family FROM hosts SEMI JOIN {fronts} USING (host)
        ), copies AS (
            SELECT host, count(DISTINCT family) OVER (PARTITION BY ip, content) * {units} AS copies FROM hosts
            WHERE content NOTNULL AND sampled_families = families
              AND (ip IN (SELECT ip FROM near) OR family IN (SELECT family FROM near))
        )
        SELECT fronts.host, unit, ip, {outcome} AS outcome,
               {outcome} NOT IN {_INCONCLUSIVE} OR {_DATABASES} > 0 AS told,
               distinct_site, fronts.url, title, crawled_as, coalesce(copies, 1) AS copies,
               coalesce(len(crawls.forms), 0) AS forms,
               coalesce(len({_SEARCH_FORMS}), 0) AS search_forms,
               {_DATABASES} AS databases,
               coalesce(greatest(sitemap_pages, pages_seen), 0) AS pages,
               {_RECORDS} AS records,
               list_max([sized.records FOR sized IN sizes.databases]) AS largest_database
        FROM {fronts} AS fronts
        LEFT JOIN copies USING (host)
        LEFT JOIN crawls ON crawls.host = crawled_as
        LEFT JOIN sizes ON sizes.host = crawled_as
    """
    with folder.connect(writer=True) as db:
        folder.write(db, DEEP_SITES.name, select)
