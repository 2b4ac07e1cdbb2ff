"""A small run of `benchmarks.changes`: how often the interval of a change holds the true change."""

from statistics import fmean

import pytest

from harness.changes import SCENARIOS, TABLES, coverage
from webcensus.estimate.compare.sides import WHOLE
from webcensus.estimate.measures import Measure

TARGET = 92
# A run has about 40 registrars' rows, which err nearly independently. This is two standard errors for three runs.
NOISE = 5


def assert_holds(scenario, runs, tables):
    found = coverage(5000, runs, SCENARIOS[scenario], tuple(tables))
    by_registrar = [held for (table, _), held in found.items() if table.name == "registrar"]
    assert min(held.mean for held in by_registrar) >= TARGET - NOISE
    assert fmean(held.mean for held in found.values()) >= TARGET - NOISE
    return found


def test_counts_shares_and_sums_hold_with_a_faulty_classifier_and_an_audit():
    of_sites = (table for table in TABLES if table.measure is Measure.SITES and table.name != "vendor")
    found = assert_holds("faulty-audited", 3, of_sites)
    counts = (held for (table, _), held in found.items() if table.name == "registrar" and not table.is_summed)
    assert max(held.width for held in counts) < 5


@pytest.mark.long
@pytest.mark.parametrize("scenario", ["plain", "faulty", "two-seeds", "sample", "where"])
def test_domains_hold_by_registrar_and_by_use(scenario):
    wanted = (WHOLE, "registrar", "use")
    assert_holds(
        scenario, 3, (table for table in TABLES if table.measure is Measure.DOMAINS and table.name in wanted)
    )
