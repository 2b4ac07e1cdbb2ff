"""Running shards on worker processes. Workers get all they need in the shard, and write nothing."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import IO, NamedTuple, Self, TypeVar, cast

from webcensus.errors import InputError, RunError
from webcensus.observe.engine.worker import NOTE_SIZE
from webcensus.options.commands import WorkKeywords
from webcensus.progress import log
from webcensus.store.memory import FRUGAL_ENVIRONMENT

Shard = TypeVar("Shard")
Message = TypeVar("Message")

MAX_DEATHS = 10  # of workers, with no page to blame
MAX_CRASHES = 1000
_CRASHES = frozenset({signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGFPE})

_PROGRAM = "from webcensus.observe.engine.worker import main; main()"
# glibc would hand each page's buffers back to the kernel, and fault them in again for the next page.
_ENVIRONMENT = {
    "MALLOC_TRIM_THRESHOLD_": str(2**26),
    "MALLOC_MMAP_THRESHOLD_": str(2**22),
    "MALLOC_ARENA_MAX": "1",  # saves address space, which `ulimit -v` counts
    **FRUGAL_ENVIRONMENT,
}


class WorkerDied(Exception):
    """All workers have been stopped. The caller finds what is left to do in its table, and runs that."""

    def __init__(self, suspect: str | None) -> None:
        self.suspect = suspect  # the name whose page it crashed on


class Pool(ABC):
    """Where shards run."""

    is_local = True  # whether they can read the parent's files

    def __init__(self) -> None:
        self._deaths = self._crashes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    @abstractmethod
    def count(self) -> int:
        """How many shards run at once."""

    @abstractmethod
    def run(
        self, work: Callable[[Shard, Callable[[Message], None]], None], shards: Iterable[Shard]
    ) -> Iterator[Message]:
        """Call `work(shard, emit)` for each shard, and give what the calls emit as it comes."""

    @abstractmethod
    def send(self, number: int, letter: object) -> None:
        """Send a letter to a shard that is still running. Those of `run` are numbered from 0."""

    @abstractmethod
    def stop(self) -> None:
        """End all shards. Nothing more is sent once this returns."""

    def close(self) -> None:
        self.stop()

    def died(self, suspect: str | None) -> Exception:
        """Count a death, and give what to raise for it."""
        self._crashes += suspect is not None
        self._deaths += suspect is None
        if self._deaths > MAX_DEATHS or self._crashes > MAX_CRASHES:
            return RunError(
                "worker processes keep dying, perhaps for lack of memory: the same command resumes"
            )
        if suspect:
            log.warning(f"a worker crashed on the page of {suspect}")
        else:
            log.warning("a worker died; its work is done again")
        return WorkerDied(suspect)


class _Worker(NamedTuple):
    process: subprocess.Popen[bytes]
    note: IO[bytes]


class Workers(Pool):
    """Up to `count` processes, each started when there is first a shard for it."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self._count = count
        self._started: dict[Connection, _Worker] = {}
        self._pipes: list[Connection] = []  # by the number of the shard

    @property
    def count(self) -> int:
        return self._count

    def send(self, number: int, letter: object) -> None:
        try:
            self._pipes[number].send(letter)
        except OSError:
            raise self._death(self._pipes[number]) from None

    def stop(self) -> None:
        for worker in self._started.values():
            worker.process.kill()
        for pipe, (process, note) in self._started.items():
            process.communicate()
            pipe.close()
            note.close()
        self._started.clear()

    def run(
        self, work: Callable[[Shard, Callable[[Message], None]], None], shards: Iterable[Shard]
    ) -> Iterator[Message]:
        waiting = iter(shards)
        idle = list(self._started)
        busy: list[Connection] = []
        self._pipes = []
        while True:
            while len(busy) < self.count and (shard := next(waiting, None)) is not None:
                busy.append(idle.pop() if idle else self._start())
                self._pipes.append(busy[-1])
                self.send(len(self._pipes) - 1, (work, shard))
            if not busy:
                return
            for pipe in cast(list[Connection], wait(busy)):
                try:
                    message = pipe.recv()
                except (EOFError, OSError):
                    raise self._death(pipe) from None
                if isinstance(message, BaseException):
                    raise message
                if message is None:
                    busy.remove(pipe)
                    idle.append(pipe)
                else:
                    yield message

    def _start(self) -> Connection:
        # Not multiprocessing: its children import the caller's script again, and so would start its run anew.
        ours, theirs = socket.socketpair()
        note = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        note.write(b" " * NOTE_SIZE)
        with theirs:
            shared = [theirs.fileno(), note.fileno()]
            process = subprocess.Popen(
                [sys.executable, "-P", "-c", _PROGRAM, *map(str, shared)],
                env=_ENVIRONMENT | dict(os.environ),
                stdin=subprocess.PIPE,
                pass_fds=shared,
                process_group=0,  # Ctrl-C is for the parent, which commits first
            )
        pipe = Connection(ours.detach())
        self._started[pipe] = _Worker(process, note)
        return pipe

    def _death(self, pipe: Connection) -> Exception:
        process, note = self._started[pipe]
        noted = os.pread(note.fileno(), NOTE_SIZE, 0).decode(errors="replace").strip()
        suspect = noted if noted and -process.wait() in _CRASHES else None
        self.stop()
        return self.died(suspect)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def open_pool(options: WorkKeywords, out: Path) -> Pool:
    """Where a command's shards run: on this machine's cores, or on a cluster."""
    count, scheduler = options.get("workers"), options.get("scheduler")
    if scheduler is None:
        return Workers(count or cores())
    if options.get("source_address"):
        raise InputError("--source-address is one machine's: on a cluster, set each machine's route instead")
    try:
        from webcensus.observe.engine.cluster import Cluster
    except ImportError:
        raise InputError("--scheduler needs Dask: install webcensus with the extra [cluster]") from None
    return Cluster(scheduler, count, out)


def local_pool(workers: Pool) -> contextlib.AbstractContextManager[Pool]:
    """For work that reads this machine's files, wherever the other work is done."""
    return contextlib.nullcontext(workers) if workers.is_local else Workers(cores())
