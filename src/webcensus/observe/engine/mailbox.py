"""What a worker process shares with its parent besides its pipe."""

import mmap
import pickle
import queue
from typing import Any

# What the parent has sent to this worker process: each shard, and then the letters for that shard.

unread: queue.SimpleQueue[bytes] = queue.SimpleQueue()


def take() -> Any:
    """The next letter, or None if none has come."""
    return None if unread.empty() else pickle.loads(unread.get())


# Which name's page a worker is reading, kept where the parent can see it if the parser takes the worker down.

SIZE = 256
_note: mmap.mmap | None = None


def keep_note_in(descriptor: int) -> None:
    global _note
    _note = mmap.mmap(descriptor, SIZE)


def note(host: str) -> None:
    if _note is not None:
        _note[:] = host.encode()[:SIZE].ljust(SIZE)
