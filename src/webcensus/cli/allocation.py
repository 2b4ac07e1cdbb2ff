"""How the command's libraries take memory. Set before they are imported; the Python API leaves this to its caller."""

import os
import resource

from webcensus.store.memory import FRUGAL_ENVIRONMENT

_M_ARENA_MAX = -8


def be_frugal() -> None:
    os.environ.update(FRUGAL_ENVIRONMENT | dict(os.environ))
    # glibc reserves 64 MB of address space for each thread.
    if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
        import ctypes

        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            mallopt(_M_ARENA_MAX, 1)
