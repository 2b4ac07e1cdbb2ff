"""The surveys under the root, as they are now. One that cannot be shown is set aside, with the reason."""

import contextlib
import datetime
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple

from webcensus.errors import InputError, RunError, require_damage
from webcensus.present.plain_text import printable
from webcensus.present.redaction import Lists
from webcensus.store.damage import damaged, is_readable
from webcensus.store.folder import MANIFEST, Folder
from webcensus.store.hosts import Hosts
from webcensus.store.manifest import Manifest
from webcensus.store.opt_outs import OptOuts
from webcensus.store.tables import AUDIT, CATEGORY_LABELS, FIRST_COLUMNS, HOSTS, NAMES, QUESTION_LABELS
from webcensus.web.endpoint import Refusal

SMALL = 20_000  # names, which are counted and searched with no wait to speak of


@dataclass(frozen=True, slots=True)
class SurveyMonth:
    """A finished survey, in one state of its files."""

    id: str
    folder: Folder
    hosts: Hosts
    has_deep: bool
    file_state: Hashable
    """Changes with the file of `hosts` alone."""
    hosts_state: Hashable
    """Changes with `hosts` and the audit of its categories, and not with the deep-web survey or its labels."""
    sites_state: Hashable
    """Changes with all but the answers to a user's own questions."""
    state: Hashable

    @property
    def date(self) -> str:
        return self.folder.manifest.date

    @property
    def names(self) -> int:
        return self.hosts.rows

    @property
    def is_small(self) -> bool:
        return self.names < SMALL


@dataclass(frozen=True, slots=True)
class Unusable:
    id: str
    reason: str
    damaged: bool = False


class _KnownFolder(NamedTuple):
    """Its opt-outs and its names must be withheld even where its survey cannot be shown."""

    state: Hashable
    survey: SurveyMonth | Unusable
    manifest: Manifest | None
    names: Path | None


@dataclass(frozen=True, slots=True)
class Snapshot:
    """The surveys at one moment, so that a request sees one state of them."""

    months: list[SurveyMonth]
    """In order of date."""
    unusable: list[Unusable]
    lists: Lists
    """Those of every folder."""
    opt_outs: OptOuts
    state: Hashable
    """Changes with `lists` or `opt_outs`."""

    def month(self, wanted: str | None) -> SurveyMonth:
        """The one with that id, or the latest."""
        for month in reversed(self.months):
            if wanted in (None, month.id):
                return month
        if wanted is None:
            raise Refusal(HTTPStatus.NOT_FOUND, "There is no finished survey here yet.")
        raise Refusal(
            HTTPStatus.NOT_FOUND, f"There is no finished survey “{wanted}”: choose one under Surveys."
        )

    def until(self, month: SurveyMonth) -> list[SurveyMonth]:
        return self.months[: self.months.index(month) + 1]


class Catalogue:
    def __init__(self, root: Path, opt_outs: Callable[[], OptOuts] = OptOuts) -> None:
        """`opt_outs` gives those of the explorer itself, to which each survey's are added."""
        self._root = root.resolve()
        self._opt_outs = opt_outs
        self._known: dict[Path, _KnownFolder] = {}
        self._checked: set[Hashable] = set()
        self._reading = threading.Lock()
        self._checking = threading.Lock()

    def snapshot(self) -> Snapshot:
        """Only a folder whose files have changed is read again."""
        with self._reading:
            known = {}
            for path in self._folders():
                state = _state(path)
                before = self._known.get(path)
                if before and before.state == state:
                    known[path] = before
                    continue
                try:
                    known[path] = _known(path, state, _read(path, is_alone=path == self._root), before)
                except RunError as error:  # it may pass with no change to a file, so no state is remembered
                    known[path] = _known(path, None, Unusable(printable(path.name), str(error)), before)
            self._known = known
            folders = list(known.values())
        manifests = [folder.manifest for folder in folders if folder.manifest]
        lists = Lists(tuple(folder.names for folder in folders if folder.names)).with_samples_of(manifests)
        opt_outs = self._opt_outs().with_those_of(manifests)
        months = [folder.survey for folder in folders if isinstance(folder.survey, SurveyMonth)]
        months.sort(key=lambda month: (month.date, month.folder.manifest.started))
        unusable = [folder.survey for folder in folders if isinstance(folder.survey, Unusable)]
        return Snapshot(months, unusable, lists, opt_outs, (opt_outs, lists, *map(_file_state, lists.files)))

    def set_damaged_aside(self) -> None:
        """For when reading has failed: this reads every file of each survey, once."""
        with self._checking, contextlib.suppress(RunError):
            for path, known in list(self._known.items()):
                if isinstance(month := known.survey, SurveyMonth) and month.state not in self._checked:
                    for _, file, _ in damaged(month.folder):
                        unusable = Unusable(month.id, _damage(file), damaged=True)
                        with self._reading:
                            self._known[path] = _known(path, known.state, unusable, known)
                        break
                    else:
                        self._checked.add(month.state)

    def _folders(self) -> list[Path]:
        found = sorted(manifest.parent for manifest in self._root.glob(f"*/{MANIFEST}"))
        return found or [manifest.parent for manifest in self._root.glob(MANIFEST)]


def _file_state(path: Path) -> Hashable:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def _state(path: Path) -> Hashable:
    tables = (f"{name}.parquet" for name in (HOSTS, AUDIT.name, CATEGORY_LABELS.name, QUESTION_LABELS.name))
    return tuple(_file_state(path / name) for name in (MANIFEST, *tables))


def _damage(file: Path) -> str:
    return f"{file} is damaged or missing: restore it, or run the survey's command again"


def _known(
    path: Path, state: Hashable, survey: SurveyMonth | Unusable, before: _KnownFolder | None
) -> _KnownFolder:
    if isinstance(survey, SurveyMonth):
        return _KnownFolder(state, survey, survey.folder.manifest, survey.hosts.path)
    tables = (path / f"{name}.parquet" for name in (NAMES.name, HOSTS))
    names = next(filter(_can_be_read, tables), None)
    try:
        return _KnownFolder(state, survey, Manifest.read(path / MANIFEST), names)
    except (InputError, OSError):
        return _KnownFolder(
            state, survey, before.manifest if before else None, names
        )  # damage lifts no opt-out


def _can_be_read(table: Path) -> bool:
    with contextlib.suppress(RunError):
        return is_readable(table)
    return False


class _NotReady(InputError):
    """A folder that is sound, and has no figures to show."""


def _read(path: Path, *, is_alone: bool) -> SurveyMonth | Unusable:
    name = printable(path.name)
    try:
        return _month(name, path, is_alone=is_alone)
    except InputError as error:
        return Unusable(name, str(error), damaged=not isinstance(error, _NotReady))
    except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
        require_damage(path / MANIFEST, error)
        return Unusable(name, _damage(path / MANIFEST), damaged=True)


def _month(name: str, path: Path, *, is_alone: bool) -> SurveyMonth:
    folder = Folder.open(path)
    manifest = folder.manifest
    hosts = folder.file(HOSTS)
    if manifest.command not in ("run", "import"):
        raise _NotReady(f"it was made by `{manifest.command}`, and the explorer shows runs and imports")
    if not manifest.is_complete:
        raise _NotReady("it is unfinished: wait for it, or run its command again")
    if manifest.published is False and not is_alone:
        raise _NotReady("`monthly` has held it back or replaced it: serve its own folder to look at it")
    datetime.date.fromisoformat(manifest.date)
    datetime.datetime.fromisoformat(manifest.started)
    try:
        table = folder.hosts()
    except (OSError, ValueError) as error:
        require_damage(hosts, error)
        raise InputError(_damage(hosts)) from None
    if missing := {*FIRST_COLUMNS, *manifest.kept_columns}.difference(table.columns):
        raise InputError(f"its table {HOSTS} has no column {min(missing)}: run the survey's command again")
    file_state = (path, manifest.date, _file_state(hosts))
    hosts_state = (
        file_state,
        _file_state(folder.file(CATEGORY_LABELS.name)),
        *manifest.category_audit.items(),
        (manifest.render or {}).get("finished"),
    )
    sites_state = (hosts_state, manifest.to_json(), _file_state(folder.file(AUDIT.name)))
    state = (sites_state, _file_state(folder.file(QUESTION_LABELS.name)))
    has_deep = bool(manifest.deep and manifest.deep["finished"])
    return SurveyMonth(name, folder, table, has_deep, file_state, hosts_state, sites_state, state)
