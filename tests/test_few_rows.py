"""A fit on a few rows of each label."""

import pytest
from sklearn.linear_model import LogisticRegression

from minibert import Bert, Classifier
from tests.support import examples

TEXTS, LABELS = examples()
ON_CPU = {"device": "cpu", "precision": "fp32", "quiet": True}
UNTRAINED = {"epochs": 1, "lr": 1e-30, "head_lr": 1e-30, "dev_share": 0, **ON_CPU}
MINI_LM = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(scope="module")
def sentence_model():
    return Bert.load(MINI_LM, device="cpu", precision="fp32")


@pytest.mark.parametrize(("pooling", "is_zero"), [(None, True), ("cls", False)])
def test_a_head_on_a_sentence_models_own_vectors_starts_from_zero(pooling, is_zero, sentence_model):
    classifier = Classifier(sentence_model, pooling=pooling, **UNTRAINED).fit(TEXTS[6:10], LABELS[6:10])
    assert (classifier.network.classifier.weight.abs().max() < 1e-20) == is_zero


def test_two_rows_of_each_label_do_as_well_as_a_regression_on_frozen_vectors(sentence_model):
    rows = [0, 1, 8, 9, 16, 17]
    texts, labels = [TEXTS[row] for row in rows], [LABELS[row] for row in rows]
    others = [row for row in range(24) if row not in rows]
    new_texts, truth = [TEXTS[row] for row in others], [LABELS[row] for row in others]
    frozen = LogisticRegression(C=100).fit(sentence_model.embed(texts), labels)
    classifier = Classifier(sentence_model, **ON_CPU).fit(texts, labels)
    assert classifier.score(new_texts, truth) >= frozen.score(sentence_model.embed(new_texts), truth) > 0.8


@pytest.mark.parametrize(
    ("rows", "options", "dev_rows"),
    [(59, {}, 0), (60, {}, 6), (59, {"dev_share": 0.1}, 5), (59, {"patience": 1}, 5), (59, {"calibrate": True}, 5)],
)
@pytest.mark.filterwarnings("ignore::minibert.MinibertWarning")
def test_under_twenty_rows_of_a_label_are_all_trained_on(rows, options, dev_rows, capsys):
    classifier = Classifier("bert-tiny", epochs=1, device="cpu", **options).fit(TEXTS[:rows], LABELS[:rows])
    assert len(classifier.dev_rows_) == dev_rows
    assert ("too few to spare" in capsys.readouterr().err) == (dev_rows == 0)
