"""Serving a world from a process of its own, so that it does not share a core with its client."""

import os
import pickle
import subprocess
import sys
from contextlib import ExitStack, suppress
from typing import Self

from webcensus.errors import RunError, WebcensusError
from webcensus.lab.endpoints import Reachable
from webcensus.lab.world import World


class LabProcess(Reachable):
    """Like `Lab`, without logs or switches. The world is pickled, so its handlers must be importable."""

    def __init__(self, world: World, *, dns_port: int = 0, http_port: int = 0, https_port: int = 0) -> None:
        self._world = world
        self._ports = {"dns_port": dns_port, "http_port": http_port, "https_port": https_port}

    def __enter__(self) -> Self:
        order = pickle.dumps((os.getpid(), self._world, self._ports))
        with ExitStack() as stack:
            # In a session of its own Ctrl-C reaches only the parent, which then stops the lab in order.
            child = subprocess.Popen(
                [sys.executable, "-P", "-m", "webcensus.lab.child"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,
            )
            stack.callback(_stop, child)
            assert child.stdin and child.stdout
            try:
                child.stdin.write(order)
                child.stdin.flush()
                answer = pickle.load(child.stdout)
            except (BrokenPipeError, EOFError) as error:
                raise RunError(
                    "the lab's process ended before it was ready: see its message above"
                ) from error
            if isinstance(answer, WebcensusError):
                raise answer
            self.endpoints = answer
            self.pid = child.pid
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._stack.close()


def _stop(child: "subprocess.Popen[bytes]") -> None:
    # Send a byte: closing the pipe would go unnoticed while a forked worker holds a copy of it.
    with suppress(subprocess.TimeoutExpired):
        child.communicate(b"\n", timeout=10)
    child.kill()
    child.wait()
