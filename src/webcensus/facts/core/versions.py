"""The versions of all that decides a survey's results, so that an upgrade is never taken for a trend."""

import hashlib
from importlib.metadata import version
from pathlib import Path

from webcensus.names.clean import suffix_list_version
from webcensus.version import __version__

# Raised when the line between a verdict and could not tell moves. A survey that does not record it has 1.
COUNTING = "2"


def versions() -> dict[str, str]:
    rules = hashlib.sha256()
    for file in sorted(Path(__file__).parents[2].glob("[fp]*/*/*.tsv")):
        rules.update(file.read_bytes())
    return {
        "webcensus": __version__,
        "counting": COUNTING,
        "rules": rules.hexdigest()[:16],
        "suffix_list": suffix_list_version(),
        "html_parser": f"turbohtml {version('turbohtml')}",
    }
