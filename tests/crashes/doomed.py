"""Calls the API, and kills itself with SIGKILL a given time after the nth word of progress on a task."""

import json
import os
import signal
import subprocess
import sys
import threading
from itertools import count
from pathlib import Path

import webcensus
from webcensus.store import commits


def call(function, arguments, options, task, nth, delay):
    """True if it was killed, False if it finished first."""
    request = json.dumps([function, arguments, options, task, nth, delay], default=str)
    done = subprocess.run([sys.executable, Path(__file__), request], capture_output=True, timeout=120)
    assert done.returncode in (0, -signal.SIGKILL), done.stderr.decode()
    return bool(done.returncode)


if __name__ == "__main__":
    function, arguments, options, task, nth, delay = json.loads(sys.argv[1])
    commits.COMMIT_EVERY = 0  # so that short lives leave work behind, and kills fall inside commits
    death = threading.Timer(delay, os.kill, (os.getpid(), signal.SIGKILL))
    death.daemon = True

    words = count(1)

    def progress(begun, *_):
        if begun == task and next(words) == nth:
            death.start()

    getattr(webcensus, function)(*arguments, progress=progress, report=False, **options)
