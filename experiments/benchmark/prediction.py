"""The contenders at prediction, each from strings to scores. A peer's process does not import minibert."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from . import exports, peers
from .rounds import Lap

OURS = {"minibert": "auto", "minibert int8": "int8"}  # and their precisions
CONTENDERS = [*OURS, *peers.RUNTIMES]
GRAPHS = [*exports.EXPORTS, "ONNX Runtime", "ONNX Runtime int8"]


def predictor(name: str, model: str, batch_size: int) -> Callable[[list[str]], np.ndarray]:
    """A contender's function from texts to scores. minibert and its export choose their own batches."""
    if name in OURS:
        from minibert import Classifier

        return Classifier.load(model, device="cpu", precision=OURS[name]).predict_proba
    if name in exports.EXPORTS:
        return exports.predictor(name, model)
    return peers.predictor(name, model, batch_size)


def in_calls(
    name: str, model: str, calls: list[list[str]], batch_size: int, lap: Lap, warm_up: list[str] | None = None
) -> None:
    """The model stays loaded, as in a server.

    Where a round is very slow, the texts of `warm_up` stand in for the first, which is not counted.
    """
    predict = predictor(name, model, batch_size)
    if warm_up:
        predict(warm_up)
        lap()
    while True:
        for texts in calls:
            predict(texts)
        lap()


def from_cold(name: str, model: str, text: str, lap: Lap) -> None:
    """A new process for each answer, as in a shell. The files are in the system's cache."""
    if name in OURS:
        command = ["minibert", "predict", model, "--device", "cpu", "--precision", OURS[name], "--text", text]
    else:
        command = [peers.__name__, name, model, text]
    while True:
        subprocess.run([sys.executable, "-m", *command], check=True, capture_output=True, cwd=Path(__file__).parents[2])
        lap()
