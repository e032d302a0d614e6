import functools

import pytest
import torch

from minibert import runtime
from minibert.checkpoint.writing import Contents, write_model
from minibert.fast import kernels, trial
from minibert.model import Config, PretrainingModel
from minibert.text.wordpiece import Normalization, WordPiece
from tests.device.backend import register
from tests.device.gpu import NAME, gpu
from tests.device.support import small
from tests.support import THINGS, examples


@pytest.fixture
def untried_kernels(monkeypatch):
    """A trial takes longer than most tests, so they share their verdicts, unless they ask for this."""
    monkeypatch.setattr(kernels, "_verdict", functools.cache(kernels._verdict.__wrapped__))


@pytest.fixture
def short_trials(monkeypatch):
    """The model reads 32 tokens at most. One test, in test_choice.py, has the whole trial."""
    monkeypatch.setattr(trial, "BATCHES", ((32, 1),))
    monkeypatch.setattr(trial, "LONGEST", 32)


@pytest.fixture(autouse=True)
def stand_in(monkeypatch, short_trials):
    """Each test has a machine with two sound devices, of which minibert knows nothing yet."""
    register()
    gpu.reset()
    monkeypatch.setattr(runtime, "GPUS", (NAME,))
    runtime._best_device.cache_clear()
    runtime._failure.cache_clear()
    kernels._complained.clear()


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """A small BERT that knows the labels' words. It has no dropout, which no two devices draw alike."""
    words = sorted({*" ".join(examples()[0]).split(), *THINGS, "."})
    tokenizer = WordPiece(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words], Normalization())
    sizes = {"hidden_size": 32, "layers": 2, "heads": 4, "feed_forward_size": 64, "max_positions": 32}
    config = Config(len(tokenizer.pieces), **sizes, hidden_dropout=0.0, attention_dropout=0.0)
    torch.manual_seed(0)
    network, folder = PretrainingModel(config), tmp_path_factory.mktemp("model")
    write_model(folder, Contents(network.state_dict(), config, tokenizer, {}))
    taught = small(folder, device="cpu", epochs=6).fit(*examples()).network
    network.encoder, network.pooler = taught.encoder, taught.pooler
    write_model(folder, Contents(network.state_dict(), config, tokenizer, {}))
    return folder
