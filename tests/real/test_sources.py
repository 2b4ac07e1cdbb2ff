"""A release beside the checkout in a benchmark. HEAD stands for it, since a clone may have no other commit."""

import shutil
import subprocess
from importlib.util import cache_from_source
from pathlib import Path

import pytest

from benchmarks.cpu import Cost
from benchmarks.sources import CHECKOUT, PYTHON, Source, SourceError, comparison, prepared_sources

needs_git = pytest.mark.skipif(
    not (shutil.which("git") and (CHECKOUT.root / ".git").exists()), reason="this is no git clone"
)

# Workers are started in the same way: by the same interpreter, with their parent's environment.
FROM_A_CHILD = """
import subprocess, sys
subprocess.run([sys.executable, "-P", "-c", "import webcensus.www; print(webcensus.www.__file__)"])
"""


@needs_git
def test_each_source_runs_its_own_compiled_code_in_its_children():
    with prepared_sources("HEAD") as (checkout, release):
        assert release.root != checkout.root
        for source in (checkout, release):
            module = source.root / "src" / "webcensus" / "www.py"
            assert Path(cache_from_source(module)).exists()
            command = [*PYTHON, "-c", FROM_A_CHILD]
            assert subprocess.check_output(command, env=source.environment(), text=True) == f"{module}\n"
    assert not release.root.exists()


@needs_git
@pytest.mark.parametrize("ref", ["no-such-release", "", "--list"])
def test_an_unknown_release_is_refused(ref):
    with pytest.raises(SourceError, match="Name a commit or tag"), prepared_sources(ref):
        pass


def test_the_installed_package_does_not_stand_in_for_a_release_without_one(tmp_path):
    with pytest.raises(SourceError, match="release 0 has no src/webcensus"):
        Source("release 0", tmp_path).prepare()


def test_the_ratio_is_the_checkouts_cost_over_the_releases():
    costs = {
        "webcensus": [Cost(9, 1, 300), Cost(8, 1, 300), Cost(12, 1, 900)],
        "release 1": [Cost(10, 1, 400), Cost(10, 1, 400), Cost(10, 1, 400)],
    }
    expected = "checkout over release 1: CPU 0.90 (0.80 to 1.20 by round), wall time 1.00, peak memory 0.75"
    assert comparison(costs, "webcensus", "release 1") == expected
