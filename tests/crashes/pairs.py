"""A hundred names on one address, two to a structure."""

import subprocess
import time

from tests.scenarios import command, exactly, write_list

NAMES = [f"n{n}.test" for n in range(100)]


def is_whole(survey):
    summary = survey.summary()
    return (summary["sites"], summary["active_sites"]) == (exactly(100), exactly(50))


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def start(lab, folder, rate=20):
    arguments = [
        "run",
        write_list(folder, NAMES),
        "--out",
        folder / "survey",
        "--per-ip-rate",
        rate,
        "--warc",
    ]
    # A shell's background job ignores Ctrl-C, and hands that down.
    as_in_a_terminal = ["env", "--default-signal=INT"]
    return subprocess.Popen(
        [*as_in_a_terminal, *command(*arguments, *lab.arguments)], stderr=subprocess.PIPE, text=True
    )
