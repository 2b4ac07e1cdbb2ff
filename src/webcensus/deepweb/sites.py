"""From drawn names to the table `deep_sites`: front pages, crawls and sizes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection

from webcensus.deepweb.crawl import CrawlTask
from webcensus.deepweb.sizing.task import SizingTask
from webcensus.estimators.deep.sample import draw
from webcensus.facts.core.registry import versions
from webcensus.observe.engine.rounds import RunContext, run_rounds
from webcensus.observe.visit.task import VisitTask, visits_sql
from webcensus.options.commands import CrawlKeywords, Design
from webcensus.outcomes import INCONCLUSIVE_OUTCOMES, Outcome
from webcensus.page.duplicates import representatives
from webcensus.page.forms.form import FormKind
from webcensus.progress import Progress
from webcensus.store.database import literals, parquet
from webcensus.store.folder import Folder
from webcensus.store.manifest import Stage, now
from webcensus.store.stages import label
from webcensus.store.tables import DEEP_NAMES, DEEP_SITES, DEEP_UNITS, DEEP_VISITS, schema_of
from webcensus.survey.derive.survey_facts import inward_redirect, judge, redirects_inward_sql, stalled_address

_SEARCH_FORMS = f"list_filter(crawls.forms, lambda found: found.kind = '{FormKind.DATABASE}')"


@dataclass(slots=True)
class _Front:
    host: str
    unit: str | None  # None for a host that was found on the way
    ip: str
    outcome: str
    url: str | None
    title: str | None
    content: str | None
    priority: float
    distinct_site: bool = False
    crawled_as: str | None = None


def sort_fronts(folder: Folder, names: str) -> str:
    """Give SQL for a table that says which front pages are distinct sites, and which need a crawl of their own.

    `names` is a SELECT of `host`, `unit` and `priority`, and all of them have been visited.
    """
    with folder.connect(writer=True) as db:
        db.execute(f"CREATE TABLE wanted AS {names}")
        db.execute(f"""
            CREATE TABLE fetched AS
            SELECT visits.*, unit, priority, ip, len(addresses) > 1 AS balanced
            FROM wanted JOIN {DEEP_VISITS.name} AS visits USING (host) JOIN all_answers USING (host)
        """)
        inward = redirects_inward_sql("fetched", "names")
        visits = f"(SELECT *, unit AS family, {inward} AS redirects_inward FROM fetched)"
        rows = db.execute(f"""
            SELECT host, family AS unit, ip, outcome, final_url, title, content, priority
            FROM {judge(db, visits, [inward_redirect, stalled_address], {})}
            ORDER BY unit IS NULL, length(host), host
        """).fetchall()
    fronts = [_Front(*row) for row in rows]
    pages = [front for front in fronts if front.content]
    sites = [
        front
        for front, first in _with_first_alike(pages, lambda page: page.unit or page.host)
        if front is first
    ]
    # Mirrors on one address each count for their own family, and share one crawl.
    for front, first in _with_first_alike(sites, lambda site: site.ip):
        front.crawled_as = first.host
        front.distinct_site = front.unit is not None or front is first
    path = folder.work / "fronts.parquet"
    pq.write_table(pa.Table.from_pylist(list(map(asdict, fronts)), schema_of(_Front)), path)
    return parquet([path])


def _with_first_alike(
    fronts: list[_Front], group_of: Callable[[_Front], str]
) -> Iterable[tuple[_Front, _Front]]:
    """Each front, in order, with the first of its group that is a near-duplicate of it."""
    contents = defaultdict(list)
    for front in fronts:
        contents[group_of(front)].append(front.content or "")
    classes = {group: representatives(members) for group, members in contents.items()}
    firsts: dict[tuple[str, str], _Front] = {}
    for front in fronts:
        group = group_of(front)
        yield front, firsts.setdefault((group, classes[group][front.content or ""]), front)


def store_sample(folder: Folder, db: DuckDBPyConnection, settings: Mapping[str, Any]) -> None:
    """Store the settings of a deep survey that is not finished, and the sample that they draw."""
    before = folder.manifest.deep or {}
    folder.manifest.deep = {"versions": versions(), "started": now(), **before, **settings, "finished": None}
    folder.save()
    draw(db, design=Design(settings["design"]), seed=settings["seed"], budget=settings["budget"])
    folder.write(db, DEEP_UNITS.name, "FROM drawn_units")
    folder.write(db, DEEP_NAMES.name, "FROM drawn_names")


def crawl(context: RunContext, settings: CrawlKeywords, names: str) -> str:
    """Fetch the front pages of `names` afresh and crawl each distinct site once. Gives the fronts' table."""
    run_rounds(context, VisitTask(DEEP_VISITS), visits_sql(names), label(Stage.FRONT_PAGES))
    fronts = sort_fronts(context.folder, names)
    sites = f"SELECT host, priority, url AS detail FROM {fronts} WHERE crawled_as = host"
    run_rounds(context, CrawlTask(settings["depth"], settings["pages"]), sites, label(Stage.CRAWL))
    return fronts


def size(context: RunContext, fronts: str) -> None:
    sites = f"""
        SELECT host, priority,
               json_object('url', crawls.url, 'forms', [found.form FOR found IN {_SEARCH_FORMS}]) AS detail
        FROM {fronts} AS fronts JOIN crawls USING (host)
        WHERE crawled_as = host AND unit NOTNULL AND crawls.outcome = '{Outcome.OK}'
    """
    run_rounds(context, SizingTask(), sites, label(Stage.SIZE))


def derive_sites(folder: Folder, fronts: str, design: Design, progress: Progress) -> None:
    progress(label(Stage.DEEP_SITES), 0, None)
    # Only where the run visited all of an address does it know how many families there serve one content.
    # In host-ip a family is a unit on each of its addresses, so its aliases there are copies too.
    units = "count(DISTINCT ip) OVER (PARTITION BY family, content)" if design == Design.HOST_IP else "1"
    select = f"""
        WITH near AS (
            SELECT ip, family FROM hosts SEMI JOIN {fronts} USING (host)
        ), copies AS (
            SELECT host, count(DISTINCT family) OVER (PARTITION BY ip, content) * {units} AS copies FROM hosts
            WHERE content NOTNULL AND sampled_families = families
              AND (ip IN (SELECT ip FROM near) OR family IN (SELECT family FROM near))
        )
        SELECT fronts.host, unit, ip, coalesce(crawls.outcome, fronts.outcome) AS outcome,
               coalesce(crawls.outcome, fronts.outcome) NOT IN {literals(INCONCLUSIVE_OUTCOMES)} AS told,
               distinct_site, fronts.url, title, crawled_as, coalesce(copies, 1) AS copies,
               coalesce(len(crawls.forms), 0) AS forms,
               coalesce(len({_SEARCH_FORMS}), 0) AS search_forms,
               coalesce(len(list_distinct([found.database FOR found IN {_SEARCH_FORMS}])), 0) AS databases,
               coalesce(greatest(sitemap_pages, pages_seen), 0) AS pages,
               list_sum([sized.records FOR sized IN sizes.databases])::BIGINT AS records,
               list_max([sized.records FOR sized IN sizes.databases]) AS largest_database
        FROM {fronts} AS fronts
        LEFT JOIN copies USING (host)
        LEFT JOIN crawls ON crawls.host = crawled_as
        LEFT JOIN sizes ON sizes.host = crawled_as
    """
    with folder.connect(writer=True) as db:
        folder.write(db, DEEP_SITES.name, select)
