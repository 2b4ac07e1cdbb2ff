"""The failures that a user is told about in one line, naming the cause and the mend."""


class WebcensusError(Exception):
    """Base of every expected failure."""


class InputError(WebcensusError, ValueError):
    """Bad usage or input. The command exits with 2."""


class RunError(WebcensusError):
    """A run that could not finish. The command exits with 1, and the same command resumes it."""
