"""With a browser, the estimates of a zone that scripts draw hold the lab's truth."""

import shutil

import pytest

import webcensus
from tests.scenarios import run_in
from webcensus.lab import Lab
from webcensus.lab.shaped import scripted_zone

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")


def missed(survey, zone):
    """The figures whose 95% interval lacks the truth."""
    summary = survey.summary()
    truths = {"content": zone.content_sites, "deep": zone.deep_sites, **zone.languages}
    truths["parked"] = len(zone.names) - zone.content_sites
    figures = {row["key"]: row["content_sites"] for row in summary["by"]["language"]}
    figures |= {row["key"]: row["sites"] for row in summary["by"]["category"]}
    [figures["deep"]] = survey.estimate(count="deep_sites").to_pylist()
    none = {"ci_low": 0, "ci_high": 0, "estimate": 0}
    found = {name: figures.get(name, none) for name in truths}
    return {
        name for name, truth in truths.items() if not found[name]["ci_low"] <= truth <= found[name]["ci_high"]
    }


@pytest.mark.long
def test_the_estimates_hold_the_truth_only_with_a_browser(tmp_path):
    zone = scripted_zone(24, seed="57")
    plain, drawn = tmp_path / "survey", tmp_path / "drawn"
    with Lab(zone.world) as lab:
        run_in(lab, tmp_path, zone.names, workers=1)
        shutil.copytree(plain, drawn)
        before = missed(webcensus.deep(plain, report=False), zone)
        webcensus.render(drawn, budget=10, report=False)
        survey = webcensus.deep(drawn, render=True)
    assert before >= {
        "deep",
        "en",
        "de",
    }  # the classifier's own error is allowed as much as the parked shells
    [parked] = survey.estimate(where="category = 'parked'").to_pylist()
    assert parked["estimate"] == pytest.approx(zone.kinds["parked"] + zone.kinds["parked app"], abs=2)
    assert not missed(survey, zone)
    assert survey.summary()["rendering"] == {"rendered": 10, "skipped": 0}
    assert "A browser rendered 10 " in (drawn / "report.html").read_text()
    shown = "SELECT DISTINCT category, use_detail, language NOTNULL AS has_language, technologies <> [] AS has_library"
    rows = survey.query(f"{shown} FROM hosts WHERE rendered AND shell AND category = 'content'").to_pylist()
    assert rows == [
        {"category": "content", "use_detail": "content", "has_language": True, "has_library": True}
    ]
    compared = webcensus.compare(plain, drawn)
    assert any("What `render` found" in warning for warning in compared["warnings"])
    assert not any(row["change"] for row in compared["by"]["category"])
