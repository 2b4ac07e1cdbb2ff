"""What takes seconds on a large survey, such as its summary and its report. Each is kept until its files change."""

import threading
import unicodedata
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Sequence
from concurrent.futures import Future
from functools import partial
from http import HTTPStatus
from typing import Any, NamedTuple, TypedDict, TypeVar, cast

from duckdb import DuckDBPyConnection

from webcensus.estimators.cells.questions import Key, Population
from webcensus.estimators.columns import Columns
from webcensus.estimators.compare.change import Comparison
from webcensus.estimators.cross_tables import cross_table
from webcensus.estimators.deep.summary import DeepSummary, summarise_deep
from webcensus.estimators.dimensions import OTHERS, UNKNOWN, Dimension, dimensions
from webcensus.estimators.intervals import Estimate, Share, share_in, together, without_share
from webcensus.estimators.measures import Measure
from webcensus.estimators.remembered import copying_suffixes
from webcensus.estimators.rows import Row, RowFigures, hides_most, read_breakdowns
from webcensus.estimators.surveys import columns_of
from webcensus.names.clean import readable
from webcensus.present.redaction import Lists, redacted, secrets_of
from webcensus.present.report.data import ReportData, gather
from webcensus.present.report.publish import render_report
from webcensus.results import Summary, compare, summarise_survey
from webcensus.store.database import identifier, stream, users_expressions
from webcensus.web.catalogue import Catalogue, SurveyMonth
from webcensus.web.endpoint import Links, Refusal
from webcensus.web.settings import Settings

PARTS = 8


class FormQuestion(NamedTuple):
    """A table of `estimate`, as the explorer's form asks for it."""

    by: tuple[str, ...]
    measure: Measure
    domain: str | None
    having: tuple[tuple[str, str], ...]
    """Each is a column and one of its keys."""
    where: str | None

    def population(self, columns: Columns) -> Population:
        found = columns.population(self.domain, [self.where] if self.where else [])
        for column, key in self.having:
            found = found.where(_having(columns.dimension(column), key))
        return found


def _having(table: Dimension, key: str) -> Key:
    """A site's own page shows a rare value of a fact, and links to it. The views let no stranger ask for one."""
    return (table if table.is_kept or key == OTHERS else table.unmerged).having(key)


class CrossedRow(TypedDict):
    keys: list[str]
    count: Estimate
    share: Share | None
    """Of all the rows with the same first key, or of all where there is only one."""


class Part(TypedDict):
    """The intervals of the others together are null, since intervals do not add up."""

    key: str | None
    seen: int
    estimate: float
    share: float
    low: float | None
    high: float | None
    share_low: float | None
    share_high: float | None
    ci_low: float | None
    ci_high: float | None
    share_ci_low: float | None
    share_ci_high: float | None


class Makeup(TypedDict):
    """What the sites of one vendor, network or address are made of."""

    figures: RowFigures
    blind: bool
    parts: dict[str, list[Part]]
    """The sites by each column: the largest parts, and then the others together, with no key."""


def tables_of(month: SurveyMonth) -> list[Dimension]:
    """The columns that a table can be made of. None of them tells single sites apart."""
    kept = month.folder.manifest.kept_columns
    uses = [fact.columns[0].name for fact in month.hosts.facts if fact.name == "use"]
    return dimensions(month.hosts.facts, [*uses, *kept])


def links_in(month: SurveyMonth | None, domain: str | None, *, names_sites: bool) -> Links:
    if month is None:
        return Links(None, domain, names_sites)
    counts = {table.column: table.among.value for table in tables_of(month) if table.is_recorded}
    return Links(month.id, domain, names_sites, counts | {"ip": Measure.SITES.value})


def crossed(month: SurveyMonth, question: FormQuestion, smallest_group: int) -> list[CrossedRow]:
    asked = [*question.by, *(column for column, _ in question.having), question.where or ""]
    with month.folder.connect() as db, users_expressions(question.where):
        columns = columns_of(db, month.folder, asked=asked, smallest_group=smallest_group)
        axes = [columns.axis(identifier(name)) for name in question.by]
        table = cross_table(db, question.population(columns), axes, question.measure)
    return [
        CrossedRow(
            keys=[UNKNOWN if key is None else key for key in keys],
            count=without_share(figure),
            share=None if figure["share"] is None else share_in(figure),
        )
        for keys, figure in table.items()
    ]


def _parts(rows: Sequence[Row]) -> list[Part]:
    """What we could not tell is never among the others."""
    shown = [row for place, row in enumerate(rows) if place < PARTS or row["key"] == UNKNOWN]
    parts: list[object] = [{"key": row["key"], **row["sites"]} for row in shown]
    if others := [row["sites"] for row in rows[PARTS:] if row["key"] != UNKNOWN]:
        seen = sum(figure["seen"] for figure in others)
        parts.append(dict.fromkeys(Part.__annotations__) | {"seen": seen} | together(others)._asdict())
    return cast(list[Part], parts)


def makeup_of(
    db: DuckDBPyConnection,
    month: SurveyMonth,
    domain: str | None,
    column: str,
    key: str,
    parts: Sequence[str],
    smallest_group: int,
) -> Makeup:
    with db.cursor() as cursor:
        columns = columns_of(cursor, month.folder, asked=(), smallest_group=smallest_group)
        population = columns.population(domain).where(_having(columns.dimension(column), key))
        found = read_breakdowns(cursor, population, {name: columns.dimension(name) for name in parts})
    return Makeup(
        figures=found.figures,
        blind=hides_most(found.inconclusive_sites, found.counts),
        parts={name: _parts(rows) for name, rows in found.by.items()},
    )


# Dear results, each made once however many ask for it, and only a few at a time.

KEPT = 400
AT_ONCE = 2
MOST_WAITING = 24  # fewer than the server's threads, so that cheap pages are still answered

_Result = TypeVar("_Result")


class Memo:
    def __init__(self) -> None:
        self._results: OrderedDict[Hashable, Future[Any]] = OrderedDict()
        self._lock = threading.Lock()
        self._making = threading.Semaphore(AT_ONCE)
        self._waiting = threading.Semaphore(MOST_WAITING)

    def has(self, key: Hashable) -> bool:
        result = self._results.get(key)
        return result is not None and result.done()

    def get(self, key: Hashable, make: Callable[[], _Result]) -> _Result:
        """`make` must not ask the memo itself. A failure is not kept."""
        with self._lock:
            if self.has(key):
                self._results.move_to_end(key)
                return cast(_Result, self._results[key].result())
            if not self._waiting.acquire(blocking=False):
                message = "The explorer is busy counting: try again in a moment."
                raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, message, retry_after=10)
            first = key not in self._results
            result = self._results.setdefault(key, Future())
            if len(self._results) > KEPT:
                self._results.popitem(last=False)
        try:
            if first:
                self._make(key, make, result)
            return cast(_Result, result.result())
        finally:
            self._waiting.release()

    def _make(self, key: Hashable, make: Callable[[], _Result], result: Future[_Result]) -> None:
        try:
            with self._making:
                result.set_result(make())
        except Exception as error:
            with self._lock:
                self._results.pop(key, None)
            result.set_exception(error)


class Figures:
    """All figures leave through `withheld`, which knows the names of every survey under the root."""

    def __init__(self, db: DuckDBPyConnection, catalogue: Catalogue, settings: Settings) -> None:
        self._db = db
        self._catalogue = catalogue
        self._names_sites = settings.names_sites
        self._options = settings.report_options
        self._memo = Memo()

    def withheld(self, data: _Result, public: Collection[str] = ()) -> _Result:
        """Without the names that have opted out and, unless sites are named, without any listed name."""
        snapshot = self._catalogue.snapshot()
        if self._names_sites and not snapshot.opt_outs.has_any_name:
            return data
        secrets = secrets_of(self._db, Lists() if self._names_sites else snapshot.lists, snapshot.opt_outs)
        return redacted(data, secrets, public=public)

    def shown_sql(self, month: SurveyMonth) -> str:
        """The condition for the names that have not opted out."""
        opt_outs = self._catalogue.snapshot().opt_outs

        def make() -> str:
            with self._db.cursor() as cursor:
                return opt_outs.shown_sql(cursor, month.hosts.source())

        if not (opt_outs.ranges or opt_outs.forgotten):  # only these need the table read
            return make()
        return self._memo.get(("shown", month.file_state, opt_outs), make)

    def counts(self, month: SurveyMonth, domain: str | None = None) -> Summary:
        """The summary without the deep web, which changes with each label of an audit."""
        whole = self._counts(month, domain)
        return self._out(("counts", month.hosts_state, domain), month, lambda: whole)

    def is_at_hand(self, month: SurveyMonth, domain: str | None = None) -> bool:
        """Whether `counts` answers with no long wait."""
        if self._memo.has(("counts", month.hosts_state, domain)):
            return True
        return month.is_small and self._may_narrow(month, domain)

    def makeup(
        self, month: SurveyMonth, domain: str | None, column: str, key: str, parts: Sequence[str]
    ) -> Makeup:
        """Of the sites that have one value of a column."""
        make = partial(makeup_of, self._db, month, domain, column, key, parts, self._options.smallest_group)
        return self._out(("makeup", month.hosts_state, domain, column, key), month, make)

    def unmerged(self, month: SurveyMonth, domain: str | None, column: str) -> list[Row]:
        """The rows of a column with its rare values too. Only one that may be shown is to be taken from them."""

        def make() -> list[Row]:
            with month.folder.connect() as db:
                columns = columns_of(db, month.folder, asked=())
                tables = {column: columns.dimension(column)}
                return read_breakdowns(db, columns.population(domain), tables).by[column]

        return self._out(("unmerged", month.hosts_state, domain, column), month, make)

    def summary(self, month: SurveyMonth, domain: str | None) -> Summary:
        whole = self._summary(month, domain)
        deep = self._out(("deep", month.state, domain), month, lambda: whole["deep"])
        return {**self.counts(month, domain), "deep": deep}

    def report(self, months: Sequence[SurveyMonth], domain: str | None) -> str:
        """Of the last of `months`, with trends over them all."""
        data = self.report_data(months, domain)
        links = links_in(months[-1], domain, names_sites=self._names_sites)
        key = ("report", domain, self._catalogue.snapshot().state, *(month.state for month in months))
        return self._memo.get(key, lambda: render_report(data, self._options, link=links.key)[0])

    @copying_suffixes()
    def report_data(self, months: Sequence[SurveyMonth], domain: str | None) -> ReportData:
        compares = months[1:] and "changes" in self._options.sections
        make = partial(
            gather,
            [month.folder for month in months],
            domain,
            self._catalogue.snapshot().opt_outs if self._names_sites else None,
            self._options,
            summary=self._summary(months[-1], domain),
            changes=self._changes(months[-2], months[-1], domain) if compares else None,
        )
        return self._out(("report data", domain, *(month.state for month in months)), months[-1], make)

    def changes(self, old: SurveyMonth, new: SurveyMonth, domain: str | None) -> Comparison:
        found = self._changes(old, new, domain)
        return self._out(("changes", old.state, new.state, domain), new, lambda: found)

    def estimate(self, month: SurveyMonth, question: FormQuestion) -> list[CrossedRow]:
        self.check_suffix(month, question.domain)
        make = partial(crossed, month, question, self._options.smallest_group)
        rests_on_more = question.measure.counting.is_deep or month.folder.manifest.questions
        state = month.state if rests_on_more else month.hosts_state
        return self._out(("estimate", state, question), month, make)

    def total(self, month: SurveyMonth, question: FormQuestion) -> Estimate:
        """Of all the rows of its table."""
        [row] = self.estimate(month, question._replace(by=()))
        return row["count"]

    def spelt_with(self, month: SurveyMonth, text: str) -> list[str]:
        """The internationalised names that hold a text as people read them. No part of their ASCII form shows it."""

        def make() -> list[tuple[str, str]]:
            with self._db.cursor() as cursor:
                hosts = stream(
                    cursor, f"SELECT host FROM {month.hosts.source()} WHERE contains(host, 'xn--')"
                )
                return [(host, readable(host)) for host in hosts]

        if text.isascii():
            return []
        wanted = unicodedata.normalize("NFKC", text).lower()
        return [
            host for host, spelt in self._memo.get(("spellings", month.file_state), make) if wanted in spelt
        ]

    def of_audit(self, month: SurveyMonth, key: Hashable, make: Callable[[], _Result]) -> _Result:
        """What an audit shows. New labels do not change it."""
        aim = sorted(month.folder.manifest.category_audit.items())
        return self._memo.get(("audit", key, month.file_state, *aim), make)

    def check_suffix(self, month: SurveyMonth, domain: str | None) -> None:
        """The figures of `shop.example` would tell whether it is on the list, and what it runs."""
        if not self._may_narrow(month, domain):
            message = "This explorer names no single site, so it narrows only to the list's public suffixes."
            raise Refusal(HTTPStatus.FORBIDDEN, message)

    def _may_narrow(self, month: SurveyMonth, domain: str | None) -> bool:
        if not domain or self._names_sites:
            return True
        return any(f".{suffix}".endswith(f".{domain}") for suffix in _suffixes(self._counts(month, None)))

    def _out(self, key: Hashable, month: SurveyMonth, make: Callable[[], _Result]) -> _Result:
        snapshot = self._catalogue.snapshot()
        is_open = self._names_sites and not snapshot.opt_outs.has_any_name
        public = () if is_open else _suffixes(self._counts(month, None))
        return self._memo.get(("out", key, snapshot.state), lambda: self.withheld(make(), public))

    def _changes(self, old: SurveyMonth, new: SurveyMonth, domain: str | None) -> Comparison:
        self.check_suffix(new, domain)
        smallest = self._options.smallest_group
        make = partial(compare, old.folder.path, new.folder.path, domain=domain, smallest_group=smallest)
        return self._memo.get(("changes", old.state, new.state, domain), make)

    def _summary(self, month: SurveyMonth, domain: str | None) -> Summary:
        return {**self._counts(month, domain), "deep": self._deep(month, domain)}

    def _counts(self, month: SurveyMonth, domain: str | None) -> Summary:
        self.check_suffix(month, domain)
        kept = month.folder.manifest.kept_columns
        smallest = self._options.smallest_group

        def make() -> Summary:
            with month.folder.connect() as db:
                return summarise_survey(db, month.folder, domain, kept, deep=False, smallest_group=smallest)

        return self._memo.get(("counts", month.hosts_state, domain), make)

    def _deep(self, month: SurveyMonth, domain: str | None) -> DeepSummary | None:
        def make() -> DeepSummary:
            with month.folder.connect() as db:
                return summarise_deep(db, month.folder.manifest.deep or {}, domain=domain)

        return self._memo.get(("deep", month.state, domain), make) if month.has_deep else None


def _suffixes(counts: Summary) -> set[str]:
    return {row["key"] for row in counts["by"]["suffix"]}
