"""What is timed: six tasks, each with its texts and its contenders."""

from dataclasses import dataclass
from functools import partial

from . import prediction, training
from .rounds import Contender
from .workloads import Workload, evenly, real_texts


@dataclass(frozen=True)
class Task:
    title: str
    kind: str  # "train", "predict", "each" for a call per text, or "cold" for a process per text
    dataset: str
    batch_size: int
    batches: int  # in a round
    rounds: int  # short ones are the noisier, and cheap to repeat

    def workload(self, model: str) -> Workload:
        rows = real_texts(self.dataset, "train" if self.kind == "train" else "test")
        return evenly(model, "cpu", *rows, self.batch_size, self.batches)

    def contenders(self, work: Workload) -> dict[str, Contender]:
        if self.kind == "train":
            tuned = partial(training.transformers, work, tuned=True)
            return {"minibert": partial(training.minibert, work), "transformers tuned": tuned}
        if self.kind == "cold":
            return {
                name: partial(prediction.from_cold, name, work.model, work.texts[0]) for name in prediction.CONTENDERS
            }
        calls = [[text] for text in work.texts] if self.kind == "each" else [work.texts]
        return {
            name: partial(prediction.in_calls, name, work.model, calls, work.batch_size)
            for name in prediction.CONTENDERS
        }


TASKS = {
    "train-short": Task("Fine-tuning, short texts", "train", "sst5", 24, 4, 5),
    "train-long": Task("Fine-tuning, long texts", "train", "imdb", 4, 3, 5),
    "predict-short": Task("Prediction, short texts", "predict", "sst5", 32, 4, 10),
    "predict-long": Task("Prediction, long texts", "predict", "imdb", 4, 3, 10),
    "one-text": Task("One short text", "each", "sst5", 1, 30, 12),
    "cold-start": Task("From a cold start", "cold", "sst5", 1, 1, 5),
}
