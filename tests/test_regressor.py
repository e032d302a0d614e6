import json
import re

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn import metrics
from sklearn.base import clone, is_regressor
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from minibert import Classifier, MinibertError, MinibertWarning, Regressor
from minibert.checkpoint.reading import Checkpoint
from tests.support import FAST, examples, tiny, write_csv

TEXTS, LABELS = examples()
NUMBERS = np.array(
    [{"animal": 1, "city": 2.5, "food": 4}[label] + len(text) / 100 for text, label in zip(TEXTS, LABELS, strict=True)]
)


@pytest.fixture(scope="module")
def regressor():
    return Regressor(**FAST).fit(TEXTS, NUMBERS * 100 + 2000)


def theirs(folder, *texts):
    inputs = AutoTokenizer.from_pretrained(folder)(*texts, padding=True, return_tensors="pt")
    with torch.no_grad():
        return AutoModelForSequenceClassification.from_pretrained(folder)(**inputs).logits[:, 0].numpy()


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (-1e12, 5), (1, 1e10)])
def test_the_scale_of_the_targets_changes_nothing(regressor, scale, shift, tmp_path):
    model = Regressor(**FAST).fit(TEXTS, NUMBERS * scale + shift, out=tmp_path)
    assert model.score(TEXTS, NUMBERS * scale + shift) > 0.85
    assert np.array_equal(Regressor.load(tmp_path, precision="fp32").predict(TEXTS), model.predict(TEXTS))
    if scale > 0:
        usual = (regressor.predict(TEXTS) - 2000) / 100
        np.testing.assert_allclose((model.predict(TEXTS) - shift) / scale, usual, atol=0.02)


def test_scores_are_scipys_and_scikit_learns(regressor):
    rng = np.random.default_rng(0)
    true, weights = (NUMBERS * 100 + 2000 + rng.normal(0, 50, 96)).round(-2), rng.integers(1, 4, 96)  # with ties
    ours, repeated = regressor.predict(TEXTS).repeat(weights), true.repeat(weights)
    expected = {
        "rows": 96,
        "pearson": stats.pearsonr(ours, repeated)[0],
        "spearman": stats.spearmanr(ours, repeated)[0],
        "rmse": metrics.root_mean_squared_error(repeated, ours),
        "mae": metrics.mean_absolute_error(repeated, ours),
        "r2": metrics.r2_score(repeated, ours),
    }
    assert regressor.evaluate(TEXTS, true, sample_weight=weights) == pytest.approx(expected)
    assert is_regressor(clone(regressor))


def test_transformers_gives_the_same_numbers_in_the_targets_units(tmp_path):
    pairs = [("look at", text) for text in TEXTS]
    model = Regressor(**FAST).fit(pairs, NUMBERS * 10, out=tmp_path)
    np.testing.assert_allclose(theirs(tmp_path, ["look at"] * 96, TEXTS), model.predict(pairs), atol=2e-4)
    # A change that was made there, with our settings still in config.json, holds here.
    changed = AutoModelForSequenceClassification.from_pretrained(tmp_path)
    changed.classifier.bias.data += 7
    changed.save_pretrained(tmp_path)
    loaded = Regressor.load(tmp_path, precision="fp32")
    np.testing.assert_allclose(loaded.predict(pairs), model.predict(pairs) + 7, atol=2e-4)


def test_a_cross_encoder_from_the_hub(tmp_path):
    name, query = "cross-encoder/ms-marco-MiniLM-L6-v2", "How many people live in Berlin?"
    passages = ["Berlin has 3.5 million inhabitants.", "Bread is made of flour."]
    ranker, pairs = Regressor.load(name, precision="fp32"), [(query, passage) for passage in passages]
    np.testing.assert_allclose(ranker.predict(pairs), theirs(name, [query] * 2, passages), atol=2e-4)
    np.testing.assert_allclose(ranker.predict(passages), theirs(name, passages), atol=2e-4)
    ranker.save(tmp_path)
    assert np.array_equal(Regressor.load(tmp_path, precision="fp32").predict(pairs), ranker.predict(pairs))
    with pytest.raises(MinibertError, match="is a regressor, and not a classifier: open it with Regressor.load"):
        Classifier.load(name)


def test_an_error_chooses_the_epoch_where_it_is_lowest():
    model = Regressor(**FAST, metric="rmse").fit(TEXTS, NUMBERS)
    by_epoch = [epoch["dev_score"] for epoch in model.history_]
    assert model.dev_scores_["rmse"] == min(by_epoch) < by_epoch[0]


def test_study_gives_the_targets_units(regressor):
    [value], explanation = regressor.predict(["cheese again"]), regressor.explain("cheese again")
    assert float(regressor.trace("cheese again").class_logits) == pytest.approx(value) == explanation.logit
    assert sum(word.attribution for word in explanation.words) == pytest.approx(
        value - explanation.baseline_logit, 0.03
    )
    assert regressor.head_importance(TEXTS[:3], NUMBERS[:3]).all() and "cheese" in regressor.inspect("cheese").html


@pytest.mark.parametrize(
    ("numbers", "cause"),
    [
        ([3, 3], "nothing to learn"),
        ([1, "high"], "row 1, 'high' is not a number"),
        ([1, np.inf], "past the limit"),
        ([0, 1e-200], "less than the limit"),
    ],
)
def test_bad_targets(numbers, cause):
    with pytest.raises(MinibertError, match=cause):
        Regressor(**FAST).fit(["a", "b"], numbers)


def test_a_missing_number_costs_only_its_row(regressor):
    with pytest.warns(MinibertWarning, match="left out for a blank label, at index 0, 1"):
        assert regressor.evaluate(TEXTS, [None, np.nan, *(NUMBERS * 100 + 2000)[2:]])["rows"] == 94
        assert regressor.evaluate(TEXTS, np.ma.array(NUMBERS * 100 + 2000, mask=np.arange(96) < 2))["rows"] == 94


@pytest.mark.parametrize(
    "labels",
    [
        NUMBERS,
        NUMBERS.astype(str),
        np.arange(96) * 1000,
        NUMBERS[::12],
        ["NA", *(str(n).replace(".", ",") for n in NUMBERS[1:])],
    ],
)
def test_a_classifier_refuses_measurements(labels):
    with pytest.raises(MinibertError, match="continuous.*Regressor"):
        tiny().fit(TEXTS[: len(labels)], labels)


@pytest.mark.parametrize("labels", [np.arange(20) % 10 / 2 + 0.5, np.arange(96) % 77, np.arange(96) % 8 * 100])
def test_half_stars_and_numbered_classes_stay_classes(labels):
    assert len(tiny(epochs=1, dev_share=0).fit(TEXTS[: len(labels)], labels).classes_) == len(set(labels))


def test_the_commands(cli, tmp_path):
    data, out = (
        write_csv(tmp_path / "stars.csv", [("review", "rating"), *zip(TEXTS, NUMBERS, strict=True)]),
        tmp_path / "m",
    )
    flags = ("--out", out, "--model", "bert-tiny", "--lr", 1e-3, "--batch-size", 8, "--epochs", 6)
    assert "--task regress" in cli("train", data, *flags).err
    assert (
        "--aux does not apply to --task regress" in cli("train", data, *flags, "--task", "regress", "--aux", "aa").err
    )
    assert "dev R² 0." in cli("train", data, *flags, "--task", "regress").out
    scores = json.loads(cli("evaluate", out, data, "--json").out)
    low, high = re.search(r"R² .*interval (\S+) to (\S+)\)", cli("evaluate", out, data).out).groups()
    assert scores["pearson"] > 0.9 and float(low) < scores["r2"] < float(high)
    values = [json.loads(line)["value"] for line in cli("predict", out, data, "--json").out.splitlines()]
    assert values == Regressor.load(out).predict(TEXTS).tolist()
    assert cli("predict", out, data, "--out", tmp_path / "a.csv").status == cli("explain", out, "a dog").status == 0
    assert (tmp_path / "a.csv").read_text().splitlines()[1].startswith(f"1,,{values[0]},dog")
    bad = write_csv(tmp_path / "bad.csv", [("review", "rating"), ("a", 1), ("b", "3,500")])
    assert "bad.csv, line 3: in 'rating', '3,500' is not a number: write it with a" in cli("evaluate", out, bad).err

    def goes_on_as(labels, *flags):
        more = write_csv(tmp_path / "more.csv", [("review", "rating"), *zip(TEXTS, labels, strict=False)])
        cli("train", more, "--model", out, "--out", tmp_path / "more", "--overwrite", "--epochs", 1, *flags)
        return Checkpoint(tmp_path / "more").head.kind

    assert goes_on_as([1, 2, 3, 4]) == "regress"
    assert goes_on_as(["good", "bad"]) == goes_on_as([1, 2], "--multi-label") == "classify"
