"""An export is run, by its own script, before it counts as written."""

import runpy
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers

from ..errors import MinibertError, argument, warn
from ..text.inputs import CONTEXT_WINDOWS, Inputs
from ..text.sequences import join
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
        self.model = model
        self.texts = [] if texts is None else _sample(model.as_texts(texts))
        if self.texts:
            self.answers = predict(self.texts)
            self.scores = model.scores(self.texts)
        self.trial_texts = _trial_texts(model)
        self.trial_scores = model.scores(self.trial_texts)

    def without_script(self, script: Any, tokenizer_file: Path) -> None:
        """Other programs lay out texts by tokenizer.json's template, and pad them. The script does neither."""
        texts = self.trial_texts[:-1]  # The last is long, and would make the whole batch so.
        encodings = tokenizers.Tokenizer.from_file(str(tokenizer_file)).encode_batch(texts)
        ids = np.array([each.ids for each in encodings], np.int64)  # [texts, length], as are the next two
        segments = np.array([each.type_ids for each in encodings], np.int64)
        mask = np.array([each.attention_mask for each in encodings], np.int64)
        lengths = mask.sum(axis=1)
        sequences = [(ids[row, :end].tolist(), segments[row, :end].tolist()) for row, end in enumerate(lengths)]
        _check_sequences(self.model, texts, sequences)

        padded = script.session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": segments})[0]
        alone = script.run(sequences)
        if padded.ndim == 3:  # There is an output for each token, and those of the padding mean nothing.
            padded, alone = padded[mask == 1], np.concatenate(alone)
        difference = self._errors(padded, np.array(alone)).max()
        if difference > TOLERANCES["fp32"]:
            raise _refusal("fp32", f"{difference:.2g} in a padded batch")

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
        return self._errors(served, expected)

    def _errors(self, served: np.ndarray, expected: np.ndarray) -> np.ndarray:  # [rows]
        return np.nan_to_num(self.model.errors(served, expected), nan=np.inf)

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


def _check_sequences(model: Servable, texts: list, sequences: list[tuple[list[int], list[int]]]) -> None:
    """Each text that needs no cutting must have the ids and the segments that the model itself gives it."""
    if model.settings["input"]["lowercase"]:
        texts = [text.lower() for text in texts]
    inputs = Inputs(texts, model.form, model.tokenizer, [])
    for row in np.flatnonzero(inputs.lengths() <= model.form.max_length).tolist():
        own = join(model.tokenizer, *inputs.segments(row))
        if sequences[row] != (own.ids.tolist(), own.segments.tolist()):
            raise MinibertError("tokenizer.json would give other ids than the model's tokenizer: nothing is exported")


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
