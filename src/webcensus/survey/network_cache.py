"""The address table in the user's cache, which a survey uses when it is given none."""

import os
import tempfile
from pathlib import Path

from webcensus.errors import RunError
from webcensus.facts.network.ipdb import check
from webcensus.facts.network.places import DatabaseFault
from webcensus.net.download import download

MAX_DOWNLOAD = 256 << 20
_MAX_UNPACKED = 1 << 30


def cached_table() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME", ""))
    # The XDG specification has a relative path ignored.
    return (home if home.is_absolute() else Path.home() / ".cache") / "webcensus" / "ip2asn-combined.tsv.gz"


def update(url: str, seconds: float, max_bytes: int = MAX_DOWNLOAD) -> Path:
    """Replace the table with the one at `url`, once that has been read through without a fault."""
    table = cached_table()
    try:
        table.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".update-", dir=table.parent) as scratch:
            draft = Path(scratch) / table.name
            with draft.open("wb") as file:
                download(url, file, max_bytes=max_bytes, seconds=seconds)
                file.flush()
                os.fsync(file.fileno())
            check(draft, _MAX_UNPACKED)
            draft.replace(table)
    except DatabaseFault as fault:
        raise RunError(f"the cache is unchanged, because {url} {fault}") from None
    except OSError as error:
        raise RunError(
            f"cannot write in {table.parent} ({error.strerror}): set XDG_CACHE_HOME to another folder"
        ) from None
    return table
