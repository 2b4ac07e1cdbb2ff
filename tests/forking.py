"""Workers that are forked from one warm process. Each would else spend a second on imports and rules.

Tests of how workers start, die and end have the mark `real_workers`, and commands always start their own.
"""

import multiprocessing
import os
import tempfile

from webcensus.observe.engine import worker, workers

real_start = workers.Workers._start
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.warm_worker"])


class _Process:
    """As much of `subprocess.Popen` as the pool uses."""

    def __init__(self, pipe, note):
        watched, self._alive = _CONTEXT.Pipe(duplex=False)
        self._process = _CONTEXT.Process(target=_serve, args=(pipe, note.name, watched, dict(os.environ)))
        self._process.start()
        self.kill = self._process.kill

    def wait(self):
        self._process.join()
        return self._process.exitcode

    communicate = wait

    def send_signal(self, number):
        os.kill(self._process.pid, number)


def _serve(pipe, note, watched, environment):
    os.environ.update(environment)
    os.dup2(watched.fileno(), 0)
    worker.serve(pipe, os.open(note, os.O_RDWR))


def start(pool):
    ours, theirs = _CONTEXT.Pipe()
    note = tempfile.NamedTemporaryFile(buffering=0)  # noqa: SIM115
    note.write(b" " * worker.NOTE_SIZE)
    with theirs:
        pool._started[ours] = workers._Worker(_Process(theirs, note), note)
    return ours
