"""An export is run, by its own script, before it counts as written."""

import runpy
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import MinibertError, argument, warn
from ..text.inputs import CONTEXT_WINDOWS
from .servable import Servable

TOLERANCES = {"fp32": 1e-4, "int8": 0.25}  # for any score of the trial texts, as a share of a score's usual size
MEAN_TOLERANCES = {"fp32": 1e-4, "int8": 0.1}  # for the mean over a user's texts, of which a few lie on a boundary
GOOD_AGREEMENT = 0.98
MAX_TEXTS = 200  # of a user's
TRIAL_TEXTS = [
    "Yes.",
    "Is the café open on Sundays, and who runs it?",
    "Prices rose 3% {separator} in May. " * 3,  # In a text, a special token's name must be plain text.
    "It went on. " * 150,  # This is over 512 tokens, so it is cut, or read in windows.
]


class Check:
    """The model's own scores, to which a folder's script is held."""

    def __init__(self, model: Servable, texts: Any, predict: Callable[[list], Any]) -> None:
        """`texts` are the user's, or None. `predict` gives the model's answers to them."""
        self.errors = model.errors
        self.texts = [] if texts is None else _sample(model.as_texts(texts))
        if self.texts:
            self.answers = predict(self.texts)
            self.scores = model.scores(self.texts)
        self.trial_texts = _trial_texts(model)
        self.trial_scores = model.scores(self.trial_texts)

    def on_trial_texts(self, script: Any, precision: str) -> float:
        difference = float(self._differences(script, self.trial_texts, self.trial_scores).max())
        if difference > TOLERANCES[precision]:
            raise _refusal(precision, f"{difference:.2g}")
        return difference

    def on_all_texts(self, script: Any, precision: str) -> dict[str, Any]:
        """What was found on the user's texts, or on the trial texts if there are none."""
        difference = self.on_trial_texts(script, precision)
        if not self.texts:
            return {"difference": difference, "texts": 0, "agreement": None}
        differences = self._differences(script, self.texts, self.scores)
        if differences.mean() > MEAN_TOLERANCES[precision]:
            raise _refusal(precision, f"{differences.mean():.2g} on average, on your texts")
        return {"difference": float(differences.max()), "texts": len(self.texts), "agreement": self._agreement(script)}

    def _differences(self, script: Any, texts: list, expected: np.ndarray) -> np.ndarray:  # [rows]
        """One for each text, or for each word or token."""
        served = _quietly(script.scores, texts)
        if served.shape != expected.shape:
            raise MinibertError("serve.py would split texts otherwise than the model does: nothing is exported")
        if len(expected) == 0:  # A tagger's texts may have no words.
            return np.zeros(1)
        return np.nan_to_num(self.errors(served, expected), nan=np.inf)

    def _agreement(self, script: Any) -> float | None:
        """The share of the texts that get the model's own answer; or None, if the answers are only numbers."""
        expected = list(map(_decided, self.answers))
        if all(answer is None for answer in expected):
            return None
        served = map(_decided, _quietly(script.predict, self.texts))
        share = float(np.mean([ours == theirs for ours, theirs in zip(expected, served, strict=True)]))
        if share < GOOD_AGREEMENT:
            warn(f"the export gives the model's own answer for only {share:.1%} of {len(expected):,} texts")
        return share


def open_script(path: Path) -> Any:
    """The script's `Model`, which holds the graph's file open for as long as it lives."""
    return runpy.run_path(str(path))["Model"]()


def _sample(texts: list) -> list:
    """Texts from all through the list."""
    if not texts:
        raise MinibertError("there are no texts to check the export on: give some, or leave them out")
    count = min(len(texts), MAX_TEXTS)
    return [texts[number * len(texts) // count] for number in range(count)]


def _trial_texts(model: Servable) -> list:
    """In a pair, each text takes the place that may be long."""
    texts = [text.format(separator=model.tokenizer.show(model.tokenizer.sep)) for text in TRIAL_TEXTS]
    if model.form.long == CONTEXT_WINDOWS:
        return [("Why?", text) for text in texts]
    return [(text, "And then?") for text in texts] if model.form.pairs else texts


def _quietly(function: Callable[[list], Any], texts: list) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The script warns of the texts that it cuts.
        return function(texts)


def _decided(answer: object) -> object:
    """An answer without its real numbers, which two programs never round alike."""
    if isinstance(answer, list | tuple):
        return list(map(_decided, answer))
    return None if isinstance(answer, float | np.ndarray) else answer


def _refusal(precision: str, amount: str) -> MinibertError:
    if precision == "fp32":
        remedy = "if you have changed the attention, make the same change to `masked` in export/graph.py"
    else:
        remedy = f"use {argument('precision', 'fp32')}"
    return MinibertError(f"in {precision}, ONNX Runtime's answers differ by {amount}: nothing is exported; {remedy}")
