"""What is chosen for a user who gives no options."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.model_selection import cross_val_predict

from experiments.defaults.__main__ import main as study
from minibert import Classifier, MinibertError, MinibertWarning, Regressor, Tagger
from minibert.data.labels import Labels
from minibert.finetuning import recipe
from minibert.tasks.classification import ClassifierOptions
from minibert.tasks.single_label import SingleLabel
from minibert.tasks.tokenized import TokenizedSplit
from minibert.text.inputs import InputFormat
from tests.support import examples, needs_data, script_dev_scores, tagged_examples

TEXTS, LABELS = examples()
ON_CPU = {"device": "cpu", "precision": "fp32", "quiet": True}
BRIEF = {"epochs": 1, "dev_share": 0, **ON_CPU}


def task(labels):
    return SingleLabel.of(Labels(list(range(labels))))


@pytest.mark.parametrize(
    ("width", "labels", "rows", "given", "kept", "expected"),
    [
        (768, 6, 270, {}, None, (6, 8, 3e-5, 2.1e-3)),
        (768, 6, 1000, {}, None, (3, 15, 3e-5, 2.1e-3)),
        (768, 6, 1000, {"epochs": 5}, None, (5, 24, 3e-5, 2.1e-3)),
        (384, 77, 770, {}, None, (5, 8, 8.5e-5, 0.015)),
        (768, 6, 5000, {}, None, (3, 24, 3e-5, 2.1e-3)),
        (384, 77, 9000, {}, None, (3, 24, 8.5e-5, 0.015)),
        (128, 2, 100, {}, None, (7, 8, 4.4e-4, 7.4e-3)),
        (128, 2, 96, {"batch_size": 24}, None, (20, 24, 4.4e-4, 7.4e-3)),
        (128, 2, 800, {"long": "windows"}, None, (4, 8, 4.4e-4, 7.4e-3)),
        (768, 6, 4800, {"batch_size": 48, "accumulate": 4}, None, (8, 48, 3e-5, 2.1e-3)),
        (768, 6, 5000, {}, 6, (3, 24, 6e-6, 6e-6)),
        (768, 6, 5000, {}, 5, (3, 24, 6e-6, 2.1e-3)),
        (128, 2, 100, {"epochs": 2, "batch_size": 5, "lr": 0.1, "head_lr": 1e-9}, None, (2, 5, 0.1, 1e-9)),
    ],
)
def test_the_rule_is_the_manuals(width, labels, rows, given, kept, expected):
    objective = task(labels).objective(TokenizedSplit(SimpleNamespace(form=InputFormat()), None, None, range(rows)))
    found = recipe.choose_recipe(ClassifierOptions(**given), width, objective, kept and task(kept))
    assert (found.epochs, found.batch_size, found.lr, found.head_lr) == expected


@pytest.mark.parametrize("form", [InputFormat(pairs=True), InputFormat(aux="aa")])
def test_pairs_keep_large_batches_however_few_they_are(form):
    objective = task(2).objective(TokenizedSplit(SimpleNamespace(form=form), None, None, range(96)))
    assert recipe.choose_recipe(ClassifierOptions(), 128, objective, None)[:2] == (20, 24)


def test_no_flags_learn_and_the_printed_recipe_is_the_one_used(cli, table, tmp_path):
    result = cli("train", table, "--out", tmp_path / "m", "--model", "bert-tiny", "--precision", "fp32", "--json")
    line = "epochs 7, batch_size 8, lr 0.00044, head_lr 0.009, pooling cls, long head (chosen); 77 updates"
    loaded = Classifier.load(tmp_path / "m", **ON_CPU)
    assert line in result.err and loaded.score(TEXTS, LABELS) > 0.95
    assert loaded.recipe_ == json.loads(result.out)["recipe"] and loaded.epochs is loaded.lr is None
    again = Classifier("bert-tiny", **loaded.recipe_, **ON_CPU).fit(TEXTS, LABELS)
    assert np.array_equal(again.predict_proba(TEXTS), loaded.predict_proba(TEXTS))


@pytest.mark.parametrize(
    ("options", "given_dev", "enough", "kept"),
    [({}, False, 100, 3), ({}, False, 5, 1), ({}, True, 100, 1), ({"epochs": 3}, False, 100, 3)]
    + [({"metric": "accuracy"}, False, 100, 1)],
)
@pytest.mark.filterwarnings("ignore:the model")
def test_a_few_rows_cut_off_as_dev_do_not_choose_the_epoch(options, given_dev, enough, kept, monkeypatch, capsys):
    script_dev_scores(monkeypatch, [0.9, 0.5, 0.1])
    monkeypatch.setattr(recipe, "MAX_EPOCHS", 3)
    monkeypatch.setattr(recipe, "MIN_DEV_ROWS", enough)
    model = Classifier("bert-tiny", quiet=False, device="cpu", **options)
    model.fit(TEXTS, LABELS, dev=(TEXTS[:9], LABELS[:9]) if given_dev else None)
    assert f"keeping epoch {kept}, the {'last' if kept == 3 else 'best'}" in capsys.readouterr().err


def test_a_stopped_run_keeps_its_recipe_when_the_rule_changes(monkeypatch, tmp_path):
    def stop(step, _):
        if step == 13:  # in the second epoch
            raise InterruptedError

    monkeypatch.setattr(recipe, "MAX_EPOCHS", 4)
    model = Classifier("bert-tiny", **ON_CPU)
    whole = model.fit(TEXTS, LABELS).predict_proba(TEXTS)
    with pytest.raises(InterruptedError):
        model.fit(TEXTS, LABELS, out=tmp_path, on_step=stop)
    monkeypatch.setattr(recipe, "MAX_EPOCHS", 5)
    monkeypatch.setattr(recipe, "BASE_LR", 1e-6)
    with pytest.raises(MinibertError, match="started with epochs 4, not 5"):
        Classifier("bert-tiny", epochs=5, **ON_CPU).fit(TEXTS, LABELS, out=tmp_path, resume=True)
    assert np.array_equal(model.fit(TEXTS, LABELS, out=tmp_path, resume=True).predict_proba(TEXTS), whole)


def test_what_was_given_for_a_kept_head_holds_when_it_resumes_without(saved, tmp_path):
    def stop(step, _):
        if step == 13:  # in the second epoch
            raise InterruptedError

    with pytest.raises(InterruptedError):
        Classifier(saved, epochs=2, pooling="mean", **ON_CPU).fit(TEXTS, LABELS, out=tmp_path, on_step=stop)
    Classifier(saved, **ON_CPU).fit(TEXTS, LABELS, out=tmp_path, resume=True)
    loaded = Classifier.load(tmp_path)
    assert (loaded.epochs, loaded.pooling, loaded.lr, loaded.long) == (2, "mean", None, None)


@pytest.mark.parametrize(
    ("long_texts", "given", "expected"),
    [
        (1, {}, ("head", "cls", 8)),
        (2, {}, ("windows", "mean", 8)),
        (13, {}, ("windows", "max", 8)),
        (2, {"pooling": "cls"}, ("windows", "cls", 8)),
        (2, {"max_length": 512}, ("head", "cls", 8)),
        (2, {"long": "tail"}, ("tail", "cls", 8)),
    ],
)
@pytest.mark.filterwarnings("ignore:.*were cut to 512")
def test_long_texts_are_read_whole_if_more_than_a_twentieth_are(long_texts, given, expected, tmp_path):
    texts = ["and so on " * 200] * long_texts + TEXTS[long_texts:24]
    model = Classifier("bert-tiny", **BRIEF, **given).fit(texts, LABELS[:24], out=tmp_path)
    assert tuple(model.recipe_[name] for name in ("long", "pooling", "batch_size")) == expected
    endings = Classifier.load(tmp_path, **ON_CPU).predict_proba(["and so on " * 200 + end for end in ("cat", "rice")])
    assert (abs(endings[0] - endings[1]).max() > 1e-6) == (expected[0] != "head")


def test_a_sentence_model_starts_from_the_vectors_that_it_was_trained_for():
    still = {"lr": 1e-30, "head_lr": 1e-30, **BRIEF}
    model = Classifier("sentence-transformers/all-MiniLM-L6-v2", **still).fit(TEXTS[6:10], LABELS[6:10])
    assert model.recipe_["pooling"] == "mean"
    torch.testing.assert_close(model.network.pooler.dense.weight, torch.eye(384))


def test_a_taggers_updates_follow_its_words_however_they_are_joined():
    sentences, tags = tagged_examples()
    joined = Tagger("bert-tiny", **BRIEF).fit([sum(sentences, [])] * 2, [sum(tags, [])] * 2)
    # Each text's 528 words are two windows, and each window counts as 13 sentences, which fill a batch.
    assert joined.recipe_["batch_size"] == 1 and len(joined.updates_) == 4


def test_a_tagger_that_gives_one_tag_is_warned_of_and_can_be_cross_validated():
    sentences, tags = tagged_examples()
    marks = [[int(tag != "O") for tag in row] for row in tags]
    tagger = Tagger("bert-tiny", **BRIEF)
    assert list(map(len, cross_val_predict(tagger, sentences, marks, cv=2))) == list(map(len, sentences))
    tagger.fit(sentences, marks).network.classifier.bias.detach()[0] = 100
    with pytest.warns(MinibertWarning, match="always predicts one class, '0'"):
        tagger.evaluate(sentences, marks)


def test_a_handful_of_rows_draws_no_advice_and_a_blank_text_no_answer(classifier):
    assert classifier.score(["dog", "cat", "wolf"], ["animal", "city", "food"]) < 0.5
    with pytest.warns(MinibertWarning, match="blank"):
        assert classifier.predict(["dog", " "], min_score=0.1) == ["animal", None]


def test_a_total_among_the_numbers_is_named():
    numbers = [float(len(text)) for text in TEXTS[:40]]
    with pytest.warns(MinibertWarning, match=f"train row at index 40 has the number {sum(numbers):,g}"):
        Regressor("bert-tiny", **BRIEF).fit([*TEXTS[:40], "Total"], [*numbers, sum(numbers)])
    with pytest.warns(MinibertWarning, match="if it is a total") as caught:
        Regressor("bert-tiny", **BRIEF).fit([*TEXTS[:40], "Subtotal", "Total"], [*numbers, sum(numbers), sum(numbers)])
    assert [str(warning.message).split()[5] for warning in caught] == ["40", "41"]


@needs_data
def test_the_study_runs_each_case_once(tmp_path, capsys):
    flags = ["--problems", "trec,stsb,wnut17", "--models", "tiny", "--rows", "12", "--seeds", "0"]
    for _ in range(2):
        study([*flags, "--records", str(tmp_path / "r.jsonl")])
    assert len((tmp_path / "r.jsonl").read_text().splitlines()) == 2 + 3 * 2
    assert "WNUT-17, tags" in capsys.readouterr().out
