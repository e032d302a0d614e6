"""`Regressor`: fine-tune BERT to give each text, or pair of texts, a number."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.arrays import as_texts, each_text
from ..data.pages import Page
from ..evaluation.report import Section, number_sections
from ..finetuning.models import FittedModel
from ..study.attribution import Explanation, explain
from ..study.decision import describe_number
from ..study.page import check_layers
from ..study.reading import Reading
from ..study.trace import Tracer
from ..tasks.regression import Regression
from ..tasks.task import Scores
from ..tasks.tokenized import Truth, warn_of_truncation
from .estimator import Estimator
from .holder import text_or_pair


class Regressor(Estimator[Regression], kind="regress"):
    """Fine-tunes BERT to give texts a number, on any scale. It is a scikit-learn estimator, and `score` is R².

    Texts are a list, an array or a column, of strings or of pairs of strings.

    >>> regressor = Regressor("bert-tiny", lr=5e-4).fit(reviews, stars)
    >>> regressor.predict(["It broke within a week."])

    Attributes
    ----------
    offset_, scale_ : a prediction is `offset_ + scale_ * output`, since `network` gives numbers near 0
    recipe_ : the epochs, rates and way of reading that training used, whether given or chosen
    history_ : for each epoch, its loss, dev score, tokens and seconds
    updates_ : after `fit`, for each update, its loss, rate and gradient norm
    dev_rows_ : after `fit`, the indices of the rows that were cut off as dev
    dev_scores_, test_scores_ : the chosen epoch's scores on dev and on test; or None
    network : the plain `nn.Module`

    Parameters
    ----------
    """

    def predict(self, texts: Any) -> np.ndarray:
        """[texts]: a number for each."""
        return np.fromiter(self.stream(as_texts(texts)), float)

    def stream(self, texts: Iterable[Any]) -> Iterator[float]:
        """Each text's number, in order. It reads a few thousand ahead, so an iterator may be endless."""
        model = self._model
        for logits in self._stream(model, each_text(texts)):
            yield from model.task.values(logits).tolist()

    def explain(self, text: str, pair: str | None = None) -> Explanation:
        """How much each word adds to the number, by integrated gradients. `logit` is that number."""
        model, checked = self._model, text_or_pair(text, pair)
        inputs = self._studied([checked])
        warn_of_truncation(inputs.count_cut(), 1, model.form)
        words, output, baseline_output = explain(self._placed(), lambda outputs: outputs[:, 0], inputs, checked, 0)
        value, baseline = model.task.values(np.array([[output], [baseline_output]])).tolist()
        words = [replace(word, attribution=word.attribution * model.task.scale) for word in words]
        return Explanation("value", {"value": value}, value, baseline, words)

    def inspect(self, text: str, pair: str | None = None, *, layers: Iterable[int] | None = None) -> Page:
        """An interactive page of the number, attributions and attention: `save` it, or show it in a notebook.

        It holds the `layers` listed; by default, as many heads as fit in 10 MB. Of windows, it shows the strongest.
        """
        model, checked = self._model, text_or_pair(text, pair)
        reading = Reading(model.inputs([checked]), checked)
        layers = check_layers(layers, len(model.network.encoder.layers))  # Mistakes are refused before the slow part.
        self._tracer().check_length(len(reading.tokens().ids))
        explanation = self.explain(text, pair)
        reading.show_strongest_window(explanation.words)
        return self._page(reading, layers, describe_number(explanation, model.task.scale))

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags

        return replace(super().__sklearn_tags__(), estimator_type="regressor", regressor_tags=RegressorTags())

    def _adopt(self, model: FittedModel[Regression]) -> None:
        super()._adopt(model)
        self.offset_ = model.task.offset
        self.scale_ = model.task.scale

    def _sections(
        self, task: Regression, texts: list, truth: Truth, logits: np.ndarray, scores: Scores
    ) -> list[Section]:
        return number_sections(task, texts, truth, logits, scores)

    def _tracer(self) -> Tracer:
        task = self._model.task
        return replace(super()._tracer(), rescaled=lambda outputs: task.offset + task.scale * outputs)
