"""The cost of each stage that works on tables, for a list of many millions. Network results are made up."""

import argparse
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NoReturn

from benchmarks import cpu
from benchmarks.sources import (
    CHECKOUT,
    PYTHON,
    Source,
    SourceError,
    add_release_option,
    comparison,
    prepared_sources,
)
from harness import synthetic
from webcensus.deepweb.hints import first_phase
from webcensus.deepweb.sites import store_sample
from webcensus.facts.core.registry import Registry
from webcensus.net.options import NetworkOptions
from webcensus.observe.engine.rounds import RunContext, run_rounds
from webcensus.observe.engine.workers import Pool
from webcensus.observe.resolving import passes as resolving
from webcensus.observe.visit.task import VisitTask
from webcensus.options.commands import DEFAULT_SEED, DeepSampleKeywords, RunKeywords
from webcensus.options.declaring import with_defaults
from webcensus.progress import unwatched
from webcensus.store import memory
from webcensus.store.folder import Folder
from webcensus.store.manifest import Stage
from webcensus.store.tables import DEEP_VISITS, NAMES, NETWORKS, VISITS
from webcensus.survey import listing, networks, sampling
from webcensus.survey.derive.hosts import derive

_LIST, _IP_DB, _SURVEY = "names.txt", "ip2asn.tsv", "survey"
_DERIVING = "locate and count"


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
    folder.disown(folder.file(NETWORKS.name).name)
    folder.file(NETWORKS.name).unlink(missing_ok=True)  # or a second time would find all done
    networks.locate(folder, networks.databases([str(root / _IP_DB)]), unwatched)
    derive(folder, Registry(), unwatched)


def _draw_deep(root: Path) -> None:
    """The part of `deep` that grows with the list. The rest would wait for a resolver that knows the made-up names."""
    folder = Folder.open(root / _SURVEY)
    settings = {**with_defaults(DeepSampleKeywords, {}), "seed": DEFAULT_SEED}
    with folder.connect(writer=True) as db:
        store_sample(folder, db, settings, first_phase(folder, unwatched))


_STAGES = {
    "read and group": _read,
    "sample": _sample,
    "hand out the work": _hand_out,
    _DERIVING: _count,
    "draw the deep web's sample": _draw_deep,
}


def _stage_cost(source: Source, root: Path, stage: str, budget: str, timeout: float) -> cpu.Cost:
    command = [*PYTHON, "-m", "benchmarks.tables", "--keep", str(root), "--stage", stage, "--memory", budget]
    return cpu.measure(command, source.environment(), timeout)


def _measure_all(root: Path, scratch: Path, budget: str, timeout: float) -> None:
    for stage in _STAGES:
        print(f"{stage}: {_stage_cost(CHECKOUT, root, stage, budget, timeout)}", flush=True)
    survey = root / _SURVEY
    subprocess.run(["cp", "-al", survey, scratch / "twin"], check=True)
    for arguments in (
        ("summary", survey),
        ("report", survey, "--out", scratch / "report.html"),
        ("compare", survey, scratch / "twin"),
    ):
        print(f"{arguments[0]}: {cpu.webcensus(*arguments, '--memory', budget, timeout=timeout)}", flush=True)


def _derive_copy(source: Source, root: Path, budget: str, timeout: float) -> cpu.Cost:
    """Each source gets the same observations. They need nothing that came after format 2, which 0.2.0 reads."""
    with tempfile.TemporaryDirectory(dir=root) as copy:
        subprocess.run(["cp", "-al", root / _SURVEY, root / _IP_DB, copy], check=True)
        folder = Folder.open(Path(copy, _SURVEY))
        folder.manifest.format = 2
        folder.reopen(Stage.DERIVE)
        return _stage_cost(source, Path(copy), _DERIVING, budget, timeout)


def _measure(asked: argparse.Namespace, sources: list[Source], scratch: Path) -> None:
    root, timeout = asked.keep or scratch, 600 + asked.names / 5000
    if not (root / _SURVEY).exists():
        with memory.budget("8GB"):
            folder = synthetic.observe(root / _SURVEY, asked.names, detailed=True)
            synthetic.write_inputs(folder, root / _LIST, root / _IP_DB)
    print(f"{Folder.open(root / _SURVEY).rows(NAMES):,} names, --memory {asked.memory}")
    if asked.release is None and not asked.derive:
        _measure_all(root, scratch, asked.memory, timeout)
        return
    trials = {source.name: partial(_derive_copy, source, root, asked.memory, timeout) for source in sources}
    costs = cpu.in_turns(trials, asked.rounds)
    for name, cost in (typical := cpu.medians(costs)).items():
        print(f"{_DERIVING}, {name}: {cost}")
    if asked.release is not None:
        print(comparison(costs, *typical))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tables", description=__doc__)
    parser.add_argument("--names", type=int, default=20_000_000, help="names in the list (%(default)s)")
    parser.add_argument("--memory", default="1GB", metavar="SIZE", help="the budget (%(default)s)")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the survey here, for the next time")
    parser.add_argument("--stage", choices=_STAGES, help="do this one alone, on the survey in --keep")
    parser.add_argument("--derive", action="store_true", help="measure only deriving, as --release does")
    parser.add_argument("--rounds", type=int, default=1, help="runs of deriving alone (%(default)s)")
    add_release_option(parser)
    asked = parser.parse_args()
    if asked.rounds < 1:
        parser.error("--rounds must be at least 1")
    if asked.stage:
        (asked.keep / _SURVEY / "work").mkdir(exist_ok=True)
        with memory.budget(asked.memory):
            _STAGES[asked.stage](asked.keep)
        return
    try:
        with prepared_sources(asked.release) as sources, tempfile.TemporaryDirectory() as scratch:
            _measure(asked, sources, Path(scratch))
    except (SourceError, cpu.CommandError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
