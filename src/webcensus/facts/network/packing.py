"""The databases in a download: publishers ship them compressed, and in archives beside a licence."""

from pathlib import Path, PurePosixPath

from webcensus.facts.network.places import DatabaseFault
from webcensus.unpacking import copy, unpack

MAX_UNPACKED = 4 << 30


def database_files(path: Path, scratch: Path, limit: int) -> list[Path]:
    """The plain files that `path` is or holds. Those that had to be unpacked are written into `scratch`."""
    paths = []
    with path.open("rb") as packed, unpack(packed, _databases, tars=True, limit=limit) as files:
        for file in files:
            if not file.layers:
                return [path]
            paths.append(scratch / (PurePosixPath(file.name).name or "plain"))
            with paths[-1].open("xb") as target:
                limit -= copy(file.stream, target, limit)
    return sorted(paths)


def _databases(names: list[str]) -> list[str]:
    if chosen := [name for name in names if name.lower().endswith((".mmdb", ".csv", ".tsv", ".pfx2as"))]:
        return chosen
    raise DatabaseFault("holds no .mmdb, .csv, .tsv or .pfx2as file: unpack it, or save it as CSV")
