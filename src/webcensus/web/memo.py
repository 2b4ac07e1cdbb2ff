"""Dear results, each made once however many ask for it, and only a few at a time."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from http import HTTPStatus
from typing import Any, TypeVar, cast

from webcensus.web.refusal import Refusal

KEPT = 400
AT_ONCE = 2
MOST_WAITING = 24  # fewer than the server's threads, so that cheap pages are still answered

_Result = TypeVar("_Result")


class Memo:
    def __init__(self) -> None:
        self._results: OrderedDict[Hashable, Future[Any]] = OrderedDict()
        self._lock = threading.Lock()
        self._making, self._waiting = threading.Semaphore(AT_ONCE), threading.Semaphore(MOST_WAITING)

    def has(self, key: Hashable) -> bool:
        result = self._results.get(key)
        return result is not None and result.done()

    def get(self, key: Hashable, make: Callable[[], _Result]) -> _Result:
        """`make` must not ask the memo itself. A failure is not kept."""
        with self._lock:
            if self.has(key):
                self._results.move_to_end(key)
                return cast(_Result, self._results[key].result())
            if not self._waiting.acquire(blocking=False):
                message = "The explorer is busy counting: try again in a moment."
                raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, message, retry_after=10)
            first = key not in self._results
            result = self._results.setdefault(key, Future())
            if len(self._results) > KEPT:
                self._results.popitem(last=False)
        try:
            if first:
                self._make(key, make, result)
            return cast(_Result, result.result())
        finally:
            self._waiting.release()

    def _make(self, key: Hashable, make: Callable[[], _Result], result: Future[_Result]) -> None:
        try:
            with self._making:
                result.set_result(make())
        except Exception as error:
            with self._lock:
                self._results.pop(key, None)
            result.set_exception(error)
