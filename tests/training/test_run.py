import json
import subprocess
import sys

import numpy as np
import pytest
import torch

from minibert import Classifier, MinibertError, MinibertWarning, Regressor, Tagger
from minibert.tasks.task import Objective
from minibert.training.optimizer import warm_up_and_decay
from minibert.training.state import StateFile
from tests.support import ROOT, TORCHRUN, examples, flat_weights, script_dev_scores, tiny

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


@pytest.mark.filterwarnings("ignore:the model always predicts")  # after six updates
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


@pytest.mark.skipif(sys.platform != "linux", reason="reads the threads' names from /proc")
def test_no_thread_of_gloos_outlives_python():
    """Now and then, one that did would abort a process whose work was done."""
    script = (
        "import atexit, pathlib\n"
        "names = lambda: [path.read_text() for path in pathlib.Path('/proc/self/task').glob('*/comm')]\n"
        "atexit.register(lambda: print(f\"at exit {sum('gloo' in name for name in names())};\"))\n"
        "from tests.support import examples, tiny\n"
        "model = tiny(epochs=1, dev_share=0).fit(*examples())\n"
        "assert any('gloo' in name for name in names())\n"
    )
    launch = [*TORCHRUN, "--no-python", sys.executable, "-c", script]
    assert subprocess.check_output(launch, cwd=ROOT, text=True, timeout=180).count("at exit 0;") == 2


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
    assert StateFile(tmp_path).header()["progress"]["step"] == 3


def test_the_command_line_under_torchrun_speaks_once(table, tmp_path):
    train = ["train", table, "--out", tmp_path / "model", "--model", "bert-tiny", "--device", "cpu", "--json"]
    train += ["--epochs", "3"]
    done = subprocess.run([*TORCHRUN, "-m", "minibert", *train], capture_output=True, text=True, timeout=180)
    assert json.loads(done.stdout)["dev"]["rows"] == 9 and done.stderr.count("rows:") == 1, done.stderr


def test_only_training_is_shared_and_gradients_are_summed_once_in_fp32(tmp_path):
    script = (
        "import json, os, sys\n"
        "from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook\n"
        "from minibert.training.processes import Processes\n"
        "from tests.support import examples, tiny\n"
        "rank, sums, wrap = os.environ['RANK'], [], Processes.wrap\n"
        "def note(group, bucket):\n"
        "    sums.append((str(bucket.buffer().dtype), bucket.is_last()))\n"
        "    return allreduce_hook(group, bucket)\n"
        "Processes.wrap = lambda *inputs: (model := wrap(*inputs)).register_comm_hook(None, note) or model\n"
        "model = tiny(precision='bf16', accumulate=3, epochs=2).fit(*examples(), test=examples())\n"
        "model.save(sys.argv[1])\n"
        "texts = examples()[0][: 5 if rank == '1' else 0]\n"
        "scores = model.set_params(precision='fp32').predict_proba(texts).tolist() if texts else None\n"
        "json.dump([sums, scores, model.test_scores_['rows']], open(f'{sys.argv[1]}-{rank}.json', 'w'))\n"
    )
    launch = [*TORCHRUN, "--no-python", sys.executable, "-c", script]
    subprocess.run([*launch, tmp_path / "two"], cwd=ROOT, check=True, timeout=180)
    sums, scores, test_rows = json.loads((tmp_path / "two-1.json").read_text())
    assert {dtype for dtype, _ in sums} == {"torch.float32"} and test_rows == 96
    assert sum(is_last for _, is_last in sums) == 2 * 4  # epochs × updates, each of three passes
    saved = Classifier.load(tmp_path / "two", device="cpu", precision="fp32")
    np.testing.assert_allclose(scores, saved.predict_proba(TEXTS[:5]), atol=1e-6)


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
    assert "epoch 2/3, update 8/12: loss" in err and "\r" not in err


def test_training_goes_on_when_nobody_reads_its_progress(table, tmp_path):
    train = [sys.executable, "-m", "minibert", "train", table, "--out", tmp_path / "model", "--model", "bert-tiny"]
    with subprocess.Popen([*train, "--epochs", "3"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        process.stdout.close()
        assert process.wait() == 0
    assert len(Classifier.load(tmp_path / "model").history_) == 3


def test_two_processes_give_a_regressor_and_a_tagger_the_weights_that_one_does(tmp_path):
    script = (
        "import sys\n"
        "from minibert import Regressor, Tagger, Regressor, Tagger\n"
        "from tests.support import FAST, examples, tagged_examples\n"
        "options, texts = FAST | {'epochs': 1, 'dropout': 0.0}, examples()[0]\n"
        "Regressor(**options).fit(texts, list(map(len, texts)), out=sys.argv[1] + '/numbers')\n"
        "Tagger(**options, max_length=8).fit(*tagged_examples(), out=sys.argv[1] + '/tags')\n"
    )
    for name, launch in (("two", [*TORCHRUN, "--no-python"]), ("one", [])):
        subprocess.run([*launch, sys.executable, "-c", script, tmp_path / name], cwd=ROOT, check=True, timeout=180)
    for kind, task in ((Regressor, "numbers"), (Tagger, "tags")):
        one, two = (kind.load(tmp_path / name / task) for name in ("one", "two"))
        torch.testing.assert_close(flat_weights(two), flat_weights(one), atol=1e-4, rtol=0)
        assert two.dev_scores_ == pytest.approx(one.dev_scores_, abs=1e-3)
