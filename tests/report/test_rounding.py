"""How figures and headings are written."""

import pytest

from webcensus.facts.language import CODES
from webcensus.present import blocks, figures
from webcensus.present.headings import heading, label, labels


@pytest.mark.parametrize(
    ("low", "high", "text"),
    [
        (0.4, 9.2, "+1 to +10"),
        (-9.2, -0.4, "-10 to -1"),
        (0.049, 0.2, "0 to +1"),
        (0.000001, 3, "+1 to +3"),
        (1.9, 1234.1, "+1 to +1,235"),
        (-0.4, 0.4, "-1 to +1"),
        (0, 9.2, "0 to +10"),
        (-9.2, 0, "-10 to 0"),
        (1e-9, 3 + 1e-9, "0 to +3"),
    ],
)
def test_a_change_is_in_whole_sites(low, high, text):
    found = figures.change_bounds({"change": (low + high) / 2, "low": low, "high": high})
    assert (str(found), found.short) == (text, text)


def test_a_change_of_under_half_a_site_is_none():
    cell = blocks.change({"change": 0.3, "low": 0.2, "high": 0.4, "news": True})
    assert (cell.text, cell.aside, cell.tone) == ("0", "0 to +1", blocks.Tone.STEADY)


@pytest.mark.parametrize(
    ("counts", "texts"),
    [
        ((2, 151, 1116), "0.2% 11.9% 87.9%"),
        ((1, 1, 1), "34% 33% 33%"),
        ((840, 500, 192, 90, 49, 20), "50% 30% 11% 5% 3% 1%"),
        ((6666, 3326, 8), "67% 33% <1%"),
    ],
)
def test_the_shares_of_a_whole_add_up_as_they_are_written(counts, texts):
    assert figures.percents_of_whole([count / sum(counts) for count in counts]) == texts.split()


def test_hosters_countries_and_languages_have_names():
    names = {
        "AS13335 CLOUDFLARENET - Cloudflare, Inc.": "Cloudflare, Inc.",
        "AS7497 CSTNET-AS-AP Computer Network Information Center": "Computer Network Information Center",
        "AS16276 OVH SAS": "OVH SAS",
        "AS16509 AMAZON-02 - Amazon.com, Inc.": "Amazon.com, Inc. (network 16509)",
        "AS14618 AMAZON-AES - Amazon.com, Inc.": "Amazon.com, Inc. (network 14618)",
        "AS64501": "Unnamed hoster (network 64501)",
        "192.0.2.0/24": "192.0.2.0/24",
    }
    assert labels("network", names) == names
    assert (label("mail_provider_country", "DE"), label("language", "de")) == ("Germany", "German")
    assert [code for code in CODES if label("language", code) == code] == []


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
    assert [label(*value) for value in values] == ["Not offered", "With DNSSEC", "none", "true"]
