"""A fit on a few rows of each label."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression, Ridge

from minibert import Bert, Classifier, Regressor
from tests.support import examples

TEXTS, LABELS = examples()
ON_CPU = {"device": "cpu", "precision": "fp32", "quiet": True}
UNTRAINED = {"epochs": 1, "lr": 1e-30, "head_lr": 1e-30, "dev_share": 0, **ON_CPU}
MINI_LM = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(scope="module")
def sentence_model():
    return Bert.load(MINI_LM, device="cpu", precision="fp32")


def scaled_head_inputs(estimator, texts, bert):
    with torch.no_grad():
        states = estimator.network.eval().encoder(batch := bert.batch(texts)).split(batch.lengths)
    vectors = np.tanh(np.stack([each.mean(dim=0).numpy() for each in states]))
    return vectors / np.sqrt((vectors**2).sum(axis=1).mean())


def test_a_sentence_models_head_starts_as_scikit_learns_logistic_regression(sentence_model):
    texts, labels, weights = TEXTS[2:20], LABELS[2:20], np.tile([0.5, 1.5], 9)
    classifier = Classifier(sentence_model, **UNTRAINED).fit(texts, labels, sample_weight=weights)
    vectors = scaled_head_inputs(classifier, texts, sentence_model)
    expected = LogisticRegression(C=10, tol=1e-8).fit(vectors, labels, weights).predict_proba(vectors)
    np.testing.assert_allclose(classifier.predict_proba(texts), expected, atol=2e-3)


def test_a_sentence_models_regressor_starts_as_a_ridge_regression(sentence_model):
    texts = TEXTS[:18]
    numbers = [float(len(text)) for text in texts]
    regressor = Regressor(sentence_model, **UNTRAINED).fit(texts, numbers)
    vectors = scaled_head_inputs(regressor, texts, sentence_model)
    expected = Ridge(alpha=0.05).fit(vectors, numbers).predict(vectors)
    np.testing.assert_allclose(regressor.predict(texts), expected, atol=2e-3)


def test_the_papers_pooling_keeps_its_random_head(sentence_model):
    classifier = Classifier(sentence_model, pooling="cls", **UNTRAINED).fit(TEXTS[6:10], LABELS[6:10])
    assert classifier.network.classifier.weight.abs().max() <= 0.04


@pytest.mark.parametrize(
    ("rows", "options", "dev_rows"),
    [(59, {}, 0), (60, {}, 6), (59, {"dev_share": 0.1}, 5), (59, {"patience": 1}, 5), (59, {"calibrate": True}, 5)],
)
@pytest.mark.filterwarnings("ignore::minibert.MinibertWarning")
def test_under_twenty_rows_of_a_label_are_all_trained_on(rows, options, dev_rows, capsys):
    classifier = Classifier("bert-tiny", epochs=1, device="cpu", **options).fit(TEXTS[:rows], LABELS[:rows])
    assert len(classifier.dev_rows_) == dev_rows
    assert ("too few to spare" in capsys.readouterr().err) == (dev_rows == 0)
