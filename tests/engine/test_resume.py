"""Real processes are killed at several moments, and resumed, with dropout on."""

import multiprocessing
from signal import SIGINT, SIGKILL, SIGTERM

import pytest

from minibert import Classifier, MinibertError
from minibert.engine import resume, training
from tests.engine import faults
from tests.support import examples, tiny, write_csv

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["minibert.cli.main"])
STEP = "minibert.engine.updates.Updater.update"
MOMENTS = {
    "Ctrl-C after three steps": (STEP, 3, SIGINT),
    "SIGTERM at the end of an epoch": (STEP, 4, SIGTERM),
    "killed before any save": (STEP, 2, SIGKILL),
    "killed in the second epoch": (STEP, 6, SIGKILL),
    "killed writing the first state": ("minibert.engine.resume.save_file", 1, SIGKILL),
    "killed writing the second state": ("minibert.engine.resume.save_file", 2, SIGKILL),
    "killed writing the model": ("minibert.checkpoint.writing.save_file", 1, SIGKILL),
    "killed moving the model's files": ("pathlib.Path.replace", 3, SIGKILL),
}


def run(*arguments):
    process = PROCESSES.Process(target=faults.run, args=arguments)
    process.start()
    process.join(120)
    return process.exitcode


@pytest.fixture(scope="module", params=["train", "post-train"])
def unbroken(request, tmp_path_factory):
    """A command of three epochs of four steps, and the weights that it ends with."""
    folder = tmp_path_factory.mktemp("unbroken")
    table = write_csv(folder / "rows.csv", [("text", "label"), *zip(*examples(), strict=True)])
    command = [request.param, table, "--model", "bert-tiny", "--lr", 1e-3, "--device", "cpu", "--quiet"]
    assert run([*command, "--out", folder / "model"]) == 0
    return command, (folder / "model" / "model.safetensors").read_bytes()


@pytest.mark.parametrize("moment", MOMENTS)
def test_a_resumed_run_ends_with_the_same_weights(unbroken, tmp_path, moment):
    (command, weights), signal = unbroken, MOMENTS[moment][2]
    assert run([*command, "--out", tmp_path], *MOMENTS[moment]) == (-SIGKILL if signal == SIGKILL else 128 + signal)
    assert run([*command, "--out", tmp_path, "--resume"]) == 0
    assert (tmp_path / "model.safetensors").read_bytes() == weights
    files = sorted(path.name for path in tmp_path.iterdir())
    assert files == ["config.json", "model.safetensors", "tokenizer_config.json", "vocab.txt"]


def stop(folder, at=14):
    def on_step(step, tokens):
        if step == at:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        tiny().fit(*examples(), out=folder, on_step=on_step)


def test_state_is_saved_every_few_minutes_and_no_step_is_repeated(tmp_path, monkeypatch, classifier):
    with monkeypatch.context() as patch:
        patch.setattr(training, "SECONDS_BETWEEN_SAVES", 0)
        stop(tmp_path, at=3)
    steps = []
    resumed = tiny().fit(*examples(), out=tmp_path, resume=True, on_step=lambda step, _: steps.append(step))
    assert steps[0] == 4 and (resumed.predict_proba(["a"]) == classifier.predict_proba(["a"])).all()
    again = tiny().fit(*examples(), out=tmp_path, resume=True, on_step=lambda *_: pytest.fail("it has ended"))
    assert again.history_ == resumed.history_


def test_other_data_or_settings_are_refused_and_nothing_is_lost(tmp_path):
    texts, labels = examples()
    stop(tmp_path)
    with pytest.raises(MinibertError, match="stopped run: go on with --resume"):
        tiny().fit(texts, labels, out=tmp_path)
    with pytest.raises(MinibertError, match="started with lr 0.001, not 0.002"):
        tiny(lr=2e-3).fit(texts, labels, out=tmp_path, resume=True)
    for other in ((["new", *texts[1:]], labels), (texts, ["food", *labels[1:]])):
        with pytest.raises(MinibertError, match="other data"):
            tiny().fit(*other, out=tmp_path, resume=True)
    assert (tmp_path / "resume" / "state.safetensors").exists() and Classifier.load(tmp_path).predict(["dog"])


def test_with_overwrite_too_only_another_run_starts_again(tmp_path):
    for lr, first_step in ((1e-3, 12), (2e-3, 1)):
        stop(tmp_path / str(lr))
        steps = []
        switches = {"resume": True, "overwrite": True, "on_step": lambda step, _, steps=steps: steps.append(step)}
        tiny(lr=lr).fit(*examples(), out=tmp_path / str(lr), **switches)
        assert steps[0] == first_step


def test_newer_state_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(resume, "FORMAT_VERSION", 2)
        stop(tmp_path)
    with pytest.raises(MinibertError, match="format 2.*upgrade"):
        tiny().fit(*examples(), out=tmp_path, resume=True)
