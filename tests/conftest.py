import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

from harness import forking
from webcensus.observe.engine.workers import Workers

gc.set_threshold(50_000, 5, 5)  # as the command does
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")

_LONGEST_FIRST = (
    "wild",
    "render",
    "docs",
    "crashes",
    "cluster",
    "lab",
    "analysis",
    "real",
    "deep",
    "cli",
    "survey",
    "web",
    "properties",
    "report",
    "facts",
    "release",
    "estimate",
)
_NO_DATA = "the real test data is absent: set WEBCENSUS_DATA to its folder"
DATA = Path(os.environ.get("WEBCENSUS_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def data():
    """The folder of real test data, which is read in place and is no part of the project."""
    if not DATA.is_dir():
        pytest.skip(_NO_DATA)
    return DATA


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Collecting loads scikit-learn, whose threads would spin on cores that other tests need."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "1")
        collected = yield
    gc.freeze()  # no collection need search the libraries again
    return collected


def pytest_collection_modifyitems(items):
    """The folders with long tests go first, so that no core is left idle at the end."""
    places = {name: place for place, name in enumerate(_LONGEST_FIRST)}
    items.sort(key=lambda item: places.get(item.path.parent.name, len(places)))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("WEBCENSUS_NO_SKIPS") and _NO_DATA not in str(report.longrepr):
        report.outcome = "failed"
        report.longrepr = f"a skip is a failure here: {report.longrepr}"
    return report


@pytest.fixture(scope="module", autouse=True)
def _warm_workers(request):
    with pytest.MonkeyPatch.context() as patch:
        if not request.node.get_closest_marker("real_workers"):
            patch.setattr(Workers, "_start", forking.start)
        yield


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """No test, and no command that one starts, sees the address table in the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield
