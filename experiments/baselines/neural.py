"""Train one of DocBERT's neural baselines through `train_steps`, keeping the epoch that is best on dev."""

import copy
import itertools
import time
from collections import Counter
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from minibert import train_steps

from ..papers.cells import Cell
from ..runner.records import Record, write_atomically
from ..runner.samples import SPLITS, Split, sample
from ..runner.speaking import say
from .baseline import Baseline
from .documents import Documents, Sentences, split_text, words_of
from .han import HAN
from .kim_cnn import KimCNN
from .lstm import LSTM, RegularizedLSTM
from .scoring import all_labels, results, scores
from .sgm import SGM
from .vectors import word_vectors
from .xml_cnn import XMLCNN

MODELS: dict[str, type[Baseline]] = {
    "KimCNN": KimCNN,
    "XML-CNN": XMLCNN,
    "HAN": HAN,
    "SGM": SGM,
    "LSTM-base": LSTM,
    "LSTM-reg": RegularizedLSTM,
}
SORTED_BATCHES = 50  # The texts of so many batches are sorted by length together, so that little is padding.


class Learner:
    """A cell's model, with its words, its labels and its optimizer."""

    def __init__(self, cell: Cell, device: str) -> None:
        self.cell = cell
        self.multi_label = cell.options["multi_label"]
        self.labels = _labels_by_frequency(cell)
        if device == "auto":
            device = "cuda" if torch.cuda.is_available() else "cpu"
        self.device = torch.device(device)

        # The vectors are frozen, so to look up the test texts' words teaches the model nothing.
        words = words_of(text for split in SPLITS for text in sample(cell, split).texts)
        self.word_rows = {word: row for row, word in enumerate(words, 1)}
        vectors = word_vectors(cell.vectors, words)

        torch.manual_seed(cell.seed)
        self.model = MODELS[cell.model](vectors, len(self.labels), self.multi_label).to(self.device)
        if cell.options.get("prior_bias") and self.multi_label:
            self.model.set_prior_bias(self._label_matrix(sample(cell, "train")).mean(dim=0))
        self.average = AveragedModel(self.model, multi_avg_fn=get_ema_multi_avg_fn(self.model.average_decay or 0.0))
        self.optimizer = torch.optim.Adam(self.model.parameters(), cell.options["lr"], fused=True)
        self.predictor = cast(Baseline, self.average.module) if self.model.average_decay else self.model
        self.predictor.eval()

    def train_epoch(self, train: Split, epoch: int) -> None:
        # All that is random comes from the epoch's number, so that a resumed run equals an unbroken one.
        rng = np.random.default_rng([self.cell.seed, epoch])
        torch.manual_seed(int(rng.integers(2**62)))
        texts = self._split_texts(train.texts)
        truth = self._label_matrix(train)
        batches = self._batches(texts, rng.permutation(len(texts)).tolist())
        shuffled = [batches[index] for index in rng.permutation(len(batches))]

        def loss(model: Baseline, rows: list[int]) -> Tensor:
            return model.loss(self._pad(texts, rows), truth[rows].to(self.device))

        steps = train_steps(
            self.model,
            loss,
            shuffled,
            optimizer=self.optimizer,
            schedule=None,
            clip=self.cell.options.get("clip"),
            device=self.device,
            precision="fp32",
        )
        for _ in steps:
            if self.model.average_decay:
                self.average.update_parameters(self.model)

    @torch.no_grad()
    def predict(self, strings: list[str]) -> list:
        """A label for each text, or a list of labels."""
        texts = self._split_texts(strings)
        chosen = torch.zeros(len(texts), len(self.labels), dtype=torch.bool)
        for rows in self._batches(texts, list(range(len(texts)))):
            chosen[rows] = self.predictor.choose(self._pad(texts, rows)).cpu()
        label_lists = [list(itertools.compress(self.labels, row)) for row in chosen.tolist()]
        return label_lists if self.multi_label else [label for (label,) in label_lists]

    def _label_matrix(self, split: Split) -> Tensor:  # [texts, labels] of 0 and 1
        return torch.tensor([[float(label in row) for label in self.labels] for row in split.label_lists()])

    def _split_texts(self, strings: list[str]) -> list[Sentences]:
        return [split_text(string, self.cell.options["max_words"]) for string in strings]

    def _pad(self, texts: list[Sentences], rows: list[int]) -> Documents:
        return Documents.pad([texts[row] for row in rows], self.word_rows, self.device)

    def _batches(self, texts: list[Sentences], order: list[int]) -> list[list[int]]:
        """The rows of each batch. Its texts are of about one length."""
        size = self.cell.options["batch_size"]
        batches = []
        for group in _chunks(order, SORTED_BATCHES * size):
            by_length = sorted(group, key=lambda row: sum(map(len, texts[row])))
            batches += _chunks(by_length, size)
        return batches


def _chunks(rows: list[int], size: int) -> list[list[int]]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def _labels_by_frequency(cell: Cell) -> list[str]:
    """The commonest in training first, since that is the order in which SGM writes them."""
    counts = Counter(label for row in sample(cell, "train").label_lists() for label in row)
    unseen = [label for label in all_labels(cell) if label not in counts]
    return [label for label, _ in counts.most_common()] + unseen


def run_neural(cell: Cell, folder: Path, device: str) -> Record:
    """Trains with early stopping. The state is saved after each epoch, and a stopped run goes on from it."""
    learner = Learner(cell, device)
    parts: dict[str, nn.Module | torch.optim.Optimizer] = {
        "model": learner.model,
        "average": learner.average,
        "optimizer": learner.optimizer,
    }
    path = folder / "state.pt"
    state: Record = {"dev_by_epoch": [], "seconds": 0.0}
    if path.exists():
        state = torch.load(path, learner.device)
        for name, part in parts.items():
            part.load_state_dict(state[name])

    history = state["dev_by_epoch"]
    while len(history) < cell.options["epochs"] and _epochs_since_best(history) < cell.options["patience"]:
        started = time.perf_counter()
        learner.train_epoch(sample(cell, "train"), epoch=len(history))
        state["seconds"] += time.perf_counter() - started
        predictions = learner.predict(sample(cell, "dev").texts)
        history.append(scores(cell, "dev", predictions)["micro_f1"])  # With one label per text, that is accuracy.
        if cell.scale != "quick":
            say(f"epoch {len(history)}: dev {history[-1]:.4f}, after {state['seconds']:.0f} s")
        if _epochs_since_best(history) == 0:
            state["best"] = copy.deepcopy(learner.predictor.state_dict())
        state |= {name: part.state_dict() for name, part in parts.items()}
        write_atomically(path, partial(torch.save, state))

    learner.predictor.load_state_dict(state["best"])
    return {"dev_by_epoch": history, "training_seconds": round(state["seconds"], 1), **results(cell, learner.predict)}


def _epochs_since_best(history: list[float]) -> int:
    if not history:
        return 0
    return len(history) - 1 - history.index(max(history))
