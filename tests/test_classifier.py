import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.metrics import f1_score
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import MultiLabelBinarizer

from minibert import Classifier, MinibertError, MinibertWarning, load_dataset
from minibert.checkpoint.reading import Checkpoint
from minibert.data.labels import Labels
from minibert.finetuning.splits import stratified_dev
from minibert.model.heads import POOLINGS
from minibert.tasks.classification import ClassifierOptions
from minibert.tasks.multi_label import MultiLabel
from minibert.tasks.per_pair import SingleLabelPerPair
from minibert.tasks.task import Objective
from minibert.tasks.tokenized import TokenizedSplit
from tests.support import THINGS, examples, needs_data, tiny

TEXTS, LABELS = examples()


def mixtures():
    """Texts that name things of any number of kinds."""
    rng = np.random.default_rng(0)
    labels = [[kind for kind in THINGS if rng.random() < 0.4] for _ in range(200)]
    return [" and ".join(["this", *(rng.choice(THINGS[kind]) for kind in row)]) for row in labels], labels


@needs_data
def test_bert_tiny_learns_trec_in_the_default_precision():
    data = load_dataset("trec")
    assert tiny(epochs=1, batch_size=24, lr=5e-4, precision="auto").fit(*data.train).score(*data.test) > 0.8


@pytest.mark.parametrize(
    "options",
    [
        {"aux": "aq", "question": "Which kind?", "pooling": "sep", "long": "tail"},
        {
            "aux": "aa",
            "label_words": {"city": "a large town"},
            "pooling": "mean",
            "epochs": 10,
            "lr": 3e-4,
            "batch_size": 16,
        },
        {
            "aux": "awa",
            "template": "{ it is {} }",
            "negatives": 1,
            "pooling": "max",
            "epochs": 20,
            "lr": 3e-4,
            "batch_size": 16,
        },
    ],
)
def test_each_form_learns_and_is_saved_whole(options, tmp_path):
    trained = tiny(dev_share=0, **options).fit(TEXTS, LABELS, out=tmp_path)
    loaded = Classifier.load(tmp_path, device="cpu", precision="fp32")
    scores = loaded.evaluate(TEXTS, LABELS)
    assert scores["accuracy"] > 0.9 and ("pair_accuracy" in scores) == (options["aux"] != "aq")
    assert np.array_equal(loaded.predict_proba(TEXTS), trained.predict_proba(TEXTS))
    assert {name: loaded.get_params()[name] for name in options} == options


def test_other_label_words_at_prediction(classifier):
    model = tiny(aux="aa", epochs=1, dev_share=0).fit(TEXTS, LABELS)
    swapped = model.predict_proba(TEXTS[:9], label_words={"animal": "food", "food": "animal"})
    np.testing.assert_allclose(swapped[:, ::-1], model.predict_proba(TEXTS[:9]), atol=1e-6)
    with pytest.raises(MinibertError, match="only to a model trained with aux="):
        classifier.predict(TEXTS, label_words={"food": "dish"})


def test_negatives_are_wrong_labels_drawn_afresh():
    task, truth = SingleLabelPerPair.of(Labels(list("abcdefgh"))), [(row % 8,) for row in range(40)]
    split = TokenizedSplit(None, task.encode(list("abcdefgh") * 5, "train"), np.ones(40), np.arange(40))
    objective = task.objective(split).for_training(ClassifierOptions(negatives=2))
    first, second = (set(objective.epoch(np.random.default_rng(seed)).tolist()) for seed in (0, 1))
    assert first != second and np.bincount([key // 8 for key in first]).tolist() == [3] * 40
    assert sum(objective.target((truth[key // 8], key % 8))[0] for key in first) == 40


@pytest.mark.parametrize(("classes", "negatives"), [(2, None), (2, 1), (2, 3), (5, 1)])
def test_with_two_classes_a_texts_yes_and_no_share_an_update(classes, negatives, monkeypatch):
    updates, loss = [], Objective.loss

    def watched(self, model, batch):
        updates.append({(tuple(each.sequences[0].ids[:3]), int(each.target[0][0])) for each in batch})
        return loss(self, model, batch)

    monkeypatch.setattr(Objective, "loss", watched)
    texts, labels = [f"number {row}" for row in range(20)], [f"class {row % classes}" for row in range(20)]
    tiny(aux="aa", negatives=negatives, batch_size=4, epochs=2, dev_share=0).fit(texts, labels)
    is_together = all((text, 1 - answer) in update for update in updates for text, answer in update)
    assert is_together == (classes == 2)
    assert len({text for update in updates for text, _ in update}) == 20 and updates[0] != updates[len(updates) // 2]


def test_pairs_of_texts():
    pairs = [("look at", text) for text in TEXTS]
    model = tiny().fit(pairs, LABELS)
    assert model.score(pairs, LABELS) > 0.9
    with pytest.raises(MinibertError, match="reads a pair"):
        model.predict(TEXTS)


@pytest.mark.parametrize("pooling", POOLINGS)
def test_a_score_does_not_depend_on_the_batch(pooling):
    model = tiny(pooling=pooling, epochs=1).fit(TEXTS, LABELS)
    for precision, tolerance in (("fp32", 1e-6), ("bf16", 2e-3), ("int8", 2e-3)):
        model.set_params(precision=precision)
        beside = model.predict_proba(["word " * 200, "a cat in paris"])[1:]
        np.testing.assert_allclose(beside, model.predict_proba(["a cat in paris"]), atol=tolerance)


def test_scikit_learn_and_pandas():
    model, numbers = tiny(), np.unique(LABELS, return_inverse=True)[1] * 5
    assert is_classifier(model) and clone(model).get_params() == model.get_params()
    assert cross_val_score(model, np.array(TEXTS), numbers, cv=2, error_score="raise").min() > 0.6
    frame = pd.DataFrame({"text": TEXTS, "label": numbers}, index=range(500, 596))
    predicted = model.fit(frame.text, frame.label).predict(frame.text)
    assert predicted.dtype == numbers.dtype and model.classes_.tolist() == [0, 5, 10]
    assert pickle.loads(pickle.dumps(model)).predict(TEXTS) == predicted.tolist()
    assert model.predict([]) == [] and model.predict_proba([]).shape == (0, 3)


def test_labels_are_matched_by_name(saved):
    model = Classifier.load(saved)
    assert model.evaluate(["soup", "dog"], ["FOOD", "animal"])["accuracy"] == 1
    with pytest.warns(MinibertWarning) as caught:
        scores = model.evaluate(["soup", "dog", "rose", "cat"], ["food", "animal", "plant", None])
    assert (scores["rows"], scores["accuracy"], scores["unseen_labels"]) == (3, 2 / 3, ["plant"])
    assert "blank label" in str(caught[1].message) and "plant" in str(caught[0].message)


def test_the_dev_split_is_stratified_and_leaves_every_label_in_training():
    truth = [(0,)] * 80 + [(1,)] * 19 + [(2,)]
    dev = np.flatnonzero(stratified_dev(truth, np.arange(100), 0.1, seed=0))
    assert 99 not in dev
    assert np.bincount([truth[row][0] for row in dev]).tolist() == [8, 1]


@pytest.mark.parametrize("multi_label", [False, True])
def test_class_weights_move_the_scores(multi_label):
    texts, labels = ["the same"] * 40, ["common"] * 32 + ["rare"] * 8
    noiseless = {"batch_size": 40, "epochs": 60, "lr": 5e-4, "dropout": 0.0, "dev_share": 0}
    models = [tiny(class_weights=w, multi_label=multi_label, **noiseless) for w in (None, "balanced", {"rare": 20})]
    scores = [model.fit(texts, labels).predict_proba(texts[:1])[0, 1] for model in models]
    best = [8 * weight / (8 * weight + 32) for weight in (1, 2 if multi_label else 4, 20)]  # where the loss is least
    assert scores == pytest.approx(best, abs=0.02)


@pytest.mark.parametrize("threshold", [0.5, "tune", "per-label"])
def test_multi_label_predict_and_evaluate_decide_alike(threshold, tmp_path):
    texts, labels = mixtures()
    trained = tiny(multi_label=True, threshold=threshold, epochs=3, dev_share=0.2).fit(texts, labels, out=tmp_path)
    model, matrix = Classifier.load(tmp_path), MultiLabelBinarizer().fit(labels).transform
    assert len(set(model.thresholds_)) == (3 if threshold == "per-label" else 1)
    assert (model.thresholds_ == trained.thresholds_).all() and (model.thresholds_[0] == 0.5) == (threshold == 0.5)
    assert model.score(texts, labels) > 0.95 and model.predict(["this"]) == [[]]
    for override in (None, 0.001, 0.99, {"food": 1.0}):
        expected = f1_score(matrix(labels), matrix(model.predict(texts, threshold=override)), average="micro")
        assert model.evaluate(texts, labels, threshold=override)["micro_f1"] == pytest.approx(expected)
    assert model.predict(["soup"], threshold=0) == [list(THINGS)]


def test_multi_label_as_a_matrix_and_with_an_auxiliary_sentence():
    texts, labels = mixtures()
    matrix = MultiLabelBinarizer().fit_transform(labels)
    assert (tiny(multi_label=True, epochs=3).fit(texts, matrix).predict(np.array(texts)) == matrix).mean() > 0.95
    assert tiny(multi_label=True, aux="aa", batch_size=16, epochs=6).fit(texts, labels).score(texts, labels) > 0.9


def test_a_matrix_of_lists_is_not_taken_for_the_labels_0_and_1():
    model = tiny(multi_label=True, epochs=1, dev_share=0)
    assert model.fit(["a", "b"], [[0, 1, 0, 0], [1, 0, 1, 1]]).classes_.tolist() == [0, 1, 2, 3]
    with pytest.raises(MinibertError, match="not a 0 or 1 for each"):
        model.fit(["a", "b"], ["0,1,0", "1,0,1"])


def test_balancing_never_weighs_a_label_below_its_absence():
    task = MultiLabel.of(Labels(list("abc"), multi_label=True))
    assert task.balanced_weights(np.array([900, 100, 9]), 1009).tolist() == [1, 3, 10]


def test_the_multi_label_head_starts_at_each_labels_share():
    texts, labels = TEXTS[:50], [["common"]] * 45 + [["rare"]] * 5
    untrained = {"multi_label": True, "epochs": 1, "lr": 1e-30, "head_lr": 1e-30, "dev_share": 0}
    for prior_bias, expected in ((None, [0.9, 0.1]), (False, [0.5, 0.5])):
        scores = tiny(prior_bias=prior_bias, **untrained).fit(texts, labels).predict_proba(texts)
        assert scores.mean(axis=0) == pytest.approx(expected, abs=0.08)


@pytest.mark.filterwarnings("ignore:.*(were cut to 512|always predicts one class)")
def test_a_label_decided_after_token_600_is_learned_with_windows_only():
    rng = np.random.default_rng(0)
    starts = [" ".join(rng.choice(THINGS["city"], 620)) for _ in range(20)]
    texts = [f"{start} the verdict is {word} ." for start in starts for word in ("wonderful", "terrible")]
    labels = ["good", "bad"] * 20
    whole = Classifier("bert-tiny", dev_share=0, dropout=0.0, device="cpu", precision="fp32", quiet=True)
    assert whole.fit(texts[:10], labels[:10]).score(texts[28:], labels[28:]) == 1 and whole.recipe_["long"] == "windows"
    cut = tiny(long="head", epochs=1, dev_share=0).fit(texts[:10], labels[:10])
    assert cut.score(texts[28:], labels[28:]) == 0.5


def test_windows_give_one_loss_and_one_prediction_per_document():
    texts, steps = [f"{'and so on . ' * 300} it ends {end} ." for end in ("well", "badly")], []
    model = tiny(long="windows", epochs=1, batch_size=1).fit(texts, [0, 1], on_step=lambda step, _: steps.append(step))
    scores = model.predict_proba(texts)
    assert steps == [1, 2] and scores.shape == (2, 2) and scores[0, 0] != scores[1, 0]
    with pytest.warns(MinibertWarning, match="longer than 16 windows"):
        model.predict(["word " * 9000])


def test_rows_with_no_text_are_reported_and_kept(classifier):
    with pytest.warns(MinibertWarning, match="2 .* no text"):
        assert classifier.evaluate(["", "soup", " "], ["food"] * 3)["rows"] == 3


def test_truncation_is_reported(classifier):
    with pytest.warns(MinibertWarning, match=r"1 of 4 texts \(25.0%\) were cut.*long=.windows"):
        classifier.predict(["word " * 600, "a", "b", "c"])
    with pytest.warns(MinibertWarning, match=r"1 of 2,500 texts \(under 0.1%\) were cut"):
        classifier.predict(["word " * 600] + ["a"] * 2499)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_length": 513}, "at most 512"),
        ({"max_length": 16, "aux": "aq", "question": "why " * 20}, "no room for the text"),
        ({"epochs": 0}, "epochs"),
        ({"lr": float("nan")}, "lr"),
        ({"pooling": "sum"}, "cls, sep, mean, max"),
        ({"aux": "awa", "template": "no slot"}, "must hold {}"),
        ({"negatives": 2}, "only with aux="),
        ({"threshold": 0.3}, "only with multi_label=True"),
        ({"class_weights": {"plant": 2}}, "'plant' is not one of the labels"),
        ({"patience": 1, "dev_share": 0}, "needs dev rows"),
        ({"precision": "int8"}, "prediction only"),
        ({"device": "cuda:99"}, "no device"),
    ],
)
def test_options_are_refused_before_the_model_is_loaded(options, message, monkeypatch):
    monkeypatch.delattr(Checkpoint, "load")
    with pytest.raises(MinibertError, match=message):
        tiny(**options).fit(TEXTS, LABELS)


@pytest.mark.parametrize(
    ("texts", "labels", "message"),
    [
        ("one text", "ab", "must be a list"),
        (["a", "b"], ["x"], "2 texts and 1 labels"),
        (["a", None], ["x", "y"], "text 1 is None"),
        (["a", "b"], ["x", "X"], "needs two or more"),
        (["a", "b"], [["x", "y"], ["x"]], "multi_label=True"),
    ],
)
def test_bad_data_are_refused(texts, labels, message):
    with pytest.raises(MinibertError, match=message):
        tiny().fit(texts, labels)
