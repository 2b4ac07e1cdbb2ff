"""Progress and warnings, on standard error."""

import contextlib
import logging
import sys
from collections.abc import Callable, Iterator
from time import monotonic

from rich import progress as bars
from rich.console import Console

from webcensus.errors import RunError
from webcensus.present.plain_text import printable

_LOG_EVERY = 30.0  # seconds between lines of progress where there is no terminal, as under cron


def tell(kind: str, message: str) -> None:
    """One line on standard error, above the progress bar if there is one."""
    print(f"{kind}: {printable(message)}", file=sys.stderr)


class Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(record.levelname.lower(), record.getMessage())


def busy(task: str) -> contextlib.AbstractContextManager[object]:
    """A spinner for work that takes long on a large input. It shows only on a terminal, and leaves nothing."""
    return Console(stderr=True).status(task, refresh_per_second=4)


@contextlib.contextmanager
def progress_shown() -> Iterator[Callable[[str, int, int | None], None]]:
    console = Console(stderr=True)
    if not console.is_terminal:
        yield _Lines().show
        return
    columns = (
        bars.TextColumn("{task.description:<16}"),
        bars.BarColumn(),
        bars.TextColumn("{task.fields[count]}"),
        bars.TimeElapsedColumn(),
        bars.TimeRemainingColumn(),
    )
    with bars.Progress(
        *columns, console=console, transient=True, refresh_per_second=4, redirect_stdout=False
    ) as shown:

        def show(task: str, done: int, total: int | None) -> None:
            if not shown.tasks or shown.tasks[0].description != task:
                for old in shown.task_ids:
                    shown.remove_task(old)
                shown.add_task(task, total=total, completed=done, count="")
            shown.update(shown.task_ids[0], completed=done, total=total, count=_count(done, total))

        yield show


@contextlib.contextmanager
def resumable_work() -> Iterator[Callable[[str, int, int | None], None]]:
    """Show progress, and on Ctrl-C say how to go on."""
    try:
        with progress_shown() as progress:
            yield progress
    except KeyboardInterrupt:
        raise RunError("stopped: the work so far is kept, and the same command resumes it") from None


class _Lines:
    def __init__(self) -> None:
        self._task, self._shown_at = "", 0.0

    def show(self, task: str, done: int, total: int | None) -> None:
        if task != self._task or monotonic() - self._shown_at >= _LOG_EVERY:
            self._task, self._shown_at = task, monotonic()
            print(f"{task} {_count(done, total)}".strip(), file=sys.stderr)


def _count(done: int, total: int | None) -> str:
    return f"{done:,} of {total:,}" if total else f"{done:,}" if done else ""
