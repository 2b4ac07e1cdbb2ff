"""Writing a file whole or not at all. A full disk, a kill or a power cut leaves an older one as it was."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from webcensus.errors import InputError, reason_of


@contextlib.contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """Give a draft to write, then make it `path`."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        yield draft
        sync(draft)
        draft.replace(path)
        sync(path.parent)
    finally:
        with contextlib.suppress(OSError):  # which would hide the cause
            draft.unlink()


@contextlib.contextmanager
def users_file(path: Path, *, makes_folder: bool = False) -> Iterator[Path]:
    """As `drafting`, for a place that a user chose. A link stays a link, and a private file stays private."""
    try:
        if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
            yield path
            return
        if makes_folder:
            path.parent.mkdir(parents=True, exist_ok=True)
        with drafting(path.resolve()) as draft:
            yield draft
            if path.exists():
                shutil.copymode(path, draft)
    except OSError as error:
        raise InputError(
            f"cannot write {path} ({reason_of(error)}): mend that, or give another place"
        ) from None


def write_users_text(path: Path, text: str) -> None:
    with users_file(path, makes_folder=True) as draft:
        draft.write_text(text, encoding="utf-8")


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
