"""How a survey tells its caller where it is. Warnings go to the logger `webcensus`."""

import logging
from collections.abc import Callable

Progress = Callable[[str, int, int | None], None]
"""Called with what is being done, how much of it is done, and how much there is, if that is known."""

log = logging.getLogger("webcensus")


def unwatched(_task: str, _done: int, _total: int | None) -> None:
    return None
