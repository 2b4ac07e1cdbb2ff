"""Running shards on worker processes. Workers get all they need in the shard, and write nothing."""

import contextlib
import os
import socket
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection, wait
from types import TracebackType
from typing import NamedTuple, Self, TypeVar, cast

from webcensus.errors import RunError

Shard = TypeVar("Shard")
Message = TypeVar("Message")


# glibc would hand each page's buffers back to the kernel, and fault them in again for the next page.
_ENVIRONMENT = {
    "MALLOC_TRIM_THRESHOLD_": str(2**26),
    "MALLOC_MMAP_THRESHOLD_": str(2**22),
    "OPENBLAS_NUM_THREADS": "1",
}


class _Worker(NamedTuple):
    process: subprocess.Popen[bytes]
    pipe: Connection


class Workers:
    """Up to `count` processes, each started when there is first a shard for it."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._started: list[_Worker] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: type[BaseException] | BaseException | TracebackType | None) -> None:
        for process, pipe in self._started:
            process.kill()
            process.communicate()
            pipe.close()

    def run(
        self, work: Callable[[Shard, Callable[[Message], None]], None], shards: Iterable[Shard]
    ) -> Iterator[Message]:
        """Call `work(shard, emit)` for each shard, and give what the calls emit as it comes."""
        waiting, idle = iter(shards), [worker.pipe for worker in self._started]
        busy: list[Connection] = []
        while True:
            while len(busy) < self.count and (shard := next(waiting, None)) is not None:
                busy.append(idle.pop() if idle else self._start())
                with _death_reported():
                    busy[-1].send((work, shard))
            if not busy:
                return
            for pipe in cast(list[Connection], wait(busy)):
                with _death_reported():
                    message = pipe.recv()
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
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "webcensus.survey.worker", str(theirs.fileno())],
                env=_ENVIRONMENT | dict(os.environ),
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                process_group=0,  # Ctrl-C is for the parent, which commits first
            )
        self._started.append(_Worker(process, Connection(ours.detach())))
        return self._started[-1].pipe


@contextlib.contextmanager
def _death_reported() -> Iterator[None]:
    try:
        yield
    except (EOFError, OSError):
        raise RunError(
            "a worker process died, perhaps for lack of memory: the same command resumes"
        ) from None
