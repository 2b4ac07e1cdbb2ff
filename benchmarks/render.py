"""The CPU and the memory of `render`, on the lab's sites that scripts draw. Run nothing else meanwhile."""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import webcensus
from webcensus.lab import Lab, scripted_zone


def _busy_seconds() -> float:
    """Of the whole machine, less our own, since nobody waits for all of Chromium's processes."""
    user, nice, system, _, _, interrupts, soft = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + interrupts + soft) / os.sysconf("SC_CLK_TCK") - time.process_time()


def _held(pid: str) -> int:
    """The bytes of a process and all below it. A page that they share counts once."""
    with contextlib.suppress(OSError, IndexError):
        own = int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0]) * 1024
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        return own + sum(_held(child) for listed in lists for child in listed.read_text().split())
    return 0


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.render", description=__doc__)
    parser.add_argument("--pages", type=int, default=200, help="the budget (%(default)s)")
    pages = parser.parse_args().pages
    zone = scripted_zone(2 * pages)
    with tempfile.TemporaryDirectory() as folder, Lab(zone.world) as lab:
        names, out = Path(folder, "names.txt"), Path(folder, "survey")
        names.write_text("\n".join(zone.names))
        webcensus.run([names], out, **lab.options, contact="benchmark@example.test", report=False)
        command = [
            sys.executable,
            "-m",
            "webcensus",
            "render",
            str(out),
            "--budget",
            str(pages),
            "--no-report",
        ]
        began, busy, peak = time.monotonic(), _busy_seconds(), 0
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                peak = max(peak, _held(str(process.pid)))
                time.sleep(0.5)
        seconds, cpu = time.monotonic() - began, _busy_seconds() - busy
        if process.returncode:
            sys.exit(process.returncode)
        done = webcensus.open_survey(out).query("FROM renders WHERE outcome = 'ok'").num_rows
    print(
        f"{done} of {pages} rendered in {seconds:.0f} s: {cpu / pages:.2f} CPU-s a page, {peak / 1e6:,.0f} MB"
    )


if __name__ == "__main__":
    main()
