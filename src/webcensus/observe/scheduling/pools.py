"""Where a command's shards run: on this machine's cores, or on a cluster."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from webcensus.errors import InputError
from webcensus.observe.scheduling.workers import Pool, Workers


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def open_pool(keywords: Mapping[str, Any], out: Path) -> Pool:
    count: int | None = keywords.get("workers")
    if count is not None and count < 1:
        raise InputError(f"--workers must be 1 or more, not {count}")
    if "scheduler" not in keywords:
        return Workers(count or cores())
    if keywords.get("source_address"):
        raise InputError("--source-address is one machine's: on a cluster, set each machine's route instead")
    try:
        from webcensus.observe.scheduling.cluster.parent import Cluster
    except ImportError:
        raise InputError("--scheduler needs Dask: install webcensus with the extra [cluster]") from None
    return Cluster(keywords["scheduler"], count, out)
