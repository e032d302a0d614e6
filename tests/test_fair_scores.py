"""Scores that would flatter, and answers that would mislead without a word."""

import json
import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from minibert import MinibertError, MinibertWarning
from minibert.data.labels import MAX_LABELS
from minibert.finetuning.splits import stratified_dev
from tests.support import THINGS, examples, flat_weights, tiny, write_csv

TEXTS, LABELS = examples()
TINY = ("--model", "bert-tiny", "--lr", 1e-3, "--batch-size", 8, "--epochs", 4)


@given(st.lists(st.tuples(st.integers(0, 20), st.sets(st.integers(0, 4), max_size=2)), min_size=1), st.integers(0, 9))
def test_copies_stay_on_one_side_and_every_label_is_trained(rows, seed):
    texts, truth = [text for text, _ in rows], [tuple(sorted(labels)) for _, labels in rows]
    is_dev = stratified_dev(truth, np.array([texts.index(text) for text in texts]), 0.4, seed)
    assert not set(np.array(texts)[is_dev]) & set(np.array(texts)[~is_dev]) and not is_dev.all()
    assert {label for row in np.flatnonzero(~is_dev) for label in truth[row]} == set().union(*truth)


def test_texts_that_the_model_cannot_tell_apart_count_as_copies(capsys):
    tiny(quiet=False).fit([*TEXTS, *(f" {text.upper()}" for text in TEXTS)], LABELS * 2)
    err = capsys.readouterr().err
    assert "174 train, 18 dev" in err and "overlap: 0 dev texts also in train" in err


@pytest.mark.filterwarnings("ignore:the model (always|never|finds)")
@pytest.mark.parametrize(
    ("options", "metric"),
    [
        ({}, "accuracy"),
        ({"metric": "macro_precision"}, "macro_precision"),
        ({"metric": "pair_macro_f1", "aux": "aa"}, "pair_macro_f1"),
        ({"class_weights": "balanced"}, "macro_recall"),
        ({"class_weights": {"food": 9}}, "weighted_accuracy"),
        ({"class_weights": "balanced", "multi_label": True}, "weighted_micro_f1"),
    ],
)
def test_the_epoch_is_chosen_by_the_metric(options, metric, capsys):
    dev = ([*TEXTS[:19], "soup", "paris"], [*LABELS[:19], "animal", "food"])
    model = tiny(epochs=2, lr=3e-4, quiet=False, **options).fit(TEXTS[:-5], LABELS[:-5], dev=dev)
    assert f"dev {metric} " in capsys.readouterr().err
    best = max(epoch["dev_score"] for epoch in model.history_)
    assert best == model.dev_scores_[metric]
    assert metric.startswith("weighted") or best == pytest.approx(model.evaluate(*dev)[metric])


@pytest.mark.parametrize("options", [{}, {"class_weights": "balanced"}])
def test_a_rows_weight_counts_as_copies_of_it_do(options):
    weights = np.arange(12) % 4  # some are 0
    texts, labels, usual = TEXTS[::8], LABELS[::8], {"batch_size": 99, "dropout": 0.0, "dev_share": 0, **options}
    weighted = tiny(**usual).fit(texts, labels, sample_weight=7 * weights)
    repeated = tiny(**usual).fit(np.repeat(texts, weights), np.repeat(labels, weights))
    np.testing.assert_allclose(weighted.predict_proba(TEXTS), repeated.predict_proba(TEXTS), atol=1e-3)
    assert not torch.allclose(flat_weights(weighted), flat_weights(tiny(**usual).fit(texts, labels)), atol=1e-3)


def test_a_weighted_score(classifier):
    assert classifier.score(["dog", "soup", "paris"], ["animal", "food", "food"], sample_weight=[1, 2, 5]) == 3 / 8
    for wrong in ([1, 2], [1, -1, 1], [1, np.nan, 1], ["a", "b", "c"]):
        with pytest.raises(MinibertError, match="sample_weight must"):
            classifier.score(TEXTS[:3], LABELS[:3], sample_weight=wrong)


def test_a_model_remembers_its_columns(cli, tmp_path):
    rows = [("subject", "body", "kind"), *((text, "nothing", label) for text, label in zip(TEXTS, LABELS, strict=True))]
    data, model = write_csv(tmp_path / "rows.csv", rows), tmp_path / "model"
    assert cli("train", data, "--out", model, "--text-column", "subject", "--label-column", "kind", *TINY).status == 0
    _, out, err = cli("evaluate", model, data, "--json")
    assert json.loads(out)["accuracy"] > 0.9 and "text from 'subject'" in err
    assert cli("predict", model, data).out.splitlines()[0].split("\t")[1::2] == ["animal", "dog"]
    assert "text from 'subject'" in cli("probe", data, "--model", model).err


def test_commands_show_numbers_in_their_order_and_take_a_typed_pair(cli, tmp_path):
    number = dict(zip(THINGS, (10, 2, 1), strict=True))
    rows = [
        ("sentence1", "sentence2", "label"),
        *(("see", text, number[label]) for text, label in zip(TEXTS, LABELS, strict=True)),
    ]
    cli("train", write_csv(tmp_path / "rows.csv", rows), "--out", tmp_path / "model", *TINY)
    answer = json.loads(cli("predict", tmp_path / "model", "--text", "see", "--pair", "dog", "--json").out)
    assert list(answer["scores"]) == ["1", "2", "10"] and answer["label"] == "10"
    assert "--pair" in cli("predict", tmp_path / "model", "--text", "see").err


def test_a_labels_escapes_never_reach_the_terminal(cli, tmp_path):
    labels = ["a\x1b[2Jb", "c\x9bd"]
    data = write_csv(tmp_path / "rows.csv", [("text", "label"), *zip(TEXTS, labels * 48, strict=True)])
    other = write_csv(tmp_path / "other.csv", [("text", "label"), ("dog", "e\x1b[1m")])
    results = [cli("train", data, "--out", tmp_path / "model", *TINY), cli("evaluate", tmp_path / "model", other)]
    assert all("a [2Jb" in err and not {"\x1b", "\x9b"} & set(out + err) for _, out, err in results)


def test_blank_texts_keep_their_place_with_a_warning(classifier):
    with pytest.warns(MinibertWarning, match=r"2 text\(s\) are blank.* at index 0, 2"):
        assert classifier.predict(["", "soup", " \n", "dog"])[1::2] == ["food", "animal"]


def test_rows_that_look_unlabelled_are_refused(classifier):
    with pytest.raises(MinibertError, match="look unlabelled"):
        classifier.evaluate(TEXTS[:3], [-1, "-1", -1.0])


def test_labels_that_differ_in_punctuation_are_pointed_out():
    with pytest.warns(MinibertWarning, match="'late' and 'late.'") as caught:
        tiny(epochs=1).fit(TEXTS[:6], ["late", "late.", "c", "c++", "-1", "1"])
    assert "c++" not in str(caught[0].message) and "'1'" not in str(caught[0].message)


def test_few_different_answers_are_pointed_out(classifier):
    model = tiny(multi_label=True).fit(TEXTS, LABELS)
    with pytest.warns(MinibertWarning, match="finds no label for 64 of 96 texts, where only 0 have none"):
        model.evaluate(TEXTS, LABELS, threshold={"animal": 1, "city": 1})
    with pytest.warns(MinibertWarning, match=r"never predicts 2 of the 3 labels in these rows \(city, food\)"):
        model.evaluate(TEXTS, LABELS, threshold={"animal": 0, "city": 1, "food": 1})


@pytest.mark.filterwarnings("ignore:(each of the|the model)")
def test_cost_follows_the_rows_at_the_limit_of_labels(monkeypatch):
    texts = [f"text {number}" for number in range(MAX_LABELS + 1)]
    with pytest.raises(MinibertError, match="more than 10,000 labels"), monkeypatch.context() as patch:
        patch.setattr("minibert.finetuning.fit.tokenize", None)  # before any text is tokenized
        tiny().fit(texts, texts)
    weights = np.arange(MAX_LABELS) < 8  # so that training is one step
    model = tiny(epochs=1, dev_share=0).fit(texts[:-1], texts[:-1], sample_weight=weights)
    tracemalloc.start()
    scores, labels = model.evaluate(texts[:1000], texts[:1000]), model.predict(texts[:3000])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 80e6 and len(labels) == 3000  # their scores alone would take 240 MB
    assert sum(count for _, _, count in scores["confused"]) == 1000 and "confusion" not in scores
