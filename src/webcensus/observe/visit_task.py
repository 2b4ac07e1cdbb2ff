"""A visit to a front page, as a task."""

from typing import NamedTuple

from webcensus.net.options import NetworkOptions
from webcensus.observe.archives.records import visit_records
from webcensus.observe.browser import Browser, Web
from webcensus.observe.journal import Journal
from webcensus.observe.tasks import Done, Job
from webcensus.observe.visit import Visit
from webcensus.store.tables import Table


class VisitTask(NamedTuple):
    table: Table
    warc: bool = False
    keeps_connection: bool = False

    async def run(self, job: Job, options: NetworkOptions, web: Web, journal: Journal) -> Done:
        browser = Browser(options, web, journal)
        visit = Visit(browser)
        findings = await visit.findings(job.start_host, await browser.open(job.start_host))
        unheard = findings.headers is None
        return Done(findings, visit.worth_retrying or (unheard and journal.has_passing_failures()))

    def records(self, job: Job, options: NetworkOptions, journal: Journal) -> bytes:
        return (
            visit_records(job.host, job.start_host, options, journal)
            if self.warc and journal.replies
            else b""
        )
