import pytest

from tests.docs.cited import assert_cited
from webcensus.page.forms.errors import shipped_errors
from webcensus.page.forms.form import FormKind
from webcensus.page.forms.read import shipped_weights

pytest.importorskip("sklearn", reason="training needs scikit-learn: install the `train` extra")

from training import train_forms


@pytest.fixture(scope="module")
def labelled(data):
    return train_forms.load(data)


@pytest.mark.long
def test_the_shipped_model_is_what_the_script_gives(labelled):
    trained, shipped = train_forms.train(labelled.examples), shipped_weights()
    assert trained.keys() == shipped.keys()
    for name, weights in trained.items():
        assert shipped[name] == pytest.approx(weights, abs=0.005), name


@pytest.fixture(scope="module")
def judged(labelled):
    return train_forms.out_of_fold(labelled)


def test_the_shipped_error_rates_are_what_the_script_gives(labelled, judged):
    rates = train_forms.error_rates(labelled, judged)
    assert shipped_errors() == rates
    for confusion in rates:
        for verdicts in confusion:
            assert_cited(" | ".join(f"{count:,}" for count in verdicts))


def test_cross_validation_on_unseen_domains(labelled, judged):
    older, sites = train_forms.confusions(labelled, judged)
    assert (older.total(), sites.total()) == (1029, 431)
    search = train_forms.scores(older, {FormKind.DATABASE, FormKind.SITE_SEARCH})
    database, modern = (train_forms.scores(it, {FormKind.DATABASE}) for it in (older, sites))
    assert search["F1"] >= 0.95
    assert min(database["F1"], modern["F1"]) >= 0.82
    assert modern["specificity"] >= 0.975
    for scores in (search, database, modern):
        assert_cited(" | ".join(f"{it:.3f}" for it in scores.values()))
