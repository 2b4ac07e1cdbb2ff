"""The deep web's change, over surveys made by hand."""

import pytest

from tests.report.deep_surveys import deep_summary, deep_survey, site
from tests.report.test_deep import audited
from webcensus.estimators.cells.questions import Population
from webcensus.estimators.deep import change
from webcensus.estimators.deep.units import DeepSurvey
from webcensus.store.folder import Folder


def survey(path, deep, *, is_audited=False, names=1000, **settings):
    sites = [site(f"n{n}.com", 2 * (n in deep)) for n in range(names)]
    deep_survey(path, sites, **settings)
    return Folder.open(audited(path, sites) if is_audited else path)


def compare_deep(*folders):
    with folders[0].connect() as db:
        populations = [Population(folder.hosts().source()) for folder in folders]
        return change.compare_deep(db, list(map(DeepSurvey, folders)), populations)


def ends(movement):
    return [movement[end] for end in ("low", "ci_low", "change", "ci_high", "high")]


def test_two_audited_censuses_give_the_change_exactly_and_one_audit_counts_for_neither(tmp_path):
    old = survey(tmp_path / "a", range(10), is_audited=True, names=50)
    found, warnings = compare_deep(
        old, survey(tmp_path / "b", range(13), is_audited=True, names=50, seed="other")
    )
    assert (ends(found["sites"]), ends(found["databases"])) == ([3] * 5, [6] * 5)
    assert (found["sites"]["news"], found["audited"], warnings) == (True, True, [])
    found, [warning] = compare_deep(old, survey(tmp_path / "c", range(10), names=50))
    assert (ends(found["sites"]), found["audited"]) == ([0] * 5, False)
    assert "Not every month" in warning


def test_the_classifier_is_allowed_for_only_where_verdicts_changed(tmp_path):
    old = survey(tmp_path / "old", range(300))
    same, grown, swapped = (
        compare_deep(old, survey(tmp_path / name, deep))[0]["sites"]
        for name, deep in {"same": range(300), "grown": range(330), "swapped": range(100, 430)}.items()
    )
    assert ends(same) == [0] * 5
    assert grown["change"] == swapped["change"] == 30
    assert swapped["low"] < 15 < grown["low"] < 30 < grown["high"] < 50 < swapped["high"]


def test_one_seed_gives_a_narrower_interval_than_two(tmp_path):
    old = survey(tmp_path / "old", range(300), budget=200)
    paired, apart = (
        compare_deep(old, survey(tmp_path / seed, range(340), budget=200, seed=seed))[0]["sites"]
        for seed in ("demo", "other")
    )
    assert paired["before"] == deep_summary(old.path)["sites"]
    assert paired["old"] == pytest.approx(paired["before"]["estimate"])
    assert all(each["low"] <= 40 <= each["high"] for each in (paired, apart))
    assert 2 * (paired["high"] - paired["low"]) < apart["high"] - apart["low"]


def test_one_deep_survey_is_no_comparison(tmp_path):
    found, [warning] = compare_deep(survey(tmp_path / "a", [1]), survey(tmp_path / "b", [1], finished=None))
    assert found is None
    assert "Only one" in warning
