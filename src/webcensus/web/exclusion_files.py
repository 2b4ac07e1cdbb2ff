"""The --exclude files of a running explorer, which people edit while it serves."""

import threading
import time
from collections.abc import Hashable, Sequence
from pathlib import Path

from webcensus.names.exclusions import read_exclusions
from webcensus.net.options import NetworkOptions
from webcensus.progress import log
from webcensus.store.opt_outs import OptOuts

SAVING_SECONDS = 2.0  # for this long after a change, a file may be only half written


class ExclusionFiles:
    """A new line counts at once. A deleted one stops counting only when all files have been read whole."""

    def __init__(self, paths: Sequence[str], network: NetworkOptions) -> None:
        """`network` has what the files held at the start."""
        self._paths = paths
        self._opt_outs = OptOuts(frozenset(network.excluded_names), frozenset(network.excluded_ranges))
        self._state: Hashable = None
        self._reading = threading.Lock()

    def opt_outs(self) -> OptOuts:
        with self._reading:
            files = {path: _state(Path(path)) for path in self._paths}
            is_whole = all(file and abs(time.time() - file[0]) > SAVING_SECONDS for file in files.values())
            if (state := (is_whole, *files.values())) != self._state:
                self._state = state
                self._read(files, is_whole=is_whole)
            return self._opt_outs

    def _read(self, files: dict[str, tuple[float, ...] | None], *, is_whole: bool) -> None:
        found = read_exclusions(filter(files.get, files))
        faults = [f"--exclude {path} is no file that can be read again" for path in files if not files[path]]
        for fault in (*faults, *found.faults):
            log.warning(f"{fault}; all earlier exclusions stay")
        earlier = OptOuts() if is_whole and not found.faults else self._opt_outs
        self._opt_outs = OptOuts(earlier.names | found.names, earlier.ranges | found.ranges)


def _state(path: Path) -> tuple[float, ...] | None:
    """The time of the last change comes first. None for a file that is gone, and for a pipe."""
    try:
        status = path.stat()
        return (status.st_ctime, status.st_ino, status.st_size) if path.is_file() else None
    except OSError:
        return None
