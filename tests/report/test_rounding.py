"""How figures and headings are written."""

import pytest

from webcensus.present import figures
from webcensus.present.headings import heading, label


@pytest.mark.parametrize(
    ("low", "high", "text"),
    [
        (0.4, 9.2, "+0.4 to +10"),
        (-9.2, -0.4, "-10 to -0.4"),
        (0.049, 0.2, "+0.04 to +1"),
        (0.000001, 3, "+0.000001 to +3"),
        (1.9, 1234.1, "+1 to +1,235"),
        (-0.4, 0.4, "-1 to +1"),
        (0, 9.2, "0 to +10"),
        (-9.2, 0, "-10 to 0"),
        (1e-9, 3 + 1e-9, "0 to +3"),
    ],
)
def test_an_interval_is_rounded_outward_but_never_to_0(low, high, text):
    found = figures.change_bounds({"low": low, "high": high})
    assert (str(found), found.short) == (text, text)


def test_counts_and_shares_follow_the_same_rule():
    count = figures.bounds({"low": 18882.72, "high": 35049.37})
    assert (str(count), count.short) == ("18,882 to 35,050", "18,882–35,050")
    assert str(figures.bounds({"low": 0, "high": 0})) == "0 to 0"
    share = figures.share_bounds({"low": 0.26088, "high": 0.26212})
    assert (str(share), share.short) == ("26.0% to 26.3%", "26.0–26.3%")
    assert figures.share_bounds({"low": 0.29, "high": 0.56}, 0).short == "29–56%"
    assert figures.share_bounds({"low": 0.0047, "high": 0.311}, 0).short == "0.4–32%"
    assert figures.share_bounds({"low": 1 / 3, "high": 1 / 3}, 0).short == "33%"


def test_a_small_share_or_significant_change_is_not_written_as_nothing():
    assert [figures.percent(it) for it in (0, 0.0004, 0.0006, 1)] == ["0.0%", "<0.1%", "0.1%", "100.0%"]
    assert figures.percent(0.004, 0) == "<1%"
    assert [figures.signed(-0.003, 2, significant=flag) for flag in (False, True)] == ["0.00", "-0.003"]


def test_a_heading_is_the_given_one_or_the_usual_one_or_the_columns_name():
    given = {"ipv6": "IPv6", "country": "Land"}
    found = [heading(it, given) for it in ("ipv6", "country", "os", "own")]
    assert found == ["IPv6", "Land", "Operating system", "own"]
    assert [figures.in_sentence(it) for it in found] == ["IPv6", "land", "operating system", "own"]


def test_a_value_has_the_label_that_its_fact_declares():
    values = (("https", "none"), ("dnssec", "true"), ("dmarc", "none"), ("own", "true"))
    assert [label(*value) for value in values] == ["Not offered", "Yes", "none", "true"]
