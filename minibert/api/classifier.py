"""`Classifier`: fine-tune BERT on labelled texts, in the manner of a scikit-learn estimator."""

import inspect
import itertools
import numbers
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..data.arrays import as_split, as_texts, column_names, each_text
from ..data.labels import Labels, is_matrix
from ..data.numbers import refuse_measurements
from ..data.pages import Page
from ..data.tables import Split
from ..errors import MinibertError, argument, in_command
from ..evaluation.report import Report
from ..finetuning.predictor import Predictor
from ..study.attribution import Explanation, explain
from ..study.decision import describe_decision, leading_label
from ..study.reading import Reading
from ..study.weights import check_layers
from ..tasks.classification import Classification
from ..tasks.kinds import classification
from ..tasks.multi_label import TUNINGS, MultiLabel
from ..tasks.options import ClassifierOptions
from ..tasks.splits import TokenizedSplit
from ..tasks.summaries import warn_of_cuts
from ..text.sequences import Tokens
from ..training.folder import RunFolder
from ..training.options import describe
from .fine_tuned import FineTuned

Threshold = float | Mapping[Any, float] | None
LabelWords = Mapping[Any, str] | None


class Prediction(NamedTuple):
    label: Any  # a list of labels, if multi-label; None if the model is less sure than `min_score`
    scores: np.ndarray  # [labels], in the order of `classes_`


@dataclass(kw_only=True, eq=False, repr=False)
class Classifier(ClassifierOptions, FineTuned[Classification]):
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

    _kind = "classify"

    def predict(
        self, texts: Any, *, threshold: Threshold = None, label_words: LabelWords = None, min_score: float | None = None
    ) -> Any:
        """A label per text, or a list of labels if multi-label. A list for a list, and an array for an array.

        `threshold` is a number or a dict by label, in place of `thresholds_`. `label_words` is as in the options.
        A text gets None if the model is less sure than `min_score` of its label, or of any label's yes or no.
        """
        known = self._parts.task.labels
        predictions = self.stream(as_texts(texts), threshold=threshold, label_words=label_words, min_score=min_score)
        labels = known.as_given([each.label for each in predictions])
        if not hasattr(texts, "__array__") or known.multi_label and (not known.matrix or min_score is not None):
            return labels
        return np.array(labels, self.classes_.dtype if min_score is None else object)

    def predict_proba(self, texts: Any, *, label_words: LabelWords = None) -> np.ndarray:
        """[texts, labels], in the order of `classes_`. A row sums to 1 unless the model is multi-label."""
        width, given = len(self._parts.task.names), as_texts(texts)
        scores = np.empty((len(given), width))
        for row, prediction in enumerate(self.stream(given, label_words=label_words)):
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
        parts = self._deciding(threshold, label_words)
        if min_score is not None and not (isinstance(min_score, numbers.Real) and 0 <= min_score <= 1):
            raise MinibertError(f"{argument('min_score')} must be a number from 0 to 1, not {min_score!r}")
        for logits in self._stream(parts, each_text(texts)):
            scores = parts.task.scores(logits)
            labels = parts.task.labels.decode(parts.task.choose(scores))
            for row in np.flatnonzero(parts.task.certainty(scores) < (min_score or 0)).tolist():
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
        parts = self._deciding(threshold, label_words)
        return self._evaluate(parts, self._tokenized(parts, texts, labels, sample_weight))

    def report(self, texts: Any, labels: Any, *, threshold: Threshold = None, label_words: LabelWords = None) -> Report:
        """A page of the scores with intervals, the confusions with their texts, calibration, and the surest mistakes.

        It has `save(path)` and `html`, and shows in a notebook. Its `scores` are those of `evaluate`.
        """
        return self._report(self._deciding(threshold, label_words), texts, labels)

    def explain(self, text: str, pair: str | None = None, *, label: Any = None) -> Explanation:
        """How much each word adds to a label's logit, by integrated gradients. By default, the best label's."""
        parts, texts = self._parts, as_texts([text if pair is None else (text, pair)])
        task, inputs = parts.task, parts.inputs(texts)
        scores = self._scores(inputs)
        index = int(scores.argmax()) if label is None else task.labels.index(label)
        question = task.question_about(index)
        warn_of_cuts(inputs.count_cut(), 1, parts.form)
        words, logit, baseline_logit = explain(
            parts.network, lambda outputs: task.label_logits(outputs)[:, index - question], inputs, texts[0], question
        )
        by_name = dict(zip(task.labels.names, scores.tolist(), strict=True))
        return Explanation(task.labels.known_as[index], by_name, logit, baseline_logit, words)

    def inspect(self, text: str, pair: str | None = None, *, layers: Iterable[int] | None = None) -> Page:
        """An interactive page of the decision, attributions and attention: `save` it, or show it in a notebook.

        It holds the `layers` listed; by default all, or as many as fit in 10 MB. Of windows, it shows the strongest.
        """
        parts, texts = self._parts, as_texts([text if pair is None else (text, pair)])
        task, inputs = parts.task, parts.inputs(texts)
        layers = check_layers(layers, len(parts.network.encoder.layers))  # before the slow part
        label = leading_label(task, self._scores(inputs))
        explanation = self.explain(text, pair, label=task.labels.known_as[label])
        reading = Reading(inputs, texts[0], task.words, task.question_about(label))
        reading.show_strongest_window(explanation.words)
        return self._page(reading, layers, describe_decision(task, explanation))

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags  # only scikit-learn calls this

        own = ClassifierTags(multi_label=bool(self.multi_label))
        return replace(super().__sklearn_tags__(), estimator_type="classifier", classifier_tags=own)

    def _new_task(
        self, options: Any, texts: Any, labels: Any, folder: RunFolder, earlier: Any
    ) -> tuple[Classification, Split]:
        train, is_new = as_split(texts, labels), folder.rules > 1
        is_table = bool(options.multi_label) and is_matrix(train.labels)
        if is_new and not options.multi_label and not earlier:
            refuse_measurements(train.labels)
        names, kept = column_names(labels) if is_table and is_new else None, earlier and earlier.labels
        if is_table:
            known = Labels.of_matrix(len(train.labels[0]), names, kept)
        else:
            known = Labels.discover(train.labels, bool(options.multi_label), kept)
        if names and known.columns != names:  # it has gained the kept head's
            train = Split(train.texts, [list(itertools.compress(names, row)) for row in train.labels])
        # Commands show 1, 2, 10, but scikit-learn's metrics take the columns to be in np.unique's order.
        order = known.classes if in_command.get() else known.sorted_classes
        task = classification(known, options._form())(known, self.class_weights, self.prior_bias, self.negatives, order)
        if isinstance(task, MultiLabel) and self.threshold in TUNINGS:
            task.tuning = str(self.threshold)
        elif options.multi_label:
            task = task.with_threshold(self.threshold)
        if earlier and options._form().per_label:
            task = task.with_words(dict(zip(earlier.names, earlier.words, strict=True)))
        return task.with_words(self.label_words), train

    def _test(self, data: TokenizedSplit) -> None:
        parts, chosen = self._parts, []

        def noting_answers() -> Iterator[np.ndarray]:
            for logits in self._logits(parts, data.inputs, data.rows):
                chosen.extend(parts.task.chosen([logits]))
                yield logits

        self.test_scores_ = self._evaluate(parts, data, noting_answers())
        self.test_predictions_: Any = parts.task.labels.as_given(parts.task.labels.decode(chosen))

    def _adopt(self, parts: Predictor[Classification]) -> None:
        super()._adopt(parts)
        self.test_predictions_ = None
        classes, thresholds = parts.task.labels.classes, parts.task.thresholds
        self.classes_ = np.array(classes, dtype=object if any(isinstance(label, str) for label in classes) else None)
        self.class_names_ = parts.task.labels.names
        # Read-only, since an edit would change nothing: `predict` takes a threshold.
        self.thresholds_ = np.broadcast_to(thresholds, len(classes)) if thresholds else None

    def _deciding(self, threshold: Threshold, label_words: LabelWords) -> Predictor[Classification]:
        parts = self._parts
        if label_words and not parts.form.per_label:
            raise MinibertError(f"label words apply only to a model trained with {argument('aux', 'aa')} or awa")
        return replace(parts, task=parts.task.with_threshold(threshold).with_words(label_words))

    def _traced(self, texts: list[Any]) -> list[Tokens]:
        task, inputs = self._parts.task, self._parts.inputs(as_texts(texts))
        best = int(self._scores(inputs).argmax()) if task.questions > 1 else 0
        return self._one_window(inputs, task.question_about(best))

    def _scores(self, inputs: Any) -> np.ndarray:  # [labels], of the first text
        [logits] = self._logits(self._parts, inputs, np.arange(1))
        return self._parts.task.scores(logits)[0]


Classifier.__doc__ = f"{inspect.getdoc(Classifier)}\n{describe(Classifier)}"
