"""`Regressor`: fine-tune BERT to give each text, or pair of texts, a number."""

import inspect
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..data.arrays import as_texts, each_text
from ..data.tables import Split
from ..finetuning.predictor import Predictor
from ..study.attribution import Explanation, explain
from ..study.trace import Tracer
from ..tasks.options import RegressorOptions
from ..tasks.regression import Regression
from ..tasks.summaries import warn_of_cuts
from ..training.folder import RunFolder
from ..training.options import describe
from .fine_tuned import FineTuned


@dataclass(kw_only=True, eq=False, repr=False)
class Regressor(RegressorOptions, FineTuned[Regression]):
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

    _kind = "regress"

    def predict(self, texts: Any) -> np.ndarray:
        """[texts]: a number for each."""
        return np.fromiter(self.stream(as_texts(texts)), float)

    def stream(self, texts: Iterable[Any]) -> Iterator[float]:
        """Each text's number, in order. It reads a few thousand ahead, so an iterator may be endless."""
        parts = self._parts
        for logits in self._stream(parts, each_text(texts)):
            yield from parts.task.values(logits).tolist()

    def explain(self, text: str, pair: str | None = None) -> Explanation:
        """How much each word adds to the number, by integrated gradients. `logit` is that number."""
        parts, texts = self._parts, as_texts([text if pair is None else (text, pair)])
        warn_of_cuts((inputs := parts.inputs(texts)).count_cut(), 1, parts.form)
        words, *outputs = explain(parts.network, lambda outputs: outputs[:, 0], inputs, texts[0], 0)
        value, baseline = parts.task.values(np.array(outputs)[:, None]).tolist()
        words = [replace(word, attribution=word.attribution * self.scale_) for word in words]
        return Explanation("value", {"value": value}, value, baseline, words)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags  # only scikit-learn calls this

        return replace(super().__sklearn_tags__(), estimator_type="regressor", regressor_tags=RegressorTags())

    def _new_task(
        self, options: Any, texts: Any, labels: Any, folder: RunFolder, earlier: Any
    ) -> tuple[Regression, Split]:
        # On quite another scale, a kept head still says which texts are high and which low.
        task = replace(earlier, is_kept=True) if earlier and earlier.knows(labels) else Regression()
        return task, task.as_split(texts, labels)

    def _adopt(self, parts: Predictor[Regression]) -> None:
        super()._adopt(parts)
        self.offset_, self.scale_ = parts.task.offset, parts.task.scale

    def _tracer(self) -> Tracer:
        task = self._parts.task
        return replace(super()._tracer(), rescaled=lambda outputs: task.offset + task.scale * outputs)


Regressor.__doc__ = f"{inspect.getdoc(Regressor)}\n{describe(Regressor)}"
