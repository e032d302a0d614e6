"""The contenders at prediction, each from strings to scores. A peer's process does not import minibert."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from . import peers
from .rounds import Lap

OURS = {"minibert": "auto", "minibert int8": "int8"}  # and their precisions
CONTENDERS = [*OURS, *peers.RUNTIMES]


def in_calls(
    name: str, model: str, calls: list[list[str]], batch_size: int, lap: Lap, warm_up: list[str] | None = None
) -> None:
    """The model stays loaded, as in a server. minibert chooses its own batches.

    Where a round is very slow, the texts of `warm_up` stand in for the first, which is not counted.
    """
    predict: Callable[[list[str]], object]
    if name in OURS:
        from minibert import Classifier

        predict = Classifier.load(model, device="cpu", precision=OURS[name]).predict_proba
    else:
        predict = peers.predictor(name, model, batch_size)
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
