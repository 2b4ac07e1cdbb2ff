"""The deep web in the explorer's tables."""

import shutil
from pathlib import Path

import pytest

import webcensus
from harness.explorer import serving
from tests.web.visitors import Visitor, settings
from webcensus.present.sections.deep import TOO_FEW


def test_a_table_has_the_summarys_figure_and_shows_a_rough_one_as_a_range(tmp_path, lab):
    survey = shutil.copytree(Path(__file__).parents[1] / "release" / "format-2-full", tmp_path / "survey")
    sites = webcensus.open_survey(survey).summary()["deep"]["sites"]
    with serving(settings(tmp_path, lab)) as url:
        found = Visitor(url).api("/estimate", count="deep_sites", by="suffix")
        page = Visitor(url).get("/estimate", count="deep_sites", by="suffix").text
    assert found["whole"] == sites
    assert sum(row["count"]["estimate"] for row in found["rows"]) == pytest.approx(sites["estimate"])
    assert sites["rough"]
    assert TOO_FEW in page


def test_a_survey_with_no_deep_web_and_a_list_of_its_names_are_refused(owner):
    refused = owner.get("/estimate", count="databases", survey="2026-01")
    assert (refused.status, "no finished deep-web survey" in refused.text) == (400, True)
    assert owner.get("/sites", count="deep_sites").status == 400
