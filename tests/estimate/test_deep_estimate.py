import math

import numpy as np
import pytest

from harness.deep_accuracy import measure
from harness.deep_webs import clustered
from webcensus.estimators.deep.change import paired_error
from webcensus.estimators.deep.units import Sample, Stages, response_chances


def test_a_band_with_few_verdicts_joins_its_neighbour():
    # Verdicts and silent units: 5 and 5 join 20 and 0; 30 and 10, the silent at twice the weight, take in 0 and 10.
    counts = [5, 5, 20, 30, 10, 10]
    band = np.repeat([0, 0, 1, 3, 3, 5], counts)
    responded = np.repeat([True, False, True, True, False, False], counts)
    pi = np.repeat([1, 1, 1, 1, 0.5, 1], counts)
    expected = np.repeat([25 / 30, 0, 25 / 30, 30 / 60, 0, 0], counts)
    assert response_chances(pi, band, responded) == pytest.approx(expected)


def test_non_response_gives_a_census_of_addresses_the_variance_of_independent_units():
    ones, kept, y = np.ones(4), np.array([0.75, 0.75, 0.75, 0]), np.array([1.0, 2, 0, 9])
    stages = Stages(np.zeros(4, int), np.array([0, 0, 1, 1]), ones, ones)
    assert Sample.drawn(ones, 4, stages).thinned(kept).total(y) == pytest.approx((4, 0.25 * 5 / 0.75**2))


def test_a_change_varies_only_by_the_families_that_changed():
    p, old, new = np.full(4, 0.1), np.array([1.0, 1, 0, 0]), np.array([1.0, 1, 1, 0])
    reach = 1.959964 * math.sqrt(0.9 * 100 + 100)
    assert paired_error(old, p, new, p) == pytest.approx(reach)
    assert paired_error(old, np.array([1.0, 1, 0, 1]), new, np.ones(4)) == 0


def test_simulated_surveys_are_unbiased_and_their_intervals_hold():
    ways = measure(clustered(50_000), 150, budget=2500, labels=400)
    for way in ("70% shown", "nothing shown", "harsh, audited", "harsh, a quarter audited"):
        assert abs(ways[way].bias) < 0.06
        assert ways[way].coverage >= 0.9
    assert ways["70% shown"].variance < 0.55 * ways["no hints"].variance
    assert ways["nothing shown"].variance < ways["no hints"].variance
    assert ways["no hints"].rmse ** 2 < ways["host-ip"].rmse ** 2 / 2
    assert ways["host-ip"].families == pytest.approx(2500, rel=0.1)
    assert ways["harsh, unaudited"].bias > 0.4
    assert ways["measured, unaudited"].bias > 0.4
    assert ways["measured, unaudited"].coverage >= 0.92
