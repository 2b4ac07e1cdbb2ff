"""The deep web's change, over surveys made by hand."""

from tests.report.deep_surveys import deep_summary, deep_survey, site
from webcensus.estimate.deep.summary import compare_deep
from webcensus.store.folder import Folder


def survey(path, deep, **settings):
    sites = [site(f"n{n}.com", 2 * (n < deep)) for n in range(1000)]
    return Folder.open(deep_survey(path, sites, **settings))


def test_two_censuses_give_the_change_exactly(tmp_path):
    found, warnings = compare_deep(
        survey(tmp_path / "a", 100), survey(tmp_path / "b", 130, seed="other"), None
    )
    ends = dict.fromkeys(("low", "high", "ci_low", "ci_high"), 30)
    assert found["sites"] == {"old": 100, "new": 130, "change": 30, "news": True, **ends}
    assert (found["databases"]["change"], found["audited"], warnings) == (60, False, [])


def test_one_seed_gives_a_narrower_interval_than_two(tmp_path):
    old = survey(tmp_path / "old", 300, budget=200)
    paired, apart = (
        compare_deep(old, survey(tmp_path / seed, 340, budget=200, seed=seed), None)[0]["sites"]
        for seed in ("demo", "other")
    )
    assert round(paired["old"]) == round(deep_summary(old.path)["sites"]["estimate"])
    assert all(each["low"] <= 40 <= each["high"] for each in (paired, apart))
    assert 2 * (paired["high"] - paired["low"]) < apart["high"] - apart["low"]


def test_one_deep_survey_is_no_comparison(tmp_path):
    found, [warning] = compare_deep(survey(tmp_path / "a", 1), survey(tmp_path / "b", 1, finished=None), None)
    assert found is None
    assert "Only one" in warning
