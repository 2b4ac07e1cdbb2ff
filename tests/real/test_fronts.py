"""The categories of real front pages, in a survey and in cross-validation. The manual cites these figures."""

from collections import defaultdict
from functools import partial
from statistics import mean

import pytest

from tests.docs.cited import assert_cited
from training import measure_errors, train_notices
from training.fronts import fronts, languages
from webcensus.estimators.misjudged import Classifier
from webcensus.facts.category.errors import CONFUSED, LOST, MISSED, error_rates, pooled
from webcensus.facts.category.notices import shipped_weights

SETS = {"fronts": fronts, "languages": languages}


@pytest.fixture(scope="module")
def surveys(data, tmp_path_factory):
    return {
        name: measure_errors.survey_of(load(data), tmp_path_factory.mktemp(name))
        for name, load in SETS.items()
    }


@pytest.fixture(scope="module")
def judged(data, surveys):
    return {name: measure_errors.judged(load(data), surveys[name]) for name, load in SETS.items()}


def test_placeholders_are_found_and_content_is_kept(judged):
    found = [category != "content" for page, category in judged["fronts"] if page.label != "content"]
    lost = [category != "content" for page, category in judged["fronts"] if page.label == "content"]
    assert mean(found) >= 0.95
    assert mean(lost) <= 0.005
    assert_cited(f"| {sum(found)} of {len(found)} ({mean(found):.1%}) |")
    assert_cited(f"| {sum(lost)} of {len(lost):,} ({mean(lost):.2%}) |")
    right = [category == page.label for page, category in judged["fronts"] if page.label != "content"]
    assert_cited(f"| {sum(right)} of {len(right)} ({mean(right):.1%}) |")


def held_out_totals(verdicts):
    """Apart from the test, whose failure would print the single verdicts."""
    templates, lost = defaultdict(list), []
    for page, category in verdicts:
        if page.held_out:
            (lost if page.label == "content" else templates[page.template]).append(category != "content")
    return sum(map(mean, templates.values())), len(templates), mean(lost)


@pytest.mark.parametrize(("name", "most_lost"), [("fronts", 0.01), ("languages", 0.005)])
def test_templates_that_were_held_out_are_found_and_real_sites_are_kept(judged, name, most_lost):
    found, templates, lost = held_out_totals(judged[name])
    assert found >= 0.85 * templates
    assert lost <= most_lost
    assert_cited(f"`{name}`, and found | {found:.1f} of {templates} ({found / templates:.0%}) |")


def test_the_shipped_error_rates_are_what_the_script_gives(judged):
    measured = measure_errors.measure(judged["fronts"], judged["languages"])
    assert measured == list(error_rates())
    for row in measured:
        if row.rate in (MISSED, LOST, CONFUSED):
            assert_cited(f"| `{row.set}` | {row.errors:g} of {row.cases:,g} ({row.errors / row.cases:.1%}) |")
    assert_cited(f"{pooled(MISSED).chance:.0%} of new templates are missed")


@pytest.mark.parametrize("name", SETS)
def test_the_interval_of_content_holds_the_labelled_count_by_the_other_sets_rates(
    data, surveys, name, monkeypatch
):
    others = [row for row in error_rates() if row.set != name]
    monkeypatch.setattr("webcensus.estimators.surveys.Classifier", partial(Classifier, shipped=others))
    summary = surveys[name].summary()
    [of_category] = (row["sites"] for row in summary["by"]["category"] if row["key"] == "content")
    labelled = sum(page.label == "content" for page in SETS[name](data))  # each is alone on its address
    for what, figure in (("sites of the category", of_category), ("content sites", summary["content_sites"])):
        low, high = figure["ci_low"], figure["ci_high"]
        assert low <= labelled <= high < low + 0.08 * labelled
        assert_cited(
            f"| `{name}` | {what} | {labelled:,} | {figure['estimate']:,.0f} | {low:,.0f} to {high:,.0f} "
            f"| {(high - low) / labelled:.1%} |"
        )


@pytest.mark.long
def test_the_shipped_model_is_what_the_script_gives_and_it_helps(data):
    examples = train_notices.load(data)
    assert train_notices.train(examples) == pytest.approx(shipped_weights(), abs=0.005)
    for row in train_notices.cross_validate(examples):
        _, templates, by_rules, _, by_both, *_ = row.strip("|").split("|")
        assert int(by_rules) < int(by_both) >= 0.9 * int(templates)
        assert_cited(row)
