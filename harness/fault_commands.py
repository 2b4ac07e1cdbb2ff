"""Giving the campaign's commands: in this process, or in one of their own that a fault may kill or freeze."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import webcensus
from harness import forking
from webcensus.errors import RunError
from webcensus.net import dns
from webcensus.observe.engine.workers import Workers
from webcensus.store import commits

PATIENCE = 4
_STOPPED = 75  # the exit status for a RunError, since 1 is also that of a traceback


class Call(NamedTuple):
    function: str  # of `webcensus`
    paths: list[str]
    options: dict[str, Any]


def give(call: Call) -> None:
    """Its workers are forked from a warm process, as in the tests, which saves a quarter of a seed's cost."""
    with patch.object(Workers, "_start", forking.start):
        _call(call)


def _call(call: Call) -> None:
    run = Workers.run
    with patch.object(Workers, "run", lambda pool, work, shards: run(pool, partial(_hurried, work), shards)):
        getattr(webcensus, call.function)(*call.paths, **call.options)


def _hurried(work: Callable[..., None], *arguments: object) -> None:
    """No option shortens a worker's wait for a resolver, which would take most of the campaign's time."""
    dns.OUTAGE_LIMIT = PATIENCE
    work(*arguments)


class Victim:
    """A command in a process of its own. It is given again after each kill."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[str] | None = None

    def give(self, call: Call) -> None:
        program = [sys.executable, "-c", f"from {__name__} import serve; serve()", json.dumps(call)]
        paths = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
        status: int = -signal.SIGKILL
        while status == -signal.SIGKILL:
            with subprocess.Popen(
                program, stderr=subprocess.PIPE, text=True, env=environment
            ) as self._process:
                try:
                    errors = self._process.communicate()[1]
                finally:
                    self._process.kill()
            status = self._process.returncode
        if status == _STOPPED:
            raise RunError(errors.splitlines()[-1])
        if status:
            raise RuntimeError(errors)

    def kill(self) -> None:
        if self._process:
            self._process.kill()

    def kill_a_worker(self) -> None:
        for pid in self._workers()[:1]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        # A descriptor names one process for good, so a signal cannot reach another that has taken its number.
        with contextlib.ExitStack() as stack:
            for pid in self._workers():
                with contextlib.suppress(ProcessLookupError):
                    worker = os.pidfd_open(pid)
                    stack.callback(os.close, worker)
                    stack.callback(_send, worker, signal.SIGCONT)
                    _send(worker, signal.SIGSTOP)
            yield

    def _workers(self) -> list[int]:
        if self._process and self._process.returncode is None:
            with contextlib.suppress(OSError):
                tasks = Path(f"/proc/{self._process.pid}/task").glob("*/children")
                return [int(pid) for task in tasks for pid in task.read_text().split()]
        return []


def _send(process: int, number: signal.Signals) -> None:
    with contextlib.suppress(ProcessLookupError):
        signal.pidfd_send_signal(process, number)


def serve() -> None:
    """The program of a `Victim`."""
    commits.COMMIT_EVERY = 0.2  # so that a short life leaves work behind
    try:
        _call(Call(*json.loads(sys.argv[1])))
    except RunError as error:
        print(error, file=sys.stderr)
        sys.exit(_STOPPED)
