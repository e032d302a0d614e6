"""A model folder as a whole: read during a save, written twice at once, or holding the user's files."""

import errno
import itertools
import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import huggingface_hub
import pytest
import torch
import transformers
from safetensors.torch import load_file

from minibert import MinibertError
from minibert.checkpoint import atomic, writing
from minibert.checkpoint.claims import LOCK_FILE, claimed
from minibert.checkpoint.outputs import check_output
from minibert.checkpoint.reading import Checkpoint
from minibert.model import Config
from minibert.model.heads import PretrainingModel
from minibert.text.wordpiece import Normalization, WordPiece

fcntl = pytest.importorskip("fcntl")
FILES = ["config.json", "model.safetensors", "tokenizer_config.json", "vocab.txt"]
CONFIG = Config(vocab_size=5, hidden_size=4, layers=1, heads=1, feed_forward_size=4, max_positions=8)
WEIGHTS = PretrainingModel(CONFIG).state_dict()
FORK = multiprocessing.get_context("fork")


def save(folder, number):
    """A model that has this number in each of its files."""
    weights = {name: torch.full_like(tensor, number) for name, tensor in WEIGHTS.items()}
    tokenizer = WordPiece(["[UNK]", "[CLS]", "[SEP]", "[MASK]", str(number)], Normalization(number % 2 == 1))
    writing.write_model(folder, writing.Contents(weights, CONFIG, tokenizer, {"number": number}))


def number_in(folder, checkpoint=None):
    checkpoint = checkpoint or Checkpoint(folder)
    model, _ = checkpoint.load(lambda: PretrainingModel(checkpoint.config))
    number, tokenizer = checkpoint.minibert_section["number"], checkpoint.tokenizer
    assert model.nsp.bias[0] == int(tokenizer.vocabulary[4]) == number
    assert tokenizer.normalization.lowercase == number % 2
    return number


def listing(folder):
    return sorted(os.listdir(folder))


def keep_saving(folder, number, stop):
    while not stop.is_set():
        number += 2
        try:
            save(folder, number)
        except MinibertError as error:
            assert "in use" in str(error)


@pytest.mark.parametrize("worker", [threading.Thread, FORK.Process])
def test_loads_during_the_saves_of_two_writers(tmp_path, worker):
    save(tmp_path, 0)
    stop = FORK.Event()
    seen = set()
    writers = [worker(target=keep_saving, args=(tmp_path, first, stop)) for first in (0, 1)]
    for writer in writers:
        writer.start()
    try:
        while len(seen) < 40 and all(writer.is_alive() for writer in writers):
            seen.add(number_in(tmp_path))
    finally:
        stop.set()
        for writer in writers:
            writer.join()
    assert len(seen) == 40 and listing(tmp_path) == FILES
    assert not any(getattr(writer, "exitcode", 0) for writer in writers)


def test_new_weights_that_move_into_place_while_the_old_are_being_mapped(tmp_path, monkeypatch):
    save(tmp_path, 1)
    with monkeypatch.context() as patch:
        patch.setattr(atomic, "finish_moving", lambda folder: None)
        save(tmp_path, 2)

    def map_then_move(path):
        mapped = load_file(path)
        atomic.finish_moving(tmp_path)
        return mapped

    monkeypatch.setattr("minibert.checkpoint.tensors.load_file", map_then_move)
    assert number_in(tmp_path) == 2


@pytest.mark.parametrize("moment", range(6))
def test_a_save_between_the_opening_of_two_files(tmp_path, monkeypatch, moment):
    save(tmp_path, 1)
    original = atomic._open
    calls = itertools.count()

    def interrupted(*arguments):
        if next(calls) == moment:
            save(tmp_path, 2)
        return original(*arguments)

    monkeypatch.setattr(atomic, "_open", interrupted)
    assert number_in(tmp_path) == 2


def test_the_weights_are_those_that_went_with_the_settings(tmp_path):
    save(tmp_path, 1)
    checkpoint = Checkpoint(tmp_path)
    digest = checkpoint.digest()
    save(tmp_path, 2)
    assert (number_in(tmp_path, checkpoint), checkpoint.digest(), number_in(tmp_path)) == (1, digest, 2)


@pytest.fixture(params=[errno.ENOLCK, errno.ENOSYS], ids=errno.errorcode.get)
def no_locks(request, monkeypatch):
    def refuse(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(fcntl, "flock", refuse)


def test_without_locks_a_second_thread_is_still_refused(tmp_path, no_locks):
    with claimed(tmp_path), ThreadPoolExecutor(1) as other:
        save(tmp_path, 1)
        with pytest.raises(MinibertError, match="in use by another run"):
            other.submit(save, tmp_path, 2).result()
    assert number_in(tmp_path) == 1 and listing(tmp_path) == FILES


def test_without_locks_a_save_that_is_overtaken_fails(tmp_path, no_locks):
    with pytest.raises(MinibertError, match="could not save"), atomic.replacing(tmp_path) as staging:
        other = FORK.Process(target=save, args=(tmp_path, 2))
        other.start()
        other.join()
        (staging / "vocab.txt").write_text("late")
    assert number_in(tmp_path) == 2 and listing(tmp_path) == FILES


def test_a_claim_keeps_out_other_threads_only(tmp_path):
    folder = tmp_path / "out"
    with claimed(folder), ThreadPoolExecutor(1) as other:
        check_output(folder, overwrite=False)
        save(folder, 1)
        (tmp_path / "link").symlink_to(folder)
        with pytest.raises(MinibertError, match="in use by another run"):
            other.submit(save, tmp_path / "link", 2).result()
        assert other.submit(number_in, folder).result() == 1
    assert listing(folder) == FILES


def hold(folder, ready):
    with claimed(folder):
        ready.set()
        signal.pause()


def test_a_claim_keeps_out_other_processes_until_a_kill(tmp_path):
    ready = FORK.Event()
    holder = FORK.Process(target=hold, args=(tmp_path, ready))
    holder.start()
    try:
        assert ready.wait(30)
        with pytest.raises(MinibertError, match="in use by another run"):
            save(tmp_path, 1)
    finally:
        holder.kill()
        holder.join()
    check_output(tmp_path, overwrite=False)
    save(tmp_path, 1)
    assert listing(tmp_path) == FILES


def fork_and_die(folder, may_end):
    """Leaves a child that outlives it, as a data loader's worker may."""
    with claimed(folder):
        started = FORK.Event()
        if os.fork() == 0:
            started.set()
            may_end.wait(60)
            os._exit(0)
        started.wait(60)
        os.kill(os.getpid(), signal.SIGKILL)


def test_a_forked_child_does_not_keep_a_killed_parents_claim(tmp_path):
    may_end = FORK.Event()
    parent = FORK.Process(target=fork_and_die, args=(tmp_path, may_end))
    parent.start()
    try:
        parent.join()
        assert parent.exitcode == -signal.SIGKILL
        save(tmp_path, 1)
    finally:
        may_end.set()


def leave_claim_and_save(claim, folder):
    claim.close()
    with pytest.raises(MinibertError, match="in use by another run"):
        save(folder, 1)


def test_a_forked_child_neither_shares_nor_ends_its_parents_claim(tmp_path):
    with ExitStack() as claim:
        claim.enter_context(claimed(tmp_path))
        child = FORK.Process(target=leave_claim_and_save, args=(claim, tmp_path))
        child.start()
        child.join()
    assert child.exitcode == 0 and listing(tmp_path) == []


def test_a_run_that_saves_nothing_leaves_nothing(tmp_path):
    for folder in (tmp_path / "runs" / "first", tmp_path):
        with pytest.raises(KeyboardInterrupt), claimed(folder):
            raise KeyboardInterrupt
    with pytest.raises(MinibertError, match="not writable"), claimed(tmp_path / "runs" / ("x" * 300)):
        pass
    assert listing(tmp_path) == []


def test_reading_writes_nothing(tmp_path):
    save(tmp_path, 1)
    tmp_path.chmod(0o555)
    before = tmp_path.stat().st_mtime_ns
    assert number_in(tmp_path) == 1 and tmp_path.stat().st_mtime_ns == before
    tmp_path.chmod(0o755)


@pytest.mark.parametrize("name", ["config.json", "vocab.txt", "tokenizer.json", "model.safetensors"])
def test_only_a_model_is_replaced(tmp_path, name):
    (tmp_path / name).write_text('{"model_type": "bert", "mine": true}')
    for attempt in (lambda: check_output(tmp_path, overwrite=True), lambda: save(tmp_path / "runs" / "..", 1)):
        with pytest.raises(MinibertError, match=f"holds no model.*{name}"):
            attempt()
    assert listing(tmp_path) == [name] and "mine" in (tmp_path / name).read_text()


def test_a_model_is_replaced_only_when_asked_but_even_if_damaged(tmp_path):
    save(tmp_path, 1)
    with pytest.raises(MinibertError, match="overwrite=True"):
        check_output(tmp_path / "runs" / "..", overwrite=False)
    os.truncate(tmp_path / "config.json", 20)
    save(tmp_path, 2)
    assert number_in(tmp_path) == 2


def test_what_a_failed_first_save_leaves_counts_as_empty(tmp_path):
    for folder in (tmp_path / ".saving", tmp_path / "resume" / ".saving"):
        folder.mkdir(parents=True)
        (folder / "half").touch()
        (folder.parent / LOCK_FILE).touch()
    check_output(tmp_path, overwrite=False)
    save(tmp_path, 1)
    assert listing(tmp_path) == sorted([*FILES, "resume"])


@pytest.mark.parametrize("killed", [False, True])
def test_an_overwritten_models_files_go_with_it(written, monkeypatch, killed):
    folder = written(added=["covid"])
    for name in ("added_tokens.json", "special_tokens_map.json", "tokenizer.model", "pytorch_model.bin", "notes.txt"):
        (folder / name).write_text('{"cls_token": 20}')
    if killed:
        with monkeypatch.context() as patch:
            patch.setattr(atomic, "finish_moving", lambda _: None)
            save(folder, 3)
        assert number_in(folder) == 3
    save(folder, 1)
    assert number_in(folder) == 1 and listing(folder) == sorted([*FILES, "notes.txt"])
    assert transformers.AutoTokenizer.from_pretrained(folder)("1 covid").input_ids == [1, 4, 0, 2]


@pytest.mark.parametrize(("others", "left"), [([], []), (["notes.txt"], ["notes.txt", "resume"])])
def test_removing_files_takes_unfinished_saves_and_an_empty_folder_too(tmp_path, others, left):
    folder = tmp_path / "resume"
    for name in ("state", LOCK_FILE, ".saved/state", ".saving/abc/state", *others):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    for _ in range(2):
        atomic.remove_files(folder, ["state"])
    assert sorted(path.name for path in tmp_path.rglob("*")) == left


def test_weights_that_are_not_numbers_replace_nothing(tmp_path):
    save(tmp_path, 1)
    with pytest.raises(MinibertError, match="NaN"):
        save(tmp_path, float("nan"))
    assert number_in(tmp_path) == 1


def test_modes_and_links_stay(tmp_path):
    folder, target = tmp_path / "model", tmp_path / "elsewhere.safetensors"
    save(folder, 1)
    (folder / "model.safetensors").rename(target)
    (folder / "model.safetensors").symlink_to(Path("..", target.name))
    (tmp_path / "link").symlink_to(folder)
    modes = dict(zip(FILES, (0o600, 0o640, 0o444, 0o664), strict=True))
    for name, mode in modes.items():
        (folder / name).chmod(mode)
    save(tmp_path / "link", 2)
    assert number_in(folder) == 2 and (folder / "model.safetensors").is_symlink() and (tmp_path / "link").is_symlink()
    assert {name: (folder / name).stat().st_mode & 0o777 for name in listing(folder)} == modes
    assert listing(tmp_path) == [target.name, "link", "model"]


@pytest.mark.parametrize("in_use", [False, True])
def test_the_hubs_cache_is_never_written(tmp_path, monkeypatch, in_use):
    snapshot, folder = tmp_path / "cache/models--a--b/snapshots/abc", tmp_path / "model"
    save(folder, 1)
    snapshot.parent.mkdir(parents=True)
    folder.rename(snapshot)
    folder.mkdir()
    for name in FILES:
        (folder / name).symlink_to(snapshot / name)
    if in_use:
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    save(folder, 2)
    assert (number_in(snapshot), number_in(folder)) == (1, 2)
    with pytest.raises(MinibertError, match="hub's cache"):
        check_output(snapshot, overwrite=True)


def test_dangling_links_are_found_before_the_work(tmp_path):
    (tmp_path / "out").symlink_to(tmp_path / "unmounted")
    for folder in (tmp_path / "out", tmp_path / "out" / "first"):
        with pytest.raises(MinibertError, match="link to .*unmounted, which does not exist"):
            check_output(folder, overwrite=True)
    save(tmp_path / "model", 1)
    (tmp_path / "model" / "vocab.txt").unlink()
    (tmp_path / "model" / "vocab.txt").symlink_to(tmp_path / "unmounted" / "vocab.txt")
    with pytest.raises(MinibertError, match="unmounted is not writable"):
        check_output(tmp_path / "model", overwrite=True)
