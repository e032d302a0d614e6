import json
import subprocess
import sys

import numpy as np
import pytest
import torch

from minibert import Classifier, MinibertError, MinibertWarning
from minibert.engine.optimizer import Optimizer, schedule
from minibert.engine.resume import ResumeState
from minibert.engine.runtime import Runtime
from minibert.tasks.classification import ClassificationTask
from minibert.tasks.fine_tuning import FineTuning
from tests.support import ROOT, examples, flat_weights, small_model, tiny

TEXTS, LABELS = examples()
TEN = TEXTS[::10], LABELS[::10]
TORCHRUN = [
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--nproc-per-node=2",
    "--standalone",
    "--local-addr=127.0.0.1",
]


def assert_same_updates(one, other):
    start = flat_weights(tiny(epochs=1, lr=1e-30).fit(*TEN))
    assert (flat_weights(one) - flat_weights(other)).norm() < 1e-3 * (flat_weights(one) - start).norm()


def test_the_rate_rises_for_a_tenth_and_falls_to_zero():
    rates = [schedule(step, 100) for step in range(101)]
    assert rates[:10] == pytest.approx(np.arange(1, 11) / 10)
    assert np.diff(rates[9:]) == pytest.approx(rates[10] - 1) and rates[100] == 0


def test_accumulation_gives_the_same_updates_with_a_short_last_group():
    options = {"dropout": 0.0, "dev_share": 0, "epochs": 2}
    assert_same_updates(tiny(batch_size=8, **options).fit(*TEN), tiny(batch_size=2, accumulate=4, **options).fit(*TEN))


def test_checkpointing_gives_the_same_updates_with_dropout_on():
    assert_same_updates(tiny(dev_share=0).fit(*TEN), tiny(dev_share=0, gradient_checkpointing=True).fit(*TEN))


def test_unused_word_embeddings_decay_as_if_they_were_updated(monkeypatch):
    fast = tiny(dev_share=0).fit(*TEN)
    monkeypatch.setattr("minibert.text.inputs.Inputs.used_ids", lambda self: None)
    plain = tiny(dev_share=0).fit(*TEN)
    torch.testing.assert_close(*(each._network.encoder.embeddings.word.weight[20_000:] for each in (fast, plain)))
    assert_same_updates(fast, plain)


def test_a_seed_decides_the_result_and_leaves_the_callers_generator_alone():
    state = torch.get_rng_state()
    first, again, other = (flat_weights(tiny(epochs=1, seed=seed).fit(*TEN)) for seed in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other) and torch.equal(state, torch.get_rng_state())


def test_fp16_skips_an_overflowing_step_and_halves_its_loss_scale():
    model = small_model()
    optimizer = Optimizer(model, model, Runtime(torch.device("cpu"), torch.float16), 1e-3, 1e-3)
    optimizer.set_rate(1.0)
    for gradient, moves in ((torch.inf, False), (1.0, True)):
        before = model.classifier.weight.clone()
        for weight in model.parameters():
            weight.grad = torch.full_like(weight, gradient)
        optimizer.collect()
        optimizer.step()
        assert torch.equal(before, model.classifier.weight) != moves and optimizer.loss_scale == 2**13


def script_dev_scores(monkeypatch, scores):
    """Returns the list that receives the head's weights after each epoch."""
    heads, rate = [], FineTuning._rate

    def scripted(self, fitted):
        heads.append(fitted.model.classifier.weight.clone())
        decider, real = rate(self, fitted)
        return decider, real | {"accuracy": scores[len(heads) - 1]}

    monkeypatch.setattr(FineTuning, "_rate", scripted)
    return heads


def test_the_best_epoch_is_delivered(monkeypatch, tmp_path):
    heads = script_dev_scores(monkeypatch, [0.9, 0.5, 0.9])
    assert tiny(epochs=3).fit(TEXTS, LABELS, out=tmp_path).dev_scores_["accuracy"] == 0.9
    assert [torch.equal(Classifier.load(tmp_path)._network.classifier.weight, head) for head in heads] == [1, 0, 0]


def test_patience(monkeypatch):
    script_dev_scores(monkeypatch, [0.5, 0.7, 0.6, 0.7, 0.9])
    assert len(tiny(epochs=5, patience=2).fit(TEXTS, LABELS).history_) == 4


def test_a_lasting_nan_stops_the_run_and_the_last_good_model_survives(monkeypatch, tmp_path):
    loss = ClassificationTask.loss

    def spoil(step, tokens):
        if step == 14:
            monkeypatch.setattr(ClassificationTask, "loss", lambda *inputs: loss(*inputs) * torch.nan)

    with pytest.raises(MinibertError, match="NaN.*epoch 1 is the last good one"):
        tiny().fit(TEXTS, LABELS, out=tmp_path, on_step=spoil)
    assert np.isfinite(Classifier.load(tmp_path).predict_proba(TEXTS)).all()


def test_running_out_of_memory_names_the_options_that_help(monkeypatch):
    monkeypatch.setattr(ClassificationTask, "loss", lambda *_: torch.empty(2**55))
    with pytest.raises(MinibertError, match="out of memory.*--gradient-checkpointing"):
        tiny().fit(*TEN)


def test_a_model_that_always_predicts_one_class_is_reported():
    labels = ["rare" if row % 5 == 0 else "common" for row in range(100)]
    with pytest.warns(MinibertWarning, match="always predicts one class, 'common'.*majority baseline 0.800"):
        tiny(lr=0.01, epochs=2).fit((TEXTS * 2)[:100], labels)


def test_two_processes_give_the_result_of_one(tmp_path):
    """Nine rows in batches of four leave one process without a row in the last step."""
    script = (
        "import json, os, sys\n"
        "from tests.support import examples, tiny\n"
        "texts, labels = (column[::11] for column in examples())\n"
        "model = tiny(dropout=0.0, batch_size=4, epochs=2, dev_share=0).fit(texts, labels, out=sys.argv[1])\n"
        "scores = [model.evaluate(texts[:rows], labels[:rows]) for rows in (5, 1)]\n"
        "json.dump(scores, open(f'{sys.argv[1]}-{os.environ[\"RANK\"]}.json', 'w'))\n"
    )
    launch = [*TORCHRUN, "--no-python", sys.executable, "-c", script]
    subprocess.run([*launch, tmp_path / "two"], cwd=ROOT, check=True, timeout=180)
    texts, labels = TEXTS[::11], LABELS[::11]
    one = tiny(dropout=0.0, batch_size=4, epochs=2, dev_share=0).fit(texts, labels)
    assert_same_updates(one, Classifier.load(tmp_path / "two", device="cpu"))
    for rank in (0, 1):
        scores = json.loads((tmp_path / f"two-{rank}.json").read_text())
        assert scores == [one.evaluate(texts[:rows], labels[:rows]) for rows in (5, 1)]


def test_a_signal_to_one_process_stops_all_at_one_step_with_the_state_saved(tmp_path):
    script = (
        "import os, signal, sys\n"
        "from tests.support import examples, tiny\n"
        "def on_step(step, _):\n"
        "    if step == 2 and os.environ['RANK'] == '1': signal.raise_signal(signal.SIGTERM)\n"
        "try: tiny().fit(*examples(), out=sys.argv[1], on_step=on_step)\n"
        "except KeyboardInterrupt: pass\n"
    )
    subprocess.run(
        [*TORCHRUN, "--no-python", sys.executable, "-c", script, tmp_path], cwd=ROOT, check=True, timeout=180
    )
    assert ResumeState(tmp_path, {}).read_progress().step == 3


def test_the_command_line_under_torchrun_speaks_once(table, tmp_path):
    train = ["train", table, "--out", tmp_path / "model", "--model", "bert-tiny", "--device", "cpu", "--json"]
    done = subprocess.run([*TORCHRUN, "-m", "minibert", *train], capture_output=True, text=True, timeout=180)
    assert json.loads(done.stdout)["dev"]["rows"] == 9 and done.stderr.count("rows:") == 1, done.stderr
