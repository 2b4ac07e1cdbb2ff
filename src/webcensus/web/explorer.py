"""What the views share: the surveys, their figures, and the way out to the network."""

import contextlib
import tempfile
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import duckdb
from starlette.concurrency import run_in_threadpool

from webcensus.errors import WebcensusError
from webcensus.report.breakdowns import TABLE_ROWS
from webcensus.store.database import open_database
from webcensus.survey.progress import log
from webcensus.web.catalogue import Catalogue, Month, Shelf
from webcensus.web.figures import Figures
from webcensus.web.hosts import Selection
from webcensus.web.live import Live
from webcensus.web.rate_limit import RateLimit
from webcensus.web.settings import Settings

_WATCH_EVERY = 30.0


class Explorer:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.catalogue = Catalogue(settings.root)
        self.figures = Figures(names_sites=settings.names_sites)
        self.live = Live(settings)
        self.lookups = RateLimit(settings.lookups, "look-ups")
        self.additions = RateLimit(settings.lookups, "additions")
        self.labelling = threading.Lock()
        self.chores = ThreadPoolExecutor(1)
        self.prepared: list[Month] | None = None
        """The surveys whose figures have been made ahead of any request."""
        self._stopping = threading.Event()

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        with tempfile.TemporaryDirectory(prefix="webcensus-") as spill, open_database(Path(spill)) as self._db:
            watcher = threading.Thread(target=self._watch, name="webcensus-prepare")
            watcher.start()
            try:
                yield
            finally:
                self._stopping.set()
                await self.live.close()
                await run_in_threadpool(watcher.join)
                self.chores.shutdown()

    def names(self, month: Month) -> Selection:
        return Selection(self._db, month)

    def _watch(self) -> None:
        while not self._stopping.is_set():
            shelf = self.catalogue.shelf()
            if shelf.months == self.prepared:
                self._stopping.wait(_WATCH_EVERY)
                continue
            try:
                for job in self._jobs(shelf):
                    if self._stopping.is_set():
                        return
                    job()
            except (duckdb.Error, WebcensusError, OSError) as error:
                self.catalogue.set_damaged_aside()
                if self.catalogue.shelf().months == shelf.months:
                    log.warning(f"could not prepare the figures: {error}")
            self.prepared = shelf.months

    def _jobs(self, shelf: Shelf) -> Iterator[Callable[[], object]]:
        """What visitors ask for most comes first."""
        months, figures = shelf.months, self.figures
        if not months:
            return
        yield partial(figures.report, months, None)
        yield from (partial(figures.summary, month, None) for month in reversed(months))
        if len(months) > 1:
            yield partial(figures.changes, months[-2], months[-1], None)
        yield partial(figures.evidence, months, None)
        for row in figures.counts(months[-1])["by"]["suffix"][:TABLE_ROWS]:
            yield partial(figures.report, months, row["key"])
        yield from (partial(figures.report, shelf.until(month), None) for month in reversed(months[:-1]))


@dataclass(frozen=True, slots=True)
class Context:
    """One request's view of the explorer."""

    explorer: Explorer
    shelf: Shelf
    visitor: str
