"""A visit to a front page, as a task."""

from dataclasses import dataclass, field
from functools import partial

from webcensus.facts.core.registry import Registry
from webcensus.net.options import NetworkOptions
from webcensus.observe.archives.records import visit_records
from webcensus.observe.engine.tasks import Done, Job
from webcensus.observe.visit.browser import Web
from webcensus.observe.visit.front import ask_http, visit_with_www
from webcensus.observe.visit.journal import Heard, Journal
from webcensus.store.pages import Packer
from webcensus.store.tables import Table
from webcensus.www import has_www_sql, without_www_sql


def visits_sql(names: str) -> str:
    """What `run_rounds` wants for `names`, a SELECT of `host` and `priority`. `detail` is a listed `www.`."""
    return f"""
        SELECT given.host, priority, www.host AS detail FROM ({names}) AS given
        LEFT JOIN (SELECT host FROM names WHERE {has_www_sql("host")}) AS www
            ON {without_www_sql("www.host")} = given.host
    """


@dataclass(frozen=True)
class VisitTask:
    table: Table
    registry: Registry = field(default_factory=Registry)
    warc: bool = False
    packer: Packer | None = None  # given where the pages go to the page store
    asks_http: bool = False
    keeps_connection: bool = False

    async def run(self, job: Job, options: NetworkOptions, web: Web, journal: Journal) -> Done:
        if self.asks_http:
            ask_http(journal)
        findings, worth_retrying = await visit_with_www(
            job.start_host, options, web, journal, self.registry, try_www=job.detail is None
        )
        done, heard = Done(findings, worth_retrying), Heard(job.start_host, options, journal)
        if self.warc and journal.replies and journal.answers[job.start_host].addresses:
            return done._replace(keep=partial(visit_records, job.host, heard))
        if self.packer and findings.headers is not None:
            return done._replace(keep=partial(heard.packed, self.packer, job.host, job.step))
        return done
