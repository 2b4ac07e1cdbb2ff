"""From drawn names to the table `deep_sites`: front pages, crawls and sizes."""

from webcensus.deepweb.crawl.fronts import sort_fronts
from webcensus.deepweb.crawl.task import CrawlTask
from webcensus.deepweb.estimate.sample import Design
from webcensus.deepweb.settings import DeepSettings
from webcensus.deepweb.sizing.task import SizingTask
from webcensus.observe.engine.rounds import RunContext, run_rounds
from webcensus.observe.visit.task import VisitTask, visits_sql
from webcensus.outcomes import INCONCLUSIVE_OUTCOMES, Outcome
from webcensus.page.forms.form import FormKind
from webcensus.store.database import literals
from webcensus.store.folder import Folder
from webcensus.store.tables import DEEP_SITES, DEEP_VISITS

_SEARCH_FORMS = f"list_filter(crawls.forms, lambda found: found.kind = '{FormKind.DATABASE}')"


def crawl(context: RunContext, settings: DeepSettings, names: str) -> str:
    """Fetch the front pages of `names` afresh and crawl each distinct site once. Gives the fronts' table."""
    run_rounds(context, VisitTask(DEEP_VISITS), visits_sql(names), "Front pages")
    fronts = sort_fronts(context.folder, names)
    sites = f"SELECT host, priority, url AS detail FROM {fronts} WHERE crawled_as = host"
    run_rounds(context, CrawlTask(settings.depth, settings.pages), sites, "Crawling")
    return fronts


def size(context: RunContext, fronts: str) -> None:
    sites = f"""
        SELECT host, priority,
               json_object('url', crawls.url, 'forms', [found.form FOR found IN {_SEARCH_FORMS}]) AS detail
        FROM {fronts} AS fronts JOIN crawls USING (host)
        WHERE crawled_as = host AND unit NOTNULL AND crawls.outcome = '{Outcome.OK}'
    """
    run_rounds(context, SizingTask(), sites, "Sizing")


def derive_sites(folder: Folder, fronts: str, design: str) -> None:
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
