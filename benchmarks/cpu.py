"""The CPU time and memory of a command and of every process that it starts. Linux only."""

import ctypes
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median, median_high

_PR_SET_CHILD_SUBREAPER = 36


class CommandError(Exception):
    """A measured command failed or ran out of time."""


@dataclass(frozen=True, slots=True)
class Cost:
    cpu_seconds: float
    wall_seconds: float
    peak_bytes: int = 0
    """The most that all its processes held at one time, by their resident sizes five times a second."""

    def __str__(self) -> str:
        return f"{self.cpu_seconds:.1f} CPU-s, {self.wall_seconds:.1f} s, {self.peak_bytes / 1e6:,.0f} MB"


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
            with _watching_memory(process.pid) as sizes:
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
    return Cost(cpu_seconds, wall_seconds, max(sizes, default=0))


def webcensus(*arguments: object, timeout: float) -> Cost:
    """Measure the command. A system's OpenSSL configuration may prefer a dearer curve, so it gets none."""
    command = [sys.executable, "-m", "webcensus", *map(str, arguments)]
    return measure(command, {**os.environ, "OPENSSL_CONF": os.devnull}, timeout)


def in_turns(trials: Mapping[str, Callable[[], Cost]], rounds: int) -> dict[str, list[Cost]]:
    """Each trial's costs. They take turns to go first, so that a drifting machine favours none."""
    costs: dict[str, list[Cost]] = {name: [] for name in trials}
    for number in range(1, rounds + 1):
        for name in trials if number % 2 else reversed(list(trials)):
            costs[name].append(cost := trials[name]())
            print(f"round {number}, {name}: {cost}", file=sys.stderr, flush=True)
    return costs


def medians(costs: Mapping[str, Sequence[Cost]]) -> dict[str, Cost]:
    return {
        name: Cost(
            median(cost.cpu_seconds for cost in runs),
            median(cost.wall_seconds for cost in runs),
            median_high(cost.peak_bytes for cost in runs),
        )
        for name, runs in costs.items()
    }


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


@contextmanager
def _watching_memory(pid: int) -> Iterator[list[int]]:
    sizes, over = list[int](), threading.Event()

    def watch() -> None:
        while not over.wait(0.2):
            sizes.append(_resident(str(pid)))

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield sizes
    finally:
        over.set()
        thread.join()


def _resident(pid: str) -> int:
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:  # it has just ended
        return 0
    return pages * os.sysconf("SC_PAGE_SIZE") + sum(map(_resident, children))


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
