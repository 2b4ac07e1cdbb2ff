"""The other end of `Workers`: a process that works on the shards that it is sent."""

import gc
import os
import pickle
import queue
import sys
import threading
import traceback
from multiprocessing.connection import Connection

from webcensus.errors import WebcensusError
from webcensus.observe.engine import mailbox


def serve(pipe: Connection) -> None:
    # Sent from a thread, so that a busy parent cannot hold up the event loop and time its requests out.
    outbox: queue.Queue[object] = queue.Queue(64)
    threading.Thread(target=_send, args=(outbox, pipe), daemon=True).start()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    threading.Thread(target=_receive, args=(pipe,), daemon=True).start()
    while True:
        order = mailbox.unread.get()
        # Visits make many short-lived objects and few cycles: look for those seldom, and never among the imports.
        gc.collect()
        gc.freeze()
        gc.set_threshold(50_000, 5, 5)
        try:
            work, shard = pickle.loads(order)
            work(shard, outbox.put)
            mailbox.note("")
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
            mailbox.unread.put(pipe.recv_bytes())
    finally:
        os._exit(1)


def _end_with_parent() -> None:
    """Only the parent holds the other end of standard input, so it closes however the parent ends."""
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    mailbox.keep_note_in(int(sys.argv[2]))
    serve(Connection(int(sys.argv[1])))
