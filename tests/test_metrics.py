import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from minibert import metrics
from minibert.data.labels import Labels
from minibert.tasks.decisions import Decider


def by_scikit_learn(truth, chosen):
    return {
        "accuracy": reference.accuracy_score(truth, chosen),
        "macro_f1": reference.f1_score(truth, chosen, average="macro", zero_division=0),
        "macro_precision": reference.precision_score(truth, chosen, average="macro", zero_division=0),
        "micro_f1": reference.f1_score(truth, chosen, average="micro", zero_division=0),
    }


@pytest.mark.parametrize("seed", range(25))
def test_scores_agree_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    rows, classes = rng.integers(1, 30), rng.integers(2, 8)
    names, one_hot = list(map(str, range(classes))), np.eye(classes, dtype=bool)
    truth, chosen = rng.integers(classes, size=(2, rows))
    ours = metrics.text_scores(one_hot[truth], one_hot[chosen], names, multi_label=False)
    assert ours["confusion"] == reference.confusion_matrix(truth, chosen, labels=range(classes)).tolist()
    expected = by_scikit_learn(truth, chosen)
    assert {name: ours[name] for name in expected} == pytest.approx(expected)

    truth, chosen = rng.random((2, rows, classes)) < 0.3
    ours, expected = metrics.text_scores(truth, chosen, names, multi_label=True), by_scikit_learn(truth, chosen)
    assert {name: ours[name] for name in expected} == pytest.approx(expected)
    f1 = reference.f1_score(truth, chosen, average=None, zero_division=0)
    assert [each["f1"] for each in ours["per_label"].values()] == pytest.approx(f1)

    pairs = {f"pair_{k}": v for k, v in by_scikit_learn(truth.ravel(), chosen.ravel()).items() if k != "micro_f1"}
    assert metrics.pair_scores(truth, chosen) == pytest.approx(pairs)


def test_predicting_nothing_has_no_micro_f1():
    assert metrics.micro_f1(np.eye(10, dtype=bool), np.zeros((10, 10), dtype=bool)) == 0


def test_saying_no_to_every_pair_scores_well_per_pair_only():
    logits = np.roll(np.eye(5), 1, axis=1) - 3  # all "no", with a wrong label on top
    scores = Decider(Labels(list("abcde")), True, []).evaluate(logits, [(n,) for n in range(5)], [])
    assert (scores["accuracy"], scores["pair_accuracy"]) == (0, 0.8)


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 9)), min_size=1, max_size=20))
def test_no_threshold_beats_the_best_one(cells):
    truth, scores = np.array([true for true, _ in cells]), np.array([score / 10 for _, score in cells])
    best = max(metrics.micro_f1(truth, scores >= threshold) for threshold in scores)
    assert metrics.micro_f1(truth, scores >= metrics.best_threshold(truth, scores)) == best
