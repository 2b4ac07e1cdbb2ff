"""Saving time: a command without a process of its own, and a folder that is made once for many."""

import fcntl
import io
import shutil
import subprocess
from collections.abc import Callable
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

from webcensus.cli.main import run_command


def cli(*arguments: object, cwd: str | Path = ".") -> subprocess.CompletedProcess[str]:
    """Run a command in this process, which saves a second or more of imports."""
    words, out, errors, status = list(map(str, arguments)), io.StringIO(), io.StringIO(), 0
    with chdir(cwd), redirect_stdout(out), redirect_stderr(errors):
        try:
            run_command(words)
        except SystemExit as ending:
            status = int(ending.code or 0)
    return subprocess.CompletedProcess(words, status, out.getvalue(), errors.getvalue())


def filled_once(folder: Path, fill: Callable[[Path], object]) -> Path:
    """A folder that several processes read. The first that needs it calls `fill` with it."""
    with folder.with_suffix(".lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.with_suffix(".done").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            folder.with_suffix(".done").touch()
    return folder
