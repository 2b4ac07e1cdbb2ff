"""What two machines must have alike, for a shard to give the same results on both."""

import platform
from collections.abc import Mapping
from importlib.metadata import version

import pycurl

from webcensus.facts.core.registry import versions

PYTHON = "Python"
# Beside those of `versions`: they fetch, read or judge something in a worker, or carry a user's facts there.
_LIBRARIES = (
    "ada-url",
    "cloudpickle",
    "cryptography",
    "fastwarc",
    "hyperscan",
    "idna",
    "protego",
    "pycares",
    "pycurl",
    "warcio",
)


def installation() -> dict[str, str]:
    _, libcurl, _, _, _, tls, *_ = pycurl.version_info()
    return {
        PYTHON: python_version(platform.python_version()),
        **versions(),
        **{name: version(name) for name in _LIBRARIES},
        "libcurl": f"{libcurl} with {tls}",
    }


def python_version(full: str) -> str:
    """Its first two numbers, within which bytecode and the tables of Unicode stay the same."""
    return ".".join(full.split(".")[:2])


def mismatch(wanted: Mapping[str, str], found: Mapping[str, str]) -> str | None:
    """What to say of a worker that has `found`, to the user of the machine that has `wanted`."""
    for name, ours in wanted.items():
        if (theirs := found.get(name)) != ours:
            return f"has {name.replace('_', ' ')} {theirs}, and this machine has {ours}: install the same on both"
    return None
