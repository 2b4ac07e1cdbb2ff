import pytest

from webcensus.estimators.intervals import floor_of_distinct, gamma, upper_margin


def test_gamma_has_its_published_values():
    assert gamma(14_000, 1050**2, 120) == pytest.approx((12017.50, 16265.31), abs=0.005)
    assert gamma(0, 0, 120) == pytest.approx((0, 440.16), abs=0.005)


def test_a_census_has_no_interval():
    assert gamma(812, 0, 0) == (812, 812)


def test_a_thinner_sample_has_a_lower_floor():
    assert 8_000 < floor_of_distinct(9_000, 40_000, 6, 2) < 9_000
    assert floor_of_distinct(9_000, 40_000, 6, 1_000) < 10


def test_an_upper_end_never_lies_below_its_total():
    assert upper_margin(0.01, 0.0101, 0.01) > 0
    assert upper_margin(0, 100, 1) > 19
