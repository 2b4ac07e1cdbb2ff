"""Running shards on a dask.distributed cluster: a worker's side."""

import asyncio
import contextlib
import pickle
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from distributed import Event, Queue, get_client

from webcensus.errors import InputError
from webcensus.facts.core.registry import versions
from webcensus.observe.archives.shards import ReplayShard
from webcensus.observe.scheduling.workers import WorkerDied, Workers
from webcensus.observe.tasks import TaskShard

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
        shard, authorities = self.shard, b""
        if isinstance(shard, TaskShard) and shard.options.ca_file:
            authorities = Path(shard.options.ca_file).read_bytes()
        elif isinstance(shard, ReplayShard):
            shard = shard.loaded()
        return pickle.dumps((self._replace(shard=shard), authorities, versions()))


class Ending(NamedTuple):
    lost: bool = False  # it did not run to its end here, and may have run elsewhere
    died: bool = False
    suspect: str | None = None


def carry_out(packed: bytes) -> Ending:
    """The task. Its shard runs in a child process, so that a crash costs no other task and cores are used."""
    order, authorities, theirs = pickle.loads(packed)
    check_versions(theirs)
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


def check_versions(theirs: dict[str, str]) -> None:
    """Other rules, or another parser, would read the same page in another way."""
    for name, version in versions().items():
        if theirs.get(name) != version:
            raise InputError(
                f"a worker of the cluster has {name} {version}: install {theirs.get(name)} there"
            )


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
    expiry, is_delivered = time.monotonic() + LEASE, False
    while not halted.is_set() and (left := expiry - time.monotonic()) > 0:
        with contextlib.suppress(TimeoutError):
            if is_delivered:
                return list(mailbox.get(batch=True, callback_timeout=left))
            channel.put(message, timeout=0.5, callback_timeout=left)
            is_delivered = True
    return None


async def halt(survey: str) -> None:
    """End this worker's shards of a survey, and wait until they are gone."""
    while ours := [halted for halted, its in list(_halts.items()) if its == survey]:
        for halted in ours:
            halted.set()
        await asyncio.sleep(0.05)
