"""A visit to a front page, as a task."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from webcensus.facts.core.registry import Registry
from webcensus.net.options import NetworkOptions
from webcensus.observe.archives.records import visit_records
from webcensus.observe.engine.tasks import Done, Job, Task
from webcensus.observe.visit.browser import Web
from webcensus.observe.visit.front import ask_http, visit_with_www
from webcensus.observe.visit.journal import Journal, RecordedVisit
from webcensus.store.commits import Kept
from webcensus.store.pages import Packer
from webcensus.store.tables import Findings, Table
from webcensus.www import has_www_sql, without_www_sql


def visits_sql(names: str) -> str:
    """What `run_rounds` wants for `names`, a SELECT of `host` and `priority`. `detail` is a listed `www.`."""
    return f"""
        SELECT given.host, priority, www.host AS detail FROM ({names}) AS given
        LEFT JOIN (SELECT host FROM names WHERE {has_www_sql("host")}) AS www
            ON {without_www_sql("www.host")} = given.host
    """


@dataclass
class VisitTask(Task):
    table: Table
    registry: Registry = field(default_factory=Registry)
    warc: bool = False
    packer: Packer | None = None  # given where the pages go to the page store
    asks_http: bool = False
    result_type = Findings

    async def run(self, job: Job, options: NetworkOptions, web: Web, journal: Journal) -> Done:
        if self.asks_http:
            ask_http(journal)
        findings, worth_retrying = await visit_with_www(
            job.start_host, options, web, journal, self.registry, try_www=job.detail is None
        )
        recorded = RecordedVisit(job.start_host, options, journal)
        keep: Callable[[], Kept] | None = None
        if self.warc and journal.replies and journal.answers[job.start_host].addresses:
            keep = partial(visit_records, job.host, recorded)
        elif self.packer and findings.headers is not None:
            keep = partial(recorded.packed, self.packer, job.host, job.step)
        return Done(findings, worth_retrying, keep)
