"""Workers that are forked from one warm process. Each would else spend a second on imports and rules.

Tests of how workers start, die and end have the mark `real_workers`, and commands always start their own.
"""

import multiprocessing
import os
import tempfile
from multiprocessing.connection import Connection
from typing import IO, Any

from webcensus.observe.engine import worker, workers

real_start = workers.Workers._start
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["harness.warm_worker"])


class _Process:
    """As much of `subprocess.Popen` as the pool uses."""

    def __init__(self, pipe: Connection, note: IO[bytes]) -> None:
        watched, self._alive = _CONTEXT.Pipe(duplex=False)
        self._process = _CONTEXT.Process(target=_serve, args=(pipe, note.name, watched, dict(os.environ)))
        self._process.start()
        self.kill = self._process.kill

    def wait(self) -> int | None:
        self._process.join()
        return self._process.exitcode

    communicate = wait

    def send_signal(self, number: int) -> None:
        assert self._process.pid
        os.kill(self._process.pid, number)


def _serve(pipe: Connection, note: str, watched: Connection, environment: dict[str, str]) -> None:
    os.environ.update(environment)
    os.dup2(watched.fileno(), 0)
    worker.serve(pipe, os.open(note, os.O_RDWR))


def start(pool: workers.Workers) -> Connection:
    ours, theirs = _CONTEXT.Pipe()
    note = tempfile.NamedTemporaryFile(buffering=0)  # noqa: SIM115
    note.write(b" " * worker.NOTE_SIZE)
    with theirs:
        process: Any = _Process(theirs, note)
    pool._started[ours] = workers._Worker(process, note)
    return ours
