import json

import pytest

from tests.report.deep_surveys import deep_summary, deep_survey, silent, site
from tests.report.test_figures import printed
from webcensus.estimate.intervals import gamma
from webcensus.estimate.sample import u
from webcensus.present.sections.deep import deep_web


def exactly(count):
    return pytest.approx(dict.fromkeys(["seen", "estimate", "low", "high"], count))


def text(deep):
    return " ".join(printed([deep_web(deep)], 300).split())


@pytest.mark.parametrize("design", ["families", "host-ip"])
def test_a_census_is_exact_and_counts_copies_once(tmp_path, design):
    sites = [
        site("books.gov", 2, search_forms=3, records=900, largest_database=600),
        site("www.books.gov", 2, distinct_site=False, ip="address of books.gov"),
        *(site(f"copy{n}.com", 1, copies=3, records=100, largest_database=100) for n in range(3)),
        site("plain.gov"),
        site("dead.com", distinct_site=False),
    ]
    deep_survey(tmp_path, sites, found=[site("unlisted.com", 5)], design=design, sizes=True)
    deep = json.loads(json.dumps(deep_summary(tmp_path), allow_nan=False))
    assert [deep["sites"], deep["databases"], deep["forms"]] == [exactly(2), exactly(3), exactly(4)]
    assert deep["sizes"] == pytest.approx(
        {"records": 1000, "largest_share": 0.6, "pages": 30, "records_per_page": 1000 / 30}
    )
    assert deep["share"] == pytest.approx(dict.fromkeys(["estimate", "low", "high"], 2 / 3))
    assert (deep["audited"], deep["response_rate"], deep["warnings"]) == (False, 1, [])
    if design == "host-ip":
        assert deep["found"] == {"hosts": 1, "sites": 1, "deep_sites": 1, "databases": 5}
    assert deep_summary(tmp_path, "gov")["databases"] == exactly(2)
    assert deep_summary(tmp_path, "ov")["databases"] == exactly(0)
    assert "Estimate Seen Deep-web sites 2 2 Databases" in text(deep)
    assert "the classifier's, unaudited" in text(deep)


def test_a_sample_with_silent_families_follows_the_formulas(tmp_path):
    sites = [silent(f"s{n}.com") if n % 5 == 0 else site(f"s{n}.com", int(n % 3 == 0)) for n in range(1000)]
    deep = deep_summary(deep_survey(tmp_path, sites, budget=200))
    drawn = [n for n in range(1000) if u("demo", "deep", f"s{n}") < 0.2]
    rho = sum(n % 5 > 0 for n in drawn) / len(drawn)
    hits, p = sum(n % 5 > 0 and n % 3 == 0 for n in drawn), 0.2 * rho
    total, variance = hits / p, hits * (1 - p) / p**2
    low, high = gamma(total, variance, max(variance / total, 1000 / len(drawn)))
    assert deep["sites"] == pytest.approx({"seen": hits, "estimate": total, "low": low, "high": high})
    assert deep["response_rate"] == pytest.approx(rho)
    assert deep["sites_if_silent_twice_as_deep"] == pytest.approx(hits / 0.2 * (2 / rho - 1))
    assert deep["share"]["low"] < 1 / 3 < deep["share"]["high"]
    assert "twice as often deep" in text(deep)


def test_few_hits_show_the_interval_alone(tmp_path):
    deep = deep_summary(deep_survey(tmp_path, [site(f"s{n}.com") for n in range(1000)], budget=100))
    assert deep["sites"]["high"] == pytest.approx(gamma(0, 0, 1000 / deep["units"])[1])
    assert "Deep-web sites 0 to " in text(deep)
    assert "the interval stands alone" in text(deep)


def test_a_small_stratum_is_warned_of_unless_it_was_drawn_whole(tmp_path):
    sites = [site(f"s{n}.com", n % 2, ip=f"shared{n // 10}" if n < 400 else "big") for n in range(450)]
    [warning] = deep_summary(deep_survey(tmp_path, sites, design="host-ip", budget=110))["warnings"]
    assert "Only 10 of the addresses with 8 to 40 names" in warning


@pytest.mark.parametrize("design", ["families", "host-ip"])
def test_silence_is_not_taken_for_absence(tmp_path, design):
    deep = deep_summary(deep_survey(tmp_path / "a", [silent(f"s{n}.com") for n in range(50)], design=design))
    assert deep["sites"] == {"seen": 0, "estimate": 0, "low": 0, "high": 50}
    assert "No drawn family gave a verdict" in text(deep)
    empty = deep_summary(deep_survey(tmp_path / "b", [], design=design, sizes=True))
    assert empty["sites"] == exactly(0)
    assert "Families drawn: 0 of 0" in text(empty)
