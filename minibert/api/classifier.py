"""`Classifier`: fine-tune BERT on labelled texts, in the manner of a scikit-learn estimator."""

import itertools
import numbers
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..data.arrays import as_texts, each_text
from ..data.pages import Page
from ..errors import MinibertError, argument
from ..evaluation.report import Cases, Report, Section, label_sections
from ..finetuning.models import FittedModel
from ..study.attribution import Explanation, explain
from ..study.decision import describe_decision, leading_label
from ..study.page import check_layers
from ..study.reading import Reading
from ..tasks.classification import Classification, LabelWords, Threshold
from ..tasks.task import Scores
from ..tasks.tokenized import TokenizedSplit, Truth, warn_of_truncation
from ..text.inputs import Inputs
from ..text.sequences import Tokens
from .estimator import Estimator, only_windows
from .holder import single_texts, text_or_pair


class Prediction(NamedTuple):
    label: Any  # a list of labels, if multi-label; None if the model is less sure than `min_score`
    scores: np.ndarray  # [labels], in the order of `classes_`


class Classifier(Estimator[Classification], kind="classify"):
    """Fine-tunes BERT to label texts. It is a scikit-learn estimator, without needing scikit-learn.

    Texts are a list, an array or a column, of strings or of pairs of strings. Labels come back in the type that was
    given. With `multi_label`, they are lists, or a 0/1 matrix. Options are stored as they are, and checked in `fit`.

    >>> classifier = Classifier("bert-tiny", lr=5e-4).fit(texts, labels)
    >>> classifier.predict(["Where has my parcel got to?"])

    Attributes
    ----------
    classes_ : the labels, in the order of `predict_proba`'s columns
    class_names_ : the labels as strings; after a DataFrame of 0 and 1, whose classes are numbers, its columns' names
    thresholds_ : one per label if multi-label, or else None
    recipe_ : the epochs, rates and way of reading that training used, whether given or chosen
    history_ : for each epoch, its loss, dev score, tokens and seconds
    updates_ : after `fit`, for each update, its loss, rate and gradient norm
    dev_rows_ : after `fit`, the indices of the rows that were cut off as dev
    dev_scores_, test_scores_ : the chosen epoch's overall scores on dev, and all its scores on test; or None
    test_predictions_ : the labels that it gave to the test rows that were scored; or None
    network : the plain `nn.Module`

    Parameters
    ----------
    """

    def predict(
        self, texts: Any, *, threshold: Threshold = None, label_words: LabelWords = None, min_score: float | None = None
    ) -> Any:
        """A label per text, or a list of labels if multi-label. A list for a list, and an array for an array.

        `threshold` is a number or a dict by label, in place of `thresholds_`. `label_words` is as in the options.
        A text gets None if it is blank, or the model is less sure than `min_score` of its label or any yes or no.
        """
        known = self._model.task.labels
        predictions = self.stream(as_texts(texts), threshold=threshold, label_words=label_words, min_score=min_score)
        labels = known.as_given([prediction.label for prediction in predictions])
        may_be_none = min_score is not None
        is_ragged = known.multi_label and (may_be_none or not known.matrix)
        if is_ragged or not hasattr(texts, "__array__"):
            return labels
        return np.array(labels, object if may_be_none else self.classes_.dtype)

    def predict_proba(self, texts: Any, *, label_words: LabelWords = None) -> np.ndarray:
        """[texts, labels], in the order of `classes_`. A row sums to 1 unless the model is multi-label."""
        labels = len(self._model.task.names)
        checked = as_texts(texts)
        scores = np.empty((len(checked), labels))
        for row, prediction in enumerate(self.stream(checked, label_words=label_words)):
            scores[row] = prediction.scores
        return scores

    def stream(
        self,
        texts: Iterable[Any],
        *,
        threshold: Threshold = None,
        label_words: LabelWords = None,
        min_score: float | None = None,
    ) -> Iterator[Prediction]:
        """(label, scores) for each text in order. It reads a few thousand ahead, so an iterator may be endless."""
        model = self._model_with(threshold, label_words)
        if min_score is not None and not (isinstance(min_score, numbers.Real) and 0 <= min_score <= 1):
            raise MinibertError(f"{argument('min_score')} must be a number from 0 to 1, not {min_score!r}")
        task = model.task
        asked, answered = itertools.tee(each_text(texts))
        for logits in self._stream(model, asked):
            scores = task.scores(logits)  # [texts, labels]
            labels = task.labels.decode(task.choose(scores))
            has_words = [bool("".join(text).strip()) for text in itertools.islice(answered, len(scores))]
            is_unsure = np.where(has_words, task.certainty(scores), 0) < (min_score or 0)
            for row in np.flatnonzero(is_unsure).tolist():
                labels[row] = None
            yield from map(Prediction, labels, scores)

    def evaluate(
        self,
        texts: Any,
        labels: Any,
        *,
        threshold: Threshold = None,
        label_words: LabelWords = None,
        sample_weight: Any = None,
    ) -> dict[str, Any]:
        """The scores that `minibert evaluate --json` prints: accuracy, F1, precision and recall, also per label."""
        return self._evaluate(self._model_with(threshold, label_words), texts, labels, sample_weight)

    def report(self, texts: Any, labels: Any, *, threshold: Threshold = None, label_words: LabelWords = None) -> Report:
        """A page of the scores with intervals, the confusions with their texts, calibration, and the surest mistakes.

        It has `save(path)` and `html`, and shows in a notebook. Its `scores` are those of `evaluate`.
        """
        return self._report(self._model_with(threshold, label_words), texts, labels)

    def explain(self, text: str, pair: str | None = None, *, label: Any = None) -> Explanation:
        """How much each word adds to a label's logit, by integrated gradients. By default, the best label's."""
        model, checked = self._model, text_or_pair(text, pair)
        task, inputs = model.task, self._studied([checked])
        scores = self._first_scores(inputs)
        index = int(scores.argmax()) if label is None else task.labels.index(label)
        warn_of_truncation(inputs.count_cut(), 1, model.form)
        words, logit, baseline_logit = explain(
            self._placed(), lambda outputs: task.logit_of(outputs, index), inputs, checked, task.auxiliary_for(index)
        )
        by_name = dict(zip(task.names, scores.tolist(), strict=True))
        return Explanation(task.labels.known_as[index], by_name, logit, baseline_logit, words)

    def inspect(self, text: str, pair: str | None = None, *, layers: Iterable[int] | None = None) -> Page:
        """An interactive page of the decision, attributions and attention: `save` it, or show it in a notebook.

        It holds the `layers` listed; by default, as many heads as fit in 10 MB. Of windows, it shows the strongest.
        """
        model, checked = self._model, text_or_pair(text, pair)
        task, inputs = model.task, model.inputs([checked])
        label = leading_label(task, self._first_scores(inputs))
        reading = Reading(inputs, checked, task.words, task.auxiliary_for(label))
        layers = check_layers(layers, len(model.network.encoder.layers))  # Mistakes are refused before the slow part.
        self._tracer().check_length(len(reading.tokens().ids))
        explanation = self.explain(text, pair, label=task.labels.known_as[label])
        reading.show_strongest_window(explanation.words)
        return self._page(reading, layers, describe_decision(task, explanation))

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        own = ClassifierTags(multi_label=bool(self.get_params()["multi_label"]))
        return replace(super().__sklearn_tags__(), estimator_type="classifier", classifier_tags=own)

    def _adopt(self, model: FittedModel[Classification]) -> None:
        super()._adopt(model)
        classes, thresholds = model.task.labels.classes, model.task.thresholds
        has_strings = any(isinstance(label, str) for label in classes)
        self.classes_ = np.array(classes, dtype=object if has_strings else None)
        self.class_names_ = model.task.names
        # This view is read-only, since an edit would change nothing: `predict` takes a threshold.
        self.thresholds_ = np.broadcast_to(thresholds, len(classes)) if thresholds else None
        self.test_predictions_: list[Any] | None = None

    def _model_with(self, threshold: Threshold, label_words: LabelWords) -> FittedModel[Classification]:
        """The model with other thresholds or words, for one call."""
        model = self._model
        if label_words and not model.task.is_per_pair:
            raise MinibertError(f"label words apply only to a model trained with {argument('aux', 'aa')} or awa")
        return replace(model, task=model.task.with_threshold(threshold).with_words(label_words))

    def _first_scores(self, inputs: Inputs) -> np.ndarray:  # [labels], of the first text
        [logits] = self._logits(self._model, inputs, np.arange(1))
        return self._model.task.scores(logits)[0]

    def _test_logits(self, test: TokenizedSplit) -> Iterator[np.ndarray]:
        """The labels are noted as the logits pass, since all the logits together might not fit in memory."""
        task = self._model.task
        self.test_predictions_ = []
        for logits in super()._test_logits(test):
            self.test_predictions_ += task.labels.as_given(task.labels.decode(task.predicted([logits])))
            yield logits

    def _sections(
        self, task: Classification, texts: list, truth: Truth, logits: np.ndarray, scores: Scores
    ) -> list[Section]:
        return label_sections(Cases.of_texts(task, texts, truth, logits), scores)

    def _traced(self, texts: list[Any]) -> list[Tokens]:
        """Under AA and AWA, every text is read with the first one's best label."""
        task, inputs = self._model.task, self._studied(single_texts(texts))
        best = int(self._first_scores(inputs).argmax()) if task.is_per_pair else 0
        return only_windows(inputs, task.auxiliary_for(best))
