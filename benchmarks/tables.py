"""The memory of each stage that works on tables, for a list of many millions. Network results are made up."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from benchmarks import cpu
from harness import synthetic
from webcensus.facts.core.registry import Registry
from webcensus.net.options import NetworkOptions
from webcensus.observe.engine.rounds import RunContext, run_rounds
from webcensus.observe.engine.workers import Pool
from webcensus.observe.resolving import passes as resolving
from webcensus.observe.visit.task import VisitTask
from webcensus.options.commands import RunKeywords
from webcensus.options.declaring import with_defaults
from webcensus.progress import unwatched
from webcensus.store import memory
from webcensus.store.folder import Folder
from webcensus.store.manifest import Stage
from webcensus.store.tables import DEEP_VISITS, NETWORKS, VISITS
from webcensus.survey import listing, networks, sampling
from webcensus.survey.derive.hosts import derive

_LIST, _IP_DB, _SURVEY = "names.txt", "ip2asn.tsv", "survey"
_NO_NETWORK = ("--resolver", "127.0.0.1:9", "--within", "127.0.0.0/32")  # the guard refuses every address


def _read(root: Path) -> None:
    folder = Folder.open(root / _SURVEY)
    with folder.connect(writer=True) as db:
        listing.read_lists(db, folder.work, [str(root / _LIST)], {}, progress=unwatched)
        listing.listed_digest(db)
        listing.store_names(folder, db)


class _Planned(Exception):
    pass


class _NoWorkers(Pool):
    """Takes all shards of a round, as two workers would, and works on none."""

    count = 2

    def run(self, work: object, shards: Iterable[object]) -> NoReturn:
        deque(shards, maxlen=0)
        raise _Planned

    def send(self, number: int, letter: object) -> None:
        """Nothing runs."""

    def stop(self) -> None:
        """Nothing runs."""


def _hand_out(root: Path) -> None:
    """The parent's part in resolving and visiting: for tables that are empty, and for full ones."""
    context = RunContext(Folder.open(root / _SURVEY), NetworkOptions(), _NoWorkers(), unwatched)
    for stage in (Stage.FOUND_HOSTS, Stage.RESOLVE):
        with suppress(_Planned):
            resolving.resolve(context, stage, "FROM names")
    for table in (DEEP_VISITS, VISITS):
        with suppress(_Planned):
            run_rounds(context, VisitTask(table), sampling.DRAWN, "")


def _sample(root: Path) -> None:
    sampling.draw(Folder.open(root / _SURVEY), with_defaults(RunKeywords, {}))


def _count(root: Path) -> None:
    folder = Folder.open(root / _SURVEY)
    folder.file(NETWORKS.name).unlink(missing_ok=True)  # or a second time would find all done
    networks.locate(folder, networks.databases([str(root / _IP_DB)]), unwatched)
    derive(folder, Registry(), unwatched)


_STAGES = {
    "read and group": _read,
    "sample": _sample,
    "hand out the work": _hand_out,
    "locate and count": _count,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tables", description=__doc__)
    parser.add_argument("--names", type=int, default=20_000_000, help="names in the list (%(default)s)")
    parser.add_argument("--memory", default="1GB", metavar="SIZE", help="the budget (%(default)s)")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the survey here, for the next time")
    parser.add_argument("--stage", choices=_STAGES, help="do this one alone, on the survey in --keep")
    asked = parser.parse_args()
    if asked.stage:
        (asked.keep / _SURVEY / "work").mkdir(exist_ok=True)
        with memory.budget(asked.memory):
            _STAGES[asked.stage](asked.keep)
        return
    with tempfile.TemporaryDirectory() as scratch:
        root, timeout = asked.keep or Path(scratch), 600 + asked.names / 5000
        survey, budget = root / _SURVEY, ("--memory", asked.memory)
        if not survey.exists():
            with memory.budget("8GB"):
                folder = synthetic.observe(survey, asked.names)
                synthetic.write_inputs(folder, root / _LIST, root / _IP_DB)
        print(f"{asked.names:,} names, --memory {asked.memory}")
        for stage in _STAGES:
            command = [
                sys.executable,
                "-m",
                "benchmarks.tables",
                "--keep",
                str(root),
                "--stage",
                stage,
                *budget,
            ]
            print(f"{stage}: {cpu.measure(command, os.environ, timeout)}", flush=True)
        subprocess.run(["cp", "-al", survey, Path(scratch, "twin")], check=True)
        for arguments in (
            ("summary", survey),
            ("report", survey, "--out", Path(scratch, "report.html")),
            ("compare", survey, Path(scratch, "twin")),
            ("deep", survey, "--no-report", *_NO_NETWORK),
        ):
            print(f"{arguments[0]}: {cpu.webcensus(*arguments, *budget, timeout=timeout)}", flush=True)


if __name__ == "__main__":
    main()
