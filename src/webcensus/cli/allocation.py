"""How the command's libraries take memory. Set before they are imported; the Python API leaves this to its caller."""

import os
import resource

_M_ARENA_MAX = -8


def be_frugal() -> None:
    # Our arrays are small, and a pool of BLAS threads in each process would only cost start-up time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Arrow's own allocator reserves a gigabyte of address space, and glibc 64 MB a thread: `ulimit -v` counts both.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
        import ctypes

        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            mallopt(_M_ARENA_MAX, 1)
