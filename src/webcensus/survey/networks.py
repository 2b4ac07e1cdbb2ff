"""The table `networks`."""

from collections.abc import Sequence

from webcensus.store.folder import Folder
from webcensus.store.manifest import Input
from webcensus.survey.progress import Progress


def databases(paths: Sequence[str]) -> list[Input]:
    """Called before any network work."""
    return []


def locate(folder: Folder, databases: Sequence[Input], progress: Progress) -> None:
    """Called after the visits, also on a finished survey."""
