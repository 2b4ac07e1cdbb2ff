"""Calls the API in a process that kills itself with SIGKILL."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
from itertools import count
from pathlib import Path

import webcensus
from webcensus.observe.engine.workers import Workers
from webcensus.store import commits
from webcensus.store.folder import Folder


def call(function, arguments, options, task, nth, delay):
    """It dies `delay` seconds after the nth word of progress on the task. False if it finished first."""
    return bool(_live("_after_words", [task, nth, delay], function, arguments, options).returncode)


def call_in_stage(function, arguments, options, label):
    """The stage's first worker is killed, and the command after its first commit. True if it had a worker."""
    done = _live("_in_stage", [label], function, arguments, options)
    assert done.returncode, f"{label} committed nothing"
    return b"a worker died" in done.stderr


def _live(*request):
    command = [sys.executable, Path(__file__), json.dumps(request, default=str)]
    done = subprocess.run(command, capture_output=True, timeout=120)
    assert done.returncode in (0, -signal.SIGKILL), done.stderr.decode()
    return done


def _die():
    os.kill(os.getpid(), signal.SIGKILL)


def _after_words(task, nth, delay):
    death, words = threading.Timer(delay, _die), count(1)
    death.daemon = True

    def progress(begun, *_):
        if begun == task and next(words) == nth:
            death.start()

    return progress


def _in_stage(label):
    labels, victims = [None], []
    send, writing = Workers.send, Folder.writing

    def send_and_kill(pool, number, letter):
        send(pool, number, letter)
        if labels[-1] == label and not victims:
            victims.append(pool._started[pool._pipes[number]].process)
            victims[0].kill()

    @contextlib.contextmanager
    def write_and_die(folder, path):
        with writing(folder, path) as draft:
            yield draft
        if labels[-1] == label and path.suffix == ".parquet":
            _die()

    Workers.send, Folder.writing = send_and_kill, write_and_die
    return lambda begun, *_: labels.append(begun)


if __name__ == "__main__":
    way, how, function, arguments, options = json.loads(sys.argv[1])
    commits.COMMIT_EVERY = 0  # so that short lives leave work behind, and kills fall inside commits
    getattr(webcensus, function)(*arguments, progress=globals()[way](*how), report=False, **options)
