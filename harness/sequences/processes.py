"""Running a command: in this process, or in a fork of it that may be killed. Workers are forks too."""

import contextlib
import gc
import os
import pickle
import signal
import tempfile
import traceback
import warnings
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, Pipe
from typing import Any, NamedTuple, TypeVar
from unittest.mock import patch

import harness.warm_worker  # noqa: F401
from harness.shortcuts import cli
from webcensus.net import pacer
from webcensus.observe.engine import worker, workers

Result = TypeVar("Result")


class Ending(NamedTuple):
    status: int
    errors: str

    def __str__(self) -> str:
        return f"exit {self.status}: {' '.join(self.errors.split())[-400:]}"


KILLED = Ending(-signal.SIGKILL, "")


def give(words: Sequence[object]) -> Ending:
    """An exception ends it as it would end the real command."""
    with (
        patch.object(workers.Workers, "_start", _start_worker),
        # No option shortens the rest that a refusal gives an address, which would take most of the time.
        patch.object(pacer, "LEAST_REST", 0.02),
    ):
        try:
            done = cli(*words)
        except Exception:
            return Ending(1, traceback.format_exc())
    return Ending(done.returncode, done.stderr)


def in_fork(work: Callable[[], Result]) -> Result | None:
    """What `work` gives, or None if it was killed."""
    ours, theirs = Pipe(duplex=False)
    with ours:
        with theirs:
            child = _Fork(lambda: theirs.send_bytes(pickle.dumps(work())))
        try:
            result: Result = pickle.loads(ours.recv_bytes())
        except EOFError:
            if (status := child.wait()) != KILLED.status:
                raise RuntimeError(f"a forked command ended with {status}") from None
            return None
        finally:
            child.kill()
            child.wait()
    return result


class _Fork:
    """As much of `subprocess.Popen` as the pool uses."""

    def __init__(self, work: Callable[[], object]) -> None:
        self._status: int | None = None
        with warnings.catch_warnings(
            action="ignore", category=DeprecationWarning
        ):  # the other threads are idle
            self._pid = os.fork()
        if not self._pid:
            try:
                gc.freeze()  # a database that was collected here would wait for threads that are not
                work()
                os._exit(0)
            except BaseException:
                os.write(2, traceback.format_exc().encode())
            finally:
                os._exit(1)

    def kill(self) -> None:
        if self._status is None:
            os.kill(self._pid, signal.SIGKILL)

    def wait(self) -> int:
        if self._status is None:
            self._status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        return self._status

    communicate = wait


def _start_worker(pool: workers.Workers) -> Connection:
    """A fork server would save as much, but neither a fork of this process nor its own disk could use one."""
    ours, theirs = Pipe()
    note = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
    note.write(b" " * worker.NOTE_SIZE)
    with theirs:
        process: Any = _Fork(lambda: _serve(theirs, note.fileno()))
    pool._started[ours] = workers._Worker(process, note)
    return ours


def _serve(pipe: Connection, note: int) -> None:
    """It lets go of the command's files, and so of the folder's lock. It ends when its pipe does."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in {*map(int, os.listdir("/dev/fd"))} - {1, 2, pipe.fileno(), note, nothing}:  # noqa: PTH208
        with contextlib.suppress(OSError):
            os.dup2(nothing, descriptor)  # a number that was free again would be closed by its old owner
    os.dup2(os.pipe()[0], 0)
    worker.serve(pipe, note)
