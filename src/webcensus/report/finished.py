"""Which folders can be reported on or compared."""

from webcensus.errors import InputError
from webcensus.store.folder import Folder
from webcensus.store.manifest import Stage


def finished(folder: Folder) -> Folder:
    """The folder, if it holds the figures of a run or an import."""
    manifest = folder.manifest
    if manifest.command not in ("run", "import"):
        raise InputError(f"{folder.path} was made by `{manifest.command}`: this takes runs and imports")
    if not manifest.is_done(Stage.DERIVE):
        raise InputError(f"{folder.path} is not finished: run its command again, or wait for it")
    return folder
