"""An explorer that is served from a thread of this process."""

import contextlib
import threading
from collections.abc import Iterator

from webcensus.web.app import Server
from webcensus.web.settings import Settings


@contextlib.contextmanager
def serving(settings: Settings) -> Iterator[str]:
    """The URL of an explorer that runs in a thread."""
    server = Server(settings, "127.0.0.1", 0)
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        yield server.url.removesuffix("/")
    finally:
        server.stop()
        thread.join()
