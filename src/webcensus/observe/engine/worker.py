"""The other end of `Workers`: a process that works on the shards that it is sent."""

import gc
import mmap
import os
import pickle
import queue
import sys
import threading
import traceback
from multiprocessing.connection import Connection
from typing import Any

from webcensus.errors import WebcensusError

NOTE_SIZE = 256

_note: mmap.mmap | None = None  # shared with the parent
_unread: queue.SimpleQueue[bytes] = queue.SimpleQueue()  # each shard, and then the letters for that shard


def take_letter() -> Any:
    """The parent's next letter to the shard under way, or None if none has come."""
    return None if _unread.empty() else pickle.loads(_unread.get())


def note_reading(host: str) -> None:
    """Keep whose page is being read where the parent can see it, if the parser takes this process down."""
    if _note is not None:
        _note[:] = host.encode()[:NOTE_SIZE].ljust(NOTE_SIZE)


def serve(pipe: Connection, note_descriptor: int) -> None:
    global _note
    _note = mmap.mmap(note_descriptor, NOTE_SIZE)
    # Sent from a thread, so that a busy parent cannot hold up the event loop and time its requests out.
    outbox: queue.Queue[object] = queue.Queue(64)
    threading.Thread(target=_send, args=(outbox, pipe), daemon=True).start()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    threading.Thread(target=_receive, args=(pipe,), daemon=True).start()
    while True:
        order = _unread.get()
        # Visits make many short-lived objects and few cycles: look for those seldom, and never among the imports.
        gc.collect()
        gc.freeze()
        gc.set_threshold(50_000, 5, 5)
        try:
            work, shard = pickle.loads(order)
            work(shard, outbox.put)
            note_reading("")
            outbox.put(None)
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            expected = isinstance(error, WebcensusError)
            outbox.put(error if expected else RuntimeError("".join(traceback.format_exception(error))))


def _send(outbox: "queue.Queue[object]", pipe: Connection) -> None:
    try:
        while True:
            pipe.send(outbox.get())
    finally:
        os._exit(1)


def _receive(pipe: Connection) -> None:
    try:
        while True:
            _unread.put(pipe.recv_bytes())
    finally:
        os._exit(1)


def _end_with_parent() -> None:
    """Only the parent holds the other end of standard input, so it closes however the parent ends."""
    os.read(0, 1)
    os._exit(1)


def main() -> None:
    serve(Connection(int(sys.argv[1])), int(sys.argv[2]))
