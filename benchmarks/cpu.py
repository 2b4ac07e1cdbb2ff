"""The CPU time of a command and of every process that it starts. Linux only."""

import ctypes
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

_PR_SET_CHILD_SUBREAPER = 36


class CommandError(Exception):
    """A measured command failed or ran out of time."""


@dataclass(frozen=True, slots=True)
class Cost:
    cpu_seconds: float
    wall_seconds: float


def measure(command: Sequence[str], environment: Mapping[str, str], timeout: float) -> Cost:
    """Run the command in a process group of its own, and add up user and system time until that is empty."""
    with tempfile.TemporaryFile() as output, _adopting_orphans():
        started = time.monotonic()
        process = subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output, process_group=0
        )
        timer = threading.Timer(timeout, _kill_group, [process.pid])
        timer.start()
        try:
            cpu_seconds = _reap_group(process)
        except BaseException:
            _kill_group(process.pid)
            raise
        finally:
            timer.cancel()
        wall_seconds = time.monotonic() - started
        if wall_seconds >= timeout:
            raise CommandError(f"{' '.join(command)} was stopped after {timeout:g} s")
        if process.returncode:
            output.seek(0)
            last_words = output.read()[-2000:].decode(errors="replace")
            raise CommandError(f"{' '.join(command)} exited with {process.returncode}:\n{last_words}")
    return Cost(cpu_seconds, wall_seconds)


@contextmanager
def _adopting_orphans() -> Iterator[None]:
    # A process's time reaches its parent only if the parent waits for it. Nobody waits for
    # multiprocessing's fork server, so the time of all its workers would otherwise go to init.
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1)):
        raise OSError(ctypes.get_errno(), "cannot adopt orphaned processes")
    try:
        yield
    finally:
        libc.prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(0))


def _reap_group(leader: subprocess.Popen[bytes]) -> float:
    seconds = 0.0
    while True:
        try:
            pid, status, usage = os.wait4(-leader.pid, 0)
        except ChildProcessError:
            return seconds
        seconds += usage.ru_utime + usage.ru_stime
        if pid == leader.pid:
            leader.returncode = os.waitstatus_to_exitcode(status)


def _kill_group(leader: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)
