"""Running the network's coroutines for a caller that waits."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import uvloop

_Result = TypeVar("_Result")


def complete(work: Coroutine[Any, Any, _Result]) -> _Result:
    """Run a coroutine to its end. If an event loop is running already, as in a notebook, use another thread."""
    if not _in_event_loop():
        return uvloop.run(work)
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(lambda: uvloop.run(work)).result()


def _in_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
