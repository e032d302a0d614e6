import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from minibert.data.labels import Labels
from minibert.tasks import metrics
from minibert.tasks.per_pair import SingleLabelPerPair
from minibert.tasks.tokenized import Truth


def by_scikit_learn(truth, chosen, weights=None):
    usual = {"zero_division": 0, "sample_weight": weights}
    return {
        "accuracy": reference.accuracy_score(truth, chosen, sample_weight=weights),
        "macro_f1": reference.f1_score(truth, chosen, average="macro", **usual),
        "macro_precision": reference.precision_score(truth, chosen, average="macro", **usual),
        "macro_recall": reference.recall_score(truth, chosen, average="macro", **usual),
        "micro_f1": reference.f1_score(truth, chosen, average="micro", **usual),
    }


def ours(function, truth, chosen, weights=None, label_weights=None):
    """From matrices of bool."""
    (rows, classes), encoded = truth.shape, lambda matrix: [tuple(np.flatnonzero(row).tolist()) for row in matrix]
    given = Truth(encoded(truth), list(map(str, range(classes))), np.ones(rows) if weights is None else weights)
    return function(given._replace(label_weights=label_weights), encoded(chosen))


@pytest.mark.parametrize("seed", range(25))
def test_scores_agree_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    rows, classes = rng.integers(1, 30), rng.integers(2, 8)
    weights, by_label, one_hot = (
        rng.random(rows) if seed % 2 else None,
        rng.random(classes),
        np.eye(classes, dtype=bool),
    )
    truth, chosen = rng.integers(classes, size=(2, rows))
    scores = ours(metrics.single_label_scores, one_hot[truth], one_hot[chosen], weights)
    assert scores["confusion"] == reference.confusion_matrix(truth, chosen, labels=range(classes)).tolist()
    expected = by_scikit_learn(truth, chosen, weights)
    assert {name: scores[name] for name in expected} == pytest.approx(expected)
    weighted = ours(metrics.single_label_scores, one_hot[truth], one_hot[chosen], None, by_label)["weighted_accuracy"]
    assert weighted == pytest.approx(reference.accuracy_score(truth, chosen, sample_weight=by_label[truth]))

    truth, chosen = rng.random((2, rows, classes)) < 0.3
    scores, expected = ours(metrics.multi_label_scores, truth, chosen, weights), by_scikit_learn(truth, chosen, weights)
    assert {name: scores[name] for name in expected} == pytest.approx(expected)
    f1 = reference.f1_score(truth, chosen, average=None, zero_division=0, sample_weight=weights)
    assert [each["f1"] for each in scores["per_label"].values()] == pytest.approx(f1)
    by_cell = np.where(truth, by_label, 1).ravel()
    weighted = ours(metrics.multi_label_scores, truth, chosen, None, by_label)["weighted_micro_f1"]
    assert weighted == pytest.approx(reference.f1_score(truth.ravel(), chosen.ravel(), sample_weight=by_cell))

    expected = by_scikit_learn(truth.ravel(), chosen.ravel(), (weights := rng.random(rows)).repeat(classes))
    pairs = {name: expected[name.removeprefix("pair_")] for name in metrics.PAIR_METRICS}
    assert metrics.pair_scores(truth, chosen, weights) == pytest.approx(pairs)


def test_predicting_nothing_has_no_micro_f1():
    assert ours(metrics.multi_label_scores, np.eye(10, dtype=bool), np.zeros((10, 10), dtype=bool))["micro_f1"] == 0


def test_saying_no_to_every_pair_scores_well_per_pair_only():
    logits, names = np.roll(np.eye(5), 1, axis=1) - 3, list("abcde")  # all "no", with a wrong label on top
    scores = SingleLabelPerPair.of(Labels(names)).evaluate([logits], Truth([(n,) for n in range(5)], names, np.ones(5)))
    assert (scores["accuracy"], scores["pair_accuracy"]) == (0, 0.8)


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 9)), min_size=1, max_size=20))
def test_no_threshold_beats_the_best_one(cells):
    truth, scores = np.array([true for true, _ in cells]), np.array([score / 10 for _, score in cells])

    def f1(threshold):
        return 2 * (truth & (scores >= threshold)).sum() / max(1, truth.sum() + (scores >= threshold).sum())

    assert f1(metrics.best_threshold(truth, scores)) == max(map(f1, scores))
