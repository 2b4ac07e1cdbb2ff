"""What a two-way table and a draw from a long list cost: python -m benchmarks.questions table|draw."""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import duckdb

from benchmarks import cpu
from benchmarks.sources import PYTHON, Source, SourceError, add_release_option, comparison, prepared_sources
from harness import synthetic
from webcensus.facts.core.registry import Registry
from webcensus.options.commands import RunKeywords
from webcensus.options.declaring import with_defaults
from webcensus.progress import unwatched
from webcensus.store import memory
from webcensus.store.database import literal
from webcensus.store.folder import MANIFEST, Folder
from webcensus.store.manifest import Manifest
from webcensus.survey.naming import read_names

_TIMEOUT = 3600
# The made-up list keeps no column, so an expression deals its domains out to 40 registrars.
_TABLES = (("hash(domain) % 40 AS registrar", "use"), ("network", "category"), ("vendor", "os"))

# A title, and the arguments for Python.
Question = tuple[str, list[str]]


def table(root: Path, names: int) -> Iterator[Question]:
    if not (root / "survey" / MANIFEST).exists():
        with memory.budget("8GB"):
            synthetic.synthesise(root / "survey", names, deep=False)
    for first, second in _TABLES:
        yield (
            f"{first} by {second}",
            ["-m", "webcensus", "estimate", str(root / "survey"), "--by", first, "--by", second],
        )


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


def _measure(asked: argparse.Namespace, sources: list[Source], scratch: Path) -> None:
    if asked.what == "table":
        questions = table(asked.keep or scratch, asked.names or 5_000_000)
    else:
        questions = draw(scratch, asked.names or 20_000_000)
    for title, arguments in questions:
        arguments += ["--memory", asked.memory]
        costs = cpu.in_turns(
            {source.name: partial(_ask, source, arguments, scratch) for source in sources}, asked.rounds
        )
        for name, cost in cpu.medians(costs).items():
            print(f"{title}, {name}: {cost}", flush=True)
        if asked.release is not None:
            checkout, release = sources
            print(f"{title}, {comparison(costs, checkout.name, release.name)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["table", "draw"], nargs="?", default="table")
    parser.add_argument("--names", type=int, help="5 million for a table, and 20 million for a draw")
    parser.add_argument("--memory", default="1GB", metavar="SIZE", help="the budget (%(default)s)")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the table's survey, for the next time")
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
