"""What the commands that read a survey or a list cost: python -m benchmarks.questions table|compare|report|draw."""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

import duckdb

from benchmarks import cpu
from benchmarks.sources import PYTHON, Source, SourceError, add_release_option, comparison, prepared_sources
from webcensus.facts.core.registry import Registry
from webcensus.options.commands import RunKeywords
from webcensus.options.declaring import with_defaults
from webcensus.progress import unwatched
from webcensus.store import memory
from webcensus.store.database import literal
from webcensus.store.folder import Folder
from webcensus.store.manifest import Manifest
from webcensus.survey.naming import read_names

_TIMEOUT = 3600
# The made-up list keeps no column, so an expression deals its domains out to 40 registrars.
_TABLES = (("hash(domain) % 40 AS registrar", "use"), ("network", "category"), ("vendor", "os"))

_NAMES = {"table": 5_000_000, "compare": 4_000_000, "report": 1_500, "draw": 20_000_000}
# A release cannot read the surveys of a later one, so each source makes up its own, from the same numbers.
_MAKE_UP = """
import pathlib, sys
from harness.synthetic import synthesise
from webcensus.store import memory
with memory.budget("8GB"):
    synthesise(pathlib.Path(sys.argv[1]), int(sys.argv[2]), month=int(sys.argv[3]))
"""

# A title, and the arguments for Python.
Question = tuple[str, list[str]]


def months_of(source: Source, root: Path, names: int, count: int) -> list[Path]:
    """Made-up surveys in a folder of their own under `root`. Those that are there already are kept."""
    home = root / f"{source.name.replace(' ', '-')}-{names}-names-{count}-months"
    folders = [home / f"month-{month}" for month in range(count)]
    for month, folder in enumerate(folders):
        if not folder.exists():
            shutil.rmtree(draft := home.with_name("draft"), ignore_errors=True)
            command = [*PYTHON, "-c", _MAKE_UP, str(draft), str(names), str(month)]
            cpu.measure(command, source.environment(), _TIMEOUT)
            home.mkdir(exist_ok=True)
            draft.rename(folder)
    return folders


def _reading(what: str, source: Source, root: Path, names: int) -> Iterator[Question]:
    months = list(map(str, months_of(source, root, names, {"table": 1, "compare": 2, "report": 3}[what])))
    command = ["-m", "webcensus"]
    if what == "compare":
        yield "compare", [*command, "compare", *months, "--json"]
    elif what == "report":
        yield "report of three months", [*command, "report", *months, "--out", str(root / "report.html")]
    else:
        for first, second in _TABLES:
            yield f"{first} by {second}", [*command, "estimate", *months, "--by", first, "--by", second]


def draw(root: Path, names: int) -> Iterator[Question]:
    """`run --dry-run` would look the drawn names up too, so the draw is made by each source's copy of this module."""
    listed = root / "names.txt"
    lines = "SELECT if(n % 4 = 0, 'www.', '') || hex(hash(n)) || if(n % 20 = 1, '.free', '') || '.test'"
    duckdb.execute(f"COPY ({lines} FROM range({names}) AS t(n)) TO {literal(listed)} (HEADER false)")
    yield "drawing 1%", ["-m", "benchmarks.questions", "--draw-from", str(listed)]
    yield "names", ["-m", "webcensus", "names", str(listed)]


def _draw_from(listed: Path, budget: str) -> None:
    settings = with_defaults(RunKeywords, {"sample": 0.01})
    manifest = Manifest("run", "2026-01-01")
    with memory.budget(budget), Folder.claim(listed.with_name("drawn"), manifest) as folder:
        read_names(folder, [str(listed)], settings, Registry(), unwatched)


def _ask(source: Source, arguments: list[str], scratch: Path) -> cpu.Cost:
    shutil.rmtree(scratch / "drawn", ignore_errors=True)  # or a draw would find its work done
    return cpu.measure([*PYTHON, *arguments], source.environment(), _TIMEOUT)


def print_costs(title: str, trials: Mapping[str, Callable[[], cpu.Cost]], rounds: int) -> None:
    """`trials` has the checkout's, and then that of any release."""
    costs = cpu.in_turns(trials, rounds)
    for name, cost in cpu.medians(costs).items():
        print(f"{title}, {name}: {cost}", flush=True)
    if len(trials) > 1:
        print(f"{title}, {comparison(costs, *trials)}", flush=True)


def _measure(asked: argparse.Namespace, sources: list[Source], scratch: Path) -> None:
    names = asked.names or _NAMES[asked.what]
    if asked.what == "draw":
        by_source = [list(draw(scratch, names))] * len(sources)
    else:
        by_source = [list(_reading(asked.what, source, asked.keep or scratch, names)) for source in sources]
    for questions in zip(*by_source, strict=True):
        trials = {
            source.name: partial(_ask, source, [*arguments, "--memory", asked.memory], scratch)
            for source, (_, arguments) in zip(sources, questions, strict=True)
        }
        print_costs(questions[0][0], trials, asked.rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=_NAMES, nargs="?", default="table")
    parser.add_argument(
        "--names", type=int, help=", ".join(f"{names:,} for {what}" for what, names in _NAMES.items())
    )
    parser.add_argument("--memory", default="1GB", metavar="SIZE", help="the budget (%(default)s)")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the surveys here, for the next time")
    parser.add_argument("--rounds", type=int, default=1, help="runs of each question (%(default)s)")
    add_release_option(parser)
    parser.add_argument("--draw-from", type=Path, help=argparse.SUPPRESS)
    asked = parser.parse_args()
    if asked.rounds < 1:
        parser.error("--rounds must be at least 1")
    if asked.draw_from:
        _draw_from(asked.draw_from, asked.memory)
        return
    try:
        with prepared_sources(asked.release) as sources, tempfile.TemporaryDirectory() as scratch:
            _measure(asked, sources, Path(scratch))
    except (SourceError, cpu.CommandError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
