"""A dry run of a survey that has begun. It works on a copy made of links, so that the survey stays as it is."""

import contextlib
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path

from webcensus.errors import InputError
from webcensus.options.commands import RunKeywords
from webcensus.store.folder import MANIFEST, WORK, Folder
from webcensus.store.manifest import Stage
from webcensus.store.opening import check_holdings
from webcensus.store.tables import VISITS


def needs_rehearsal(out: Path, given: RunKeywords) -> bool:
    """Before the visits a dry run does the run's own look-ups, unless it adds names that would bind the run."""
    if not (given.get("dry_run") and (out / MANIFEST).is_file()):
        return False
    folder = Folder.open(out)
    manifest = folder.manifest
    adds_names = bool(given.get("visit")) or float(given.get("sample", 0)) > manifest.list_share
    has_visits = folder.last_part(VISITS) > 0 or manifest.is_done(Stage.VISIT)
    return has_visits or (adds_names and manifest.is_done(Stage.NAMES))


class Rehearsal:
    """The copy lasts as long as this object. A file is only ever replaced by a rename, which leaves a link's target."""

    def __init__(self, survey: Path) -> None:
        check_holdings(Folder.open(survey))
        scratch = tempfile.mkdtemp(prefix="webcensus-")
        weakref.finalize(self, shutil.rmtree, scratch, ignore_errors=True)
        self._survey, self.path = survey, Path(scratch, "survey")
        self.path.mkdir()
        shutil.copyfile(survey / MANIFEST, self.path / MANIFEST)
        for entry in survey.absolute().iterdir():
            if entry.name not in (MANIFEST, WORK) and not entry.name.startswith("."):
                _link(entry, self.path / entry.name)

    @contextlib.contextmanager
    def naming_the_survey(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(str(error).replace(str(self.path), str(self._survey))) from None


def _link(entry: Path, link: Path) -> None:
    if entry.is_dir():
        link.mkdir()
        for part in entry.glob("[0-9]*.parquet"):
            (link / part.name).symlink_to(part)
    else:
        link.symlink_to(entry)
