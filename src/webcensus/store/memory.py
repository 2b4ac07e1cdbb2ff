"""The memory budget of the process that works on the tables."""

import contextlib
import re
from collections.abc import Iterator
from contextvars import ContextVar

from webcensus.errors import InputError

DEFAULT_BUDGET, LEAST_BUDGET = 10**9, 600 * 10**6
# The interpreter and the libraries, and the share of the rest that DuckDB counts as its own.
_FIXED, _COUNTED_SHARE = 250 * 10**6, 0.6
_THREAD_BYTES = 200 * 10**6
_ROW_BYTES = 3000  # of a name, in the widest query

# To be set before the libraries are loaded. Our arrays are small, so BLAS threads would only cost start-up time,
# and Arrow's own allocator reserves a gigabyte of address space, which `ulimit -v` counts.
FRUGAL_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}

_budget = ContextVar("budget", default=DEFAULT_BUDGET)


@contextlib.contextmanager
def budget(size: str | int | None) -> Iterator[None]:
    """Databases opened inside keep to `size`: bytes, or a text such as 4GB."""
    token = _budget.set(_budget.get() if size is None else parse_size(size))
    try:
        yield
    finally:
        _budget.reset(token)


def parse_size(size: str | int) -> int:
    found = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?(?:([kmgt])(i?))?b?", str(size).strip().lower())
    if not found:
        raise InputError(f"--memory takes a size such as 4GB or 800MB, not {size!r}")
    unit: int = (1024 if found[3] else 1000) ** " kmgt".index(found[2] or " ")
    if (count := int(float(found[1]) * unit)) < LEAST_BUDGET:
        raise InputError(f"--memory must be {LEAST_BUDGET // 10**6}MB or more, not {size}")
    return count


def database_bytes() -> int:
    return int((_budget.get() - _FIXED) * _COUNTED_SHARE)


def most_threads() -> int:
    return max(1, database_bytes() // _THREAD_BYTES)


def slice_rows() -> int:
    return database_bytes() // _ROW_BYTES
