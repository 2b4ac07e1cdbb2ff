"""The time to build the report and to answer each page of the explorer: python -m benchmarks.explorer.

With --release, it gives only the cost of `serve` until its figures are prepared, beside that of the release.
"""

import argparse
import json
import logging
import sys
import tempfile
import threading
import time
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from benchmarks import cpu
from benchmarks.questions import months_of, print_costs
from benchmarks.sources import CHECKOUT, PYTHON, SourceError, add_release_option, prepared_sources
from harness.explorer import serving
from webcensus import write_report
from webcensus.progress import log
from webcensus.store import memory
from webcensus.web.catalogue import SMALL
from webcensus.web.explorer import PREPARED
from webcensus.web.settings import Settings

REPORT_TARGET, PAGE_TARGET = 30.0, 1.0
REPEATS = 3
_TIMEOUT = 3600
_SERVE_UNTIL_PREPARED = """
import logging, os, signal
from webcensus.cli.main import main
from webcensus.progress import log
from webcensus.web.explorer import PREPARED

def stop(record):
    if record.getMessage() == PREPARED:
        os.kill(os.getpid(), signal.SIGINT)
    elif record.getMessage().startswith("could not prepare"):
        print(record.getMessage(), flush=True)
        os._exit(1)
    return True

log.addFilter(stop)
log.setLevel(logging.INFO)
main()
"""


class _Preparation(logging.Handler):
    """Waits for the explorer to log that it is prepared, or that it could not be."""

    def __init__(self) -> None:
        super().__init__()
        self.over = threading.Event()

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            print(record.getMessage())
        if record.getMessage() == PREPARED or record.levelno >= logging.WARNING:
            self.over.set()


def _fetch(url: str) -> bytes:
    with build_opener(ProxyHandler({})).open(url) as response:
        return bytes(response.read())


def _seconds(url: str) -> float:
    start = time.perf_counter()
    _fetch(url)
    return time.perf_counter() - start


def _to(path: str, **query: object) -> str:
    return f"{path}?{urlencode(query)}"


def _pages(summary: dict[str, Any], site: str, months: int) -> dict[str, str]:
    """Of each kind, the page that has the most to read."""
    vendor, network, suffix = (summary["by"][column][0]["key"] for column in ("vendor", "network", "suffix"))
    return {
        "report": "/",
        "report, largest suffix": _to("/report", domain=suffix),
        **({"changes": "/changes"} if months > 1 else {}),
        "surveys": "/surveys",
        "vendors": "/vendors",
        "largest vendor": _to("/vendor", key=vendor),
        "networks": "/networks",
        "largest network": _to("/network", key=network),
        "largest address": f"/address/{summary['addresses_with_most_names'][0]['ip']}",
        "sites": "/sites",
        "sites, a late page": _to("/sites", show="names", after="z"),
        "sites, filtered": _to("/sites", vendor=vendor, category="content", domain=suffix),
        "search, common text": _to("/sites", q="shop"),
        "search, absent text": _to("/sites", q="no such text", show="names"),
        "site": f"/site/{site}",
        "audit": "/audit",
        "summary as JSON": "/api/summary",
        "report as JSON": "/api/report",
        "API": "/api",
    }


def measure(root: Path, names: int, months: int, budget: int) -> bool:
    """Print the figures. Gives whether they meet the targets."""
    folders = months_of(CHECKOUT, root, names, months)
    start = time.perf_counter()
    with memory.budget(budget):
        write_report(folders[-1], root / "report.html")
    report = time.perf_counter() - start
    print(f"{names:,} names, {months} months\nreport of one survey: {report:.1f} s")

    preparation, slowest = _Preparation(), 0.0
    log.addHandler(preparation)
    log.setLevel(logging.INFO)
    settings = Settings(folders[0].parent, {"added": root / "added.txt", "lookups": 0, "memory": budget})
    start = time.perf_counter()
    with serving(settings) as url:
        print(f"front page, asked for at the start: {_seconds(url):.1f} s")
        preparation.over.wait()
        print(f"all prepared after: {time.perf_counter() - start:.1f} s")
        summary = json.loads(_fetch(f"{url}/api/summary"))
        site = json.loads(_fetch(f"{url}/api/sites?after=m"))["rows"][0]["host"]
        print(f"{'page':26}{'first':>8}{'again':>8}")
        for label, path in _pages(summary, site, months).items():
            first, *again = (_seconds(url + path) for _ in range(1 + REPEATS))
            slowest = max(slowest, first)
            print(f"{label:26}{first:8.2f}{median(again):8.2f}", flush=True)
        unprepared = url + _to("/report", domain="uk")
        print(f"{'report, suffix unprepared':26}{_seconds(unprepared):8.2f}{_seconds(unprepared):8.2f}")
    print(f"report under {REPORT_TARGET:g} s: {report < REPORT_TARGET}")
    print(f"each page under {PAGE_TARGET:g} s once prepared: {slowest < PAGE_TARGET}")
    return report < REPORT_TARGET and slowest < PAGE_TARGET


def measure_preparing(root: Path, asked: argparse.Namespace) -> None:
    flags = ["--port", "0", "--lookups", "0", "--added", str(root / "added.txt"), "--memory", asked.memory]
    flags += ["--resolver", "127.0.0.1:9", "--within", "127.0.0.0/8"]
    with prepared_sources(asked.release) as sources:
        trials = {}
        for source in sources:
            surveys = months_of(source, root, asked.names, asked.months)[0].parent
            command = [*PYTHON, "-c", _SERVE_UNTIL_PREPARED, "serve", str(surveys), *flags]
            # The command would set these itself, but the libraries are loaded before it.
            environment = memory.FRUGAL_ENVIRONMENT | source.environment()
            trials[source.name] = partial(cpu.measure, command, environment, _TIMEOUT)
        print_costs("until prepared", trials, asked.rounds)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--names", type=int, default=5_000_000)
    parser.add_argument("--months", type=int, default=2)
    parser.add_argument("--memory", default="1GB", metavar="SIZE")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the surveys here, for the next time")
    parser.add_argument("--rounds", type=int, default=1, help="runs beside a release (%(default)s)")
    add_release_option(parser)
    asked = parser.parse_args()
    if asked.names < SMALL or min(asked.months, asked.rounds) < 1:
        parser.error(f"it takes at least {SMALL:,} names, one month and one round")
    with tempfile.TemporaryDirectory() as scratch:
        root = asked.keep or Path(scratch)
        try:
            if asked.release is None:
                return int(not measure(root, asked.names, asked.months, memory.parse_size(asked.memory)))
            measure_preparing(root, asked)
        except (SourceError, cpu.CommandError) as error:
            sys.exit(str(error))
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
