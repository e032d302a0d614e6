"""What users stored with a release opens whole in this one."""

import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from experiments.papers import bert4tc, docbert
from experiments.runner import records
from minibert import Classifier, post_train
from minibert.tasks.per_pair import PairCrossEntropy
from tests.support import ROOT

FORMAT_1 = ROOT / "tests" / "stored" / "format-1"
STOPPED = ROOT / "tests" / "stored" / "format-1-stopped"
EXPECTED = json.loads((FORMAT_1 / "expected.json").read_text())
# The stored models have 18 words and 16 positions.
pytestmark = pytest.mark.filterwarnings("ignore:.*(were cut to 12 tokens|of the tokens are .UNK)")
RUNS = json.loads((STOPPED / "expected.json").read_text())


@pytest.fixture
def copied(tmp_path, monkeypatch):
    for folder in (FORMAT_1, STOPPED):
        shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def assert_ends_as_the_unbroken_run(name, tolerance):
    """The error is measured against how far training moved the encoder."""
    paths = (f"{name}/model.safetensors", f"unbroken/{name}.safetensors", "start/model.safetensors")
    files = [load_file(path) for path in paths]
    # A key's bias changes no attention weight, so its gradient is rounding noise, which Adam magnifies.
    names = [key for key in files[1] if key.startswith("bert.") and not key.endswith("key.bias")]
    ours, theirs, start = (torch.cat([tensors[key].flatten() for key in names]) for tensors in files)
    assert (ours - theirs).norm() < tolerance * (theirs - start).norm()


@pytest.mark.parametrize("name", ["single", "multi"])
def test_a_model_gives_the_same_predictions(name):
    model = Classifier.load(FORMAT_1 / name, device="cpu", precision="fp32")
    np.testing.assert_allclose(model.predict_proba(EXPECTED["texts"]), EXPECTED[name]["scores"], atol=1e-5)
    assert model.predict(EXPECTED["texts"]) == EXPECTED[name]["predictions"]


def test_a_plain_run_resumes(copied):
    steps, model = [], Classifier("start", **EXPECTED["stopped"]["options"])
    model.fit(EXPECTED["texts"], EXPECTED["labels"], out="stopped", resume=True, on_step=lambda n, _: steps.append(n))
    assert steps[0] > 1
    np.testing.assert_allclose(model.predict_proba(EXPECTED["texts"]), EXPECTED["stopped"]["scores"], atol=1e-4)


@pytest.mark.parametrize("name", RUNS["classifiers"])
def test_a_stopped_classifier_resumes(name, copied, monkeypatch):
    # Two classes' pairs are now shuffled together. In the order of before, the rest must be what it would have been.
    monkeypatch.setattr(PairCrossEntropy, "kept_together", 1)
    run, steps = RUNS["classifiers"][name], []
    model = Classifier("start", **run["options"])
    model.fit(
        RUNS["texts"], run["labels"], dev=run.get("dev"), out=name, resume=True, on_step=lambda n, _: steps.append(n)
    )
    assert steps[0] == run["stop"] + 1
    assert [epoch["dev_score"] for epoch in model.history_] == pytest.approx(run["dev_scores"])
    losses = [epoch["loss"] for epoch in model.history_]
    if run["options"]["dropout"]:  # other masks may be drawn from here on
        assert losses[0] == pytest.approx(run["losses"][0], abs=1e-6) and np.isfinite(losses).all()
        return
    is_exact = run["options"]["precision"] == "fp32"
    assert losses == pytest.approx(run["losses"], abs=1e-4 if is_exact else 1e-2)
    assert_ends_as_the_unbroken_run(name, 1e-3 if is_exact else 0.05)
    columns = [model.classes_.tolist().index(label) for label in run["classes"]]
    scores = model.set_params(precision="fp32").predict_proba(RUNS["texts"])[:, columns]
    np.testing.assert_allclose(scores, run["scores"], atol=1e-4 if is_exact else 1e-2)


@pytest.mark.parametrize("name", RUNS["post_training"])
def test_stopped_post_training_resumes(name, copied):
    run, steps = RUNS["post_training"][name], []
    report = post_train(RUNS["documents"], name, resume=True, on_step=lambda n, _: steps.append(n), **run["options"])
    assert steps[0] == run["stop"] + 1 and report == pytest.approx(run["report"], abs=1e-3)
    assert_ends_as_the_unbroken_run(name, 1e-3)


def test_a_record_is_read():
    [record] = records.read(FORMAT_1 / "records.jsonl")
    assert (record["dataset"], record["settings"]["aux"], record["test_rows"]) == ("trec", "none", 500)
    assert record["settings"]["head_lr"] == 2e-5 and records.find([record], bert4tc.cell("trec")) is record


def test_a_record_gains_the_defaults_that_it_left_out(tmp_path):
    stated = {"multi_label": True, "epochs": 5, "lr": 2e-5, "max_length": 256}
    old = {"format_version": 1, "dataset": "reuters", "scale": "paper", "seed": 0, "settings": stated}
    lines = [json.dumps(old | {"model": model}) for model in ("bert-base-uncased", "another")]
    (tmp_path / "records.jsonl").write_text("\n".join(lines))
    base, other = records.read(tmp_path / "records.jsonl")
    assert records.find([base], docbert.DEFAULTS) is base and other["settings"]["head_lr"] is None
    expected = {"head_lr": 6.4 / 768, "prior_bias": True, "batch_size": 24, "pooling": "cls", "long": "head"}
    assert base["settings"] == stated | expected | {"aux": "none"}
