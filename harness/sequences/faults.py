"""What can go wrong around a command. A fault gives the command, and says whether it really struck.

A **point** is a moment at which the command is about to write, rename, delete, sync or commit in the folder.
"""

import contextlib
import ctypes
import errno
import fcntl
import os
import shutil
import signal
import sqlite3
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

from harness.sequences.processes import KILLED, Ending, give, in_fork
from webcensus.store import commits

_CLONE_NEWNS, _CLONE_NEWUSER, _MS_REMOUNT = 0x20000, 0x10000000, 32
_CHANGES = ("os.rename", "os.remove", "os.truncate")
# A cursor is held for as if 15 s after it is first in the way: SQLite's time-outs are cut by as much.
_HASTE, _HELD, _LONGEST_HELD = 50, 0.3, 30
_NEEDS_NO_READERS = ("COMMIT", "BEGIN EXCLUSIVE", "VACUUM")


class Blow(NamedTuple):
    ending: Ending
    struck: str = ""
    """Where, if it did."""


class Fault:
    name = "no fault"
    interrupts = False
    """Whether it may stop a command half way."""
    excuses = False
    """Whether a command may refuse because of it."""

    def give(self, words: Sequence[object], survey: Path) -> Blow:
        return Blow(give(words))


@dataclass
class Kill(Fault):
    point: int
    after: str = ""
    """Points count only once the folder has this file."""
    name = "a kill"
    interrupts = True

    def give(self, words: Sequence[object], survey: Path) -> Blow:
        def doomed() -> Ending:
            _at_point(self.point, survey, lambda: os.kill(os.getpid(), signal.SIGKILL), self.after)
            return give(words)

        ending = in_fork(doomed)
        return Blow(ending) if ending else Blow(KILLED, f"at point {self.point}")


@dataclass
class FullDisk(Fault):
    """The folder lies on a tmpfs that shrinks to its contents. Where none may be mounted, each sync fails."""

    point: int
    spare_kilobytes: int
    name = "a full disk"
    interrupts = True

    def give(self, words: Sequence[object], survey: Path) -> Blow:
        blow = in_fork(lambda: self._on_own_disk(words, survey))
        assert blow
        return blow

    def _on_own_disk(self, words: Sequence[object], survey: Path) -> Blow:
        disk = survey.parent
        copy = shutil.copytree(disk, disk.with_name("copy"))
        is_mounted = _mount_tmpfs(disk)
        struck = []

        def fill() -> None:
            struck.append(f"at point {self.point}" if is_mounted else f"at point {self.point}, simulated")
            if is_mounted:
                _resize(disk, shutil.disk_usage(disk).used + 1024 * self.spare_kilobytes)
            else:
                patch.object(
                    os, "fsync", side_effect=OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
                ).start()

        shutil.copytree(copy, disk, dirs_exist_ok=True)
        shutil.rmtree(copy)
        disarm = _at_point(self.point, survey, fill)
        ending = give(words)
        disarm()
        if is_mounted:
            shutil.copytree(disk, copy)
            _call("umount2", bytes(disk), 2)  # detached, in case a worker still has a file of it
            shutil.rmtree(disk)
            copy.rename(disk)
        return Blow(ending, *struck)


@dataclass
class MissingFile(Fault):
    """It is put back afterwards, unless the command has made another. A sheet is the user's own, and stays."""

    pick: int
    name = "a missing file"
    excuses = True

    def give(self, words: Sequence[object], survey: Path) -> Blow:
        files = sorted(path for path in survey.rglob("*") if path.is_file() and path.suffix != ".csv")
        if not files:
            return Blow(give(words))
        file = files[self.pick % len(files)]
        aside = file.rename(survey.with_name("aside"))
        ending = give(words)
        if not file.exists():
            file.parent.mkdir(exist_ok=True)
            aside.rename(file)
            # No command needs a list of found hosts or a report. One that comes back is a backup, which the
            # manual does not promise to reach, and a second `forget` must clean it.
            if words[0] == "forget" and ending.status == 0:
                ending = give(words)
        aside.unlink(missing_ok=True)
        return Blow(ending, str(file.relative_to(survey)))


class HeldFolder(Fault):
    name = "the folder's lock"
    excuses = True

    def give(self, words: Sequence[object], survey: Path) -> Blow:
        if not survey.exists():
            return Blow(give(words))
        with contextlib.ExitStack() as stack:
            lock = os.open(survey, os.O_RDONLY)
            stack.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return Blow(give(words), "held")


class HeldCursor(Fault):
    """It strikes if the command opens the page store."""

    name = "a cursor on the pages"

    def give(self, words: Sequence[object], survey: Path) -> Blow:
        store, connect = survey / "pages.sqlite", sqlite3.connect
        if not store.exists():
            return Blow(give(words))
        reader = connect(store, check_same_thread=False)
        cursor = reader.execute("SELECT * FROM sqlite_schema")
        timers, opened = [threading.Timer(_LONGEST_HELD, cursor.close)], []

        def heard(statement: str) -> None:
            if statement.upper().startswith(_NEEDS_NO_READERS) and len(timers) == 1:
                timers.append(threading.Timer(_HELD, cursor.close))
                timers[-1].start()

        def hasty(path: Any, timeout: float = 5, **options: Any) -> sqlite3.Connection:
            db: sqlite3.Connection = connect(path, timeout / _HASTE, **options)
            if str(store) in str(path):
                opened.append(path)
                db.set_trace_callback(heard)
            return db

        timers[0].start()
        with contextlib.closing(reader), contextlib.closing(cursor), patch.object(sqlite3, "connect", hasty):
            ending = give(words)
            for timer in timers:
                timer.cancel()
                timer.join()
        return Blow(ending, "held" if opened else "")


def _at_point(point: int, survey: Path, strike: Callable[[], None], after: str = "") -> Callable[[], None]:
    """For a fork, since its hooks stay. It gives a function that calls the strike off."""
    left, command, connect, fsync = point, os.getpid(), sqlite3.connect, os.fsync

    def passed() -> None:
        nonlocal left
        if after and not (survey / after).exists():
            return
        left -= 1
        if left == 0 and os.getpid() == command:
            strike()

    def audited(event: str, arguments: tuple[Any, ...]) -> None:
        is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (is_write or event in _CHANGES) and str(arguments[0]).startswith(str(survey)):
            passed()

    def synced(descriptor: Any) -> None:
        passed()
        fsync(descriptor)

    def traced(*arguments: Any, **options: Any) -> sqlite3.Connection:
        db: sqlite3.Connection = connect(*arguments, **options)
        db.set_trace_callback(lambda statement: passed() if statement == "COMMIT" else None)
        return db

    def disarm() -> None:
        nonlocal left
        left = 0

    sys.addaudithook(audited)
    patch.object(os, "fsync", synced).start()
    patch.object(sqlite3, "connect", traced).start()
    commits.COMMIT_EVERY = 0  # so that a short life leaves work behind
    return disarm


def _mount_tmpfs(folder: Path) -> bool:
    """In a namespace of this process alone."""
    user, group = os.getuid(), os.getgid()
    try:
        _call("unshare", _CLONE_NEWUSER | _CLONE_NEWNS)
        for name, text in (("setgroups", "deny"), ("uid_map", f"0 {user} 1"), ("gid_map", f"0 {group} 1")):
            Path("/proc/self", name).write_text(text)
        _call("mount", b"tmpfs", bytes(folder), b"tmpfs", 0, b"size=1g")
    except (OSError, AttributeError):
        return False
    return True


def _resize(folder: Path, size: int) -> None:
    _call("mount", b"tmpfs", bytes(folder), b"tmpfs", _MS_REMOUNT, b"size=%d" % max(size, 1))  # 0 is no limit


def _call(function: str, *arguments: object) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(ctypes.get_errno(), f"{function} failed")
