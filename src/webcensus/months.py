"""A month that runs itself: its list is checked, surveyed and compared, and only believable figures are published."""

import contextlib
import datetime
import itertools
import logging
import math
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from webcensus import api
from webcensus.deepweb.run import deep_survey
from webcensus.errors import HeldBackError, InputError, RunError
from webcensus.estimators.compare.conditions import CATEGORY, Breaks, Compared
from webcensus.estimators.measures import OF_SITES, Measure
from webcensus.estimators.summary import MEANINGS
from webcensus.observe.engine.deadline import DeadlineReached, parse_deadline
from webcensus.options import commands
from webcensus.options.commands import MonthlyKeywords, PathLike, Paths
from webcensus.options.declaring import checked, part_of, several
from webcensus.outcomes import Outcome
from webcensus.present.figures import number, percent
from webcensus.present.report.options import report_options
from webcensus.present.report.publish import write_own_report
from webcensus.progress import Progress, log, unwatched
from webcensus.results import Summary
from webcensus.store.database import parquet, scalar
from webcensus.store.folder import MANIFEST, REPORT, Folder, by_date, locked, surveys_in
from webcensus.store.hosts import CategoryLabel, Labelled, read_labels
from webcensus.store.kept_rules import keep_rules, kept_rules, lacks_its_rules, without_its_rules
from webcensus.store.manifest import Stage, hashes_of
from webcensus.store.opening import open_to_write
from webcensus.store.tables import CATEGORY_LABELS, NAMES, VISITS
from webcensus.survey.run import begin_survey, retry_unattended
from webcensus.survey.settings import network_options, remember_exclusions

# What a month may bring. Zones grow and shrink by a few per cent a year, and lose about 2% of their names a month.
MOST_FALL, MOST_RISE = 0.10, 0.20
MOST_GONE = 0.25  # of last month's names
MOST_UNTOLD, MOST_RISE_OF_UNTOLD = 0.25, 0.05  # shares of the list
MOST_POINTS = 10  # by which the share of one use moves
LEAST_JUMP = 5  # a smaller change is none, however short the list
REPAIR = 0.02  # a list that is so much longer than the month's own is a repaired one, and no later day's


def monthly(
    root: PathLike, lists: Paths, *, progress: Progress = unwatched, **options: Unpack[MonthlyKeywords]
) -> api.Survey:
    """Survey this month into ROOT/YYYY-MM, or resume it, and publish ROOT/report.html with the trends.

    The options are the flags of `webcensus monthly`, where `--pages` is called `crawl_pages`. It raises HeldBackError,
    and leaves the report as it was, if the month is unfinished or its figures need a look.
    """
    given = checked(MonthlyKeywords, options)
    if not (given.get("contact") or "").strip():
        raise InputError(
            "monthly runs with nobody watching, so it needs a --contact at which you can be reached"
        )
    report_options(given)  # a bad logo is refused before the long work
    with locked(Path(root)), api.working_in(root, given):
        month = _Month(Path(root), given, progress)
        month.take_list(several(lists))
        if given.get("dry_run"):
            return api.run((), month.path, progress=progress, **month.run_options)
        if given.get("retry") or not Folder.open(month.path).manifest.published or not month.is_finished:
            month.survey()
        month.publish()
    return api.Survey(month.path, memory=given.get("memory"))


class _Month:
    def __init__(self, root: Path, given: MonthlyKeywords, progress: Progress) -> None:
        self._root, self._given, self._progress = root, given, progress
        date = str(given.get("date") or datetime.date.today())
        self.path = root / date[:7]
        self._deadline = parse_deadline(str(given["deadline"])) if "deadline" in given else math.inf
        if (root / MANIFEST).exists():
            raise InputError(f"{root} is a survey: give the folder that holds the months")
        others = by_date(Folder.open(path) for path in surveys_in(root) if path != self.path)
        self._published = [
            folder
            for folder in others
            if folder.manifest.is_complete and folder.manifest.published is not False
        ]
        named = [Folder.open(Path(path)) for path in several(given.get("previous", ()))]
        earlier = [folder for folder in self._published if folder.manifest.date[:7] < date[:7]]
        self._is_past = any(folder.manifest.date[:7] > date[:7] for folder in self._published)
        self._runs = [
            folder
            for folder in named + earlier
            if folder.manifest.command == "run" and folder.manifest.is_complete
        ]
        self._last = self._runs[-1] if self._runs else None
        self.run_options: Any = part_of(commands.RunKeywords, given) | {
            "previous": [folder.path for folder in named + others],
            "report": False,
        }
        if self._deadline < math.inf:  # so that a duration holds for all steps together
            self.run_options["deadline"] = datetime.datetime.fromtimestamp(self._deadline, datetime.UTC)

    @property
    def is_finished(self) -> bool:
        manifest = Folder.open(self.path).manifest
        return manifest.is_complete and (
            manifest.is_done(Stage.DEEP_SITES) or not self._given.get("deep", True)
        )

    def take_list(self, lists: Sequence[str]) -> None:
        """Begin the month with these names, unless it has as good ones. Nothing is sent."""
        added = Path(self._given.get("added") or self._root / "added.txt")
        if added.exists() and added.stat().st_size:
            lists = [*lists, str(added)]
        own = Folder.open(self.path) if (self.path / MANIFEST).exists() else None
        if self._is_past:
            if own:
                return
            raise InputError(f"{self._root} has a later month than {self.path.name}: check --date")
        with _draft_of(self.path) as draft:
            begin_survey(lists, draft, self.run_options, self._progress)
            new = Folder.open(draft)
            doubts = list(self._list_doubts(new))
            if own is None:
                self._hold_back(doubts, "Nothing was sent. Repair the list and give the same command")
            elif doubts or not self._is_repair(new, own):
                if new.manifest.names_digest != own.manifest.names_digest:
                    log.warning(f"{self.path} keeps the list that it was begun with")
                return
            elif self._given.get("dry_run"):
                log.warning(f"this plan is for the old list of {self.path}, which the new one will replace")
                return
            else:
                self._set_aside(own)
            with open_to_write(draft) as folder:
                self._carry_forward(folder)
                _mark(folder, published=False)
            draft.rename(self.path)

    def _is_repair(self, new: Folder, own: Folder) -> bool:
        gained = _size(new) - _size(own)
        was_stale = self._last and _same_list(own, self._last) and not _same_list(new, own)
        return (
            bool(was_stale) or gained >= max(LEAST_JUMP, REPAIR * _size(own)) or any(self._list_doubts(own))
        )

    def _set_aside(self, own: Folder) -> None:
        """It stays under the root, since its requests may bring a complaint and `forget` must reach it."""
        places = (self._root / f"replaced-{self.path.name}-{count}" for count in itertools.count(1))
        place = next(place for place in places if not place.exists())
        with open_to_write(own.path, needs_pages=False) as folder:
            _mark(folder, published=False)
        own.path.rename(place)
        self.run_options["previous"].append(place)
        log.warning(f"{self.path} begins again with the new list. What it had is in {place}")

    def _carry_forward(self, folder: Folder) -> None:
        """The labels stay labels. As rules, they would end each trend that rests on the categories."""
        if self._last and not (self._given.get("rules") or folder.files(VISITS)):
            if lacks_its_rules(self._last):
                raise without_its_rules(self._last)
            keep_rules(folder, kept_rules(self._last))
            folder.manifest.rules = self._last.manifest.rules
        file = CATEGORY_LABELS.name
        latest = {
            label.key: label.category
            for other in by_date(map(Folder.open, self.run_options["previous"]))
            for label in read_labels(other.file(file))
            if label.kind is Labelled.TEMPLATE
        }
        own = read_labels(folder.file(file))
        for label in own:
            latest.pop(label.key, None)
        # They lose their notes, which are the titles of another month's sites.
        carried = [CategoryLabel(Labelled.TEMPLATE, *label) for label in latest.items() if label[1]]
        if carried:
            with folder.connect(writer=True) as db:
                db.register("labels", CATEGORY_LABELS.batch([*own, *carried]))
                folder.write(db, CATEGORY_LABELS.name, "FROM labels ORDER BY ALL")

    def survey(self) -> None:
        """It returns only if the figures may be published."""
        with open_to_write(self.path, repairs="run") as folder:
            if not folder.manifest.published:
                self._carry_forward(folder)  # last month's audit may have gone on since
                _mark(folder, published=False)
        try:
            summary = self._visit()
            # No crawl follows doubtful visits: it would go to hosters that have shut us out.
            self._judge([*self._list_doubts(Folder.open(self.path)), *self._untold(summary)])
            if self._given.get("deep", True):
                options = {**self._given, "pages": self._given.get("crawl_pages")}
                crawl = checked(commands.DeepKeywords, part_of(commands.DeepKeywords, options))
                deep_survey(self.path, crawl, self._progress, self._deadline)
        except DeadlineReached:
            raise self._unfinished("the deadline came first") from None
        except HeldBackError:
            raise
        except RunError as error:
            raise self._unfinished(str(error)) from None
        self._judge(list(self._jumps()))

    def _visit(self) -> Summary:
        """Each command tries once more what could not be told, unless it accepts figures that are there already."""
        is_accepted = self._given.get("accept") and Folder.open(self.path).manifest.is_complete
        self._require_time()
        survey = api.run((), self.path, progress=self._progress, **self.run_options)
        self._require_complete()
        is_tried = is_accepted or self._given.get("retry")
        if not is_tried and survey.query("SELECT 1 FROM hosts WHERE could_not_tell LIMIT 1"):
            self._require_time()
            retry_unattended(self.path, checked(commands.RunKeywords, self.run_options), self._progress)
            self._require_complete()
        return survey.summary()

    def _require_time(self) -> None:
        if time.time() >= self._deadline:
            raise DeadlineReached

    def _require_complete(self) -> None:
        if not Folder.open(self.path).manifest.is_complete:
            raise DeadlineReached

    def _unfinished(self, cause: str) -> HeldBackError:
        return self._held_back([f"The survey is unfinished: {cause}."], "The same command goes on with it")

    def _judge(self, doubts: Sequence[str]) -> None:
        if doubts and not self._given.get("accept"):
            self._write_own_report()
        self._hold_back(doubts, f"Look at `webcensus summary {self.path}`. The same command tries again")

    def _hold_back(self, doubts: Sequence[str], advice: str) -> None:
        if doubts and not self._given.get("accept"):
            raise self._held_back(doubts, f"{advice}, or add --accept if all this is true")

    def _held_back(self, reasons: Sequence[str], advice: str) -> HeldBackError:
        opening = f"{self.path.name} is not published, and {self._root / REPORT} stays as it was."
        return HeldBackError("\n".join([opening, *(f"- {reason}" for reason in reasons), f"{advice}."]))

    def _list_doubts(self, folder: Folder) -> Iterator[str]:
        if (last := self._last) is None:
            return
        since = f"since {last.manifest.date}"
        if _is_jump(_size(last), _size(folder)):
            yield f"The list went from {number(_size(last))} to {number(_size(folder))} names {since}."
        elif _same_list(folder, last):
            # Some lists never change. One that has changed twice in a row is a zone whose download has failed.
            if self._runs[2:] and not any(itertools.starmap(_same_list, itertools.pairwise(self._runs[-3:]))):
                yield f"The list is the same as on {last.manifest.date}, though it used to change each month."
        elif _draw(folder) == _draw(last):
            with folder.connect() as db:
                gone = scalar(
                    db, f"SELECT count(*) FROM {parquet(last.files(NAMES))} ANTI JOIN names USING (host)"
                )
            if gone >= max(LEAST_JUMP, MOST_GONE * last.rows(NAMES)):
                yield f"The list has lost {percent(gone / last.rows(NAMES))} of its names {since}, and has others."

    def _untold(self, summary: Summary) -> Iterator[str]:
        share = summary["could_not_tell_share"]
        last = api.Survey(self._last.path, memory=self._given.get("memory")) if self._last else None
        before = last.summary()["could_not_tell_share"] if last else None
        if share > MOST_UNTOLD or (before is not None and share > before + MOST_RISE_OF_UNTOLD):
            against = "" if before is None else f", against {percent(before)} last time"
            commonest = next(iter(summary["could_not_tell_by_reason"]))
            cause = MEANINGS.get(commonest, commonest)
            yield f"We could not tell for {percent(share)} of the list{against}, most often because {cause}."
            if commonest == Outcome.EXCLUDED:
                yield f"If an exclusion was a mistake, mend your file and delete {self.path}, which remembers it."
            if networks := [row["network"] for row in summary["shut_out"]]:
                yield f"Networks that shut us out: {len(networks):,}, such as {', '.join(networks[:3])}."

    def _jumps(self) -> Iterator[str]:
        if self._last is None or self._given.get("accept"):
            return
        self._progress("Comparing", 0, None)
        folder = Folder.open(self.path)
        with folder.connect() as db:
            breaks = Breaks(db, Compared.of(self._last), Compared.of(folder))
        measures = [
            measure for measure in (*OF_SITES, Measure.REGISTRATIONS) if not breaks.breaks_measure(measure)
        ]
        by = "suffix" if {CATEGORY, "use"} & {*breaks.facts} else "use"  # any one table spares the others
        found = api.compare(
            self._last.path, self.path, by=by, count=measures, memory=self._given.get("memory")
        )
        totals: dict[str, Mapping[str, Any]] = {
            measure.label: found["totals"][measure] for measure in OF_SITES if measure in found["totals"]
        }
        if (deep := found["deep"]) and not deep["sites"]["rough"]:
            totals[Measure.DEEP_SITES.label] = deep["sites"]
        for label, total in totals.items():
            if _is_jump(total["old"], total["new"]) and not total["ci_low"] <= 0 <= total["ci_high"]:
                yield f"{label} went from {number(total['old'])} to {number(total['new'])}."
        for row in found["by_measure"][Measure.REGISTRATIONS].get("use", ()):
            if abs((share := row["share"])["change"]) > MOST_POINTS and abs(row["change"]) >= LEAST_JUMP:
                yield f"“{row['key']}” went from {share['old']:.1f}% to {share['new']:.1f}% of the registered domains."

    def _write_own_report(self) -> None:
        if self._given.get("report", True):
            self._progress("Reporting", 0, None)
            write_own_report(Folder.open(self.path), self._given)

    def publish(self) -> None:
        with open_to_write(self.path, needs_pages=False) as folder:
            # A month that had nothing left to do has not stored them yet.
            remember_exclusions(network_options(self._given), folder.manifest)
            _mark(folder, published=True)
        self._write_own_report()
        months = [*(folder.path for folder in self._published), self.path]
        api.write_report(months, self._root / REPORT, **part_of(commands.ReportKeywords, self._given))


@contextlib.contextmanager
def _draft_of(month: Path) -> Iterator[Path]:
    """A place for a survey that may become the month. Warnings name the month, where the user will look."""
    scratch = month.absolute().with_name(".draft")
    draft = scratch / month.name

    def naming_the_month(record: logging.LogRecord) -> bool:
        record.msg = str(record.msg).replace(str(draft), str(month))
        return True

    shutil.rmtree(scratch, ignore_errors=True)
    log.addFilter(naming_the_month)
    try:
        yield draft
    finally:
        log.removeFilter(naming_the_month)
        shutil.rmtree(scratch, ignore_errors=True)


def _mark(folder: Folder, *, published: bool) -> None:
    folder.manifest.published = published
    folder.save()


def _size(folder: Folder) -> int:
    return folder.manifest.list_size.get(Measure.NAMES) or folder.rows(NAMES)


def _same_list(one: Folder, other: Folder) -> bool:
    """Whether they have the same names, or the same first file whatever was added to it."""
    files = [hashes_of(folder.manifest.inputs[:1]) for folder in (one, other)]
    return one.manifest.names_digest == other.manifest.names_digest or (
        any(files[0]) and files[0] == files[1]
    )


def _draw(folder: Folder) -> tuple[float, str] | None:
    """Two surveys of which this is equal hold the same part of their lists."""
    manifest = folder.manifest
    return (manifest.list_share, manifest.settings["seed"]) if manifest.list_share < 1 else None


def _is_jump(old: float, new: float) -> bool:
    return abs(new - old) >= LEAST_JUMP and not (1 - MOST_FALL) * old <= new <= (1 + MOST_RISE) * old
