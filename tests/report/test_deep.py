import json

import pytest

from tests.report.deep_surveys import deep_summary, deep_survey, save_labels, silent, site
from tests.report.test_figures import printed
from webcensus.audits.sheet import Label
from webcensus.estimators.deep.figures import allowance_for
from webcensus.estimators.deep.units import Counted
from webcensus.estimators.intervals import ENDS, gamma
from webcensus.estimators.sample import u
from webcensus.present.sections.deep import deep_web


def exactly(count):
    return dict.fromkeys(["seen", *ENDS], count) | {"rough": False}


def audited(path, sites):
    labels = {
        row["host"]: Label("yes", row["databases"]) if row["databases"] else Label("no") for row in sites
    }
    save_labels(path, {row["host"]: labels[row["host"]] for row in sites if row["distinct_site"]})
    return path


def text(deep):
    return " ".join(printed([deep_web(deep)], 300).split())


@pytest.mark.parametrize("design", ["families", "host-ip"])
def test_a_census_counts_copies_once_and_is_exact_after_an_audit(tmp_path, design):
    sites = [
        site("books.gov", 2, search_forms=3, records=900, largest_database=600),
        site("www.books.gov", 2, distinct_site=False, ip="address of books.gov"),
        *(site(f"copy{n}.com", 1, copies=3, records=100, largest_database=100) for n in range(3)),
        site("plain.gov"),
        site("dead.com", distinct_site=False),
    ]
    deep_survey(tmp_path, sites, found=[site("unlisted.com", 5)], design=design, sizes=True)
    deep = deep_summary(tmp_path)
    assert [deep[name]["estimate"] for name in Counted] == [2, 3, 4]
    assert (deep["sites"]["low"], deep["sites"]["high"]) == (0, 3)  # there are three sites in all
    assert "The counts are unaudited" in text(deep)
    deep = json.loads(json.dumps(deep_summary(audited(tmp_path, sites)), allow_nan=False))
    assert [deep["sites"], deep["databases"], deep["forms"]] == [exactly(2), exactly(3), exactly(4)]
    assert deep["sizes"] == pytest.approx(
        {"records": 1000, "records_low": 1000, "records_high": None}
        | {"largest_share": 0.6, "pages": 30, "records_per_page": 1000 / 30, "unsized": 0}
    )
    assert deep["share"] == pytest.approx(dict.fromkeys(ENDS, 2 / 3))
    assert (deep["audited"], deep["response_rate"], deep["warnings"]) == (True, 1, [])
    if design == "host-ip":
        assert deep["found"] == {"hosts": 1, "sites": 1, "deep_sites": 1, "databases": 5}
    assert deep_summary(tmp_path, "gov")["databases"] == exactly(2)
    assert deep_summary(tmp_path, "ov")["databases"] == exactly(0)
    assert "Estimate Seen Deep-web sites 2 2 Databases" in text(deep)


@pytest.mark.parametrize(
    ("evidence", "low", "high", "shown"),
    [
        ("reported", 1500, 1500, "hold 1,500 records"),
        ("rough", 1350, None, "hold at least 1,350 records"),
        ("at_least", 1500, None, "hold at least 1,500 records"),
    ],
)
def test_records_have_an_upper_end_only_where_every_total_is_stated(tmp_path, evidence, low, high, shown):
    sites = [
        site("a.gov", 1, records=500, evidence="reported"),
        site("b.gov", 1, records=1000, evidence=evidence),
        site("plain.gov"),
    ]
    deep_survey(tmp_path, sites, sizes=True)
    assert deep_summary(tmp_path)["sizes"]["records_high"] is None  # the classifier may have missed one
    deep = deep_summary(audited(tmp_path, sites))
    assert [deep["sizes"][key] for key in ("records_low", "records", "records_high")] == [low, 1500, high]
    assert shown in text(deep)


def test_a_sample_gives_a_lower_limit_of_the_records(tmp_path):
    sites = [site(f"s{n}.com", 1, records=2 ** (n % 12), evidence="reported") for n in range(600)]
    sizes = deep_summary(deep_survey(tmp_path, sites, budget=150, sizes=True))["sizes"]
    truth = sum(each["records"] for each in sites)
    assert truth / 4 < sizes["records_low"] < min(truth, sizes["records"])
    assert sizes["records_high"] is None


def test_sites_that_only_a_browser_can_read_are_counted_and_the_option_is_named(tmp_path):
    sites = [
        site("shell.gov", unrendered=2),
        site("found.gov", 1, unrendered=1),
        site("plain.gov", unrendered=0),
    ]
    deep_survey(tmp_path, [*sites, site("other.com")])
    deep = deep_summary(tmp_path)
    assert deep["unrendered"] == {"seen": 1, "estimate": 1}
    assert "deep --render" in text(deep)
    assert "--render" not in text(deep_summary(tmp_path, "com"))


def test_a_sample_with_silent_families_follows_the_formulas(tmp_path):
    sites = [silent(f"s{n}.com") if n % 5 == 0 else site(f"s{n}.com", int(n % 3 == 0)) for n in range(1000)]
    deep = deep_summary(deep_survey(tmp_path, sites, budget=200))
    drawn = [n for n in range(1000) if u("demo", "deep", f"s{n}") < 0.2]
    rho = sum(n % 5 > 0 for n in drawn) / len(drawn)
    hits, p = sum(n % 5 > 0 and n % 3 == 0 for n in drawn), 0.2 * rho
    total, variance = hits / p, hits * (1 - p) / p**2
    low, high = gamma(total, variance, max(variance / total, 1000 / len(drawn)))
    allowance, silent_ones = allowance_for(Counted.SITES), len(drawn) * (1 - rho)
    hidden = gamma(silent_ones / 0.2, silent_ones * 0.8 / 0.2**2, 1000 / len(drawn))[1]
    ci_low, ci_high = allowance.fewest(low, 0), allowance.most(high)
    assert deep["sites"] == pytest.approx(
        {"seen": hits, "estimate": total, "ci_low": ci_low, "ci_high": ci_high, "rough": False}
        | {"low": ci_low * rho, "high": ci_high + hidden}
    )
    assert deep["response_rate"] == pytest.approx(rho)
    assert deep["sites_if_silent_twice_as_deep"] == pytest.approx(hits / 0.2 * (2 / rho - 1))
    assert (
        deep["share"]["low"]
        < deep["share"]["ci_low"]
        < 1 / 3
        < deep["share"]["ci_high"]
        < deep["share"]["high"]
    )
    assert "a database on every one of them" in text(deep)


def test_the_lower_end_rests_on_sure_forms_and_falls_with_the_chances_of_a_false_one(tmp_path):
    def figure(name, other_forms=0, **columns):
        sites = [
            site(f"s{n}.com", 1, **columns) if n < 100 else site(f"s{n}.com", forms=other_forms)
            for n in range(500)
        ]
        return deep_summary(deep_survey(tmp_path / name, sites))["sites"]

    sure, doubtful, among_forms = figure("sure"), figure("doubtful", score=0.7), figure("forms", 5)
    assert 0 == doubtful["ci_low"] < among_forms["ci_low"] < 60 < 75 < sure["ci_low"] < 100 * 113 / 122
    assert 100 * 145 / 125 < sure["ci_high"] == doubtful["ci_high"] == among_forms["high"] < 145
    assert sure["estimate"] == doubtful["estimate"] == 100


def test_the_full_bounds_hold_when_the_hoster_of_all_databases_shuts_us_out(tmp_path):
    sites = [site(f"s{n}.com") for n in range(200)]
    sites += [silent(f"{www}shop{n}.com", ip="hoster") for n in range(12) for www in ("", "www.")]
    sites += [silent("parked.com", category="parked"), silent("lost.com", ip=None)]
    figure = deep_summary(audited(deep_survey(tmp_path, sites), sites))["sites"]
    assert figure["ci_high"] < 12
    assert figure["high"] == pytest.approx(figure["ci_high"] + 12 + 1)


def test_few_hits_show_the_interval_alone(tmp_path):
    deep = deep_summary(deep_survey(tmp_path, [site(f"s{n}.com") for n in range(1000)], budget=100))
    sampled = gamma(0, 0, 1000 / deep["units"])[1]
    assert deep["sites"]["high"] == pytest.approx(allowance_for(Counted.SITES).most(sampled))
    assert "Deep-web sites 0 to " in text(deep)
    assert "the range stands alone" in text(deep)


def test_a_small_stratum_is_warned_of_unless_it_was_drawn_whole(tmp_path):
    sites = [site(f"s{n}.com", n % 2, ip=f"shared{n // 10}" if n < 400 else "big") for n in range(450)]
    [warning] = deep_summary(deep_survey(tmp_path, sites, design="host-ip", budget=110))["warnings"]
    assert "Only 10 of the addresses with 8 to 40 names" in warning


@pytest.mark.parametrize("design", ["families", "host-ip"])
def test_silence_is_not_taken_for_absence(tmp_path, design):
    deep = deep_summary(deep_survey(tmp_path / "a", [silent(f"s{n}.com") for n in range(50)], design=design))
    assert deep["sites"] == exactly(0) | {"high": 50, "ci_high": 50, "rough": True}
    assert "No drawn family gave a verdict" in text(deep)
    empty = deep_summary(deep_survey(tmp_path / "b", [], design=design, sizes=True))
    assert empty["sites"] == exactly(0)
    assert "We drew 0 of the 0 families" in text(empty)


def test_a_crawl_that_broke_off_after_a_database_may_have_missed_another(tmp_path):
    sites = [site("whole.com", 1, outcome="ok"), site("cut.com", 1, outcome="crawl_broke_off")]
    deep = deep_summary(audited(deep_survey(tmp_path, sites), sites))
    assert (deep["sites"]["low"], deep["sites"]["high"]) == (2, 2)
    assert (deep["databases"]["low"], deep["databases"]["high"]) == (2, 3)
