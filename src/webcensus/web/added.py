"""The names that visitors put on the list: a host list of one name a line."""

import fcntl
import os
from pathlib import Path


def add_name(path: Path, host: str) -> None:
    """Append a clean name, unless it is there. People may edit the file, and explorers share it."""
    with path.open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        listed, line = file.read(), host.encode()
        if line not in listed.splitlines():
            file.write(b"\n" * (listed[-1:] not in b"\n") + line + b"\n")
            file.flush()
            os.fsync(file.fileno())
