"""Tasks that may render pages, and the visit that does."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from webcensus.facts.core.registry import Registry
from webcensus.net.messages import Answer, Purpose, Reply, Request
from webcensus.net.options import NetworkOptions
from webcensus.observe.engine.tasks import Done, Job, LiveWeb, Task
from webcensus.observe.render.seal import MAX_OF_A_VISIT, Chromium
from webcensus.observe.visit.browser import IS_RENDERED
from webcensus.observe.visit.front import visit_with_www
from webcensus.observe.visit.journal import Journal, RecordedVisit
from webcensus.outcomes import Outcome
from webcensus.store.pages import RENDERED_STEP, Packer
from webcensus.store.tables import RENDERS, Findings

if TYPE_CHECKING:
    from webcensus.observe.render.renderer import Renderer


@dataclass(kw_only=True)
class RenderingTask(Task):
    """With a browser it must have one worker, since a page's requests go to many owners' blocks."""

    chromium: Chromium | None = None
    renderer: "Renderer | None" = field(default=None, init=False)

    @contextlib.asynccontextmanager
    async def at_work(self) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as stack:
            if self.chromium:
                from webcensus.observe.render.renderer import open_renderer

                self.renderer = await stack.enter_async_context(open_renderer(self.chromium))
            yield


@dataclass
class RenderTask(RenderingTask):
    """A job's detail is the category of the run's visit, and after a blank the listed `www.`, if there is one."""

    registry: Registry
    packer: Packer | None
    table = RENDERS
    result_type = Findings
    keeps_connection = True

    async def run(self, job: Job, options: NetworkOptions, web: LiveWeb, journal: Journal) -> Done:
        assert self.renderer and job.detail
        category, _, www = job.detail.partition(" ")
        rendering = _RenderingWeb(self.renderer, options, web, journal)
        visit = partial(
            visit_with_www, job.start_host, options, rendering, journal, self.registry, try_www=not www
        )
        journal.notes.pop(IS_RENDERED, None)
        findings, worth_retrying = await visit()
        if findings.category != category:  # the change is the site's, and says nothing of what scripts draw
            outcome = findings.outcome if findings.outcome.could_not_tell else Outcome.STOPPED_ANSWERING
            return Done(Findings(outcome), worth_retrying)
        journal.notes[IS_RENDERED] = True
        findings, worth_retrying = await visit()
        recorded = RecordedVisit(job.start_host, options, journal)
        keep = partial(recorded.packed, self.packer, job.host, RENDERED_STEP) if self.packer else None
        return Done(findings, worth_retrying, keep)


@dataclass
class _RenderingWeb:
    renderer: "Renderer"
    options: NetworkOptions
    web: LiveWeb
    journal: Journal

    async def look_up(self, host: str) -> Answer:
        return await self.web.look_up(host)

    async def get(self, request: Request, delay: float) -> Reply:
        if request.purpose is not Purpose.RENDERED:
            return await self.web.get(request, delay)
        replies = self.journal.replies
        if sum(asked.purpose is Purpose.RENDERED for asked in replies) >= MAX_OF_A_VISIT:
            return Reply(Outcome.NOT_RENDERED)
        *_, page = (reply for asked, reply in replies.items() if asked.url == request.url and reply.answered)
        return await self.renderer.render(request.url, page, self.options, self.web, self.journal)
