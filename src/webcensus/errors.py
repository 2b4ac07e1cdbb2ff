"""The failures that a user is told about in one line, naming the cause and the mend."""

import errno
import os

# A library gives no number for bad data, and a bad offset in it makes a seek invalid.
_OF_THE_FILE = (None, errno.ENOENT, errno.EISDIR, errno.ENOTDIR, errno.EINVAL)


class WebcensusError(Exception):
    """Base of every expected failure."""


class InputError(WebcensusError, ValueError):
    """Bad usage or input. The command exits with 2."""


class RunError(WebcensusError):
    """A run that could not finish. The command exits with 1, and the same command resumes it."""


class HeldBackError(RunError):
    """A month that `monthly` did not publish. The command exits with 3, and gives each reason a line."""


def reason_of(error: OSError) -> str:
    """The system's own words, without what a library has wrapped them in."""
    return os.strerror(error.errno) if error.errno else str(error)


def require_damage(path: object, error: BaseException) -> None:
    """Call it before a file that could not be read is called damaged. It raises RunError for any other cause.

    A sound file is unreadable too without the permission, the memory or a free descriptor.
    """
    if isinstance(error, MemoryError):
        raise error
    if isinstance(error, OSError) and error.errno not in _OF_THE_FILE:
        raise RunError(f"cannot read {path} ({reason_of(error)}): mend that, and try again") from None
