"""A machine that has run out of something, within the test's own process."""

import contextlib
import resource
from unittest.mock import patch


@contextlib.contextmanager
def limited(kind, most):
    before = resource.getrlimit(kind)
    with patch("sys.dont_write_bytecode", True):  # an import would leave half a .pyc, and fail ever after
        resource.setrlimit(kind, (most, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(kind, before)
