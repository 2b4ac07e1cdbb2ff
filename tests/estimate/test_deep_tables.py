"""The deep web as a measure of any table."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import webcensus
from tests.report.deep_surveys import deep_summary, deep_survey, silent, site
from tests.report.test_deep import audited
from webcensus.errors import InputError
from webcensus.estimators.cells.estimator import answer
from webcensus.estimators.cells.questions import Key, Population, Question, Scope
from webcensus.estimators.deep.units import DeepSurvey
from webcensus.estimators.intervals import ENDS, SHARE_KEYS, without_share
from webcensus.estimators.measures import Measure
from webcensus.store.folder import Folder

RELEASES = Path(__file__).parents[1] / "release"
SUFFIX = Key("string_split(host, '.')[-1]")
LETTER = Key("coalesce(if(visited, host[1], NULL), 'none')", on_visit=True)


def table(path, *by, measure=Measure.DEEP_SITES, scope=None, number=None):
    folder = Folder.open(path)
    population = Population("hosts", scope or Scope(), number=number, deep=DeepSurvey(folder))
    question = Question(population, by, (measure,), with_empty=True)
    with folder.connect() as db:
        return {keys: cell[measure] for keys, cell in answer(db, [question])[question].items()}


def ends(figure):
    return [figure[end] for end in ("low", "ci_low", "estimate", "ci_high", "high")]


@pytest.fixture(scope="module")
def census(tmp_path_factory):
    sites = [site("a1.com", 2), site("a22.org", 1), site("b1.com", 1), site("b2.com"), site("b3.net")]
    sites.append(site("a4.com", 3, visited=False))
    return audited(deep_survey(tmp_path_factory.mktemp("census"), sites), sites)


def test_an_audited_census_gives_exact_rows_shares_and_sums(census):
    rows = table(census, SUFFIX, measure=Measure.DATABASES)
    assert {keys: ends(row) for keys, row in rows.items()} == {
        ("com",): [6] * 5,
        ("net",): [0] * 5,
        ("org",): [1] * 5,
    }
    assert [rows["com",][key] for key in SHARE_KEYS.values()] == pytest.approx([6 / 7] * 5)
    summed = table(census, SUFFIX, number=Key("length(host)"))
    assert (ends(summed["com",]), ends(summed["org",])) == ([18] * 5, [7] * 5)
    parts = table(census, Key("string_split(host, '.')", is_list=True))
    assert (parts["com",]["share"], parts["a1",]["share"]) == (3 / 4, 1 / 4)


def test_a_site_that_the_run_did_not_visit_has_no_value_and_may_be_in_any_row_of_its_group(census):
    rows = table(census, SUFFIX, LETTER)
    assert ends(rows["com", None]) == [1] * 5
    assert ends(rows["com", "a"]) == ends(rows["com", "b"]) == [1, 1, 1, 1, 2]
    assert (ends(rows["org", "a"]), ends(rows["org", "b"])) == ([1] * 5, [0] * 5)
    assert (rows["com", "a"]["share_ci_high"], rows["com", "a"]["share_high"]) == pytest.approx(
        (1 / 3, 2 / 3)
    )
    only_a = Scope().also(Key("host[1] = 'a'", on_visit=True))
    assert ends(table(census, scope=only_a)[()]) == [2, 2, 2, 2, 3]


@pytest.mark.parametrize("design", ["families", "host-ip"])
def test_the_rows_of_a_sample_add_up_to_the_summarys_figure(tmp_path, design):
    sites = [site(f"s{n}.{'org' if n % 20 == 0 else 'com'}", int(n % 3 == 0)) for n in range(1000)]
    deep_survey(tmp_path, [*sites, *(silent(f"x{n}.com") for n in range(50))], design=design, budget=200)
    whole, rows = deep_summary(tmp_path)["sites"], table(tmp_path, SUFFIX)
    assert without_share(table(tmp_path)[()]) == whole
    assert sum(row["estimate"] for row in rows.values()) == pytest.approx(whole["estimate"])
    assert sum(row["estimate"] for row in table(tmp_path, Key("host")).values()) == pytest.approx(
        whole["estimate"]
    )
    assert without_share(rows["org",]) == deep_summary(tmp_path, "org")["sites"]
    assert (rows["com",]["rough"], rows["org",]["rough"]) == (False, True)
    assert all(ends(row) == sorted(ends(row)) for row in rows.values())
    assert rows["org",]["share_ci_low"] < 0.05 < rows["org",]["share_ci_high"]
    only_row = table(tmp_path, SUFFIX, scope=Scope.under("com"))["com",]
    assert [only_row[key] for key in SHARE_KEYS.values()] == [1] * 5


@pytest.mark.parametrize("release", ["format-1", "format-2-full"])
@pytest.mark.long
def test_an_earlier_releases_folder_gives_one_figure_in_the_summary_and_in_a_table(tmp_path, release):
    survey = webcensus.open_survey(shutil.copytree(RELEASES / release, tmp_path / "survey"))
    summary = survey.summary()
    deep = summary["deep"]
    for name, measure in {"sites": "deep_sites", "databases": "databases"}.items():
        [row] = survey.estimate(count=measure).to_pylist()
        assert without_share(row) == deep[name]
    where = "suffix = 'test'"
    [narrowed] = survey.estimate(count="deep_sites", where=where).to_pylist()
    assert without_share(narrowed) == survey.summary(where=where)["deep"]["sites"]
    rows = survey.estimate(count="deep_sites", by=["category", "vendor"])
    assert np.sum(rows["estimate"]) == pytest.approx(deep["sites"]["estimate"])
    assert set(ENDS) < set(rows.column_names)


def test_a_survey_with_no_deep_web_says_what_to_run(tmp_path):
    with pytest.raises(InputError, match="no finished deep-web survey: run `webcensus deep`"):
        table(deep_survey(tmp_path, [site("a.com")], finished=None))
