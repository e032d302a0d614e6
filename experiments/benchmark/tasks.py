"""What is timed: each task, with its texts and its contenders."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from ..runner.samples import whole_split
from . import prediction, training
from .rounds import Contender
from .workloads import Workload, evenly


@dataclass(frozen=True)
class Task:
    title: str
    kind: Literal["train", "predict", "each", "cold"]  # "each" has a call for each text, and "cold" a process
    dataset: str
    batch_size: int
    batches: int  # in a round
    rounds: int  # Short ones are the noisier, and cheap to repeat.
    is_of_graphs: bool = False  # whether it times our ONNX export beside that of transformers

    def workload(self, model: str) -> Workload:
        texts, labels = whole_split(self.dataset, "train" if self.kind == "train" else "test")
        _, label_numbers = np.unique(labels, return_inverse=True)
        return evenly(model, "cpu", texts, label_numbers.tolist(), self.batch_size, self.batches)

    def contenders(self, work: Workload) -> dict[str, Contender]:
        if self.kind == "train":
            tuned = partial(training.transformers, work, tuned=True)
            return {"minibert": partial(training.minibert, work), "transformers tuned": tuned}
        names = prediction.GRAPHS if self.is_of_graphs else prediction.CONTENDERS
        if self.kind == "cold":
            return {name: partial(prediction.from_cold, name, work.model, work.texts[0]) for name in names}
        calls = [[text] for text in work.texts] if self.kind == "each" else [work.texts]
        return {name: partial(prediction.in_calls, name, work.model, calls, work.batch_size) for name in names}


TASKS = {
    "train-short": Task("Fine-tuning, short texts", "train", "sst5", batch_size=24, batches=4, rounds=5),
    "train-long": Task("Fine-tuning, long texts", "train", "imdb", batch_size=4, batches=3, rounds=5),
    "predict-short": Task("Prediction, short texts", "predict", "sst5", batch_size=32, batches=4, rounds=10),
    "predict-long": Task("Prediction, long texts", "predict", "imdb", batch_size=4, batches=3, rounds=10),
    "one-text": Task("One short text", "each", "sst5", batch_size=1, batches=30, rounds=12),
    "cold-start": Task("From a cold start", "cold", "sst5", batch_size=1, batches=1, rounds=5),
    "export-short": Task("Export, short texts", "predict", "sst5", 32, batches=4, rounds=10, is_of_graphs=True),
    "export-one-text": Task("Export, one short text", "each", "sst5", 1, batches=30, rounds=12, is_of_graphs=True),
}
