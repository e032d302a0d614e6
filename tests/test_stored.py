"""What users stored with a release opens whole in this one."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file, save_file

from experiments.papers import bert4tc, docbert
from experiments.runner import records
from minibert import Classifier, MinibertError, post_train
from minibert.checkpoint import migrations
from minibert.tasks.per_pair import PairCrossEntropy
from minibert.training.state import StateFile
from tests.support import ROOT, edit_json

FORMAT_1 = ROOT / "tests" / "stored" / "format-1"
STOPPED = ROOT / "tests" / "stored" / "format-1-stopped"
EXPECTED = json.loads((FORMAT_1 / "expected.json").read_text())
# The stored models have 18 words and 16 positions.
pytestmark = pytest.mark.filterwarnings("ignore:.*(were cut to 12 tokens|is lost to this model)")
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


def stop_as_format_1(folder, **settings):
    """Make the settings of a stopped run as sparse as format 1 left them."""
    path = folder / "resume" / "state.safetensors"
    header = StateFile(folder).header()
    unsaid = ("rules", "chosen", "model_digest", "warm_start", "metric", "freeze", "calibrate", "plain")
    header["run"] = {name: value for name, value in header["run"].items() if name not in unsaid} | settings
    for epoch in header["progress"]["history"]:
        epoch.pop("dev_loss", None)
    save_file(
        {name: tensor.clone() for name, tensor in load_file(path).items()}, path, {"minibert": json.dumps(header)}
    )


def stop_at_update_8(updates, _):
    if updates == 8:
        raise InterruptedError


@pytest.mark.filterwarnings("ignore:the model")
def test_what_format_1_took_for_granted_holds_when_its_run_resumes(copied, tmp_path):
    """It gave a fine-tuned start a new head, read all positions, and knew a table's columns by their numbers."""
    table = pd.DataFrame({"red": [1, 0, 1] * 4, "blue": [0, 1, 1] * 4})
    options = {"epochs": 3, "batch_size": 2, "lr": 0.02, "multi_label": True, "dev_share": 0, "quiet": True}
    Classifier("start", **options).fit(RUNS["texts"], table.assign(third=1), out="tuned")
    begun = Classifier("tuned", warm_start=False, head_lr=6.4 / 8, max_length=16, **options)
    whole = begun.fit(RUNS["texts"], table.to_numpy()).predict_proba(RUNS["texts"])
    with pytest.raises(InterruptedError):
        begun.fit(RUNS["texts"], table.to_numpy(), out="run", on_step=stop_at_update_8)
    stop_as_format_1(tmp_path / "run", head_lr=None, max_length=None)

    with pytest.raises(MinibertError, match="other files of the model tuned"):
        Classifier("single", **options).fit(RUNS["texts"], table, out="run", resume=True)
    resumed = Classifier("tuned", **options).fit(RUNS["texts"], table, out="run", resume=True)
    assert np.array_equal(resumed.predict_proba(RUNS["texts"]), whole)


def test_a_stopped_run_of_format_1_goes_on_under_todays_rules(copied):
    run, steps = RUNS["classifiers"]["two-pairs"], []
    model = Classifier("start", **run["options"])
    model.fit(RUNS["texts"], run["labels"], out="two-pairs", resume=True, on_step=lambda n, _: steps.append(n))
    assert steps[0] == run["stop"] + 1 and len(model.history_) == len(run["losses"])
    assert model.history_[0]["loss"] == pytest.approx(run["losses"][0], abs=1e-6)


def test_a_run_of_format_1_keeps_its_dev_rows_through_another_stop(copied):
    run = RUNS["classifiers"]["mixed-case"]
    model = Classifier("start", **run["options"])
    with pytest.raises(InterruptedError):
        model.fit(RUNS["texts"], run["labels"], out="mixed-case", resume=True, on_step=stop_at_update_8)
    model.fit(RUNS["texts"], run["labels"], out="mixed-case", resume=True)
    assert [epoch["dev_score"] for epoch in model.history_] == pytest.approx(run["dev_scores"])


def test_format_1_left_only_whole_texts_out_of_a_corpus():
    documents, excluded = ["The sky is blue.", "the sky is blue today"], ["the SKY is blue today!"]
    assert migrations.corpus_as_begun({"objective": "mlm"}, documents, excluded) == documents[:1]
    assert migrations.corpus_as_begun({}, documents, excluded) == []


def test_a_local_path_that_format_1_recorded_is_not_saved_again(copied, tmp_path):
    edit_json(
        tmp_path / "single/config.json", lambda config: config["minibert"]["training"]["run"].update(model="/a/b")
    )
    Classifier.load("single").save("again")
    assert Classifier.load("again").model == "b (a folder elsewhere)"
