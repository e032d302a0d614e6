"""The model folders and stopped runs of every kind that 0.2.0 stored open whole, and go on as they would have."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

import minibert
from tests.support import ROOT

STORED = ROOT / "tests" / "stored" / "format-2"
EXPECTED = json.loads((STORED / "expected.json").read_text())
# The stored models have 18 words and 16 positions, and they learn little.
pytestmark = pytest.mark.filterwarnings("ignore::minibert.MinibertWarning")


@pytest.fixture
def copied(tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def texts_of(run):
    return [tuple(text) for text in EXPECTED["pairs"]] if run["texts"] == "pairs" else EXPECTED[run["texts"]]


def train(run, out, **arguments):
    """Make the call that `run` describes."""
    texts, options = texts_of(run), EXPECTED["options"] | run["options"]
    labels = pd.DataFrame(run["table"]) if "table" in run else run.get("labels")
    arguments |= run.get("arguments", {})
    if run["call"] == "distill":
        return minibert.distill("finished/single", texts, labels, out=out, **arguments, **options)
    if run["call"] in ("post_train", "pretrain"):
        return getattr(minibert, run["call"])(texts, out, **arguments, **options)
    estimator = getattr(minibert, run["call"])
    model = estimator.load(run["loaded"]).set_params(**options) if "loaded" in run else estimator(**options)
    return model.fit(texts, labels, out=out, **arguments)


def answers(run, folder):
    """The numbers that the model in `folder` gives for the run's texts."""
    texts = texts_of(run)
    if run["call"] in ("post_train", "pretrain"):
        return minibert.Bert.load(folder, device="cpu").embed(texts[:3])
    estimator = getattr(minibert, run["call"].replace("distill", "Classifier"))
    model = estimator.load(folder, device="cpu", precision="fp32")
    if run["call"] == "Regressor":
        return model.predict(texts)
    scores = model.predict_proba(texts)
    return np.concatenate(scores) if run["call"] == "Tagger" else scores


def encoder_weights(folder):
    tensors = load_file(f"{folder}/model.safetensors")
    # A key's bias changes no attention weight, so its gradient is rounding noise, which Adam magnifies.
    names = [name for name in sorted(tensors) if name.startswith("bert.") and not name.endswith("key.bias")]
    return torch.cat([tensors[name].flatten() for name in names])


def our_settings(folder):
    with open(f"{folder}/config.json") as file:
        return json.load(file)["minibert"]


@pytest.mark.parametrize("name", EXPECTED["runs"])
def test_a_model_gives_the_same_answers(name):
    run = EXPECTED["runs"][name]
    np.testing.assert_allclose(answers(run, STORED / "finished" / name), run["answers"], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", EXPECTED["runs"])
def test_a_stopped_run_ends_as_the_unbroken_one_did(name, copied):
    run, steps = EXPECTED["runs"][name], []
    train(run, f"stopped/{name}", resume=True, on_step=lambda step, _: steps.append(step))
    assert steps[0] == run["stop"] + 1

    ours, theirs = our_settings(f"stopped/{name}"), our_settings(f"finished/{name}")
    for key in ("input", "pooling", "labels", "label_words", "tags", "columns"):
        assert ours.get(key) == theirs.get(key), key
    assert ours.get("thresholds", []) == pytest.approx(theirs.get("thresholds", []), abs=1e-3)
    assert ours["training"].get("best_epoch") == theirs["training"].get("best_epoch")
    for epoch, unbroken in zip(ours["training"]["history"], theirs["training"]["history"], strict=True):
        assert epoch["loss"] == pytest.approx(unbroken["loss"], abs=1e-4)
        assert epoch["dev_score"] == pytest.approx(unbroken["dev_score"], abs=1e-3)
    np.testing.assert_allclose(encoder_weights(f"stopped/{name}"), encoder_weights(f"finished/{name}"), atol=1e-3)
    np.testing.assert_allclose(answers(run, f"stopped/{name}"), run["answers"], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", EXPECTED["runs"])
def test_a_finished_run_is_found_to_have_ended(name, copied):
    run, steps = EXPECTED["runs"][name], []
    train(run, f"finished/{name}", resume=True, on_step=lambda step, _: steps.append(step))
    assert not steps
    np.testing.assert_allclose(answers(run, f"finished/{name}"), run["answers"], rtol=1e-5, atol=1e-5)


def test_a_saved_encoder_gives_the_same_vectors():
    bert = minibert.Bert.load(STORED / "start", device="cpu")
    np.testing.assert_allclose(bert.embed(EXPECTED["texts"]), EXPECTED["vectors"], atol=1e-5)


def test_a_run_of_format_1_that_was_stopped_again_keeps_its_dev_rows(copied):
    older = ROOT / "tests" / "stored" / "format-1-stopped"
    expected, steps = json.loads((older / "expected.json").read_text()), []
    run = expected["classifiers"]["mixed-case"]
    shutil.rmtree("start")
    shutil.copytree(older.with_name("format-1") / "start", "start")
    model = minibert.Classifier("start", **run["options"])
    model.fit(expected["texts"], run["labels"], out="stopped-twice", resume=True, on_step=lambda n, _: steps.append(n))
    assert steps[0] == EXPECTED["stopped_twice"]["stop"] + 1
    assert model.dev_rows_.tolist() == EXPECTED["stopped_twice"]["dev_rows"]
    assert [epoch["dev_score"] for epoch in model.history_] == pytest.approx(run["dev_scores"])
