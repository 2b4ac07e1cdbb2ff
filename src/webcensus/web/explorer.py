"""What the views share: the surveys, their figures, and the way out to the network."""

import asyncio
import contextlib
import errno
import fcntl
import os
import tempfile
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from pathlib import Path
from time import monotonic

import duckdb
from starlette.concurrency import run_in_threadpool

from webcensus.errors import WebcensusError
from webcensus.net.client import Client, open_client
from webcensus.net.pacer import MAX_PAUSE, still_running
from webcensus.present.report.publish import is_stale, renew_report
from webcensus.present.sections.breakdowns import TABLE_ROWS
from webcensus.progress import log
from webcensus.store import memory
from webcensus.store.database import open_database
from webcensus.survey.settings import with_kept_rules
from webcensus.survey.site import SiteFacts, examine_site
from webcensus.web.catalogue import Catalogue, Snapshot, SurveyMonth
from webcensus.web.desks import Desks
from webcensus.web.endpoint import Refusal
from webcensus.web.exclusion_files import ExclusionFiles
from webcensus.web.figures import Figures
from webcensus.web.hosts import NameIndex, Selection
from webcensus.web.security import RateLimit, Visitors
from webcensus.web.settings import Settings

TIMEOUTS = 6  # a look-up gets the time of this many requests
PREPARED = "the figures are prepared"
_WATCH_EVERY = 30.0
_FAULTS = (duckdb.Error, WebcensusError, OSError)


class LiveLookups:
    """Look-ups share a client, so that the rate on an address holds over all visitors.

    Each look-up dials anew. A client remembers a 429 until it is replaced, after a quiet spell.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._stack = contextlib.AsyncExitStack()
        self._opening = asyncio.Lock()
        self._client: Client | None = None
        self._users = 0
        self._last_used = 0.0
        self._pauses: dict[str, float] = {}  # they outlast a client

    async def look_up(self, host: str, snapshot: Snapshot) -> SiteFacts:
        """Unless the explorer was given rules, it has those of the newest survey."""
        registry, opt_outs = self._settings.registry, snapshot.opt_outs
        if snapshot.months:
            registry = await asyncio.to_thread(with_kept_rules, snapshot.months[-1].folder, registry)
        client = await self._shared_client()
        client.guard.exclude(*opt_outs)
        client.pacer.forget_ports()
        self._users += 1
        try:
            async with asyncio.timeout(TIMEOUTS * self._settings.network.timeout):
                return await examine_site(client, host, self._settings.look_up, registry)
        except TimeoutError:
            raise Refusal(HTTPStatus.GATEWAY_TIMEOUT, f"{host} took too long: try again later.") from None
        finally:
            self._pauses = still_running(self._pauses | client.pacer.take_pauses())
            self._users -= 1
            self._last_used = monotonic()

    async def close(self) -> None:
        await self._stack.aclose()

    async def _shared_client(self) -> Client:
        async with self._opening:
            if self._client is None or (not self._users and monotonic() - self._last_used > MAX_PAUSE):
                await self.close()
                opened = open_client(self._settings.network, inspect=True)
                self._client = await self._stack.enter_async_context(opened)
                self._client.pacer.keep_pauses(self._pauses)
            return self._client


class Explorer:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.visitors = Visitors(settings)
        self.catalogue = Catalogue(settings.root, ExclusionFiles(settings.exclude, settings.network).opt_outs)
        self.live = LiveLookups(settings)
        self.lookups = RateLimit(settings.lookups, "look-ups")
        self.additions = RateLimit(settings.lookups, "additions")
        self.labelling = threading.Lock()
        self.desks = Desks()
        self._stopping = threading.Event()

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        with (
            memory.budget(self.settings.memory),
            tempfile.TemporaryDirectory(prefix="webcensus-") as scratch,
            open_database(Path(scratch, "spill")) as self._db,
        ):
            self.figures = Figures(self._db, self.catalogue, self.settings)
            self.index = NameIndex(Path(scratch))
            watcher = threading.Thread(target=copy_context().run, args=[self._watch], daemon=True)
            watcher.start()
            try:
                yield
            finally:
                self._stopping.set()
                await self.live.close()
                await run_in_threadpool(watcher.join)

    def names(self, month: SurveyMonth) -> Selection:
        """Those that may be shown."""
        return Selection(self._db, month, (self.figures.shown_sql(month),))

    def local(self, message: str) -> str:
        """Without the way to the root, which is not a visitor's business."""
        return message.replace(f"{self.settings.root.resolve().parent}/", "")

    def _watch(self) -> None:
        prepared = None
        while True:
            stopping = self._stopping.is_set()
            snapshot = self.catalogue.snapshot()
            self._rewrite_reports()
            if stopping:
                return
            if snapshot.months != prepared:
                self._prepare(snapshot)
                prepared = snapshot.months
            self._stopping.wait(_WATCH_EVERY)

    def _rewrite_reports(self) -> None:
        """Those that are stale say so in their files, so one that a killed explorer left is found too."""
        for month in () if self.settings.public else self.catalogue.snapshot().months:
            try:
                if is_stale(month.folder):
                    renew_report(month.folder)
            except _FAULTS as error:
                log.warning(f"could not rewrite the report of {month.id}: {error}")

    def _prepare(self, snapshot: Snapshot) -> None:
        try:
            for job in self._jobs(snapshot):
                if self._stopping.is_set():
                    return
                job()
        except _FAULTS as error:
            self.catalogue.set_damaged_aside()
            if self.catalogue.snapshot().months == snapshot.months:
                log.warning(f"could not prepare the figures: {error}")
        else:
            log.info(PREPARED)

    def _jobs(self, snapshot: Snapshot) -> Iterator[Callable[[], object]]:
        """What visitors ask for most comes first."""
        months = snapshot.months
        figures = self.figures
        if all(month.is_small for month in months):
            return
        yield partial(figures.report, months, None)
        if self.settings.names_sites:
            yield from (partial(self.index.build, month) for month in reversed(months))
        yield from (partial(figures.summary, month, None) for month in reversed(months))
        for row in figures.counts(months[-1])["by"]["suffix"][:TABLE_ROWS]:
            yield partial(figures.report, months, row["key"])
        yield from (partial(figures.report, snapshot.until(month), None) for month in reversed(months[:-1]))


@dataclass(frozen=True, slots=True)
class Context:
    """One request's view of the explorer."""

    explorer: Explorer
    snapshot: Snapshot
    visitor: str
    domain: str | None = None
    """The suffix that the visitor has narrowed to, which every link carries on."""
    auditor: str | None = None
    """Tells one browser from another in an audit. A program has none."""

    @property
    def settings(self) -> Settings:
        return self.explorer.settings

    @property
    def figures(self) -> Figures:
        return self.explorer.figures

    def check_sql(self, where: str | None) -> None:
        if where and self.settings.public:
            raise Refusal(HTTPStatus.FORBIDDEN, "A public explorer takes no SQL: filter with “only”.")


def add_name(path: Path, host: str) -> None:
    """Append a clean name to a host list, unless it is there. People may edit the file, and explorers share it."""
    with path.open("a+b", buffering=0) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        listed = file.read()
        line = host.encode()
        if line not in listed.splitlines():
            if listed and not listed.endswith(b"\n"):
                line = b"\n" + line
            if file.write(line + b"\n") <= len(line):  # half a name would be another one
                file.truncate(len(listed))
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            os.fsync(file.fileno())
