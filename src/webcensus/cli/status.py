"""Progress and warnings, on standard error."""

import contextlib
import logging
import math
import sys
from collections import deque
from collections.abc import Iterator
from time import monotonic

from rich import progress as bars
from rich.console import Console

from webcensus.errors import RunError
from webcensus.present.plain_text import printable
from webcensus.progress import Progress, log, unwatched

_LOG_EVERY = 30.0  # seconds between lines of progress where there is no terminal, as under cron
_PACE_OVER = 30.0  # seconds over which the pace is measured
_PACE_FROM = 0.2  # the share of the work that gives a pace sooner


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
def progress_shown() -> Iterator[Progress]:
    console = Console(stderr=True)
    if not console.is_terminal:
        yield _Lines()
        return
    columns = (
        bars.TextColumn("{task.description:<16}"),
        bars.BarColumn(),
        bars.TextColumn("{task.fields[count]}"),
        bars.TimeElapsedColumn(),
        bars.TextColumn("{task.fields[left]}"),
    )
    with bars.Progress(
        *columns, console=console, transient=True, refresh_per_second=4, redirect_stdout=False
    ) as shown:
        yield _Bar(shown)


@contextlib.contextmanager
def resumable_work() -> Iterator[Progress]:
    """Show progress, and on Ctrl-C say how to go on."""
    with _resumable(), progress_shown() as progress:
        yield progress


@contextlib.contextmanager
def unattended_work() -> Iterator[Progress]:
    """As `resumable_work` on a terminal. Elsewhere it shows no progress and no warning, since cron mails any line."""
    if is_watched():
        with resumable_work() as progress:
            yield progress
        return
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        with _resumable():
            yield unwatched
    finally:
        log.setLevel(level)


def is_watched() -> bool:
    return sys.stdout.isatty() or sys.stderr.isatty()


@contextlib.contextmanager
def _resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        raise RunError("stopped: the work so far is kept, and the same command resumes it") from None


class _Display:
    """The time left is that at the recent pace, or what the slowest address needs if that is longer."""

    def __init__(self) -> None:
        self._slowest, self._paced_task = 0.0, ""
        self._recent: deque[tuple[float, int]] = deque()

    def expect(self, seconds: float) -> None:
        self._slowest = seconds

    def _left(self, task: str, done: int, total: int | None) -> str:
        """It says nothing while the workers get going, since their first pace is far below the later one."""
        now, recent = monotonic(), self._recent
        slowest, self._slowest = self._slowest, 0.0
        if task != self._paced_task or not (done and total):
            self._paced_task = task
            recent.clear()
        recent.append((now, done))
        while len(recent) > 1 and now - recent[1][0] >= _PACE_OVER:
            recent.popleft()
        then, done_then = recent[0]
        if (
            not total
            or done <= done_then
            or (now - then < _PACE_OVER and done - done_then < total * _PACE_FROM)
        ):
            return ""
        return f"about {duration(max(slowest, (total - done) * (now - then) / (done - done_then)))} left"


class _Bar(_Display):
    def __init__(self, shown: bars.Progress) -> None:
        super().__init__()
        self._shown = shown

    def __call__(self, task: str, done: int, total: int | None) -> None:
        shown = self._shown
        if not shown.tasks or shown.tasks[0].description != task:
            for old in shown.task_ids:
                shown.remove_task(old)
            shown.add_task(task, total=total, completed=done, count="", left="")
        left = self._left(task, done, total)
        shown.update(shown.task_ids[0], completed=done, total=total, count=_count(done, total), left=left)


class _Lines(_Display):
    def __init__(self) -> None:
        super().__init__()
        self._task, self._shown_at = "", 0.0

    def __call__(self, task: str, done: int, total: int | None) -> None:
        left = self._left(task, done, total)
        if task != self._task or monotonic() - self._shown_at >= _LOG_EVERY:
            self._task, self._shown_at = task, monotonic()
            print(f"{task} {_count(done, total)}".strip() + (left and f", {left}"), file=sys.stderr)


def duration(seconds: float) -> str:
    hours, rest = divmod(math.ceil(seconds), 3600)
    minutes, rest = divmod(rest, 60)
    return (
        f"{hours} h {minutes:02} min" if hours else f"{minutes} min {rest:02} s" if minutes else f"{rest} s"
    )


def _count(done: int, total: int | None) -> str:
    return f"{done:,} of {total:,}" if total else f"{done:,}" if done else ""
