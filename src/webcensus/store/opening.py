"""The one way in which a command opens a survey to write in it."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from webcensus.errors import InputError
from webcensus.store.commits import check_archive
from webcensus.store.damage import damage_named, damaged, give_up, repair
from webcensus.store.folder import MANIFEST, Folder
from webcensus.store.holdings import PAGES, Loss
from webcensus.store.manifest import Manifest, Stage
from webcensus.store.stages import STAGES
from webcensus.store.stale import mark_reports_stale, reported_entries


@contextlib.contextmanager
def open_to_write(
    path: Path,
    *,
    finished: bool = False,
    needs_pages: bool = True,
    repairs: str | None = None,
    fresh: Manifest | None = None,
) -> Iterator[Folder]:
    """Take a survey's lock, and refuse it before anything is written if a file is missing or cut short.

    With `finished` it must be a run or an import that has its figures. Without `needs_pages` its page store and its
    WARC may be lost. The lost tables of the command `repairs` are made again. `fresh` begins a survey if there is none.
    """
    with Folder.claim(path, fresh or Folder.open(path).manifest) as folder:
        if fresh and folder.manifest.command != fresh.command:
            raise InputError(f"{path} was made by `{folder.manifest.command}`: give another --out")
        if finished:
            folder.require_finished()
        to_repair = check_holdings(folder, needs_pages=needs_pages, repairs=repairs)
        reported = reported_entries(folder.manifest)
        with _undone_if_stopped(folder), damage_named(folder):
            if folder.manifest.lost_parts:
                folder.save()  # one that was put back must count before any part is added
            if to_repair:
                repair(folder, to_repair)
            if needs_pages and to_repair:
                check_archive(folder)
            yield folder
        # The command may have replaced the manifest, or changed it in memory only.
        changed = Folder.open(path)
        changed.save()
        if reported_entries(changed.manifest) != reported:
            mark_reports_stale(changed)


def check_holdings(folder: Folder, *, needs_pages: bool = True, repairs: str | None = None) -> list[Loss]:
    """Refuse a survey that has lost a file. It gives the losses that the command `repairs` is to make good."""
    manifest = folder.manifest

    def is_own(loss: Loss) -> bool:
        return repairs is not None and loss.command(manifest) == repairs

    losses = [loss for loss in damaged(folder, is_own) if needs_pages or loss.path.name != PAGES]
    own = list(filter(is_own, losses))
    for loss in losses:
        # `deep` and `render` can make their tables again only after the run has, so they do not stand in the run's way.
        can_wait = own and loss.stage and STAGES[loss.stage].addition and repairs == manifest.command
        if loss not in own and not can_wait:
            raise loss.refusal(manifest)
    if needs_pages and not own:
        check_archive(folder)
    return own


def give_up_losses(path: Path) -> None:
    """Let a survey go on without the lost files that neither its own command nor `deep` can make again."""
    with Folder.claim(path, Folder.open(path).manifest) as folder:
        if losses := [loss for loss in damaged(folder) if loss.stage in (None, Stage.REREAD)]:
            mark_reports_stale(folder)
            give_up(folder, losses)


@contextlib.contextmanager
def _undone_if_stopped(folder: Folder) -> Iterator[None]:
    """A command that is refused before it has committed any work leaves the survey as it was.

    So does one that fails or is interrupted by then, if the survey had its figures.
    """
    file = folder.path / MANIFEST
    before, had_figures = file.read_text("utf-8"), folder.manifest.is_done(Stage.DERIVE)
    try:
        yield
    except BaseException as error:
        if (had_figures or isinstance(error, InputError)) and not folder.has_committed:
            with contextlib.suppress(OSError):
                folder.undoing.close()
                if file.read_text("utf-8") == folder.last_saved:
                    folder.write_manifest(before)
        raise
