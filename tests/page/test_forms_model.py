import pytest

from webcensus.page.forms.form import FormKind
from webcensus.page.forms.model import shipped_weights

pytest.importorskip("sklearn", reason="training needs scikit-learn: install the `train` extra")

from training import train_forms


@pytest.fixture
def examples(data):
    return train_forms.load(data / "forms" / "dev.jsonl.gz")


def test_the_shipped_model_is_what_the_script_gives(examples):
    trained, shipped = train_forms.train(examples), shipped_weights()
    assert trained.keys() == shipped.keys()
    for name, weights in trained.items():
        assert shipped[name] == pytest.approx(weights, abs=0.005), name


def test_cross_validation_on_unseen_domains(examples):
    confusion = train_forms.cross_validate(examples)
    assert confusion.total() == 1029
    assert train_forms.scores(confusion, {FormKind.DATABASE, FormKind.SITE_SEARCH})["F1"] >= 0.95
    assert train_forms.scores(confusion, {FormKind.DATABASE})["F1"] >= 0.75
