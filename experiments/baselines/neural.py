"""Train one of DocBERT's neural baselines through `train_steps`, keeping the epoch that is best on dev."""

import copy
import itertools
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from minibert import train_steps

from ..papers.cells import Cell
from ..runner.samples import SPLITS, sample
from .baseline import Baseline
from .documents import Documents, Sentences, split_text, words_of
from .han import HAN
from .kim_cnn import KimCNN
from .lstm import LSTM, RegularizedLSTM
from .scoring import results, scores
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
POOL = 50  # batches whose texts are sorted by length together, so that little of a batch is padding


class Learner:
    """A cell's model, with its words, its labels and its optimizer."""

    def __init__(self, cell: Cell, device: str) -> None:
        self.cell, self.options = cell, cell.options
        # The vectors are frozen, so to look up the test texts' words teaches the model nothing.
        words = words_of(text for split in SPLITS for text in sample(cell, split)[0])
        self.word_rows = {word: row for row, word in enumerate(words, 1)}
        counts = Counter(label for labels in self._label_lists("train") for label in labels)
        unseen = {label for split in SPLITS for labels in self._label_lists(split) for label in labels} - set(counts)
        self.labels = [label for label, _ in counts.most_common()] + sorted(unseen)  # the order that SGM writes in
        vectors = word_vectors(cell.vectors, words)
        torch.manual_seed(cell.seed)
        self.device = torch.device(device if device != "auto" else "cuda" if torch.cuda.is_available() else "cpu")
        self.model = MODELS[cell.model](vectors, len(self.labels), self.options["multi_label"]).to(self.device)
        if self.options.get("prior_bias") and self.options["multi_label"]:
            self.model.start_at(self.truth("train").mean(dim=0))
        self.average = AveragedModel(self.model, multi_avg_fn=get_ema_multi_avg_fn(self.model.average or 0.0))
        self.optimizer = torch.optim.Adam(self.model.parameters(), self.options["lr"], fused=True)
        self.predictor: Any = (self.average.module if self.model.average else self.model).eval()

    def train_epoch(self, texts: Sequence[str], truth: Tensor, epoch: int) -> None:
        rng, read = np.random.default_rng([self.cell.seed, epoch]), self._read(texts)
        torch.manual_seed(int(rng.integers(2**62)))  # so that a resumed run equals an unbroken one
        batches = list(self._batches(read, rng.permutation(len(read))))
        shuffled = [batches[index] for index in rng.permutation(len(batches))]

        def loss(model: Baseline, rows: list[int]) -> Tensor:
            return model.loss(self._pad(read, rows), truth[rows].to(self.device))

        settings: dict[str, Any] = {"schedule": None, "clip": self.options.get("clip"), "precision": "fp32"}
        for _ in train_steps(self.model, loss, shuffled, optimizer=self.optimizer, device=self.device, **settings):
            if self.model.average:
                self.average.update_parameters(self.model)

    @torch.no_grad()
    def predict(self, texts: Sequence[str]) -> Tensor:  # [texts, labels] of bool
        read, chosen = self._read(texts), torch.zeros(len(texts), len(self.labels), dtype=torch.bool)
        for rows in self._batches(read, np.arange(len(read))):
            chosen[rows] = self.predictor.choose(self._pad(read, rows)).cpu()
        return chosen

    def truth(self, split: str) -> Tensor:  # [texts, labels] of 0 and 1
        return torch.tensor([[float(label in labels) for label in self.labels] for labels in self._label_lists(split)])

    def answers(self, chosen: Tensor) -> list[Any]:
        rows = [list(itertools.compress(self.labels, row)) for row in chosen.tolist()]
        return rows if self.options["multi_label"] else [row[0] for row in rows]

    def score(self, split: str, chosen: Tensor | None = None) -> dict[str, float]:
        chosen = self.predict(sample(self.cell, split)[0]) if chosen is None else chosen
        both = self.truth(split).int(), chosen.int()
        return scores(*(each.numpy() if self.options["multi_label"] else each.argmax(dim=1).numpy() for each in both))

    def _label_lists(self, split: str) -> list[list[str]]:
        return [labels if self.options["multi_label"] else [labels] for labels in sample(self.cell, split)[1]]

    def _read(self, texts: Sequence[str]) -> list[Sentences]:
        return [split_text(text, self.options["max_words"]) for text in texts]

    def _pad(self, read: list[Sentences], rows: list[int]) -> Documents:
        return Documents.pad([read[row] for row in rows], self.word_rows, self.device)

    def _batches(self, read: list[Sentences], order: np.ndarray) -> Iterator[list[int]]:
        size = self.options["batch_size"]
        for start in range(0, len(order), POOL * size):
            pool = sorted(order[start : start + POOL * size].tolist(), key=lambda row: sum(map(len, read[row])))
            yield from (pool[first : first + size] for first in range(0, len(pool), size))


def run_neural(cell: Cell, folder: Path, device: str) -> dict[str, Any]:
    """The state is saved after each epoch, and a stopped run goes on from it."""
    learner, path = Learner(cell, device), folder / "state.pt"
    parts: dict[str, Any] = {name: getattr(learner, name) for name in ("model", "average", "optimizer")}
    state: dict[str, Any] = {"dev_by_epoch": [], "seconds": 0.0}
    if path.exists():
        state = torch.load(path, learner.device)
        for name, part in parts.items():
            part.load_state_dict(state[name])
    history, truth = state["dev_by_epoch"], learner.truth("train")
    while len(history) < cell.options["epochs"] and _since_best(history) < cell.options["patience"]:
        started = time.perf_counter()
        learner.train_epoch(sample(cell, "train")[0], truth, len(history))
        state["seconds"] += time.perf_counter() - started
        history.append(learner.score("dev")["micro_f1"])  # with one label per text, that is accuracy
        if cell.scale != "quick":
            print(f"epoch {len(history)}: dev {history[-1]:.4f}, after {state['seconds']:.0f} s", file=sys.stderr)
        if _since_best(history) == 0:
            state["best"] = copy.deepcopy(learner.predictor.state_dict())
        folder.mkdir(parents=True, exist_ok=True)
        torch.save(state | {name: part.state_dict() for name, part in parts.items()}, path.with_suffix(".partial"))
        path.with_suffix(".partial").replace(path)
    learner.predictor.load_state_dict(state["best"])
    costs = {"dev_by_epoch": history, "training_seconds": round(state["seconds"], 1)}
    chosen = learner.predict(sample(cell, "test")[0])
    return costs | results(learner.score("dev"), learner.score("test", chosen), learner.answers(chosen))


def _since_best(history: list[float]) -> int:
    return len(history) - 1 - history.index(max(history)) if history else 0
