"""The Python API. `webcensus` exports its functions and `Survey`."""

import contextlib
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import duckdb
import pyarrow as pa

from webcensus import results
from webcensus.errors import InputError, RunError
from webcensus.estimators.compare.change import Comparison
from webcensus.estimators.cross_tables import Asked, Estimated, long_table
from webcensus.estimators.deep.older import OverlapFigures, RsipFigures, overlap_figures, rsip_figures
from webcensus.estimators.joins import Joins
from webcensus.estimators.measures import Measure
from webcensus.facts.core.declaration import Declaration
from webcensus.facts.core.registry import Registry
from webcensus.names.lists import Entry, read_list
from webcensus.options import commands
from webcensus.options.commands import PathLike, Paths, Texts
from webcensus.options.declaring import Record, checked, several, with_defaults
from webcensus.present.report.options import report_options
from webcensus.progress import Progress, unwatched
from webcensus.results import Summary, summarise_survey
from webcensus.store.damage import damage_named
from webcensus.store.database import users_expressions
from webcensus.store.folder import Folder, finished_surveys, surveys_in
from webcensus.store.kept_rules import kept_rules
from webcensus.store.manifest import Stage
from webcensus.store.memory import budget
from webcensus.store.opening import check_holdings, give_up_losses
from webcensus.store.opt_outs import OptOuts
from webcensus.store.rewriting import prune_survey
from webcensus.store.tables import HOSTS
from webcensus.store.user_sql import read_only
from webcensus.store.views import DISCOVERED_HOSTS, SEEDS, create_views

if TYPE_CHECKING:
    from webcensus.audits.workflow import Audited
    from webcensus.erasure.forgetting import Forgotten
    from webcensus.survey.rehearsal import Rehearsal
    from webcensus.survey.sampling import Plan
    from webcensus.survey.site import SiteFacts


class Survey:
    """A survey folder, finished or not. Each call reads what is committed at that time."""

    def __init__(self, path: PathLike, *, memory: str | int | None = None) -> None:
        self.path = Folder.open(Path(path)).path
        self._memory = checked(commands.MemoryKeywords, {"memory": memory}).get("memory")
        self._rehearsal: Rehearsal | None = None  # of the dry run that gave this object

    def __repr__(self) -> str:
        return f"Survey({str(self.path)!r})"

    def summary(self, domain: str | None = None, *, by: Texts = (), where: Texts = ()) -> Summary:
        """The figures, as `summary --json` prints them: for the whole list, or for the names under a suffix.

        `by` adds a breakdown for each column of `hosts` that it names. `where` is a condition in SQL.
        """
        asked = _settled(commands.SummaryKeywords, {"domain": domain, "by": by, "where": where})
        with self._connect() as (folder, db, facts), users_expressions(asked["where"]):
            return summarise_survey(
                db, folder, asked["domain"], asked["by"], facts=facts, where=asked["where"]
            )

    def estimate(
        self,
        by: Texts = (),
        *,
        where: Texts = (),
        join: Paths | None = None,
        count: str = "sites",
        sum: str | None = None,
        column: str | int | None = None,
        sheet: str | int | None = None,
    ) -> pa.Table:
        """Any table with bounds, as `webcensus.estimate` gives it for this survey alone."""
        return estimate(
            self.path,
            by,
            where=where,
            join=join,
            count=count,
            sum=sum,
            column=column,
            sheet=sheet,
            memory=self._memory,
        )

    def query(self, sql: str) -> pa.Table:
        """The result of one SELECT over `hosts` and the other views. It can read no file but the survey's."""
        with self.query_batches(sql) as batches:
            return batches.read_all()

    @contextlib.contextmanager
    def query_batches(self, sql: str) -> Iterator[pa.RecordBatchReader]:
        """Like `query`, for a result that may not fit in memory."""
        with self._connect() as (folder, db, _):
            create_views(db, [("seeds", SEEDS), ("discovered_hosts", DISCOVERED_HOSTS)])
            with read_only(db, folder.path, sql) as batches:
                yield batches

    def plan(self, previous: "Survey | PathLike | None" = None, *, workers: int | None = None) -> "Plan":
        """What the run's visits will take. For a folder that `run(..., dry_run=True)` left.

        The redirects and second tries are learnt from the finished run `previous`, and are otherwise assumed.
        """
        from webcensus.observe.engine.workers import cores
        from webcensus.survey.sampling import plan

        folder = Folder.open(self._rehearsal.path if self._rehearsal else self.path)
        if folder.manifest.command != "run" or not folder.manifest.is_done(Stage.SAMPLE):
            raise InputError(f"{self.path} has no plan: make one with run --dry-run")
        path = previous.path if isinstance(previous, Survey) else previous
        earlier = None if path is None else Folder.open(Path(path))
        count = checked(commands.WorkKeywords, {"workers": workers}).get("workers") or cores()
        with budget(self._memory), damage_named(folder), folder.connect() as db:
            found = plan(db, folder, earlier, count)
        free = shutil.disk_usage(self.path).free  # a rehearsal lies elsewhere
        return found._replace(disk=found.disk._replace(free=free))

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

                source, facts = hosts_source(db, folder, Registry(rules=kept_rules(folder)))
                db.execute(f"CREATE TABLE {HOSTS} AS FROM {source}")
                yield folder, db, facts


def open_survey(path: PathLike, *, memory: str | int | None = None) -> Survey:
    """Open the folder that a run or an import wrote. `memory` is the budget for reading it, such as "4GB"."""
    return Survey(path, memory=memory)


def run(
    lists: Paths, out: PathLike, *, progress: Progress = unwatched, **options: Unpack[commands.RunKeywords]
) -> Survey:
    """Survey the names of the host lists into the folder `out`, or resume the survey that is there.

    The options are the flags of `webcensus run`, with underscores. Raises InputError for bad input and
    RunError for a run that could not finish. With no lists, a survey goes on with the names that it has.
    """
    from webcensus.survey.rehearsal import needs_rehearsal
    from webcensus.survey.run import run_survey

    given = checked(commands.RunKeywords, options)
    if given.get("dry_run"):
        given["report"] = False
    with working_in(out, given), _then_reporting(out, given, progress):
        if not needs_rehearsal(Path(out), given):
            _forget_as_previous(Path(out), given)
        rehearsal = run_survey(several(lists), Path(out), given, progress)
    survey = Survey(out, memory=given.get("memory"))
    survey._rehearsal = rehearsal
    return survey


def import_archives(
    archives: Paths,
    out: PathLike,
    *,
    progress: Progress = unwatched,
    **options: Unpack[commands.ImportKeywords],
) -> Survey:
    """Make a survey in the folder `out` from WARC, ARC or WACZ files, or folders of them. No network.

    The options are the flags of `webcensus import`, where `--from`, `--to` and `--list` are called `from_date`,
    `to_date` and `lists`.
    """
    from webcensus.survey.importing import import_survey

    given = checked(commands.ImportKeywords, options)
    with working_in(out, given), _then_reporting(out, given, progress):
        _forget_as_previous(Path(out), given)
        import_survey(several(archives), Path(out), given, progress)
    return Survey(out, memory=given.get("memory"))


def look_up_site(
    name: str, *, progress: Progress = unwatched, **options: Unpack[commands.SiteKeywords]
) -> "SiteFacts":
    """Visit one name, and with `samples` repeat the request that often to find the mix behind a balancer.

    The options are the flags of `webcensus site`, with underscores. A dead or refused name is a result like any other.
    """
    from webcensus.present.redaction import without_opt_outs
    from webcensus.survey.settings import network_options
    from webcensus.survey.site import visit_site

    given = checked(commands.SiteKeywords, options)
    network = network_options(given)
    found = visit_site(name, given, network, progress)
    return without_opt_outs(found, OptOuts(frozenset(network.excluded_names)), public=[found.host])


def analyse(
    path: PathLike, *, progress: Progress = unwatched, **options: Unpack[commands.AnalyseKeywords]
) -> Survey:
    """Derive every fact of a finished run or import again from what it has stored. No network.

    The options are the flags of `webcensus analyse`. `facts` takes declared functions as well as Python files.
    """
    from webcensus.survey.analysis import analyse_survey

    given = checked(commands.AnalyseKeywords, options)
    with working_in(path, given), _then_reporting(path, given, progress):
        analyse_survey(Path(path), given, progress)
    return Survey(path, memory=given.get("memory"))


def render(
    path: PathLike, *, progress: Progress = unwatched, **options: Unpack[commands.RenderKeywords]
) -> Survey:
    """Have a browser render a sample of a finished run's sites. The options are the flags of `webcensus render`."""
    from webcensus.survey.rendering import render_survey

    given = checked(commands.RenderKeywords, options)
    with working_in(path, given), _then_reporting(path, given, progress):
        render_survey(Path(path), given, progress)
    return Survey(path, memory=given.get("memory"))


def deep(
    path: PathLike, *, progress: Progress = unwatched, **options: Unpack[commands.DeepKeywords]
) -> Survey:
    """Add a deep-web survey to a finished survey, or resume it. The options are the flags of `webcensus deep`."""
    from webcensus.deepweb.run import deep_survey

    given = checked(commands.DeepKeywords, options)
    with working_in(path, given), _then_reporting(path, given, progress):
        deep_survey(Path(path), given, progress)
    return Survey(path, memory=given.get("memory"))


def estimate(
    surveys: Paths,
    by: Texts = (),
    *,
    where: Texts = (),
    join: Paths | None = None,
    count: str = "sites",
    sum: str | None = None,
    column: str | int | None = None,
    sheet: str | int | None = None,
    memory: str | int | None = None,
) -> pa.Table:
    """Any table with bounds: a column for each of `by`, then the figures and the shares.

    Several surveys, or a folder of them, give one table whose first key is `date`. `by`, `where` and `sum` are SQL
    expressions over the columns of `hosts`, and over those of each file or survey in `join`. `column` and `sheet`
    say where the names are in those files. `count` is one of the measures of `webcensus estimate --count`.
    """
    keywords = {"by": by or (), "where": where or (), "join": join, "sum": sum}
    return estimated(surveys, count, keywords | {"column": column, "sheet": sheet, "memory": memory}).table


def estimated(surveys: Paths, count: str, keywords: Mapping[str, Any]) -> Estimated:
    """`estimate`, with what the command says beside the table."""
    settings: Any = _settled(commands.EstimateKeywords, keywords)
    asked = Asked(settings["by"], settings["where"], Measure.named(count), settings["sum"])
    paths = [Path(path) for path in several(surveys)]
    is_alone = len(paths) == 1 and not surveys_in(paths[0])  # only then may it be unfinished
    folders = [Folder.open(paths[0])] if is_alone else finished_surveys(paths)
    with contextlib.ExitStack() as stack:
        for folder in folders[:-1]:
            stack.enter_context(damage_named(folder))
        newest, db, facts = stack.enter_context(
            Survey(folders[-1].path, memory=settings["memory"])._connect()
        )
        stack.enter_context(users_expressions(asked.expressions))
        joins = Joins(db, settings["join"], settings["column"], settings["sheet"])
        return long_table(db, [*folders[:-1], newest], asked, joins, dated=not is_alone, facts=facts)


def compare(old: PathLike, new: PathLike, **options: Unpack[commands.CompareKeywords]) -> Comparison:
    """What changed between two finished surveys, as `compare --json` prints it.

    `domain` narrows it to the names under a suffix, and `where` to those that meet a condition in SQL. `by` adds a
    table for a column or an expression. `count`, `sum` and `join` are as in `estimate`, and `count` may be several
    measures. `memory` is the budget for the work, such as "4GB".
    """
    settings: Any = _settled(commands.CompareKeywords, options)
    measures = dict.fromkeys(
        Measure.named(word) for text in settings.pop("count") for word in text.split(",")
    )
    return results.compare(old, new, measures=list(measures), **settings)


def write_report(surveys: Paths, out: PathLike, **options: Unpack[commands.ReportKeywords]) -> None:
    """Write the report of the latest of some finished surveys, with trends over them all.

    The options are the flags of `webcensus report`.
    """
    from webcensus.present.report import publish

    publish.write_report(several(surveys), Path(out), _settled(commands.ReportKeywords, options))


def prune(path: PathLike, **options: Unpack[commands.PruneKeywords]) -> int:
    """Drop a survey's stored pages, and with `warc` its own WARC too. It gives the number of bytes freed.

    With `lost` the pages stay, and the survey goes on without the lost files that no run can make again.
    """
    settings = _settled(commands.PruneKeywords, options)
    with working_in(path, {}):
        if settings["lost"]:
            give_up_losses(Path(path))
            if not settings["warc"]:
                return 0
        return prune_survey(Path(path), warc=settings["warc"])


def audit(
    path: PathLike, file: PathLike | None = None, **options: Unpack[commands.AuditKeywords]
) -> "Audited":
    """Write a sample of a survey's sites as a sheet for a person to label, or take the labels in `file` back."""
    from webcensus.audits import workflow
    from webcensus.audits.defining import define_question
    from webcensus.audits.descriptions import open_audit

    settings = _settled(commands.AuditKeywords, options)
    if file and settings["out"]:
        raise InputError("give one file: --out to hand the sample out, or FILE to take it back")
    of = settings["of"].strip().lower()
    given = {"labels": settings["labels"], "templates": settings["templates"]}
    numbers = {name: number for name, number in given.items() if number is not None}
    if "templates" in numbers and of != "category":
        raise InputError("--templates is for the audit of categories: add --of category")
    folder = Folder.open(Path(path))
    check_holdings(folder, needs_pages=not file and of != "deep")  # a sheet quotes the pages
    with damage_named(folder):
        if settings["choices"] or settings["where"] is not None:
            question = define_question(folder, of, several(settings["choices"]), settings["where"])
            numbers.setdefault("labels", question["labels"])
        opened = open_audit(folder, of)
        if file:
            return workflow.take_back(opened, Path(file), numbers)
        return workflow.hand_out(opened, Path(settings["out"] or Path(path, opened.sheet)), numbers)


def forget(path: PathLike, names: Texts, **options: Unpack[commands.ForgetKeywords]) -> list["Forgotten"]:
    """Erase names, and all under them, from a survey or from all the surveys in a folder. The figures stay.

    Their rare values in kept columns are emptied. `clear` names kept columns whose common values are emptied too.
    """
    from webcensus.erasure.forgetting import forget_names

    settings = _settled(commands.ForgetKeywords, options)
    with working_in(path, {}):
        return forget_names(Path(path), several(names), settings)


def export(path: PathLike, out: PathLike, **options: Unpack[commands.ExportKeywords]) -> int:
    """Write a survey's rows and weights as CSV or Parquet, with no name, title, URL or address. It counts them."""
    from webcensus.erasure.exporting import export_survey

    settings = _settled(commands.ExportKeywords, options)
    with budget(settings["memory"]):
        return export_survey(Path(path), Path(out), settings["smallest_group"], settings["key"])


def rsip(
    ranges: Texts,
    out: PathLike,
    *,
    sample: int,
    progress: Progress = unwatched,
    **options: Unpack[commands.RsipKeywords],
) -> RsipFigures:
    """Estimate the deep web of address ranges from a random sample of their addresses."""
    from webcensus.deepweb.rsip import rsip_survey

    given = checked(commands.RsipKeywords, options)
    with working_in(out, given):
        rsip_survey(several(ranges), Path(out), sample, given, progress)
    folder = Folder.open(Path(out))
    with folder.connect() as db:
        return rsip_figures(db, folder.manifest.settings)


def overlap(first: PathLike, second: PathLike) -> OverlapFigures:
    """Estimate how many sites there are in all from two listings of them. No network."""
    return overlap_figures(_names_in(first), _names_in(second))


def _names_in(path: PathLike) -> set[str]:
    return {entry.name for entry in read_list(Path(path)) if isinstance(entry, Entry)}


def _settled(record: type[Record], keywords: Mapping[str, Any]) -> Record:
    return with_defaults(record, checked(record, keywords))


@contextlib.contextmanager
def _then_reporting(path: PathLike, given: commands.OwnReportKeywords, progress: Progress) -> Iterator[None]:
    report_options(given)  # a bad logo is refused before the long work
    yield
    if given.get("report", True):
        from webcensus.present.report import publish

        progress("Reporting", 0, None)
        try:
            publish.write_own_report(Folder.open_finished(Path(path)), given)
        except InputError as error:  # the user gave none: it is the disk that failed
            raise RunError(f"the survey is whole, but has no report: {error}") from None


@contextlib.contextmanager
def working_in(out: PathLike, given: commands.MemoryKeywords) -> Iterator[None]:
    try:
        with budget(given.get("memory")):
            yield
    except (OSError, duckdb.IOException) as error:
        cause = str(error).partition("\n")[0]
        raise RunError(f"cannot go on in {out} ({cause}): mend that, and the same command resumes") from error


def _forget_as_previous(out: Path, given: commands.PreviousKeywords) -> None:
    if given.get("previous"):  # a run without it is spared a tenth of a second of imports
        from webcensus.erasure.forgetting import forget_as_previous

        forget_as_previous(out, given)
