import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from minibert import Classifier, MinibertError, MinibertWarning, QuestionAnswerer, Regressor, Tagger
from minibert.tasks.task import Objective
from minibert.training.optimizer import warm_up_and_decay
from minibert.training.state import StateFile
from tests.support import ROOT, TORCHRUN, examples, flat_weights, script_dev_scores, tiny, write_csv
from tests.training import launched

TEXTS, LABELS = examples()
TEN = TEXTS[::10], LABELS[::10]


def assert_same_updates(one, other):
    start = flat_weights(tiny(epochs=1, lr=1e-30).fit(*TEN))
    assert (flat_weights(one) - flat_weights(other)).norm() < 1e-3 * (flat_weights(one) - start).norm()


def test_the_rate_rises_for_a_tenth_and_falls_to_zero():
    rates = [warm_up_and_decay(step, 100) for step in range(101)]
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
    torch.testing.assert_close(*(each.network.encoder.embeddings.word.weight[20_000:] for each in (fast, plain)))
    assert_same_updates(fast, plain)


def test_a_seed_decides_the_result_and_leaves_the_callers_generator_alone():
    state = torch.get_rng_state()
    first, again, other = (flat_weights(tiny(epochs=1, seed=seed).fit(*TEN)) for seed in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other) and torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(("losses", "is_kept"), [([0.3, 0.1, 0.4], [1, 0, 0]), ([0.3, 0.1, 0.2], [0, 0, 1])])
def test_the_best_epoch_is_delivered_and_a_tie_goes_to_the_lower_loss(monkeypatch, tmp_path, losses, is_kept):
    heads = script_dev_scores(monkeypatch, [0.9, 0.5, 0.9], losses)
    assert tiny(epochs=3, metric="accuracy").fit(TEXTS, LABELS, out=tmp_path).dev_scores_["accuracy"] == 0.9
    assert [torch.equal(Classifier.load(tmp_path).network.classifier.weight, head) for head in heads] == is_kept


def test_patience(monkeypatch):
    script_dev_scores(monkeypatch, [0.5, 0.7, 0.6, 0.7, 0.9])
    assert len(tiny(epochs=5, patience=2).fit(TEXTS, LABELS).history_) == 4


def test_a_lasting_nan_stops_the_run_and_the_last_good_model_survives(monkeypatch, tmp_path):
    loss, factor = Objective.loss, [1.0]
    monkeypatch.setattr(Objective, "loss", lambda *inputs: loss(*inputs) * factor[0])

    def spoil(step, tokens):
        if step == 14:
            factor[0] = torch.nan

    with pytest.raises(MinibertError, match="NaN.*epoch 1 is the last good one"):
        tiny().fit(TEXTS, LABELS, out=tmp_path, on_step=spoil)
    assert np.isfinite(Classifier.load(tmp_path).predict_proba(TEXTS)).all()


def test_running_out_of_memory_names_the_options_that_help(monkeypatch):
    monkeypatch.setattr(Objective, "loss", lambda *_: torch.empty(2**55))
    with pytest.raises(MinibertError, match="out of memory.*gradient_checkpointing=True"):
        tiny().fit(*TEN)


def test_a_model_that_always_predicts_one_class_is_reported():
    labels = ["rare" if row % 5 == 0 else "common" for row in range(100)]
    with pytest.warns(MinibertWarning, match="always predicts one class, 'common'.*majority baseline 0.800"):
        tiny(lr=0.01, epochs=2).fit([*TEXTS, "a", "b", "c", "d"], labels)


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    """What `launched.py` leaves when two processes run it."""
    folder = tmp_path_factory.mktemp("two")
    write_csv(folder / "rows.csv", [("text", "label"), *zip(TEXTS, LABELS, strict=True)])
    command = [*TORCHRUN, "-m", launched.__name__, folder]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    ranks = [json.loads((folder / f"rank-{rank}.json").read_text()) for rank in (0, 1)]
    return SimpleNamespace(folder=folder, ranks=ranks, out=done.stdout, err=done.stderr)


@pytest.mark.filterwarnings("ignore:the model always predicts")  # after six updates
def test_two_processes_give_the_result_of_one(two):
    one, scores = launched.fit_nine_rows()
    assert_same_updates(one, Classifier.load(two.folder / "nine", device="cpu"))
    assert [rank["nine"] for rank in two.ranks] == [scores, scores]


@pytest.mark.filterwarnings("ignore::minibert.MinibertWarning")  # One epoch teaches little.
def test_two_processes_give_the_other_estimators_the_weights_that_one_does(two, tmp_path):
    launched.fit_other_kinds(tmp_path)
    for kind, task in ((Regressor, "numbers"), (Tagger, "tags")):
        alone, together = (kind.load(folder / task) for folder in (tmp_path, two.folder))
        torch.testing.assert_close(flat_weights(together), flat_weights(alone), atol=1e-4, rtol=0)
        assert together.dev_scores_ == pytest.approx(alone.dev_scores_, abs=1e-3)

    # A bias that all tokens share changes no probability, so Adam moves it by rounding alone.
    alone, together = (QuestionAnswerer.load(folder / "answers") for folder in (tmp_path, two.folder))
    logits = [each.trace("Which city?", "in rome").class_logits.log_softmax(dim=0) for each in (alone, together)]
    torch.testing.assert_close(*logits, atol=1e-3, rtol=0)
    assert together.dev_scores_ == pytest.approx(alone.dev_scores_, abs=1e-3)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the threads' names from /proc")
def test_no_thread_of_gloos_outlives_python(two):
    """Now and then, one that did would abort a process whose work was done."""
    assert all(rank["threads"] > 0 and rank["threads_at_exit"] == 0 for rank in two.ranks)


def test_a_signal_to_one_process_stops_all_at_one_step_with_the_state_saved(two):
    assert StateFile(two.folder / "stopped").header()["progress"]["step"] == 3


def test_the_command_line_under_torchrun_speaks_once(two):
    assert json.loads(two.out)["dev"]["rows"] == 9 and two.err.count("rows:") == 1, two.err


def test_only_training_is_shared_and_gradients_are_summed_once_in_fp32(two):
    found = two.ranks[1]
    assert {dtype for dtype, _ in found["sums"]} == {"torch.float32"} and found["test_rows"] == 96
    assert sum(is_last for _, is_last in found["sums"]) == 2 * 4  # epochs × updates, each of three passes
    saved = Classifier.load(two.folder / "watched", device="cpu", precision="fp32")
    np.testing.assert_allclose(found["scores"], saved.predict_proba(TEXTS[:5]), atol=1e-6)


@pytest.mark.parametrize("stray", [{"RANK": "1"}, {"RANK": "1", "LOCAL_RANK": "1", "WORLD_SIZE": "2"}])
def test_a_stray_rank_changes_nothing(stray, cli, table, tmp_path, monkeypatch):
    for name, value in stray.items():
        monkeypatch.setenv(name, value)
    status, out, err = cli("train", table, "--out", tmp_path / "model", "--model", "bert-tiny", "--epochs", 1)
    assert status == 0 and "the model is in" in out and "rows:" in err
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")  # prediction answers even in a real launch
    assert len(cli("predict", tmp_path / "model", "--text", "a", "b").out.splitlines()) == 2


def test_a_log_gets_lines_and_no_bar(cli, table, tmp_path, monkeypatch):
    monkeypatch.setattr("minibert.training.progress.SECONDS_BETWEEN_LINES", 0)
    err = cli("train", table, "--out", tmp_path / "model", "--model", "bert-tiny", "--epochs", 3).err
    assert "epoch 2/3, update 22/33: loss" in err and "\r" not in err


def test_training_goes_on_when_nobody_reads_its_progress(table, tmp_path):
    train = [sys.executable, "-m", "minibert", "train", table, "--out", tmp_path / "model", "--model", "bert-tiny"]
    with subprocess.Popen([*train, "--epochs", "3"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        process.stdout.close()
        assert process.wait() == 0
    assert len(Classifier.load(tmp_path / "model").history_) == 3
