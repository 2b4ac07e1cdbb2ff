import pytest

from webcensus.estimate.intervals import Band, bounded, gamma, unseen_count, unseen_distinct


def test_gamma_has_its_published_values():
    assert gamma(14_000, 1050**2, 120) == pytest.approx((12017.50, 16265.31), abs=0.005)
    assert gamma(0, 0, 120) == pytest.approx((0, 440.16), abs=0.005)


def test_a_census_has_no_interval():
    assert gamma(812, 0, 0) == (812, 812)


def test_the_floor_is_taken_band_by_band():
    light = Band(seen=5_000, unseen=9_000, variance=40_000, shared=50, shared_variance=400, reach=2)
    heavy = Band(seen=10, unseen=4_000, variance=4_000_000, reach=1_000)
    together = unseen_distinct([light, heavy])
    assert together.low == pytest.approx(unseen_distinct([light]).low + unseen_distinct([heavy]).low)
    assert 8_000 < together.low < 9_000


def test_an_address_sampled_almost_in_full_keeps_its_estimate_within_its_bounds():
    unseen = unseen_count([Band(seen=1, unseen=0.01, variance=0.0101, reach=0.01)])
    figure = bounded(1, unseen, inconclusive=0, limit=101, scale=1)
    assert figure == {"seen": 1, "estimate": 1.01, "low": 1, "high": 1.01}
