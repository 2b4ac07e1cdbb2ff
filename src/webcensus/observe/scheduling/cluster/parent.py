"""Running shards on a dask.distributed cluster: the parent's side.

Dask places the shards, and is not left to repeat them. A shard that began again would send its requests and
its rows twice, so a loss ends the round as a local worker's death does, and the next round takes what is left.
"""

import contextlib
import pickle
import socket
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any, Self

import dask
from distributed import Client, Event, Future, KilledWorker, Queue

from webcensus.errors import InputError, RunError
from webcensus.facts.core.registry import versions
from webcensus.observe.scheduling.cluster import child
from webcensus.observe.scheduling.cluster.child import LEASE, Ending, Order
from webcensus.observe.scheduling.workers import Message, Pool, Shard
from webcensus.progress import log

PATIENCE = 120.0  # seconds that a cluster may be without workers
_CONNECT_SECONDS = 10
_POLL_SECONDS = 0.05
_MESSAGES_A_SHARD = 4  # that may wait on the scheduler


class Cluster(Pool):
    """Each thread of the cluster runs one shard at a time, in a process of its own."""

    is_local = False

    def __init__(self, address: str, most: int | None, out: Path) -> None:
        super().__init__()
        self._address, self._most = address, most
        self._survey = f"{socket.gethostname()}:{out.resolve()}"
        self._running: dict[Future[Ending], str] = {}  # with the name of each one's ticket
        self._mailboxes: list[Queue] = []  # by the number of the shard
        self._client: Any = None

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as on_failure, self._faults_reported():
            on_failure.callback(self.close)
            self._connect()
            on_failure.pop_all()
        return self

    @property
    def count(self) -> int:
        with self._faults_reported():
            threads = sum(self._with_workers().nthreads().values())
        return max(1, min(threads, self._most or threads))

    def close(self) -> None:
        if self._client:
            with contextlib.suppress(RunError), self._client:
                self.stop()

    def send(self, number: int, letter: object) -> None:
        with self._faults_reported():
            self._mailboxes[number].put(pickle.dumps(letter))

    def stop(self) -> None:
        running, self._running = self._running, {}
        if running:
            with self._faults_reported():
                for ticket in running.values():
                    Event(ticket, self._client).set()
                self._halt()

    def run(
        self, work: Callable[[Shard, Callable[[Message], None]], None], shards: Iterable[Shard]
    ) -> Iterator[Message]:
        waiting, count = iter(shards), self.count
        with self._faults_reported():
            self._close_mailboxes()
            channel = Queue(client=self._client, maxsize=count * _MESSAGES_A_SHARD)
            while True:
                while len(self._running) < count and (shard := next(waiting, None)) is not None:
                    self._mailboxes.append(mailbox := Queue(client=self._client))
                    self._submit(
                        Order(self._survey, uuid.uuid4().hex, channel.name, mailbox.name, work, shard)
                    )
                if not self._running:
                    channel.close()
                    self._close_mailboxes()
                    return
                ended = [future for future in self._running if future.done()]  # first: their rows are all in
                messages = channel.get(batch=True)
                yield from map(pickle.loads, messages)
                for future in ended:
                    self._end(future)
                if not (messages or ended):
                    time.sleep(_POLL_SECONDS)
                    self._with_workers()

    def _close_mailboxes(self) -> None:
        while self._mailboxes:
            self._mailboxes.pop().close()

    def _submit(self, order: Order) -> None:
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 GB"}):
            future = self._client.submit(child.carry_out, order.packed(), key=f"shard-{order.ticket}")
        self._running[future] = order.ticket

    def _end(self, future: "Future[Ending]") -> None:
        try:
            ending = future.result()
        except KilledWorker:
            ending = Ending(lost=True)
        if ending.lost or ending.died:
            self.stop()
            if ending.lost:
                time.sleep(LEASE)  # its machine may be cut off and still at work
            raise self.died(ending.suspect)
        Event(self._running.pop(future), self._client).clear()

    def _with_workers(self) -> Any:
        if not self._client.nthreads():
            log.warning(f"the cluster at {self._address} has no workers: waiting for one")
            self._client.wait_for_workers(1, timeout=PATIENCE)
        return self._client

    def _connect(self) -> None:
        try:
            self._client = Client(self._address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError):
            raise InputError(
                f"no Dask scheduler answers at {self._address}: start one, and give it as tcp://HOST:PORT"
            ) from None
        try:
            self._client.run(child.check_versions, versions())
        except ImportError:
            raise InputError("a worker of the cluster lacks webcensus[cluster]: install it there") from None
        self._halt()  # what a parent that was killed left running

    def _halt(self) -> None:
        self._client.run(child.halt, self._survey, on_error="ignore")

    @contextlib.contextmanager
    def _faults_reported(self) -> Iterator[None]:
        try:
            yield
        except (OSError, CancelledError) as error:
            raise RunError(
                f"lost the cluster at {self._address} ({error}): mend it, and the same command resumes"
            ) from None
