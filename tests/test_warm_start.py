"""Going on from a trained model, and keeping parts of it as they are."""

import numpy as np
import pandas as pd
import pytest
import torch

from minibert import Bert, Classifier, MinibertError, MinibertWarning, Regressor, Tagger
from minibert.data.labels import Labels
from minibert.tasks.classification import ClassifierOptions
from minibert.tasks.single_label import SingleLabel
from minibert.tasks.tokenized import TokenizedSplit
from minibert.training.state import StateFile
from tests.support import FAST, examples, tagged_examples, tiny, write_csv

TEXTS, LABELS = examples()
STILL = {"epochs": 1, "lr": 1e-30, "head_lr": 1e-30, "dev_share": 0}  # a run that changes nothing


def rows_of(*labels):
    return zip(*((text, label) for text, label in zip(TEXTS, LABELS, strict=True) if label in labels), strict=True)


def test_the_head_keeps_all_its_labels_and_gains_the_new(classifier, saved, cli, tmp_path):
    texts, labels = rows_of("city")
    data = write_csv(tmp_path / "a.csv", [("text", "label"), *zip(texts, labels, strict=True), ("red", "colour")])
    still = ("--lr", 1e-30, "--head-lr", 1e-30, "--epochs", 1)
    result = cli("train", data, "--model", saved, "--out", tmp_path / "m", *still)
    assert "its head is kept, with all its 3 labels, and gains colour" in result.err
    model = Classifier.load(tmp_path / "m", precision="fp32")
    assert model.class_names_ == ["animal", "city", "colour", "food"]
    scores = model.predict_proba(TEXTS)[:, [0, 1, 3]]
    np.testing.assert_allclose(scores / scores.sum(axis=1, keepdims=True), classifier.predict_proba(TEXTS), atol=1e-5)


def test_a_label_that_the_new_rows_lack_is_not_pushed_down(saved):
    assert tiny(model=saved, lr=2e-4).fit(*rows_of("city", "food")).score(TEXTS, LABELS) > 0.9
    task, logits = SingleLabel.of(Labels(list("abc"))), torch.tensor([[1.0, 0, 0.5], [1, 0, 2]], requires_grad=True)
    split = TokenizedSplit(None, task.encode(["a", "b"], "train"), np.ones(2), np.arange(2))
    task.objective(split).for_training(ClassifierOptions()).row_losses(
        logits, torch.tensor([0, 0]), torch.ones(2)
    ).sum().backward()
    assert (logits.grad[:, 2] > 0).tolist() == [False, True]  # only where it wins


def test_warm_start_decides_either_way(saved):
    def classes(labels, **options):
        return tiny(model=saved, **STILL, **options).fit(["a", "b"], labels).classes_.tolist()

    with pytest.warns(MinibertWarning, match="dropped, since the rows have none of them: to keep them, pass warm_st"):
        assert classes(["x", "y"]) == ["x", "y"]
    assert classes(["city", "y"], warm_start=False) == ["city", "y"]
    assert classes(["x", "y"], warm_start=True) == ["animal", "city", "food", "x", "y"]
    with pytest.warns(MinibertWarning, match="dropped, since aux"):
        assert classes(["city", "y"], aux="aa") == ["city", "y"]  # such a head has other outputs
    with pytest.raises(MinibertError, match="cannot be kept with another aux"):
        classes(["city", "y"], aux="aa", warm_start=True)


@pytest.mark.parametrize("options", [{"aux": "awa", "template": "About {}."}, {"pooling": "max", "multi_label": True}])
def test_a_kept_head_reads_as_it_was_trained(options, tmp_path):
    first = tiny(**options, epochs=1, dev_share=0, label_words={"city": "town"}).fit(TEXTS, LABELS, out=tmp_path)
    second = tiny(model=tmp_path, **STILL).fit(TEXTS[::4], LABELS[::4])
    np.testing.assert_allclose(second.predict_proba(TEXTS), first.predict_proba(TEXTS), atol=1e-6)


def test_a_second_fit_goes_on_only_if_asked(classifier, saved):
    model = Classifier.load(saved, precision="fp32").set_params(**STILL, warm_start=True, quiet=True)
    model.network.classifier.bias.data[0] += 1
    before = model.predict_proba(TEXTS)
    np.testing.assert_allclose(model.fit(TEXTS, LABELS).fit(TEXTS, LABELS).predict_proba(TEXTS), before, atol=1e-6)
    assert model.set_params(warm_start=None).fit(TEXTS, LABELS).predict_proba(TEXTS).max() < 0.5  # from bert-tiny


def test_columns_of_labels_are_matched_by_name():
    table = pd.get_dummies(LABELS).astype(int)
    model = tiny(multi_label=True, warm_start=True).fit(TEXTS, table)
    before = model.predict_proba(TEXTS)
    assert model.set_params(**STILL).fit(TEXTS, table[["food", "animal"]]).class_names_ == ["food", "animal", "city"]
    np.testing.assert_allclose(model.predict_proba(TEXTS), before[:, [2, 0, 1]], atol=1e-6)


def test_columns_named_by_numbers_are_not_taken_for_positions(tmp_path):
    table = pd.get_dummies(LABELS).astype(int).set_axis([1, 2, 3], axis=1)
    model = tiny(multi_label=True, threshold={1: 0.3}).fit(TEXTS, table, out=tmp_path)
    for each in (model, Classifier.load(tmp_path)):
        assert each.thresholds_.tolist() == [0.3, 0.5, 0.5] and (each.predict(TEXTS) == table.to_numpy()).mean() > 0.95
    with pytest.warns(UserWarning, match="no column for 3"):
        assert model.evaluate(TEXTS, table[[1, 2]])["per_label"]["3"]["support"] == 0
    again = tiny(model=tmp_path, **STILL).fit(TEXTS, table.to_numpy())
    assert again.class_names_ == ["1", "2", "3"]
    np.testing.assert_allclose(again.predict_proba(TEXTS), model.predict_proba(TEXTS), atol=1e-6)


def test_a_kept_head_brings_its_columns_and_its_folder_is_spared(cli, tmp_path):
    numbers = [len(label) // 6 + (label == "city") * 2 for label in LABELS]
    tiny().fit(TEXTS, numbers, out=tmp_path / "a", columns={"text": "note", "label": "kind"})
    data = write_csv(tmp_path / "a.csv", [("note", "kind"), ("dog", 1), ("paris", 2)])
    assert cli("train", data, "--model", tmp_path / "a", "--out", tmp_path / "b", "--epochs", 1).status == 0
    loaded = Classifier.load(tmp_path / "b").set_params(warm_start=True)
    assert loaded.classes_.tolist() == ["0", "1", "2"]
    with pytest.raises(MinibertError, match="is the loaded model's folder"):
        loaded.fit(TEXTS, numbers, out=tmp_path / "b", overwrite=True)


def test_numbers_and_tags(tmp_path):
    numbers, (sentences, tags) = np.array([100.0 + len(text) for text in TEXTS]), tagged_examples()
    first = Regressor(**FAST).fit(TEXTS, numbers, out=tmp_path / "numbers")
    again = FAST | STILL | {"model": tmp_path / "numbers"}
    np.testing.assert_allclose(Regressor(**again).fit(TEXTS[:30], numbers[:30]).predict(TEXTS), first.predict(TEXTS))
    assert Regressor(**again, warm_start=True).fit(TEXTS, numbers * 1e6).score(TEXTS, numbers * 1e6) > 0.5
    tagger = Tagger(**FAST, warm_start=True).fit(sentences, tags)
    before = tagger.predict(sentences)
    tagger.set_params(**STILL).fit([["red", "dog"]], [["B-colour", "B-animal"]])
    assert len(tagger.classes_) == 6 and tagger.predict(sentences) == before


def test_frozen_layers_stay_get_no_gradient_and_resume(tmp_path):
    def stop(step, _):
        if step == 13:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        tiny(freeze=1).fit(TEXTS, LABELS, out=tmp_path, on_step=stop)
    state = (StateFile(tmp_path).folder / "state.safetensors").read_bytes()
    assert b"exp_avg.encoder.layers.1" in state and b"exp_avg.encoder.layers.0" not in state
    with pytest.raises(MinibertError, match="started with freeze 1"):
        tiny().fit(TEXTS, LABELS, out=tmp_path, resume=True)
    encoder = tiny(freeze=1).fit(TEXTS, LABELS, out=tmp_path, resume=True).network.encoder
    start = Bert.load("bert-tiny", device="cpu").network.encoder.state_dict()
    for name, weight in encoder.named_parameters():
        assert weight.requires_grad and torch.equal(weight, start[name]) != name.startswith("layers.1")
    with pytest.raises(MinibertError, match="freeze is 3, but bert-tiny has 2 layers"):
        tiny(freeze=3).fit(TEXTS, LABELS)
