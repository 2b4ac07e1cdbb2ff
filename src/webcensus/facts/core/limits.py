"""The limits within which a user's fact is read, so that one that never returns costs that fact for that site alone.

A fact of the certificate or the page is read in a process of its own, since only a process can be ended inside a call
to C, or be killed for its memory without the worker's visits. The others are read for millions of names, where the way
there and back would cost more than the fact, and need not be fit to send. They are interrupted by a timer.
"""

import atexit
import contextlib
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any

from webcensus.facts.core.fact import Fact
from webcensus.progress import log

if TYPE_CHECKING:
    from webcensus.facts.core.registry import Reading

MAX_SECONDS = 10.0
MAX_FIRST_SECONDS = 60.0  # of a fact's first call in a process, which may load a model

_TICKS = 10
_PROGRAM = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import serve; serve(int(sys.argv[1]))"


class Overdue(BaseException):
    """It is no Exception, which the fact might catch."""

    def __init__(self, seconds: float) -> None:
        super().__init__(f"it did not return within {seconds:g} seconds")


def _allowed(called: set[Any], fact: object) -> float:
    seconds = MAX_SECONDS if fact in called else MAX_FIRST_SECONDS
    called.add(fact)
    return seconds


_called_here: set[str] = set()


@contextlib.contextmanager
def interrupted_when_overdue(version: str) -> Iterator[None]:
    """It reaches Python, regular expressions and waits, and only in the main thread."""
    if threading.current_thread() is not threading.main_thread() or signal.getitimer(signal.ITIMER_REAL)[1]:
        yield
        return
    seconds, ticks, tracer = _allowed(_called_here, version), 0, sys.gettrace()

    def raise_at_a_line(_frame: FrameType, event: str, _argument: object) -> None:
        if event == "line":
            raise Overdue(seconds)

    def tick(_signal: int, frame: FrameType | None) -> None:
        nonlocal ticks
        ticks += 1  # and not a clock, which would also count the hour for which the command was suspended
        if ticks > _TICKS:
            # The fact has caught Overdue, as a bare `except:` does. So raise it in that clause too.
            sys.settrace(lambda *_: None)
            while frame and frame.f_code is not Fact.__call__.__code__:
                frame.f_trace, frame = raise_at_a_line, frame.f_back
        if ticks >= _TICKS:
            raise Overdue(seconds)

    handler = signal.signal(signal.SIGALRM, tick)
    timer = signal.setitimer(signal.ITIMER_REAL, seconds / _TICKS, seconds / _TICKS)
    try:
        yield
    finally:
        if ticks > _TICKS:
            sys.settrace(tracer)
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)


class _FactProcess:
    def __init__(self, registry: bytes) -> None:
        self.registry = registry
        self._called: set[str] = set()
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _PROGRAM, str(theirs.fileno()), *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                stdout=2,  # what a fact prints must not get into a command's JSON
                pass_fds=[theirs.fileno()],
                process_group=0,
            )
        self._pipe = Connection(ours.detach())

    def read(self, name: str, observed: dict[str, object]) -> "Reading":
        """Raises Overdue or ChildProcessError, after which it is of no more use."""
        registry = None if self._called else self.registry
        seconds = _allowed(self._called, name)
        try:
            self._pipe.send((registry, name, observed, seconds))
            if not self._pipe.poll(seconds):
                raise Overdue(seconds)
            reading: Reading = self._pipe.recv()
        except (EOFError, OSError):
            self.close()
            code = self._process.returncode
            if code == -signal.SIGKILL:
                raise ChildProcessError("its process was killed, perhaps for its memory") from None
            cause = signal.strsignal(-code) if code < 0 else f"exit {code}"
            raise ChildProcessError(f"its process ended ({cause})") from None
        return reading

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._pipe.close()


_running: _FactProcess | None = None
_turn = threading.Lock()


def read_apart(registry: bytes, name: str, observed: dict[str, object]) -> "Reading":
    """One fact of a pickled registry. The process stays for the next, with all that the fact has cached."""
    global _running
    with _turn:
        if _running is None or _running.registry != registry:
            _stop()
            _running = _FactProcess(registry)
        try:
            # The parsed pages are for the built-in facts.
            return _running.read(name, {key: part for key, part in observed.items() if key != "pages"})
        except (Overdue, ChildProcessError) as fault:
            _stop()
            log.warning(f"the fact {name} is left out for {observed['host']}: {fault}")
            return str(fault)
        except BaseException:  # or the next site would get this one's answer
            _stop()
            raise


@atexit.register
def _stop() -> None:
    global _running
    if _running:
        _running.close()
    _running = None


def _forget() -> None:
    global _running, _turn
    _running, _turn = None, threading.Lock()


os.register_at_fork(after_in_child=_forget)


def serve(descriptor: int) -> None:
    from webcensus.facts.core.observation import Observation
    from webcensus.facts.core.registry import read_here

    with contextlib.suppress(OSError):  # when memory runs out, Linux is to kill this process and no other
        Path("/proc/self/oom_score_adj").write_text("1000")
    os.set_inheritable(descriptor, False)
    with Connection(descriptor) as pipe, contextlib.suppress(EOFError, ConnectionError):
        while True:
            packed, name, observed, seconds = pipe.recv()
            signal.alarm(int(seconds) + 2)  # it ends this process if no worker is left to do so
            if packed:
                registry = pickle.loads(packed)
                facts = {fact.declaration.name: fact for fact in registry.own}
            with registry.rules.in_force():
                reading = read_here(facts[name], Observation(**observed))
            signal.alarm(0)
            pipe.send(reading)
