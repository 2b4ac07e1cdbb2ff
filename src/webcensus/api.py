"""The Python API. `webcensus` exports all of it."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import duckdb
import pyarrow as pa

from webcensus.errors import InputError, RunError
from webcensus.estimate.deep.older import OverlapFigures, RsipFigures, overlap_figures, rsip_figures
from webcensus.estimate.questions.joining import KeyedTable
from webcensus.estimate.rows import asked_suffix
from webcensus.facts.core.declaration import Declaration
from webcensus.facts.core.registry import Registry
from webcensus.names.lists import Entry, read_list
from webcensus.options.commands import SMALLEST_GROUP
from webcensus.present.report.publish import write_report as write_report
from webcensus.progress import Progress, unwatched
from webcensus.results import Summary, estimate_table, summarise_survey
from webcensus.results import compare as compare
from webcensus.store.damage import damage_named
from webcensus.store.database import read_only, users_expressions
from webcensus.store.folder import REPORT, Folder
from webcensus.store.manifest import Stage
from webcensus.store.memory import budget
from webcensus.store.rewriting import prune_survey
from webcensus.store.tables import HOSTS
from webcensus.store.views import DISCOVERED_HOSTS, SEEDS
from webcensus.survey.settings import (
    AnalyseKeywords,
    DeepKeywords,
    ImportKeywords,
    PathLike,
    Paths,
    RsipKeywords,
    RunKeywords,
    Texts,
    given,
    several,
)

if TYPE_CHECKING:
    from webcensus.erasure.forgetting import Forgotten
    from webcensus.survey.sampling import Plan


class Survey:
    """A survey folder, finished or not. Each call reads what is committed at that time."""

    def __init__(self, path: PathLike, *, memory: str | int | None = None) -> None:
        self.path = Folder.open(Path(path)).path
        self._memory = memory

    def __repr__(self) -> str:
        return f"Survey({str(self.path)!r})"

    def summary(self, domain: str | None = None, *, by: Texts = (), where: Texts = ()) -> Summary:
        """The figures, as `summary --json` prints them: for the whole list, or for the names under a suffix.

        `by` adds a breakdown for each column of `hosts` that it names. `where` is a condition in SQL.
        """
        suffix = asked_suffix(domain)
        with self._connect() as (folder, db, facts), users_expressions(where):
            return summarise_survey(db, folder, suffix, several(by), facts=facts, where=several(where))

    def estimate(
        self,
        by: Texts = (),
        *,
        where: Texts = (),
        join: PathLike | None = None,
        count: str = "sites",
        column: str | None = None,
        sheet: str | int | None = None,
    ) -> pa.Table:
        """Any table with bounds: a column for each of `by`, then the figures and the shares.

        `by` and `where` are SQL expressions over the columns of `hosts`, and over those of the table `join`.
        `count` is `names`, `registrations`, `sites`, `domains`, `active_sites` or `content_sites`.
        `column` and `sheet` say where the names are in `join`.
        """
        asked = {"by": several(by or ()), "where": several(where or ())}
        joined = KeyedTable(Path(join), column, str(sheet) if sheet else None) if join else None
        with self._connect() as (folder, db, facts), users_expressions(by or where):
            return estimate_table(db, folder, facts, **asked, joined=joined, count=count)

    def query(self, sql: str) -> pa.Table:
        """The result of one SELECT over `hosts` and the other views. It can read no file but the survey's."""
        with self.query_batches(sql) as batches:
            return batches.read_all()

    @contextlib.contextmanager
    def query_batches(self, sql: str) -> Iterator[pa.RecordBatchReader]:
        """Like `query`, for a result that may not fit in memory."""
        with self._connect() as (folder, db, _):
            db.execute(f"CREATE VIEW seeds AS {SEEDS}; CREATE VIEW discovered_hosts AS {DISCOVERED_HOSTS}")
            with read_only(db, folder.path, sql) as batches:
                yield batches

    def plan(self, previous: "Survey | PathLike | None" = None, *, workers: int | None = None) -> "Plan":
        """What the run's visits will take. For a folder that `run(..., dry_run=True)` left.

        The redirects and second tries are learnt from the finished run `previous`, and are otherwise assumed.
        """
        from webcensus.observe.engine.workers import cores
        from webcensus.survey.sampling import plan

        folder = Folder.open(self.path)
        if folder.manifest.command != "run" or not folder.manifest.is_done(Stage.SAMPLE):
            raise InputError(f"{self.path} has no plan: make one with run --dry-run")
        path = previous.path if isinstance(previous, Survey) else previous
        earlier = None if path is None else Folder.open(Path(path))
        with budget(self._memory), folder.connect() as db:
            return plan(db, folder, earlier, max(1, workers or cores()))

    @contextlib.contextmanager
    def _connect(self) -> Iterator[tuple[Folder, duckdb.DuckDBPyConnection, Sequence[Declaration]]]:
        """It also gives the facts of an unfinished survey, which has no file of `hosts` to name them."""
        folder = Folder.open(self.path)
        if not folder.manifest.is_done(Stage.NAMES):
            raise InputError(f"{self.path} has no names yet: run the same command again, or wait for it")
        with budget(self._memory), damage_named(folder), folder.connect() as db:
            if folder.manifest.is_done(Stage.DERIVE):
                yield folder, db, ()
            else:
                from webcensus.survey.derive.hosts import hosts_source

                source, facts = hosts_source(db, folder, Registry())
                db.execute(f"CREATE TABLE {HOSTS} AS FROM {source}")
                yield folder, db, facts


def open_survey(path: PathLike, *, memory: str | int | None = None) -> Survey:
    """Open the folder that a run or an import wrote. `memory` is the budget for reading it, such as "4GB"."""
    return Survey(path, memory=memory)


def run(
    lists: Paths,
    out: PathLike,
    *,
    report: bool = True,
    progress: Progress = unwatched,
    **options: Unpack[RunKeywords],
) -> Survey:
    """Survey the names of the host lists into the folder `out`, or resume the survey that is there.

    The options are the flags of `webcensus run`, with underscores. Raises InputError for bad input and
    RunError for a run that could not finish.
    """
    from webcensus.survey.run import run_survey

    with _working_in(out, options.get("memory")):
        run_survey(several(lists), Path(out), given(options, RunKeywords.__optional_keys__), progress)
    return _finished(out, report and not options.get("dry_run"), progress, options.get("memory"))


def import_archives(
    archives: Paths,
    out: PathLike,
    *,
    report: bool = True,
    progress: Progress = unwatched,
    **options: Unpack[ImportKeywords],
) -> Survey:
    """Make a survey in the folder `out` from WARC, ARC or WACZ files, or folders of them. No network.

    The options are the flags of `webcensus import`, where `--from`, `--to` and `--list` are called `from_date`,
    `to_date` and `lists`.
    """
    from webcensus.survey.importing import import_survey

    with _working_in(out, options.get("memory")):
        import_survey(
            several(archives), Path(out), given(options, ImportKeywords.__optional_keys__), progress
        )
    return _finished(out, report, progress, options.get("memory"))


def analyse(
    path: PathLike, *, report: bool = True, progress: Progress = unwatched, **options: Unpack[AnalyseKeywords]
) -> Survey:
    """Derive every fact of a finished run or import again from what it has stored. No network.

    The options are the flags of `webcensus analyse`. `facts` takes declared functions as well as Python files.
    """
    from webcensus.survey.analysis import analyse_survey

    with _working_in(path, options.get("memory")):
        analyse_survey(Path(path), given(options, AnalyseKeywords.__optional_keys__), progress)
    return _finished(path, report, progress, options.get("memory"))


def prune(path: PathLike, *, warc: bool = False) -> int:
    """Drop a survey's stored pages, and with `warc` its own WARC too. It gives the number of bytes freed."""
    with _working_in(path, None):
        return prune_survey(Path(path), warc=warc)


def forget(path: PathLike, names: Texts, *, clear: Texts = ()) -> list["Forgotten"]:
    """Erase names, and all under them, from a finished survey or from a folder of surveys. The figures stay.

    `clear` names kept columns, such as a holder's name, whose cells are emptied for those names too.
    """
    from webcensus.erasure.forgetting import forget_names

    with _working_in(path, None):
        return forget_names(Path(path), several(names), several(clear))


def export(
    path: PathLike, out: PathLike, *, smallest_group: int = SMALLEST_GROUP, memory: str | int | None = None
) -> int:
    """Write a survey's rows and weights as CSV or Parquet, with no name, title, URL or address. It counts them."""
    from webcensus.erasure.exporting import export_survey

    with budget(memory):
        return export_survey(Path(path), Path(out), smallest_group)


def deep(
    path: PathLike, *, report: bool = True, progress: Progress = unwatched, **options: Unpack[DeepKeywords]
) -> Survey:
    """Add a deep-web survey to a finished survey, or resume it. The options are the flags of `webcensus deep`."""
    from webcensus.deepweb.run import deep_survey

    with _working_in(path, options.get("memory")):
        deep_survey(Path(path), given(options, DeepKeywords.__optional_keys__), progress)
    return _finished(path, report, progress, options.get("memory"))


def rsip(
    ranges: Texts,
    out: PathLike,
    *,
    sample: int,
    progress: Progress = unwatched,
    **options: Unpack[RsipKeywords],
) -> RsipFigures:
    """Estimate the deep web of address ranges from a random sample of their addresses."""
    from webcensus.deepweb.rsip import rsip_survey

    with _working_in(out, options.get("memory")):
        rsip_survey(
            several(ranges), Path(out), sample, given(options, RsipKeywords.__optional_keys__), progress
        )
    folder = Folder.open(Path(out))
    with folder.connect() as db:
        return rsip_figures(db, folder.manifest.settings)


def overlap(first: PathLike, second: PathLike) -> OverlapFigures:
    """Estimate how many sites there are in all from two listings of them. No network."""
    listings = (read_list(Path(path)) for path in (first, second))
    return overlap_figures(*({it.name for it in listing if isinstance(it, Entry)} for listing in listings))


def _finished(path: PathLike, report: bool, progress: Progress, memory: str | int | None) -> Survey:
    survey = Survey(path, memory=memory)
    if report:
        progress("Reporting", 0, None)
        try:
            with budget(memory):
                write_report(survey.path, survey.path / REPORT)
        except InputError as error:  # the user gave none: it is the disk that failed
            raise RunError(f"the survey is whole, but has no report: {error}") from None
    return survey


@contextlib.contextmanager
def _working_in(out: PathLike, memory: str | int | None) -> Iterator[None]:
    try:
        with budget(memory):
            yield
    except (OSError, duckdb.IOException) as error:
        cause = str(error).partition("\n")[0]
        raise RunError(f"cannot go on in {out} ({cause}): mend that, and the same command resumes") from error
