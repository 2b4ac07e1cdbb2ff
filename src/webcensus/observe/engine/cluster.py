"""Running shards on a dask.distributed cluster."""

import asyncio
import contextlib
import pickle
import platform
import socket
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import CancelledError
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, Self

import dask
import pycurl
from distributed import Client, Event, Future, KilledWorker, Queue, get_client

from webcensus.errors import InputError, RunError
from webcensus.facts.core.registry import versions
from webcensus.observe.archives.shards import ReplayShard
from webcensus.observe.engine.tasks import TaskShard
from webcensus.observe.engine.workers import Message, Pool, Shard, WorkerDied, Workers
from webcensus.progress import log

# What two machines must have alike, for a shard to give the same results on both.

PYTHON = "Python"
# Beside those of `versions`: they fetch, read or judge something in a worker, or carry a user's facts there.
_LIBRARIES = (
    "ada-url",
    "cloudpickle",
    "cryptography",
    "fastwarc",
    "hyperscan",
    "idna",
    "protego",
    "pycares",
    "pycurl",
    "warcio",
)


def installation() -> dict[str, str]:
    _, libcurl, _, _, _, tls, *_ = pycurl.version_info()
    return {
        PYTHON: python_version(platform.python_version()),
        **versions(),
        **{name: version(name) for name in _LIBRARIES},
        "libcurl": f"{libcurl} with {tls}",
    }


def python_version(full: str) -> str:
    """Its first two numbers, within which bytecode and the tables of Unicode stay the same."""
    return ".".join(full.split(".")[:2])


def mismatch(wanted: Mapping[str, str], found: Mapping[str, str]) -> str | None:
    """What to say of a worker that has `found`, to the user of the machine that has `wanted`."""
    for name, ours in wanted.items():
        if (theirs := found.get(name)) != ours:
            return f"has {name.replace('_', ' ')} {theirs}, and this machine has {ours}: install the same on both"
    return None


# A worker's side.

LEASE = 20.0  # seconds that a shard goes on when nobody takes its rows

# This process's shards, by survey. Setting one's event ends it.
_halts: dict[threading.Event, str] = {}


class Order(NamedTuple):
    survey: str
    ticket: str  # of an event that is set once the shard must not begin (again)
    channel: str  # the queue to the parent
    mailbox: str  # the queue from it
    work: Callable[[Any, Any], None]
    shard: Any

    def packed(self) -> bytes:
        """With all that the shard would read from the parent's disk."""
        shard = self.shard
        authorities = b""
        if isinstance(shard, TaskShard) and shard.options.ca_file:
            authorities = Path(shard.options.ca_file).read_bytes()
        elif isinstance(shard, ReplayShard):
            shard = shard.loaded()
        return pickle.dumps((self._replace(shard=shard), authorities))


class Ending(NamedTuple):
    lost: bool = False  # it did not run to its end here, and may have run elsewhere
    died: bool = False
    suspect: str | None = None
    refusal: str | None = None  # why this worker may not do it


def carry_out(packed: bytes, wanted: dict[str, str]) -> Ending:
    """The task. Its shard runs in a child process, so that a crash costs no other task and cores are used."""
    # A worker that has just joined can get a shard before the parent has looked at it.
    if refusal := mismatch(wanted, installation()):
        return Ending(refusal=refusal)
    order, authorities = pickle.loads(packed)
    halted = threading.Event()
    _halts[halted] = order.survey
    try:
        ticket = Event(order.ticket, get_client())
        if ticket.is_set():
            return Ending(lost=True)
        ticket.set()
        with tempfile.NamedTemporaryFile() as ca_file:
            if authorities:
                Path(ca_file.name).write_bytes(authorities)
                options = replace(order.shard.options, ca_file=ca_file.name)
                order = order._replace(shard=order.shard._replace(options=options))
            return _relay(order, halted)
    finally:
        del _halts[halted]


def _relay(order: Order, halted: threading.Event) -> Ending:
    with (
        Workers(1) as child,
        contextlib.closing(Queue(order.channel, get_client())) as channel,
        contextlib.closing(Queue(order.mailbox, get_client())) as mailbox,
    ):
        try:
            for message in child.run(order.work, [order.shard]):
                if (letters := _exchange(channel, mailbox, pickle.dumps(message), halted)) is None:
                    return Ending(lost=True)
                for letter in letters:
                    child.send(0, pickle.loads(letter))
        except WorkerDied as death:
            return Ending(died=True, suspect=death.suspect)
    return Ending()


def _exchange(channel: Queue, mailbox: Queue, message: bytes, halted: threading.Event) -> list[bytes] | None:
    """Deliver a message, and give the letters that wait. None says that the shard must end."""
    expiry = time.monotonic() + LEASE
    is_delivered = False
    while not halted.is_set() and (left := expiry - time.monotonic()) > 0:
        with contextlib.suppress(TimeoutError):
            if is_delivered:
                return list(mailbox.get(batch=True, callback_timeout=left))
            channel.put(message, timeout=0.5, callback_timeout=left)
            is_delivered = True
    return None


async def halt(survey: str) -> None:
    """End this worker's shards of a survey, and wait until they are gone."""
    while ours := [halted for halted, owner in list(_halts.items()) if owner == survey]:
        for halted in ours:
            halted.set()
        await asyncio.sleep(0.05)


# The parent's side.
#
# Dask places the shards, and is not left to repeat them. A shard that began again would send its requests and its
# rows twice, so a loss ends the round as a local worker's death does, and the next round takes what is left.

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
        self._installation = installation()
        self._vetted: set[str] = set()  # the addresses of workers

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
        waiting = iter(shards)
        count = self.count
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
            future = self._client.submit(
                carry_out, order.packed(), self._installation, key=f"shard-{order.ticket}"
            )
        self._running[future] = order.ticket

    def _end(self, future: "Future[Ending]") -> None:
        self._vet()  # the result is a pickle, and may be a new worker's
        try:
            ending = future.result()
        except KilledWorker:
            ending = Ending(lost=True)
        if ending.refusal:
            raise InputError(f"a worker of the cluster {ending.refusal}")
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
        self._vet()
        return self._client

    def _vet(self) -> None:
        """Refuse a cluster that has gained a worker whose installation is not ours."""
        new = sorted(self._client.nthreads().keys() - self._vetted)
        if not new:
            return
        # Dask's own message comes first: it holds no pickle, which another Python may not be able to load.
        for address, found in self._client.get_versions()["workers"].items():
            python = python_version(found["host"]["python"])
            if refusal := mismatch({PYTHON: self._installation[PYTHON]}, {PYTHON: python}):
                raise InputError(f"the cluster's worker {address} {refusal}")
        for address, found in self._client.run(installation, workers=new, on_error="return").items():
            if isinstance(found, ImportError | AttributeError):
                raise InputError(
                    f"the cluster's worker {address} lacks this version of webcensus[cluster]: install it there"
                )
            if isinstance(found, Exception):
                continue  # it has left meanwhile
            if refusal := mismatch(self._installation, found):
                raise InputError(f"the cluster's worker {address} {refusal}")
            self._vetted.add(address)

    def _connect(self) -> None:
        try:
            self._client = Client(self._address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError):
            raise InputError(
                f"no Dask scheduler answers at {self._address}: start one, and give it as tcp://HOST:PORT"
            ) from None
        self._vet()
        self._halt()  # what a parent that was killed left running

    def _halt(self) -> None:
        self._client.run(halt, self._survey, on_error="ignore")

    @contextlib.contextmanager
    def _faults_reported(self) -> Iterator[None]:
        try:
            yield
        except (OSError, CancelledError) as error:
            raise RunError(
                f"lost the cluster at {self._address} ({error}): mend it, and the same command resumes"
            ) from None
