"""Real processes are killed at several moments, and resumed, with dropout on."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from signal import SIGHUP, SIGINT, SIGKILL, SIGTERM

import pytest

from minibert import Bert, Classifier, MinibertError
from minibert.training import state
from tests.support import examples, tiny, write_csv
from tests.training import faults

PROCESSES = multiprocessing.get_context("forkserver")
# With what a run imports on its way, which takes longer than its training.
PROCESSES.set_forkserver_preload(
    ["minibert.cli.main", "torch._dynamo", "huggingface_hub.file_download", "sklearn.svm", "sklearn.feature_extraction"]
)
STEP = "minibert.training.progress.Meter.count"
MOMENTS = {
    "Ctrl-C after three steps": (STEP, 3, SIGINT),
    "SIGTERM at the end of an epoch": (STEP, 4, SIGTERM),
    "SIGTERM after the last step": ("minibert.training.progress.Meter.end_epoch", 3, SIGTERM),
    "a hang-up during the final save": ("minibert.training.progress.Meter.close", 1, SIGHUP),
    "killed before any save": (STEP, 2, SIGKILL),
    "killed in the second epoch": (STEP, 6, SIGKILL),
    "killed writing the first state": ("minibert.training.state.save_file", 1, SIGKILL),
    "killed writing the second state": ("minibert.training.state.save_file", 2, SIGKILL),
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
    command = [request.param, table, "--model", "bert-tiny", "--epochs", 3, "--device", "cpu", "--quiet"]
    command += ["--lr", 1e-3] * (request.param == "post-train")
    assert run([*command, "--out", folder / "model"]) == 0
    return command, (folder / "model" / "model.safetensors").read_bytes()


@pytest.mark.parametrize("moment", MOMENTS)
def test_a_resumed_run_ends_with_the_same_weights(unbroken, tmp_path, moment):
    (command, weights), signal = unbroken, MOMENTS[moment][2]
    assert run([*command, "--out", tmp_path], *MOMENTS[moment]) == (-SIGKILL if signal == SIGKILL else 128 + signal)
    assert run([*command, "--out", tmp_path, "--resume"]) == 0
    assert (tmp_path / "model.safetensors").read_bytes() == weights
    files = sorted(path.name for path in tmp_path.iterdir())
    summary = ["head_inputs.npz"] if command[0] == "train" else []
    assert files == ["README.md", "config.json", *summary, "model.safetensors", "tokenizer_config.json", "vocab.txt"]


TINY = "--model bert-tiny --epochs 2"
WRITING = "minibert.data.new_files._locked"  # Its file is open, and has not yet been moved into place.
KILLS = {
    f"train ROWS {TINY} --out model": (STEP, 1),
    f"post-train ROWS {TINY} --out model": (STEP, 1),
    "distill SAVED ROWS --epochs 2 --copies 0 --out model": (STEP, 1),
    "pretrain ROWS --epochs 2 --out model": (STEP, 1),
    "predict SAVED ROWS --out answers.csv": (WRITING, 1),
    "evaluate SAVED ROWS --report report.html": (WRITING, 1),
    "embed ROWS --model SAVED --out vectors.npy": (WRITING, 1),
    "inspect dog --model SAVED --out page.html": (WRITING, 1),
    "probe ROWS --model SAVED --out probe.svg": (WRITING, 1),
    "export SAVED --out graph": ("minibert.export.folder.write_graph", 1),
}


@pytest.mark.parametrize("command", KILLS)
def test_after_a_kill_the_same_command_runs_and_leaves_only_its_result(command, cli, saved, tmp_path):
    rows = [("text", "label"), *zip(*(column[::4] for column in examples()), strict=True)]
    (out := tmp_path / "out").mkdir()
    *words, name = command.split()
    files = {"ROWS": write_csv(tmp_path / "rows.csv", rows), "SAVED": saved}
    arguments = [*(files.get(word, word) for word in words), out / name, "--quiet"]
    assert run(arguments, *KILLS[command], SIGKILL) == -SIGKILL
    result = cli(*arguments)
    assert result.status == 0, result.err
    assert list(out.iterdir()) == [out / name] and not list(out.rglob(".*"))


def stop(folder, at=14, **options):
    def on_step(step, tokens):
        if step == at:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        tiny(**options).fit(*examples(), out=folder, on_step=on_step)


def test_state_is_saved_every_few_minutes_and_no_step_is_repeated(tmp_path, monkeypatch, classifier):
    with monkeypatch.context() as patch:
        patch.setattr("minibert.training.trainer.SECONDS_BETWEEN_SAVES", 0)
        stop(tmp_path, at=3)
    steps = []
    resumed = tiny().fit(*examples(), out=tmp_path, resume=True, on_step=lambda step, _: steps.append(step))
    assert steps[0] == 4 and (resumed.predict_proba(["a"]) == classifier.predict_proba(["a"])).all()
    again = tiny().fit(*examples(), out=tmp_path, resume=True, on_step=lambda *_: pytest.fail("it has ended"))
    assert again.history_ == resumed.history_


def test_other_data_or_settings_are_refused_and_nothing_is_lost(tmp_path):
    texts, labels = examples()
    stop(tmp_path)
    with pytest.raises(MinibertError, match="stopped run: go on with resume=True"):
        tiny().fit(texts, labels, out=tmp_path)
    with pytest.raises(MinibertError, match="started with lr 0.001, not 0.002"):
        tiny(lr=2e-3).fit(texts, labels, out=tmp_path, resume=True)
    for other in ((["new", *texts[1:]], labels), (texts, ["food", *labels[1:]])):
        with pytest.raises(MinibertError, match="other data"):
            tiny().fit(*other, out=tmp_path, resume=True)
    assert (tmp_path / "resume" / "state.safetensors").exists() and Classifier.load(tmp_path).predict(["dog"])


def test_a_stopped_run_stays_until_there_is_something_to_replace_it(tmp_path):
    stop(tmp_path)
    state = (tmp_path / "resume" / "state.safetensors").read_bytes()
    with pytest.raises(MinibertError, match="started with lr 0.001, not 0.002"):
        tiny(lr=2e-3).fit(*examples(), out=tmp_path, resume=True, overwrite=True)
    with pytest.raises(ZeroDivisionError):
        tiny(lr=2e-3).fit(*examples(), out=tmp_path, overwrite=True, on_step=lambda *_: 1 / 0)
    assert (tmp_path / "resume" / "state.safetensors").read_bytes() == state

    for lr, first_step in ((1e-3, 12), (2e-3, 1)):  # the second replaces a run that has ended
        steps = []
        switches = {"resume": True, "overwrite": True, "on_step": lambda step, _, steps=steps: steps.append(step)}
        tiny(lr=lr).fit(*examples(), out=tmp_path, **switches)
        assert steps[0] == first_step


def test_the_starting_model_is_known_by_its_content(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (bert := Bert.load("bert-tiny")).save("base")
    stop("out", model=tmp_path / "base")
    bert.save("copy")
    bert.network.encoder.embeddings.word.weight.data[9] += 1
    bert.save("base", overwrite=True)
    with pytest.raises(MinibertError, match="other files of the model base"):
        tiny(model=tmp_path / "base").fit(*examples(), out="out", resume=True)
    tiny(model="./copy").fit(*examples(), out=tmp_path / "out", resume=True)
    with pytest.raises(MinibertError, match="out is the folder of model"):
        tiny(model="base").fit(*examples(), out=tmp_path / "base", overwrite=True)

    tiny(model=tmp_path / "base", epochs=1).fit(*examples(), out="other")
    assert str(tmp_path) not in (tmp_path / "other" / "config.json").read_text()
    with pytest.raises(MinibertError, match="no model 'base .a folder elsewhere"):  # and not whatever ./base now is
        Classifier.load("other").fit(*examples())


def test_a_second_run_into_one_folder_is_refused(tmp_path, classifier):
    def start_another(step, _):
        if step == 1:
            with ThreadPoolExecutor() as pool, pytest.raises(MinibertError, match="in use by another run"):
                pool.submit(tiny().fit, *examples(), out=tmp_path, overwrite=True).result()

    tiny().fit(*examples(), out=tmp_path, on_step=start_another)
    loaded = Classifier.load(tmp_path, device="cpu", precision="fp32")
    assert (loaded.predict_proba(["a"]) == classifier.predict_proba(["a"])).all()


def test_the_same_command_runs_after_a_full_disk_at_the_first_save(tmp_path, monkeypatch):
    def fill_disk(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(MinibertError, match="No space left"):
        patch.setattr(state, "save_file", fill_disk)
        tiny().fit(*examples(), out=tmp_path)
    assert tiny().fit(*examples(), out=tmp_path).predict(["dog"]) == ["animal"]


def test_the_switch_for_speed_tricks_must_stay_as_it_was(tmp_path, monkeypatch):
    stop(tmp_path)
    monkeypatch.setenv("MINIBERT_PLAIN", "1")
    with pytest.raises(MinibertError, match="started with MINIBERT_PLAIN=0"):
        tiny().fit(*examples(), out=tmp_path, resume=True)


def test_newer_state_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(state, "FORMAT_VERSION", 4)
        stop(tmp_path)
    with pytest.raises(MinibertError, match="format 4.*upgrade"):
        tiny().fit(*examples(), out=tmp_path, resume=True)
