"""The peak memory of ModernBERT on a text of 8,192 tokens, in training and in prediction."""

from pathlib import Path

from minibert import Classifier

from ...runner.records import Record
from ..processes import in_fresh_process, peak_resident_gb
from .speed import LONG_MODEL, classifier_folder, reviews_of

TOKENS = 8192


def measure(out: Path, _rounds: int) -> Record:
    folder = classifier_folder(LONG_MODEL, out)
    text = reviews_of(TOKENS, folder)
    tokens, training_gb = in_fresh_process(_train, text)
    return {"tokens": tokens, "training_gb": training_gb, "prediction_gb": in_fresh_process(_predict, folder, text)}


def _train(text: str) -> tuple[int, float]:
    """A batch is run in passes, and a text this long has one to itself.

    A short text comes first, so that AdamW has its moments.
    """
    tokens: list[int] = []
    classifier = Classifier(LONG_MODEL, epochs=1, batch_size=1, dev_share=0, device="cpu", quiet=True)
    classifier.fit(["Short.", text], [0, 1], on_step=lambda _step, count: tokens.append(count))
    if tokens[-1] < tokens[0]:
        raise RuntimeError("the long text came first, before AdamW had its moments")
    return tokens[-1], round(peak_resident_gb(), 2)


def _predict(folder: str, text: str) -> float:
    Classifier.load(folder, device="cpu").predict([text])
    return round(peak_resident_gb(), 2)
